"""A finding's size and stage."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from kgner.components.attributes.target import AttributeTarget

MAX_PREFIX_LENGTH = 32
MAX_REPORT_LENGTH = 200

_LENGTH = r"\d{1,3}(?:\.\d{1,2})?"
_UNIT = r"(?:[cm]m(?:\^?[23](?![\d.]))?|厘米|毫米|公分|㎝|㎜)"
_SIZE = (
    rf"(?<![\d.])(?P<size>(?:[<>]|[大小]于)?{_LENGTH}"
    rf"(?: ?{_UNIT}? ?[×x*~-] ?{_LENGTH}){{0,2}} ?{_UNIT})"
    r"(?![a-z/]|处|[×x*]\d)"
)
_KEYWORD = r"(?:大小|最?大?[直长短]?径|切?面积|体积|范围|[较最]大者?的?)"
# The clauses between a finding and its size may describe it, but not introduce something else.
_DESCRIPTION = (
    r"(?:(?![见及肿块灶距癌瘤]|结节|淋巴|溃疡[^型]|息肉|切[缘端除]|[左右另])[^。;\n\d]){0,24}?[,(]"
)
_SIZE_AFTER = re.compile(
    rf"(?:(?:{_DESCRIPTION}|[影灶]|形成)?(?:肿[物瘤块])?(?:{_KEYWORD}){{1,3}}"
    rf"|位于[^,。;]{{1,16}},|{_DESCRIPTION}(?=[\d.]+[×x*])|[影灶]?[,(]?)[ :约为达]{{0,3}}{_SIZE}"
)
_SIZE_BEFORE = re.compile(
    rf"{_SIZE}(?:大小|左右)?的?(?:[类椭]?圆形|不规则|[囊实]性|质[硬软韧]|的){{0,2}}$"
)
_NEXT_LESION = re.compile("(?:大小)?的?(?:肿|包块|结节|溃疡|息肉|淋巴)")
_TNM = (
    r"(?:y?[pcr])?t(?:[0-4x][a-d]?|is)[ ,]?p?n[0-3xo][a-c]?(?:\(\d+/\d+\))?"
    r"(?:[ ,]?[pc]?m[01xo][a-c]?)?"
)
_GROUP = r"(?<![a-z\d])(?:iv|i{1,3}|[ⅰ-ⅴ]|[0-5一二三四])[12]? ?(?:[a-c][12]?)? ?期"
_STAGE = rf"(?P<stage>{_TNM}|{_GROUP})"
_TNM_STAGE = re.compile(f"(?P<stage>{_TNM})")
_STAGE_INSIDE = re.compile(_STAGE)
_STAGE_BEFORE = re.compile(f'(?<=[为是系患"]){_STAGE}$')
_STAGE_AFTER = re.compile(
    r"(?:[ ,:(\"\\]|伴\w{1,4}转移|根治|术后|化疗后|病理|临床|分期|figo|tnm|为"
    r"|\([^()\d]{1,30}\)){0,7}?" + _STAGE
)


def assign_size(text: str, target: AttributeTarget) -> None:
    """Assign the size that is directly before `target`, or that a following clause states."""
    match = None
    if text[target.start - 1 : target.start] in "m米分小右的形则性硬软韧":
        match = _SIZE_BEFORE.search(text, max(target.start - MAX_PREFIX_LENGTH, 0), target.start)
    if _NEXT_LESION.match(text, target.end) or (
        match and "距" in text[max(match.start() - 6, 0) : match.start()]
    ):
        return
    if not match and (match := _SIZE_AFTER.match(text, target.end)):
        if _NEXT_LESION.match(text, match.end()):
            return
        # Of several findings before one size, it is the last one's.
        previous = target.previous
        if previous and previous.attributes.get("size") == match.span("size"):
            if text[target.end : target.end + 1] == "型":
                return
            del previous.attributes["size"]
    if match:
        target.copy_groups(match, "size")


def assign_report_stages(text: str, targets: Sequence[AttributeTarget]) -> None:
    """Assign each remaining TNM stage to the first tumour of its pathology report's sentence."""
    for match in _TNM_STAGE.finditer(text):
        lower_bound = max(match.start() - MAX_REPORT_LENGTH, 0)
        start = text.rfind(
            "病理",
            max(text.rfind("。", lower_bound, match.start()), lower_bound),
            match.start() - 4,
        )
        first, last = (
            bisect_left(targets, x, key=attrgetter("start")) for x in (start, match.start())
        )
        candidates = targets[first:last] if start >= 0 else ()
        tumours = [x for x in candidates if x.end - x.start > 1 and text[x.end - 1] == "癌"]
        if tumours and not any("stage" in target.attributes for target in candidates):
            tumours[0].copy_groups(match, "stage")


def assign_stage(text: str, target: AttributeTarget) -> None:
    """Assign the TNM stage or stage group that is inside or directly after `target`."""
    # The stage is the primary tumour's, and not that of a metastasis or of 切缘未见癌.
    if text.endswith(("转移", "见癌", "无癌"), 0, target.end):
        return
    match = _STAGE_INSIDE.search(text, target.start, target.end)
    if text[target.start - 1 : target.start] == "期":
        match = match or _STAGE_BEFORE.search(text, max(target.start - 8, 0), target.start)
    if match := match or _STAGE_AFTER.match(text, target.end):
        target.copy_groups(match, "stage")
