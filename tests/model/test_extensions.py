"""Registered parts, callbacks, static vectors, term vectors and explanations."""

import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import kgner
from kgner import KGEnhancedTagger, KgnerError, registry, write_corpus
from kgner.cli import app
from kgner.experiments import Experiment, Study
from kgner.knowledge.vectors import GraphVectors
from kgner.model.export.export import export_model
from kgner.model.knowledge import word2vec
from kgner.model.training.callbacks import TrainingCallback
from kgner.text.normalization import get_default_normalizer

PLUGIN = """
import numpy as np
from kgner import registry
from kgner.model.knowledge.characters import CharacterTable
from kgner.model.network import context, fusion, tag_heads

@registry.knowledge_sources.register("parity")
class Parity(CharacterTable):
    @classmethod
    def build_rows(cls, resources):
        return np.array([[ord(c) % 2] for c in resources.characters], np.float32)

@registry.knowledge_sources.register("unshuffled")
class Unshuffled(Parity):
    @classmethod
    def build(cls, resources):
        return {"rows": np.pad(cls.build_rows(resources), ((3, 0), (0, 0)))}

registry.fusions.register("my-fusion", fusion.GatedFusion)
registry.context_layers.register("my-layer", context.Convolution)
registry.heads.register("my-head", tag_heads.CRFHead)
registry.presets.register("mine", {
    "encoder": "none", "knowledge": ["parity"], "fusion": "my-fusion", "head": "my-head",
    "context": ["my-layer:32"], "epochs": 40, "learning_rate": 0.02,
})
"""
SMALL = {"context": ["conv:16"], "epochs": 2}


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    for parts in vars(registry).values():
        if isinstance(parts, registry.Registry):
            monkeypatch.setattr(parts, "_entries", dict(parts._entries))
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_parts.py").write_text(PLUGIN, encoding="utf-8")
    yield tmp_path / "my_parts.py"
    sys.modules.pop("my_parts", None)


def test_registered_parts_train_and_load_only_when_registered(
    plugin, tiny_corpus, tiny_vectors, tmp_path
):
    write_corpus(tiny_corpus, tmp_path / "train.jsonl")
    options = ["--preset", "mine", "--plugin", plugin, "--vectors", tiny_vectors]
    run_command("train", tmp_path / "train.jsonl", *options, "-o", tmp_path / "model")
    assert KGEnhancedTagger.load(tmp_path / "model").predict("诊断为急性阑尾炎")[0].label == "疾病"
    del registry.fusions._entries["my-fusion"], sys.modules["my_parts"]
    with pytest.raises(KgnerError, match=r"fusion 'my-fusion' is not registered.*--plugin"):
        KGEnhancedTagger.load(tmp_path / "model")
    assert "my_parts" not in sys.modules


def test_study_workers_import_plugin_and_code_change_repeats_runs(
    plugin, tiny_corpus, tiny_vectors, tmp_path
):
    registry.import_plugin(str(plugin))
    study = Study(preset="mine", settings={"epochs": 1}, variants={"mine": {}})
    options = {"folder": tmp_path / "study", "seeds": 1, "workers": 2, "vectors": tiny_vectors}
    experiment = Experiment(study, tiny_corpus[:4], tiny_corpus[4:], **options)
    assert list(experiment.run().variants) == ["mine", "mine (shuffled)"]
    assert experiment.estimate().pending == 0
    plugin.write_text(PLUGIN.replace("% 2", "% 3"), encoding="utf-8")
    assert experiment.estimate().pending == 2


def test_source_that_ignores_shuffling_is_refused(plugin, make_tagger, tiny_corpus):
    registry.import_plugin(str(plugin))
    with pytest.raises(KgnerError, match="'unshuffled' is unchanged by shuffling"):
        make_tagger("mine", knowledge=["unshuffled"], shuffle_knowledge=True).fit(tiny_corpus)


def test_built_in_name_cannot_be_replaced():
    with pytest.raises(KgnerError, match="kgner uses the head name 'crf'"):
        registry.heads.register("crf", object)


def test_config_validation_does_not_import_torch():
    script = "import sys, kgner.cli, kgner.model.config as c; c.load_config().reads_terms; "
    subprocess.run([sys.executable, "-c", script + "assert 'torch' not in sys.modules"], check=True)


def test_callbacks_receive_losses_and_tensorboard_stores_them(make_tagger, tiny_corpus, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from kgner.model.training.callbacks import TensorBoardCallback

    step_losses, callback = [], TrainingCallback()
    callback.on_step_end = lambda step, metrics: step_losses.append(metrics["loss"])
    callbacks = [callback, TensorBoardCallback(tmp_path)]
    tagger = make_tagger("lite", **SMALL).fit(tiny_corpus, tiny_corpus, callbacks=callbacks)
    assert step_losses == pytest.approx([epoch["loss"] for epoch in tagger.history])
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [x.value for x in events.Scalars("epoch/loss")] == pytest.approx(step_losses)
    assert [x.step for x in events.Scalars("epoch/dev_f1")] == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("header", ["", "5 2\r\n"])
def test_word2vec_layouts_give_equal_vectors(header, encoding, tmp_path):
    rows = "關节 9 9 \r\n\r\n关节\t1\t2\r\nCT 3 4\r\n　 5 6\r\nx ray 7 8\r\n"
    (tmp_path / "vectors.txt").write_bytes((header + rows).encode(encoding))
    vectors = word2vec.read_word2vec(tmp_path / "vectors.txt", get_default_normalizer())
    assert {token: x.tolist() for token, x in vectors.items()} == {"关节": [1, 2], "ct": [3, 4]}


@pytest.mark.parametrize("row", ["痛 1", "痛 1 nan", "痛 1 2 3"])
def test_invalid_word2vec_row_error_names_line(row, tmp_path):
    (tmp_path / "vectors.txt").write_text(f"胃 1 2\n{row}", encoding="utf-8")
    with pytest.raises(KgnerError, match="line 2 is not a token and 2 finite numbers"):
        word2vec.read_word2vec(tmp_path / "vectors.txt", get_default_normalizer())


def test_static_vectors_are_bounded_stored_and_shuffled(
    make_tagger, tiny_corpus, tmp_path, monkeypatch
):
    monkeypatch.setattr(word2vec, "MAX_WORD_VALUES", 2)
    file = tmp_path / "vectors.txt"
    file.write_text("胃痛 1 0\n发热 1 1\n胃 0 1\n痛 2 1\n热 5 1\n炎 3 3", encoding="utf-8")
    make_tagger("lite", static_vectors=file, **SMALL).fit(tiny_corpus).save(tmp_path / "model")
    control = make_tagger("lite", static_vectors=file, shuffle_knowledge=True, **SMALL)
    control.fit(tiny_corpus)
    file.unlink()
    real, shuffled = (
        tagger.model.predictor.preprocessor.knowledge.compute_features("胃痛发热")["static_vectors"]
        for tagger in (KGEnhancedTagger.load(tmp_path / "model"), control)
    )
    roles = real.reshape(4, 4, 2).any(axis=2).astype(int).tolist()
    assert roles == [[1, 0, 0, 1], [0, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0, 1]]
    assert not np.array_equal(real, shuffled)


def test_custom_relations_reach_default_presets_and_explanations(
    tiny_vectors, tiny_corpus, tmp_path
):
    graph = GraphVectors.load(tiny_vectors)
    plain = KGEnhancedTagger("lite", vectors=graph, **SMALL).fit(tiny_corpus)
    assert "term_vectors" not in plain.config.knowledge
    graph.triples.append(("term:阿司匹林", "缓解", "term:胃痛"))
    KGEnhancedTagger("lite", vectors=graph, epochs=60).fit(tiny_corpus).save(tmp_path)
    entity = kgner.load(tmp_path, explain=True)(tiny_corpus[4].text).entities[-1]
    assert entity.explanation["terms"] == "阿司匹林 (药物)"
    assert entity.explanation["facts"] == "阿司匹林 缓解 胃痛"
    assert float(entity.explanation["score_without_term_vectors"]) != entity.score


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("head", ["span", "crf"])
def test_only_sources_with_features_change_explained_score(head, make_tagger, tiny_corpus):
    tagger = make_tagger("lite", head=head, context=["conv:32"], window=16).fit(tiny_corpus)
    text = "诊断为急性阑尾炎。" * 5  # Several windows, and no term.
    [entities] = tagger.explain([text])
    assert len(entities) >= 5
    assert [x.span for x in entities] == [x.span for x in tagger.predict(text)]
    for entity in entities:
        score = float(entity.explanation["score_without_terms"])
        assert score == pytest.approx(entity.score, abs=2e-4)
    assert any(float(x.explanation["score_without_graph"]) != x.score for x in entities)


def test_exported_model_explains_in_json_and_tables(tiny_model, tiny_corpus, tmp_path):
    texts = [document.text for document in tiny_corpus]
    export_model(KGEnhancedTagger.load(tiny_model), texts).tagger.save(tmp_path / "model")
    command = ["predict", tmp_path / "model", "--text", texts[4], "--explain"]
    explanation = json.loads(run_command(*command).stdout_bytes)["entities"][0]["explanation"]
    assert explanation["terms"] == "高血压 (疾病)"
    run_command(*command, "-o", tmp_path / "out.xlsx")
    assert kgner.read_corpus(tmp_path / "out.xlsx")[0].entities[0].explanation == explanation
