"""Paired confidence intervals for differences in F1, over training runs and test records.

F1 is linearised over groups of records, which makes a difference a crossed design of seeds by
groups. Its variance is the sum of the two effects, with their interaction counted once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgner.scoring.scores import Scores

CONFIDENCE = 0.95

# For each fold, an array (seeds, groups, 3) of the correct, predicted and gold counts.
FoldCounts = Sequence[NDArray[np.int64]]


@dataclass(frozen=True)
class Difference:
    """A variant's mean F1 minus its baseline's. A single run has no interval."""

    mean: float
    low: float | None = None
    high: float | None = None
    # Why the interval supports no verdict, if it does not.
    invalid_reason: str | None = None

    @property
    def verdict(self) -> str:
        if self.invalid_reason:
            return f"no verdict: {self.invalid_reason}"
        if self.low is None or self.high is None:
            return "no verdict from one run"
        return (
            "better" if self.low > 0 else "worse" if self.high < 0 else "no detectable difference"
        )

    def to_dict(self) -> dict[str, Any]:
        return {"mean": self.mean, "low": self.low, "high": self.high, "verdict": self.verdict}


class _Estimate(NamedTuple):
    """A mean difference, and its two variance components with their degrees of freedom."""

    mean: float
    run_variance: float  # Includes the interaction of runs and groups.
    run_dof: int
    group_variance: float
    group_dof: int


def sum_counts_by_group(scores: Scores, group_keys: Sequence[int]) -> NDArray[np.int64]:
    """Return (groups, 3) counts, adding up the documents that have equal `group_keys`."""
    keys, indices = np.unique(group_keys, return_inverse=True)
    counts = np.zeros((len(keys), 3), dtype=np.int64)
    np.add.at(counts, indices, [(c.correct, c.predicted, c.gold) for c in scores.by_document])
    return counts


def compare_f1(pairs: Sequence[tuple[FoldCounts, FoldCounts]]) -> list[Difference]:
    """Return simultaneous 95% intervals for the (variant, baseline) `pairs`.

    Removing a pair never widens the interval of another.
    """
    from scipy.special import stdtrit

    estimates = [_estimate_difference(*pair) for pair in pairs]
    testable = {i: e for i, e in enumerate(estimates) if e.run_dof and e.group_dof}
    differences = []
    for index, estimate in enumerate(estimates):
        mean = estimate.mean
        if index not in testable:
            reason = None if estimate.group_dof else "the test records form one group"
            differences.append(Difference(mean, invalid_reason=reason))
            continue
        other_variances = [other.run_variance for i, other in testable.items() if i != index]
        group_quantile = stdtrit(estimate.group_dof, 1 - (1 - CONFIDENCE) / 2 / len(testable))
        # Banerjee's solution to the Behrens-Fisher problem: add the squared margins.
        margin = float(
            np.hypot(
                _compute_run_margin(estimate, other_variances),
                group_quantile * np.sqrt(estimate.group_variance),
            )
        )
        differences.append(Difference(mean, mean - margin, mean + margin))
    return differences


def compare_fixed_predictions(
    systems: Sequence[Scores], baseline: Scores, group_keys: Sequence[int]
) -> list[Difference]:
    """Return simultaneous intervals for `systems` against `baseline`, over test records only."""

    def repeat_counts(scores: Scores) -> FoldCounts:
        # Two equal runs have a run variance of 0.
        return [np.stack([sum_counts_by_group(scores, group_keys)] * 2)]

    return compare_f1([(repeat_counts(scores), repeat_counts(baseline)) for scores in systems])


def _compute_run_margin(estimate: _Estimate, other_variances: Sequence[float]) -> float:
    """Return the largest Bonferroni margin that `estimate` has in any subset of the comparisons.

    In a subset of size k, the margin is the smaller of two: Student's with the comparison's own
    variance, and Student's with the pooled variance, to which each comparison adds half of its
    degrees of freedom because comparisons share variants. The worst subset of each size is the one
    with the largest `other_variances`.
    """
    from scipy.special import stdtrit

    variances = np.array([estimate.run_variance, *sorted(other_variances, reverse=True)])
    sizes = np.arange(1, len(variances) + 1)
    levels = 1 - (1 - CONFIDENCE) / 2 / sizes
    pooled_variances = np.maximum(variances.cumsum() / sizes, estimate.run_variance)
    pooled_dofs = estimate.run_dof * np.minimum(sizes, 1 + sizes / 2)
    own_margins = stdtrit(estimate.run_dof, levels) * np.sqrt(estimate.run_variance)
    pooled_margins = stdtrit(pooled_dofs, levels) * np.sqrt(pooled_variances)
    return float(np.minimum(own_margins, pooled_margins).max())


def _estimate_difference(variant: FoldCounts, baseline: FoldCounts) -> _Estimate:
    fold_count, seed_count = len(variant), len(variant[0])
    differences = np.empty((fold_count, seed_count))
    group_variance = interaction = 0.0
    for fold, pair in enumerate(zip(variant, baseline, strict=True)):
        (f1, influence), (baseline_f1, baseline_influence) = map(_linearise_f1, pair)
        differences[fold] = f1 - baseline_f1
        influence = influence - baseline_influence  # (seeds, groups)
        scale = influence.shape[1] / max(influence.shape[1] - 1, 1) / fold_count**2
        group_variance += scale * float(np.square(influence.mean(0)).sum())
        if seed_count > 1:
            interaction += scale * float(influence.var(0, ddof=1).sum()) / seed_count

    if seed_count > 1:
        run_dof, variance = fold_count * (seed_count - 1), differences.var(1, ddof=1).mean()
    else:  # Only folds repeat the training, so runs and groups are confounded.
        run_dof, variance = fold_count - 1, differences.var(ddof=1) if fold_count > 1 else 0.0
        interaction = group_variance
    return _Estimate(
        mean=float(differences.mean()),
        run_variance=max(float(variance) / differences.size, interaction),
        run_dof=run_dof,
        group_variance=max(group_variance - interaction, 0),
        group_dof=sum(counts.shape[1] - 1 for counts in variant),
    )


def _linearise_f1(counts: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each seed's F1 (seeds,), and each group's influence on it (seeds, groups)."""
    numerators, denominators = 2 * counts[..., 0], counts[..., 1] + counts[..., 2]
    total = np.maximum(denominators.sum(1, keepdims=True), 1)
    f1 = numerators.sum(1, keepdims=True) / total
    return f1[:, 0], (numerators - f1 * denominators) / total
