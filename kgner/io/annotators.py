"""Merging of the copies of a record that annotation tools export for each annotator."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from kgner.document import Document
from kgner.io.diagnostics import Diagnostics

ANNOTATOR_COPIES = "Other annotations of the same task left out"
DISAGREEMENTS = "Records on which annotators disagree"


def merge_annotator_copies(documents: list[Document], diagnostics: Diagnostics) -> list[Document]:
    """Return one document per id and text, with the most frequent non-empty set of entities.

    doccano exports every text for every annotator, so a copy with no entities is not a vote.
    """
    copies_by_key: defaultdict[Hashable, list[Document]] = defaultdict(list)
    for index, document in enumerate(documents):
        key = document.id, document.column, document.text, document.predicted
        copies_by_key[index if document.id is None else key].append(document)
    merged = []
    for copies in copies_by_key.values():
        votes = [frozenset(entity.span for entity in copy.entities) for copy in copies]
        counts = Counter(filter(None, votes))
        selected = copies[votes.index(counts.most_common(1)[0][0]) if counts else 0]
        merged.append(selected)
        for copy in copies:
            if copy is not selected:
                diagnostics.add(ANNOTATOR_COPIES, copy.source_location)
        if len(counts) > 1:
            other = next(
                c for c in copies if c.entities and set(c.entities) != set(selected.entities)
            )
            detail = f"kept, unlike {other.source_location}"
            diagnostics.add(DISAGREEMENTS, selected.source_location, detail)
    return merged
