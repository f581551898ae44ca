"""The reader dispatch for labelled files and directories."""

from collections.abc import Iterable, Iterator
from operator import attrgetter, lt
from pathlib import Path

from kgner.document import Document, Entity, Span
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.annotators import merge_annotator_copies
from kgner.io.diagnostics import Diagnostics, deduplicate_warnings, quote_value
from kgner.io.format import Format
from kgner.io.formats import brat, ccks2017, huggingface
from kgner.io.offsets import INVALID_OFFSETS
from kgner.io.recognition import (
    UnknownFormatError,
    detect_format,
    detect_format_by_path,
    get_format,
)
from kgner.io.textfile import walk_files

DUPLICATE_SPANS = "Duplicate spans left out"
UNREVIEWED_TASKS = "Tasks with only unreviewed predictions left out"

_get_span = attrgetter("start", "end", "label")


def read_corpus(
    *paths: PathLike,
    format: str | None = None,
    skip_invalid: bool = False,
    strict: bool = False,
    encoding: str | None = None,
    keep_predictions: bool = False,
) -> list[Document]:
    """Read labelled files and directories, detecting `format` and `encoding` unless given.

    Omitted data is counted in warnings to the "kgner" logger. Invalid offsets raise KgnerError
    unless `skip_invalid` is set. An ill-formed tag sequence such as `I I` is an entity unless
    `strict` is set, as it should be for predictions. Label Studio tasks with only predictions are
    omitted from a file that has annotated tasks, unless `keep_predictions` or `strict` is set.
    """
    diagnostics = Diagnostics()
    documents = read_with_diagnostics(
        paths, diagnostics, format, strict, encoding, keep_predictions, keep_unannotated=False
    )
    if not skip_invalid and (invalid := diagnostics.get(INVALID_OFFSETS)):
        total = f" {len(invalid):,} entities do not fit their text." if invalid[1:] else ""
        raise KgnerError(
            f"{invalid[0]}.{total} `kgner check --all` lists every such entity, and "
            "`kgner convert --skip-invalid` writes a copy without them."
        )
    diagnostics.log()
    return documents


@deduplicate_warnings()
def read_with_diagnostics(
    paths: Iterable[PathLike],
    diagnostics: Diagnostics,
    format: str | None = None,
    strict: bool = False,
    encoding: str | None = None,
    keep_predictions: bool = True,
    keep_unannotated: bool = True,
) -> list[Document]:
    """Read as `read_corpus` does, but add omitted data and invalid offsets to `diagnostics`.

    The defaults keep every text, as tagging needs, including tasks that are not gold data.
    """
    requested_format = get_format(format) if format else None
    documents: list[Document] = []
    is_tool_export = False
    for path in deduplicate_sources(paths):
        for source, source_format in _list_sources(path, requested_format, diagnostics, encoding):
            read = (strict and source_format.read_strictly) or source_format.read
            read = (keep_unannotated and source_format.read_unfiltered) or read
            source_documents = read(source, diagnostics, encoding)
            if source_format.is_tool_export and not (keep_predictions or strict):
                source_documents = _drop_predictions(source_documents, diagnostics)
            documents += source_documents
            is_tool_export |= source_format.is_tool_export
    for document in documents:
        if len(document.entities) > 1:
            document.entities = _deduplicate_entities(document, diagnostics)
    return merge_annotator_copies(documents, diagnostics) if is_tool_export else documents


def deduplicate_sources(paths: Iterable[PathLike]) -> list[Path]:
    """Return `paths` without the files that accompany another of them, as `brat/*` names all."""
    files = [Path(path) for path in paths]
    given = set(files)
    brat_directories = {file.parent for file in files if file.suffix == ".ann"}

    def is_companion(file: Path) -> bool:
        match file.suffix:
            case ".conf":
                return file.parent in brat_directories
            case ".ann":
                return file.with_suffix(".txt") in given and brat.FORMAT.matches_path(file)
            case ".anns":  # YEDDA's export of the .ann file.
                return file.with_suffix(".ann") in given
            case ".txt":
                return ccks2017.get_pair(file)[0] in given and ccks2017.get_pair(file)[1] == file
        return False

    return [file for file in files if not is_companion(file)]


def list_source_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield `paths` and every file that reading them may open. No output may replace one."""
    for path in paths:
        yield path
        if path.is_dir():
            yield from walk_files(path)
        elif brat.FORMAT.matches_path(path):
            yield from (path.with_suffix(".txt"), path.with_suffix(".ann"))
        elif ccks2017.FORMAT.matches_path(path):
            yield from ccks2017.get_pair(path)


def _list_sources(
    path: Path, requested_format: Format | None, diagnostics: Diagnostics, encoding: str | None
) -> Iterator[tuple[Path, Format]]:
    if not path.exists():
        raise KgnerError(f"There is no file or directory at {path}.")
    if path.is_file() or detect_format_by_path(path):
        format = requested_format or detect_format(path, encoding)
        if path.is_dir() and not format.matches_path(path):
            raise KgnerError(f"{path} is not a directory of {format.name} files. Omit --format.")
        yield path, format
        return
    if not path.is_dir():
        raise KgnerError(f"{path} is a pipe or a device. Save the labelled text to a file.")
    source_count = 0
    for file in deduplicate_sources(walk_files(path)):
        if huggingface.is_metadata_file(file, encoding):
            continue
        try:
            format = requested_format or detect_format(file, encoding)
        except UnknownFormatError:
            diagnostics.add("Files with no labelled text left out", str(file))
            continue
        source_count += 1
        yield file, format
    if not source_count:
        raise KgnerError(f"{path} has no labelled files. A brat directory needs its .ann files.")


def _drop_predictions(documents: list[Document], diagnostics: Diagnostics) -> list[Document]:
    """Return the annotated `documents` of one file, or all of them if none is annotated."""
    if not (annotated := [document for document in documents if not document.predicted]):
        return documents
    for location in dict.fromkeys(d.source_location for d in documents if d.predicted):
        diagnostics.add(UNREVIEWED_TASKS, location)
    return annotated


def _deduplicate_entities(document: Document, diagnostics: Diagnostics) -> list[Entity]:
    """Return the entities of `document`, sorted by span and with one entity per span."""
    spans = list(map(_get_span, document.entities))
    if all(map(lt, spans, spans[1:])):
        return document.entities
    unique: dict[Span, Entity] = {}
    for entity in document.entities:
        if unique.setdefault(entity.span, entity) is not entity:
            detail = f"{quote_value(entity.label)} at {entity.start}-{entity.end}"
            diagnostics.add(DUPLICATE_SPANS, document.source_location, detail)
    return sorted(unique.values(), key=_get_span)
