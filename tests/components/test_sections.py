import random
from itertools import pairwise

import pytest

from kgner.components.rule_based import build_rule_components
from kgner.components.sections import SectionComponent
from kgner.document import Document, Entity


@pytest.fixture(scope="module")
def component():
    return SectionComponent()


def split_sections(component, text, column=None):
    document = Document(text, column=column)
    component([document])
    return [(name, text[start:end]) for start, end, name in document.sections]


@pytest.mark.parametrize(
    "heading",
    [
        "既往史：",
        "既 往 史 : ",
        "既\u3000\u3000往\u3000\u3000史\r\n",
        "【既往史】",
        "[ 既往史 ]：",
        "三、既往史 ",
        "（3）既往病史：",
        "3. 過去史\n",
        "## 既往史\n",
        "**既往史**：",
        "既往史（患者自述）：",
        "既往史",
    ],
)
def test_heading_variants_start_the_same_section(component, heading):
    assert split_sections(component, f"主诉：头痛。\n{heading}否认肝炎。") == [
        ("主诉", "主诉：头痛。\n"),
        ("既往史", f"{heading}否认肝炎。"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "否认肿瘤家族史。",
        "高血压家族史：无",
        "结合既往史，考虑肺炎。",
        "查体发现肺结节。",
        "诊断为肺炎。治疗后好转。",
        "行切除术，术后病理：腺癌。免疫组化：CK(+)。",
        "完善相关辅助检查：血常规正常。",
        "一般情况可。",
        "心脏：律齐。",
    ],
)
def test_heading_words_in_narrative_start_no_section(component, text):
    assert split_sections(component, f"现病史：头痛。{text}") == [
        ("现病史", f"现病史：头痛。{text}")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("主诉 咳嗽 现病史 咳嗽3天 查体 神清", ["主诉", "现病史", "体格检查"]),
        ("主诉:咳嗽现病史:咳嗽3天,既往史:无", ["主诉", "现病史", "既往史"]),
        (
            "首次病程记录\n病例特点：咳嗽\n鉴别诊断：结核\n处理：抗炎",
            ["病程记录", "病例特点", "鉴别诊断", "诊疗计划"],
        ),
        ("术前诊断：疝 术后诊断：疝\n手术步骤：切开", ["术前诊断", "术后诊断", "手术经过"]),
        ("影像表现：结节。印象：肺癌", ["检查所见", "检查结论"]),
        ("肉眼所见：灰白。镜下：异型。病理诊断：腺癌", ["大体所见", "镜下所见", "病理诊断"]),
        ("入院情况：咳嗽\n住院经过：抗炎\n出院带药：无", ["入院情况", "诊疗经过", "出院医嘱"]),
        ("家族史：无\n【营养评估】消瘦", ["家族史", "营养评估"]),
    ],
)
def test_note_types_have_standard_section_names(component, text, expected):
    assert [name for name, _ in split_sections(component, text)] == expected


def test_numbered_section_ends_at_its_next_sibling(component):
    section = "2.初步诊断：1.肺炎 2.贫血 3.痛风。"
    assert split_sections(component, f"{section}3.明日复查。") == [("初步诊断", section)]


@pytest.mark.parametrize(
    ("column", "expected"),
    [("家族史", "家族史"), ("入院记录_既 往 史", "既往史"), ("病历内容", None), ("诊断医师", None)],
)
def test_column_names_the_first_section(component, column, expected):
    first = [(expected, "哮喘。")] if expected else []
    assert split_sections(component, "哮喘。查体：神清", column) == [
        *first,
        ("体格检查", "查体：神清"),
    ]


@pytest.mark.parametrize(
    ("column", "expected"),
    [("家族史", ("家族史", "family", False)), ("既往史", ("既往史", "patient", True))],
)
def test_column_section_decides_experiencer_and_historical(column, expected):
    document = Document("哮喘", [Entity(0, 2, "x")], column=column)
    for component in build_rule_components():
        component([document])
    [entity] = document.entities
    assert (entity.section, entity.experiencer, entity.historical) == expected


def test_rules_file_adds_headings_and_sections(tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[sections]\n"家族史" = ["亲属{情况|病况}"]\n"旧患" = []\n'
        '[historical]\nsections = ["旧患"]',
        encoding="utf-8",
    )
    document = Document(
        "头痛\n亲属病况：哮喘\n旧患：肺炎", [Entity(s, s + 2, "x") for s in (0, 8, 14)]
    )
    for component in build_rule_components(rules=[rules]):
        component([document])
    assert [(e.section, e.experiencer, e.historical) for e in document.entities] == [
        (None, "patient", False),
        ("家族史", "family", False),
        ("旧患", "patient", True),
    ]


def test_random_sections_are_ordered_and_disjoint(component):
    generator = random.Random(0)
    pieces = [*" \n：。【】(𬌗", "1、", "2、", "一.", "主诉", "家族", "史", "诊断", "头痛"]
    for _ in range(2000):
        document = Document("".join(generator.choices(pieces, k=14)), column="主诉")
        component([document])
        offsets = [offset for section in document.sections for offset in section[:2]]
        assert all(a <= b for a, b in pairwise([0, *offsets, len(document.text)]))
        assert all(section.start < section.end for section in document.sections)
