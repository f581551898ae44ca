"""Loading the graph into Neo4j, querying it, and reading it back.

`server` is a `neo4j.Driver`, such as `connect(uri)` gives, or a `py2neo.Graph`.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from itertools import groupby, islice
from operator import itemgetter
from typing import Any
from urllib.parse import quote, unquote

from graph_build.connection import create_query_runner, load_statement
from graph_build.errors import GraphError
from graph_build.triples import (
    NODE_KINDS,
    Triple,
    check_triple,
    complete_triples,
    get_node_kind,
    get_node_value,
)

BATCH_SIZE = 10_000
# Only a backtick or a Unicode escape can end a quoted Cypher name, so both are percent-encoded.
_UNSAFE_IN_NAME = re.compile(r"[`\\\0]|%(?=[0-9A-Fa-f]{2})")


def query(server: Any, name: str, /, **parameters: Any) -> list[list[Any]]:
    """Run cypher/NAME.cypher and return its rows."""
    return create_query_runner(server)(load_statement(name), parameters)


def load_graph(
    server: Any,
    triples: Iterable[Triple],
    progress: Callable[[int, int], None] | None = None,
    *,
    restore_deleted: bool = False,
) -> int:
    """Add the `triples` that no earlier load added, and return their count.

    With `restore_deleted`, add every missing triple. `progress` receives (loaded_count, total).
    """
    digests = {check_triple(*triple): _compute_digest(triple) for triple in triples}
    query(server, "create_constraint")
    query(server, "start_load")
    query(server, "delete_batches", force=restore_deleted)
    loaded = {digest for [batch] in query(server, "read_batches") for digest in batch}
    # Sorting by head within a relation minimizes the number of distinct nodes in each batch.
    pending = sorted((x for x in digests if digests[x] not in loaded), key=itemgetter(1, 0, 2))
    loaded_count = 0
    for relation, group in groupby(pending, itemgetter(1)):
        while batch := list(islice(group, BATCH_SIZE)):
            heads, _, tails = zip(*batch, strict=True)
            node_indices = {node: index for index, node in enumerate(sorted({*heads, *tails}))}
            _query_with_name(
                server,
                "merge_triples",
                relation,
                ids=list(node_indices),
                heads=[node_indices[head] for head in heads],
                tails=[node_indices[tail] for tail in tails],
            )
            query(server, "record_batch", digests=[digests[triple] for triple in batch])
            loaded_count += len(batch)
            if progress:
                progress(loaded_count, len(pending))
    for kind in sorted(NODE_KINDS):
        _label_nodes(server, kind)
    query(server, "finish_load")
    return loaded_count


def read_graph(server: Any) -> list[Triple]:
    """Return the sorted triples in the database, linking new terms to their characters."""
    if query(server, "count_unfinished_loads") != [[0]]:
        raise GraphError(
            "A load into this Neo4j database has not finished. "
            "If it was interrupted, run it again: kgner build-graph --neo4j URI"
        )
    triples, terms = [], []
    for head, links in query(server, "read_triples"):
        try:
            triples += [check_triple(str(head), unquote(name), str(tail)) for name, tail in links]
        except GraphError as error:
            raise GraphError(f"In Neo4j, at the node with id {head!r}: {error}") from None
        if get_node_kind(str(head)) == "term":
            terms.append(get_node_value(head))
    if not triples:
        raise GraphError(
            "This Neo4j database has no kgner graph. Load it with: kgner build-graph --neo4j URI"
        )
    return sorted(complete_triples(triples, terms))


def read_foreign_nodes(
    server: Any, name_properties: Iterable[str], labels: Collection[str] = ()
) -> list[list[Any]]:
    """Return [name, labels, property keys, [[relation, tail name]]] for each non-kgner node.

    With `labels`, only nodes that have one of them are read. The transaction is read-only.
    """
    parameters = {"keys": list(name_properties), "labels": list(labels)}
    run_query = create_query_runner(server, read_only=True)
    return run_query(load_statement("read_foreign_nodes"), parameters)


def _label_nodes(server: Any, kind: str) -> None:
    """Set the label and `name` of the nodes of `kind` that lack them, in batches."""
    parameters = {"prefix": f"{kind}:", "limit": BATCH_SIZE}
    while _query_with_name(server, "label_nodes", kind.title(), **parameters) == [[BATCH_SIZE]]:
        pass


def _query_with_name(server: Any, statement: str, name: str, **parameters: Any) -> list[list[Any]]:
    """Run the Cypher file `statement` with the escaped `name` in place of `NAME`."""
    escaped = _UNSAFE_IN_NAME.sub(lambda match: quote(match[0]), name)
    text = load_statement(statement).replace("`NAME`", f"`{escaped}`")
    return create_query_runner(server)(text, parameters)


def _compute_digest(triple: Triple) -> int:
    """Return a signed 64-bit hash of `triple`, which fits a Neo4j integer."""
    digest = hashlib.blake2b("\t".join(triple).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
