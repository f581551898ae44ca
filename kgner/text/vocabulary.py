"""The mapping from characters to input ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgner.text.normalization import CODE_POINTS, CodePoints, to_code_points

UNKNOWN, START, END = 0, 1, 2
RESERVED = 3

# Two code points that normalization never produces, so text cannot imitate special tokens.
START_MARK, END_MARK = "\u2000", "\u2001"


class Vocabulary:
    """Assigns ids from RESERVED upwards. Any other character is UNKNOWN."""

    def __init__(self, characters: str) -> None:
        self.characters = characters
        self._ids = np.zeros(CODE_POINTS, dtype=np.int32)
        self._ids[to_code_points(characters)] = np.arange(RESERVED, len(self))
        self._ids[to_code_points(START_MARK + END_MARK)] = START, END

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.characters,)

    def __len__(self) -> int:
        return RESERVED + len(self.characters)

    def get_ids(self, codes: CodePoints) -> NDArray[np.int64]:
        return self._ids[codes].astype(np.int64)
