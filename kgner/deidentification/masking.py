"""Selection of the spans to mask in a record, and of those that a person should review."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from kgner.deidentification.detection import MIN_CERTAIN_SCORE, MIN_MASKED_SCORE, has_min_score
from kgner.deidentification.fields import classify_field
from kgner.document import Document, Entity, Span
from kgner.text.matching import TermMatcher
from kgner.text.normalization import get_default_normalizer

MASK = "*"
MIN_NUMBER_LENGTH = 5  # A shorter one, such as a bed's, also occurs as a dose or a result.
_PLACEHOLDERS = ("不详", "未知", "本人", "患者")


def select_spans(
    document: Document, candidates: Sequence[Entity], unmasked: Collection[str] = ()
) -> list[Span]:
    """Return the sorted, disjoint spans of `document` to mask, except those of `unmasked` kinds.

    They cover the probable `candidates`, and every occurrence of a certain one or of the value of
    an identifying column. Overlapping spans are merged under the kind of the first.
    """
    known = {
        document.text[e.start : e.end]: e.label
        for e in candidates
        if e.label != "date" and has_min_score(e, MIN_CERTAIN_SCORE)
    }
    known.update(_find_column_identifiers(document))
    spans = [e.span for e in candidates if has_min_score(e, MIN_MASKED_SCORE)]
    spans += _find_occurrences(document.text, known)
    merged: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        if kind in unmasked:
            continue
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1]), merged[-1][2]
        else:
            merged.append((start, end, kind))
    return merged


def select_doubtful(candidates: Sequence[Entity], unmasked: Collection[str] = ()) -> list[Entity]:
    """Return the `candidates` of low score that no certain candidate covers."""
    covered = {
        offset
        for e in candidates
        if has_min_score(e, MIN_CERTAIN_SCORE)
        for offset in range(e.start, e.end)
    }
    return [
        e
        for e in candidates
        if e.label not in unmasked and not covered.issuperset(range(e.start, e.end))
    ]


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` with each character of `spans` replaced by `MASK`."""
    characters = list(text)
    for start, end, _ in spans:
        characters[start:end] = MASK * (end - start)
    return "".join(characters)


def _find_column_identifiers(document: Document) -> Iterator[tuple[str, str]]:
    """Yield (value, kind) for the record's id and its identifying columns, such as 姓名."""
    if document.id and re.search(r"\d", document.id):
        yield document.id, "record"
    for header, value in document.columns.items():
        if isinstance(value, str | int) and (kind := classify_field(header)):
            yield str(value), kind


def _find_occurrences(text: str, known: dict[str, str]) -> list[Span]:
    """Return every occurrence in `text` of the `known` identifiers, also across whitespace."""
    normalize = get_default_normalizer()
    kinds = {}
    for value, kind in known.items():
        form = "".join(normalize(value).split()).strip(MASK)
        if len(form) >= (MIN_NUMBER_LENGTH if form.isascii() else 2) and form not in _PLACEHOLDERS:
            kinds[form] = kind
    if not kinds:
        return []
    forms, normalized = list(kinds), normalize(text)
    offsets = [offset for offset, character in enumerate(normalized) if not character.isspace()]
    matches = TermMatcher(forms).find("".join(normalized.split())).tolist()
    return [(offsets[start], offsets[end - 1] + 1, kinds[forms[i]]) for i, start, end in matches]
