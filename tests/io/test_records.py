import datetime
import io
import json
import sys
import tempfile
import tracemalloc
import zipfile
from contextlib import ExitStack
from decimal import Decimal

import docx
import openpyxl
import pyarrow
import pytest
import xlsxwriter
import xlwt
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from pyarrow import parquet

from kgner.batch.source import Source
from kgner.errors import KgnerError
from kgner.files import create_temporary_directory
from kgner.io import pdf, records, word, workbook
from kgner.io.records import read_records
from kgner.io.text_column import convert_rows_to_documents

NOTES = '住院号,text\n0012,"头痛, 发热\r\n三天"\n110101199003071234,\n'
EXPECTED = [("头痛, 发热\r\n三天", {"住院号": "0012"}), ("", {"住院号": "110101199003071234"})]


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


def read_pairs(*paths, **options):
    return [(record.text, record.columns) for record in read_records(*paths, **options)]


def read_texts(*paths, **options):
    return [record.text for record in read_records(*paths, **options)]


@pytest.fixture(params=["loaded", "streamed"])
def engine(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(workbook, "STREAMING_THRESHOLD_BYTES", 0)


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_csv_keeps_other_columns_in_each_encoding(write_file, encoding):
    assert read_pairs(write_file("a.csv", NOTES, encoding)) == EXPECTED


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xls", "a.txt"])
@pytest.mark.parametrize("separator", ",\t;|")
def test_separator_detection_ignores_suffix(write_file, name, separator):
    table = NOTES.replace(",", separator).replace(f"头痛{separator}", "头痛,")
    assert read_pairs(write_file(name, table), column="text") == EXPECTED


def test_title_rows_empty_rows_and_header_case_are_ignored(write_file, caplog):
    table = "出院记录,\n\n" + NOTES.replace("text", " ＴＥＸＴ ").replace(
        "\n1101", "\n,\n  \n\n1101"
    )
    assert read_pairs(write_file("a.csv", table)) == EXPECTED
    assert "title rows skipped above the header: 1" in caplog.text


def test_single_column_keeps_separators_and_empty_texts(write_file):
    assert read_texts(write_file("a.csv", 'text\n头痛;发热\n咳嗽;咳痰\n""\n')) == [
        "头痛;发热",
        "咳嗽;咳痰",
        "",
    ]


def test_unquoted_tsv_keeps_quotation_marks(write_file):
    assert read_texts(write_file("a.tsv", 'id\ttext\n1\t"感冒"后头痛\n2\t"\n')) == [
        '"感冒"后头痛',
        '"',
    ]


def test_duplicate_and_empty_column_names_keep_all_cells(write_file):
    columns = {"科室": "内", "科室 (3)": "外", "column 4": "x"}
    assert read_pairs(write_file("a.csv", "text,科室,科室,\n头痛,内,外,x\n")) == [("头痛", columns)]


def test_column_number_selects_in_headerless_table(write_file):
    assert read_pairs(write_file("a.csv", "007,头痛\n"), column="2") == [
        ("头痛", {"column 1": "007"})
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("住院号,现病史\n1,机密\n", "Its columns are: '住院号', '现病史'.*--column"),
        ("0012,机密\n", "no column named 'text'. Name"),
        ("机密,男,否认高血压史\n", "no column named 'text'. Name.*from 1 to 3"),
        ("姓名,机密,性别,男\n", "no column named 'text'. Name"),
        ("姓名,机密,性别\n", r"Its columns are: '姓名', '性别', 1 not shown\. "),
        ("出院记录,,\n,姓名,主诉\n甲,机密,头痛\n", r"Its columns are: '姓名', '主诉'\. "),
        ("正文,内容\n机密,机密\n", "may hold the text: '正文', '内容'"),
        ("id,text\n1,机密,发热\n", "row 2 has 3 cells, and the header has 2"),
        ("id,text\n1,头痛\n机密\n", "row 3 has 1 cells"),
        ('id,text\n1,"机密\n2,发热\n', "row 2: a cell's quotation marks are unbalanced"),
        ("id,,text\n1,机密\n", "row 2 has 2 cells"),
        ("<html><table>机密", "is HTML or XML"),
    ],
)
def test_table_error_omits_cell_content(write_file, table, message):
    with pytest.raises(KgnerError, match=message) as error:
        read_pairs(write_file("a.csv", table))
    assert "机密" not in str(error.value)


def test_excel_values_match_display(tmp_path, engine):
    path = tmp_path / "a.xlsx"
    day = datetime.datetime(2024, 2, 1, 8, 30)
    header = ["ID", "病案号", "身份证", "年龄", "体温", "入院", "结果", "现病史"]
    row = [7, 123, "110101199003071234", 45, 37.5, day, "#N/A", "头痛"]
    book = save_workbook(path, 一月=[[], [None, *header], [None, *row]])
    book["一月"]["C3"].number_format = "00000000"
    book.save(path)
    (record,) = read_records(path, column="现病史")
    assert (record.id, record.text, record.source_location) == (
        "7",
        "头痛",
        f"{path}, sheet 一月, row 3",
    )
    seen = ["00000123", "110101199003071234", 45, 37.5, "2024-02-01 08:30:00", "#N/A"]
    assert record.columns == dict(zip(header[1:-1], seen, strict=True))


def test_long_number_has_excel_precision(tmp_path, caplog, engine):
    numbers = [999999999999999, 1.10101199003071e17, 6.22202123456789e19]
    save_workbook(tmp_path / "a.xlsx", 一=[["text", "号"], *(["甲", n] for n in numbers)])
    found = [columns["号"] for _, columns in read_pairs(tmp_path / "a.xlsx")]
    assert found == [999999999999999, 110101199003071000, 62220212345678900000]
    assert caplog.text.count("over 15 digits") == 1


def test_each_sheet_is_read_or_reported(tmp_path, caplog, engine):
    path = tmp_path / "a.xlsx"
    book = save_workbook(
        path, 说明=[["备注"]], 一=[["text"], ["甲"]], 二=[["text"], ["乙"]], 旧=[["text"], ["丙"]]
    )
    book["旧"].sheet_state = "hidden"
    book.save(path)
    assert read_texts(path) == ["甲", "乙"]
    assert "sheet 说明 has no column" in caplog.text
    assert "sheet 旧 is hidden" in caplog.text


def test_sheet_over_cell_limit_is_refused(tmp_path):
    book = save_workbook(tmp_path / "a.xlsx", 一=[["text"], ["甲"]])
    book["一"]["CM1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(KgnerError, match="1,048,576 rows by 91 columns"):
        read_pairs(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("name", "module", "limit"),
    [("a.xlsx", workbook, "MAX_UNPACKED_BYTES"), ("a.docx", word, "MAX_XML_BYTES")],
)
def test_archive_over_unpacked_size_limit_is_refused(tmp_path, monkeypatch, name, module, limit):
    monkeypatch.setattr(module, limit, 10**6)
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("part.xml", " " * 3 * 10**6)
    with pytest.raises(KgnerError, match="unpacks to 3 MB, and the limit is 1 MB"):
        read_pairs(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.docx", "a.parquet"])
def test_truncated_file_reports_damage(tmp_path, name):
    save_workbook(tmp_path / "a.xlsx", 一=[["text"], ["甲"]])
    docx.Document().save(str(tmp_path / "a.docx"))
    parquet.write_table(pyarrow.table({"text": ["甲"]}), tmp_path / "a.parquet")
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(KgnerError, match="is damaged"):
        read_pairs(path)


def test_parquet_keeps_all_rows_and_digits(tmp_path):
    table = {
        "text": ["头痛", None, ""],
        "身份证": [110101199003071234, None, None],
        "费用": [Decimal("12.50"), None, None],
    }
    parquet.write_table(pyarrow.table(table), tmp_path / "a.parquet")
    empty = ("", {"身份证": None, "费用": None})
    first = ("头痛", {"身份证": 110101199003071234, "费用": "12.50"})
    assert read_pairs(tmp_path / "a.parquet") == [first, empty, empty]


def test_word_includes_tables_and_insertions_in_order(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("主诉：")
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    for change, tag, text in [("del", "delText", "腹痛"), ("ins", "t", "头痛")]:
        run = f"<w:r><w:{tag}>{text}</w:{tag}></w:r>"
        paragraph._p.append(parse_xml(f"<w:{change} {namespace}>{run}</w:{change}>"))
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "诊断", "肺癌"
    document.add_paragraph("出院")
    document.save(str(tmp_path / "a.docx"))
    assert read_texts(tmp_path / "a.docx") == ["主诉：头痛\n诊断\t肺癌\n出院"]


def test_directory_gives_one_record_per_text_file(write_file, tmp_path, caplog):
    path = write_file("b.txt", " 头痛\r\n\r\n发热\u2028三天")
    write_file("a/1.txt", "")
    write_file("scan.png", "x")
    write_file("~$open.docx", "x")
    found = [(record.id, record.text) for record in read_records(path, tmp_path, by_line=True)]
    assert found == [
        ("b.txt:1", " 头痛"),
        ("b.txt:2", ""),
        ("b.txt:3", "发热\u2028三天"),
        ("a/1.txt", ""),
        ("b.txt", " 头痛\r\n\r\n发热\u2028三天"),
    ]
    assert "files ending in '.png' were not read: 1" in caplog.text
    assert len(read_texts(path, format="document")) == 1


def test_json_keeps_other_keys_and_previous_entities(write_file):
    record = {"id": 7, "originalText": "肺癌", "no": 10**25, "label": "阳性"}
    labelled = record | {"entities": [{"start_pos": 0, "end_pos": 2, "label_type": "疾病"}]}
    (found,) = read_records(write_file("a.txt", json.dumps(labelled)))
    assert (found.id, found.text, found.entities) == ("7", "肺癌", [])
    assert found.columns == {
        "no": 10**25,
        "label": "阳性",
        "previous_entities": labelled["entities"],
    }


def test_json_is_lazy_and_reports_record_without_text(write_file):
    documents = read_records(write_file("a.jsonl", '{"主诉": "头痛"}\n{"b": 1}\n'), column="主诉")
    assert next(documents).text == "头痛"
    with pytest.raises(KgnerError, match="record 2 has no column named '主诉'"):
        next(documents)


@pytest.mark.parametrize(
    "content",
    [
        "肺\tB-疾病\n癌\tI-疾病\n",
        "肺癌|||0    1    dis|||\n",
        '{"text": "肺癌", "label": {"疾病": {"肺癌": [[0, 1]]}}}',
        '[{"data": {"note": "肺癌"}, "annotations": [{"result": []}]}]',
        '[{"data": {"text": "肺癌"}, "annotations": []}]',
    ],
)
def test_labelled_file_yields_texts(write_file, content):
    assert [
        (text, columns.keys() - {"previous_entities"})
        for text, columns in read_pairs(write_file("a.txt", content))
    ] == [("肺癌", set())]


@pytest.mark.parametrize("column", [None, "note"])
def test_first_task_without_annotation_is_read(write_file, column):
    tasks = [
        {"id": 1, "data": {"note": "头痛"}, "annotations": []},
        {"id": 2, "data": {"note": "肺癌"}, "annotations": [{"result": []}]},
    ]
    found = read_records(write_file("a.json", json.dumps(tasks)), column=column)
    assert [(record.id, record.text) for record in found] == [("1", "头痛"), ("2", "肺癌")]


@pytest.mark.parametrize(("key", "column"), [("content", None), ("主诉", "主诉")])
def test_record_with_text_is_not_unwrapped(write_file, key, column):
    items = [{key: "血常规"}]
    path = write_file("a.json", json.dumps({key: "头痛", "items": items}))
    assert read_pairs(path, column=column) == [("头痛", {"items": items})]


def test_keys_beside_wrapped_records_are_reported(write_file, caplog):
    assert read_texts(write_file("a.json", '{"主诉": "机密", "items": [{"text": "血常规"}]}')) == [
        "血常规"
    ]
    assert 'beside the records under "items" left out: 1' in caplog.text
    assert "机密" not in caplog.text


def test_brat_texts_are_read_from_any_path_form(write_file, tmp_path):
    write_file("2.txt", "肺癌\n术后")
    annotations = write_file("2.ann", "T1\t疾病 0 2\t肺癌\n")
    write_file("10.txt", "头痛")
    write_file("annotation.conf", "[entities]\n疾病\n")
    both = ["肺癌\n术后", "头痛"]
    assert read_texts(tmp_path) == read_texts(tmp_path, format="brat") == both
    assert read_texts(*sorted(tmp_path.iterdir())) == both[::-1]
    assert read_texts(annotations) == both[:1]


def test_labelled_file_diagnostics_are_logged(write_file, caplog):
    assert read_texts(write_file("a.txt", "标注结果\n肺\tB-疾病\n癌\tI-疾病\n")) == ["肺癌"]
    assert "Title and header lines left out: 1" in caplog.text


def test_merged_cell_value_is_on_each_row(tmp_path, engine):
    rows = [["床号", "text"], [12, "胸闷"], [None, "心悸"], [None, "水肿"], [7, "乏力"], []]
    book = save_workbook(tmp_path / "a.xlsx", 一=rows)
    book["一"]["A2"].number_format = "000"
    for cell_range in ("A2:A3", "A5:A6", "B5:B6"):
        book["一"].merge_cells(cell_range)
    book.save(tmp_path / "a.xlsx")
    found = [(text, columns["床号"]) for text, columns in read_pairs(tmp_path / "a.xlsx")]
    assert found == [("胸闷", "012"), ("心悸", "012"), ("水肿", ""), ("乏力", 7)]


def test_xls_keeps_leading_zeros_and_merged_cells(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("一")
    for index, cell in enumerate(["text", "胸闷", "心悸"], start=1):
        sheet.write(index, 2, cell)
    sheet.write(1, 1, "床号")
    sheet.write_merge(2, 3, 1, 1, 12, xlwt.easyxf(num_format_str="00000"))
    book.save(str(tmp_path / "a.xls"))
    assert read_pairs(tmp_path / "a.xls") == [(x, {"床号": "00012"}) for x in ("胸闷", "心悸")]


def test_ods_keeps_leading_zeros_and_merged_cells(tmp_path):
    def make_cell(text, attributes='office:value-type="string"'):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    number = 'office:value-type="float" office:value="12" table:number-rows-spanned="2"'
    comment = "<office:annotation><text:p>待核对</text:p></office:annotation>"
    gap = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        make_cell("床号") + make_cell("text"),
        make_cell("00012", number).replace("<text:p>", comment + "<text:p>") + make_cell("胸闷"),
        "<table:covered-table-cell/>" + make_cell("心悸"),
    ]
    body = f'<table:table-row table:number-rows-repeated="3">{gap}</table:table-row>' + "".join(
        f"<table:table-row>{gap}{row}</table:table-row>" for row in rows
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="一">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_pairs(tmp_path / "a.ods") == [(x, {"床号": "00012"}) for x in ("胸闷", "心悸")]


def test_shared_string_is_held_once(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["text", *["痛" * 30_000] * 4000])
    tracemalloc.start()
    texts = read_texts(tmp_path / "a.xlsx")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert texts == ["痛" * 30_000] * 4000
    assert peak_bytes < 20_000_000  # The copies would take 240 MB.


@pytest.mark.parametrize(
    "table",
    [
        "床号,既往史,家族史\n07,肝炎,哮喘\n",
        "床号,病史,\n,既往史,家族史\n07,肝炎,哮喘\n",
        "病史调查,,\n床号,病史,\n床号,既往史,家族史\n07,肝炎,哮喘\n",
        "患者,,既往史,家族史\n床号,备注,,\n07,,肝炎,哮喘\n",
        "床号,既往史,家族史\n07,肝炎,哮喘\n床号,既往史,家族史\n",
        '{"床号": "07", "既往史": "肝炎", "家族史": "哮喘"}',
    ],
)
def test_each_named_column_becomes_a_document(write_file, table):
    found = list(read_records(write_file("a.txt", table), column=["既往史", "家族史"]))
    assert [(x.column, x.text) for x in found] == [("既往史", "肝炎"), ("家族史", "哮喘")]
    assert [{k: v for k, v in x.columns.items() if v} for x in found] == [{"床号": "07"}] * 2


@pytest.mark.parametrize("table", ["既往史\n肝炎\n", '{"既往史": "肝炎"}'])
def test_misspelled_second_column_is_refused(write_file, table):
    with pytest.raises(KgnerError, match="no column named '家族使'"):
        read_texts(write_file("a.txt", table), column=["既往史", "家族使"])


def test_rows_follow_the_column_rules_of_files():
    rows = [{"ID": 3, "既往史": "肝炎", "家族史": None}]
    first, second = convert_rows_to_documents(list(rows[0]), rows, ["既往史", "3"])
    assert (first.id, first.text, second.column, second.text) == ("3", "肝炎", "家族史", "")
    assert rows == [{"ID": 3, "既往史": "肝炎", "家族史": None}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "内容,现病史\n已随访,胸闷两天\n"),
        ("a.csv", "text,BLXX\n已随访,胸闷两天，活动后加重。\n"),
        ("a.jsonl", '{"内容": "已随访", "机密": "胸闷两天，活动后加重。"}'),
    ],
)
def test_ambiguous_default_column_is_refused(write_file, name, content):
    with pytest.raises(KgnerError, match="several columns may hold the text") as error:
        read_texts(write_file(name, content))
    assert "机密" not in str(error.value)


def test_longest_column_named_text_is_read_with_warning(write_file, caplog):
    assert read_texts(write_file("a.csv", "text,主诉\n胸闷两天,胸闷\n")) == ["胸闷两天"]
    assert "others hold text too ('主诉')" in caplog.text


@pytest.mark.parametrize(
    "header", ["", "床号,现病史\n", "心内科,\n床号,现病史\n", "CH,XBS\n", "档案,自述\n"]
)
def test_column_number_skips_header(write_file, header):
    path = write_file("a.csv", header + "07,胸闷\n08,心悸\n")
    assert read_texts(path, column="2") == ["胸闷", "心悸"]


def test_json_error_omits_unknown_keys(write_file):
    with pytest.raises(KgnerError, match="'住院号', 2 not shown") as error:
        read_texts(write_file("a.json", '{"住院号": 1, "机密": "胸闷", "机密的记录": "心悸"}'))
    assert "机密" not in str(error.value)


def test_text_file_is_one_record_unless_long(write_file, monkeypatch, caplog):
    path = write_file("a.txt", "家族史：\n哮喘\n")
    assert read_texts(path) == read_texts(path.parent) == ["家族史：\n哮喘\n"]
    assert read_texts(path, format="lines") == ["家族史：", "哮喘"]
    monkeypatch.setattr(records, "MAX_NOTE_CHARACTERS", 5)
    assert read_texts(path) == ["家族史：", "哮喘"]
    assert "Each line of a.txt is a record" in caplog.text
    assert len(read_texts(path, by_line=False)) == 1


def test_standard_input_has_a_record_per_line(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO("胸悶\n心悸".encode("big5")), encoding="utf-8")
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / ".kgner.tmp-killed.lock").touch()
    (tmp_path / ".kgner.tmp-killed").mkdir()
    with ExitStack() as stack:
        directory = stack.enter_context(create_temporary_directory())
        source = Source(["-"], encoding="big5").spool_streams(directory, stack)
        assert [(x.id, x.text) for x in source] == [("stdin:1", "胸悶"), ("stdin:2", "心悸")]
        assert sys.platform != "linux" or source.paths[0].stat().st_nlink == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.html", "a.txt"])
def test_html_yields_visible_text(write_file, name):
    page = """<!DOCTYPE html><title>哮喘</title><style>p {}</style><!-- 哮喘 -->
        <p>无<i>肝
           炎</i>史<br>pH&nbsp;&lt;7<span style="display: none">哮<b>喘</b></span>
        <script>哮喘</script>
        <table><tr><td>诊断</td> <td>贫血</td></tr></table><pre>一\n二</pre>"""
    page += "<div>" * 3000 + "心悸"
    assert read_texts(write_file(name, page)) == ["无肝炎史\npH <7\n诊断\t贫血\n一\n二\n心悸"]


def test_word_includes_headers_notes_and_comments(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "页眉"
    document.sections[0].footer.paragraphs[0].text = "页脚"
    run = document.add_paragraph().add_run("正文")
    document.add_comment(run, "批注")
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    paragraph = "<w:p><w:r><w:t>{}</w:t></w:r></w:p>".format
    run._r.append(parse_xml(f"<w:txbxContent {namespace}>{paragraph('文本框')}</w:txbxContent>"))
    for kind, text in [("footnote", "脚注"), ("endnote", "尾注")]:
        xml = f"<w:{kind}s {namespace}><w:{kind}>{paragraph(text)}</w:{kind}></w:{kind}s>"
        part = Part(PackURI(f"/word/{kind}s.xml"), "application/xml", xml.encode())
        base = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        document.part.relate_to(part, f"{base}/{kind}s")
    document.save(str(tmp_path / "a.docx"))
    assert read_texts(tmp_path / "a.docx") == ["页眉\n正文\n文本框\n脚注\n尾注\n批注\n页脚"]


def save_pdf(path, *pages):
    """Write a PDF with a page for each list of lines, in a standard Chinese font."""
    font = (
        "<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts["
        "<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light/FontDescriptor<</Flags 6>>"
        "/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>"
    )
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Kids[{kids}]/Count {len(pages)}>>", font]
    for lines in pages:
        shown = "".join(f"<{line.encode('utf-16-be').hex()}> Tj T* " for line in lines)
        stream = f"BT /F 12 Tf 20 TL 50 700 Td {shown}ET"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{x}\nendobj\n" for number, x in enumerate(objects, 1))
    path.write_bytes(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode())


def test_pdf_yields_text_layer_and_reports_empty_pages(tmp_path, caplog):
    first_line = "患者两天前活动后出现胸闷气短，休息后缓解，否认高血"
    save_pdf(tmp_path / "a.pdf", ["现病史：", first_line], [], ["压病史。", "诊断：冠心病"])
    assert read_texts(tmp_path / "a.pdf") == [f"现病史：\n{first_line}压病史。\n诊断：冠心病"]
    assert "without a text layer were not read: 1 (first: page 2)" in caplog.text


def test_pdf_line_before_heading_is_not_joined():
    lines = ["无" * 30, "家族史：哮喘"]
    assert pdf.join_wrapped_lines(lines) == "\n".join(lines)


def test_scan_and_doc_get_conversion_advice(write_file, tmp_path, caplog):
    save_pdf(tmp_path / "a.pdf", [])
    with pytest.raises(KgnerError, match=r"no text layer.*OCR"):
        read_texts(tmp_path / "a.pdf")
    with pytest.raises(KgnerError, match=r"Save it as \.docx"):
        read_texts(write_file("b.doc", "x"))
    write_file("c.txt", "胸闷")
    assert read_texts(tmp_path) == ["胸闷"]
    assert "no text layer" in caplog.text and "--convert-to docx" in caplog.text


def test_space_after_every_separator_is_ignored(write_file):
    assert read_pairs(write_file("a.csv", 'a, text\n1, "胸闷, 心悸"\n')) == [
        ("胸闷, 心悸", {"a": "1"})
    ]


def test_ccks_2017_pair_is_one_record(write_file, tmp_path):
    write_file("1.txtoriginal.txt", "胸闷两天")
    write_file("1.txt", "胸闷\t0\t1\t症状和体征\n")
    assert read_texts(tmp_path) == ["胸闷两天"]


@pytest.mark.parametrize(
    ("number_format", "expected"),
    [('"B2"00000', "B200417"), ("000\\-000", "000-417"), ("00", "417"), ("0.00", 417)],
)
def test_identifier_format_is_applied(tmp_path, number_format, expected):
    book = save_workbook(tmp_path / "a.xlsx", 一=[["号", "text"], [417, "胸闷"]])
    book["一"]["A2"].number_format = number_format
    book.save(tmp_path / "a.xlsx")
    assert read_pairs(tmp_path / "a.xlsx") == [("胸闷", {"号": expected})]


def test_repeated_column_name_selects_each_column(write_file):
    path = write_file("a.csv", "诊断,床号,诊断\n胸闷待查,07,冠心病\n")
    assert read_texts(path, column="诊断") == ["胸闷待查", "冠心病"]


def test_html_form_yields_selected_values(write_file):
    page = "<p><select><option>哮喘<option selected>贫血</select><input type=radio>肝炎"
    assert read_texts(write_file("a.html", page)) == ["贫血□肝炎"]


def test_database_export_wrapper_yields_records(write_file):
    assert read_texts(write_file("a.json", '{"RECORDS": [{"text": "胸闷"}]}')) == ["胸闷"]


def test_pdf_running_lines_do_not_interrupt_a_sentence(tmp_path):
    line = "患者两天前活动后出现胸闷气短，休息后缓解，否认高血"
    save_pdf(tmp_path / "a.pdf", ["心内科", line, "第1页"], ["心内科", "压病史。", "第2页"])
    assert read_texts(tmp_path / "a.pdf") == [f"心内科\n{line}压病史。\n第1页"]
