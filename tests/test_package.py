"""Tests of the built wheel and of the small deployment in docs/install.md."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain
from pathlib import Path

import httpx
import pytest

from kgner.errors import KgnerError, import_optional

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
SMALL = ROOT / "requirements-small.txt"
STORED = ROOT / "tests" / "formats"
NOTE, MENTIONS = "膝关节炎患者行康复训练", ["膝关节炎", "康复训练"]


def run_uv(*arguments):
    command = [sys.executable, "-m", "uv", "--quiet", "--system-certs", *arguments]
    subprocess.run(command, check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Build the wheel from the sdist, so that files missing from the sdist are detected."""
    directory = tmp_path_factory.mktemp("dist")
    run_uv("build", ROOT, "--python", sys.executable, "--out-dir", directory)
    [wheel] = directory.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def small_kgner(wheel, tmp_path_factory):
    """Return the kgner executable of an environment with only requirements-small.txt."""
    directory = tmp_path_factory.mktemp("small")
    run_uv("venv", directory, "--python", sys.executable)
    run_uv("pip", "install", "--python", directory, "--requirement", SMALL)
    run_uv("pip", "install", "--python", directory, "--no-deps", wheel)
    return directory / "bin" / "kgner"


def run_command(directory, *command):
    return subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8")


def test_wheel_contains_exactly_source_and_data_files(wheel):
    package_paths = {"kgner": "kgner", "graph_build": "graph_build", "cypher": "graph_build/cypher"}
    expected = {
        f"{package_path}/{file.relative_to(ROOT / directory).as_posix()}"
        for directory, package_path in package_paths.items()
        for file in (ROOT / directory).rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    assert names - metadata == expected
    assert {"LICENSE", "NOTICE"} <= {Path(name).name for name in metadata}


@pytest.mark.parametrize("extra", ["export", "parquet", "ray", "serve"])
def test_missing_extra_error_lists_packages(extra):
    with pytest.raises(KgnerError) as raised:
        import_optional("absent_module", extra)
    command = str(raised.value).partition("Install it with: ")[2]
    assert shlex.split(command) == ["pip", "install", *EXTRAS[extra]]


def test_small_requirements_match_project_version_bounds():
    lines = SMALL.read_text(encoding="utf-8").splitlines()
    packages = {line for line in lines if not line.startswith("#")}
    assert packages <= set(chain(PROJECT["dependencies"], *EXTRAS.values()))


def test_small_deployment_writes_and_reads_excel(small_kgner, tmp_path):
    predict = [small_kgner, "predict", STORED / "model-1-exported"]
    written = run_command(tmp_path, *predict, "--text", NOTE, "-o", "entities.xlsx")
    assert "Entities: 2." in written.stderr
    read = run_command(tmp_path, small_kgner, "match", "entities.xlsx")
    assert read.returncode == 0, read.stderr
    assert json.loads(read.stdout.splitlines()[0])["text"] == NOTE


def test_small_deployment_serves_http(small_kgner, tmp_path):
    command = [small_kgner, "serve", STORED / "model-1-exported", "--port", "0"]
    environment = os.environ | {"KGNER_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, cwd=tmp_path, env=environment) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline().decode())[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                entities = client.post("/tag", json={"text": NOTE}).json()["entities"]
                assert [entity["text"] for entity in entities] == MENTIONS
                assert client.post("/facts", json={"text": "膝"}).json()["HAS_RADICAL"] == ["月"]
                assert "page.js" in client.get("/").text
        finally:
            server.kill()


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", STORED / "model-1", "--text", NOTE],
        ["export", STORED / "model-1", "-o", "fast"],
        ["train", ROOT / "kgner/sample/sentences.txt", "-o", "model"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_small_deployment_reports_missing_torch(small_kgner, tmp_path, arguments):
    result = run_command(tmp_path, small_kgner, *arguments)
    assert result.returncode == 1
    assert "Error: This needs torch, which is not installed." in result.stderr
    assert "Traceback" not in result.stderr
