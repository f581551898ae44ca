import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kgner.cli import app
from kgner.errors import KgnerError

STORED_LINKER = Path(__file__).parents[1] / "formats" / "linker-1"
LINK = ["link", "lines.csv", "--column", "诊断", "--dictionary", "codes.tsv"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("codes.tsv").write_text("I10.x00\t高血压\nR51.x00\t头痛\nI86.8\t颞静脉曲张\n", "utf-8")
    lines = "住院号,诊断,codes\n0012,高血压病；头疼,=1+1\n0013,静脉曲张,\n0014,,\n0015,老毛病,\n"
    Path("lines.csv").write_text(lines, "gbk")
    Path("pairs.tsv").write_text("诊断\t编码\n老毛病\tR51.x00\n", "utf-8")


def run_cli(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_json_output_adds_codes_and_keeps_columns():
    run_cli(*LINK, "-o", "out.jsonl")
    records = read_json_lines("out.jsonl")
    assert [(r["住院号"], [link["code"] for link in r["codes"]]) for r in records] == [
        ("0012", ["I10.x00", "R51.x00"]),
        ("0013", []),
        ("0014", []),
        ("0015", []),
    ]
    assert list(records[0]["codes"][0]) == ["code", "term", "score"]
    assert records[0]["input.codes"] == "=1+1"
    assert records[1]["candidates"][0]["code"] == "I86.8"


def test_text_key_is_linked_beside_longer_standard_terms():
    record = {"text": "高血压病头疼", "normalized_result": "冠状动脉粥样硬化性心脏病##高血压##头痛"}
    Path("coded.json").write_text(json.dumps([record] * 3), "utf-8")
    run_cli("link", "coded.json", "--dictionary", "codes.tsv", "-o", "out.jsonl")
    assert [len(record["codes"]) for record in read_json_lines("out.jsonl")] == [2, 2, 2]


def test_table_output_has_one_row_for_each_record():
    run_cli(*LINK, "-o", "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["codes"] for row in rows] == ["I10.x00##R51.x00", "", "", ""]
    assert (rows[0]["terms"], rows[0]["input.codes"]) == ("高血压##头痛", "'=1+1")
    assert rows[1]["candidates"].startswith("I86.8 颞静脉曲张 (")


def test_corrected_output_is_read_as_training_pairs():
    run_cli(*LINK, "-o", "out.csv")
    table = Path("out.csv").read_text("utf-8-sig")
    Path("corrected.csv").write_text(table.replace("I10.x00##R51.x00", "I86.8"), "utf-8")
    training = ["--dictionary", "codes.tsv", "--training-pairs", "corrected.csv"]
    (record,) = run_cli("link", "--text", "高血压病；头疼", *training)
    assert [link["code"] for link in record["codes"]] == ["I86.8"]


def test_saved_linker_is_used_by_link_and_match():
    run_cli(*LINK, "--training-pairs", "pairs.tsv", "--save-linker", "saved", "-o", "out.jsonl")
    assert read_json_lines("out.jsonl")[3]["codes"][0]["code"] == "R51.x00"
    (record,) = run_cli("link", "--text", "老毛病", "--linker", "saved")
    assert record["codes"][0]["term"] == "头痛"
    (document,) = run_cli("match", "--text", "否认高血压病", "--linker", "saved")
    assert [(e["code"], e["assertion"]) for e in document["entities"]] == [("I10.x00", "absent")]


def test_existing_file_is_replaced_only_with_overwrite():
    Path("out.csv").write_text("edited", "utf-8")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_cli(*LINK, "-o", "out.csv")
    assert Path("out.csv").read_text("utf-8") == "edited"
    run_cli(*LINK, "-o", "out.csv", "--overwrite")
    assert "I10.x00" in Path("out.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["link", "lines.csv", "-o", "out.csv"], "Give a code list"),
        ([*LINK, "--linker", "saved", "-o", "out.csv"], "either --linker"),
        (LINK, "Name the output"),
        ([*LINK, "-o", "out.pdf"], "Cannot write"),
        ([*LINK, "-o", "codes.tsv", "--overwrite"], "input"),
        ([*LINK, "-o", "out.csv", "--training-pairs", "missing.csv"], "no training pairs"),
    ],
)
def test_invalid_options_raise_error(arguments, message):
    with pytest.raises(KgnerError, match=message):
        run_cli(*arguments)


def test_trained_linker_runs_without_torch_scipy_or_scikit_learn():
    script = (
        "import sys; sys.modules.update(torch=None, scipy=None, sklearn=None);"
        "from kgner.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "link", "--text", "肝蓝区", "--linker", STORED_LINKER]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(output)["codes"][0]["term"] == "肝囊肿"
