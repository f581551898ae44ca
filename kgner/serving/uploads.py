"""Uploads and downloads, through the readers and writers of `kgner predict`."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import HTTPException, UploadFile

from kgner.batch.source import Source
from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import create_temporary_directory
from kgner.io.entity_table import is_entity_header, write_entity_table
from kgner.io.header import get_default_column_name, infer_table, normalize_names
from kgner.io.jsonfile import read_json_records
from kgner.io.names import ENTITY_KEYS, NARRATIVE_NAME, TEXT_NAMES, normalize_column_name
from kgner.io.records import JSON_SUFFIXES
from kgner.io.tables import TABLE_SUFFIXES, read_sheets
from kgner.io.text_column import SAMPLE_ROWS
from kgner.io.textfile import encode_filename
from kgner.serving import limits
from kgner.serving.labelled_input import read_with_entities

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class PageUpload(NamedTuple):
    documents: list[Document]
    warnings: list[str]
    columns: dict[str, bool]  # Each column of a table, and whether it was read as text.

    @property
    def is_labelled(self) -> bool:
        return any(document.entities for document in self.documents)


def read_upload(
    upload: UploadFile,
    columns: list[str],
    format: str | None,
    encoding: str | None,
    warnings: list[str],
) -> list[Document]:
    with _save_upload(upload, warnings) as path:
        return _collect_documents(Source([path], columns or None, format, encoding=encoding))


def read_page_upload(upload: UploadFile, columns: list[str], encoding: str | None) -> PageUpload:
    """Read `upload` with its entities. If `columns` is empty, select a table's text columns."""
    warnings: list[str] = []
    with _save_upload(upload, warnings) as path:
        samples = _sample_columns(path, encoding)
        columns = columns or _select_text_columns(samples)
        # The columns of a table with no header are selected by number.
        numbers = {get_default_column_name(n): str(n) for n in range(1, len(samples) + 1)}
        source = Source([path], [numbers.get(x, x) for x in columns] or None, encoding=encoding)
        documents = _collect_documents(read_with_entities(source))
    return PageUpload(documents, warnings, {name: name in columns for name in samples})


def _sample_columns(path: Path, encoding: str | None) -> dict[str, str]:
    """Return the joined first values of each column, or {} unless `path` is an unlabelled table."""
    rows: list[dict[str, Any]] = []
    if path.suffix.lower() in JSON_SUFFIXES:
        records = read_json_records(path, encoding=encoding)
        rows = [record for _, record in islice(records, SAMPLE_ROWS)]
        if any(not row.keys().isdisjoint([*ENTITY_KEYS, "data"]) for row in rows):
            return {}
    elif path.suffix.lower() in TABLE_SUFFIXES:
        for table in map(infer_table, read_sheets(path, encoding)):
            if is_entity_header(normalize_names(table.names)):
                return {}
            rows += [cells for _, cells in islice(table.rows, SAMPLE_ROWS)]
    return {
        name: "".join(row[name] for row in rows if isinstance(row.get(name), str))
        for name in dict.fromkeys(chain(*rows))
    }


def _select_text_columns(samples: dict[str, str]) -> list[str]:
    """Return the columns with a name for clinical text, or else the one with the most Chinese."""
    names = {name: normalize_column_name(name) for name, text in samples.items() if text}
    known = [x for x, name in names.items() if name in TEXT_NAMES or NARRATIVE_NAME.search(name)]
    by_size = sorted(names, key=lambda name: len(re.findall("[\u3400-\u9fff]", samples[name])))
    return list(dict.fromkeys(known + by_size[-1:]))


def _collect_documents(source: Iterable[Document]) -> list[Document]:
    documents, character_count = [], 0
    for document in source:
        documents.append(document)
        character_count += len(document.text)
        limits.check_request_size(len(documents), character_count)
    return documents


@contextmanager
def _save_upload(upload: UploadFile, warnings: list[str]) -> Iterator[Path]:
    # The name gives records their ids, and its suffix selects the reader.
    name = re.sub(r"[^\w.-]", "_", upload.filename or "")[-60:].strip(".") or "upload"
    with _create_private_path(name, warnings) as path:
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        yield path


def build_workbook(documents: Sequence[Document], warnings: list[str]) -> bytes:
    with _create_private_path("entities.xlsx", warnings) as path:
        write_entity_table(documents, path)
        return path.read_bytes()


@contextmanager
def _create_private_path(name: str, warnings: list[str]) -> Iterator[Path]:
    """Yield a path in a private directory, and collect warnings in `warnings`, not in the log."""
    logging.getLogger("kgner").addFilter(_capture_warning)
    captured: list[str] = []
    previous = _warnings.set(captured)
    with create_temporary_directory() as directory:
        path = Path(directory, encode_filename(name))
        try:
            yield path
        except KgnerError as error:
            raise HTTPException(400, str(error).replace(str(path), name)) from None
        finally:
            _warnings.reset(previous)
    warnings += [warning.replace(str(path), name) for warning in captured]


def _capture_warning(record: logging.LogRecord) -> bool:
    if (captured := _warnings.get()) is not None:
        captured.append(record.getMessage())
    return captured is None
