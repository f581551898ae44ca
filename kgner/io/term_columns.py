"""Deciding which columns of a term list hold the term, the type and the code."""

import re
from collections.abc import Callable
from itertools import pairwise, takewhile, zip_longest
from typing import Any

from kgner.errors import KgnerError
from kgner.io.diagnostics import Diagnostics
from kgner.io.textfile import CHINESE

COUNT = re.compile(r"(0|(?!0)\d[\d,\s]*)(\.\d+([Ee][+-]?\d+)?)?")
CODE = re.compile(r"[A-Za-z]{0,3}\d{2}[\w.+*†/ -]*", re.ASCII)

# The header names of each role, in lower case and without spaces or underscores.
_ROLE_NAMES = {
    "type": re.compile(r"(entity|term)?(type|label|category|class)|.{0,4}(类型|类别|分类|标签)"),
    "code": re.compile(r".{0,12}(code|编码|代码)|icd.{0,6}|cui"),
    "term": re.compile(
        r"terms?|words?|entity|text|mention|.{0,12}name|.{0,6}(名称|术语)|词[语条汇]?|实体"
        r"|(商?品|药|通用)名"
    ),
    "other": re.compile(
        r"count|freq(uency)?|weight|pos|id|no\.?|词频|频[次率数]|词性|序号|备注|说明|单位|规格|"
    ),
}
# A column that describes a term's group or owner, and has its role only if no other column does.
_SECONDARY_NAME = re.compile(
    r"^[章节]|[类亚]目|分类|类别|[大上父][类级]|系统|附加|科室|厂|企业|英文|拼音"
    r"|chapter|block|category|group|parent|section"
)
_ROLE_SUFFIX = re.compile("(名称|编码|代码|name|code)$")
_TRIPLE_HEADER = re.compile(
    r"(^|\t)(head|subject|source|头实体|头|实体1|主体|主语|起点)[^\t]*\t(.*\t)?"
    r"(tail|object|target|尾实体|尾|实体2|客体|宾语|终点)|\t(relation|predicate|关系)\t"
)
_ICD = re.compile(r"[A-Z]\d\d(\.\S+|[+*†])?")
_BARE_NAME = re.compile(r"(实体|术语)?(类型|类别|分类|标签|编码|代码|名称)?|词.?|[a-z]+")
_PART_OF_SPEECH = re.compile(
    r"[a-z]|n[rstzw]|nrt|nrfg|v[dniq]|a[dn]|[a-z]g|u[djlvz]|r[rz]|df|mq|eng"
)
_TYPE_NAMES = {"疾病", "症状", "身体", "部位", "药物", "药品", "手术", "治疗", "检查", "检验"}
_TITLE = re.compile(
    r"((术语|词汇?|名称|[编代]码|对照|列|一览|汇总)表|[词字]典|词库|目录|清单|术语集)"
    r"\s*([(（].*[)）])?$|[:：]$|(日期|时间|单位|科室|制表人?)[:：]"
)
_MAX_HEADER_ROW = 10
_HEADER_ADVICE = "Name the columns to read term, type and code in a header row."
_TRIPLES_ADVICE = "Give triples of head, relation and tail to kgner build-graph with --triples."

Roles = dict[str, int]  # The column index of "term", "type" and "code".


def find_header_roles(rows: list[list[str]], source_location: str) -> tuple[int, Roles] | None:
    """Return the index of the first row below the header, and the roles that the header names."""
    for index, cells in enumerate(rows[:_MAX_HEADER_ROW]):
        names = [re.sub(r"^#|[\s_]|[(（].*", "", cell.casefold()) for cell in cells]
        if _TRIPLE_HEADER.search("\t".join(names)) and not any(map(CODE.fullmatch, cells)):
            raise KgnerError(f"{source_location} has triples, not terms. {_TRIPLES_ADVICE}")
        roles = [
            next((role for role, pattern in _ROLE_NAMES.items() if pattern.fullmatch(name)), None)
            for name in names
        ]
        is_wide = sum(map(bool, cells)) > 1
        is_named = names[0] == "序号" or {"term", "type", "code"} & set(roles)
        if (
            is_named
            and (is_wide or (index == 0 and "term" in roles))
            and not any(map(COUNT.fullmatch, cells))
            and not (is_wide and _is_term_row(cells, names, roles, rows[index + 1 :]))
        ):
            return index + 1, _select_columns(names, roles, source_location)
        is_title = cells[0].startswith("#") or any(x.endswith((":", "：")) for x in cells)
        if is_wide and not is_title:
            break
    return None


def infer_roles(
    rows: list[list[str]], source_location: str, diagnostics: Diagnostics, has_counts: bool
) -> Roles:
    """Return the roles of a table without a header, from the values in its columns.

    A column of plain numbers holds counts if `has_counts` is set, and otherwise codes.
    """
    roles: Roles = {}
    number_columns = []
    columns = [list(filter(None, cells)) for cells in zip_longest(*(row[:8] for row in rows))]
    for index, cells in enumerate(columns):
        following = next(filter(None, columns[index + 1 :]), [])
        is_count = holds_for_most(cells, COUNT.fullmatch)
        # Row numbers or ICD codes may precede the term. Types would repeat, and terms do not.
        is_icd = holds_for_most(cells, _ICD.fullmatch) and (
            len(set(following)) > max(len(cells) * 0.8, 1)
        )
        is_jieba = holds_for_most(following, _PART_OF_SPEECH.fullmatch)
        if is_count and not is_jieba and ("term" in roles or not _is_numbering(cells)):
            number_columns.append(index)
        if "term" not in roles and cells and not (following and (is_count or is_icd)):
            roles["term"] = index
        elif not cells or all(COUNT.fullmatch(x) or _PART_OF_SPEECH.fullmatch(x) for x in cells):
            # A number is a code only in the third column, after a type or an empty column.
            follows_type = roles.get("type") == index - 1 or (index > 1 and not columns[index - 1])
            if is_count and follows_type:
                roles.setdefault("code", index)
        elif (holds_for_most(cells, CODE.fullmatch) and not is_count) or "type" in roles:
            if roles.setdefault("code", index) != index:
                _check_extra_column(cells, columns[roles["term"]], source_location, diagnostics)
        elif "term" in roles and len(cells) <= 100 * sum(not COUNT.fullmatch(x) for x in cells):
            roles["type"] = index
    if number_columns and "code" not in roles and number_columns[0] not in roles.values():
        role, other = ("counts and not used", "code") if has_counts else ("codes", "count")
        diagnostics.add(
            f"Columns of numbers read as {role} (are they {other}s? then add a header row that "
            f"names them {other})",
            f"{source_location}, column {number_columns[0] + 1}",
        )
        roles |= {} if has_counts else {"code": number_columns[0]}
    if "code" in roles and holds_for_most(columns[roles["code"]], CHINESE.match):
        raise KgnerError(
            f"{source_location}: column {roles['code'] + 1} has words, not codes. "
            f"{_HEADER_ADVICE} {_TRIPLES_ADVICE}"
        )
    if (
        "type" in roles
        and _TYPE_NAMES.issuperset(columns[roles["term"]])
        and _TYPE_NAMES.isdisjoint(columns[roles["type"]])
    ):
        raise KgnerError(
            f"{source_location} starts with types. Put the terms first. {_HEADER_ADVICE}"
        )
    return roles


def count_title_rows(rows: list[list[str]]) -> int:
    """Return the number of leading rows that are titles, in a list without a header."""
    count = next((index for index, row in enumerate(rows) if any(row[1:])), 0)
    # English words in one cell, above rows that all have several cells, are a title.
    is_above_table = count <= 3 and len(rows) > count + 1 and all(any(x[1:]) for x in rows[count:])
    if (
        count
        and is_above_table
        and all(re.fullmatch(r"[\0-\x7f]*[a-z]{3}[ -@]*", x[0]) for x in rows[:count])
    ):
        return count
    titles = takewhile(lambda row: not any(row[1:]) and _TITLE.search(row[0]), rows[:-1])
    return sum(1 for _ in titles)


def holds_for_most(items: list[Any], predicate: Callable[[Any], object]) -> bool:
    """Return whether `predicate` is true for at least half of `items`, and for at least one."""
    return 2 * sum(map(bool, map(predicate, items))) >= max(len(items), 1)


def _is_numbering(cells: list[str]) -> bool:
    """Return whether `cells` are row numbers: most are one more than the previous."""
    numbers = [0, *(int(cell) if cell.isdecimal() and len(cell) < 9 else -1 for cell in cells)]
    return holds_for_most([after - before for before, after in pairwise(numbers)], (1).__eq__)


def _select_columns(names: list[str], roles: list[str | None], source_location: str) -> Roles:
    """Return one column for each role. Raise if several columns could be the term."""

    def list_candidates(role: str | None) -> list[int]:
        indices = [index for index, other in enumerate(roles) if other == role]
        return [index for index in indices if not _SECONDARY_NAME.search(names[index])] or indices

    stems = [_ROLE_SUFFIX.sub("", name) for name in names]
    terms, codes = list_candidates("term"), list_candidates("code")
    if all(_SECONDARY_NAME.search(names[index]) for index in terms):
        terms = [x for x in list_candidates(None) if not _SECONDARY_NAME.search(names[x])] or (
            terms or list_candidates(None)
        )
    terms = (
        [index for index in terms if names[index] == "term"]
        or [index for index in terms if stems[index] in [stems[code] for code in codes]]
        or [index for index in terms if _BARE_NAME.fullmatch(names[index]) and not stems[index]]
        or terms
    )
    if len(terms) > 1:
        raise KgnerError(
            f"{source_location}: which column has the terms, "
            f"{' or '.join(str(index + 1) for index in terms)}? Rename it to term."
        )
    codes.sort(key=lambda x: (names[x] != "code", stems[x] not in [stems[y] for y in terms]))
    selected = {"term": terms, "type": list_candidates("type"), "code": codes}
    selected["additional_code"] = [x for x, name in enumerate(names) if name.startswith("附加编")]
    return {role: indices[0] for role, indices in selected.items() if indices}


def _check_extra_column(
    cells: list[str], terms: list[str], source_location: str, diagnostics: Diagnostics
) -> None:
    """Raise if an unused column has more distinct words than the column of `terms`."""
    if len(set(cells)) > len(set(terms)) and holds_for_most(cells, CHINESE.search):
        raise KgnerError(f"{source_location}: which column has the terms? {_HEADER_ADVICE}")
    diagnostics.add("Columns after term, type and code left out", source_location)


def _is_term_row(
    cells: list[str], names: list[str], roles: list[str | None], rows_below: list[list[str]]
) -> bool:
    """Return whether `cells` is data in which a cell, such as 白细胞分类, resembles a name."""
    columns = [column for column, role in enumerate(roles) if role and cells[column]]
    if len(columns) != 1 or _BARE_NAME.fullmatch(names[columns[0]]):
        return False
    others = [row for row in rows_below if row != cells]
    for column, cell in enumerate(cells):
        is_code = not roles[column] and CODE.fullmatch(cell)
        if is_code or (cell and any(row[column : column + 1] == [cell] for row in others)):
            return True
    # The first column holds the terms, unless its cells are codes, or repeat as types do.
    first_cells = [row[0] for row in others if row[0]]
    if roles[0] == "code":
        return not holds_for_most(first_cells, str.isascii)
    return roles[0] == "type" and len(set(first_cells)) >= 0.8 * len(first_cells)
