"""The table with one row for each entity, which users correct in Excel and load as a corpus."""

from kgner.io.entity_table.builder import (
    build_entity_table,
    is_entity_header,
    is_entity_table,
    write_entity_table,
)
from kgner.io.entity_table.reader import read_entity_table

__all__ = [
    "build_entity_table",
    "is_entity_header",
    "is_entity_table",
    "read_entity_table",
    "write_entity_table",
]
