"""Removal of the whitespace that line wrapping and stray typing add to a sentence."""

import re

from kgner.components.assertions.cues import CueMatcher
from kgner.text.patterns import HAN, CompactText

_WHITESPACE = re.compile("[ \n]+")
_MAX_NEWLINES = 2  # Normalization turns CRLF into two newlines.
_JOINS_PREVIOUS = re.compile(
    r"(?<=[、,(])|(?<=[^触扪闻探未可累涉侵波]及|.或)|(?<=[无见及诉伴现]明显)"
)
_JOINS_NEXT = re.compile(r"[、,;。)]|及(?!时)|以及|或|等(?!待)|病?史(?![:特摘小陈叙])")
_SPACED_CHARACTERS = re.compile(rf"(?<={HAN})(?<!{HAN}{HAN}) +{HAN}(?!{HAN})")


def remove_soft_whitespace(text: str, matcher: CueMatcher) -> CompactText:
    """Return normalized `text` without the whitespace that separates no clauses."""
    ranges = (match.span() for match in _WHITESPACE.finditer(text))
    return CompactText(text, (span for span in ranges if _is_soft(text, *span, matcher)))


def _is_soft(text: str, start: int, end: int, matcher: CueMatcher) -> bool:
    newline_count = text.count("\n", start, end)
    if newline_count > _MAX_NEWLINES:
        return False
    if _JOINS_PREVIOUS.match(text, start) or _JOINS_NEXT.match(text, end):
        return True
    left, right = text[max(start - 3, 0) : start], text[end : end + 3]
    if not (left and right):
        return False
    if not newline_count and (
        left[-1] in ':"' or right[0] in ':("' or _SPACED_CHARACTERS.match(text, start)
    ):
        return True
    # Whitespace inside a word: 呕\n吐, 否\n认. It follows a whole word in 发热 痛经.
    terms = matcher.vocabulary.terms
    if min(left[-1], right[0]) < "\u3400" or left[-2:] in terms or left in terms:
        return False
    words = [left[-size:] + right[:length] for size in (1, 2, 3) for length in (1, 2, 3)]
    if not matcher.vocabulary.findings.isdisjoint(words):
        return True
    is_answer = left[-1] in matcher.answers and not left[-2:].isalpha()
    return not is_answer and not matcher.cue_phrases.isdisjoint(words)
