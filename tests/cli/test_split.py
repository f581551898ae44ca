import pytest
from typer.testing import CliRunner

from kgner import Document, Entity, KgnerError, read_corpus, write_corpus
from kgner.cli import app
from kgner.io.conversion import split_corpus

LABELS = ["常见", "常见", "常见", "常见", "罕见"]


@pytest.fixture
def run_split(tmp_path):
    """Return a function that splits 50 texts, each present twice, and returns the parts and log."""

    def run_split(*options, column="病区"):
        documents = [
            Document(f"胃痛{n}天", [Entity(0, 2, LABELS[n % 5], "胃痛")], columns={column: n // 5})
            for n in range(50)
        ]
        write_corpus(documents * 2, tmp_path / "all.jsonl")
        arguments = ["split", tmp_path / "all.jsonl", "-o", tmp_path / "data", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        parts = [read_corpus(tmp_path / "data" / name) for name in ("train.jsonl", "test.jsonl")]
        return *parts, result.stderr

    return run_split


def test_split_is_stratified_and_equals_the_python_call(run_split, tmp_path):
    train, test, _ = run_split()
    assert (len(train), len(test)) == (80, 20)
    assert not {d.text for d in train} & {d.text for d in test}
    assert sum(d.entities[0].label == "罕见" for d in test) == 4
    assert split_corpus(tmp_path / "all.jsonl", output_directory=tmp_path / "b") == (train, test)


def test_options_set_the_sizes(run_split):
    with pytest.raises(KgnerError, match="between 0 and 1"):
        run_split("--test", 20)
    assert list(map(len, run_split("--test", 0.5, "--records", 10)[:2])) == [10, 50]


@pytest.mark.parametrize(("column", "options"), [("住院号", []), ("病区", ["--group-by", "病区"])])
def test_groups_are_not_divided_and_the_column_is_reported(column, options, run_split):
    train, test, log = run_split(*options, column=column)
    assert not {d.columns[column] for d in train} & {d.columns[column] for d in test}
    assert len(test) == 20 and f"same {column} are on one side" in log


def test_modified_output_is_replaced_only_with_overwrite(run_split, tmp_path):
    train, *_ = run_split()
    (tmp_path / "data" / "test.jsonl").write_bytes(b"corrected")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_split("--seed", 1)
    assert read_corpus(tmp_path / "data" / "train.jsonl") == train
    assert run_split("--seed", 1, "--overwrite")[0] != train


def test_input_is_never_replaced(run_split, tmp_path):
    run_split()
    with pytest.raises(KgnerError, match="would replace the input"):
        run_split(tmp_path / "data" / "train.jsonl", "--overwrite")


def test_encoding_option_decodes_input(tmp_path):
    (tmp_path / "a.txt").write_bytes("[頭]{身體}痛\n[頸]{身體}痛\n".encode("big5"))
    arguments = ["split", tmp_path / "a.txt", "-o", tmp_path, "--test", 0.5, "--encoding", "big5"]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert read_corpus(tmp_path / "test.jsonl")[0].entities[0].label == "身體"
