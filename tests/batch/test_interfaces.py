"""The same notes give the same documents through every interface."""

import json
import pickle
from pathlib import Path

import pandas
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import kgner
from kgner.batch import Source, tag_records
from kgner.cli import app
from kgner.document import OPTIONAL_ENTITY_FIELDS
from kgner.io.entity_table.fields import flatten_fields, get_field_columns
from kgner.io.jsonl import from_record
from kgner.serving import create_app

pytestmark = pytest.mark.ray

MODEL = Path(__file__).parents[1] / "formats" / "model-1-exported"
NOTES = [
    "主诉：患者诉胃痛三天，无发热。\r\n既往史：否认高血压史，口服阿司匹林。\n家族史：母亲无高血压。",
    "",
    "  𬌗面龋齿，膝关节炎患者行康复训练",
    "左肺上叶癌术后复查CT。" * 80,
]


def get_entity_rows(documents):
    return [
        [number, entity.text, entity.label, entity.start, entity.end, *flatten_fields(entity)]
        for number, document in enumerate(documents, 1)
        for entity in document.entities
    ]


def test_all_interfaces_return_equal_documents(cluster, tmp_path):
    dictionary, notes = tmp_path / "terms.tsv", tmp_path / "notes.jsonl"
    rows = "高血压\t疾病\tI10\n龋齿\t疾病\tK02\n膝关节滑囊炎\t疾病\tM70\n"
    dictionary.write_text(rows, encoding="utf-8")
    notes.write_text("\n".join(json.dumps({"text": text}) for text in NOTES), encoding="utf-8")
    pipeline = kgner.load(MODEL, dictionaries=[dictionary])

    expected = [pipeline(text) for text in NOTES]
    entities = [entity for document in expected for entity in document.entities]
    for name in OPTIONAL_ENTITY_FIELDS.keys() - {"explanation"}:
        assert any(getattr(entity, name) is not None for entity in entities), name
    assert expected[0].sections

    assert list(pipeline.pipe(NOTES)) == expected
    assert list(pickle.loads(pickle.dumps(pipeline)).pipe(NOTES)) == expected

    table = pipeline.predict_dataframe(pandas.DataFrame({"病历": NOTES}), "病历")
    table = table.dropna(subset="label").astype(object)
    table = table[["record", "entity", "label", "start", "end", *get_field_columns()]]
    assert table.where(table.notna(), None).to_numpy().tolist() == get_entity_rows(expected)

    command = ["predict", str(MODEL), str(notes), "--dictionary", str(dictionary)]
    lines = CliRunner().invoke(app, command, catch_exceptions=False).stdout_bytes.splitlines()
    assert [from_record(json.loads(line)) for line in lines] == expected
    for name in ("out.jsonl", "out.xlsx"):
        CliRunner().invoke(app, [*command, "-o", str(tmp_path / name)], catch_exceptions=False)
    assert kgner.read_corpus(tmp_path / "out.jsonl") == expected
    assert get_entity_rows(kgner.read_corpus(tmp_path / "out.xlsx")) == get_entity_rows(expected)

    with TestClient(create_app(pipeline), base_url="http://localhost") as client:
        responses = [
            client.post("/tag/many", json={"texts": NOTES}),
            client.post("/tag/file", files={"file": (notes.name, notes.read_bytes())}),
        ]
    for response in responses:
        assert list(map(from_record, response.json()["records"])) == expected

    assert list(tag_records(pipeline, Source([notes]), ray=cluster.address)) == expected
