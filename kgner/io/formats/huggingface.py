"""The Arrow and Parquet files of Hugging Face datasets, and the names of their integer tags."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from kgner.io.formats.tag_layout import parse_tag
from kgner.io.jsonfile import Record
from kgner.io.tables import open_arrow
from kgner.io.textfile import read_text

ARROW_SUFFIXES = (".parquet", ".arrow")
_TAG_NAME_FILES = (
    "dataset_info.json",
    "dataset_infos.json",
    *(
        stem + suffix
        for stem in ("labels", "label", "label_list", "tags", "ner_tags", "label2id", "id2label")
        for suffix in (".txt", ".json")
    ),
)
_METADATA_FILES = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")
_MAX_METADATA_BYTES = 2**20


def is_metadata_file(path: Path, encoding: str | None) -> bool:
    """Return whether `path` describes a dataset or lists its tags. A labels.txt may be a corpus."""
    return path.name in _METADATA_FILES or (
        path.name in _TAG_NAME_FILES and bool(_read_name_file(path, "", encoding))
    )


def read_arrow_columns(path: Path) -> list[str]:
    """Return the names of the list-typed columns of `path`."""
    with open_arrow(path) as (schema, _):
        return [column.name for column in schema if "list" in str(column.type)]


def read_arrow_records(path: Path) -> Iterator[tuple[str, Record]]:
    """Yield the source location and value of each row of `path`."""
    with open_arrow(path) as (_, batches):
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"{path}, row {number}", row


def read_tag_names(path: Path, key: str, encoding: str | None) -> dict[int, str]:
    """Return the names of the integer tags in column `key` of `path`, or {} if none are stored.

    The sources, in order: the file's schema, a file in its directory, one in the parent directory.
    """
    if path.suffix.lower() in ARROW_SUFFIXES:
        with open_arrow(path) as (schema, _):
            metadata = (schema.metadata or {}).get(b"huggingface", b"{}")
        if names := _parse_tag_names(metadata.decode(), key):
            return names
    for directory in path.absolute().parents[:2]:
        for name in _TAG_NAME_FILES:
            if names := _read_name_file(directory / name, key, encoding):
                return names
    return {}


def _read_name_file(path: Path, key: str, encoding: str | None) -> dict[int, str]:
    if not path.is_file() or path.stat().st_size > _MAX_METADATA_BYTES:
        return {}
    return _parse_tag_names(read_text(path, encoding), key)


def _parse_tag_names(content: str, key: str) -> dict[int, str]:
    """Parse a ClassLabel feature, a JSON list or mapping, or lines of `name` or `name id`."""
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        rows = [row for line in content.splitlines() if (row := line.replace(",", " ").split())]
        value = dict(rows) if all(len(row) == 2 for row in rows) else list(map(" ".join, rows))
    value = _find_class_names(value, key) or value
    pairs = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value if type(value) is list else ())
    )
    with suppress(ValueError, TypeError):
        names: dict[int, Any] = dict(
            (int(a), b) if str(a).isdecimal() else (int(b), a) for a, b in pairs
        )
        if all(type(name) is str for name in names.values()) and any(
            map(parse_tag, names.values())
        ):
            return names
    return {}


def _find_class_names(value: Any, key: str, in_feature: bool = False) -> Any:
    """Return the first "names" value that is nested under `key` in `value`."""
    if in_feature and isinstance(value, list):  # A list feature may be written as [ClassLabel].
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return None
    if in_feature and "names" in value:
        return value["names"]
    matches = (_find_class_names(v, key, in_feature or k == key) for k, v in value.items())
    return next(filter(None, matches), None)
