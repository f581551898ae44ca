"""Ragged arrays, inverted indexes and 64-bit position masks."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kgner.text.normalization import to_code_points

MASK_BITS = 64
Masks = NDArray[np.uint64]


class FlatStrings(NamedTuple):
    """Concatenated strings: each code point, the index of its string, and its position in it."""

    codes: NDArray[np.int64]
    owners: NDArray[np.int64]
    positions: NDArray[np.int64]
    offsets: NDArray[np.int64]  # Of each string, and of the end.

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Self:
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        owners, positions = expand_ranges(np.zeros_like(lengths), lengths)
        codes = to_code_points("".join(strings)).astype(np.int64)
        return cls(codes, owners, positions, np.append(0, lengths.cumsum()))

    def hash_ngrams(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the owner and the 32-bit hash of each n-gram of `length` code points."""
        ends = np.flatnonzero(self.positions >= length - 1)
        return self.owners[ends], hash_columns(*(self.codes[ends - i] for i in range(length)))


class InvertedIndex(NamedTuple):
    """Postings sorted by key. A posting has a target and a row of `values`."""

    keys: np.ndarray
    targets: np.ndarray
    values: np.ndarray

    @classmethod
    def from_postings(cls, keys: np.ndarray, targets: np.ndarray, values: np.ndarray) -> Self:
        order = keys.argsort(kind="stable")
        return cls(keys[order], targets[order], values[order])

    def find_ranges(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and end of the postings of each of `keys`."""
        return self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")

    def find_postings(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the index into `keys`, the target and the values of every matching posting."""
        key_indices, postings = expand_ranges(*self.find_ranges(keys))
        return key_indices, self.targets[postings], self.values[postings]


def expand_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the range index and the value of each element of the ranges [starts, ends)."""
    lengths = ends - starts
    indices = np.repeat(np.arange(len(starts)), lengths)
    return indices, np.arange(len(indices)) + (ends - lengths.cumsum())[indices]


def hash_columns(*columns: np.ndarray | int) -> NDArray[np.int64]:
    """Return a 32-bit hash of each row of the non-negative integer `columns`."""
    state = np.zeros(1, np.uint64)
    for column in columns:
        state = (state + np.asarray(column).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> 29
    return (state >> 32).astype(np.int64)


def pack_pairs(high: np.ndarray, low: np.ndarray) -> NDArray[np.int64]:
    """Return one sortable key for each pair of a 31-bit `high` and a 32-bit `low` value."""
    return high.astype(np.int64) << 32 | low


def unpack_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def rank_within_groups(groups: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order by group and descending score, and each ordered row's rank in its group."""
    order = np.lexsort((-scores, groups))
    return order, np.arange(len(order)) - groups[order].searchsorted(groups[order])


def build_range_masks(starts: np.ndarray, ends: np.ndarray) -> Masks:
    """Return masks with the bits [starts, ends) set. numpy defines a shift by 64 as 0."""
    one = np.uint64(1)
    return (one << ends.astype(np.uint64)) - (one << starts.astype(np.uint64))


def fill_lower_bits(masks: Masks) -> Masks:
    """Return `masks` with every bit below the highest set bit also set."""
    for shift in (1, 2, 4, 8, 16, 32):
        masks = masks | masks >> np.uint64(shift)
    return masks


def unpack_masks(masks: Masks) -> NDArray[np.uint8]:
    """Return the bits of `masks`, shape (rows, MASK_BITS)."""
    return np.unpackbits(masks.astype("<u8").view(np.uint8).reshape(-1, 8), 1, bitorder="little")
