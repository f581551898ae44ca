"""Distilling a trained model into a small one, with unlabelled text."""

import logging
import random
import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.model.config import load_config
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.inference.torch_backend import TorchBackend
from kgner.model.network.encoders import Transformer
from kgner.model.tagger import KGEnhancedTagger
from kgner.model.training.fit import TrainingRun
from kgner.model.training.pseudo_labelling import generate_pseudo_labels
from kgner.progress import ProgressCallback, ignore_progress

MAX_UNLABELLED_CHARACTERS = 2_000_000
MAX_COMPARED_RECORDS = 200

logger = logging.getLogger("kgner")


class ModelMeasurement(NamedTuple):
    f1: float
    characters_per_second: float


class DistillationComparison(NamedTuple):
    """Measurements against `reference`: test labels, teacher predictions or training labels."""

    reference: Literal["test", "teacher", "training"]
    teacher: ModelMeasurement
    student: ModelMeasurement


def distill(
    teacher: KGEnhancedTagger,
    labelled: Sequence[Document],
    unlabelled: Iterable[str],
    *,
    layers: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    progress: ProgressCallback = ignore_progress,
) -> KGEnhancedTagger:
    """Train a `lite` student, or one on the teacher's lowest `layers`, with the teacher's terms."""
    run = TrainingRun(load_config("lite"), device=device, progress=progress)
    if layers:
        teacher_encoder = _get_transformer(teacher)
        depth_fraction = min(layers / teacher_encoder.model.config.num_hidden_layers, 1)
        run.encoder = teacher_encoder.copy_lowest_layers(layers)
        run.config = teacher.config.replace(
            encoder_depth=teacher.config.encoder_depth * depth_fraction,
            trained_layers="all",
            encoder_learning_rate=2e-4,
            knowledge=[],
            fgm=0,
        )
    system = teacher.model.predictor
    if isinstance(system, NeuralPredictor) and system.preprocessor.knowledge.featurizers:
        run.knowledge = system.preprocessor.knowledge
        run.config = run.config.replace(knowledge=list(run.knowledge.featurizers))
    run.config = run.config.replace(epochs=epochs, seed=run.config.seed if seed is None else seed)
    pseudo_labelled = generate_pseudo_labels(system, unlabelled, labelled, progress)
    if not pseudo_labelled:
        logger.warning("With no unlabelled text, the student trains on the labelled records only.")
    return KGEnhancedTagger.from_model(run.fit(labelled, pseudo_labelled=pseudo_labelled))


def split_comparison_texts(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """Shuffle `texts`, and return those to train on and up to 10% for `compare_models`."""
    shuffled = list(texts)
    random.Random(0).shuffle(shuffled)
    count = min(len(shuffled) // 10, MAX_COMPARED_RECORDS)
    return shuffled[count:], shuffled[:count]


def compare_models(
    teacher: KGEnhancedTagger,
    student: KGEnhancedTagger,
    test: Sequence[Document] = (),
    texts: Sequence[str] = (),
    training: Sequence[Document] = (),
) -> DistillationComparison:
    """Measure both on `test`, else on `texts` as `teacher` labels them, else on `training`."""
    reference: Literal["test", "teacher", "training"]
    if test:
        reference, gold = "test", test
    elif texts:
        reference, gold = "teacher", list(map(Document, texts, teacher.predict_many(texts)))
    else:
        reference, gold = "training", training[:MAX_COMPARED_RECORDS]
    return DistillationComparison(
        reference, _measure_model(teacher, gold), _measure_model(student, gold)
    )


def _measure_model(tagger: KGEnhancedTagger, gold: Sequence[Document]) -> ModelMeasurement:
    start_time = time.perf_counter()
    f1 = tagger.evaluate(gold).micro.f1
    seconds = time.perf_counter() - start_time
    return ModelMeasurement(f1, sum(len(document.text) for document in gold) / seconds)


def _get_transformer(teacher: KGEnhancedTagger) -> Transformer:
    match teacher.model.predictor:
        case NeuralPredictor(backend=TorchBackend(network=network)) if (
            teacher.config.has_transformer
        ):
            assert isinstance(network.encoder, Transformer)
            return network.encoder
    raise KgnerError("A student with layers needs a teacher with a transformer, not exported.")
