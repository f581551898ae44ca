"""Finding every occurrence of many terms at once."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from ahocorasick_rs import AhoCorasick, Implementation
from numpy.typing import NDArray

from kgner.text.normalization import to_code_points


class TermMatcher:
    """Matches non-empty terms. The terms and the text must be normalized in the same way."""

    def __init__(self, terms: Sequence[str]) -> None:
        self._terms = terms
        self._automaton = AhoCorasick(terms, implementation=Implementation.ContiguousNFA)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._terms,)

    def find(self, text: str) -> NDArray[np.int64]:
        """Return rows of (term index, start, end), including overlapping matches."""
        found = self._automaton.find_matches_as_indexes(text, overlapping=True)
        return np.fromiter(chain.from_iterable(found), np.int64, 3 * len(found)).reshape(-1, 3)

    def find_words(self, text: str) -> NDArray[np.int64]:
        """Return the matches that do not split a Latin word, as ct does in doctor."""
        matches, codes = self.find(text), to_code_points(text)
        letter = (codes >= ord("a")) & (codes <= ord("z"))
        inside_word = np.zeros(len(codes) + 1, dtype=bool)
        inside_word[1:-1] = letter[:-1] & letter[1:]
        return matches[~inside_word[matches[:, 1:]].any(axis=1)]
