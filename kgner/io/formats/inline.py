"""Inline markup, one text per line: [膝]{身体}, YEDDA's [@膝#身体*] or <身体>膝</身体>."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from kgner.document import Document, Span
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import Format, MalformedRecordError, locate_errors
from kgner.io.offsets import RawAnnotation, RawDocument, resolve_offsets
from kgner.io.textfile import read_lines

SUGGESTIONS = "YEDDA's unconfirmed suggestions left out"

_LABEL = r"\]\{(?P<braced>[^\[\]{}]{1,100})\}|#(?P<starred>[^\[\]#*]{1,100})\*\]"
_BRACKET = re.compile(rf"(?P<opening>\[[@$]?)|{_LABEL}|\]")
_NAME = r"[^\W\d][\w.:-]{0,99}"
_CLOSING_TAG = re.compile(rf"</({_NAME})\s*>")
_XML_MARKUP = re.compile(
    rf"<(?P<closing>/?)(?P<name>{_NAME})(?P<attributes>(?:\s[^<>]*)?)>|<\?xml[^<>]*>"
    r"|(?P<reference>&(?:lt|gt|amp|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});)"
)
_TYPE_ATTRIBUTE = re.compile(r"""\s(?:type|label|category|tag)\s*=\s*["']?([^"'\s>]+)""", re.I)
# Document structure and HTML formatting, which are not entities.
_STRUCTURAL_TAG = re.compile(
    "doc|documents?|root|corpus|data|records?|notes?|text|sentences?|s|p|div|span|font|a|b|i|u|em"
    r"|strong|su[bp]|[ou]l|li|table|tbody|t[rdh]|h\d",
    re.I,
)

# The start and end of a part of a line, and the text that replaces it.
Replacement = tuple[int, int, str]


def _read_brackets(
    path: Path, diagnostics: Diagnostics, encoding: str | None = None
) -> list[Document]:
    raw_documents = []
    for location, line in _read_nonblank_lines(path, encoding):
        with locate_errors(location):
            markup, spans = _parse_brackets(line, location, diagnostics)
        raw_documents.append(_build_document(line, markup, spans, location))
    return resolve_offsets(raw_documents, diagnostics, inclusive=False, code_points=True)


def _read_xml(path: Path, diagnostics: Diagnostics, encoding: str | None = None) -> list[Document]:
    lines = list(_read_nonblank_lines(path, encoding))
    tag_names = {name for _, line in lines for name in _CLOSING_TAG.findall(line)}
    raw_documents = []
    for location, line in lines:
        with locate_errors(location):
            markup, spans = _parse_xml(line, tag_names)
        raw_documents.append(_build_document(line, markup, spans, location))
    raw_documents = [raw for raw in raw_documents if raw[0].text.strip()]
    return resolve_offsets(raw_documents, diagnostics, inclusive=False, code_points=True)


def _read_nonblank_lines(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    return ((f"{path}, line {n}", line) for n, line in read_lines(path, encoding) if line.strip())


def _parse_brackets(
    line: str, location: str, diagnostics: Diagnostics
) -> tuple[list[Replacement], list[Span]]:
    """Return the markup of `line`, and its spans in offsets of `line`. Bare brackets are text."""
    markup: list[Replacement] = []
    spans: list[Span] = []
    openings: list[re.Match[str]] = []
    for bracket in _BRACKET.finditer(line):
        if bracket["opening"]:
            openings.append(bracket)
        elif label := bracket["braced"] or bracket["starred"]:
            if not openings or not label.strip():
                raise MalformedRecordError(
                    f"the entity that ends at character {bracket.start() + 1} lacks its [ or its "
                    "label. Write it as [膝关节]{身体}."
                )
            opening = openings.pop()
            end = opening.start() + 1 if bracket["braced"] else opening.end()
            markup += [(opening.start(), end, ""), (*bracket.span(), "")]
            if bracket["starred"] and opening[0] == "[$":
                diagnostics.add(SUGGESTIONS, location)
            else:
                spans.append((opening.start(), bracket.start(), label.strip()))
        elif line.startswith("{", bracket.end()):
            raise MalformedRecordError(
                f"the label at character {bracket.end() + 1} is empty or lacks its }}. "
                "Write it as [膝关节]{身体}."
            )
        elif openings:
            openings.pop()
    return markup, spans


def _parse_xml(line: str, tag_names: set[str]) -> tuple[list[Replacement], list[Span]]:
    """Return as `_parse_brackets` does. An opening tag that is not in `tag_names` is text.

    An XML parser would reject these files, which leave the < of 血小板<50 unescaped.
    """
    markup: list[Replacement] = []
    spans: list[Span] = []
    openings: list[re.Match[str]] = []
    for tag in _XML_MARKUP.finditer(line):
        if tag["name"] and tag["name"] not in tag_names:
            continue
        markup.append((*tag.span(), html.unescape(tag["reference"] or "")))
        if tag["closing"] and openings and openings[-1]["name"] == tag["name"]:
            if label := _get_label(opening := openings.pop()):
                spans.append((opening.start(), tag.start(), label))
        elif tag["closing"] and _get_label(tag):
            openings = [tag]
            break
        elif tag["name"] and not tag["closing"]:
            openings.append(tag)
    for tag in filter(_get_label, openings):
        raise MalformedRecordError(
            f"the tag at character {tag.start() + 1} has no matching tag on its line. "
            "Write an entity as <身体>膝关节</身体>."
        )
    return markup, spans


def _get_label(tag: re.Match[str]) -> str | None:
    """Return the type attribute of `tag`, else its name, or None for a structural tag."""
    attribute = _TYPE_ATTRIBUTE.search(tag["attributes"])
    if _STRUCTURAL_TAG.fullmatch(tag["name"]):
        return attribute[1] if attribute and tag["name"].lower() == "span" else None
    return attribute[1] if attribute else tag["name"]


def _build_document(
    line: str, markup: list[Replacement], spans: list[Span], location: str
) -> RawDocument:
    """Apply `markup` to `line`, and convert `spans`, whose offsets are starts of markup."""
    segments, offsets = [], {}
    length = position = 0
    for start, end, replacement in sorted(markup):
        segments += [line[position:start], replacement]
        offsets[start] = length + start - position
        length, position = offsets[start] + len(replacement), end
    annotations: list[RawAnnotation] = [
        (offsets[start], offsets[end], label, None, None) for start, end, label in spans
    ]
    return Document("".join(segments) + line[position:], source_location=location), annotations


def _matches_brackets(lines: list[str]) -> bool:
    """Return whether 5% of `lines` have an entity, since plain text can match by chance."""
    return 20 * sum(bool(re.search(_LABEL, line)) for line in lines) >= len(lines)


def _matches_xml(lines: list[str]) -> bool:
    """Return whether 5% of `lines` have tags inside running text, unlike HTML or XML records."""
    if any(re.search("<(!doctype html|html|head|meta|script)[ >]", line, re.I) for line in lines):
        return False
    match_count = 0
    for line in lines:
        try:
            markup, spans = _parse_xml(line, set(_CLOSING_TAG.findall(line)))
        except MalformedRecordError:
            continue
        document, annotations = _build_document(line, markup, spans, "")
        uncovered_end = 0
        for start, end, *_ in sorted(annotations):
            if not document.text[uncovered_end:start].strip():
                uncovered_end = max(uncovered_end, end)
        # An element around the whole line, with others inside it, is an XML record.
        match_count += bool(annotations and document.text[uncovered_end:].strip())
    return 20 * match_count >= len(lines)


BRACKETS = Format("inline", _read_brackets, matches_lines=_matches_brackets)
XML = Format("inline-xml", _read_xml, matches_lines=_matches_xml)
