"""Views that render as HTML in a notebook, and as bracketed text in a REPL."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.views.comparison import render_comparison
from kgner.views.markup import read_asset, render_documents

MAX_RECORDS = 50


@dataclass(frozen=True, repr=False)
class View:
    """Rendered documents. `notice` says whether some were omitted."""

    html: str
    documents: Sequence[Document]
    notice: str

    def _repr_html_(self) -> str:
        return f"<style>{read_asset('style.css')}</style>{self.html}<p>{self.notice}</p>"

    def __repr__(self) -> str:
        from kgner.views.terminal import format_document

        lines = [format_document(document).plain for document in self.documents]
        return "\n".join([*lines, self.notice]).rstrip("\n")


def show(documents: Document | Iterable[Document], most: int = MAX_RECORDS) -> View:
    """Return a view of one document, or of the first `most` of `documents`."""
    first = [documents] if isinstance(documents, Document) else list(islice(documents, most + 1))
    if not all(isinstance(document, Document) for document in first):
        raise KgnerError("show takes Documents: show(pipeline(text)).")
    return View(
        "".join(render_documents(first[:most])),
        first[:most],
        _format_truncation_notice(len(first), most),
    )


def compare(
    gold: Sequence[Document], predicted: Iterable[Sequence[Entity]], most: int = MAX_RECORDS
) -> View:
    """Return a view of the scores, and of `gold` beside `predicted` for the first `most`."""
    predictions = list(predicted)
    html = "".join(render_comparison(gold, predictions, most))
    sides = [
        replace(document, id=side, entities=list(entities))
        for document, document_predictions in zip(gold[:most], predictions[:most], strict=True)
        for side, entities in [
            ("gold     ", document.entities),
            ("predicted", document_predictions),
        ]
    ]
    return View(html, sides, _format_truncation_notice(len(gold), most))


def _format_truncation_notice(count: int, most: int) -> str:
    return f"Only the first {most:,} records are shown. Pass most= for more." * (count > most)
