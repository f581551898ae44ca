"""Which command wrote an output, and whether the output has been modified since.

A directory with a manifest stores this itself. Any other output has a record in the cache, which
contains only the command and digests: no file name and no text.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgner.files.manifest import (
    COMMAND_BY_KIND,
    MANIFEST,
    compute_checksum,
    find_mismatch,
    list_files,
    parse_manifest,
)
from kgner.files.paths import get_cache_directory, list_entries


@dataclass
class OutputClaim:
    """The state of an output that a running command has locked."""

    signature: list[tuple[int, int, int]]
    is_written: bool = False


# The outputs inside a `protect_output` block of this process, by resolved path.
active_claims: dict[Path, OutputClaim] = {}


def compute_signature(path: Path) -> list[tuple[int, int, int]]:
    """Return the inode, size and modification time of each file that writing `path` replaces."""
    statuses = [file.stat() for file in _list_output_files(path) if file.is_file()]
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]


def find_conflict(path: Path, command: str) -> str | None:
    """Return the reason why `command` must not replace `path`, or None if it may."""
    if not (list_entries(path) if path.is_dir() else path.exists() and path.stat().st_size):
        return None
    manifest = parse_manifest(path)
    record = manifest or _read_record(path)
    writer = record.get("command") or (_infer_command(manifest) if manifest else None)
    if writer is None:
        return f"exists, and there is no record that `kgner {command}` wrote it"
    if writer != command:
        return f"was written by `kgner {writer}`"
    if find_mismatch(path, manifest) if manifest else record["sha256"] != _compute_digests(path):
        return f"has changed since `kgner {command}` wrote it"
    return None


def write_record(path: Path, command: str) -> None:
    """Record in the cache that `command` wrote `path`. Do nothing if the cache is read-only."""
    with suppress(OSError):
        record_path = _get_record_path(path)
        record_path.parent.mkdir(mode=0o700, exist_ok=True)
        record = {"command": command, "sha256": _compute_digests(path)}
        record_path.write_text(json.dumps(record), encoding="ascii")


def list_written_entries(directory: Path) -> set[str]:
    """Return the names of the children of `directory` that kgner wrote."""
    names = {entry.name for entry in list_entries(directory)}
    if manifest := parse_manifest(directory):
        return names & {MANIFEST, *(name.partition("/")[0] for name in manifest["files"])}
    digests = _read_record(directory).get("sha256", {})
    return {name for name in names if _hash_path(directory / name) in digests}


def _infer_command(manifest: dict[str, Any]) -> str | None:
    """Return the command for a manifest from kgner 0.1, which stored no command or checksums."""
    if "sha256" in manifest:
        return None
    metadata = manifest.get("record", {})
    if "export" in metadata:
        return "export"
    if "taught" in metadata:  # Either `distill` or `train --unlabelled`.
        return None
    return COMMAND_BY_KIND.get(manifest["kind"])


def _list_output_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if manifest := parse_manifest(path):
        return [path / name for name in (MANIFEST, *manifest["files"])]
    entries = sorted(list_entries(path))
    return [
        file
        for entry in entries
        for file in (list_files(entry).values() if entry.is_dir() else [entry])
    ]


def _compute_digests(path: Path) -> dict[str, str]:
    files = filter(Path.is_file, _list_output_files(path))
    return {_hash_path(file): compute_checksum(file) for file in files}


def _read_record(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        match json.loads(_get_record_path(path).read_bytes()):
            case {"command": str(), "sha256": dict()} as record:
                return record
    return {}


def _get_record_path(path: Path) -> Path:
    return get_cache_directory() / "outputs-1" / _hash_path(path)


def _hash_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()
