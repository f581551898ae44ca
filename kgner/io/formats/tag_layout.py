"""Detection of the separator, columns and tag notation of a CoNLL-style file."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_PREFIXES = dict(zip("BIMELSU", "BIMEESS", strict=True))
_PREFIXED_TAG = re.compile(r"(?P<prefix>[BIMELSUbimelsu])(?:[-_](?P<label>.+))?")
_SUFFIXED_TAG = re.compile(r"(?:(?P<label>.+)[-_])?(?P<prefix>[BIMELSUbimelsu])")
_QUOTED = re.compile(r'"((?:[^"]++|"")++)"')
_NUMBERING = re.compile(r"(?:Sentence:? ?)?\d*", re.IGNORECASE)
_MAX_TAG_COLUMN_OFFSET = 8


class TagRow(NamedTuple):
    group: str  # The sentence's number, where a column has it.
    token: str
    prefix: str
    label: str


@dataclass(frozen=True)
class TagFileLayout:
    separator: str
    tag: int  # A negative index, which a token that contains the separator does not shift.
    is_suffix: bool = False
    tag_first: bool = False
    token: int = 0
    grouped: bool = False
    # Weibo NER writes each character's index in its word after it, as in 科0 技1.
    numbered_characters: bool = False

    def split_line(self, line: str) -> list[str]:
        if self.tag_first:
            line = self.separator.join(reversed(line.split(self.separator, 1)))
        return _split_cells(line, self.separator)

    def parse_line(self, line: str) -> TagRow | None:
        cells = self.split_line(line)
        if len(cells) < self.token - self.tag or is_comment(line):
            return None
        if not (tag := parse_tag(cells[self.tag], self.is_suffix)):
            return None
        # An editor that trims lines leaves only the tag of a space.
        token = cells[self.token] if len(cells) > self.token - self.tag else " "
        token = token[:1] if self.numbered_characters else token.strip(" ") or token
        return TagRow(cells[0] if self.grouped else "", token, *tag)

    def has_token(self, line: str) -> bool:
        """Return whether the untagged `line` is malformed data, not a title or header."""
        cells = self.split_line(line)
        token = cells[self.token] if len(cells) > self.token else ""
        return len(token) == 1 and token not in "字词"


def is_comment(line: str) -> bool:
    return line.startswith("-DOCSTART-") or (line.startswith("# ") and "=" in line)


def is_blank(line: str) -> bool:
    """Return whether `line` has only separators, as a spreadsheet's empty row does."""
    return not line.strip(' \t,;"')


def detect_layout(lines: list[str]) -> TagFileLayout | None:
    """Return the layout that parses the most `lines`, or None if it parses under half."""
    lines = [line for line in lines if not (is_blank(line) or is_comment(line))]
    best = _find_best_layout(lines, tag_first=False) or _find_best_layout(lines, tag_first=True)
    return best and _detect_token_column(best, lines)


def _find_best_layout(lines: list[str], tag_first: bool) -> TagFileLayout | None:
    best, best_score = None, (0, 0, 0)
    for separator in "\t,; ":
        rows = list(map(TagFileLayout(separator, -1, tag_first=tag_first).split_line, lines))
        for column in range(-1, -_MAX_TAG_COLUMN_OFFSET - 1, -1):
            cells = Counter(row[column] for row in rows if len(row) > -column)
            for is_suffix in (False, True):
                score = _score_column(cells, is_suffix)
                if 2 * score[2] >= len(lines) and score > best_score:
                    best, best_score = (
                        TagFileLayout(separator, column, is_suffix, tag_first),
                        score,
                    )
    return best


def _score_column(cells: Counter[str], is_suffix: bool) -> tuple[int, int, int]:
    """Return a sort key that prefers labelled tags, then 90% valid tags, then the tag count."""
    tags = {cell: tag for cell in cells if (tag := parse_tag(cell, is_suffix))}
    count = sum(cells[cell] for cell in tags)
    if all(cell.strip() == "0" for cell in tags):
        return 0, 0, 0
    has_labels = any(label for _, label in tags.values())
    return has_labels, 10 * count >= 9 * cells.total(), count


def _detect_token_column(layout: TagFileLayout, lines: list[str]) -> TagFileLayout:
    """Return `layout` with `token` set to the first column that is not a row number."""
    rows = [layout.split_line(line) for line in lines if layout.parse_line(line)]
    rows = [row[: layout.tag] for row in rows if len(row) > -layout.tag]
    token = 0
    while rows and all(len(row) > token + 1 and _NUMBERING.fullmatch(row[token]) for row in rows):
        token += 1
    repeats = sum(after[0] in ("", before[0]) for before, after in pairwise(rows))
    numbered = [row[token] for row in rows if row[token][1:].isdecimal()]
    return replace(
        layout,
        token=token,
        grouped=token > 0 and 2 * repeats >= len(rows),
        numbered_characters=len(numbered) == len(rows) and not all(map(str.isascii, numbered)),
    )


def _split_cells(line: str, separator: str) -> list[str]:
    """Split `line`. Its first character is a token even if it equals `separator`."""
    line = line.rstrip(" \t" + separator)
    if separator == " ":
        return (
            [line[0], *filter(None, line[1:].split(" "))] if line[:1] == " " else _split_words(line)
        )
    if '"' in line:
        cells = re.findall(f"({_QUOTED.pattern}|[^{separator}]*){separator}", line + separator)
        return [quoted.replace('""', '"') or cell for cell, quoted in cells]
    if separator != "\t" and line.startswith(separator * 2):
        return [separator, *line[2:].split(separator)]
    return line.split(separator)


def _split_words(line: str) -> list[str]:
    return [word for word in line.split(" ") if word] or [""]


@lru_cache(maxsize=4096)
def parse_tag(cell: str, is_suffix: bool = False) -> tuple[str, str] | None:
    """Return the prefix (one of BIMESO) and label of `cell`, or None if it is not a tag."""
    cell = cell.strip()
    if cell in ("O", "o", "0"):
        return "O", ""
    match = (_SUFFIXED_TAG if is_suffix else _PREFIXED_TAG).fullmatch(cell)
    if not match or (cell.islower() and not match["label"]):
        return None
    return _PREFIXES[match["prefix"].upper()], match["label"] or ""
