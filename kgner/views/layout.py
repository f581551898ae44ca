"""Layout shared by all views: spans as nested segments, their colours and their captions."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from heapq import heappop, heappush
from operator import attrgetter
from typing import Literal, NamedTuple
from zlib import crc32

from kgner.document import Entity

Language = Literal["zh", "en"] | None

COLOUR_COUNT = 12
# The types of the common Chinese medical corpora, by colour index. Other labels are hashed.
_LABEL_PATTERNS = (
    "疾病|诊断|^dis",
    "症状|临床表现|^sym",
    "身体|部位|^bod",
    "药|^dru",
    "手术|医疗程序|^pro",
    "检验|^ite",
    "检查",
    "治疗",
    "设备|^equ",
    "微生物|^mic",
    "科室|^dep",
)
CHINESE_NAMES = {
    "Records": "记录",
    "Entities": "实体",
    "Gold": "标注",
    "Predicted": "预测",
    "present": "肯定",
    "absent": "否定",
    "possible": "可能",
    "family": "家族",
    "conditional": "条件",
    "historical": "既往",
    "boundary": "边界错",
    "type": "类型错",
    "missed": "漏标",
    "spurious": "多标",
    "score": "分数",
    "assertion": "断言",
    "cue": "提示词",
    "code": "编码",
    "term": "词条",
    "similarity": "相似度",
    "experiencer": "主体",
    "section": "章节",
    "value": "数值",
    "unit": "单位",
    "abnormal_flag": "异常",
    "high": "偏高",
    "low": "偏低",
    "dose": "剂量",
    "frequency": "频次",
    "route": "途径",
    "site": "部位",
    "size": "大小",
    "stage": "分期",
    "duration": "时长",
    "date": "日期",
}

# Control characters, bidirectional overrides and unpaired surrogates.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_BREAK = re.compile("\r\n?|[\v\f]")


class SpanBoundary(NamedTuple):
    """The start or end of an entity's segment. If `is_split`, the entity continues past it."""

    entity: Entity
    is_start: bool
    is_split: bool


@lru_cache(maxsize=1024)
def get_colour_index(label: str) -> int:
    """Return the colour of `label`, which depends on nothing else, so all views agree."""
    matches = (index for index, pattern in enumerate(_LABEL_PATTERNS) if re.search(pattern, label))
    return next(matches, crc32(label.encode("utf-8", "replace")) % COLOUR_COUNT)


def translate_name(name: str, language: Language) -> str:
    """Return `name` in `language`, or in both languages if that is None."""
    if name not in CHINESE_NAMES or language == "en":
        return name
    return CHINESE_NAMES[name] if language else f"{CHINESE_NAMES[name]} {name}"


def nest_spans(text: str, entities: Iterable[Entity]) -> Iterator[str | SpanBoundary]:
    """Yield text and balanced boundaries. An entity that crosses another's end is split there."""
    pending = sorted((e for e in entities if e.start < e.end), key=attrgetter("start"))[::-1]
    stack: list[Entity] = []
    ends: list[int] = []  # A heap of the end offsets of the entities in `stack`.
    consumed = 0
    while pending or ends:
        starts_next = pending and not (ends and ends[0] < pending[-1].start)
        offset = pending[-1].start if starts_next else ends[0]
        yield text[consumed:offset]
        consumed, opening = offset, []
        while pending and pending[-1].start == offset:
            opening.append(entity := pending.pop())
            heappush(ends, entity.end)
        while ends[:1] == [offset]:
            entity = stack.pop()
            yield SpanBoundary(entity, False, entity.end > offset)
            if entity.end > offset:
                opening.append(entity)
            else:
                heappop(ends)
        if len(opening) > 1:
            opening.sort(key=attrgetter("end"), reverse=True)
        for entity in opening:
            stack.append(entity)
            yield SpanBoundary(entity, True, entity.start < offset)
    yield text[consumed:]


def replace_unprintable(text: str) -> str:
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub("\ufffd", _LINE_BREAK.sub("\n", text))


def get_qualifiers(entity: Entity) -> list[str]:
    """Return the values that distinguish `entity` from a present finding of the patient."""
    names = [entity.assertion, entity.experiencer, "historical" if entity.historical else None]
    return [name for name in dict.fromkeys(names) if name and name not in ("present", "patient")]


def format_score_and_code(entity: Entity) -> str:
    """Return the entity's score and code. An approximate match's code has the prefix ≈."""
    is_approximate = entity.similarity is not None and entity.similarity < 1
    score = "" if entity.score is None else f"{entity.score:.2f}"
    return " ".join(filter(None, [score, entity.code and "≈" * is_approximate + entity.code]))
