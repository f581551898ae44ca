"""What a user of the tagger relies on."""

import copy
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from kgner import Document, Entity, KGEnhancedTagger, KgnerError, Term
from kgner.model.fingerprint import build_fingerprint, estimate_overlap


@pytest.fixture(scope="module")
def tagger(tiny_model):
    return KGEnhancedTagger.load(tiny_model)


@pytest.fixture(scope="module", params=["crf", "span"])
def local_tagger(request, make_tagger):
    """Sees only a few characters around each, so it knows its mentions wherever they stand."""
    mentions = {"急性阑尾炎": "疾病", "肺癌": "疾病", "髌骨Ⅱ度损伤": "疾病", "MRI": "检查"}
    frames = [("", ""), ("无" * 6, ""), ("无" * 6, "无" * 6), ("  查 CT示2019年", "[SEP]\r\n")]
    frames += [("", "无" * 6), ("头颅", "示"), ("𬌗\u200b", "\u3000")]
    corpus = [
        Document(left + mention + right, [Entity(len(left), len(left + mention), label)])
        for mention, label in mentions.items()
        for left, right in frames
    ]
    keys = {"head": request.param, "context": ["conv:32"], "epochs": 60, "dropout": 0.1}
    return make_tagger("lite", **keys).fit(corpus)


def predict_mentions(tagger, text):
    return [(entity.start, entity.end, entity.text) for entity in tagger.predict(text)]


def test_offsets_count_code_points_of_original_text(local_tagger):
    assert predict_mentions(local_tagger, "  查 CT示2019年肺癌") == [(12, 14, "肺癌")]
    assert predict_mentions(local_tagger, "𬌗\u200b肺癌[SEP]\r\n") == [(2, 4, "肺癌")]


def test_normalization_preserves_entity_text(local_tagger):
    assert predict_mentions(local_tagger, "头颅MRI示髌骨Ⅱ度损伤") == [
        (2, 5, "MRI"),
        (6, 12, "髌骨Ⅱ度损伤"),
    ]
    assert predict_mentions(local_tagger, "ｍｒｉ") == [(0, 3, "ｍｒｉ")]
    assert predict_mentions(local_tagger, "急性闌尾炎") == [(0, 5, "急性闌尾炎")]


def test_entities_at_window_boundaries_are_found_once(local_tagger):
    assert predict_mentions(local_tagger, "无" * 508 + "急性阑尾炎") == [(508, 513, "急性阑尾炎")]
    for start in range(440, 515):
        text = "无" * start + "急性阑尾炎" + "无" * 600
        assert predict_mentions(local_tagger, text) == [(start, start + 5, "急性阑尾炎")]
    assert len(local_tagger.predict(("无" * 12 + "肺癌") * 3000)) == 3000


def test_nested_entities_include_same_label(tagger):
    spans = [entity.span for entity in tagger.predict("左肺上叶癌术后复查CT")]
    assert spans[:3] == [(0, 2, "身体"), (0, 4, "身体"), (0, 5, "疾病")]


def test_concurrent_predictions_match_sequential(tagger, tiny_corpus):
    texts = [document.text for document in tiny_corpus] * 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(tagger.predict, texts)) == [tagger.predict(text) for text in texts]


def test_empty_and_control_character_texts_are_tagged(tagger):
    assert tagger.predict("") == []
    for text in ["\ud800", "\x00", "\u2000\u2001", " " * 999]:
        assert all(e.text == text[e.start : e.end] for e in tagger.predict(text))


def test_predict_many_is_lazy(tagger):
    assert list(islice(tagger.predict_many("" for _ in count()), 2)) == [[], []]


def test_evaluate_scores_against_all_the_gold(tagger, tiny_corpus):
    unseen_type = Document("今日天气晴", [Entity(2, 4, "天气")])
    micro = tagger.evaluate([*tiny_corpus, unseen_type]).micro
    assert (micro.precision, micro.recall) == (1, pytest.approx(18 / 19))


def test_lexicon_is_saved_with_model(make_tagger, tiny_corpus, tmp_path):
    make_tagger(lexicon=[Term("肩周炎", "疾病")], epochs=1).fit(tiny_corpus).save(tmp_path)
    assert "肩周炎" in KGEnhancedTagger.load(tmp_path).model.predictor.preprocessor.knowledge.terms


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.predict(None), "not a NoneType"),
        (lambda t: t.predict_many("胃痛"), "call predict"),
        (lambda t: t.predict_many(pd.DataFrame({"主诉": ["胃痛"]})), "predict_dataframe"),
        (lambda t: t.evaluate([Document("胃痛", predicted=True)]), "--accept-predictions"),
        (lambda t: KGEnhancedTagger().fit([Document("胃痛", predicted=True)]), "predictions"),
        (lambda t: t.evaluate(["胃痛"]), "read_corpus"),
        (lambda t: KGEnhancedTagger().predict("胃痛"), "not trained"),
        (lambda t: KGEnhancedTagger(lexicon="terms.tsv"), "read_terms"),
        (lambda t: KGEnhancedTagger().fit([Document("胃痛")]), "0 entity types"),
        (lambda t: KGEnhancedTagger().fit([Document("胃", [Entity(0, 2, "x")])]), "Document 1"),
    ],
)
def test_invalid_arguments_raise_kgner_error(tagger, call, message):
    with pytest.raises(KgnerError, match=message):
        call(tagger)


def truncate_weights(directory):
    (directory / "model.safetensors").write_bytes(
        (directory / "model.safetensors").read_bytes()[:100]
    )


def overwrite_weights(directory):
    file = directory / "network.safetensors"
    file.write_bytes(b"x" * file.stat().st_size)


def raise_format_version(directory):
    manifest = json.loads((directory / "kgner.json").read_bytes()) | {"format": 99}
    (directory / "kgner.json").write_text(json.dumps(manifest), encoding="utf-8")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate_weights, "truncated"),
        (overwrite_weights, "damaged"),
        (raise_format_version, "newer kgner"),
        (lambda directory: (directory / "kgner.json").unlink(), "not a kgner model directory"),
        (shutil.rmtree, "no model directory"),
    ],
)
def test_invalid_model_directory_error_names_cause(tiny_model, tmp_path, damage, message):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    damage(directory)
    with pytest.raises(KgnerError, match=message):
        KGEnhancedTagger.load(directory)


def test_save_is_atomic_and_preserves_user_files(tagger, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine", encoding="utf-8")
    with pytest.raises(KgnerError, match="not a kgner model directory"):
        tagger.save(tmp_path)

    directory = tmp_path / "model"
    tagger.save(directory)
    shutil.copy(tmp_path / "notes.txt", directory)
    tagger.save(directory)
    before = {file.name: file.read_bytes() for file in directory.iterdir()}
    assert before["notes.txt"] == b"mine"

    def raise_disk_full(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr("kgner.model.serialization.write_card", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        tagger.save(directory)
    assert {file.name: file.read_bytes() for file in directory.iterdir()} == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "notes.txt"]


def test_failed_rename_keeps_new_model(tagger, tmp_path, monkeypatch):
    def raise_busy(*arguments):
        raise OSError(16, "Device or resource busy")

    monkeypatch.setattr("pathlib.Path.rename", raise_busy)
    with pytest.raises(KgnerError, match="The new model is whole in"):
        tagger.save(tmp_path / "model")
    [temporary_path] = tmp_path.iterdir()
    assert KGEnhancedTagger.load(temporary_path).predict("胃痛") == tagger.predict("胃痛")


def test_model_files_have_equal_permissions(tiny_model):
    assert len({file.stat().st_mode for file in tiny_model.iterdir()}) == 1


@pytest.mark.parametrize("bfloat16", [False, True])
def test_predictions_are_batch_independent_in_each_precision(
    bfloat16, tiny_model, tiny_corpus, monkeypatch
):
    monkeypatch.setattr("kgner.devices._cpu_has_bfloat16", lambda: bfloat16)
    tagger = KGEnhancedTagger.load(tiny_model, "cpu")
    assert tagger.evaluate(tiny_corpus).micro.f1 == 1
    alone, beside = (
        tagger.predict("患者诉胃痛"),
        next(tagger.predict_many(["患者诉胃痛", "无" * 400])),
    )
    assert alone and [e.span for e in alone] == [e.span for e in beside]
    assert [e.score for e in alone] == pytest.approx([e.score for e in beside], abs=2e-4)


def test_saved_weights_are_not_rounded_to_bfloat16(make_tagger, tiny_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("kgner.devices._cpu_has_bfloat16", lambda: True)
    make_tagger(epochs=2).fit(tiny_corpus).save(tmp_path / "first")
    loaded = KGEnhancedTagger.load(tmp_path / "first", "cpu")
    loaded.predict("胃痛")
    loaded.save(tmp_path / "second")
    weights = load_file(tmp_path / "second/model.safetensors")[
        "encoder.layer.1.output.dense.weight"
    ]
    assert not torch.equal(weights, weights.bfloat16().float())


@pytest.mark.parametrize("name", ["model-1", "model-1-exported", "model-1-cascade"])
def test_pickled_and_copied_taggers_predict_same_entities(name):
    tagger, text = KGEnhancedTagger.load(Path(__file__).parents[1] / "formats" / name), "膝关节炎"
    expected = tagger.predict(text)
    assert expected == pickle.loads(pickle.dumps(tagger)).predict(text) != []
    assert expected == copy.deepcopy(tagger).predict(text)


def test_evaluation_on_training_records_warns(tagger, tiny_corpus, caplog):
    tagger.evaluate([Document(f"{d.text}。", d.entities) for d in tiny_corpus])
    assert not caplog.text
    tagger.evaluate(tiny_corpus)
    assert "trained on about 100% of these records" in caplog.text


def test_fingerprint_estimates_overlap_with_large_corpus():
    fingerprint = build_fingerprint(f"记录{index}" for index in range(5000))
    texts = [f"记录{index}" for index in range(2500, 7500)]
    assert estimate_overlap(fingerprint, texts) == pytest.approx(0.5, abs=0.15)


def test_predicted_white_space_is_removed(make_tagger):
    corpus = [Document("\n\n无 肺癌", [Entity(0, 2, "疾病"), Entity(3, 6, "疾病")])]
    tagger = make_tagger("lite", context=["conv:32"]).fit(corpus)
    assert predict_mentions(tagger, corpus[0].text) == [(4, 6, "肺癌")]
