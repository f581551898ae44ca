"""Reading records to show or correct, with the entities that they already have."""

from collections.abc import Iterator
from dataclasses import replace

from kgner.batch.source import Source
from kgner.document import Document
from kgner.io import read_corpus
from kgner.io.names import PREVIOUS_ENTITIES


def read_with_entities(source: Source) -> Iterator[Document]:
    """Yield the records of `source`. Those of a labelled file keep their entities."""
    for path in source.paths:
        labelled: dict[str, Document] | None = None
        for document in replace(source, paths=[path]):
            # The JSON reader leaves labels unparsed in this column, whatever their format.
            if isinstance(document.columns.get(PREVIOUS_ENTITIES), list | dict):
                if labelled is None:
                    corpus = read_corpus(path, encoding=source.encoding, keep_predictions=True)
                    labelled = {record.text: record for record in corpus}
                document = labelled.get(document.text, document)
            yield document
