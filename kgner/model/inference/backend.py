"""The interface of the scoring step."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kgner.model.decoding.spans import SparseScores, threshold_scores
from kgner.model.inference.preprocessor import Batch


class InferenceBackend(ABC):
    """Runs a network. A window's scores must not depend on the other windows of its batch."""

    name: str
    threads: int  # The number of batches to process concurrently.
    # In positions. Input is split into smaller batches to use all threads, down to the minimum.
    min_batch_size: int
    max_batch_size: int

    @abstractmethod
    def __call__(self, batch: Batch) -> NDArray[np.float32]: ...

    def find_scores_above(self, batch: Batch, min_score: float) -> SparseScores:
        """Return a span head's scores that exceed `min_score`."""
        return threshold_scores(self(batch), min_score)

    @abstractmethod
    def save(self, directory: Path) -> None: ...
