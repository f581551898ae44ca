import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kgner.cli import app
from kgner.errors import KgnerError
from kgner.io import read_corpus
from kgner.model.tagger import KGEnhancedTagger

MATCH = ["match", "--dictionary", "terms.tsv"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("terms.tsv").write_text("高血压\t疾病\tI10\n头痛\t症状\n", encoding="utf-8")
    Path("notes.csv").write_text("住院号,现病史\n0012,否认高血压。头痛\n0013,\n", encoding="gbk")


def run_cli(*arguments, stdin=None):
    result = CliRunner().invoke(app, [*map(str, arguments)], input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def get_entity_values(record, key="text"):
    return [entity.get(key) for entity in record["entities"]]


def test_match_writes_json_lines_with_codes_and_assertions():
    record, empty = run_cli(*MATCH, "--text", "否认高血压", "--text", "")
    entity = {"start": 2, "end": 5, "label": "疾病", "text": "高血压", "code": "I10"}
    entity |= {"term": "高血压", "similarity": 1.0, "assertion": "absent", "cue": "否认"}
    assert record["entities"] == [entity | {"historical": False, "experiencer": "patient"}]
    assert empty == {"text": "", "entities": [], "predicted": True}


def test_match_uses_shipped_terms_only_without_dictionary():
    assert get_entity_values(run_cli("match", "--text", "有糖尿病")[0]) == ["糖尿病"]
    assert get_entity_values(run_cli(*MATCH, "--text", "有糖尿病")[0]) == []


def test_blocklist_removes_mentions():
    Path("block.txt").write_text("头痛\n", encoding="utf-8")
    options = ["--column", "现病史", "--blocklist", "block.txt"]
    first, second = run_cli(*MATCH, "notes.csv", *options)
    assert (get_entity_values(first), get_entity_values(first, "assertion")) == (
        ["高血压"],
        ["absent"],
    )
    assert second == {"text": "", "entities": [], "predicted": True, "住院号": "0013"}


@pytest.mark.parametrize(
    ("options", "assertions"), [([], ["absent", "present", ""]), (["--no-assertions"], [""] * 3)]
)
def test_table_has_row_per_entity_and_assertions_by_default(options, assertions):
    run_cli(*MATCH, "notes.csv", "--column", "现病史", "-o", "out.csv", *options)
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = [("0012", "高血压"), ("0012", "头痛"), ("0013", "")]
    assert [(row["住院号"], row["entity"]) for row in rows] == expected
    assert [row["assertion"] for row in rows] == assertions


def test_html_output_shows_assertions_and_escapes_text():
    run_cli(*MATCH, "--text", "<script>alert(1)</script>否认高血压", "-o", "out.html")
    page = Path("out.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert "absent" in page


@pytest.mark.parametrize(
    ("stdin", "options"),
    [
        ("头痛\r\n\r\n".encode("utf-16"), []),
        ('{"text": "头痛"}\n{"text": null}\n', ["-"]),
        ("号,主诉\n1,头痛\n2,\n", ["--column", "主诉"]),
    ],
)
def test_standard_input_is_read_like_file(stdin, options):
    assert [get_entity_values(record) for record in run_cli(*MATCH, *options, stdin=stdin)] == [
        ["头痛"],
        [],
    ]
    run_cli(*MATCH, *options, "-o", "out.jsonl", stdin=stdin)
    assert [document.text for document in read_corpus("out.jsonl")] == ["头痛", ""]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["头痛"], "no file or .* at 头痛.*--text"),
        (["notes.csv", "--text", "头痛"], "not both"),
        (["notes.csv", "--format", "excel97"], "Choose one of: lines, document"),
        (["--text", "头痛", "-o", "out.xls"], "Cannot write .xls"),
        (["--text", "头痛", "-o", "out.bio"], "Cannot write .bio"),
        (["--text", "头痛", "--rules", "a.toml", "--no-assertions"], "Omit either --rules"),
        (["--text", "头痛", "-o", "."], "is not a file"),
    ],
)
def test_invalid_arguments_raise_actionable_error(arguments, message):
    with pytest.raises(KgnerError, match=message):
        run_cli(*MATCH, *arguments)


def test_predict_output_equals_tagger_spans(tiny_model, tiny_corpus):
    texts = [document.text for document in tiny_corpus[:8]] + [""]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    run_cli(
        "predict", tiny_model, "--device", "cpu", "--no-assertions", "-o", "out.jsonl", stdin=lines
    )
    expected = list(KGEnhancedTagger.load(tiny_model, "cpu").predict_many(texts))
    assert any(expected)
    assert [document.entities for document in read_corpus("out.jsonl")] == expected

    (record,) = run_cli(
        "predict", tiny_model, "--text", texts[0] + "。头痛", "--dictionary", "terms.tsv"
    )
    assert {expected[0][0].text, "头痛"} <= set(get_entity_values(record))


def test_match_in_ascii_locale_imports_no_heavy_package():
    program = (
        "import atexit, sys; from kgner.cli import main;"
        "heavy = {'torch', 'ray', 'pyarrow', 'docx', 'xlsxwriter', 'python_calamine', 'rich'};"
        "atexit.register(lambda: print(heavy & set(sys.modules) or '', end='', file=sys.stderr));"
        "main()"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", program, *MATCH, "--text", "头痛"]
    result = subprocess.run(command, env=ascii_only, capture_output=True, check=True)
    assert get_entity_values(json.loads(result.stdout)) == ["头痛"]
    assert result.stderr == b""


def test_terminal_output_is_coloured():
    pty = pytest.importorskip("pty")
    primary, secondary = pty.openpty()
    command = [sys.executable, "-m", "kgner", *MATCH, "--text", "头痛"]
    subprocess.run(command, stdout=secondary, env=os.environ | {"TERM": "xterm"}, check=True)
    output = os.read(primary, 10_000).decode()
    os.close(primary), os.close(secondary)
    assert "\x1b[" in output and "症状" in output and '"entities"' not in output


def test_existing_output_is_replaced_only_with_overwrite():
    Path("out.csv").write_bytes(b"corrected")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_cli(*MATCH, "--text", "头痛", "-o", "out.csv")
    assert Path("out.csv").read_bytes() == b"corrected"
    run_cli(*MATCH, "--text", "头痛", "-o", "out.csv", "--overwrite")
    assert read_corpus("out.csv")[0].text == "头痛"


def test_repeated_column_and_encoding_are_applied():
    Path("big5.csv").write_text("號,主訴,既往史\n1,頭痛,否認高血壓\n", encoding="big5")
    options = ["--column", "主訴", "--column", "既往史", "--encoding", "big5"]
    records = run_cli(*MATCH, "big5.csv", *options)
    expected = [("主訴", "1", ["頭痛"]), ("既往史", "1", ["高血壓"])]
    assert [(r["column"], r["號"], get_entity_values(r)) for r in records] == expected


def test_labelled_input_keeps_previous_entities():
    label = {"start": 0, "end": 2, "label": "主诉", "text": "头痛", "code": "R51"}
    line = json.dumps({"text": "头痛", "entities": [label], "ward": "7"})
    Path("gold.jsonl").write_text(line, encoding="utf-8")
    run_cli(*MATCH, "gold.jsonl", "-o", "tagged.jsonl")
    for name in ("gold.jsonl", "tagged.jsonl"):  # Tagging the output again changes nothing.
        [record] = run_cli(*MATCH, name)
        assert get_entity_values(record, "label") == ["症状"]
        assert record["previous_entities"] == [label]
        assert len(record) == 5
    run_cli(*MATCH, "gold.jsonl", "-o", "out.csv")
    assert json.loads(read_corpus("out.csv")[0].columns["previous_entities"]) == [label]
