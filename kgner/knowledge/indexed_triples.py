"""A graph as integer arrays, and its split into training and held-out triples."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from graph_build import Triple
from graph_build.triples import get_node_kind

TripleArray = NDArray[np.int64]  # (triples, 3): head, relation, tail

HELD_OUT_FRACTION = 0.05
MAX_HELD_OUT_PER_RELATION = 400
MAX_HELD_OUT_COUNT = 6000


class IndexedTriples:
    """Triples with sorted node and relation indices, independent of the input order."""

    def __init__(self, triples: Iterable[Triple]) -> None:
        self.triples = sorted(set(triples))
        heads, relations, tails = zip(*self.triples, strict=True)
        self.labels = sorted({*heads, *tails})
        self.relations = sorted(set(relations))
        self.kinds = np.array([get_node_kind(label) for label in self.labels])
        node = {label: number for number, label in enumerate(self.labels)}
        relation = {name: number for number, name in enumerate(self.relations)}
        self.rows: TripleArray = np.array(
            [[node[h] for h in heads], [relation[r] for r in relations], [node[t] for t in tails]],
            dtype=np.int64,
        ).T.copy()

    def filter_by_relation(self, relation: str, rows: TripleArray) -> TripleArray:
        """Return the `rows` that have `relation`."""
        number = self.relations.index(relation) if relation in self.relations else -1
        return rows[rows[:, 1] == number]

    def split(self, random: np.random.Generator) -> tuple[TripleArray, TripleArray]:
        """Return the training rows and the held-out rows.

        All triples between a held-out pair of nodes are held out, because REPRESENTS would leak
        HAS_PINYIN.
        """
        chosen = []
        limit = min(MAX_HELD_OUT_PER_RELATION, max(1, MAX_HELD_OUT_COUNT // len(self.relations)))
        for number, relation in enumerate(self.relations):
            if relation != "REPRESENTS":  # It follows its inverse.
                candidates = np.flatnonzero(self.rows[:, 1] == number)
                count = min(int(HELD_OUT_FRACTION * len(candidates)), limit)
                chosen += random.choice(candidates, count, replace=False).tolist()
        ends = np.sort(self.rows[:, [0, 2]], axis=1)
        pairs = ends[:, 0] * len(self.labels) + ends[:, 1]
        held_out = np.isin(pairs, pairs[chosen])
        held_out &= not held_out.all()  # Training needs at least one row.
        return self.rows[~held_out], self.rows[held_out]
