"""Any other JSON with a text and a list of entity objects, under the usual names for their keys."""

from typing import Any

from kgner.document import Document
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import (
    Format,
    MalformedRecordError,
    get_first_item,
    make_annotation,
    make_json_reader,
    parse_offset,
    pop_list,
    pop_text,
)
from kgner.io.jsonfile import Record
from kgner.io.offsets import RawAnnotation

_TEXT = ("text", "content", "sentence", "context", "originaltext", "文本")
_LISTS = (
    "entities",
    "spans",
    "entity_list",
    "mentions",
    "mention_data",
    "annotations",
    "labels",
    "label",
    "实体",
)
_START = ("start", "start_idx", "start_index", "start_offset", "start_pos", "begin", "offset")
_END = ("end", "end_idx", "end_index", "end_offset", "end_pos")
_PAIR = ("offset", "offsets", "span", "position", "pos")
_LABEL = ("label", "type", "entity_type", "label_type", "entity_group", "category", "tag")
_QUOTE = ("text", "entity", "mention", "word", "name", "value")


def _parse_record(
    record: Record, document: Document, diagnostics: Diagnostics
) -> list[RawAnnotation] | None:
    document.text = pop_text(record, *_find_keys(record, _TEXT) or ["text"])
    items = pop_list(record, *_find_keys(record, _LISTS))
    return items and [_parse_entity(item) for item in items]


def _parse_entity(item: Any) -> RawAnnotation:
    if not (fields := _get_entity_fields(item)):
        raise MalformedRecordError(
            "an entity lacks a start, an end or a label. Give all the same keys."
        )
    start, end, label, quote = fields
    if end is None:
        end = parse_offset(start) + len(str(quote))
    return make_annotation(start, end, label, quote)


def _get_entity_fields(item: Any) -> tuple[Any, Any, Any, Any] | None:
    """Return the start, end, label and quote of `item`, if it has an end or a quote."""
    if not isinstance(item, dict):
        return None
    keys = (_find_keys(item, names) for names in (_START, _END, _PAIR, _LABEL, _QUOTE))
    start, end, pair, label, quote = (item[matches[0]] if matches else None for matches in keys)
    if end is None and isinstance(pair, list) and len(pair) == 2:
        start, end = pair
    if start is None or label is None or (end is None and not quote):
        return None
    return start, end, label, quote


def _find_keys(record: Record, names: tuple[str, ...]) -> list[str]:
    """Return the keys of `record` that equal `names` ignoring case, in the order of `names`."""
    keys = {key.strip().lower(): key for key in record}
    return [keys[name] for name in names if name in keys]


def _matches_record(record: Record) -> bool:
    return bool(_get_entity_fields(get_first_item(record, *_find_keys(record, _LISTS))))


QUOTED = Format(
    "spans", make_json_reader(_parse_record, inclusive=None), matches_record=_matches_record
)
INCLUSIVE = Format("spans-inclusive", make_json_reader(_parse_record, inclusive=True))
EXCLUSIVE = Format("spans-exclusive", make_json_reader(_parse_record, inclusive=False))
