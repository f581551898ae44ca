"""Streaming tagged notes, each with its patient and date."""

import logging
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io import read_corpus
from kgner.io.groups import iterate_group_values
from kgner.io.jsonfile import read_json_records
from kgner.io.jsonl import from_record
from kgner.io.names import format_names, normalize_column_name
from kgner.io.reading import deduplicate_sources
from kgner.io.tables import format_cell

Tagged = PathLike | Iterable[PathLike | Document]

_DATE_COLUMN = re.compile(
    "(?:记录|就诊|入院|书写|报告|检查|检验|随访|出院)?(?:日期|时间)"
    "|(?:note|visit|record|admission|chart)?[ _]?(?:date|time|datetime)"
)
_DATE = re.compile(
    r"\s*((?:19|20)\d\d)(?:[-/.年](\d\d?)(?:[-/.月](\d\d?)日?|月)?|(\d\d)(\d\d))"
    r"(?:[ T]+(\d\d?):(\d\d)|(?![\d/-]))"
)

log = logging.getLogger("kgner")


class Note(NamedTuple):
    """`patient` is the first spelling of the patient's id, and `number` counts records from 1."""

    patient: str
    number: int
    date: str | None
    document: Document


class NoteReader:
    """A repeatable iterable of the notes in `tagged` that have a value in `group_by`."""

    def __init__(self, tagged: Tagged, group_by: str, date_column: str | None = None) -> None:
        self._sources = [tagged] if isinstance(tagged, str | os.PathLike) else list(tagged)
        self._group_by, self._date_column = group_by, date_column
        self._has_warned = False

    def __iter__(self) -> Iterator[Note]:
        patients: dict[Hashable, str] = {}
        column_names: dict[str, None] = {}
        group_columns: list[str] = []
        date_columns: list[str] = []
        skipped_count = undated_count = 0
        for number, document in enumerate(self._iterate_documents(), 1):
            cells = {"id": document.id, **document.columns} if document.id else document.columns
            if not cells.keys() <= column_names.keys():
                column_names |= dict.fromkeys(cells)
                group_columns = _match_column(column_names, self._group_by)
                date_columns = _match_column(column_names, self._date_column)
            key = next(iterate_group_values(document, group_columns, self._group_by), None)
            if key is None:
                skipped_count += 1
                continue
            if key not in patients:
                cell = next(cells[name] for name in group_columns if cells.get(name) is not None)
                patients[key] = format_cell(cell).strip().removesuffix(".0")
            dates = (_parse_date(format_cell(cells.get(name))) for name in date_columns)
            date = next(filter(None, dates), None)
            undated_count += bool(date_columns) and not date
            yield Note(patients[key], number, date, document)
        for name, columns in ((self._group_by, group_columns), (self._date_column, date_columns)):
            if name and not columns:
                raise KgnerError(
                    f"No record has the column {name!r}. The columns are: "
                    f"{format_names(column_names) or 'none'}."
                )
        if skipped_count and not self._has_warned:
            log.warning("Records with an empty %s left out: %d.", self._group_by, skipped_count)
        if undated_count and not self._has_warned:
            log.warning(
                "Records without a date such as 2024-03-01 in %s: %d. Their patients' values are "
                "in file order.",
                *(date_columns[0], undated_count),
            )
        self._has_warned = True

    def _iterate_documents(self) -> Iterator[Document]:
        yield from (source for source in self._sources if isinstance(source, Document))
        for path in deduplicate_sources(x for x in self._sources if not isinstance(x, Document)):
            yield from _read_documents(path)


def _read_documents(path: Path) -> Iterator[Document]:
    """Stream the records of `path` that are as a pipeline wrote them, and read the rest whole."""
    streamed_count = 0
    if path.suffix.lower() == ".jsonl" and path.is_file():
        for _, record in read_json_records(path):
            if not (document := _parse_prediction(record)):
                break
            streamed_count += 1
            yield document
        else:
            return
    yield from read_corpus(path, keep_predictions=True)[streamed_count:]


def _parse_prediction(record: dict[str, object]) -> Document | None:
    """Return the document of `record`, or None if it needs the validation of `read_corpus`."""
    try:
        document = from_record(record)
        text = document.text + ""
        is_aligned = all(text[e.start : e.end] == e.text for e in document.entities)
    except (AttributeError, KeyError, TypeError):
        return None
    return document if document.predicted and is_aligned else None


def _match_column(names: Iterable[str], requested: str | None) -> list[str]:
    """Return the spellings of `requested` in `names`, or for None the usual date columns."""
    if requested is None:
        return [name for name in names if _DATE_COLUMN.fullmatch(normalize_column_name(name))]
    return [x for x in names if normalize_column_name(x) == normalize_column_name(requested)]


def _parse_date(text: str) -> str | None:
    """Return a year-first date, with its time if it has one, in ISO 8601."""
    if not (match := _DATE.match(text)):
        return None
    year, *parts = (int(group) for group in match.groups() if group)
    if parts[0] > 12:
        return None
    return str(year) + "".join(f"{x}{part:02}" for x, part in zip("--T:", parts, strict=False))
