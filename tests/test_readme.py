"""Tests that run every command and Python snippet of the two READMEs verbatim."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import openpyxl
import pytest
from typer.testing import CliRunner

from kgner import Config, write_corpus
from kgner.cli import app
from kgner.knowledge.embedding import get_default_vectors_directory

ROOT = Path(__file__).parents[1]
READMES = {file.name: file.read_text(encoding="utf-8") for file in ROOT.glob("README*.md")}
ALL_TEXT = "\n".join(READMES.values())
NOTE = "膝关节炎患者行康复训练"


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)


def find_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def find_inline_commands(program):
    return sorted(set(re.findall(rf"`{program} ([^`]+)`", ALL_TEXT)))


@pytest.fixture
def working_directory(tmp_path, monkeypatch, tiny_corpus, tiny_encoder, tiny_vectors):
    """Create the files that the READMEs name, with a tiny encoder and tiny default vectors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KGNER_CACHE", str(tmp_path / "cache"))
    shutil.copytree(tiny_vectors, get_default_vectors_directory())
    shutil.copytree(tiny_encoder, Config().encoder)  # A directory overrides a hub name.
    for name in ("labelled.jsonl", "标注.jsonl"):
        write_corpus(tiny_corpus * 20, name)
    for name in ("test.jsonl", "测试.jsonl"):
        write_corpus(tiny_corpus, name)
    workbook = openpyxl.Workbook()
    workbook.active.append(["住院号", "现病史"])
    workbook.active.append([1, NOTE])
    for name in ("notes.xlsx", "病历.xlsx"):
        workbook.save(name)


def run_kgner(arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def request_entities(arguments):
    command = [sys.executable, "-m", "kgner", *arguments, "--port", "0"]
    environment = os.environ | {"KGNER_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline().decode())[0]
            response = httpx.post(f"{url}/tag", json={"text": NOTE}, timeout=60, trust_env=False)
        finally:
            server.kill()
    return [entity["text"] for entity in response.json()["entities"]]


def test_readmes_use_only_tested_languages_and_programs():
    assert set(re.findall(r"^```(\w+)", ALL_TEXT, re.MULTILINE)) <= {"sh", "python", "text"}
    assert {program for program, *_ in find_commands(ALL_TEXT)} == {"kgner", "make"}


def test_ci_runs_every_make_target():
    targets = {word for line in find_commands(ALL_TEXT) if line[0] == "make" for word in line[1:]}
    [ci_targets] = re.findall(r"^make (.*)", (ROOT / ".ci/run").read_text("utf-8"), re.MULTILINE)
    assert targets | set(find_inline_commands("make")) <= set(ci_targets.split())


@pytest.mark.parametrize("readme", sorted(READMES))
@pytest.mark.usefixtures("working_directory")
def test_commands_produce_entity_table(readme):
    for arguments in (line[1:] for line in find_commands(READMES[readme]) if line[0] == "kgner"):
        if arguments[0] == "serve":
            assert "康复训练" in request_entities(arguments)
        else:
            run_kgner(arguments)
    [table] = [path for path in (Path("entities.xlsx"), Path("实体.xlsx")) if path.exists()]
    rows = openpyxl.load_workbook(table).active.values
    assert any({"康复训练", "治疗"} <= set(row) for row in rows)


@pytest.mark.parametrize(
    "snippet", find_code_blocks(ALL_TEXT, "python"), ids=lambda code: code.split("\n")[0]
)
@pytest.mark.usefixtures("working_directory")
def test_snippet_trains_tagger(snippet):
    names = {}
    exec(snippet, names)
    assert "康复训练" in [entity.text for entity in names["tagger"].predict(NOTE)]


@pytest.mark.parametrize("arguments", find_inline_commands("kgner"))
def test_inline_command_exists(arguments):
    run_kgner([*shlex.split(arguments), "--help"])


@pytest.mark.parametrize("arguments", find_inline_commands("pip"))
def test_pip_command_resolves_to_checkout(arguments):
    command = [sys.executable, "-m", "pip", *shlex.split(arguments)]
    command += ["--dry-run", "--quiet", "--report", "-"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    [kgner] = [package for package in json.loads(result.stdout)["install"] if package["requested"]]
    assert kgner["download_info"]["url"] == ROOT.as_uri()
    assert set(kgner.get("requested_extras", ())) <= set(kgner["metadata"]["provides_extra"])
