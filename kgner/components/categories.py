"""The category of an entity or a coded term, whatever the model calls its types."""

import re
from functools import cache

from kgner.document import Term
from kgner.io.code_lists import DIAGNOSIS_CODE, PROCEDURE_CODE

DIAGNOSIS, PROCEDURE, EXAMINATION = "diagnosis", "procedure", "examination"
MAX_SUFFIX_LENGTH = 12

# The first match decides, so 疾病部位 is a body part and 诊断方法 an examination.
_LABEL_PATTERNS = {
    "body": re.compile(r"部位|身体|解剖|器官|穴位|^bod|anatom|^site|^organ$"),
    "drug": re.compile(r"药|方剂|^dru|^medic(ine|ation)"),
    "laboratory": re.compile(r"检验|化验|指标|物质|^lab|^ite(m|$)"),
    EXAMINATION: re.compile(r"检查|影像|诊断方法|^exam|^test|^check|^imag"),
    "other": re.compile(r"设备|器械|科室|微生物|食物|时间|^equ|^dep|^mic"),
    PROCEDURE: re.compile(r"手术|操作|治疗|医疗程序|^pro(c|$)|^oper|^surg|^treat|^therap"),
    DIAGNOSIS: re.compile(
        r"疾病|诊断|病症|病名|症状|体征|临床表现|功能障碍|^dis(ease|order|$)|^diag|^sym|^signs?$|^problem"
    ),
}
_SUFFIX_CATEGORIES = dict.fromkeys("癌瘤炎病症", DIAGNOSIS) | {"术": PROCEDURE}


@cache
def classify_label(label: str) -> str | None:
    """Return the category that the type name `label` denotes, or None if it is unknown."""
    label = label.lower()
    return next((name for name, pattern in _LABEL_PATTERNS.items() if pattern.search(label)), None)


def classify_term(term: Term) -> str | None:
    """Return the category of the type of `term`, or else that of its code's format."""
    if category := classify_label(term.type or ""):
        return category
    if DIAGNOSIS_CODE.fullmatch(term.code or ""):
        return DIAGNOSIS
    return PROCEDURE if PROCEDURE_CODE.fullmatch(term.code or "") else None


def classify_mention(mention: str, label: str) -> str | None:
    """Return the category of `label`. The graph decides for an unknown label, by the last word.

    The graph also overrules a label that calls one of its body parts, drugs or tests a diagnosis.
    """
    categories, mention = _load_graph_categories(), mention.lower()
    category = classify_label(label)
    if category is None:
        suffixes = (mention[-length:] for length in range(MAX_SUFFIX_LENGTH, 0, -1))
        return next(filter(None, map(categories.get, suffixes)), None)
    return "other" if category == DIAGNOSIS and is_known_non_diagnosis(mention) else category


def is_known_non_diagnosis(mention: str) -> bool:
    """Return whether the graph lists the lower-case `mention` only as, say, a drug or body part."""
    return _load_graph_categories().get(mention, DIAGNOSIS) != DIAGNOSIS


def is_fitting(term_category: str | None, mention_category: str | None) -> bool:
    """Return whether a mention may take a term's code. ICD-9-CM-3 also codes examinations."""
    return term_category in (None, mention_category) or (
        (term_category, mention_category) == (PROCEDURE, EXAMINATION)
    )


@cache
def _load_graph_categories() -> dict[str, str]:
    """Return the category of each shipped term. A term of several types is a diagnosis first."""
    from graph_build import load_shipped_terms

    categories = dict(_SUFFIX_CATEGORIES)
    for term, term_type in load_shipped_terms():
        if (category := classify_label(term_type)) and categories.get(term.lower()) != DIAGNOSIS:
            categories[term.lower()] = category
    return categories
