"""The accepted notes and the drafts of a review, each in a kgner JSON Lines file."""

import codecs
import json
import os
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import get_working_path, write_file_atomically
from kgner.io.jsonl import from_record, to_json_line


class SavedNote(NamedTuple):
    document: Document
    line: bytes  # Kept, so that saving one note leaves every other line unchanged.


def compute_digest(content: str | bytes) -> str:
    """Return a short digest, which is a text's key or a line's revision across restarts."""
    data = content.encode("utf-8", "surrogatepass") if isinstance(content, str) else content
    return sha256(data).hexdigest()[:24]


class NoteStore:
    """Saved notes by key. A draft is `predicted`, and is kept in a hidden file beside `output`."""

    def __init__(self, output: Path) -> None:
        self.output, self._drafts_path = output, get_working_path(output, "drafts.jsonl")
        self.accepted = _read_notes(output, predicted=False)
        drafts = _read_notes(self._drafts_path, predicted=True)
        self.drafts = {key: note for key, note in drafts.items() if key not in self.accepted}

    def get_note(self, key: str) -> SavedNote | None:
        return self.accepted.get(key) or self.drafts.get(key)

    def get_revision(self, key: str) -> str:
        """Return the digest of the saved note `key`, or "" if it was never saved."""
        return compute_digest(note.line) if (note := self.get_note(key)) else ""

    def save_note(self, key: str, document: Document) -> None:
        """Write `document` to its file before removing it from the other, so no kill loses it."""
        note = SavedNote(document, to_json_line(document))
        files = [(self.output, self.accepted), (self._drafts_path, self.drafts)]
        (path, notes), (other_path, others) = files[::-1] if document.predicted else files
        _write_notes(path, notes | {key: note})
        notes[key] = note
        if key in others:
            _write_notes(other_path, {k: other for k, other in others.items() if k != key})
            del others[key]
        if not self.drafts:
            self._drafts_path.unlink(missing_ok=True)


def _read_notes(path: Path, predicted: bool) -> dict[str, SavedNote]:
    notes: dict[str, SavedNote] = {}
    for note in _parse_lines(path, predicted) if path.exists() else ():
        key = compute_digest(note.document.text)
        notes[f"{key}-{len(notes)}" if key in notes else key] = note
    return notes


def _parse_lines(path: Path, predicted: bool) -> Iterator[SavedNote]:
    for number, line in enumerate(path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not line.strip():
            continue
        try:
            document = from_record(json.loads(line))
            is_valid = isinstance(document.text, str) and all(
                0 <= entity.start < entity.end <= len(document.text)
                and entity.text in ("", document.text[entity.start : entity.end])
                and isinstance(entity.label, str)
                for entity in document.entities
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            is_valid = False
        if not is_valid or document.predicted != predicted:
            raise KgnerError(
                f"{path}, line {number}: this is not a record that review wrote, or can add to. "
                "To correct its records, pass the file as FILE, and use another -o."
            )
        yield SavedNote(document, line + b"\n")


def _write_notes(path: Path, notes: Mapping[str, SavedNote]) -> None:
    with write_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(note.line for note in notes.values())
        file.flush()
        os.fsync(file.fileno())
