"""Continuing from a trained model, with the same, renamed, fewer or new labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.inference.torch_backend import TorchBackend
from kgner.model.network.network import Network
from kgner.model.serialization import Model

# The fraction of a label's predictions that must match a new label for it to be renamed.
MIN_RENAME_AGREEMENT = 0.4


class InitialModel:
    """A model whose weights, knowledge and labels a training run starts from."""

    def __init__(self, model: Model) -> None:
        predictor = model.predictor
        if model.load_torch_backend and isinstance(predictor, NeuralPredictor):
            predictor = replace(predictor, backend=model.load_torch_backend())
        if not (
            isinstance(predictor, NeuralPredictor) and isinstance(predictor.backend, TorchBackend)
        ):
            raise KgnerError(
                "An exported model or a classical CRF has no weights that training can continue "
                "from. Load the original model, or train a new KGEnhancedTagger(preset)."
            )
        self._predictor, self.metadata = predictor, model.training_metadata
        self.preprocessor, self.network = predictor.preprocessor, predictor.backend.network.float()

    @property
    def nested_labels(self) -> set[tuple[str, str]]:
        labels = self._predictor.labels
        return {(labels[outer], labels[inner]) for outer, inner in self._predictor.decoder.nested}

    def rename_labels(self, documents: Sequence[Document]) -> None:
        """Give a label that `documents` lack the new name under which they hold its predictions."""
        old_labels = self._predictor.labels
        gold_labels = {entity.label for document in documents for entity in document.entities}
        if gold_labels <= set(old_labels):
            return
        prediction_counts, overlap_counts = Counter[str](), Counter[tuple[str, str]]()
        for document, predictions in zip(documents, self._predict_entities(documents), strict=True):
            # Agreement on the last character, the head of a Chinese term, tolerates other prefixes.
            label_by_end = {entity.end: entity.label for entity in document.entities}
            prediction_counts.update(entity.label for entity in predictions)
            overlap_counts.update(
                (entity.label, label_by_end[entity.end])
                for entity in predictions
                if entity.end in label_by_end
            )
        names: dict[str, str] = {}
        for (old, new), count in overlap_counts.most_common():
            is_free = old not in {*gold_labels, *names} and new not in {
                *old_labels,
                *names.values(),
            }
            if is_free and count >= MIN_RENAME_AGREEMENT * prediction_counts[old]:
                names[old] = new
        if names:
            pairs = ", ".join(f"{old} as {new}" for old, new in names.items())
            logging.getLogger("kgner").warning(f"Continuing the model's types {pairs}.")
        decoder = replace(self._predictor.decoder, labels=[names.get(x, x) for x in old_labels])
        self._predictor = replace(self._predictor, decoder=decoder)

    def extend_labels(self, labels: Sequence[str]) -> list[str]:
        """Return the model's labels, followed by those of `labels` that are new."""
        extended = list(dict.fromkeys([*self._predictor.labels, *labels]))
        if self.network.knowledge.descriptions and extended != self._predictor.labels:
            raise KgnerError(
                "A model that reads label descriptions cannot gain labels, and the data has "
                f"{extended[-1]!r}. Train a new model."
            )
        return extended

    def add_missing_labels(
        self, documents: Sequence[Document], labels: Sequence[str]
    ) -> Sequence[Document]:
        """Add the model's predictions of types outside `labels`, so that training keeps them.

        A prediction that overlaps a gold entity is dropped.
        """
        if set(self._predictor.labels) <= set(labels):
            return documents
        completed = []
        for document, entities in zip(documents, self._predict_entities(documents), strict=True):
            covered = {index for e in document.entities for index in range(e.start, e.end)}
            additions = [
                entity
                for entity in entities
                if entity.label not in labels
                and covered.isdisjoint(range(entity.start, entity.end))
            ]
            completed.append(replace(document, entities=[*document.entities, *additions]))
        return completed

    @torch.no_grad()
    def copy_weights(self, network: Network) -> None:
        """Copy each tensor into `network`. Rows for new labels and longer spans come last."""
        targets = network.state_dict()
        for name, tensor in self.network.state_dict().items():
            targets[name][tuple(map(slice, tensor.shape))].copy_(tensor)

    def _predict_entities(self, documents: Sequence[Document]) -> list[list[Entity]]:
        return self._predictor.tag([document.text for document in documents])
