"""doccano's JSON Lines exports, under the keys of each of its versions."""

from typing import Any

from kgner.document import Document
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import (
    Format,
    add_columns,
    get_first_item,
    has_keys,
    make_annotation,
    make_json_reader,
    make_json_writer,
    parse_annotation,
    pop_list,
    pop_text,
)
from kgner.io.jsonfile import Record
from kgner.io.offsets import RawAnnotation

_ENTITY_KEYS = ("entities", "label", "labels", "annotations")


def _parse_record(
    record: Record, document: Document, diagnostics: Diagnostics
) -> list[RawAnnotation] | None:
    document.text = pop_text(record, "text", "data")
    # A list of strings under one of these keys holds document-level labels, and stays a column.
    keys = [key for key in _ENTITY_KEYS if not isinstance(get_first_item(record, key), str)]
    items = pop_list(record, *keys)
    if has_keys(get_first_item(record, "relations"), "from_id"):
        for _ in record.pop("relations"):
            diagnostics.add("Relations left out", document.source_location)
    return items and [_parse_entity(item) for item in items]


def _parse_entity(item: Any) -> RawAnnotation:
    if isinstance(item, list) and len(item) == 3:
        return make_annotation(*item)
    if isinstance(item, list) and len(item) == 4:  # Relation projects put the span's id first.
        return make_annotation(*item[1:])
    return parse_annotation(item, "start_offset", "end_offset", "label")


def _matches_record(record: Record) -> bool:
    for key in _ENTITY_KEYS:
        match get_first_item(record, key):
            case [int(), int(), str()] | [int(), int(), int(), str()]:
                return True
            case {"start_offset": _, "label": _}:
                return True
    return False


def _to_record(document: Document) -> Record:
    record: Record = {} if document.id is None else {"id": document.id}
    record |= {"text": document.text, "label": [entity.span for entity in document.entities]}
    return add_columns(record, document)


FORMAT = Format(
    "doccano",
    make_json_reader(_parse_record, inclusive=False),
    matches_record=_matches_record,
    entity_keys=("label", "labels"),
    write=make_json_writer(_to_record),
    stored_fields={"id", "columns"},
    is_tool_export=True,
)
