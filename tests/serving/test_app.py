import json
import logging
import mimetypes

import pytest
from fastapi.testclient import TestClient

from kgner.batch import Pipeline, Source, tag_records
from kgner.io.jsonl import to_record
from kgner.serving import create_app, limits

TOKEN = "a-token-for-these-tests"
JSON = {"Content-Type": "application/json"}
CONFIG = """<View><Text name="note" value="$title"/><Text name="body" value="$病历"/>
<Labels name="kinds" toName="body"><Label value="疾病"/></Labels></View>"""


def create_client(pipeline, **options):
    return TestClient(create_app(pipeline, **options), base_url="http://localhost")


@pytest.fixture(scope="module")
def client(dictionary_pipeline):
    with create_client(dictionary_pipeline, model_version="v1") as client:
        yield client


def test_text_routes_equal_tag_records(tiny_model, tiny_corpus):
    pipeline = Pipeline(tiny_model)
    texts = ["", *(document.text for document in tiny_corpus), "无" * 9000 + "急性阑尾炎"]
    expected = [to_record(document) for document in tag_records(pipeline, Source(texts=texts))]
    assert any(e["assertion"] == "absent" for record in expected for e in record["entities"])
    for entity in (entity for record in expected for entity in record["entities"]):
        entity["score"] = pytest.approx(entity["score"], abs=0.02)
    with create_client(pipeline.load()) as client:
        assert client.post("/tag/many", json={"texts": texts}).json() == {"records": expected}
        assert [client.post("/tag", json={"text": text}).json() for text in texts] == expected
        assert client.post("/tag/many", json={"texts": []}).json() == {"records": []}


def test_invalid_characters_are_returned_unchanged(client):
    text = "\ud83d𬌗\r\n\0龋齿"
    record = client.post("/tag", content=json.dumps({"text": text}), headers=JSON).json()
    assert (record["text"], record["entities"][0]["start"]) == (text, 5)
    assert client.post("/facts", content=json.dumps({"text": text[0]}), headers=JSON).json() == {}


def test_upload_keeps_columns_and_warnings_are_not_logged(client, caplog):
    table = ("../notes.csv", "住院号,主诉\n0012,无发热\n".encode("gbk"))
    [record] = client.post("/tag/file", files={"file": table}, data={"column": "主诉"}).json()[
        "records"
    ]
    assert (record["住院号"], record["entities"][0]["assertion"]) == ("0012", "absent")
    refused = client.post("/tag/file", files={"file": ("notes.csv", table[1])})
    assert refused.status_code == 400
    assert refused.json()["detail"].startswith("notes.csv has no column")
    titled = ("张三.csv", "出院记录导出\n住院号,text\n1,胃痛\n")
    response = client.post("/tag/file", files={"file": titled}).json()
    assert response["warnings"][0].startswith("张三.csv")
    assert "张三" not in caplog.text


def test_facts_health_and_openapi_routes_respond(client):
    assert client.post("/facts", json={"text": "膝"}).json()["HAS_RADICAL"] == ["月"]
    assert client.get("/health").json() == {"status": "UP"}
    schema = client.get("/openapi.json").json()
    assert {"/tag", "/tag/many", "/tag/file", "/label-studio/predict"} <= schema["paths"].keys()
    assert "assertion" in schema["components"]["schemas"]["Entity"]["properties"]
    assert client.get("/docs").status_code == 404
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("/tag", '{"text": ["张三"]}', JSON),
        ("/tag", '{"text": "", "张三": 1}', JSON),
        ("/tag", '{"text": "张三', JSON),
        ("/tag", '{"text": "张三"}', {}),
        ("/tag", '{"text": "张三"}'.encode("gbk"), JSON),
        pytest.param("/tag", "[" * 100_000, JSON, id="deep"),
        ("/tag/many", '{"texts": "张三"}', JSON),
        ("/tag/file", '{"file": "张三"}', JSON),
        ("/label-studio/predict", '{"tasks": ["张三"]}', JSON),
        ("/label-studio/predict", '{"tasks": [], "label_config": "<张三"}', JSON),
    ],
)
def test_invalid_request_is_refused_without_quoting_body(client, caplog, path, body, headers):
    response = client.post(path, content=body, headers=headers)
    assert response.status_code in (400, 422)
    assert "张三" not in response.json()["detail"] + caplog.text


def test_server_error_is_logged_without_text(make_stub_pipeline, caplog):
    def raise_error(documents):
        raise ValueError(documents)

    text = "张三"
    with caplog.at_level(logging.DEBUG, "kgner"):
        response = create_client(make_stub_pipeline(raise_error)).post("/tag", json={"text": text})
    assert response.status_code == 500
    assert "ValueError" in caplog.text
    assert text not in caplog.text + response.text


def test_oversized_request_is_refused(client, monkeypatch):
    chunks = (b" " * 1_000_000 for _ in range(17))
    assert client.post("/tag", content=chunks, headers=JSON).status_code == 413
    assert client.post("/tag", content=b" " * 16_000_001, headers=JSON).status_code == 413
    assert client.post("/tag", json={"text": "a" * 1_000_001}).status_code == 413
    monkeypatch.setattr(limits, "MAX_RECORDS", 2)
    assert client.post("/tag/many", json={"texts": [""] * 2}).status_code == 200
    assert client.post("/tag/many", json={"texts": [""] * 3}).status_code == 413
    assert (
        client.post("/tag/file", files={"file": ("a.csv", "text\n" + "痛\n" * 3)}).status_code
        == 413
    )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost.example"}, 421),
        ({"Host": "[broken"}, 421),
        ({"Origin": "http://localhost"}, 200),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_token_only_localhost_and_same_origin_are_served(client, headers, status):
    assert client.post("/tag", json={"text": ""}, headers=headers).status_code == status


def test_token_is_required_except_for_health(dictionary_pipeline):
    client = create_client(dictionary_pipeline, token=TOKEN)
    assert client.get("/health").status_code == 200
    for path in ("/", "/openapi.json", "/static/page.js", "/label-studio/health"):
        assert client.get(path).status_code == 401
        assert client.get(path, auth=("anyone", TOKEN)).status_code == 200
    for authorization, status in [
        (f"Bearer {TOKEN}", 200),
        ("Bearer wrong", 401),
        ("Basic a", 401),
    ]:
        headers = {"Authorization": authorization, "Host": "ward.example"}
        assert client.post("/tag", json={"text": ""}, headers=headers).status_code == status


def test_label_studio_response_uses_config_names_and_code_points(client, caplog):
    assert client.get("/label-studio/health").json() == {"status": "UP"}
    setup = client.post("/label-studio/setup", json={"project": "1.1", "schema": CONFIG})
    assert setup.json() == {"model_version": "v1"}
    tasks = [{"id": 1, "data": {"病历": "𬌗面龋齿，胃痛"}}, {"id": 2, "data": {"病历": ""}}]
    request = {"tasks": tasks, "project": "1.1", "label_config": CONFIG, "params": {}}
    first, second = client.post("/label-studio/predict", json=request).json()["results"]
    [result] = first["result"]
    assert (result["from_name"], result["to_name"], result["type"]) == ("kinds", "body", "labels")
    assert result["value"] == {"start": 2, "end": 4, "text": "龋齿", "labels": ["疾病"]}
    assert second == {"model_version": "v1", "result": []}
    assert '<Label value="症状">. Left out: 1.' in caplog.text
    assert client.post("/label-studio/webhook", json={"action": "X"}).status_code == 200
    aliased = {"label_config": CONFIG.replace('value="疾病"', 'value="Disease" alias="疾病"')}
    assert (
        client.post("/label-studio/predict", json=request | aliased).json()["results"][0] == first
    )
    by_url = CONFIG.replace('name="body"', 'name="body" valueType="url"')
    for change in ({"label_config": by_url}, {"tasks": [{"data": {"text": ""}}]}):
        assert client.post("/label-studio/predict", json=request | change).status_code == 400


def test_oversized_upload_gets_clear_response_and_logs_nothing(client, caplog):
    response = client.post("/tag/file", files={"file": ("a.txt", b"a" * 16_000_001)})
    assert response.status_code == 413
    assert "at most 16 MB. Split it, or use kgner predict" in response.json()["detail"]

    header = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
    chunks = iter([header, b"a" * 16_000_001])  # An iterator is sent without Content-Length.
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("/page/file", content=chunks, headers=headers).json() == response.json()
    assert not caplog.records


def test_upload_accepts_several_columns_and_encoding(client):
    table = ("notes.csv", "主訴,既往史\n胃痛,否認高血壓\n".encode("big5"))
    form = {"column": ["主訴", "既往史", ""], "encoding": "big5"}
    records = client.post("/tag/file", files={"file": table}, data=form).json()["records"]
    expected = [("主訴", "R10"), ("既往史", "I10")]
    assert [(record["column"], record["entities"][0]["code"]) for record in records] == expected


def test_static_media_types_ignore_system_mapping(client, monkeypatch):
    mimetypes.init()
    expected = {
        "page.js": "text/javascript",
        "page.css": "text/css",
        "icon.svg": "image/svg+xml",
        "index.html": "text/html",
    }
    for name, media_type in expected.items():
        # On Windows, `mimetypes` fills this mapping from the registry.
        monkeypatch.setitem(mimetypes.types_map, name[name.index(".") :], "text/plain")
        assert mimetypes.guess_type(name)[0] == "text/plain"
        assert client.get(f"/static/{name}").headers["content-type"].startswith(media_type)
    assert client.get("/").headers["content-type"].startswith("text/html")
    assert client.get("/static/missing.js").status_code == 404
