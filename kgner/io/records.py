"""Streaming the texts to tag from files and directories."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import Format
from kgner.io.formats import FORMATS, brat, label_studio
from kgner.io.html_text import HTML_START, extract_visible_text
from kgner.io.jsonfile import read_json_records
from kgner.io.jsonl import pop_document_fields
from kgner.io.names import ENTITY_KEYS, PREVIOUS_ENTITIES, ColumnSelection, list_columns
from kgner.io.reading import deduplicate_sources, read_with_diagnostics
from kgner.io.recognition import JSON_START, detect_format, detect_format_by_record
from kgner.io.tables import TABLE_SUFFIXES, is_binary_table, read_signature
from kgner.io.text_column import (
    SAMPLE_ROWS,
    check_default_column,
    find_text_column,
    make_documents,
    make_missing_text_error,
    read_table_records,
)
from kgner.io.textfile import decode_filename, open_text, read_lines, read_text, walk_files

# A longer text file that is named directly is a collection of notes, with one on each line.
MAX_NOTE_CHARACTERS = 100_000
STREAM_FILENAME = "stdin"
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
JSON_SUFFIXES = FORMATS["kgner"].suffixes
DIRECTORY_SUFFIXES = (".txt", ".docx", ".pdf", *HTML_SUFFIXES, *JSON_SUFFIXES, *TABLE_SUFFIXES)
_CONVERSION_ADVICE = {
    **dict.fromkeys(
        (".doc", ".wps", ".rtf", ".odt", ".mht"),
        "Save it as .docx in Word or WPS, or convert many with: soffice --convert-to docx FILE...",
    ),
    **dict.fromkeys(
        (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"), "Run OCR on it, and tag that text."
    ),
    **dict.fromkeys((".zip", ".gz", ".rar", ".7z"), "Unpack it first."),
}
_PDF_SIGNATURE = b"%PDF"

log = logging.getLogger("kgner")


class _InputFile(NamedTuple):
    path: Path
    name: str  # The id of a record that is the whole file.
    columns: list[str]
    encoding: str | None
    is_in_directory: bool


def read_records(
    *paths: PathLike,
    column: ColumnSelection = None,
    format: str | None = None,
    encoding: str | None = None,
    by_line: bool | None = None,
) -> Iterator[Document]:
    """Yield each text with its id and other columns, lazily and in order.

    `by_line` decides whether a plain text file in `paths` has a record on each line. By default
    only standard input and a file of over `MAX_NOTE_CHARACTERS` do.
    """
    if format and format not in _READERS and format not in FORMATS:
        choices = ", ".join(dict.fromkeys([*_READERS, *FORMATS]))
        raise KgnerError(f"There is no format {format!r}. Choose one of: {choices}.")
    for source in deduplicate_sources(paths):
        is_directory = source.is_dir()
        for path in list_files(source):
            name = path.relative_to(source).as_posix() if is_directory else path.name
            file = _InputFile(
                path, decode_filename(name), list_columns(column), encoding, is_directory
            )
            format_name = format or _detect_input_format(file, by_line)
            if format_name in _READERS:
                yield from _READERS[format_name](file)
            else:
                yield from _read_labelled(file, format_name)


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the readable files under it in natural order."""
    if not path.exists():
        raise KgnerError(
            f"There is no file or directory at {path}. Before a text to tag, put --text; before a "
            "file to write, put -o."
        )
    if not path.is_dir():
        return [brat.get_text_file(path) if path.suffix == ".ann" else path]
    files = deduplicate_sources(walk_files(path))
    readable = [file for file in files if file.suffix.lower() in DIRECTORY_SUFFIXES]
    counts = Counter(file.suffix.lower() for file in files)
    for suffix in sorted(counts.keys() - {*DIRECTORY_SUFFIXES, ".ann", ".conf"}):
        message = f"{path}: files ending in {suffix!r} were not read: {counts[suffix]}."
        log.warning("%s", f"{message} {_CONVERSION_ADVICE.get(suffix, '')}".rstrip())
    if not readable:
        raise KgnerError(f"{path} has no file that ends in {', '.join(DIRECTORY_SUFFIXES)}.")
    return readable


def _detect_input_format(file: _InputFile, by_line: bool | None) -> str:
    path, suffix = file.path, file.path.suffix.lower()
    if suffix in _CONVERSION_ADVICE:
        raise KgnerError(f"{path}: kgner does not read {suffix}. {_CONVERSION_ADVICE[suffix]}")
    if suffix in (".docx", ".pdf", *HTML_SUFFIXES) or read_signature(path) == _PDF_SIGNATURE:
        return "document"
    if suffix in JSON_SUFFIXES:
        return "json"
    if suffix in TABLE_SUFFIXES or is_binary_table(path):
        return "table"
    with open_text(path, file.encoding) as stream:
        head = stream.read(MAX_NOTE_CHARACTERS + 1)
    if JSON_START.match(head):
        return "json"
    if HTML_START.match(head):
        return "document"
    if file.columns and not file.is_in_directory:
        return "table"
    try:
        format_name = detect_format(path, file.encoding).name
    except KgnerError:
        return _select_plain_format(file, head, by_line)
    if format_name == "brat":
        return "document"
    log.warning("%s was read as %s. If it is plain text, add --format document.", path, format_name)
    return format_name


def _select_plain_format(file: _InputFile, head: str, by_line: bool | None) -> str:
    if head.lstrip().startswith(("<?xml", "{\\rtf")):
        raise KgnerError(
            f"{file.path} is XML or RTF. Export its text, or add --format document to tag it with "
            "its markup."
        )
    if file.is_in_directory or by_line:
        return "document" if file.is_in_directory else "lines"
    is_long = len(head) > MAX_NOTE_CHARACTERS
    if by_line is None and (is_long or file.name == STREAM_FILENAME):
        if is_long or re.search("[：:、，][ \t]*[\r\n]", head):
            log.warning("Each line of %s is a record. For one, add --format document.", file.name)
        return "lines"
    if len(head.strip().splitlines()) > 1:
        log.warning("%s is read as one record. For one a line, add --format lines.", file.path)
    return "document"


def _read_line_records(file: _InputFile) -> Iterator[Document]:
    for number, line in read_lines(file.path, file.encoding):
        location = f"{file.path}, line {number}"
        yield Document(line, id=f"{file.name}:{number}", source_location=location)


def _read_document(file: _InputFile) -> Iterator[Document]:
    path, suffix = file.path, file.path.suffix.lower()
    if suffix == ".docx":
        from kgner.io.word import read_word

        text = read_word(path)
    elif suffix == ".pdf" or read_signature(path) == _PDF_SIGNATURE:
        from kgner.io.pdf import read_pdf

        try:
            text = read_pdf(path)
        except KgnerError as error:
            if not file.is_in_directory:
                raise
            log.warning("%s It was not read.", error)  # Scans are common beside notes.
            return
    else:
        text = read_text(path, file.encoding)
        # The offsets of a brat text refer to the file as it is.
        if suffix in HTML_SUFFIXES or (
            HTML_START.match(text) and not path.with_suffix(".ann").exists()
        ):
            text = extract_visible_text(text)
    yield Document(text, id=file.name, source_location=str(path))


def _read_json(file: _InputFile) -> Iterator[Document]:
    diagnostics = Diagnostics()
    records = read_json_records(
        file.path, diagnostics, next(iter(file.columns), None), file.encoding
    )
    if not (first := next(records, None)):
        return
    keys = _find_text_keys(*first, file.columns)
    if not (keys or file.columns) and (format := _detect_labelled_json(file)):
        yield from _read_labelled(file, format.name)
        return
    sample = [first]
    if keys and not file.columns and "entities" not in first[1]:
        sample += islice(records, SAMPLE_ROWS * (len(first[1]) > 1))
        check_default_column(keys[0], [record for _, record in sample], str(file.path))
    are_tasks = not keys and label_studio.is_task(first[1])
    key_count, found_keys = len(file.columns) or 1, set(keys)
    for location, record in chain(sample, records):
        if are_tasks and label_studio.is_task(record):
            record = label_studio.get_task_fields(record)
        if len(keys) < key_count or not all(map(record.__contains__, keys)):
            found_keys.update(keys := _find_text_keys(location, record, file.columns))
        if not keys:
            raise make_missing_text_error(location, list(record), file.columns)
        entities = _pop_entities(record)
        for document in make_documents(record, keys, "id", location, key_count > 1):
            previous = Document("")
            pop_document_fields(document.columns, previous)
            if keys == ["text"]:
                document.column = document.column or previous.column
            if entities and not previous.predicted:
                name = PREVIOUS_ENTITIES
                while name in document.columns:
                    name += "_"
                document.columns[name] = entities
            yield document
    for name in file.columns:
        if find_text_column(list(found_keys), name, str(file.path)) is None:
            raise make_missing_text_error(str(file.path), [], name)
    diagnostics.log()


def _find_text_keys(source_location: str, record: dict[str, Any], columns: list[str]) -> list[str]:
    requested: list[str | None] = [*columns] or [None]
    keys = (find_text_column(list(record), name, source_location) for name in requested)
    return list(dict.fromkeys(filter(None, keys)))


def _detect_labelled_json(file: _InputFile) -> Format | None:
    """Return the format of the first record that has entities, if there is one."""
    records = read_json_records(file.path, encoding=file.encoding)
    return next(filter(None, (detect_format_by_record(record) for _, record in records)), None)


def _pop_entities(record: dict[str, Any]) -> Any:
    """Remove and return the spans of `record`. A label of the whole text stays as a column."""
    entities = None
    for key in ENTITY_KEYS:
        value = record.get(key)
        is_list = type(value) is list and all(type(item) in (dict, list) for item in value)
        if is_list or (type(value) is dict and all(type(x) is dict for x in value.values())):
            entities = record.pop(key) or entities
    return entities


def _read_labelled(file: _InputFile, format: str) -> list[Document]:
    diagnostics = Diagnostics()
    documents = read_with_diagnostics([file.path], diagnostics, format, encoding=file.encoding)
    diagnostics.log()
    return documents


_READERS: dict[str, Callable[[_InputFile], Iterator[Document]]] = {
    "lines": _read_line_records,
    "document": _read_document,
    "brat": _read_document,  # A text needs no .ann file to be tagged.
    "json": _read_json,
    "table": lambda file: read_table_records(file.path, file.columns, file.encoding),
}
