"""Reading tables of head, relation and tail, and the further columns of term lists."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from graph_build.relations import TypedRelation
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.diagnostics import Diagnostics
from kgner.io.tables import Sheet, format_cell, read_sheets
from kgner.io.term_columns import find_header_roles

MAX_HEADER_ROW = 10
SAMPLE_ROW_COUNT = 2000
MAX_LIST_ITEM_LENGTH = 15

_HEAD = (
    "(head|h|subject|s|source|src|start|from|头|起点|起始|开始|源|主体|主语"
    "|(entity|node|实体|节点)1)"
)
_TAIL = (
    "(tail|t|object|o|target|dst|end|to|尾|终点|结束|目标|客体|宾语|(entity|node|实体|节点)2"
    "|value|属性值|值)"
)
_NOUN = "(entity|node|实体|节点)?"
_TYPE = "(type|label|category|类型|类别|标签)"
# The header names of each field, in lower case and without spaces, underscores or colons.
_FIELD_NAMES = {
    "head": re.compile(f"{_HEAD}{_NOUN}(name|id|名称?)?|entity|实体(名称?)?"),
    "relation": re.compile(
        "(relation(ship)?|rel|r|predicate|p|edge|property|attribute|关系|属性|谓[词语])"
        "(name|type|label|名称?|类型)?"
    ),
    "tail": re.compile(f"{_TAIL}{_NOUN}(name|id|名称?)?"),
    "head_type": re.compile(f"({_HEAD}{_NOUN}|实体){_TYPE}"),
    "tail_type": re.compile(f"{_TAIL}{_NOUN}{_TYPE}"),
}
_BOOKKEEPING_NAME = re.compile(
    r"#|id|no\.?|index|count|freq(uency)?|weight|pos|序号|编号|词频|频[次率数]|词性|", re.IGNORECASE
)
_MISSING_VALUE = re.compile(r"|#N/A|#[A-Z/0]+[!?]|\\N|NULL|null|NaN|nan|None|[-—/]+")
_INVISIBLE = re.compile("[\0-\x08\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_TYPE_SUFFIX = re.compile(r"(.+?) ?\[([一-鿿]{1,8})\]")  # As in OpenKG's 百日咳[疾病].
_LIST_SEPARATOR = re.compile("[、，；;|]|,(?!\\d)")
_HEADER_ADVICE = "Add a header row that names the columns head, relation and tail."

Row = tuple[int, list[str]]


def read_triples(
    path: PathLike, diagnostics: Diagnostics, encoding: str | None = None
) -> Iterator[TypedRelation]:
    """Yield the rows of a CSV, TSV, Excel or Parquet table. An unknown type is an empty string.

    Skipped rows and columns are added to `diagnostics`.
    """
    if not Path(path).is_file():
        raise KgnerError(f"There is no table of triples at {path}.")
    is_empty = True
    for sheet in read_sheets(path, encoding):
        for triple in _parse_sheet(sheet, diagnostics):
            is_empty = False
            yield triple
    if is_empty:
        raise KgnerError(f"{path} has no triples. Each row needs a head, a relation and a tail.")


def read_term_relations(path: PathLike, encoding: str | None = None) -> Iterator[TypedRelation]:
    """Yield (term, column name, value) for a term list's columns other than type and code.

    A cell such as 肺经、胃经 yields each value. A list without a header yields nothing.
    """
    for sheet in read_sheets(path, encoding):
        rows = [cells for _, cells in _read_rows(sheet)]
        start, roles = find_header_roles(rows, sheet.source_location) or (0, {})
        if "term" not in roles:
            continue
        header = rows[start - 1]
        columns = [
            index
            for index, name in enumerate(header)
            if index not in roles.values() and not _BOOKKEEPING_NAME.fullmatch(name)
        ]
        for cells in rows[start:]:
            term = _get_cell(cells, roles["term"])
            for index in columns if term and cells != header else ():
                for value in _split_values(_get_cell(cells, index)):
                    yield TypedRelation(term, header[index], value, "", "")


def clean_text(text: str) -> str:
    """Return `text` on one line, without invisible characters or surrounding whitespace."""
    return text.strip() if text.isprintable() else " ".join(_INVISIBLE.sub("", text).split())


def _parse_sheet(sheet: Sheet, diagnostics: Diagnostics) -> Iterator[TypedRelation]:
    location, rows = sheet.source_location, _read_rows(sheet)
    sample = list(islice(rows, SAMPLE_ROW_COUNT))
    if not sample:
        return
    if sample[0][1][0].startswith(("{", "[{", '["', "<http", "@prefix")) or sample[0][1] == ["["]:
        raise KgnerError(f"{location} is JSON or RDF. Export a table of head, relation and tail.")
    if sheet.separator and all(len(cells) == 1 for _, cells in sample):  # Separated by spaces.
        rows = ((number, cells[0].split()) for number, cells in chain(sample, rows))
        sample = list(islice(rows, SAMPLE_ROW_COUNT))
    table = [cells for _, cells in sample]
    start, columns = _find_header(table) or (0, _infer_columns(table, location, diagnostics))
    header = table[start - 1] if start else None
    for index, name in enumerate(header or ()):
        if index not in columns.values() and not _BOOKKEEPING_NAME.fullmatch(name):
            diagnostics.add("Skipped columns", location, name)
    width = max(len(header or ()), max(columns.values()) + 1)
    indices = [columns.get(field) for field in TypedRelation._fields]
    for number, cells in chain(sample[start:], rows):
        head, relation, tail, head_type, tail_type = (_get_cell(cells, x) for x in indices)
        if not (head and relation and tail):
            diagnostics.add("Skipped rows with an empty cell", f"{location}, row {number}")
        elif any(cells[width:]):
            diagnostics.add("Skipped rows with too many cells", f"{location}, row {number}")
        elif cells != header:  # Concatenated files repeat their header.
            head, head_type = _split_type_suffix(head, head_type)
            tail, tail_type = _split_type_suffix(tail, tail_type)
            yield TypedRelation(head, relation, tail, head_type, tail_type)


def _read_rows(sheet: Sheet) -> Iterator[Row]:
    """Yield the numbered rows that are neither empty nor comments, without trailing empty cells."""
    for number, row in enumerate(sheet.rows, 1):
        cells = [clean_text(format_cell(cell)) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("# "):
            yield number, cells


def _find_header(table: list[list[str]]) -> tuple[int, dict[str, int]] | None:
    """Return the index of the first row below the header, and each field's column index."""
    for index, cells in enumerate(table[:MAX_HEADER_ROW]):
        names = [re.sub(r"[\s_:#-]|[(（].*", "", cell.casefold()) for cell in cells]
        columns: dict[str, int] = {}
        for column, name in enumerate(names):
            fields = (field for field, pattern in _FIELD_NAMES.items() if pattern.fullmatch(name))
            if field := next(fields, None):
                columns.setdefault(field, column)
        is_named = len(columns) > 1
        if not is_named and "relation" in columns:
            # In 甘草,属性,平 the cell is a relation, which the rows below repeat.
            column = columns["relation"]
            others = (row for row in table if row != cells)
            is_named = all(_get_cell(row, column) != cells[column] for row in others)
        missing = [field for field in ("head", "relation", "tail") if field not in columns]
        unnamed = [
            column
            for column, name in enumerate(names)
            if column not in columns.values() and not _BOOKKEEPING_NAME.fullmatch(name)
        ]
        if is_named and (not missing or len(missing) == len(unnamed)):
            return index + 1, columns | dict(zip(missing, unnamed, strict=False))
    return None


def _infer_columns(
    table: list[list[str]], location: str, diagnostics: Diagnostics
) -> dict[str, int]:
    """Return each field's column index in a `table` without a header."""
    used = [x for x in range(max(map(len, table))) if 2 * _count_filled(table, x) >= len(table)]
    if len(used) != 3:
        raise KgnerError(
            f"{location}: expected 3 columns or a header, found {len(used)} columns. "
            + (_HEADER_ADVICE if len(used) > 3 else "Give a list of terms with --terms.")
        )
    head, relation, tail = used
    second, third = (len({_get_cell(row, x) for row in table}) for x in (relation, tail))
    if 4 * third <= second:  # Relations repeat far more often than tails do.
        diagnostics.add("Tables read as head, tail, relation", location, _HEADER_ADVICE)
        relation, tail = tail, relation
    return {"head": head, "relation": relation, "tail": tail}


def _count_filled(table: list[list[str]], column: int) -> int:
    return sum(column < len(cells) and bool(cells[column]) for cells in table)


def _get_cell(cells: list[str], index: int | None) -> str:
    """Return the cell at `index`, or "" if it is absent or marks a missing value."""
    if index is None or index >= len(cells) or _MISSING_VALUE.fullmatch(cells[index]):
        return ""
    return cells[index]


def _split_type_suffix(text: str, term_type: str) -> tuple[str, str]:
    match = _TYPE_SUFFIX.fullmatch(text) if text[-1] == "]" else None
    return (match[1], term_type or match[2]) if match else (text, term_type)


def _split_values(cell: str) -> list[str]:
    """Return the items of a list of short values, or else the whole `cell`."""
    items = [item for part in _LIST_SEPARATOR.split(cell) if (item := part.strip())]
    is_sentence = "。" in cell or any(len(item) > MAX_LIST_ITEM_LENGTH for item in items)
    return [cell] if is_sentence else items
