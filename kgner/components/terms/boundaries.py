"""Word boundary checks for term matches."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from math import inf, log
from pathlib import Path

from kgner.components.vocabulary import load_graph_vocabulary

MAX_WORD_LENGTH = 5  # Of the words around a match. A match of this length is never a coincidence.
CONTEXT_LENGTH = 4  # The characters on each side of a match that are segmented with it.
TERM_FREQUENCY = 300  # The minimum frequency of a term, on the scale of jieba's counts.
MATCH_PRIOR = 2  # The factor by which another segmentation must be more probable.
_TOTAL_FREQUENCY = 60_000_000
_COMMON_WORD = re.compile(r"\n([\u4e00-\u9fff]{1,4}) (\d\d+)")
# With one of these, a term becomes another word: 肠鸣音, 乳头状, 组织学.
_DERIVATIONAL_SUFFIXES = frozenset("音状样学")

# After these characters, an edge may be in the middle of a Latin word or a number.
_JOINING_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789.非")
_WORD_START = r"(?<=[a-z])[a-z]|(?<=\d)\d|(?<=\d\.)\d(?!型)|(?<=非)(?<![并而除绝]非)"
_UNIT = r"(?<=\d)(?:[mkuμ]?g|[md]?l|[cm]m|i?u)(?![a-z])"
_STARTS_INSIDE_WORD = re.compile(f"{_WORD_START}|{_UNIT}")
# After one or two letters, a number is part of the name (CA125) unless it is a value or a date.
_VALUE = r"\d{4}[-/年]|\d+(?:\.\d| ?(?:[%×*次]|[a-zμ]{1,4}/|mmhg))"
_ENDS_INSIDE_WORD = re.compile(
    rf"(?<=[a-z])[a-z]|(?<=\d)\d(?!\d*\.\d)|(?<=[a-z])(?<![a-z]{{3}})(?!{_VALUE})\d"
)


@cache
def _load_word_frequencies() -> dict[str, int]:
    """Return the counts of jieba's common words. Reading its file is faster than importing it."""
    spec = find_spec("jieba")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("No module named 'jieba'", name="jieba")
    text = Path(spec.origin).with_name("dict.txt").read_text(encoding="utf-8")
    return {word: int(count) for word, count in _COMMON_WORD.findall(text)}


class WordBoundaryChecker:
    """A unigram segmenter over general words, the graph's terms and the dictionary's `terms`."""

    def __init__(self, terms: Iterable[str]) -> None:
        self._terms = load_graph_vocabulary().terms.union(terms)
        self._words = _load_word_frequencies()

    def is_stem(self, text: str, end: int) -> bool:
        """Return whether a suffix at `end` derives another word: 乳头状癌, but not 发热状态."""
        return (
            text[end : end + 1] in _DERIVATIONAL_SUFFIXES and text[end : end + 2] not in self._words
        )

    def is_word(self, text: str, start: int, end: int) -> bool:
        """Return whether [start, end) of normalized `text` is a word, or nested in a longer one."""
        if text[start - 1] in _JOINING_CHARACTERS and _STARTS_INSIDE_WORD.match(text, start):
            return False
        if text[end - 1] in _JOINING_CHARACTERS and _ENDS_INSIDE_WORD.match(text, end):
            return False
        if end - start >= MAX_WORD_LENGTH or not (
            self._has_word_across(text, start) or self._has_word_across(text, end)
        ):
            return True
        lower = max(start - CONTEXT_LENGTH, 0)
        return self._is_segment(text[lower : end + CONTEXT_LENGTH], start - lower, end - lower)

    def _is_segment(self, text: str, start: int, end: int, must_split: bool = False) -> bool:
        """Return whether [start, end) is a word of `text`, or a constituent of one."""
        for word_start, word_end in self._segment_text(text, (start, end), must_split):
            if word_start <= start and end <= word_end:
                word = text[word_start:word_end]
                if end - start == 1:  # 癌 is a constituent of the term 胃癌, but 面 is not of 表面.
                    return word in self._terms
                return word_start == start or self._is_segment(
                    word, start - word_start, end - word_start, must_split=True
                )
        return False

    def _has_word_across(self, text: str, offset: int) -> bool:
        """Return whether a general word of 2 or 3 characters spans `offset`."""
        if not 0 < offset < len(text) or text[offset - 1] < "\u4e00" or text[offset] < "\u4e00":
            return False
        return (
            text[offset - 1 : offset + 1] in self._words
            or text[offset - 1 : offset + 2] in self._words
            or (offset > 1 and text[offset - 2 : offset + 1] in self._words)
        )

    def _segment_text(
        self, text: str, match: tuple[int, int], must_split: bool
    ) -> Iterator[tuple[int, int]]:
        """Yield the word ranges of the Viterbi segmentation, last first.

        `match` has a higher prior. With `must_split`, the whole of `text` is not a word.
        """
        words, terms = self._words, self._terms
        scores, previous_offsets = [0.0], [0]
        for end in range(1, len(text) + 1):
            starts = range(max(end - MAX_WORD_LENGTH, must_split and end == len(text)), end)
            best_score, best_start = -inf, 0
            for start in (*starts, match[0]) if end == match[1] else starts:
                word = text[start:end]
                count = words.get(word, end - start == 1)
                if word in terms:
                    count = max(count, TERM_FREQUENCY) * (
                        MATCH_PRIOR if (start, end) == match else 1
                    )
                if count and (score := scores[start] + log(count / _TOTAL_FREQUENCY)) > best_score:
                    best_score, best_start = score, start
            scores.append(best_score)
            previous_offsets.append(best_start)
        end = len(text)
        while end:
            yield previous_offsets[end], end
            end = previous_offsets[end]
