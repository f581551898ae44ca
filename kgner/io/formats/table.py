"""The entity table as a corpus format."""

import re
from collections.abc import Iterable
from pathlib import Path

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import Format
from kgner.io.table_writers import WRITERS
from kgner.io.tables import BINARY_SUFFIXES


def _read_table(
    path: Path, diagnostics: Diagnostics, encoding: str | None = None
) -> list[Document]:
    from kgner.io.entity_table import read_entity_table

    return read_entity_table(path, encoding)


def _write_table(documents: Iterable[Document], path: Path, diagnostics: Diagnostics) -> None:
    from kgner.io.entity_table import write_entity_table

    write_entity_table(documents, path)


def _has_entity_header(lines: list[str]) -> bool:
    from kgner.io.entity_table import is_entity_header

    return any(is_entity_header(set(re.findall(r"\w+", line.lower()))) for line in lines[:20])


FORMAT = Format(
    "table",
    _read_table,
    matches_lines=_has_entity_header,
    matches_path=lambda path: path.suffix.lower() in BINARY_SUFFIXES,
    write=_write_table,
    suffixes=tuple(WRITERS),
    stored_fields={"id", "columns", *OPTIONAL_ENTITY_FIELDS},
)
