"""The units that the CRFs tag, characters or words, with jieba's words and parts of speech."""

import warnings
from functools import cache
from typing import Any, NamedTuple


class Unit(NamedTuple):
    """A character or a word. `position_tag` is its BIES tag within its word."""

    start: int
    text: str
    word: str
    position_tag: str
    part_of_speech: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def build_position_tags(length: int) -> str:
    """Return the BIES tags of a sequence of `length` units."""
    return "S" if length == 1 else "B" + "I" * (length - 2) + "E"


def split_units(text: str, kind: str) -> list[Unit]:
    """Split normalized `text` into units of `kind`, "characters" or "words", with no gaps."""
    tokenizer, parts_of_speech = _load_jieba()
    units, start = [], 0
    for word in tokenizer.cut(text, HMM=False):
        part = parts_of_speech.get(word) or _classify_unknown_word(word)
        pieces = [word] if kind == "words" else word
        for piece, position_tag in zip(pieces, build_position_tags(len(pieces)), strict=True):
            units.append(Unit(start, piece, word, position_tag, part))
            start += len(piece)
    return units


def _classify_unknown_word(word: str) -> str:
    """Return jieba's tag for an out-of-vocabulary `word`: numeral, Latin or other."""
    if word.isdigit():
        return "m"
    return "eng" if word.isascii() and word.isalnum() else "x"


@cache
def _load_jieba() -> tuple[Any, dict[str, str]]:
    """Return a private tokenizer, independent of jieba's global one, and each word's tag."""
    with warnings.catch_warnings(action="ignore"):  # Its source has invalid escapes.
        import jieba

    tokenizer = jieba.Tokenizer()
    # `initialize` would log, and trust a cache file in the shared temporary directory.
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    with tokenizer.get_dict_file() as dictionary:
        fields = dictionary.read().decode("utf-8").split()  # Word, count, part of speech.
    return tokenizer, dict(zip(fields[::3], fields[2::3], strict=True))
