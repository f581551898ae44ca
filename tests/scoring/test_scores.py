import json
import random

import pytest
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.scoring import Counts, Recall, score


def make_entities(*spans):
    return [Entity(*span) for span in spans]


def sample_flat_entities(rng, length):
    entities, start = [], rng.randrange(3)
    while (end := start + rng.randint(1, 3)) <= length:
        entities.append(Entity(start, end, rng.choice("ABC")))
        start = end + rng.randrange(3)
    return entities


def encode_bio(entities, length):
    row = ["O"] * length
    for e in entities:
        row[e.start : e.end] = [f"B-{e.label}"] + [f"I-{e.label}"] * (e.end - e.start - 1)
    return row


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_strict_seqeval(seed):
    rng = random.Random(seed)
    gold = [Document("字" * 12, sample_flat_entities(rng, 12)) for _ in range(40)]
    predicted = [
        d.entities[1:] if rng.random() < 0.5 else sample_flat_entities(rng, 12) for d in gold
    ]
    predicted[0] = make_entities((0, 2, "OnlyPredicted"))
    oracle = classification_report(
        [encode_bio(d.entities, 12) for d in gold],
        [encode_bio(entities, 12) for entities in predicted],
        mode="strict",
        scheme=IOB2,
        output_dict=True,
        zero_division=0,
    )
    scores = score(gold, predicted)
    metrics = {f"{name} avg": getattr(scores, name) for name in ("micro", "macro", "weighted")}
    metrics |= scores.by_type
    assert metrics.keys() == oracle.keys()
    for name, row in oracle.items():
        actual = metrics[name].precision, metrics[name].recall, metrics[name].f1
        assert actual == pytest.approx((row["precision"], row["recall"], row["f1-score"]))


def test_errors_are_classified_with_examples():
    gold = make_entities((0, 3, "部位"), (4, 6, "症状"), (7, 9, "药物"), (12, 14, "检查"))
    predicted = make_entities((1, 3, "部位"), (4, 6, "疾病"), (9, 11, "药物"), (12, 14, "检查"))
    scores = score([Document("膝关节有积液用激素后再做彩超", gold, id="r7")], [predicted])
    assert scores.errors == {"boundary": 1, "type": 1, "missed": 1, "spurious": 1}
    assert scores.confusion["type", "症状", "疾病"] == 1
    assert scores.to_dict(examples=1)["examples"]["boundary"] == [
        {
            "count": 1,
            "record": "r7",
            "gold": {"start": 0, "end": 3, "label": "部位", "text": "膝关节"},
            "predicted": {"start": 1, "end": 3, "label": "部位", "text": "关节"},
        }
    ]
    assert "关节" not in json.dumps(scores.to_dict(), ensure_ascii=False)


def test_error_pairing_prefers_equal_type_to_larger_overlap():
    scores = score(
        [Document("左肺上叶癌", make_entities((0, 5, "A")))],
        [make_entities((0, 4, "B"), (4, 5, "A"))],
    )
    assert scores.confusion == {("boundary", "A", "A"): 1, ("spurious", None, "B"): 1}


@pytest.mark.parametrize("seed", range(20))
def test_each_unmatched_span_is_in_exactly_one_error(seed):
    rng = random.Random(seed)

    def sample_spans():
        starts = [rng.randrange(30) for _ in range(10)]
        return {(s, s + rng.randint(1, 6), rng.choice("AB")) for s in starts}

    gold, predicted = sample_spans(), sample_spans()
    scores = score([Document("字" * 36, make_entities(*gold))], [make_entities(*predicted)])
    assert sorted(m.gold.span for m in scores.mistakes if m.gold) == sorted(gold - predicted)
    assert sorted(m.predicted.span for m in scores.mistakes if m.predicted) == sorted(
        predicted - gold
    )
    missed = [m.gold for m in scores.mistakes if m.kind == "missed"]
    spurious = [m.predicted for m in scores.mistakes if m.kind == "spurious"]
    assert not any(a.start < b.end and b.start < a.end for a in missed for b in spurious)
    inner = [a for a in gold if any(b[0] <= a[0] and a[1] <= b[1] and a[:2] != b[:2] for b in gold)]
    assert scores.nested == Recall(len(predicted.intersection(inner)), len(inner))


def test_nested_gold_lowers_recall_of_flat_prediction():
    gold = Document("左肺上叶癌", make_entities((0, 5, "疾病"), (0, 4, "部位"), (0, 2, "部位")))
    scores = score([gold], [make_entities((0, 5, "疾病"), (0, 5, "疾病"))])
    assert scores.micro == Counts(correct=1, predicted=1, gold=3)
    assert scores.nested == Recall(correct=0, gold=2)


def test_mentions_are_seen_rare_or_unseen():
    training = [Document("胃痛", make_entities((0, 2, "症状")))] * 3
    training += [Document("头晕", make_entities((0, 2, "症状")))] * 2
    gold = Document("胃痛头晕咳嗽", make_entities((0, 2, "症状"), (2, 4, "症状"), (4, 6, "症状")))
    scores = score([gold], [make_entities((0, 2, "症状"), (3, 4, "症状"))], training)
    assert scores.by_familiarity == {
        "seen": Counts(1, 1, 1),
        "rare": Counts(0, 0, 1),
        "unseen": Counts(0, 1, 1),
    }
    assert scores.to_dict()["by_type"]["症状"]["training"] == 5
    assert score([gold], [[]]).by_familiarity == {}


def test_calibration_error_is_difference_of_score_and_precision():
    gold = [Document("胃痛", make_entities((0, 2, "A")))] * 4
    predicted = [
        [Entity(0, end, "A", score=s)] for end, s in [(2, 1), (2, 0.9), (2, 0.3), (1, 0.3)]
    ]
    assert score(gold, predicted).calibration_error == pytest.approx((0.1 + 0.4) / 4)
    assert score(gold, [d.entities for d in gold]).calibration_error is None


def test_empty_input_scores_zero_and_length_mismatch_raises_error():
    assert score([], []).macro.f1 == score([Document("")], [[]]).micro.f1 == 0
    with pytest.raises(KgnerError, match="0 lists of predictions for 1 gold"):
        score([Document("胃")], [])
