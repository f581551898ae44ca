"""The component contract, and the checks that enforce it."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Protocol

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document, Entity, is_valid_field_value
from kgner.errors import KgnerError

# The fields of `Document` that components assign. The others come from the input.
_ASSIGNED_DOCUMENT_FIELDS = {"entities", "sections"}


class Component(Protocol):
    """Assigns fields of a batch of documents, in place. It is thread-safe and never changes text.

    `requires` and `assigns` name fields of `Document` ("entities", "sections") or of `Entity`.
    """

    @property
    def requires(self) -> Sequence[str]: ...

    @property
    def assigns(self) -> Sequence[str]: ...

    def __call__(self, documents: Sequence[Document]) -> None: ...


class ValidatedComponent:
    """Runs a custom component, and enforces the invariants that the built-in ones keep."""

    def __init__(self, component: Component) -> None:
        self.name = getattr(component, "__name__", type(component).__name__)
        declarations = (getattr(component, name, None) for name in ("requires", "assigns"))
        if (
            isinstance(component, type)
            or not callable(component)
            or not all(isinstance(names, tuple | list | set) for names in declarations)
        ):
            raise KgnerError(
                f"Component {self.name} must be a callable instance whose `requires` and `assigns` "
                'are tuples of field names, such as ("entities",).'
            )
        self.requires, self.assigns = component.requires, component.assigns
        self._component = component

    def __call__(self, documents: Sequence[Document]) -> None:
        texts = [document.text for document in documents]
        self._component(tuple(documents))
        for document, text in zip(documents, texts, strict=True):
            if document.text != text:
                raise KgnerError(f"Component {self.name} changed `Document.text`.")
            for entity in document.entities:
                self._check_entity(entity, len(text))
                entity.text = text[entity.start : entity.end]
            document.entities = sorted(document.entities, key=attrgetter("span"))

    def _check_entity(self, entity: Entity, text_length: int) -> None:
        if not 0 <= entity.start < entity.end <= text_length:
            raise KgnerError(
                f"Component {self.name} produced the span {entity.start} to {entity.end} in a "
                f"text of {text_length} characters."
            )
        for name in OPTIONAL_ENTITY_FIELDS.keys() & self.assigns:
            value = getattr(entity, name)
            if value is not None and not is_valid_field_value(name, value):
                raise KgnerError(
                    f"Component {self.name} must assign `{name}` values of type "
                    f"{OPTIONAL_ENTITY_FIELDS[name].__name__}, got {type(value).__name__}."
                )


def check_component_order(components: Iterable[Component]) -> None:
    """Raise unless every field that a component requires is assigned by an earlier component."""
    document_fields = {field.name for field in fields(Document)}
    span_fields = {field.name for field in fields(Entity)} - OPTIONAL_ENTITY_FIELDS.keys()
    known = document_fields | span_fields | OPTIONAL_ENTITY_FIELDS.keys()
    available = document_fields - _ASSIGNED_DOCUMENT_FIELDS
    for component in components:
        name = getattr(component, "name", type(component).__name__)
        if unknown := sorted({*component.requires, *component.assigns} - known):
            raise KgnerError(
                f"Component {name} names {unknown[0]!r}, which is not a field of Document or "
                f"Entity. To add it, call kgner.register_entity_field({unknown[0]!r})."
            )
        if missing := sorted(set(component.requires) - available):
            raise KgnerError(
                f"Component {name} requires {missing[0]!r}, which no earlier component assigns. "
                "Reorder `components`, or enable the option that assigns it."
            )
        available.update(component.assigns, span_fields if "entities" in component.assigns else ())
