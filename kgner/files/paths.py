"""The locations of the cache, and of the hidden working files that belong to an output."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from kgner.errors import KgnerError

PathLike = str | os.PathLike[str]

# Leaves space for a suffix within the file name limit of 255 bytes.
MAX_NAME_BYTES = 200


def get_cache_directory() -> Path:
    """Return the cache directory, which may be read-only. KGNER_CACHE overrides the default."""
    directory = Path(os.environ.get("KGNER_CACHE") or platformdirs.user_cache_dir("kgner"))
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    return directory


def check_output_is_not_input(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise KgnerError if `output` is one of `inputs`, or a directory that contains one."""
    target = Path(output).resolve()
    for source in map(Path, inputs):
        if source.resolve().is_relative_to(target):
            raise KgnerError(f"Writing {output} would replace the input {source}. Use another -o.")


def get_working_path(output: PathLike, suffix: str) -> Path:
    """Return the hidden path `.NAME.suffix` on the file system of `output`.

    It is a sibling of `output`, or a child if that is a mount point or has a read-only parent.
    """
    output = Path(output).resolve()
    is_child = output.is_dir() and (
        os.path.ismount(output) or not os.access(output.parent, os.W_OK)
    )
    return (output if is_child else output.parent) / f"{_get_working_prefix(output)}{suffix}"


def list_entries(directory: Path) -> list[Path]:
    """Return the children of `directory`, excluding its own working paths."""
    prefix = _get_working_prefix(directory.resolve())
    return [entry for entry in directory.iterdir() if not entry.name.startswith(prefix)]


@contextmanager
def hold_lock(path: Path, timeout: float = 0) -> Iterator[None]:
    """Lock the file `path`, and delete it on exit. Raise TimeoutError after `timeout` seconds."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path, timeout=timeout):
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows, releasing the lock deletes the file.
                path.unlink()


def _get_working_prefix(output: Path) -> str:
    name = output.name
    while len(os.fsencode(name)) > MAX_NAME_BYTES:
        name = name[:-1]
    return f".{name}."
