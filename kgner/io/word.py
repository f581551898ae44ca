"""Extracting the text of a Word document."""

import logging
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from kgner.errors import KgnerError
from kgner.io.office import check_unpacked_size

# An image needs only its own size in memory, but parsed XML needs up to 30 times its size.
MAX_UNPACKED_BYTES = 500_000_000
MAX_XML_BYTES = 50_000_000

_PARAGRAPH, _ROW, _CELL, _RUN = map(qn, ("w:p", "w:tr", "w:tc", "w:r"))
# Tracked deletions, and the duplicate that Word stores of each text box.
_SKIPPED_TAGS = {
    qn("w:del"),
    qn("w:moveFrom"),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}

log = logging.getLogger("kgner")


def read_word(path: Path) -> str:
    """Return the page headers, body, footnotes, endnotes, comments and footers, in that order.

    Each paragraph or table row is a line, and tabs separate cells.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            parts = archive.infolist()
        advice = "Split it, or save it as .txt."
        check_unpacked_size(path, parts, MAX_UNPACKED_BYTES, advice)
        markup = [part for part in parts if part.filename.endswith((".xml", ".rels"))]
        check_unpacked_size(path, markup, MAX_XML_BYTES, advice)
        document = docx.Document(str(path))
        if _get_parts(document, "aFChunk", "diagramData"):
            log.warning("%s has SmartArt or an embedded document, which was not read.", path)
        return "\n".join(
            [
                *_read_parts(document, "header"),
                *_iterate_lines(document.element.body),
                *_read_parts(document, "footnotes", "endnotes", "comments", "footer"),
            ]
        )
    except (KgnerError, FileNotFoundError, PermissionError):
        raise
    # python-docx raises many unrelated exception types for a damaged file.
    except Exception:
        raise KgnerError(
            f"{path} is damaged, has a password or is not a .docx file. "
            "Open it in Word and save it as .docx."
        ) from None


def _get_parts(document: Any, *types: str) -> list[Any]:
    links = [link for link in document.part.rels.values() if not link.is_external]
    parts = (x.target_part for name in types for x in links if x.reltype.endswith(f"/{name}"))
    return list(dict.fromkeys(parts))


def _read_parts(document: Any, *types: str) -> list[str]:
    """Return the distinct non-empty texts of the parts with these relationship `types`."""
    texts = (
        "\n".join(filter(str.strip, _iterate_lines(parse_xml(part.blob))))
        for part in _get_parts(document, *types)
    )
    return list(dict.fromkeys(filter(None, texts)))


def _iterate_lines(element: Any) -> Iterator[str]:
    """Yield the lines, including the insertions, fields and text boxes that python-docx omits."""
    for child in element:
        if child.tag == _PARAGRAPH:
            runs = list(_find_outermost(child, _RUN))
            yield "".join(run.text for run in runs)
            for run in runs:
                yield from _iterate_lines(run)
        elif child.tag == _ROW:
            cells = _find_outermost(child, _CELL)
            yield "\t".join("\n".join(_iterate_lines(cell)) for cell in cells)
        elif child.tag not in _SKIPPED_TAGS:
            yield from _iterate_lines(child)


def _find_outermost(element: Any, tag: str) -> Iterator[Any]:
    for child in element:
        if child.tag == tag:
            yield child
        elif child.tag not in _SKIPPED_TAGS:
            yield from _find_outermost(child, tag)
