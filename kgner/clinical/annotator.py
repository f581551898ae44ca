"""The rule-based components, applied to one text and its entities."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

from kgner.components.base import Component
from kgner.components.rule_based import build_rule_components
from kgner.document import Document, Entity, Term
from kgner.files import PathLike
from kgner.io.code_lists import is_classification


class Annotator:
    """Applies the dictionary, linker and assertions to a text's entities. Thread-safe.

    `rules` are files of additional cues and headings. Any such file enables assertions.
    """

    def __init__(
        self,
        dictionary: Iterable[Term] = (),
        blocklist: Iterable[str] = (),
        assertions: bool = False,
        rules: Iterable[PathLike] = (),
    ) -> None:
        terms = list(dictionary)
        terms, code_list = ([], terms) if is_classification(terms) else (terms, [])
        self._build_components = partial(
            build_rule_components, terms, [*blocklist], assertions, [*rules], code_list=code_list
        )
        self._components = self._build_components()
        self._has_code_list = bool(code_list)

    @cached_property
    def _components_without_model(self) -> list[Component]:
        return self._build_components(has_model=False) if self._has_code_list else self._components

    def __call__(self, text: str, entities: Iterable[Entity] | None = None) -> list[Entity]:
        """Return annotated copies of `entities` and the dictionary's matches, sorted by span.

        The names of a code list are matched only if `entities` is None.
        """
        components = self._components_without_model if entities is None else self._components
        copies = {e.span: replace(e, text=text[e.start : e.end]) for e in entities or ()}
        document = Document(text, [copies[span] for span in sorted(copies)])
        for component in components:
            component([document])
        return document.entities
