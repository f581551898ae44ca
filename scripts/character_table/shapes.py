"""HAS_STRUCTURE, HAS_COMPONENT and HAS_RADICAL, from ideographic description sequences."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .labelled import SINGLE_BODY
from .sources import SourceTables

_ARITY = dict.fromkeys("⿰⿱⿴⿵⿶⿷⿸⿹⿺⿻\u2ffc\u2ffd\u31ef", 2) | dict.fromkeys("⿲⿳", 3)
_ARITY |= dict.fromkeys("〾\u2ffe\u2fff", 1)
_STRUCTURES = {"⿰": "左右", "⿲": "左中右", "⿱": "上下", "⿳": "上中下"}
_STRUCTURES |= dict.fromkeys("⿵⿶⿷⿸⿹⿺\u2ffc\u2ffd", "半包围")
# What a frame makes of the part that it holds.
_FRAMES = {"囗": "全包围", "行": "左中右", "衣": "上中下"}
# Squeezed shapes that readers name, and fonts draw, as the plain character.
_PLAIN = dict(
    zip("⺼⺝𤣩𥫗𧾷訁釒𠆢⺶𦍌龵⺊⺌⺗⺈㇒靑戶", "月月王竹足言金人羊羊手卜小心刀丿青户", strict=True)
)
# The other forms that a Kangxi radical takes. The first is for a character that shows none.
_RADICAL_FORMS = {
    "乙": "乙乚", "人": "人亻", "八": "八丷", "刀": "刀刂", "卩": "卩㔾", "匸": "匚", "夊": "夂",
    "尢": "尢尣兀", "巛": "巛川", "己": "己巳已", "彐": "彐彑", "心": "心忄", "戶": "户",
    "手": "手扌", "攴": "攵攴", "无": "无旡", "曰": "曰日", "歹": "歹歺", "毋": "毋母",
    "水": "水氵氺", "火": "火灬", "爪": "爪爫", "爿": "爿丬", "牛": "牛牜", "犬": "犬犭",
    "玉": "王玉", "示": "示礻", "糸": "糸糹纟", "网": "罒网罓", "老": "老耂", "聿": "聿肀",
    "肉": "月肉", "艸": "艹艸", "衣": "衣衤", "襾": "覀西襾", "言": "言讠", "辵": "辶辵",
    "邑": "阝邑", "金": "金钅", "長": "長镸", "阜": "阝阜", "靑": "青", "食": "食飠饣",
    "黃": "黄黃",
}  # fmt: skip


class Decomposition(NamedTuple):
    operator: str
    parts: list["Decomposition | str"]


class CharacterShapes:
    def __init__(self, sources: SourceTables) -> None:
        self._classes = sources.read_unihan("kRSUnicode")
        self._kangxi = dict(sources.fetch_rows("SELECT radical, radical_CJKUI FROM radicals"))
        self.characters = sorted(self._classes)
        self._decompositions: dict[str, Decomposition | str] = {}
        rows = sources.fetch_rows("SELECT UCS, source, IDS FROM ids")
        # The mainland glyph (source G) where there are several.
        for character, _, sequence in sorted(rows, key=lambda row: "G" not in row[1]):
            if character not in self._decompositions:
                self._decompositions[character] = _parse_sequence(
                    iter(re.findall(r"\{\d+\}|.", sequence))
                )

    def get_structure(self, character: str) -> str:
        decomposition = self._get_decomposition(character)
        if decomposition is None:
            return "独体"
        first, last = decomposition.parts[0], decomposition.parts[-1]
        if decomposition.operator == "⿱" and self._decompositions.get(str(last), last) == (
            "⿰",
            [first, first],
        ):
            return "品字"
        if decomposition.operator in "⿴⿻":
            return _FRAMES.get(str(first), "独体")
        return _STRUCTURES.get(decomposition.operator, "独体")

    def get_components(self, character: str) -> list[str]:
        """Return the largest parts of `character` that are characters, or [] for a 独体."""
        structure = self.get_structure(character)
        if structure == "独体":
            return []
        parts = [
            part
            for part in _list_leaves(self._decompositions[character])
            if self._classes.get(part)
        ]
        return parts[:1] if structure == "品字" else list(dict.fromkeys(parts))

    def get_radical(self, character: str) -> str:
        """Return the Kangxi radical, in its shallowest form in the decomposition of `character`."""
        radical = self._kangxi[self._classes[character][0].split(".")[0]]
        forms = _RADICAL_FORMS.get(radical, radical)
        parts = [character]
        for _ in range(4):
            if shown := [form for form in forms if form in parts]:
                return shown[0]
            parts = [
                leaf
                for part in parts
                for leaf in _list_leaves(self._decompositions.get(part, part))
            ]
        return forms[0]

    def _get_decomposition(self, character: str) -> Decomposition | None:
        decomposition = self._decompositions.get(character)
        return (
            decomposition
            if isinstance(decomposition, Decomposition) and character not in SINGLE_BODY
            else None
        )


def _parse_sequence(tokens: Iterator[str]) -> Decomposition | str:
    token = next(tokens)
    if token not in _ARITY:
        return _PLAIN.get(token, token)
    parts = [_parse_sequence(tokens) for _ in range(_ARITY[token])]
    return parts[0] if token == "〾" else Decomposition(token, parts)  # 〾 marks a near likeness.


def _list_leaves(decomposition: Decomposition | str) -> list[str]:
    if isinstance(decomposition, str):
        return [decomposition]
    return [leaf for part in decomposition.parts for leaf in _list_leaves(part)]
