"""Reading an entity table whose rows may have been edited, added, deleted or sorted."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.diagnostics import Diagnostics
from kgner.io.entity_table.builder import (
    CHECKSUM_PREFIX,
    INPUT_PREFIX,
    RECORD_COLUMNS,
    compute_digest,
    get_entity_columns,
    is_entity_header,
    is_reserved_name,
)
from kgner.io.entity_table.fields import ATTRIBUTE_COLUMNS, get_field_columns, restore_fields
from kgner.io.header import HeaderNotFoundError, find_table, normalize_names
from kgner.io.names import normalize_column_name
from kgner.io.table_writers import restore_cells
from kgner.io.tables import format_cell, read_sheets

_BOOLEANS = {"true": True, "1": True, "是": True, "false": False, "0": False, "否": False}
_TYPE_NAMES = {bool: "TRUE or FALSE", int: "a whole number", float: "a number"}

# A row's source location, and the parsed values of its non-empty reserved columns.
Row = tuple[str, dict[str, Any]]

log = logging.getLogger("kgner")


@dataclass(slots=True)
class _Record:
    document: Document
    rows: list[Row] = field(default_factory=list)


def read_entity_table(path: PathLike, encoding: str | None = None) -> list[Document]:
    """Return the documents of an entity table, in order of their record numbers."""
    records: dict[Any, _Record] = {}
    numbers: dict[tuple[str, str], int] = {}
    key: Any = None
    for location, row, inputs, is_entity_row in _iterate_rows(path, encoding):
        identity = row.get("id", ""), row.get("text", "")
        # An added row belongs to the record with its number, id or text, or else to the row above.
        if "record" in row:
            key = row["record"]
            for alias in filter(any, (identity, (identity[0], ""), ("", identity[1]))):
                numbers.setdefault(alias, key)
                if alias in records:
                    added = records.pop(alias)
                    if records.setdefault(key, added) is not added:
                        records[key].rows += added.rows
        elif any(identity) or key is None:
            key = numbers.get(identity, identity)
        if key not in records:
            records[key] = _Record(Document("", source_location=location))
        _update_document(records[key].document, row, inputs, location)
        if is_entity_row:
            records[key].rows.append((location, row))
    diagnostics = Diagnostics()
    keys = sorted(records) if all(isinstance(key, int) for key in records) else records
    documents = []
    # A text whose rows were all deleted is a removed record.
    for record in filter(attrgetter("rows"), map(records.__getitem__, keys)):
        document = record.document
        if not document.text and (text := _join_sentences(record.rows)):
            document.text = text
            diagnostics.add(
                "Records whose `text` was deleted, read as their remaining sentences",
                document.source_location,
            )
        document.entities = _parse_entities(document.text, record.rows, diagnostics)
        documents.append(document)
    diagnostics.log()
    return documents


def _iterate_rows(
    path: PathLike, encoding: str | None
) -> Iterator[tuple[str, dict[str, Any], dict[str, Any], bool]]:
    """Yield each row's location, reserved values and input cells, and whether it is an entity's."""
    types = RECORD_COLUMNS | get_entity_columns()
    is_found, skipped = False, []
    for sheet in read_sheets(path, encoding):
        try:
            table = find_table(sheet, lambda x: is_entity_header(x) or {"record", "text"} <= x)
        except HeaderNotFoundError as error:
            skipped += [sheet.source_location] * bool(error.top_rows)
            continue
        is_entity_sheet = is_entity_header(normalize_names(table.names))
        is_found |= is_entity_sheet
        reserved = _map_reserved_columns(table.names, list(types))
        input_names: dict[str, str] = {}
        for location, cells in table.rows:
            row, inputs = {}, {}
            for name, cell in restore_cells(cells, bool(sheet.separator)).items():
                if name in reserved:
                    value = _parse_cell(cell, reserved[name], types[reserved[name]], location)
                    if value is not None:
                        row[reserved[name]] = value
                    continue
                if name not in input_names:
                    input_names[name] = name.removeprefix(INPUT_PREFIX * is_reserved_name(name))
                inputs[input_names[name]] = cell
            if "entity" in reserved.values():
                row.setdefault("entity", "")
            yield location, row, inputs, is_entity_sheet
    if not is_found:
        raise KgnerError(
            f"{path} is not a table of entities: it needs the columns text, entity and label. "
            "To make one from plain text, run kgner match or kgner predict with -o FILE.xlsx."
        )
    for location in skipped:
        log.warning("%s has no columns text, entity and label, and was not read.", location)


def _map_reserved_columns(names: list[str], reserved_names: list[str]) -> dict[str, str]:
    """Return the reserved name that each of `names` stands for."""
    canonical = {normalize_column_name(name): name for name in reserved_names}
    found = {name: canonical.get(normalize_column_name(name), "") for name in names}
    if "checksum" not in found.values():  # In another program's table, `date` is an input column.
        found = {name: "" if x in ATTRIBUTE_COLUMNS else x for name, x in found.items()}
    order = list(found.values())
    # Version 1 reserved fewer names, and put all input columns between `record` and `entity`.
    if order[0] == "record" and order[-1] == "text" and "checksum" not in order:
        for name in names[1 : order.index("entity") if "entity" in order else 1]:
            if found[name] not in ("id", "label", "start", "end"):
                found[name] = ""
    return {name: reserved for name, reserved in found.items() if reserved}


def _parse_cell(cell: Any, name: str, value_type: type, source_location: str) -> Any:
    text = format_cell(cell)
    if name not in ("id", "text", "entity", "sentence"):
        text = text.strip()
    if not text or value_type is str:
        return text or None
    try:
        if value_type is bool:
            return _BOOLEANS[text.casefold().removesuffix(".0")]
        if value_type is int:  # pandas writes 3 as 3.0 in a column with gaps.
            return (
                int(float(text)) if not text.isdecimal() and float(text).is_integer() else int(text)
            )
        return float(text) if value_type is float else json.loads(text)
    except (KeyError, ValueError):
        expected = _TYPE_NAMES.get(value_type, "JSON")
        raise KgnerError(f"{source_location}: {name} must be {expected}, or empty.") from None


def _update_document(
    document: Document, row: dict[str, Any], inputs: dict[str, Any], source_location: str
) -> None:
    """Move the values that describe the whole record from `row` and `inputs` to `document`."""
    text, identifier, column = row.pop("text", ""), row.pop("id", None), row.pop("column", None)
    if document.text and text and document.text != text:
        raise KgnerError(
            f"{source_location} has the record number of {document.source_location}, but another "
            "text. Give each record one text, or give this row a new number."
        )
    document.text = document.text or text
    document.id, document.column = document.id or identifier, document.column or column
    for name, cell in inputs.items():
        if document.columns.get(name) in (None, ""):
            document.columns[name] = cell


def _join_sentences(rows: list[Row]) -> str:
    """Return the text that the sentences of `rows` cover, and shift their offsets to match it."""
    parts: list[str] = []
    covered_end = shift = 0
    located = [row for _, row in rows if "sentence" in row and "sentence_start" in row]
    for row in sorted(located, key=lambda row: row["sentence_start"]):
        start, sentence = row["sentence_start"], row["sentence"]
        if start > covered_end:
            shift += start - covered_end - bool(parts)
            parts += ["\n"] * bool(parts)
        parts.append(sentence[max(covered_end - start, 0) :])
        covered_end = max(covered_end, start + len(sentence))
        row.update({name: row[name] - shift for name in ("start", "end") if name in row})
        row["shift"] = shift
    return "".join(parts)


def _parse_entities(text: str, rows: list[Row], diagnostics: Diagnostics) -> list[Entity]:
    """Return a record's entities. `entity` gives the mention, and `start` its occurrence."""
    entities, unlocated = [], []
    for location, row in rows:
        mention, start, end = row.get("entity"), row.get("start"), row.get("end")
        has_span = start is not None and end is not None and 0 <= start < end <= len(text)
        if mention is None and (start is not None or end is not None):
            if not has_span:
                raise KgnerError(f"{location}: start and end must be within 0 to {len(text)}.")
            mention = text[start:end]
        if not mention or (mention.isspace() and "label" not in row):
            if has_span or "label" in row:
                diagnostics.add("Rows with an empty entity cell left out", location)
        elif "label" not in row:
            raise KgnerError(f"{location}: the entity has no label. Add one, or clear the entity.")
        elif has_span and text[start:end] == mention:
            entities.append(_make_entity(text, row, mention, row["start"], False))
        else:
            unlocated.append((location, row, mention))
    taken = {(entity.start, entity.text) for entity in entities}
    for location, row, mention in unlocated:
        mention, start = _locate_mention(text, mention, row, taken, location)
        if "end" in row:
            diagnostics.add("Rows where the entity cell overruled start and end", location)
        entities.append(_make_entity(text, row, mention, start, "end" in row))
        taken.add((start, mention))
    return sorted(entities, key=attrgetter("span"))


def _make_entity(
    text: str, row: dict[str, Any], mention: str, start: int, is_moved: bool
) -> Entity:
    """Return the row's entity. If its span or label was edited, keep only the edited fields."""
    entity = Entity(start, start + len(mention), row["label"], mention)
    values = {name: row[name] for name in get_field_columns() if name in row}
    if (checksum := row.get("checksum", "")).startswith(CHECKSUM_PREFIX):
        digests = re.findall("....", checksum.removeprefix(CHECKSUM_PREFIX))
        if digests[:1] != [compute_digest(start + row.get("shift", 0), mention, entity.label)]:
            values = {
                name: value
                for name, value in values.items()
                if type(value) is not float and compute_digest(name, value) not in digests[1:]
            }
    elif is_moved:
        values = {}
    restore_fields(entity, values, text)
    return entity


def _locate_mention(
    text: str, mention: str, row: dict[str, Any], taken: set[tuple[int, str]], source_location: str
) -> tuple[str, int]:
    """Return an edited mention and its offset: `start`, the old span, or its only occurrence."""
    start, end = row.get("start"), row.get("end")
    if start is not None and start >= 0 and text.startswith(mention, start):
        return mention, start
    mention = mention.strip() or mention
    pattern = re.compile(f"(?={re.escape(mention)})")
    offsets = []
    if start is not None and end is not None:
        window = max(start - len(mention) + 1, 0), min(max(end, 0), len(text)) + len(mention) - 1
        offsets = [match.start() for match in pattern.finditer(text, min(window), window[1])]
    offsets = offsets or [match.start() for match in pattern.finditer(text)]
    if not offsets:
        raise KgnerError(
            f"{source_location}: the entity is not in the record's text. Copy it from there."
        )
    offsets = [offset for offset in offsets if (offset, mention) not in taken] or offsets
    if len(offsets) > 1:
        raise KgnerError(
            f"{source_location}: the entity occurs {len(offsets)} times in the text. Set start to "
            f"say which: {', '.join(map(str, islice(offsets, 20)))}."
        )
    return mention, offsets[0]
