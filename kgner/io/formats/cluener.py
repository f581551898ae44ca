"""CLUENER: {"text": ..., "label": {type: {mention: [[start, inclusive end], ...]}}}."""

from collections.abc import Iterable
from pathlib import Path

from kgner.document import Document
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import (
    Format,
    MalformedRecordError,
    make_annotation,
    make_json_reader,
    pop_text,
)
from kgner.io.jsonfile import Record, write_json_records
from kgner.io.offsets import RawAnnotation


def _parse_record(
    record: Record, document: Document, diagnostics: Diagnostics
) -> list[RawAnnotation] | None:
    document.text = pop_text(record, "text")
    if "label" not in record:
        return None
    try:
        return [
            make_annotation(start, end, label, mention)
            for label, mentions in (record.pop("label") or {}).items()
            for mention, offset_pairs in mentions.items()
            for start, end in offset_pairs
        ]
    except (AttributeError, TypeError, ValueError):
        raise MalformedRecordError(
            '"label" is not {type: {mention: [[start, end]]}}. Correct it.'
        ) from None


def _matches_record(record: Record) -> bool:
    return "text" in record and isinstance(record.get("label"), dict)


def _to_record(index: int, document: Document) -> Record:
    """Return a submission record. Its id is an integer if possible, and `index` if it has none."""
    labels: Record = {}
    for entity in document.entities:
        mentions = labels.setdefault(entity.label, {})
        mentions.setdefault(entity.text, []).append([entity.start, entity.end - 1])
    id = str(index) if document.id is None else document.id
    is_integer = id.isdecimal() and len(id) < 19 and str(int(id)) == id
    return {"id": int(id) if is_integer else id, "text": document.text, "label": labels}


def _write_documents(documents: Iterable[Document], path: Path, diagnostics: Diagnostics) -> None:
    write_json_records((_to_record(*pair) for pair in enumerate(documents)), path)


FORMAT = Format(
    "cluener",
    make_json_reader(_parse_record, inclusive=True),
    matches_record=_matches_record,
    write=_write_documents,
    stored_fields={"id"},
    is_submission=True,
)
