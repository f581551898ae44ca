"""Coverage-guided fuzzing of every parser: an invalid span, or any error but KgnerError, fails.

Usage: python scripts/fuzz_readers.py DIRECTORY -max_total_time=600    (needs `pip install atheris`)

DIRECTORY keeps the inputs that reach new code, and any that fails. An input's first byte chooses
the parser.
"""

import io
import logging
import random
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris
import docx

with atheris.instrument_imports(include=["kgner"]):
    from kgner.document import Document, Entity
    from kgner.errors import KgnerError
    from kgner.io import read_corpus, read_terms, write_corpus
    from kgner.io.check import check_corpus
    from kgner.io.formats import FORMATS
    from kgner.io.records import read_records
    from kgner.io.word import read_word
    from kgner.io.workbook import read_workbook

TEXT = "𬌗面\r\n龋齿 =CT"
DOCUMENTS = [
    Document(TEXT, [Entity(0, 2, "身体"), Entity(4, 6, "dis", score=0.5)], "7", {"号": "007"}),
    Document("无", id="8"),
]
# Formats that kgner reads and does not write.
EXAMPLES = [
    '{"originalText":"胃痛","entities":[{"start_pos":0,"end_pos":1,"label_type":"a"}]}',
    '[{"text":"𬌗\\n痛","entities":[{"start_idx":3,"end_idx":3,"type":"a","entity":"痛"}]}]',
    '{"text":"胃痛","label":{"a":{"胃":[[0,0]]}}}',
    '{"text":"胃","entities":[{"start_offset":0,"end_offset":1,"label":"a"}],"relations":[]}',
    '[{"id":1,"text":"胃痛","label":[{"start":0,"end":1,"text":"胃","labels":["a"]}]}]',
    '{"data":[{"content":"胃痛","spans":[{"begin":0,"end":1,"type":"a","word":"胃"}]}]}',
    '{"tokens":["胃","痛"],"tags":["B-a","O"]}',
    '[{"data":{"a":"胃","b":"痛"},"annotations":[{"result":[{"to_name":"b","value":'
    '{"start":0,"end":1,"labels":["a"]}}]}]}]',
    'id,text,label\n1,胃,"[{""start"":0,""end"":1,""labels"":[""a""]}]"\n',
    '{"text":"胃痛","mention_data":[{"mention":"痛","type":"a","offset":"1"}]}',
    '<s><e type="a"><bod>肺</bod>癌</e>&lt;5</s>\n',
    "胃痛|||0    0    a|||\n",
    "[[左肺]{a}癌]{b}[@胃#a*]\n",
    'id,word,tag\n1,胃,a-B\n1,",",O\n,,\n2,痛,O\n',
    "code\tterm\ttype\nA00\t霍乱\t疾病\n",
    "霍乱 5 n\n胃 nz\n",
]

# Random bytes seldom leave JSON or XML valid, so half the mutations swap one whole value.
VALUE = re.compile(rb'"[^"]*"|-?\d+|\[[^][]*\]|\{[^{}]*\}|<[^<>]*/>')
VALUES = b'null true -1 0 3 1e999 99999999999999999999 NaN "" "1" "\\ud800" [] [[]] [{}] {}'.split()

temporary_directory = tempfile.TemporaryDirectory()
WORK_DIRECTORY = Path(temporary_directory.name)


def write_input(name: str, data: bytes) -> Path:
    (WORK_DIRECTORY / name).write_bytes(data)
    return WORK_DIRECTORY / name


def verify_documents(documents: list[Document]) -> None:
    """Assert that the spans are valid, and round-trip through kgner JSON Lines."""
    for document in documents:
        for entity in document.entities:
            assert 0 <= entity.start < entity.end <= len(document.text), entity
            assert entity.text == document.text[entity.start : entity.end], entity
    check_corpus(documents)
    write_corpus(documents, WORK_DIRECTORY / "copy.jsonl")
    copies = read_corpus(WORK_DIRECTORY / "copy.jsonl", format="kgner")
    for document, copy in zip(documents, copies, strict=True):
        assert copy.text == document.text
        assert [e.span for e in copy.entities] == [e.span for e in document.entities]


def fuzz_corpus(format: str | None, data: bytes) -> None:
    verify_documents(read_corpus(write_input("input", data), format=format, skip_invalid=True))


def fuzz_brat(data: bytes) -> None:
    write_input("pair.txt", TEXT.encode())
    verify_documents(read_corpus(write_input("pair.ann", data), skip_invalid=True))


def fuzz_records(suffix: str, data: bytes) -> None:
    list(read_records(write_input(f"input{suffix}", data)))


def fuzz_office_part(parts: dict[str, bytes], part: str, read: Callable, data: bytes) -> None:
    """Read an Office file in which one part is the input."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in (parts | {part: data}).items():
            archive.writestr(name, content)
    read(write_input("office", buffer.getvalue()))


def fuzz_workbook(path: Path) -> None:
    for _, rows in read_workbook(path):
        list(rows)
    verify_documents(read_corpus(path, format="table"))


def read_office_parts(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def make_targets() -> list[tuple[Callable[[bytes], object], list[bytes]]]:
    """Return each fuzz target with its seed inputs."""
    texts = [example.encode() for example in EXAMPLES]
    for name in ("kgner", "doccano", "label-studio", "cmeee", "cluener", "bmes", "table"):
        write_corpus(DOCUMENTS, WORK_DIRECTORY / "seed.csv", name)
        texts.append((WORK_DIRECTORY / "seed.csv").read_bytes())
    targets: list[tuple[Callable[[bytes], object], list[bytes]]] = [
        *((partial(fuzz_corpus, name), texts) for name in [None, *FORMATS] if name != "brat"),
        *((partial(fuzz_records, suffix), texts) for suffix in (".txt", ".csv", ".tsv", ".jsonl")),
        (lambda data: read_terms(write_input("terms", data)), texts),
        (fuzz_brat, ["T1\ta 0 2;4 6\t𬌗面 龋齿\nT2\tb 5 7\t龋齿\nA1\tNo T1\n".encode()]),
    ]
    write_corpus(DOCUMENTS, WORK_DIRECTORY / "seed.xlsx")
    sheet = read_office_parts(WORK_DIRECTORY / "seed.xlsx")
    for part in ("xl/worksheets/sheet1.xml", "xl/styles.xml", "xl/workbook.xml"):
        targets.append((partial(fuzz_office_part, sheet, part, fuzz_workbook), [sheet[part]]))
    page = docx.Document()
    page.add_paragraph(TEXT)
    page.add_table(1, 2).cell(0, 0).text = "胃"
    page.save(str(WORK_DIRECTORY / "seed.docx"))
    word = read_office_parts(WORK_DIRECTORY / "seed.docx")
    part = "word/document.xml"
    return [*targets, (partial(fuzz_office_part, word, part, read_word), [word[part]])]


def mutate_input(data: bytes, max_size: int, seed: int) -> bytes:
    rng, values = random.Random(seed), list(VALUE.finditer(data, 1))
    if not values or rng.random() < 0.5:
        return atheris.Mutate(data, max_size)
    old, new = rng.choice(values), rng.choice([rng.choice(VALUES), rng.choice(values)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:max_size]


def main() -> None:
    logging.disable()
    targets, directory = make_targets(), Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    for index, (_, seeds) in enumerate(targets):
        for number, seed in enumerate(seeds):
            (directory / f"seed-{index}-{number}").write_bytes(bytes([index]) + seed)

    def run_target(data: bytes) -> None:
        if data and data[0] < len(targets):
            with suppress(KgnerError):
                targets[data[0]][0](data[1:])

    atheris.Setup(
        [*sys.argv, f"-artifact_prefix={directory}/", "-timeout=60"],
        run_target,
        custom_mutator=mutate_input,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
