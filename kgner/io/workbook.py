"""Reading workbooks in bounded memory, with values as a spreadsheet displays them."""

import datetime
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import python_calamine as calamine

from kgner.errors import KgnerError
from kgner.io.office import check_unpacked_size
from kgner.io.sheet_layout import (
    SIZE_ADVICE,
    SheetLayout,
    format_identifier,
    scan_ods,
    scan_xls,
    scan_xlsx,
)

MAX_UNPACKED_BYTES = 500_000_000
# calamine holds a sheet as a rectangle and copies a shared string into each cell that uses it.
# Above this size, .xlsx is streamed by openpyxl, which is slower.
STREAMING_THRESHOLD_BYTES = 300_000_000
MAX_LOADED_BYTES = 1_000_000_000
EXCEL_DIGITS = 15

# A sheet's name, whether it is visible, and its rows from cell A1.
RawSheet = tuple[str, bool, Iterable[list[Any]]]

log = logging.getLogger("kgner")


def read_workbook(path: Path) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """Yield the source location and the rows of each visible sheet."""

    @cache
    def warn_lost_digits() -> None:
        log.warning(
            "%s has numbers of over %d digits, and Excel replaces the other digits with zeros. "
            "If they are identifiers, export them again as text.",
            path,
            EXCEL_DIGITS,
        )

    with _translate_errors(path):
        layouts, is_xlsx = _scan_layouts(path)
        if not layouts:
            log.warning("%s: leading zeros in .xlsb formats are not read. Save it as .xlsx.", path)
        size = max(map(_estimate_loaded_bytes, layouts.values()), default=0)
        if is_xlsx and size > STREAMING_THRESHOLD_BYTES:
            sheets = _stream_sheets(path)
        elif size <= MAX_LOADED_BYTES:
            sheets = _load_sheets(path, layouts)
        else:
            raise KgnerError(
                f"A sheet of {path} needs {size // 10**6:,} MB of memory, and the limit is "
                f"{MAX_LOADED_BYTES // 10**6:,} MB. Save it as .xlsx or CSV."
            )
        for name, is_visible, rows in sheets:
            layout = layouts[name]
            if is_visible:
                yield layout.source_location, _convert_rows(path, rows, layout, warn_lost_digits)
            else:
                log.warning("%s is hidden, and was not read.", layout.source_location)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (KgnerError, MemoryError):
        raise
    # The parsers raise many unrelated exception types, and their messages can quote cells.
    except Exception:
        raise KgnerError(
            f"{path} is damaged, has a password or is not a workbook. "
            "Open it in Excel and save it as .xlsx, without a password."
        ) from None


def _scan_layouts(path: Path) -> tuple[dict[str, SheetLayout], bool]:
    """Return the layouts by sheet name, which .xlsb lacks, and whether the file is .xlsx."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return scan_xls(path), False
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(path, archive.infolist(), MAX_UNPACKED_BYTES, SIZE_ADVICE)
        if "content.xml" in archive.namelist():
            return scan_ods(path, archive), False
        return scan_xlsx(path, archive), True


def _estimate_loaded_bytes(layout: SheetLayout) -> int:
    return 32 * layout.row_count * layout.column_count + 3 * layout.character_count


def _load_sheets(path: Path, layouts: dict[str, SheetLayout]) -> Iterator[RawSheet]:
    def load_rows(name: str, is_scanned: bool) -> Iterator[list[Any]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_scanned)
        if not is_scanned:
            layouts[name].merged_ranges = sheet.merged_cell_ranges
        if sheet.start:
            for row in sheet.iter_rows(preserve_errors=True):
                yield [""] * (sheet.start[1] + sheet.width - len(row)) + row

    has_layouts = bool(layouts)
    with path.open("rb") as file, calamine.load_workbook(file) as book:
        for sheet in book.sheets_metadata:
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet:
                layouts.setdefault(sheet.name, SheetLayout(f"{path}, sheet {sheet.name}"))
                is_visible = sheet.visible == calamine.SheetVisibleEnum.Visible
                yield sheet.name, is_visible, load_rows(sheet.name, has_layouts)


def _stream_sheets(path: Path) -> Iterator[RawSheet]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    def convert_cell(cell: Any) -> Any:
        if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
            return cell.date()
        if isinstance(cell, str):
            return unescape(cell) if "_x" in cell else cell
        return "" if cell is None else float(cell) if type(cell) is int else cell

    warnings.filterwarnings("ignore", module="openpyxl")
    with (
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Exporters declare wrong dimensions.
            rows = ([*map(convert_cell, row)] for row in sheet.values)
            yield sheet.title, sheet.sheet_state == "visible", rows


def _convert_rows(
    path: Path, rows: Iterable[list[Any]], layout: SheetLayout, on_lost_digits: Callable[[], None]
) -> Iterator[list[Any]]:
    """Restore leading zeros, and repeat a merged cell's value in each of its non-empty rows."""
    merged: dict[int, tuple[int, Any]] = {}  # The last row index and the value, by column index.
    with _translate_errors(path):
        for index, cells in enumerate(rows):
            if index == 0:
                pending = sorted(layout.merged_ranges, reverse=True)
            row = [x if type(x) is str else _convert_value(x, on_lost_digits) for x in cells]
            row += [""] * (layout.column_count - len(row))
            for column, templates in layout.templates.items():
                if index < len(templates) and templates[index] and type(row[column]) is int:
                    row[column] = format_identifier(int(row[column]), templates[index])
            if merged and row.count("") < len(row):
                merged = {column: item for column, item in merged.items() if item[0] >= index}
                for column, (_, value) in merged.items():
                    row[column] = value if row[column] == "" else row[column]
            while pending and pending[-1][0][0] <= index:
                (_, column), (last_index, _) = pending.pop()
                if last_index > index and column < len(row):
                    merged[column] = last_index, row[column]
            yield row


def _convert_value(cell: Any, on_lost_digits: Callable[[], None]) -> Any:
    """Return a JSON value: an int for a whole number, and ISO 8601 text for a date."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e30:
        if abs(cell) < 10**EXCEL_DIGITS:
            return int(cell)
        on_lost_digits()
        return int(Decimal(f"{cell:.{EXCEL_DIGITS}g}"))
    if isinstance(cell, int | float):
        return cell
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)
