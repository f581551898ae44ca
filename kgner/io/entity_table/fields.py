"""Converting an entity's optional fields to table cells and back. Each attribute is a column."""

import json
from contextlib import suppress
from typing import Any

from kgner.document import ATTRIBUTE_NAMES, OPTIONAL_ENTITY_FIELDS, Entity, is_valid_field_value
from kgner.io.numbers import NUMBER, parse_number
from kgner.io.tables import format_cell

# `value` mixes numbers and text. `numeric_value` has only the numbers, for typed formats.
ATTRIBUTE_COLUMNS: dict[str, type] = {**dict.fromkeys(ATTRIBUTE_NAMES, str), "numeric_value": float}
MAX_VALUE_DISTANCE = 200
_NO_ATTRIBUTES = [None] * len(ATTRIBUTE_COLUMNS)


def get_field_columns() -> dict[str, type]:
    """Return the name and type of each column that `flatten_fields` fills."""
    fields = {name: kind for name, kind in OPTIONAL_ENTITY_FIELDS.items() if name != "attributes"}
    return fields | {"explanation": str} | ATTRIBUTE_COLUMNS


def flatten_fields(entity: Entity) -> list[Any]:
    """Return the cells of `entity` for `get_field_columns`."""
    cells = [getattr(entity, name) for name in OPTIONAL_ENTITY_FIELDS if name != "attributes"]
    if entity.explanation is not None:
        cells = [json.dumps(x, ensure_ascii=False) if type(x) is dict else x for x in cells]
    if not entity.attributes:
        return cells + _NO_ATTRIBUTES
    attributes: dict[str, Any] = dict(entity.attributes)
    if (number := parse_number(attributes.get("value", ""))) is not None:
        attributes.update(value=number, numeric_value=float(number))
    return [*cells, *map(attributes.get, ATTRIBUTE_COLUMNS)]


def restore_fields(entity: Entity, cells: dict[str, Any], text: str) -> None:
    """Set the fields of `entity` from `cells`. A number gets back its spelling in `text`."""
    for name, cell in cells.items():
        if name == "explanation":
            with suppress(ValueError):  # An edited cell no longer explains the prediction.
                value = json.loads(cell)
                entity.explanation = value if is_valid_field_value(name, value) else None
        elif name not in ATTRIBUTE_COLUMNS:
            setattr(entity, name, cell)
    attributes = {name: format_cell(cells[name]) for name in ATTRIBUTE_NAMES if name in cells}
    if (number := parse_number(attributes.get("value", ""))) is not None:
        spellings = NUMBER.findall(text, entity.end, entity.end + MAX_VALUE_DISTANCE)
        matches = (spelling for spelling in spellings if parse_number(spelling) == number)
        attributes["value"] = next(matches, attributes["value"])
    entity.attributes = attributes or None
