"""`kgner review`: its storage, order and retraining, and its page in a real browser."""

import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from kgner.batch.source import Source
from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.io import read_corpus, write_corpus
from kgner.model.tagger import KGEnhancedTagger
from kgner.pipeline import Pipeline
from kgner.selection import select_samples
from kgner.serving.labelled_input import read_with_entities
from kgner.serving.review import session as session_module
from kgner.serving.review.app import open_review
from kgner.serving.review.session import ReviewSession
from kgner.serving.review.store import NoteStore

TEXT = "𬌗面\r\n<script>window.ran=1</script>否认高血压。左肺癌"
HYPERTENSION, CANCER = TEXT.index("高血压"), TEXT.index("肺癌")
NOTE = Document(TEXT, [Entity(CANCER, CANCER + 2, "疾病", "肺癌", code="C34")], id="7")
# The viewport position of the left edge of the text's first occurrence of a character.
CHARACTER_POSITION = """(paragraph, character) => {
    const walker = document.createTreeWalker(paragraph, NodeFilter.SHOW_TEXT), range = new Range();
    while (!walker.nextNode().data.includes(character));
    const node = walker.currentNode, index = node.data.indexOf(character);
    range.setStart(node, index);
    range.setEnd(node, index + character.length);
    const box = range.getBoundingClientRect();
    return [box.left + 1, box.right - 1, box.y + box.height / 2];
}"""


@pytest.fixture
def output(tmp_path):
    return tmp_path / "labels.jsonl"


@pytest.fixture
def open_client(tiny_model, output):
    @contextmanager
    def create_client(documents, token=None):
        with open_review(Pipeline(tiny_model), documents, output, token) as app:
            yield TestClient(app, base_url="http://localhost")

    return create_client


@pytest.fixture
def review_url(run_server, tiny_model, output):
    with open_review(Pipeline(tiny_model), [NOTE], output) as app, run_server(app) as url:
        yield url


def post_note(client, note, **changes):
    body = {name: note[name] for name in ("key", "revision", "entities", "accepted")}
    return client.post("/review/note", json=body | changes)


def accept_next_note(client):
    return post_note(client, client.get("/review/note").json(), accepted=True).json()


def drag_selection(page, first, last):
    paragraph = page.locator(".text")
    left, _, y = paragraph.evaluate(CHARACTER_POSITION, first)
    page.mouse.move(left, y)
    page.mouse.down()
    page.mouse.move(*paragraph.evaluate(CHARACTER_POSITION, last)[1:], steps=2)
    page.mouse.up()


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def test_output_holds_only_accepted_notes(open_client, output):
    with open_client([NOTE]) as client:
        draft = post_note(client, client.get("/review/note").json()).json()
        assert not output.exists()
        accepted = post_note(client, draft, accepted=True).json()
        [document] = read_corpus(output)
        assert (document.text, document.id, document.predicted) == (TEXT, "7", False)
        assert [(e.text, e.code) for e in document.entities] == [("肺癌", "C34")]
        assert not list(output.parent.glob(".*drafts*"))
        post_note(client, accepted, accepted=False)
        assert output.read_bytes() == b""


def test_accepting_saves_the_displayed_assertions(open_client):
    with open_client([Document("否认高血压", [Entity(2, 5, "疾病", "高血压")])]) as client:
        displayed = client.get("/review/note").json()["entities"]
        assert displayed[0]["assertion"] == "absent"
        assert accept_next_note(client)["entities"] == displayed


def test_existing_corpus_is_extended_with_its_lines_unchanged(open_client, output):
    lines = b'{"text": "a",  "entities": [], "ward": 1.50}\n' * 2
    output.write_bytes(lines)
    with open_client([NOTE, Document("a")]) as client:
        assert accept_next_note(client)["accepted_count"] == 3
    assert output.read_bytes().startswith(lines)


@pytest.mark.parametrize(
    "line",
    [
        "主诉,现病史",
        "[]",
        '{"text": "a", "entities": [], "predicted": true}',
        '{"text": "a", "entities": [{"start": 0, "end": 2, "label": "A"}]}',
    ],
)
def test_foreign_output_is_refused_unchanged(line, output):
    output.write_text(line, encoding="utf-8")
    with pytest.raises(KgnerError, match="line 1"):
        NoteStore(output)
    assert output.read_text(encoding="utf-8") == line


def test_other_writers_cannot_be_overwritten(open_client, output):
    with open_client([NOTE]) as client:
        with pytest.raises(KgnerError, match="Another run"), open_client([NOTE]):
            pass
        note = accept_next_note(client)
        output.write_bytes(b"edited")
        assert post_note(client, note, entities=[]).status_code == 400
        assert output.read_bytes() == b"edited"
        assert client.get("/review/note").json()["entities"] == note["entities"]


def test_invalid_updates_and_callers_are_refused(open_client, output):
    entity = {"start": 0, "end": 1, "label": "A"}
    with open_client([NOTE], token := "t" * 16) as client:
        assert client.get("/review/note").status_code == 401
        client.headers["Authorization"] = f"Bearer {token}"
        note = client.get("/review/note").json()
        for change in [{"end": 999}, {"end": 0}, {"label": " "}, {"code": 1}, {"span": 1}]:
            response = post_note(client, note, entities=[entity | change], accepted=True)
            assert response.status_code in (400, 422)
        assert post_note(client, note, key="unknown").status_code == 404
        client.headers["Origin"] = "http://other.example"
        assert post_note(client, note, accepted=True).status_code == 403
    assert not output.exists()


def test_notes_follow_sample_selection_and_appear_once(dictionary_pipeline, output, monkeypatch):
    monkeypatch.setattr(session_module, "ROUND_SIZE", 3)
    texts = ["无", "胃痛", "高血压伴发热，龋齿", *(f"{n}次发热" for n in range(9))]
    documents = list(map(Document, texts))
    session = ReviewSession(dictionary_pipeline, [*documents * 2, Document(" ")], NoteStore(output))
    key, seen = None, []
    for _ in texts:
        key = session.find_key(key, "unaccepted")
        seen.append(session.get_document(key).text)
        session.save_note(key, "", [], accepted=True)
    assert seen[:3] == [x.text for x in select_samples(dictionary_pipeline, documents, 3)]
    assert sorted(seen) == sorted(texts)
    assert session.find_key(key, "unaccepted") == key


@pytest.mark.parametrize("name", ["a.jsonl", "a.xlsx"])
def test_labelled_input_keeps_entities(name, tmp_path):
    write_corpus([Document("左肺癌", [Entity(1, 3, "疾病", "肺癌")])], tmp_path / name)
    [document] = read_with_entities(Source([tmp_path / name]))
    assert [entity.span for entity in document.entities] == [(1, 3, "疾病")]


def test_retraining_scores_held_out_notes_and_saves_model(open_client, tiny_corpus, output):
    documents = [replace(x, text=f"{x.text}{n}") for n, x in enumerate((tiny_corpus * 5)[:5])]
    with open_client(documents) as client:
        assert client.post("/review/training/start").json()["state"] == "too_few"
        notes = [accept_next_note(client) for _ in documents]
        client.post("/review/training/start")
        assert client.post("/review/training/cancel").json()["state"] == "idle"
        client.post("/review/training/start")
        while (status := client.get("/review/training").json())["state"] == "running":
            time.sleep(0.05)
    assert (status["training_count"], status["holdout_count"]) == (4, 1)
    assert not status["is_holdout_seen"]
    assert status["entity_count"] == len(notes[4]["entities"])
    tagger = KGEnhancedTagger.load(output.with_name("labels-model"))
    assert tagger.evaluate(read_corpus(output)[4:]).micro.f1 == status["f1_after"]
    corpora = tiny_corpus, read_corpus(output)[:4], read_corpus(output)[4:]
    assert list(map(tagger.estimate_training_overlap, corpora)) == [1, 1, 0]


@pytest.mark.browser
def test_mouse_corrections_use_code_point_offsets(open_page, review_url, output):
    page = open_page(review_url)
    drag_selection(page, "高", "压")
    page.click("#types [data-label=疾病]")
    expect(page.locator("mark").first).to_have_attribute("data-assertion", "absent")
    drag_selection(page, "左", "癌")
    page.click("[data-key=KeyB]")
    expect(page.locator("mark")).to_have_text(["高血压", "左肺癌"])
    page.locator("mark").last.click()
    page.click("button[data-assertion=family]")
    expect(page.locator("mark").last).to_have_attribute("data-assertion", "family")
    drag_selection(page, "𬌗", "面")
    page.click("#new-type input")
    page.keyboard.type("<b>\n")
    expect(page.locator("mark")).to_have_count(3)
    page.click("#accept")
    expect(page.locator("#state")).to_contain_text("Accepted")
    [document] = read_corpus(output)
    assert [(e.span, e.assertion, e.code) for e in document.entities] == [
        ((0, 2, "<b>"), "present", None),
        ((HYPERTENSION, HYPERTENSION + 3, "疾病"), "absent", None),
        ((CANCER - 1, CANCER + 2, "疾病"), "family", None),
    ]


@pytest.mark.browser
def test_keyboard_corrections_and_undo(open_page, review_url, output):
    page = open_page(review_url, locale="zh-CN")
    label = page.locator("#types button").first.get_attribute("data-label")
    press_keys(page, "j Delete z j [ e Escape ArrowRight Shift+ArrowRight 1 w q Control+z Enter")
    expect(page.locator("#state")).to_contain_text("已通过")
    assert [(e.text, e.label, e.assertion) for e in read_corpus(output)[0].entities] == [
        ("𬌗面", label, "absent"),
        ("左肺癌", "疾病", "possible"),
    ]
    press_keys(page, "z z z z z")
    expect(page.locator("mark")).to_have_text(["肺癌"])
    assert output.read_bytes() == b""


@pytest.mark.browser
def test_stale_tab_cannot_overwrite_changes(open_page, review_url):
    first, second = open_page(review_url), open_page(review_url)
    expect(second.locator("mark")).to_have_count(1)
    press_keys(first, "j e")
    expect(first.locator("#state")).to_have_text("Draft saved")
    press_keys(second, "j Delete")
    expect(second.locator("#status.failed")).to_contain_text("another tab")
    expect(second.locator("mark")).to_have_attribute("data-assertion", "possible")


@pytest.mark.browser
def test_failed_acceptance_returns_to_its_note(open_page, run_server, tiny_model, output):
    documents = [NOTE, replace(NOTE, text=f"{TEXT}。")]
    with open_review(Pipeline(tiny_model), documents, output) as app, run_server(app) as url:
        page = open_page(url)
        page.wait_for_load_state("networkidle")
        output.write_bytes(b"edited")
        press_keys(page, "Enter")
        expect(page.locator("#status.failed")).to_contain_text("not saved")
        expect(page.locator("#counts")).to_have_text("Note 1 · 0 of 2 accepted")


@pytest.mark.browser
def test_review_resumes_after_kill(open_page, run_server, tiny_model, output, tmp_path):
    write_corpus([NOTE, replace(NOTE, text=f"{TEXT}。")], notes := tmp_path / "notes.jsonl")
    command = [sys.executable, "-m", "kgner", "review", tiny_model, notes, "-o", output]
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE) as process:
        try:
            url = next(x for x in process.stderr if x.startswith(b"Review")).split()[2].decode()
            page = open_page(url)
            press_keys(page, "Enter j e")
            expect(page.locator("mark")).to_have_attribute("data-assertion", "possible")
        finally:
            process.kill()
    press_keys(page, "w")
    expect(page.locator("#status.failed")).to_contain_text("not saved")

    port = int(url.rpartition(":")[2])
    with (
        open_review(Pipeline(tiny_model), read_corpus(notes), output) as app,
        run_server(app, port),
    ):
        press_keys(page, "Enter")
        expect(page.locator("#status")).to_contain_text("All notes are accepted")
    assert [x.entities[0].assertion for x in read_corpus(output)] == ["present", "possible"]
