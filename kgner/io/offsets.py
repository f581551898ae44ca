"""Conversion of a file's offsets to spans, under the convention that its quoted mentions match."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.io.diagnostics import Diagnostics, quote_value

INVALID_OFFSETS = "Entities left out because their offsets do not fit the text"
EMPTY_SPANS = "Empty spans left out"
UNUSUAL_CONVENTION = "Files whose quoted mentions show an unusual way of counting"
AMBIGUOUS_UNIT = (
    "Records read in code points, where no quote rules out UTF-16 units or one-unit CRLFs"
)

MAX_COVERAGE_RATIO = 20

_ASTRAL = "[\U00010000-\U0010ffff]"
_VARIABLE_WIDTH = re.compile(f"{_ASTRAL}|\r\n")
_WHITESPACE = re.compile(r"(?:\s|\\[nr])+")

# The start, end, label, quoted mention and other Entity arguments, as the file gives them.
RawAnnotation = tuple[int, int, str, str | None, dict[str, Any] | None]
RawDocument = tuple[Document, list[RawAnnotation]]


class OffsetConvention(NamedTuple):
    """The unit, base and end inclusivity of a file's offsets."""

    inclusive: bool = False
    utf16: bool = False
    newline_width: int | None = None  # Units per line break; None is one unit per character.
    base: int = 0

    def __str__(self) -> str:
        parts = [
            "inclusive end" if self.inclusive else "exclusive end",
            "UTF-16 units" if self.utf16 else "code points",
            {None: "", 1: "CRLF counted as one", 2: "LF counted as two"}[self.newline_width],
            "counted from 1" if self.base else "",
        ]
        return ", ".join(filter(None, parts))


def resolve_offsets(
    raw_documents: Sequence[RawDocument],
    diagnostics: Diagnostics,
    inclusive: bool | None,
    code_points: bool = False,
) -> list[Document]:
    """Add the entities to the documents of one file, and return the documents.

    `inclusive` is the format's default, which quoted mentions can override, or None if it has
    none. `code_points` is True if the format specifies its unit.
    """
    _check_coverage(raw_documents)
    convention = default = OffsetConvention(bool(inclusive))
    if not any(item[3] for _, annotations in raw_documents for item in annotations):
        _check_unquoted_offsets(raw_documents, diagnostics, inclusive, code_points)
    elif any(mention != quote for mention, quote in _pair_quotes(raw_documents, default)):
        convention = _infer_convention(raw_documents, default, code_points)
    if convention != (OffsetConvention(convention.inclusive) if inclusive is None else default):
        diagnostics.add(UNUSUAL_CONVENTION, raw_documents[0][0].source_location, str(convention))
    for document, annotations in raw_documents:
        text, entities, length = document.text, document.entities, len(document.text)
        converted = _convert_offsets(text, annotations, convention)
        for index, (start, end, label, quote, arguments) in enumerate(converted):
            mention = text[start:end]
            if not 0 <= start < end <= length or (
                quote and mention != quote and not _matches_quote(mention, quote)
            ):
                _report_invalid_span(document, annotations[index], start, end, diagnostics)
            elif arguments:
                entities.append(Entity(start, end, label, mention, **arguments))
            else:
                entities.append(Entity(start, end, label, mention))
        annotations.clear()  # Lowers the peak memory.
    return [document for document, _ in raw_documents]


def _report_invalid_span(
    document: Document, annotation: RawAnnotation, start: int, end: int, diagnostics: Diagnostics
) -> None:
    text, location, quote = document.text, document.source_location, annotation[3]
    entity = f"{quote_value(annotation[2])} at {annotation[0]}-{annotation[1]}"
    if start == end and not quote:
        diagnostics.add(EMPTY_SPANS, location, entity)
    elif quote and 0 <= start < end <= len(text):
        actual = quote_value(text[start:end][: len(quote) + 2])
        diagnostics.add(
            INVALID_OFFSETS,
            location,
            f"{entity} quotes a mention that the text does not have there",
            f"{entity} quotes {quote_value(quote)} where the text has {actual}",
        )
    else:
        detail = f"{entity} is not a span of the text's {len(text):,} characters"
        diagnostics.add(INVALID_OFFSETS, location, detail)


def _check_coverage(raw_documents: Sequence[RawDocument]) -> None:
    """Raise past MAX_COVERAGE_RATIO, which bounds the memory of the entities' mentions."""
    for document, annotations in raw_documents:
        length = len(document.text)
        if len(annotations) > MAX_COVERAGE_RATIO and (
            sum(min(abs(item[1] - item[0]), length) for item in annotations)
            > MAX_COVERAGE_RATIO * max(length, 100)
        ):
            raise KgnerError(
                f"{document.source_location}: the entities cover the text more than the limit of "
                f"{MAX_COVERAGE_RATIO} times over. Check their offsets."
            )


def _check_unquoted_offsets(
    raw_documents: Sequence[RawDocument],
    diagnostics: Diagnostics,
    inclusive: bool | None,
    code_points: bool,
) -> None:
    for document, annotations in raw_documents:
        if annotations and inclusive is None:
            raise KgnerError(
                f"{document.source_location}: no entity quotes its mention, so nothing shows "
                "whether the end is inclusive. Add --format spans-inclusive or "
                "--format spans-exclusive."
            )
        if annotations and not code_points:
            max_end = max(0, *(item[1] for item in annotations))
            if _VARIABLE_WIDTH.search(document.text[:max_end]):
                diagnostics.add(AMBIGUOUS_UNIT, document.source_location)


def _infer_convention(
    raw_documents: Sequence[RawDocument], default: OffsetConvention, code_points: bool
) -> OffsetConvention:
    """Return the convention that matches the most quotes. Ties go to the closest to `default`."""
    texts = [document.text for document, _ in raw_documents]
    # Only a line break or an astral character can distinguish these conventions.
    units = (False, True) if any(re.search(_ASTRAL, text) for text in texts) else (False,)
    newline_widths = (None, 1, 2) if any("\n" in text for text in texts) else (None,)
    bases = (0,) if code_points else (0, 1)  # Offsets that count a BOM appear to start from 1.

    def count_matches(convention: OffsetConvention) -> tuple[int, int]:
        pairs = list(_pair_quotes(raw_documents, convention))
        return sum(_matches_quote(*pair) for pair in pairs), sum(a == b for a, b in pairs)

    choices = product(bases, newline_widths, units, (default.inclusive, not default.inclusive))
    conventions = (OffsetConvention(end, unit, width, base) for base, width, unit, end in choices)
    return max(conventions, key=count_matches)


def _pair_quotes(
    raw_documents: Sequence[RawDocument], convention: OffsetConvention
) -> Iterator[tuple[str, str]]:
    """Yield the text at each quoted annotation's offsets, and its quote."""
    for document, annotations in raw_documents:
        text, length = document.text, len(document.text)
        for start, end, _, quote, _ in _convert_offsets(text, annotations, convention):
            if quote:
                yield text[start:end] if 0 <= start < end <= length else "", quote


def _matches_quote(mention: str, quote: str) -> bool:
    """Return whether the two are equal after normalizing whitespace, as annotation tools do."""
    return mention == quote or (
        bool(mention)
        and _WHITESPACE.sub(" ", mention).strip() == _WHITESPACE.sub(" ", quote).strip()
    )


def _convert_offsets(
    text: str, annotations: list[RawAnnotation], convention: OffsetConvention
) -> list[RawAnnotation]:
    """Return `annotations` with offsets in code points, from 0, and with an exclusive end."""
    if not any(convention):
        return annotations
    newline = {None: "", 1: "\r\n", 2: "(?<!\r)\n"}[convention.newline_width]
    pattern = "|".join(filter(None, [newline, _ASTRAL if convention.utf16 else ""]))
    # After each of `positions`, in the convention's units, the correction changes by one.
    positions, corrections = [], [0]
    for match in re.finditer(pattern, text) if pattern else ():
        positions.append(match.start() - corrections[-1])
        corrections.append(corrections[-1] + (1 if match[0] == "\r\n" else -1))

    def convert_offset(offset: int) -> int:
        offset -= convention.base
        return offset + corrections[bisect_left(positions, offset)]

    return [
        (convert_offset(start), convert_offset(end + convention.inclusive), label, quote, arguments)
        for start, end, label, quote, arguments in annotations
    ]
