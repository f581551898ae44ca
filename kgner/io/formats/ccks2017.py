"""CCKS 2017: NAME.txtoriginal.txt has a text, and NAME.txt has `mention start end type` lines."""

import re
from pathlib import Path

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import Format
from kgner.io.offsets import RawAnnotation, resolve_offsets
from kgner.io.textfile import decode_filename, read_lines, read_text

_TEXT_SUFFIX = "original.txt"
_FIELDS = re.compile(r"(.*?)[\t ,;]{1,9}(\d{1,9})[\t ,;]+(\d{1,9})[\t ,;]+(\D[^\t,;]*)")


def get_pair(path: Path) -> tuple[Path, Path]:
    """Return the text file and the annotation file of the pair that `path` would belong to."""
    name = path.name.removesuffix(_TEXT_SUFFIX) if path.name != _TEXT_SUFFIX else path.name
    return path.parent / (name + _TEXT_SUFFIX), path.parent / name


def _read_documents(
    path: Path, diagnostics: Diagnostics, encoding: str | None = None
) -> list[Document]:
    text_path, annotation_path = get_pair(path)
    if not _matches_path(path):
        raise KgnerError(f"{path} needs both {text_path.name} and {annotation_path.name}.")
    annotations: list[RawAnnotation] = []
    for number, line in read_lines(annotation_path, encoding):
        if match := _FIELDS.fullmatch(line.rstrip("\t ,;")):
            annotations.append((int(match[2]), int(match[3]), match[4].strip(), match[1], None))
        elif line.strip("\t ,;"):
            raise KgnerError(
                f"{annotation_path}, line {number} is not like `膝<tab>0<tab>0<tab>身体`. "
                "Correct it."
            )
    document = Document(
        read_text(text_path, encoding),
        id=decode_filename(annotation_path.stem),
        source_location=str(annotation_path),
    )
    return resolve_offsets([(document, annotations)], diagnostics, inclusive=True)


def _matches_path(path: Path) -> bool:
    return path.suffix == ".txt" and all(map(Path.is_file, get_pair(path)))


FORMAT = Format("ccks2017", _read_documents, matches_path=_matches_path)
