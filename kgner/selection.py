"""Choosing the records that are most worth labelling next."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping

from kgner.document import Document
from kgner.errors import KgnerError
from kgner.pipeline import Pipeline
from kgner.text.normalization import get_default_normalizer

# Larger inputs are sampled down to this many distinct records before tagging.
MAX_POOL_SIZE = 5_000
# The weight of a mention that the model is sure of, relative to one that it is most unsure of.
MIN_MENTION_WEIGHT = 0.1
# Records up to this multiple of the median length count as equally costly to label.
MAX_FREE_LENGTH_RATIO = 2


def select_samples(
    pipeline: Pipeline,
    documents: Iterable[Document],
    count: int = 20,
    labelled: Iterable[Document] = (),
) -> list[Document]:
    """Return `count` of `documents`, tagged by `pipeline`, the most informative first.

    The selection greedily maximizes the coverage of uncertain mentions. A mention counts once, so
    a record that resembles a selected or `labelled` one gains little.
    """
    if count < 1:
        raise KgnerError(f"`count` must be at least 1, got {count}.")
    labelled = list(labelled)
    pool = list(pipeline.pipe(_sample_pool(documents, labelled, max(count, MAX_POOL_SIZE))))
    mentions = [_compute_uncertainties(document) for document in pool]
    frequencies = Counter(mention for uncertainties in mentions for mention in uncertainties)
    covered = {mention for document in labelled for mention in _compute_uncertainties(document)}
    lengths = sorted(len(document.text) for document in pool)
    free_length = MAX_FREE_LENGTH_RATIO * lengths[len(lengths) // 2] if pool else 1

    def compute_gain(index: int) -> float:
        gain = sum(
            uncertainty * math.log2(1 + frequencies[mention])
            for mention, uncertainty in mentions[index].items()
            if mention not in covered
        )
        return gain / max(1, len(pool[index].text) / free_length)

    # Gains only decrease, so a stale gain is an upper bound (lazy greedy).
    heap = [(-math.inf, index) for index in range(len(pool))]
    selected: list[Document] = []
    while heap and len(selected) < count:
        _, index = heapq.heappop(heap)
        entry = -compute_gain(index), index
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            selected.append(pool[index])
            covered.update(mentions[index])
    return selected


def _sample_pool(
    documents: Iterable[Document], labelled: list[Document], size: int
) -> list[Document]:
    """Return a seeded uniform sample of `size` distinct new texts, in memory bounded by `size`."""
    rng, seen = random.Random(0), {hash(document.text) for document in labelled}

    def is_new(text: str) -> bool:
        previous_count = len(seen)
        seen.add(hash(text))
        return bool(text.strip()) and len(seen) > previous_count

    new_documents = (document for document in documents if is_new(document.text))
    return heapq.nsmallest(size, new_documents, key=lambda _: rng.random())


def _compute_uncertainties(document: Document) -> Mapping[str, float]:
    """Return a weight for each normalized mention of `document`, higher for a lower score."""
    normalized = get_default_normalizer()(document.text)
    return {
        normalized[entity.start : entity.end]: MIN_MENTION_WEIGHT + 1 - (entity.score or 1)
        for entity in sorted(document.entities, key=lambda entity: -(entity.score or 1))
    }
