import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from kgner.cli import app
from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.io import write_corpus

GOLD = [
    Document("膝关节疼痛", [Entity(0, 3, "部位"), Entity(3, 5, "症状")], id="a"),
    Document("头晕", [Entity(0, 2, "症状")], id="b"),
]


def run_kgner(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def write_inputs(tmp_path):
    def write_files(predicted):
        write_corpus(predicted, tmp_path / "predicted.jsonl")
        write_corpus(GOLD, tmp_path / "gold.jsonl")
        return tmp_path / "predicted.jsonl", tmp_path / "gold.jsonl"

    return write_files


def test_score_aligns_records_and_reports_errors(write_inputs):
    paths = write_inputs(
        [Document("头晕", GOLD[1].entities), Document("膝关节疼痛", [Entity(1, 3, "部位")])]
    )
    scores = json.loads(run_kgner("score", *paths, "--json").stdout)
    assert [scores["micro"][name] for name in ("precision", "recall", "f1")] == [0.5, 1 / 3, 0.4]
    output = " ".join(run_kgner("score", *paths, "--train", paths[1]).stdout.split())
    assert "micro 50.0 33.3 40.0 3 3" in output
    assert "rare 100.0 33.3 50.0 3" in output
    assert "boundary 膝关节 (部位) 关节 (部位) 1 a" in output
    assert "关节" not in run_kgner("score", *paths, "--examples", 0).stdout


def test_empty_predictions_score_zero(write_inputs):
    paths = write_inputs([Document(document.text) for document in GOLD])
    assert json.loads(run_kgner("score", *paths, "--json").stdout)["errors"]["missed"] == 3


def test_tags_without_begin_tag_do_not_match(tmp_path, write_inputs):
    _, gold = write_inputs(GOLD)
    tags = "膝 I-部位\n关 I-部位\n节 I-部位\n疼 B-症状\n痛 I-症状\n\n头 B-症状\n晕 I-症状\n"
    (tmp_path / "predicted.bio").write_text(tags, encoding="utf-8")
    scores = json.loads(run_kgner("score", tmp_path / "predicted.bio", gold, "--json").stdout)
    assert {label: row["recall"] for label, row in scores["by_type"].items()} == {
        "症状": 1,
        "部位": 0,
    }


@pytest.mark.parametrize(
    "predicted, message",
    [
        (GOLD[:1], "1 predicted records and 2 gold"),
        ([GOLD[0], Document("头 晕")], "gold.jsonl.*2: no predicted record has its text"),
    ],
)
def test_mismatched_texts_raise_error(write_inputs, predicted, message):
    with pytest.raises(KgnerError, match=message):
        run_kgner("score", *write_inputs(predicted))


def test_output_equal_to_input_raises_error(write_inputs):
    paths = write_inputs(GOLD)
    with pytest.raises(KgnerError, match="would replace the input"):
        run_kgner("score", *paths, "-o", paths[1])


def test_evaluate_equals_score_of_predictions(tmp_path, tiny_model, tiny_corpus, caplog):
    write_corpus(tiny_corpus, gold := tmp_path / "gold.jsonl")
    run_kgner("predict", tiny_model, gold, "-o", predicted := tmp_path / "predicted.jsonl")
    page = tmp_path / "errors.html"
    evaluated = json.loads(run_kgner("evaluate", tiny_model, gold, "--json", "-o", page).stdout)
    scored = json.loads(run_kgner("score", predicted, gold, "--json").stdout)
    assert evaluated["micro"]["f1"] > 0.8
    assert "train" in caplog.text
    assert evaluated == scored | {
        "calibration_error": pytest.approx(scored["calibration_error"], abs=1e-3)
    }
    assert tiny_corpus[0].entities[0].text[0] in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("shape", ["file", "directory", "token lists"])
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("I I I B I", (1, 1)),
        ("B I I B I", (2, 2)),
        ("B I I S S", (1, 3)),
        ("B M M B E", (1, 1)),
        ("B M O O O", (0, 0)),
        ("B I I B E", (1, 1)),
        ("M M E B O", (0, 0)),
    ],
)
def test_only_well_formed_tags_are_predictions(tmp_path, shape, tags, expected):
    write_corpus(GOLD[:1], gold := tmp_path / "gold.jsonl")
    labels = ["部位"] * 3 + ["症状"] * 2
    tags = [p if p == "O" else f"{p}-{name}" for p, name in zip(tags.split(), labels, strict=True)]
    content = "\n".join(map("\t".join, zip(GOLD[0].text, tags, strict=True)))
    if shape == "token lists":
        content = json.dumps({"tokens": list(GOLD[0].text), "tags": tags})
    (directory := tmp_path / "predicted").mkdir()
    (directory / "a").write_text(content, encoding="utf-8")
    predicted = directory if shape == "directory" else directory / "a"
    micro = json.loads(run_kgner("score", predicted, gold, "--json").stdout)["micro"]
    assert (micro["correct"], micro["predicted"]) == expected


def test_predicted_and_gold_formats_are_independent(tmp_path, tiny_model):
    for name, end in (("inclusive", 1), ("exclusive", 2)):
        record = {"text": "头晕", "spans": [{"begin": 0, "end": end, "type": "症状"}]}
        (tmp_path / name).write_text(json.dumps(record), encoding="utf-8")
    paths = tmp_path / "inclusive", tmp_path / "exclusive"
    for options in (
        ["--predicted-format", "spans-inclusive", "--gold-format", "spans-exclusive"],
        ["--predicted-format", "spans-inclusive", "--format", "spans-exclusive"],
    ):
        assert json.loads(run_kgner("score", *paths, *options, "--json").stdout)["micro"]["f1"] == 1
    result = run_kgner("evaluate", tiny_model, paths[0], "--format", "spans-inclusive", "--json")
    assert json.loads(result.stdout)["micro"]["gold"] == 1


@pytest.fixture
def system_files(tmp_path):
    """Write two systems and the gold. "b" is also right on the 20 records of 2 of 10 patients."""
    entities = GOLD[0].entities
    for name, patient_count in (("a", 1), ("b", 3), ("gold", 10)):
        documents = [
            Document(
                f"膝关节疼痛{n}天",
                entities[: 1 + (n // 10 < patient_count)],
                columns={"住院号": f"P{n // 10}"},
            )
            for n in range(100)
        ]
        write_corpus(documents, tmp_path / f"{name}.jsonl")
    return [tmp_path / f"{name}.jsonl" for name in ("a", "b", "gold")]


def test_score_compares_systems_with_intervals_over_patients(system_files):
    result = json.loads(run_kgner("score", *system_files, "--json").stdout)
    f1 = [system["micro"]["f1"] for system in result["systems"].values()]
    assert f1 == pytest.approx([220 / 310, 260 / 330])
    [by_patient] = result["comparisons"]
    assert by_patient["mean"] == pytest.approx(f1[1] - f1[0])
    assert by_patient["verdict"] == "no detectable difference"
    by_record = run_kgner("score", *system_files, "--json", "--group-by", "text")
    assert json.loads(by_record.stdout)["comparisons"][0]["verdict"] == "better"


def test_score_writes_latex_tables_without_text(tmp_path, system_files):
    output = tmp_path / "table.tex"
    run_kgner("score", *system_files, "--train", system_files[0], "-o", output)
    latex = output.read_text(encoding="utf-8")
    assert "Interval & Verdict" in latex and "Unseen F1" in latex and "疼痛" not in latex
    with pytest.raises(KgnerError, match=r"must end in \.tex"):
        run_kgner("score", *system_files, "-o", tmp_path / "errors.html")


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_modified_output_is_replaced_only_with_overwrite(tmp_path, tiny_model, command):
    write_corpus(GOLD, gold := tmp_path / "gold.jsonl")
    page = tmp_path / "errors.html"
    arguments = [command, gold if command == "score" else tiny_model, gold, "-o", page]
    run_kgner(*arguments)
    run_kgner(*arguments)
    page.write_bytes(b"edited")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_kgner(*arguments)
    assert page.read_bytes() == b"edited"
    run_kgner(*arguments, "--overwrite")
    assert page.read_bytes() != b"edited"


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_encoding_option_decodes_inputs(tmp_path, tiny_model, command):
    (gold := tmp_path / "gold.bio").write_text("頭 B-症狀\n暈 I-症狀\n", encoding="big5")
    source = gold if command == "score" else tiny_model
    result = run_kgner(command, source, gold, "--encoding", "big5", "--json")
    assert json.loads(result.stdout)["by_type"]["症狀"]["gold"] == 1


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_predictions_are_rejected_as_gold(tmp_path, tiny_model, command):
    write_corpus([replace(d, predicted=True) for d in GOLD], path := tmp_path / "tagged.jsonl")
    with pytest.raises(KgnerError, match="kgner's predictions"):
        run_kgner(command, path if command == "score" else tiny_model, path)
