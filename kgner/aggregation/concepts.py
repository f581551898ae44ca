"""The shipped graph's synonyms and broader terms, by normalized name."""

from collections import defaultdict
from functools import cache

from graph_build import load_shipped_terms
from graph_build.relations import KIND_OF, SYNONYM_OF, load_relation_term_types, load_relations
from kgner.components.attributes.kinds import EntityKind, classify_mention
from kgner.text.normalization import get_default_normalizer


class ConceptIndex:
    """A concept is a preferred name. `concepts` maps every normalized name to its concept."""

    def __init__(self) -> None:
        self._normalize = get_default_normalizer()
        self._types = load_relation_term_types()
        spellings = [*(term for term, _ in load_shipped_terms()), *self._types]
        self.concepts = dict(zip(self._normalize.normalize_many(spellings), spellings, strict=True))
        self._narrower: dict[str, list[str]] = defaultdict(list)
        for head, relation, tail in load_relations():
            if relation == SYNONYM_OF:
                self.concepts[self._normalize(head)] = tail
            elif relation == KIND_OF:
                self._narrower[tail].append(head)

    def get_concept(self, name: str) -> str:
        """Return the preferred name of `name`, or `name` itself if the graph lacks it."""
        return self.concepts.get(self._normalize(name), name)

    def get_kind(self, concept: str) -> EntityKind:
        if self._types.get(concept) == "药物":  # 胰岛素 is also a substance that is measured.
            return EntityKind.DRUG
        return classify_mention(self._normalize(concept), "")

    def find_equivalents(self, concept: str) -> set[str]:
        """Return `concept`, and for a blood cell both its bare name and its count."""
        cell = concept.removesuffix("计数")
        if f"{cell}计数" in self.concepts:
            return {self.get_concept(cell), self.get_concept(f"{cell}计数")}
        return {concept}

    def find_descendants(self, concept: str) -> set[str]:
        """Return the equivalents of `concept` and all their narrower concepts."""
        found = self.find_equivalents(concept)
        pending = list(found)
        while pending:
            children = set(self._narrower.get(pending.pop(), ())) - found
            found |= children
            pending += children
        return found


@cache
def load_concept_index() -> ConceptIndex:
    return ConceptIndex()
