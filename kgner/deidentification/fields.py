"""Form fields and markup: the text without them, and the identifier kind of a field name."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgner.text.normalization import from_code_points, get_default_normalizer

HAN = r"[\u3400-\u9fff\U00020000-\U0003ffff]"
FIELD_SEPARATOR = r"[ _:#\"(【】\]=]{0,4}(?:[为是][ :]?)?"  # Between a field's name and its value.

FIELD_NAMES = (
    "姓名|名字|性别|年龄|民族|职业|婚姻|关系|科室|科别|床号|床位号|床位|卡号|编号|住院号|门诊号|病案号"
    "|病历号|病理号|登记号|检查号|影像号|标本号|样本号|身份证号|身份证|证件号|医保号|电话|手机号|手机"
    "|传真|住址|地址|籍贯|户籍|出生地|工作单位|联系方式|联系人|监护人|陈述者|供史者|患者|家属|医师|医生"
    "|护士|签名|签字|术者|助手|麻醉师|记录者|记录人|报告者|报告人|审核者|审核人|检验者"
)
# Forms align their fields with spaces inside the names, as in 姓　名, and with runs of blanks.
_PADDING = re.compile(
    "|".join([*map(" *".join, FIELD_NAMES.split("|")), " [ _]+", "_[ _]+", r"\n[ \n]+"])
)
_TAG_NAME = rf"(?:[a-z]|{HAN})[\w:.-]{{0,40}}"
_MARKUP = re.compile(
    rf"</?({_TAG_NAME})(?: [\w:-]+=[^<>]{{0,500}})? ?/?>|<!\[cdata\[|\]\]>"
    r"|&(?:nbsp|e[mn]sp|#160|#12288);|[|│]"
)
_INLINE_TAGS = {"a", "b", "i", "u", "em", "font", "span", "strong"}
# An XML element, an XML attribute and a JSON member. The groups are the name and the value.
_NAMED_VALUES = [
    re.compile(rf"<({_TAG_NAME})(?: [^<>]{{0,500}})?>\s*(?:<!\[cdata\[)?([^<>\]]{{1,100}})"
               r"(?:\]\]>\s*)?</"),
    re.compile(r' ([\w:-]{1,40})="([^"<>]{1,100})"'),
    re.compile(r'(?:name|label|key)="([^"<>]{1,40})"(?: value="|>)([^"<>]{1,100})'),
    re.compile(r'"([\w -]{1,40})" ?: ?"?([^"{\[,}\n]{1,100})'),
]  # fmt: skip

_PERSON = "patient|pat|doctor|physician|nurse|contact|guardian|person|full|family|given"
_FIELD_KINDS = {
    "identity": re.compile("身份证|证件|护照|医保|社保|id.?card|passport|^sfzh?$"),
    "phone": re.compile("电话|手机|邮箱|phone|mobile|mail|^tel(ecom)?$|^lxdh$"),
    "record": re.compile(
        "(住院|门诊|病案|病历|就诊|卡|编|床)号|^床位$|mrn|(?<![a-z])id$|^(zyh|bah|mzh)$"
        "|(patient|visit|admission|record|case|bed).?(id|no|number)$|^bed$"
    ),
    "address": re.compile("住址|地址|籍贯|address|^addr$"),
    "name": re.compile(
        "姓名|名字|联系人|医[生师]$|^(患者|病人|patient|doctor|physician|nurse|author)$"
        rf"|^(({_PERSON}).?)?name$|^(hz|br)?xm$"
    ),
}


class PlainText(NamedTuple):
    """A normalized text without markup or padding, and each character's original offset."""

    text: str
    offsets: NDArray[np.intp]

    def map_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the original offsets of the non-empty span from `start` to `end`."""
        return int(self.offsets[start]), int(self.offsets[end - 1]) + 1


def extract_plain_text(text: str) -> PlainText:
    """Return `text` normalized, with each block tag or cell border as one space."""
    codes = get_default_normalizer().normalize_code_points(text)
    keep_mask = np.ones(len(codes), dtype=bool)
    for match in _MARKUP.finditer(from_code_points(codes)):
        is_chinese = match[1] and not match[1].isascii()  # It may be a field name, or quoted text.
        if not is_chinese:
            codes[match.start()] = ord(" ")
            keep_mask[match.start() + (match[1] not in _INLINE_TAGS) : match.end()] = False
    codes, offsets = codes[keep_mask], np.flatnonzero(keep_mask)
    keep_mask = np.ones(len(codes), dtype=bool)
    for match in _PADDING.finditer(from_code_points(codes)):
        keep_mask[match.start() + 1 : match.end()] = [x not in " _\n" for x in match[0][1:]]
    return PlainText(from_code_points(codes[keep_mask]), offsets[keep_mask])


def find_named_values(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield (name, start, end) for each non-blank value of an XML or JSON field in `text`."""
    if "</" not in text and '"' not in text:
        return
    normalized = get_default_normalizer()(text)
    for pattern in _NAMED_VALUES:
        for match in pattern.finditer(normalized):
            if value := match[2].strip():
                start = match.start(2) + match[2].index(value)
                yield match[1], start, start + len(value)


def find_field_value(text: str, name: str) -> str | None:
    """Return the first value of the field `name` in `text`, normalized, or None."""
    normalize = get_default_normalizer()
    name = normalize(name)
    for found_name, start, end in find_named_values(text):
        if found_name == name:
            return normalize(text[start:end])
    value = rf"(?!{FIELD_NAMES})([a-z\d-]*\d[a-z\d-]*|(?:(?!{FIELD_NAMES})(?:{HAN}|·)){{2,}})"
    pattern = rf"{' ?'.join(map(re.escape, name))}(?:[ _:#【】]{{1,4}}|(?=[a-z\d])){value}"
    match = re.search(pattern, extract_plain_text(text).text)
    return match[1] if match else None


@lru_cache(maxsize=4096)
def classify_field(name: str) -> str | None:
    """Return the identifier kind of a column or markup field called `name`, or None."""
    normalized = re.sub(rf"\s+(?={HAN})", "", get_default_normalizer()(name)).strip()
    return next((kind for kind, regex in _FIELD_KINDS.items() if regex.search(normalized)), None)
