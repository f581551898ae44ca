"""Detection of a labelled file's format."""

import re
from pathlib import Path

from kgner.errors import KgnerError
from kgner.io.format import Format
from kgner.io.formats import FORMATS
from kgner.io.jsonfile import Record, read_json_records
from kgner.io.names import format_names
from kgner.io.textfile import open_text, walk_files

_HEAD_CHARACTERS = 200_000
_ARCHIVE_SIGNATURES = (b"PK\x03\x04", b"\x1f\x8b", b"Rar!")
JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*(?:"[^"\n]*"\s*:|\})|\s*\[\s*\]\s*$')


class UnknownFormatError(KgnerError):
    """A file matches no labelled format."""


def get_format(name: str) -> Format:
    """Return the format `name`, ignoring case."""
    if format := FORMATS.get(name.lower().replace("_", "-")):
        return format
    raise KgnerError(f"There is no format {name!r}. Choose one of: {', '.join(FORMATS)}.")


def detect_format_by_path(path: Path) -> Format | None:
    return next((format for format in FORMATS.values() if format.matches_path(path)), None)


def detect_format(path: Path, encoding: str | None = None) -> Format:
    """Return the format of `path`, or raise UnknownFormatError if it is not labelled text."""
    if format := detect_format_by_path(path):
        return format
    with path.open("rb") as file:
        if file.read(4).startswith(_ARCHIVE_SIGNATURES):
            raise UnknownFormatError(
                f"{path} is an archive or a Word file. Give the labelled file in it."
            )
    with open_text(path, encoding) as file:
        head = file.read(_HEAD_CHARACTERS)
    if not head.strip():
        raise UnknownFormatError(f"{path} is empty. Export it again.")
    has_json_suffix = path.suffix.lower() in (".json", ".jsonl")
    if JSON_START.match(head) or (has_json_suffix and re.search(r'\{\s*"\w+"\s*:', head)):
        return _detect_json_format(path, encoding)
    lines = [line for line in re.split("[\r\n]", head) if line.strip()]
    for format in FORMATS.values():
        if format.matches_lines(lines):
            return format
    if has_json_suffix:
        return _detect_json_format(path, encoding)  # Raises the syntax error.
    raise UnknownFormatError(
        f"{path} is not labelled text in a format that kgner recognises. If it has labels, "
        f"--format shows where it fails; the formats are {', '.join(FORMATS)}."
    )


def is_labelled(path: Path, encoding: str | None = None) -> bool:
    """Return whether `path`, or any file under it, is in a labelled format."""
    from kgner.io.entity_table import is_entity_table

    if path.is_dir():
        return bool(detect_format_by_path(path)) or any(
            is_labelled(file, encoding) for file in walk_files(path)
        )
    try:
        # Every workbook is recognised as a table, whatever its columns.
        return path.is_file() and (
            detect_format(path, encoding).name != "table" or is_entity_table(path)
        )
    except KgnerError:
        return False


def detect_format_by_record(record: Record) -> Format | None:
    return next((format for format in FORMATS.values() if format.matches_record(record)), None)


def _detect_json_format(path: Path, encoding: str | None) -> Format:
    """Return the format of the first record of `path` that has an entity."""
    is_entity_list: dict[str, bool] = {}
    for _, record in read_json_records(path, encoding=encoding):
        if format := detect_format_by_record(record):
            return format
        for key, value in record.items():
            is_list = isinstance(value, list) and not any(isinstance(item, str) for item in value)
            is_entity_list[key] = is_entity_list.get(key, True) and is_list
    if not is_entity_list:
        raise KgnerError(f"{path} has no records. Export it again.")
    for format in FORMATS.values():
        if any(map(is_entity_list.get, format.entity_keys)):
            return format
    raise KgnerError(
        f"{path} has no entities that kgner recognises under its keys "
        f"({format_names(is_entity_list)}). Labelled text looks like "
        '{"text": "膝关节", "entities": [{"start": 0, "end": 3, "label": "身体"}]}. '
        "If the texts really have no entities, add --format kgner."
    )
