"""Which characters are easily confused, according to the graph's readings and components."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

UNRELATED, SIMILAR_SHAPE, NEAR_SOUND, SAME_SOUND = range(4)
IDS_PER_KIND = 3
# A component of more characters than this, such as 口, does not make two of them look alike.
MAX_COMPONENT_FREQUENCY = 60
_NEAR_SOUNDS = re.compile(r"(?<=^[zcs])h|(?<=n)g$")


def build_similarity_table(
    characters: str, triples: Iterable[tuple[str, str, str]]
) -> NDArray[np.int16]:
    """Return ids [characters, 3, IDS_PER_KIND] of components, near sounds and sounds; 0 is none."""
    tails: dict[tuple[str, str], list[str]] = defaultdict(list)
    for head, relation, tail in triples:
        if relation in ("HAS_PINYIN", "HAS_COMPONENT"):
            tails[relation, head.partition(":")[2]].append(tail.partition(":")[2])
    components = [[character, *tails["HAS_COMPONENT", character]] for character in characters]
    counts = Counter(component for row in components for component in row)
    sounds = [list(map(_remove_tone, tails["HAS_PINYIN", character])) for character in characters]
    kinds = (
        [[x for x in row if 1 < counts[x] <= MAX_COMPONENT_FREQUENCY] for row in components],
        [[re.sub("^l", "n", _NEAR_SOUNDS.sub("", sound)) for sound in row] for row in sounds],
        sounds,
    )
    return np.stack([_encode_rows(rows) for rows in kinds], axis=1)


def classify_similarity(first: NDArray, second: NDArray) -> NDArray[np.int64]:
    """Return the closest relation between corresponding rows of a similarity table."""
    shared = ((first[..., None] == second[..., None, :]) & (first[..., None] > 0)).any(
        axis=(-1, -2)
    )
    return (shared * np.array([SIMILAR_SHAPE, NEAR_SOUND, SAME_SOUND])).max(axis=-1)


def _remove_tone(reading: str) -> str:
    return re.sub("[\u0300\u0301\u0304\u030c]", "", unicodedata.normalize("NFD", reading))


def _encode_rows(rows: Sequence[Sequence[str]]) -> NDArray[np.int16]:
    ids: dict[str, int] = {}
    table = np.zeros((len(rows), IDS_PER_KIND), dtype=np.int16)
    for index, row in enumerate(rows):
        values = list(dict.fromkeys(row))[:IDS_PER_KIND]
        table[index, : len(values)] = [ids.setdefault(value, len(ids) + 1) for value in values]
    return table
