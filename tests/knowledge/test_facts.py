import pytest

from graph_build.triples import build_term_triples, complete_triples
from kgner import fonts
from kgner.errors import KgnerError
from kgner.knowledge.facts import describe, find_node
from kgner.knowledge.neighbourhood import rank_by_shared_triples

TRIPLES = sorted(
    complete_triples([*build_term_triples("头颅CT", "检查"), *build_term_triples("骼格江")])
)


def test_describe_uses_shipped_characters_and_terms():
    assert describe("骼")["HAS_COMPONENT"] == ["骨", "各"]
    assert describe("膝关节")["CONTAINS"] == ["膝", "关", "节"]
    assert "身体" in describe("肝")["IS_A"]
    assert "CONTAINS" not in describe("肝")
    assert describe("") == describe("?") == describe("不是术语") == {}


def test_describe_includes_medical_relations_and_synonyms():
    assert describe("慢阻肺")["SYNONYM_OF"] == ["慢性阻塞性肺疾病"]
    assert "COPD" in describe("慢性阻塞性肺疾病")["HAS_SYNONYM"]
    assert "氨氯地平" in describe("高血压")["TREATED_WITH"]


def test_describe_normalizes_terms_but_not_characters():
    assert describe(" 高血壓")["CONTAINS"] == ["高", "血", "压"]
    assert describe("高血壓") == describe("高血压")
    assert describe("壓") != describe("压")


def test_describe_uses_the_given_triples():
    assert describe("头颅CT", TRIPLES) == {"CONTAINS": list("头颅CT"), "IS_A": ["检查"]}


def test_find_node_ignores_case_width_and_script():
    assert find_node("頭顱ｃｔ", TRIPLES) == ("term:头颅CT", [])


def test_find_node_builds_triples_for_absent_nodes():
    node, unlisted = find_node("𩩲", TRIPLES)
    assert (node, "HAS_RADICAL", "radical:骨") in unlisted
    assert find_node("头骨", TRIPLES) == ("term:头骨", build_term_triples("头骨"))
    with pytest.raises(KgnerError, match="nothing on 'xyz'"):
        find_node("xyz", TRIPLES)


def test_rare_shared_triples_rank_highest():
    assert rank_by_shared_triples("character:格", TRIPLES, 1)[0][0] == "character:骼"


def test_missing_font_error_names_the_package(monkeypatch):
    monkeypatch.setattr(fonts, "FAMILIES", ("No Such Font",))
    with pytest.raises(KgnerError, match="fonts-noto-cjk"):
        fonts.use_chinese_font()
