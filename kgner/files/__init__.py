"""Atomic writes, directory manifests, and the protection of existing outputs."""

from kgner.files.atomic import (
    check_replaceable,
    create_temporary_directory,
    write_directory_atomically,
    write_file_atomically,
)
from kgner.files.manifest import MANIFEST, compute_checksum, read_manifest, write_manifest
from kgner.files.paths import (
    PathLike,
    check_output_is_not_input,
    get_cache_directory,
    get_working_path,
)
from kgner.files.protection import protect_output

__all__ = [
    "MANIFEST",
    "PathLike",
    "check_output_is_not_input",
    "check_replaceable",
    "compute_checksum",
    "create_temporary_directory",
    "get_cache_directory",
    "get_working_path",
    "protect_output",
    "read_manifest",
    "write_directory_atomically",
    "write_file_atomically",
    "write_manifest",
]
