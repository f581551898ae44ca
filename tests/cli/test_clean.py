import json
import os
import subprocess
import sys

import pytest
import xlsxwriter
from typer.testing import CliRunner

from kgner.cli import app
from kgner.deidentification import cleaning
from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.io import read_corpus, write_corpus


def run_clean(*arguments):
    return CliRunner().invoke(app, ["clean", *map(str, arguments)], catch_exceptions=False).output


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def corpus(tmp_path):
    entities = [Entity(7, 9, "疾病"), Entity(9, 11, "症状")]
    documents = [
        Document("姓名：张三\u200b，肺癌咳嗽", entities, "张三-1", {"电话": "13800000000"}),
        Document("姓名：张三" + "\ufffd" * 20, id="张三-2"),
    ]
    write_corpus(documents, tmp_path / "in.jsonl")
    return tmp_path / "in.jsonl"


def test_outputs_and_report_contain_no_masked_text(corpus, tmp_path):
    output, outliers = tmp_path / "out.jsonl", tmp_path / "out.outliers.jsonl"
    report = run_clean(corpus, "-o", output, "--rename", "疾病=诊断", "--drop", "症状")
    assert read_corpus(output) == [
        Document("姓名：**，肺癌咳嗽", [Entity(6, 8, "诊断", "肺癌")], "1")
    ]
    assert [(r["id"], r["text"], r["outlier"]) for r in read_jsonl(outliers)] == [
        ("2", "姓名：**", "garbled")
    ]
    assert "Records: 1 of 2" in report and "Masked as name: 2" in report
    all_output = report + output.read_text("utf-8") + outliers.read_text("utf-8")
    assert "张三" not in all_output and "13800000000" not in all_output


def test_rerun_replaces_unmasked_outliers(corpus, tmp_path):
    run_clean(corpus, "-o", tmp_path / "out.jsonl", "--no-mask")
    assert read_jsonl(tmp_path / "out.outliers.jsonl")[0]["text"] == "姓名：张三"
    run_clean(corpus, "-o", tmp_path / "out.jsonl", "--keep-outliers")
    assert read_jsonl(tmp_path / "out.outliers.jsonl") == []
    assert len(read_jsonl(tmp_path / "out.jsonl")) == 2


def test_keep_column_applies_to_unlabelled_table(tmp_path):
    table, output = tmp_path / "in.csv", tmp_path / "out.jsonl"
    table.write_text("姓名,科室,病历\n仇示例,内科,仇示例2019-03-05起头痛\n", encoding="gbk")
    run_clean(table, "-o", output, "--column", "病历", "--keep-column", "科室", "--keep", "date")
    assert read_jsonl(output) == [
        {"id": "1", "text": "***2019-03-05起头痛", "entities": [], "科室": "内科"}
    ]


def test_file_names_in_directory_are_not_written(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "zhangsan.txt").write_text("头痛三天。", encoding="utf-8")
    run_clean(tmp_path / "notes", "-o", tmp_path / "out.jsonl")
    assert read_jsonl(tmp_path / "out.jsonl") == [{"id": "1", "text": "头痛三天。", "entities": []}]
    with pytest.raises(KgnerError, match="inside the input"):
        run_clean(tmp_path / "notes", "-o", tmp_path / "notes" / "out.jsonl")


def test_tagger_entities_are_masked(tiny_model, tiny_corpus, tmp_path):
    document = next(document for document in tiny_corpus if document.entities)
    entity = document.entities[0]
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    write_corpus([document], source)
    run_clean(source, "-o", output, "--tagger", tiny_model)
    assert set(read_jsonl(output)[0]["text"][entity.start : entity.end]) == {"*"}
    with pytest.raises(KgnerError, match="finds no --mask-type"):
        run_clean(source, "-o", output, "--tagger", tiny_model, "--mask-type", "nobody")
    one_mistyped = ["--mask-type", "症状", "--mask-type", "住址"]
    with pytest.raises(KgnerError, match="住址"):
        run_clean(source, "-o", output, "--tagger", tiny_model, *one_mistyped)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--rename", "疾病"], "OLD=NEW"), (["--drop", "疾患"], "No entity has the type 疾患")],
)
def test_invalid_option_writes_no_output(corpus, tmp_path, options, message):
    with pytest.raises(KgnerError, match=message):
        run_clean(corpus, "-o", tmp_path / "out.jsonl", *options)
    assert list(tmp_path.iterdir()) == [corpus]


def test_output_equal_to_input_raises_error(corpus):
    with pytest.raises(KgnerError, match="would replace the input"):
        run_clean(corpus, "-o", corpus)


@pytest.mark.parametrize("options", [[], ["--format", "table"]])
def test_unlabelled_workbook_needs_no_column_option(tmp_path, options):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["text", "姓名：张三"])
    run_clean(tmp_path / "in.xlsx", "-o", tmp_path / "out.jsonl", *options)
    assert [record["text"] for record in read_jsonl(tmp_path / "out.jsonl")] == ["姓名：**"]


@pytest.mark.parametrize("name", ["in.xlsx", "in.csv", "in.jsonl"])
def test_column_option_keeps_labels_or_warns(tmp_path, name, caplog):
    entities, output = [Entity(0, 2, "疾病", "肺癌")], tmp_path / "out.jsonl"
    write_corpus([Document("肺癌术后", entities, columns={"主诉": "咳嗽"})], tmp_path / name)
    run_clean(tmp_path / name, "-o", output, "--column", "text")
    assert read_corpus(output) == [Document("肺癌术后", entities, "1")]
    run_clean(tmp_path / name, "-o", output, "--column", "主诉")
    assert "not on the column 主诉" in caplog.text
    assert read_corpus(output) == [Document("咳嗽", [], "1")]


def test_name_is_masked_on_every_line_of_text_file(tmp_path):
    note, output = tmp_path / "note.txt", tmp_path / "out.jsonl"
    note.write_bytes("姓名：张三\n嘱张三卧床".encode())
    run_clean(note, "-o", output)
    assert [record["text"] for record in read_jsonl(output)] == ["姓名：**\n嘱**卧床"]
    run_clean(note, "-o", output, "--format", "lines")
    assert len(read_jsonl(output)) == 2


def test_format_option_accepts_labelled_format(tmp_path):
    source, output = tmp_path / "in.json", tmp_path / "out.jsonl"
    source.write_text('{"text": "肺癌", "spans": [{"begin": 0, "end": 1, "type": "a"}]}', "utf-8")
    run_clean(source, "-o", output, "--format", "spans-inclusive")
    assert read_corpus(output)[0].entities == [Entity(0, 2, "a", "肺癌")]


@pytest.mark.parametrize("name", ["out.jsonl", "out.outliers.jsonl"])
def test_unrelated_output_is_replaced_only_with_overwrite(corpus, tmp_path, name):
    (tmp_path / name).write_bytes(b"corrected")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_clean(corpus, "-o", tmp_path / "out.jsonl")
    assert sorted(tmp_path.iterdir()) == [corpus, tmp_path / name]
    assert (tmp_path / name).read_bytes() == b"corrected"
    run_clean(corpus, "-o", tmp_path / "out.jsonl", "--overwrite")
    assert len(read_jsonl(tmp_path / name)) == 1


def test_identifier_in_one_column_is_masked_in_all_columns_of_its_row(tmp_path):
    table, output = tmp_path / "in.csv", tmp_path / "out.jsonl"
    table.write_text("主訴,現病史\n姓名：仇示例,囑仇示例臥床\n頭痛,咳嗽\n", encoding="big5")
    run_clean(table, "-o", output, "--column", "主訴", "--column", "現病史", "--encoding", "big5")
    assert [(r["id"], r["column"], r["text"]) for r in read_jsonl(output)] == [
        ("1", "主訴", "姓名：***"),
        ("1", "現病史", "囑***臥床"),
        ("2", "主訴", "頭痛"),
        ("2", "現病史", "咳嗽"),
    ]


def test_patient_has_same_surrogates_in_table_and_text_file(tmp_path, monkeypatch):
    key = "0123456789abcdef-secret"
    (tmp_path / "key").write_text(key + "\r\n", encoding="utf-8-sig")
    (tmp_path / "a.csv").write_text("病案号,病历\n70012,患者张三于2020-03-05入院\n", "utf-8")
    (tmp_path / "b.txt").write_text("病案号：0070012\n患者张三于2020-03-05入院", "utf-8")
    options = ["--surrogates-by", "病案号", "--overwrite", "-o", tmp_path / "out.jsonl"]
    report = run_clean(
        tmp_path / "a.csv", "--column", "病历", "--key-file", tmp_path / "key", *options
    )
    [first] = read_jsonl(tmp_path / "out.jsonl")
    monkeypatch.setenv("KGNER_SURROGATE_KEY", key)
    report += run_clean(tmp_path / "b.txt", *options)
    [second] = read_jsonl(tmp_path / "out.jsonl")
    assert first["patient"] == second["patient"]
    assert second["text"] == "病案号：*******\n" + first["text"]
    assert not any(x in report + str(first) for x in (key, "张三", "2020-03-05", "70012", "*"))


@pytest.mark.parametrize(
    ("key", "field", "message"),
    [
        (None, "电话", "needs a key"),
        ("short", "电话", "16 or more"),
        ("k" * 16, "卡号", "No record"),
    ],
)
def test_invalid_surrogate_option_writes_no_output(
    corpus, tmp_path, monkeypatch, key, field, message
):
    monkeypatch.delenv("KGNER_SURROGATE_KEY", raising=False)
    if key:
        monkeypatch.setenv("KGNER_SURROGATE_KEY", key)
    with pytest.raises(KgnerError, match=message):
        run_clean(corpus, "-o", tmp_path / "out.jsonl", "--surrogates-by", field)
    assert list(tmp_path.iterdir()) == [corpus]


def test_review_file_is_private_and_lists_doubtful_spans(tmp_path, monkeypatch):
    candidates = [Entity(0, 2, "name", score=0.5), Entity(3, 5, "name", score=0.06)]
    monkeypatch.setattr(cleaning, "detect_identifiers", lambda texts: iter([candidates]))
    note, output, review = tmp_path / "a.txt", tmp_path / "out.jsonl", tmp_path / "review.jsonl"
    note.write_text("高飞与白露", encoding="utf-8")
    report = run_clean(note, "-o", output, "--review", review)
    assert read_jsonl(output)[0]["text"] == "**与白露"
    rows = [(r["id"], r["entities"][0]["text"], r["masked"]) for r in read_jsonl(review)]
    assert rows == [("1", "高飞", True), ("1", "白露", False)]
    assert "Doubtful spans left unmasked: 1" in report and "白露" not in report
    assert os.name == "nt" or review.stat().st_mode & 0o777 == 0o600
    with pytest.raises(KgnerError, match="also an output"):
        run_clean(note, "-o", output, "--review", output)


def test_default_masking_does_not_import_torch():
    code = (
        "import sys; from kgner.clinical.cleaning import Cleaner; from kgner import Document; "
        "list(Cleaner()([Document('text')])); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
