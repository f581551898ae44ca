"""What a run's output depends on, so that a run resumes only with the same inputs."""

import hashlib
import os
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kgner import __version__
from kgner.batch.journal import JOURNAL_VERSION
from kgner.batch.source import Source
from kgner.files import PathLike, compute_checksum
from kgner.pipeline import Pipeline


def compute_fingerprint(pipeline: Pipeline, source: Source) -> dict[str, Any]:
    """Return JSON values that identify the job by content. Error messages quote the keys."""
    lists = pipeline.dictionaries, pipeline.blocklists, pipeline.rules
    columns = [source.column] if isinstance(source.column, str) else list(source.column or ())
    if pipeline.model_directory:
        model = _hash_files(list_visible_files([pipeline.model_directory]))
    else:
        model = _hash_object(pipeline.model, pipeline.instance_id)
    return {
        "inputs": _hash_files(source.list_files(), *source.texts),
        "model": model,
        "term lists or rules": [_hash_files(map(Path, paths)) for paths in lists],
        "linker": _hash_files(list_visible_files(filter(None, [pipeline.linker]))),
        "components": _hash_object(pipeline.components, pipeline.instance_id),
        "options": [columns, source.format, source.encoding, pipeline.assertions, pipeline.explain],
        "version of kgner": [__version__, JOURNAL_VERSION],
    }


def list_visible_files(paths: Iterable[PathLike]) -> list[Path]:
    """Return the files among `paths` and directly in their directories, except hidden ones."""
    return [
        file
        for path in map(Path, paths)
        for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])
        if file.is_file()
    ]


def _hash_files(files: Iterable[Path], *texts: str) -> str:
    digest = hashlib.sha256(ascii(texts).encode())
    for path in files:
        digest.update(os.fsencode(path.name) + compute_checksum(path).encode())
    return digest.hexdigest()


def _hash_object(value: object, default: str) -> str:
    """Return the digest of the pickle of `value`, or `default` if it cannot be pickled."""
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except (pickle.PicklingError, AttributeError, TypeError):
        return default
