"""One run of a pipeline from a source to an output."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kgner.batch.cluster import PipeFunction, connect_to_ray
from kgner.batch.fingerprint import compute_fingerprint, list_visible_files
from kgner.batch.journal import Journal, open_journal
from kgner.batch.source import Source
from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import (
    PathLike,
    check_output_is_not_input,
    create_temporary_directory,
    protect_output,
    write_file_atomically,
)
from kgner.io.diagnostics import Diagnostics, deduplicate_warnings
from kgner.io.table_writers import WRITERS, get_table_writer
from kgner.io.writing import get_output_format
from kgner.pipeline import Pipeline
from kgner.progress import ProgressCallback, ignore_progress
from kgner.views.html import PAGE_SUFFIXES, write_page

DocumentWriter = Callable[[Iterable[Document], Path], None]

log = logging.getLogger("kgner")


@dataclass
class Summary:
    """The output's record and entity counts, and how many records an earlier run had tagged."""

    records: int = 0
    entities: int = 0
    resumed: int = 0


def tag_records(
    pipeline: Pipeline,
    source: Source,
    ray: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Document]:
    """Yield each record of `source` tagged, lazily and in order. `ray` is a cluster's address."""
    with deduplicate_warnings(), ExitStack() as stack:
        source.list_files()  # A missing file is reported before the model loads.
        with _open_pipe(pipeline, ray) as pipe:
            if source.has_streams():
                directory = stack.enter_context(create_temporary_directory())
                source = source.spool_streams(directory, stack)
            documents = pipe(source)
            yield from _track_progress(documents, Summary(), None, progress)


def tag_to_file(
    pipeline: Pipeline,
    source: Source,
    output: PathLike,
    ray: str | None = None,
    restart: bool = False,
    progress: ProgressCallback = ignore_progress,
    overwrite: bool = False,
) -> Summary:
    """Write JSON Lines, a table or a page atomically. Repeating the call resumes it.

    `restart` discards an unfinished run. Without `overwrite`, an existing `output` is replaced
    only if tagging wrote it and it has not changed since.
    """
    write = _get_writer(Path(output))
    with deduplicate_warnings(), ExitStack() as stack:
        check_output_is_not_input(
            output, [*source.list_files(), *list_visible_files(pipeline.paths)]
        )
        with (
            protect_output(output, "predict", overwrite),
            open_journal(output) as journal,
            _open_pipe(pipeline, ray) as pipe,
        ):
            source = source.spool_streams(journal.temporary_directory, stack)
            # Reading is cheap beside tagging, so an invalid last record is reported first.
            total = _count_records(source, progress)
            done, entities = journal.start_or_resume(compute_fingerprint(pipeline, source), restart)
            if done:
                log.warning("Resuming after record %s of %s.", f"{done:,}", f"{total:,}")
            summary = Summary(done, entities, resumed=done)
            with _explain_resuming(output, journal):
                documents = pipe(islice(source, done, None))
                journal.extend(_track_progress(documents, summary, total, progress))
                if summary.records != total:
                    raise KgnerError("An input changed during the run. Run again with --restart.")
                result = journal.path
                if write:
                    progress("Writing", 0, 1)
                    result = journal.temporary_directory / f"result{Path(output).suffix}"
                    write(journal, result)
                    progress("Writing", 1, 1)
                _publish_file(result, output, journal)
    return summary


def _open_pipe(pipeline: Pipeline, ray: str | None) -> AbstractContextManager[PipeFunction]:
    return nullcontext(pipeline.load().pipe) if ray is None else connect_to_ray(pipeline, ray)


def _track_progress(
    documents: Iterable[Document], summary: Summary, total: int | None, progress: ProgressCallback
) -> Iterator[Document]:
    progress("Tagging", summary.records, total)
    for document in documents:
        yield document
        summary.records += 1
        summary.entities += len(document.entities)
        progress("Tagging", summary.records, total)


def _count_records(documents: Iterable[Document], progress: ProgressCallback) -> int:
    total = 0
    for total, _ in enumerate(documents, start=1):
        if total % 1000 == 0:
            progress("Reading", total, None)
    progress("Reading", total, total)
    return total


def _get_writer(output: Path) -> DocumentWriter | None:
    """Return the writer for `output`, or None for JSON Lines, which the journal already is."""
    suffix = output.suffix.lower()
    if output.exists() and not output.is_file():
        raise KgnerError(f"{output} is not a file. Give a file's name, or omit -o.")
    if suffix in PAGE_SUFFIXES:
        return write_page
    try:
        format = get_output_format(output, "kgner" if suffix in ("", ".txt") else None)
    except KgnerError:
        format = None
    # The other labelled formats would drop the scores and assertions.
    if not (format and (write := format.write) and "assertion" in format.stored_fields):
        raise KgnerError(
            f"Cannot write {suffix}. Use .jsonl, {', '.join(WRITERS)} or .html; "
            "kgner convert turns .jsonl into other labelled formats."
        )
    if format.name == "kgner":
        return None
    get_table_writer(output)  # A missing optional package is reported before any tagging.
    return lambda documents, path: write(documents, path, Diagnostics())


def _publish_file(result: Path, output: PathLike, journal: Journal) -> None:
    """Replace `output` with the content of `result`, which stays intact if that fails."""
    with result.open("r+b") as file:
        os.fsync(file.fileno())
    temporary_path = None
    try:
        with write_file_atomically(output) as temporary_path:
            try:
                result.chmod(0o600)
                os.link(result, link := journal.temporary_directory / "link")
                link.replace(temporary_path)
            except OSError:  # FAT and some network file systems have no hard links.
                shutil.copyfile(result, temporary_path)
    except KgnerError as error:
        if temporary_path and isinstance(error.__cause__, OSError):
            temporary_path.unlink()
            raise error.__cause__ from None
        raise


@contextmanager
def _explain_resuming(output: PathLike, journal: Journal) -> Iterator[None]:
    advice = f"The tagged records are kept in {journal.directory}: run the same command to resume."
    try:
        yield
    except OSError as error:
        raise KgnerError(f"{output} is unfinished: {error.strerror or error}. {advice}") from error
    except KeyboardInterrupt:
        log.warning("Stopped. %s", advice)
        raise
