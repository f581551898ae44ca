"""The component that runs a trained model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kgner.document import Document

if TYPE_CHECKING:
    from kgner.model.tagger import KGEnhancedTagger


class NerComponent:
    """Sets each document's entities to the spans that `tagger` predicts."""

    requires = ()

    def __init__(self, tagger: "KGEnhancedTagger", explain: bool = False) -> None:
        self.assigns = ("entities", "score", *(["explanation"] if explain else []))
        self._predict = tagger.explain if explain else tagger.predict_many
        self.batch_characters = tagger.batch_characters

    def __call__(self, documents: Sequence[Document]) -> None:
        predictions = self._predict([document.text for document in documents])
        for document, entities in zip(documents, predictions, strict=True):
            document.entities = entities
