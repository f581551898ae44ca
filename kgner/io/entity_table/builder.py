"""Building the entity table, which has one row for each entity and each text once."""

import logging
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from kgner.document import Document
from kgner.files import PathLike, write_file_atomically
from kgner.io.entity_table.fields import flatten_fields, get_field_columns
from kgner.io.header import HeaderNotFoundError, find_table
from kgner.io.names import normalize_column_name
from kgner.io.table_writers import (
    MAX_REPEATED_CHARACTERS,
    Column,
    get_table_writer,
    replace_surrogates,
)
from kgner.io.tables import format_cell, read_sheets

# The maximum number of characters that `sentence` shows on each side of the entity.
CONTEXT_CHARACTERS = 60
# The prefix of an input column whose name is reserved.
INPUT_PREFIX = "input."
RECORD_COLUMNS = {"record": int, "id": str, "column": str, "text": str}
# The format version, which starts each checksum. Version 1 had no checksum column.
CHECKSUM_PREFIX = "v2-"

_SENTENCE_END = re.compile("[。！？!?\r\n]")
_LAST_SENTENCE_END = re.compile(".*[。！？!?\r\n]", re.DOTALL)

log = logging.getLogger("kgner")


def get_entity_columns() -> dict[str, type]:
    """Return the name and type of each column that describes an entity, in table order."""
    span = {"entity": str, "label": str, "sentence": str, "start": int, "end": int}
    return {**span, **get_field_columns(), "sentence_start": int, "checksum": str}


def is_entity_header(names: set[str]) -> bool:
    """Return whether the normalized `names` are the header of an entity table."""
    has_span = "entity" in names or {"start", "end"} <= names
    return has_span and "label" in names and ("text" in names or {"record", "sentence"} <= names)


def is_entity_table(path: PathLike, encoding: str | None = None) -> bool:
    for sheet in read_sheets(path, encoding):
        with suppress(HeaderNotFoundError):
            find_table(sheet, is_entity_header)
            return True
    return False


def is_reserved_name(name: str) -> bool:
    """Return whether an input column called `name` needs `INPUT_PREFIX`."""
    reserved = map(normalize_column_name, RECORD_COLUMNS | get_entity_columns())
    return normalize_column_name(name) in reserved or (
        name.startswith(INPUT_PREFIX) and is_reserved_name(name.removeprefix(INPUT_PREFIX))
    )


def compute_digest(*values: Any) -> str:
    """Return the four characters by which a checksum shows whether `values` were edited."""
    text = "\t".join([format_cell(value).strip() for value in values])
    return f"{zlib.crc32(text.encode('utf-8', 'replace')) & 0xFFFF:04x}"


def write_entity_table(documents: Iterable[Document], path: PathLike) -> None:
    """Write the entity table as .xlsx, .csv, .tsv or .parquet."""
    write = get_table_writer(Path(path))
    columns, rows = build_entity_table(documents)
    with write_file_atomically(path) as temporary_path:
        write(temporary_path, columns, rows)


def build_entity_table(documents: Iterable[Document]) -> tuple[list[Column], Iterator[list[Any]]]:
    """Return the entity table's columns (each has `name` and `types`) and its rows.

    A document without entities gets one row. `text` and other long values are only on a record's
    first row. `documents` is iterated twice, so an iterator is first copied to a list.
    """
    if isinstance(documents, Iterator):
        documents = list(documents)
    ids, column_names, text = Column("id"), Column("column"), Column("text", {str}, width=80)
    inputs: dict[str, Column] = {}
    entity_columns = {name: Column(name, {kind}) for name, kind in get_entity_columns().items()}
    entity_columns["entity"].width, entity_columns["sentence"].width = 24, 60
    entity_columns["value"].types.add(float)
    for document in documents:
        ids.add_value(document.id)
        column_names.add_value(document.column)
        text.add_value(document.text)
        for entity in document.entities if text.cell_count > 1 else ():
            mention = document.text[entity.start : entity.end]
            entity_columns["entity"].add_value(mention)
            entity_columns["sentence"].add_value(mention + " " * 4 * CONTEXT_CHARACTERS)
        for name, value in document.columns.items():
            if name not in inputs:
                inputs[name] = Column(INPUT_PREFIX * is_reserved_name(name) + name, width=20)
            inputs[name].add_value(value)
    identifiers = [column for column in (ids, column_names) if column.types]
    columns = [Column("record", {int}), *identifiers, *inputs.values(), *entity_columns.values()]
    rows = _iterate_rows(documents, [column.name for column in identifiers], list(inputs))
    return [*columns, text], rows


def _iterate_rows(
    documents: Iterable[Document], attributes: list[str], input_names: list[str]
) -> Iterator[list[Any]]:
    fields = list(get_field_columns())
    for number, document in enumerate(documents, start=1):
        values = [getattr(document, name) for name in attributes]
        values += [*map(document.columns.get, input_names), document.text]
        *shared, text = (_sanitize_cell(value, number) for value in values)
        if not document.entities:
            excerpt = text[: 2 * CONTEXT_CHARACTERS]
            yield [number, *shared, None, None, excerpt, *[None] * (2 + len(fields)), 0, None, text]
        for index, entity in enumerate(document.entities):
            if index == 1:
                shared = [
                    x if len(format_cell(x)) <= MAX_REPEATED_CHARACTERS else None for x in shared
                ]
            start, end, cells = entity.start, entity.end, flatten_fields(entity)
            left, right = find_sentence(text, start, end)
            digests = [compute_digest(start, text[start:end], entity.label)]
            digests += [
                compute_digest(*x) for x in zip(fields, cells, strict=True) if x[1] is not None
            ]
            span = text[start:end], entity.label, text[left:right], start, end
            checksum = CHECKSUM_PREFIX + "".join(digests)
            yield [number, *shared, *span, *cells, left, checksum, None if index else text]


def find_sentence(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the offsets of the sentence around a span, within `CONTEXT_CHARACTERS` of it."""
    left, right = max(start - CONTEXT_CHARACTERS, 0), end + CONTEXT_CHARACTERS
    before, after = (
        _LAST_SENTENCE_END.match(text, left, start),
        _SENTENCE_END.search(text, end, right),
    )
    if after:
        right = after.start() if after[0].isspace() else after.end()
    return before.end() if before else left, right


def _sanitize_cell(cell: Any, record_number: int) -> Any:
    """Return `cell` as a number or as text, with a warning if it has lone surrogates."""
    if cell is None or isinstance(cell, int | float):
        return cell
    text: str = replace_surrogates(original := format_cell(cell))
    if text != original:
        count = text.count("\ufffd") - original.count("\ufffd")
        log.warning("Record %d: broken characters written as U+FFFD: %d.", record_number, count)
    return text
