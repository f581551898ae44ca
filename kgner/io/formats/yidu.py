"""Yidu-S4K and the other CCKS medical record tasks."""

from kgner.document import Document
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import Format, make_json_reader, parse_annotation, pop_list, pop_text
from kgner.io.jsonfile import Record
from kgner.io.offsets import RawAnnotation


def _parse_record(
    record: Record, document: Document, diagnostics: Diagnostics
) -> list[RawAnnotation] | None:
    document.text = pop_text(record, "originalText", "text")
    items = pop_list(record, "entities")
    return items and [
        parse_annotation(item, "start_pos", "end_pos", "label_type") for item in items
    ]


FORMAT = Format(
    "yidu",
    make_json_reader(_parse_record, inclusive=False, code_points=True),
    matches_record=lambda record: "originalText" in record and "entities" in record,
)
