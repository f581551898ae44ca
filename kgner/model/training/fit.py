"""One training run, from documents to a model."""

import copy
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from kgner.devices import fork_rng, report_out_of_memory, select_device, set_seed
from kgner.document import Document, Term
from kgner.errors import KgnerError
from kgner.knowledge.vectors import GraphVectors
from kgner.model.config import Config
from kgner.model.decoding.decoder import Decoder
from kgner.model.fingerprint import build_fingerprint
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.inference.preprocessor import NUM_SPECIAL_TOKENS, Preprocessor, batch_by_size
from kgner.model.inference.state_cache import StateCache
from kgner.model.inference.torch_backend import TorchBackend
from kgner.model.knowledge.bundle import Knowledge
from kgner.model.network.encoders import CharacterEmbeddings, Encoder, Transformer
from kgner.model.network.network import MAX_DESCRIPTION_LENGTH, Network
from kgner.model.serialization import Model
from kgner.model.training import CHECKPOINT_FILE, distributed, span_coverage
from kgner.model.training.calibration import fit_platt_scaling, split_calibration_set
from kgner.model.training.callbacks import TrainingCallback
from kgner.model.training.checkpoint import Checkpoint, hash_training_run
from kgner.model.training.examples import build_examples
from kgner.model.training.initial_model import InitialModel
from kgner.model.training.knowledge_builder import build_knowledge
from kgner.model.training.objective import Objective
from kgner.model.training.pseudo_labelling import generate_pseudo_labels, mix_training_data
from kgner.model.training.trainer import Trainer
from kgner.model.training.tuning import check_dev_labels, tune_decoder
from kgner.progress import ProgressCallback, ignore_progress
from kgner.scoring import score
from kgner.text.normalization import get_default_normalizer

STATES_FILE = "states.sqlite"
ENCODING_BATCH_SIZE = 1024


@dataclass
class TrainingRun:
    """Everything that training needs except the documents."""

    config: Config
    vectors: GraphVectors | None = None
    lexicon: Sequence[Term] = ()
    device: str = "auto"
    progress: ProgressCallback = ignore_progress
    # The directory for checkpoints, from which an interrupted run resumes.
    checkpoint_directory: Path | None = None
    # A file of frozen hidden states that outlives the run.
    state_cache: Path | None = None
    # Replacements for the encoder and the knowledge that `config` specifies.
    encoder: Encoder | None = None
    knowledge: Knowledge | None = None
    initial_model: InitialModel | None = None
    # The column whose records stay on one side of the calibration split.
    group_by: str | None = None
    callbacks: Sequence[TrainingCallback] = ()

    @report_out_of_memory("Lower batch_characters or trained_layers in --config. ")
    def fit(
        self,
        labelled: Sequence[Document],
        dev: Sequence[Document] = (),
        pseudo_labelled: Sequence[Document] = (),
    ) -> Model:
        """Train on the `labelled` documents and on pseudo-labelled ones."""
        metadata = span_coverage.summarize_training_data([*labelled, *pseudo_labelled], self.config)
        metadata["fingerprint"] = build_fingerprint(document.text for document in labelled)
        if pseudo_labelled:
            metadata["pseudo_labelled_count"] = len(pseudo_labelled)
        if self.config.system == "cascade":
            from kgner.model.cascade import Cascade

            if dev or self.lexicon or self.callbacks:
                raise KgnerError("The classical CRFs take no --dev or --lexicon, or callbacks.")
            cascade = Cascade.fit(
                mix_training_data(labelled, pseudo_labelled), self.config, self.progress
            )
            return Model(self.config, cascade, metadata)

        labels = sorted(metadata["entity_counts"])
        fraction = 0 if dev else self.config.calibration_share
        if initial := self.initial_model:
            metadata["initial_model"] = initial.metadata
            initial.rename_labels(labelled)
            labelled, dev = (initial.add_missing_labels(x, labels) for x in (labelled, dev))
            labels = initial.extend_labels(labels)
        check_dev_labels(dev, labels)
        train, calibration = split_calibration_set(labelled, fraction, self.group_by)
        predictor, metrics = self._fit_network(
            mix_training_data(train, pseudo_labelled), dev, labels
        )
        if calibration:
            metadata["calibration_count"] = len(calibration)
            predictions = predictor.tag([document.text for document in calibration])
            scaling = fit_platt_scaling(calibration, predictions)
            predictor = replace(predictor, decoder=replace(predictor.decoder, calibration=scaling))
        return Model(self.config, predictor, metadata | metrics)

    def self_train(
        self, labelled: Sequence[Document], dev: Sequence[Document], texts: Sequence[str]
    ) -> Model:
        """Train a teacher, pseudo-label `texts` with it, and train a new model on both sets."""
        directory = self.checkpoint_directory and self.checkpoint_directory / "teacher"
        if directory:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        teacher_run = replace(
            self, checkpoint_directory=directory, state_cache=self._get_states_path(), callbacks=()
        )
        teacher = teacher_run.fit(labelled, dev).predictor
        pseudo_labelled = generate_pseudo_labels(teacher, texts, [*labelled, *dev], self.progress)
        del teacher_run, teacher  # Keeps one model in memory at a time.
        return self.fit(labelled, dev, pseudo_labelled)

    def cache_states(self, texts: Iterable[str], path: Path) -> None:
        """Store the frozen layers' output at `path`, for the runs that will share the file."""
        device = select_device(self.device)
        if self._encoder.cache_key:
            cache = StateCache(self._encoder.to(device), device, path)
            self._fill_cache(cache, self._build_preprocessor([], Knowledge({}, "", [])), texts)
            cache.close()

    def _fit_network(
        self, documents: Sequence[Document], dev: Sequence[Document], labels: list[str]
    ) -> tuple[NeuralPredictor, dict[str, Any]]:
        """Return the trained predictor and the training metrics."""
        config, device = self.config, distributed.init_process_group(select_device(self.device))
        with ExitStack() as stack:
            stack.enter_context(fork_rng(device, config.seed))
            preprocessor = self._build_preprocessor(documents, self._build_knowledge(documents))
            set_seed(device, config.seed)
            backend = self._build_backend(preprocessor, labels, device)
            if self._encoder.cache_key and not config.typo_rate:  # Typos differ in each epoch.
                backend.cache = StateCache(self._encoder, device, self._get_states_path())
                if not self.state_cache:
                    stack.callback(_close_cache, backend)
                texts = [document.text for document in (*documents, *dev)]
                self._fill_cache(backend.cache, preprocessor, texts)

            nested = span_coverage.find_frequent_nestings(documents, config)
            nested |= self.initial_model.nested_labels if self.initial_model else set()
            pairs = sorted((labels.index(outer), labels.index(inner)) for outer, inner in nested)

            def build_predictor() -> NeuralPredictor:
                head = backend.network.head
                transitions = None if config.scores_spans else head.transitions.tolist()
                decoder = Decoder(labels, config.threshold, transitions, pairs)
                return NeuralPredictor(preprocessor, backend, decoder)

            examples = build_examples(documents, preprocessor, labels)
            trainer = Trainer(
                config,
                backend.network,
                Objective(config, examples, len(labels), preprocessor, backend),
                [example.size for example in examples],
                (lambda: _compute_f1(build_predictor(), dev)) if dev else None,
                self.callbacks,
            )
            for callback in self.callbacks if distributed.is_main_process() else ():
                stack.callback(callback.on_train_end)
            trainer.train(self.progress, self._get_checkpoint(preprocessor, documents, dev))
            backend.is_training = False
            predictor, metrics = build_predictor(), {"history": trainer.history}
            span_coverage.warn_if_nothing_learnt(predictor.tag, documents)
            if not dev:
                return predictor, metrics
            predictor = replace(predictor, decoder=tune_decoder(predictor, dev))
            return predictor, metrics | {"dev_f1": _compute_f1(predictor, dev)}

    @cached_property
    def _encoder(self) -> Encoder:
        config = self.config
        if self.initial_model:
            return copy.deepcopy(self.initial_model.network.encoder)
        if self.encoder is not None:
            return self.encoder
        if not config.has_transformer:
            with fork_rng(torch.device("cpu"), config.seed):
                return CharacterEmbeddings.from_normalizer(get_default_normalizer())
        encoder = Transformer.from_pretrained(
            config.encoder, config.trained_layers, config.encoder_depth
        )
        if config.window > encoder.max_window_length:
            raise KgnerError(
                f"`window` must be at most {encoder.max_window_length} for {config.encoder}, "
                f"got {config.window}."
            )
        return encoder

    def _build_preprocessor(
        self, documents: Sequence[Document], knowledge: Knowledge
    ) -> Preprocessor:
        max_span_length, delimiters = span_coverage.compute_span_limits(documents, self.config)
        normalizer = get_default_normalizer()
        if self.initial_model:
            normalizer = self.initial_model.preprocessor.normalizer
            max_span_length = max(max_span_length, self.initial_model.preprocessor.max_span_length)
        vocabulary, window_size = self._encoder.vocabulary, self.config.window
        return Preprocessor(
            normalizer, vocabulary, knowledge, window_size, delimiters, max_span_length
        )

    def _build_knowledge(self, documents: Sequence[Document]) -> Knowledge:
        if self.initial_model:
            return self.initial_model.preprocessor.knowledge
        if self.knowledge:
            return self.knowledge
        _ = self._encoder  # Reports a missing encoder before the graph is embedded.
        texts = [document.text for document in documents]
        return build_knowledge(self.config, self.vectors, self.lexicon, texts, self.progress)

    def _build_backend(
        self, preprocessor: Preprocessor, labels: list[str], device: torch.device
    ) -> TorchBackend:
        knowledge, max_span_length = preprocessor.knowledge, preprocessor.max_span_length
        network = Network(self.config, self._encoder, knowledge, len(labels), max_span_length)
        backend = TorchBackend(network.to(device).eval(), device, is_training=True)
        if self.initial_model:
            self.initial_model.copy_weights(network)
        else:
            self._encode_descriptions(labels, preprocessor, backend)
        return backend

    @torch.no_grad()
    def _encode_descriptions(
        self, labels: list[str], preprocessor: Preprocessor, backend: TorchBackend
    ) -> None:
        if attention := backend.network.knowledge.descriptions:
            if unknown := self.config.descriptions.keys() - set(labels):
                raise KgnerError(f"descriptions has {min(unknown)!r}, but the types are {labels}.")
            texts = (self.config.descriptions.get(label) or label for label in labels)
            chunks = [preprocessor.normalizer(text)[:MAX_DESCRIPTION_LENGTH] for text in texts]
            model_inputs, layout = backend.prepare_inputs(preprocessor.collate_batch(chunks))
            hidden_states = self._encoder.forward_frozen_layers(model_inputs["input_ids"], layout)
            windows = self._encoder(hidden_states, layout).split(layout.lengths)
            attention.initialize_descriptions([window[1:-1] for window in windows])

    def _get_checkpoint(
        self, preprocessor: Preprocessor, *corpora: Sequence[Document]
    ) -> Checkpoint | None:
        if not self.checkpoint_directory:
            return None
        weights_key = (
            f"{self._encoder.cache_key}{self.initial_model and self.initial_model.metadata}"
        )
        run_hash = hash_training_run(self.config, weights_key, preprocessor.knowledge, *corpora)
        return Checkpoint(self.checkpoint_directory / CHECKPOINT_FILE, run_hash)

    def _get_states_path(self) -> Path | None:
        return self.state_cache or (
            self.checkpoint_directory and self.checkpoint_directory / STATES_FILE
        )

    def _fill_cache(
        self, cache: StateCache, preprocessor: Preprocessor, texts: Iterable[str]
    ) -> None:
        preprocessor = replace(preprocessor, knowledge=Knowledge({}, "", []))
        chunks = (chunk for text in texts for _, chunk in preprocessor.split_text(text))
        sized_chunks = ((chunk, len(chunk) + NUM_SPECIAL_TOKENS) for chunk in chunks)
        batches = distributed.shard_batch(list(batch_by_size(sized_chunks, ENCODING_BATCH_SIZE)))
        for number, batch in enumerate(batches, 1):
            cache.get_hidden_states(preprocessor.collate_batch(batch))
            self.progress("Encoding", number, len(batches))


def _close_cache(backend: TorchBackend) -> None:
    if backend.cache:
        backend.cache.close()
    backend.cache = None


def _compute_f1(predictor: NeuralPredictor, documents: Sequence[Document]) -> float:
    return score(documents, predictor.tag([document.text for document in documents])).micro.f1
