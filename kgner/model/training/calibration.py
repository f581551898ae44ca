"""Calibrating scores, so that a score estimates the probability that an entity is correct."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from kgner.document import Document, Entity
from kgner.io.splits import Split, get_group_keys, sample_documents
from kgner.model.decoding.decoder import UNCALIBRATED, compute_log_odds

MIN_CALIBRATION_ENTITIES, MAX_CALIBRATION_ENTITIES = 100, 600
# The log-likelihood gain that is significant at 5% with two degrees of freedom.
MIN_LOG_LIKELIHOOD_GAIN = 3.0


def split_calibration_set(
    documents: Sequence[Document], fraction: float, group_by: str | None = None
) -> Split:
    """Hold out whole groups with about `fraction` of the entities, or none if that is too few."""
    keys = get_group_keys(documents, group_by)
    entity_count = sum(len(document.entities) for document in documents)
    target_count = min(fraction * entity_count, MAX_CALIBRATION_ENTITIES)
    if target_count >= MIN_CALIBRATION_ENTITIES:
        held_keys = _sample_groups(documents, keys, round(len(keys) * target_count / entity_count))
        train = [d for d, key in zip(documents, keys, strict=True) if key not in held_keys]
        held_out = [d for d, key in zip(documents, keys, strict=True) if key in held_keys]
        # One long record may contain much of the data, or every example of a label.
        is_small = sum(len(document.entities) for document in held_out) <= 2 * target_count
        if is_small and _collect_labels(held_out) <= _collect_labels(train):
            return Split(train, held_out)
    return Split(list(documents), [])


def fit_platt_scaling(
    gold: Sequence[Document], predicted: Sequence[list[Entity]]
) -> tuple[float, float]:
    """Regress correctness on the log-odds of the score, and return the slope and intercept."""
    from scipy.optimize import minimize

    rows = []
    for document, entities in zip(gold, predicted, strict=True):
        spans = {entity.span for entity in document.entities}
        rows += [(compute_log_odds(entity.score or 0), entity.span in spans) for entity in entities]
    log_odds, is_correct = np.array(rows, dtype=float).reshape(-1, 2).T

    def compute_loss(parameters: Sequence[float]) -> float:
        slope, intercept = parameters
        logits, prior = slope * log_odds + intercept, (slope - 1) ** 2 + intercept**2
        return float((np.logaddexp(0, logits) - is_correct * logits).sum() + prior)

    result = minimize(compute_loss, UNCALIBRATED, bounds=[(0.05, None), (None, None)])
    if compute_loss(UNCALIBRATED) - result.fun < MIN_LOG_LIKELIHOOD_GAIN:
        return UNCALIBRATED
    return float(result.x[0]), float(result.x[1])


def _sample_groups(
    documents: Sequence[Document], keys: Sequence[Hashable], document_count: int
) -> set[Hashable]:
    """Return the keys of groups from a stratified sample, up to `document_count` documents."""
    key_by_text = {document.text: key for document, key in zip(documents, keys, strict=True)}
    candidates = [key_by_text[d.text] for d in sample_documents(documents, document_count)]
    random.Random(0).shuffle(candidates)
    sizes, selected = Counter(keys), set()
    for key in dict.fromkeys(candidates):
        if document_count > 0:
            selected.add(key)
            document_count -= sizes[key]
    return selected


def _collect_labels(documents: Sequence[Document]) -> set[str]:
    return {entity.label for document in documents for entity in document.entities}
