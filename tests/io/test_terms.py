import pytest
import xlsxwriter

from kgner import KgnerError, Term, read_terms

PLAIN = [Term("糖尿病"), Term("膝关节")]
TYPED = [Term("糖尿病", "疾病"), Term("膝关节", "身体")]
CODED = [Term("糖尿病", None, "E11.9"), Term("霍乱", None, "A00")]
FULL = [Term("糖尿病", "疾病", "E11.9"), Term("膝关节", "身体")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("糖尿病\n\n# 注释\n 膝关节 \n糖尿病\n", PLAIN),
        ("序号,品名,别名,单位\n1,糖尿病,消渴,次\n2,膝关节,膝,个\n", PLAIN),
        ("序号,名称\n#REF!,糖尿病\n# 注释,无\n2,膝关节\n", PLAIN),
        ("序号,项目,科室\n1,糖尿病,内科\n2,膝关节,骨科\n", PLAIN),
        ("常用术语表（2024版）\n糖尿病\n膝关节\n", PLAIN),
        ("Ward list,\n糖尿病,疾病\n膝关节,身体\n", TYPED),
        ("疼痛量表\n糖尿病,疾病\n膝关节,身体\n", [Term("疼痛量表"), *TYPED]),
        ("1. 糖尿病\n2、膝关节\n", PLAIN),
        ("糖尿病，疾病\n膝关节，身体\n", TYPED),
        ("糖尿病,30,n\n膝关节,5,n\n", PLAIN),
        ("主要编码,附加编码,名称\nE11.9,,糖尿病\n,A00,霍乱\n", CODED),
        ("术语\n糖尿病\n膝关节\n", PLAIN),
        ("糖尿病\t606946\n膝关节 \t 58\n", PLAIN),
        ("糖尿病\t6.06946E+05\n膝关节\t５８\n", PLAIN),
        ("糖尿病 30 n\n膝关节 5\n", PLAIN),
        ("糖尿病 30 n\n膝关节 nz\n", PLAIN),
        ("糖尿病\t疾病\n膝关节\t身体\n", TYPED),
        ("糖尿病,疾病\n膝关节,身体\n", TYPED),
        ("糖尿病 疾病\n膝关节  身体\n", TYPED),
        ("糖尿病\t30\t疾病\n膝关节\t5\t身体\n", TYPED),
        ("1;糖尿病;疾病\n2;膝关节;身体\n", TYPED),
        ("Term,Type,Count\n糖尿病,疾病,30\n膝关节,身体,5\n", TYPED),
        ("糖尿病\t疾病\tE11.9\n膝关节\t身体\n", FULL),
        ("糖尿病 疾病 E11.9\n膝关节 身体\n", FULL),
        ("术语表,,\n\n编码,类别,疾病名称\nE11.9,疾病,糖尿病\n,身体,膝关节\n", FULL),
        ("CODE\tdisease\nE11.9\t糖尿病\nA00\t霍乱\n", CODED),
        ("E11.9\t糖尿病\nA00\t霍乱\n", CODED),
        ("糖尿病\tE11.9\n霍乱\tA00\n", CODED),
        ("糖尿病\t\tE11.9\n霍乱\t\tA00\n", CODED),
        ("糖尿病\t疾病\t73211009\n", [Term("糖尿病", "疾病", "73211009")]),
        ("霍乱\t001\n", [Term("霍乱", None, "001")]),
        ("CA125\tite\nHER2\tite\n", [Term("CA125", "ite"), Term("HER2", "ite")]),
        ("CA125\t检验\n", [Term("CA125", "检验")]),
        ("白细胞分类,检验\n", [Term("白细胞分类", "检验")]),
        ("白细胞分类,检验\n糖尿病,疾病\n膝关节,身体\n", [Term("白细胞分类", "检验"), *TYPED]),
        ("ICD植入术,手术\n糖尿病,疾病\n膝关节,身体\n", [Term("ICD植入术", "手术"), *TYPED]),
        ("胃,部位分类\n肺,部位分类\n", [Term("胃", "部位分类"), Term("肺", "部位分类")]),
        ("疾病编码,疾病\nE11.9,糖尿病\nA00,霍乱\n", CODED),
        ("内容,所属类别\n糖尿病,疾病\n膝关节,身体\n", TYPED),
        ("类型,内容\n疾病,糖尿病\n身体,膝关节\n", TYPED),
        ("疾病\t152915\n名称\t7\n", [Term("疾病"), Term("名称")]),
        (
            "章名称,类目编码,类目名称,疾病编码,疾病名称\n甲,E11,乙,E11.9,糖尿病\n丙,A00,丁,A00,霍乱\n",
            CODED,
        ),
        ("章,诊断,编码\n甲,糖尿病,E11.9\n丙,霍乱,A00\n", CODED),
        ("#term,type\n糖尿病,疾病\n膝关节,身体\n", TYPED),
        ("#,名称\n1,糖尿病\n2,膝关节\n", PLAIN),
        ("序号,名称\n1,5-羟色胺\n2,糖尿病\n", [Term("5-羟色胺"), Term("糖尿病")]),
        ("2,4-二硝基酚,毒物\n糖尿病,疾病\n", [Term("2,4-二硝基酚", "毒物"), TYPED[0]]),
        ("霍乱 A00\n伤寒 A01\n", [CODED[1], Term("伤寒", None, "A01")]),
        ("Barrett 食管\n", [Term("Barrett 食管")]),
        (
            "Barrett 食管 疾病\n胃 身体\n肺 身体\n",
            [Term("Barrett 食管", "疾病"), Term("胃", "身体"), Term("肺", "身体")],
        ),
        (
            "维生素 C\n结核,未证实\n胃\n肺\n肝\n",
            list(map(Term, ["维生素 C", "结核,未证实", *"胃肺肝"])),
        ),
    ],
)
def test_column_roles_are_detected(content, expected, tmp_path):
    for encoding, newline in (("utf-8", "\n"), ("gbk", "\r\n"), ("utf-16", "\r\n")):
        (tmp_path / "terms.txt").write_text(content, encoding=encoding, newline=newline)
        assert read_terms(tmp_path / "terms.txt") == expected


def test_each_sheet_has_own_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "terms.xlsx") as book:
        for rows in ([["Type", "Term"], ["疾病", "糖尿病"]], [["膝关节", "身体"]]):
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    assert read_terms(tmp_path / "terms.xlsx") == TYPED


def test_row_without_term_is_counted(tmp_path, caplog):
    (tmp_path / "terms.tsv").write_text("糖尿病\t疾病\n\t药物\n膝关节\t身体\n", encoding="utf-8")
    assert read_terms(tmp_path / "terms.tsv") == TYPED
    assert "Rows with no term left out: 1" in caplog.text and "row 2" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "no terms"),
        ("type,code\n疾病,A00\n", "no terms"),
        ("".join(f"身体\t{part}\n" for part in "心肝脾肺肾胃"), "Put the terms first"),
        ("胃、肺、肝、脾\n", "joined by 、"),
        ('["胃", "肺"]', "is JSON"),
        ("疾病\t痛风\n身体\t膝\n", "starts with types"),
        ("Subject,Predicate,Object\n痛风,症状,关节痛\n", "--triples"),
        ("头实体\t关系\t尾实体\n痛风\t症状\t关节痛\n", "--triples"),
        ("痛风,症状,关节痛\n痛风,用药,别嘌醇\n", "column 3 has words.*--triples"),
        ("通用名,商品名,类型\n甲,乙,药物\n", "which column has the terms, 1 or 2"),
        ("代谢病,甲,M10.9,痛风\n代谢病,乙,E11.9,糖尿病\n", "which column has the terms"),
    ],
)
def test_invalid_term_list_is_refused(content, message, tmp_path):
    (tmp_path / "terms.txt").write_text(content, encoding="utf-8")
    with pytest.raises(KgnerError, match=message):
        read_terms(tmp_path / "terms.txt")


@pytest.mark.parametrize(
    ("content", "code", "message"),
    [
        ("痛风,274", "274", "read as codes"),
        ("274.9,痛风", "274.9", "read as codes"),
        ("痛风\t274", None, "are they codes?"),
        ("274\t痛风", None, "are they codes?"),
        ("1,痛风", None, ""),
        ("痛风,M10.9", "M10.9", ""),
    ],
)
def test_numbers_are_codes_or_reported_counts(content, code, message, tmp_path, caplog):
    (tmp_path / "terms.csv").write_text(content, encoding="utf-8")
    assert read_terms(tmp_path / "terms.csv") == [Term("痛风", None, code)]
    assert message in caplog.text if message else not caplog.text


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize(
    "lines",
    [
        ["2,4-二硝基酚", "coenzyme Q10"],
        ["1,25-二羟维生素D3", "2,3-二磷酸甘油酸"],
        ["果糖-1,6-二磷酸酶", "N,N-二甲基甲酰胺", "t(9;22)", "46,XY性发育异常", "痛风"],
        ["维生素 B12", "维生素 B6", "维生素 C"],
        ["vitamin B12"],
        ["CA 125", "CA 199"],
        ["#3腰椎骨折", "#股骨颈"],
    ],
)
def test_each_line_of_plain_list_is_a_term(lines, suffix, tmp_path):
    (tmp_path / f"terms{suffix}").write_text("\n".join(lines), encoding="utf-8")
    assert read_terms(tmp_path / f"terms{suffix}") == list(map(Term, lines))


def test_invisible_characters_and_line_breaks_are_removed(tmp_path):
    cells = ["糖\u200b尿病\ufeff", "膝\r\n关节", "heart\nfailure"]
    with xlsxwriter.Workbook(tmp_path / "terms.xlsx") as book:
        book.add_worksheet().write_column(0, 0, cells)
    assert read_terms(tmp_path / "terms.xlsx") == [*PLAIN, Term("heart failure")]
