"""Continuing the model on the accepted notes in a thread, with a held-out comparison."""

import logging
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import protect_output
from kgner.model.tagger import KGEnhancedTagger
from kgner.serving.review.session import ReviewSession

# Every fifth accepted note is held out, so a note stays unseen in all later runs.
HOLDOUT_INTERVAL = 5

log = logging.getLogger("kgner")


class _CancelledError(Exception):
    """Raised from the progress callback to stop training."""


class Retrainer:
    """Runs one training job at a time. Each continues from `initial_model`."""

    def __init__(self, session: ReviewSession, initial_model: Path, output_directory: Path) -> None:
        self._session, self._initial_model = session, initial_model
        self._output_directory = output_directory
        self._lock, self._cancellation = Lock(), Event()
        self._thread: Thread | None = None
        self.status: dict[str, Any] = {"state": "idle"}

    def start_training(self) -> None:
        """Start a job on the notes that are accepted now, unless one is running."""
        with self._lock, self._session.lock:
            if self.status["state"] == "running":
                return
            documents = [note.document for note in self._session.store.accepted.values()]
            if len(documents) < HOLDOUT_INTERVAL:
                self.status = {"state": "too_few", "minimum": HOLDOUT_INTERVAL}
                return
            self._cancellation.clear()
            self.status = {"state": "running"}
            self._thread = Thread(target=self._run_job, args=(documents,), name="kgner-retrain")
            self._thread.start()

    def cancel_training(self) -> None:
        """Stop the running job at its next step, and wait for it."""
        self._cancellation.set()
        if self._thread:
            self._thread.join()

    def _run_job(self, documents: list[Document]) -> None:
        try:
            with protect_output(self._output_directory, "review"):
                status = self._train_and_compare(documents)
        except _CancelledError:
            status = {"state": "idle"}
        except (KgnerError, OSError, ImportError) as error:
            status = {"state": "failed", "detail": str(error)}
        except Exception as error:  # The message may quote patient text, so it is not logged.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("Training failed with %s:\n%s", type(error).__name__, frames)
            status = {"state": "failed", "detail": type(error).__name__}
        self.status = status

    def _train_and_compare(self, documents: list[Document]) -> dict[str, Any]:
        holdout = documents[HOLDOUT_INTERVAL - 1 :: HOLDOUT_INTERVAL]
        training = [x for number, x in enumerate(documents, 1) if number % HOLDOUT_INTERVAL]
        pipeline = self._session.pipeline
        tagger = KGEnhancedTagger.load(self._initial_model, pipeline.device)
        is_holdout_seen = tagger.estimate_training_overlap(holdout) > 0
        before = _compute_f1(tagger, holdout)
        tagger.fit(training, progress=self._report_progress)
        after = _compute_f1(tagger, holdout)
        tagger.save(self._output_directory)
        if is_adopted := after >= before:
            self._session.set_pipeline(replace(pipeline, model=self._output_directory).load())
        return {
            "state": "done",
            "training_count": len(training),
            "holdout_count": len(holdout),
            "entity_count": sum(len(document.entities) for document in holdout),
            "f1_before": before,
            "f1_after": after,
            "is_holdout_seen": is_holdout_seen,
            "is_adopted": is_adopted,
            "directory": str(self._output_directory),
        }

    def _report_progress(self, stage: str, done: int, total: int | None) -> None:
        if self._cancellation.is_set():
            raise _CancelledError
        self.status = {"state": "running", "stage": stage, "done": done, "total": total}


def _compute_f1(tagger: KGEnhancedTagger, documents: Sequence[Document]) -> float:
    return tagger.evaluate(documents).micro.f1
