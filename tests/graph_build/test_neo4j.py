"""Integration tests with a Neo4j server that they start on loopback."""

import logging
import os
import re
import runpy
import secrets
import socket
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from neo4j.exceptions import ClientError
from typer.testing import CliRunner

import graph_build
from graph_build import GraphError, connection, database, list_graph_terms
from graph_build.connection import CYPHER_DIRECTORY, connect
from graph_build.database import load_graph, query, read_graph
from graph_build.triples import build_term_triples, complete_triples
from kgner.cli import app
from kgner.errors import KgnerError
from kgner.knowledge.embedding import embed
from kgner.knowledge.importing import import_neo4j
from kgner.knowledge.vectors import GraphVectors

SERVER = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "neo4j_server.py"))
PASSWORD = secrets.token_hex(8)
TERMS = {
    "身体": ["膝关节", "骨骼", "髖", "肝"],
    "疾病": ["肝病", "癫痫", "痔疮"],
    "其他": ["吸", "'", '"', "\\", "$ids", "a'}) RETURN 1 //", "𬌗"],
}
TRIPLES = sorted(
    complete_triples(
        t for name, terms in TERMS.items() for term in terms for t in build_term_triples(term, name)
    )
)
needs_server = pytest.mark.neo4j
pytestmark = pytest.mark.xdist_group("neo4j")


@pytest.fixture(scope="module")
def uri():
    if missing := SERVER["find_missing_programs"]():
        stop = pytest.fail if os.environ.get("KGNER_REQUIRE_ALL") == "1" else pytest.skip
        stop(f"The Neo4j tests need Java 17 and Maven. Not found: {', '.join(missing)}")
    with SERVER["neo4j_server"](PASSWORD) as address:
        yield address


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", PASSWORD)
    monkeypatch.delenv("NEO4J_USERNAME", raising=False)
    monkeypatch.delenv("NEO4J_DATABASE", raising=False)


@pytest.fixture
def driver(uri, credentials):
    with connect(uri) as driver:
        driver.execute_query("MATCH (node) DETACH DELETE node")
        yield driver


def run_query(driver, text):
    return [record.values() for record in driver.execute_query(text).records]


def count_nodes_and_edges(driver):
    return [
        run_query(driver, f"MATCH {path} RETURN count(*)")[0][0] for path in ("(:Kgner)", "()-->()")
    ]


@needs_server
def test_load_is_idempotent_and_round_trips(driver):
    nodes = {node for head, _, tail in TRIPLES for node in (head, tail)}
    assert {relation for _, relation, _ in TRIPLES} == graph_build.RELATIONS.keys()
    for _ in range(2):
        load_graph(driver, TRIPLES)
        assert count_nodes_and_edges(driver) == [len(nodes), len(TRIPLES)]
        assert read_graph(driver) == TRIPLES


@needs_server
def test_interrupted_load_is_rejected_until_rerun(driver, monkeypatch):
    def raise_interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(database, "BATCH_SIZE", 20)
    with pytest.raises(KeyboardInterrupt):
        load_graph(driver, TRIPLES, raise_interrupt)
    with pytest.raises(GraphError, match="has not finished"):
        read_graph(driver)
    load_graph(driver, TRIPLES)
    assert read_graph(driver) == TRIPLES
    assert count_nodes_and_edges(driver)[1] == len(TRIPLES)


@needs_server
def test_nodes_with_other_labels_are_ignored(driver):
    driver.execute_query(
        "CREATE (:Character {id: 'character:膝'})-[:HAS_RADICAL]->(:Character {id: 'character:膝'})"
    )
    others = (
        "MATCH (n:Character) WHERE NOT n:Kgner "
        "RETURN labels(n), properties(n), size([(n)--(m) | m])"
    )
    before = run_query(driver, others)
    with pytest.raises(GraphError, match="no kgner graph"):
        read_graph(driver)
    load_graph(driver, TRIPLES)
    assert run_query(driver, others) == before
    driver.execute_query(
        "MATCH (a:Kgner {id: 'term:肝'}), (b:Character) WHERE NOT b:Kgner "
        "CREATE (a)-[:SEEN_IN]->(b)"
    )
    assert read_graph(driver) == TRIPLES


@needs_server
def test_any_relation_name_round_trips_as_text(driver):
    names = ["治疗", "has symptom", "a`b", "a\\u0060b", "%60", "5%", "`]->() //", "$ids", "`NAME`"]
    triples = sorted(complete_triples(("term:肝", name, "value:x") for name in names))
    load_graph(driver, triples)
    assert read_graph(driver) == triples
    assert run_query(driver, "MATCH (:Term)-[:治疗]->(tail:Value) RETURN tail.name") == [["x"]]


@needs_server
def test_reload_does_not_restore_deletions_unless_requested(driver):
    load_graph(driver, TRIPLES)
    driver.execute_query("MATCH (term:Term {name: '痔疮'}) DETACH DELETE term")
    driver.execute_query("MATCH (:Character {name: '膝'})-[link:HAS_POS]->() DELETE link")
    edited, added = read_graph(driver), ("term:肝病", "HAS_SITE", "term:肝")
    assert not any(head == "term:痔疮" for head, _, _ in edited)
    assert load_graph(driver, [*TRIPLES, added]) == 1
    assert read_graph(driver) == sorted([*edited, added])
    load_graph(driver, TRIPLES, restore_deleted=True)
    assert read_graph(driver) == sorted([*TRIPLES, added])
    driver.execute_query("MATCH (node:Kgner) DETACH DELETE node")
    assert load_graph(driver, TRIPLES) == len(TRIPLES)


@needs_server
def test_database_without_kind_labels_is_read_and_upgraded(driver):
    """Version 0.1 wrote only the label Kgner and the property id."""
    load_graph(driver, TRIPLES)
    driver.execute_query("MATCH (batch:KgnerLoadedBatch) DELETE batch")
    driver.execute_query("MATCH (node) REMOVE node.name, node:Term:Character:Radical")
    assert read_graph(driver) == TRIPLES
    load_graph(driver, TRIPLES)
    assert count_nodes_and_edges(driver)[1] == len(TRIPLES)
    radical = "MATCH (:Character {name: '膝'})-->(radical:Radical) RETURN radical.name"
    assert run_query(driver, radical) == [["月"]]


@needs_server
def test_import_reads_foreign_schema_and_changes_nothing(driver, uri):
    driver.execute_query(
        "CREATE (d:Disease {name: '肺炎', desc: '肺部感染。'})"
        "-[:has_symptom]->(:Symptom {name: '发热'}),"
        "(d)-[:seen_in]->(:Visit {number: 1}), (:Drug {名称: '青霉素'})"
    )
    dump = "MATCH (n) RETURN labels(n), properties(n), [(n)-[r]->() | type(r)]"
    before = run_query(driver, dump)
    imported = import_neo4j(uri)
    assert run_query(driver, dump) == before
    assert imported.count_relations() == {"IS_A": 3, "has_symptom": 1}
    assert ("term:肺炎", "has_symptom", "term:发热") in imported.triples
    assert ("青霉素", "Drug") in list_graph_terms(imported.triples)
    assert [len(cases) for cases in imported.diagnostics.values()] == [1, 1]
    assert list_graph_terms(import_neo4j(uri, ["Disease"]).triples) == [("肺炎", "Disease")]
    with pytest.raises(ClientError, match="read access"):
        connection.create_query_runner(driver, read_only=True)("CREATE ()", {})


@needs_server
def test_malformed_node_is_reported(driver):
    load_graph(driver, TRIPLES)
    driver.execute_query(
        "MATCH (a:Kgner {id: 'term:肝'}) CREATE (a)-[:IS_A]->(:Kgner {id: '器官'})"
    )
    with pytest.raises(GraphError, match=r"'term:肝'.*type:VALUE"):
        read_graph(driver)


@needs_server
def test_py2neo_graph_is_accepted_as_server(driver, uri):
    from py2neo import Graph

    graph = Graph(uri, auth=("neo4j", PASSWORD))
    load_graph(graph, TRIPLES)
    assert read_graph(graph) == read_graph(driver) == TRIPLES
    assert query(graph, "homophones", character="膝") == [["xī", ["吸"]]]


@needs_server
def test_every_cypher_file_runs(driver, monkeypatch):
    ran = set()
    monkeypatch.setattr(
        database, "load_statement", lambda n: ran.add(n) or connection.load_statement(n)
    )
    load_graph(driver, TRIPLES)
    assert query(driver, "homophones", character="膝") == [["xī", ["吸"]]]
    assert query(driver, "same_radical", character="膝")[0] == ["肝", 2]
    assert query(driver, "typical_radicals", type="疾病")[0] == ["疒", 1.0, round(3 / 14, 3)]
    assert query(driver, "terms_with_character", character="膝") == [["膝关节", ["身体"]]]
    assert query(driver, "phonetic_series", character="各") == [["骼", ["gé"]]]
    query(driver, "add_term", term="髌骨", type="身体")
    assert ("髌骨", "身体") in list_graph_terms(read_graph(driver))
    assert database.read_foreign_nodes(driver, ["name"]) == []
    assert ran == {file.stem for file in CYPHER_DIRECTORY.iterdir() if not file.match("patient_*")}


@needs_server
def test_commands_propagate_database_edits_to_vectors(driver, uri, tmp_path, monkeypatch, caplog):
    def run_command(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--neo4j", uri])
        assert result.exit_code == 0, result.exception
        return result.output

    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr("kgner.knowledge.graph.default_triples", lambda: TRIPLES)
    output = run_command("build-graph", "-o", tmp_path / "graph")
    output += run_command("embed", "--epochs", 1, "-o", tmp_path / "same")
    assert np.array_equal(
        GraphVectors.load(tmp_path / "same").vectors, embed(TRIPLES, epochs=1).vectors
    )

    query(driver, "add_term", term="髌骨", type="身体")
    driver.execute_query("CREATE (:Kgner {id: 'term:腘窝'})")
    driver.execute_query("MATCH (term:Kgner {id: 'term:痔疮'}) DETACH DELETE term")
    output += run_command("embed", "--epochs", 1, "-o", tmp_path / "edited")
    edited = GraphVectors.load(tmp_path / "edited")
    assert {("髌骨", "身体"), ("腘窝", None)} <= set(list_graph_terms(edited.triples))
    assert {"character:髌", "radical:穴"} <= set(edited.labels)
    assert "term:痔疮" not in edited.labels

    assert PASSWORD not in output + caplog.text
    assert not any(PASSWORD.encode() in file.read_bytes() for file in tmp_path.rglob("*.*"))


@needs_server
@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("NEO4J_PASSWORD", "not-the-password", "Set NEO4J_PASSWORD"),
        ("NEO4J_PASSWORD", "", "Set NEO4J_PASSWORD"),
        ("NEO4J_DATABASE", "absent", "absent"),
    ],
)
def test_invalid_settings_give_one_line_error(uri, tmp_path, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    monkeypatch.chdir(tmp_path)
    error = CliRunner().invoke(app, ["embed", "--neo4j", uri]).exception
    assert isinstance(error, KgnerError)
    assert re.fullmatch(f".*{message}.*", str(error))
    assert "not-the-password" not in str(error)


@pytest.mark.parametrize("listening", [False, True])
def test_unreachable_server_gives_one_line_error(monkeypatch, listening):
    monkeypatch.setattr(connection, "CONNECTION_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listening:
            reserved.listen()
        address = f"bolt://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(GraphError, match=r"^[^\n]*does not answer[^\n]*$"), connect(address):
            pass


@pytest.mark.parametrize(
    ("address", "message"),
    [("bolt://neo4j:secret@", "set NEO4J_PASSWORD"), ("ftp://", "not a Neo4j address")],
)
def test_invalid_uri_is_rejected(address, message):
    with pytest.raises(GraphError, match=message) as raised, connect(address):
        pass
    assert "secret" not in str(raised.value)


def test_string_is_rejected_as_server():
    with pytest.raises(TypeError, match=r"neo4j\.Driver or a py2neo\.Graph, not str"):
        read_graph("address")


def test_server_without_notification_filtering_is_accepted():
    """Simulate Neo4j 4.4 to 5.6 at the level of Bolt: negotiate 4.4, and accept every message."""

    def serve_bolt(listener):
        client, _ = listener.accept()
        with suppress(OSError), client, client.makefile("rb") as stream:
            stream.read(20)  # The magic number and four proposed versions.
            client.sendall(bytes([0, 0, 4, 4]))
            success = b"\xb1\x70\xa1\x86server\x8bNeo4j/4.4.0"
            while header := stream.read(2):
                if not stream.read(int.from_bytes(header)):  # An empty chunk ends a message.
                    client.sendall(len(success).to_bytes(2) + success + bytes(2))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_bolt, args=[listener], daemon=True).start()
        with connect(f"bolt://127.0.0.1:{listener.getsockname()[1]}") as driver:
            assert driver.get_server_info().protocol_version == (4, 4)


def test_cypher_files_use_no_subquery_expressions():
    """COUNT { } and EXISTS { } as expressions are syntax errors in Neo4j 4.4."""
    for file in CYPHER_DIRECTORY.iterdir():
        assert not re.search(r"(?i)(count|exists|collect) *\{", file.read_text(encoding="utf-8"))
