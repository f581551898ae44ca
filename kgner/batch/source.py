"""The input of a tagging run: texts, files, directories and standard input."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from kgner.document import Document
from kgner.files import PathLike

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Source:
    """An iterable of records. It is repeatable after `spool_streams`."""

    paths: Sequence[PathLike] = ()
    column: str | Sequence[str] | None = None
    format: str | None = None
    texts: Sequence[str] = ()
    encoding: str | None = None

    def __iter__(self) -> Iterator[Document]:
        yield from map(Document, self.texts)
        if self.paths:
            from kgner.io.records import read_records

            yield from read_records(
                *self.paths, column=self.column, format=self.format, encoding=self.encoding
            )

    def list_files(self) -> list[Path]:
        """Return the files to read, with directories expanded and streams omitted."""
        from kgner.io.records import list_files

        return [
            file for path in self.paths if not _is_stream(path) for file in list_files(Path(path))
        ]

    def spool_streams(self, directory: Path, stack: ExitStack | None = None) -> "Source":
        """Return a source whose streams are copied to `directory`, because readers seek.

        With `stack`, Linux keeps each copy as an unlinked file until `stack` closes.
        """
        paths = [
            _copy_stream(path, directory / str(number), stack) if _is_stream(path) else path
            for number, path in enumerate(self.paths)
        ]
        return replace(self, paths=paths)

    def has_streams(self) -> bool:
        return any(map(_is_stream, self.paths))


def _is_stream(path: PathLike) -> bool:
    path = Path(path)
    return (
        str(path) == STANDARD_INPUT or path.is_fifo() or path.is_char_device() or path.is_socket()
    )


def _copy_stream(stream: PathLike, directory: Path, stack: ExitStack | None) -> Path:
    from kgner.io.records import STREAM_FILENAME

    directory.mkdir(0o700, parents=True, exist_ok=True)
    copy = directory / STREAM_FILENAME
    copy.touch(0o600)
    if stack and Path("/proc/self/fd").is_dir():
        descriptor = stack.enter_context(copy.open("rb")).fileno()
        copy.unlink()
        copy.symlink_to(f"/proc/self/fd/{descriptor}")
    with copy.open("wb") as file:
        if str(stream) == STANDARD_INPUT:
            shutil.copyfileobj(sys.stdin.buffer, file)
        else:
            with Path(stream).open("rb") as pipe:
                shutil.copyfileobj(pipe, file)
    return copy
