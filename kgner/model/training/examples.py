"""Training examples, and their batches for an epoch."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgner.document import Document
from kgner.model.inference.preprocessor import NUM_SPECIAL_TOKENS, Preprocessor, batch_by_size

BATCHES_PER_BUCKET = 32
LOOKAHEAD = 16


class Example(NamedTuple):
    characters: str
    spans: NDArray[np.int64]  # rows of (start, end, label), relative to the start token

    @property
    def size(self) -> int:
        return len(self.characters) + NUM_SPECIAL_TOKENS


def build_examples(
    documents: Sequence[Document], preprocessor: Preprocessor, labels: Sequence[str]
) -> list[Example]:
    """Return one example for each window. An entity that crosses its boundary is clipped."""
    label_ids = {label: index for index, label in enumerate(labels)}
    examples = []
    for document in documents:
        spans = sorted({(e.start, e.end, label_ids[e.label]) for e in document.entities})
        for window, characters in preprocessor.split_text(document.text):
            first = bisect_left(spans, (window.start - preprocessor.window_size,))
            nearby = spans[first : bisect_left(spans, (window.end,))]
            rows = np.array([s for s in nearby if s[1] > window.start], np.int64).reshape(-1, 3)
            rows[:, :2] = rows[:, :2].clip(window.start, window.end) - window.start + 1
            examples.append(Example(characters, rows))
    return examples


def pack_spans(examples: Sequence[Example]) -> NDArray[np.int64]:
    """Return the spans of `examples`, with offsets into their packed batch."""
    offsets = np.cumsum([0, *(example.size for example in examples[:-1])])
    shifts = np.outer(offsets, [1, 1, 0])
    return np.concatenate([e.spans + shift for e, shift in zip(examples, shifts, strict=True)])


def plan_epoch(
    sizes: Sequence[int], max_size: int, by_length: bool, rng: np.random.Generator
) -> list[list[int]]:
    """Return shuffled batches of indices into `sizes`, each filled up to `max_size` positions.

    `by_length` buckets similar lengths, which reduces padding in recurrent layers.
    """
    order = rng.permutation(len(sizes)).tolist()
    if by_length:
        buckets = batch_by_size(((i, sizes[i]) for i in order), BATCHES_PER_BUCKET * max_size)
        order = [index for bucket in buckets for index in sorted(bucket, key=sizes.__getitem__)]
    batches = []
    while order:
        batch = [order.pop()]
        remaining = max_size - sizes[batch[0]]
        while fitting := [i for i in order[-LOOKAHEAD:] if sizes[i] <= remaining]:
            batch.append(order.pop(order.index(fitting[-1], -LOOKAHEAD)))
            remaining -= sizes[batch[-1]]
        batches.append(batch)
    return [batches[index] for index in rng.permutation(len(batches))]
