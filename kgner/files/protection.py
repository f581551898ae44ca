"""The guard that keeps a command from replacing an output that it did not write."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kgner.errors import KgnerError
from kgner.files.atomic import write_file_atomically
from kgner.files.manifest import MANIFEST, parse_manifest, serialize_manifest
from kgner.files.paths import PathLike, get_working_path, hold_lock
from kgner.files.provenance import (
    OutputClaim,
    active_claims,
    compute_signature,
    find_conflict,
    write_record,
)

_EQUIVALENT_COMMANDS = {"match": "predict"}


@contextmanager
def protect_output(path: PathLike, command: str, overwrite: bool = False) -> Iterator[None]:
    """Lock the file or directory `path` while `command` writes it, then record what it wrote.

    Raise KgnerError if another command holds the lock, or, unless `overwrite` is set, if `path`
    has content that `command` did not write or that has changed since.
    """
    output = Path(path).resolve()
    command = _EQUIVALENT_COMMANDS.get(command, command)
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_lock(get_working_path(output, "lock")))
        except TimeoutError:
            raise KgnerError(f"Another run is writing {path}. Wait, or use another -o.") from None
        except OSError as error:
            raise KgnerError(f"Cannot write {path}: {error.strerror}.") from error
        if not overwrite and (conflict := find_conflict(output, command)):
            raise KgnerError(
                f"{path} {conflict}. Use another -o, or add --overwrite to replace it."
            )
        claim = active_claims[output] = OutputClaim(compute_signature(output))
        try:
            yield
            claim.is_written |= compute_signature(output) != claim.signature
        finally:
            del active_claims[output]
            if claim.is_written:
                _record_command(output, command)


def _record_command(output: Path, command: str) -> None:
    if manifest := parse_manifest(output):
        with write_file_atomically(output / MANIFEST) as temporary_path:
            temporary_path.write_bytes(serialize_manifest(manifest | {"command": command}))
    else:
        write_record(output, command)
