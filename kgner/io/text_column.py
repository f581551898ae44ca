"""Selecting the columns that hold text, and converting rows to documents."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.io.entity_table import is_entity_header, read_entity_table
from kgner.io.header import (
    HeaderNotFoundError,
    SheetTable,
    find_table,
    infer_table,
    is_known_header,
    normalize_names,
)
from kgner.io.names import (
    NARRATIVE_NAME,
    TEXT_NAMES,
    ColumnSelection,
    format_names,
    get_text_column_names,
    list_columns,
    normalize_column_name,
)
from kgner.io.tables import format_cell, read_sheets
from kgner.io.textfile import MAX_RECORD, make_record_size_error

SAMPLE_ROWS = 50
_PROSE = re.compile("[\u3400-\u9fff][，。；,;]|[\u3400-\u9fff]{30}")

log = logging.getLogger("kgner")


def convert_rows_to_documents(
    names: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    column: ColumnSelection = None,
    source_location: str = "The table",
) -> Iterator[Document]:
    """Return one document for each text column of each row. A missing value must be None."""
    named_rows = ((f"{source_location}, row {n}", dict(row)) for n, row in enumerate(rows, 1))
    return _convert_table(SheetTable(list(names), named_rows), column, source_location)


def read_table_records(
    path: Path, column: ColumnSelection, encoding: str | None = None
) -> Iterator[Document]:
    """Yield the documents of every sheet that has the text columns."""
    expected = get_text_column_names(column)
    is_numbered = all(map(str.isdecimal, expected))
    skipped: list[tuple[str, list[list[str]]]] = []
    is_found = False
    for sheet in read_sheets(path, encoding):
        try:
            table = (
                infer_table(sheet)
                if is_numbered
                else find_table(sheet, lambda x: bool(x & expected) or _is_output_header(x))
            )
        except HeaderNotFoundError as error:
            skipped += [(sheet.source_location, error.top_rows)] * bool(error.top_rows)
            continue
        if "text" in expected and _is_output_header(normalize_names(table.names)):
            yield from read_entity_table(path, encoding)
            return
        if table.names:
            is_found = True
            yield from _convert_table(table, column, sheet.source_location)
    if skipped and not is_found:
        source_location, rows = skipped[0]
        header = max(
            (list(filter(None, x)) for x in rows if is_known_header(x)), key=len, default=[]
        )
        missing = make_missing_text_error(source_location, header, column)
        raise KgnerError(f"{missing} It also takes a number from 1 to {max(map(len, rows))}.")
    for source_location, _ in skipped:
        log.warning(
            "%s has no column %s, and was not read.", source_location, _format_selection(column)
        )


def find_text_column(names: Sequence[str], column: str | None, source_location: str) -> str | None:
    """Return the item of `names` that `column` selects, or by default the usual name for text."""
    if (column or "text") in names:
        return column or "text"
    expected = normalize_column_name(column or "text")
    found = [name for name in names if normalize_column_name(name) == expected]
    if not (found or column):
        found = [name for name in names if normalize_column_name(name) in TEXT_NAMES]
    if len(found) > 1:
        raise _make_ambiguity_error(source_location, found)
    return found[0] if found else None


def check_default_column(key: str, rows: Sequence[Mapping[str, Any]], source_location: str) -> None:
    """Raise if a column of the sample `rows` other than the default `key` could be the text.

    A column named `text` that is also the longest is accepted with a warning.
    """
    texts = {
        name: "".join(row[name] for row in rows if isinstance(row.get(name), str))
        for name in dict.fromkeys(chain([key], *rows))
    }
    length = len(texts.pop(key))
    candidates = [
        name
        for name, text in texts.items()
        if not text.isascii()
        and (
            NARRATIVE_NAME.search(normalize_column_name(name))
            or (2 * len(text) >= length and _PROSE.search(text))
        )
    ]
    if not candidates:
        return
    if normalize_column_name(key) != "text" or max(len(texts[x]) for x in candidates) > length:
        raise _make_ambiguity_error(source_location, [key, *candidates])
    log.warning(
        "%s: only the column %r is tagged, and others hold text too (%s). Name each with --column.",
        source_location,
        key,
        format_names(candidates),
    )


def make_missing_text_error(
    source_location: str, names: Sequence[str], column: ColumnSelection
) -> KgnerError:
    listed = f" Its columns are: {format_names(names)}." if names else ""
    return KgnerError(
        f"{source_location} has no column named {_format_selection(column)}.{listed} "
        "Name each text column with --column."
    )


def make_documents(
    cells: dict[str, Any],
    keys: list[str],
    id_key: str | None,
    source_location: str,
    sets_column: bool = False,
) -> list[Document]:
    """Return a document for each of `keys`. The other `cells` except the id become its columns."""
    documents = []
    for key in keys:
        if isinstance(cell := cells.pop(key, None), list | dict):
            raise KgnerError(f"{source_location}: {key} is not text. Name another with --column.")
        if len(text := format_cell(cell)) > MAX_RECORD:
            raise make_record_size_error(source_location)
        column = key if sets_column else None
        documents.append(Document(text, source_location=source_location, column=column))
    identifier = None
    if id_key and type(cells.get(id_key)) in (str, int, float):
        identifier = str(cells.pop(id_key))
    for document in documents:
        document.id, document.columns = identifier, dict(cells)
    return documents


def _convert_table(
    table: SheetTable, column: ColumnSelection, source_location: str
) -> Iterator[Document]:
    requested: list[str | None] = [*list_columns(column)] or [None]
    keys = list(dict.fromkeys(_select_column(table.names, x, source_location) for x in requested))
    for name in filter(keys.__contains__, requested):  # A header can repeat a name.
        keys += [x for n, x in enumerate(table.names, 1) if x == f"{name} ({n})" and x not in keys]
    sample = [] if column else list(islice(table.rows, SAMPLE_ROWS))
    check_default_column(keys[0], [cells for _, cells in sample], source_location)
    id_key = next((name for name in table.names if normalize_column_name(name) == "id"), None)

    def convert_row(location: str, cells: dict[str, Any]) -> list[Document]:
        for key in keys:
            if key not in cells and any(name and name.isdecimal() for name in requested):
                raise KgnerError(f"{location} has only {len(cells)} cells. Check --column.")
        return make_documents(cells, keys, id_key, location, len(keys) > 1)

    return chain.from_iterable(convert_row(*row) for row in chain(sample, table.rows))


def _select_column(names: list[str], column: str | None, source_location: str) -> str:
    if (key := find_text_column(names, column, source_location)) is not None:
        return key
    if not (column and column.isdecimal()):
        raise make_missing_text_error(source_location, names, column)
    if not 1 <= int(column) <= len(names):
        raise KgnerError(f"{source_location} has no column {column}: it has 1 to {len(names)}.")
    return names[int(column) - 1]


def _is_output_header(names: set[str]) -> bool:
    return "record" in names and is_entity_header(names)


def _format_selection(column: ColumnSelection) -> str:
    return " or ".join(map(repr, list_columns(column) or ["text"]))


def _make_ambiguity_error(source_location: str, names: list[str]) -> KgnerError:
    return KgnerError(
        f"{source_location}: several columns may hold the text: {format_names(names)}. "
        "Name each one to tag with --column."
    )
