"""An index of a text's entity offsets, and the cues assigned to each entity."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from kgner.components.assertions.cues import CATEGORIES, CueMatcher

MAX_GAP_LENGTH = 12  # Between an entity and its `after` cue, or the next entity of its list.
MAX_MENTION_LENGTH = 128  # A cue further inside an entity does not apply to it.


class MentionIndex:
    """Entity ranges in `text`, sorted by start. Overlapping ranges form one group."""

    def __init__(self, text: str, starts: list[int], ends: list[int], matcher: CueMatcher) -> None:
        self.text, self.starts, self.ends, self._matcher = text, starts, ends, matcher
        # For each category, the cue text by entity index.
        self.cues: dict[str, dict[int, str]] = {category: {} for category in CATEGORIES}
        self._group_starts: list[int] = []
        self._group_ends: list[int] = []
        group_end = -1
        for start, end in zip(starts, ends, strict=True):
            if start >= group_end:
                self._group_starts.append(start)
                self._group_ends.append(group_end := end)
            elif end > group_end:
                self._group_ends[-1] = group_end = end

    def find_indices(self, start: int, end: int) -> range:
        """Return the indices of the entities that start in [start, end)."""
        return range(bisect_left(self.starts, start), bisect_left(self.starts, end))

    def assign_cue(self, category: str, start: int, end: int, cue: str) -> None:
        """Assign `cue` to the entities that start in [start, end)."""
        cues = self.cues[category]
        for index in self.find_indices(start, end):
            cues[index] = cue

    def find_previous_group(self, offset: int) -> tuple[int, int]:
        """Return the range of the last group that starts before `offset`, or (-1, -1)."""
        group = bisect_left(self._group_starts, offset) - 1
        return (self._group_starts[group], self._group_ends[group]) if group >= 0 else (-1, -1)

    def find_next_start(self, offset: int) -> int:
        """Return the first entity start at or after `offset`, or the text's length."""
        index = bisect_left(self.starts, offset)
        return self.starts[index] if index < len(self.starts) else len(self.text)

    def find_enclosing(self, offset: int) -> Iterator[int]:
        """Yield the indices of the entities with start < offset < end."""
        group_start, group_end = self.find_previous_group(offset)
        if group_end > offset:
            indices = self.find_indices(max(group_start, offset - MAX_MENTION_LENGTH), offset)
            yield from (index for index in indices if self.ends[index] > offset)

    def has_range(self, start: int, end: int) -> bool:
        """Return whether an entity, or a run of adjacent entities, spans exactly [start, end)."""
        reachable = {start}
        for index in self.find_indices(start, end):
            if self.starts[index] in reachable:
                reachable.add(self.ends[index])
        return end in reachable

    def find_list_start(self, offset: int, category: str, lower_bound: int) -> int:
        """Return the start of the entity list whose last group starts before `offset`."""
        group = bisect_left(self._group_starts, offset) - 1
        while group and self._group_starts[group - 1] >= lower_bound:
            if not self._is_joined(group - 1, category):
                break
            group -= 1
        return self._group_starts[group]

    def find_list_end(self, offset: int, category: str) -> int:
        """Return the end of the entity list whose first group contains `offset`."""
        group = bisect_right(self._group_starts, offset) - 1
        while group + 1 < len(self._group_starts) and self._is_joined(group, category):
            group += 1
        return self._group_ends[group]

    def _is_joined(self, group: int, category: str) -> bool:
        """Return whether a joiner, or one untagged list item, follows `group` up to the next."""
        start, end = self._group_ends[group], self._group_starts[group + 1]
        if end - start > MAX_GAP_LENGTH:
            return False
        gap = self.text[start:end].replace('"', "")
        joiners = self._matcher.phrases[category, "joiners"]
        return gap in joiners or (
            gap[:1] in joiners
            and gap[-1:] in joiners
            and gap[1:-1] in self._matcher.vocabulary.findings
        )
