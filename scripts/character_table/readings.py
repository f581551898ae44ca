"""HAS_PINYIN, and the phonetic similarity of two readings."""

from functools import cache

from pypinyin.contrib.tone_convert import to_finals, to_initials
from pypinyin.pinyin_dict import pinyin_dict

from .sources import SourceTables

# Initials that alternate within a phonetic series.
_RELATED_INITIALS = [
    {"b", "p", "m", "f"},
    {"d", "t", "n", "l"},
    {"d", "t", "zh", "ch", "sh"},
    {"g", "k", "h", "j", "q", "x", ""},
    {"z", "c", "s", "zh", "ch", "sh", "j", "q", "x"},
    {"r", "n"},
]


def select_readings(sources: SourceTables, characters: list[str]) -> dict[str, list[str]]:
    """Return each character's readings in the first dictionary that has it, customary first."""
    dictionaries = [sources.read_unihan(field) for field in ("kTGHZ2013", "kXHC1983", "kMandarin")]
    customary = dictionaries[-1]
    readings = {}
    for character in characters:
        entries = next((found[character] for found in dictionaries if found[character]), [])
        entries = entries or pinyin_dict.get(ord(character), "").split(",")[:1]
        found = dict.fromkeys(entry.rpartition(":")[2] for entry in entries if entry)
        readings[character] = sorted(found, key=lambda one: one not in customary[character][:1])
    return readings


def is_similar_syllable(first: str, second: str) -> bool:
    """Return whether `first` and `second` have the same rhyme and related initials."""
    (initial, rhyme), (other_initial, other_rhyme) = _split_syllable(first), _split_syllable(second)
    return rhyme == other_rhyme and _are_related_initials(initial, other_initial)


def is_related_syllable(first: str, second: str) -> bool:
    """Return whether `first` and `second` rhyme, or have related initials and the same coda."""
    (initial, rhyme), (other_initial, other_rhyme) = _split_syllable(first), _split_syllable(second)
    same_ending = rhyme.lstrip("aeiou") == other_rhyme.lstrip("aeiou")
    return rhyme == other_rhyme or (same_ending and _are_related_initials(initial, other_initial))


def _are_related_initials(first: str, second: str) -> bool:
    return any({first, second} <= initials for initials in _RELATED_INITIALS)


@cache
def _split_syllable(syllable: str) -> tuple[str, str]:
    """Return the initial of `syllable`, and its final without the glide."""
    final = to_finals(syllable)
    rhyme = final[1:] if len(final) > 1 and final[0] in "iuv" and final[1] in "aeo" else final
    merged = {"in": "en", "vn": "en", "ing": "eng", "ong": "eng", "v": "u", "o": "e"}
    return to_initials(syllable), merged.get(rhyme, rhyme)
