"""Training the layers. The second layer trains on out-of-fold predictions of the first."""

import logging
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from kgner.document import Document
from kgner.model.cascade.bioes import UnitSpan
from kgner.model.cascade.features import (
    FeatureColumn,
    extract_first_layer_features,
    extract_last_layer_features,
)
from kgner.model.cascade.layer import CrfLayer
from kgner.model.cascade.nesting import assign_spans_to_layers
from kgner.model.cascade.passages import Passage, split_passages
from kgner.model.config import Config
from kgner.model.decoding.spans import select_outermost_spans
from kgner.progress import ProgressCallback
from kgner.text.normalization import CharacterNormalizer

FOLD_COUNT = 5
ITERATIONS = 60
STAGE = "Training"

logger = logging.getLogger("kgner")


class CascadeExample(NamedTuple):
    """A passage, with the target spans of the first and the last layer."""

    passage: Passage
    simple: list[UnitSpan]
    complex: list[UnitSpan]


def build_examples(
    documents: Sequence[Document],
    labels: Sequence[str],
    simple_types: Collection[str],
    normalizer: CharacterNormalizer,
    units: str,
) -> list[CascadeExample]:
    """Assign the entities to layers, and log the count that neither layer can represent."""
    label_ids = {label: number for number, label in enumerate(labels)}
    simple = {label_ids[label] for label in simple_types}
    examples, total, unrepresentable_count = [], 0, 0
    for document in documents:
        spans = {
            (entity.start, entity.end, label_ids[entity.label]) for entity in document.entities
        }
        # With one layer, the tagger has already logged a warning for the inner entities.
        unrepresentable = set(spans if simple else select_outermost_spans(spans))
        for passage in split_passages(normalizer(document.text), units):
            example = CascadeExample(
                passage, *assign_spans_to_layers(passage.to_unit_spans(spans), simple)
            )
            unrepresentable -= {
                passage.to_text_span(unit_span) for unit_span in example.simple + example.complex
            }
            examples.append(example)
        total, unrepresentable_count = (
            total + len(spans),
            unrepresentable_count + len(unrepresentable),
        )
    if unrepresentable_count:
        split = ", or they begin or end inside a word" if units == "words" else ""
        logger.warning(
            f"The CRFs cannot learn {unrepresentable_count:,} of {total:,} entities: they "
            f"overlap another entity of their layer{split}. "
            "The default preset learns nested entities."
        )
    return examples


def train_layers(
    examples: Sequence[CascadeExample], config: Config, progress: ProgressCallback
) -> list[CrfLayer]:
    iterations = config.epochs or ITERATIONS
    total = iterations * (FOLD_COUNT + 2 if config.cascade_layers == 2 else 1)
    completed_iterations = 0

    def fit_layer(rows: Iterable[tuple[list[FeatureColumn], list[UnitSpan]]]) -> CrfLayer:
        nonlocal completed_iterations
        layer = CrfLayer.fit(
            rows, iterations, lambda number: progress(STAGE, completed_iterations + number, total)
        )
        completed_iterations += iterations
        return layer

    def fit_first_layer(subset: Sequence[CascadeExample]) -> CrfLayer:
        return fit_layer((extract_first_layer_features(e.passage.units), e.simple) for e in subset)

    layers: list[CrfLayer] = []
    predictions: Sequence[Collection[UnitSpan] | None] = [None] * len(examples)
    if config.cascade_layers == 2:
        layers.append(fit_first_layer(examples))
        predictions = predict_out_of_fold(examples, fit_first_layer, config)
    rows = (
        (
            extract_last_layer_features(example.passage.units, unit_spans, config.fusion_features),
            example.complex,
        )
        for example, unit_spans in zip(examples, predictions, strict=True)
    )
    layers.append(fit_layer(rows))
    progress(STAGE, total, total)
    return layers


def predict_out_of_fold(
    examples: Sequence[CascadeExample],
    fit_layer: Callable[[Sequence[CascadeExample]], CrfLayer],
    config: Config,
) -> list[list[UnitSpan]]:
    """Return each example's simple entities, predicted by a first layer trained without it.

    Predictions on training text are almost always correct, so the second layer would overfit to
    them.
    """
    predictions: dict[str, list[UnitSpan]] = {}
    for held_out in _split_folds(examples, config.seed):
        others = [example for example in examples if example.passage.text not in held_out]
        if held_out and others:
            layer = fit_layer(others)
            for text, passage in held_out.items():
                predictions[text] = list(
                    layer.predict_spans(
                        extract_first_layer_features(passage.units), config.threshold
                    )
                )
    return [predictions.get(example.passage.text, []) for example in examples]


def _split_folds(examples: Sequence[CascadeExample], seed: int) -> Iterator[dict[str, Passage]]:
    """Return folds of passages keyed by text, so that duplicate texts are in one fold."""
    distinct = list({example.passage.text: example.passage for example in examples}.items())
    random.Random(seed).shuffle(distinct)
    return (dict(distinct[fold::FOLD_COUNT]) for fold in range(FOLD_COUNT))
