"""Writing a file or a directory through a private temporary path."""

import glob
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kgner.errors import KgnerError
from kgner.files.manifest import MANIFEST, parse_manifest
from kgner.files.paths import PathLike, get_working_path, hold_lock, list_entries
from kgner.files.provenance import active_claims, compute_signature, list_written_entries


@contextmanager
def write_file_atomically(path: PathLike) -> Iterator[Path]:
    """Yield an empty temporary file with mode 0600, which replaces `path` on success."""
    path = Path(path).resolve()
    if path.exists() and not path.is_file():
        file_type = "a directory" if path.is_dir() else "not a regular file"
        raise KgnerError(f"{path} is {file_type}. Give the name of a file.")
    with _reserve_temporary_path(path, path.suffix) as temporary_path:
        default_mode = _create_private(temporary_path, Path.touch)
        yield temporary_path
    with _commit_output(path, temporary_path, "file"):
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else default_mode
        temporary_path.replace(path)
        _set_mode(path, mode)


@contextmanager
def write_directory_atomically(path: PathLike, kind: str) -> Iterator[Path]:
    """Yield an empty temporary directory with mode 0700, whose content moves to `path` on success.

    An existing directory keeps its inode, its mode and the entries that the user added.
    """
    path = Path(path).resolve()
    check_replaceable(path, kind)
    with _reserve_temporary_path(path) as temporary_path:
        default_mode = _create_private(temporary_path, Path.mkdir)
        yield temporary_path
    with _commit_output(path, temporary_path, kind):
        if path.exists():
            _replace_entries(path, temporary_path)
        else:
            temporary_path.rename(path)
            _set_mode(path, default_mode)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a directory with mode 0700, which is deleted on exit, or by the next call if killed."""
    with _reserve_temporary_path(Path(tempfile.gettempdir(), "kgner")) as directory:
        directory.mkdir(mode=0o700)
        yield directory
        _delete_path(directory)


def check_replaceable(path: PathLike, kind: str) -> None:
    """Raise KgnerError unless `path` is absent, empty, of this `kind` or under `protect_output`."""
    path = Path(path)
    if path.is_dir():
        is_accepted = path.resolve() in active_claims or parse_manifest(path).get("kind") == kind
        if is_accepted or not list_entries(path):
            return
    if path.exists():
        raise KgnerError(f"{path} exists and is not a kgner {kind} directory. Choose another name.")


@contextmanager
def _reserve_temporary_path(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a unique path, deleted on error, after deleting those that killed processes left.

    A lock file marks a temporary path as incomplete, so complete output is never deleted. A
    writer's auxiliary paths are deleted too if their names start with the temporary path's name.
    """
    prefix = get_working_path(path, "tmp-")
    for lock_path in prefix.parent.glob(f"{glob.escape(prefix.name)}*.lock"):
        with suppress(OSError), hold_lock(lock_path):
            stale_paths = prefix.parent.glob(f"{glob.escape(lock_path.stem)}*")
            for stale_path in set(stale_paths) - {lock_path}:
                _delete_path(stale_path)
    temporary_path = Path(f"{prefix}{secrets.token_hex(4)}{suffix}")
    with hold_lock(Path(f"{temporary_path}.lock"), timeout=-1):
        try:
            yield temporary_path
        except BaseException:
            _delete_path(temporary_path)
            raise


@contextmanager
def _commit_output(path: Path, temporary_path: Path, kind: str) -> Iterator[None]:
    """Guard the final rename. On failure, keep `temporary_path` and name it in the error."""
    recovery = f"The new {kind} is whole in {temporary_path}."
    claim = active_claims.get(path)
    if claim and compute_signature(path) not in (claim.signature, []):
        raise KgnerError(f"{path} changed during this run, so it was not replaced. {recovery}")
    try:
        yield
    except OSError as error:
        raise KgnerError(f"Cannot replace {path}: {error.strerror}. {recovery}") from error
    if claim:
        claim.signature, claim.is_written = compute_signature(path), True


def _replace_entries(directory: Path, source: Path) -> None:
    """Swap the entries that kgner wrote in `directory` for those of `source`, or roll back.

    The manifest leaves first and arrives last, so a partly replaced directory never loads.
    """
    new_names = sorted((entry.name for entry in source.iterdir()), key=MANIFEST.__eq__)
    old_names = list_written_entries(directory)
    old_names.update(name for name in new_names if os.path.lexists(directory / name))
    backup = Path(f"{source}.previous")
    backup.mkdir(mode=0o700)
    moves = [(directory / name, backup / name) for name in sorted(old_names, key=MANIFEST.__ne__)]
    moves += [(source / name, directory / name) for name in new_names]
    completed_moves = []
    try:
        for origin, destination in moves:
            origin.rename(destination)
            completed_moves.append((origin, destination))
    except BaseException:
        for origin, destination in reversed(completed_moves):
            destination.rename(origin)
        backup.rmdir()
        raise
    _delete_path(backup)
    _delete_path(source)


def _create_private(path: Path, create: Callable[[Path], None]) -> int:
    """Create `path`, restrict it to its owner, and return the mode that it was created with."""
    create(path)
    default_mode = stat.S_IMODE(path.stat().st_mode)
    _set_mode(path, default_mode & ~0o077)
    return default_mode


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # FAT and some network file systems have no modes.
        path.chmod(mode)


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
