"""Linking of a column of diagnoses or operations: what `kgner link` runs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from kgner.batch.source import Source
from kgner.components.entity_linker.linker import MIN_SCORE, Linker, Linking, format_links
from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import (
    PathLike,
    check_output_is_not_input,
    check_replaceable,
    create_temporary_directory,
    protect_output,
    write_file_atomically,
)
from kgner.io.code_lists import TARGET_SEPARATOR, read_code_list, read_training_pairs
from kgner.io.diagnostics import deduplicate_warnings
from kgner.io.entity_table.builder import INPUT_PREFIX
from kgner.io.jsonfile import write_json_records
from kgner.io.names import list_columns
from kgner.io.table_writers import Column, get_table_writer
from kgner.progress import ProgressCallback, ignore_progress

BATCH_RECORD_COUNT = 4_096
JSON_SUFFIXES = (".jsonl", ".json")
_RESULT_COLUMNS = {"codes": 18, "terms": 36, "scores": 12, "candidates": 60}  # With their widths.


class LinkingSummary(NamedTuple):
    record_count: int
    coded_count: int


@dataclass(frozen=True)
class LinkerSource:
    """Code lists with optional training pairs, or the `directory` of a saved linker."""

    dictionaries: Sequence[PathLike] = ()
    training_pairs: Sequence[PathLike] = ()
    directory: PathLike | None = None

    def __post_init__(self) -> None:
        if self.directory and (self.dictionaries or self.training_pairs):
            raise KgnerError(
                "A saved linker holds its code list and training. Give either --linker, or "
                "--dictionary with any --training-pairs."
            )
        if not (self.directory or self.dictionaries):
            raise KgnerError("Give a code list with --dictionary, or a saved linker with --linker.")

    @property
    def paths(self) -> list[Path]:
        paths = *self.dictionaries, *self.training_pairs, self.directory
        return [Path(path) for path in paths if path]

    def build_linker(
        self, column: str | None = None, progress: ProgressCallback = ignore_progress
    ) -> Linker:
        """Load or train the linker. `column` may name the text column of the training pairs."""
        if self.directory:
            return Linker.load(self.directory)
        terms = [term for path in self.dictionaries for term in read_code_list(path)]
        pairs = [
            pair
            for path in self.training_pairs
            for pair in read_training_pairs(path, terms, column)
        ]
        return Linker(terms).fit(pairs, progress) if pairs else Linker(terms)


def link_records(
    linker: Linker, records: Iterable[Document], min_score: float = MIN_SCORE
) -> Iterator[tuple[Document, Linking]]:
    """Yield each record with its codes, lazily and in order."""
    records = iter(records)
    while batch := list(islice(records, BATCH_RECORD_COUNT)):
        linkings = linker.link_texts([record.text for record in batch], min_score)
        yield from zip(batch, linkings, strict=True)


def to_json_record(record: Document, linking: Linking) -> dict[str, Any]:
    """Return the fields of `record` with `codes` and `candidates`."""
    links = {name: [x._asdict() for x in value] for name, value in linking._asdict().items()}
    return _get_input_fields(record) | links


def link_to_file(
    linker_source: LinkerSource,
    source: Source,
    output: PathLike | None,
    *,
    linker_output: PathLike | None = None,
    min_score: float = MIN_SCORE,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> LinkingSummary:
    """Write the linked records of `source` to `output`, and the linker to `linker_output`.

    The outputs and the records are checked before any training.
    """
    with ExitStack() as stack:
        stack.enter_context(deduplicate_warnings())
        for path in filter(None, (output, linker_output)):
            check_output_is_not_input(Path(path), [*source.list_files(), *linker_source.paths])
            stack.enter_context(protect_output(path, "link", overwrite))
        if linker_output:
            check_replaceable(linker_output, "linker")
        if output and Path(output).suffix.lower() not in JSON_SUFFIXES:
            get_table_writer(Path(output))
        source = source.spool_streams(stack.enter_context(create_temporary_directory()), stack)
        source = _prefer_text_column(source)
        columns, record_count = _collect_columns(source)
        linker = linker_source.build_linker(next(iter(list_columns(source.column)), None), progress)
        if linker_output:
            linker.save(linker_output)
        coded_count = 0

        def generate_results() -> Iterator[tuple[Document, Linking]]:
            nonlocal coded_count
            for number, (record, linking) in enumerate(link_records(linker, source, min_score), 1):
                coded_count += bool(linking.codes)
                progress("Linking", number, record_count)
                yield record, linking

        if output:
            _write_results(generate_results(), columns, Path(output))
    return LinkingSummary(record_count, coded_count)


def _prefer_text_column(source: Source) -> Source:
    """Select the column named `text` if the default is ambiguous, as it is beside coded terms."""
    try:
        next(iter(source), None)
    except KgnerError:
        if not source.column:
            with suppress(KgnerError):
                named = replace(source, column="text")
                next(iter(named), None)
                return named
        raise
    return source


def _get_input_fields(record: Document) -> dict[str, Any]:
    """Return the id, text and columns of `record`. A column with a reserved name gets a prefix."""
    own = {"id": record.id, "column": record.column, "text": record.text}
    fields = {name: value for name, value in own.items() if value is not None}
    for name, value in record.columns.items():
        while name in fields or name in _RESULT_COLUMNS:
            name = INPUT_PREFIX + name
        fields[name] = value
    return fields


def _collect_columns(source: Source) -> tuple[list[Column], int]:
    """Return the input's table columns and its number of records."""
    columns: dict[str, Column] = {}
    record_count = 0
    for record in source:
        record_count += 1
        for name, value in _get_input_fields(record).items():
            if name not in columns:
                columns[name] = Column(name, width=36 if name == "text" else 16)
            columns[name].add_value(value)
    return list(columns.values()), record_count


def _write_results(
    results: Iterator[tuple[Document, Linking]], columns: list[Column], output: Path
) -> None:
    """Write JSON records, or a table with one row for each record."""
    if (suffix := output.suffix.lower()) in JSON_SUFFIXES:
        records = (to_json_record(*result) for result in results)
        write_json_records(records, output, array=suffix == ".json")
        return

    def build_row(record: Document, linking: Linking) -> list[Any]:
        fields = _get_input_fields(record)
        cells = [TARGET_SEPARATOR.join(str(link[i]) for link in linking.codes) for i in range(3)]
        return [*(fields.get(c.name) for c in columns), *cells, format_links(linking.candidates)]

    result_columns = [Column(name, {str}, width=width) for name, width in _RESULT_COLUMNS.items()]
    with write_file_atomically(output) as temporary_path:
        rows = (build_row(*result) for result in results)
        get_table_writer(output)(temporary_path, columns + result_columns, rows)
