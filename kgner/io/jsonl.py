"""kgner's own format: JSON Lines with offsets in code points and an exclusive end."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from kgner.document import (
    OPTIONAL_ENTITY_FIELDS,
    Document,
    Entity,
    Section,
    is_valid_field_value,
)
from kgner.io.diagnostics import Diagnostics, quote_value
from kgner.io.format import (
    Format,
    MalformedRecordError,
    add_columns,
    get_first_item,
    has_keys,
    make_json_reader,
    parse_annotation,
    pop_list,
    pop_text,
)
from kgner.io.jsonfile import Record, write_json_records
from kgner.io.offsets import RawAnnotation

_SPAN_KEYS = frozenset({"start", "end", "label", "text"})
# A user's column with such a name is written with one more "_", which reading removes.
_RESERVED_KEY = re.compile(r"(column|sections|predicted)_*")
_ORJSON_OPTIONS = (
    orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
)


def to_record(document: Document) -> Record:
    """Return the JSON form of `document`, which omits fields without a value."""
    return _build_record(document, [entity.to_dict() for entity in document.entities])


def from_record(record: Record) -> Document:
    """Invert `to_record`, consuming `record`. The values are not validated."""
    document = Document(record.pop("text"), list(map(Entity.from_dict, record.pop("entities"))))
    if isinstance(record.get("id"), str):
        document.id = record.pop("id")
    pop_document_fields(record, document)
    document.columns = record
    return document


def to_json_line(document: Document) -> bytes:
    """Return the record of `document` as one line of compact UTF-8 JSON."""
    # Each entity is a dict only while it is serialized, because a long text has very many.
    record = _build_record(document, document.entities)
    try:
        return orjson.dumps(record, default=_to_serializable, option=_ORJSON_OPTIONS)
    except TypeError:  # orjson rejects integers above 64 bits and unpaired surrogates.
        line = json.dumps(record, default=_to_serializable, ensure_ascii=False)
        return line.encode("utf-8", "backslashreplace") + b"\n"


def pop_document_fields(record: Record, document: Document) -> None:
    """Move `column`, `sections` and `predicted` to `document`, and unescape the user's columns.

    A value of another type than kgner writes is a user's column, and stays in `record`.
    """
    if not (reserved := list(filter(_RESERVED_KEY.fullmatch, record))):
        return
    if record.get("predicted") is True:
        document.predicted = record.pop("predicted")
    if isinstance(record.get("column"), str) and record["column"]:
        document.column = record.pop("column")
    if isinstance(items := record.get("sections"), list):
        sections = list(filter(None, map(_parse_section, items)))
        if sections and len(sections) == len(items):
            document.sections = sections
            del record["sections"]
    for key in sorted(reserved):
        if key.endswith("_") and key[:-1] not in record:
            record[key[:-1]] = record.pop(key)


def _build_record(document: Document, entities: list[Any]) -> Record:
    record: Record = {} if document.id is None else {"id": document.id}
    record["text"], record["entities"] = document.text, entities
    if document.column:
        record["column"] = document.column
    if document.sections:
        record["sections"] = [section._asdict() for section in document.sections]
    if document.predicted:
        record["predicted"] = True
    if any(map(_is_reserved, document.columns)):
        escaped = {f"{k}_" if _is_reserved(k) else k: v for k, v in document.columns.items()}
        document = replace(document, columns=escaped)
    return add_columns(record, document)


def _is_reserved(key: Any) -> bool:
    return isinstance(key, str) and _RESERVED_KEY.fullmatch(key) is not None


def _parse_section(item: Any) -> Section | None:
    match item:
        # Tools such as pandas write 3 as 3.0.
        case {"start": int() | float() as start, "end": int() | float() as end, "name": str(name)}:
            if len(item) == len(Section._fields) and start % 1 == end % 1 == 0:
                return Section(int(start), int(end), name)
    return None


def _to_serializable(value: Any) -> Any:
    return value.to_dict() if isinstance(value, Entity) else str(value)


def _parse_record(
    record: Record, document: Document, diagnostics: Diagnostics
) -> list[RawAnnotation] | None:
    document.text = pop_text(record, "text")
    pop_document_fields(record, document)
    if (items := pop_list(record, "entities")) is None:
        return None
    return [_parse_entity(item, document.source_location, diagnostics) for item in items]


def _parse_entity(item: Any, source_location: str, diagnostics: Diagnostics) -> RawAnnotation:
    annotation = parse_annotation(item, "start", "end", "label")
    if item.keys() <= _SPAN_KEYS:
        return annotation
    arguments: dict[str, Any] = {}
    for name, value in item.items():
        if name in _SPAN_KEYS or value is None:
            continue
        if name not in OPTIONAL_ENTITY_FIELDS:
            diagnostics.add("Unknown entity fields left out", source_location, quote_value(name))
        elif not is_valid_field_value(name, value):
            expected = OPTIONAL_ENTITY_FIELDS[name].__name__
            raise MalformedRecordError(
                f'an entity\'s "{name}" is not a {expected}. Correct or remove it.'
            )
        elif name in Entity.__dataclass_fields__:
            arguments[name] = value
        else:
            arguments.setdefault("extensions", {})[name] = value
    return *annotation[:4], arguments


def _matches_record(record: Record) -> bool:
    entity = get_first_item(record, "entities")
    if "text" not in record or not has_keys(entity, "start", "end", "label"):
        return False
    # A mention under another key must still determine the offsets, as in the spans format.
    return "text" in entity or not entity.keys() & {"entity", "mention", "word"}


def _write_documents(documents: Iterable[Document], path: Path, diagnostics: Diagnostics) -> None:
    write_json_records(map(to_record, documents), path)


FORMAT = Format(
    "kgner",
    make_json_reader(_parse_record, inclusive=False, code_points=True),
    matches_record=_matches_record,
    entity_keys=("entities",),
    write=_write_documents,
    suffixes=(".jsonl", ".json", ".ndjson"),
    stored_fields={"id", "columns", *OPTIONAL_ENTITY_FIELDS},
)
