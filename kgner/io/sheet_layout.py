"""What calamine does not report: zero-padded numbers, ODS merged cells and a sheet's size."""

import io
import re
import zipfile
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from sys import intern
from typing import Any

from lxml import etree

from kgner.errors import KgnerError

MAX_CELLS = 20_000_000
MAX_SHARED_STRINGS = 10_000_000
SIZE_ADVICE = "A larger table can be saved as CSV."

# A number format of zeros and literals, such as 00000000, 0000-0000 or "ZY"000000.
_FORMAT_TOKEN = re.compile(r'(0)|"([^"]*)"|\\(.)|(-)|_.|;@')
_ZERO_PADDED = re.compile(r"[A-Za-z-]{0,9}0\d[\d-]{0,28}")
_PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

# The (row, column) indices of the first and last cell.
CellRange = tuple[tuple[int, int], tuple[int, int]]


@dataclass
class SheetLayout:
    source_location: str
    row_count: int = 0
    column_count: int = 0
    # The length of all cells' text, with a shared string counted once for each reference.
    character_count: int = 0
    merged_ranges: list[CellRange] = field(default_factory=list)
    # The templates for `format_identifier`, by column index and then row index.
    templates: dict[int, list[str]] = field(default_factory=dict)

    def add_cell(self, row: int, column: int, template: str = "") -> None:
        """Extend the sheet to a cell, and raise if it then exceeds `MAX_CELLS`."""
        self.row_count = max(self.row_count, row + 1)
        self.column_count = max(self.column_count, column + 1)
        if self.row_count * self.column_count > MAX_CELLS:
            raise KgnerError(
                f"{self.source_location} spans at least {self.row_count:,} rows by "
                f"{self.column_count:,} columns, and the limit is {MAX_CELLS:,} cells. "
                f"Delete any value far outside the table. {SIZE_ADVICE}"
            )
        if template:
            templates = self.templates.setdefault(column, [])
            templates += [""] * (row + 1 - len(templates))
            templates[row] = template


def format_identifier(number: int, template: str) -> str:
    """Return `number` with a digit at each NUL of `template`, and further digits at the first."""
    if number < 0:
        return "-" + format_identifier(-number, template)
    prefix, *literals = template.split("\0")
    digits = str(number).zfill(len(literals))
    head, tail = digits[: -len(literals)], digits[-len(literals) :]
    return prefix + head + "".join(map(str.__add__, tail, literals))


def scan_xlsx(path: Path, archive: zipfile.ZipFile) -> dict[str, SheetLayout]:
    """Return the layout of each sheet of an .xlsx file, by name."""
    string_lengths = array("L")
    for item in _iterate_elements(archive, "xl/sharedStrings.xml", "{*}si"):
        text = item[0].text if len(item) == 1 else None
        string_lengths.append(len(text or "".join(item.itertext())))
        if len(string_lengths) > MAX_SHARED_STRINGS:
            raise KgnerError(f"{path} has over {MAX_SHARED_STRINGS:,} strings. {SIZE_ADVICE}")
    formats: dict[str, str] = {}
    templates: dict[str, str] = {}
    for element in _iterate_elements(archive, "xl/styles.xml", "{*}numFmt", "{*}xf"):
        if element.getparent().tag.endswith("}numFmts"):
            formats[element.get("numFmtId")] = _parse_format(element.get("formatCode", ""))
        elif element.getparent().tag.endswith("}cellXfs"):
            templates[str(len(templates))] = formats.get(element.get("numFmtId"), "")
    templates = {style: template for style, template in templates.items() if template}
    parts = {
        link.get("Id"): "xl/" + link.attrib["Target"].removeprefix("/").removeprefix("xl/")
        for link in _iterate_elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    }
    layouts = {}
    for sheet in _iterate_elements(archive, "xl/workbook.xml", "{*}sheet"):
        layout = layouts[sheet.get("name")] = SheetLayout(f"{path}, sheet {sheet.get('name')}")
        link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
        elements = _iterate_elements(archive, parts.get(link, ""), "{*}row", "{*}mergeCell")
        _scan_xlsx_sheet(elements, layout, string_lengths, templates)
    return layouts


def _scan_xlsx_sheet(
    elements: Iterator[Any], layout: SheetLayout, string_lengths: array, templates: dict[str, str]
) -> None:
    row = -1
    for element in elements:
        if cell_range := element.get("ref"):
            first, _, last = cell_range.partition(":")
            layout.merged_ranges.append((_parse_reference(first), _parse_reference(last or first)))
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            # A cell without a reference follows the previous cell.
            row, column = _parse_reference(name) if (name := cell.get("r")) else (row, column + 1)
            if len(cell):
                if cell.get("t") == "s" and (index := cell[-1].text):
                    layout.character_count += string_lengths[int(index)]
                template = templates.get(cell.get("s"), "") if templates else ""
                if template or row >= layout.row_count or column >= layout.column_count:
                    layout.add_cell(row, column, template)


def scan_ods(path: Path, archive: zipfile.ZipFile) -> dict[str, SheetLayout]:
    """Return the layout of each sheet of an .ods file, which stores each cell's displayed text."""
    layouts: dict[str, SheetLayout] = {}
    for element in _iterate_elements(archive, "content.xml", f"{_ODS}table-row"):
        name = next(element.iterancestors(f"{_ODS}table")).get(f"{_ODS}name")
        if name not in layouts:
            layouts[name], row = SheetLayout(f"{path}, sheet {name}"), 0
        layout, column = layouts[name], 0
        rows = range(row, row := row + _get_count(element, "rows-repeated"))
        for cell in element:
            columns = range(column, column := column + _get_count(cell, "columns-repeated"))
            text = "".join(x for line in cell.iterchildren(_PARAGRAPH) for x in line.itertext())
            if not (text or any(key.endswith("value-type") for key in cell.attrib)):
                continue
            layout.add_cell(rows[-1], columns[-1])
            layout.character_count += len(text) * len(rows) * len(columns)
            if (row_span := _get_count(cell, "rows-spanned")) > 1:
                last = rows[0] + row_span - 1, columns[0]
                layout.merged_ranges.append(((rows[0], columns[0]), last))
            for row_index in rows if _ZERO_PADDED.fullmatch(text) else ():
                for column_index in columns:
                    layout.add_cell(row_index, column_index, intern(re.sub(r"\d", "\0", text)))
    return layouts


def scan_xls(path: Path) -> dict[str, SheetLayout]:
    """Return the layout of each sheet of an .xls file, by name."""
    import xlrd

    book = xlrd.open_workbook(
        file_contents=path.read_bytes(),
        logfile=io.StringIO(),
        formatting_info=True,
        ragged_rows=True,
        ignore_workbook_corruption=True,
    )
    formats = {key: _parse_format(value.format_str or "") for key, value in book.format_map.items()}
    templates = [formats.get(style.format_key, "") for style in book.xf_list]
    layouts = {}
    for sheet in book.sheets():
        layout = layouts[sheet.name] = SheetLayout(f"{path}, sheet {sheet.name}")
        for top, bottom, left, right in sheet.merged_cells:
            layout.merged_ranges.append(((top, left), (bottom - 1, right - 1)))
        for row, cells in enumerate(sheet.get_rows()):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_NUMBER:
                    layout.add_cell(row, column, templates[cell.xf_index])
                elif cell.ctype == xlrd.XL_CELL_TEXT:
                    layout.add_cell(row, column)
                    layout.character_count += len(cell.value)
    return layouts


def _iterate_elements(archive: zipfile.ZipFile, part: str, *tags: str) -> Iterator[Any]:
    """Stream the elements with `tags` from `part`, if it exists, and free each after use."""
    names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    if part.lower() in names:
        with archive.open(names[part.lower()]) as file:
            for _, element in etree.iterparse(file, tag=tags, resolve_entities=False):
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]


def _parse_format(number_format: str) -> str:
    """Return the template of an identifier's `number_format`, or "" for any other format."""
    if _FORMAT_TOKEN.sub("", number_format) or "00" not in number_format:
        return ""
    tokens = _FORMAT_TOKEN.findall(number_format)
    template = "".join("\0" if zero else "".join(literals) for zero, *literals in tokens)
    return template if "\0\0" in template else ""


def _get_count(element: Any, name: str) -> int:
    return int(element.get(f"{_ODS}number-{name}", 1))


def _parse_reference(reference: str) -> tuple[int, int]:
    """Return the row and column index of a reference such as B7."""
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _parse_column(letters) - 1


@cache
def _parse_column(letters: str) -> int:
    return 26 * _parse_column(letters[:-1]) + int(letters[-1], 36) - 9 if letters else 0
