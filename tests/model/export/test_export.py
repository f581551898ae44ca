import os
import subprocess
import sys

import numpy as np
import pytest

from kgner import KGEnhancedTagger, KgnerError
from kgner.model.export import export, quantization
from kgner.model.export.export import export_model

ALL_LAYER_TYPES = {
    "knowledge": ["graph", "pinyin", "components", "terms", "softlexicon", "descriptions"],
    "context": ["bilstm:16", "attention:12", "conv:32"],
}


def list_texts(corpus):
    return [document.text for document in corpus]


@pytest.fixture(scope="module")
def exported(tiny_model, tiny_corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantization, "MIN_MATRIX_SIZE", 1024)
        export_model(KGEnhancedTagger.load(tiny_model), list_texts(tiny_corpus)).tagger.save(
            directory
        )
    return directory


@pytest.mark.parametrize(
    ("preset", "keys"),
    [("default", {}), ("lite", {}), ("dg-span", {"fgm": 0}), ("albert-softmax", ALL_LAYER_TYPES)],
)
@pytest.mark.usefixtures("float32")
def test_scores_match_at_lengths_other_than_the_example(
    preset, keys, make_tagger, tiny_corpus, monkeypatch
):
    monkeypatch.setattr(export, "MIN_ENTITY_COUNT", 0)
    monkeypatch.setattr(export, "_predict_and_time", lambda *_: ({1}, 1))
    tagger = make_tagger(preset, epochs=3, **keys).fit(tiny_corpus)
    original, copy = tagger.model.predictor, export_model(tagger, int8=False).tagger.model.predictor
    for length in (1, 3, 250):
        batch = original.preprocessor.collate_batch([("胃痛ct膝关节" * 50)[:length]])
        np.testing.assert_allclose(copy.backend(batch), original.backend(batch), atol=2e-3)


def test_int8_model_predicts_the_same_spans(exported, tiny_corpus):
    graph = (exported / "network.onnx").read_bytes()
    assert b"DynamicQuantizeMatMul" in graph
    assert b"conversion.py" not in graph  # The exporter's stack traces contain local paths.
    assert KGEnhancedTagger.load(exported).evaluate(tiny_corpus).micro.f1 == 1


def test_int8_weights_cannot_overflow_on_a_cpu_without_vnni(exported):
    import onnx

    graph = onnx.load(exported / "network.onnx").graph
    names = {node.input[1] for node in graph.node if node.op_type == "DynamicQuantizeMatMul"}
    matrices = [onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name in names]
    largest = max(np.abs(matrix).max() for matrix in matrices)
    assert 2 * 255 * int(largest) < 2**15


def test_predictions_are_independent_of_batch_and_threads(exported, tiny_corpus):
    tagger = KGEnhancedTagger.load(exported)
    many = [*list_texts(tiny_corpus), "发热" * 200, "", "胃"] * 5
    alone = [tagger.predict(text) for text in many]
    tagger.model.predictor.backend.threads = 3
    assert list(tagger.predict_many(many)) == alone


def test_exported_model_needs_no_torch_network_or_utf8_locale(exported, tmp_path):
    script = (
        "import sys; from kgner.cli import main; sys.modules['torch'] = None;"
        "sys.argv[1:] = ['predict', sys.argv[1], '--text', '\\u8bca\\u65ad\\u4e3a\\u6025\\u6027"
        "\\u9611\\u5c3e\\u708e']; main()"
    )
    settings = {"LC_ALL": "C", "PYTHONUTF8": "0", "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", script, exported], env=os.environ | settings, capture_output=True
    )
    assert '"text":"急性阑尾炎"' in run.stdout.decode(), run.stderr


def test_low_agreement_is_rejected(tiny_model, tiny_corpus, monkeypatch):
    monkeypatch.setattr(quantization, "MIN_MATRIX_SIZE", 1)
    monkeypatch.setattr(quantization, "MAX_QUANTIZED_WEIGHT", 0.51)
    with pytest.raises(KgnerError, match="so it was not written"):
        export_model(KGEnhancedTagger.load(tiny_model), list_texts(tiny_corpus))


def test_verification_with_too_few_entities_is_rejected(tiny_model):
    with pytest.raises(KgnerError, match="too few"):
        export_model(KGEnhancedTagger.load(tiny_model), ["今日天气晴"])


def test_exported_model_rejects_reexport_and_gpu(exported):
    with pytest.raises(KgnerError, match="nothing to export"):
        export_model(KGEnhancedTagger.load(exported))
    with pytest.raises(KgnerError, match="use the original"):
        KGEnhancedTagger.load(exported, "cuda")
