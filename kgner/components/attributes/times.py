"""Durations and dates."""

import datetime
import re
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from kgner.components.attributes.kinds import EntityKind
from kgner.components.attributes.target import AttributeTarget
from kgner.io.numbers import CHINESE_DIGITS, UNSIGNED_NUMBER, parse_number

MAX_DATE_DISTANCE = 60

DURATION = (
    rf"(?!(?:19|20)\d\d)(?:{UNSIGNED_NUMBER}(?:[-~]\d{{1,2}})?|半|多(?=年)|数十?)"
    r"[余多+]?个?[余多半]? ?"
    r"(?:年|月|周|星期|天|日|小时|分钟)(?:[余多半+])?(?![余多半+]?(?:[以之]?[前后内]|\d|份|期"
    r"|[一两]次|/))"
)
_DURATION = re.compile(
    rf"(?:[ \"”)]|病?史|症状|不适|已有?|,(?=持续)|持续|约|近|达|有){{0,4}}(?P<duration>{DURATION})"
)
_DAY = r"(?:\d{1,2}|[一二三四五六七八九十]{1,3})"
_DATE = re.compile(
    r"(?<!\d)(?<!\d\.)(?P<year>(?:19|20)\d\d|[一二][九〇零][〇零一二三四五六七八九]{2})"
    rf"(?:年(?:(?P<month>{_DAY})月份?(?:(?P<day>{_DAY})(?:[日号]|(?=[行于在因])))?)?"
    r"|[-./](?P<short_month>\d{1,2})(?:[-./](?P<short_day>\d{1,2})日?)?"
    r"(?!\d| ?(?:[mnpuμk]?[gl]|i?u|[mnpuμ]mol)(?![a-z])))"
)
# A date in a list or a range is not the date of one event.
_SERIES_AFTER = re.compile(
    r" ?[-~至到、,及和]{1,2} ?\d{1,4}[-./年月日]|月[和及、]\d|[至到]今|以?[前后来]"
)
_SERIES_BEFORE = re.compile(r"(?:[-./]\d\d?[-./]\d\d?|[日月]) ?[-~至到、,及和]{1,2} ?$")
_SCOPE_END = re.compile(
    r"[,。;\n]|(?<!术)后|今|(?<![出发表呈])现|既往|目前|[天日周月年]余?前|\d[-./月]\d{1,2}[日行]|病史|\.(?=\D)"
)
_POSTFIX_GAP = re.compile("(?:时间|日期)?[为是]?[(:]?")
_REPORT_START = re.compile("[示:]")
_REPORT_END = re.compile(
    r"[。\n予行查遂于后前今]|考虑|建议|诊|病理|活检|患者|\d[-./年月]\d+[-./月]|20\d\d"
)
_LIST_GAP = re.compile(r"(?:[ ,、;↑↓()+伴]|d[\d,-]+){0,6}")
_UNDATED_KINDS = (EntityKind.BODY_PART, EntityKind.HABIT, EntityKind.OTHER)
_SCOPE_START = re.compile(r"[ ,):]*(?:[在于至到]?[我外当本][^,。;\n]{0,6}?[院科](?:就诊|住院)?,)?")


def assign_duration(text: str, target: AttributeTarget) -> None:
    """Assign the duration after a finding to it and to the list that it ends: 咳嗽、咳痰3天."""
    match = _DURATION.match(text, target.end)
    if not match or text[target.end - 1 : target.end + 1].isdecimal():
        return
    item: AttributeTarget | None = target
    while item and "duration" not in item.attributes:
        item.copy_groups(match, "duration")
        item = item.get_list_predecessor(text)


def assign_dates(text: str, targets: Sequence[AttributeTarget]) -> None:
    """Assign each date to the targets of its clause, and to the results that continue it."""
    for match in _DATE.finditer(text):
        start, end = match.span()
        if _SERIES_AFTER.match(text, end) or _SERIES_BEFORE.search(text, max(start - 9, 0), start):
            continue
        if not (date := _format_date(match)):
            continue
        index = bisect_left(targets, end, key=attrgetter("start"))
        # A date that ends its clause is that of the entity before it: CT（2019-03-01）.
        is_postfix = index and _POSTFIX_GAP.fullmatch(text, targets[index - 1].end, start)
        if is_postfix and text[end : end + 1] in ",。;)":
            targets[index - 1].attributes["date"] = date
            if text[end : end + 1] != ")":
                continue
        clause_start = _SCOPE_START.match(text, end)
        offset = clause_start.end() if clause_start else end
        limit = offset + MAX_DATE_DISTANCE
        stop = _SCOPE_END.search(text, offset, limit) or _DATE.search(text, offset, limit)
        limit = stop.start() if stop else limit
        report = _REPORT_START.search(text, offset, limit)
        # The findings of a report continue past commas.
        stop = report and _REPORT_END.search(text, report.end(), limit + MAX_DATE_DISTANCE)
        report_end = max(limit, stop.start()) if stop else limit
        for position in range(index, len(targets)):
            target = targets[position]
            if target.start >= report_end and not _continues_list(text, target, date):
                break
            # A report's procedures are earlier ones: CT示胆囊切除术后.
            is_reported = report and target.start > report.start()
            if target.start >= limit and target.kind is EntityKind.PROCEDURE:
                break
            if target.kind not in _UNDATED_KINDS and not (
                is_reported and "后" in text[target.end : target.end + 1]
            ):
                target.attributes["date"] = date


def _continues_list(text: str, target: AttributeTarget, date: str) -> bool:
    """Return whether `target` directly follows a target of its kind that has `date`."""
    previous = target.previous
    if not previous or previous.attributes.get("date") != date:
        return False
    if previous.kind is not target.kind or target.kind is EntityKind.PROCEDURE:
        return False
    spans = [span for span in previous.attributes.values() if isinstance(span, tuple)]
    end = max([previous.end, *(span[1] for span in spans)])
    return bool(_LIST_GAP.fullmatch(text, end, target.start))


def _format_date(match: re.Match[str]) -> str | None:
    """Return the date in ISO 8601 with the precision of `match`, or None if it does not exist."""
    year = int("".join(str(CHINESE_DIGITS.get(digit, digit)) for digit in match["year"]))
    groups = match["month"] or match["short_month"], match["day"] or match["short_day"]
    parts = [int(parse_number(group) or 0) for group in groups if group]
    month, day = [*parts, 1, 1][:2]
    try:
        return datetime.date(year, month, day).isoformat()[: 4 + 3 * len(parts)]
    except ValueError:
        return None
