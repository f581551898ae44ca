import copy
import csv
import itertools
import json
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pandas
import pytest
from fastapi.testclient import TestClient

import kgner
from kgner import Document, Entity, KgnerError, Pipeline
from kgner.batch import Source, tag_to_file
from kgner.document import OPTIONAL_ENTITY_FIELDS
from kgner.serving import create_app


@pytest.fixture
def dictionary(tmp_path):
    path = tmp_path / "terms.tsv"
    path.write_text("高血压\t疾病\tI10\n左膝\t身体\n", encoding="utf-8")
    return path


@pytest.fixture
def pipeline(dictionary):
    return kgner.load(dictionaries=[dictionary])


@pytest.fixture
def laterality_field():
    kgner.register_entity_field("laterality")
    yield
    del OPTIONAL_ENTITY_FIELDS["laterality"], Entity.laterality


def make_component(function, requires=("entities",), assigns=()):
    """Return a component that calls `function` with each document."""

    def apply_function(documents):
        for document in documents:
            function(document)

    apply_function.requires, apply_function.assigns = requires, assigns
    return apply_function


def assign_laterality(document):
    for entity in document.entities:
        entity.laterality = "left" if "左" in entity.text else None


def test_call_returns_predicted_document_with_assertions(pipeline):
    document = pipeline("否认高血压史")
    assert document.predicted
    assert [(e.text, e.code, e.assertion) for e in document.entities] == [
        ("高血压", "I10", "absent")
    ]


def test_tagger_in_memory_equals_model_directory(tiny_model, tiny_corpus):
    texts = [document.text for document in tiny_corpus]
    tagger = kgner.KGEnhancedTagger.load(tiny_model, "cpu")
    expected = list(tagger.predict_many(texts))
    assert any(expected)
    for model in (tagger, str(tiny_model)):
        documents = kgner.load(model, assertions=False, device="cpu").pipe(texts)
        assert [document.entities for document in documents] == expected


def test_pipe_reads_one_batch_at_a_time(pipeline):
    counter = itertools.count()
    documents = pipeline.pipe((str(number) for number in counter), batch_size=2)
    assert [next(documents).text for _ in range(3)] == ["0", "1", "2"]
    assert next(counter) == 4
    assert next(pipeline.pipe(itertools.repeat(""))).text == ""


def test_pipe_keeps_labels_and_does_not_mutate_input(pipeline):
    labelled = Document("高血压", [Entity(0, 1, "A", code="X")], "7", {"ward": 3}, column="主诉")
    snapshot = copy.deepcopy(labelled)
    [tagged] = pipeline.pipe([labelled])
    assert labelled == snapshot
    assert (tagged.id, tagged.column, tagged.entities[0].span) == ("7", "主诉", (0, 3, "疾病"))
    assert tagged.columns == {"ward": 3, "previous_entities": [labelled.entities[0].to_dict()]}
    assert pipeline(tagged) == tagged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.pipe("张三"), r"call pipeline\(text\)"),
        (lambda p: p.pipe(Document("张三")), r"call pipeline\(text\)"),
        (lambda p: p.pipe(pandas.DataFrame({"text": ["张三"]})), "predict_dataframe"),
        (lambda p: p.pipe({"id": "张三"}), "got dict"),
        (lambda p: p.pipe([], batch_size=0), "`batch_size` must be"),
        (lambda p: list(p.pipe(["张三", float("nan")])), "index 1 must be a str, got float"),
        (lambda p: p(["张三"]), r"pipeline.pipe\(texts\)"),
        (lambda p: p.predict_dataframe(["张三"]), "must be a pandas DataFrame"),
        (lambda p: p.predict_dataframe(pandas.DataFrame({"住院号": ["张三"]}), "主诉"), "'主诉'"),
        (lambda p: p.predict_dataframe(pandas.DataFrame(columns=["a", "a"])), "several columns"),
        (lambda p: kgner.load(["张三"]), "`model` must be"),
        (lambda p: kgner.load(dictionaries=[kgner.Term("张三")]), "must hold file paths"),
    ],
)
def test_invalid_argument_raises_without_quoting_text(pipeline, call, message):
    with pytest.raises(KgnerError, match=message) as error:
        call(pipeline)
    assert "张三" not in str(error.value)


def test_dataframe_keeps_other_columns_and_dtypes(pipeline):
    frame = pandas.DataFrame(
        {
            "住院号": ["0012", "0013"],
            "label": pandas.array([2**53 + 1, None], "Int64"),
            "日期": pandas.to_datetime(["2020-01-02", None]),
            "主诉": ["左膝痛，左膝肿", None],
            "既往史": ["否认高血压", "高血压"],
        }
    ).set_index("住院号")
    snapshot = frame.copy()
    table = pipeline.predict_dataframe(frame, ["主诉", "既往史"])
    assert frame.equals(snapshot)
    assert list(table["住院号"]) == ["0012"] * 3 + ["0013"] * 2
    assert list(table["column"]) == ["主诉", "主诉", "既往史", "主诉", "既往史"]
    assert list(table["start"].fillna(-1)) == [0, 4, 2, -1, 0]
    assert list(table[table["assertion"] == "absent"]["entity"]) == ["高血压"]
    assert list(table["input.label"].dropna()) == [2**53 + 1] * 3
    assert (table["日期"].dtype, table["start"].dtype) == (frame["日期"].dtype, "Int64")
    assert pipeline.predict_dataframe(frame[:0], "主诉").empty
    assert list(pipeline.predict_dataframe(pandas.DataFrame(["左膝"]), 0)["entity"]) == ["左膝"]


def test_copies_hold_configuration_and_load_once_per_process(pipeline, dictionary):
    payload, expected = pickle.dumps(pipeline), pipeline("高血压")
    assert "高血压".encode() not in payload
    assert pickle.loads(payload) == copy.copy(pipeline) == Pipeline(None, str(dictionary))
    assert pickle.loads(payload)("高血压") == expected
    dictionary.write_text("左膝\t身体\n", encoding="utf-8")
    assert pickle.loads(payload)("高血压") == copy.deepcopy(pipeline)("高血压") == expected
    assert copy.copy(Pipeline(None, [dictionary]))("高血压").entities == []


def test_process_pool_equals_local_pipeline(pipeline):
    texts = ["否认高血压", "", "左膝"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(pipeline, texts)) == list(pipeline.pipe(texts))


def test_unpickling_registers_custom_fields(pipeline, laterality_field):
    payload = pickle.dumps(pipeline)
    del OPTIONAL_ENTITY_FIELDS["laterality"], Entity.laterality
    pickle.loads(payload)
    assert Entity(0, 1, "A").laterality is None


def test_entity_copy_does_not_share_custom_field(laterality_field):
    entity = Entity(0, 2, "身体")
    entity.laterality = "left"
    duplicate = copy.copy(entity)
    assert duplicate == entity == Entity.from_dict(entity.to_dict())
    duplicate.laterality = None
    assert (entity.laterality, duplicate) == ("left", Entity(0, 2, "身体"))


def test_custom_field_appears_in_every_output(dictionary, laterality_field, tmp_path):
    component = make_component(assign_laterality, assigns=("laterality",))
    pipeline = kgner.load(dictionaries=[dictionary], components=[component])
    for suffix in ("jsonl", "csv", "html"):
        tag_to_file(pipeline, Source(texts=["左膝"]), tmp_path / f"out.{suffix}")
    assert json.loads((tmp_path / "out.jsonl").read_bytes())["entities"][0]["laterality"] == "left"
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["laterality"] == "left"
    for name in ("out.jsonl", "out.csv"):
        assert kgner.read_corpus(tmp_path / name)[0].entities == pipeline("左膝").entities
    assert "laterality: left" in (tmp_path / "out.html").read_text(encoding="utf-8")
    table = pipeline.predict_dataframe(pandas.DataFrame({"text": ["左膝"]}))
    assert list(table["laterality"]) == ["left"]

    client = TestClient(create_app(pipeline), base_url="http://localhost")
    [entity] = client.post("/tag", json={"text": "左膝"}).json()["entities"]
    schema = client.get("/openapi.json").json()["components"]["schemas"]["Entity"]
    assert entity["laterality"] == "left"
    assert list(schema["properties"]) == ["start", "end", "label", "text", *OPTIONAL_ENTITY_FIELDS]


def test_custom_recognizer_runs_before_terms_and_assertions(dictionary, laterality_field):
    def add_entity(document):
        document.entities.append(entity := Entity(6, 9, "症状"))
        entity.laterality = "right"

    component = make_component(add_entity, requires=(), assigns=("entities", "laterality"))
    pipeline = kgner.load(dictionaries=[dictionary], components=[component])
    entities = pipeline("有高血压。无右耳鸣").entities
    expected = [("高血压", "present", None), ("右耳鸣", "absent", "right")]
    assert [(e.text, e.assertion, e.laterality) for e in entities] == expected


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ([make_component(id, ["assertion"])], "requires 'assertion', which no earlier"),
        ([make_component(id, ["cue"]), make_component(id, assigns=["cue"])], "requires 'cue'"),
        ([make_component(id, assigns=["side"])], r"register_entity_field\('side'\)"),
        ([make_component(id, "entities")], "tuples of field names"),
        ([print], "Component print must be"),
        ([make_component(lambda d: setattr(d, "text", "高血压。"))], "changed `Document.text`"),
        ([make_component(lambda d: d.entities.append(Entity(2, 4, "A")))], "span 2 to 4"),
        (
            [make_component(lambda d: setattr(d.entities[0], "code", 7), assigns=["code"])],
            "`code` values of type str, got int",
        ),
    ],
)
def test_component_contract_violation_is_reported(dictionary, components, message):
    with pytest.raises(KgnerError, match=message):
        kgner.load(dictionaries=[dictionary], assertions=False, components=components)("高血压")


def test_import_and_cli_help_load_no_heavy_package():
    program = "import sys, kgner.cli; print({'numpy', 'pandas', 'kgner.pipeline'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"set()"


def test_every_public_name_resolves():
    assert [getattr(kgner, name).__name__ for name in kgner.__all__] == kgner.__all__
    assert kgner.batch.Pipeline is Pipeline
