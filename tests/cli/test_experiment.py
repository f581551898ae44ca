import json
from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

from kgner.cli import app
from kgner.errors import KgnerError
from kgner.io import read_corpus, write_corpus
from kgner.model.network.encoders import Transformer


def run_experiment(*arguments):
    return CliRunner().invoke(app, ["experiment", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def study_options(tmp_path, tiny_corpus, tiny_encoder, tiny_vectors):
    """Return the options of a study with a tiny corpus and encoder."""
    write_corpus(tiny_corpus, data := tmp_path / "data.jsonl")
    options = ["--train", data, "--test", data, "-o", tmp_path / "out", "--seeds", 2]
    return [*options, "--encoder", tiny_encoder, "--vectors", tiny_vectors, "--epochs", 3]


def read_variants(tmp_path):
    return json.loads((tmp_path / "out/results.json").read_bytes())["variants"]


def test_frozen_study_caches_states_and_runs(tmp_path, study_options, monkeypatch):
    monkeypatch.setattr("kgner.experiments.reports.draw_figures", lambda results: [])
    command = [
        "fusion-stage",
        *study_options,
        "--only",
        "*gated",
        "--device",
        "cpu",
        "--workers",
        1,
    ]
    first = run_experiment(*command)
    assert "6 of 6 runs to do" in first.stderr
    assert "The encoder was frozen" in first.stdout
    assert "also training records" in first.stdout
    assert [(v["name"], v["encoder"], len(v["runs"])) for v in read_variants(tmp_path)] == [
        ("no knowledge", "frozen", 2),
        ("output, gated", "frozen", 2),
        ("output, gated (shuffled)", "frozen", 2),
    ]
    assert len({run["loss"][-1] for v in read_variants(tmp_path) for run in v["runs"]}) == 6
    [states] = (tmp_path / "out").rglob("*.sqlite")
    assert states.parent.name == "private"

    second = run_experiment(*command)
    assert "All 6 runs are done" in second.stderr
    assert second.stdout == first.stdout


def test_partially_fine_tuned_runs_share_frozen_layer_states(tmp_path, study_options, monkeypatch):
    monkeypatch.setattr("kgner.experiments.reports.draw_figures", lambda results: [])
    encoded, forward_frozen_layers = [], Transformer.forward_frozen_layers

    def record_lengths(self, input_ids, layout):
        encoded.extend(layout.lengths)
        return forward_frozen_layers(self, input_ids, layout)

    monkeypatch.setattr(Transformer, "forward_frozen_layers", record_lengths)
    (config := tmp_path / "top.toml").write_text("trained_layers = 1", encoding="utf-8")
    options = ["--preset", "default", "--config", config, "--only", "graph"]
    run_experiment("knowledge", *study_options, *options, "--device", "cpu", "--workers", 1)
    assert [(v["name"], v["encoder"]) for v in read_variants(tmp_path)] == [
        (name, "fine-tuned") for name in ("no knowledge", "graph", "graph (shuffled)")
    ]
    assert len(encoded) == len(read_corpus(tmp_path / "data.jsonl"))


def test_missing_encoder_fails_only_its_variant(tmp_path, study_options, monkeypatch):
    monkeypatch.setattr("kgner.experiments.reports.draw_figures", lambda results: [])
    (tmp_path / "empty").mkdir()
    study = f"[variants]\na = {{ preset = 'crf' }}\nb = {{ encoder = '{tmp_path / 'empty'}' }}"
    (tmp_path / "mine.toml").write_text(study, encoding="utf-8")
    with pytest.raises(KgnerError, match="4 runs failed"):
        run_experiment(tmp_path / "mine.toml", *study_options, "--device", "cpu", "--workers", 1)
    assert [variant["name"] for variant in read_variants(tmp_path)] == ["a"]


def test_show_output_is_valid_study_file(tmp_path, study_options):
    (tmp_path / "copy.toml").write_text(
        run_experiment("ablation", "--show").stdout, encoding="utf-8"
    )
    planned = run_experiment(
        tmp_path / "copy.toml", *study_options, "--dry-run", "--fine-tune"
    ).stdout
    assert "without CRF fine-tuned whole" in " ".join(planned.split())
    assert not (tmp_path / "out").exists()


def test_dev_option_selects_over_grid(tmp_path, study_options, tiny_corpus, monkeypatch):
    monkeypatch.setattr("kgner.experiments.reports.draw_figures", lambda results: [])
    dev = [replace(document, text=f"{document.text}。") for document in tiny_corpus]
    write_corpus(dev, tmp_path / "dev.jsonl")
    study = "preset = 'bilstm-softmax'\n[variants]\na = {}\n[grid]\nlearning_rate = [1e-9, 0.03]"
    (tmp_path / "grid.toml").write_text(study, encoding="utf-8")
    options = ["--dev", tmp_path / "dev.jsonl", "--epochs", 20, "--device", "cpu", "--workers", 1]
    result = run_experiment(tmp_path / "grid.toml", *study_options, *options)
    assert 'Use "a, learning_rate = 0.03"' in result.stdout
    assert [v["grid_point"] for v in read_variants(tmp_path)] == [{"learning_rate": 0.03}]


def test_invalid_arguments_raise_error(study_options):
    with pytest.raises(KgnerError, match="needs --train"):
        run_experiment("features")
    with pytest.raises(KgnerError, match="cannot take --vectors"):
        run_experiment("graph-models", *study_options)
    with pytest.raises(KgnerError, match="no column of tags"):
        run_experiment("features", *study_options, "--format", "bio")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_study_on_cuda_fine_tunes(tmp_path, study_options):
    result = run_experiment(
        "fusion-stage", *study_options, "--only", "*gated", "--device", "cuda", "--workers", 2
    )
    assert "fine-tuned in every run" in result.stdout
    assert [(v["encoder"], len(v["runs"])) for v in read_variants(tmp_path)] == [
        ("fine-tuned", 2)
    ] * 3
