"""Writing rows as CSV, Excel or Parquet in constant memory. No text becomes a formula."""

import csv
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, TextIO

from kgner.errors import KgnerError, import_optional
from kgner.files import write_file_atomically
from kgner.io.tables import format_cell

# Excel's limits. It counts a character outside the basic plane as two.
SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
CELL_UNITS = 32_767
SHORT_INTEGERS = range(-(10**11) + 1, 10**11)

# A longer value is only on its record's first row, so that the table grows linearly.
MAX_REPEATED_CHARACTERS = 200
ROW_GROUP_CHARACTERS = 5_000_000

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER_OR_SIGNS = re.compile(r"[+\-]?(\d+(\.\d*)?([eE][+\-]?\d+)?|[+\-]*)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTINUED = re.compile(r"(.*) \(continued \d+\)", re.DOTALL)

Rows = Iterable[list[Any]]


@dataclass
class Column:
    """The properties of a column that a writer needs before the first row."""

    name: str
    types: set[type] = field(default_factory=set)
    cell_count: int = 1  # The number of Excel cells that the longest value needs.
    has_long_value: bool = False
    width: int = 12

    def add_value(self, value: Any) -> None:
        if value is not None and value != "":
            overflows = type(value) is int and abs(value) >= 2**63
            self.types.add(str if overflows else type(value))
            if not isinstance(value, int | float):
                text = format_cell(value)
                if len(text) > MAX_REPEATED_CHARACTERS:
                    self.has_long_value = True
                    self.cell_count = max(self.cell_count, len(_split_long_text(text)))


def get_table_writer(path: Path) -> Callable[[Path, list[Column], Rows], None]:
    """Return the writer for the suffix of `path`. Raise if its library is not installed."""
    suffix = path.suffix.lower()
    if suffix not in WRITERS:
        raise KgnerError(f"Cannot write {path} as a table. Use one of: {', '.join(WRITERS)}.")
    if suffix == ".parquet":
        import_optional("pyarrow", "parquet")
    return WRITERS[suffix]


def list_sheet_paths(path: Path, names: Iterable[str]) -> list[Path]:
    """Return the files that `write_sheets` writes: one workbook, or a file for each sheet."""
    if get_table_writer(path) is _write_workbook:
        return [path]
    return [path, *(path.with_suffix(f".{name}{path.suffix}") for name in list(names)[1:])]


def write_sheets(path: Path, sheets: dict[str, tuple[list[str], list[dict[str, Any]]]]) -> None:
    """Write each sheet's column names and records to the files of `list_sheet_paths`."""
    tables = {}
    for sheet_name, (names, records) in sheets.items():
        columns = [Column(name, width=80 if name == "sentence" else 18) for name in names]
        rows = [[replace_surrogates(record[name]) for name in names] for record in records]
        for column, cells in zip(columns, zip(*rows, strict=True), strict=False):
            for cell in set(cells):
                column.add_value(cell)
        tables[sheet_name] = columns, rows
    if (write := get_table_writer(path)) is not _write_workbook:
        for sheet_path, table in zip(list_sheet_paths(path, sheets), tables.values(), strict=True):
            with write_file_atomically(sheet_path) as temporary_path:
                write(temporary_path, *table)
        return
    widest = max((columns for columns, _ in tables.values()), key=len)
    with write_file_atomically(path) as temporary, _create_workbook(temporary, widest) as book:
        for sheet_name, (columns, rows) in tables.items():
            sheet = _SheetWriter(book, sheet_name, columns)
            for row in rows:
                sheet.write_row(row)


def replace_surrogates(cell: Any) -> Any:
    """Replace lone surrogates, which JSON can hold and a table cannot, with U+FFFD."""
    return _SURROGATE.sub("\ufffd", cell) if isinstance(cell, str) else cell


def restore_cells(cells: dict[str, Any], from_text_file: bool) -> dict[str, Any]:
    """Return `cells` with formula escapes removed, and long values joined again."""
    if from_text_file:
        return {_unescape_formula(name): _unescape_formula(cell) for name, cell in cells.items()}
    row: dict[str, Any] = {}
    for name, cell in cells.items():
        continued = name.endswith(")") and _CONTINUED.fullmatch(name)
        if not continued or continued[1] not in row:
            row[name] = cell
        elif cell:
            row[continued[1]] = format_cell(row[continued[1]]) + format_cell(cell)
    return row


def _write_delimited(path: Path, columns: list[Column], rows: Rows) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        write_delimited_rows(file, [column.name for column in columns], rows, delimiter=delimiter)


def write_delimited_rows(file: TextIO, names: list[str], rows: Rows, **dialect: Any) -> None:
    """Write a header and `rows` to `file`. `dialect` holds options of `csv.writer`."""
    writer = csv.writer(file, **dialect)
    writer.writerow(map(_escape_formula, names))
    writer.writerows(
        [x if x is None or type(x) is int else _escape_formula(format_cell(x)) for x in row]
        for row in rows
    )


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER_OR_SIGNS.fullmatch(text) else text


def _unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _escape_formula(text[1:]) == text else text


def _write_workbook(path: Path, columns: list[Column], rows: Rows) -> None:
    """Write the rows to the sheet `entities`, and the last column to the sheet `texts`.

    Deleting an entity's row then cannot delete its record's text.
    """
    # The record number, its id, the input columns that are not on every row, and the text.
    text_indices = [
        index
        for index, column in enumerate(columns)
        if column.name in ("record", "id", "text")
        or (column.has_long_value and column.name not in ("entity", "sentence"))
    ]
    with _create_workbook(path, columns) as book:
        entities = _SheetWriter(book, "entities", columns[:-1])
        texts = _SheetWriter(book, "texts", [columns[index] for index in text_indices])
        for row in rows:
            entities.write_row(row[:-1])
            if row[-1] is not None:
                texts.write_row([row[index] for index in text_indices])


@contextmanager
def _create_workbook(path: Path, columns: list[Column]) -> Iterator[Any]:
    """Yield a workbook whose widest sheet has `columns`, and then save it."""
    import xlsxwriter

    if sum(column.cell_count for column in columns) > SHEET_COLUMNS:
        raise KgnerError(f"Excel holds {SHEET_COLUMNS:,} columns at most. Write .csv instead.")
    # XlsxWriter's temporary files contain the text, so they are in a private directory.
    with tempfile.TemporaryDirectory(prefix=path.name, dir=path.parent) as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        yield (book := xlsxwriter.Workbook(path, options))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


class _SheetWriter:
    """Appends rows to a sheet, and starts another sheet at Excel's row limit."""

    def __init__(self, book: Any, name: str, columns: list[Column]) -> None:
        self._book, self._name, self._columns = book, name, columns
        self._cell_indices = [0, *accumulate(column.cell_count for column in columns[:-1])]
        self._sheet_count = 0
        self._add_sheet()

    def write_row(self, row: list[Any]) -> None:
        if self._row_index == SHEET_ROWS - 1:
            self._add_sheet()
        self._row_index += 1
        sheet = self._sheet
        for index, cell in zip(self._cell_indices, row, strict=True):
            if cell is None or cell == "":
                continue
            if type(cell) is str and len(cell) <= CELL_UNITS // 2:
                sheet.write_string(self._row_index, index, cell)
            elif isinstance(cell, bool):
                sheet.write_boolean(self._row_index, index, cell)
            elif _is_displayed_exactly(cell):
                sheet.write_number(self._row_index, index, cell)
            else:
                for offset, part in enumerate(_split_long_text(format_cell(cell))):
                    sheet.write_string(self._row_index, index + offset, part)

    def _add_sheet(self) -> None:
        self._sheet_count += 1
        suffix = f" {self._sheet_count}" if self._sheet_count > 1 else ""
        sheet = self._sheet = self._book.add_worksheet(self._name + suffix)
        bold = self._book.add_format({"bold": True})
        text_format = self._book.add_format({"num_format": "@"})
        self._row_index = index = 0
        for column in self._columns:
            for part in range(column.cell_count):
                # With the text format, Excel does not convert what is typed later.
                cell_format = text_format if column.types == {str} else None
                sheet.set_column(index, index, column.width, cell_format)
                name = f"{column.name} (continued {part})" if part else column.name
                sheet.write_string(0, index, name, bold)
                index += 1
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, SHEET_ROWS - 1, index - 1)


def _is_displayed_exactly(cell: Any) -> bool:
    """Return whether Excel displays all digits of a number, and not 1.1E+17."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    return isinstance(cell, int) and cell in SHORT_INTEGERS


def _split_long_text(text: str) -> list[str]:
    size = CELL_UNITS // 2
    if len(text) <= size or len(text.encode("utf-16-le", "replace")) // 2 <= CELL_UNITS:
        return [text]
    return [text[start : start + size] for start in range(0, len(text), size)]


def _write_parquet(path: Path, columns: list[Column], rows: Rows) -> None:
    import pyarrow as arrow
    from pyarrow import parquet

    native = {int: arrow.int64(), float: arrow.float64(), bool: arrow.bool_()}
    # A column of mixed or nested values is written as text.
    types = [
        next((native[kind] for kind in native if column.types == {kind}), arrow.string())
        for column in columns
    ]

    def make_array(cells: Iterable[Any], kind: Any) -> Any:
        if kind == arrow.string():
            return arrow.array(
                [None if cell is None else format_cell(cell) for cell in cells], kind
            )
        return arrow.array([None if cell == "" else cell for cell in cells], kind)

    schema = arrow.schema(zip((column.name for column in columns), types, strict=True))
    with path.open("wb") as file, parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for group in _group_rows(rows):
            arrays = [*map(make_array, zip(*group, strict=True), types)]
            writer.write_table(arrow.table(arrays, schema=schema))


def _group_rows(rows: Rows) -> Iterator[list[list[Any]]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(len(cell) if isinstance(cell, str) else 8 for cell in row)
        if size >= ROW_GROUP_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group


WRITERS = {
    ".xlsx": _write_workbook,
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".parquet": _write_parquet,
}
