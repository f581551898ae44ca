"""Cleaning of input files into an output corpus and a file of outliers: what `kgner clean` runs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from kgner.deidentification.cleaning import Cleaner
from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import PathLike, check_output_is_not_input, protect_output, write_file_atomically
from kgner.io import read_corpus, write_corpus
from kgner.io.diagnostics import deduplicate_warnings
from kgner.io.formats import FORMATS
from kgner.io.names import TEXT_NAMES, get_text_column_names, list_columns
from kgner.io.reading import deduplicate_sources, list_source_files
from kgner.io.recognition import is_labelled
from kgner.io.records import read_records
from kgner.io.writing import get_output_format
from kgner.progress import ProgressCallback, ignore_progress


class CleaningSummary(NamedTuple):
    record_count: int  # Including the outliers.
    outlier_count: int
    outlier_path: Path | None  # None if it was not written.


def clean_files(
    cleaner: Cleaner,
    paths: Sequence[PathLike],
    output: PathLike,
    *,
    column: str | Sequence[str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    output_format: str | None = None,
    review_output: PathLike | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> CleaningSummary:
    """Write the cleaned records of `paths` to `output`, and the outliers to NAME.outliers.jsonl.

    `review_output` receives unmasked excerpts of the doubtful spans; only its owner can read it.
    Unless `overwrite` is set, an existing file is replaced only if it is unmodified earlier output.
    """
    inputs, resolved = list(map(Path, paths)), Path(output).resolve()
    outlier_path = resolved.with_name(f"{resolved.stem}.outliers.jsonl")
    sources = list(list_source_files(inputs))
    outputs = [Path(output), outlier_path, *([Path(review_output)] if review_output else [])]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise KgnerError(f"{review_output} is also an output of -o. Use another --review.")
    for path in outputs:
        check_output_is_not_input(path, sources)
        if parent := next((x for x in inputs if path.resolve().is_relative_to(x.resolve())), None):
            raise KgnerError(f"{path} is inside the input {parent}. Use another -o.")
    outliers: list[Document] = []
    record_count = 0

    def generate_inliers() -> Iterator[Document]:
        nonlocal record_count
        for document, reason in cleaner(_read_inputs(inputs, column, format, encoding)):
            record_count += 1
            progress("Cleaning", record_count, None)
            if reason:
                outliers.append(replace(document, columns=document.columns | {"outlier": reason}))
            else:
                yield document

    with (
        protect_output(output, "clean", overwrite),
        protect_output(outlier_path, "clean", overwrite),
        _collect_doubtful(cleaner, review_output, overwrite),
        deduplicate_warnings(),
    ):
        write_corpus(generate_inliers(), output, output_format)
        if not outliers and not outlier_path.exists():
            return CleaningSummary(record_count, 0, None)
        write_corpus(outliers, outlier_path)  # Even if empty: earlier outliers may be unmasked.
    return CleaningSummary(record_count, len(outliers), outlier_path)


@contextmanager
def _collect_doubtful(cleaner: Cleaner, output: PathLike | None, overwrite: bool) -> Iterator[None]:
    """Write the doubtful spans that `cleaner` reports in this context to `output`, mode 0600."""
    if output is None:
        yield
        return
    if not cleaner.masking:
        raise KgnerError("A review file needs masking. Leave out --no-mask.")
    get_output_format(output)  # Reject an unknown suffix before the run.
    excerpts: list[Document] = []
    previous_callback, cleaner.on_doubtful = cleaner.on_doubtful, excerpts.append
    try:
        with protect_output(output, "clean", overwrite):
            yield
            with write_file_atomically(output):
                pass  # Restrict an empty file first. Its replacement inherits the mode.
            Path(output).chmod(0o600)
            write_corpus(excerpts, output)
    finally:
        cleaner.on_doubtful = previous_callback


def _read_inputs(
    paths: list[Path], column: str | Sequence[str] | None, format: str | None, encoding: str | None
) -> Iterator[Document]:
    """Yield the documents of labelled files with their entities, and of other files without."""

    def has_labels(path: Path) -> bool:
        # A table may be of either kind.
        return is_labelled(path, encoding) if format in (None, "table") else format in FORMATS

    for labelled, group in groupby(deduplicate_sources(paths), has_labels):
        files = list(group)
        if labelled and get_text_column_names(column) <= TEXT_NAMES:
            yield from read_corpus(*files, format=format, encoding=encoding)
            continue
        if labelled:
            logging.getLogger("kgner").warning(
                f"The labels of {files[0]} are left out, as they are not on the column "
                f"{', '.join(list_columns(column))}."
            )
        yield from read_records(
            *files, column=column, format=format, encoding=encoding, by_line=False
        )
