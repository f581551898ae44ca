"""The report on one character or term: its triples, its terms and its nearest neighbours."""

import logging
from pathlib import Path
from typing import TypedDict

from graph_build.relations import SYNONYM_OF
from graph_build.triples import RELATIONS, get_node_value
from kgner.files import MANIFEST, PathLike
from kgner.knowledge import neighbourhood
from kgner.knowledge.embedding import get_default_vectors_directory
from kgner.knowledge.facts import describe, find_node
from kgner.knowledge.graph import (
    DEFAULT_DIRECTORY,
    DEFAULT_VECTORS_DIRECTORY,
    TRIPLES,
    select_graph,
)
from kgner.knowledge.vectors import GraphVectors

MAX_PLOTTED_EDGES = 24
MAX_PLOTTED_TERMS = 4

logger = logging.getLogger("kgner")


class NodeReport(TypedDict):
    """A node's values by relation, the terms that contain it, and its neighbours by `measure`.

    `incoming` has the heads of the triples whose tail is the node, by relation.
    """

    text: str
    facts: dict[str, list[str]]
    incoming: dict[str, list[str]]
    terms: list[str]
    measure: str
    neighbours: dict[str, float]


def inspect_node(
    text: str,
    *,
    graph: PathLike | None = None,
    vectors: PathLike | None = None,
    neighbour_count: int = 10,
    plot: PathLike | None = None,
) -> NodeReport:
    """Report on `text` from the `graph` or `vectors` directory, and draw it in the file `plot`.

    With neither directory, use the newer of ./vectors and ./graph, or else the shipped graph.
    """
    vectors = vectors or (None if graph else _find_vectors_directory())
    embedding = GraphVectors.load(vectors) if vectors else None
    triples = embedding.triples if embedding and not graph else select_graph(graph)
    node, extra_triples = find_node(text.strip(), triples)
    if extra_triples:
        logger.warning(
            f"{get_node_value(node)} is not in this graph. "
            "Add it with: kgner build-graph --terms FILE"
        )
    triples = [*triples, *extra_triples]
    nearest = embedding.find_neighbours(node, neighbour_count) if embedding else []
    measure = "cosine" if nearest else "shared facts"
    nearest = nearest or neighbourhood.rank_by_shared_triples(node, triples, neighbour_count)
    terms = neighbourhood.find_terms_containing(node, triples)
    incoming: dict[str, list[str]] = {}
    term_node = f"term:{get_node_value(node)}"  # A character may also be a term.
    for head, relation, tail in triples:
        if tail == term_node and relation not in RELATIONS and relation != SYNONYM_OF:
            incoming.setdefault(relation, []).append(get_node_value(head))
    if plot:
        edges = [triple for triple in triples if triple[0] == node][:MAX_PLOTTED_EDGES]
        edges += [(term, "CONTAINS", node) for term in terms[:MAX_PLOTTED_TERMS]]
        edges += [(node, neighbourhood.NEAR, other) for other, _ in nearest]
        neighbourhood.plot_neighbourhood(node, edges, plot)
    return NodeReport(
        text=get_node_value(node),
        facts=describe(get_node_value(node), triples),
        incoming=incoming,
        terms=list(map(get_node_value, terms)),
        measure=measure,
        neighbours={get_node_value(other): round(score, 2) for other, score in nearest},
    )


def _find_vectors_directory() -> Path | None:
    """Return ./vectors unless ./graph is newer. With neither, return the cached vectors, if any."""
    candidates = DEFAULT_VECTORS_DIRECTORY / MANIFEST, DEFAULT_DIRECTORY / TRIPLES
    files = [file for file in candidates if file.is_file()]
    if not files:
        cached = get_default_vectors_directory()
        return cached if cached.is_dir() else None
    if max(files, key=lambda file: file.stat().st_mtime).parent != DEFAULT_VECTORS_DIRECTORY:
        return None
    logger.warning(f"Reading the vectors in ./{DEFAULT_VECTORS_DIRECTORY}")
    return DEFAULT_VECTORS_DIRECTORY
