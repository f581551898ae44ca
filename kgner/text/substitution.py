"""Finding terms in which exactly one character is replaced."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgner.text.normalization import CodePoints, to_code_points

MIN_TERM_LENGTH, MAX_TERM_LENGTH = 3, 8
FILTER_BITS = 22

# A masked string's hash is the sum of a salt and of its other code points times these multipliers.
_MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=MAX_TERM_LENGTH, dtype=np.uint64) | 1
_SALTS = np.random.default_rng(1).integers(2**64, size=(MAX_TERM_LENGTH + 1,) * 2, dtype=np.uint64)
_FILTER_SHIFT = np.uint64(64 - FILTER_BITS)


class Substitutions(NamedTuple):
    """Matches, in each of which the text differs from the term at one position."""

    matches: NDArray[np.int64]  # Rows of (term index, start, end).
    positions: NDArray[np.int64]
    expected: CodePoints  # The term's character at the position.

    def select(self, mask: NDArray) -> "Substitutions":
        return Substitutions(*(values[mask] for values in self))


class SubstitutionMatcher:
    """Looks up each substring with each position masked in turn, in an index of masked terms."""

    def __init__(self, terms: Sequence[str]) -> None:
        lengths = np.fromiter(map(len, terms), np.int64, len(terms))
        codes, offsets = to_code_points("".join(terms)), np.cumsum(lengths) - lengths
        entries = []
        for length in range(MIN_TERM_LENGTH, MAX_TERM_LENGTH + 1):
            indices = np.flatnonzero(lengths == length)
            characters = codes[offsets[indices] + np.arange(length)[:, None]]  # [length, terms]
            products = characters * _MULTIPLIERS[:length, None]
            keys = products.sum(axis=0) - products + _SALTS[length, :length, None]
            entries.append((keys.ravel(), np.tile(indices, length), characters.ravel()))
        keys, term_indices, expected = map(np.concatenate, zip(*entries, strict=True))
        order = np.argsort(keys, kind="stable")
        self._keys, first, self._counts = np.unique(keys[order], True, return_counts=True)
        self._first, self._term_indices, self._expected = (
            first,
            term_indices[order],
            expected[order],
        )
        self._filter = np.zeros(2**FILTER_BITS, dtype=bool)  # Rejects most keys without a search.
        self._filter[self._keys >> _FILTER_SHIFT] = True

    def find(self, codes: CodePoints) -> Substitutions:
        """Return the substitutions in normalized text, except in spans that are terms already."""
        columns = zip(*self._hash_text(codes), strict=True)
        keys, starts, ends, positions = map(np.concatenate, columns)
        rows = np.searchsorted(self._keys, keys)
        hits = np.flatnonzero(self._keys.take(rows, mode="clip") == keys)
        counts = self._counts[rows[hits]]
        entries = np.repeat(self._first[rows[hits]] - np.cumsum(counts) + counts, counts)
        entries += np.arange(len(entries))
        groups = np.repeat(np.arange(len(hits)), counts)
        hits, expected = hits[groups], self._expected[entries]
        # The entries of one key differ only at the masked position, so one may be the text itself.
        is_term = np.bincount(groups, expected == codes[positions[hits]], len(counts)) > 0
        matches = np.column_stack([self._term_indices[entries], starts[hits], ends[hits]])
        return Substitutions(matches, positions[hits], expected).select(~is_term[groups])

    def _hash_text(self, codes: CodePoints) -> Iterator[tuple[NDArray, ...]]:
        """For each length, yield the keys that pass the filter, with start, end and position."""
        padded = np.append(codes, np.zeros(MAX_TERM_LENGTH, codes.dtype))
        shifted = np.lib.stride_tricks.sliding_window_view(padded, len(codes))[:MAX_TERM_LENGTH]
        products = shifted * _MULTIPLIERS[:, None]
        sums = products.cumsum(axis=0)
        for length in range(MIN_TERM_LENGTH, MAX_TERM_LENGTH + 1):
            keys = sums[length - 1] - products[:length] + _SALTS[length, :length, None]
            keys = keys[:, : max(len(codes) - length + 1, 0)]
            offsets, starts = np.nonzero(self._filter.take((keys >> _FILTER_SHIFT).view(np.int64)))
            yield keys[offsets, starts], starts, starts + length, starts + offsets
