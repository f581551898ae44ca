"""Classification of a document's unmatched gold and predicted spans by error kind."""

from bisect import bisect_left
from collections.abc import Iterator, Set
from itertools import accumulate
from typing import NamedTuple

from kgner.document import Entity, Span

KINDS = ("boundary", "type", "missed", "spurious")


class Mistake(NamedTuple):
    """One error. `record` is the document's id, or its number counted from 1."""

    kind: str
    record: str
    gold: Entity | None
    predicted: Entity | None


def pair_errors(
    gold: Set[Span], predicted: Set[Span]
) -> Iterator[tuple[str, Span | None, Span | None]]:
    """Yield (kind, gold span, predicted span), with each unmatched span in exactly one tuple.

    Pairs are formed in order of priority: equal offsets, equal type, then the largest overlap.
    """
    missed, spurious = set(gold - predicted), set(predicted - gold)
    for expected, actual in sorted(
        _find_overlapping_pairs(sorted(missed), sorted(spurious)), key=_compute_distance
    ):
        if expected in missed and actual in spurious:
            missed.remove(expected)
            spurious.remove(actual)
            yield ("type" if expected[:2] == actual[:2] else "boundary"), expected, actual
    yield from (("missed", span, None) for span in sorted(missed))
    yield from (("spurious", None, span) for span in sorted(spurious))


def _find_overlapping_pairs(gold: list[Span], predicted: list[Span]) -> Iterator[tuple[Span, Span]]:
    """Yield the pairs that share a character. `gold` and `predicted` must be sorted."""
    max_ends = list(accumulate((end for _, end, _ in predicted), max))
    for expected in gold:
        start, end, _ = expected
        first, last = bisect_left(max_ends, start + 1), bisect_left(predicted, (end,))
        yield from ((expected, actual) for actual in predicted[first:last] if actual[1] > start)


def _compute_distance(pair: tuple[Span, Span]) -> tuple[bool, bool, float]:
    (start, end, label), (other_start, other_end, other_label) = pair
    intersection = min(end, other_end) - max(start, other_start)
    union = max(end, other_end) - min(start, other_start)
    return intersection != union, label != other_label, -intersection / union
