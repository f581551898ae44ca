"""Every script in examples/ runs, in the test of the same name."""

import os
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet
from typer.testing import CliRunner

from kgner import registry
from kgner.cli import app

EXAMPLES = Path(__file__).parents[1] / "examples"
EXPORTED = Path(__file__).parent / "formats" / "model-1-exported"


def run_example(name, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_every_example_has_test():
    assert {f"test_{script.stem}" for script in EXAMPLES.glob("*.py")} - set(globals()) == set()


def test_train_and_tag(monkeypatch, capsys):
    output = run_example("train_and_tag.py", monkeypatch, capsys)
    assert float(output.split()[1]) > 0.5
    assert "2 5 高血压 疾病 absent I10" in output


def test_custom_component(monkeypatch, capsys):
    lines = run_example("custom_component.py", monkeypatch, capsys).splitlines()
    assert lines == ["右肺 present right", "高血压 absent None"]


def test_diabetes_cohort(monkeypatch, capsys, tmp_path):
    script = EXAMPLES / "diabetes_cohort.py"
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    docstring = runpy.run_path(str(script))["__doc__"]
    *commands, last = [line.split() for line in docstring.splitlines() if line.startswith("    ")]
    assert len(commands) == 2
    for command in commands:
        assert CliRunner().invoke(app, command[1:], catch_exceptions=False).exit_code == 0
    monkeypatch.setattr("sys.argv", last[1:])
    runpy.run_path(last[1], run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1:-1] == [
        "P001,yes,9.6,二甲双胍 0.5g tid; 达格列净 10mg qd",
        "P004,yes,10.2,甘精胰岛素 18U qn 皮下注射",
        "P005,conflicting,9.3,二甲双胍 (stopped); 利格列汀 5mg qd",
    ]


def test_custom_method(monkeypatch, capsys):
    for parts in (registry.knowledge_sources, registry.fusions):
        monkeypatch.setattr(parts, "_entries", dict(parts._entries))
    output = run_example("custom_method.py", monkeypatch, capsys)
    assert "my fusion against built-in" in output
    assert "my source against my source (shuffled)" in output


def test_transformers_trainer(monkeypatch, capsys):
    assert float(run_example("transformers_trainer.py", monkeypatch, capsys).split()[-1]) > 0.8


def test_study(monkeypatch, capsys):
    assert "terms against no knowledge" in run_example("study.py", monkeypatch, capsys)


def test_spark_tagging(tmp_path):
    if not (shutil.which("java") and find_spec("pyspark")):
        skip_or_fail = pytest.fail if os.environ.get("KGNER_REQUIRE_ALL") == "1" else pytest.skip
        skip_or_fail("Spark needs Java and pyspark.")
    ids = [2**53 + 1, None]  # A float cannot hold the first.
    notes = pyarrow.table({"id": ids, "现病史": ["膝关节炎患者行康复训练", None]})
    parquet.write_table(notes, tmp_path / "notes.parquet")

    command = [Path(sys.executable).with_name("spark-submit"), "--master", "local[1]"]
    command += ["--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"]
    command += ["--driver-java-options", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"]
    command += [EXAMPLES / "spark_tagging.py", EXPORTED, "notes.parquet", "tagged.parquet"]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "LC_ALL": "C.UTF-8"}
    environment |= dict.fromkeys(["PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON"], sys.executable)
    subprocess.run([*command, "--column", "现病史"], cwd=tmp_path, env=environment, check=True)

    tagged = parquet.read_table(tmp_path / "tagged.parquet").to_pydict()
    assert tagged["id"] == ids
    entities = [
        [(e["start"], e["text"], e["assertion"]) for e in row] for row in tagged["entities"]
    ]
    assert entities == [[(0, "膝关节炎", "present"), (7, "康复训练", "present")], []]
