"""The graph as (head, relation, tail) triples, with nodes written `kind:value`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from graph_build.errors import GraphError
from graph_build.relations import load_relations
from graph_build.table import Character, find_character, load_common_characters, load_shipped_terms

if TYPE_CHECKING:
    import networkx

Triple = tuple[str, str, str]
# A term and its type, which may be None. Anything after them, such as a code, is not graph data.
TermRow = tuple[str, str | None] | tuple[str, str | None, str | None]

# The head and tail kinds of the reserved relations. Any other relation may link any two nodes.
RELATIONS = {
    "HAS_PINYIN": ("character", "pinyin"),
    "REPRESENTS": ("pinyin", "character"),
    "HAS_RADICAL": ("character", "radical"),
    "HAS_STRUCTURE": ("character", "structure"),
    "HAS_STROKES": ("character", "strokes"),
    "HAS_POS": ("character", "pos"),
    "HAS_MORPHOLOGY": ("character", "morphology"),
    "HAS_COMPONENT": ("character", "character"),
    "VARIANT_OF": ("character", "character"),
    "CONTAINS": ("term", "character"),
    "IS_A": ("term", "type"),
}
# A `value` is a tail that is not a term, such as a description or a number.
NODE_KINDS = frozenset({"value", *(kind for kinds in RELATIONS.values() for kind in kinds)})
MAX_RELATION_LENGTH = 200


def get_node_kind(node: str) -> str:
    return node.partition(":")[0]


def get_node_value(node: str) -> str:
    return node.partition(":")[2]


def check_triple(head: str, relation: str, tail: str) -> Triple:
    """Return the triple, or raise GraphError if `relation`, `head` or `tail` is malformed."""
    if not 0 < len(relation) <= MAX_RELATION_LENGTH or relation != _to_single_line(relation):
        raise GraphError(
            f"A relation's name is one line of 1 to {MAX_RELATION_LENGTH} characters, "
            f"not {relation[:40]!r}."
        )
    for node, expected_kind in zip((head, tail), RELATIONS.get(relation, ("", "")), strict=True):
        kind, _, value = node.partition(":")
        is_valid_kind = kind == expected_kind if expected_kind else kind in NODE_KINDS
        if not is_valid_kind or not value or value != _to_single_line(value):
            raise GraphError(
                f"{relation} needs a node written {expected_kind or 'term'}:VALUE on one line, "
                f"with no space around the value, not {node[:40]!r}."
            )
        if kind == "character" and len(value) != 1:
            raise GraphError(f"{node[:40]!r} is not one character. Write a word as term:WORD.")
    return head, relation, tail


def default_triples(extra_terms: Iterable[TermRow] = ()) -> list[Triple]:
    """Return the distinct triples of the shipped graph, plus those of `extra_terms`."""
    triples = [
        triple
        for row in load_common_characters().values()
        for triple in build_character_triples(row)
    ]
    for term, term_type, *_ in [*load_shipped_terms(), *extra_terms]:
        triples += build_term_triples(term, term_type)
    triples += build_relation_triples()
    return list(dict.fromkeys(triples + _build_missing_triples(triples)))


def complete_triples(triples: Iterable[Triple], terms: Iterable[str] = ()) -> list[Triple]:
    """Return `triples` plus the missing CONTAINS triples and the new characters' triples.

    `terms` lists additional terms that may occur in no triple.
    """
    triples = list(triples)
    linked = {get_node_value(head) for head, relation, _ in triples if relation == "CONTAINS"}
    for term in sorted({*collect_terms(triples), *terms} - linked):
        triples += build_term_triples(term)
    return list(dict.fromkeys(triples + _build_missing_triples(triples)))


def build_character_triples(row: Character) -> Iterator[Triple]:
    node = f"character:{row.character}"
    cells = {
        "HAS_PINYIN": row.pinyin,
        "HAS_RADICAL": row.radical,
        "HAS_STRUCTURE": row.structure,
        "HAS_STROKES": row.strokes,
        "HAS_POS": row.pos,
        "HAS_MORPHOLOGY": row.morphology,
        "HAS_COMPONENT": row.components,
        "VARIANT_OF": row.simplified,
    }
    for relation, cell in cells.items():
        for value in cell.split():
            yield node, relation, f"{RELATIONS[relation][1]}:{value}"
    for reading in row.pinyin.split():
        yield f"pinyin:{reading}", "REPRESENTS", node


def build_relation_triples() -> list[Triple]:
    """Return the shipped, model-labelled relations between medical terms."""
    return [(f"term:{head}", name, f"term:{tail}") for head, name, tail in load_relations()]


def build_term_triples(term: str, term_type: str | None = None) -> list[Triple]:
    term, term_type = _to_single_line(term), _to_single_line(term_type or "")
    typed = [(f"term:{term}", "IS_A", f"type:{term_type}")] if term and term_type else []
    return _build_contains_triples(term) + typed


def collect_terms(triples: Iterable[Triple]) -> set[str]:
    """Return the text of every term that is a head or a tail in `triples`."""
    nodes = {node for head, _, tail in triples for node in (head, tail)}
    return {get_node_value(node) for node in nodes if node.startswith("term:")}


def list_graph_terms(triples: Iterable[Triple]) -> list[tuple[str, str | None]]:
    """Return a (term, type) pair for each type of each head or tail term, or (term, None)."""
    types: dict[str, list[str | None]] = {}
    for head, relation, tail in triples:
        if head.startswith("term:"):
            known = types.setdefault(get_node_value(head), [])
            if relation == "IS_A":
                known.append(get_node_value(tail))
        if tail.startswith("term:"):
            types.setdefault(get_node_value(tail), [])
    return [(term, term_type) for term, known in types.items() for term_type in known or [None]]


def to_networkx(triples: Iterable[Triple]) -> "networkx.MultiDiGraph":
    """Return `triples` as a multigraph whose edge keys are the relations."""
    import networkx

    graph = networkx.MultiDiGraph()
    for head, relation, tail in triples:
        graph.add_edge(head, tail, key=relation)
    return graph


def _build_contains_triples(term: str) -> list[Triple]:
    characters = dict.fromkeys("".join(term.split()))
    return [(f"term:{term}", "CONTAINS", f"character:{character}") for character in characters]


def _build_missing_triples(triples: list[Triple]) -> list[Triple]:
    """Return the triples of undescribed characters in terms, and recursively of their parts."""
    described = {head for head, _, _ in triples}
    pending = sorted({tail for _, relation, tail in triples if relation == "CONTAINS"} - described)
    facts: list[Triple] = []
    for node in pending:
        if node not in described and (row := find_character(get_node_value(node))):
            described.add(node)
            facts += build_character_triples(row)
            pending += [f"character:{other}" for other in row.list_related()]
    return facts


def _to_single_line(text: str) -> str:
    return " ".join(text.replace("\t", " ").splitlines()).strip()
