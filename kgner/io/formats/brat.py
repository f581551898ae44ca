"""brat standoff: a directory in which each text, NAME.txt, has its annotations in NAME.ann."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.files import write_directory_atomically
from kgner.io.diagnostics import Diagnostics, quote_value
from kgner.io.format import Format
from kgner.io.offsets import RawAnnotation, resolve_offsets
from kgner.io.textfile import (
    decode_filename,
    encode_filename,
    get_natural_sort_key,
    read_lines,
    read_text,
    walk_files,
)

_ENTITY = re.compile(
    r"T\S*\s+(?P<label>\S+)\s+(?P<spans>\d{1,9}\s+\d{1,9}(?:;\s?\d{1,9}\s+\d{1,9})*)"
    r"(?:\s(?P<quote>.*))?"
)
_NON_ENTITY = re.compile(r"([REAMN#])\S*\d\s|\*\s")
_NON_ENTITY_KINDS = {
    "E": "events",
    "A": "attributes",
    "M": "attributes",
    "N": "links",
    "#": "notes",
}
_SAFE_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)\b)\w[\w.-]{0,59}")


def _read_documents(
    path: Path, diagnostics: Diagnostics, encoding: str | None = None
) -> list[Document]:
    if not path.is_dir():
        return _read_pair(path, path.stem, diagnostics, encoding)
    files = [file for file in walk_files(path) if file.suffix in (".txt", ".ann")]
    pairs = dict.fromkeys(file.with_suffix(".txt") for file in files)
    names = {text: text.relative_to(path).as_posix().removesuffix(".txt") for text in pairs}
    return [
        document
        for text in sorted(pairs, key=lambda text: get_natural_sort_key(names[text]))
        for document in _read_pair(text, names[text], diagnostics, encoding)
    ]


def get_text_file(path: Path) -> Path:
    """Return the .txt file of the pair that `path` belongs to, or `path` if it is YEDDA's."""
    if path.suffix == ".ann" and path.is_file() and not _is_standoff_file(path):
        return path
    if not (text := path.with_suffix(".txt")).is_file():
        raise KgnerError(f"{path.with_suffix('.ann')} has no text beside it. Add {text.name}.")
    return text


def _read_pair(
    path: Path, name: str, diagnostics: Diagnostics, encoding: str | None
) -> list[Document]:
    text, ann_file = get_text_file(path), path.with_suffix(".ann")
    if not ann_file.is_file():
        diagnostics.add("Texts with no .ann file left out", str(text))
        return []
    document = Document(
        read_text(text, encoding), id=decode_filename(name), source_location=str(ann_file)
    )
    annotations = _read_annotations(ann_file, document.text, diagnostics, encoding)
    return resolve_offsets([(document, annotations)], diagnostics, inclusive=False)


def _read_annotations(
    path: Path, text: str, diagnostics: Diagnostics, encoding: str | None
) -> list[RawAnnotation]:
    annotations: list[RawAnnotation] = []
    for number, line in read_lines(path, encoding):
        source_location = f"{path}, line {number}"
        if entity := _ENTITY.fullmatch(line):
            spans = sorted([*map(int, span.split())] for span in entity["spans"].split(";"))
            # brat splits an entity into fragments at each line break.
            if any(text[before[1] : after[0]].strip() for before, after in pairwise(spans)):
                diagnostics.add(
                    "Discontinuous entities left out", source_location, quote_value(entity["label"])
                )
            else:
                annotations.append(
                    (spans[0][0], spans[-1][1], entity["label"], entity["quote"], None)
                )
        elif other := _NON_ENTITY.match(line):
            diagnostics.add(
                f"brat {_NON_ENTITY_KINDS.get(other[1], 'relations')} left out", source_location
            )
        elif line.strip():
            raise KgnerError(
                f"{source_location} is not like `T1<tab>身体 0 3<tab>膝关节`. Correct it."
            )
    return annotations


def _matches_path(path: Path) -> bool:
    if path.is_dir():
        return any(map(_is_standoff_file, walk_files(path)))
    return path.suffix in (".txt", ".ann") and _is_standoff_file(path.with_suffix(".ann"))


def _is_standoff_file(path: Path) -> bool:
    """Return whether `path` is an .ann file of brat. YEDDA uses that suffix for inline markup."""
    if path.suffix != ".ann" or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(2**16).replace(b"\0", b"")  # Makes the ASCII of UTF-16 searchable.
    is_yedda = path.name.endswith(".txt.ann") or re.search(rb"#[^#]{1,300}\*\]", head)
    return not is_yedda or bool(re.search(rb"T\d+\s+\S{1,300}\s+\d+\s+\d+", head))


def _write_documents(documents: Iterable[Document], path: Path, diagnostics: Diagnostics) -> None:
    documents = list(documents)
    names = dict.fromkeys(_make_file_names(documents, diagnostics))
    labels: set[str] = set()
    with write_directory_atomically(path, "brat") as directory:
        for name, document in zip(names, documents, strict=True):
            lines = []
            for number, entity in enumerate(document.entities, 1):
                labels.add(label := re.sub(r"\s", "_", entity.label))
                if label != entity.label:
                    kind = "Labels respelled with _, as brat cannot hold spaces"
                    diagnostics.add(kind, document.source_location, quote_value(entity.label))
                lines.append(f"T{number}\t{label} {_format_standoff(entity)}\n")
            _write_text(directory / f"{name}.txt", document.text, document.source_location)
            _write_text(directory / f"{name}.ann", "".join(lines), document.source_location)
        sections = ["[entities]", *sorted(labels), "[relations]", "[events]", "[attributes]", ""]
        _write_text(directory / "annotation.conf", "\n".join(sections), "a label")
    for file in walk_files(path):
        if file.suffix == ".ann" and decode_filename(file.stem) not in names:
            diagnostics.add("Existing annotations that remain in the directory", str(file))


def _make_file_names(documents: list[Document], diagnostics: Diagnostics) -> list[str]:
    """Return the ids if all are portable, distinct file names, else the record numbers."""
    ids = [document.id or "" for document in documents]
    if all(map(_SAFE_NAME.fullmatch, ids)) and len({id.casefold() for id in ids}) == len(ids):
        if ids != sorted(ids, key=get_natural_sort_key):
            diagnostics.add(
                "Corpora that will read back in the order of their ids",
                documents[0].source_location,
            )
        return ids
    for document in documents:
        if document.id is not None:
            diagnostics.add(
                "Ids replaced by numbers, as not all can name a file", document.source_location
            )
    return [str(number) for number in range(1, len(documents) + 1)]


def _format_standoff(entity: Entity) -> str:
    """Return the offsets and quote of `entity`, with one fragment per line of text."""
    bounds = [entity.start]
    for line_break in re.finditer("[\r\n]+", entity.text):
        bounds += [entity.start + offset for offset in line_break.span()]
    bounds.append(entity.end)
    spans = ";".join(f"{start} {end}" for start, end in zip(bounds[::2], bounds[1::2], strict=True))
    return spans + "\t" + re.sub("[\r\n]+", " ", entity.text)


def _write_text(path: Path, text: str, source_location: str) -> None:
    try:
        # Readers strip a leading U+FEFF as a BOM, so such a text needs a BOM before it.
        content = text.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8")
    except UnicodeEncodeError:
        raise KgnerError(
            f"{source_location} has half of a surrogate pair. Write .jsonl instead."
        ) from None
    path.with_name(encode_filename(path.name)).write_bytes(content)


FORMAT = Format(
    "brat",
    _read_documents,
    matches_path=_matches_path,
    write=_write_documents,
    suffixes=("",),
    stored_fields={"id"},
)
