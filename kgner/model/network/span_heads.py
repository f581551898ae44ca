"""Heads that score every span up to a maximum length W, and so can find nested entities.

Both return log-odds [N, W, num_labels], indexed by a span's start and its length minus one.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, logsigmoid, pad, softplus

from kgner.devices import copy_to_device
from kgner.model.network.layout import PackedBatchLayout

SPAN_DIM = 128
PRIOR_LOG_ODDS = -8.0  # The initial bias, because few spans are entities.
TERM_BIAS_SCALE = 10  # Lets the term bias reach a useful size within a few hundred steps.


class SpanHead(nn.Module):
    """An MLP over a span's boundaries and length, plus a term-match bias and an inside score.

    The inside score is the log-probability that every character has the label, so a span
    cannot join the start of one entity to the end of another.
    """

    scores_spans = True

    def __init__(
        self,
        input_dim: int,
        num_labels: int,
        max_span_length: int,
        num_term_classes: int,
        smoothing: float,
    ) -> None:
        super().__init__()
        self._max_span_length, self._smoothing = max_span_length, smoothing
        self.start_projection = nn.Linear(input_dim, SPAN_DIM)
        self.end_projection = nn.Linear(input_dim, SPAN_DIM)
        self.length_embeddings = nn.Parameter(torch.zeros(max_span_length, SPAN_DIM))
        self.classifier = nn.Linear(SPAN_DIM, num_labels)
        self.inside_classifier = nn.Linear(input_dim, num_labels)
        self.term_bias = None
        if num_term_classes:
            self.term_bias = nn.Parameter(torch.zeros(num_term_classes, num_labels))
        nn.init.constant_(
            self.classifier.bias, PRIOR_LOG_ODDS / 2
        )  # The inside score adds the rest.
        nn.init.constant_(self.inside_classifier.bias, 2)

    def forward(self, hidden_states: Tensor, term_spans: Tensor | None) -> Tensor:
        starts = self.start_projection(hidden_states)
        ends = _gather_windows(self.end_projection(hidden_states), self._max_span_length)
        features = (ends + starts[:, None]).add_(self.length_embeddings.to(ends)).relu_()
        inside = logsigmoid(self.inside_classifier(hidden_states).float())
        inside = _gather_windows(inside, self._max_span_length).cumsum(dim=1)
        scores = self.classifier(features) + inside
        if self.term_bias is not None and term_spans is not None:
            scores = scores + TERM_BIAS_SCALE * embedding(term_spans, self.term_bias, padding_idx=0)
        return scores

    def compute_loss(
        self, scores: Tensor, spans: NDArray, layout: PackedBatchLayout, label_weights: Tensor
    ) -> Tensor:
        """Return each window's loss [B] for the gold `spans`, rows of (start, end, label)."""
        table = _build_smoothed_targets(spans, scores.shape, self._smoothing)
        nonzero = np.unravel_index(np.flatnonzero(table > 0), table.shape)
        indices = tuple(copy_to_device(np.stack(nonzero), scores.device))
        targets = copy_to_device(table[nonzero], scores.device)
        # Binary cross-entropy: -log(1 - p) for every span, corrected where the target is nonzero.
        losses, positives = softplus(scores).sum(dim=2), scores[indices]
        corrections = label_weights[indices[2]] * softplus(-positives) - softplus(positives)
        losses = losses.index_put(indices[:2], targets * corrections, accumulate=True)
        return _sum_valid_spans(losses, layout)


class AttentionSpanHead(nn.Module):
    """DG-SpanTCM's classifier: start and end networks, multiplicative attention, then a softmax."""

    scores_spans = True

    def __init__(self, input_dim: int, num_labels: int, max_span_length: int, *_: float) -> None:
        super().__init__()
        self._max_span_length = max_span_length
        self.start = nn.Sequential(nn.Linear(input_dim, SPAN_DIM), nn.GELU())
        self.end = nn.Sequential(nn.Linear(input_dim, SPAN_DIM), nn.GELU())
        self.query, self.key = nn.Linear(SPAN_DIM, SPAN_DIM), nn.Linear(SPAN_DIM, SPAN_DIM)
        self.length_embeddings = nn.Parameter(torch.zeros(max_span_length, SPAN_DIM))
        self.hidden = nn.Linear(SPAN_DIM, SPAN_DIM)
        self.classifier = nn.Linear(SPAN_DIM, num_labels)
        nn.init.constant_(self.classifier.bias, PRIOR_LOG_ODDS)

    def forward(self, hidden_states: Tensor, term_spans: Tensor | None) -> Tensor:
        starts, ends = self.start(hidden_states), self.end(hidden_states)
        keys = _gather_windows(self.key(ends), self._max_span_length)
        spans = self.query(starts)[:, None] * keys + starts[:, None]
        spans = spans + _gather_windows(ends, self._max_span_length)
        features = (self.hidden(spans) + self.length_embeddings.to(spans)).relu()
        # Class 0 of the softmax is "no entity", with a fixed logit of zero.
        logits = pad(self.classifier(features).float(), (1, 0))
        log_probabilities = logits.log_softmax(dim=2)[:, :, 1:].clamp(max=-1e-6)
        return log_probabilities - (1 - log_probabilities.exp()).log()

    def compute_loss(
        self, scores: Tensor, spans: NDArray, layout: PackedBatchLayout, label_weights: Tensor
    ) -> Tensor:
        starts, ends, labels = spans[spans[:, 1] - spans[:, 0] <= self._max_span_length].T
        classes = np.zeros(scores.shape[:2], dtype=np.int64)
        classes[starts, ends - starts - 1] = labels + 1
        no_entity = (1 - scores.sigmoid().sum(dim=2, keepdim=True)).clamp(min=1e-6).log()
        logits = torch.cat([no_entity, logsigmoid(scores)], dim=2)
        losses = cross_entropy(
            logits.flatten(0, 1),
            copy_to_device(classes, scores.device).flatten(),
            pad(label_weights, (1, 0), value=1),
            reduction="none",
        )
        return _sum_valid_spans(losses.view(classes.shape), layout)


def _gather_windows(values: Tensor, size: int) -> Tensor:
    """Convert [N, D] to sliding windows [N, size, D], zero-padded at the end."""
    indices = torch.arange(values.shape[0], device=values.device)[:, None]
    indices = indices + torch.arange(size, device=values.device)
    return pad(values, (0, 0, 0, size)).index_select(0, indices.flatten()).unflatten(0, (-1, size))


def _sum_valid_spans(losses: Tensor, layout: PackedBatchLayout) -> Tensor:
    """Reduce [N, W] to [B], excluding spans that include a window's boundary token."""
    lengths = 1 + torch.arange(losses.shape[1], device=losses.device)
    is_valid = (layout.position_ids > 0)[:, None] & (lengths <= layout.remaining[:, None])
    return layout.sum_by_window((losses * is_valid).sum(dim=1))


def _build_smoothed_targets(
    spans: NDArray, shape: torch.Size, smoothing: float
) -> NDArray[np.float32]:
    """Give each gold span 1 - `smoothing`, and the rest to the four spans one character off."""
    targets = np.zeros(shape, dtype=np.float32)
    neighbours = dict.fromkeys([(-1, 0), (1, 0), (0, -1), (0, 1)], smoothing / 4)
    for offsets, target in ({(0, 0): 1 - smoothing} | neighbours).items():
        starts, ends, labels = (spans + np.array([*offsets, 0])).T
        fits = (starts < ends) & (ends - starts <= shape[1])
        np.add.at(targets, (starts[fits], (ends - starts - 1)[fits], labels[fits]), target)
    return targets.clip(max=1)
