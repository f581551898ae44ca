"""Dictionary terms, their codes and the blocklist."""

from collections.abc import Iterable, Sequence

from kgner.components.terms.dictionary import Dictionary
from kgner.document import Document, Term
from kgner.text.normalization import get_default_normalizer


class TermComponent:
    """Adds the matches of `dictionary`, and removes the mentions in `blocklist`."""

    requires = ()
    assigns = ("entities", "code", "term", "similarity")

    def __init__(self, dictionary: Iterable[Term] = (), blocklist: Iterable[str] = ()) -> None:
        normalize = get_default_normalizer()
        self._blocked = frozenset(normalize(mention).strip() for mention in blocklist)
        self._terms = list(dictionary)
        self._dictionary = Dictionary(self._terms, self._blocked) if self._terms else None

    def __reduce__(self) -> tuple[type, tuple[list[Term], frozenset[str]]]:
        return TermComponent, (self._terms, self._blocked)

    def __call__(self, documents: Sequence[Document]) -> None:
        for document in documents:
            text, normalized = document.text, get_default_normalizer()(document.text)
            entities = [
                entity
                for entity in document.entities
                if normalized[entity.start : entity.end] not in self._blocked
            ]
            if self._dictionary:
                entities = self._dictionary.merge_entities(text, normalized, entities)
            document.entities = entities
