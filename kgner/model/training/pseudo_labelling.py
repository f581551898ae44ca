"""Training data for a student: the labelled records, and text that a teacher has labelled."""

from collections.abc import Iterable, Sequence

from kgner.document import Document
from kgner.model.inference.preprocessor import batch_by_size
from kgner.model.serialization import Predictor
from kgner.progress import ProgressCallback

# Labelled records are repeated until they are this fraction of the pseudo-labelled text.
LABELLED_FRACTION = 0.25
MAX_REPEATS = 4
BATCH_CHARACTERS = 16_384


def generate_pseudo_labels(
    teacher: Predictor,
    texts: Iterable[str],
    excluded: Iterable[Document],
    progress: ProgressCallback,
) -> list[Document]:
    """Tag each distinct text that is not in `excluded` with `teacher`."""
    excluded_texts = {document.text for document in excluded}
    new_texts = [
        text for text in dict.fromkeys(texts) if text.strip() and text not in excluded_texts
    ]
    documents: list[Document] = []
    for batch in batch_by_size(((text, len(text)) for text in new_texts), BATCH_CHARACTERS):
        documents += map(Document, batch, teacher.tag(batch))
        progress("Labelling the unlabelled text", len(documents), len(new_texts))
    return documents


def mix_training_data(
    labelled: Sequence[Document], pseudo_labelled: Sequence[Document]
) -> list[Document]:
    ratio = sum(len(d.text) for d in pseudo_labelled) / max(1, sum(len(d.text) for d in labelled))
    repeats = max(1, min(MAX_REPEATS, round(LABELLED_FRACTION * ratio)))
    return [*labelled] * repeats + [*pseudo_labelled]
