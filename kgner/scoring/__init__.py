"""Strict scores: a prediction counts only with the exact span and type of a gold entity."""

from kgner.scoring.alignment import align_predictions, count_shared_texts
from kgner.scoring.mistakes import KINDS, Mistake
from kgner.scoring.pooling import pool_scores
from kgner.scoring.scores import Average, Counts, Recall, Scores, score

__all__ = [
    "KINDS",
    "Average",
    "Counts",
    "Mistake",
    "Recall",
    "Scores",
    "align_predictions",
    "count_shared_texts",
    "pool_scores",
    "score",
]
