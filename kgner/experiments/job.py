"""Training one model and tagging its test texts. Its input and output are plain JSON."""

import logging
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from logging.handlers import BufferingHandler
from typing import Any, NotRequired, TypedDict

from kgner.document import Document, Entity, Span, Term
from kgner.errors import KgnerError
from kgner.knowledge.vectors import GraphVectors
from kgner.model.config import parse_config
from kgner.registry import import_plugin


class Job(TypedDict):
    config: dict[str, Any]
    train: list[tuple[str, list[Span]]]
    texts: list[str]
    vectors: str | None
    knowledge_hash: str | None
    lexicon: list[Term]
    states: str | None
    plugins: NotRequired[list[str]]  # The modules that register the config's parts.


class Outcome(TypedDict):
    """A finished run. It holds offsets, types and scores, and no text."""

    predictions: list[list[tuple[int, int, str, float | None]]]
    loss: list[float]
    warnings: list[str]
    seconds: float
    parameter_count: NotRequired[int]  # Of a neural model.


class Failure(TypedDict):
    """`reason` can be shared. `details` may quote text."""

    reason: str
    details: str


# Receives {"done": fraction} events, and finally {"outcome": Outcome} or {"failure": Failure}.
Listener = Callable[[dict[str, Any]], None]


def run_job(job: Job, device: str, listener: Listener) -> None:
    try:
        event: dict[str, Any] = {"outcome": _train_and_tag(job, device, listener)}
    except Exception as error:
        event = {"failure": describe_failure(error)}
    listener(event)


def describe_failure(error: Exception) -> Failure:
    reason = str(error) if isinstance(error, KgnerError) else type(error).__name__
    return {"reason": reason, "details": "".join(traceback.format_exception(error))}


def _train_and_tag(job: Job, device: str, listener: Listener) -> Outcome:
    from kgner.model.tagger import KGEnhancedTagger

    def report_progress(stage: str, done: int, total: int | None) -> None:
        if stage == "Training" and total:
            listener({"done": done / total})

    start_time = time.perf_counter()
    documents = [
        Document(text, [Entity(start, end, label, text[start:end]) for start, end, label in spans])
        for text, spans in job["train"]
    ]
    for plugin in set(job.get("plugins", ())) - sys.modules.keys():
        import_plugin(plugin)
    config = parse_config(job["config"])
    tagger = KGEnhancedTagger(
        config=config,
        vectors=_load_vectors(job["vectors"], job["knowledge_hash"]) if job["vectors"] else None,
        lexicon=[Term(*row) for row in job["lexicon"] if config.reads_terms],
        device=device,
    )
    with _capture_warnings() as warnings:
        tagger.fit(documents, progress=report_progress, state_cache=job["states"])
        predictions = [
            [(*e.span, e.score) for e in entities] for entities in tagger.predict_many(job["texts"])
        ]
    outcome: Outcome = {
        "predictions": predictions,
        "loss": [epoch["loss"] for epoch in tagger.history],
        "warnings": warnings,
        "seconds": round(time.perf_counter() - start_time, 2),
    }
    if backend := getattr(tagger.model.predictor, "backend", None):
        outcome["parameter_count"] = sum(p.numel() for p in backend.network.parameters())
    return outcome


@lru_cache(maxsize=1)
def _load_vectors(directory: str, knowledge_hash: str) -> GraphVectors:
    """Load `directory` once per worker, and again if `knowledge_hash` changes."""
    return GraphVectors.load(directory)


@contextmanager
def _capture_warnings() -> Iterator[list[str]]:
    """Collect kgner's warnings, so that the report can deduplicate them across runs."""
    log, handler = logging.getLogger("kgner"), BufferingHandler(capacity=10_000)
    handler.setLevel(logging.WARNING)
    original, messages = (log.handlers, log.propagate), list[str]()
    log.handlers, log.propagate = [handler], False
    try:
        yield messages
    finally:
        log.handlers, log.propagate = original
    messages += [record.getMessage() for record in handler.buffer]
