"""Heading detection: one automaton pass, then a check of each match's context."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, MatchKind

from kgner.components.rule_files import Rules
from kgner.document import Section
from kgner.text.normalization import get_default_normalizer
from kgner.text.patterns import HAN, CompactText

# Sections that quote reports and diagnoses, so an ambiguous heading in a line is no boundary.
_NARRATIVE_SECTIONS = {None, "现病史", "病程记录", "病例特点", "手术经过", "入院情况", "诊疗经过"}
_MAX_PREFIX_LENGTH = 16
_NUMERALS = "一二三四五六七八九十"
_NUMBER = rf"(?P<open>\(?)(?P<number>(?<![\d.])\d{{1,2}}|[{_NUMERALS}])(?P<close>[、.)])(?!\d)"
_ITEM_NUMBER = re.compile(rf"(?<![^\n 。;:,]){_NUMBER}")
_PREFIX = re.compile(rf"(?:{_NUMBER} *)?(?P<bracket>[【\[〖〔<《(「#*■●◆★]+ *)?\Z")
_SUFFIX = re.compile(
    r"(?P<bracket> *[】\]〗〕>》)」*]+)?(?: *\([^()\n]{1,24}\))?"
    r"(?:(?P<colon> *:)|(?P<line_end> *(?:\n|\Z))|(?P<space> ))?"
)
# After a heading without a separator, these make it the subject of a sentence: 查体发现.
_SENTENCE_CONTINUATION = re.compile("[、,。;的时后中及和与]|发现|不明|明确|合作|配合")
_UNKNOWN_HEADING = re.compile(rf"【 *((?:{HAN} *){{2,10}})】")
_SPACES = re.compile(" +")


class _Heading(NamedTuple):
    start: int
    name: str | None
    prefix: re.Match[str] | None = None


class HeadingMatcher:
    """Splits a text into sections. A later rule set redefines the headings that it lists."""

    def __init__(self, rule_sets: Sequence[Rules]) -> None:
        self._rule_sets = rule_sets
        headings: dict[str, tuple[str, bool]] = {}
        for rules in rule_sets:
            for (table, name), phrases in rules.items():
                if table.endswith("sections"):
                    entry = name, table == "ambiguous_sections"
                    headings |= {phrase.replace(" ", ""): entry for phrase in phrases}
        headings.pop("", None)
        self._entries = list(headings.values())
        self._automaton = AhoCorasick(list(headings), matchkind=MatchKind.LeftmostLongest)

    def __reduce__(self) -> tuple[type, tuple[Sequence[Rules]]]:
        return HeadingMatcher, (self._rule_sets,)

    def find_sections(self, text: str, column: str | None = None) -> list[Section]:
        """Return the sections of normalized `text`. A heading in `column` names the first."""
        first = _Heading(0, self._match_column(column) if column else None)
        headings = {0: first}
        if "【" in text:
            for match in _UNKNOWN_HEADING.finditer(text):
                if _get_previous_character(text, match.start()) == "\n":
                    headings[match.start()] = _Heading(match.start(), match[1].replace(" ", ""))
        headings |= {heading.start: heading for heading in self._find_headings(text, first.name)}
        ordered = [headings[start] for start in sorted(headings)]
        return [
            Section(heading.start, _find_section_end(text, heading, following.start), heading.name)
            for heading, following in pairwise([*ordered, _Heading(len(text), None)])
            if heading.name and heading.start < following.start
        ]

    def _match_column(self, column: str) -> str | None:
        """Return the section named by `column`, which may have an affix: 入院记录_既往史."""
        name = None
        for part in re.split(r"[-_./:()\[\]【】\d]", get_default_normalizer()(column)):
            part = part.replace(" ", "").removeprefix("患者")
            for index, start, end in self._automaton.find_matches_as_indexes(part):
                if end - start == len(part):
                    name = self._entries[index][0]
        return name

    def _find_headings(self, text: str, current_name: str | None) -> Iterator[_Heading]:
        matches = self._automaton.find_matches_as_indexes(text.replace(" ", ""))
        if not matches:
            return
        compact = CompactText(text, (match.span() for match in _SPACES.finditer(text)))
        for index, *compact_range in matches:
            start, end = compact.to_source_range(*compact_range)
            suffix = _SUFFIX.match(text, end)
            assert suffix
            name, is_ambiguous = self._entries[index]
            if is_ambiguous and not suffix.lastgroup:
                continue
            prefix = _PREFIX.search(text, max(start - _MAX_PREFIX_LENGTH, 0), start)
            assert prefix
            if _is_heading(prefix, suffix, is_ambiguous, current_name in _NARRATIVE_SECTIONS):
                current_name = name
                yield _Heading(prefix.start(), name, prefix)


def _get_previous_character(text: str, offset: int) -> str:
    """Return the last non-space character before `offset`, or a newline at the text's start."""
    while offset and text[offset - 1] == " ":
        offset -= 1
    return text[offset - 1] if offset else "\n"


def _is_heading(
    prefix: re.Match[str], suffix: re.Match[str], is_ambiguous: bool, in_narrative: bool
) -> bool:
    """Return whether the phrase between `prefix` and `suffix` is typed as a heading."""
    text, start = prefix.string, prefix.start()
    previous = _get_previous_character(text, start)
    starts_line = previous == "\n"
    starts_sentence = starts_line or previous in "。;!?." or bool(prefix["number"])
    follows_space = text[start - 1 : start] == " "
    if prefix["bracket"] and suffix["bracket"]:
        return starts_sentence or not prefix["bracket"].startswith(("(", "《"))
    if is_ambiguous:
        if starts_line:
            return True
        if suffix["colon"]:
            return not in_narrative and (starts_sentence or follows_space)
        return not in_narrative and follows_space and bool(suffix["space"])
    if suffix["colon"]:
        # 肿瘤家族史： is a form field, but no word ends in 现病史 or 初步诊断.
        is_suffix = text.endswith("史", 0, suffix.start()) and not text.startswith("现", start)
        return (
            starts_sentence
            or follows_space
            or previous in ',:)"'
            or not (is_suffix or in_narrative)
        )
    if suffix["line_end"] or suffix["space"]:
        return starts_sentence or (follows_space and bool(suffix["space"]))
    return (starts_line or (starts_sentence and text[suffix.start() - 1] == "史")) and not (
        _SENTENCE_CONTINUATION.match(text, suffix.end())
    )


def _parse_item_number(match: re.Match[str]) -> tuple[tuple[str, bool, str], int]:
    """Return the numbering style and the value of a list item's number."""
    number = match["number"]
    value = int(number) if number.isdigit() else _NUMERALS.index(number) + 1
    return (match["open"], number.isdigit(), match["close"]), value


def _find_section_end(text: str, heading: _Heading, limit: int) -> int:
    """Return the start of a numbered heading's next sibling item, or else `limit`."""
    if not (heading.prefix and heading.prefix["number"]):
        return limit
    style, value = _parse_item_number(heading.prefix)
    next_child_value = 1
    for match in _ITEM_NUMBER.finditer(text, heading.prefix.end(), limit):
        item = _parse_item_number(match)
        if item == (style, next_child_value):
            next_child_value += 1
        elif item == (style, value + 1):
            return match.start()
    return limit
