"""Splitting a text of any length into windows that a network can read."""

from collections.abc import Iterator
from typing import NamedTuple

SENTENCE_ENDS = "。!?"


class Window(NamedTuple):
    """A slice of a text, which shares `before` and `after` characters with its neighbours."""

    start: int
    end: int
    before: int = 0
    after: int = 0

    def owns_span(self, start: int, end: int) -> bool:
        """Return whether the span from `start` to `end` is assigned to this window.

        An overlap is divided at its midpoint. A span that touches an overlapping boundary is
        rejected, because it may be truncated.
        """
        is_truncated = (self.before and start == self.start) or (self.after and end == self.end)
        inside = 2 * self.start + self.before <= start + end < 2 * self.end - self.after
        return inside and not is_truncated


def get_overlap(size: int) -> int:
    """Return the overlap of windows of `size`. Spans two characters shorter are never split."""
    return min(64, size // 3)


def split_into_windows(text: str, size: int, delimiters: str = SENTENCE_ENDS) -> Iterator[Window]:
    """Split after one of the `delimiters` if possible, and otherwise with an overlap."""
    start = before = 0
    while len(text) - start > size:
        earliest, limit = start + size // 3, start + size
        end = 1 + max(
            (text.rfind(delimiter, earliest, limit) for delimiter in delimiters), default=-1
        )
        end, after = (end, 0) if end else (limit, get_overlap(size))
        yield Window(start, end, before, after)
        start, before = end - after, after
    if text:
        yield Window(start, len(text), before)
