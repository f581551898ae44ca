"""CMeEE. Its JSON has an inclusive end in v1 and an exclusive one in v2, under the same keys."""

import re
from functools import partial
from pathlib import Path

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import (
    Format,
    get_first_item,
    has_keys,
    make_json_reader,
    make_json_writer,
    parse_annotation,
    pop_list,
    pop_text,
)
from kgner.io.jsonfile import Record
from kgner.io.offsets import RawAnnotation, RawDocument, resolve_offsets
from kgner.io.textfile import read_lines

_DELIMITER = "|||"
_FIELD = re.compile(r"\s*(\d{1,9})\s+(-?\d{1,9})\s+(\S+)\s*")


def _parse_record(
    record: Record, document: Document, diagnostics: Diagnostics
) -> list[RawAnnotation] | None:
    document.text = pop_text(record, "text")
    items = pop_list(record, "entities")
    return items and [
        parse_annotation(item, "start_idx", "end_idx", "type", "entity") for item in items
    ]


def _matches_record(record: Record) -> bool:
    return "text" in record and has_keys(get_first_item(record, "entities"), "start_idx", "type")


def _matches_lines(lines: list[str]) -> bool:
    return any(_FIELD.fullmatch(field) for line in lines for field in line.split(_DELIMITER)[1:2])


def _read_delimited_lines(
    path: Path, diagnostics: Diagnostics, encoding: str | None = None
) -> list[Document]:
    """Read lines of `text|||start end type|||...`."""
    raw_documents: list[RawDocument] = []
    for number, line in read_lines(path, encoding):
        if not line.strip():
            continue
        source_location = f"{path}, line {number}"
        text, *fields = line.split(_DELIMITER)
        annotations: list[RawAnnotation] = []
        for field in filter(str.strip, fields):
            if not (match := _FIELD.fullmatch(field)):
                raise KgnerError(
                    f"{source_location}: a field after ||| is not `start end type`. Correct it."
                )
            annotations.append((int(match[1]), int(match[2]), match[3], None, None))
        if not fields:
            diagnostics.add("Lines with no |||, read as texts with no entities", source_location)
        raw_documents.append((Document(text, source_location=source_location), annotations))
    return resolve_offsets(raw_documents, diagnostics, inclusive=True, code_points=True)


def _to_record(document: Document, inclusive: bool) -> Record:
    entities = [
        {"start_idx": e.start, "end_idx": e.end - inclusive, "type": e.label, "entity": e.text}
        for e in document.entities
    ]
    return {"text": document.text, "entities": entities}


V1 = Format(
    "cmeee",
    make_json_reader(_parse_record, inclusive=None),
    matches_record=_matches_record,
    write=make_json_writer(partial(_to_record, inclusive=True), array=True),
    is_submission=True,
)
V2 = Format(
    "cmeee-v2",
    make_json_reader(_parse_record, inclusive=False),
    write=make_json_writer(partial(_to_record, inclusive=False), array=True),
    is_submission=True,
)
TEXT = Format("cmeee-text", _read_delimited_lines, matches_lines=_matches_lines)
