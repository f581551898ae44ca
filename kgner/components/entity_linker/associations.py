"""Co-occurrence statistics of training pairs. N-grams are stored as hashes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from kgner.components.entity_linker.alignment import CandidateRows
from kgner.components.entity_linker.arrays import (
    FlatStrings,
    InvertedIndex,
    expand_ranges,
    hash_columns,
    pack_pairs,
    rank_within_groups,
    unpack_masks,
    unpack_pairs,
)
from kgner.components.entity_linker.index import NameIndex
from kgner.components.entity_linker.line_batch import LineBatch

MAX_NGRAM_LENGTH = 3
MAX_TARGETS_PER_NGRAM = 40
CANDIDATES_PER_LINE = 14
MIN_EXPANSION_PROBABILITY = 0.2
HASHED_FEATURE_COUNT = 2**19


class Associations(NamedTuple):
    """What the n-grams of a diagnosis say about its entries and the symbols of their names."""

    entries: InvertedIndex  # Values: P(entry | n-gram), and the n-gram's weight in the centroid.
    symbols: InvertedIndex  # Values: P(a name adds this code point to the diagnosis | n-gram).
    entry_counts: np.ndarray

    @classmethod
    def from_pairs(
        cls, lines: Sequence[str], labels: Sequence[Sequence[int]], index: NameIndex
    ) -> Self:
        """Count over symbol strings `lines` and the entries in `labels`."""
        owners, ngrams = _extract_ngrams(FlatStrings.from_strings(lines))
        keys, ngram_ids, counts = np.unique(ngrams, return_inverse=True, return_counts=True)
        weights = np.log(1 + len(lines) / counts)[ngram_ids]
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners]

        def count_targets(targets: Sequence[Sequence[int]]) -> InvertedIndex:
            offsets = np.cumsum([0, *map(len, targets)])
            flat = np.array([target for row in targets for target in row], np.int64)
            rows, elements = expand_ranges(offsets[owners], offsets[owners + 1])
            pairs, inverse = np.unique(
                pack_pairs(ngram_ids[rows], flat[elements]), return_inverse=True
            )
            pair_ngrams, pair_targets = unpack_pairs(pairs)
            probabilities = np.bincount(inverse) / (counts[pair_ngrams] + 1)
            centroids = np.bincount(inverse, weights[rows])
            centroids = centroids / np.sqrt(np.bincount(pair_targets, centroids**2))[pair_targets]
            centroids *= np.log(1 + len(lines) / counts[pair_ngrams]) / np.log(1 + len(lines))
            order, ranks = rank_within_groups(pair_ngrams, probabilities)
            kept = order[ranks < MAX_TARGETS_PER_NGRAM]
            values = np.column_stack([probabilities, centroids]).astype(np.float32)
            return InvertedIndex(keys[pair_ngrams[kept]], pair_targets[kept], values[kept])

        added_symbols = [
            sorted(
                {ord(symbol) for entry in row for symbol in index.forms[entry]} - {*map(ord, line)}
            )
            for line, row in zip(lines, labels, strict=True)
        ]
        entry_counts = np.bincount(np.concatenate(labels), minlength=len(index.names))
        return cls(count_targets(labels), count_targets(added_symbols), entry_counts)


class BatchEvidence:
    """The `associations` of each line of `batch`."""

    def __init__(self, associations: Associations, batch: LineBatch) -> None:
        self._batch, self._entry_counts = batch, associations.entry_counts
        owners, ngrams = _extract_ngrams(batch.flat)
        rows, entries, values = associations.entries.find_postings(ngrams)
        self._keys, inverse = np.unique(pack_pairs(owners[rows], entries), return_inverse=True)
        # The last element of each column is the value for an entry without evidence.
        size = len(self._keys) + 1
        maxima = np.zeros(size, np.float32)
        np.maximum.at(maxima, inverse, values[:, 0])
        norms = np.sqrt(np.bincount(owners))[owners[rows]]
        self._columns: dict[str, np.ndarray] = {
            "max_association": maxima,
            "association_sum": np.bincount(inverse, values[:, 0], size),
            "centroid_similarity": np.bincount(inverse, values[:, 1] / norms, size),
        }
        rows, codes, values = associations.symbols.find_postings(ngrams)
        self._support = np.zeros((len(batch.lines), len(batch.index.symbols)), np.float32)
        np.maximum.at(self._support, (owners[rows], batch.index.symbol_ids[codes]), values[:, 0])

    def retrieve_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the line and entry of each line's most strongly associated entries."""
        lines, entries = unpack_pairs(self._keys)
        scores = self._columns["max_association"] + 2 * self._columns["centroid_similarity"]
        order, ranks = rank_within_groups(lines, scores[:-1])
        kept = order[ranks < CANDIDATES_PER_LINE]
        return lines[kept], entries[kept]

    def expand_query(self, line: int) -> str:
        """Return the symbols that names usually add to the n-grams of `line`."""
        symbol_ids = np.flatnonzero(self._support[line] > MIN_EXPANSION_PROBABILITY)
        return "".join(map(chr, self._batch.index.symbols[symbol_ids].tolist()))

    def compute_features(self, candidates: CandidateRows) -> dict[str, np.ndarray]:
        index, lines = self._batch.index, candidates.lines
        entries = index.entries[candidates.forms]
        keys = pack_pairs(lines, entries)
        found = self._keys.searchsorted(keys)
        found[np.append(self._keys, -1)[found] != keys] = -1
        rows, codes, matches = self._batch.find_name_symbols(lines, candidates.forms)
        support = np.where(matches != 0, 1, self._support[lines[rows], index.symbol_ids[codes]])
        weights = index.get_weights(codes)
        return {name: column[found] for name, column in self._columns.items()} | {
            "entry_count": self._entry_counts[entries],
            "unsupported_weight": np.bincount(rows, weights * (1 - support)),
            "support_log_loss": np.bincount(rows, -weights * np.log(support + 0.02)),
            "min_support": np.minimum.reduceat(support, rows.searchsorted(np.arange(len(lines)))),
            "line_length": np.diff(self._batch.flat.offsets)[lines],
        }


def hash_lexical_features(
    batch: LineBatch, candidates: CandidateRows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and hashed index of each sparse feature, such as a missing symbol."""
    lines, row_indices = candidates.lines, np.arange(len(candidates.lines))
    entries = batch.index.entries[candidates.forms]
    rows, codes, matches = batch.find_name_symbols(lines, candidates.forms)
    is_missing = matches & candidates.views[rows] == 0
    extra_rows, positions = unpack_masks(candidates.views & ~candidates.explained).nonzero()
    extra_codes = batch.flat.codes[batch.flat.offsets[lines[extra_rows]] + positions]
    missing_rows, missing_codes = rows[is_missing], codes[is_missing]
    missing, extra = expand_ranges(
        extra_rows.searchsorted(missing_rows), extra_rows.searchsorted(missing_rows, "right")
    )
    neighbours: np.ndarray = candidates.explained << 1 | candidates.explained >> 1
    is_adjacent = unpack_masks(neighbours)[extra_rows, positions]
    templates = [
        (row_indices, hash_columns(0, entries)),
        (rows, hash_columns(1, codes, is_missing)),
        (extra_rows, hash_columns(2, extra_codes, is_adjacent)),
        (extra_rows, hash_columns(3, extra_codes, entries[extra_rows])),
        (missing_rows[missing], hash_columns(4, missing_codes[missing], extra_codes[extra])),
    ]
    feature_rows, hashes = map(np.concatenate, zip(*templates, strict=True))
    return feature_rows, hashes % HASHED_FEATURE_COUNT


def _extract_ngrams(flat: FlatStrings) -> tuple[np.ndarray, np.ndarray]:
    """Return the owner and hash of each string's distinct n-grams."""
    keys = [pack_pairs(*flat.hash_ngrams(length + 1)) for length in range(MAX_NGRAM_LENGTH)]
    return unpack_pairs(np.unique(np.concatenate(keys)))
