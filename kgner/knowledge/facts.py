"""Looking up the triples of one character or term."""

from collections.abc import Iterable
from functools import cache

from graph_build import RELATIONS, Triple, load_shipped_terms
from graph_build.relations import SYNONYM_OF
from graph_build.table import find_character
from graph_build.triples import (
    build_character_triples,
    build_relation_triples,
    build_term_triples,
    get_node_kind,
    get_node_value,
)
from kgner.errors import KgnerError
from kgner.text.normalization import get_default_normalizer

MAX_TERM_LENGTH = 60
HAS_SYNONYM = "HAS_SYNONYM"  # The inverse of SYNONYM_OF, which is not stored.


def describe(text: str, triples: Iterable[Triple] | None = None) -> dict[str, list[str]]:
    """Return the values of each relation for `text`, such as {"HAS_RADICAL": ["月"]}, or {}.

    Without `triples`, use the shipped data and match terms after normalization. A single character
    may also be a typed term.
    """
    if triples is None:
        text = text.strip()
        if not _build_shipped_triples(text):
            text = _index_terms_by_normalized_form().get(get_default_normalizer()(text), text)
        triples = _build_shipped_triples(text)
    nodes = (f"character:{text}", f"term:{text}")
    facts: dict[str, list[str]] = {relation: [] for relation in RELATIONS}
    for head, relation, tail in triples:
        if head in nodes and tail not in nodes:
            facts.setdefault(relation, []).append(get_node_value(tail))
        elif relation == SYNONYM_OF and tail in nodes:
            facts.setdefault(HAS_SYNONYM, []).append(get_node_value(head))
    facts["CONTAINS"].sort(key=text.find)
    return {relation: values for relation, values in facts.items() if values}


def find_node(text: str, triples: Iterable[Triple]) -> tuple[str, list[Triple]]:
    """Return the node for `text`, matched after normalization if necessary, and extra triples.

    The extra triples describe a node that is absent from `triples`, and are otherwise empty.
    """
    heads = dict.fromkeys(head for head, _, _ in triples)
    for node in (f"character:{text}", f"term:{text}"):
        if node in heads:
            return node, []
    if len(text) == 1 and (row := find_character(text)):
        return f"character:{text}", list(build_character_triples(row))
    normalize = get_default_normalizer()
    normalized = normalize(text)
    for node in heads:
        if (
            get_node_kind(node) in ("character", "term")
            and normalize(get_node_value(node)) == normalized
        ):
            return node, []
    if len(text) > MAX_TERM_LENGTH or not any(map(find_character, text)):
        raise KgnerError(
            f"The graph has nothing on {text[:MAX_TERM_LENGTH]!r}. "
            f"Give one Chinese character, or a term of up to {MAX_TERM_LENGTH} characters."
        )
    unlisted = build_term_triples(text)
    return unlisted[0][0], unlisted


def _build_shipped_triples(text: str) -> list[Triple]:
    row = find_character(text) if len(text) == 1 else None
    triples = list(build_character_triples(row)) if row else []
    for term_type in _load_types_by_term().get(text, []):
        triples += build_term_triples(text, term_type)
    return list(dict.fromkeys(triples + _index_relations_by_node().get(f"term:{text}", [])))


@cache
def _index_relations_by_node() -> dict[str, list[Triple]]:
    triples_by_node: dict[str, list[Triple]] = {}
    for triple in build_relation_triples():
        for node in triple[::2]:
            triples_by_node.setdefault(node, []).append(triple)
    return triples_by_node


@cache
def _load_types_by_term() -> dict[str, list[str]]:
    types: dict[str, list[str]] = {}
    for term, term_type in load_shipped_terms():
        types.setdefault(term, []).append(term_type)
    return types


@cache
def _index_terms_by_normalized_form() -> dict[str, str]:
    return {get_default_normalizer()(term): term for term in reversed(_load_types_by_term())}
