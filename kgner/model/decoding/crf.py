"""The mathematics of a linear-chain CRF, for packed windows.

The tag of each window's special tokens, and of padding, is fixed at OUTSIDE. OUTSIDE to OUTSIDE
scores zero, so no recursion needs a mask or start and end scores.
Shapes: N positions, B windows, T steps of the longest window, K tags.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

OUTSIDE = 0
MIN_EMISSION = (
    -100.0
)  # Bounds scores from below, so that a legal path's probability never underflows.


class LinearChainCRF:
    """Emissions [N, K] under transitions [from K, to K], where -inf forbids a transition."""

    def __init__(self, emissions: NDArray, transitions: NDArray, lengths: Sequence[int]) -> None:
        sizes, tags = np.asarray(lengths), len(transitions)
        if emissions.shape != (sizes.sum(), tags):
            raise ValueError(f"Expected emissions {(sum(lengths), tags)}, got {emissions.shape}")
        self._window, self._step = np.nonzero(np.arange(sizes.max()) < sizes[:, None])  # [N]
        self._cells = self._step * len(sizes) + self._window  # [N], flat indices into [T, B]
        # Subtracting a position's best score, or a constant from every step, changes no ranking.
        self._transitions = transitions.astype(np.float64) - transitions[OUTSIDE, OUTSIDE]
        best = np.ascontiguousarray(emissions.T).max(axis=0)
        fixed = np.where(np.arange(tags) == OUTSIDE, 0, -np.inf).astype(emissions.dtype)
        rows = np.vstack([np.maximum(emissions - best[:, None], MIN_EMISSION), fixed])
        sources = np.full(sizes.max() * len(sizes), -1)
        inner = np.flatnonzero((self._step > 0) & (self._step < sizes[self._window] - 1))
        sources[self._cells[inner]] = inner
        self._emissions = rows.take(sources, axis=0).reshape(-1, len(sizes), tags)  # [T, B, K]
        self._factors = np.exp(self._transitions)

    def decode_viterbi(self) -> NDArray[np.int64]:
        """Return the tags of the best path, [N]."""
        best = self._emissions.transpose(0, 2, 1).astype(np.float32, order="C")  # [T, K, B]
        transition_scores = self._transitions.astype(np.float32)
        transitions = transition_scores[:, :, None].repeat(best.shape[2], axis=2)  # [K, K, B]
        for before, current in zip(best[:, :, None], best[1:], strict=False):
            current += np.maximum.reduce(before + transitions)
        path = np.full(self._emissions.shape[:2], OUTSIDE)  # [T, B]
        for step in range(len(path) - 2, 0, -1):
            path[step] = (best[step] + transition_scores.take(path[step + 1], axis=1)).argmax(
                axis=0
            )
        return self._pack_rows(path)

    def compute_log_likelihood(self, tags: NDArray) -> NDArray[np.float64]:
        """Return the log-probability of each window's `tags`, [B]."""
        steps = self._transitions[np.roll(tags, 1), tags]
        scores = steps + self._emissions[self._step, self._window, tags]
        return np.bincount(self._window, scores) - np.log(self._forward[1]).sum(axis=(0, 2))

    def compute_marginals(self) -> NDArray[np.float64]:
        """Return the probability of each tag at each position, [N, K]."""
        return self._pack_rows(self._forward[0] * self._backward[0])

    def compute_expected_transitions(self, weights: NDArray) -> NDArray[np.float64]:
        """Return the expected transition counts [K, K], summed over windows with `weights` [B]."""
        stepping = self._step > 0
        step, window = self._step[stepping], self._window[stepping]
        before = self._forward[0][step - 1, window] * weights[window, None]
        return self._factors * (before.T @ self._backward[1][step, window])

    def compute_conditionals(self, positions: NDArray, before: NDArray, tags: NDArray) -> NDArray:
        """Return P(`tags` at `positions` | the tags `before` at the preceding positions)."""
        step, window = self._step[positions], self._window[positions]
        beta, weighted_beta = self._backward
        joint = self._factors[before, tags] * weighted_beta[step, window, tags]
        return joint / beta[step - 1, window, before]

    @cached_property
    def _potentials(self) -> NDArray[np.float64]:
        return np.exp(self._emissions, dtype=np.float64)

    @cached_property
    def _forward(self) -> tuple[NDArray, NDArray]:
        """Alpha [T, B, K], scaled to sum to one at each step, and the scales [T, B, 1]."""
        alpha = self._potentials.copy()
        scales, ones = np.ones((*alpha.shape[:2], 1)), np.ones((alpha.shape[2], 1))
        for before, current, scale in zip(alpha, alpha[1:], scales[1:], strict=False):
            current *= before.dot(self._factors)
            current /= current.dot(ones, out=scale)
        return alpha, scales

    @cached_property
    def _backward(self) -> tuple[NDArray, NDArray]:
        """Beta [T, B, K] under the same scales, and beta times the step's own potentials."""
        weighted_beta = self._potentials / self._forward[1]
        beta, reverse = np.ones_like(weighted_beta), np.ascontiguousarray(self._factors.T)
        for after, current, weighted in zip(
            weighted_beta[::-1], beta[-2::-1], weighted_beta[-2::-1], strict=False
        ):
            weighted *= after.dot(reverse, out=current)
        return beta, weighted_beta

    def _pack_rows(self, rows: NDArray) -> NDArray:
        return rows.reshape(-1, *rows.shape[2:]).take(self._cells, axis=0)
