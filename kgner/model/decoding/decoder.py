"""The settings with which a trained model turns scored spans into entities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kgner.document import Entity
from kgner.model.decoding.spans import group_overlapping_spans, select_compatible_spans
from kgner.model.decoding.tags import build_transition_mask

# Start, end, label and probability.
ScoredSpan = tuple[int, int, int, float]

UNCALIBRATED = (1.0, 0.0)


@dataclass(frozen=True)
class Decoder:
    """A tag head has `transitions`. A span head keeps the spans above `threshold`."""

    labels: list[str]
    threshold: float = 0.5
    transitions: list[list[float]] | None = None
    # The (outer, inner) pairs of label indices that nest in the training data.
    nested: Sequence[Sequence[int]] = ()
    # The slope and intercept of Platt scaling, applied to log-odds.
    calibration: Sequence[float] = UNCALIBRATED

    @property
    def min_log_odds(self) -> float:
        return math.log(self.threshold / (1 - self.threshold))

    @cached_property
    def masked_transitions(self) -> NDArray:
        return np.array(self.transitions) + build_transition_mask(len(self.labels))

    def build_entities(self, text: str, spans: list[ScoredSpan]) -> list[Entity]:
        """Return the most probable compatible `spans` of `text` as entities, sorted."""
        return [
            Entity(start, end, self.labels[label], text[start:end], self.calibrate_score(score))
            for overlapping_spans in group_overlapping_spans(spans)
            for start, end, label, score in self._resolve_overlaps(overlapping_spans)
        ]

    def _resolve_overlaps(self, spans: list[ScoredSpan]) -> list[ScoredSpan]:
        if len(spans) == 1:
            return spans
        return select_compatible_spans(sorted(spans, key=lambda x: -x[3]), self._nested_pairs)

    def calibrate_score(self, probability: float) -> float:
        slope, intercept = self.calibration
        return round(1 / (1 + math.exp(-slope * compute_log_odds(probability) - intercept)), 4)

    @cached_property
    def _nested_pairs(self) -> frozenset[tuple[int, int]]:
        return frozenset((outer, inner) for outer, inner in self.nested)


def compute_log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-4), 1 - 1e-4)
    return math.log(probability / (1 - probability))
