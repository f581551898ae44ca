"""HAS_POS: a character's tag in jieba's dictionary, and the tags of the words that contain it."""

import math
import re
from collections import Counter, defaultdict

from .labelled import PARTS_OF_SPEECH
from .shapes import CharacterShapes
from .sources import SourceTables

# Jieba's other tags (zg, g, x, idioms, abbreviations, names) are not parts of speech.
_TAGS = {
    "noun": "n ng nz s t tg f",
    "verb": "v vg vn vd vi vq",
    "adjective": "a ag an ad b z",
    "adverb": "d dg df",
    "numeral": "m mg",
    "classifier": "q",
    "pronoun": "r rg rr rz",
    "preposition": "p",
    "conjunction": "c",
    "particle": "u ud ug uj ul uv uz y",
    "interjection": "e",
    "onomatopoeia": "o",
}
_NAMES = {tag: name for name, tags in _TAGS.items() for tag in tags.split()}
_PROPER_NAMES = {"nr", "nrt", "nrfg", "ns", "nt"}
# The vote weights of a word's first and second character. A noun ends with its head, a verb starts
# with it, and most of the dictionary is nouns.
_WEIGHTS = {"noun": (0.4, 1.0), "verb": (1.5, 0.4), "adjective": (2.0, 2.0)}
_MIN_VOTE_FRACTION = 0.3
_MIN_RADICAL_COUNT, _MIN_RADICAL_FRACTION = 10, 2 / 3
_GLOSSES = {
    "verb": re.compile(r"to "),
    "noun": re.compile(r"(an?|the|name|kind|type|species|surname|place)\b|.*\b(name|surname)\b"),
}


def infer_parts_of_speech(
    sources: SourceTables, shapes: CharacterShapes, simplified: dict[str, str]
) -> dict[str, list[str]]:
    """Return each character's parts of speech. A traditional form inherits its simplified form's.

    The precedence is words and lists, the English gloss, proper names, then the radical.
    """
    tags = _infer_from_words(sources)
    fallbacks = {
        character: ["noun"]
        for word, _, tag in sources.words
        if tag in _PROPER_NAMES
        for character in word
    }
    for character, words in sources.read_unihan("kDefinition").items():
        gloss = re.sub(r"\(.*?\) ?", "", " ".join(words))
        if names := [name for name, pattern in _GLOSSES.items() if pattern.match(gloss)]:
            fallbacks[character] = names
    for name, characters in PARTS_OF_SPEECH.items():
        for character in characters:
            tags[character] = list(dict.fromkeys([name, *tags.get(character, [])]))
    # What is left of the standard table is names of things, places and people.
    nouns = {character: ["noun"] for character in sources.standard}
    tags = nouns | _infer_from_radicals(shapes, tags) | fallbacks | tags
    return tags | {
        form: tags[target]
        for form, target in simplified.items()
        if target in tags and form not in sources.standard
    }


def _infer_from_radicals(
    shapes: CharacterShapes, known: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Assign each radical's majority tag in `known` to all characters with that radical."""
    radicals = {character: shapes.get_radical(character) for character in shapes.characters}
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for character, radical in radicals.items():
        votes[radical].update(known.get(character, [])[:1])
    usual = {
        radical: [name]
        for radical, counts in votes.items()
        for name, count in counts.items()
        if counts.total() >= _MIN_RADICAL_COUNT and count >= _MIN_RADICAL_FRACTION * counts.total()
    }
    return {
        character: usual[radical] for character, radical in radicals.items() if radical in usual
    }


def _infer_from_words(sources: SourceTables) -> dict[str, list[str]]:
    own = {}
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for word, count, tag in sources.words:
        name = _NAMES.get(tag)
        if name and len(word) == 1:
            own[word] = name
        elif name in _WEIGHTS and len(word) == 2:
            for character, weight in zip(word, _WEIGHTS[name], strict=True):
                votes[character][name] += round(100 * weight * math.log1p(count))
    tags = {character: [name] for character, name in own.items()}
    for character, counts in votes.items():
        if own.get(character, "noun") in _WEIGHTS:
            names = [n for n, v in counts.most_common() if v >= _MIN_VOTE_FRACTION * counts.total()]
            tags[character] = list(dict.fromkeys(tags.get(character, []) + names))
    return tags
