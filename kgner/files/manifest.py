"""The manifest that records a directory's kind, format version and file checksums."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kgner.errors import KgnerError
from kgner.files.paths import PathLike

MANIFEST = "kgner.json"
COMMAND_BY_KIND = {
    "model": "train",
    "graph": "build-graph",
    "vectors": "embed",
    "study": "experiment",
}
# The manifest omits itself and the transient entries of a running job.
_UNLISTED_ENTRIES = {MANIFEST, "lock", "scratch"}


def compute_checksum(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_files(directory: Path) -> dict[str, Path]:
    """Return the files under `directory`, recursively, keyed by relative POSIX path."""
    files = filter(Path.is_file, sorted(directory.rglob("*")))
    return {file.relative_to(directory).as_posix(): file for file in files}


def write_manifest(directory: Path, kind: str, version: int, **fields: Any) -> None:
    """Record `kind`, `version`, `fields` and each file's size and checksum in `directory`."""
    files = {
        name: file
        for name, file in list_files(directory).items()
        if name.partition("/")[0] not in _UNLISTED_ENTRIES
    }
    manifest = {
        "kind": kind,
        "format": version,
        **fields,
        "files": {name: file.stat().st_size for name, file in files.items()},
        "sha256": {name: compute_checksum(file) for name, file in files.items()},
    }
    (directory / MANIFEST).write_bytes(serialize_manifest(manifest))


def serialize_manifest(manifest: dict[str, Any]) -> bytes:
    """Return `manifest` as indented UTF-8 JSON."""
    text = json.dumps(manifest, ensure_ascii=False, indent=2) + "\n"
    return text.encode("utf-8", "backslashreplace")


def read_manifest(
    directory: PathLike, kind: str, version: int, editable: Iterable[str] = ()
) -> dict[str, Any]:
    """Return the manifest of `directory`, after verifying its kind, version and files.

    Users may change the `editable` files, so those are not verified.
    """
    directory = Path(directory)
    command = COMMAND_BY_KIND.get(kind)
    advice = f" Give the directory that `kgner {command} -o` wrote." if command else ""
    if not directory.is_dir():
        raise KgnerError(f"There is no {kind} directory at {directory}.{advice}")
    if not (directory / MANIFEST).is_file():
        raise KgnerError(
            f"{directory} is not a kgner {kind} directory: it has no {MANIFEST}.{advice}"
        )
    manifest = parse_manifest(directory)
    if not manifest:
        raise KgnerError(
            f"{directory / MANIFEST} is truncated or damaged. Copy the directory again."
        )
    if manifest["kind"] != kind:
        raise KgnerError(
            f"{directory} is a {manifest['kind']} directory, not a {kind} directory.{advice}"
        )
    if manifest["format"] > version:
        raise KgnerError(
            f"{directory} was written by a newer kgner ({kind} format {manifest['format']}; "
            f"this one reads up to {version}). Install a newer kgner."
        )
    if mismatch := find_mismatch(directory, manifest, editable):
        raise KgnerError(f"{mismatch}. Copy the directory again.")
    return manifest


def find_mismatch(
    directory: Path, manifest: dict[str, Any], editable: Iterable[str] = ()
) -> str | None:
    """Describe the first file whose size or checksum differs from `manifest`, or return None."""
    for name in sorted(manifest["files"].keys() - set(editable)):
        file, expected_size = directory / name, manifest["files"][name]
        size = file.stat().st_size if file.is_file() else 0
        if size != expected_size:
            return f"{file} is truncated or damaged: it has {size} bytes, not {expected_size}"
        expected_checksum = manifest.get("sha256", {}).get(name)
        if size and expected_checksum and compute_checksum(file) != expected_checksum:
            return (
                f"{file} is damaged or comes from another run: "
                f"its SHA-256 checksum differs from the one in {MANIFEST}"
            )
    return None


def parse_manifest(directory: Path) -> dict[str, Any]:
    """Return the unverified manifest of `directory`, or {} if it is missing or malformed."""
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    match manifest:
        case {"kind": str(), "format": int(), "files": dict()}:
            return manifest if isinstance(manifest.get("sha256", {}), dict) else {}
    return {}
