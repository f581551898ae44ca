"""The training loop, which can resume from a checkpoint at any step."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from kgner.devices import get_compute_dtype, set_seed
from kgner.errors import KgnerError
from kgner.model.config import Config
from kgner.model.network.network import Network
from kgner.model.training import distributed
from kgner.model.training.callbacks import TrainingCallback
from kgner.model.training.checkpoint import Checkpoint
from kgner.model.training.examples import plan_epoch
from kgner.model.training.objective import Objective
from kgner.progress import ProgressCallback

WARMUP_FRACTION = 0.1
WEIGHT_DECAY = 0.01
MIN_TRANSITION_LEARNING_RATE = 0.02
INITIAL_LOSS_SCALE = 2.0**10
AVERAGING_INTERVAL_STEPS = 4
AVERAGING_FRACTION = 0.2  # The moving average covers about this fraction of the steps so far.
CHECKPOINT_INTERVAL_SECONDS = 60.0


class Trainer:
    """Trains `network` in place. With `compute_dev_metric`, it keeps the best epoch's weights."""

    def __init__(
        self,
        config: Config,
        network: Network,
        objective: Objective,
        example_sizes: Sequence[int],
        compute_dev_metric: Callable[[], float] | None = None,
        callbacks: Sequence[TrainingCallback] = (),
    ) -> None:
        self._callbacks = callbacks if distributed.is_main_process() else ()
        self._example_sizes = example_sizes
        self._config, self._network = config, network
        self._objective, self._compute_dev_metric = objective, compute_dev_metric
        is_recurrent = config.head == "crf" or "bilstm" in dict(config.context_layers)
        rng = np.random.default_rng(config.seed)
        batch_size = config.batch_characters * distributed.get_world_size()
        self._position_count = sum(example_sizes)
        self._batches = [
            (epoch, batch)
            for epoch in range(1, config.compute_epoch_count(self._position_count) + 1)
            for batch in plan_epoch(example_sizes, batch_size, is_recurrent, rng)
        ]
        self._optimizer = torch.optim.AdamW(_build_parameter_groups(config, network), fused=True)
        self._peak_rates = [group["lr"] for group in self._optimizer.param_groups]
        self._weights = [p for group in self._optimizer.param_groups for p in group["params"]]
        self._device = self._weights[0].device
        is_float16 = get_compute_dtype(self._device) == torch.float16
        self._scaler = torch.amp.GradScaler(
            self._device.type, INITIAL_LOSS_SCALE, enabled=is_float16
        )
        self._average = _clone_tensors(self._weights) if config.averaging else []
        self._best = _clone_tensors(self._weights) if compute_dev_metric else []
        self._step, self._epoch_loss = 0, torch.zeros((), device=self._device)
        self.history: list[dict[str, float]] = []

    def train(self, progress: ProgressCallback, checkpoint: Checkpoint | None = None) -> None:
        if checkpoint and (state := checkpoint.read()):
            self._load_state(state)
        step = torch.tensor(self._step, device=self._device)
        if distributed.all_reduce_sum(step) != step * distributed.get_world_size():
            raise KgnerError("Not every process can read the checkpoint. Put -o on a shared disk.")
        last_saved = time.monotonic()
        while self._step < len(self._batches):
            progress("Training", self._step, len(self._batches))
            epoch, batch = self._batches[self._step]
            self._train_step(batch)
            self._step += 1
            if self._step == len(self._batches) or self._batches[self._step][0] != epoch:
                self._end_epoch(epoch)
            is_due = time.monotonic() - last_saved >= CHECKPOINT_INTERVAL_SECONDS
            if checkpoint and is_due and distributed.is_main_process():
                checkpoint.write(self._get_state())
                last_saved = time.monotonic()
        progress("Training", self._step, len(self._batches))
        _copy_tensors(self._weights, self._best or self._average or self._weights)
        self._network.eval()

    def _train_step(self, batch: list[int]) -> None:
        # A seed for each step makes a resumed run identical to an uninterrupted one.
        set_seed(self._device, hash((self._config.seed, self._step)))
        elapsed = (self._step + 0.5) / len(self._batches)
        factor = min(elapsed / WARMUP_FRACTION, (1 - elapsed) / (1 - WARMUP_FRACTION))
        for group, peak_rate in zip(self._optimizer.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak_rate * factor
        if not self._network.training:
            self._network.train()
        if shard := distributed.shard_batch(batch):
            loss = self._objective.accumulate_gradients(shard, self._scaler)
            self._epoch_loss += loss
        else:
            self._scaler.scale(self._epoch_loss)  # The scaler initializes on first use.
        distributed.average_gradients(self._weights)
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._weights, 1.0)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        if self._average and (len(self._batches) - 1 - self._step) % AVERAGING_INTERVAL_STEPS == 0:
            rate = min(1.0, AVERAGING_INTERVAL_STEPS / (AVERAGING_FRACTION * (self._step + 1)))
            get_ema_multi_avg_fn(1 - rate)(self._average, self._weights, self._step)
        for callback in self._callbacks:  # The main process's shard is never empty.
            mean_loss = loss.item() / sum(self._example_sizes[index] for index in shard)
            metrics = {"loss": mean_loss, "learning_rate": self._config.learning_rate * factor}
            callback.on_step_end(self._step + 1, metrics)

    def _end_epoch(self, epoch: int) -> None:
        loss = distributed.all_reduce_sum(self._epoch_loss).item() / self._position_count
        self._epoch_loss.zero_()
        if not math.isfinite(loss):
            raise KgnerError(f"Training diverged in epoch {epoch}. Lower the learning rates.")
        entry = {"epoch": epoch, "loss": loss}
        if self._compute_dev_metric:
            _swap_tensors(self._weights, self._average)
            self._network.eval()
            entry["dev_f1"] = self._compute_dev_metric()
            if all(entry["dev_f1"] >= earlier["dev_f1"] for earlier in self.history):
                _copy_tensors(self._best, self._weights)
            _swap_tensors(self._weights, self._average)
        self.history.append(entry)
        for callback in self._callbacks:
            callback.on_epoch_end(epoch, {key: x for key, x in entry.items() if key != "epoch"})

    def _list_state_tensors(self) -> list[Tensor]:
        noise = [self._objective.confidence, self._objective.confidence_drop]
        return [*self._weights, *self._average, *self._best, *noise, self._epoch_loss]

    def _get_state(self) -> dict:
        return {
            "step": self._step,
            "history": self.history,
            "tensors": [tensor.detach() for tensor in self._list_state_tensors()],
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def _load_state(self, state: dict) -> None:
        self._step, self.history = state["step"], state["history"]
        _copy_tensors(self._list_state_tensors(), state["tensors"])
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        # The checkpoint holds only the main process's part of the loss.
        self._epoch_loss *= distributed.get_world_size() if distributed.is_main_process() else 0


def _build_parameter_groups(config: Config, network: Network) -> list[dict]:
    """Group parameters by learning rate and weight decay, with layer-wise decay of the rate."""
    rates = {p: config.learning_rate for p in network.parameters() if p.requires_grad}
    for depth, layer in enumerate(network.encoder.get_layer_parameters()):
        rates |= dict.fromkeys(layer, config.encoder_learning_rate * config.layer_decay**depth)
    if isinstance(transitions := getattr(network.head, "transitions", None), nn.Parameter):
        rates[transitions] = max(MIN_TRANSITION_LEARNING_RATE, config.learning_rate)
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter, rate in rates.items():
        groups.setdefault((rate, WEIGHT_DECAY * (parameter.dim() > 1)), []).append(parameter)
    return [{"params": p, "lr": rate, "weight_decay": decay} for (rate, decay), p in groups.items()]


def _clone_tensors(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


@torch.no_grad()
def _copy_tensors(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


@torch.no_grad()
def _swap_tensors(weights: Sequence[Tensor], others: Sequence[Tensor]) -> None:
    """Exchange the values of `weights` and `others` in place. `others` may be empty."""
    for weight, other in zip(weights, others, strict=False):
        original = weight.clone()
        weight.copy_(other)
        other.copy_(original)
