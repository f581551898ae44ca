"""The contract that every preset keeps."""

import pytest

from kgner import KGEnhancedTagger
from kgner.model.config import list_presets
from kgner.model.decoding.spans import select_outermost_spans


def get_spans(entities):
    return [entity.span for entity in entities]


@pytest.mark.parametrize("preset", list_presets())
def test_preset_overfits_round_trips_and_is_batch_independent(
    preset, make_tagger, tiny_corpus, tmp_path
):
    tagger = make_tagger(preset)
    config = tagger.config
    corpus = tiny_corpus if config.system == "network" else tiny_corpus * 5
    texts = [document.text for document in tiny_corpus]
    predicted = list(tagger.fit(corpus).predict_many(texts))

    for document, entities in zip(tiny_corpus, predicted, strict=True):
        gold = get_spans(document.entities)
        if preset == "cascade-crf":  # Two layers hold two levels of nesting.
            assert set(select_outermost_spans(gold)) <= set(get_spans(entities)) <= set(gold)
        else:
            assert get_spans(entities) == (
                gold if config.scores_spans else select_outermost_spans(gold)
            )
        assert all(e.text == document.text[e.start : e.end] and 0 < e.score <= 1 for e in entities)

    tagger.save(tmp_path / "model")
    loaded = KGEnhancedTagger.load(tmp_path / "model")
    assert list(loaded.predict_many(texts)) == predicted
    assert [get_spans(loaded.predict(text)) for text in texts] == [get_spans(p) for p in predicted]
    beside_others = list(loaded.predict_many(["发热" * 200, "", *texts[::-1]]))
    assert [get_spans(p) for p in beside_others[:1:-1]] == [get_spans(p) for p in predicted]

    stored = b"".join(file.read_bytes() for file in (tmp_path / "model").iterdir())
    for mention in ("急性阑尾炎", "左肺上叶", "脑梗死", "天气"):
        assert mention.encode() not in stored
        assert ascii(mention)[1:-1].encode() not in stored
