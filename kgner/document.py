"""Documents, entities and sections. This is the only module that lists their fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self, get_args, get_origin

from kgner.errors import KgnerError

Span = tuple[int, int, str]
# The keys of `Entity.attributes`, in output order.
ATTRIBUTE_NAMES = (
    *("value", "unit", "abnormal_flag", "dose", "frequency", "route"),
    *("site", "size", "stage", "duration", "date"),
)


@dataclass(slots=True)
class Entity:
    """A mention. Offsets count code points, and `end` is exclusive.

    A field of type `X | None` that is added here appears in every output format.
    """

    start: int
    end: int
    label: str
    text: str = ""
    score: float | None = None
    assertion: str | None = None
    cue: str | None = None  # The text that decided `assertion`.
    historical: bool | None = None
    code: str | None = None
    term: str | None = None
    similarity: float | None = None  # The score of `code`; 1.0 only if `text` equals `term`.
    candidates: str | None = None  # The linker's other codes, with their names and scores.
    experiencer: str | None = None
    section: str | None = None
    attributes: dict[str, str] | None = None
    explanation: dict[str, str] | None = None  # What the model's knowledge contributed.
    # The values of the fields from `register_entity_field`.
    extensions: Mapping[str, Any] | None = field(default=None, repr=False, kw_only=True)

    def __hash__(self) -> int:
        return hash(self.span)

    @property
    def span(self) -> Span:
        """The (start, end, label) that strict scoring compares."""
        return self.start, self.end, self.label

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, which omits fields without a value."""
        record: dict[str, Any] = {"start": self.start, "end": self.end, "label": self.label}
        if self.text:
            record["text"] = self.text
        for name in OPTIONAL_ENTITY_FIELDS:
            if (value := getattr(self, name)) is not None:
                record[name] = value
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. The values are not validated."""
        entity = cls(record["start"], record["end"], record["label"])
        for name, value in record.items():
            setattr(entity, name, value)
        return entity


# The name and type of each optional entity field, built-in or registered, in output order.
OPTIONAL_ENTITY_FIELDS: dict[str, type] = {
    entry.name: get_origin(get_args(entry.type)[0]) or get_args(entry.type)[0]
    for entry in fields(Entity)
    if entry.default is None and entry.name != "extensions"
}


def register_entity_field(name: str, value_type: type = str) -> None:
    """Add an optional attribute of type str, int, float or bool to `Entity` and every output."""
    if OPTIONAL_ENTITY_FIELDS.get(name) is value_type:
        return
    if hasattr(Entity, name) or not name.isidentifier():
        raise KgnerError(f"`name` must be an identifier that Entity does not use, got {name!r}.")
    if value_type not in (str, int, float, bool):
        raise KgnerError(f"`value_type` must be str, int, float or bool, got {value_type!r}.")

    def get_value(entity: Entity) -> Any:
        return entity.extensions.get(name) if entity.extensions else None

    def set_value(entity: Entity, value: Any) -> None:
        # A new dict, because shallow copies of the entity share the old one.
        values = {**(entity.extensions or {}), name: value}
        entity.extensions = {key: x for key, x in values.items() if x is not None} or None

    setattr(Entity, name, property(get_value, set_value))
    OPTIONAL_ENTITY_FIELDS[name] = value_type


def is_valid_field_value(name: str, value: Any) -> bool:
    """Return whether `value` has the type of the optional entity field `name`."""
    expected = OPTIONAL_ENTITY_FIELDS[name]
    if expected is dict:
        return type(value) is dict and all(type(item) is str for item in value.values())
    return type(value) is expected or (expected is float and type(value) is int)


class Section(NamedTuple):
    """A part of a note from its heading to the next heading, under its standard name."""

    start: int
    end: int
    name: str


@dataclass(slots=True)
class Document:
    """A text and its annotations. `columns` holds the record's other fields, unchanged."""

    text: str
    entities: list[Entity] = field(default_factory=list)
    id: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    # The file and record that it was read from, for messages.
    source_location: str = field(default="", compare=False)
    sections: list[Section] = field(default_factory=list)
    # The column that holds `text`, if several columns of one row are tagged.
    column: str | None = None
    # True if a pipeline produced the entities and no person has accepted them.
    predicted: bool = False


def check_gold(documents: Iterable[Document]) -> None:
    """Raise if a document that is used as gold data holds unreviewed predictions."""
    for number, document in enumerate(documents, 1):
        if document.predicted:
            raise KgnerError(
                f"{document.source_location or f'Document {number}'}: its entities are kgner's "
                "predictions. To use them as labels, accept them: kgner convert FILE "
                "--accept-predictions -o LABELLED.jsonl, or set `Document.predicted` to False."
            )


class Term(NamedTuple):
    """A row of a term list."""

    text: str
    type: str | None = None
    code: str | None = None
