import json

import pytest
from typer.testing import CliRunner

from kgner import Document, Entity, KgnerError, read_corpus, write_corpus
from kgner.cli import app


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def train_corpus(tmp_path):
    path = tmp_path / "train.txt"
    path.write_text("[[左肺]{身体}癌]{疾病}\n[胃]{身体}痛\n", encoding="gbk")
    return path


@pytest.fixture
def invalid_corpus(tmp_path):
    path = tmp_path / "misfit.jsonl"
    path.write_text('{"text": "胃痛", "label": [[0, 1, "身体"], [1, 9, "症状"]]}', encoding="utf-8")
    return path


def test_check_shows_counts_and_overlap(train_corpus, tmp_path):
    test = tmp_path / "test.bio"
    test.write_text("胃 B-身体\n痛 O\n", encoding="utf-8")
    result = run_command("check", train_corpus, test)
    assert result.exit_code == 0
    assert "Total: 3 records, 4 entities" in result.stdout
    assert "Nested entities: 1 (25.0%)" in result.stdout
    assert f"also in another file: 1\n  {test}, line 1: as {train_corpus}, line 2" in result.stdout


def test_check_json_lists_unrepresentable_entities(train_corpus):
    report = json.loads(
        run_command("check", train_corpus, "--json", "--preset", "bert-softmax").stdout
    )
    assert (report["records"], report["entities"]) == (2, 3)
    assert report["types"] == report["files"][0]["types"] == {"身体": 2, "疾病": 1}
    [finding] = report["findings"]
    assert "cannot represent" in finding["kind"]
    assert finding["cases"] == [{"origin": f"{train_corpus}, line 1", "detail": "'左肺' at 0-2"}]


def test_check_lists_invalid_offsets_and_fails(invalid_corpus):
    result = run_command("check", invalid_corpus)
    assert result.exit_code == 1
    assert f"{invalid_corpus}, record 1: '症状' at 1-9" in result.stdout


@pytest.mark.parametrize("output", [["a.jsonl"], ["brat"], ["a.json", "--to", "label-studio"]])
def test_convert_keeps_the_entities(output, train_corpus, tmp_path):
    assert (
        run_command("convert", train_corpus, "-o", tmp_path / output[0], *output[1:]).exit_code == 0
    )
    converted = read_corpus(tmp_path / output[0])
    assert [d.entities for d in converted] == [d.entities for d in read_corpus(train_corpus)]


def test_convert_skips_invalid_offsets_only_with_option(invalid_corpus, tmp_path):
    output = tmp_path / "out.jsonl"
    with pytest.raises(KgnerError, match="--skip-invalid"):
        run_command("convert", invalid_corpus, "-o", output)
    assert not output.exists()
    run_command("convert", invalid_corpus, "-o", output, "--skip-invalid")
    assert [entity.text for entity in read_corpus(output)[0].entities] == ["胃"]


def test_convert_rejects_input_as_output(invalid_corpus, tmp_path):
    for source in (invalid_corpus, tmp_path):
        with pytest.raises(KgnerError, match="would replace the input"):
            run_command("convert", source, "-o", invalid_corpus, "--skip-invalid")


@pytest.mark.parametrize("command", ["convert", "clean"])
@pytest.mark.parametrize(("given", "output"), [("1.ann", "1.txt"), ("1.txt", "1.ann")])
def test_brat_pair_is_rejected_as_output(command, given, output, train_corpus, tmp_path):
    run_command("convert", train_corpus, "-o", directory := tmp_path / "brat")
    with pytest.raises(KgnerError, match="would replace the input"):
        run_command(command, directory / given, "-o", directory / output, "--to", "bio")


@pytest.mark.parametrize(("output", "file"), [("a.bio", "a.bio"), ("brat", "brat/1.ann")])
def test_convert_replaces_modified_output_only_with_overwrite(output, file, train_corpus, tmp_path):
    for _ in range(2):
        assert run_command("convert", train_corpus, "-o", tmp_path / output).exit_code == 0
    (tmp_path / file).write_bytes(b"corrected")
    with pytest.raises(KgnerError, match="--overwrite"):
        run_command("convert", train_corpus, "-o", tmp_path / output)
    assert (tmp_path / file).read_bytes() == b"corrected"
    run_command("convert", train_corpus, "-o", tmp_path / output, "--overwrite")
    assert len(read_corpus(tmp_path / output)) == 2


def test_encoding_option_decodes_input(tmp_path):
    (source := tmp_path / "a.txt").write_bytes("[頭]{身體}痛\n".encode("big5"))
    assert "身體" in run_command("check", source, "--encoding", "big5").stdout
    run_command("convert", source, "-o", tmp_path / "a.jsonl", "--encoding", "big5")
    assert read_corpus(tmp_path / "a.jsonl")[0].text == "頭痛"


@pytest.fixture
def predictions(tmp_path):
    """Label Studio tasks with one unreviewed prediction."""
    document = Document("胃痛", [Entity(0, 1, "身体")], predicted=True)
    write_corpus([document], tmp_path / "tasks.json", "label-studio")
    return tmp_path / "tasks.json"


@pytest.mark.parametrize("format", ["bio", "bmes", "bioes", "brat", "doccano"])
def test_training_formats_need_accepted_predictions(format, predictions, tmp_path):
    arguments = ["convert", predictions, "-o", tmp_path / "out", "--to", format]
    with pytest.raises(KgnerError, match="--accept-predictions"):
        run_command(*arguments)
    assert not (tmp_path / "out").exists()
    run_command(*arguments, "--accept-predictions")
    assert read_corpus(tmp_path / "out")[0].entities[0].text == "胃"


@pytest.mark.parametrize("format", ["kgner", "label-studio"])
@pytest.mark.parametrize("options", [[], ["--accept-predictions"]])
def test_predictions_stay_marked_unless_accepted(format, options, predictions, tmp_path):
    run_command("convert", predictions, "-o", tmp_path / "out", "--to", format, *options)
    [document] = read_corpus(tmp_path / "out")
    assert (document.predicted, len(document.entities)) == (not options, 1)


@pytest.mark.parametrize("format", ["cmeee", "cluener", "table"])
def test_submissions_and_tables_take_predictions_with_warning(
    format, predictions, tmp_path, caplog
):
    run_command("convert", predictions, "-o", tmp_path / "out.csv", "--to", format)
    assert "Predicted records that read back as labels" in caplog.text
