"""The server's page and the written pages, in a real browser."""

import io
import threading

import docx
import pytest
from playwright.sync_api import expect

from kgner.document import Document, Entity
from kgner.io.entity_table import read_entity_table, write_entity_table
from kgner.serving import create_app
from kgner.views.html import write_comparison, write_page

pytestmark = pytest.mark.browser

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
# The centre of the last character before an element's first child element.
LAST_CHARACTER = """element => {
    const node = element.firstChild, range = new Range();
    range.setStart(node, node.length - [...node.data].pop().length);
    range.setEnd(node, node.length);
    const box = range.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2];
}"""
DROP = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([content], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def url(run_server, dictionary_pipeline):
    with run_server(create_app(dictionary_pipeline)) as url:
        yield url


def upload_file(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": content})


def test_pasted_text_shows_entities_facts_and_table(open_page, url, tmp_path):
    page = open_page(url, viewport={"width": 390, "height": 800})
    page.fill("#text", text := f"{MARKUP}\n否认高血压。𬌗龋齿")
    page.click("#tag")
    expect(page.locator("mark")).to_have_count(2)
    expect(page.locator("mark").first).to_have_attribute("data-badge", "✕ absent")
    expect(page.locator(".text")).to_contain_text(MARKUP)

    page.mouse.click(*page.locator("mark").first.evaluate(LAST_CHARACTER))
    expect(page.locator("#facts h2")).to_have_text("压")
    expect(page.locator("#facts dd").first).to_contain_text("yā")
    page.click("#close")
    expect(page.locator("#facts")).to_be_empty()

    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(table := tmp_path / download.value.suggested_filename)
    [document] = read_entity_table(table)
    assert document.text == text
    assert [(e.code, e.assertion) for e in document.entities] == [
        ("I10", "absent"),
        ("K02", "present"),
    ]

    page.fill("#text", "😀𬌗龋齿")
    page.press("#text", "Control+Enter")
    expect(page.locator("mark")).to_have_count(1)
    page.mouse.click(*page.locator(".text").evaluate(LAST_CHARACTER))
    expect(page.locator("#facts h2")).to_have_text("𬌗")


def test_dropped_table_lists_columns_and_stays_selected(open_page, url):
    page = open_page(url)
    page.evaluate(DROP, [f"{MARKUP[:8]}.csv", "住院号,主诉\n" + "0012,胃痛\n" * 201])
    expect(page.locator("article")).to_have_count(200)
    expect(page.locator("#status")).to_contain_text("The table has them all")
    expect(page.get_by_label("主诉")).to_be_checked()
    page.get_by_label("住院号").check()
    expect(page.locator(".summary")).to_contain_text("Records 402")
    page.click("#tag")
    expect(page.locator(".summary")).to_contain_text("Records 402")


def test_chinese_page_reads_word_and_gbk_and_translates_errors(open_page, url):
    page, word, buffer = open_page(url, locale="zh-CN"), docx.Document(), io.BytesIO()
    word.add_paragraph("否认高血压")
    word.save(buffer)
    upload_file(page, "病历.docx", buffer.getvalue())
    expect(page.locator("mark")).to_have_attribute("data-badge", "✕ 否定")
    upload_file(page, "病历.txt", "患者诉胃痛三天。".encode("gbk"))
    expect(page.locator("mark")).to_have_text("胃痛")
    upload_file(page, "病历.doc", b"\xd0\xcf")
    expect(page.locator("#message")).to_contain_text("另存为 .docx")
    assert "--" not in page.text_content("#status")


def test_uploaded_entity_table_keeps_corrections(open_page, url, tmp_path):
    corrected = Document("胃痛伴头晕", [Entity(3, 5, "症状", "头晕", assertion="possible")])
    write_entity_table([corrected], path := tmp_path / "corrected.xlsx")
    upload_file(page := open_page(url), path.name, path.read_bytes())
    expect(page.locator("mark")).to_have_text(["头晕"])
    expect(page.locator("mark")).to_have_attribute("data-assertion", "possible")


def test_upload_shows_progress_and_can_be_cancelled(open_page, run_server, make_stub_pipeline):
    batches, release = [], threading.Event()

    def block_third_batch(documents):
        batches.append(documents)
        assert len(batches) < 3 or release.wait(30)

    with run_server(create_app(make_stub_pipeline(block_third_batch))) as url:
        upload_file(page := open_page(url), "a.csv", ("主诉\n" + f"{'痛' * 8000}\n" * 8).encode())
        expect(page.locator("#progress")).to_have_attribute("value", "0.25")
        with page.expect_event("requestfailed"):
            page.click("#cancel")
        expect(page.locator("#working")).to_be_hidden()
        release.set()
    assert len(batches) < 8


def test_entity_page_supports_find_and_filters(open_page, tmp_path):
    def create_document(assertion):
        return Document(
            "左肺癌术后", [Entity(1, 2, "身体"), Entity(0, 3, "疾病", assertion=assertion)]
        )

    documents = [*map(create_document, ["present", "present", "family"]), Document("无")]
    write_page([*documents, Document(MARKUP, [Entity(0, 8, MARKUP)])], path := tmp_path / "a.html")
    page = open_page(path.as_uri())
    assert page.evaluate("find('肺癌术后')")
    expect(page.locator(".mentions button")).to_have_text(["左肺癌 3", "肺 3", "<script> 1"])
    page.get_by_role("button", name="左肺癌").click()
    expect(page.locator("article:visible")).to_have_count(3)
    page.select_option("[name=assertion]", "family")
    expect(page.locator("article:visible header")).to_have_text(["#3"])
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("article:visible")).to_have_count(5)


def test_assertions_differ_without_colour_in_print(open_page, tmp_path):
    names = ["present", "absent", "possible", "family", "conditional"]
    entities = [Entity(index, index + 1, "疾病", assertion=x) for index, x in enumerate(names)]
    write_page([Document("癌" * 5, entities)], path := tmp_path / "a.html")
    page = open_page(path.as_uri())
    page.emulate_media(media="print")
    for style in ("getComputedStyle(x).borderTop", "getComputedStyle(x, '::before').content"):
        values = page.locator("mark").evaluate_all(f"marks => marks.map(x => {style})")
        assert len({value.partition("rgb")[0] for value in values}) == len(names)


def test_comparison_page_links_counts_to_cases(open_page, tmp_path):
    gold = [Document(text, [Entity(0, 2, "症状")]) for text in ("胃痛", "头晕", "发热")]
    gold.append(Document(MARKUP, [Entity(0, 8, MARKUP)]))
    predicted = [gold[0].entities, [Entity(0, 1, "症状")], [], []]
    write_comparison(gold, predicted, path := tmp_path / "errors.html")
    page = open_page(path.as_uri())
    page.check("[type=checkbox]")
    expect(page.locator("article:visible")).to_have_count(3)
    expect(page.locator("article:visible .text").last).to_have_text(MARKUP)
    page.get_by_role("button", name="missed errors").click()
    expect(page.locator("article:visible header")).to_have_text(["#3", "#4"])
    page.click("tr[data-mention=头晕]")
    expect(page.locator("article:visible header")).to_have_text(["#2"])
