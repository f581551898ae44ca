"""Reading and writing a graph in a directory or a Neo4j server."""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

from graph_build import GraphError, Triple, default_triples
from graph_build.triples import build_term_triples, collect_terms, complete_triples
from graph_build.tsv import parse_triples, write_triples
from kgner.document import Term
from kgner.errors import KgnerError
from kgner.files import (
    MANIFEST,
    PathLike,
    read_manifest,
    write_directory_atomically,
    write_manifest,
)
from kgner.io.textfile import read_lines
from kgner.progress import ProgressCallback, ignore_progress

KIND, FORMAT = "graph", 2
TRIPLES = "triples.tsv"
# The terms that kgner wrote, and those deleted earlier. Format 1 lacks this file.
WRITTEN_TERMS = "written-terms.txt"
DEFAULT_DIRECTORY = Path("graph")
DEFAULT_VECTORS_DIRECTORY = Path("vectors")

logger = logging.getLogger("kgner")


def save_graph(
    triples: Sequence[Triple], directory: PathLike, deleted_terms: Collection[str] = ()
) -> Path | None:
    """Write `triples` to `directory`. Return the backup path if existing lines would be lost.

    `deleted_terms` are recorded, so that `find_deleted_terms` keeps returning them.
    """
    existing_path, backup_path = Path(directory) / TRIPLES, None
    with write_directory_atomically(directory, KIND) as temporary_directory:
        write_triples(triples, temporary_directory / TRIPLES)
        terms = "\n".join(sorted({*collect_terms(triples), *deleted_terms}))
        (temporary_directory / WRITTEN_TERMS).write_bytes(terms.encode())
        write_manifest(temporary_directory, KIND, FORMAT)
        if existing_path.is_file() and _read_line_set(existing_path) - _read_line_set(
            temporary_directory / TRIPLES
        ):
            names = (existing_path.with_stem(f"earlier-{number}") for number in count(1))
            backup_path = next(name for name in names if not name.exists())
            shutil.copy2(existing_path, temporary_directory / backup_path.name)
    return backup_path


def load_graph(directory: PathLike) -> list[Triple]:
    """Read the possibly edited graph in `directory`, linking new terms to their characters."""
    path = Path(directory) / TRIPLES
    if not path.is_file():
        raise KgnerError(
            f"{directory} is not a graph directory, which holds {TRIPLES}. "
            "Make one with: kgner build-graph"
        )
    written_size = 0
    if path.with_name(MANIFEST).exists():
        manifest = read_manifest(directory, KIND, FORMAT, editable=[TRIPLES, WRITTEN_TERMS])
        written_size = manifest["files"].get(TRIPLES, 0)
    # An edit removes whole lines, whereas a truncation almost always splits one.
    size = path.stat().st_size
    if size + 1 < written_size and not path.read_bytes().endswith((b"\n", b"\n\0", b"\r")):
        raise KgnerError(
            f"{path} is truncated: it has {size:,} of {written_size:,} bytes, and its last line is "
            "incomplete. Copy it again or, if you edited it, end it with a line break."
        )
    triples = _read_triples_file(path)
    if sum(len("\t".join(triple).encode()) + 1 for triple in triples) < written_size:
        logger.warning(
            f"{path} has {len(triples):,} triples, and is shorter than when kgner wrote it. "
            "Unless you deleted lines, it is truncated: copy it again."
        )
    return complete_triples(triples)


def select_graph(directory: PathLike | None = None, neo4j: str | None = None) -> list[Triple]:
    """Read the graph in `directory` or at the URI `neo4j`, else ./graph, else the shipped one."""
    if neo4j is not None:
        if directory:
            raise KgnerError("Give --graph or --neo4j, not both.")
        return load_from_neo4j(neo4j)
    if not directory and (DEFAULT_DIRECTORY / TRIPLES).is_file():
        logger.warning(f"Reading the graph in ./{DEFAULT_DIRECTORY}")
        directory = DEFAULT_DIRECTORY
    return load_graph(directory) if directory else default_triples()


def build_graph(
    terms: Sequence[Term] = (),
    base: PathLike | None = None,
    triples: Iterable[Triple] = (),
    *,
    include_shipped: bool = True,
    deleted_terms: Collection[str] = (),
) -> list[Triple]:
    """Return the graph in the directory `base`, or the shipped graph, plus `terms` and `triples`.

    Triples whose head or tail is one of `deleted_terms` are omitted.
    """
    existing = load_graph(base) if base else default_triples() if include_shipped else []
    added = (triple for term in terms for triple in build_term_triples(term.text, term.type))
    deleted = {f"term:{term}" for term in deleted_terms}
    kept = (
        x for x in chain(existing, added, triples) if x[0] not in deleted and x[2] not in deleted
    )
    return complete_triples(kept)


def find_deleted_terms(directory: PathLike) -> set[str]:
    """Return the terms that kgner wrote to the graph `directory` and that it no longer has."""
    # A missing or unreadable graph has no deletions to preserve.
    with suppress(OSError, ValueError, KgnerError):
        written = (Path(directory) / WRITTEN_TERMS).read_text(encoding="utf-8").splitlines()
        return set(written) - collect_terms(_read_triples_file(Path(directory) / TRIPLES))
    return set()


def warn_about_unused_graph(command: Literal["train", "match"]) -> None:
    """Log a warning if ./vectors or ./graph exists, for a `command` that was given neither."""
    has_graph = (DEFAULT_DIRECTORY / TRIPLES).is_file()
    has_vectors = (DEFAULT_VECTORS_DIRECTORY / TRIPLES).is_file()
    if not has_graph and not has_vectors:
        return
    if command == "match":
        directory = DEFAULT_DIRECTORY if has_graph else DEFAULT_VECTORS_DIRECTORY
        advice = f"add --graph {directory}"
    else:
        directory = DEFAULT_VECTORS_DIRECTORY if has_vectors else DEFAULT_DIRECTORY
        advice = "run `kgner embed`, then " * (not has_vectors) + "add --vectors vectors"
    logger.warning(f"Using the shipped graph, not ./{directory}. To use yours, {advice}.")


def save_to_neo4j(
    triples: Sequence[Triple],
    uri: str,
    progress: ProgressCallback = ignore_progress,
    restore_deleted: bool = False,
) -> int:
    """Add the `triples` that no earlier load added to the server at `uri`. Return their count."""
    from graph_build import database

    report_progress = partial(progress, "Loading triples into Neo4j")
    with open_neo4j(uri) as driver:
        return database.load_graph(
            driver, triples, report_progress, restore_deleted=restore_deleted
        )


def load_from_neo4j(uri: str) -> list[Triple]:
    from graph_build import database

    with open_neo4j(uri) as driver:
        return database.read_graph(driver)


@contextmanager
def open_neo4j(uri: str) -> Iterator[Any]:
    """Yield a driver for `uri`, and raise its errors as KgnerError."""
    from graph_build.connection import connect

    with _convert_graph_errors(), connect(uri) as driver:
        yield driver


def _read_triples_file(path: Path) -> list[Triple]:
    with _convert_graph_errors():
        return parse_triples((line for _, line in read_lines(path)), str(path))


def _read_line_set(path: Path) -> set[bytes]:
    return set(path.read_bytes().splitlines())


@contextmanager
def _convert_graph_errors() -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise KgnerError(str(error)) from None
