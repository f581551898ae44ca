"""HTML for the scores, and for gold entities beside predicted ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kgner.document import Document, Entity
from kgner.views.layout import translate_name
from kgner.views.markup import escape_text, render_attributes, render_heading, render_text

if TYPE_CHECKING:
    from kgner.scoring import Scores

DEFAULT_EXAMPLE_COUNT = 3


def render_comparison(
    gold: Sequence[Document],
    predicted: Sequence[Sequence[Entity]],
    max_records: int | None = None,
    scores: "Scores | None" = None,
    examples: int | None = None,
) -> Iterator[str]:
    """Yield the scores of all documents, then the first `max_records` with their errors."""
    from kgner.scoring import score
    from kgner.scoring.mistakes import pair_errors

    yield '<div class="kgner"><div class="tables">'
    example_count = DEFAULT_EXAMPLE_COUNT if examples is None else examples
    yield from _render_tables(scores or score(gold, predicted), example_count)
    yield '</div><label><input type="checkbox"> 只看有错的记录 Only records with errors</label>'
    for number, (document, predictions) in enumerate(
        zip(gold[:max_records], predicted[:max_records], strict=True), 1
    ):
        spans = {e.span for e in document.entities}, {e.span for e in predictions}
        # A span with an error is on one side only, so one mapping serves both.
        errors = {span: kind for kind, *pair in pair_errors(*spans) for span in pair if span}
        yield f'<article class="{"wrong" if errors else "right"}">'
        yield render_heading(document, number)
        yield '<div class="sides">'
        for title, entities in [("Gold", document.entities), ("Predicted", predictions)]:
            yield f"<div><h3>{translate_name(title, None)}</h3>"
            yield from render_text(replace(document, entities=list(entities)), errors=errors)
            yield "</div>"
        yield "</div></article>\n"
    yield "</div>"


def _render_tables(scores: "Scores", example_count: int) -> Iterator[str]:
    """Yield the score tables. A row's data attributes are the filter that selects its cases."""
    from kgner.scoring.mistakes import KINDS
    from kgner.scoring.tables import build_score_tables

    filters = {label: {"label": label} for label in scores.by_type}
    filters |= {f"{kind} errors": {"error": kind} for kind in KINDS}
    example_filters = (
        {"error": kind, "label": entity.label, "mention": entity.text}
        for kind in KINDS
        for mistake, _ in scores.find_frequent_errors(kind, example_count)
        if (entity := mistake.gold or mistake.predicted)
    )
    for table in build_score_tables(scores, example_count):
        yield f"<div><table><caption>{escape_text(table.title)}</caption>"
        yield f"<tr>{_render_cells('th', table.header, table.words)}</tr>"
        for row in table.rows:
            values = next(example_filters) if table.header[0] == "Kind" else filters.get(row[0], {})
            yield f"<tr{render_attributes(values)}>{_render_cells('td', row, table.words)}</tr>"
        yield f"</table><small>{escape_text(table.note)}</small></div>"


def _render_cells(tag: str, cells: Sequence[str], text_columns: Sequence[int]) -> str:
    kinds = ("word" if index in text_columns else "number" for index in range(len(cells)))
    pairs = zip(kinds, map(escape_text, cells), strict=True)
    return "".join(f'<{tag} class="{kind}">{cell}</{tag}>' for kind, cell in pairs)
