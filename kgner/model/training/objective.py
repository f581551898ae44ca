"""A batch's gradient, with the options that apply to every head: class weights, noise and FGM."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kgner.devices import autocast, get_compute_dtype
from kgner.model.config import Config
from kgner.model.inference.preprocessor import Preprocessor
from kgner.model.inference.torch_backend import TorchBackend
from kgner.model.network.layout import PackedBatchLayout
from kgner.model.training.augmentation import TypoAugmentation
from kgner.model.training.examples import Example, pack_spans

NOISE_PENALTY = 4.0
MAX_RELATIVE_EPSILON = 0.1


class Objective:
    def __init__(
        self,
        config: Config,
        examples: Sequence[Example],
        num_labels: int,
        preprocessor: Preprocessor,
        backend: TorchBackend,
    ) -> None:
        self._config, self._examples = config, examples
        self._preprocessor, self._backend = preprocessor, backend
        label_weights = compute_class_weights(examples, num_labels, config.class_weights)
        self._label_weights = label_weights.to(backend.device)
        if config.typo_rate:
            self._typos = TypoAugmentation(config.typo_rate, preprocessor.knowledge, examples)
        # For each example, the last confidence in its labels, and a decaying sum of its drops.
        self.confidence = torch.zeros(len(examples), device=backend.device)
        self.confidence_drop = torch.zeros(len(examples), device=backend.device)

    def accumulate_gradients(self, indices: list[int], scaler: torch.amp.GradScaler) -> Tensor:
        """Add the scaled gradient of the examples at `indices`, and return their summed loss."""
        config, network, device = self._config, self._backend.network, self._backend.device
        examples = [self._examples[index] for index in indices]
        if config.typo_rate:
            examples = list(map(self._typos.add_typos, examples))
        batch = self._preprocessor.collate_batch([example.characters for example in examples])
        (model_inputs, layout), spans = self._backend.prepare_inputs(batch), pack_spans(examples)
        weights: Tensor | float = 1.0
        if config.noise_aware:
            weights = 1 / (1 + NOISE_PENALTY * self.confidence_drop[indices])

        def forward_backward(perturbation: Tensor | None) -> Tensor:
            with autocast(device, get_compute_dtype(device)):
                scores = network(model_inputs, layout, perturbation)
            losses = network.head.compute_loss(scores, spans, layout, self._label_weights)
            scaler.scale((weights * losses).sum() / config.batch_characters).backward()
            return losses.detach()

        if config.fgm:
            shape = (sum(batch.lengths), network.encoder.hidden_size)
            perturbation = torch.zeros(shape, device=device, requires_grad=True)
            losses = forward_backward(perturbation)
            gradient = perturbation.grad
            assert gradient is not None
            direction = gradient / _compute_window_norms(gradient, layout).clamp(min=1e-20)
            forward_backward(self._compute_epsilon(model_inputs["input_ids"], layout) * direction)
        else:
            losses = forward_backward(None)
        if config.noise_aware:
            entity_counts = losses.new_tensor([len(example.spans) for example in examples])
            self._update_confidence(indices, (-losses / (1 + entity_counts)).exp())
        return losses.sum()

    @torch.no_grad()
    def _compute_epsilon(self, input_ids: Tensor, layout: PackedBatchLayout) -> Tensor | float:
        """Return the FGM epsilon, capped relative to the embeddings if they are the only input."""
        if self._config.has_transformer or self._config.knowledge:
            return self._config.fgm
        embeddings = self._backend.network.encoder.forward_frozen_layers(input_ids, layout)
        norms = _compute_window_norms(embeddings, layout)
        return (MAX_RELATIVE_EPSILON * norms).clamp(max=self._config.fgm)

    def _update_confidence(self, indices: list[int], confidence: Tensor) -> None:
        """Record drops in `confidence`, which indicate noisy labels."""
        drop = (self.confidence[indices] - confidence).clamp(min=0)
        self.confidence_drop[indices] = self.confidence_drop[indices] / 2 + drop
        self.confidence[indices] = confidence


def _compute_window_norms(values: Tensor, layout: PackedBatchLayout) -> Tensor:
    """Return at each position the L2 norm of its whole window, [N, 1]."""
    return layout.sum_by_window(values.square().sum(dim=1)).sqrt()[layout.window_ids, None]


def compute_class_weights(examples: Sequence[Example], num_labels: int, power: float) -> Tensor:
    """Return (1 / frequency) ** `power` for each label, scaled to a mean of 1 over entities."""
    labels = np.concatenate([example.spans[:, 2] for example in examples])
    counts = np.bincount(labels, minlength=num_labels).clip(min=1)
    weights = counts**-power
    return torch.tensor(weights / np.average(weights, weights=counts), dtype=torch.float32)
