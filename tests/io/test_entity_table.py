import csv
import random
import stat
import tempfile

import openpyxl
import pytest
from pyarrow import parquet

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document, Entity, register_entity_field
from kgner.errors import KgnerError
from kgner.io import read_corpus, table_writers
from kgner.io.entity_table import build_entity_table, read_entity_table, write_entity_table
from kgner.io.records import read_records

SUFFIXES = [".xlsx", ".csv", ".tsv", ".parquet"]
TEXT = "左肺癌，头痛，再次头痛，发热"
FRAGMENTS = [*"肺癌𬌗 ,;|\t\"'=+-@07\x01", "\r\n", "\n", "_x000D_ ", "<r>"]


def make_document(text, *spans, **fields):
    entities = [Entity(start, end, label, text[start:end]) for start, end, label in sorted(spans)]
    return Document(text, entities, **fields)


def make_random_documents(seed):
    generator = random.Random(seed)

    def make_text(max_length):
        return "".join(generator.choices(FRAGMENTS, k=generator.randint(0, max_length)))

    for _ in range(60):
        body = make_text(12)
        edges = [sorted(generator.sample(range(len(body) + 1), 2)) for _ in body[:3]]
        spans = {(start, end, generator.choice(["疾病", "=身体"])) for start, end in edges}
        columns = {
            "住院号": make_text(4),
            "label": make_text(2),
            "input.label": make_text(2),
            "column": make_text(2),
            "=x": make_text(2),
        }
        yield make_document(
            body,
            *spans,
            id=generator.choice(["007", "7", None]),
            columns=columns,
            column=generator.choice(["主诉", None]),
        )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("seed", range(4))
def test_random_documents_round_trip(tmp_path, suffix, seed):
    write_entity_table(make_random_documents(seed), tmp_path / f"a{suffix}")
    assert read_corpus(tmp_path / f"a{suffix}") == list(make_random_documents(seed))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_entity_fields_and_long_texts_round_trip(tmp_path, suffix):
    entity = Entity(0, 1, "疾病", "癌", 0.98, "absent", "否认", False, "034", "肺癌", 0.5)
    long = "𬌗" * 20_000 + "肺癌" * 9_000
    documents = [
        Document("癌", [entity]),
        make_document(long, (0, 1, "身体"), (37_998, 38_000, "疾病")),
    ]
    write_entity_table(documents, tmp_path / f"a{suffix}")
    assert read_entity_table(tmp_path / f"a{suffix}") == documents


def test_excel_output_has_no_formula_and_all_digits(tmp_path):
    columns = {"病案号": "0012", "身份证": 110101199003071234, "年龄": 45}
    write_entity_table([Document("=1+1", columns=columns)], tmp_path / "a.xlsx")
    cells = {
        name.value: (cell.value, cell.data_type)
        for sheet in openpyxl.load_workbook(tmp_path / "a.xlsx")
        for name, cell in zip(*sheet.iter_rows(), strict=True)
    }
    assert cells["text"] == cells["sentence"] == ("=1+1", "s")
    assert cells["病案号"] == ("0012", "s")
    assert cells["身份证"] == ("110101199003071234", "s")
    assert cells["年龄"] == (45, "n")


def test_csv_has_bom_and_escapes_formulas(tmp_path):
    write_entity_table([Document("=1+1", columns={"a": "-3.5", "b": "++"})], tmp_path / "a.csv")
    content = (tmp_path / "a.csv").read_text(encoding="utf-8")
    (row,) = csv.DictReader(content.splitlines())
    assert content.startswith("\ufeff")
    assert (row["text"], row["a"], row["b"]) == ("'=1+1", "-3.5", "++")


def test_parquet_columns_keep_types(tmp_path):
    documents = [
        Document("", columns={"n": 2**62, "mixed": 1}),
        Document("", columns={"mixed": "a"}),
    ]
    write_entity_table(documents, tmp_path / "a.parquet")
    table = parquet.read_table(tmp_path / "a.parquet").to_pydict()
    assert (table["n"], table["mixed"]) == ([2**62, None], ["1", "a"])


def test_rows_continue_in_next_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(table_writers, "SHEET_ROWS", 3)
    documents = [
        make_document(TEXT, (0, 3, "疾病"), (4, 6, "症状"), (9, 11, "症状")),
        *[Document("")] * 2,
    ]
    write_entity_table(documents, tmp_path / "a.xlsx")
    assert [sheet.max_row for sheet in openpyxl.load_workbook(tmp_path / "a.xlsx")] == [
        3,
        3,
        3,
        2,
        2,
    ]
    assert read_entity_table(tmp_path / "a.xlsx") == documents
    assert [record.text for record in read_records(tmp_path / "a.xlsx")] == [TEXT, "", ""]


def test_lone_surrogate_is_replaced_and_reported(tmp_path, caplog):
    write_entity_table([make_document("\ud83d肺癌", (1, 3, "疾病"))], tmp_path / "a.csv")
    assert read_entity_table(tmp_path / "a.csv") == [make_document("\ufffd肺癌", (1, 3, "疾病"))]
    assert "Record 1: broken characters" in caplog.text


@pytest.fixture
def read_edited(tmp_path):
    """Return a function that applies `edit_rows` to a workbook and returns its spans."""

    def read_edited(edit_rows):
        path = tmp_path / "a.xlsx"
        write_entity_table(
            [make_document(TEXT, (1, 3, "疾病"), (4, 6, "症状")), Document("咳嗽", id="b")], path
        )
        book = openpyxl.load_workbook(path)
        header, *values = book.active.values
        rows = [dict(zip(header, row, strict=True)) for row in values]
        edit_rows(rows)
        book.active.delete_rows(2, len(values))
        for number, row in enumerate(rows, start=2):
            for column, name in enumerate(header, start=1):
                book.active.cell(number, column, row.get(name))
        book.save(path)
        return [[entity.span for entity in record.entities] for record in read_corpus(path)]

    return read_edited


def test_spreadsheet_edits_are_read(read_edited, caplog):
    def edit_rows(rows):
        rows[0]["entity"] = "左肺癌"
        rows[1]["label"] = "体征 "
        rows[2] |= {"entity": "咳嗽", "label": "症状"}
        rows.append({"record": 1, "entity": "头痛", "label": "症状"})
        rows.reverse()
        rows.append({"entity": "发热", "label": "症状"})

    first = [(0, 3, "疾病"), (4, 6, "体征"), (9, 11, "症状"), (12, 14, "症状")]
    assert read_edited(edit_rows) == [first, [(0, 2, "症状")]]
    assert "overruled start and end: 1 (in" in caplog.text


def test_added_row_is_matched_by_id(read_edited):
    added = {"id": "b", "entity": "咳嗽", "label": "症状"}
    assert read_edited(lambda rows: rows.insert(0, added))[1:] == [[(0, 2, "症状")]]


def test_cleared_or_deleted_row_removes_entity(read_edited):
    def edit_rows(rows):
        rows[1]["entity"] = None
        del rows[0]

    assert read_edited(edit_rows) == [[], []]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"entity": "胃癌"}, "row 3: the entity is not in the record's text"),
        ({"label": None}, "row 3: the entity has no label"),
        ({"start": None, "end": None}, "occurs 2 times.*which: 4, 9"),
        ({"record": "#REF!"}, "row 3: record must be a whole number"),
        ({"start": "四"}, "row 3: start must be a whole number"),
    ],
)
def test_invalid_edit_reports_row(read_edited, change, message):
    with pytest.raises(KgnerError, match=message):
        read_edited(lambda rows: rows[1].update(change))


def test_external_table_needs_only_text_offsets_and_label(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(
        "Text,Start,End,Label\n左肺癌,1.0,3E+00,疾病\n左肺癌,0,2,身体\n", encoding="utf-8"
    )
    assert read_entity_table(path) == [make_document("左肺癌", (1, 3, "疾病"), (0, 2, "身体"))]


def edit_csv(path, edit_rows):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(edit_rows(rows))
    return read_corpus(path)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ("C34", "absent", 0.9)),
        ({"assertion": "possible"}, ("C34", "possible", 0.9)),
        ({"entity": "左肺"}, (None, None, None)),
        ({"entity": "左肺癌", "start": 0}, (None, None, None)),
        ({"label": "身体"}, (None, None, None)),
        ({"entity": "左肺癌", "code": "C34.9"}, ("C34.9", None, None)),
        ({"entity": "左肺", "checksum": ""}, (None, None, None)),
    ],
)
def test_edited_entity_drops_unedited_fields(tmp_path, change, expected):
    entity = Entity(1, 3, "疾病", "肺癌", score=0.9, assertion="absent", code="C34")
    write_entity_table([Document(TEXT, [entity])], tmp_path / "a.csv")
    (document,) = edit_csv(tmp_path / "a.csv", lambda rows: [rows[0] | change])
    assert [(x.code, x.assertion, x.score) for x in document.entities] == [expected]


def test_conflicting_texts_of_one_record_are_refused(tmp_path):
    write_entity_table([make_document(TEXT, (1, 3, "疾病"))], tmp_path / "a.csv")
    with pytest.raises(KgnerError, match=r"row 3 has the record number of .*row 2, but another"):
        edit_csv(tmp_path / "a.csv", lambda rows: [*rows, rows[0] | {"text": "头痛"}])


def test_record_with_deleted_text_is_read_from_sentences(tmp_path, caplog):
    text = "胸闷。纳可。心悸伴心悸。眠可。水肿。"
    entities = [Entity(n, n + 2, "症状", text[n : n + 2], code="R") for n in (0, 6, 9, 15)]
    write_entity_table([Document(text, entities)], tmp_path / "a.csv")
    (document,) = edit_csv(tmp_path / "a.csv", lambda rows: rows[:0:-1])
    assert document.text == "心悸伴心悸。\n水肿。"
    assert [(x.start, x.code) for x in document.entities] == [(0, "R"), (3, "R"), (7, "R")]
    assert "read as their remaining sentences: 1" in caplog.text


def test_workbook_keeps_long_values_after_first_row_is_deleted(tmp_path):
    text, columns = "胸闷。" * 20_000, {"既往史": "无。" * 200}
    write_entity_table(
        [make_document(text, (0, 2, "症状"), (3, 5, "症状"), columns=columns)], tmp_path / "a.xlsx"
    )
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book["entities"].delete_rows(2)
    book.save(tmp_path / "a.xlsx")
    assert read_corpus(tmp_path / "a.xlsx") == [
        make_document(text, (3, 5, "症状"), columns=columns)
    ]


def test_sentence_column_is_bounded():
    text = "纳可。否认胸闷\n" + "无" * 100 + "心悸" + "无" * 100
    columns, rows = build_entity_table([make_document(text, (5, 7, "症状"), (108, 110, "症状"))])
    index = [column.name for column in columns].index("sentence")
    assert [row[index] for row in rows] == ["否认胸闷", "无" * 60 + "心悸" + "无" * 60]


def test_table_size_grows_linearly_with_text_length(tmp_path):
    def measure_size(count):
        text = "胸闷两天。" * count
        spans = [(5 * index, 5 * index + 2, "症状") for index in range(count)]
        write_entity_table([make_document(text, *spans, columns={"a": text})], tmp_path / "a.csv")
        return (tmp_path / "a.csv").stat().st_size

    assert measure_size(1000) < 11 * measure_size(100)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_registered_field_round_trips(tmp_path, suffix):
    register_entity_field("gradeOfSeverity", int)
    try:
        document = make_document(TEXT, (1, 3, "疾病"))
        document.entities[0].gradeOfSeverity = 3
        write_entity_table([document], tmp_path / f"a{suffix}")
        assert read_corpus(tmp_path / f"a{suffix}")[0].entities[0].gradeOfSeverity == 3
    finally:
        del OPTIONAL_ENTITY_FIELDS["gradeOfSeverity"], Entity.gradeOfSeverity


def test_version_1_table_is_read(tmp_path):
    (tmp_path / "a.csv").write_text(
        "record,id,section,column,input.code,entity,label,start,end,score,assertion,cue,historical,"
        "code,term,similarity,text\n"
        "1,a,内科,甲,7,肺癌,疾病,1,3,0.5,absent,无,false,C34,,,无肺癌\n"
        "1,a,内科,甲,7,肺,身体,1,2,,,,,,,,无肺癌\n",
        encoding="utf-8-sig",
    )
    entities = [
        Entity(1, 2, "身体", "肺"),
        Entity(1, 3, "疾病", "肺癌", 0.5, "absent", "无", False, "C34"),
    ]
    columns = {"section": "内科", "column": "甲", "code": "7"}
    assert read_corpus(tmp_path / "a.csv") == [Document("无肺癌", entities, "a", columns)]


def test_markup_in_text_round_trips(tmp_path):
    documents = [Document("<r><t>胸闷</t></r>"), Document("<r>&</r>")]
    write_entity_table(documents, tmp_path / "a.xlsx")
    assert read_corpus(tmp_path / "a.xlsx") == documents


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_temporary_files_are_private(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    modes = []

    class Documents:
        def __iter__(self):
            yield Document("胸闷")
            modes.extend(x.stat().st_mode for x in tmp_path.iterdir() if x.suffix != ".lock")

    write_entity_table(Documents(), tmp_path / f"a{suffix}")
    assert modes and not any(mode & (stat.S_IRWXG | stat.S_IRWXO) for mode in modes)
