"""Typing mistakes and formatting noise, applied to documents without changing any offset."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from random import Random

from pypinyin import lazy_pinyin

from kgner.document import Document

HOMOPHONE_RATE = 0.006
RANDOM_CHARACTER_RATE = 0.004
CONFUSION_RATE = 0.12
# A character may be replaced by another of its group.
CONFUSION_GROUPS = ("左右", "上下", "前后", "内外", "双两二", "粘黏", "，,；、 ", "。.；", "Iⅰ1")


class NoiseModel:
    """Substitutes characters. `alphabet` holds the candidates for homophones and random errors."""

    def __init__(self, alphabet: Iterable[str]) -> None:
        self._characters = sorted(c for c in set(alphabet) if "一" <= c <= "鿿")
        groups = defaultdict(list)
        for character in self._characters:
            groups[lazy_pinyin(character)[0]].append(character)
        self._homophones = {c: group for group in groups.values() for c in group}
        self._confusions = {c: group for group in reversed(CONFUSION_GROUPS) for c in group[:2]}

    def add_noise(self, document: Document, random: Random) -> Document:
        """Return `document` with some characters substituted."""
        text = "".join(self._substitute_character(c, random) for c in document.text)
        entities = [replace(e, text=text[e.start : e.end]) for e in document.entities]
        return Document(text, entities)

    def _substitute_character(self, character: str, random: Random) -> str:
        draw = random.random()
        if character in self._confusions and draw < CONFUSION_RATE:
            return random.choice(self._confusions[character])
        if character in self._homophones:
            if draw < HOMOPHONE_RATE:
                return random.choice(self._homophones[character])
            if draw > 1 - RANDOM_CHARACTER_RATE:
                return random.choice(self._characters)
        return character
