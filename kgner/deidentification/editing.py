"""Replacement of spans of a document's text, which keeps entities and sections aligned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kgner.document import Document

Replacement = tuple[int, int, str]  # Start, end and the new text.


def replace_spans(document: Document, replacements: Sequence[Replacement]) -> Document:
    """Return `document` with the sorted, disjoint, non-empty spans of `replacements` replaced.

    An entity or section with no character left is dropped.
    """
    widths = np.ones(len(document.text), dtype=np.intp)  # Output characters per input character.
    pieces: list[str] = []
    position = 0
    for start, end, new_text in replacements:
        shared_length = min(end - start, len(new_text))
        widths[start + shared_length : end] = 0
        widths[end - 1] += len(new_text) - shared_length
        pieces += document.text[position:start], new_text
        position = end
    text = "".join([*pieces, document.text[position:]])
    new_offsets = [0, *widths.cumsum().tolist()]
    entities = [
        replace(entity, start=start, end=end, text=text[start:end])
        for entity in document.entities
        if (start := new_offsets[entity.start]) < (end := new_offsets[entity.end])
    ]
    sections = [
        section._replace(start=start, end=end)
        for section in document.sections
        if (start := new_offsets[section.start]) < (end := new_offsets[section.end])
    ]
    return replace(document, text=text, entities=entities, sections=sections)
