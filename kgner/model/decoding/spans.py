"""Decoding a span head's scores, and resolving overlaps between spans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from kgner.document import Document, Entity, Span

# Any tuple that begins with start, end and label.
SpanLike = TypeVar("SpanLike", bound=tuple[Any, ...])

_BLANK_CHARACTERS = "".join(c for c in map(chr, range(0x3001)) if c.isspace())
_BLANK_CHARACTERS += "\u200b\u200c\u200d\u2060\ufeff"


class SparseScores(NamedTuple):
    """Selected elements of a span head's log-odds."""

    indices: NDArray[np.int64]  # [3, count]: start, length - 1 and label
    values: NDArray[np.floating]


class Candidates(NamedTuple):
    """Spans, with offsets into a packed batch."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    labels: NDArray[np.int64]
    probabilities: NDArray[np.floating]


def threshold_scores(scores: NDArray, min_score: float) -> SparseScores:
    selected = np.flatnonzero(scores > min_score)
    return SparseScores(np.stack(np.unravel_index(selected, scores.shape)), scores.take(selected))


def decode_spans(scores: SparseScores, lengths: Sequence[int]) -> Candidates:
    """Return the spans of `scores` that lie between the special tokens of one window."""
    starts, last_offsets, labels = scores.indices
    ends, boundaries = starts + last_offsets + 1, np.cumsum([0, *lengths])
    window = np.searchsorted(boundaries, starts, side="right") - 1
    valid = (starts > boundaries[window]) & (ends < boundaries[window + 1])
    probabilities = 1 / (1 + np.exp(-scores.values.astype(np.float64)))
    return Candidates(starts[valid], ends[valid], labels[valid], probabilities[valid])


def select_compatible_spans(
    ranked: Iterable[SpanLike], nested: frozenset[tuple[Any, Any]] = frozenset()
) -> list[SpanLike]:
    """Select spans greedily in the order of `ranked`, and return them sorted.

    Two spans may overlap only if one contains the other and `nested` has their
    (outer label, inner label) pair.
    """
    selected: list[SpanLike] = []
    covering: dict[int, list[SpanLike]] = {}
    for span in ranked:
        positions = range(span[0], span[1])
        others = (other for position in positions for other in covering.get(position, ()))
        if all(_can_nest(span, x, nested) or _can_nest(x, span, nested) for x in others):
            selected.append(span)
            for position in positions:
                covering.setdefault(position, []).append(span)
    return sorted(selected)


def group_overlapping_spans(spans: Iterable[SpanLike]) -> Iterator[list[SpanLike]]:
    """Yield the connected components of the overlap relation, sorted."""
    group: list[SpanLike] = []
    max_end = 0
    for span in sorted(spans):
        if group and span[0] >= max_end:
            yield group
            group = []
        group.append(span)
        max_end = max(max_end, span[1])
    if group:
        yield group


def select_outermost_spans(
    spans: Iterable[SpanLike], nested: frozenset[tuple[Any, Any]] = frozenset()
) -> list[SpanLike]:
    """Select compatible spans, longest first. With no `nested`, a flat head learns these."""
    return select_compatible_spans(sorted(spans, key=lambda x: (x[0] - x[1], x)), nested)


def find_nested_label_pairs(documents: Iterable[Document]) -> Iterator[tuple[str, str]]:
    """Yield the (outer, inner) labels of every entity that another contains."""
    for document in documents:
        spans = {entity.span for entity in document.entities}
        open_spans: list[Span] = []
        for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
            open_spans = [outer for outer in open_spans if outer[1] > start]
            yield from ((outer[2], label) for outer in open_spans if outer[1] >= end)
            open_spans.append((start, end, label))


def strip_entities(entities: list[Entity]) -> list[Entity]:
    """Remove white space from both ends of each entity, and drop empty and duplicate results."""
    if all(entity.text == entity.text.strip(_BLANK_CHARACTERS) for entity in entities):
        return entities
    stripped: dict[Span, Entity] = {}
    for entity in sorted(entities, key=lambda entity: entity.score or 0):
        if text := entity.text.strip(_BLANK_CHARACTERS):
            start = entity.start + entity.text.index(text)
            entity = replace(entity, start=start, end=start + len(text), text=text)
            stripped[entity.span] = entity
    return [stripped[span] for span in sorted(stripped)]


def _can_nest(outer: SpanLike, inner: SpanLike, nested: frozenset[tuple[Any, Any]]) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1] and (outer[2], inner[2]) in nested
