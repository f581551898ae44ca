"""Text decoding, JSON streaming and their limits."""

import json

import pytest

from kgner import KgnerError
from kgner.io.jsonfile import MAX_DEPTH, read_json_records
from kgner.io.textfile import MAX_RECORD, read_lines, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
@pytest.mark.parametrize(
    "text",
    ["髌骨", "①Ⅱ°±𬌗\r\n（++）\n", "ab" + "膝关节，𬌗 \r\n" * 250_000, "ab" + "无" * 1_200_000],
    ids=len,
)
def test_text_is_equal_in_each_encoding(encoding, text, tmp_path):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize("before", [b"", b"a\n" * 2_000_000], ids=len)
def test_binary_content_is_refused(before, tmp_path):
    (tmp_path / "a").write_bytes(before + b"\x89PNG\xff\xff")
    with pytest.raises(KgnerError, match="Save it as UTF-8"):
        read_text(tmp_path / "a")


@pytest.mark.parametrize("array", [False, True])
def test_json_records_span_chunks(array, tmp_path):
    records = [{"a": "𬌗" * (n % 7), "b": [True, None, -1.5e-7] * (n % 5)} for n in range(9000)]
    records.append({"a": "长" * 100_000})
    content = json.dumps(records) if array else "\n".join(map(json.dumps, records))
    (tmp_path / "a").write_text(content, encoding="utf-8")
    locations, found = zip(*read_json_records(tmp_path / "a"), strict=True)
    assert list(found) == records
    assert locations[-1].endswith("a, record 9001")


@pytest.mark.parametrize("read", [read_text, read_lines, read_json_records])
def test_record_over_size_limit_is_refused(read, tmp_path):
    (tmp_path / "a").write_text('{"text": "' + "a" * MAX_RECORD + '"}', encoding="utf-8")
    with pytest.raises(KgnerError, match="limit of 10,000,000 characters"):
        list(read(tmp_path / "a"))


def test_json_depth_is_limited(tmp_path):
    def read_nested(depth):
        inner = "[" * (depth - 1) + "]" * (depth - 1)
        (tmp_path / "a").write_text(f'{{"a": {inner}}}', encoding="utf-8")
        return list(read_json_records(tmp_path / "a"))

    assert len(read_nested(MAX_DEPTH)) == 1
    for depth in (MAX_DEPTH + 1, 1_000_000):
        with pytest.raises(KgnerError, match="record 1 nests deeper than the limit of 100"):
            read_nested(depth)


@pytest.mark.parametrize("encoding", ["big5", "gbk", "utf-8"])
def test_traditional_text_is_detected(encoding, tmp_path):
    (tmp_path / "a").write_bytes("胸悶兩天，無發熱。".encode(encoding))
    assert read_text(tmp_path / "a") == "胸悶兩天，無發熱。"


@pytest.mark.parametrize(("text", "encoding"), [("id,text\n1,头痛", "gbk"), ("a,b\n", "utf-16-le")])
def test_text_without_chinese_needs_encoding(text, encoding, tmp_path):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    with pytest.raises(KgnerError, match=r"no Chinese text.*--encoding"):
        read_text(tmp_path / "a")
    assert read_text(tmp_path / "a", encoding) == text


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [("β-blocker", "utf-8", "no Chinese text"), ("肺癌", "gbk", "also valid Big5")],
)
def test_ambiguous_short_text_is_read_with_warning(text, encoding, message, tmp_path, caplog):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text
    assert message in caplog.text


@pytest.mark.parametrize("line_count", [2, 300_000])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_invalid_byte_is_reported_with_line(encoding, line_count, tmp_path):
    line = "胸闷两天。\r\n".encode(encoding)
    (tmp_path / "a").write_bytes(line * line_count + b"\xff" + line)
    with pytest.raises(KgnerError, match=f"line {line_count + 1} is damaged"):
        read_text(tmp_path / "a")


@pytest.mark.parametrize("encoding", ["gbkk", "hex"])
def test_unknown_encoding_is_refused(encoding, tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(KgnerError, match="Unknown encoding"):
        read_text(tmp_path / "a", encoding)
