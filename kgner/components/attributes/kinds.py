"""Classifying a mention by the graph's terms and its suffix, whatever the model's labels are."""

import re
from enum import Enum
from functools import cache, lru_cache

MAX_SUFFIX_LENGTH = 10


class EntityKind(Enum):
    FINDING = "finding"
    TEST = "test"
    DRUG = "drug"
    PROCEDURE = "procedure"
    BODY_PART = "body part"
    HABIT = "habit"
    OTHER = "other"
    UNKNOWN = "unknown"


_GRAPH_TYPES = {
    EntityKind.FINDING: ("疾病", "症状", "功能障碍", "证候"),
    EntityKind.TEST: ("检验", "体内物质", "评定"),
    EntityKind.DRUG: ("药物", "中药", "方剂", "剂型"),
    EntityKind.PROCEDURE: ("手术", "治疗", "检查", "康复治疗"),
    EntityKind.BODY_PART: ("身体",),
    EntityKind.OTHER: ("科室", "人群"),
}
_HABIT = re.compile("(?:[吸抽嗜]烟|[饮喝嗜酗]酒|烟酒|烟龄|酒龄)史?")
_SUFFIXES = {
    EntityKind.FINDING: re.compile("(?:[癌瘤炎病症征痛疼肿影灶块疡疹晕闷胀期]|肿物|占位|术后)$"),
    EntityKind.PROCEDURE: re.compile("(?:[术镜疗超]|检查|ct|mri?)$"),
    EntityKind.DRUG: re.compile("(?:[片丸散汤剂铂]|胶囊|注射液|颗粒|单抗|替尼|霉素|西林|沙星)$"),
    EntityKind.TEST: re.compile("(?:[酶率]|蛋白|细胞|抗原|抗体|计数|评分|指数)$"),
}
# The last resort, for a mention that is not in the graph and has no known suffix.
_LABELS = {
    EntityKind.DRUG: re.compile("药|dru|medic"),
    EntityKind.TEST: re.compile("检验|化验|^ite|^lab(?!el)|test"),
    EntityKind.BODY_PART: re.compile("部位|身体|解剖|bod|anat"),
    EntityKind.FINDING: re.compile("疾病|症|诊断|体征|^dis|^sym|diag|finding"),
    EntityKind.PROCEDURE: re.compile("手术|治疗|检查|^proc|^pro$|operat|treat|exam"),
}


@cache
def load_term_kinds() -> dict[str, EntityKind]:
    """Return the kind of each shipped term, in normalized spelling."""
    from graph_build import load_shipped_terms
    from kgner.text.normalization import get_default_normalizer

    kinds = {name: kind for kind, names in _GRAPH_TYPES.items() for name in names}
    terms, types = zip(*(row for row in load_shipped_terms() if row[1] in kinds), strict=True)
    return dict(
        zip(
            get_default_normalizer().normalize_many(terms),
            map(kinds.__getitem__, types),
            strict=True,
        )
    )


@lru_cache(maxsize=65_536)
def classify_mention(mention: str, label: str) -> EntityKind:
    """Return the kind of the normalized `mention`. `label` is used only if the text is unknown."""
    if _HABIT.fullmatch(mention):
        return EntityKind.HABIT
    term_kinds = load_term_kinds()
    if mention in term_kinds:
        return term_kinds[mention]
    if not mention.isascii():
        for length in range(min(len(mention), MAX_SUFFIX_LENGTH), 1, -1):
            if kind := term_kinds.get(mention[-length:]):
                return kind
    for patterns, text in ((_SUFFIXES, mention), (_LABELS, label.lower())):
        for kind, pattern in patterns.items():
            if pattern.search(text):
                return kind
    return EntityKind.UNKNOWN
