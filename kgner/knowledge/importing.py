"""Converting a user's term lists, tables of triples and Neo4j databases to graph triples."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from graph_build import RELATIONS, GraphError, Triple
from graph_build.relations import TypedRelation
from graph_build.triples import (
    MAX_RELATION_LENGTH,
    NODE_KINDS,
    build_term_triples,
    check_triple,
    get_node_kind,
    get_node_value,
)
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io import read_terms
from kgner.io.diagnostics import Diagnostics
from kgner.io.textfile import CHINESE
from kgner.io.triples import clean_text, read_term_relations, read_triples
from kgner.knowledge.graph import open_neo4j

MAX_CHINESE_TERM_LENGTH = 40
MAX_TERM_LENGTH = 100
MAX_VALUE_LENGTH = 1000  # Neo4j indexes a node's id, up to about 8 kB.
MAX_TYPE_COUNT = 100  # With more distinct tails, a relation such as is_a is a hierarchy of terms.
NAME_PROPERTIES = ("name", "名称", "title")

_TYPE_RELATION = re.compile(r"is_?a|(rdf:)?type|instance_?of|(实体)?类[型别]", re.IGNORECASE)
_NOT_A_TERM = re.compile(
    r"[。！？；]|，.*，|^(?=.{16}).*，|://"  # Sentences and addresses.
    r"|^[约<>≤≥]?[\d\W]+(个?[天日周月年岁元次克]|小时|m?[gl])?$"  # Numbers.
)


@dataclass
class ImportedGraph:
    """The distinct `triples` of one `source`, and the input that was skipped or reinterpreted."""

    source: str
    triples: list[Triple] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    def count_relations(self) -> Counter[str]:
        """Return the number of triples of each relation, except CONTAINS."""
        return Counter(relation for _, relation, _ in self.triples if relation != "CONTAINS")

    def count_types(self) -> Counter[str]:
        """Return the number of terms of each type."""
        return Counter(get_node_value(tail) for _, name, tail in self.triples if name == "IS_A")

    def count_nodes(self) -> Counter[str]:
        """Return the number of nodes of each kind."""
        return Counter(map(get_node_kind, {x for triple in self.triples for x in triple[::2]}))


def import_triples(path: PathLike, encoding: str | None = None) -> ImportedGraph:
    """Return the graph in the table of head, relation and tail at `path`."""
    graph = ImportedGraph(str(path))
    _add_relations(graph, read_triples(path, graph.diagnostics, encoding))
    return graph


def import_terms(path: PathLike, encoding: str | None = None) -> ImportedGraph:
    """Return the terms in the list at `path`, with each further column as a relation."""
    terms = read_terms(path, encoding)
    triples = [triple for term in terms for triple in build_term_triples(term.text, term.type)]
    graph = ImportedGraph(str(path), triples)
    for _ in (term for term in terms if not term.type):
        graph.diagnostics.add("Terms with no type (typed terms help more)", graph.source)
    texts = {term.text for term in terms}
    rows = [row for row in read_term_relations(path, encoding) if row.head in texts]
    # An attribute such as 温 would match inside countless words.
    values = {row.tail for row in rows if len(row.tail) == 1}
    _add_relations(graph, rows, dict.fromkeys(values, "value") | dict.fromkeys(texts, "term"))
    return graph


def import_neo4j(uri: str, labels: Collection[str] = ()) -> ImportedGraph:
    """Return the named nodes and relationships at `uri`, in a read-only transaction.

    A node's labels become its types. With `labels`, only nodes with one of them are read.
    """
    from graph_build.database import read_foreign_nodes

    with open_neo4j(uri) as driver:
        nodes = read_foreign_nodes(driver, NAME_PROPERTIES, labels)
    graph, rows = ImportedGraph(uri), []
    for raw_name, node_labels, keys, links in nodes:
        location = f"the label {':'.join(node_labels) or '(none)'}"
        if not (name := _clean_name(raw_name)):
            graph.diagnostics.add("Skipped nodes with no name, and their relationships", location)
            continue
        for key in sorted(set(keys) - set(NAME_PROPERTIES)):
            graph.diagnostics.add("Skipped node properties", location, key)
        for label in (node_labels or [""]) if is_term(name) else ():
            graph.triples += build_term_triples(name, label)
        rows += [
            TypedRelation(name, clean_text(relation) or "_", tail, "", "")
            for relation, raw_tail in links
            if (tail := _clean_name(raw_tail))
        ]
    _add_relations(graph, rows)
    if not graph.triples:
        raise KgnerError(
            f"{uri} has no nodes to import, which need one of the properties "
            f"{', '.join(NAME_PROPERTIES)}. To read a kgner graph, run: kgner embed --neo4j URI"
        )
    return graph


def is_term(text: str) -> bool:
    """Return whether `text` is a name, as opposed to a description, a number or an address."""
    max_length = MAX_CHINESE_TERM_LENGTH if CHINESE.search(text) else MAX_TERM_LENGTH
    return len(text) <= max_length and not _NOT_A_TERM.search(text)


def _add_relations(
    graph: ImportedGraph, rows: Iterable[TypedRelation], kinds: dict[str, str] | None = None
) -> None:
    """Add `rows` to `graph`. `kinds` overrides the node kind of the texts that it lists."""

    @cache
    def create_node(text: str) -> str:
        kind = (kinds or {}).get(text) or ("term" if is_term(text) else "value")
        return f"{kind}:{text}"

    pairs_by_relation: dict[str, list[tuple[str, str]]] = {}
    typed_nodes: dict[tuple[str, str], None] = {}
    for head, relation, tail, head_type, tail_type in rows:
        if max(len(head), len(tail)) > MAX_VALUE_LENGTH or len(relation) > MAX_RELATION_LENGTH:
            graph.diagnostics.add("Skipped triples with too long a cell", graph.source)
        elif ":" in head and _is_kgner_triple(head, relation, tail):
            graph.triples.append((head, relation, tail))
        else:
            pair = create_node(head), create_node(tail)
            pairs_by_relation.setdefault(relation, []).append(pair)
            typed_nodes[pair[0], head_type] = typed_nodes[pair[1], tail_type] = None
    for relation, pairs in pairs_by_relation.items():
        if _TYPE_RELATION.fullmatch(relation) and len({x for _, x in pairs}) <= MAX_TYPE_COUNT:
            typed_nodes.update({(head, get_node_value(tail)): None for head, tail in pairs})
            continue
        name = relation.lower() if relation in RELATIONS else relation
        if name != relation:
            graph.diagnostics.add("Reserved relation names put in lower case", graph.source, name)
        graph.triples += [(head, name, tail) for head, tail in pairs]
    graph.triples += [
        (node, "IS_A", f"type:{name}")
        for node, name in typed_nodes
        if name and get_node_kind(node) == "term"
    ]
    graph.triples = list(dict.fromkeys(graph.triples))


def _is_kgner_triple(head: str, relation: str, tail: str) -> bool:
    """Return whether the row is a valid line of a triples.tsv."""
    try:
        return get_node_kind(head) in NODE_KINDS and bool(check_triple(head, relation, tail))
    except GraphError:
        return False


def _clean_name(name: Any) -> str:
    return clean_text(name) if isinstance(name, str) else ""
