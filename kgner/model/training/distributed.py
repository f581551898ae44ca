"""Training under `accelerate launch`: each process takes a shard of every batch.

With one process, these functions do nothing.
"""

import os
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")


def get_world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    return _get_rank() == 0


def init_process_group(device: torch.device) -> torch.device:
    """Join the process group, and return this process's device."""
    if get_world_size() == 1:
        return device
    from accelerate import PartialState

    return torch.device(PartialState(cpu=device.type == "cpu").device.type)


def shard_batch(items: list[Item]) -> list[Item]:
    return items[_get_rank() :: get_world_size()]


def all_reduce_sum(value: Tensor) -> Tensor:
    """Return the sum of `value` over all processes."""
    if get_world_size() == 1:
        return value
    from accelerate.utils import reduce

    return reduce(value, "sum")


def average_gradients(weights: Sequence[Tensor]) -> None:
    if get_world_size() == 1:
        return
    gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
    mean = (
        all_reduce_sum(torch.cat([gradient.flatten() for gradient in gradients])) / get_world_size()
    )
    for weight, gradient in zip(weights, mean.split([w.numel() for w in weights]), strict=True):
        weight.grad = gradient.view_as(weight)


def _get_rank() -> int:
    return int(os.environ.get("RANK", 0)) if get_world_size() > 1 else 0
