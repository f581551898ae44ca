"""The train, export and distill commands, including interrupted runs."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kgner import KGEnhancedTagger, KgnerError, write_corpus
from kgner.cli import app
from kgner.files import protect_output
from kgner.model.config import list_presets

# Runs a command, and sends itself SIGKILL at the given call of the given function.
KILL_SCRIPT = """
import importlib, itertools, os, signal, sys
from kgner.cli import main
from kgner.model.training import trainer
trainer.CHECKPOINT_INTERVAL_SECONDS = 0
module, name, calls = sys.argv.pop(1).split(":")
module, count = importlib.import_module(module), itertools.count(1)
real = getattr(module, name)
def call_or_kill(*arguments):
    if next(count) == int(calls):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments)
setattr(module, name, call_or_kill)
main()
"""


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_and_kill(kill_point, *arguments):
    run = subprocess.run([sys.executable, "-c", KILL_SCRIPT, kill_point, *map(str, arguments)])
    assert run.returncode == -signal.SIGKILL


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@pytest.fixture
def corpus(tiny_corpus, tmp_path):
    write_corpus(tiny_corpus, tmp_path / "train.jsonl")
    return tmp_path / "train.jsonl"


@pytest.fixture
def train(corpus, tiny_vectors, tmp_path):
    output = ["-o", tmp_path / "model", "--vectors", tiny_vectors, "--device", "cpu"]
    return ["train", corpus, "--preset", "lite", *output]


def test_options_are_applied_to_the_model(train, corpus, tiny_encoder, tmp_path):
    (tmp_path / "terms.csv").write_text("肩周炎,疾病\n", encoding="gbk")
    (tmp_path / "keys.toml").write_text('knowledge = ["terms"]\nepochs = 9\n', encoding="utf-8")
    options = ["--lexicon", tmp_path / "terms.csv", "--config", tmp_path / "keys.toml"]
    result = run_command(
        *train, *options, "--epochs", 2, "--encoder", tiny_encoder, "--dev", corpus
    )
    assert "also in another file" in result.stderr

    tagger = KGEnhancedTagger.load(tmp_path / "model")
    assert (tagger.config.knowledge, tagger.config.encoder) == (["terms"], str(tiny_encoder))
    assert [sorted(entry) for entry in tagger.history] == [["dev_f1", "epoch", "loss"]] * 2
    assert "肩周炎" in tagger.model.predictor.preprocessor.knowledge.terms
    assert not list(tmp_path.glob(".*"))


def test_killed_training_keeps_the_old_model_and_resumes(train, tmp_path, caplog):
    run_command(*train, "--epochs", 6)
    expected = read_files(tmp_path / "model")
    run_and_kill("kgner.model.training.objective:pack_spans:4", *train, "--epochs", 6)
    assert read_files(tmp_path / "model") == expected

    with pytest.raises(KgnerError, match="Add --resume"):
        run_command(*train, "--epochs", 6)
    with pytest.raises(KgnerError, match="other data, knowledge or settings"):
        run_command(*train, "--epochs", 7, "--resume")
    shutil.rmtree(tmp_path / "model")
    run_command(*train, "--epochs", 6, "--resume")
    assert "from the beginning" not in caplog.text
    assert read_files(tmp_path / "model") == expected
    assert not list(tmp_path.glob(".*"))


def test_killed_export_keeps_both_models(tiny_model, corpus, tmp_path):
    command = ["export", tiny_model, "-o", tmp_path / "fast", "--check", corpus]
    assert "agrees with the original on 100.0%" in run_command(*command).stderr
    before = read_files(tiny_model), read_files(tmp_path / "fast")
    run_and_kill("kgner.model.serialization:write_card:1", *command, "--no-int8")
    assert (read_files(tiny_model), read_files(tmp_path / "fast")) == before
    with pytest.raises(KgnerError, match="would replace the input"):
        run_command("export", tiny_model, "-o", tiny_model, "--overwrite")


def test_distill_prints_accuracy_and_speed_of_both_models(tiny_model, corpus, tmp_path):
    (tmp_path / "notes.txt").write_text("胃痛三天\n口服阿司匹林\n", encoding="utf-8")
    options = ["--unlabelled", tmp_path / "notes.txt", "--test", corpus, "--epochs", 1]
    teacher, student = run_command(
        "distill", tiny_model, corpus, "-o", tmp_path / "s", *options
    ).stdout.splitlines()
    assert teacher.startswith("teacher:") and "characters a second, 100.0% F1" in teacher
    assert student.startswith("student:")
    assert KGEnhancedTagger.load(tmp_path / "s").model.training_metadata["document_count"] > 8


def test_distributed_training_matches_single_process(train, tmp_path):
    keys = "dropout = 0\nepochs = 3\nbatch_characters = "
    (tmp_path / "one.toml").write_text(keys + "80", encoding="utf-8")
    (tmp_path / "two.toml").write_text(keys + "40", encoding="utf-8")
    run_command(*train, "--config", tmp_path / "one.toml")
    alone = KGEnhancedTagger.load(tmp_path / "model").history

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launch += ["--num_processes", 2, "--main_process_ip", "127.0.0.1", "--main_process_port", port]
    command = [*launch, "-m", "kgner", *train, "--config", tmp_path / "two.toml"]
    run = subprocess.run(
        list(map(str, command)), env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True
    )
    assert run.stderr.count(b"Trained on") == 1, run.stderr.decode()
    together = KGEnhancedTagger.load(tmp_path / "model")
    assert together.config.batch_characters == 40
    assert [e["loss"] for e in together.history] == pytest.approx(
        [e["loss"] for e in alone], rel=0.02
    )


def test_presets_command_lists_and_prints_presets():
    assert [
        line.split()[0] for line in run_command("presets").stdout.splitlines()
    ] == list_presets()
    assert 'head = "span-attention"' in run_command("presets", "dg-span").stdout


def test_unknown_device_is_rejected(train):
    with pytest.raises(KgnerError, match="no device 'tpu'"):
        run_command(*train, "--device", "tpu")


def test_lexicon_without_term_features_is_rejected(train, tmp_path):
    (lexicon := tmp_path / "terms.txt").write_text("肩周炎\n", encoding="utf-8")
    with pytest.raises(KgnerError, match='add "terms"'):
        run_command(*train, "--preset", "bilstm-crf", "--lexicon", lexicon)


def test_unlabelled_text_is_limited_and_leaves_no_files(train, corpus, tmp_path):
    (tmp_path / "notes.txt").write_text("胃痛三天\n胃痛三天\n膝关节肿胀\n头痛\n", encoding="utf-8")
    result = run_command(
        *train, "--epochs", 2, "--unlabelled", tmp_path / "notes.txt", "--characters", 9
    )
    assert "and 2 unlabelled" in result.stderr
    assert not list(tmp_path.glob(".model*"))
    with pytest.raises(KgnerError, match="no new text"):
        run_command(*train, "--unlabelled", corpus)


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_file_as_model_argument_is_reported(command, corpus, tiny_model):
    with pytest.raises(KgnerError, match="directory comes first"):
        run_command(command, corpus, tiny_model)


def test_version_option_prints_the_version():
    assert run_command("--version").stdout == f"kgner {version('kgner')}\n"


def test_unknown_dictionary_type_is_reported(tiny_model, tmp_path, caplog):
    (tmp_path / "terms.csv").write_text("胃痛,症状\n头痛,症壮\n", encoding="utf-8")
    run_command("predict", tiny_model, "--text", "胃痛", "--dictionary", tmp_path / "terms.csv")
    assert "the model lacks: 症壮. " in caplog.text


@pytest.mark.parametrize("command", ["export", "distill"])
def test_trained_model_is_replaced_by_another_command_only_with_overwrite(
    command, train, tiny_model, corpus, tmp_path
):
    run_command(*train, "--epochs", 1)
    trained = read_files(tmp_path / "model")
    options = ["--check", corpus] if command == "export" else [corpus, "--epochs", 1]
    arguments = [command, tiny_model, *options, "-o", tmp_path / "model"]
    with pytest.raises(KgnerError, match=r"written by `kgner train`.*--overwrite"):
        run_command(*arguments)
    assert read_files(tmp_path / "model") == trained
    run_command(*arguments, "--overwrite")
    with pytest.raises(KgnerError, match=f"written by `kgner {command}`"):
        run_command(*train, "--epochs", 1)
    run_command(*train, "--epochs", 1, "--overwrite")
    assert read_files(tmp_path / "model") == trained


def test_concurrent_training_on_one_directory_is_refused(train, tmp_path):
    with (
        protect_output(tmp_path / "model", "train"),
        pytest.raises(KgnerError, match="Another run"),
    ):
        run_command(*train, "--epochs", 1)


def test_retraining_in_the_working_directory_keeps_it_and_its_mode(train, tmp_path, monkeypatch):
    (tmp_path / "model").mkdir(mode=0o700)
    monkeypatch.chdir(tmp_path / "model")
    run_command(*train, "--epochs", 1, "-o", ".")
    Path("notes").symlink_to(tmp_path / "train.jsonl")
    run_command(*train, "--epochs", 2, "-o", ".")
    assert len(KGEnhancedTagger.load(".").history) == 2
    assert Path("notes").is_symlink()
    assert Path().stat().st_mode & 0o777 == 0o700


def test_encoding_and_columns_are_passed_to_the_readers(train, tmp_path):
    lines = "胃\tB-症狀\n痛\tI-症狀\n\n頭\tB-症狀\n痛\tI-症狀\n"
    (tmp_path / "train.txt").write_text(lines, encoding="big5")
    (tmp_path / "terms.csv").write_text("頭暈,症狀\n", encoding="big5")
    (tmp_path / "notes.csv").write_text("主訴,現病史\n頭痛三天,發熱兩天\n", encoding="big5")
    options = ["--encoding", "big5", "--epochs", 1, "--lexicon", tmp_path / "terms.csv"]
    options += ["--unlabelled", tmp_path / "notes.csv", "--column", "主訴", "--column", "現病史"]
    result = run_command("train", tmp_path / "train.txt", *train[2:], *options)
    assert "and 2 unlabelled" in result.stderr
    assert KGEnhancedTagger.load(tmp_path / "model").labels == ["症狀"]


def test_group_by_is_passed_to_fit(train, monkeypatch):
    def raise_with_group_by(self, *corpora, group_by, **options):
        raise KgnerError(f"group_by={group_by}")

    monkeypatch.setattr(KGEnhancedTagger, "fit", raise_with_group_by)
    with pytest.raises(KgnerError, match="group_by=住院号"):
        run_command(*train, "--group-by", "住院号")


def test_init_model_continues_with_training_keys(corpus, tiny_model, tiny_corpus, tmp_path):
    (tmp_path / "keys.toml").write_text('learning_rate = 1e-5\nhead = "span"', encoding="utf-8")
    options = ["--config", tmp_path / "keys.toml", "--epochs", 1, "-o", tmp_path / "model"]
    run_command("train", corpus, "--init-model", tiny_model, *options)
    tagger = KGEnhancedTagger.load(tmp_path / "model", seed=3)
    assert (tagger.config.learning_rate, tagger.config.seed, len(tagger.history)) == (1e-5, 3, 1)
    assert tagger.evaluate(tiny_corpus).micro.f1 == 1


@pytest.mark.parametrize("option", ["--preset", "--encoder", "--vectors", "--lexicon"])
def test_init_model_refuses_architecture_options(option, corpus, tiny_model, tmp_path):
    with pytest.raises(KgnerError, match=f"takes no {option}"):
        run_command("train", corpus, "--init-model", tiny_model, option, "x", "-o", tmp_path / "m")


def test_loaded_model_refuses_architecture_keys(tiny_model):
    with pytest.raises(KgnerError, match="keeps its `head`, which is 'span', got 'crf'"):
        KGEnhancedTagger.load(tiny_model, head="crf")
