"""A bottom-k sketch of the training texts, which detects evaluation on training data."""

import heapq
import zlib
from collections.abc import Iterable, Sequence

SKETCH_SIZE = 64


def build_fingerprint(texts: Iterable[str]) -> list[int]:
    """Return the SKETCH_SIZE smallest 32-bit hashes of whole `texts`, ascending."""
    return heapq.nsmallest(SKETCH_SIZE, _hash_texts(texts))


def estimate_overlap(fingerprint: Sequence[int], texts: Iterable[str]) -> float:
    """Estimate the fraction of the distinct `texts` that the fingerprinted corpus contains."""
    sample = _hash_texts(texts)
    if len(fingerprint) == SKETCH_SIZE:
        sample = {value for value in sample if value <= fingerprint[-1]}
    return len(sample.intersection(fingerprint)) / max(len(sample), 1)


def _hash_texts(texts: Iterable[str]) -> set[int]:
    return {zlib.crc32(text.encode("utf-8", "surrogatepass")) for text in texts}
