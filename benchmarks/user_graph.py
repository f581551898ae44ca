"""A synthetic table of 300,000 triples, 30,000 terms and 20 relations, from import to a tagger.

Usage: python -m benchmarks.user_graph CORPUS   (needs Java 17 and Maven)
       python -m benchmarks.user_graph          (only the import, at 1 and 10 times that size)
"""

import os
import random
import secrets
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.graph_vectors import time_command
from benchmarks.machine import get_cpu_name
from graph_build.table import load_common_characters
from kgner.knowledge.graph import load_from_neo4j, load_graph, save_to_neo4j
from scripts.neo4j_server import QUICK_START, neo4j_server

TRIPLE_COUNT, TERM_COUNT, RELATION_COUNT = 300_000, 30_000, 20


def time_import(directory: Path, scale: int) -> None:
    """Write a random table of `scale` times the base size, and time its import."""
    generator = random.Random(0)
    characters = [key for key, row in load_common_characters().items() if row.standard][:3000]
    terms = [
        "".join(generator.choices(characters, k=generator.randint(3, 6)))
        for _ in range(scale * TERM_COUNT)
    ]
    with (directory / f"table-{scale}.csv").open("w", encoding="utf-8") as file:
        file.write("头实体,关系,尾实体\n")
        for _ in range(scale * TRIPLE_COUNT):
            head, tail = generator.choices(terms, k=2)
            file.write(f"{head},关系{generator.randrange(RELATION_COUNT)},{tail}\n")
    time_command(
        directory, "build-graph", "--triples", f"table-{scale}.csv", "-o", f"graph-{scale}"
    )


def time_neo4j_round_trip(graph_directory: Path) -> None:
    triples = load_graph(graph_directory)
    password = os.environ["NEO4J_PASSWORD"] = secrets.token_hex(8)
    with neo4j_server(password, (*QUICK_START, "-Xmx1g")) as uri:
        start = time.perf_counter()
        save_to_neo4j(triples, uri)
        loaded = time.perf_counter()
        print(f"Neo4j load of {len(triples):,} triples: {loaded - start:.0f} s", flush=True)
        is_equal = load_from_neo4j(uri) == sorted(triples)
        print(f"read back: {time.perf_counter() - loaded:.0f} s, equal: {is_equal}", flush=True)


def main() -> None:
    print(get_cpu_name())
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        time_import(directory, 1)
        if len(sys.argv) == 1:
            time_import(directory, 10)
            return
        time_neo4j_round_trip(directory / "graph-1")
        time_command(directory, "embed", "--graph", "graph-1", "--epochs", "1")
        options = ["--preset", "lite", "--epochs", "1", "--vectors", "vectors", "-o", "model"]
        time_command(directory, "train", str(Path(sys.argv[1]).resolve()), *options)


if __name__ == "__main__":
    main()
