import numpy as np
import pytest

from kgner import KGEnhancedTagger
from kgner.document import Document, Entity
from kgner.model.decoding.decoder import UNCALIBRATED
from kgner.model.training.calibration import (
    MAX_CALIBRATION_ENTITIES,
    fit_platt_scaling,
    split_calibration_set,
)


def simulate_predictions(count, slope, intercept, seed=0):
    """Predictions that are right as often as a line through their log-odds says."""
    random = np.random.default_rng(seed)
    evidence = random.uniform(-2, 6, size=count)
    right = random.random(count) < 1 / (1 + np.exp(-(slope * evidence + intercept)))
    gold = [Document("肝", [Entity(0, 1, "身体")] * int(is_right)) for is_right in right]
    return gold, [[Entity(0, 1, "身体", "肝", 1 / (1 + np.exp(-x)))] for x in evidence]


def make_documents(count):
    return [Document(f"肝{number}", [Entity(0, 1, "身体")]) for number in range(count)]


def test_platt_scaling_recovers_slope_and_intercept():
    assert fit_platt_scaling(*simulate_predictions(4000, 0.5, -1)) == pytest.approx(
        (0.5, -1), abs=0.1
    )


def test_calibration_with_few_entities_changes_only_miscalibrated_scores():
    def count_recalibrated(slope, intercept):
        lines = (
            fit_platt_scaling(*simulate_predictions(150, slope, intercept, seed))
            for seed in range(40)
        )
        return sum(line != UNCALIBRATED for line in lines)

    assert count_recalibrated(1, 0) <= 4
    assert count_recalibrated(0.5, -0.5) >= 36


@pytest.mark.parametrize(
    "count, fraction, held_out", [(999, 0.1, 0), (2000, 0, 0), (2000, 0.1, 200), (9000, 0.1, 600)]
)
def test_calibration_set_size_is_bounded(count, fraction, held_out):
    train, test = split_calibration_set(make_documents(count), fraction)
    assert len(test) == held_out <= MAX_CALIBRATION_ENTITIES
    assert sorted(d.text for d in train + test) == sorted(d.text for d in make_documents(count))


def test_calibration_split_keeps_duplicate_texts_together():
    train, held_out = split_calibration_set(make_documents(1000) * 2, 0.1)
    assert held_out and not {d.text for d in train} & {d.text for d in held_out}


def test_calibration_split_keeps_rare_labels_and_large_records_in_training():
    singular = [Document(f"肝{n}", [Entity(0, 1, f"类{n}")]) for n in range(1500)]
    assert split_calibration_set(singular, 0.1).train == singular
    long = Document("肝" * 3000, [Entity(n, n + 1, "身体") for n in range(3000)])
    for index in range(20):
        documents = make_documents(20)
        documents[index] = long
        assert long in split_calibration_set(documents, 0.1).train


def test_scores_are_calibrated_with_no_dev_file(tmp_path):
    """A model can memorise which 肝 is labelled, but on new text it is right by chance."""
    random = np.random.default_rng(0)

    def make_random_labels(count):
        texts = ("肝" + "".join(map(chr, random.integers(0x4E00, 0x6000, 3))) for _ in range(count))
        return [
            Document(text, [Entity(0, 1, random.choice(["甲", "乙"]).item())]) for text in texts
        ]

    keys = {"knowledge": [], "context": ["conv:32", "conv:32"], "fgm": 0, "learning_rate": 0.02}
    train, test = make_random_labels(1000), make_random_labels(1000)

    def measure_error(fraction):
        tagger = KGEnhancedTagger("lite", epochs=12, calibration_share=fraction, **keys)
        tagger.fit(train).save(tmp_path / str(fraction))
        return KGEnhancedTagger.load(tmp_path / str(fraction)).evaluate(test).calibration_error

    assert measure_error(0.2) < 0.08 < 0.2 < measure_error(0)
    assert "calibration learnt from 200 of them" in (tmp_path / "0.2/README.md").read_text("utf-8")


@pytest.mark.parametrize(("column", "group_by"), [("住院号", None), ("病区", "病区")])
def test_calibration_split_keeps_groups_together(column, group_by):
    documents = make_documents(2000)
    for index, document in enumerate(documents):
        document.columns[column] = f"P{index // 20}"
    train, held_out = split_calibration_set(documents, 0.1, group_by)
    assert len(held_out) == 200
    assert not {d.columns[column] for d in train} & {d.columns[column] for d in held_out}
