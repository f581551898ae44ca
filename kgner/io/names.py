"""The names that users give to columns and JSON keys."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

# The value of a `column` parameter: one name or number, several, or None for the default.
ColumnSelection = str | Sequence[str] | None

TEXT_NAMES = frozenset(
    {"text", "originaltext", "content", "sentence", "文本", "正文", "原文", "内容", "句子"}
    | {"病历文本", "病历内容"}
)
ENTITY_KEYS = ("entities", "label", "labels", "annotations", "spans")
# The column that keeps the labels of a record that is tagged again.
PREVIOUS_ENTITIES = "previous_entities"
# Matches a normalized name of a column that usually holds clinical text.
NARRATIVE_NAME = re.compile(
    r"(主诉|史|记录|小结|摘要|所见|经过|病程|病历|查体|体格检查|(入院|出院|专科)情况|病情描述)$"
    r"|^((clinical|progress)_?)?(notes?|report|history|complaint|findings|summary)$"
)

# A name that consists only of these words cannot identify a patient.
_COLUMN_WORDS = (
    "患者|病人|姓名|性别|年龄|民族|职业|电话|住址|地址|身份证|出生|联系|住院|门诊|急诊|入院|出院"
    "|就诊|病案|病历|病例|病程|病情|病理|影像|手术|护理|检查|检验|诊断|诊疗|治疗|用药|医嘱|报告"
    "|主诉|现病|既往|个人|家族|过敏|婚育|月经|病史|史|体格|查体|专科|辅助|首次|主要|初步|其他"
    "|临床|序号|编号|流水|床|卡|号|编码|代码|名称|日期|时间|科室|病区|医生|医师|记录|小结|摘要"
    "|所见|结果|结论|意见|情况|经过|内容|描述|说明|备注|标题|文本|正文|原文|句子|类型|类别|标签"
    "|项目|症状|疾病|实体|标注"
    "|id|name|sex|gender|age|date|time|note|report|diagnosis|department|label|type|text|content"
    "|sentence|original|patient|visit|record|title|body|history|complaint|summary|finding|entities"
    "|annotation|span|data|code|number|description|comment|ent|entity|tag|ner|mention|result|token"
    "|list|meta|info|version|total|count|message"
)
_KNOWN_NAME = re.compile(rf"(?:(?:{_COLUMN_WORDS})s?_?){{1,5}}\d?")


def normalize_column_name(name: str) -> str:
    """Return `name` without differences of case, character width and white space."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).strip("\ufeff\u200b")


def list_columns(column: ColumnSelection) -> list[str]:
    """Return the distinct names in a `column` argument."""
    return list(dict.fromkeys(filter(None, [column] if isinstance(column, str) else column or ())))


def get_text_column_names(column: ColumnSelection) -> frozenset[str]:
    """Return the normalized names in `column`, or else the default names of a text column."""
    return frozenset(map(normalize_column_name, list_columns(column))) or TEXT_NAMES


def is_known_name(name: str) -> bool:
    """Return whether `name` consists of common column words, and so is safe in a message."""
    return bool(_KNOWN_NAME.fullmatch(normalize_column_name(name)))


def format_names(names: Iterable[str]) -> str:
    """Return `names` for a message. Unknown names may be patient data, and are only counted."""
    names = list(names)
    shown = [repr(name) for name in names if is_known_name(name)][:40]
    hidden_count = len(names) - len(shown)
    return ", ".join(shown + [f"{hidden_count} not shown"] * bool(hidden_count))
