"""Conversion of text to the arrays that a network reads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from kgner.model.knowledge.bundle import Knowledge
from kgner.model.knowledge.featurizer import Arrays
from kgner.text.normalization import CharacterNormalizer, to_code_points
from kgner.text.vocabulary import END_MARK, START_MARK, Vocabulary
from kgner.text.windows import Window, split_into_windows

NUM_SPECIAL_TOKENS = len(START_MARK + END_MARK)

Item = TypeVar("Item")


class Batch(NamedTuple):
    """Concatenated windows. `lengths` includes the special token at each end of a window."""

    arrays: Arrays
    lengths: list[int]

    def split_windows(self) -> Iterator["Batch"]:
        """Yield each window as a batch of its own."""
        for start, end in pairwise(accumulate(self.lengths, initial=0)):
            yield Batch({name: x[start:end] for name, x in self.arrays.items()}, [end - start])


@dataclass(frozen=True)
class Preprocessor:
    normalizer: CharacterNormalizer
    vocabulary: Vocabulary
    knowledge: Knowledge
    window_size: int
    delimiters: str  # The characters after which a text is split without overlap.
    max_span_length: int  # 0 for a tag head.

    def split_text(self, text: str) -> Iterator[tuple[Window, str]]:
        """Yield each window of `text` with its normalized characters."""
        normalized = self.normalizer(text)
        for window in split_into_windows(normalized, self.window_size, self.delimiters):
            yield window, normalized[window.start : window.end]

    def collate_batch(self, chunks: Sequence[str]) -> Batch:
        text = "".join(START_MARK + chunk + END_MARK for chunk in chunks)
        arrays = self.knowledge.compute_features(text, self.max_span_length)
        arrays["input_ids"] = self.vocabulary.get_ids(to_code_points(text))
        return Batch(arrays, [len(chunk) + NUM_SPECIAL_TOKENS for chunk in chunks])


def batch_by_size(sized_items: Iterable[tuple[Item, int]], max_size: int) -> Iterator[list[Item]]:
    """Group consecutive items up to a total of `max_size`. A larger item is a batch alone."""
    batch: list[Item] = []
    total = 0
    for item, size in sized_items:
        if batch and total + size > max_size:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
