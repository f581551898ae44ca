"""The size limit of Excel and Word files, which are zip archives."""

import zipfile
from pathlib import Path

from kgner.errors import KgnerError


def check_unpacked_size(path: Path, parts: list[zipfile.ZipInfo], limit: int, advice: str) -> None:
    """Raise if the declared size of `parts` exceeds `limit` bytes. Nothing is unpacked."""
    size = sum(part.file_size for part in parts)
    if size > limit:
        raise KgnerError(
            f"{path} unpacks to {size // 10**6:,} MB, and the limit is {limit // 10**6:,} MB. "
            + advice
        )
