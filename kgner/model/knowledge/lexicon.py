"""Term-level featurizers: exact matches, affix statistics and vectors of matching terms."""

from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kgner.errors import KgnerError
from kgner.model.knowledge.featurizer import (
    Arrays,
    FeaturizerResources,
    KnowledgeFeaturizer,
    MatchedText,
    standardize_vectors,
)
from kgner.model.knowledge.word2vec import read_word2vec
from kgner.text.matching import TermMatcher
from kgner.text.normalization import CodePoints, to_code_points
from kgner.text.vocabulary import START_MARK

BEGIN, MIDDLE, END, SINGLE = range(4)
ROLE_COUNT = 4
LENGTH_BUCKET_COUNT = 4


class TermMatchFeaturizer(KnowledgeFeaturizer):
    """Indicates each character's BMES role in every matching term, by type and length."""

    reads_terms = matches_terms = True

    @classmethod
    def build(cls, resources: FeaturizerResources) -> Arrays:
        return {"types": resources.term_types}

    @property
    def size(self) -> int:
        return ROLE_COUNT * (self.tables["types"].shape[1] + LENGTH_BUCKET_COUNT + 1)

    @property
    def span_class_count(self) -> int:
        return 1 + 2 * self.tables["types"].shape[1]

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        terms, starts, ends = matched_text.matches.T
        lengths = np.eye(LENGTH_BUCKET_COUNT, dtype=bool)[np.clip(ends - starts - 2, 0, 3)]
        attributes = np.column_stack(
            [self.tables["types"][terms], lengths, _mask_outermost(starts, ends)]
        )
        match, position, role = expand_matches(starts, ends)
        rows, columns = np.nonzero(attributes[match])
        indicators = np.zeros(
            (len(matched_text.codes), ROLE_COUNT, attributes.shape[1]), dtype=np.float32
        )
        indicators[position[rows], role[rows], columns] = 1
        return indicators.reshape(len(indicators), -1)

    def compute_span_features(self, matched_text: MatchedText, width: int) -> NDArray[np.int64]:
        """Return [positions, width] classes that encode a term's type and whether it is nested."""
        terms, starts, ends = matched_text.matches.T
        kinds = 1 + 2 * self.tables["types"][terms].argmax(axis=1) + _mask_outermost(starts, ends)
        is_within_width = ends - starts <= width
        spans = np.zeros((len(matched_text.codes), width), dtype=np.int64)
        spans[starts[is_within_width], (ends - starts - 1)[is_within_width]] = kinds[
            is_within_width
        ]
        return spans


class AffixFeaturizer(KnowledgeFeaturizer):
    """The type distribution of the terms that share the n-grams at each position.

    This generalizes to unlisted terms: a mention with the suffix 切除术 is likely a procedure.
    """

    reads_terms = True
    NGRAM_TYPES = (
        *[("suffix", length) for length in (1, 2, 3)],
        *[("prefix", length) for length in (1, 2)],
        *[("inner", length) for length in (1, 2)],
    )

    @classmethod
    def build(cls, resources: FeaturizerResources) -> Arrays:
        lengths = np.array([len(term) for term in resources.terms], dtype=np.int64)
        term, offset = _expand_lengths(lengths)
        codes, remaining = to_code_points("".join(resources.terms)), lengths[term] - offset
        tables = {}
        for kind, length in cls.NGRAM_TYPES:
            selected = {
                "suffix": (remaining == 1) & (offset >= length - 1),
                "prefix": (offset == 0) & (remaining >= length),
                "inner": remaining >= length,
            }[kind]
            keys, rows = np.unique(
                _encode_ngrams(codes, kind, length)[selected], return_inverse=True
            )
            counts = np.zeros((len(keys) + 1, resources.term_types.shape[1]), dtype=np.float32)
            np.add.at(counts, rows, resources.term_types[term[selected]].astype(np.float32))
            fractions = counts / (counts.sum(axis=1, keepdims=True) + 2)
            # The last key is above any real one and its row is zero: it represents no match.
            tables[f"{kind}{length}.keys"] = np.append(keys, np.iinfo(np.int64).max)
            tables[f"{kind}{length}.fractions"] = np.round(255 * fractions).astype(np.uint8)
        return tables

    @property
    def size(self) -> int:
        return len(self.NGRAM_TYPES) * self.tables["suffix1.fractions"].shape[1]

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        columns = []
        for kind, length in self.NGRAM_TYPES:
            keys, ngrams = (
                self.tables[f"{kind}{length}.keys"],
                _encode_ngrams(matched_text.codes, kind, length),
            )
            rows = np.searchsorted(keys, ngrams)
            rows[keys[rows] != ngrams] = -1
            columns.append(self.tables[f"{kind}{length}.fractions"].take(rows, axis=0))
        return np.hstack(columns) * np.float32(1 / 255)


class SoftLexicon(KnowledgeFeaturizer):
    """For each role, the TF-IDF weighted mean of the graph vectors of the matching terms."""

    reads_vectors = reads_terms = matches_terms = True

    @classmethod
    def build(cls, resources: FeaturizerResources) -> Arrays:
        vectors = resources.get_node_vectors([f"term:{term}" for term in resources.terms])
        # A term with no vector uses the mean of its characters' vectors.
        term, _ = _expand_lengths(
            lengths := np.array([len(term) for term in resources.terms], dtype=int)
        )
        character_vectors = resources.get_node_vectors(
            [f"character:{c}" for c in "".join(resources.terms)]
        )
        missing = np.count_nonzero(vectors, axis=1)[term] == 0
        np.add.at(vectors, term[missing], (character_vectors / lengths[term, None])[missing])

        matcher = TermMatcher(resources.terms)
        frequencies = Counter(
            i for text in resources.texts for i in set(matcher.find_words(text)[:, 0])
        )
        document_counts = np.array([frequencies[index] for index in range(len(resources.terms))])
        return {
            "vectors": standardize_vectors(vectors)[resources.get_row_permutation(len(vectors))],
            "idf": (1 + np.log((1 + len(resources.texts)) / (1 + document_counts))).astype(
                np.float32
            ),
        }

    @property
    def size(self) -> int:
        return ROLE_COUNT * self.tables["vectors"].shape[1]

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        terms, starts, ends = matched_text.matches.T
        window = np.cumsum(matched_text.codes == ord(START_MARK))[starts]
        pairs = window * len(self.tables["idf"]) + terms
        _, pair, frequency = np.unique(pairs, return_inverse=True, return_counts=True)
        match, position, role = expand_matches(starts, ends)
        weights = (frequency[pair] * self.tables["idf"][terms])[match]
        weights /= np.bincount(position, weights, len(matched_text.codes))[position]
        sets = np.zeros(
            (len(matched_text.codes), ROLE_COUNT, self.size // ROLE_COUNT), dtype=np.float32
        )
        weighted = weights[:, None].astype(np.float32) * self.tables["vectors"][terms[match]]
        np.add.at(sets, (position, role), weighted)
        return sets.reshape(len(sets), -1)


class TermVectorFeaturizer(KnowledgeFeaturizer):
    """The mean graph vector of the terms that cover each position, weighted by their lengths."""

    reads_vectors = reads_terms = matches_terms = True

    @classmethod
    def build(cls, resources: FeaturizerResources) -> Arrays:
        vectors = resources.get_node_vectors([f"term:{term}" for term in resources.terms])
        return {
            "vectors": standardize_vectors(vectors)[resources.get_row_permutation(len(vectors))]
        }

    @property
    def size(self) -> int:
        return self.tables["vectors"].shape[1]

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        terms, starts, ends = matched_text.matches.T
        match, position, _ = expand_matches(starts, ends)
        vectors, weights = self.tables["vectors"][terms[match]], (ends - starts)[match]
        return _average_by_row(vectors, weights, position, len(matched_text.codes))


class StaticVectorFeaturizer(KnowledgeFeaturizer):
    """A character's word2vec vector and, if the file has words, their mean in each BME role."""

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        tokens = tables["tokens"].tobytes().decode().split("\n")
        self._matcher = TermMatcher(tokens)
        self._role_count = ROLE_COUNT if max(map(len, tokens)) > 1 else 1

    @classmethod
    def build(cls, resources: FeaturizerResources) -> Arrays:
        if not resources.static_vectors:
            raise KgnerError('The knowledge source "static_vectors" needs --static-vectors FILE.')
        vectors = read_word2vec(Path(resources.static_vectors), resources.normalizer)
        tokens = list(vectors)
        table: NDArray = np.stack(list(vectors.values()))
        del vectors
        table, is_word = standardize_vectors(table), np.array([len(x) > 1 for x in tokens])
        for rows in (np.flatnonzero(is_word), np.flatnonzero(~is_word)):
            table[rows] = table[rows[resources.get_row_permutation(len(rows))]]
        return {"tokens": np.frombuffer("\n".join(tokens).encode(), np.uint8), "vectors": table}

    @property
    def size(self) -> int:
        return self._role_count * self.tables["vectors"].shape[1]

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        tokens, starts, ends = self._matcher.find_words(matched_text.text).T
        match, position, role = expand_matches(starts, ends)
        rows = position * self._role_count + role % self._role_count
        vectors, length = self.tables["vectors"][tokens[match]], len(matched_text.codes)
        means = _average_by_row(vectors, np.ones(len(rows)), rows, length * self._role_count)
        return means.reshape(length, self.size)


def _average_by_row(vectors: NDArray, weights: NDArray, rows: NDArray, row_count: int) -> NDArray:
    """Return [row_count, D]: the weighted mean of the `vectors` of each of `rows`, or zeros."""
    fractions = (weights / np.bincount(rows, weights, row_count)[rows]).astype(np.float32)
    means = np.zeros((row_count, vectors.shape[1]), dtype=np.float32)
    cells = rows[:, None] * vectors.shape[1] + np.arange(vectors.shape[1])
    np.add.at(means.ravel(), cells.ravel(), (fractions[:, None] * vectors).ravel())
    return means


def _expand_lengths(lengths: NDArray) -> tuple[NDArray, NDArray]:
    """Return each element's segment index and offset, for concatenated segments of `lengths`."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def expand_matches(starts: NDArray, ends: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the match index, text position and BMES role of each matched character."""
    match, offset = _expand_lengths(ends - starts)
    position = starts[match] + offset
    first, last = offset == 0, position == ends[match] - 1
    return match, position, np.array([[MIDDLE, END], [BEGIN, SINGLE]])[1 * first, 1 * last]


def _mask_outermost(starts: NDArray, ends: NDArray) -> NDArray[np.bool_]:
    """Return a mask of the matches that are not nested in another match."""
    order = np.lexsort((-ends, starts))
    previous_max_end = np.maximum.accumulate(np.append(0, ends[order]))[:-1]
    outermost = np.empty(len(starts), dtype=bool)
    outermost[order] = ends[order] > previous_max_end
    return outermost


def _encode_ngrams(codes: CodePoints, kind: str, length: int) -> NDArray[np.int64]:
    """Return as an integer the n-gram that ends (suffix) or starts at each position."""
    first = 1 - length if kind == "suffix" else 0
    ngrams = np.zeros(len(codes), dtype=np.int64)
    for offset in range(first, first + length):
        ngrams = ngrams << 21 | np.roll(codes, -offset)
    return ngrams
