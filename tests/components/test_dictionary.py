import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from kgner.clinical import Annotator, graph_terms
from kgner.document import OPTIONAL_ENTITY_FIELDS, Entity, Term, register_entity_field


def find_mentions(terms, text, **options):
    return [e.text for e in Annotator([Term(term) for term in terms], **options)(text, [])]


def merge_spans(term, text, tagged):
    entities = [Entity(start, end, label, text[start:end]) for start, end, label in tagged]
    return [entity.span for entity in Annotator([term])(text, entities)]


def test_match_keeps_spelling_and_gets_type_and_code():
    annotator = Annotator([Term("髋关节mri", "检查", "88.94")])
    assert annotator("𬌗 髖關節ＭＲＩ", []) == [
        Entity(2, 8, "检查", "髖關節ＭＲＩ", code="88.94", term="髋关节mri", similarity=1.0)
    ]


@pytest.mark.parametrize(
    ("terms", "text", "expected"),
    [
        (["膝", "膝关节", "关节炎症状"], "膝关节炎症状", ["膝", "关节炎症状"]),
        (["腹痛", "痛经"], "腹痛经治疗", ["腹痛"]),
        (["无尿", "尿频"], "无尿频，后无尿", ["尿频", "无尿"]),
        (["CT"], "ACTH、OCT、PET-CT、查CT2016-01-02", ["CT", "CT"]),
        (["CA"], "CA125、CA19-9、胃CA", ["CA"]),
        (["ALT", "Hb", "维生素B1"], "ALT40，Hb90g/L，维生素B12", ["ALT", "Hb"]),
        (["MG"], "150MG，MG危象", ["MG"]),
        (["2型糖尿病"], "12型糖尿病，1.2型糖尿病", ["2型糖尿病"]),
        (["小细胞肺癌"], "非小细胞肺癌", []),
        (["小细胞肺癌"], "并非小细胞肺癌", ["小细胞肺癌"]),
        (["", " "], "a b", []),
        (["性病"], "占位性病变，慢性病，否认性病史", ["性病"]),
        (["肠鸣", "肠"], "肠鸣音正常，腹胀肠鸣", ["肠鸣"]),
        (["乳头", "发热"], "乳头状癌，发热状态", ["发热"]),
        (["人参", "中风"], "家人参与决定，告知术中风险", []),
        (["面", "癌"], "表面光滑，胃癌", ["癌"]),
        (["畏寒", "糖尿病", "黄染"], "无畏寒，2型糖尿病史，巩膜黄染", ["畏寒", "糖尿病", "黄染"]),
    ],
)
def test_matches_respect_overlaps_and_word_boundaries(terms, text, expected):
    assert find_mentions(terms, text) == expected


@pytest.mark.parametrize(
    ("tagged", "expected"),
    [
        ([(1, 4, "症状")], [(1, 4, "疾病")]),
        ([(1, 4, "症状"), (1, 4, "身体")], [(1, 4, "疾病")]),
        ([(0, 2, "身体"), (3, 5, "手术")], [(1, 4, "疾病")]),
        ([(1, 2, "身体"), (2, 4, "疾病")], [(1, 4, "疾病")]),
        ([(1, 4, "疾病"), (1, 2, "身体")], [(1, 2, "身体"), (1, 4, "疾病")]),
        ([(0, 6, "手术"), (1, 2, "身体")], [(0, 6, "手术"), (1, 2, "身体"), (1, 4, "疾病")]),
        ([(4, 6, "手术")], [(1, 4, "疾病"), (4, 6, "手术")]),
    ],
)
def test_match_removes_conflicting_entities(tagged, expected):
    assert merge_spans(Term("肺腺癌", "疾病"), "左肺腺癌切除", tagged) == expected


def test_untyped_term_keeps_model_label_and_score():
    annotator = Annotator([Term("肺癌"), Term("咳嗽", "症状")])
    entities = annotator(
        "肺癌咳嗽肺癌", [Entity(0, 2, "dis", score=0.9), Entity(2, 4, "dis", score=0.8)]
    )
    assert [(e.label, e.score) for e in entities] == [("dis", 0.9), ("症状", None), ("术语", None)]


def test_duplicate_rows_use_first_and_log_count(caplog):
    annotator = Annotator([Term("CA", "疾病"), Term("Ca", "检验"), Term("CA", "药物")])
    assert [e.label for e in annotator("CA Ca ca", [])] == ["疾病", "检验", "疾病"]
    assert "another type or code: 1, such as CA" in caplog.text


def test_blocklist_removes_model_and_dictionary_entities():
    annotator = Annotator([Term("手术史"), Term("手术")], blocklist=["手术史", "發熱"])
    entities = annotator("发热，发热史，手术史", [Entity(0, 2, "x"), Entity(3, 6, "x")])
    assert [(entity.start, entity.end) for entity in entities] == [(3, 6), (7, 9)]
    assert find_mentions(["发热"], "发热", blocklist=["发热"]) == []


def test_graph_terms_tag_without_model():
    entities = Annotator(graph_terms(), assertions=True)("否认高血压史，口服阿司匹林", [])
    assert [(e.text, e.label, e.assertion) for e in entities] == [
        ("高血压", "疾病", "absent"),
        ("阿司匹林", "药物", "present"),
    ]


def test_matches_never_cross_entities_and_are_thread_safe():
    generator = random.Random(0)

    def generate_word(length):
        return "".join(generator.choices("肝肺癌炎无𬌗", k=length))

    terms = [
        Term(text, "term", text) for text in sorted({generate_word(n % 3 + 2) for n in range(40)})
    ]
    annotator = Annotator(terms, assertions=True)
    texts = [generate_word(20) for _ in range(200)]
    tagged = [
        [Entity(start, start + 4, "model", text[start : start + 4]) for start in (2, 9)]
        for text in texts
    ]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(annotator, texts, tagged))
    assert results == list(map(Annotator(terms, assertions=True), texts, tagged))
    for text, entities in zip(texts, results, strict=True):
        assert all(e.text == text[e.start : e.end] for e in entities)
        assert all((e.similarity == 1) == (e.term == e.text) for e in entities)
        assert not any(a.start < b.start < a.end < b.end for a in entities for b in entities)


def test_components_keep_other_fields_and_do_not_modify_the_input():
    register_entity_field("reviewed_flag", bool)
    try:
        inputs = [Entity(0, 2, "x", term="癌"), Entity(3, 5, "x"), Entity(6, 8, "x")]
        for entity in inputs:
            entity.reviewed_flag = True
        annotator = Annotator([Term("肺癌"), Term("咳嗽", "症状", "R05")], assertions=True)
        entities = annotator("肺癌，咳嗽，头痛", inputs)
        assert [(e.label, e.term, e.reviewed_flag) for e in entities] == [
            ("x", "癌", True),
            ("症状", "咳嗽", True),
            ("x", None, True),
        ]
        assert [(e.label, e.code, e.assertion) for e in inputs] == [("x", None, None)] * 3
    finally:
        del OPTIONAL_ENTITY_FIELDS["reviewed_flag"], Entity.reviewed_flag
