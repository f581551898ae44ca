"""The writer dispatch for labelled formats."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io.diagnostics import Diagnostics
from kgner.io.format import Format
from kgner.io.formats import FORMATS
from kgner.io.recognition import get_format

WRITABLE = [name for name, format in FORMATS.items() if format.write]


def write_corpus(documents: Iterable[Document], path: PathLike, format: str | None = None) -> None:
    """Write `documents` atomically, in `format` or else the format of the suffix of `path`.

    Data that the format cannot store is counted in warnings to the "kgner" logger.
    """
    target = get_output_format(path, format)
    assert target.write
    diagnostics = Diagnostics()
    target.write(_prepare_documents(documents, target, diagnostics), Path(path), diagnostics)
    diagnostics.log()


def get_output_format(path: PathLike, name: str | None = None) -> Format:
    """Return the writable format `name`, or else the format of the suffix of `path`."""
    choices = f"Choose one with --to: {', '.join(WRITABLE)}."
    if name:
        if not (format := get_format(name)).write:
            raise KgnerError(f"kgner reads {format.name} but does not write it. {choices}")
        return format
    for format in FORMATS.values():
        if Path(path).suffix.lower() in format.suffixes:
            return format
    raise KgnerError(f"{path} has no known suffix, such as .jsonl or .bio. {choices}")


def _prepare_documents(
    documents: Iterable[Document], target: Format, diagnostics: Diagnostics
) -> Iterator[Document]:
    """Yield validated copies with locations and mentions, and count the fields `target` omits."""
    omitted_fields = [name for name in OPTIONAL_ENTITY_FIELDS if not target.keeps_field(name)]
    reason = f"left out, as {target.name} cannot hold them"
    document_field_kinds = {
        "id": f"Ids {reason}",
        "columns": f"Records' other fields {reason}",
        "column": f"Names of the text's column {reason}",
        "predicted": f"Predicted records that read back as labels from {target.name}",
    }
    kinds = {
        name: kind for name, kind in document_field_kinds.items() if not target.keeps_field(name)
    }
    for number, document in enumerate(documents, 1):
        text, source_location = document.text, document.source_location or f"record {number}"
        for name, kind in kinds.items():
            if getattr(document, name):
                diagnostics.add(kind, source_location)
        entities = []
        for entity in document.entities:
            if not 0 <= entity.start < entity.end <= len(text):
                raise KgnerError(
                    f"{source_location}: {entity.start}-{entity.end} is not a span of the text's "
                    f"{len(text):,} characters. Correct the entity."
                )
            for name in omitted_fields:
                if getattr(entity, name) is not None:
                    diagnostics.add(f"Entities' {name} values {reason}", source_location)
            mention = text[entity.start : entity.end]
            entities.append(entity if entity.text == mention else replace(entity, text=mention))
        yield replace(document, entities=entities, source_location=source_location)
