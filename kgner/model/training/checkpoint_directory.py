"""The private directory from which an interrupted training run is resumed."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kgner.errors import KgnerError
from kgner.files import PathLike, get_working_path
from kgner.model.training import CHECKPOINT_FILE
from kgner.model.training.distributed import is_main_process

logger = logging.getLogger("kgner")


@contextmanager
def open_checkpoint_directory(output: PathLike, resume: bool = False) -> Iterator[Path]:
    """Yield the checkpoint directory, with mode 0700, of the run that writes the model `output`.

    The directory is deleted on exit, unless the block fails after writing a checkpoint. An
    existing checkpoint is an error unless `resume` is set.
    """
    directory = get_working_path(output, "unfinished")
    if _has_checkpoint(directory) and not resume:
        raise KgnerError(f"A run for {output} was stopped. Add --resume, or delete {directory}.")
    if resume and not _has_checkpoint(directory):
        logger.warning(
            f"No run for {output} reached a checkpoint, so training starts from the beginning."
        )
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    is_complete = False
    try:
        yield directory
        is_complete = True
    finally:
        if is_main_process() and (is_complete or not _has_checkpoint(directory)):
            shutil.rmtree(directory, ignore_errors=True)


def _has_checkpoint(directory: Path) -> bool:
    return any(directory.rglob(CHECKPOINT_FILE))
