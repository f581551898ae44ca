"""Detection of nested spans."""

from collections.abc import Collection

from kgner.document import Span


def find_nested_spans(spans: Collection[Span]) -> list[Span]:
    """Return the `spans` that a longer span contains."""
    nested, max_end = set(), -1
    for start, end in sorted({span[:2] for span in spans}, key=lambda s: (s[0], -s[1])):
        if end <= max_end:
            nested.add((start, end))
        max_end = max(max_end, end)
    return [span for span in spans if span[:2] in nested]
