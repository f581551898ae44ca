"""Integration tests with a Neo4j server that they start on loopback."""

import os
import runpy
import secrets
from pathlib import Path

import pytest
from typer.testing import CliRunner

import kgner
from graph_build.connection import connect
from graph_build.database import load_graph, query, read_graph
from graph_build.relations import load_relations
from kgner.cli import app

ROOT = Path(__file__).parents[2]
SERVER = runpy.run_path(str(ROOT / "scripts" / "neo4j_server.py"))
pytestmark = [pytest.mark.neo4j, pytest.mark.xdist_group("neo4j")]


@pytest.fixture
def uri(monkeypatch):
    if missing := SERVER["find_missing_programs"]():
        stop = pytest.fail if os.environ.get("KGNER_REQUIRE_ALL") == "1" else pytest.skip
        stop(f"The Neo4j tests need Java 17 and Maven. Not found: {', '.join(missing)}")
    monkeypatch.setenv("NEO4J_PASSWORD", password := secrets.token_hex(8))
    monkeypatch.delenv("NEO4J_USERNAME", raising=False)
    monkeypatch.delenv("NEO4J_DATABASE", raising=False)
    with SERVER["neo4j_server"](password) as address:
        yield address


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stderr


def count_elements(driver):
    statements = "MATCH (n) RETURN count(n)", "MATCH ()-[r]->() RETURN count(r)"
    return [driver.execute_query(statement).records[0][0] for statement in statements]


def test_example_notes_load_query_and_remove(uri, tmp_path):
    tagged = tmp_path / "tagged.jsonl"
    run_command("match", ROOT / "examples" / "diabetes_notes.xlsx", "--column=病历", "-o", tagged)
    documents = kgner.read_corpus(tagged)
    quoted_id = "a'}) DETACH DELETE n //"
    documents[2].columns["患者编号"] = quoted_id
    kgner.write_corpus(documents, tagged := tmp_path / "edited.jsonl")
    load = ["aggregate", tagged, "--group-by=患者编号", "--neo4j", uri]
    relations = [x for x in load_relations() if x[1] in ("SYNONYM_OF", "KIND_OF")]
    with connect(uri) as driver:
        load_graph(driver, [(f"term:{a}", name, f"term:{b}") for a, name, b in relations])
        graph, graph_counts = read_graph(driver), count_elements(driver)

        def count_texts():
            return driver.execute_query("MATCH (n:KgnerNote) RETURN count(n.text)").records[0][0]

        run_command(*load)
        counts = count_elements(driver)
        assert count_texts() == 0
        run_command(*load, "--include-text")
        assert (count_elements(driver), count_texts()) == (counts, 10)
        assert read_graph(driver) == graph

        question = {"disease": "糖尿病", "test": "HbA1c", "threshold": 9, "unit": "%"}
        assert query(driver, "patient_cohort", **question, drug="降糖药") == [
            ["P001", 9.6, ["二甲双胍", "达格列净"]],
            ["P004", 10.2, ["甘精胰岛素"]],
            ["P005", 9.3, ["利格列汀"]],
        ]
        timeline = query(driver, "patient_timeline", patient="P001")
        results = [(row[0][:10], row[3]) for row in timeline if row[1] == "糖化血红蛋白"]
        assert results == [("2024-01-08", "9.6"), ("2024-06-12", "7.4")]
        assert ["阿卡波糖", "yes"] in [
            row[1:3] for row in query(driver, "patient_timeline", patient=quoted_id)
        ]
        drugs = dict(query(driver, "patient_drugs_by_disease", disease="T2DM"))
        assert drugs == dict.fromkeys(["二甲双胍", "达格列净", "阿托伐他汀", "格列美脲"], 1)

        assert "Patients removed: 8" in run_command("remove-patients", "--neo4j", uri)
        assert (read_graph(driver), count_elements(driver)) == (graph, graph_counts)
