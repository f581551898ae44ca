"""Evaluation of graph vectors: link prediction on held-out triples, and linear probes."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgner.knowledge.indexed_triples import IndexedTriples, TripleArray
from kgner.knowledge.trainer import compute_ranks

# The plausibility of each candidate tail: (queries, 2), (candidates,) -> (queries, candidates).
TailScorer = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[np.float32]]

FEATURES = ("radical", "structure", "strokes", "pinyin", "pos", "morphology")
PROBE_TEST_FRACTION = 0.2
MAX_SCORES_PER_BATCH = 50_000
HITS_AT = (1, 3, 10)


def evaluate_link_prediction(
    graph: IndexedTriples, training: TripleArray, held_out: TripleArray, scorer: TailScorer
) -> dict[str, Any]:
    """Return filtered ranking metrics for each `held_out` tail among the nodes of its kind.

    The baseline ranks the same nodes by their frequency as that relation's tail in `training`.
    """
    by_relation = {}
    all_ranks: list[float] = []
    all_baseline_ranks: list[float] = []
    for relation in graph.relations:
        rows = graph.filter_by_relation(relation, held_out)
        if not len(rows):
            continue
        candidates = np.flatnonzero(np.isin(graph.kinds, graph.kinds[rows[:, 2]]))
        counts = np.bincount(
            graph.filter_by_relation(relation, training)[:, 2], minlength=len(graph.labels)
        )
        true_tails = _group_tails_by_head(graph.filter_by_relation(relation, graph.rows))
        ranks: list[float] = []
        baseline_ranks: list[float] = []
        step = max(1, MAX_SCORES_PER_BATCH // len(candidates))
        for batch in np.split(rows, range(step, len(rows), step)):
            # NaN excludes a query's other true tails from its ranking.
            mask = np.zeros((len(batch), len(candidates)), dtype=np.float32)
            for mask_row, (head, _, tail) in zip(mask, batch, strict=True):
                mask_row[np.isin(candidates, true_tails[head]) & (candidates != tail)] = np.nan
            targets = np.searchsorted(candidates, batch[:, 2])
            ranks += compute_ranks(scorer(batch[:, :2], candidates) + mask, targets).tolist()
            baseline_ranks += compute_ranks(counts[candidates] + mask, targets).tolist()
        by_relation[relation] = _compare_ranks(ranks, baseline_ranks)
        all_ranks += ranks
        all_baseline_ranks += baseline_ranks
    return {**_compare_ranks(all_ranks, all_baseline_ranks), "by_relation": by_relation}


def evaluate_linear_probe(
    graph: IndexedTriples, vectors: NDArray[np.float32], random: np.random.Generator
) -> dict[str, Any]:
    """Return the accuracy of linear discriminant analysis at predicting each character feature.

    Accuracy is measured on held-out characters. Any of a character's values counts as correct.
    """
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    is_tested = random.random(len(graph.labels)) < PROBE_TEST_FRACTION
    results = {}
    for feature in FEATURES:
        rows = graph.filter_by_relation(f"HAS_{feature.upper()}", graph.rows)
        fitted, truth = (
            rows[~is_tested[rows[:, 0]]],
            _group_tails_by_head(rows[is_tested[rows[:, 0]]]),
        )
        counts = Counter(fitted[:, 2].tolist())
        if not truth or not 1 < len(counts) < len(fitted) / 2:
            continue  # Too small a graph to fit a probe on.
        classifier = LinearDiscriminantAnalysis().fit(vectors[fitted[:, 0]], fitted[:, 2])
        predictions = classifier.predict(vectors[list(truth)])
        [(most_frequent, _)] = counts.most_common(1)
        is_correct = [
            prediction in values
            for prediction, values in zip(predictions, truth.values(), strict=True)
        ]
        results[feature] = {
            "accuracy": _compute_mean(is_correct),
            "commonest": _compute_mean([most_frequent in values for values in truth.values()]),
            "characters": len(truth),
        }
    return results


def _group_tails_by_head(rows: TripleArray) -> dict[int, list[int]]:
    tails = defaultdict(list)
    for head, _, tail in rows.tolist():
        tails[head].append(tail)
    return tails


def _compare_ranks(ranks: list[float], baseline_ranks: list[float]) -> dict[str, Any]:
    return {**_summarize_ranks(ranks), "commonest": _summarize_ranks(baseline_ranks)}


def _summarize_ranks(ranks: list[float]) -> dict[str, Any]:
    return {
        "mrr": _compute_mean([1 / rank for rank in ranks]),
        "mean_rank": _compute_mean(ranks),
        **{f"hits_at_{k}": _compute_mean([rank <= k for rank in ranks]) for k in HITS_AT},
        "triples": len(ranks),
    }


def _compute_mean(values: list[Any]) -> float | None:
    return round(float(np.mean(values)), 4) if values else None
