"""Fitting a loaded tagger continues from its weights."""

from dataclasses import replace
from pathlib import Path

import pytest

from kgner import Document, Entity, KGEnhancedTagger, KgnerError
from kgner.model.export.export import export_model


def continue_training(model_directory, documents, **overrides):
    tagger = KGEnhancedTagger.load(model_directory, "cpu")
    tagger.config = tagger.config.replace(**overrides)
    return tagger.fit(documents)


def relabel(documents, labels):
    """Keep the entities whose label is a key of `labels`, under the corresponding value."""
    return [
        Document(
            d.text, [replace(e, label=labels[e.label]) for e in d.entities if e.label in labels]
        )
        for d in documents
    ]


def test_fit_keeps_loaded_weights(tiny_model, tiny_corpus):
    tagger = continue_training(tiny_model, tiny_corpus[:1], epochs=1, learning_rate=1e-5)
    assert tagger.evaluate(tiny_corpus).micro.f1 == 1


def test_new_label_does_not_erase_old_labels(tiny_model, tiny_corpus, tmp_path):
    weather = Document(tiny_corpus[-1].text, [Entity(2, 4, "天气")])
    continue_training(tiny_model, [*relabel(tiny_corpus[:-1], {}), weather]).save(tmp_path)
    assert KGEnhancedTagger.load(tmp_path).evaluate([*tiny_corpus[:-1], weather]).micro.f1 == 1


def test_renamed_labels_replace_old_labels(tiny_model, tiny_corpus):
    labels = {label: f"新{label}" for label in KGEnhancedTagger.load(tiny_model).labels}
    renamed = relabel(tiny_corpus, labels)
    tagger = continue_training(tiny_model, renamed, epochs=1, learning_rate=1e-5)
    assert tagger.labels == list(labels.values())
    assert tagger.evaluate(renamed).micro.f1 == 1


@pytest.mark.parametrize("name", ["model-1-exported", "model-1-cascade"])
def test_model_without_trainable_weights_is_refused(name, tiny_corpus):
    with pytest.raises(KgnerError, match="no weights that training can continue from"):
        continue_training(Path(__file__).parents[2] / "formats" / name, tiny_corpus)


def test_exported_model_with_weights_continues_training(tiny_model, tiny_corpus, tmp_path):
    texts = [document.text for document in tiny_corpus]
    export_model(KGEnhancedTagger.load(tiny_model), texts, keep_weights=True).tagger.save(tmp_path)
    assert KGEnhancedTagger.load(tmp_path).model.predictor.backend.name == "onnx"
    tagger = continue_training(tmp_path, tiny_corpus[:1], epochs=1, learning_rate=1e-5)
    assert tagger.evaluate(tiny_corpus).micro.f1 == 1
