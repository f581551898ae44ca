"""How often the graph agrees with Make Me a Hanzi on the standard characters.

Usage: python benchmarks/character_facts.py makemeahanzi.jsonl

The reference is dictionary.txt of https://github.com/skishore/makemeahanzi.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from graph_build.table import load_common_characters

# Each group holds the forms of one Kangxi radical. A flat 月 or 阝 stands for two of them.
RADICAL_FORMS = (
    "乙乚 人亻 八丷 刀刂⺈ 卜⺊ 卩㔾 匚匸 夂夊 小⺌⺍ 尢尣 巛川 己巳已 彐彑 心忄⺗ 户戶 手扌 攴攵 "
    "无旡 毋母 水氵氺 火灬 爪爫 爿丬 牛牜 犬犭 玉王 示礻 竹⺮ 糸糹纟 网罒⺳ 老耂 聿肀 肉月⺼ 艸艹 "
    "衣衤 襾覀西 言讠 辵辶 阝邑阜 金钅 食飠饣 青靑 黄黃"
)
RADICALS = {form: forms[0] for forms in RADICAL_FORMS.split() for form in forms}
STRUCTURES = {"⿰": "左右", "⿲": "左中右", "⿱": "上下", "⿳": "上中下", "⿴": "全包围"}
STRUCTURES |= dict.fromkeys("⿵⿶⿷⿸⿹⿺", "半包围")
# The reference has one class for 指事 and 会意.
MORPHOLOGIES = {"pictographic": "象形", "ideographic": "指事/会意", "pictophonetic": "形声"}


def classify_structure(decomposition: str) -> str:
    top = decomposition[1:2]
    return (
        "品字"
        if decomposition == f"⿱{top}⿰{top}{top}"
        else STRUCTURES.get(decomposition[0], "独体")
    )


def print_agreement(feature: str, pairs: dict[str, tuple[str, str]]) -> None:
    kinds = defaultdict(list)
    for character, (actual, expected) in pairs.items():
        if actual != expected:
            kinds[actual, expected].append(character)
    agreeing = len(pairs) - sum(map(len, kinds.values()))
    print(f"{feature}: {agreeing / len(pairs):.1%} of {len(pairs):,}")
    for (actual, expected), members in sorted(kinds.items(), key=lambda kind: -len(kind[1]))[:8]:
        examples = "".join(members[:: max(1, len(members) // 15)][:15])
        print(f"  {len(members):4} are {actual} here and {expected} there: {examples}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    lines = parser.parse_args().reference.read_text(encoding="utf-8").splitlines()
    reference = {entry["character"]: entry for entry in map(json.loads, lines)}
    standard = [row for row in load_common_characters().values() if row.standard]
    shared = [(row, reference[row.character]) for row in standard if row.character in reference]
    radicals, structures, morphologies = {}, {}, {}
    for row, entry in shared:
        actual, expected = row.radical, entry["radical"]
        radicals[row.character] = RADICALS.get(actual, actual), RADICALS.get(expected, expected)
        structures[row.character] = row.structure, classify_structure(entry["decomposition"])
        if "etymology" in entry and row.morphology != "unknown":
            actual = "指事/会意" if row.morphology in ("指事", "会意") else row.morphology
            morphologies[row.character] = actual, MORPHOLOGIES[entry["etymology"]["type"]]
    print_agreement("radical", radicals)
    print_agreement("structure", structures)
    print_agreement("morphology", morphologies)
    majority_accuracy = sum(expected == "形声" for _, expected in morphologies.values()) / len(
        morphologies
    )
    print(f"  always answering 形声 would agree on {majority_accuracy:.1%}")
    unknown = sum(row.morphology == "unknown" for row in standard)
    print(f"unknown morphology: {unknown / len(standard):.1%} of {len(standard):,}")


if __name__ == "__main__":
    main()
