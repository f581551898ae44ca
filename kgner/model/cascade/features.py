"""The feature templates of each CRF layer, and feature hashing."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from zlib import crc32

from kgner.model.cascade.bioes import UnitSpan, encode_tags
from kgner.model.cascade.units import Unit, build_position_tags

# One feature's value at each unit.
FeatureColumn = list[str]

NARROW_WINDOW = 3
WIDE_WINDOW = 7
HASH_BITS = 22
_PADDING = "\0"


def extract_first_layer_features(units: Sequence[Unit]) -> list[FeatureColumn]:
    return extract_text_features(units, NARROW_WINDOW)


def extract_last_layer_features(
    units: Sequence[Unit], simple: Collection[UnitSpan] | None, fusion: bool
) -> list[FeatureColumn]:
    """Return the feature columns. `simple` is the first layer's output, or None with one layer."""
    columns = extract_text_features(units, WIDE_WINDOW)
    if simple is not None:
        columns += extract_entity_features(units, simple)
        if fusion:
            columns += extract_fusion_features(units, simple)
    return columns


def extract_text_features(units: Sequence[Unit], window: int) -> list[FeatureColumn]:
    """Return unigram, bigram and part-of-speech features in `window`, and word features."""
    texts = [unit.text for unit in units]
    parts = [unit.position_tag + unit.part_of_speech for unit in units]
    return [
        [""] * len(units),  # A bias for each tag.
        *_build_window_columns(texts, window),
        *_build_bigram_columns(texts, min(window, 5)),
        *_build_window_columns(parts, window),
        [unit.position_tag + unit.word for unit in units],
        [unit.position_tag + unit.word[0] for unit in units],
        [unit.position_tag + unit.word[-1] for unit in units],
    ]


def extract_entity_features(
    units: Sequence[Unit], simple: Iterable[UnitSpan]
) -> list[FeatureColumn]:
    """Return the first layer's tags within the second layer's window."""
    return _build_window_columns(encode_tags(simple, len(units)), WIDE_WINDOW)


def extract_fusion_features(
    units: Sequence[Unit], simple: Iterable[UnitSpan]
) -> list[FeatureColumn]:
    """Return chunk patterns such as "body part, verb", which generalize to unseen mentions.

    A simple entity is represented by its label, and any other word by its part of speech. Each
    feature combines a unit's position tag in its chunk with the chunks in the window.
    """
    chunks = list(_split_chunks(units, simple))
    symbols = [symbol for symbol, _ in chunks]
    positions = [
        (index, position_tag)
        for index, (_, size) in enumerate(chunks)
        for position_tag in build_position_tags(size)
    ]
    patterns = [
        *_build_window_columns(symbols, WIDE_WINDOW),
        *_build_bigram_columns(symbols, NARROW_WINDOW),
    ]
    return [
        [position_tag + pattern[index] for index, position_tag in positions] for pattern in patterns
    ]


def hash_features(columns: Sequence[FeatureColumn]) -> list[tuple[str, ...]]:
    """Return each unit's features as hash buckets, so that a model stores no training text."""
    mask = (1 << HASH_BITS) - 1
    buckets = [
        [str(crc32(f"{number} {value}".encode()) & mask) for value in column]
        for number, column in enumerate(columns)
    ]
    return list(zip(*buckets, strict=True))


def _split_chunks(units: Sequence[Unit], simple: Iterable[UnitSpan]) -> Iterator[tuple[str, int]]:
    """Yield each chunk's symbol and unit count."""
    owners, word = [], 0
    for unit in units:
        word += unit.position_tag in "BS"
        owners.append((word, unit.part_of_speech))
    for first, stop, label in simple:
        owners[first:stop] = [(first, f"<{label}>")] * (stop - first)
    return ((symbol, len(list(members))) for (_, symbol), members in groupby(owners))


def _build_window_columns(values: FeatureColumn, window: int) -> list[FeatureColumn]:
    edge = [_PADDING] * (window // 2)
    padded = edge + values + edge
    return [padded[offset : offset + len(values)] for offset in range(window)]


def _build_bigram_columns(values: FeatureColumn, window: int) -> list[FeatureColumn]:
    return [
        [f"{left} {right}" for left, right in zip(lefts, rights, strict=True)]
        for lefts, rights in pairwise(_build_window_columns(values, window))
    ]
