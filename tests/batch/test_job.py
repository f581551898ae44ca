import itertools
import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from kgner.batch import Pipeline, Source, tag_records, tag_to_file
from kgner.errors import KgnerError
from kgner.io import read_corpus

RECORD_COUNT = 600
KILLED_RUN_SCRIPT = """
import os, signal, sys
from pathlib import Path
from kgner.batch import Pipeline, Source, tag_to_file

def report_progress(stage, done, total):
    if stage == "Tagging" and done == 400:
        os.kill(os.getpid(), signal.SIGKILL)

pipeline = Pipeline(dictionaries=(Path("terms.tsv"),))
tag_to_file(pipeline, Source(["in.jsonl"]), "out.jsonl", progress=report_progress, overwrite=True)
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "terms.tsv").write_text("肺癌\t疾病\n", encoding="utf-8")
    records = (
        {"id": str(n), "text": "左肺癌" * (n % 4), "no": 10**20 + n} for n in range(RECORD_COUNT)
    )
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    return Pipeline(dictionaries=(tmp_path / "terms.tsv",)), Source([tmp_path / "in.jsonl"])


def interrupt_job(job, output, stage="Tagging", done_count=250):
    def report_progress(current_stage, done, total):
        if (current_stage, done) == (stage, done_count):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tag_to_file(*job, output, progress=report_progress)


def assert_complete(output):
    documents = read_corpus(output)
    assert [document.id for document in documents] == [str(n) for n in range(RECORD_COUNT)]
    assert [len(document.entities) for document in documents] == [
        n % 4 for n in range(RECORD_COUNT)
    ]
    assert str(documents[-1].columns["no"]) == "100000000000000000599"
    assert not list(output.parent.glob(".*"))


def test_killed_run_keeps_previous_output_and_resumes(job, tmp_path):
    output = tmp_path / "out.jsonl"
    output.write_bytes(b"earlier")
    output.chmod(0o640)
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN_SCRIPT], cwd=tmp_path)
    assert killed.returncode == -signal.SIGKILL
    assert output.read_bytes() == b"earlier"
    journal_directory = tmp_path / ".out.jsonl.partial"
    readable = [path for path in tmp_path.glob(".*") if path.stat().st_mode & 0o077]
    assert not any(path.stat().st_size for path in readable)
    assert journal_directory.stat().st_mode & 0o777 == 0o700
    assert (journal_directory / "records.jsonl").stat().st_mode & 0o777 == 0o600

    summary = tag_to_file(*job, output, overwrite=True)
    assert 0 < summary.resumed <= 400
    assert (summary.records, summary.entities) == (RECORD_COUNT, 900)
    assert output.stat().st_mode & 0o777 == 0o640
    assert_complete(output)


def test_run_resumes_after_write_error(job, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    program = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_001, {limits[1]}));"
        "from kgner.cli import main; main()"
    )
    arguments = ["match", "in.jsonl", "--dictionary", "terms.tsv", "-o", "out.jsonl"]
    command = [sys.executable, "-B", "-c", program, *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert result.returncode == 1
    assert "run the same command to resume" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "out.jsonl").exists()
    resumed = tag_to_file(*job, tmp_path / "out.jsonl").resumed
    assert resumed == (tmp_path / "out.jsonl").read_bytes()[:30_001].count(b"\n") > 0
    assert_complete(tmp_path / "out.jsonl")


@pytest.mark.parametrize(
    ("removed_bytes", "tail"), [(1, b""), (9, b""), (9, b"\0" * 50 + b"\n{}\n")]
)
def test_truncated_last_record_is_tagged_again(job, tmp_path, removed_bytes, tail):
    interrupt_job(job, tmp_path / "out.jsonl")
    journal = tmp_path / ".out.jsonl.partial" / "records.jsonl"
    journal.write_bytes(journal.read_bytes()[:-removed_bytes] + tail)
    assert tag_to_file(*job, tmp_path / "out.jsonl").resumed == 249
    assert_complete(tmp_path / "out.jsonl")


@pytest.mark.parametrize(
    ("name", "stage", "done_count"), [("a.xlsx", "Tagging", 250), ("a.csv", "Writing", 0)]
)
def test_table_output_resumes(job, tmp_path, name, stage, done_count):
    interrupt_job(job, tmp_path / name, stage, done_count)
    assert tag_to_file(*job, tmp_path / name).resumed == (done_count or RECORD_COUNT)
    assert_complete(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "old", "new", "part"),
    [("in.jsonl", b'"599"', b'"598"', "inputs"), ("terms.tsv", b"\n", b"\n\n", "term lists")],
)
def test_resume_is_refused_if_input_files_changed(job, tmp_path, name, old, new, part):
    interrupt_job(job, tmp_path / "out.jsonl")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(old, new))
    with pytest.raises(KgnerError, match=f"differs from this one in its {part}.*--restart"):
        tag_to_file(*job, tmp_path / "out.jsonl")
    assert tag_to_file(*job, tmp_path / "out.jsonl", restart=True).resumed == 0


def test_resume_is_refused_if_options_changed_and_journal_is_kept(job, tmp_path):
    interrupt_job(job, tmp_path / "out.jsonl")
    with pytest.raises(KgnerError, match="in its options"):
        tag_to_file(replace(job[0], assertions=False), job[1], tmp_path / "out.jsonl")
    assert tag_to_file(*job, tmp_path / "out.jsonl").resumed == 250


def test_resume_is_refused_if_model_changed(job, tmp_path, monkeypatch):
    tagger = SimpleNamespace(
        batch_characters=0, labels=["疾病"], predict_many=lambda texts: [[] for _ in texts]
    )
    monkeypatch.setattr(Pipeline, "_load_tagger", lambda _: tagger)
    (tmp_path / "model").mkdir()
    job = replace(job[0], model=tmp_path / "model"), job[1]
    (tmp_path / "model" / "weights").write_bytes(b"1")
    interrupt_job(job, tmp_path / "out.jsonl")
    (tmp_path / "model" / "weights").write_bytes(b"2")
    with pytest.raises(KgnerError, match="in its model"):
        tag_to_file(*job, tmp_path / "out.jsonl")


def test_invalid_last_record_is_reported_before_tagging(job, tmp_path):
    with (tmp_path / "in.jsonl").open("a", encoding="utf-8") as file:
        file.write('\n{"text": ')
    stages = set()
    with pytest.raises(KgnerError, match="record 601"):
        tag_to_file(*job, tmp_path / "out.jsonl", progress=lambda stage, *_: stages.add(stage))
    assert "Tagging" not in stages
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "terms.tsv"]


def test_concurrent_run_with_same_output_is_refused(job, tmp_path):
    refused = []

    def report_progress(stage, done, total):
        if (stage, done) == ("Tagging", 250):
            with pytest.raises(KgnerError, match="Another run") as error:
                tag_to_file(*job, tmp_path / "out.jsonl")
            refused.append(error)

    tag_to_file(*job, tmp_path / "out.jsonl", progress=report_progress)
    assert refused
    assert_complete(tmp_path / "out.jsonl")


@pytest.mark.parametrize("name", ["in.jsonl", "terms.tsv"])
def test_input_file_is_never_overwritten(job, tmp_path, name):
    for source in (job[1], Source([tmp_path])):
        with pytest.raises(KgnerError, match="would replace the input"):
            tag_to_file(job[0], source, tmp_path / name)


def test_tag_records_is_lazy(job):
    endless = Source(texts=itertools.cycle(["肺癌", ""]))
    first = itertools.islice(tag_records(job[0], endless), 3)
    assert [len(document.entities) for document in first] == [1, 0, 1]


class CodeComponent:
    requires, assigns = ("entities",), ("code",)

    def __init__(self, code):
        self.code = code

    def __call__(self, documents):
        for entity in (entity for document in documents for entity in document.entities):
            entity.code = self.code


def test_resume_requires_equal_custom_components(job, tmp_path):
    def create_job(code):
        return replace(job[0], components=[CodeComponent(code)]), job[1]

    interrupt_job(create_job("A"), tmp_path / "out.jsonl")
    with pytest.raises(KgnerError, match="in its components"):
        tag_to_file(*create_job("B"), tmp_path / "out.jsonl")
    assert tag_to_file(*create_job("A"), tmp_path / "out.jsonl").resumed == 250


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_failed_final_rename_keeps_records_and_resumes(job, tmp_path, monkeypatch, name):
    output, replace_path = tmp_path / name, Path.replace

    def fail_on_output(path, target):
        if Path(target) == output:
            raise PermissionError(13, "Permission denied")
        return replace_path(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail_on_output)
        with pytest.raises(KgnerError, match=r"Permission denied.*same command to resume"):
            tag_to_file(*job, output)
    assert tag_to_file(*job, output).resumed == RECORD_COUNT
    assert_complete(output)


def test_output_is_written_without_hard_link_support(job, tmp_path, monkeypatch):
    def refuse_link(*paths):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(
        "kgner.batch.job.os", SimpleNamespace(link=refuse_link, fsync=lambda _: None)
    )
    tag_to_file(*job, tmp_path / "out.jsonl")
    assert_complete(tmp_path / "out.jsonl")


@pytest.mark.parametrize("name", ["out.jsonl", "out.xlsx", "out.html"])
def test_modified_output_is_replaced_only_with_overwrite(job, tmp_path, name):
    output, source = tmp_path / name, Source(texts=["肺癌"])
    for _ in range(2):  # An unmodified output of the same command is replaced.
        tag_to_file(job[0], source, output)
    assert output.stat().st_mode == (tmp_path / "terms.tsv").stat().st_mode
    output.write_bytes(b"corrected")
    with pytest.raises(KgnerError, match=r"has changed since.*--overwrite"):
        tag_to_file(job[0], source, output)
    assert output.read_bytes() == b"corrected"
    tag_to_file(job[0], source, output, overwrite=True)
    assert output.read_bytes() != b"corrected"


def test_output_saved_during_run_is_not_replaced(job, tmp_path):
    output = tmp_path / "out.jsonl"
    with pytest.raises(KgnerError, match="changed during this run"):
        tag_to_file(*job, output, progress=lambda *_: output.write_bytes(b"corrected"))
    assert output.read_bytes() == b"corrected"
