"""A study's directory: shareable reports and run outcomes, and a private subdirectory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kgner.errors import KgnerError
from kgner.experiments.job import Outcome
from kgner.files import (
    MANIFEST,
    PathLike,
    check_replaceable,
    read_manifest,
    write_directory_atomically,
    write_file_atomically,
    write_manifest,
)

KIND, FORMAT = "study", 1
PRIVATE = "private"


class StudyDirectory:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.private = self.path / PRIVATE
        check_replaceable(path, KIND)
        if (self.path / MANIFEST).exists():
            read_manifest(path, KIND, FORMAT)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory if necessary, and hold an exclusive lock on it."""
        if not (self.path / MANIFEST).exists():
            with write_directory_atomically(self.path, KIND) as temporary_path:
                write_manifest(temporary_path, KIND, FORMAT)
        self.private.mkdir(mode=0o700, exist_ok=True)
        with suppress(OSError):  # A copy of the directory may have lost its mode.
            self.private.chmod(0o700)
        try:
            file_lock = FileLock(self.private / "lock").acquire(timeout=0)
        except Timeout:
            raise KgnerError(
                f"Another study is running in {self.path}. Wait for it, or use another -o."
            ) from None
        with file_lock:
            self.write_file(f"{PRIVATE}/.gitignore", "*\n")
            yield

    def load_outcome(self, key: str) -> Outcome | None:
        """Return the stored outcome of run `key`, or None if it is missing or damaged."""
        try:
            stored = json.loads((self.path / "runs" / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        is_complete = isinstance(stored, dict) and stored.keys() >= Outcome.__required_keys__
        return stored if is_complete else None

    def save_outcome(self, key: str, outcome: Outcome) -> None:
        self.write_file(f"runs/{key}.json", json.dumps(outcome))

    def write_file(self, name: str, content: str | bytes) -> None:
        if isinstance(content, str):
            content = content.encode("utf-8", "backslashreplace")
        with write_file_atomically(self.path / name) as temporary_path:
            temporary_path.write_bytes(content)
