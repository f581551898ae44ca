"""Loading the whole graph into a new Neo4j server, beside one py2neo `merge` for each triple.

Usage: python -m benchmarks.neo4j_load   (needs Java 17 and Maven)
"""

import os
import random
import secrets
import time
from collections.abc import Callable

from py2neo import Graph, Node, Relationship

from benchmarks.machine import get_cpu_name
from graph_build import Triple, default_triples
from graph_build.connection import connect
from graph_build.database import load_graph, read_graph
from scripts.neo4j_server import neo4j_server

JVM = ("-Xmx1g", "-XX:+UseG1GC")  # as in compose.yaml
WARM_UP, SAMPLE = 200, 1_000


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def merge_triples_individually(graph: Graph, triples: list[Triple]) -> None:
    for head, relation, tail in triples:
        link = Relationship(Node("Baseline", id=head), relation, Node("Baseline", id=tail))
        graph.merge(link, "Baseline", "id")


def main() -> None:
    triples = default_triples()
    password = os.environ["NEO4J_PASSWORD"] = secrets.token_hex(8)
    print(f"{get_cpu_name()}; {len(triples):,} triples")
    with neo4j_server(password, JVM) as uri, connect(uri) as driver:
        first = measure_seconds(lambda: load_graph(driver, triples))
        print(f"first load: {first:.1f} s, {len(triples) / first:,.0f} triples a second")
        print(f"second load: {measure_seconds(lambda: load_graph(driver, triples)):.1f} s")
        loaded: list[Triple] = []
        print(f"reading back: {measure_seconds(lambda: loaded.extend(read_graph(driver))):.1f} s")
        print(f"the same triples: {loaded == sorted(triples)}")

        # The baseline gets a warm server and the same index.
        graph = Graph(uri, auth=("neo4j", password))
        graph.run("CREATE CONSTRAINT FOR (node:Baseline) REQUIRE node.id IS UNIQUE")
        sample = random.Random(0).sample(triples, WARM_UP + SAMPLE)
        merge_triples_individually(graph, sample[:WARM_UP])
        rate = SAMPLE / measure_seconds(lambda: merge_triples_individually(graph, sample[WARM_UP:]))
        print(f"py2neo merge, on {SAMPLE:,} of them: {rate:,.0f} triples a second")
        print(f"the first load is {len(triples) / first / rate:.0f} times faster a triple")


if __name__ == "__main__":
    main()
