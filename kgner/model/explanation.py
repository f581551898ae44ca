"""What the knowledge contributed to each predicted entity."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kgner.document import Entity
from kgner.model.decoding.crf import LinearChainCRF
from kgner.model.decoding.tags import compute_span_probabilities
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.inference.preprocessor import Batch
from kgner.model.knowledge.bundle import TERM_SPANS


def explain_entities(
    predictor: NeuralPredictor, text: str, entities: Sequence[Entity]
) -> list[Entity]:
    """Return copies of `entities`, which `predictor` found in `text`, with `explanation` set."""
    knowledge, explained = predictor.preprocessor.knowledge, {}
    for window, characters in predictor.preprocessor.split_text(text):
        if not (owned := [x for x in entities if window.owns_span(x.start, x.end)]):
            continue
        shift = 1 - window.start  # A window begins with a special token.
        spans = np.array(
            [(x.start + shift, x.end + shift, predictor.labels.index(x.label)) for x in owned]
        )
        batch = predictor.preprocessor.collate_batch([characters])
        probabilities = {
            name: _compute_probabilities(predictor, masked_batch, spans).tolist()
            for name, masked_batch in _mask_sources(batch, list(knowledge.featurizers))
        }
        for index, entity in enumerate(owned):
            start, end = entity.start - window.start, entity.end - window.start
            explanation = knowledge.describe_span(characters, start, end) | {
                f"score_without_{name}": str(predictor.decoder.calibrate_score(values[index]))
                for name, values in probabilities.items()
            }
            explained[entity.span] = replace(entity, explanation=explanation)
    return [explained[entity.span] for entity in entities]


def _mask_sources(batch: Batch, sources: list[str]) -> Iterator[tuple[str, Batch]]:
    """Yield `batch` with each of `sources` zeroed, and then with "all" of them zeroed."""
    groups = {name: [name] for name in sources} | ({"all": sources} if len(sources) > 1 else {})
    for name, group in groups.items():
        inputs = {*group, TERM_SPANS} if "terms" in group else set(group)
        zeros = {key: np.zeros_like(batch.arrays[key]) for key in inputs & batch.arrays.keys()}
        yield name, batch._replace(arrays=batch.arrays | zeros)


def _compute_probabilities(predictor: NeuralPredictor, batch: Batch, spans: NDArray) -> NDArray:
    """Return the probabilities of `spans`, rows of (start, end, label), at any threshold."""
    scores, (starts, ends, labels) = predictor.backend(batch), spans.T
    if predictor.decoder.transitions is None:
        return 1 / (1 + np.exp(-scores[starts, ends - starts - 1, labels].astype(np.float64)))
    crf = LinearChainCRF(scores, predictor.decoder.masked_transitions, batch.lengths)
    return compute_span_probabilities(crf, starts, ends, labels)
