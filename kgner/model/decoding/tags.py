"""BIO tags, for the heads that need them: O is 0, and label n has B at 2n + 1 and I at 2n + 2."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kgner.model.decoding.crf import OUTSIDE, LinearChainCRF
from kgner.model.decoding.spans import Candidates, select_outermost_spans


def count_tags(num_labels: int) -> int:
    return 2 * num_labels + 1


def build_transition_mask(num_labels: int) -> NDArray[np.float32]:
    """Return 0 for a legal transition and -inf otherwise. An I follows only its own B or I."""
    transitions = np.zeros((count_tags(num_labels),) * 2, dtype=np.float32)
    inside = np.arange(2, len(transitions), 2)
    transitions[:, inside] = -np.inf
    transitions[inside - 1, inside] = transitions[inside, inside] = 0
    return transitions


def spans_to_tags(spans: NDArray, length: int) -> NDArray[np.int64]:
    """Return `length` tags for the outermost of `spans`, rows of (start, end, label)."""
    tags = np.full(length, OUTSIDE)
    for start, end, label in select_outermost_spans(map(tuple, spans.tolist())):
        tags[start:end] = 2 * label + 2
        tags[start] = 2 * label + 1
    return tags


def decode_tags(emissions: NDArray, transitions: NDArray, lengths: Sequence[int]) -> Candidates:
    """Return the spans of the best legal path, each with its marginal probability."""
    crf = LinearChainCRF(emissions, transitions, lengths)
    tags = crf.decode_viterbi()
    is_inside = (tags > 0) & (tags % 2 == 0)
    starts = np.flatnonzero(tags % 2)
    ends, labels = 1 + np.flatnonzero((tags[:-1] > 0) & ~is_inside[1:]), tags[starts] // 2
    return Candidates(starts, ends, labels, compute_span_probabilities(crf, starts, ends, labels))


def compute_span_probabilities(
    crf: LinearChainCRF, starts: NDArray, ends: NDArray, labels: NDArray
) -> NDArray[np.float64]:
    """Return P(B at start) * P(each I | the tag before it) * P(no further I | the last tag)."""
    begin_tags, inside_counts = 2 * labels + 1, ends - starts - 1
    span = np.repeat(np.arange(len(starts)), inside_counts)
    offsets = np.arange(len(span)) - (np.cumsum(inside_counts) - inside_counts)[span]
    probabilities = crf.compute_marginals()[starts, begin_tags]
    previous_tags = begin_tags[span] + (offsets > 0)
    steps = crf.compute_conditionals(
        starts[span] + 1 + offsets, previous_tags, begin_tags[span] + 1
    )
    np.multiply.at(probabilities, span, steps)
    last_tags = begin_tags + (inside_counts > 0)
    return probabilities * (1 - crf.compute_conditionals(ends, last_tags, begin_tags + 1))
