"""ConText for Chinese: one pass in which each cue is assigned to the entities in its scope."""

import re
from collections.abc import Callable, Iterable

from kgner.components.assertions.context import CueContext
from kgner.components.assertions.cues import CLAUSE_CATEGORIES, Cue, CueMatcher
from kgner.components.assertions.mentions import MAX_GAP_LENGTH, MentionIndex

_WHITESPACE = re.compile("[ \n]*")
_HEAD_NOUN = re.compile(r"\w{1,4}")  # An untagged word before a hedge: 累及 in 肿瘤累及？
_HEADING = re.compile(r"[^\n:。,]{1,14}?[史断](?=[】\]>:\n ])[^\w\n]*")

OpenScopes = dict[str, tuple[int, str]]  # The start offset and the cue text of each category.


class ScopeResolver:
    """Reads the cues of normalized `text` from left to right, and assigns them to `mentions`.

    `quote_cue` returns the original text of a range.
    """

    def __init__(
        self,
        text: str,
        mentions: MentionIndex,
        matcher: CueMatcher,
        quote_cue: Callable[[int, int], str],
    ) -> None:
        self._text, self._mentions, self._matcher = text, mentions, matcher
        self._quote_cue = quote_cue
        self._context = CueContext(text, mentions, matcher)
        self._open: OpenScopes = {}
        self._outside_bracket: OpenScopes | None = None
        self._section_cues: dict[str, str] = {}
        self._section_start = self._heading_end = 0
        self._cue_end = -1  # The end of the last cue that opened a scope.
        self._backward_ends: dict[str, int] = {}  # The end of each category's last `after` cue.

    def resolve_section(self, start: int, end: int, section_cues: dict[str, str]) -> None:
        """Resolve [start, end). `section_cues` holds the cue of each section-wide category."""
        self._start_section(start, section_cues)
        cues, is_trigger = self._matcher.cues, self._matcher.is_trigger
        for index, cue_start, cue_end in self._matcher.find_cues(self._text[start:end]):
            if is_trigger[index] or self._open or self._section_cues or self._outside_bracket:
                self._apply_cue(cues[index], start + cue_start, start + cue_end)
        self._close_scopes(self._open, end)

    def _start_section(self, start: int, section_cues: dict[str, str]) -> None:
        self._section_start, self._section_cues = start, section_cues
        self._open = {category: (start, cue) for category, cue in section_cues.items()}
        self._outside_bracket = None
        heading = _HEADING.match(self._mentions.text, start) if section_cues else None
        self._heading_end = heading.end() if heading else start

    def _close_scopes(self, categories: Iterable[str], end: int) -> None:
        for category in tuple(categories):
            if scope := self._open.pop(category, None):
                self._mentions.assign_cue(category, scope[0], end, scope[1])

    def _apply_cue(self, cue: Cue, start: int, end: int) -> None:
        if cue.ends_clause:
            self._end_clause(start, end)
            return
        if cue.prefix:
            if not self._context.starts_longer_term(start + 1, end):
                return
            cue, end = cue.prefix, start + 1
        categories = cue.before
        if cue.after and (not categories or self._is_clause_final(start, end)):
            self._apply_backward(cue.after, start, end)
            categories = ()
        if cue.is_predicate:
            self._apply_predicate(start, end, bool(cue.ends))
        # 有 does not end the scope in 否认有, nor does 诊断 in the heading 鉴别诊断.
        if cue.ends and start != self._cue_end and end > self._heading_end:
            self._close_scopes(cue.ends, start)
        if categories:
            self._open_scopes(categories, start, end)
        elif cue.just_before:
            self._apply_to_next_list(cue.just_before, start, end)
        elif cue.ends_sentence:
            self._end_sentence(cue, start, end)
        elif cue.opens_bracket:
            self._outside_bracket = dict(self._open)
        elif cue.closes_bracket:
            self._close_bracket(start, end)

    def _close_bracket(self, start: int, end: int) -> None:
        outside, self._outside_bracket = self._outside_bracket, None
        # With no scope open, the opening bracket was skipped.
        if outside is not None or "(" in self._text[max(start - 40, 0) : start]:
            self._close_scopes(self._open, start)
            self._open = {category: (end, cue) for category, (_, cue) in (outside or {}).items()}

    def _is_clause_final(self, start: int, end: int) -> bool:
        """Return True for 无 in 发热无。, and False before a stray space or a line wrap."""
        if not self._text[end : end + 1].isspace():
            return bool(self._matcher.clause_end.match(self._text, end))
        subject_end = self._mentions.find_previous_group(start)[1]
        return (
            end - start > 1
            and subject_end >= max(start - MAX_GAP_LENGTH, 0)
            and bool(self._matcher.fillers.fullmatch(self._text[subject_end:start]))
            and not self._text.startswith("否认", start)
        )

    def _end_clause(self, start: int, end: int) -> None:
        if self._text[start] == "." and self._text[start - 1].isdigit():
            if start > self._cue_end + 2 and self._text[end : end + 1].isalpha():
                self._close_scopes(["absent"], start)  # An item number, not a decimal point.
            return
        if start == self._cue_end and self._text[start].isspace():
            self._cue_end = end
            return
        for category in CLAUSE_CATEGORIES:
            scope = self._open.get(category)
            if not scope or self._section_cues.get(category) == scope[1]:
                continue
            if not self._context.continues_list(start, end, scope[1], category):
                self._close_scopes([category], start)

    def _end_sentence(self, cue: Cue, start: int, end: int) -> None:
        text = self._text
        if cue.heading is not None:
            self._close_scopes(self._open, start)
            self._start_section(end, dict.fromkeys(cue.heading, self._quote_cue(start, end)))
            return
        if text[start] == "\n" and start:
            # A blank line, or a line that introduces the next one: 家族史 or 否认：.
            if text[start - 1] in "\n:" or start == self._heading_end:
                return
            if start == self._cue_end or self._context.is_line_wrap(start):
                whitespace = _WHITESPACE.match(text, end)
                assert whitespace
                self._end_clause(start, whitespace.end())
                if any(category in self._open for category in CLAUSE_CATEGORIES):
                    return
        self._close_scopes(self._open, start)
        self._outside_bracket = None
        self._section_cues = {
            category: section_cue
            for category, section_cue in self._section_cues.items()
            if text[start] == ";"
            or self._context.continues_section(category, self._section_start, end)
        }
        self._open = {category: (end, cue) for category, cue in self._section_cues.items()}

    def _open_scopes(self, categories: tuple[str, ...], start: int, end: int) -> None:
        text = self._text
        for category in categories:
            if category == "family":
                previous, following = text[start - 1 : start], text[end : end + 1]
                if previous == "的" or previous + following == "()":
                    self._apply_backward(("family",), start - 1, end)  # 高血压（母亲）
                if not self._context.is_experiencer(start, end):
                    continue
            elif category == "historical" and self._context.is_ongoing(start, end):
                continue
            # Of absent and possible, the nearer cue decides.
            is_exclusive = category in ("absent", "possible")
            self._close_scopes(("absent", "possible") if is_exclusive else [category], start)
            cue = self._quote_cue(start, end)
            self._open[category] = start + 1, cue
            self._apply_to_enclosing(category, start, end, cue)
            self._cue_end = end

    def _apply_to_enclosing(self, category: str, start: int, end: int, cue: str) -> None:
        """Assign a cue to the entities that contain it, as 双下肢无水肿 contains 无."""
        mentions = self._mentions
        for index in mentions.find_enclosing(end):
            subject = self._text[max(mentions.starts[index], start - 8) : start]
            # In 咳嗽无痰 and 胎膜滞留不伴出血, the first finding is present.
            is_qualifier = subject and (
                cue.startswith(("不伴", "除外"))
                or self._matcher.vocabulary.ends_with_finding(subject.rstrip(","))
            )
            if category != "absent" or not is_qualifier:
                mentions.cues[category][index] = cue

    def _apply_to_next_list(self, categories: tuple[str, ...], start: int, end: int) -> None:
        mentions = self._mentions
        item_start = end + self._text.startswith('"', end)
        enclosing = list(mentions.find_enclosing(end))
        if not (enclosing or mentions.find_indices(item_start, item_start + 1)):
            return
        for category in categories:
            if (
                not enclosing
                or category == "historical"
                or any(self._context.modifies_finding(index, start, end) for index in enclosing)
            ):
                list_start = min((mentions.starts[index] for index in enclosing), default=end)
                list_end = mentions.find_list_end(item_start, category)
                mentions.assign_cue(category, list_start, list_end, self._quote_cue(start, end))

    def _apply_backward(self, categories: tuple[str, ...], start: int, end: int) -> None:
        text, mentions = self._text, self._mentions
        group_start, group_end = mentions.find_previous_group(end)
        if group_start < self._section_start or start - group_end > MAX_GAP_LENGTH:
            return
        if group_end > end:  # Inside a name, as in 革兰阴性杆菌.
            return
        gap = text[group_end:start]
        for category in categories:
            if not self._matcher.fillers.fullmatch(gap) and not (
                category == "possible"
                and _HEAD_NOUN.fullmatch(gap)
                and not self._matcher.find_cues(gap)
                and not gap.startswith(("原因", "性质"))
            ):
                continue
            if category == "historical":
                if group_start > self._cue_end and self._context.has_duration(end):
                    self._close_scopes(["absent"], group_start)  # 否认肝炎史高血压史20年
                if self._context.is_ongoing(start, end):
                    continue
            lower_bound = max(self._backward_ends.get(category, 0), self._section_start)
            list_start = mentions.find_list_start(end, category, lower_bound)
            cue = self._quote_cue(start, end)
            for index in mentions.find_indices(list_start, end):
                # A finding may end in a negative cue: 对光反射消失.
                mention = text[mentions.starts[index] : mentions.ends[index]]
                if not (
                    category == "absent"
                    and mentions.ends[index] == end
                    and self._matcher.vocabulary.ends_with_finding(mention)
                ):
                    mentions.cues[category][index] = cue
            self._backward_ends[category] = end
            if category == "possible" and self._text.startswith(",", end):
                self._close_scopes([category], start)  # 考虑肝癌可能，肝硬化

    def _apply_predicate(self, start: int, end: int, is_unconditional: bool) -> None:
        """End a denied list before the subject of a predicate: 无发热、大小便正常, 无手术禁忌."""
        if "absent" not in self._open:
            return
        text = self._text
        group_start, group_end = self._mentions.find_previous_group(start)
        if group_end >= start and (
            is_unconditional
            or (
                group_start > self._cue_end
                and (text.startswith("、", end) or self._matcher.clause_end.match(text, end))
                and not self._matcher.vocabulary.ends_with_finding(text[group_start:end])  # 纳差
            )
        ):
            self._close_scopes(["absent"], group_start)
