import json
import random

import pytest

from kgner import KgnerError, read_corpus


def write_records(path, *records):
    path.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    return path


def make_record(text, *annotations):
    keys = ("start", "end", "text")
    return {
        "text": text,
        "entities": [dict(zip(keys, m, strict=False), label="x") for m in annotations],
    }


@pytest.mark.parametrize(
    ("start", "end", "convention"),
    [(4, 6, ""), (4, 5, "inclusive end"), (5, 7, "UTF-16 units"), (3, 5, "CRLF counted as one")],
)
def test_quote_determines_offset_convention(start, end, convention, tmp_path, caplog):
    [document] = read_corpus(
        write_records(tmp_path / "a", make_record("𬌗面\r\n龋齿", (start, end, "龋齿")))
    )
    assert [entity.span for entity in document.entities] == [(4, 6, "x")]
    assert convention in caplog.text and bool(convention) == bool(caplog.text)


@pytest.mark.parametrize("inclusive", [False, True])
@pytest.mark.parametrize("utf16", [False, True])
@pytest.mark.parametrize("newline_replacement", [("\n", "\n"), ("\r\n", "\n"), ("\n", "\r\n")])
def test_every_convention_gives_the_same_spans(inclusive, utf16, newline_replacement, tmp_path):
    rng = random.Random(0)

    def count_units(text):
        text = text.replace(*newline_replacement)
        return len(text.encode("utf-16-le")) // 2 if utf16 else len(text)

    records, expected = [], []
    for _ in range(50):
        segments = rng.choices(["膝", "痛", "𬌗", "😀", " ", "a", newline_replacement[0]], k=12)
        first, last = sorted(rng.sample(range(13), 2))
        before, mention = "".join(segments[:first]), "".join(segments[first:last])
        quote = [mention] * (rng.random() < 0.7)  # The quoted entities settle it for the rest.
        annotation = (count_units(before), count_units(before + mention) - inclusive, *quote)
        records.append(make_record("".join(segments), annotation))
        expected.append([(len(before), len(before + mention), "x")])
    documents = read_corpus(write_records(tmp_path / "a", *records))
    assert [[entity.span for entity in document.entities] for document in documents] == expected


@pytest.mark.parametrize("annotation", [(0, 2, "头痛"), (3, 5, "胃痛"), (2, 9), (-1, 2), (3, 1)])
def test_invalid_offsets_raise_error_unless_skipped(annotation, tmp_path, caplog):
    path = write_records(
        tmp_path / "a.jsonl",
        make_record("胃痛", (0, 2, "胃痛")),
        make_record("张三胃痛三天", annotation),
    )
    with pytest.raises(KgnerError, match=r"a\.jsonl, record 2: 'x' at") as caught:
        read_corpus(path)
    assert "痛" not in str(caught.value) and "张三" not in str(caught.value)
    assert [len(document.entities) for document in read_corpus(path, skip_invalid=True)] == [1, 0]
    assert "do not fit the text: 1" in caplog.text


def test_mixed_conventions_raise_error(tmp_path):
    path = write_records(
        tmp_path / "a",
        make_record("胃痛三天", (0, 2, "胃痛")),
        make_record("头痛三天", (0, 1, "头痛")),
    )
    with pytest.raises(KgnerError, match="record 2"):
        read_corpus(path)


def test_ambiguous_end_requires_format(tmp_path):
    entity = {"start_idx": 0, "end_idx": 1, "type": "x"}
    path = write_records(tmp_path / "a", {"text": "胃痛", "entities": [entity]})
    with pytest.raises(KgnerError, match="--format spans-inclusive"):
        read_corpus(path)
    assert read_corpus(path, format="spans-inclusive")[0].entities[0].text == "胃痛"
    assert read_corpus(path, format="spans-exclusive")[0].entities[0].text == "胃"


def test_ambiguous_unit_logs_warning(tmp_path, caplog):
    records = [{"text": text, "label": [[1, 2, "x"]]} for text in ("𬌗面龋", "牙面𬌗")]
    read_corpus(write_records(tmp_path / "a", *records))
    assert "no quote rules out UTF-16 units or one-unit CRLFs: 1" in caplog.text


def test_brat_offsets_may_count_bom(tmp_path):
    (tmp_path / "a.txt").write_text("胃痛三天", encoding="utf-8-sig")
    (tmp_path / "a.ann").write_text("T1\tx 1 3\t胃痛\n", encoding="utf-8")
    assert read_corpus(tmp_path)[0].entities[0].span == (0, 2, "x")


def test_coverage_above_limit_raises_error(tmp_path):
    path = write_records(
        tmp_path / "a", make_record("痛" * 1000, *[(start, 1000) for start in range(30)])
    )
    with pytest.raises(KgnerError, match="limit of 20 times"):
        read_corpus(path)
