"""Reading of each labelled format, in the variants that annotation tools export."""

import csv
import io
import json
import math

import pytest

from kgner import KgnerError, read_corpus
from kgner.io.recognition import detect_format

TEXT = "左膝痛,服药"
SPANS = [(0, 2, "身体"), (5, 6, "药物")]


def to_json_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def to_csv(*rows, delimiter=","):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def make_entities(start, end, label, quote=None, inclusive=False):
    return [
        {start: s, end: e - inclusive, label: name} | ({quote: TEXT[s:e]} if quote else {})
        for s, e, name in SPANS
    ]


def make_tag_columns(tags, separator="\t", tokens=TEXT):
    return "".join(f"{a}{separator}{b}\n" for a, b in zip(tokens, tags.split(), strict=True))


REGIONS = [{"start": s, "end": e, "text": TEXT[s:e], "labels": [name]} for s, e, name in SPANS]
RESULT = [{"type": "labels", "value": region} for region in REGIONS]
KGNER = {"text": TEXT, "entities": make_entities("start", "end", "label")}
BIO = "B-身体 I-身体 O O O B-药物"
MENTIONS = [{"mention": TEXT[s:e], "type": name, "offset": str(s)} for s, e, name in SPANS]
OFFSET_PAIRS = [{"name": TEXT[s:e], "type": name, "pos": [s, e - 1]} for s, e, name in SPANS]
WORDS = ["左膝", "痛", ",", "服", "药"]

FILES = [
    ("kgner", to_json_lines(KGNER)),
    ("kgner", json.dumps([KGNER], indent=2)),
    ("kgner", json.dumps(KGNER, indent=2)),
    ("kgner", json.dumps({"data": [KGNER]})),
    (
        "kgner",
        to_json_lines(
            {
                "text": TEXT,
                "entities": [
                    {"start": "0", "end": "2", "label": "身体"},
                    {"start": 5.0, "end": 6.0, "label": "药物"},
                ],
            }
        ),
    ),
    (
        "yidu",
        to_json_lines(
            {"originalText": TEXT, "entities": make_entities("start_pos", "end_pos", "label_type")}
        ),
    ),
    (
        "cmeee",
        to_json_lines(
            [{"text": TEXT, "entities": make_entities("start_idx", "end_idx", "type", "entity")}]
        ),
    ),
    (
        "cmeee",
        to_json_lines(
            [
                {
                    "text": TEXT,
                    "entities": make_entities("start_idx", "end_idx", "type", "entity", True),
                }
            ]
        ),
    ),
    ("cmeee-text", f"{TEXT}|||0    1    身体|||5    5    药物|||\n"),
    (
        "cluener",
        to_json_lines(
            {"text": TEXT, "label": {"药物": {"药": [[5, 5]]}, "身体": {"左膝": [[0, 1]]}}}
        ),
    ),
    ("doccano", to_json_lines({"id": 1, "data": TEXT, "label": SPANS})),
    ("doccano", to_json_lines({"text": TEXT, "labels": SPANS, "meta": {}})),
    ("doccano", to_json_lines({"text": TEXT, "label": ["门诊"], "entities": SPANS})),
    (
        "doccano",
        to_json_lines(
            {"text": TEXT, "entities": make_entities("start_offset", "end_offset", "label")}
        ),
    ),
    (
        "doccano",
        to_json_lines(
            {"text": TEXT, "annotations": make_entities("start_offset", "end_offset", "label")}
        ),
    ),
    ("label-studio", to_json_lines([{"id": 1, "text": TEXT, "label": REGIONS}])),
    (
        "label-studio",
        to_json_lines([{"病历": TEXT, "ner": REGIONS, "created_at": "2023-11-02T07:41:31Z"}]),
    ),
    (
        "label-studio",
        to_json_lines([{"data": {"text": TEXT}, "annotations": [{"result": RESULT}]}]),
    ),
    (
        "label-studio",
        to_json_lines([{"data": {"note": TEXT}, "completions": [{"result": RESULT}]}]),
    ),
    (
        "spans",
        to_json_lines({"text": TEXT, "spans": make_entities("start", "end", "label", "text")}),
    ),
    (
        "spans",
        to_json_lines(
            {"text": TEXT, "entities": make_entities("start", "end", "label", "entity", True)}
        ),
    ),
    (
        "spans",
        to_json_lines({"Text": TEXT, "Entities": make_entities("Start", "End", "Type", "Mention")}),
    ),
    ("token-lists", to_json_lines({"tokens": list(TEXT), "ner_tags": BIO.split()})),
    ("inline", "[左膝]{身体}痛,服[药]{药物}\n"),
    ("inline", "[@左膝#身体*]痛,服[@药#药物*]\n"),
    ("inline-xml", "<身体>左膝</身体>痛,服<药物>药</药物>\n"),
    (
        "inline-xml",
        '<?xml version="1.0"?>\n<doc>\n'
        '<s><e type="身体">左膝</e>痛,服<e TYPE=药物>药</e></s>\n</doc>',
    ),
    ("spans", to_json_lines({"text": TEXT, "mention_data": MENTIONS})),
    ("spans", to_json_lines({"text": TEXT, "mentions": OFFSET_PAIRS})),
    ("label-studio-csv", to_csv(["id", "text", "label"], [1, TEXT, json.dumps(REGIONS)])),
    (
        "label-studio-csv",
        to_csv(["annotator", "ner", "病历"], [1, json.dumps(REGIONS), TEXT], delimiter="\t"),
    ),
    ("bio", make_tag_columns(BIO)),
    ("bio", make_tag_columns(BIO, " ")),
    ("bio", make_tag_columns(BIO, "   ")),
    ("bio", make_tag_columns(BIO, ",")),
    ("bio", make_tag_columns(BIO, ", ")),
    ("bio", make_tag_columns(BIO, " \t ")),
    ("bio", make_tag_columns(" ".join(TEXT), tokens=BIO.split())),
    ("bio", make_tag_columns(BIO, ",", ["左", "膝", "痛", '","', "服", "药"])),
    ("bio", make_tag_columns("B_身体 I_身体 0 0 0 B_药物")),
    ("bio", make_tag_columns("身体-B 身体-I O O O 药物-B")),
    ("bio", make_tag_columns("B-身体 E-身体 O O O S-药物")),
    ("bio", make_tag_columns("B-身体 L-身体 O O O U-药物")),
    ("bio", make_tag_columns("B-身体 I O O O B-药物")),
    ("bio", make_tag_columns("B-身体 O O O B-药物", tokens=WORDS)),
    ("bio", make_tag_columns(BIO, "\tn\tS\t")),
    ("bio", make_tag_columns(BIO).replace("\n", "\tS\t0.9\n")),
    ("bio", make_tag_columns(BIO, tokens=[f"{n}\t{c}" for n, c in enumerate(TEXT, 1)])),
    ("bio", make_tag_columns(BIO, tokens=[f"{c}0" for c in TEXT])),
    ("bio", "标注结果\n字\t标签\n\t\n" + make_tag_columns(BIO)),
    ("bio", "-DOCSTART- O\n\n# id = 1\n" + make_tag_columns(BIO, " ")),
]


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, file_encoding="utf-8", **options):
        (tmp_path / "data.txt").write_bytes(content.encode(file_encoding))
        return read_corpus(tmp_path / "data.txt", **options)

    return read_content


def get_spans(documents):
    return [(document.text, [e.span for e in document.entities]) for document in documents]


@pytest.mark.parametrize(("name", "content"), FILES, ids=[name for name, _ in FILES])
def test_format_is_detected_in_every_encoding_and_line_ending(
    name, content, read_content, tmp_path
):
    for encoding in ("utf-8", "utf-8-sig", "gbk", "utf-16"):
        for newline in ("\n", "\r\n", "\r"):
            documents = read_content(content.replace("\n", newline), encoding)
            assert get_spans(documents) == [(TEXT, SPANS)]
    assert get_spans(read_content(content, "utf-16-be", encoding="utf-16-be")) == [(TEXT, SPANS)]
    documents = read_content(content)
    assert [entity.text for entity in documents[0].entities] == ["左膝", "药"]
    assert detect_format(tmp_path / "data.txt").name == name


@pytest.mark.parametrize("space", [" \tO", "\tO", "O", "[SPACE]\tO"])
def test_space_token_is_kept_in_tag_columns(space, read_content):
    assert get_spans(read_content(f"\ufeff肺\tB-新类\n{space}\n")) == [("肺 ", [(0, 1, "新类")])]


def test_latin_words_keep_a_space_and_numbered_sentences_are_split(read_content):
    content = "sentence,word,tag\n1,vena,B-bod\n1,cava,I-bod\n1,血栓,O\n2,胃,B-bod\n2,痛,O\n"
    assert get_spans(read_content(content)) == [
        ("vena cava血栓", [(0, 9, "bod")]),
        ("胃痛", [(0, 1, "bod")]),
    ]


def test_entity_without_b_tag_is_kept_and_counted(read_content, caplog):
    assert get_spans(read_content("胃 I-a\n肠 I-a\n炎 I-b\n")) == [
        ("胃肠炎", [(0, 2, "a"), (2, 3, "b")])
    ]
    assert "start with no B tag, kept: 2" in caplog.text


def test_inline_markup_nests_and_keeps_unlabelled_brackets(read_content):
    assert get_spans(read_content("[1][[左肺]{bod}癌[原发]]{dis}")) == [
        ("[1]左肺癌[原发]", [(3, 5, "bod"), (3, 10, "dis")])
    ]


def test_label_studio_selects_ground_truth_annotation(read_content, caplog):
    annotations = [
        {"result": [*RESULT, {"type": "relation"}], "ground_truth": True},
        {"result": RESULT[:1]},
        {"result": [], "was_cancelled": True},
    ]
    task = {"id": 9, "data": {"text": TEXT, "科室": "骨科"}, "annotations": annotations}
    [document] = read_content(to_json_lines([task]))
    assert (get_spans([document]), document.id) == ([(TEXT, SPANS)], "9")
    assert document.columns == {"科室": "骨科"}
    assert "Other annotations of the same task left out: 1" in caplog.text
    assert "other results left out: 1" in caplog.text


def test_inline_xml_nests_unescapes_and_keeps_comparison_signs(read_content):
    content = "PLT<50,<dis><body>肺</body>癌&amp;</dis>T<sub>2</sub>&lt;<正常>\n无"
    assert get_spans(read_content(content)) == [
        ("PLT<50,肺癌&T2<<正常>", [(7, 8, "body"), (7, 10, "dis")]),
        ("无", []),
    ]


def test_long_tag_file_without_blank_lines_is_divided_at_sentence_ends(read_content, caplog):
    sentence = make_tag_columns("O B-a I-a I-a O O", tokens="“胃?痛。”")
    assert len(read_content(sentence * 3)) == 1
    assert len(read_content(f"{sentence * 100}\n{sentence}")) == 2
    assert not caplog.text
    documents = read_content(f"字\t标签\n{sentence * 100}\n\n")
    assert get_spans(documents) == [("“胃?痛。”", [(1, 4, "a")])] * 100
    assert "no blank lines was divided into records: 99" in caplog.text


def test_log_omits_the_keys_of_a_wrapper(read_content, caplog):
    read_content(to_json_lines({"某患者": 1, "version": 2, "data": [KGNER]}))
    assert "'version', 1 not shown" in caplog.text and "某患者" not in caplog.text


def test_empty_and_duplicate_spans_are_omitted_and_counted(read_content, caplog):
    assert get_spans(
        read_content(to_json_lines({"text": TEXT, "label": [*SPANS, *SPANS, [3, 3, "x"]]}))
    ) == [(TEXT, SPANS)]
    assert "Duplicate spans left out: 2" in caplog.text
    assert "Empty spans left out: 1" in caplog.text


def test_format_is_detected_from_first_record_with_entities(read_content):
    labelled = {
        "text": TEXT,
        "entities": make_entities("start_idx", "end_idx", "type", "entity", True),
    }
    assert get_spans(read_content(to_json_lines({"text": "无", "entities": []}, labelled))) == [
        ("无", []),
        (TEXT, SPANS),
    ]


def test_integers_above_64_bits_are_exact(read_content):
    [document] = read_content(to_json_lines(KGNER | {"id": 10**21 + 1, "卡号": 10**21 + 3}))
    assert (document.id, document.columns) == (str(10**21 + 1), {"卡号": 10**21 + 3})


@pytest.mark.parametrize("template", ["{}", "[{},]"])
def test_json_accepts_nan_control_characters_and_unpaired_surrogates(template, read_content):
    record = '{"text": "\\ud83d\\u75db\t胃", "label": [[3, 4, "x"]], "年龄": NaN}'
    [document] = read_content(template.format(record))
    assert (document.text, document.entities[0].text) == ("\ud83d痛\t胃", "胃")
    assert math.isnan(document.columns["年龄"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (to_json_lines({TEXT: {"年龄": 7}}), r"no entities that.*\(1 not shown\)"),
        (f"<a1>左</a1>膝\n<a1>{TEXT}", "line 2: the tag at character 1 has no matching"),
        (f"<a1>左</a1>膝\n{TEXT}</a1>", "line 2: the tag at character 7 has no matching"),
        (f"<html>\n<body>{TEXT}</body>。\n</html>", "not labelled text"),
        (f"<p>{TEXT}<b>痛</b>。</p>", "not labelled text"),
        (f"<row><name>某</name><memo>{TEXT}</memo></row>", "not labelled text"),
        ("[]", "has no records"),
        (f"{TEXT}\n血型 O\n", "not labelled text"),
        (to_json_lines({"text": TEXT, "ents": SPANS}), "no entities that kgner recognises.*'ents'"),
        (
            to_json_lines({"text": TEXT, "label": ["门诊"]}, {"text": TEXT, "label": []}),
            "no entities that",
        ),
        (to_json_lines(KGNER, {"text": TEXT, "label": SPANS}), 'record 2: "label" holds entities'),
        (to_json_lines(KGNER, {"entities": []}), "record 2: there is no text"),
        (
            to_json_lines({"text": TEXT, "entities": [{"start": 0, "end": 1}]}),
            "record 1: .* has no label",
        ),
        (to_json_lines(KGNER).replace('"end": 2', '"end": 2.5'), "not a whole number"),
        (
            to_json_lines(KGNER) + "\n" + to_json_lines(KGNER)[:14],
            r"record 2 \(line 3\) is not valid JSON",
        ),
        ("[" + to_json_lines(KGNER), "cut short after record 1"),
        (to_json_lines(KGNER, 7), "record 2 is not a JSON object"),
        (to_json_lines({"tokens": list(TEXT), "tags": ["B-a"]}), "not lists of one length"),
        (make_tag_columns(BIO) + "痛\tX-a\n", "line 7 has no tag"),
        ("痛\n" + make_tag_columns(BIO), "line 1 has no tag"),
        (f"{TEXT}|||0 1 a|||\n{TEXT}|||0 a|||", "line 2: a field"),
        (f"[左]{{a}}\n{TEXT}]{{a}}", "line 2: .* lacks its"),
    ],
)
def test_error_names_location_without_text(content, message, read_content):
    with pytest.raises(KgnerError, match=rf"data\.txt.*{message}") as caught:
        read_content(content)
    assert TEXT not in str(caught.value)


def test_format_argument_overrides_detection(read_content, caplog):
    assert get_spans(read_content(to_json_lines({"text": TEXT}), format="kgner")) == [(TEXT, [])]
    assert "Records with no entity key" in caplog.text
    with pytest.raises(KgnerError, match="Choose one of: kgner, yidu"):
        read_content(to_json_lines(KGNER), format="xml")


def test_brat_directory_counts_unsupported_annotations(tmp_path, caplog):
    files = {
        "10.txt": "左膝\r\n痛",
        "10.ann": "T1\tsym 1 2;4 5\t膝 痛",  # No line break ends this file.
        "2.txt": "左、右膝",
        "2.ann": "T1\tbod 2 4\t右膝\nT2\tbod 0 1;3 4\t左 膝\n"
        "A1\tNegated T1\nR1\tAnd Arg1:T1 Arg2:T2\n",
        "3.txt": "未标注",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.encode())
    expected = [("左、右膝", [(2, 4, "bod")]), ("左膝\r\n痛", [(1, 5, "sym")])]
    assert get_spans(read_corpus(tmp_path)) == expected
    for kind in ("Discontinuous entities", "attributes", "relations", "no .ann file"):
        assert f"{kind} left out: 1" in caplog.text
    assert get_spans(read_corpus(tmp_path / "2.ann", tmp_path / "2.txt")) == expected[:1]
    (tmp_path / "2.txt").unlink()
    with pytest.raises(KgnerError, match=r"2\.ann has no text"):
        read_corpus(tmp_path)


def test_directory_formats_are_detected_per_file(tmp_path, caplog):
    for name, content in {
        "a.jsonl": to_json_lines(KGNER),
        "b.bio": make_tag_columns(BIO),
        "LICENSE": "MIT",
    }.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    assert get_spans(read_corpus(tmp_path)) == [(TEXT, SPANS)] * 2
    assert "Files with no labelled text left out: 1" in caplog.text
