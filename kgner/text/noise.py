"""Sampling typing mistakes."""

import random
from collections import Counter, defaultdict
from itertools import accumulate

from numpy.typing import NDArray

from kgner.text.similarity import UNRELATED


class TypoSampler:
    """Replaces ideographs by those of `text`, weighted by the square root of their frequency.

    Row i of the similarity `table` describes `characters[i]`.
    """

    def __init__(self, text: str, characters: str = "", table: NDArray | None = None) -> None:
        rows = dict(zip(characters, [] if table is None else table.tolist(), strict=True))
        counts = Counter(character for character in text if "一" <= character <= "鿿")
        # Each character's groups, for each similarity class. One group contains all characters.
        self._groups = {
            character: [[1], *([x for x in ids if x] for ids in rows.get(character, [[]] * 3))]
            for character in {*counts, *(x for x in characters if "一" <= x <= "鿿")}
        }
        members = defaultdict(list)
        for character in sorted(counts):
            for similarity_class, groups in enumerate(self._groups[character]):
                for group in groups:
                    members[similarity_class, group].append(character)
        self._members = {
            key: (group, list(accumulate(counts[x] ** 0.5 for x in group)))
            for key, group in members.items()
        }

    def sample_typo(
        self, character: str, rng: random.Random, similarity_class: int = UNRELATED
    ) -> str:
        """Return another character of `similarity_class`, or `character` if none is found."""
        groups = self._groups[character][similarity_class] if character in self._groups else []
        for _ in range(8 * bool(groups)):
            if entry := self._members.get((similarity_class, rng.choice(groups))):
                [typo] = rng.choices(entry[0], cum_weights=entry[1])
                if typo != character:
                    return typo
        return character
