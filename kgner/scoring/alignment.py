"""Matching of gold records to predicted records and to training records."""

from collections import defaultdict, deque
from collections.abc import Sequence

from kgner.document import Document, Entity
from kgner.errors import KgnerError


def align_predictions(
    predicted: Sequence[Document], gold: Sequence[Document]
) -> list[list[Entity]]:
    """Return the entities of `predicted` in the order of `gold`, matched by text and id."""
    if len(predicted) != len(gold):
        raise KgnerError(
            f"There are {len(predicted):,} predicted records and {len(gold):,} gold ones. "
            "Give one record for each, also where nothing was found."
        )
    by_id = {d.id for d in predicted} == {d.id for d in gold}
    unmatched: dict[tuple[str, str | None], deque[Document]] = defaultdict(deque)
    for document in predicted:
        unmatched[document.text, document.id if by_id else None].append(document)
    aligned = []
    for number, document in enumerate(gold, 1):
        if not (candidates := unmatched[document.text, document.id if by_id else None]):
            location = document.source_location or f"Gold record {number}"
            raise KgnerError(
                f"{location}: no predicted record has its "
                f"{'id and ' if by_id and document.id else ''}text. Offsets can be compared only "
                "on the same text, spaces included."
            )
        aligned.append(candidates.popleft().entities)
    return aligned


def count_shared_texts(gold: Sequence[Document], training: Sequence[Document]) -> int:
    """Count the `gold` records with entities whose text also occurs in `training`."""
    training_texts = {document.text for document in training}
    return sum(document.text in training_texts for document in gold if document.entities)
