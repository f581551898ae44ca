import io
import random
import tracemalloc
from html.parser import HTMLParser

import pytest
from rich.console import Console

from kgner.document import Document, Entity, Section
from kgner.errors import KgnerError
from kgner.scoring import score
from kgner.views import compare, show
from kgner.views.html import write_comparison, write_page
from kgner.views.layout import get_colour_index, nest_spans
from kgner.views.terminal import format_document, print_document

NESTED = Document("左肺上叶癌", [Entity(0, 2, "身体"), Entity(0, 4, "身体"), Entity(0, 5, "疾病")])
NEGATED = Entity(2, 5, "疾病", "高血压", 0.98, "absent", "否认", True, "I10", "高血压病", 0.999)


class PageParser(HTMLParser):
    """A page's elements, and the text within each kind."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self.texts, self.badges, self._open = [], [], [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._open.append(tag)
        self.badges += [value for name, value in attributes if name == "data-badge"]
        self.texts += [""] * (("class", "text") in attributes)

    def handle_endtag(self, tag):
        while self._open.pop() != tag:
            pass

    def handle_data(self, data):
        if "article" in self._open and self._open[-1] in ("p", "mark"):
            self.texts[-1] += data


def test_segments_are_balanced_and_cover_their_entity():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("肺癌𬌗a <", k=12))
        extents = [sorted(rng.sample(range(13), 2)) for _ in range(rng.randrange(7))]
        entities = [Entity(*extent, str(number)) for number, extent in enumerate(extents)]
        stack, reconstructed, covered, finished = [], "", dict.fromkeys(entities, ""), []
        for part in nest_spans(text, entities):
            if isinstance(part, str):
                reconstructed += part
                covered.update({entity: covered[entity] + part for entity in stack})
            elif part.is_start:
                assert part.is_split == bool(covered[part.entity])
                stack.append(part.entity)
            else:
                assert stack.pop() == part.entity
                finished += [part.entity] * (not part.is_split)
        assert (reconstructed, stack, len(finished)) == (text, [], len(entities))
        assert covered == {entity: text[entity.start : entity.end] for entity in entities}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (NESTED, "[[[左肺 身体]上叶 身体]癌 疾病]"),
        (Document("胸腹痛", [Entity(0, 2, "A"), Entity(1, 3, "B")]), "[胸[腹…] A][…痛 B]"),
        (
            Document("否认高血压", [NEGATED], "7"),
            "7  否认[高血压 疾病 0.98 ≈I10 absent historical]",
        ),
        (
            Document(
                "癌",
                [Entity(0, 1, "病", "", None, "absent", experiencer="family")],
                column="家族史",
            ),
            "家族史  [癌 病 absent family]",
        ),
        (Document("癌", [Entity(0, 1, "病", code="C80", similarity=1.0)]), "[癌 病 C80]"),
        (Document("\x1b[2J[bold]\r\n\ud83d"), "\ufffd[2J[bold]\n\ufffd"),
    ],
)
def test_plain_text_format_includes_all_captions(document, expected):
    assert format_document(document).plain == expected


def test_terminal_uses_one_colour_per_label():
    output = io.StringIO()
    console = Console(file=output, force_terminal=True, color_system="256", no_color=False)
    print_document(NESTED, console)
    codes = {piece.split("m")[0] for piece in output.getvalue().split("38;5;")[1:]}
    assert len(codes) == 2


def test_html_page_escapes_every_field(tmp_path):
    markup = '"><script>alert(1)</script>'
    entity = Entity(1, 9, markup, "", 0.5, markup, markup, False, markup, markup, 0.5)
    write_page(
        [Document(markup + "\ud83d", [entity], markup, {markup: markup})], tmp_path / "page.html"
    )
    page = PageParser((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert page.texts == [markup + "\ufffd"]
    assert [a for tag, a in page.elements if tag == "script"] == [{"type": "module"}]
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.elements)


def test_html_page_is_written_in_bounded_memory(tmp_path):
    records = (Document(f"否认高血压{'史' * 2000}", [NEGATED]) for _ in range(1000))
    tracemalloc.start()
    write_page(records, path := tmp_path / "page.html")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 5
    assert "疾病 <b>1,000</b>" in path.read_text(encoding="utf-8")


def test_comparison_labels_each_error_on_its_side(tmp_path):
    text = "胃痛发热咳嗽头晕"
    gold = [Document(text, [Entity(0, 2, "A"), Entity(2, 4, "A"), Entity(4, 6, "A")]), NESTED]
    predicted = [[Entity(0, 1, "A"), Entity(2, 4, "B"), Entity(6, 8, "A")], NESTED.entities]
    write_comparison(gold, predicted, tmp_path / "page.html")
    markup = (tmp_path / "page.html").read_text(encoding="utf-8")
    page = PageParser(markup)
    assert page.texts == [text, text, NESTED.text, NESTED.text]
    kinds = ["boundary", "type", "missed", "boundary", "type", "spurious"]
    assert [badge.split()[1] for badge in page.badges] == kinds
    assert [a["class"] for tag, a in page.elements if tag == "article"] == ["wrong", "right"]
    assert '>micro</td><td class="number">50.0<' in markup


def test_comparison_uses_given_scores_and_example_count(tmp_path):
    gold = [Document(text, [Entity(0, 2, "症状", text)]) for text in ("胃痛", "头晕", "发热")]
    scores = score(gold, predicted := [[], [], []], gold[:1])
    write_comparison(gold, predicted, path := tmp_path / "page.html", scores, examples=2)
    markup = path.read_text(encoding="utf-8")
    assert "By familiarity" in markup
    assert sum("data-mention" in attributes for _, attributes in PageParser(markup).elements) == 2


def test_notebook_view_truncates_records_with_notice():
    view = show(iter(lambda: Document("否认高血压", [NEGATED]), None), most=2)
    page = PageParser(view._repr_html_())
    assert page.badges == ["✕ 否定 absent · 既往 historical"] * 2
    assert "first 2 records" in view._repr_html_()
    assert repr(show(NESTED)) == format_document(NESTED).plain
    assert repr(compare([NESTED], iter([[]]))).splitlines()[1] == "predicted  左肺上叶癌"
    with pytest.raises(KgnerError, match="takes Documents"):
        show(NESTED.entities)


def test_text_with_thousands_of_entities_is_fully_rendered():
    entities = [Entity(start, start + 2, "症状") for start in range(0, 6000, 3)]
    page = show(Document("胃痛，" * 2000, entities)).html
    assert page.count(">胃痛</mark>，") == 2000
    assert page.count('<p class="text">') == page.count("</p>") == 1


def test_paragraph_has_one_character_per_offset():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices(["肺", "𬌗", "\r\n", "\r", "\0", "<", "\ud83d"], k=8))
        entities = [Entity(*sorted(rng.sample(range(9), 2)), "A") for _ in range(3)]
        sections = [Section(start, 8, "主诉") for start in rng.sample(range(8), 2)]
        page = PageParser(show(Document(text, entities, sections=sections)).html)
        assert len(page.texts[0]) == len(text)
        assert [x for x in page.texts[0] if x in "肺𬌗<"] == [x for x in text if x in "肺𬌗<"]
        assert sum("data-section" in attributes for _, attributes in page.elements) == 2


def test_clinical_types_have_distinct_colours_shared_with_synonyms():
    labels = ["疾病", "症状", "身体", "药物", "手术", "治疗", "检查", "检验"]
    assert len(set(map(get_colour_index, labels))) == len(labels)
    assert get_colour_index("解剖部位") == get_colour_index("身体")
