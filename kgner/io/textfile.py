"""Decoding text files and listing directories."""

import codecs
import io
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO, TextIO

from kgner.errors import KgnerError
from kgner.files import PathLike

MAX_RECORD = 10_000_000  # characters
ENCODINGS = ["utf_8", "gb18030", "cp950", "utf_16"]
CHINESE = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950"}
_SAMPLE_BYTES = 2**21
_ENCODING_ADVICE = "Add --encoding with utf-8, gbk or big5, or save it as UTF-8 with a BOM."

log = logging.getLogger("kgner")


@contextmanager
def open_text(path: PathLike, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a text file after its BOM, without newline translation.

    Without `encoding`, the file may be UTF-8, GBK, GB18030, Big5 or UTF-16.
    """
    with Path(path).open("rb") as binary:
        encoding = _get_codec_name(encoding) if encoding else _detect_encoding(binary, path)
        binary.seek(0)
        file = io.TextIOWrapper(binary, encoding, newline="")
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
        except UnicodeError:
            raise _make_decoding_error(path, [encoding]) from None


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """Return the content of a file of at most `MAX_RECORD` characters."""
    with open_text(path, encoding) as file:
        text = file.read(MAX_RECORD + 1)
    if len(text) > MAX_RECORD:
        raise make_record_size_error(str(path))
    return text


def read_lines(path: PathLike, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line's number and the line without its terminator."""
    with open_text(path, encoding) as file:
        for number, raw_line in enumerate(iter(lambda: file.readline(MAX_RECORD + 2), ""), 1):
            if len(line := raw_line.rstrip("\r\n")) > MAX_RECORD:
                raise make_record_size_error(f"{path}, line {number}")
            yield number, line


def walk_files(directory: Path) -> list[Path]:
    """Return the non-hidden files under `directory` in natural order: 2.txt before 10.txt."""
    return sorted(_iterate_files(directory), key=lambda file: get_natural_sort_key(file.as_posix()))


def _iterate_files(directory: Path) -> Iterator[Path]:
    for entry in directory.iterdir():
        # Office creates a lock file named ~$... for each open document.
        if entry.name.startswith((".", "~$")):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink():
            yield from _iterate_files(entry)
        else:
            kind = "a link to a directory" if entry.is_dir() else "a broken link or a pipe"
            log.warning("%s is %s, and was not read.", entry, kind)


def decode_filename(name: str) -> str:
    """Return a file name as valid Unicode in any locale."""
    return name if name.isprintable() else os.fsencode(name).decode("utf-8", "backslashreplace")


def encode_filename(name: str) -> str:
    """Return `name` for the file system, as UTF-8 bytes if the locale cannot encode it."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return os.fsdecode(name.encode("utf-8"))
    return name


def get_natural_sort_key(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name), name


def make_record_size_error(source_location: str) -> KgnerError:
    return KgnerError(
        f"{source_location} is over the limit of {MAX_RECORD:,} characters. Split the record."
    )


def _get_codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise KgnerError(f"Unknown encoding {encoding!r}. Use utf-8, gbk or big5.") from None
    name = codecs.lookup(encoding).name
    return _SUPERSETS.get(name, name)


def _detect_encoding(file: BinaryIO, path: PathLike) -> str:
    """Return the encoding that yields Chinese text, or report that the file is ambiguous."""
    from charset_normalizer import from_bytes

    # Its own ranking rejects rare characters and takes short GBK for Big5, so it only validates.
    matches = from_bytes(
        _read_sample(file, f"A record of {path}"),
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=ENCODINGS,
        preemptive_behaviour=False,
    )
    # GBK and Big5 accept most of each other's bytes, and then yield uncommon characters.
    valid = [match for match in matches if match.bom or match.encoding == "utf_8"] or [
        match for match in matches if _is_chinese(str(match), is_strict=len(matches) > 1)
    ]
    if not valid:
        raise _make_decoding_error(path, ENCODINGS[:3])
    if len(valid) > 1:  # An error would stop one in ten GBK files of a single term.
        log.warning("%s was read as GBK, and is also valid Big5. %s", path, _ENCODING_ADVICE)
    match = min(valid, key=lambda match: ENCODINGS.index(match.encoding))
    text = str(match)
    if match.bom:
        return match.encoding
    if (not text.isascii() or "\0" in text or "???" in text) and not CHINESE.search(text):
        message = f"{path} decodes to no Chinese text, so its encoding is ambiguous."
        # GBK 头痛 and UTF-16 ASCII are also valid UTF-8. One letter may be the β of β-blocker.
        if re.search("[\xa1-\u07ff]{2}|(\0[^\0]){3}\0", text):
            raise KgnerError(f"{message} {_ENCODING_ADVICE}")
        log.warning("%s It was read as UTF-8. %s", message, _ENCODING_ADVICE)
    return match.encoding


def _is_chinese(text: str, is_strict: bool) -> bool:
    """Return whether at most 10% of the non-ASCII characters are uncommon, or 20% and two more."""
    # Pinyin letters and four-byte GB18030 sequences rarely result from a wrong encoding.
    ignored = "[\0-\x7f]+" if is_strict else "[\0-\u01dc\U00020000-\U0003ffff]+"
    characters = re.sub(ignored, "", text)[:5000]
    common = _get_common_characters()
    uncommon_count = sum(character not in common for character in characters)
    return uncommon_count <= (0.1 * len(characters) if is_strict else 0.2 * len(characters) + 2)


@cache
def _get_common_characters() -> frozenset[str]:
    """Return GB2312's symbols and characters, and the first level of Big5."""
    rows = {"gbk": [0xA1, 0xA2, 0xA3, *range(0xB0, 0xF8)], "big5": range(0xA4, 0xC6)}
    trail_bytes = {"gbk": range(0xA1, 0xFF), "big5": [*range(0x40, 0x7F), *range(0xA1, 0xFF)]}
    return frozenset(
        bytes([lead, trail]).decode(name, "ignore")
        for name in rows
        for lead in rows[name]
        for trail in trail_bytes[name]
    )


def _make_decoding_error(path: PathLike, encodings: list[str]) -> KgnerError:
    """Return an error with the last line that any of `encodings` reaches before it fails."""

    def find_invalid_line(encoding: str) -> int:
        with Path(path).open(encoding=encoding, errors="replace") as file:
            line_number = 1
            while block := file.read(_SAMPLE_BYTES):
                valid, invalid, _ = block.partition("\ufffd")
                line_number += valid.count("\n")
                if invalid:
                    return line_number
        return 1

    try:
        line_number = max(map(find_invalid_line, encodings))
    except UnicodeError:  # UTF-16 without a BOM.
        line_number = 1
    name = encodings[0] if len(encodings) == 1 else "UTF-8, GBK, Big5 or UTF-16"
    return KgnerError(
        f"{path}, line {line_number} is damaged, or its encoding is not {name}. "
        "Save it as UTF-8, or name its encoding with --encoding."
    )


def _read_sample(file: BinaryIO, source_location: str) -> bytes:
    """Return the first bytes of `file`, ending at a character boundary."""
    sample = bytearray(file.read(_SAMPLE_BYTES))
    while block := file.read(2**16):
        # Such a byte at an even offset starts a character in each of the encodings.
        if separator := re.search(rb"[\0-/]", block[::2]):
            return bytes(sample + block[: 2 * separator.start()])
        sample += block
        if len(sample) > _SAMPLE_BYTES + 4 * MAX_RECORD:
            raise make_record_size_error(source_location)
    return bytes(sample)
