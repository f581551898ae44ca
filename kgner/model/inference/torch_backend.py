"""Scoring with PyTorch."""

import copy
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save
from torch import Tensor, nn

from kgner.devices import (
    autocast,
    copy_to_device,
    get_compute_dtype,
    report_out_of_memory,
    select_device,
)
from kgner.model.config import Config
from kgner.model.decoding.spans import SparseScores
from kgner.model.inference.backend import InferenceBackend
from kgner.model.inference.preprocessor import Batch, Preprocessor
from kgner.model.inference.state_cache import StateCache
from kgner.model.network.encoders import CharacterEmbeddings, Encoder, Transformer
from kgner.model.network.layout import PackedBatchLayout
from kgner.model.network.network import Network

WEIGHTS_FILE = "network.safetensors"
TRANSFORMER_PREFIX = "encoder.model."
CPU_BATCH_SIZE, GPU_BATCH_SIZE = 2048, 16_384

# One thread launches kernels at a time, because the choice of attention backend is global.
_GPU_LOCK = threading.Lock()


@dataclass
class TorchBackend(InferenceBackend):
    network: Network
    device: torch.device
    cache: StateCache | None = None
    is_training: bool = False  # Whether the weights may still change.
    name = "torch"

    def __post_init__(self) -> None:
        on_cpu = self.device.type == "cpu"
        self.threads = 1  # PyTorch parallelizes a batch itself.
        self.min_batch_size = self.max_batch_size = CPU_BATCH_SIZE if on_cpu else GPU_BATCH_SIZE

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.network, self.device)

    @report_out_of_memory()
    def __call__(self, batch: Batch) -> NDArray[np.float32]:
        return self._compute_scores(batch).cpu().numpy()

    @report_out_of_memory()
    def find_scores_above(self, batch: Batch, min_score: float) -> SparseScores:
        """Threshold on the device, so that only the few remaining scores are copied."""
        scores = self._compute_scores(batch)
        indices = (scores > min_score).nonzero().T
        return SparseScores(indices.cpu().numpy(), scores[tuple(indices)].cpu().numpy())

    def prepare_inputs(self, batch: Batch) -> tuple[dict[str, Tensor], PackedBatchLayout]:
        model_inputs = {name: copy_to_device(x, self.device) for name, x in batch.arrays.items()}
        if self.cache:
            model_inputs["hidden_states"] = self.cache.get_hidden_states(batch)
        return model_inputs, PackedBatchLayout(batch.lengths, self.device)

    def save(self, directory: Path) -> None:
        """Save a transformer in its own library's format, and the other weights beside it."""
        if isinstance(self.network.encoder, Transformer):
            self.network.encoder.save(directory)
        weights = {
            name: tensor.cpu().contiguous()
            for name, tensor in self.network.state_dict().items()
            if not name.startswith(TRANSFORMER_PREFIX)
        }
        (directory / WEIGHTS_FILE).write_bytes(save(weights))

    @classmethod
    @report_out_of_memory()
    def load(
        cls,
        directory: Path,
        config: Config,
        preprocessor: Preprocessor,
        num_labels: int,
        device: str,
        migrate_weight_name: Callable[[str], str] = str,
    ) -> Self:
        selected = select_device(device)
        with torch.random.fork_rng(devices=[]):
            encoder: Encoder
            if config.has_transformer:
                encoder = Transformer.load(
                    directory, preprocessor.vocabulary, config.trained_layers
                )
            else:
                encoder = CharacterEmbeddings(preprocessor.vocabulary)
            network = Network(
                config, encoder, preprocessor.knowledge, num_labels, preprocessor.max_span_length
            )
        weights = network.state_dict()
        weights = {name: x for name, x in weights.items() if name.startswith(TRANSFORMER_PREFIX)}
        for name, tensor in load_file(directory / WEIGHTS_FILE).items():
            weights[migrate_weight_name(name)] = tensor
        network.load_state_dict(weights)
        return cls(network.eval().to(selected), selected)

    def _compute_scores(self, batch: Batch) -> Tensor:
        on_cpu = self.device.type == "cpu"
        # Rounding in bfloat16 depends on the batch size, so a CPU scores each window separately.
        # Training and studies, which have a cache, tolerate the difference; a GPU needs batches.
        separately = on_cpu and self._dtype == torch.bfloat16 and not self.cache
        inputs = list(map(self.prepare_inputs, batch.split_windows() if separately else [batch]))
        with nullcontext() if on_cpu else _GPU_LOCK, torch.no_grad():
            network = self.network if self.is_training else self._inference_network
            with autocast(self.device, self._dtype):
                return torch.cat([network(*arguments) for arguments in inputs])

    @cached_property
    def _dtype(self) -> torch.dtype:
        has_transformer = isinstance(self.network.encoder, Transformer)
        return get_compute_dtype(self.device) if has_transformer else torch.float32

    @cached_property
    def _inference_network(self) -> Network:
        return cast_for_inference(self.network, self._dtype)


def cast_for_inference(network: Network, dtype: torch.dtype) -> Network:
    """Return a copy whose encoder's linear layers are in `dtype`. It shares the other weights."""
    if dtype == torch.float32:
        return network
    memo: dict[int, Any] = {id(x): x for x in (*network.parameters(), network.encoder.vocabulary)}
    for module in network.encoder.modules():
        if isinstance(module, nn.Linear):
            memo |= {id(p): nn.Parameter(p.detach().to(dtype)) for p in module.parameters()}
    return copy.deepcopy(network, memo)
