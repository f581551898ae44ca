"""Conversion of names and diagnoses to symbol strings, which have one code point for each word.

A word of lexicon.toml, a number or a Latin word becomes one symbol, so that it matches whole or not
at all. Any other character is its own symbol.
"""

import re
import tomllib
import unicodedata
import zlib
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from ahocorasick_rs import AhoCorasick, MatchKind

from kgner.text.normalization import CODE_POINTS, get_default_normalizer, to_code_points

# Words are hashed into the unassigned planes: Latin words into one range, numbers into the next.
_WORD_START, _LATIN_START, _NUMBER_START, _NUMBER_END = 0x40000, 0x50000, 0x90000, 0xD0000
_HAN_START, _HAN_END = 0x4E00, 0xA000
NUMBER_GROUP = 1

_ROMAN = ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"]
_NUMERALS = {
    numeral: str(value)
    for numerals in (_ROMAN, "一二三四五六七八九")
    for value, numeral in enumerate(numerals, 1)
}
_NUMERAL = re.compile(
    r"(?<![a-z])(?:[ivx]+(?=[abc]?\d?[期级度型])|i[ivx]+(?![a-z]))|[一二三四五六七八九](?=[期级度型])"
)
_LIST_NUMBER = re.compile(r"(?<![a-z\d.\-/+])\d\d?[.、)](?!\d(?!型))")
_PUNCTUATION = [
    (re.compile(r"[;。?!|\\]+|\+(?=[^\x00-\x7f])|(?<!\d)[./]|[./](?!\d)"), ";"),
    (re.compile(r"、|(?<=[^\x00-\x7f]) +(?=[^\x00-\x7f])"), ","),
    (re.compile(r"[^\w\n,;.+]|_"), " "),
]
_ALPHANUMERIC = re.compile(r"\d+(?:\.\d+)?型?|[a-zα-ω]+")


class SymbolClass(IntEnum):
    """The role of a symbol. lexicon.toml describes the classes that it lists."""

    WORD = 0
    NEGATION = 1
    MODIFIER = 2
    KIND = 3
    SITE = 4
    DESCRIPTOR = 5
    FILLER = 6
    OPPOSITE = 7
    NUMBER = 8
    LATIN = 9
    DENIAL = 10
    THERAPY = 11


class Lexicon:
    """The rules of lexicon.toml with the graph's `synonyms` and `findings`, as JSON `data`."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._synonyms = _Replacer(data["synonyms"])
        self._rewrites = [(re.compile(pattern), text) for pattern, text in data["rewrites"]]
        groups = [*data["groups"]["strict"], *data["groups"]["other"]]
        words = " ".join([*data["classes"].values(), *groups]).split()
        symbols = {word: chr(_WORD_START + i) for i, word in enumerate(words) if len(word) > 1}
        self.sounds = _build_sound_table()
        misspelled = {
            spelling: symbol
            for word, symbol in symbols.items()
            for spelling in self._list_homophone_spellings(word)
        }
        self._words, self._symbols = _Replacer(misspelled | symbols), symbols
        # Both arrays are indexed by code point. Group 0 is no group.
        self.classes = np.zeros(CODE_POINTS, np.uint8)
        self.groups = np.zeros(CODE_POINTS, np.uint8)
        self.classes[_LATIN_START:_NUMBER_START] = SymbolClass.LATIN
        self.classes[_NUMBER_START:_NUMBER_END] = SymbolClass.NUMBER
        self.groups[_NUMBER_START:_NUMBER_END] = NUMBER_GROUP
        self.last_strict_group = NUMBER_GROUP + len(data["groups"]["strict"])
        for group, members in enumerate(groups, NUMBER_GROUP + 1):
            codes = to_code_points(self.get_symbols(members))
            self.classes[codes], self.groups[codes] = SymbolClass.OPPOSITE, group
        for name, members in data["classes"].items():
            self.classes[to_code_points(self.get_symbols(members))] = SymbolClass[name.upper()]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data,)

    def _list_homophone_spellings(self, word: str) -> list[str]:
        """Return `word` with one character replaced by a homophone, if it is long enough."""
        return [
            word[:index] + chr(_HAN_START + offset) + word[index + 1 :]
            for index, character in enumerate(word if len(word) > 2 else "")
            for offset in np.flatnonzero(
                self.sounds[_HAN_START:_HAN_END] == self.sounds[ord(character)]
            ).tolist()
        ]

    def get_symbols(self, words: str) -> str:
        """Return the symbols of the space-separated `words` of lexicon.toml."""
        return "".join(self._symbols.get(word, word) for word in words.split())

    def encode_texts(self, normalized_texts: Sequence[str]) -> list[str]:
        """Return the symbol string of each result of `normalize_texts`."""
        if not normalized_texts:
            return []
        text = self._synonyms.replace_words("\n".join(normalized_texts))
        text = _NUMERAL.sub(lambda match: _NUMERALS.get(match[0], match[0]), text)
        text = _LIST_NUMBER.sub(";", text)
        for pattern, replacement in (*self._rewrites, *_PUNCTUATION):
            text = pattern.sub(replacement, text)
        text = _ALPHANUMERIC.sub(_hash_word, self._words.replace_words(text))
        return [line.strip(",;") for line in text.replace(" ", "").split("\n")]


def normalize_texts(texts: Sequence[str]) -> list[str]:
    """Return `texts` in one case, width and script, each on one line."""
    normalize = get_default_normalizer()
    return [
        unicodedata.normalize("NFKC", text).replace("\n", ";").strip(' ";')
        for text in normalize.normalize_many(texts)
    ]


@cache
def load_default_lexicon() -> Lexicon:
    """Return the lexicon of lexicon.toml and the shipped graph."""
    from graph_build.relations import SYNONYM_OF, load_relations
    from kgner.components.vocabulary import load_graph_vocabulary

    vocabulary = load_graph_vocabulary()
    pairs = [(head, tail) for head, relation, tail in load_relations() if relation == SYNONYM_OF]
    heads, tails = (normalize_texts(terms) for terms in zip(*pairs, strict=True))
    # Identity entries keep a synonym from being replaced inside a longer term.
    synonyms = {term: term for term in (*tails, *sorted(vocabulary.findings))}
    synonyms |= {head: tail for head, tail in zip(heads, tails, strict=True) if head != tail[:-1]}
    data = tomllib.loads(Path(__file__).with_name("lexicon.toml").read_text(encoding="utf-8"))
    return Lexicon(data | {"synonyms": synonyms, "findings": sorted(vocabulary.findings)})


class _Replacer:
    """Replaces the leftmost longest keys of `replacements`, except inside Latin words."""

    def __init__(self, replacements: dict[str, str]) -> None:
        self._values = list(replacements.values())
        self._automaton = AhoCorasick(list(replacements), matchkind=MatchKind.LeftmostLongest)

    def replace_words(self, text: str) -> str:
        parts: list[str] = []
        offset, padded = 0, f"{text}\n"
        for index, start, end in self._automaton.find_matches_as_indexes(text):
            if (text[start] <= "z" and padded[start - 1].encode().isalnum()) or (
                text[end - 1] <= "z" and padded[end].encode().isalnum()
            ):
                continue
            parts += text[offset:start], self._values[index]
            offset = end
        return "".join(parts) + text[offset:]


def _hash_word(match: re.Match[str]) -> str:
    start = _NUMBER_START if match[0][0].isdigit() else _LATIN_START
    return chr(start + zlib.crc32(match[0].encode()) % (_NUMBER_START - _LATIN_START))


@cache
def _build_sound_table() -> np.ndarray:
    """Map each code point to the first one with the same toneless pinyin, or else to itself."""
    from graph_build.table import load_common_characters

    first_by_syllable: dict[bytes, str] = {}
    rows = [row for row in load_common_characters().values() if row.pinyin]
    readings = unicodedata.normalize("NFD", " ".join(row.pinyin.split()[0] for row in rows))
    representatives = [
        first_by_syllable.setdefault(syllable, row.character)
        for row, syllable in zip(rows, readings.encode("ascii", "ignore").split(b" "), strict=True)
    ]
    table = np.arange(CODE_POINTS, dtype=np.uint32)
    characters = "".join(row.character for row in rows)
    table[to_code_points(characters)] = to_code_points("".join(representatives))
    return table
