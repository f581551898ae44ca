"""Datasets with integer tags, in the layouts that the `datasets` library saves."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgner import KgnerError, read_corpus

NAMES = ["B-身体", "O", "I-身体"]
ROWS = [
    {"id": "a", "tokens": list("左膝痛"), "pos_tags": [0, 0, 1], "ner_tags": [0, 2, 1]},
    {"id": "b", "tokens": ["无"], "pos_tags": [1], "ner_tags": [1]},
]
EXPECTED = [("a", "左膝痛", [(0, 2, "身体")]), ("b", "无", [])]
FEATURES = {
    column: {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "List"}
    for column, names in (("pos_tags", ["B-NP", "B-VP"]), ("ner_tags", NAMES))
}
TABLE = pa.Table.from_pylist(ROWS)
METADATA = {"huggingface": json.dumps({"info": {"features": FEATURES}})}


def read_spans(path, **options):
    return [(d.id, d.text, [e.span for e in d.entities]) for d in read_corpus(path, **options)]


@pytest.fixture
def jsonl(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train.jsonl").write_text("\n".join(map(json.dumps, ROWS)), encoding="utf-8")
    return tmp_path / "data/train.jsonl"


@pytest.mark.parametrize("strict", [False, True])
def test_parquet_names_come_from_schema_metadata(strict, tmp_path):
    pq.write_table(TABLE.replace_schema_metadata(METADATA), tmp_path / "train.parquet")
    assert read_spans(tmp_path / "train.parquet", strict=strict) == EXPECTED


def test_save_to_disk_directory_is_read(tmp_path):
    with pa.ipc.new_stream(tmp_path / "data-00000-of-00001.arrow", TABLE.schema) as writer:
        writer.write_table(TABLE)
    (tmp_path / "dataset_info.json").write_text(json.dumps({"features": FEATURES}), "utf-8")
    (tmp_path / "state.json").write_text('{"_data_files": [{"filename": "a"}]}', "utf-8")
    assert read_spans(tmp_path) == read_spans(tmp_path, format="token-lists") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data/dataset_info.json", json.dumps({"features": FEATURES})),
        ("dataset_infos.json", json.dumps({"x": {"features": {"ner_tags": [{"names": NAMES}]}}})),
        ("data/labels.txt", "\r\n".join(NAMES) + "\r\n\r\n"),
        ("data/tags.txt", "O\t1\nB-身体\t0\nI-身体\t2\n"),
        ("data/labels.json", json.dumps(NAMES)),
        ("data/label2id.json", json.dumps({"O": 1, "B-身体": 0, "I-身体": 2})),
        ("data/id2label.json", json.dumps(dict(enumerate(NAMES)))),
    ],
)
def test_json_names_come_from_an_adjacent_file(name, content, jsonl, tmp_path):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert read_spans(jsonl) == read_spans(tmp_path) == EXPECTED


def test_missing_or_incomplete_names_raise_error(jsonl, tmp_path):
    pq.write_table(TABLE, tmp_path / "train.parquet")
    for path in (jsonl, tmp_path / "train.parquet"):
        with pytest.raises(KgnerError, match=r'integers under "ner_tags".*labels\.txt'):
            read_corpus(path)
    (tmp_path / "labels.txt").write_text("O\nB-x\n", encoding="utf-8")
    with pytest.raises(KgnerError, match="record 1: tag 2 is not among the 2 named tags"):
        read_corpus(jsonl)


def test_truncated_file_raises_error(tmp_path):
    (tmp_path / "a.arrow").write_bytes(b"\xff\xff\xff\xff\x10")
    with pytest.raises(KgnerError, match="damaged or is not Arrow"):
        read_corpus(tmp_path / "a.arrow")


def test_corpus_named_like_a_label_list_is_read(tmp_path):
    (tmp_path / "labels.txt").write_text("膝 B-身体\n痛 O\n", encoding="utf-8")
    assert read_spans(tmp_path) == [(None, "膝痛", [(0, 1, "身体")])]
