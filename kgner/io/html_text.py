"""Extracting the visible text of an HTML page."""

import re
from collections.abc import Mapping

from lxml import etree

HTML_START = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)?<(!doctype html|(html|head|body|meta|div|p|table)[\s>])",
    re.IGNORECASE,
)
_INVISIBLE_TAGS = {"title", "script", "style", "template", "noscript", "xml"}
_INVISIBLE_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_BLOCK_TAGS = (
    "address article aside blockquote br caption dd div dt fieldset footer form h1 h2 h3 h4 h5 h6 "
    "header hr legend li main nav ol p pre section table textarea tr ul"
)
_SEPARATORS = dict.fromkeys(_BLOCK_TAGS.split(), "\n") | {"td": "\t", "th": "\t"}
# A line break in the source between two Chinese characters is not displayed.
_SOURCE_BREAK = re.compile(r"(?<=[^\0-\x7f])[ \t]*\n[ \t\n]*(?=[^\0-\x7f])")


def extract_visible_text(markup: str) -> str:
    """Return a line for each block or table row, with tabs between cells."""
    parser = etree.HTMLParser(target=_TextCollector(), huge_tree=True)
    parser.feed(markup.replace("\r\n", "\n") or " ")
    lines = (re.sub(" ?\t[ \t]*", "\t", x).strip() for x in "".join(parser.close()).split("\n"))
    return "\n".join(filter(None, lines))


class _TextCollector:
    """An lxml parser target. The interface fixes its method names."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._pending: list[str] = []
        self._stack = [(True, False)]  # Whether each open element is visible, and preformatted.

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._flush_text(tag)
        is_visible, is_preformatted = self._stack[-1]
        style = attributes.get("style", "")
        if tag in _INVISIBLE_TAGS or "hidden" in attributes or _INVISIBLE_STYLE.search(style):
            is_visible = False
        is_visible &= tag != "option" or "selected" in attributes
        input_type = attributes.get("type", "text").lower() if is_visible and tag == "input" else ""
        if input_type in ("checkbox", "radio"):
            self._parts.append("☑" if "checked" in attributes else "□")
        elif input_type == "text":
            self._parts.append(attributes.get("value", ""))
        is_preformatted |= tag in ("pre", "textarea") or "pre-" in style
        self._stack.append((is_visible, is_preformatted))

    def end(self, tag: str) -> None:
        self._flush_text(tag)
        self._stack.pop()

    def data(self, text: str) -> None:
        self._pending.append(text)

    def close(self) -> list[str]:
        self._flush_text("")
        return self._parts

    def _flush_text(self, tag: str) -> None:
        is_visible, is_preformatted = self._stack[-1]
        text, self._pending = "".join(self._pending), []
        if not is_preformatted:
            text = re.sub("[ \t\r\n\xa0]+", " ", _SOURCE_BREAK.sub("", text))
        if is_visible:
            self._parts += text, _SEPARATORS.get(tag, "")
