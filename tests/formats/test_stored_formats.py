"""Directories that earlier code wrote still load. Never regenerate one: add one for each version.

Their facts about characters are invented, and their encoders are random.
"""

import json
from pathlib import Path

import pytest

from kgner import KGEnhancedTagger, read_corpus
from kgner.experiments.directory import StudyDirectory
from kgner.knowledge.graph import load_graph
from kgner.knowledge.vectors import GraphVectors
from kgner.model.serialization import FORMAT

HERE = Path(__file__).parent
MODELS = sorted(path.name for path in HERE.glob("model-*") if path.is_dir())


def assert_recorded_predictions(tagger, name):
    """Compare with NAME.jsonl, the output of the commit that wrote the directory."""
    for document in read_corpus(HERE / f"{name}.jsonl"):
        entities = tagger.predict(document.text)
        assert [entity.span for entity in entities] == [entity.span for entity in document.entities]
        # int8 kernels round differently on each kind of processor.
        tolerance = 0.02 if "exported" in name else 2e-4
        expected_scores = [entity.score for entity in document.entities]
        assert [entity.score for entity in entities] == pytest.approx(
            expected_scores, abs=tolerance
        )


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("name", MODELS)
def test_stored_model_gives_recorded_predictions_also_after_saving(name, tmp_path):
    tagger = KGEnhancedTagger.load(HERE / name, "cpu")
    assert_recorded_predictions(tagger, name)
    tagger.save(tmp_path)
    assert json.loads((tmp_path / "kgner.json").read_bytes())["format"] == FORMAT
    assert_recorded_predictions(KGEnhancedTagger.load(tmp_path, "cpu"), name)


def test_stored_graph_loads():
    assert ("term:膝关节", "IS_A", "type:身体") in load_graph(HERE / "graph-1")


def test_stored_vectors_load_with_labels():
    vectors = GraphVectors.load(HERE / "vectors-1")
    assert vectors.vectors[vectors.labels.index("character:膝")].tolist() == [2, 3]
    assert (len(vectors.triples), vectors.metrics) == (6, {"model": "TransE"})


def test_stored_study_runs_load():
    study = StudyDirectory(HERE / "study-1")
    outcomes = [study.load_outcome(run.stem) for run in (study.path / "runs").iterdir()]
    assert [len(outcome["predictions"]) for outcome in outcomes] == [6, 6]
    assert len(json.loads((study.path / "results.json").read_bytes())["variants"]) == 2
