"""Inline entity markup: `[d胃癌]` is a 疾病, and `[s[b腹]痛]` nests a 身体 in a 症状."""

import re

from kgner.document import Document, Entity

LABELS = {
    "d": "疾病",
    "s": "症状",
    "b": "身体",
    "m": "药物",
    "o": "手术",
    "t": "治疗",
    "e": "检查",
    "l": "检验",
}
# An outermost mention. The groups are its label code and its content.
MENTION = re.compile(r"\[([a-z])((?:[^\[\]]|\[[^\[\]]*\])*)\]")
_DELIMITER = re.compile(r"(\[.?|\])")


def parse_markup(markup: str) -> Document:
    """Return the document that `markup` encodes. Raise ValueError if it is malformed."""
    text = ""
    entities: list[Entity] = []
    stack: list[tuple[int, str]] = []
    for token in _DELIMITER.split(markup):
        if token.startswith("["):
            if token[1:] not in LABELS:
                raise ValueError(f"Unknown label code {token[1:]!r} in {markup!r}.")
            stack.append((len(text), LABELS[token[1:]]))
        elif token == "]":
            if not stack or stack[-1][0] == len(text):
                raise ValueError(f"Unmatched ']' or empty mention in {markup!r}.")
            start, label = stack.pop()
            entities.append(Entity(start, len(text), label, text[start:]))
        else:
            text += token
    if stack:
        raise ValueError(f"Unmatched '[' in {markup!r}.")
    return Document(text, sorted(entities, key=lambda entity: (entity.start, -entity.end)))
