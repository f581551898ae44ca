"""Character facts and terms as a graph, in files or Neo4j."""

from graph_build.errors import GraphError
from graph_build.table import load_shipped_terms, load_simplified_forms
from graph_build.triples import (
    RELATIONS,
    Triple,
    default_triples,
    list_graph_terms,
    to_networkx,
)

__all__ = [
    "RELATIONS",
    "GraphError",
    "Triple",
    "default_triples",
    "list_graph_terms",
    "load_shipped_terms",
    "load_simplified_forms",
    "to_networkx",
]
