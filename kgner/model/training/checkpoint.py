"""The state of an unfinished run, and the check that a resumed run is the same one."""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import write_file_atomically
from kgner.model.config import Config
from kgner.model.knowledge.bundle import Knowledge
from kgner.model.training import distributed


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run_hash: str

    def write(self, state: dict) -> None:
        with (
            write_file_atomically(self.path) as temporary_path,
            temporary_path.open("wb") as stream,
        ):
            torch.save({"run": self.run_hash, **state}, stream)

    def read(self) -> dict | None:
        if not self.path.exists():
            return None
        advice = f"Delete {self.path.parent} to start again."
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise KgnerError(f"The checkpoint {self.path} is damaged. {advice}") from error
        if state["run"] != self.run_hash:
            raise KgnerError(
                f"The checkpoint {self.path} is of a run with other data, knowledge or settings. "
                f"Repeat that run's command to resume it. {advice}"
            )
        return state


def hash_training_run(
    config: Config, weights_key: str, knowledge: Knowledge, *corpora: Sequence[Document]
) -> str:
    """Hash every input that determines the result of training."""
    settings = config.model_dump(), weights_key, distributed.get_world_size(), knowledge.terms
    digest = hashlib.sha256(ascii(settings).encode())
    for source in knowledge.featurizers.values():
        for table in source.tables.values():
            digest.update(table.tobytes())
    for corpus in corpora:
        digest.update(ascii([(d.text, [e.span for e in d.entities]) for d in corpus]).encode())
    return digest.hexdigest()
