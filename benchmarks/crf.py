"""kgner's CRF beside pytorch-crf, on the same emissions.

python benchmarks/crf.py
"""

import timeit
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from machine import get_cpu_name
from torchcrf import CRF

from kgner.model.decoding.crf import LinearChainCRF
from kgner.model.decoding.tags import build_transition_mask, count_tags
from kgner.model.network.tag_heads import compute_crf_loss

# (batch_size, max_length, num_labels)
SHAPES = [(16, 64, 9), (32, 256, 6)]


def measure_milliseconds(function: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(function, number=5, repeat=7)) / 5


def compare_implementations(batch_size: int, max_length: int, num_labels: int) -> None:
    random, peer = np.random.default_rng(0), CRF(count_tags(num_labels), batch_first=True)
    lengths = [
        max_length,
        *random.integers(max_length // 2, max_length, size=batch_size - 1).tolist(),
    ]
    mask = torch.arange(max_length) < torch.tensor(lengths)[:, None]
    padded = torch.randn(batch_size, max_length, count_tags(num_labels), requires_grad=True)
    packed, legal = padded.detach()[mask].requires_grad_(), build_transition_mask(num_labels)
    tags = torch.zeros(batch_size, max_length, dtype=torch.long)
    loss = partial(compute_crf_loss, packed, peer.transitions, legal, tags[mask].numpy(), lengths)
    arrays = packed.detach().numpy(), peer.transitions.detach().numpy() + legal
    tasks = {
        "loss with gradient": (
            lambda: loss().sum().backward(),
            lambda: (-peer(padded, tags, mask)).backward(),
        ),
        "decoding": (
            lambda: LinearChainCRF(*arrays, lengths).decode_viterbi(),
            torch.no_grad()(lambda: peer.decode(padded, mask)),
        ),
    }
    for task, functions in tasks.items():
        kgner_time, peer_time = map(measure_milliseconds, functions)
        shape = f"{batch_size} × {max_length}, {count_tags(num_labels)} tags"
        print(
            f"| {task} | {shape} | {kgner_time:.1f} ms | {peer_time:.1f} ms "
            f"| {peer_time / kgner_time:.1f} |"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        f"{get_cpu_name()}\n\n| task | batch | kgner | pytorch-crf | ratio |\n|---|---|---|---|---|"
    )
    for shape in SHAPES:
        compare_implementations(*shape)
