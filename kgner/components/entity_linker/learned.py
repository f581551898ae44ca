"""The ranker that is learned from training pairs. Applying it needs only numpy."""

from typing import NamedTuple, Self

import numpy as np

from kgner.components.entity_linker.alignment import CandidateRows
from kgner.components.entity_linker.arrays import InvertedIndex
from kgner.components.entity_linker.associations import (
    HASHED_FEATURE_COUNT,
    Associations,
    hash_lexical_features,
)
from kgner.components.entity_linker.line_batch import LineBatch
from kgner.components.entity_linker.ranking import (
    Perceptron,
    compute_competition_features,
    compute_sigmoid,
    stack_features,
)


class LearnedRanker(NamedTuple):
    """A sparse linear model feeds `scorer`, whose logits and their competition feed `reranker`."""

    associations: Associations
    lexical_weights: np.ndarray
    scorer: Perceptron
    reranker: Perceptron

    def compute_scores(self, batch: LineBatch, candidates: CandidateRows) -> np.ndarray:
        """Return the probability of each candidate."""
        rows, hashes = hash_lexical_features(batch, candidates)
        lexical_logits = np.bincount(rows, self.lexical_weights[hashes], len(candidates.lines))
        features = candidates.features | {"lexical_logit": lexical_logits}
        logits = self.scorer.compute_logits(stack_features(features))
        features |= compute_competition_features(batch, candidates, logits)
        return compute_sigmoid(self.reranker.compute_logits(stack_features(features)))

    def to_tensors(self) -> dict[str, np.ndarray]:
        """Return every array under a dotted name. `lexical_weights` is stored sparsely."""
        parts = {
            "entries": self.associations.entries._asdict(),
            "symbols": self.associations.symbols._asdict(),
            "scorer": self.scorer._asdict(),
            "reranker": self.reranker._asdict(),
        }
        tensors = {f"{part}.{name}": x for part in parts for name, x in parts[part].items()}
        indices = np.flatnonzero(self.lexical_weights)
        tensors["lexical.indices"] = indices.astype(np.int32)
        tensors["lexical.weights"] = self.lexical_weights[indices]
        tensors["entry_counts"] = self.associations.entry_counts
        return {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        """Invert `to_tensors`."""
        entries, symbols = (
            InvertedIndex(*(tensors[f"{part}.{name}"] for name in InvertedIndex._fields))
            for part in ("entries", "symbols")
        )
        scorer, reranker = (
            Perceptron(*(tensors[f"{part}.{name}"] for name in Perceptron._fields))
            for part in ("scorer", "reranker")
        )
        lexical_weights = np.zeros(HASHED_FEATURE_COUNT, np.float32)
        lexical_weights[tensors["lexical.indices"]] = tensors["lexical.weights"]
        associations = Associations(entries, symbols, tensors["entry_counts"])
        return cls(associations, lexical_weights, scorer, reranker)
