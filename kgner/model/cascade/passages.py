"""Splitting texts into CRF input sequences, and converting character offsets to unit indices."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kgner.model.cascade.bioes import UnitSpan
from kgner.model.cascade.units import Unit, split_units
from kgner.text.windows import Window, split_into_windows

MAX_PASSAGE_LENGTH = 1024

# Start and end in the whole text, and the label id.
TextSpan = tuple[int, int, int]


class Passage(NamedTuple):
    """A window of a normalized text, and its units."""

    window: Window
    text: str
    units: list[Unit]

    def to_text_span(self, unit_span: UnitSpan) -> TextSpan:
        first, stop, label = unit_span
        offset = self.window.start
        return offset + self.units[first].start, offset + self.units[stop - 1].end, label

    def to_unit_spans(self, spans: Iterable[TextSpan]) -> set[UnitSpan]:
        """Convert the `spans` whose offsets align with unit boundaries in this passage."""
        offset = self.window.start
        firsts = {offset + unit.start: index for index, unit in enumerate(self.units)}
        stops = {offset + unit.end: index + 1 for index, unit in enumerate(self.units)}
        return {
            (firsts[start], stops[end], label)
            for start, end, label in spans
            if start in firsts and end in stops
        }


def split_passages(normalized_text: str, kind: str) -> Iterator[Passage]:
    for window in split_into_windows(normalized_text, MAX_PASSAGE_LENGTH):
        text = normalized_text[window.start : window.end]
        yield Passage(window, text, split_units(text, kind))
