"""Chinese arguments and file names, where Python has neither a UTF-8 locale nor its UTF-8 mode."""

import json
import os
import subprocess
import sys

from kgner.document import Document, Entity
from kgner.io import read_corpus, write_corpus

DOCUMENTS = [Document("肺癌", [Entity(0, 2, "疾病", "肺癌")], id="病历一")]
UPLOAD_SCRIPT = r"""
from fastapi.testclient import TestClient
from kgner import Pipeline
from kgner.serving import create_app

client = TestClient(create_app(Pipeline()), base_url="http://localhost")
for name in ("\u75c5.txt", "\u75c5.csv"):
    print(ascii(client.post("/tag/file", files={"file": (name, b"a")}).json()))
"""


def run_python(directory, *arguments):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=ascii_only, cwd=directory, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def test_inspect_accepts_chinese_argument(tmp_path):
    report = json.loads(run_python(tmp_path, "-m", "kgner", "inspect", "膝", "--json"))
    assert (report["text"], report["facts"]["HAS_RADICAL"]) == ("膝", ["月"])


def test_chinese_ids_and_paths_round_trip_through_brat_and_parquet(tmp_path):
    write_corpus(DOCUMENTS, tmp_path / "甲.parquet")
    run_python(tmp_path, "-m", "kgner", "convert", "甲.parquet", "-o", "乙")
    run_python(tmp_path, "-m", "kgner", "convert", "乙", "-o", "丙.parquet")
    assert (tmp_path / "乙" / "病历一.ann").is_file()
    assert read_corpus(tmp_path / "丙.parquet") == DOCUMENTS


def test_upload_keeps_chinese_filename(tmp_path):
    tagged, refused = run_python(tmp_path, "-c", UPLOAD_SCRIPT).splitlines()
    assert ascii("病.txt") in tagged
    assert r"'\u75c5.csv has no column" in refused.replace('"', "'")
