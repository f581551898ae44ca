"""A batch of lines as position masks: bit i of a mask stands for a line's symbol i."""

import numpy as np

from kgner.components.entity_linker.arrays import (
    MASK_BITS,
    FlatStrings,
    Masks,
    expand_ranges,
    unpack_masks,
)
from kgner.components.entity_linker.clauses import SEPARATORS, Line
from kgner.components.entity_linker.index import NameIndex
from kgner.components.entity_linker.lexicon import SymbolClass

DESCRIPTOR_WEIGHT = 0.25  # Relative to other symbols of a line.


class LineBatch:
    """The position masks and symbol weights of `lines`."""

    def __init__(self, lines: list[Line], index: NameIndex) -> None:
        self.lines, self.index = lines, index
        self.flat = flat = FlatStrings.from_strings([line.symbols for line in lines])
        lexicon = index.lexicon
        classes = lexicon.classes[flat.codes]
        # Each table has shape (lines, keys), and holds the positions at which a key occurs.
        self._by_symbol = self._build_table(index.symbol_ids[flat.codes], len(index.symbols))
        self._sounds, sound_ids = np.unique(lexicon.sounds[flat.codes], return_inverse=True)
        self._by_sound = self._build_table(sound_ids, len(self._sounds))
        self.by_class = self._build_table(classes, len(SymbolClass))
        self.by_group = self._build_table(lexicon.groups[flat.codes], 256)
        self.by_group[:, 0] = 0
        is_separator = np.isin(flat.codes, list(map(ord, SEPARATORS)))
        self.separators = self._build_table(is_separator.astype(int), 2)[:, 1]
        self.denied = np.array([line.denied for line in lines], np.uint64)
        self._weights = np.zeros((len(lines), MASK_BITS), np.float32)
        self._weights[flat.owners, flat.positions] = index.get_weights(flat.codes) * np.where(
            classes == SymbolClass.DESCRIPTOR, DESCRIPTOR_WEIGHT, 1
        )
        self.line_weights = self._weights.sum(axis=1)

    def _build_table(self, keys: np.ndarray, key_count: int) -> Masks:
        table = np.zeros((len(self.lines), key_count), np.uint64)
        bits = np.uint64(1) << self.flat.positions.astype(np.uint64)
        np.bitwise_or.at(table, (self.flat.owners, keys), bits)
        return table

    def sum_weights(self, lines: np.ndarray, masks: Masks) -> np.ndarray:
        """Return the weight of the positions `masks` in each of `lines`."""
        return np.einsum("ij,ij->i", unpack_masks(masks).astype(np.float32), self._weights[lines])

    def find_name_symbols(
        self, lines: np.ndarray, forms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Masks]:
        """Return the row, the code point and the positions in its line of each form's symbols."""
        offsets = self.index.flat.offsets
        rows, elements = expand_ranges(offsets[forms], offsets[forms + 1])
        codes = self.index.flat.codes[elements]
        return rows, codes, self._by_symbol[lines[rows], self.index.symbol_ids[codes]]

    def find_homophones(self, lines: np.ndarray, codes: np.ndarray) -> Masks:
        """Return the positions in each of `lines` that sound like each of `codes`."""
        sounds = self.index.lexicon.sounds[codes]
        sound_ids = self._sounds.searchsorted(sounds).clip(max=len(self._sounds) - 1)
        return self._by_sound[lines, sound_ids] * (self._sounds[sound_ids] == sounds)
