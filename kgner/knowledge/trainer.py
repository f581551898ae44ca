"""Training a PyKEEN model in PyKEEN's sLCWA loop, with negative tails sampled by node kind."""

import atexit
import math
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from graph_build import relations
from kgner.devices import select_device
from kgner.errors import KgnerError
from kgner.knowledge.hyperparameters import Hyperparameters
from kgner.knowledge.indexed_triples import IndexedTriples, TripleArray

# Importing PyKEEN creates directories under PYSTOW_HOME, by default ~/.data. kgner uses none.
if "PYSTOW_HOME" not in os.environ:
    os.environ["PYSTOW_HOME"] = tempfile.mkdtemp(prefix="kgner-pykeen-")
    atexit.register(shutil.rmtree, os.environ["PYSTOW_HOME"], ignore_errors=True)

from pykeen.evaluation import RankBasedEvaluator
from pykeen.losses import loss_resolver
from pykeen.models import ERModel, model_resolver
from pykeen.sampling import NegativeSampler
from pykeen.training import NonFiniteLossError, SLCWATrainingLoop, TrainingCallback
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary

# PyKEEN's loop triggers this warning itself.
warnings.filterwarnings("ignore", "Training instances are always shuffled", DeprecationWarning)

MIN_STEPS_PER_EPOCH = 16  # so that a small graph converges too
# Without oversampling, a node's many other triples outweigh these few.
OVERSAMPLING_FACTORS = {
    "HAS_RADICAL": 3,
    "HAS_STRUCTURE": 2,
    relations.SYNONYM_OF: 10,
    relations.KIND_OF: 10,
    relations.HAS_SITE: 10,
    relations.HAS_SYMPTOM: 10,
    relations.TREATED_WITH: 10,
}
# These need numeric literals or a second graph, or have no vectors of their own.
UNSUPPORTED_MODEL_KEYWORDS = ("literal", "inductive", "fixed", "cooccurrence")
MODELS_WITH_INVERSE_TRIPLES = ("compgcn", "conve", "nodepiece")


class GraphEmbeddingTrainer:
    """A PyKEEN model and its training loop. `on_epoch_end` receives each epoch's number."""

    def __init__(
        self,
        graph: IndexedTriples,
        training: TripleArray,
        settings: Hyperparameters,
        total_epochs: int,
        device: str,
        on_epoch_end: Callable[[int], None],
    ) -> None:
        self._graph, self._settings, self._device = graph, settings, select_device(device)
        model_names = [
            name
            for name in model_resolver.lookup_dict
            if not any(keyword in name for keyword in UNSUPPORTED_MODEL_KEYWORDS)
        ]
        self._key = model_resolver.normalize(settings.model)
        _check_choice("model", self._key, model_names)
        _check_choice("loss", loss_resolver.normalize(settings.loss), [*loss_resolver.lookup_dict])
        # Graph networks pass messages along these triples, so they exclude the held-out ones.
        factory = self._create_factory(training)
        try:
            model = model_resolver.make(
                self._key,
                triples_factory=factory,
                embedding_dim=settings.dimensions,
                loss=loss_resolver.make(settings.loss, settings.loss_kwargs),
                random_seed=NoRandomSeedNecessary,
                **settings.model_kwargs,
            )
        except (TypeError, ValueError, KeyError) as error:
            raise KgnerError(f"PyKEEN rejected model_kwargs or loss_kwargs: {error}") from error
        self._model = cast(ERModel, model).to(self._device)
        self.name = type(model).__name__
        self._callback = _ScheduleCallback(settings.learning_rate, total_epochs, on_epoch_end)
        self._loop = _TailTrainingLoop(
            model=self._model,
            triples_factory=factory,
            optimizer="adam",
            optimizer_kwargs={"fused": True},
            negative_sampler=_SameKindNegativeSampler,
            negative_sampler_kwargs={"kinds": graph.kinds, "num_negs_per_pos": settings.negatives},
            automatic_memory_optimization=False,
        )
        self.losses: list[float] = self._loop.losses_per_epochs

    def train_epochs(self, rows: TripleArray, epoch_count: int) -> None:
        """Continue training on `rows` for `epoch_count` epochs."""
        factors = np.array([OVERSAMPLING_FACTORS.get(name, 1) for name in self._graph.relations])
        factory = self._create_factory(rows.repeat(factors[rows[:, 1]], axis=0))
        row_count = factory.num_triples * (2 if factory.create_inverse_triples else 1)
        steps = max(MIN_STEPS_PER_EPOCH, math.ceil(row_count / self._settings.batch_size))
        batch_size = max(2, math.ceil(row_count / steps))
        self._callback.steps_per_epoch = math.ceil(row_count / batch_size)
        try:
            self._loop.train(
                factory,
                num_epochs=len(self.losses) + epoch_count,
                batch_size=batch_size,
                continue_training=bool(self.losses),
                callbacks=self._callback,
                use_tqdm=False,
                pin_memory=False,
            )
        except NonFiniteLossError:
            raise KgnerError(f"{self.name} diverged. Try a lower --learning-rate.") from None

    @torch.no_grad()
    def score_tails(self, queries: TripleArray, tails: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the (queries, tails) scores for the (head, relation) pairs in `queries`."""
        self._model.eval()
        pairs, candidates = (torch.tensor(array, device=self._device) for array in (queries, tails))
        if self._model.use_inverse_triples:  # Inverse triples change the relation indices.
            pairs = self._model.relation_inverter.map(pairs)
        return self._model.score_t(pairs, tails=candidates).cpu().numpy()

    def get_node_vectors(self) -> NDArray[np.float32]:
        return self._concatenate_representations(self._model.entity_representations)

    def get_relation_vectors(self) -> NDArray[np.float32] | None:
        """Return a row for each relation, or None if the model has no relation parameters."""
        if not self._model.relation_representations:
            return None
        table = self._concatenate_representations(self._model.relation_representations)
        return table[::2] if self._model.use_inverse_triples else table

    @torch.no_grad()
    def _concatenate_representations(self, representations: Any) -> NDArray[np.float32]:
        self._model.eval()
        tables = [representation() for representation in representations]
        real = [torch.view_as_real(table) if table.is_complex() else table for table in tables]
        return torch.cat([table.reshape(len(table), -1) for table in real], dim=1).cpu().numpy()

    def _create_factory(self, rows: TripleArray) -> CoreTriplesFactory:
        return CoreTriplesFactory.create(
            torch.from_numpy(rows),
            num_entities=len(self._graph.labels),
            num_relations=len(self._graph.relations),
            create_inverse_triples=self._key in MODELS_WITH_INVERSE_TRIPLES,
        )


def compute_ranks(scores: NDArray[Any], targets: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return PyKEEN's realistic rank of each row's target column. NaN scores are filtered out."""
    evaluator = RankBasedEvaluator(metrics="mrr", add_defaults=False)
    table = torch.from_numpy(scores)
    true_scores = table.gather(1, torch.from_numpy(targets)[:, None])
    evaluator.process_scores_(torch.empty(0, 3), "tail", table, true_scores)
    return np.concatenate(evaluator.ranks["tail", "realistic"], dtype=np.float64)


class _SameKindNegativeSampler(NegativeSampler):
    """Replaces each tail with random nodes of the same kind.

    A term tail is mostly replaced with tails of the same relation. Uniform negatives alone are so
    easy that the vectors learn only which terms are frequent tails.
    """

    def __init__(
        self, *, kinds: NDArray[np.str_], mapped_triples: torch.Tensor, **kwargs: Any
    ) -> None:
        super().__init__(mapped_triples=mapped_triples, **kwargs)
        # Labels are sorted, so the nodes of one kind are one contiguous index range.
        _, first, kind, size = np.unique(
            kinds, return_index=True, return_inverse=True, return_counts=True
        )
        self._first, self._size = torch.tensor(first[kind]), torch.tensor(size[kind])
        self._is_term = torch.tensor(kinds == "term")
        self._sorted_tails = mapped_triples[mapped_triples[:, 1].argsort(stable=True), 2]
        self._relation_sizes = mapped_triples[:, 1].bincount()
        self._relation_starts = self._relation_sizes.cumsum(0) - self._relation_sizes

    def corrupt_batch(self, positive_batch: torch.Tensor) -> torch.Tensor:
        relation_ids, tails = positive_batch[:, 1:2], positive_batch[:, 2:]  # (batch, 1)
        negatives = positive_batch[:, None].repeat(1, self.num_negs_per_pos, 1)
        offsets = torch.randint(2**31, negatives.shape[:2])  # (batch, negatives)
        same_relation_tails = self._sorted_tails[
            self._relation_starts[relation_ids] + offsets % self._relation_sizes[relation_ids]
        ]
        # The first negative is always uniform.
        is_hard = self._is_term[tails] & (torch.arange(self.num_negs_per_pos) > 0)
        uniform_tails = self._first[tails] + offsets % self._size[tails]
        negatives[..., 2] = torch.where(is_hard, same_relation_tails, uniform_tails)
        return negatives  # (batch, negatives, 3)


class _TailTrainingLoop(SLCWATrainingLoop):
    """Scores a triple and its negatives together, to look up their head and relation once."""

    def _process_batch(self, batch: Any, start: int, stop: int, **_: Any) -> torch.Tensor:  # type: ignore[override]
        positives, negatives = (
            batch[key][start:stop].to(self.device) for key in ("positives", "negatives")
        )
        tails = torch.cat([positives[:, 2:], negatives[..., 2]], dim=1)  # (batch, 1 + negatives)
        scores = self.model.score_t(positives[:, :2], tails=tails)
        loss = self.loss.process_slcwa_scores(
            scores[:, :1], scores[:, 1:], num_entities=self.model.num_entities
        )
        return loss + self.model.collect_regularization_term()


class _ScheduleCallback(TrainingCallback):
    """Decays the learning rate linearly to zero over `total_epochs`, and reports each epoch."""

    def __init__(
        self, learning_rate: float, total_epochs: int, on_epoch_end: Callable[[int], None]
    ) -> None:
        super().__init__()
        self._learning_rate, self._total_epochs = learning_rate, total_epochs
        self._on_epoch_end = on_epoch_end
        self._elapsed_epochs = 0.0
        self.steps_per_epoch = 1

    def pre_batch(self, **kwargs: Any) -> None:
        remaining_fraction = 1 - self._elapsed_epochs / self._total_epochs
        self.optimizer.param_groups[0]["lr"] = self._learning_rate * remaining_fraction
        self._elapsed_epochs += 1 / self.steps_per_epoch

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        self._on_epoch_end(epoch)


def _check_choice(option: str, name: str, supported_names: list[str]) -> None:
    if name not in supported_names:
        raise KgnerError(
            f"{name!r} is not a supported PyKEEN {option}. "
            f"Use one of: {', '.join(sorted(supported_names))}."
        )
