"""Heads that give each character a BIO tag: softmax and CRF."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kgner.devices import copy_to_device
from kgner.model.decoding.crf import LinearChainCRF
from kgner.model.decoding.tags import build_transition_mask, count_tags, spans_to_tags
from kgner.model.network.layout import PackedBatchLayout


class SoftmaxHead(nn.Module):
    """Emissions [N, num_tags]. The loss is per position, but decoding is still constrained."""

    scores_spans = False

    def __init__(self, input_dim: int, num_labels: int) -> None:
        super().__init__()
        num_tags = count_tags(num_labels)
        self.classifier = nn.Linear(input_dim, num_tags)
        self.transitions: Tensor = nn.Buffer(torch.zeros(num_tags, num_tags))

    def forward(self, hidden_states: Tensor, term_spans: Tensor | None) -> Tensor:
        return self.classifier(hidden_states).float()

    def compute_loss(
        self, scores: Tensor, spans: NDArray, layout: PackedBatchLayout, label_weights: Tensor
    ) -> Tensor:
        """Return each window's loss [B] for the gold `spans`, rows of (start, end, label)."""
        tags = copy_to_device(spans_to_tags(spans, len(scores)), scores.device)
        losses = cross_entropy(scores, tags, _expand_to_tags(label_weights), reduction="none")
        return layout.sum_by_window(losses)


class CRFHead(SoftmaxHead):
    def __init__(self, input_dim: int, num_labels: int) -> None:
        super().__init__(input_dim, num_labels)
        self.transitions = nn.Parameter(self.transitions.clone())
        self._transition_mask = build_transition_mask(num_labels)

    def compute_loss(
        self, scores: Tensor, spans: NDArray, layout: PackedBatchLayout, label_weights: Tensor
    ) -> Tensor:
        tags = spans_to_tags(spans, len(scores))
        losses = compute_crf_loss(
            scores, self.transitions, self._transition_mask, tags, layout.lengths
        )
        # A path has one likelihood, so a window's weight is the mean weight of its entities.
        tag_ids = copy_to_device(tags, scores.device)
        is_start = (tag_ids % 2).to(scores)
        excess = layout.sum_by_window(is_start * (_expand_to_tags(label_weights)[tag_ids] - 1))
        return losses * (1 + excess / layout.sum_by_window(is_start).clamp(1))


def compute_crf_loss(
    emissions: Tensor, transitions: Tensor, mask: NDArray, tags: NDArray, lengths: list[int]
) -> Tensor:
    """Return each window's negative log-likelihood, [B]. `mask` is added to `transitions`."""
    return _NegativeLogLikelihood.apply(emissions, transitions, mask, tags, lengths)


class _NegativeLogLikelihood(torch.autograd.Function):
    """The gradient is expected minus observed counts, so autograd never records the recursion.

    The recursion runs on the host, where one of its steps is faster than a kernel launch.
    """

    @staticmethod
    def forward(
        ctx: Any,
        emissions: Tensor,
        transitions: Tensor,
        mask: NDArray,
        tags: NDArray,
        lengths: list[int],
    ) -> Tensor:
        ctx.crf = LinearChainCRF(
            emissions.numpy(force=True), transitions.numpy(force=True) + mask, lengths
        )
        ctx.tags, ctx.lengths = tags, lengths
        return emissions.new_tensor(-ctx.crf.compute_log_likelihood(tags))

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        window_weights, tags = grad_output.numpy(force=True), ctx.tags
        position_weights = np.repeat(window_weights, ctx.lengths)
        emission_grad = ctx.crf.compute_marginals()
        emission_grad[np.arange(len(tags)), tags] -= 1
        emission_grad *= position_weights[:, None]

        transition_grad = ctx.crf.compute_expected_transitions(window_weights)
        position_weights[np.cumsum(ctx.lengths)[:-1]] = 0  # No transition enters a window.
        np.subtract.at(transition_grad, (tags[:-1], tags[1:]), position_weights[1:])
        grads = (grad_output.new_tensor(grad) for grad in (emission_grad, transition_grad))
        return *grads, None, None, None


def _expand_to_tags(label_weights: Tensor) -> Tensor:
    return torch.cat([label_weights.new_ones(1), label_weights.repeat_interleave(2)])
