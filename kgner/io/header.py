"""Locating a table's header below any title rows, and naming the cells of its rows."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from kgner.errors import KgnerError
from kgner.io.names import is_known_name, normalize_column_name
from kgner.io.tables import Sheet, format_cell

MAX_HEADER_ROW = 30
# Matches a normalized cell that is data and not a column name.
_DATA_VALUE = re.compile(r".{31}|\d{3}|^\d|[,。;:]")

NamedRows = Iterator[tuple[str, dict[str, Any]]]

log = logging.getLogger("kgner")


class SheetTable(NamedTuple):
    """A sheet's column names, and each row's source location and cells by name."""

    names: list[str]
    rows: NamedRows


class HeaderNotFoundError(KgnerError):
    """No header is among `top_rows`, the first non-empty rows of a sheet."""

    def __init__(self, source_location: str, top_rows: list[list[str]]) -> None:
        super().__init__(f"{source_location} has no header.")
        self.top_rows = top_rows


def find_table(sheet: Sheet, is_header: Callable[[set[str]], bool]) -> SheetTable:
    """Return the table under the first row whose normalized cells satisfy `is_header`.

    In a header of two rows, the lower row names a column unless its cell is empty.
    """
    rows: Iterator[tuple[int, list[Any]]] = enumerate(sheet.rows, start=1)
    titles: list[list[str]] = []
    for _, row in islice((item for item in rows if _has_value(item[1])), MAX_HEADER_ROW):
        if is_header(normalize_names(header := _format_row(row))):
            break
        titles.append(header)
    else:
        raise HeaderNotFoundError(sheet.source_location, titles)
    if titles and _is_upper_header(titles[-1]):
        header = _combine_header_rows(titles.pop(), header)
    if following := next(rows, None):
        if _is_lower_header(header, lower := _format_row(following[1]), is_header):
            header = _combine_header_rows(header, lower)
        else:
            rows = chain([following], rows)
    if titles:
        log.warning(
            "%s: title rows skipped above the header: %d.", sheet.source_location, len(titles)
        )
    return SheetTable(_make_names_unique(header), _name_rows(sheet, header, rows))


def infer_table(sheet: Sheet) -> SheetTable:
    """Return the table of a sheet whose column names are unknown, and which may have no header."""
    top = list(islice(sheet.rows, MAX_HEADER_ROW))
    sheet = sheet._replace(rows=chain(top, sheet.rows))
    rows = [_format_row(row) for row in top if _has_value(row)]
    width = max((sum(map(bool, row)) for row in rows), default=0)
    for index, row in enumerate(rows):
        if sum(map(bool, row)) >= min(width, 2) and not any(x.endswith((":", "：")) for x in row):
            if is_known_header(row) or _differs_from_rows(row, rows[index + 1 :]):
                return find_table(sheet, normalize_names(row).__eq__)
            if sum(map(bool, row)) == width:
                break
    names = [get_default_column_name(n + 1) for n in range(max(map(len, rows), default=0))]
    return SheetTable(names, _name_headerless_rows(sheet))


def is_known_header(cells: list[str]) -> bool:
    """Return whether most non-empty `cells` are known column names, and none is data."""
    names = list(filter(None, cells))
    return 2 * sum(map(is_known_name, names)) > len(names) and not _has_data_value(names)


def normalize_names(cells: Iterable[str]) -> set[str]:
    return set(map(normalize_column_name, cells))


def get_default_column_name(number: int) -> str:
    return f"column {number}"


def _differs_from_rows(row: list[str], rows: list[list[str]]) -> bool:
    """Return whether `row` has no data value, and a word where all of `rows` have a number."""
    columns = [list(filter(None, cells)) for cells in zip_longest(*rows)]
    return not _has_data_value(row) and any(
        name
        and cells
        and not re.search(pattern, name)
        and all(re.search(pattern, x) for x in cells)
        for name, cells in zip(row, columns, strict=False)
        for pattern in (r"^[A-Za-z]{0,4}\d+$|\d{4}", r"[^\0-\x7f]" if name.isascii() else "。")
    )


def _is_upper_header(row: list[str]) -> bool:
    return sum(map(bool, row)) > 1 and not _has_data_value(row) and any(map(is_known_name, row))


def _is_lower_header(
    header: list[str], row: list[str], is_header: Callable[[set[str]], bool]
) -> bool:
    """Return whether `row` names the columns under a group name in `header`."""
    pairs = list(zip(header, row, strict=False))
    if not any(cell and not name for name, cell in pairs) or _has_data_value(row):
        return False
    is_merged = any(name and name == cell for name, cell in pairs)
    has_gap = any(name and not cell for name, cell in pairs)
    return is_merged or (has_gap and (is_known_header(row) or is_header(normalize_names(row))))


def _combine_header_rows(upper: list[str], lower: list[str]) -> list[str]:
    return [name or group for group, name in zip_longest(upper[: len(lower)], lower, fillvalue="")]


def _name_headerless_rows(sheet: Sheet) -> NamedRows:
    for number, row in enumerate(sheet.rows, start=1):
        if _has_value(row):
            cells = {get_default_column_name(n): cell for n, cell in enumerate(row, start=1)}
            yield f"{sheet.source_location}, row {number}", cells


def _name_rows(sheet: Sheet, header: list[str], rows: Iterable[tuple[int, list[Any]]]) -> NamedRows:
    names, width = _make_names_unique(header), len(header)
    unnamed = [name for name, cell in zip(names, header, strict=True) if not cell]
    min_width = max((number for number, cell in enumerate(header, 1) if cell), default=0)
    for number, row in rows:
        # An empty row is a record only in Parquet, or if the text is the only column.
        if not (_has_value(row) or (len(row) == width == 1) or None in row):
            continue
        if width > 1 and row == header:  # Concatenated exports repeat their header.
            continue
        source_location = f"{sheet.source_location}, row {number}"
        if len(row) > width == 1:
            row = [sheet.separator.join(map(format_cell, row))]
        elif len(row) < min_width or (len(row) > width and _has_value(row[width:])):
            cause = "a line break" if len(row) < min_width else repr(sheet.separator)
            raise KgnerError(
                f"{source_location} has {len(row)} cells, and the header has {width}. Put "
                f"quotation marks around cells that contain {cause}, or export the table as .xlsx."
            )
        cells = dict(zip(names, row, strict=False))
        for name in unnamed:
            if cells.get(name) == "":
                del cells[name]
        yield source_location, cells


def _format_row(row: list[Any]) -> list[str]:
    return [format_cell(cell).strip() for cell in row]


def _has_value(row: list[Any]) -> bool:
    return any(map(str.strip, map(format_cell, row)))


def _has_data_value(cells: list[str]) -> bool:
    return any(map(_DATA_VALUE.search, normalize_names(cells)))


def _make_names_unique(header: list[str]) -> list[str]:
    """Return a distinct name for each column. Empty and repeated names get the column number."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, start=1):
        name = cell or get_default_column_name(number)
        while name in names:
            name = f"{name} ({number})"
        names[name] = None
    return list(names)
