"""Scores of candidates: alone, and then against the better candidates of the same line."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kgner.components.entity_linker.alignment import CandidateRows
from kgner.components.entity_linker.arrays import rank_within_groups
from kgner.components.entity_linker.line_batch import LineBatch

MIN_NOVELTY = 0.4  # A candidate that explains a smaller new fraction repeats a better one.
REPETITION_PENALTY = 4.5


class Perceptron(NamedTuple):
    """A multilayer perceptron with one hidden ReLU layer."""

    hidden_weights: np.ndarray  # (features, hidden)
    hidden_biases: np.ndarray  # (hidden,)
    output_weights: np.ndarray  # (hidden,)
    output_bias: np.ndarray  # (1,)

    def compute_logits(self, inputs: np.ndarray) -> np.ndarray:
        hidden = np.maximum(inputs @ self.hidden_weights + self.hidden_biases, 0)
        return hidden @ self.output_weights + self.output_bias


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def stack_features(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the network input, shape (rows, features), with columns in order of name."""
    inputs = np.column_stack([features[name] for name in sorted(features)]).astype(np.float32)
    return np.arcsinh(inputs)


def compute_competition_features(
    batch: LineBatch, candidates: CandidateRows, logits: np.ndarray
) -> dict[str, np.ndarray]:
    """Describe each candidate relative to those of its line that have higher `logits`."""
    order, sorted_ranks = rank_within_groups(candidates.lines, logits)
    ranks = np.empty_like(sorted_ranks)
    ranks[order] = sorted_ranks
    lines, explained = candidates.lines, candidates.explained
    # Shape (lines, ranks). Column 0 is empty, so column r accumulates the ranks before r.
    shape = len(batch.lines), ranks.max(initial=0) + 3
    masks, scores = np.zeros(shape, np.uint64), np.zeros(shape)
    masks[lines, ranks + 1], scores[lines, ranks + 1] = explained, compute_sigmoid(logits)
    taken = np.bitwise_or.accumulate(masks, axis=1)[lines, ranks]
    novel_weight = batch.sum_weights(lines, explained & ~taken)
    features = {
        "logit": logits,
        "rank": ranks,
        "novel_weight": novel_weight,
        "novelty": novel_weight / (candidates.features["explained_weight"] + 1e-6),
        "best_score": scores[lines, 1],
        "next_score": scores[lines, ranks + 2],
        "higher_score_sum": scores.cumsum(axis=1)[lines, ranks],
        "score_sum": scores.sum(axis=1)[lines],
    }
    # The strongest other candidates that explain the same positions, more of them, or fewer.
    rival_masks, rival_scores = masks[lines, 1:9], scores[lines, 1:9]
    rival_scores = rival_scores * (np.arange(rival_scores.shape[1]) != ranks[:, None])
    shared = rival_masks & explained[:, None]
    covers, is_covered = shared == explained[:, None], shared == rival_masks
    overlap = np.bitwise_count(shared) / np.bitwise_count(explained).clip(min=1)[:, None]
    relations = {
        "equal": covers & is_covered,
        "wider": covers & ~is_covered,
        "narrower": is_covered & ~covers,
        "overlapping": overlap,
    }
    return features | {
        f"{name}_rival_score": (rival_scores * relation).max(axis=1)
        for name, relation in relations.items()
    }


def compute_default_scores(batch: LineBatch, candidates: CandidateRows) -> np.ndarray:
    """Return the probability of each candidate, without training pairs."""
    logits = candidates.features["default_logit"]
    novelty = compute_competition_features(batch, candidates, logits)["novelty"]
    return compute_sigmoid(logits - REPETITION_PENALTY * (novelty < MIN_NOVELTY))
