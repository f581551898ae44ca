"""Reading the rows of CSV, TSV, Excel and Parquet files."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from kgner.errors import KgnerError, import_optional
from kgner.files import PathLike
from kgner.io.textfile import MAX_RECORD, make_record_size_error, open_text

BINARY_SUFFIXES = (".parquet", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *BINARY_SUFFIXES)
SAMPLE_CHARACTERS = 65_536
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1"


class Sheet(NamedTuple):
    """Rows of JSON values. Empty rows are included, so that row numbers match the file."""

    source_location: str
    rows: Iterator[list[Any]]
    separator: str = ""  # Empty for a binary format.


def read_sheets(path: PathLike, encoding: str | None = None) -> Iterator[Sheet]:
    """Yield each sheet of a workbook, or any other table as one sheet."""
    path = Path(path)
    signature = read_signature(path)
    # The content decides, because hospital systems export tab-separated text as .xls.
    if signature in _WORKBOOK_SIGNATURES:
        from kgner.io.workbook import read_workbook

        for source_location, rows in read_workbook(path):
            yield Sheet(source_location, rows)
    elif signature == _PARQUET_SIGNATURE or path.suffix.lower() == ".parquet":
        yield Sheet(str(path), _read_parquet_rows(path))
    else:
        separator = _detect_separator(path, encoding)
        yield Sheet(str(path), _read_delimited_rows(path, separator, encoding), separator)


def is_binary_table(path: Path) -> bool:
    return read_signature(path) in (*_WORKBOOK_SIGNATURES, _PARQUET_SIGNATURE)


def format_cell(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def read_signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _convert_to_json_value(cell: Any) -> Any:
    """Return `cell` as a JSON value. Dates become ISO 8601 text."""
    match cell:
        case str() | int() | float() | None:
            return cell
        case list() | tuple():
            return [_convert_to_json_value(item) for item in cell]
        case dict():
            return {key: _convert_to_json_value(value) for key, value in cell.items()}
        case bytes():
            return cell.decode("utf-8", "backslashreplace")
        case Decimal():
            return f"{cell:f}"
    return str(cell)


@contextmanager
def open_arrow(path: Path) -> Iterator[tuple[Any, Any]]:
    """Yield the schema of a Parquet or Arrow file, and an iterator over its record batches."""
    arrow = import_optional("pyarrow", "parquet")
    kind = "Arrow" if path.suffix.lower() == ".arrow" else "Parquet"
    try:
        with path.open("rb") as file:  # pyarrow cannot open a Chinese name in an ASCII locale.
            if kind == "Arrow":
                stream = arrow.ipc.open_stream(file)
                yield stream.schema, stream
            else:
                parquet = import_optional("pyarrow.parquet", "parquet")
                table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                yield table.schema_arrow, table.iter_batches(batch_size=64, use_threads=False)
    except MemoryError as error:
        raise make_record_size_error(f"A record of {path}") from error
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise KgnerError(f"{path} is damaged or is not {kind}. Export it again.") from error


def _read_parquet_rows(path: Path) -> Iterator[list[Any]]:
    with open_arrow(path) as (schema, batches):
        yield schema.names
        for batch in batches:
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield [_convert_to_json_value(cell) for cell in row]


def _detect_separator(path: Path, encoding: str | None) -> str:
    """Return the separator that splits most rows, or the suffix's default if none splits half."""
    with open_text(path, encoding) as file:
        sample = file.read(SAMPLE_CHARACTERS)
    if sample.lstrip().lower().startswith(("<html", "<!doctype", "<?xml", "<table", "<meta")):
        raise KgnerError(f"{path} is HTML or XML. Open it in Excel and save it as .xlsx.")
    if sample.startswith("sep=") and sample[5:6] in ("\r", "\n"):  # Excel's declaration.
        return sample[4]
    default = "," if path.suffix.lower() == ".csv" else "\t"

    def compute_split_fraction(separator: str) -> float:
        rows = filter(None, csv.reader(io.StringIO(sample, newline=""), delimiter=separator))
        is_split = [len(row) > 1 for row in rows]
        return sum(is_split) / max(len(is_split), 1)

    best = max(default + "\t,;|", key=compute_split_fraction)
    return best if compute_split_fraction(best) >= 0.5 else default


def _read_delimited_rows(path: Path, separator: str, encoding: str | None) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    # Excel quotes the cells of tab-separated text. Databases do not, so their quotes are text.
    quote = '"' if separator != "\t" or _has_valid_quoting(path, encoding) else None
    with open_text(path, encoding) as file:
        lines = _iterate_lines(file, path)
        first_line = next(lines, "")
        # A space after every separator of the first line is formatting, and not text.
        is_spaced = 0 < first_line.count(separator) == first_line.count(separator + " ")
        reader = csv.reader(
            chain([first_line], lines),
            delimiter=separator,
            quotechar=quote,
            skipinitialspace=is_spaced and first_line[0] not in "[{",
            strict=True,
        )
        row_count = 0
        try:
            for row in reader:
                row_count += 1
                yield [] if row_count == 1 and row == ["sep=", ""] else row
        except csv.Error as error:
            raise KgnerError(
                f"{path}, row {row_count + 1}: a cell's quotation marks are unbalanced ({error}). "
                "Double each quotation mark inside a cell, or export the table as .xlsx."
            ) from error


def _has_valid_quoting(path: Path, encoding: str | None) -> bool:
    with open_text(path, encoding) as file:
        try:
            for _ in csv.reader(_iterate_lines(file, path), delimiter="\t", strict=True):
                pass
        except csv.Error:
            return False
    return True


def _iterate_lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_RECORD + 1):
        if len(line) > MAX_RECORD:
            raise make_record_size_error(f"A line of {path}")
        yield line
