"""Exports with skipped tasks, suggestions, several text fields, annotators or files per text."""

import json

import pytest

from kgner import KgnerError, read_corpus
from kgner.io.conversion import convert_corpus
from kgner.io.records import read_records


@pytest.fixture
def write_files(tmp_path):
    def write_files(files):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path

    return write_files


def get_mentions(documents):
    return [(d.text, [entity.text for entity in d.entities]) for d in documents]


def make_answer(*regions, **fields):
    """Return an annotation with a result for each (to_name, start, end, optional quote)."""
    keys = ("start", "end", "text")
    results = [
        {"to_name": target, "value": dict(zip(keys, values, strict=False), labels=["x"])}
        for target, *values in regions
    ]
    return [{"result": results, **fields}]


TASKS = [
    {"data": {"text": "胸闷"}, "annotations": make_answer(("text", 0, 1))},
    {"data": {"text": "复诊"}, "annotations": make_answer()},
    {"data": {"text": "心悸"}, "annotations": [], "predictions": make_answer(("text", 0, 2))},
    {"data": {"text": "乏力"}, "annotations": []},
    {
        "data": {"text": "盗汗"},
        "annotations": make_answer(was_cancelled=True),
        "predictions": make_answer(("text", 0, 2)),
    },
]


def test_label_studio_omits_skipped_unannotated_and_predicted_tasks(write_files, caplog):
    documents = read_corpus(write_files({"a.json": TASKS}))
    assert get_mentions(documents) == [("胸闷", ["胸"]), ("复诊", [])]
    assert "Skipped and unannotated tasks left out: 2" in caplog.text
    assert "only unreviewed predictions left out: 1" in caplog.text


def test_tagging_reads_every_label_studio_task(write_files):
    documents = read_records(write_files({"a.json": TASKS}) / "a.json", format="label-studio")
    assert [d.text for d in documents] == [task["data"]["text"] for task in TASKS]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [False, False]),
        ({"accept_predictions": True}, [False, False, False]),
        ({"to": "label-studio"}, [False, False, True]),
    ],
)
def test_conversion_of_partly_reviewed_tasks(options, expected, write_files, tmp_path):
    source = write_files({"a.json": TASKS}) / "a.json"
    convert_corpus(source, output=tmp_path / "b.json", **options)
    documents = read_corpus(tmp_path / "b.json", keep_predictions=True)
    assert [document.predicted for document in documents] == expected


def test_label_studio_file_with_only_skipped_tasks_raises_error(write_files):
    task = {"data": {"text": "盗汗"}, "annotations": make_answer(was_cancelled=True)}
    with pytest.raises(KgnerError, match="no annotated task"):
        read_corpus(write_files({"a.json": [task]}))


def test_label_studio_csv_omits_only_rows_without_an_annotation(write_files, caplog):
    region = '"[{""start"": 0, ""end"": 1, ""labels"": [""x""]}]"'
    content = (
        f"annotation_id,id,label,text,住院号\n5,1,{region},胸闷,007\n6,2,,复诊,8\n,3,,乏力,9\n"
    )
    documents = read_corpus(write_files({"a.csv": content}))
    assert get_mentions(documents) == [("胸闷", ["胸"]), ("复诊", [])]
    assert (documents[0].id, documents[0].columns["住院号"]) == ("1", "007")
    assert "unannotated tasks left out: 1" in caplog.text
    with pytest.raises(KgnerError, match="row 5: the regions are not a JSON list"):
        read_corpus(write_files({"a.csv": f"{content}7,4,症状,盗汗,1\n"}))


def test_json_export_with_leading_comment_raises_syntax_error(write_files):
    task = {"text": "胸闷", "label": [{"start": 0, "end": 1, "labels": ["x"]}]}
    with pytest.raises(KgnerError, match="record 1 is not a JSON object"):
        read_corpus(write_files({"a.json": f"// export\n{json.dumps([task])}"}))


@pytest.mark.parametrize(
    "regions",
    [
        [("主诉", 0, 2), ("既往史", 1, 3)],
        [("既往史", 0, 2, "胸闷"), ("text", 1, 3, "哮喘")],  # The quotes override the names.
    ],
)
def test_label_studio_reads_each_annotated_field_as_a_document(regions, write_files):
    data = {"主诉": "胸闷半天", "既往史": "有哮喘史", "text": "这一列没有标注，也最长"}
    tasks = [
        {"id": n, "data": data, "annotations": make_answer(region)}
        for n, region in enumerate(regions)
    ]
    documents = read_corpus(write_files({"a.json": tasks}))
    assert [(d.id, d.column, [e.text for e in d.entities]) for d in documents] == [
        ("0", "主诉", ["胸闷"]),
        ("0", "既往史", []),
        ("1", "主诉", []),
        ("1", "既往史", ["哮喘"]),
    ]


def test_label_studio_json_min_finds_the_field_by_its_quotes(write_files):
    region = {"start": 1, "end": 3, "text": "哮喘", "labels": ["x"]}
    task = {"text": "胸闷已有半天", "history": "有哮喘史", "label": [region]}
    assert get_mentions(read_corpus(write_files({"a.json": [task]}))) == [("有哮喘史", ["哮喘"])]


def test_label_studio_reports_only_differing_annotations(write_files, caplog):
    tasks = [
        {"data": {"text": "胸闷"}, "annotations": make_answer(("text", 0, 1)) + make_answer(other)}
        for other in (("text", 0, 1), ("text", 0, 2))
    ]
    read_corpus(write_files({"a.json": tasks}))
    assert "annotators disagree: 1" in caplog.text and "record 2" in caplog.messages[-1]


@pytest.mark.parametrize("as_directory", [False, True])
def test_doccano_copies_merge_by_majority(as_directory, write_files, caplog):
    texts = ["胸闷", "心悸", "复诊"]
    ends = {"a.jsonl": [1, 1, 0], "b.jsonl": [0, 2, 0], "c.jsonl": [1, 2, 0]}
    directory = write_files(
        {
            name: [
                {"id": n, "text": texts[n], "label": [[0, end, "x"]] if end else []}
                for n, end in enumerate(values)
            ]
            for name, values in ends.items()
        }
    )
    documents = read_corpus(*[directory] if as_directory else sorted(directory.iterdir()))
    assert get_mentions(documents) == [("胸闷", ["胸"]), ("心悸", ["心悸"]), ("复诊", [])]
    assert "annotators disagree: 1" in caplog.text and "a.jsonl, record 2" in caplog.messages[-1]


@pytest.mark.parametrize("name", ["a.txt.ann", "a.ann"])
def test_yedda_directory_omits_suggestions_and_exported_copies(name, write_files, caplog):
    files = {
        "a.txt": "胸闷，服丹参",
        name: "[@胸闷#x*]，服[$丹参#y*]",
        f"{name}s": "胸 B-x\n闷 E-x\n",
    }
    directory = write_files(files)
    for path in (directory, directory / name):
        assert get_mentions(read_corpus(path)) == [("胸闷，服丹参", ["胸闷"])]
    assert [d.text for d in read_records(directory / name)] == ["胸闷，服丹参"]
    assert "unconfirmed suggestions left out: 1" in caplog.text


def test_ccks2017_pairs_are_read_once(write_files, caplog):
    directory = write_files(
        {
            "1.txtoriginal.txt": "查胸部 CT。\n",
            "1.txt": "胸部 CT\t1\t5\t检查\n\n胸\t1\t1\t部位\n",
            "2.txtoriginal.txt": "复诊",
            "2.txt": "",
            "3.txtoriginal.txt": "未标注",
        }
    )
    expected = [("查胸部 CT。\n", ["胸", "胸部 CT"]), ("复诊", [])]
    assert get_mentions(read_corpus(directory)) == expected
    assert "no labelled text left out: 1" in caplog.text
    assert get_mentions(read_corpus(*sorted(directory.glob("[12]*")))) == expected
    assert get_mentions(read_corpus(directory / "1.txt")) == expected[:1]
    write_files({"2.txt": "复诊\t0\n"})
    with pytest.raises(KgnerError, match=r"2\.txt, line 1 is not like"):
        read_corpus(directory)
