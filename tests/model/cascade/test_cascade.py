import copy
import json
import pickle
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pycrfsuite
import pytest

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.model.cascade import Cascade, training
from kgner.model.cascade.layer import CrfLayer
from kgner.model.config import load_config

PARTS = ["膝关节", "腰椎", "颈椎", "肩关节", "股骨", "脊髓"]
FRAMES = [("诊断为", "损伤", "。"), ("", "骨折", "三年。"), ("检查", "", "正常。")]


def build_document(before, part, disease, after):
    start, end = len(before), len(before + part)
    entities = [Entity(start, end, "身体")]
    if disease:
        entities.append(Entity(start, end + len(disease), "疾病"))
    return Document(before + part + disease + after, entities)


CORPUS = [build_document(before, part, *rest) for part in PARTS for before, *rest in FRAMES]


def fit_cascade(documents=CORPUS, preset="cascade-crf", **keys):
    return Cascade.fit(documents, load_config(preset, epochs=30, **keys))


def list_spans(entities):
    return [entity.span for entity in entities]


def read_feature_names(model, directory):
    """Yield the feature names of each saved layer."""
    model.save(directory)
    for file in sorted(directory.glob("*.crfsuite")):
        tagger = pycrfsuite.Tagger()
        tagger.open(str(file))
        yield set(tagger.info().attributes)


@pytest.fixture(scope="module")
def cascade():
    return fit_cascade()


@pytest.mark.parametrize("units", ["characters", "words"])
def test_two_layers_learn_nested_entities(units):
    documents = [document for document in CORPUS if "脊髓" not in document.text]
    model = fit_cascade(documents, units=units)
    assert (model.labels, model.simple_types) == (["疾病", "身体"], ["身体"])
    predictions = model.tag([document.text for document in documents])
    assert list(map(list_spans, predictions)) == [
        list_spans(document.entities) for document in documents
    ]


def test_single_layer_learns_outermost_entities():
    model = fit_cascade(preset="crf")
    assert list_spans(model.tag(["诊断为腰椎损伤。"])[0]) == [(3, 7, "疾病")]


def test_third_nesting_level_is_reported(caplog):
    entities = [Entity(0, 2, "身体"), Entity(0, 4, "身体"), Entity(0, 5, "疾病")]
    fit_cascade([Document("左肺上叶癌", entities)])
    assert "cannot learn 1 of 3 entities" in caplog.text


def test_entities_inside_a_word_are_reported(caplog):
    fit_cascade([Document("高血压", [Entity(1, 3, "检查")]), *CORPUS[:1]], units="words")
    assert "cannot learn 1 of 3 entities" in caplog.text


def test_flat_corpus_gives_flat_output():
    flat = [Document(document.text, document.entities[-1:]) for document in CORPUS]
    model = fit_cascade(flat)
    assert model.simple_types == ["身体"]
    predictions = model.tag([document.text for document in flat])
    assert list(map(list_spans, predictions)) == [
        list_spans(document.entities) for document in flat
    ]


def test_training_accepts_one_record_with_one_label():
    model = fit_cascade([Document("检查腰椎正常", [Entity(2, 4, "身体")]), Document("")])
    assert list_spans(model.tag(["检查腰椎正常"])[0]) == [(2, 4, "身体")]


def test_offsets_refer_to_the_original_text(cascade):
    [predictions] = cascade.tag(["𬌗 \r\n。診斷為頸椎損傷。"])
    assert [(e.start, e.end, e.text) for e in predictions] == [(8, 10, "頸椎"), (8, 12, "頸椎損傷")]


def test_multiple_labels_per_span_require_training_examples(cascade, monkeypatch):
    assert fit_cascade(
        [Document("腰椎", [Entity(0, 2, "身体"), Entity(0, 2, "疾病")])]
    ).same_span_label_pairs == {
        ("身体", "疾病"),
        ("疾病", "身体"),
    }
    monkeypatch.setattr(cascade.layers[0], "predict_spans", lambda *_: {(0, 2, 1): 0.9})
    monkeypatch.setattr(cascade.layers[1], "predict_spans", lambda *_: {(0, 2, 0): 0.4})
    assert list_spans(cascade.tag(["腰椎"])[0]) == [(0, 2, "身体")]
    multi_label_model = replace(cascade, same_span_label_pairs=frozenset({("身体", "疾病")}))
    assert list_spans(multi_label_model.tag(["腰椎"])[0]) == [(0, 2, "疾病"), (0, 2, "身体")]


def test_threshold_is_a_lower_bound_on_scores(cascade):
    texts = ["诊断为腰椎损伤。", "诊断为韧带损伤。", "腕骨骨折"]
    scores = [entity.score for predictions in cascade.tag(texts) for entity in predictions]
    strict = replace(cascade, config=cascade.config.replace(threshold=0.8))
    assert (
        min(scores) < 0.8 < min(e.score for predictions in strict.tag(texts) for e in predictions)
    )


def test_scores_are_lower_for_unseen_mentions(cascade):
    seen, unseen = (
        predictions[-1] for predictions in cascade.tag(["诊断为腰椎损伤。", "诊断为韧带损伤。"])
    )
    assert seen.span == unseen.span
    assert 0 < unseen.score < seen.score <= 1


@pytest.mark.parametrize("end", ["。", ""])
def test_long_text_has_no_missing_or_duplicate_spans(end):
    sentences = [document.text.replace("。", "，") for document in CORPUS]
    model = fit_cascade(
        [Document(text, d.entities) for text, d in zip(sentences, CORPUS, strict=True)]
    )
    sentence = "诊断为腰椎损伤，" + end
    expected = [
        (start + 3, start + stop, label)
        for start in range(0, 400 * len(sentence), len(sentence))
        for stop, label in [(5, "身体"), (7, "疾病")]
    ]
    assert list_spans(model.tag([sentence * 400])[0]) == expected


def test_random_texts_give_valid_spans_across_threads(cascade):
    generator = random.Random(0)
    pieces = [
        *PARTS,
        "损伤",
        "骨折",
        "诊断为",
        "。",
        " ",
        "\r\n",
        "\0",
        "\ud800",
        "𬌗",
        "ＣT",
        "1.5%",
    ]
    texts = ["".join(generator.choices(pieces, k=generator.randrange(20))) for _ in range(100)]
    together = cascade.tag(texts)
    with ThreadPoolExecutor(8) as pool:
        assert [
            predictions for [predictions] in pool.map(cascade.tag, [[t] for t in texts])
        ] == together
    assert sum(map(len, together)) > 50
    for text, predictions in zip(texts, together, strict=True):
        assert list_spans(predictions) == sorted(set(list_spans(predictions)))
        assert all(entity.text == text[entity.start : entity.end] != "" for entity in predictions)


def test_save_and_load_preserve_predictions(cascade, tmp_path):
    cascade.save(tmp_path)
    texts = ["診斷為頸椎損傷。", "股骨骨折三年。", ""]
    assert Cascade.load(tmp_path, cascade.config).tag(texts) == cascade.tag(texts)


def test_corrupt_layer_file_is_rejected(cascade, tmp_path):
    cascade.save(tmp_path)
    file = tmp_path / "layer2.crfsuite"
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(KgnerError, match=r"layer2\.crfsuite is damaged"):
        Cascade.load(tmp_path, cascade.config)


def test_saved_model_contains_only_hashed_features(cascade, tmp_path):
    for names in read_feature_names(cascade, tmp_path):
        assert len(names) > 20
        assert all(re.fullmatch(r"\d{1,7}", name) for name in names)
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert not any(word.encode() in stored for word in [*PARTS, "诊断", "损伤"])


def test_fusion_features_affect_only_the_second_layer(cascade, tmp_path):
    first, second = read_feature_names(cascade, tmp_path)
    plain_first, plain_second = read_feature_names(fit_cascade(fusion_features=False), tmp_path)
    assert first == plain_first
    assert len(second - plain_second) > 20


@pytest.mark.parametrize("fusion", [True, False])
def test_second_layer_uses_first_layer_predictions(fusion, monkeypatch):
    model = fit_cascade(fusion_features=fusion)
    cascaded_entity = model.tag(["诊断为腰椎损伤。"])[0][-1]
    monkeypatch.setattr(model.layers[0], "predict_spans", lambda columns, threshold: {})
    assert all(
        entity.score < cascaded_entity.score for entity in model.tag(["诊断为腰椎损伤。"])[0]
    )


def test_second_layer_trains_on_out_of_fold_predictions(monkeypatch):
    """Only a first layer trained on the outlier or its duplicate could predict its entity."""
    outlier = Document("今天天气很好", [Entity(2, 4, "天象")])
    first_layer_spans, features = {}, training.extract_last_layer_features

    def record_features(units, simple, fusion):
        first_layer_spans["".join(unit.text for unit in units)] = simple
        return features(units, simple, fusion)

    monkeypatch.setattr(training, "extract_last_layer_features", record_features)
    model = fit_cascade([outlier, outlier, *CORPUS], simple_types=["身体", "天象"])
    assert list_spans(model.tag([outlier.text])[0]) == [(2, 4, "天象")]
    assert model.labels.index("天象") not in [
        label for _, _, label in first_layer_spans[outlier.text]
    ]
    assert first_layer_spans["诊断为腰椎损伤。"] == [(3, 5, model.labels.index("身体"))]


def test_training_is_deterministic_and_reports_progress(cascade, capfd):
    reports = []
    again = Cascade.fit(CORPUS, cascade.config, lambda *report: reports.append(report[1:]))
    assert [layer.weights for layer in again.layers] == [layer.weights for layer in cascade.layers]
    assert reports == sorted(reports)
    assert (reports[0], reports[-1]) == ((1, 210), (210, 210))
    assert capfd.readouterr() == ("", "")


def test_keyboard_interrupt_stops_training():
    def raise_interrupt(number):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        CrfLayer.fit([([["甲", "乙"]], [(0, 1, 0)])], 5, raise_interrupt)


def test_invalid_training_input_is_rejected():
    with pytest.raises(KgnerError, match=r"simple_types has 部位.*Choose from 疾病, 身体"):
        fit_cascade(simple_types=["部位"])
    with pytest.raises(KgnerError, match="no entities"):
        fit_cascade([Document("未见异常")])


def test_jieba_is_imported_lazily_without_output():
    script = (
        "import sys, kgner.model.cascade.units as units; assert 'jieba' not in sys.modules; "
        "units.split_units('ct', 'words'); assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-Wall", "-c", script], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copied_cascade_predicts_the_same(cascade, clone):
    texts = [document.text for document in CORPUS]
    assert clone(cascade).tag(texts) == cascade.tag(texts)


def test_format_1_keys_are_migrated(cascade, tmp_path):
    cascade.save(tmp_path)
    settings = json.loads((tmp_path / "cascade.json").read_bytes())
    settings["nested"] = settings.pop("nested_label_pairs")
    settings["twins"] = settings.pop("same_span_label_pairs")
    settings["folding"] = settings.pop("normalizer")
    (tmp_path / "cascade.json").write_text(json.dumps(settings), encoding="utf-8")
    texts = ["診斷為頸椎損傷。"]
    assert Cascade.load(tmp_path, cascade.config).tag(texts) == cascade.tag(texts)


@pytest.mark.parametrize("free_bytes", [1000, 100_000])
def test_full_temporary_disk_is_reported(free_bytes):
    resource = pytest.importorskip("resource")
    examples = [([[str(number), str(-number)]], [(0, 1, number % 3)]) for number in range(4000)]
    assert len(CrfLayer.fit(examples, 5, lambda _: None).weights) > free_bytes
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(KgnerError, match="set TMPDIR"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, limits[1]))
        try:
            CrfLayer.fit(examples, 5, lambda _: None)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
