"""Character-level featurizers: graph vectors, categorical features and components."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kgner.model.knowledge.featurizer import (
    Arrays,
    FeaturizerResources,
    KnowledgeFeaturizer,
    MatchedText,
    standardize_vectors,
)
from kgner.text.vocabulary import RESERVED

MAX_FEATURE_VALUES = 3
MAX_COMPONENTS = 8


class CharacterTable(KnowledgeFeaturizer):
    """A lookup table with one row per character, and zeros for unknown characters."""

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        self._rows = tables["rows"]

    @classmethod
    def build(cls, resources: FeaturizerResources) -> Arrays:
        rows = cls.build_rows(resources)[resources.get_row_permutation(len(resources.characters))]
        return {"rows": np.pad(rows, ((RESERVED, 0), (0, 0)))}

    @classmethod
    def build_rows(cls, resources: FeaturizerResources) -> NDArray:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return self._rows.shape[1] if self.form == "dense" else int(self._rows.max()) + 1

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        return self._rows[matched_text.characters].astype(
            np.float32 if self.form == "dense" else int
        )


class GraphVectorTable(CharacterTable):
    """The graph embedding of each character."""

    reads_vectors = True

    @classmethod
    def build_rows(cls, resources: FeaturizerResources) -> NDArray:
        labels = [f"character:{character}" for character in resources.characters]
        return standardize_vectors(resources.get_node_vectors(labels))


class FeatureTable(CharacterTable):
    """The ids of a character's values for one relation, which the network embeds."""

    form = "ids"
    needs_control = False
    relation: str

    @classmethod
    def build_rows(cls, resources: FeaturizerResources) -> NDArray:
        values = _group_tails_by_head(resources, cls.relation)
        return _encode_rows(
            [values[character] for character in resources.characters], MAX_FEATURE_VALUES
        )


class RadicalTable(FeatureTable):
    relation = "HAS_RADICAL"


class PinyinTable(FeatureTable):
    relation = "HAS_PINYIN"


class StructureTable(FeatureTable):
    relation = "HAS_STRUCTURE"


class StrokesTable(FeatureTable):
    relation = "HAS_STROKES"


class ComponentTable(CharacterTable):
    """The ids of a character's radical and two levels of components, as CNN input."""

    form = "sequence"
    needs_control = False

    @classmethod
    def build_rows(cls, resources: FeaturizerResources) -> NDArray:
        radicals, parts = (
            _group_tails_by_head(resources, "HAS_RADICAL"),
            _group_tails_by_head(resources, "HAS_COMPONENT"),
        )

        def iterate_components(character: str) -> Iterable[str]:
            yield from radicals[character]
            for part in parts[character]:
                yield part
                yield from parts[part]

        return _encode_rows(
            [list(iterate_components(c)) for c in resources.characters], MAX_COMPONENTS
        )


def _group_tails_by_head(resources: FeaturizerResources, relation: str) -> dict[str, list[str]]:
    values = defaultdict(list)
    for head, name, tail in resources.triples:
        if name == relation:
            values[head.partition(":")[2]].append(tail.partition(":")[2])
    return values


def _encode_rows(rows: Sequence[Sequence[str]], max_length: int) -> NDArray[np.int32]:
    """Return the first `max_length` values of each row as ids from 1, padded with 0."""
    values = sorted({value for row in rows for value in row[:max_length]})
    ids = {value: number for number, value in enumerate(values, 1)}
    width = max(1, min(max_length, max(map(len, rows), default=0)))
    table = np.zeros((len(rows), width), dtype=np.int32)
    for index, row in enumerate(rows):
        table[index, : len(row)] = [ids[value] for value in row[:width]]
    return table
