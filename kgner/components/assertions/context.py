"""Tests of a cue's context: does a list continue, is a relative ill, is an event over?"""

import re

from kgner.components.assertions.cues import CueMatcher
from kgner.components.assertions.mentions import MentionIndex

MAX_CLAUSE_LENGTH = 80
MAX_SENTENCE_LENGTH = 400
MIN_WRAPPED_LINE_LENGTH = 16
MAX_SINGLE_ITEM_LENGTH = 4

_DURATION = re.compile(r"[约近已]?[\d.一二两三四五六七八九十半数多余+]{1,5}个?[年月周天日]")
_ITEM_NUMBER = re.compile(r"[ \n]*(?:\(?\d{1,2}[.、)](?!\d))?")
_FIELD_NAME = re.compile(r"(\w{2,8}):")
_FAMILY_STATEMENT = re.compile("否认|均|有|患有|死于|死因|无.*(?:史|遗传|类似)")


class CueContext:
    """Queries on normalized `text` and its `mentions`."""

    def __init__(self, text: str, mentions: MentionIndex, matcher: CueMatcher) -> None:
        self._text, self._mentions, self._matcher = text, mentions, matcher
        self._vocabulary = matcher.vocabulary

    def _find_end(self, pattern: re.Pattern[str], start: int, max_length: int) -> int:
        match = pattern.search(self._text, start, start + max_length)
        return match.start() if match else start

    def starts_longer_term(self, start: int, end: int) -> bool:
        """Return whether a term starts at `start` and extends past `end`: 尿频 past 无尿."""
        text, mentions = self._text, self._mentions
        limit = min(end + 6, len(text))
        if any(text[start : offset + 1] in self._vocabulary.terms for offset in range(end, limit)):
            return True
        indices = mentions.find_indices(start, start + 1)
        return end - start == 1 and any(mentions.ends[index] > end for index in indices)

    def continues_list(self, start: int, end: int, cue: str, category: str) -> bool:
        """Return whether the list before the separator at [start, end) continues after it."""
        text, matcher = self._text, self._matcher
        if text.endswith(matcher.list_ends, 0, start) or text.endswith(
            matcher.list_stops, 0, start
        ):
            return False
        item_end = start - text.endswith('"', 0, start)
        if self._mentions.find_previous_group(start)[1] != item_end and not (
            self._vocabulary.ends_with_finding(text[max(item_end - 8, 0) : item_end])
        ):
            return False
        items = self._parse_list(end)
        if items is None:
            return False
        if len(items) != 1:
            return True
        if text[start] == "\n":
            return False
        # A single item is ambiguous. A long one is usually a statement: 无发热，双下肢水肿.
        [item] = items
        return (
            category != "absent"
            or cue.startswith("否")
            or (
                len(item) <= MAX_SINGLE_ITEM_LENGTH
                and "不" not in item
                and item[:2] not in self._vocabulary.body_parts
            )
        )

    def _parse_list(self, start: int) -> list[str] | None:
        """Return the items of the clause at `start` if it only lists findings, else None.

        A closing phrase such as 等不适 counts as an item.
        """
        text, matcher = self._text, self._matcher
        end = self._find_end(matcher.separator, start, MAX_CLAUSE_LENGTH)
        closing = matcher.list_end.search(text, start, end)
        if closing:
            if self.has_duration(closing.end()):  # 否认肝炎，高血压病史10年
                return None
            end = closing.start()
        elif text.endswith(matcher.predicates, start, end) or text.endswith(
            matcher.list_stops, start, end
        ):
            return None
        if start == end or (not closing and text.startswith(matcher.list_stops, start)):
            return None
        items, is_known = matcher.joiner.split(text[start:end]), []
        for item in items:
            start = text.index(item, start)
            is_known.append(self._is_finding(start, start + len(item)))
        if closing:
            return [*items, closing[0]] if is_known[0] else None
        return items if is_known[0] and is_known[-1] else None

    def _is_finding(self, start: int, end: int) -> bool:
        start += self._text.startswith('"', start)
        end -= self._text.endswith('"', 0, end)
        item, findings = self._text[start:end], self._vocabulary.findings
        if item in findings or (item[:2] in findings and item[2:] in findings):
            return True
        return (
            start < end
            and self._mentions.has_range(start, end)
            and not self._vocabulary.is_body_part(item)
            and not self._matcher.find_cues(item)
        )

    def has_duration(self, offset: int) -> bool:
        """Return whether a duration such as 20年 starts at `offset`."""
        return bool(_DURATION.match(self._text, offset))

    def modifies_finding(self, index: int, start: int, end: int) -> bool:
        """Return whether the cue at [start, end) of entity `index` modifies a finding.

        不 does in 不发热 and 胆管不扩张, and is part of the name in 心律不齐.
        """
        subject = self._text[self._mentions.starts[index] : start]
        finding, findings = self._text[end : self._mentions.ends[index]], self._vocabulary.findings
        return (finding in findings or subject + finding in findings) and (
            not subject or self._vocabulary.is_body_part(subject)
        )

    def is_line_wrap(self, offset: int) -> bool:
        """Return whether the newline at `offset` follows a long line with no final punctuation."""
        line_start = offset - MIN_WRAPPED_LINE_LENGTH
        return (
            line_start >= 0
            and self._text[offset - 1].isalnum()
            and self._text.find("\n", line_start, offset) < 0
        )

    def is_experiencer(self, start: int, end: int) -> bool:
        """Return whether the relative at [start, end) is the subject of a health statement."""
        text, matcher = self._text, self._matcher
        offset = start - text.endswith(("其", "他", "她"), 0, start)
        if (
            end - start == 1
            and text[offset - 1 : offset].isalpha()
            and text[offset - 1] not in "儿者我"
        ):
            return False  # Part of a word, such as 酵母.
        if text.endswith(matcher.prepositions, 0, offset) and not (
            text.endswith(matcher.relatives, 0, offset - 1)  # 父亲和母亲
            or text.endswith(("现在", "存在", "健在", "曾经"), 0, offset)
            or text.startswith(("家族", "家庭", "亲属"), start)
        ):
            return False
        clause_end = self._find_end(matcher.separator, end + 1, MAX_CLAUSE_LENGTH)
        entity_start = self._mentions.find_next_start(end)
        verb = matcher.relative_verb.search(text, end, min(clause_end, entity_start + 1))
        if verb and verb.start() < entity_start:
            return verb[0] in matcher.phrases["family", "health_verbs"]
        return entity_start < clause_end or text[end - 1] in "患有因"

    def is_ongoing(self, start: int, end: int) -> bool:
        """Return whether the cue at [start, end) refers to a current complaint."""
        text, matcher = self._text, self._matcher
        sentence_end = self._find_end(matcher.sentence_end, end, MAX_SENTENCE_LENGTH)
        if matcher.resolved.search(text, end, sentence_end):
            return False
        if not text.startswith("年", start):
            comma = text.find(",", end, sentence_end)
            clause_end = self._find_end(matcher.separator, comma + 1, MAX_CLAUSE_LENGTH)
            return (
                comma >= 0
                and self._mentions.find_next_start(comma) >= clause_end
                and bool(matcher.recurrence.search(text, comma, clause_end))
            )
        first_entity_end = min(self._mentions.find_next_start(end) + 2, sentence_end)
        return bool(
            matcher.ongoing.search(text, end, sentence_end)
            or matcher.onset.search(text, end, first_entity_end)
        )

    def continues_section(self, category: str, section_start: int, offset: int) -> bool:
        """Return whether a section's `category` applies to the sentence at `offset`.

        The next heading may be unknown or missing, so a family history continues only while its
        sentences look like one.
        """
        text, matcher = self._text, self._matcher
        number = _ITEM_NUMBER.match(text, offset)
        start = number.end() if number else offset
        sentence = text[start : self._find_end(matcher.sentence_end, start, MAX_SENTENCE_LENGTH)]
        if not sentence:
            return True
        if field := _FIELD_NAME.match(sentence):
            return (
                field[1].endswith(("史", "系统", *matcher.relatives))
                or self._mentions.find_next_start(start) < start + field.end(1)
            ) and (category != "family" or not field[1].endswith("史"))
        return category != "family" or bool(
            _FAMILY_STATEMENT.match(sentence)
            or (self._mentions.find_indices(section_start, start) and self._parse_list(start))
            or any("family" in matcher.cues[i].before for i, _, _ in matcher.find_cues(sentence))
        )
