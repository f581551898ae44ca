import json

import pytest
import xlsxwriter

from kgner.document import Term
from kgner.errors import KgnerError
from kgner.io.code_lists import read_code_list, read_dictionary, read_training_pairs

DIAGNOSES = [Term("高血压", None, "I10.x00"), Term("肺炎,未特指", None, "J18.9")]
OPERATIONS = [Term("治疗性超声", None, "00.0100"), Term("阑尾切除术", None, "47.0900")]
PAIRS = [("血压高", ["高血压"]), ("血压高伴肺部炎症", ["高血压", "肺炎,未特指"])]


def write_text(directory, name, content):
    (directory / name).write_text(content, "utf-8")
    return directory / name


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", "疾病编码\t疾病名称\nI10.x00\t高血压\nJ18.9\t肺炎,未特指\n", DIAGNOSES),
        ("a.csv", "I10.x00,高血压\n\nJ18.9,肺炎,未特指\n", DIAGNOSES),
        ("a.tsv", "编码表\n序号\t码\t名\n1\tI10.x00\t高血压\n2\tJ18.9\t肺炎,未特指\n", DIAGNOSES),
        ("a.tsv", "主要编码\t附加编码\t名称\nI10.x00\t\t高血压\n\tJ18.9\t肺炎,未特指\n", DIAGNOSES),
        ("a.csv", "00.0100,治疗性超声\n47.0900,阑尾切除术\n", OPERATIONS),
    ],
)
def test_code_list_layouts_give_same_terms(tmp_path, name, content, expected):
    assert read_dictionary(write_text(tmp_path, name, content)) == (expected, True)


def test_numeric_cells_regain_their_zeros(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        rows = [
            [0.01, "治疗性超声"],
            [47.09, "阑尾切除术"],
            [47.0901, "阑尾残端切除术"],
            [54, "腹壁切开术"],
        ]
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    codes = [term.code for term in read_code_list(tmp_path / "a.xlsx")]
    assert codes == ["00.0100", "47.0900", "47.0901", "54.0000"]


@pytest.mark.parametrize(
    "content", ["高血压\t疾病\tI10\n", "高血压\t\tI10\n", "code\tterm\ttype\nI10\t高血压\t疾病\n"]
)
def test_term_list_with_codes_is_not_code_list(tmp_path, content):
    terms, is_code_list = read_dictionary(write_text(tmp_path, "a.tsv", content))
    assert ([(term.text, term.code) for term in terms], is_code_list) == (
        [("高血压", "I10")],
        False,
    )


def test_weights_before_terms_are_not_codes(tmp_path):
    assert not read_dictionary(
        write_text(tmp_path, "a.tsv", "0.85\t高血压\n1.5\t肺炎\n")
    ).is_code_list


def test_typed_classification_is_code_list(tmp_path):
    content = "".join(f"其他{chr(0x5000 + n)}病\t疾病\tZ{n:02d}.8\n" for n in range(100))
    assert read_dictionary(write_text(tmp_path, "a.tsv", content)).is_code_list


def test_list_without_codes_is_rejected(tmp_path):
    with pytest.raises(KgnerError, match="has no codes"):
        read_code_list(write_text(tmp_path, "a.txt", "高血压\n肺炎\n"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.tsv", "血压高\t高血压\n血压高伴肺部炎症\t高血压##肺炎,未特指\n"),
        ("p.tsv", "标准词\t原始词\n高血压\t血压高\n高血压##肺炎,未特指\t血压高伴肺部炎症\n"),
        (
            "p.tsv",
            "科室\t出院诊断\t结果\n内科\t血压高\t高血压\n内科\t血压高伴肺部炎症\t高血压##肺炎,未特指\n",
        ),
        ("p.tsv", "血压高\t高血压\n血压高伴肺部炎症\t高血压\n血压高伴肺部炎症\t肺炎,未特指\n"),
        ("p.json", json.dumps([{"text": t, "normalized_result": "##".join(x)} for t, x in PAIRS])),
        ("p.jsonl", "\n".join(json.dumps({"text": t, "terms": x}) for t, x in PAIRS)),
    ],
)
def test_pair_layouts_give_same_pairs(tmp_path, name, content):
    assert read_training_pairs(write_text(tmp_path, name, content), DIAGNOSES, "出院诊断") == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [("内科\t血压高\t高血压\n", "2 columns may hold"), ("血压高\t头痛\n", "has no column of")],
)
def test_ambiguous_or_unrelated_pairs_are_rejected(tmp_path, content, message):
    with pytest.raises(KgnerError, match=message):
        read_training_pairs(write_text(tmp_path, "p.tsv", content), DIAGNOSES)
