"""A packed batch is its windows concatenated without padding. The layout locates each window.

Shapes: N positions, B windows, T positions in the longest window, D features.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from kgner.devices import copy_to_device

# Not cuDNN: it builds an execution plan for each new shape, and packed batches rarely repeat one.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class PackedBatchLayout:
    """The operations that depend on window boundaries."""

    def __init__(self, lengths: Sequence[int], device: torch.device | str = "cpu") -> None:
        self.lengths, self._device = list(lengths), torch.device(device)
        self._offsets = np.cumsum([0, *lengths])  # [B + 1]
        window_ids = np.repeat(np.arange(len(lengths)), lengths)
        indices = np.arange(len(window_ids))
        rows = [window_ids, indices - self._offsets[window_ids]]
        rows.append(self._offsets[window_ids + 1] - 1 - indices)
        # Each is [N]: the window's index, and the distances to its first and last position.
        self.window_ids, self.position_ids, self.remaining = copy_to_device(
            np.stack(rows), self._device
        )

    def pad(self, values: Tensor) -> Tensor:
        """Convert [N, D] to [B, T, D]. The padding is arbitrary, not zero."""
        return values.index_select(0, self._padded_indices).unflatten(0, (len(self.lengths), -1))

    def unpad(self, padded: Tensor) -> Tensor:
        indices = self.window_ids * padded.shape[1] + self.position_ids
        return padded.flatten(0, 1).index_select(0, indices)

    def reverse(self, values: Tensor) -> Tensor:
        """Reverse the positions within each window."""
        return values.index_select(0, self._reversed_indices)

    def shift(self, values: Tensor, offset: int) -> Tensor:
        """Return `values[i + offset]` at each position i, or zeros outside i's window."""
        distance = self.remaining if offset > 0 else self.position_ids
        return values.roll(-offset, 0) * (distance >= abs(offset))[:, None]

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Apply scaled dot-product attention within each window. All are [N, heads, D]."""
        if query.is_cpu:
            windows = zip(*(x.split(self.lengths) for x in (query, key, value)), strict=True)
            return torch.cat([compute_attention(*window) for window in windows])
        return self.attend_padded(query, key, value)

    def attend_padded(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Compute `attend` in one masked call, which every accelerator supports."""
        query, key, value = (self.pad(x).transpose(1, 2) for x in (query, key, value))
        with sdpa_kernel(ATTENTION_BACKENDS):
            output = scaled_dot_product_attention(query, key, value, self._mask[:, None, None])
        return self.unpad(output.transpose(1, 2))

    def sum_by_window(self, values: Tensor) -> Tensor:
        """Reduce [N] to [B]."""
        return values.new_zeros(len(self.lengths)).index_add(0, self.window_ids, values)

    def pad_to_multiple(self, values: Tensor) -> Tensor:
        """On a CPU, pad N to a multiple of 16, because oneDNN compiles a kernel for each shape."""
        if not values.is_cpu:
            return values
        return pad(values, (0, 0) * (values.dim() - 1) + (0, -len(values) % 16))

    def remove_padding(self, values: Tensor) -> Tensor:
        return values[: len(self.position_ids)] if values.is_cpu else values

    @cached_property
    def _mask(self) -> Tensor:
        return copy_to_device(np.arange(max(self.lengths)) < np.c_[self.lengths], self._device)

    @cached_property
    def _padded_indices(self) -> Tensor:
        indices = self._offsets[:-1, None] + np.arange(max(self.lengths))
        return copy_to_device(indices.clip(max=self._offsets[-1] - 1).ravel(), self._device)

    @cached_property
    def _reversed_indices(self) -> Tensor:
        indices = torch.arange(len(self.position_ids), device=self._device)
        return indices - self.position_ids + self.remaining


def compute_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attend within one window. The fused CPU kernel is three times slower at these lengths."""
    scores = (query / math.sqrt(query.shape[2])).transpose(0, 1) @ key.permute(1, 2, 0)
    return (scores.softmax(dim=2) @ value.transpose(0, 1)).transpose(0, 1)


class SingleWindowLayout(PackedBatchLayout):
    """One window of dynamic length, for export."""

    def __init__(self, input_ids: Tensor) -> None:
        self.position_ids = torch.arange(input_ids.shape[0])

    def pad(self, values: Tensor) -> Tensor:
        return values[None]

    def unpad(self, padded: Tensor) -> Tensor:
        return padded[0]

    def reverse(self, values: Tensor) -> Tensor:
        return values.flip(0)

    def shift(self, values: Tensor, offset: int) -> Tensor:
        if offset > 0:
            return pad(values, (0, 0, 0, offset))[offset:]
        return pad(values, (0, 0, -offset, 0))[:offset]

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return compute_attention(query, key, value)

    def pad_to_multiple(self, values: Tensor) -> Tensor:
        return values

    def remove_padding(self, values: Tensor) -> Tensor:
        return values
