import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from graph_build import list_graph_terms
from graph_build.table import load_common_characters
from graph_build.triples import build_character_triples
from kgner.errors import KgnerError
from kgner.knowledge import embedding
from kgner.knowledge.embedding import embed, get_default_vectors_directory, load_default_vectors
from kgner.knowledge.indexed_triples import IndexedTriples
from kgner.knowledge.metrics import (
    evaluate_linear_probe,
    evaluate_link_prediction,
)
from kgner.knowledge.trainer import compute_ranks
from kgner.knowledge.vectors import GraphVectors

RADICALS = "月疒氵骨口木"


@pytest.fixture(scope="module")
def triples():
    standard = [row for row in load_common_characters().values() if row.standard]
    rows = [
        row for radical in RADICALS for row in [r for r in standard if r.radical == radical][:35]
    ]
    return [triple for row in rows for triple in build_character_triples(row)]


@pytest.fixture(scope="module")
def learned(triples):
    return embed(triples, dimensions=32, epochs=4)


@pytest.mark.parametrize(("model", "width"), [("transe", 32), ("DistMult", 32), ("rotate", 64)])
def test_each_model_gives_real_vectors_that_encode_the_radical(triples, model, width):
    result = embed(triples, model, dimensions=32)
    assert result.vectors.shape == (len(result.labels), width)
    assert result.vectors.dtype == np.float32
    radical = result.metrics["probe"]["radical"]
    assert radical["accuracy"] >= 0.9 > 0.4 > radical["commonest"]


def test_embedding_is_deterministic_for_a_seed(triples, learned):
    shuffled = random.Random(1).sample(triples * 2, 2 * len(triples))
    again = embed(shuffled, dimensions=32, epochs=4)
    assert np.array_equal(again.vectors, learned.vectors)
    assert again.metrics == learned.metrics
    assert not np.allclose(embed(triples, dimensions=32, epochs=4, seed=1).vectors, learned.vectors)


def test_embedding_preserves_global_rng_state(triples):
    def get_rng_state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = get_rng_state()
    embed(triples[:20], epochs=1)
    assert get_rng_state() == before


def test_single_triple_graph_is_embedded():
    result = embed([("character:南", "HAS_PINYIN", "pinyin:nan")], epochs=1)
    assert result.labels == ["character:南", "pinyin:nan"]
    assert result.metrics["held_out"]["mrr"] is None


@pytest.mark.parametrize("model", ["transx", "DistMultLiteral"])
def test_unsupported_model_is_rejected(triples, model):
    with pytest.raises(KgnerError, match=r"Use one of: .*distmult.*rotate.*transe"):
        embed(triples, model)


def test_inverse_pairs_are_held_out_together(triples):
    graph = IndexedTriples(triples)
    training, held_out = graph.split(np.random.default_rng(0))
    assert len(training) + len(held_out) == len(triples)
    readings = graph.filter_by_relation("HAS_PINYIN", held_out)[:, [0, 2]].tolist()
    assert len(readings) >= 10
    assert sorted(readings) == sorted(
        graph.filter_by_relation("REPRESENTS", held_out)[:, [2, 0]].tolist()
    )


def test_filtered_rank_excludes_positives_and_averages_ties():
    scores = np.array([[9, 7, 5, 5, 1], [np.nan, 7, 5, np.nan, 1]])
    assert compute_ranks(scores, np.array([2, 2])).tolist() == [3.5, 2]


@pytest.mark.parametrize("epochs", [1, 2])
def test_link_prediction_follows_training_with_few_epochs(triples, epochs):
    metrics = embed(triples, epochs=epochs).metrics
    untrained = embed(triples, epochs=epochs, learning_rate=1e-9).metrics
    assert metrics["held_out"]["epoch"] == epochs
    assert metrics["held_out"]["mrr"] > untrained["held_out"]["mrr"] + 0.05
    assert metrics["losses"][-1] < metrics["losses"][0]


@pytest.mark.parametrize(
    "override",
    [
        {"loss": "marginranking", "loss_kwargs": {"margin": 2}},
        {"model_kwargs": {"scoring_fct_norm": 2}},
        {"negatives": 2},
        {"batch_size": 8},
    ],
)
def test_hyperparameter_changes_vectors_and_is_recorded(triples, override):
    result = embed(triples[:200], epochs=1, **override)
    assert override.items() <= result.metrics.items()
    assert not np.allclose(result.vectors, embed(triples[:200], epochs=1).vectors)


def test_unknown_model_argument_is_rejected(triples):
    with pytest.raises(KgnerError, match="scoring_norm"):
        embed(triples, model_kwargs={"scoring_norm": 2})


def test_model_with_inverse_triples_has_one_vector_per_relation(triples):
    result = embed(triples[:100], "compgcn", dimensions=8, epochs=1)
    assert result.relation_vectors.keys() == {relation for _, relation, _ in triples[:100]}


def test_vectors_without_triples_derive_terms_and_facts_from_labels():
    vectors = GraphVectors(["character:膝", "term:肝癌"], np.ones((2, 2), dtype=np.float32))
    assert list_graph_terms(vectors.triples) == [("肝癌", None)]
    assert ("character:膝", "HAS_RADICAL", "radical:月") in vectors.triples
    with pytest.raises(KgnerError, match="needs `triples`"):
        GraphVectors(["膝"], np.ones((1, 2), dtype=np.float32))


def test_link_prediction_matches_manual_calculation():
    pairs = ["肝月", "肺月", "病疒", "江氵"]
    graph = IndexedTriples((f"character:{c}", "HAS_RADICAL", f"radical:{r}") for c, r in pairs)
    is_held_out = graph.rows[:, 0] == graph.labels.index("character:江")

    def score_tails(queries, tails):
        scores = {"radical:疒": 3, "radical:氵": 2, "radical:月": 1}
        return np.array([[scores[graph.labels[tail]] for tail in tails]] * len(queries))

    result = evaluate_link_prediction(
        graph, graph.rows[~is_held_out], graph.rows[is_held_out], score_tails
    )
    assert (result["mrr"], result["hits_at_10"], result["triples"]) == (0.5, 1, 1)
    assert (result["mean_rank"], result["hits_at_1"], result["hits_at_3"]) == (2, 0, 1)
    assert result["commonest"]["mean_rank"] == 3
    assert result["by_relation"]["HAS_RADICAL"]["commonest"]["mrr"] == 0.3333


def test_probe_accuracy_is_low_on_random_vectors(triples):
    graph, generator = IndexedTriples(triples), np.random.default_rng(0)
    noise = generator.normal(size=(len(graph.labels), 64))
    assert evaluate_linear_probe(graph, noise, generator)["radical"]["accuracy"] < 0.4


def test_save_and_load_round_trip(learned, tmp_path):
    learned.save(tmp_path / "vectors")
    loaded = GraphVectors.load(tmp_path / "vectors")
    assert (loaded.labels, loaded.triples) == (learned.labels, learned.triples)
    assert np.array_equal(loaded.vectors, learned.vectors)
    assert json.loads((tmp_path / "vectors" / "metrics.json").read_bytes()) == loaded.metrics
    assert loaded.metrics == learned.metrics
    assert loaded.relation_vectors.keys() == {relation for _, relation, _ in learned.triples}
    for name, row in loaded.relation_vectors.items():
        assert row.shape == (32,) and np.array_equal(row, learned.relation_vectors[name])


@pytest.mark.parametrize("name", ["vectors.safetensors", "labels.json", "triples.tsv"])
def test_corrupt_file_is_rejected(learned, tmp_path, name):
    learned.save(tmp_path / "vectors")
    file = tmp_path / "vectors" / name
    file.write_bytes(b"x" * file.stat().st_size)
    with pytest.raises(KgnerError, match="damaged"):
        GraphVectors.load(tmp_path / "vectors")


def test_neighbours_are_of_one_kind_and_ranked_by_cosine():
    labels = ["character:肝", "character:肺", "character:江", "radical:月"]
    vectors = GraphVectors(labels, np.array([[1, 0], [4, 3], [0, 9], [1, 0]], dtype=np.float32))
    nearest = [("character:肺", pytest.approx(0.8)), ("character:江", 0)]
    assert vectors.find_neighbours("character:肝") == nearest
    assert vectors.find_neighbours("character:无") == []


def test_default_vectors_are_cached_and_rebuilt_if_corrupt(learned, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setenv("KGNER_CACHE", str(tmp_path))
    monkeypatch.setattr(embedding, "default_triples", list)
    monkeypatch.setattr(embedding, "embed", lambda *_, **__: calls.append(1) or learned)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            result.labels == learned.labels
            for result in pool.map(load_default_vectors, ["transe"] * 4)
        )
    assert len(calls) == 1
    (get_default_vectors_directory() / "kgner.json").write_bytes(b"")
    assert load_default_vectors().labels == learned.labels
    assert len(calls) == 2


def test_cache_key_depends_on_model_and_data(tmp_path, monkeypatch):
    monkeypatch.setenv("KGNER_CACHE", str(tmp_path))
    monkeypatch.setattr(embedding, "DATA", tmp_path / "data")
    (tmp_path / "data").mkdir()
    (tmp_path / "triples.py").touch()
    directories = {get_default_vectors_directory(), get_default_vectors_directory("TransE")}
    assert len(directories) == 1
    directories.add(get_default_vectors_directory("rotate"))
    (tmp_path / "data" / "terms.txt").write_text("膝", encoding="utf-8")
    assert len({*directories, get_default_vectors_directory()}) == 3


@pytest.mark.parametrize("has_checksums", [True, False])
def test_zero_filled_vectors_are_rejected(learned, tmp_path, has_checksums):
    learned.save(tmp_path)
    if not has_checksums:
        manifest = json.loads((tmp_path / "kgner.json").read_bytes())
        del manifest["sha256"]
        (tmp_path / "kgner.json").write_text(json.dumps(manifest), encoding="utf-8")
    assert GraphVectors.load(tmp_path).labels == learned.labels
    content = (tmp_path / "vectors.safetensors").read_bytes()
    zero_filled = content[: len(content) // 2].ljust(len(content), b"\0")
    (tmp_path / "vectors.safetensors").write_bytes(zero_filled)
    with pytest.raises(KgnerError, match="damaged"):
        GraphVectors.load(tmp_path)


def test_vectors_from_another_run_are_rejected(learned, tmp_path):
    learned.save(tmp_path / "first")
    replace(learned, vectors=learned.vectors[::-1]).save(tmp_path / "second")
    (tmp_path / "second/vectors.safetensors").replace(tmp_path / "first/vectors.safetensors")
    with pytest.raises(KgnerError, match="comes from another run"):
        GraphVectors.load(tmp_path / "first")


def test_truncated_triples_are_rejected(learned, tmp_path):
    learned.save(tmp_path)
    lines = (tmp_path / "triples.tsv").read_bytes().splitlines(keepends=True)
    (tmp_path / "triples.tsv").write_bytes(b"".join(lines[:-1]))
    with pytest.raises(KgnerError, match=r"triples\.tsv is truncated"):
        GraphVectors.load(tmp_path)


def test_cached_vectors_load_when_the_lock_is_unwritable(learned, tmp_path, monkeypatch):
    def raise_read_only(path):
        raise OSError(30, "Read-only file system")

    monkeypatch.setenv("KGNER_CACHE", str(tmp_path))
    learned.save(get_default_vectors_directory())
    monkeypatch.setattr(embedding.FileLock, "__enter__", raise_read_only)
    assert load_default_vectors().labels == learned.labels


def test_unwritable_cache_trains_in_memory_with_a_warning(tmp_path):
    (tmp_path / "file").touch()
    script = (
        "from kgner.knowledge import embedding;"
        "embedding.default_triples = lambda: [('term:a', 'IS_A', 'type:b')];"
        "assert embedding.load_default_vectors().labels == ['term:a', 'type:b']"
    )
    environment = os.environ | {"KGNER_CACHE": str(tmp_path / "file" / "cache")}
    environment.pop("PYSTOW_HOME", None)
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert b"Set KGNER_CACHE to a writable directory" in result.stderr
