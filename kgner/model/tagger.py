"""The trainable model's public interface: load, fit and predict."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kgner.document import Document, Entity, Term, check_gold
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.knowledge.vectors import GraphVectors
from kgner.model.config import Config, load_config
from kgner.model.decoding.spans import strip_entities
from kgner.model.explanation import explain_entities
from kgner.model.fingerprint import estimate_overlap
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.inference.preprocessor import batch_by_size
from kgner.model.serialization import Model, load_model, save_model
from kgner.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from kgner.model.training.callbacks import TrainingCallback
    from kgner.model.training.fit import TrainingRun
    from kgner.scoring import Scores

MIN_BATCH_CHARACTERS = 32_768
TEXT_OVERHEAD = 8  # Added to each text's length, so that empty texts also fill a batch.
MAX_TRAINING_OVERLAP = 0.2


class KGEnhancedTagger:
    """Finds named entities. Once trained or loaded, it is thread-safe and can be pickled.

    A `config` replaces the preset, and other keywords override single keys of either. `vectors`
    is a directory from `kgner embed`, and `lexicon` adds terms to those of its graph.
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        config: Config | None = None,
        vectors: PathLike | GraphVectors | None = None,
        lexicon: Iterable[Term] = (),
        device: str = "auto",
        **overrides: Any,
    ) -> None:
        self.config = config.replace(**overrides) if config else load_config(preset, **overrides)
        self._vectors, self._lexicon, self._device = vectors, list(lexicon), device
        self._model: Model | None = None
        self._continues_training = False
        self._has_preset_knowledge = config is None and overrides.get("knowledge") is None
        if not all(isinstance(term, Term) for term in self._lexicon):
            raise KgnerError("`lexicon` must be a list of Term. Use kgner.read_terms(file).")
        if self._lexicon and not self.config.reads_terms:
            raise KgnerError(
                'This model reads no terms. For --lexicon, add "terms" to its knowledge.'
            )

    @classmethod
    def load(cls, directory: PathLike, device: str = "auto", **overrides: Any) -> Self:
        """Load the model in `directory`. `overrides` are training keys for a later `fit`."""
        tagger = cls.from_model(load_model(directory, device), device)
        tagger.config = tagger.config.replace_training_keys(**overrides)
        return tagger

    @classmethod
    def from_model(cls, model: Model, device: str = "auto") -> Self:
        tagger = cls(config=model.config, device=device)
        tagger._model, tagger._continues_training = model, True
        return tagger

    def save(self, directory: PathLike) -> None:
        save_model(self.model, directory)

    def fit(
        self,
        documents: Iterable[Document],
        dev: Iterable[Document] | None = None,
        *,
        unlabelled: Iterable[str] = (),
        group_by: str | None = None,
        progress: ProgressCallback = ignore_progress,
        checkpoint_directory: PathLike | None = None,
        state_cache: PathLike | None = None,
        callbacks: Sequence["TrainingCallback"] = (),
    ) -> Self:
        """Train on `documents`. A loaded tagger continues from its weights; a new one restarts.

        `dev` selects the epoch, the threshold and the calibration. Without it, some records are
        held out for calibration; those with equal values in the column `group_by` stay together.
        A first model pseudo-labels the `unlabelled` texts for a second. A matching checkpoint in
        `checkpoint_directory` is resumed. Runs that share a `state_cache` file compute
        the frozen layers once, also for the texts that this tagger tags afterwards.
        `callbacks` receive the loss and metrics of the final model's training.
        """
        texts = list(_validate_texts(unlabelled, "unlabelled"))
        corpora = _validate_gold(documents), _validate_gold(dev or ())
        run = self._create_training_run(progress)
        run.checkpoint_directory = Path(checkpoint_directory) if checkpoint_directory else None
        run.state_cache = Path(state_cache) if state_cache else None
        run.group_by, run.callbacks = group_by, callbacks
        if self._continues_training:
            from kgner.model.training.initial_model import InitialModel

            run.initial_model = InitialModel(self.model)
        self._model = run.self_train(*corpora, texts) if texts else run.fit(*corpora)
        return self

    def predict(self, text: str) -> list[Entity]:
        """Return the entities of one `text` of any length, sorted by offset."""
        return next(self.predict_many([text]))

    def predict_many(self, texts: Iterable[str]) -> Iterator[list[Entity]]:
        """Yield the entities of each of `texts`, lazily and in order."""
        sized = ((text, len(text) + TEXT_OVERHEAD) for text in _validate_texts(texts, "texts"))
        predictor, batches = self.model.predictor, batch_by_size(sized, self.batch_characters)
        return (strip_entities(entities) for batch in batches for entities in predictor.tag(batch))

    def explain(self, texts: Iterable[str]) -> Iterator[list[Entity]]:
        """Yield the same entities as `predict_many`, each with its `explanation`."""
        predictor = self.model.predictor
        if not isinstance(predictor, NeuralPredictor) or not self.config.featurizer_names:
            raise KgnerError("This model has no knowledge source to explain. Omit --explain.")
        sized = ((text, len(text) + TEXT_OVERHEAD) for text in _validate_texts(texts, "texts"))
        return (
            strip_entities(explain_entities(predictor, text, entities))
            for batch in batch_by_size(sized, self.batch_characters)
            for text, entities in zip(batch, predictor.tag(batch), strict=True)
        )

    def evaluate(self, documents: Iterable[Document]) -> "Scores":
        """Return strict scores against all the entities of `documents`."""
        from kgner.scoring import score

        gold = _validate_gold(documents)
        self.warn_if_trained_on(gold)
        return score(gold, list(self.predict_many(document.text for document in gold)))

    def estimate_training_overlap(self, documents: Sequence[Document]) -> float:
        """Estimate the fraction of `documents` that this or an initial model was trained on."""
        metadata, overlap = self.model.training_metadata, 0.0
        while metadata:
            texts = (document.text for document in documents)
            overlap = max(overlap, estimate_overlap(metadata.get("fingerprint", ()), texts))
            metadata = metadata.get("initial_model", {})
        return overlap

    def warn_if_trained_on(self, documents: Sequence[Document]) -> None:
        if (overlap := self.estimate_training_overlap(documents)) > MAX_TRAINING_OVERLAP:
            logging.getLogger("kgner").warning(
                f"The model was trained on about {overlap:.0%} of these records, so the scores "
                "overstate its accuracy. Evaluate on records that it has not seen."
            )

    def cache_states(
        self, texts: Iterable[str], path: PathLike, progress: ProgressCallback = ignore_progress
    ) -> None:
        """Fill the `state_cache` file at `path` before the runs that will share it."""
        if self.config.has_transformer:
            self._create_training_run(progress).cache_states(texts, Path(path))

    @property
    def model(self) -> Model:
        if self._model is None:
            raise KgnerError("This tagger is not trained. Call fit, or KGEnhancedTagger.load.")
        return self._model

    @property
    def labels(self) -> list[str]:
        return list(self.model.predictor.labels)

    @property
    def history(self) -> list[dict[str, float]]:
        """Each epoch's loss, and its F1 if there were development records."""
        return self.model.training_metadata.get("history", [])

    @property
    def batch_characters(self) -> int:
        """The number of characters per call that keeps every thread of the backend busy."""
        if not isinstance(predictor := self.model.predictor, NeuralPredictor):
            return MIN_BATCH_CHARACTERS
        backend = predictor.backend
        return max(MIN_BATCH_CHARACTERS, 2 * backend.threads * backend.max_batch_size)

    def _create_training_run(self, progress: ProgressCallback) -> "TrainingRun":
        from kgner.model.training.fit import TrainingRun

        vectors = self._vectors
        if vectors is not None and not isinstance(vectors, GraphVectors):
            vectors = GraphVectors.load(vectors)
        if vectors is not None and self.config.featurizer_names:
            self._connect_relations(vectors)
        return TrainingRun(self.config, vectors, self._lexicon, self._device, progress)

    def _connect_relations(self, vectors: GraphVectors) -> None:
        """Add "term_vectors" to a preset that reads terms, if `vectors` has custom relations."""
        from kgner.model.training.knowledge_builder import find_custom_relations

        sources = self.config.knowledge
        if {"term_vectors", "softlexicon"} & set(sources) or not find_custom_relations(vectors):
            return
        if self._has_preset_knowledge and {"graph", "terms"} <= set(sources):
            self.config = self.config.replace(knowledge=[*sources, "term_vectors"])
        elif self.config.reads_vectors:
            logging.getLogger("kgner").warning(
                'The graph has relations between terms, which only the "term_vectors" source '
                "reads. To use them, add it to `knowledge`."
            )


def _validate_texts(texts: Iterable[str], parameter: str) -> Iterator[str]:
    """Check the container now, and each text when it is read."""
    if isinstance(texts, str):
        raise KgnerError(f"`{parameter}` must hold many texts, got one str. For one, call predict.")
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # These iterate over their keys.
        raise KgnerError(
            f"`{parameter}` must hold texts, got a {type(texts).__name__}. Pass one column, or use "
            "kgner.load(MODEL).predict_dataframe(frame, column=NAME)."
        )
    return map(_validate_text, texts)


def _validate_text(text: str) -> str:
    if not isinstance(text, str):
        raise KgnerError(f"A text must be a str, not a {type(text).__name__}.")
    return text


def _validate_gold(documents: Iterable[Document]) -> Sequence[Document]:
    documents = list(documents)
    for number, document in enumerate(documents, 1):
        if not isinstance(document, Document):
            raise KgnerError("Expected Documents. Read them with kgner.read_corpus(file).")
        for entity in document.entities:
            if not 0 <= entity.start < entity.end <= len(document.text):
                location = document.source_location or f"Document {number}"
                raise KgnerError(
                    f"{location}: the span {entity.start} to {entity.end} is not inside its text "
                    f"of {len(document.text)} characters."
                )
    check_gold(documents)
    return documents
