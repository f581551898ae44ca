"""The choice of simple types, and the assignment of entities to layers."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, permutations
from statistics import fmean

from kgner.document import Document
from kgner.model.cascade.bioes import UnitSpan
from kgner.model.decoding.spans import (
    find_nested_label_pairs,
    select_compatible_spans,
    select_outermost_spans,
)
from kgner.text.matching import TermMatcher


def find_same_span_label_pairs(documents: Iterable[Document]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of labels that annotate the same span, in both orders."""
    for document in documents:
        spans = sorted({entity.span for entity in document.entities})
        for _, same in groupby(spans, key=lambda span: span[:2]):
            yield from permutations((label for _, _, label in same), 2)


def choose_simple_types(documents: Sequence[Document]) -> list[str]:
    """Return the labels that are more often the inner than the outer entity of a nesting.

    A flat corpus falls back to substring relations between mentions, such as 膝关节 and 膝关节炎,
    and then to the label with the shortest mentions.
    """
    mentions = sorted({(d.text[e.start : e.end], e.label) for d in documents for e in d.entities})
    return (
        _select_inner_labels(find_nested_label_pairs(documents))
        or _select_inner_labels(_find_containment_pairs(mentions))
        or [_find_shortest_label(mentions)]
    )


def assign_spans_to_layers(
    unit_spans: Collection[UnitSpan], simple: Collection[int]
) -> tuple[list[UnitSpan], list[UnitSpan]]:
    """Return the innermost spans with `simple` labels, and the outermost of the remainder.

    A span with a simple label that contains another therefore goes to the second layer.
    """
    shortest_first = sorted(
        unit_spans, key=lambda unit_span: (unit_span[1] - unit_span[0], unit_span)
    )
    first = select_compatible_spans(
        unit_span for unit_span in shortest_first if unit_span[2] in simple
    )
    return first, select_outermost_spans(set(unit_spans) - set(first))


def _select_inner_labels(pairs: Iterable[tuple[str, str]]) -> list[str]:
    balance: Counter[str] = Counter()
    for outer, inner in pairs:
        balance[outer] -= 1
        balance[inner] += 1
    return sorted(+balance)


def _find_containment_pairs(mentions: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    matcher = TermMatcher([text for text, _ in mentions])
    for text, label in mentions:
        yield from ((label, mentions[index][1]) for index in matcher.find(text)[:, 0])


def _find_shortest_label(mentions: Sequence[tuple[str, str]]) -> str:
    labels = sorted({label for _, label in mentions})
    return min(labels, key=lambda label: fmean(len(text) for text, of in mentions if of == label))
