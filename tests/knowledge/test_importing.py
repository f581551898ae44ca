import csv
import random

import pytest

from graph_build import list_graph_terms
from graph_build.triples import check_triple
from kgner.errors import KgnerError
from kgner.knowledge.importing import import_terms, import_triples, is_term

EXPECTED = [("term:肺炎", "症状", "term:发热"), ("term:哮喘", "症状", "term:喘息")]


@pytest.fixture
def write_table(tmp_path):
    def write_text(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        "肺炎\t症状\t发热\n哮喘\t症状\t喘息\n",
        "肺炎 症状 发热\n哮喘 症状 喘息\n",
        "Head;Relation;Tail\n肺炎;症状;发热\n\n哮喘;症状;喘息\n肺炎;症状;发热\n",
        "实体,属性,值\n肺炎,症状,发热\n实体,属性,值\n哮喘,症状,喘息\n",
        "疾病图谱\n序号,实体1,实体2,关系\n1,肺炎,发热,症状\n2,哮喘,喘息,症状\n",
        ":START_ID,:END_ID,:TYPE\n肺炎,发热,症状\n哮喘,喘息,症状\n",
        "疾病,关系,表现\n 肺炎 ,症状,发\u200b热\n哮喘,症状,喘息,\n",
    ],
)
def test_table_layouts_give_the_same_triples(write_table, text):
    imported = import_triples(write_table(text))
    assert (imported.triples, imported.diagnostics) == (EXPECTED, {})


@pytest.mark.parametrize(
    "text",
    [
        "head,head_type,relation,tail,tail_type\n肺炎,疾病,症状,发热,\n",
        "肺炎[疾病],症状,发热\n",
        "肺炎,类型,疾病\n肺炎,症状,发热\n",
        "term:肺炎,IS_A,type:疾病\nterm:肺炎,症状,term:发热\n",
    ],
)
def test_types_are_read_from_columns_suffixes_and_relations(write_table, text):
    terms = list_graph_terms(import_triples(write_table(text)).triples)
    assert terms == [("肺炎", "疾病"), ("发热", None)]


def test_first_row_with_a_relation_named_like_a_header_is_data(write_table):
    assert len(import_triples(write_table("甘草,属性,平\n黄连,属性,寒\n")).triples) == 2


def test_headerless_relation_in_the_last_column_is_detected(write_table):
    imported = import_triples(write_table("".join(f"肺炎,{x}痛,症状\n" for x in "头胸背腰")))
    assert imported.count_relations() == {"症状": 4}
    assert list(imported.diagnostics) == ["Tables read as head, tail, relation"]


def test_skipped_input_is_reported(write_table):
    rows = [
        "head,relation,tail,来源",
        "甲,CONTAINS,乙丙",
        "甲,r,NULL",
        "甲,r,乙,丙,丁",
        "甲,r," + "长" * 1001,
    ]
    imported = import_triples(write_table("\n".join(rows)))
    assert imported.triples == [("term:甲", "contains", "term:乙丙")]
    assert [len(cases) for cases in imported.diagnostics.values()] == [1] * 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("肺炎,疾病\n", "--terms"),
        ("甲,乙,丙,丁\n", "Add a header"),
        ("head,relation,tail\n", "no triples"),
        ('{"head": "甲"}\n', "JSON"),
    ],
)
def test_unusable_table_is_rejected(write_table, text, message):
    with pytest.raises(KgnerError, match=message):
        import_triples(write_table(text))


def test_descriptions_and_numbers_are_not_terms():
    assert all(map(is_term, ["2型糖尿病", "1,6-二磷酸果糖", "COPD", "肝", "高血压，原发性"]))
    assert not any(map(is_term, ["多见于儿童。", "长" * 41, "0.5%", "1-2周", "清热，解毒，凉血"]))


def test_further_columns_of_a_term_list_become_relations(write_table):
    imported = import_terms(write_table("序号,名称,类型,药性,归经\n1,麻黄,中药,温,肺经、膀胱经\n"))
    assert {triple for triple in imported.triples if triple[1] != "CONTAINS"} == {
        ("term:麻黄", "IS_A", "type:中药"),
        ("term:麻黄", "药性", "value:温"),
        ("term:麻黄", "归经", "term:肺经"),
        ("term:麻黄", "归经", "term:膀胱经"),
    }


def test_random_cells_give_valid_triples(tmp_path):
    generator = random.Random(0)
    alphabet = '肝a1:,"` \t\n\x85\u2028\u3000\u200b[]。'
    rows = [["".join(generator.choices(alphabet, k=3)) for _ in range(3)] for _ in range(500)]
    with (tmp_path / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["head", "relation", "tail"], *rows])
    triples = import_triples(tmp_path / "table.csv").triples
    assert len(triples) > 300
    assert [check_triple(*triple) for triple in triples] == triples
