"""HTML fragments for pages, notebooks and the server. All user text is escaped.

Captions are attributes that CSS displays. A paragraph's text nodes therefore hold exactly one
character for each character of the document, which Find, copying and the review page rely on.
"""

import html
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from importlib.resources import files

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document, Entity, Span
from kgner.views.layout import (
    Language,
    SpanBoundary,
    format_score_and_code,
    get_colour_index,
    get_qualifiers,
    nest_spans,
    replace_unprintable,
    translate_name,
)

MAX_COLUMN_LENGTH = 60
PARTS_PER_CHUNK = 1_000
# Each assertion but `present` has a symbol here, and a border style in style.css.
ASSERTION_SYMBOLS = {"absent": "✕", "possible": "?", "family": "◇", "conditional": "→"}


@cache
def read_asset(name: str) -> str:
    return files("kgner.views").joinpath(name).read_text(encoding="utf-8")


def escape_text(text: str) -> str:
    return html.escape(replace_unprintable(text))


def render_attributes(values: Mapping[str, str | None]) -> str:
    """Return a data attribute for each item of `values` that is not empty."""
    return "".join(f' data-{name}="{escape_text(x)}"' for name, x in values.items() if x)


def render_documents(
    documents: Iterable[Document], language: Language = None, max_records: int | None = None
) -> Iterator[str]:
    """Yield the first `max_records` documents, then the totals, which CSS shows on top."""
    counts: Counter[str] = Counter()
    number = 0
    yield '<div class="kgner">'
    for number, document in enumerate(documents, 1):
        counts.update(entity.label for entity in document.entities)
        if max_records is None or number <= max_records:
            yield f"<article>{render_heading(document, number)}"
            yield from render_text(document, language)
            yield "</article>\n"
    totals = " · ".join(
        f"{translate_name(name, language)} <b>{count:,}</b>"
        for name, count in [("Records", number), ("Entities", counts.total())]
    )
    types = "".join(
        f'<span class="key c{get_colour_index(label)}">{escape_text(label)} <b>{count:,}</b></span>'
        for label, count in counts.most_common()
    )
    yield f'<div class="summary"><span>{totals}</span>{types}{_render_legend(language)}</div></div>'


def render_heading(document: Document, number: int) -> str:
    fields = [(name, str(value)) for name, value in document.columns.items() if value is not None]
    columns = "".join(
        f"<span>{escape_text(str(name))}: {escape_text(value[:MAX_COLUMN_LENGTH])}"
        f"{'…' * (len(value) > MAX_COLUMN_LENGTH)}</span>"
        for name, value in fields
        if value
    )
    title = " · ".join(filter(None, [document.id or f"#{number}", document.column]))
    return f"<header><b>{escape_text(title)}</b>{columns}</header>"


def render_text(
    document: Document, language: Language = None, errors: Mapping[Span, str] | None = None
) -> Iterator[str]:
    """Yield a paragraph in chunks, because a long text's markup is many times its size."""
    parts, offset = ['<p class="text">'], 0
    sections = sorted(document.sections, reverse=True)
    for part in nest_spans(document.text, document.entities):
        if isinstance(part, str):
            end = offset + len(part)
            while sections and sections[-1].start <= end:
                section = sections.pop()
                parts.append(_escape_body(document.text[offset : section.start]))
                parts.append(f"<span{render_attributes({'section': section.name})}></span>")
                offset = max(offset, section.start)
            parts.append(_escape_body(document.text[offset:end]))
            offset = end
        elif part.is_start:
            error = errors.get(part.entity.span) if errors else None
            parts.append(_render_start_tag(part, language, error))
        else:
            parts.append("</mark>")
        if len(parts) > PARTS_PER_CHUNK:
            yield "".join(parts)
            parts.clear()
    yield "".join(parts) + "</p>"


def _escape_body(text: str) -> str:
    # An HTML parser drops a literal carriage return, which would shift the offsets after it.
    return "&#13;\n".join(map(escape_text, text.split("\r\n")))


def _render_start_tag(boundary: SpanBoundary, language: Language, error: str | None) -> str:
    entity = boundary.entity
    attributes = _render_categories(
        entity.label, entity.assertion, error, language, *get_qualifiers(entity)
    )
    attributes += render_attributes({"detail": _format_detail(entity, language)})
    attributes += f' data-span="{entity.start}-{entity.end}"' + " data-resumed" * boundary.is_split
    return f'<mark{attributes} title="{escape_text(_format_tooltip(entity, language))}">'


@lru_cache(maxsize=4096)
def _render_categories(
    label: str, assertion: str | None, error: str | None, language: Language, *qualifiers: str
) -> str:
    names = [translate_name(name, language) for name in (*qualifiers, error) if name]
    badge = f"{ASSERTION_SYMBOLS.get(assertion or '', '')} {' · '.join(names)}".strip()
    values = {"label": label, "assertion": assertion, "error": error, "badge": badge}
    return f' class="c{get_colour_index(label)}"{render_attributes(values)}'


def _format_detail(entity: Entity, language: Language) -> str:
    """Return the score, the code, and the attribute values that the mention does not contain."""
    values = (getattr(entity, name) for name in OPTIONAL_ENTITY_FIELDS if name != "explanation")
    parts = [format_score_and_code(entity)]
    for value in values:
        if isinstance(value, dict):
            items = (item for item in value.values() if item not in entity.text)
            parts.append(" ".join(translate_name(item, language) for item in items))
    return " · ".join(filter(None, parts))


def _format_tooltip(entity: Entity, language: Language) -> str:
    lines = [f"{entity.label}: {entity.start}–{entity.end}"]
    for name in OPTIONAL_ENTITY_FIELDS:
        if (value := getattr(entity, name)) is not None:
            items = value.items() if isinstance(value, dict) else [(name, value)]
            lines += [f"{translate_name(key, language)}: {item}" for key, item in items]
    return "\n".join(lines)


def _render_legend(language: Language) -> str:
    keys = "".join(
        f'<span class="key" data-assertion="{name}">'
        f"{symbol} {translate_name(name, language)}</span>"
        for name, symbol in ({"present": ""} | ASSERTION_SYMBOLS).items()
    )
    return f'<span class="legend">{keys}</span>'
