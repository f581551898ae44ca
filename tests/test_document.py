"""The document types, and their JSON form."""

import json
import random

import pytest

from kgner import Document, Entity, KgnerError, Section, read_corpus, write_corpus
from kgner.document import check_gold, register_entity_field
from kgner.io.jsonl import from_record, to_json_line, to_record


def test_record_omits_fields_without_value():
    document = Document("胃痛", [Entity(0, 2, "症状", historical=False)])
    entity = {"start": 0, "end": 2, "label": "症状", "historical": False}
    assert to_record(document) == {"text": "胃痛", "entities": [entity]}


def test_json_lines_round_trip_fields_and_columns_of_same_name(tmp_path):
    rng = random.Random(0)
    names = [name + "_" * n for name in ("column", "sections", "predicted") for n in range(3)]
    values = [True, "主诉", None, [{"start": 0, "end": 1, "name": "A"}], 10**20]
    documents = [
        Document(
            "主诉：胃痛",
            [Entity(3, 5, "症状", "胃痛", 0.5, section="主诉")],
            columns={name: rng.choice(values) for name in rng.sample(names, rng.randrange(6))},
            sections=rng.choice([[], [Section(0, 5, "主诉")]]),
            column=rng.choice([None, "病历"]),
            predicted=rng.random() < 0.5,
        )
        for _ in range(200)
    ]
    write_corpus(documents, tmp_path / "corpus.jsonl")
    assert read_corpus(tmp_path / "corpus.jsonl") == documents
    assert [from_record(json.loads(to_json_line(d))) for d in documents] == documents


def test_reserved_keys_of_other_types_are_read_as_columns(tmp_path):
    columns = {"predicted": "yes", "sections": ["内科"], "column": 3}
    record = to_record(Document("胃痛", [Entity(0, 2, "症状")])) | columns
    (tmp_path / "corpus.jsonl").write_text(json.dumps(record), encoding="utf-8")
    [document] = read_corpus(tmp_path / "corpus.jsonl")
    assert (document.columns, document.predicted, document.sections) == (columns, False, [])


def test_section_offsets_may_be_whole_floats():
    record = {
        "text": "主诉",
        "entities": [],
        "sections": [{"start": 0.0, "end": 2.0, "name": "主诉"}],
    }
    assert repr(from_record(record).sections) == repr([Section(0, 2, "主诉")])


def test_check_gold_refuses_predictions():
    check_gold([Document("")])
    with pytest.raises(KgnerError, match=r"Document 2: .* predictions"):
        check_gold([Document(""), Document("", predicted=True)])


@pytest.mark.parametrize(("name", "value_type"), [("label", str), ("a b", str), ("sides", list)])
def test_invalid_entity_field_is_refused(name, value_type):
    with pytest.raises(KgnerError, match="must be"):
        register_entity_field(name, value_type)
