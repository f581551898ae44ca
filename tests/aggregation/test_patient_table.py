import re

import openpyxl
import pandas
import pytest
from typer.testing import CliRunner

import kgner
from kgner import Document, Entity, KgnerError
from kgner.cli import app


@pytest.fixture(scope="module")
def tag_notes():
    pipeline = kgner.load()

    def tag(*texts, **columns):
        rows = [{"patient": "A"} | {k: v[i] for k, v in columns.items()} for i in range(len(texts))]
        return list(
            pipeline.pipe(Document(x, columns=row) for x, row in zip(texts, rows, strict=True))
        )

    return tag


def remove_entities(documents):
    return [Document(document.text, columns=document.columns) for document in documents]


@pytest.mark.parametrize(
    ("term", "texts", "expected"),
    [
        ("糖尿病", ["诊断：T2DM。"], "yes"),
        ("T2DM", ["Ⅱ型糖尿病10年"], "yes"),
        ("他汀类", ["口服阿托伐他汀钙片20mg"], "yes"),
        ("糖尿病", ["否认糖尿病史。"], "no"),
        ("糖尿病", ["糖尿病待排。"], "possible"),
        ("糖尿病", ["母亲患糖尿病。"], "not mentioned"),
        ("糖尿病", ["母亲无糖尿病。"], "not mentioned"),
        ("糖尿病", ["妊娠期糖尿病，予糖尿病饮食。"], "not mentioned"),
        ("糖尿病", ["否认糖尿病。", "2型糖尿病。"], "conflicting"),
        ("糖尿病", ["无1型糖尿病。", "2型糖尿病。"], "yes"),
        ("糖尿病", ["家族史：无遗传病。有糖尿病。"], "not mentioned"),
        ("发热", ["起初无发热。今晨出现发热。"], "yes"),
        ("青霉素", ["对青霉素、头孢过敏。"], "not mentioned"),
        ("二甲双胍", ["已停用阿卡波糖、二甲双胍。"], "no"),
        ("某某综合征", ["确诊某某综合征。"], "yes"),
    ],
)
def test_status_is_independent_of_the_tagger(tag_notes, term, texts, expected):
    documents = tag_notes(*texts)
    for tagged in (documents, remove_entities(documents)):
        assert kgner.aggregate(tagged, "patient", [term]).rows[0][term] == expected


def test_tagged_only_ignores_names_without_entity(tag_notes):
    documents = remove_entities(tag_notes("左肺癌，糖尿病"))
    documents[0].entities = [Entity(0, 3, "dis")]
    [row] = kgner.aggregate(documents, "patient", ["肺癌", "糖尿病"], tagged_only=True).rows
    assert (row["肺癌"], row["糖尿病"]) == ("yes", "not mentioned")


def test_corrected_assertion_is_kept(tag_notes):
    documents = tag_notes("糖尿病，T2DM")
    documents[0].entities[0].assertion = "absent"
    del documents[0].entities[1]
    table = kgner.aggregate(documents, "patient", ["糖尿病"])
    assert [(row["status"], row["tagged"]) for row in table.evidence] == [
        ("no", True),
        ("yes", False),
    ]


def test_results_are_ordered_by_date_and_separated_by_unit(tag_notes):
    texts = "血糖7.5MMOL/L", "血糖升高至15mmol/L，血糖180mg/dl", "血糖5mmol/L。其父血糖20mmol/L"
    documents = tag_notes(*texts, 记录时间=["2024/10/1", "2024年2月3日", "20240506"])
    assert kgner.aggregate(documents, "patient", ["血糖"]).rows == [
        {"patient": "A", "notes": 3}
        | {"血糖 first (mmol/L)": 15, "血糖 last (mmol/L)": 7.5}
        | {"血糖 lowest (mmol/L)": 5, "血糖 highest (mmol/L)": 15}
        | {f"血糖 {name} (mg/dl)": 180 for name in ("first", "last", "lowest", "highest")}
    ]


@pytest.mark.parametrize(
    ("term", "text", "expected"),
    [
        ("血红蛋白", "糖化血红蛋白9%，Hb 98g/L", [98] * 4),
        ("白细胞", "WBC 12×10^9/L，白细胞4*109/L，尿白细胞30/ul", [12, 4, 4, 12]),
        ("血压", "血压98/60mmHg，血压150/90mmHg", ["98/60", "150/90"] * 2),
        ("尿蛋白", "尿蛋白2+，尿蛋白阴性", ["2+", "阴性", None, None]),
    ],
)
def test_result_cells(tag_notes, term, text, expected):
    [row] = kgner.aggregate(tag_notes(text), "patient", [term]).rows
    assert list(row.values())[2:] == expected


def test_default_terms_are_the_commonest_findings(tag_notes, caplog):
    documents = tag_notes("咳嗽，无发热", "头痛，咳嗽", "头晕", "胸痛", patient=[1, "2", 2.0, ""])
    table = kgner.aggregate(iter(documents), "Patient")
    assert list(table.counted_terms) == ["咳嗽", "头晕", "头痛"]
    assert table.to_dataframe()[["Patient", "notes"]].to_numpy().tolist() == [["1", 1], ["2", 2]]
    assert caplog.messages == ["Records with an empty Patient left out: 1."]


def test_missing_column_error_lists_the_columns(tag_notes):
    with pytest.raises(KgnerError, match=r"'住院号'.*patient"):
        kgner.aggregate(tag_notes("咳嗽"), "住院号", ["咳嗽"])


def test_malformed_record_error_names_its_location(tag_notes, tmp_path):
    kgner.write_corpus(tag_notes("咳嗽"), path := tmp_path / "tagged.jsonl")
    path.write_bytes(path.read_bytes() + b'{"text": "x", "entities": [{"start": 0}]}\n')
    with pytest.raises(KgnerError, match=r"tagged\.jsonl, (record|line) 2"):
        kgner.aggregate(path, "patient")


@pytest.mark.parametrize("suffix", [".jsonl", ".xlsx"])
def test_command_writes_patients_and_evidence(tag_notes, tmp_path, suffix):
    documents = tag_notes("既往体健。HbA1c 9.60%。", "=1+1，T2DM", patient=["007", "=A1"])
    kgner.write_corpus(documents, tagged := tmp_path / f"tagged{suffix}")
    command = [
        "aggregate",
        str(tagged),
        "--group-by=patient",
        "--term=糖尿病",
        "--term=HbA1c",
        "-o",
    ]
    for name in ("out.xlsx", "out.parquet"):
        result = CliRunner().invoke(app, [*command, str(tmp_path / name)], catch_exceptions=False)
    assert "糖尿病 counted: T2DM 1" in result.stderr
    book = openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True)
    assert list(book["patients"].values)[1:] == [
        ("007", 1, "not mentioned", None, 9.6, 9.6, 9.6, 9.6),
        ("=A1", 1, "yes", "2型糖尿病", None, None, None, None),
    ]
    sentences = ["HbA1c 9.60%。"] * 4 + ["=1+1，T2DM"]
    assert [row[-1] for row in book["evidence"].values] == ["sentence", *sentences]
    assert pandas.read_parquet(tmp_path / "out.evidence.parquet")["sentence"].tolist() == sentences
    with pytest.raises(KgnerError, match=r"input file|Cannot write"):
        CliRunner().invoke(app, [*command, str(tagged)], catch_exceptions=False)


def test_offsets_saved_as_floats_give_the_same_table(tag_notes, tmp_path):
    documents = tag_notes("咳嗽", "无咳嗽")
    kgner.write_corpus(documents, path := tmp_path / "tagged.jsonl")
    text, count = re.subn(r'("end": ?3)', r"\1.0", path.read_text(encoding="utf-8"))
    assert count == 1
    path.write_text(text, encoding="utf-8")
    assert kgner.aggregate(path, "patient") == kgner.aggregate(documents, "patient")
