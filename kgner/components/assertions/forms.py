"""Form fields and check boxes: 发热：无, 发热 □有 ☑无 and □发热 ☑咳嗽."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kgner.components.assertions.cues import CueMatcher
from kgner.components.assertions.mentions import MentionIndex

_CHECKED = r"[☑☒⊠▣■●◉✓✔√✅]|□[√✓✔]|[(\[] ?[√✓✔xv] ?[)\]]"
_UNCHECKED = r"[□☐◻⬜○◯]|\(\)|\[ ?\]"
_BOX = rf"(?:□[√✓✔]|{_CHECKED}|{_UNCHECKED})"
_BOX_PATTERN = re.compile(_BOX)
_CHECKED_PATTERN = re.compile(_CHECKED)
# Other unchecked symbols are bullets or noise unless the text has a checked box.
_FORM_MARKER = re.compile(r"[□☐☑☒⊠▣■●◉✓✔√✅]|\[ ?[xv] ?\]")
_LINE = re.compile("[^\n。;]+")
_LABEL_AFTER_BOX = re.compile(rf" ?(?:(?!{_BOX})[^ ,:]){{0,30}}")
_LABEL_BEFORE_BOX = re.compile(r"[^ ,:]{0,30} ?\Z")
_QUESTION_SUFFIX = re.compile(r"\w{0,8}(?:\([^()]{0,12}\))?[ :?=(【\[|\n-]+(?:答:)?")
_MAX_QUESTION_SUFFIX_LENGTH = 24


class FormField(NamedTuple):
    """The range of a question, its assertion, and the range of the answer or box."""

    question_start: int
    question_end: int
    assertion: str
    start: int
    end: int


class FormParser:
    def __init__(self, matcher: CueMatcher) -> None:
        self._matcher = matcher
        answer = matcher.answer
        boundary = r"(?![^\W\d_])"
        self._answer = re.compile(
            rf"{answer}(?=[ \n,。;、/)(】\]|!]|\.(?!\d)|\Z|(?P<field>\w{{2,8}}:))"
        )
        self._next_field = re.compile(rf" \||[ \n]*[^ \n,。;:]{{1,12}}(?::| {answer}{boundary})")
        self._options = re.compile(
            rf"(?P<prefixed>(?:{_BOX} ?{answer}{boundary}[ /、,]*){{1,4}})"
            rf"|(?:{answer} ?{_BOX}[ /、,]*){{2,4}}"
        )
        self._option = re.compile(answer)

    def __reduce__(self) -> tuple[type, tuple[CueMatcher]]:
        return FormParser, (self._matcher,)

    def parse_fields(self, mentions: MentionIndex) -> tuple[list[FormField], str]:
        """Return the fields, and the text with each answer and box replaced by commas."""
        text = mentions.text
        fields: list[FormField] = []
        finders = [self._find_answers]
        if _FORM_MARKER.search(text):
            finders = [self._find_option_groups, self._find_checked_items, *finders]
        for find_fields in finders:
            if new_fields := list(find_fields(text, mentions)):
                characters = list(text)
                for field in new_fields:
                    characters[field.start : field.end] = "," * (field.end - field.start)
                text = "".join(characters)
                fields += new_fields
        return fields, text

    def _find_answers(self, text: str, mentions: MentionIndex) -> Iterator[FormField]:
        for match in self._answer.finditer(text):
            start, end = match.span()
            previous, following = text[start - 1 : start], text[end : end + 1]
            if not previous or (previous not in ":?=(【[ |\n-" and previous < "\u3400"):
                continue
            question_start = self._find_question(text, start, mentions)
            has_question = question_start < start
            if match["field"]:
                is_answer = has_question and previous == ":"
            elif following in (" ", "\n") and not self._next_field.match(text, end):
                # The phrase may be a cue before a stray space or a line wrap.
                is_answer = (has_question and previous == ":") or (
                    following == "\n" and previous in ":? |\n"
                )
                is_answer |= has_question and match[0] not in self._matcher.cue_phrases
            else:
                is_answer = has_question or previous == ":"
            if is_answer:
                if previous + following in ("()", "[]", "【】"):
                    start, end = start - 1, end + 1
                yield FormField(question_start, start, self._matcher.answers[match[0]], start, end)

    def _find_question(self, text: str, offset: int, mentions: MentionIndex) -> int:
        """Return the start of the entities that the answer at `offset` refers to, or `offset`."""
        group_end = mentions.find_previous_group(offset)[1]
        if not 0 <= group_end <= offset <= group_end + _MAX_QUESTION_SUFFIX_LENGTH:
            return offset
        gap = text[group_end:offset]
        if self._matcher.fillers.fullmatch(gap) or _QUESTION_SUFFIX.fullmatch(gap):
            return mentions.find_list_start(offset, "absent", 0)
        return offset

    def _find_option_groups(self, text: str, mentions: MentionIndex) -> Iterator[FormField]:
        for match in self._options.finditer(text):
            group = match[0].rstrip(" /、,")
            options = zip(_BOX_PATTERN.findall(group), self._option.findall(group), strict=False)
            checked = {
                self._matcher.answers[a] for box, a in options if _CHECKED_PATTERN.match(box)
            }
            start = match.start()
            assertion = checked.pop() if len(checked) == 1 else "possible"
            question_start = self._find_question(text, start, mentions)
            yield FormField(question_start, start, assertion, start, start + len(group))

    def _find_checked_items(self, text: str, mentions: MentionIndex) -> Iterator[FormField]:
        for line in _LINE.finditer(text):
            boxes = list(_BOX_PATTERN.finditer(text, *line.span()))
            follows_label = bool(boxes) and not text[boxes[-1].end() : line.end()].strip(" ,、)")
            previous_end = line.start()
            for box in boxes:
                if _CHECKED_PATTERN.match(box[0]):  # The label's own cues apply: ☑无发热.
                    label = None
                elif follows_label:
                    label = _LABEL_BEFORE_BOX.search(text, previous_end, box.start())
                else:
                    label = _LABEL_AFTER_BOX.match(text, box.end(), line.end())
                label_start, label_end = label.span() if label else (0, 0)
                yield FormField(label_start, label_end, "absent", box.start(), box.end())
                previous_end = box.end()
