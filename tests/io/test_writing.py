"""Every writer's output reads back, with no options, as the same documents."""

import json
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from kgner import Document, Entity, KgnerError, read_corpus, write_corpus
from kgner.document import OPTIONAL_ENTITY_FIELDS

CMEEE_ENTITY = {"start_idx": 0, "type": "bod", "entity": "左膝"}
SEGMENTS = [
    *"膝痛𬌗😀 \t\n\r\"',;#[]{}|=\\nOB0-\u3000\u200b\ufeff\u2028\x85\0",
    "\r\n",
    "CT",
    "\\n",
]
LABELS = ["身体", "dis", "B", "a-b", "O", "x_S", "症状,体征"]
OPTIONAL_FIELDS = {"score": 0.25, "assertion": "absent", "cue": "无", "historical": False}
OPTIONAL_FIELDS |= {"code": "007", "term": "膝", "similarity": 1.0}


def make_random_document(rng, number, nested):
    text = "".join(rng.choices(SEGMENTS, k=rng.randint(0 if nested else 1, 15)))
    bounds = sorted(rng.sample(range(len(text) + 1), min(len(text), 5)))
    pairs = [(a, b) for a in bounds for b in bounds if a < b] if nested else pairwise(bounds)
    entities = [Entity(a, b, rng.choice(LABELS), text[a:b]) for a, b in pairs if rng.random() < 0.5]
    return Document(text, entities, id=f"r{number}")


def make_random_corpus(seed, nested=True):
    rng = random.Random(seed)
    return [make_random_document(rng, number, nested) for number in range(rng.choice([1, 2, 12]))]


def write_and_read(documents, path, format=None):
    write_corpus(documents, path, format)
    return read_corpus(path)


@pytest.mark.parametrize("format", ["kgner", "doccano", "label-studio", "brat"])
def test_span_formats_keep_texts_ids_and_nested_entities(format, tmp_path):
    for seed in range(60):
        documents = make_random_corpus(seed)
        assert write_and_read(documents, tmp_path / str(seed), format) == documents, seed


@pytest.mark.parametrize("suffix", [".bio", ".bmes", ".bioes"])
def test_tag_columns_keep_texts_and_flat_entities(suffix, tmp_path):
    for seed in range(60):
        documents = [
            replace(document, id=None) for document in make_random_corpus(seed, nested=False)
        ]
        assert write_and_read(documents, tmp_path / f"out{suffix}") == documents, seed


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xlsx"])
def test_every_field_is_kept(suffix, tmp_path, caplog):
    entity = Entity(1, 2, "身体", "膝", **OPTIONAL_FIELDS)
    documents = [Document("无膝痛", [entity], "007", {"住院号": "0012"})]
    assert write_and_read(documents, tmp_path / f"out{suffix}") == documents
    assert not caplog.text


@pytest.mark.parametrize("format", ["cmeee", "cmeee-v2", "cluener"])
def test_submission_formats_keep_texts_and_nested_entities(format, tmp_path):
    for seed in range(60):
        documents = make_random_corpus(seed)
        copies = write_and_read(documents, tmp_path / "out.json", format)
        assert [(d.text, d.entities) for d in copies] == [(d.text, d.entities) for d in documents]


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("cmeee", [{"text": "左膝痛", "entities": [CMEEE_ENTITY | {"end_idx": 1}]}]),
        ("cmeee-v2", [{"text": "左膝痛", "entities": [CMEEE_ENTITY | {"end_idx": 2}]}]),
        ("cluener", {"id": 0, "text": "左膝痛", "label": {"bod": {"左膝": [[0, 1]]}}}),
    ],
)
def test_submission_formats_use_the_benchmark_keys(format, expected, tmp_path):
    write_corpus([Document("左膝痛", [Entity(0, 2, "bod")])], tmp_path / "out.json", format)
    assert json.loads((tmp_path / "out.json").read_bytes()) == expected


def test_registered_field_is_reported_only_by_formats_that_omit_it(tmp_path, caplog, monkeypatch):
    monkeypatch.setitem(OPTIONAL_ENTITY_FIELDS, "laterality", str)
    monkeypatch.setattr(Entity, "laterality", "left", raising=False)
    documents = [Document("左膝痛", [Entity(0, 2, "bod")])]
    write_corpus(documents, tmp_path / "out.jsonl")
    assert not caplog.text
    write_corpus(documents, tmp_path / "out.bio")
    assert "laterality values left out" in caplog.text


def test_json_keeps_any_column_and_a_lone_surrogate(tmp_path):
    columns = {"meta": {"age": [7, None]}, "label": "门诊"}
    [document] = write_and_read(
        [Document("\ud800痛", [], None, columns | {"text": 1})], tmp_path / "a.jsonl"
    )
    assert document == Document("\ud800痛", [], None, columns | {"text_": 1})


@pytest.mark.parametrize(
    ("suffix", "tags"),
    [(".bio", "B I I B"), (".bmes", "B M E S"), (".bioes", "B I E S")],
)
def test_tag_columns_warn_about_omitted_data(suffix, tags, tmp_path, caplog):
    entities = [Entity(0, 2, "x", score=0.5), Entity(0, 3, "x"), Entity(3, 4, "x")]
    path = tmp_path / f"out{suffix}"
    write_corpus([Document("左肺癌痛", entities, "1", {"科室": "胸外"}), Document("")], path)
    assert path.read_text(encoding="utf-8").split()[1::2] == [f"{tag}-x" for tag in tags.split()]
    kinds = ["Ids", "Records' other fields", "Entities' score values", "Nested and", "Empty texts"]
    assert "左肺" not in caplog.text and "科室" not in caplog.text
    assert all(line.startswith(kind) for line, kind in zip(caplog.messages, kinds, strict=True))


def test_brat_replaces_unsafe_ids_in_file_names(tmp_path, caplog):
    documents = [Document("胃痛", [Entity(0, 1, "body part")], "../up"), Document("无", [], "b")]
    first, second = write_and_read(documents, tmp_path / "brat")
    assert (first.id, second.id, first.entities[0].label) == ("1", "2", "body_part")
    assert [path.name for path in tmp_path.iterdir()] == ["brat"]
    assert "Ids replaced by numbers" in caplog.text and "Labels respelled" in caplog.text
    with pytest.raises(KgnerError, match="exists"):
        write_corpus(documents, tmp_path / "brat")


@pytest.mark.parametrize("format", ["kgner", "doccano", "label-studio", "bio"])
def test_failed_write_preserves_previous_output(format, tmp_path):
    valid = Document("胃痛", [Entity(0, 1, "x")])
    previous = write_and_read([valid], tmp_path / "out", format)
    with pytest.raises(KgnerError, match="record 3: 0-9 is not a span"):
        write_corpus([valid, valid, Document("痛", [Entity(0, 9, "x")])], tmp_path / "out", format)
    assert read_corpus(tmp_path / "out") == previous
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(("name", "format"), [("out.dat", None), ("out.jsonl", "yidu")])
def test_unwritable_format_error_lists_writable_formats(name, format, tmp_path):
    with pytest.raises(KgnerError, match="Choose one with --to: kgner"):
        write_corpus([], tmp_path / name, format)
