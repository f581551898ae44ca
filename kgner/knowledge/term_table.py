"""Exporting a graph's terms as a dictionary file."""

import csv
import hashlib
import io
from collections.abc import Collection
from pathlib import Path

from graph_build import list_graph_terms, load_shipped_terms
from kgner.errors import KgnerError
from kgner.files import PathLike, get_cache_directory, write_file_atomically
from kgner.files.manifest import parse_manifest
from kgner.knowledge.graph import load_graph


def export_term_table(directory: PathLike, safe_shipped_terms: Collection[str]) -> Path:
    """Return a cached TSV file of the terms in a graph or vectors `directory`, one type each.

    Shipped terms outside `safe_shipped_terms` are omitted. The file is named by its content.
    """
    if parse_manifest(Path(directory)).get("kind") == "vectors":
        from kgner.knowledge.vectors import GraphVectors

        triples = GraphVectors.load(directory).triples
    else:
        triples = load_graph(directory)
    shipped = set(load_shipped_terms())
    types: dict[str, str | None] = {}
    # The user's type of a term takes precedence over a shipped one.
    for row in sorted(list_graph_terms(triples), key=shipped.__contains__):
        if row not in shipped or row[0] in safe_shipped_terms:
            types.setdefault(*row)
    if not types:
        raise KgnerError(f"The graph in {directory} has no terms to match.")
    table = io.StringIO()
    csv.writer(table, delimiter="\t").writerows([("term", "type"), *types.items()])
    content = table.getvalue().encode()
    path = get_cache_directory() / f"terms-{hashlib.sha256(content).hexdigest()[:16]}.tsv"
    if not path.is_file():
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return path
