"""HAS_MORPHOLOGY: lists for simple characters, and phonetic rules for compound ones."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product, starmap

from .labelled import COMPOUND_IDEOGRAPHS, INDICATIVES, PICTOGRAPHS
from .readings import is_related_syllable, is_similar_syllable
from .shapes import CharacterShapes
from .sources import SourceTables

_LISTS = {"象形": PICTOGRAPHS, "指事": INDICATIVES, "会意": COMPOUND_IDEOGRAPHS}
# So many other characters must share a part and a sound for the part to count as phonetic.
_MIN_SERIES_SIZE = 2


class MorphologyClassifier:
    def __init__(
        self,
        sources: SourceTables,
        shapes: CharacterShapes,
        readings: dict[str, list[str]],
        simplified: dict[str, str],
    ) -> None:
        self._shapes, self._readings, self._standard = shapes, readings, sources.standard
        self._classes = {
            character: {value.rstrip("*x") for value in values}
            for character, values in sources.read_unihan("kPhonetic").items()
        }
        self._simplified = simplified
        self._traditional = defaultdict(list)
        for standard, form in sources.fetch_rows(
            "SELECT DISTINCT 规范字, 繁体字 FROM tghb_variants"
        ):
            if form != standard and form in readings:
                self._traditional[standard].append(form)
        self._characters_by_part = defaultdict(list)
        for character in sources.standard:
            for part in self._list_phonetic_candidates(character):
                self._characters_by_part[part].append(character)

    def __call__(self, character: str) -> str:
        if listed := _get_listed_class(character):
            return listed
        if self._has_phonetic(character):
            return "形声"
        simplified = self._simplified.get(character, "")
        if character in self._traditional[simplified] and (listed := _get_listed_class(simplified)):
            return listed
        parts = self._shapes.get_components(character)
        if parts and any(map(self._has_phonetic, self._traditional[character])):
            return "形声"
        return "会意" if self._is_compound_ideograph(character, parts) else "unknown"

    def _list_phonetic_candidates(self, character: str) -> list[str]:
        """Return the components of `character` other than its radical."""
        radical = self._shapes.get_radical(character)
        return [part for part in self._shapes.get_components(character) if part != radical]

    def _has_phonetic(self, character: str) -> bool:
        """Return whether a component has a similar reading, or two weaker phonetic indicators."""
        structure = self._shapes.get_structure(character)
        if structure == "品字":
            return False
        candidates = self._list_phonetic_candidates(character)
        for part in self._shapes.get_components(character):
            alike, same_class = (
                self._has_similar_reading(character, part),
                self._has_same_class(character, part),
            )
            if part not in candidates:  # A radical seldom gives the sound.
                if alike and same_class:
                    return True
                continue
            evidence = [
                same_class,
                self._is_in_series(character, part),
                same_class and self._has_similar_reading(character, part, is_related_syllable),
                structure == "左右",
            ]
            if alike or sum(evidence) >= 2:
                return True
        return False

    def _has_similar_reading(
        self, first: str, second: str, test: Callable[[str, str], bool] = is_similar_syllable
    ) -> bool:
        return any(starmap(test, product(self._readings[first], self._readings[second])))

    def _has_same_class(self, first: str, second: str) -> bool:
        return bool(self._classes.get(first, set()) & self._classes.get(second, set()))

    def _is_in_series(self, character: str, part: str) -> bool:
        """Return whether other characters with `part` have readings similar to `character`."""
        others = (other for other in self._characters_by_part[part] if other != character)
        return (
            sum(self._has_similar_reading(character, other) for other in others) >= _MIN_SERIES_SIZE
        )

    def _is_compound_ideograph(self, character: str, parts: list[str]) -> bool:
        """Return whether `character` triples one part, or has only simple, non-phonetic `parts`.

        Two different parts side by side are excluded, because one is often an obsolete phonetic.
        """
        if self._shapes.get_structure(character) == "品字":
            return True
        return (
            bool(parts and self._readings[character])
            and all(_get_listed_class(part) for part in parts)
            and character in self._classes
            and not any(self._has_same_class(character, part) for part in parts)
            and not any(
                self._is_in_series(character, part)
                for part in self._list_phonetic_candidates(character)
            )
            and (len(parts) == 1 or self._shapes.get_structure(character) != "左右")
        )


def _get_listed_class(character: str) -> str | None:
    return next((kind for kind, members in _LISTS.items() if character in members), None)
