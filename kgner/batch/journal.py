"""The records tagged so far, kept beside the output until it is complete."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import MANIFEST, PathLike, get_working_path
from kgner.io.jsonl import from_record, to_json_line

JOURNAL_VERSION = 2


class Journal:
    """Append-only JSON Lines. Each complete line is a tagged record."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / "records.jsonl"
        # For other temporary files with patient text. It is not kept for a later run.
        self.temporary_directory = directory / "scratch"

    def start_or_resume(self, fingerprint: dict[str, Any], restart: bool) -> tuple[int, int]:
        """Resume the job with this `fingerprint`, or start it. Return record and entity counts."""
        if self.has_records() and not restart:
            previous = self._read_fingerprint()
            if changed := [key for key in fingerprint if fingerprint[key] != previous.get(key)]:
                raise KgnerError(
                    f"{self.directory} holds an unfinished run that differs from this one in its "
                    f"{' and '.join(changed)}. Repeat that command to finish it, or add "
                    "--restart to discard it."
                )
            return self._truncate_incomplete_lines()
        self.path.unlink(missing_ok=True)
        manifest = {"kind": "unfinished tagging", "format": JOURNAL_VERSION, "job": fingerprint}
        (self.directory / MANIFEST).write_text(json.dumps(manifest), encoding="ascii")
        self.path.touch(0o600)
        return 0, 0

    def has_records(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def extend(self, documents: Iterable[Document]) -> None:
        with self.path.open("ab", buffering=8192) as file:  # A kill loses the buffer.
            file.writelines(map(to_json_line, documents))
            file.flush()
            os.fsync(file.fileno())

    def __iter__(self) -> Iterator[Document]:
        with self.path.open("rb") as file:
            yield from map(from_record, map(json.loads, file))

    def _read_fingerprint(self) -> dict[str, Any]:
        try:
            return json.loads((self.directory / MANIFEST).read_bytes())["job"]
        except (OSError, ValueError, LookupError):
            return {}

    def _truncate_incomplete_lines(self) -> tuple[int, int]:
        """Truncate at the first line that a kill, a full disk or a power failure corrupted."""
        record_count = entity_count = size = 0
        with self.path.open("r+b") as file:
            for line in file:
                try:
                    entities = json.loads(line)["entities"]
                except (ValueError, LookupError, TypeError):
                    break
                if not line.endswith(b"\n"):
                    break
                record_count += 1
                entity_count += len(entities)
                size += len(line)
            file.truncate(size)
        return record_count, entity_count


@contextmanager
def open_journal(output: PathLike) -> Iterator[Journal]:
    """Yield the journal of `output`, which the caller has locked. A failure keeps its records."""
    journal = Journal(get_working_path(output, "partial"))
    journal.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        shutil.rmtree(journal.temporary_directory, ignore_errors=True)
        journal.temporary_directory.mkdir()
        yield journal
        journal.path.unlink(missing_ok=True)
    finally:
        shutil.rmtree(journal.temporary_directory, ignore_errors=True)
        if not journal.has_records():
            shutil.rmtree(journal.directory, ignore_errors=True)
