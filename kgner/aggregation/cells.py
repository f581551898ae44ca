"""Summarizing one patient's mentions of one term."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from kgner.aggregation.observations import NO, POSSIBLE, YES
from kgner.io.numbers import UNSIGNED_NUMBER, parse_number

NOT_MENTIONED, CONFLICTING = "not mentioned", "conflicting"
STATISTICS = ("first", "last", "lowest", "highest")

_UNIT_SPELLINGS = {"°c": "℃", "度": "℃", "摄氏度": "℃", "公斤": "kg", "毫米汞柱": "mmhg", "秒": "s"}
_UNIT_SPELLINGS |= dict.fromkeys(("次/分钟", "次/min", "bpm"), "次/分")


class Evidence(NamedTuple):
    """One mention. The fields are columns of the evidence sheet."""

    status: str
    concept: str
    entity: str
    value: str | None
    unit: str | None
    regimen: str | None
    date: str | None
    record: int
    id: str | None
    tagged: bool
    sentence: str


def summarize_status(mentions: Sequence[Evidence], equivalents: set[str]) -> str:
    """Return the cell of a finding or drug. Within a note yes wins, and between notes neither.

    Only the denial of one of `equivalents` is a no: 无肺癌 does not exclude every tumour.
    """
    statuses: dict[int, set[str]] = defaultdict(set)
    for mention in mentions:
        if mention.status != NO or mention.concept in equivalents:
            statuses[mention.record].add(mention.status)
    found = {next((x for x in (YES, POSSIBLE, NO) if x in note), "") for note in statuses.values()}
    if NO in found and found & {YES, POSSIBLE}:
        return CONFLICTING
    if any(mention.status == "stopped" for mention in mentions):
        found.add(NO)
    return next((status for status in (YES, POSSIBLE, NO) if status in found), NOT_MENTIONED)


def describe_mentions(mentions: Sequence[Evidence]) -> str | None:
    """Return the affirmed concepts, each with its latest regimen or "(stopped)"."""
    details: dict[str, str] = {}
    for mention in sort_by_time(mentions):
        if mention.status == YES:
            previous = details.get(mention.concept, "").replace("(stopped)", "")
            details[mention.concept] = mention.regimen or previous
        elif mention.status == "stopped":
            details[mention.concept] = "(stopped)"
    return "; ".join(f"{concept} {detail}".strip() for concept, detail in details.items()) or None


def summarize_results(results: Sequence[Evidence]) -> dict[str, Evidence]:
    """Return the result behind each of `STATISTICS`. All `results` have one unit."""
    ordered = sort_by_time(results)
    summary = {"first": ordered[0], "last": ordered[-1]}
    if numeric := [result for result in ordered if _parse_bounds(result.value)]:
        summary["lowest"] = min(numeric, key=lambda result: _parse_bounds(result.value)[0])
        summary["highest"] = max(numeric, key=lambda result: _parse_bounds(result.value)[-1])
    return summary


def sort_by_time(mentions: Iterable[Evidence]) -> list[Evidence]:
    """Return `mentions` by date if all have one, and otherwise in their order."""
    ordered = list(mentions)
    return sorted(ordered, key=attrgetter("date")) if all(x.date for x in ordered) else ordered


@lru_cache(maxsize=1024)
def normalize_unit(unit: str | None) -> str:
    """Return a key that the spellings of one unit share, such as ×10^9/L and *109/l."""
    key = re.sub(r"[ ×*^∧~]|^x|(?<=10)e", "", unicodedata.normalize("NFKC", unit or "").lower())
    return _UNIT_SPELLINGS.get(key, key).replace("μ", "u")


@lru_cache(maxsize=4096)
def _parse_bounds(value: str) -> tuple[float, ...]:
    """Return the number in `value`, both ends of a range, or the systolic pressures."""
    if (number := parse_number(value)) is not None:
        return (number,)
    if value.endswith(("+", "＋")):  # 2+ is a grade.
        return ()
    systolic = re.sub(r"[/／][\d.]+(?:[-~]\d+$)?", "", value)
    numbers = map(parse_number, re.findall(UNSIGNED_NUMBER, systolic))
    return tuple(sorted(number for number in numbers if number is not None))
