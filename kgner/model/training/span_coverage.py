"""The span limits that a model derives from its training data, and the entities outside them."""

import logging
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.model.config import Config
from kgner.model.decoding.spans import find_nested_label_pairs, select_outermost_spans
from kgner.text.normalization import get_default_normalizer
from kgner.text.windows import SENTENCE_ENDS, split_into_windows

# The fraction of entities that a limit may exclude to save time.
MAX_EXCLUDED_FRACTION = 0.002
MIN_SPAN_LIMIT = 20
MAX_LABELS = 200
SANITY_CHECK_DOCUMENTS = 20

log = logging.getLogger("kgner")


class SpanLimits(NamedTuple):
    max_span_length: int  # 0 for a tag head.
    delimiters: str  # The sentence ends at which windows are split without overlap.


def compute_span_limits(documents: Sequence[Document], config: Config) -> SpanLimits:
    normalize = get_default_normalizer()
    mentions = [normalize(d.text[e.start : e.end]) for d in documents for e in d.entities]
    allowance = int(MAX_EXCLUDED_FRACTION * len(mentions))
    delimiters = (x for x in SENTENCE_ENDS if sum(x in m[:-1] for m in mentions) <= allowance)
    length = sorted(map(len, mentions), reverse=True)[allowance] if mentions else 0
    length = min(config.max_width, max(length, MIN_SPAN_LIMIT))
    return SpanLimits(length if config.scores_spans else 0, "".join(delimiters))


def find_frequent_nestings(documents: Sequence[Document], config: Config) -> set[tuple[str, str]]:
    """Return the (outer, inner) labels that nest too often to be annotation errors."""
    counts = Counter(find_nested_label_pairs(documents) if config.scores_spans else ())
    allowance = MAX_EXCLUDED_FRACTION / 4 * sum(len(document.entities) for document in documents)
    return {pair for pair, count in counts.items() if count > allowance}


def find_unrepresentable_entities(
    documents: Sequence[Document], config: Config
) -> dict[str, list[tuple[Document, Entity]]]:
    """Return the entities that `config` cannot represent, keyed by the reason."""
    if config.system == "cascade" and config.cascade_layers == 2:
        return {}
    limits, by_reason = compute_span_limits(documents, config), defaultdict(list)
    max_length = limits.max_span_length or float("inf")
    nested = frozenset(find_frequent_nestings(documents, config))
    overlap_reason = "overlap a longer entity (a span head finds nested ones)"
    if config.scores_spans:
        overlap_reason = "cross another entity, or nest in one as their types rarely do"
    for document in documents:
        spans = {e.span for e in document.entities if e.end - e.start <= max_length}
        compatible = set(select_outermost_spans(spans, nested))
        normalized = get_default_normalizer()(document.text)
        windows = list(split_into_windows(normalized, config.window, limits.delimiters))
        for entity in document.entities:
            start, end, _ = entity.span
            last = bisect_right(windows, start, key=lambda window: window.start)
            if entity.span not in spans:
                reason = f"are longer than {max_length} characters"
            elif entity.span not in compatible:
                reason = overlap_reason
            elif config.system == "network" and not any(
                end <= window.end and window.owns_span(start, end)
                for window in windows[max(last - 2, 0) : last]
            ):
                reason = "cross the edge of a window"
            else:
                continue
            by_reason[reason].append((document, entity))
    return dict(by_reason)


def summarize_training_data(documents: Sequence[Document], config: Config) -> dict[str, Any]:
    """Count the training data for the model card, and log what the model cannot learn."""
    counts = Counter(entity.label for document in documents for entity in document.entities)
    if not 0 < len(counts) <= MAX_LABELS:
        raise KgnerError(
            f"The training data has {len(counts)} entity types, and training needs from 1 to "
            f"{MAX_LABELS}. `kgner check FILE` shows what was read."
        )
    by_reason = find_unrepresentable_entities(documents, config)
    for reason, entities in by_reason.items():
        log.warning(
            f"This model cannot learn {len(entities):,} of {counts.total():,} entities "
            f"that {reason}."
        )
    return {
        "document_count": len(documents),
        "character_count": sum(len(document.text) for document in documents),
        "entity_counts": dict(counts),
        "unrepresentable_counts": {reason: len(entities) for reason, entities in by_reason.items()},
    }


def warn_if_nothing_learnt(
    tag: Callable[[list[str]], list[list[Entity]]], documents: Sequence[Document]
) -> None:
    texts = (document.text for document in documents if document.entities)
    if not any(any(tag([text])) for text in islice(texts, SANITY_CHECK_DOCUMENTS)):
        log.warning(
            "The model finds no entity in its own training records. Train it for more --epochs, "
            "or on more records."
        )
