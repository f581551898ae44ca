"""Reading term lists: tables of a term, an optional type and an optional code."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from kgner.document import Term
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.diagnostics import Diagnostics
from kgner.io.tables import Sheet, format_cell, read_sheets
from kgner.io.term_columns import (
    CODE,
    COUNT,
    count_title_rows,
    find_header_roles,
    holds_for_most,
    infer_roles,
)
from kgner.io.textfile import CHINESE

_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_COMMENT = re.compile(r"#(\s|#|$)|```")
_INVISIBLE = re.compile(
    "[\0-\x08\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
_LINE_BREAK = re.compile(r"[ \t]*[\r\n\v\u2028]\s*")
# A comma that belongs to a name: 1,6-二磷酸果糖, N,N-二甲基甲酰胺, 1,25(OH)2D3, t(9,22) or 46,XY.
_INNER_COMMA = re.compile(
    r"(?<![A-Za-z\d.])(\d\d?|[NOS])['′]?(,(\d\d?|[NOS])['′]?)+[-(（](?!\d\d)"
    r"|[(（][^(（)）,;]+([,;][^(（)）,;]+)+[)）]|\b4\d,X[XY]+"
)
_ITEM_NUMBER = re.compile(r"^[(（]?\d+([、)）]|[.．](?!\d))\s*(?=\S)")
_NAME_SUFFIX = re.compile(r"[A-Z]\d{0,2}|[IVX]+")  # As in 维生素 B12 and 因子 VIII.

Row = tuple[int, list[str]]


def read_terms(path: PathLike, encoding: str | None = None) -> list[Term]:
    """Return the distinct terms of a text, CSV, Excel or Parquet file.

    A header may name the columns in any order. Counts and jieba's parts of speech are not types.
    """
    if not Path(path).is_file():
        raise KgnerError(f"There is no term list at {path}.")
    diagnostics = Diagnostics()
    terms: list[Term] = []
    for sheet in read_sheets(path, encoding):
        rows = _read_rows(sheet, diagnostics)
        if rows and rows[0][1][0].startswith(('{"', "[{", '["')):
            raise KgnerError(f"{path} is JSON. A term list is a table of term, type and code.")
        if sheet.separator in (",", ";"):
            rows = _join_split_terms(rows, sheet.separator, Path(path).suffix.lower() == ".csv")
        # jieba's and THUOCL's lists have counts, after a space or a tab.
        has_counts = sheet.separator == "\t" or not any(any(cells[1:]) for _, cells in rows)
        if sheet.separator:
            rows = _split_at_spaces(_split_typed_lines(rows, sheet.source_location))
        terms += _parse_terms(rows, sheet.source_location, diagnostics, has_counts)
    if not terms:
        raise KgnerError(f"{path} has no terms. Put one term on each line.")
    diagnostics.log()
    return list(dict.fromkeys(terms))


def _read_rows(sheet: Sheet, diagnostics: Diagnostics) -> list[Row]:
    """Return the numbered rows that are neither empty nor comments, with cleaned cells."""

    def clean_cell(cell: Any) -> str:
        text = format_cell(cell).strip()
        if not text.isprintable():
            text = _INVISIBLE.sub("", text).replace("\xa0", " ").strip()
            text, count = _LINE_BREAK.subn(" " if text.isascii() else "", text)
            if count:
                location = f"{sheet.source_location}, row {number}"
                diagnostics.add("Cells whose lines were joined into one value", location)
        return "" if text[:1] == "#" and _CELL_ERROR.fullmatch(text) else text

    rows = []
    for number, row in enumerate(sheet.rows, 1):
        cells = [*map(clean_cell, row)]
        is_comment = cells and _COMMENT.match(cells[0]) and not (cells[0] == "#" and any(cells[1:]))
        if any(cells) and not is_comment:
            rows.append((number, cells))
    return rows


def _parse_terms(
    rows: list[Row], source_location: str, diagnostics: Diagnostics, has_counts: bool
) -> list[Term]:
    table = [cells for _, cells in rows]
    if header := find_header_roles(table, source_location):
        start, roles = header
    else:
        start = count_title_rows(table)
        roles = infer_roles(table[start:], source_location, diagnostics, has_counts)
        for number, _ in rows[:start]:
            diagnostics.add("Title rows left out", f"{source_location}, row {number}")
    terms = []
    for number, cells in rows[start:]:
        row = {role: cells[column] for role, column in roles.items() if column < len(cells)}
        if not row.get("term"):
            diagnostics.add("Rows with no term left out", f"{source_location}, row {number}")
        elif not (start and cells == table[start - 1]):  # Concatenated files repeat their header.
            term_type = None if COUNT.fullmatch(row.get("type") or "0") else row["type"]
            code = row.get("code") or row.get("additional_code") or None
            terms.append(Term(row["term"], term_type, code))
    if len({term.type for term in terms}) > max(2 * len({term.text for term in terms}), 5):
        raise KgnerError(
            f"{source_location} has far more types than terms. Put the terms first, or add a "
            "header that names the columns term, type and code."
        )
    return terms


def _join_split_terms(rows: list[Row], separator: str, is_csv: bool) -> list[Row]:
    """Undo the splits at a `separator` that is part of a term."""
    joined = [(number, _join_inner_commas(cells, separator)) for number, cells in rows]
    unchanged = [old for (_, old), (_, new) in zip(rows, joined, strict=True) if old == new]
    if unchanged and len(unchanged) < len(rows):
        # In a regular table, 1,5-羟色胺 is a row number and a term.
        width = Counter(map(len, unchanged)).most_common(1)[0][0]
        is_numbered = any(cells[0].isdecimal() or cells[0] == "序号" for cells in unchanged)
        joined = [
            old if is_numbered and len(old[1]) == width > 1 else new
            for old, new in zip(rows, joined, strict=True)
        ]
    if is_csv or 2 * sum(len(cells) > 1 for _, cells in joined) > len(joined):
        return joined
    return [(number, [separator.join(cells)]) for number, cells in rows]


def _join_inner_commas(cells: list[str], separator: str) -> list[str]:
    line = separator.join(cells)
    inner = {index for match in _INNER_COMMA.finditer(line) for index in range(*match.span())}
    if not inner:
        return cells
    joined, offset = cells[:1], len(cells[0])
    for cell in cells[1:]:
        joined.append(joined.pop() + separator + cell if offset in inner else cell)
        offset += len(cell) + 1
    return joined


def _split_typed_lines(rows: list[Row], source_location: str) -> list[Row]:
    """Remove the item numbers of a one-column list, and split it if most lines have a "，"."""
    if any(any(cells[1:]) for _, cells in rows):
        return rows
    lines = [cells[0] for _, cells in rows]
    if holds_for_most(lines, lambda line: line.count("、") > 2):
        raise KgnerError(f"{source_location} has terms joined by 、. Put one term on each line.")
    if len(lines) > 1 and 2 * sum(bool(_ITEM_NUMBER.match(x)) for x in lines) > len(lines):
        lines = [_ITEM_NUMBER.sub("", line) for line in lines]
    is_split = len(lines) > 1 and 2 * sum("，" in line for line in lines) > len(lines)
    return [
        (number, [*map(str.strip, line.split("，"))] if is_split else [line])
        for (number, _), line in zip(rows, lines, strict=True)
    ]


def _split_at_spaces(rows: list[Row]) -> list[Row]:
    """Split a one-column list in jieba's format, but not one whose terms contain spaces."""
    if any(any(cells[1:]) for _, cells in rows):
        return rows
    lines = [cells[0].split() for _, cells in rows]
    with_fields = list(filter(_has_fields, lines))
    if 2 * len(with_fields) <= len(lines):
        return rows
    # Short or repetitive lists of 维生素 B12 or CA 125 have the shape of a term and a field.
    suffixes = [words[-1] for words in with_fields]
    is_ambiguous = holds_for_most(suffixes, _NAME_SUFFIX.fullmatch) or not any(
        CHINESE.search(words[0]) for words in with_fields
    )
    distinct_count = len({tuple(words[:-1]) for words in with_fields})
    if is_ambiguous and (distinct_count < max(2, 0.8 * len(lines)) or max(map(len, suffixes)) < 2):
        return rows
    width = Counter(map(len, with_fields)).most_common(1)[0][0]
    return [
        (number, words if CHINESE.search(words[0]) else " ".join(words).rsplit(" ", width - 1))
        for (number, _), words in zip(rows, lines, strict=True)
    ]


def _has_fields(words: list[str]) -> bool:
    return len(words) > 1 and bool(
        CHINESE.search(words[0])
        or any(COUNT.fullmatch(word) or CODE.fullmatch(word) for word in words)
    )
