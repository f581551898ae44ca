"""Alignment of candidate names with views of lines, and the features that describe it.

A name's symbol is missing if the view lacks it; a view's is unexplained if the name lacks it.
A saved ranker depends on these features, so a change needs a new linker format version.
"""

from dataclasses import dataclass

import numpy as np
from numpy import bitwise_count
from rapidfuzz import fuzz, process
from rapidfuzz.distance import LCSseq

from kgner.components.entity_linker.arrays import (
    MASK_BITS,
    Masks,
    build_range_masks,
    fill_lower_bits,
)
from kgner.components.entity_linker.lexicon import SymbolClass
from kgner.components.entity_linker.line_batch import LineBatch

MAX_AMBIGUOUS_LENGTH = 3  # Of a name that may be the start of another word: 血小板 in 血小板低.
_CONTENT = (
    SymbolClass.WORD,
    SymbolClass.SITE,
    SymbolClass.LATIN,
    SymbolClass.OPPOSITE,
    SymbolClass.THERAPY,
)
_LOCATION = SymbolClass.SITE, SymbolClass.OPPOSITE, SymbolClass.FILLER, SymbolClass.NUMBER
_NEGATION = SymbolClass.NEGATION, SymbolClass.DENIAL

Features = dict[str, np.ndarray]


@dataclass
class CandidateRows:
    """One row for each comparison of a name with a view of a line."""

    lines: np.ndarray
    forms: np.ndarray
    views: Masks
    explained: Masks
    features: Features


class Alignment:
    """The alignment of each of `forms` with a (start, end) row of `ranges` in one of `lines`."""

    def __init__(
        self, batch: LineBatch, lines: np.ndarray, ranges: np.ndarray, forms: np.ndarray
    ) -> None:
        self._batch, self._lines, self._ranges, self._forms = batch, lines, ranges, forms
        self.views = build_range_masks(ranges[:, 0], ranges[:, 1])
        self._by_class = batch.by_class[lines].T  # (classes, rows)
        # These arrays have one element for each symbol of each name.
        rows, self._codes, matches = batch.find_name_symbols(lines, forms)
        matches &= self.views[rows]
        self._rows, self._classes = rows, batch.index.lexicon.classes[self._codes]
        starts = rows.searchsorted(np.arange(len(forms)))
        is_joined = rows[1:] == rows[:-1]
        adjacent = np.zeros_like(matches)
        adjacent[1:] = (matches[:-1] * is_joined) << 1
        adjacent[:-1] |= (matches[1:] * is_joined) >> 1
        self._in_bigram = matches & adjacent != 0
        # A homophone counts only next to a match, and only if neither symbol is a qualifier.
        free = self.views & ~np.bitwise_or.reduceat(matches, starts)
        homophones = batch.find_homophones(lines[rows], self._codes) & adjacent
        homophones &= (free & self._by_class[SymbolClass.WORD])[rows]
        homophones *= (matches == 0) & (self._classes == SymbolClass.WORD)
        self._is_homophone, self._is_missing = homophones != 0, matches | homophones == 0

        self.explained = np.bitwise_or.reduceat(matches | homophones, starts)
        self._unexplained = self.views & ~self.explained
        self._significant = self.explained & ~self._by_class[SymbolClass.FILLER]
        self._groups = batch.index.lexicon.groups[self._codes]
        opposites = batch.by_group[lines[rows], self._groups] & self._unexplained[rows]
        self._is_conflict = self._is_missing & (opposites != 0)

    def find_contradictions(self) -> np.ndarray:
        """Return which names contradict their view in side, course, number or negation."""
        is_strict = self._groups <= self._batch.index.lexicon.last_strict_group
        negations = self._by_class[SymbolClass.NEGATION] | self._by_class[SymbolClass.DENIAL]
        is_denied = self._batch.denied[self._lines] & self._significant != 0
        # The name denies what the line asserts: 溃疡不伴出血 for 溃疡伴出血.
        follows_missing_negation = np.roll(self._is_missing & self._has_class(*_NEGATION), 1)
        follows_missing_negation &= np.roll(self._rows, 1) == self._rows
        return (
            (self._sum_by_row(self._is_conflict & is_strict) > 0)
            | (negations & ~self.explained & self._significant >> 1 != 0)
            | (is_denied & (negations & self.explained == 0))
            | (self._sum_by_row(follows_missing_negation & ~self._is_missing) > 0)
        )

    def compute_features(self) -> Features:
        features = self._describe_name() | self._describe_view() | self._compare_strings()
        return {name: values.astype(np.float32) for name, values in features.items()}

    def _describe_name(self) -> Features:
        is_missing, sum_by_row = self._is_missing, self._sum_by_row
        weights = self._batch.index.get_weights(self._codes)
        name_weight, missing_weight = sum_by_row(weights), sum_by_row(weights * is_missing)
        is_character = self._has_class(SymbolClass.WORD) & (self._codes <= 0xFFFF)
        is_qualifier = ~is_character & ~self._has_class(SymbolClass.FILLER)
        isolated_count = sum_by_row(is_character & ~is_missing & ~self._in_bigram)
        is_disease_suffix = (self._codes == ord("病")) | (
            (self._codes == ord("症")) & np.roll(is_missing, 1)
        )
        is_exact = (self._unexplained == 0) & (missing_weight == 0)
        return {
            "name_weight": name_weight,
            "missing_weight": missing_weight,
            "missing_fraction": missing_weight / name_weight,
            "missing_qualifiers": sum_by_row(is_missing & is_qualifier),
            "missing_negations": sum_by_row(is_missing & self._has_class(*_NEGATION)),
            "missing_sites": sum_by_row(is_missing & self._has_class(SymbolClass.SITE)),
            "missing_kinds": sum_by_row(is_missing & self._has_class(SymbolClass.KIND)),
            "missing_modifiers": sum_by_row(is_missing & self._has_class(SymbolClass.MODIFIER)),
            "conflicts": sum_by_row(self._is_conflict),
            "homophones": sum_by_row(self._is_homophone),
            "bigram_fraction": sum_by_row(weights * self._in_bigram) / name_weight,
            "isolated_words": isolated_count * (bitwise_count(self._significant) > 1),
            "lacks_finding": (sum_by_row(~is_missing & ~self._has_class(*_LOCATION)) == 0)
            & ~is_exact,
            # 二尖瓣 is not 二尖瓣疾病, but 肺结核 is 肺结核病.
            "adds_disease": (sum_by_row(is_missing & is_disease_suffix) > 0)
            & (sum_by_row(self._has_class(SymbolClass.KIND, SymbolClass.MODIFIER)) == 0),
            "is_alias": self._forms >= len(self._batch.index.names),
        }

    def _describe_view(self) -> Features:
        batch, lines, significant = self._batch, self._lines, self._significant
        unexplained = self._by_class & self._unexplained  # (classes, rows)
        words, kinds = unexplained[SymbolClass.WORD], unexplained[SymbolClass.KIND]
        sites, all_sites = (
            unexplained[SymbolClass.SITE],
            self._by_class[SymbolClass.SITE] & self.views,
        )
        before_end = fill_lower_bits(significant)
        extent = before_end & ~((significant & -significant) - 1)
        explained_weight = batch.sum_weights(lines, self.explained)
        line_weight = batch.line_weights[lines]
        heads = self._by_class[SymbolClass.KIND] | self._by_class[SymbolClass.THERAPY]
        continues = (words | unexplained[SymbolClass.OPPOSITE]) & (before_end + 1) & ~(heads << 1)
        courses = batch.by_group[lines, batch.index.lexicon.last_strict_group]
        has_site = self._sum_by_row(self._has_class(SymbolClass.SITE)) > 0
        has_content = self._sum_by_row(self._has_class(*_CONTENT)) > 0
        return {
            "explained_weight": explained_weight,
            "line_fraction": explained_weight / line_weight,
            "unexplained_fraction": 1 - explained_weight / batch.sum_weights(lines, self.views),
            "unexplained_content": np.sqrt(bitwise_count(words), dtype=float),
            "unexplained_modifiers": bitwise_count(unexplained[SymbolClass.MODIFIER]),
            "unexplained_kinds": bitwise_count(kinds),
            "unexplained_head": kinds & ~before_end != 0,
            "unexplained_tail": bitwise_count(self._unexplained & ~before_end),
            "unexplained_course": courses & self._unexplained != 0,
            "unexplained_sites": bitwise_count(sites),
            "unexplained_first_site": has_site & (sites & all_sites & -all_sites != 0),
            "skipped_sites": bitwise_count(sites & extent),
            "gaps": bitwise_count(self._unexplained & extent),
            "crossed_clauses": bitwise_count(batch.separators[lines] & self._unexplained & extent),
            "cuts_word": (continues != 0) & (bitwise_count(significant) <= MAX_AMBIGUOUS_LENGTH),
            "lacks_site": (sites != 0) & ~has_site,
            "lacks_content": ~has_content & (line_weight > explained_weight + 0.1),
        }

    def _compare_strings(self) -> Features:
        index = self._batch.index
        lines = [self._batch.lines[line] for line in self._lines.tolist()]
        ranges = self._ranges.tolist()
        views = [line.symbols[start:end] for line, (start, end) in zip(lines, ranges, strict=True)]
        forms = [index.forms[form] for form in self._forms.tolist()]
        texts = [line.text[:MASK_BITS] for line in lines]
        names = [index.names[entry] for entry in index.entries[self._forms].tolist()]
        name_lengths = np.fromiter(map(len, names), int, len(names)).clip(min=1)
        match_counts = self._sum_by_row(~self._is_missing & ~self._is_homophone)
        return {
            "transposed": match_counts - process.cpdist(views, forms, scorer=LCSseq.similarity),
            "literal_similarity": process.cpdist(texts, names, scorer=fuzz.ratio) / 100,
            "literal_coverage": process.cpdist(texts, names, scorer=LCSseq.similarity)
            / name_lengths,
        }

    def _has_class(self, *classes: SymbolClass) -> np.ndarray:
        """Return which name symbols belong to one of `classes`."""
        return np.array([member in classes for member in SymbolClass])[self._classes]

    def _sum_by_row(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._rows, values, len(self._forms))
