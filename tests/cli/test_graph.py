import json
import os
import warnings
from pathlib import Path

import pytest
from typer.testing import CliRunner

from graph_build.triples import collect_terms
from kgner.cli import app
from kgner.errors import KgnerError
from kgner.fonts import use_chinese_font
from kgner.knowledge.graph import load_graph
from kgner.knowledge.vectors import GraphVectors

TERMS = ["膝关节", "肘关节", "肝脏", "膝$a_$"]


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KGNER_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def small_graph():
    """A manually written graph in GBK with CRLF line endings."""
    Path("graph").mkdir()
    lines = "".join(f"term:{term}\tIS_A\ttype:身体\r\n" for term in TERMS)
    Path("graph/triples.tsv").write_bytes(lines.encode("gbk"))


def run_command(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


def test_build_graph_adds_term_lists():
    Path("typed.csv").write_text("𩩲骬,穴位\n", encoding="utf-8")
    Path("counted.txt").write_text("某某新词\t120\n", encoding="utf-8")
    output = run_command("build-graph --terms typed.csv --terms counted.txt")
    lines = Path("graph/triples.tsv").read_text(encoding="utf-8").splitlines()
    assert output.startswith(f"Wrote {len(lines):,} triples")
    assert set(lines) >= {
        "character:膝\tHAS_RADICAL\tradical:月",
        "term:𩩲骬\tIS_A\ttype:穴位",
        "character:𩩲\tHAS_RADICAL\tradical:骨",
        "term:某某新词\tCONTAINS\tcharacter:某",
    }
    assert "term:某某新词\tIS_A\ttype:120" not in lines


def test_build_graph_extends_a_directory_and_backs_up_dropped_triples():
    user_triples = {"term:甲乙穴\tIS_A\ttype:穴位", "term:丙丁穴\tIS_A\ttype:穴位"}
    Path("first.csv").write_text("甲乙穴,穴位\n", encoding="utf-8")
    Path("second.csv").write_text("丙丁穴,穴位\n", encoding="utf-8")

    def read_lines(name):
        return set(Path("graph", name).read_text(encoding="utf-8").splitlines())

    run_command("build-graph --terms first.csv")
    run_command("build-graph --graph graph --terms second.csv")
    assert user_triples <= read_lines("triples.tsv") and not Path("graph/earlier-1.tsv").exists()
    run_command("build-graph")
    assert user_triples <= read_lines("earlier-1.tsv") and not user_triples & read_lines(
        "triples.tsv"
    )


def test_build_graph_imports_triples_and_reports_skipped_rows():
    Path("own.csv").write_text("头实体,关系,尾实体\n甲病,症状,乙痛\n甲病,症状,\n", encoding="gbk")
    result = CliRunner().invoke(app, ["build-graph", "--triples", "own.csv", "--no-shipped"])
    assert "Imported 1 triples about 2 terms from own.csv" in result.stderr
    assert "Skipped rows with an empty cell: 1 (in own.csv, row 3)" in result.stderr
    assert json.loads(run_command("inspect 乙痛 --json"))["incoming"] == {"症状": ["甲病"]}
    assert json.loads(run_command("match --graph graph --text 患甲病"))["entities"][0]["end"] == 3


def test_rebuild_does_not_restore_deleted_terms():
    Path("own.tsv").write_text("甲病\t症状\t乙痛\n甲病\t症状\t丙痒\n", encoding="utf-8")
    path, command = Path("graph/triples.tsv"), "build-graph --triples own.tsv --no-shipped"
    run_command(command)
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    path.write_text("".join(line for line in lines if "乙痛" not in line), encoding="utf-8")
    for option in "--overwrite", "", "--graph graph":
        run_command(f"{command} {option}")
        assert collect_terms(load_graph("graph")) == {"甲病", "丙痒"}
    run_command(f"{command} --restore-deleted")
    assert collect_terms(load_graph("graph")) == {"甲病", "乙痛", "丙痒"}


def test_match_warns_about_an_unused_graph(small_graph, caplog):
    run_command("match --text 肝脏")
    assert "not ./graph. To use yours, add --graph graph." in caplog.text
    caplog.clear()
    run_command("match --text 肝脏 --graph graph")
    assert not caplog.text


def test_embed_prints_the_baseline_and_plots(small_graph, monkeypatch):
    monkeypatch.setattr("kgner.knowledge.plots.use_chinese_font", lambda: None)
    with warnings.catch_warnings(action="ignore"):  # The default font has no Chinese glyphs.
        output = run_command(
            'embed --epochs 1 --plot map.svg --model-kwargs {"scoring_fct_norm":2}'
        )
    metrics = GraphVectors.load("vectors").metrics
    assert f"commonest tail{metrics['held_out']['commonest']['mrr']:11.3f}" in output
    assert metrics["model_kwargs"] == {"scoring_fct_norm": 2}
    assert "t-SNE of 4 sampled vectors" in Path("map.svg").read_text(encoding="utf-8")


def test_inspect_uses_the_shipped_graph_by_default():
    output = run_command("inspect 膝")
    assert "HAS_PINYIN      xī\n" in output
    assert "HAS_RADICAL     月\n" in output
    assert "(by shared facts)" in output


def test_inspect_uses_embedded_vectors(small_graph):
    assert "TransE vectors" in run_command("embed --model transe --epochs 2 --dimensions 16")
    vectors = GraphVectors.load("vectors")
    assert vectors.vectors.shape[1] == 16
    report = json.loads(run_command("inspect 膝 --json --neighbours 3"))
    assert report["facts"]["HAS_COMPONENT"] == ["月", "桼"]
    assert report["terms"] == ["膝关节", "膝$a_$"]
    assert report["measure"] == "cosine"
    nearest = [label[-1] for label, _ in vectors.find_neighbours("character:膝", 3)]
    assert list(report["neighbours"]) == nearest


def test_inspect_prefers_a_graph_that_is_newer_than_the_vectors(small_graph):
    run_command("embed --epochs 1")
    os.utime("vectors/kgner.json", (0, 0))
    report = json.loads(run_command("inspect 膝关节 --json"))
    assert (report["measure"], next(iter(report["neighbours"]))) == ("shared facts", "肘关节")


def test_plot_has_every_glyph(small_graph):
    try:
        use_chinese_font()
    except KgnerError as error:
        (pytest.fail if os.environ.get("KGNER_REQUIRE_ALL") == "1" else pytest.skip)(str(error))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        run_command("inspect 膝 --plot knee.png")
    assert Path("knee.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("embed --graph absent", "kgner build-graph"),
        ("embed --graph graph --neo4j address", "not both"),
        ("embed --neo4j http://127.0.0.1:7474", "like bolt://"),
        ("embed -o graph", "no record that `kgner embed` wrote it"),
        ("embed --device tpu", "no device 'tpu'"),
        ("build-graph --terms absent.txt -o new", "no term list"),
        ("build-graph --triples absent.txt -o new", "no table of triples"),
        ("embed --model-kwargs 2", "must be a JSON object"),
        ("embed --loss absent", "Use one of: .*marginranking"),
        ("inspect 膝 --vectors absent", "no vectors directory"),
        ("inspect 膝 --plot knee.txt", ".png"),
    ],
)
def test_invalid_arguments_are_reported(small_graph, command, message):
    with pytest.raises(KgnerError, match=message):
        run_command(command)


def test_edited_graph_is_extended_but_not_rebuilt_without_overwrite(small_graph):
    run_command("build-graph --graph graph -o own")
    with Path("own/triples.tsv").open("a", encoding="utf-8") as file:
        file.write("term:甲乙穴\tIS_A\ttype:穴位\n")
    with pytest.raises(KgnerError, match=r"has changed since.*--overwrite"):
        run_command("build-graph --graph graph -o own")
    run_command("build-graph --graph own -o own")
    assert "甲乙穴" in Path("own/triples.tsv").read_text(encoding="utf-8")
    Path("own/triples.tsv").write_text("term:丙丁穴\tIS_A\ttype:穴位\n", encoding="utf-8")
    run_command("build-graph --graph graph -o own --overwrite")
    assert "丙丁穴" not in Path("own/triples.tsv").read_text(encoding="utf-8")


def test_embed_replaces_modified_vectors_only_with_overwrite(small_graph):
    run_command("embed --epochs 1")
    run_command("embed --epochs 1")
    Path("vectors/metrics.json").write_text("{}", encoding="utf-8")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_command("embed --epochs 1")
    run_command("embed --epochs 1 --overwrite")
    assert GraphVectors.load("vectors").metrics["epochs"] == 1


def test_plot_replaces_a_foreign_file_only_with_overwrite(small_graph, monkeypatch):
    monkeypatch.setattr("kgner.knowledge.neighbourhood.use_chinese_font", lambda: None)
    Path("knee.svg").write_bytes(b"mine")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_command("inspect 膝 --plot knee.svg")
    with warnings.catch_warnings(action="ignore"):  # The default font has no Chinese glyphs.
        run_command("inspect 膝 --plot knee.svg --overwrite")
    assert Path("knee.svg").read_bytes().startswith(b"<?xml")
