"""The featurizer interface: tables built once from the graph, and indexed for each text."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from graph_build import list_graph_terms
from graph_build.triples import get_node_value
from kgner.document import Term
from kgner.knowledge.vectors import GraphVectors
from kgner.text.matching import TermMatcher
from kgner.text.normalization import CharacterNormalizer, to_code_points
from kgner.text.vocabulary import Vocabulary

Arrays = dict[str, NDArray]
Form = Literal["dense", "ids", "sequence"]

UNTYPED, OTHER_TYPES = "", "<other>"
MAX_TYPE_COLUMNS = 64
MAX_FACTS_PER_TERM = 12


@dataclass
class FeaturizerResources:
    """The inputs for building featurizers. `get_vectors` is called only on demand."""

    get_triples: Callable[[], Sequence[tuple[str, str, str]]]
    get_vectors: Callable[[], GraphVectors]
    normalizer: CharacterNormalizer
    lexicon: Iterable[Term] = ()
    texts: Sequence[str] = ()  # the normalized training texts, for document frequencies
    shuffle_seed: int | None = None
    static_vectors: str | None = None  # The path of a word2vec file.

    @cached_property
    def triples(self) -> Sequence[tuple[str, str, str]]:
        return self.get_triples()

    @cached_property
    def characters(self) -> str:
        """The graph's characters that are unchanged by normalization."""
        nodes = {node for head, _, tail in self.triples for node in (head, tail)}
        values = sorted(node[10:] for node in nodes if node.startswith("character:"))
        forms = zip(values, self.normalizer.normalize_many(values), strict=True)
        return "".join(
            value for value, normalized in forms if len(value) == 1 and normalized == value
        )

    @cached_property
    def terms(self) -> list[str]:
        return sorted(self._types_by_term)

    @cached_property
    def term_type_names(self) -> list[str]:
        """The sorted column names of `term_types`, with the rarest merged into OTHER_TYPES."""
        counts = Counter(
            name for names in self._types_by_term.values() for name in names or [UNTYPED]
        )
        if len(counts) <= MAX_TYPE_COLUMNS:
            return sorted(counts) or [UNTYPED]
        by_frequency = sorted(counts, key=lambda name: (-counts[name], name))
        return [*sorted(by_frequency[: MAX_TYPE_COLUMNS - 1]), OTHER_TYPES]

    @cached_property
    def term_types(self) -> NDArray[np.bool_]:
        """The [terms, term_type_names] membership matrix."""
        columns = {name: column for column, name in enumerate(self.term_type_names)}
        table = np.zeros((len(self.terms), len(self.term_type_names)), dtype=bool)
        for row, term in enumerate(self.terms):
            for name in self._types_by_term[term] or [UNTYPED]:
                table[row, columns.get(name, -1)] = True
        return table[self.get_row_permutation(len(table))]

    @cached_property
    def preferred_names(self) -> dict[str, str]:
        """The graph's spelling of each normalized term that the graph spells differently."""
        spellings = {term.text for term in self._graph_terms}
        ordered = sorted(spellings, reverse=True)  # The first in code point order takes precedence.
        names = dict(
            zip(map(str.strip, self.normalizer.normalize_many(ordered)), ordered, strict=True)
        )
        return {term: names[term] for term in sorted(names.keys() - spellings) if term}

    @cached_property
    def term_facts(self) -> dict[str, list[str]]:
        """Each normalized term's first triples as text, those with the term as head first."""
        triples = [triple for triple in self.triples if triple[1] not in ("CONTAINS", "IS_A")]
        facts: dict[str, dict[str, None]] = defaultdict(dict)
        for column in (0, 2):
            selected = [triple for triple in triples if triple[column].startswith("term:")]
            forms = self.normalizer.normalize_many([triple[column][5:] for triple in selected])
            for form, (head, relation, tail) in zip(forms, selected, strict=True):
                if len(facts[form]) < MAX_FACTS_PER_TERM:
                    facts[form][f"{get_node_value(head)} {relation} {get_node_value(tail)}"] = None
        return {form: list(values) for form, values in facts.items()}

    @property
    def vectors_fingerprint(self) -> str:
        return self._vectors.compute_fingerprint()

    def get_node_vectors(self, labels: Sequence[str]) -> NDArray[np.float32]:
        """Return the vectors of `labels`, exact or normalized, with zeros for unknown labels."""
        graph = self._vectors
        rows = {
            label: row for row, label in enumerate(self.normalizer.normalize_many(graph.labels))
        }
        rows |= {label: row for row, label in enumerate(graph.labels)}
        return np.pad(graph.vectors, ((0, 1), (0, 0)))[[rows.get(label, -1) for label in labels]]

    def get_row_permutation(self, count: int) -> NDArray[np.int64]:
        """Return `count` row indices: the identity, or a permutation if `shuffle_seed` is set."""
        if self.shuffle_seed is None:
            return np.arange(count)
        return np.random.default_rng(self.shuffle_seed).permutation(count)

    @cached_property
    def _vectors(self) -> GraphVectors:
        return self.get_vectors()

    @cached_property
    def _graph_terms(self) -> list[Term]:
        return list(starmap(Term, list_graph_terms(self.triples)))

    @cached_property
    def _types_by_term(self) -> dict[str, set[str]]:
        terms = [*self._graph_terms, *self.lexicon]
        types: dict[str, set[str]] = defaultdict(set)
        for term, normalized in zip(
            terms, self.normalizer.normalize_many([t.text for t in terms]), strict=True
        ):
            if text := normalized.strip():
                types[text].update([term.type] if term.type else [])
        return types


class MatchedText:
    """Concatenated normalized windows, with cached lookups that featurizers share."""

    def __init__(self, text: str, vocabulary: Vocabulary, matcher: TermMatcher) -> None:
        self.text, self.codes = text, to_code_points(text)
        self._vocabulary, self._matcher = vocabulary, matcher

    @cached_property
    def characters(self) -> NDArray[np.int64]:
        return self._vocabulary.get_ids(self.codes)

    @cached_property
    def matches(self) -> NDArray[np.int64]:
        """Rows of (term, start, end)."""
        return self._matcher.find_words(self.text)


class KnowledgeFeaturizer:
    """Computes an array per position: `size` floats if dense, otherwise ids below `size`."""

    form: ClassVar[Form] = "dense"
    # The resources that it is built from, and whether it matches terms in a text.
    reads_vectors: ClassVar[bool] = False
    reads_terms: ClassVar[bool] = False
    matches_terms: ClassVar[bool] = False
    # Whether a study adds a shuffled control. `build` then applies `get_row_permutation`.
    needs_control: ClassVar[bool] = True

    def __init__(self, tables: Arrays) -> None:
        self.tables = tables

    @classmethod
    def build(cls, resources: FeaturizerResources) -> Arrays:
        raise NotImplementedError

    def index_terms(self, terms: Sequence[str], vocabulary: Vocabulary) -> None:
        """Build any index over the model's `terms`, which are stored once for all featurizers."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    def compute_features(self, matched_text: MatchedText) -> NDArray:
        raise NotImplementedError


def standardize_vectors(vectors: NDArray) -> NDArray[np.float16]:
    """Center `vectors` and scale them to a standard deviation of 0.5. Zero rows stay zero."""
    known = np.count_nonzero(vectors, axis=1) > 0
    if not known.any():
        return vectors.astype(np.float16)
    centered = (vectors - vectors[known].mean(axis=0)) * known[:, None]
    return (0.5 * centered / (centered[known].std() + 1e-9)).astype(np.float16)
