"""Learning a vector for each node of the graph, with any PyKEEN model."""

import hashlib
import logging
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from graph_build import Triple, default_triples
from graph_build.table import DATA
from kgner.errors import KgnerError
from kgner.files import get_cache_directory
from kgner.knowledge.hyperparameters import Hyperparameters
from kgner.knowledge.indexed_triples import IndexedTriples
from kgner.knowledge.vectors import GraphVectors
from kgner.progress import ProgressCallback, ignore_progress

# One epoch in this many comes after link prediction, and also trains on the held-out triples.
FINAL_EPOCH_DIVISOR = 4

logger = logging.getLogger("kgner")


def embed(
    triples: Iterable[Triple],
    model: str = "transe",
    *,
    device: str = "cpu",
    progress: ProgressCallback = ignore_progress,
    **hyperparameters: Any,
) -> GraphVectors:
    """Train and evaluate the PyKEEN `model` on `triples`. The result is deterministic by seed.

    `hyperparameters` are fields of `Hyperparameters`, such as `dimensions`, `epochs` and `seed`.
    """
    triples = list(triples)
    if not triples:
        raise KgnerError("The graph has no triples. Make one with: kgner build-graph")
    settings = Hyperparameters(model, **hyperparameters)
    from kgner.devices import fork_rng, select_device
    from kgner.knowledge.metrics import evaluate_linear_probe, evaluate_link_prediction
    from kgner.knowledge.trainer import GraphEmbeddingTrainer

    graph = IndexedTriples(triples)
    random = np.random.default_rng(settings.seed)
    training, held_out = graph.split(random)
    evaluated_epoch = settings.epochs - settings.epochs // FINAL_EPOCH_DIVISOR
    total_epochs = max(settings.epochs, evaluated_epoch + 1)

    def report_epoch(epoch: int) -> None:
        progress("Embedding the graph", epoch, total_epochs)

    with fork_rng(select_device(device), settings.seed):
        trainer = GraphEmbeddingTrainer(
            graph, training, settings, total_epochs, device, report_epoch
        )
        report_epoch(0)
        trainer.train_epochs(training, evaluated_epoch)
        links = evaluate_link_prediction(graph, training, held_out, trainer.score_tails)
        trainer.train_epochs(graph.rows, total_epochs - evaluated_epoch)
        vectors, relation_table = trainer.get_node_vectors(), trainer.get_relation_vectors()
    if not np.isfinite(vectors).all():
        raise KgnerError(f"{trainer.name} diverged. Try a lower --learning-rate.")
    metrics = {
        **asdict(settings),
        "model": trainer.name,
        "dimensions": vectors.shape[1],
        "nodes": len(graph.labels),
        "triples": len(graph.triples),
        "losses": [round(loss, 5) for loss in trainer.losses],
        "held_out": {"epoch": evaluated_epoch, **links},
        "probe": evaluate_linear_probe(graph, vectors, random),
    }
    relation_vectors = (
        {} if relation_table is None else dict(zip(graph.relations, relation_table, strict=True))
    )
    return GraphVectors(graph.labels, vectors, graph.triples, metrics, relation_vectors)


def load_default_vectors(
    model: str = "transe", progress: ProgressCallback = ignore_progress
) -> GraphVectors:
    """Return the default graph's vectors for `model`, training and caching them on first use."""
    directory = get_default_vectors_directory(model)
    with ExitStack() as stack:
        with suppress(OSError):  # A read-only cache needs no lock.
            stack.enter_context(FileLock(directory.with_suffix(".lock")))
        try:
            return GraphVectors.load(directory)
        except (KgnerError, OSError):  # Missing or damaged.
            shutil.rmtree(directory, ignore_errors=True)
        vectors = embed(default_triples(), model, progress=progress)
        try:
            vectors.save(directory)
        except OSError as error:
            logger.warning(
                f"Cannot cache the graph vectors in {directory.parent}: {error.strerror}. "
                "Set KGNER_CACHE to a writable directory to train them only once."
            )
        return vectors


def get_default_vectors_directory(model: str = "transe") -> Path:
    """Return the cache directory for `model`, keyed by the shipped data and training code."""
    source_files = [
        Path(__file__),
        Path(__file__).with_name("trainer.py"),
        Path(__file__).with_name("hyperparameters.py"),
        DATA.with_name("triples.py"),
    ]
    digest = hashlib.sha256(model.lower().encode())
    for file in [*sorted(DATA.rglob("*.*")), *source_files]:
        digest.update(file.read_bytes())
    return get_cache_directory() / f"vectors-{digest.hexdigest()[:16]}"
