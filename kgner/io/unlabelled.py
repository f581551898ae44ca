"""Reading a limited amount of unlabelled text, for self-training, distillation and export."""

from collections.abc import Sequence

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.records import read_records

# The default ratio of unlabelled to labelled characters.
UNLABELLED_RATIO = 3


def read_unlabelled_texts(
    paths: Sequence[PathLike],
    labelled: Sequence[Document] = (),
    held_out: Sequence[Document] = (),
    *,
    max_characters: int | None = None,
    column: str | Sequence[str] | None = None,
    encoding: str | None = None,
) -> list[str]:
    """Return the first distinct texts in `paths` that are not blank, `labelled` or `held_out`.

    Reading stops at `max_characters`, by default UNLABELLED_RATIO times the labelled characters.
    """
    if not paths:
        return []
    remaining = max_characters or UNLABELLED_RATIO * sum(len(doc.text) for doc in labelled)
    texts, seen = [], {document.text for document in (*labelled, *held_out)}
    for record in read_records(*paths, column=column, encoding=encoding, by_line=True):
        if record.text.strip() and record.text not in seen:
            seen.add(record.text)
            texts.append(record.text)
            if (remaining := remaining - len(record.text)) <= 0:
                break
    if not texts:
        raise KgnerError(
            f"There is no new text in {', '.join(map(str, paths))}. "
            "Give records that are not in the labelled files."
        )
    return texts
