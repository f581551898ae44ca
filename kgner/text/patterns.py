"""Regular expressions built from literal phrases, and text with matches removed."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

HAN = "[\u3400-\u9fff]"


def build_alternation(phrases: Iterable[str]) -> str:
    """Return a pattern that matches the longest of the non-empty `phrases`."""
    longest_first = sorted(filter(None, phrases), key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})"


class CompactText:
    """A text without some of its ranges, with offset conversion in both directions."""

    def __init__(self, source: str, removed_ranges: Iterable[tuple[int, int]]) -> None:
        """`removed_ranges` holds sorted, disjoint (start, end) offsets into `source`."""
        parts, previous_end = [], 0
        self._removed: list[int] = []
        for start, end in removed_ranges:
            parts.append(source[previous_end:start])
            self._removed += range(start, end)
            previous_end = end
        self.text = "".join(parts) + source[previous_end:]
        self._gaps = [offset - count for count, offset in enumerate(self._removed)]

    def to_compact_offset(self, source_offset: int) -> int:
        return source_offset - bisect_left(self._removed, source_offset)

    def to_source_range(self, start: int, end: int) -> tuple[int, int]:
        """Return the source offsets of the non-empty range `text[start:end]`."""
        return start + bisect_right(self._gaps, start), end + bisect_left(self._gaps, end)
