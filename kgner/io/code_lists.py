"""Reading ICD-10 and ICD-9-CM-3 code lists as they are published, and coded training pairs."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from kgner.document import Term
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.diagnostics import Diagnostics
from kgner.io.jsonfile import read_json_records
from kgner.io.names import TEXT_NAMES, normalize_column_name
from kgner.io.tables import Sheet, format_cell, read_sheets
from kgner.io.terms import read_terms
from kgner.io.textfile import CHINESE

TARGET_SEPARATOR = "##"
# The second alternative is a morphology code.
DIAGNOSIS_CODE = re.compile(r"[A-Z]\d\d([.xX+*†][\w.+*†/ -]*)?|M?\d{4,6}/\d", re.ASCII)
PROCEDURE_CODE = re.compile(r"\d\d?\.\d{1,5}([A-Za-z]\w*)?", re.ASCII)
SAMPLE_ROW_COUNT = 500
MIN_CLASSIFICATION_SIZE = 100
MIN_RESIDUAL_FRACTION = 0.01

_RESIDUAL_NAME = re.compile("其他|未特指")
_CONTROL_CHARACTERS = re.compile("[\0-\x08\n\r\u200b\ufeff]")
_NUMBER = re.compile(r"\d\d?(\.\d+)?")
_IRREGULAR_CODE = re.compile(r"\D{0,3}\d\d.{0,24}")  # Such as a code with full-width signs.
_SOURCE_HEADER = re.compile(
    r"原始.{0,4}|.{0,2}(医生|医师|临床|书写).{0,4}|mention|input|raw.{0,10}"
)
_TARGET_HEADER = re.compile(r".{0,8}(标准|归一|编码|代码).{0,4}|.*(code|term|normali[sz]ed|icd).*")


class TermTable(NamedTuple):
    """The rows of a dictionary file. A code list's names are candidates, and are not matched."""

    terms: list[Term]
    is_code_list: bool


def is_classification(terms: Sequence[Term]) -> bool:
    """Return whether `terms` have ICD codes and residual names, such as 其他 and 未特指."""
    return (
        len(terms) >= MIN_CLASSIFICATION_SIZE
        and _compute_fraction([term.code or "" for term in terms], _is_icd_code) > 0.5
        and _compute_fraction([term.text for term in terms], _RESIDUAL_NAME.search)
        >= MIN_RESIDUAL_FRACTION
    )


def read_dictionary(path: PathLike, encoding: str | None = None) -> TermTable:
    """Read a code list or a term list.

    A code list is a classification, or a table without types whose ICD codes precede the names.
    """
    table = _read_icd_table(path, encoding)
    return table if table.is_code_list else TermTable(read_terms(path, encoding), False)


def read_code_list(path: PathLike, encoding: str | None = None) -> list[Term]:
    """Return the names and codes of any table that has both."""
    terms = _read_icd_table(path, encoding).terms
    if not (terms := terms or [term for term in read_terms(path, encoding) if term.code]):
        raise KgnerError(
            f"{path} has no codes. Give a table of codes and names, with a header such as 编码 and "
            "名称 if the codes are not ICD-10 or ICD-9-CM-3."
        )
    return terms


def _read_icd_table(path: PathLike, encoding: str | None) -> TermTable:
    """Return the rows with an ICD code. The columns are recognized by their content."""
    if not Path(path).is_file():
        raise KgnerError(f"There is no term list or code list at {path}.")
    terms: list[Term] = []
    diagnostics, has_list_layout = Diagnostics(), True
    for sheet in read_sheets(path, encoding):
        rows = [(number, row) for number, row in enumerate(sheet.rows, 1) if any(row)]
        sample = [_format_row(row) for _, row in rows[:: len(rows) // SAMPLE_ROW_COUNT + 1]]
        # Titles and the header come before the first code.
        sample = list(dropwhile(lambda row: not any(map(_is_icd_code, row)), sample))
        columns = [list(filter(None, cells)) for cells in zip_longest(*sample)]
        # A column of numbers that are all below 10 holds weights.
        code_columns = [
            i
            for i in _find_columns(columns, _is_icd_code)
            if any(x[1:2] != "." for x in columns[i])
        ]
        text_columns = [
            i for i in _find_columns(columns, CHINESE.search) if 2 * len(columns[i]) > len(sample)
        ]
        if text_columns and 2 * sum(len(columns[i]) for i in code_columns) > len(sample):
            name_column = max(text_columns, key=lambda index: len(set(columns[index])))
            has_list_layout &= code_columns[0] < name_column and len(text_columns) == 1
            terms += _parse_icd_rows(sheet, rows, code_columns, name_column, diagnostics)
    is_code_list = bool(terms) and (has_list_layout or is_classification(terms))
    if is_code_list:
        diagnostics.log()
    return TermTable(list(dict.fromkeys(terms)), is_code_list)


def _parse_icd_rows(
    sheet: Sheet,
    rows: list[tuple[int, list[Any]]],
    code_columns: list[int],
    name_column: int,
    diagnostics: Diagnostics,
) -> list[Term]:
    """Return the terms of `rows`. A second code column holds supplementary codes."""
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    # If the name is the last column, an unquoted comma is part of it.
    name_end = None if sheet.separator == "," and name_column == width - 1 else name_column + 1
    names: list[str] = []
    cells = []
    for number, row in rows:
        name = ",".join(filter(None, _format_row(row[name_column:name_end])))
        cell = next((row[i] for i in code_columns if i < len(row) and row[i]), "")
        code = format_cell(cell).strip()
        is_code = _is_icd_code(code) or _NUMBER.fullmatch(code)
        if name and (is_code or (names and _IRREGULAR_CODE.fullmatch(code))):
            names.append(name)
            cells.append(cell)
        elif names:
            location = f"{sheet.source_location}, row {number}"
            diagnostics.add("Rows without a code or a name left out", location)
    return [Term(name, None, code) for name, code in zip(names, _format_codes(cells), strict=True)]


def _format_codes(cells: list[Any]) -> list[str]:
    """Return `cells` with the zeros that a spreadsheet drops from a number such as 00.0100."""
    codes = [unicodedata.normalize("NFKC", code) for code in _format_row(cells)]
    numbers = list(filter(_NUMBER.fullmatch, codes))
    has_numbers = float in map(type, cells)
    if not (has_numbers or any(number[1:2] in ("", ".") for number in numbers)):
        return codes
    decimals = max(map(len, re.findall(r"\.(\d+)", " ".join(codes))), default=0)
    return [
        f"{float(code):0{decimals + 3}.{decimals}f}" if _NUMBER.fullmatch(code) else code
        for code in codes
    ]


def read_training_pairs(
    path: PathLike, terms: Iterable[Term], column: str | None = None, encoding: str | None = None
) -> list[tuple[str, list[str]]]:
    """Return each text of a table or JSON file with the standard names or codes it was given.

    The target column is the one that best matches `terms`. The text is in `column` if the file
    has it. In a file without `##`, consecutive rows of one text are the codes of one pair.
    """
    if not Path(path).is_file():
        raise KgnerError(f"There are no training pairs at {path}.")
    known = {
        normalize_column_name(value) for term in terms for value in (term.text, term.code or "")
    }
    rows: list[tuple[str, list[str]]] = []
    for table in _read_tables(Path(path), encoding):
        if indices := _find_pair_columns(table, known, column, path):
            start, source, target = indices
            cells = (row + [""] * (max(indices) + 1) for row in table[start:])
            rows += [(row[source], _split_targets(row[target])) for row in cells]
    if not (rows := [(text, targets) for text, targets in rows if text and targets]):
        raise KgnerError(
            f"{path} has no column of the code list's names or codes beside a column of text. Give "
            "a table of what the doctor wrote and what the coder chose, and the list that was used."
        )
    if any(len(targets) > 1 for _, targets in rows):
        return rows
    pairs: list[tuple[str, list[str]]] = []
    for text, targets in rows:
        if pairs and pairs[-1][0] == text and targets[0] not in pairs[-1][1]:
            pairs[-1][1].append(targets[0])
        else:
            pairs.append((text, targets))
    return pairs


def _read_tables(path: Path, encoding: str | None) -> list[list[list[str]]]:
    """Return the rows of each sheet that have two values. JSON keys become the first row."""
    if path.suffix.lower() not in (".json", ".jsonl"):
        return [
            [row for row in map(_format_row, sheet.rows) if sum(map(bool, row)) > 1]
            for sheet in read_sheets(path, encoding)
        ]
    records = [record for _, record in read_json_records(path, encoding=encoding)]
    keys = list(Counter(key for record in records for key in record))

    def join_items(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        items = (item.get("code") if isinstance(item, dict) else item for item in value)
        return TARGET_SEPARATOR.join(_format_row(items))

    return [[keys, *(_format_row(join_items(r.get(key)) for key in keys) for r in records)]]


def _find_pair_columns(
    table: list[list[str]], known: set[str], column: str | None, path: PathLike
) -> tuple[int, int, int] | None:
    """Return the first data row, the text column and the target column, or None for no pairs."""

    def is_known(cell: str) -> bool:
        return any(normalize_column_name(target) in known for target in _split_targets(cell))

    start = next((i for i, row in enumerate(table) if any(map(is_known, row))), None)
    if start is None:
        return None
    headers = [list(map(normalize_column_name, row)) for row in table[:start]]
    names = next((row for row in headers if any(map(_TARGET_HEADER.fullmatch, row))), [])
    names = names or next(iter(headers), [])
    start = headers.index(names) + 1 if names else 0
    sample = table[start :: len(table) // SAMPLE_ROW_COUNT + 1]
    columns = [list(filter(None, cells)) for cells in zip_longest(*sample)]
    names += [""] * len(columns)
    indices = range(len(columns))
    sources = (
        [i for i in indices if column and names[i] == normalize_column_name(column)]
        or [i for i in indices if names[i] in TEXT_NAMES]
        or [
            i
            for i in indices
            if _SOURCE_HEADER.fullmatch(names[i]) and i in _find_columns(columns, CHINESE.search)
        ]
    )
    counts = {i: sum(map(is_known, columns[i])) for i in indices if [i] != sources}
    # Of equally good columns, codes are more exact than names, and a target follows its text.
    target = max(counts, key=lambda i: (counts[i], "".join(columns[i]).isascii(), i))
    if not counts[target]:
        return None
    sources = [i for i in sources if i != target] or [
        i
        for i in _find_columns(columns, CHINESE.search)
        if i != target and not _TARGET_HEADER.fullmatch(names[i])
    ]
    if len(sources) != 1:
        raise KgnerError(
            f"{path}: {len(sources)} columns may hold what the doctor wrote. Name that column "
            "`text`, or give it the name in --column."
        )
    return start, sources[0], target


def _split_targets(cell: str) -> list[str]:
    return [target for part in cell.split(TARGET_SEPARATOR) if (target := part.strip().strip('"'))]


def _format_row(cells: Iterable[Any]) -> list[str]:
    texts = map(format_cell, cells)
    return [(x if x.isprintable() else _CONTROL_CHARACTERS.sub("", x)).strip() for x in texts]


def _is_icd_code(cell: str) -> bool:
    return bool(DIAGNOSIS_CODE.fullmatch(cell) or PROCEDURE_CODE.fullmatch(cell))


def _find_columns(columns: list[list[str]], predicate: Callable[[str], object]) -> list[int]:
    """Return the indices of the `columns` in which most cells satisfy `predicate`."""
    return [i for i, cells in enumerate(columns) if _compute_fraction(cells, predicate) > 0.5]


def _compute_fraction(cells: list[str], predicate: Callable[[str], object]) -> float:
    return sum(bool(predicate(cell)) for cell in cells) / max(len(cells), 1)
