"""Choosing the threshold and the calibration on development records, after training."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.model.decoding.decoder import Decoder
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.training.calibration import fit_platt_scaling
from kgner.scoring import score

THRESHOLDS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6)
MIN_DEV_ENTITIES = 200  # With fewer, the choice would follow noise.
MAX_UNKNOWN_LABEL_FRACTION = 0.05


def check_dev_labels(dev: Sequence[Document], labels: Sequence[str]) -> None:
    """Raise if `dev` uses other label names than training, which would ruin the calibration."""
    counts = Counter(entity.label for document in dev for entity in document.entities)
    if dev and not counts:
        raise KgnerError("The --dev records have no entities. Give labelled records.")
    if unknown := sorted(counts.keys() - set(labels)):
        count = sum(counts[label] for label in unknown)
        message = (
            f"{count:,} of {counts.total():,} entities in --dev have types that the training data "
            f"lacks: {', '.join(unknown[:10])}. Its types are {', '.join(labels)}."
        )
        if count > MAX_UNKNOWN_LABEL_FRACTION * counts.total():
            raise KgnerError(f"{message} Use the same names in both.")
        logging.getLogger("kgner").warning(message)


def tune_decoder(predictor: NeuralPredictor, dev: Sequence[Document]) -> Decoder:
    decoder = predictor.decoder
    if sum(len(document.entities) for document in dev) < MIN_DEV_ENTITIES:
        return decoder
    high_recall = replace(predictor, decoder=replace(decoder, threshold=THRESHOLDS[0]))
    candidates = high_recall.find_candidates([document.text for document in dev])

    def predict_entities(threshold: float) -> list[list[Entity]]:
        return [
            decoder.build_entities(document.text, [span for span in spans if span[3] > threshold])
            for document, spans in zip(dev, candidates, strict=True)
        ]

    if decoder.transitions is not None:
        return replace(decoder, calibration=fit_platt_scaling(dev, predict_entities(0)))
    threshold = max(THRESHOLDS, key=lambda value: score(dev, predict_entities(value)).micro.f1)
    calibration = fit_platt_scaling(dev, predict_entities(threshold))
    return replace(decoder, threshold=threshold, calibration=calibration)
