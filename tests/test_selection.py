import json

import pytest
from typer.testing import CliRunner

import kgner
from kgner import Document, Entity, KgnerError, read_corpus
from kgner.cli import app
from kgner.selection import select_samples

SCORES = {"甲": 0.99, "乙": 0.4, "丙": 0.6, "丁": 0.5}


class ScoringComponent:
    requires, assigns = (), ("entities", "score")

    def __call__(self, documents):
        for document in documents:
            document.entities = [
                Entity(index, index + 1, "疾病", character, SCORES[character])
                for index, character in enumerate(document.text)
                if character in SCORES
            ]


@pytest.fixture(scope="module")
def pipeline():
    return kgner.load(assertions=False, components=[ScoringComponent()])


def select_texts(pipeline, texts, count, labelled=()):
    return [d.text for d in select_samples(pipeline, map(Document, texts), count, labelled)]


def test_uncertain_records_come_first_and_similar_ones_last(pipeline):
    selected = select_texts(pipeline, ["甲，", "乙。", "乙丁", "丙，", "乙丁", " "], 9)
    assert selected == ["乙丁", "丙，", "甲，", "乙。"]


def test_labelled_texts_and_mentions_are_not_selected_again(pipeline):
    labelled = [Document("乙丁", [Entity(0, 1, "疾病"), Entity(1, 2, "疾病")])]
    assert select_texts(pipeline, ["乙丁", "丁乙", "丙，"], 3, labelled) == ["丙，", "丁乙"]


def test_very_long_record_is_penalized(pipeline):
    assert select_texts(pipeline, ["乙丁" + "。" * 50, "丙，", "甲，"], 1) == ["丙，"]


def test_large_input_is_sampled_across_whole_file(pipeline, monkeypatch):
    monkeypatch.setattr("kgner.selection.MAX_POOL_SIZE", 50)
    indices = [int(text) for text in select_texts(pipeline, map(str, range(5000)), 50)]
    assert len(set(indices)) == 50 and min(indices) < 500 and max(indices) > 4500


def test_invalid_count_raises_error(pipeline):
    with pytest.raises(KgnerError, match="`count` must be at least 1"):
        select_samples(pipeline, [], 0)


def test_command_writes_table_and_label_studio_predictions(tiny_model, tiny_corpus, tmp_path):
    notes = tmp_path / "notes.csv"
    notes.write_text("\n".join(["text", *(d.text for d in tiny_corpus)]), encoding="utf-8")
    command = ["select-samples", str(tiny_model), str(notes), "-n", "3", "-o"]
    for options in ([f"{tmp_path}/out.xlsx"], [f"{tmp_path}/out.json", "--to", "label-studio"]):
        CliRunner().invoke(app, [*command, *options], catch_exceptions=False)
    documents = read_corpus(tmp_path / "out.xlsx")
    assert len(documents) == 3 and all(document.entities for document in documents)
    tasks = json.loads((tmp_path / "out.json").read_bytes())
    assert [task["data"]["text"] for task in tasks] == [document.text for document in documents]
    assert all(task["predictions"] and not task.get("annotations") for task in tasks)
