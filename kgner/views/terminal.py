"""Entities in brackets, which are coloured where the terminal allows it."""

from rich.console import Console
from rich.text import Text

from kgner.document import Document
from kgner.views.layout import (
    format_score_and_code,
    get_colour_index,
    get_qualifiers,
    nest_spans,
    replace_unprintable,
)

# Mid tones, in the order of the page's hues, that are readable on dark and light backgrounds.
_COLOURS = (168, 166, 35, 33, 135, 37, 136, 63, 64, 164, 31, 131)


def print_document(document: Document, console: Console | None = None) -> None:
    (console or Console()).print(format_document(document), soft_wrap=True)


def format_document(document: Document) -> Text:
    """Return styled text such as 否认[高血压 疾病 0.98 absent]史, which needs no colour."""
    line = Text()
    for prefix in filter(None, [document.id, document.column]):
        line.append(f"{replace_unprintable(prefix)}  ", "dim")
    styles = [""]
    for part in nest_spans(document.text, document.entities):
        if isinstance(part, str):
            line.append(replace_unprintable(part), styles[-1])
            continue
        entity = part.entity
        colour = f"color({_COLOURS[get_colour_index(entity.label)]})"
        if part.is_start:
            line.append("[…" if part.is_split else "[", colour)
            styles.append(f"bold {colour}")
            continue
        styles.pop()
        if not part.is_split:
            caption = f" {entity.label} {format_score_and_code(entity)}".rstrip()
            line.append(replace_unprintable(caption), f"dim {colour}")
            for name in get_qualifiers(entity):
                line.append(" ").append(replace_unprintable(name), f"reverse {colour}")
        line.append("…]" if part.is_split else "]", colour)
    return line
