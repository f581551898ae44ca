"""Normalization maps each character to one character, so offsets stay valid."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

CodePoints = NDArray[np.uint32]

CODE_POINTS = 0x110000
_PUNCTUATION = dict(zip("“”„‘’–—―−‐‑〜｡､•・", '"""\'\'------~。、··', strict=True))
# The standard keeps these for a few names and words, but nearly every use is a traditional form.
_USUALLY_TRADITIONAL = dict(zip("於徵瞭乾甦祕", "于征了干苏秘", strict=True))
_INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff"


def to_code_points(text: str) -> CodePoints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)


def from_code_points(codes: CodePoints) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


class CharacterNormalizer:
    """A table from `sources[i]` to `targets[i]`. Lone surrogates become U+FFFD."""

    def __init__(self, sources: str, targets: str) -> None:
        self.sources, self.targets = sources, targets
        self._table = np.arange(CODE_POINTS, dtype=np.uint32)
        self._table[0xD800:0xE000] = 0xFFFD
        self._table[to_code_points(sources)] = to_code_points(targets)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sources, self.targets)

    def normalize_code_points(self, text: str) -> CodePoints:
        return self._table[to_code_points(text)]

    def __call__(self, text: str) -> str:
        return from_code_points(self.normalize_code_points(text))

    def normalize_many(self, texts: Sequence[str]) -> list[str]:
        """Normalize many short `texts` in one pass."""
        normalized = self("".join(texts))
        return [normalized[a:b] for a, b in pairwise(accumulate(map(len, texts), initial=0))]


def build_normalizer(simplified: Mapping[str, str]) -> CharacterNormalizer:
    """Normalize case, width, quotes, dashes and spaces, and the forms in `simplified`."""
    pairs = dict(_build_canonical_forms())
    pairs.update({source: simplified.get(target, target) for source, target in pairs.items()})
    pairs.update(simplified)
    return CharacterNormalizer("".join(pairs), "".join(pairs.values()))


@cache
def get_default_normalizer() -> CharacterNormalizer:
    """Return the normalizer for the shipped character table's traditional forms."""
    from graph_build import load_simplified_forms

    forms = {form: _USUALLY_TRADITIONAL.get(to, to) for form, to in load_simplified_forms().items()}
    return build_normalizer(forms | _USUALLY_TRADITIONAL)


@cache
def _build_canonical_forms() -> dict[str, str]:
    blocks = [range(0x3400), range(0xF900, 0x10000)]  # Ideographs between them have one form.
    characters = (chr(code) for block in blocks for code in block)
    return {
        source: target
        for source in characters
        if (target := _normalize_character(source)) != source
    }


def _normalize_character(character: str) -> str:
    if character in "\r\n":
        return "\n"
    if character.isspace() or character in _INVISIBLE:
        return " "
    for form in (unicodedata.normalize("NFKC", character).lower(), character.lower()):
        if len(form) == 1:
            return _PUNCTUATION.get(form, form)
    return character
