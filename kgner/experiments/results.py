"""The results of a study: each variant's scores and each comparison's interval."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

import numpy as np

from kgner.document import Entity
from kgner.experiments.job import Outcome
from kgner.experiments.lexicons import LexiconCoverage
from kgner.experiments.plan import Arm, Comparison, get_encoder_mode
from kgner.experiments.runs import ExperimentRun
from kgner.experiments.selection import Candidate
from kgner.io.groups import get_group_keys
from kgner.io.splits import Split
from kgner.scoring import Scores, pool_scores, score
from kgner.scoring.intervals import (
    CONFIDENCE,
    Difference,
    FoldCounts,
    compare_f1,
    sum_counts_by_group,
)

MIN_LEARNT_F1 = 0.05  # A run with a lower F1 has failed to learn.


@dataclass(frozen=True)
class RunResult:
    run: ExperimentRun
    outcome: Outcome
    scores: Scores

    def to_dict(self) -> dict[str, Any]:
        run = self.run
        return {
            "key": run.key,
            "seed": run.config.seed,
            "fold": run.fold,
            "records": len(run.split.train),
            "hashes": run.inputs,
            **self.scores.micro.to_dict(),
            "loss": [loss if math.isfinite(loss) else None for loss in self.outcome["loss"]],
            "seconds": self.outcome["seconds"],
        }


@dataclass(frozen=True)
class VariantResult:
    """A variant's finished runs. `scores` is the sum of their counts."""

    arm: Arm
    runs: list[RunResult]
    scores: Scores

    def get_values(self, metric: str = "f1") -> list[float]:
        """Return each run's micro `metric`: "precision", "recall" or "f1"."""
        return [getattr(result.scores.micro, metric) for result in self.runs]

    def mean(self, metric: str = "f1") -> float:
        return fmean(self.get_values(metric))

    def spread(self, metric: str = "f1") -> float | None:
        """Return the standard deviation of `metric` over runs, or None for a single run."""
        return stdev(self.get_values(metric)) if len(self.runs) > 1 else None

    @property
    def record_count(self) -> int:
        """The mean number of training records in a run."""
        return round(fmean(len(result.run.split.train) for result in self.runs))

    @property
    def parameter_count(self) -> int | None:
        """The largest parameter count of a run. CRFs and outcomes of kgner 0.1 have none."""
        counts = [result.outcome.get("parameter_count") for result in self.runs]
        return max(filter(None, counts), default=None)

    @property
    def degenerate_run_count(self) -> int:
        return sum(f1 < MIN_LEARNT_F1 for f1 in self.get_values())

    def to_dict(self) -> dict[str, Any]:
        metrics = ("precision", "recall", "f1")
        return {
            "name": self.arm.name,
            "encoder": get_encoder_mode(self.arm.config),
            "parameter_count": self.parameter_count,
            **{name: {"mean": self.mean(name), "spread": self.spread(name)} for name in metrics},
            "grid_point": self.arm.grid_point,
            "config": self.arm.config.model_dump(),
            "runs": [result.to_dict() for result in self.runs],
            "pooled_scores": self.scores.to_dict(),
        }


@dataclass(frozen=True)
class Results:
    # The study, its seeds and folds, the data's hashes and the library versions.
    metadata: dict[str, Any]
    variants: dict[str, VariantResult]
    comparisons: dict[Comparison, Difference]
    # Empty without dev records.
    candidates: list[Candidate]
    lexicons: list[LexiconCoverage]
    failures: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of results.json. Scores are in [0, 1], and no text is quoted."""
        return {
            **self.metadata,
            "confidence": CONFIDENCE,
            "variants": [variant.to_dict() for variant in self.variants.values()],
            "comparisons": [
                pair._asdict() | difference.to_dict()
                for pair, difference in self.comparisons.items()
            ],
            "candidates": [
                {"variant": arm.name, "grid_point": arm.grid_point, "dev_f1": dev_f1}
                for arm, dev_f1 in self.candidates
            ],
            "lexicons": [lexicon.to_dict() for lexicon in self.lexicons],
            "failures": self.failures,
        }


def score_run(run: ExperimentRun, outcome: Outcome) -> RunResult:
    predicted = [
        [Entity(start, end, label, score=value) for start, end, label, value in spans]
        for spans in outcome["predictions"]
    ]
    return RunResult(run, outcome, score(run.split.test, predicted, run.split.train))


def collect_variants(arms: Sequence[Arm], results: Iterable[RunResult]) -> dict[str, VariantResult]:
    """Group `results` by variant, in the order of `arms`, omitting those with no finished run."""
    finished = defaultdict(list)
    for result in results:
        finished[result.run.arm.name].append(result)
    return {
        arm.name: VariantResult(arm, runs, pool_scores([result.scores for result in runs]))
        for arm in arms
        if (runs := finished[arm.name])
    }


def find_invalid_reason(variant: VariantResult, lexicons: Sequence[LexiconCoverage]) -> str | None:
    """Return why the scores of `variant` support no verdict or recommendation, or None."""
    if any(variant.arm.name in lexicon.variants and lexicon.leak_evidence for lexicon in lexicons):
        return "suspected test leakage"
    return "failed to learn" if 2 * variant.degenerate_run_count >= len(variant.runs) else None


def compare_variants(
    comparisons: Sequence[Comparison],
    variants: Mapping[str, VariantResult],
    lexicons: Sequence[LexiconCoverage],
    splits: Sequence[Split],
    group_by: str | None,
) -> dict[Comparison, Difference]:
    """Compare each pair on the seeds for which both sides finished every fold."""
    all_keys = iter(get_group_keys([d for split in splits for d in split.test], group_by))
    group_keys = [[next(all_keys) for _ in split.test] for split in splits]
    counts: dict[str, dict[int, dict[int, np.ndarray]]] = defaultdict(lambda: defaultdict(dict))
    for name, variant in variants.items():
        for result in variant.runs:
            repeat, fold = result.run.repeat, result.run.fold
            counts[name][repeat][fold] = sum_counts_by_group(result.scores, group_keys[fold])

    def list_complete_repeats(name: str) -> set[int]:
        return {repeat for repeat, folds in counts[name].items() if len(folds) == len(splits)}

    def stack_counts(name: str, repeats: list[int]) -> FoldCounts:
        return [np.stack([counts[name][r][fold] for r in repeats]) for fold in range(len(splits))]

    pairs = {}
    for pair in comparisons:
        first, second, _ = pair
        if repeats := sorted(list_complete_repeats(first) & list_complete_repeats(second)):
            pairs[pair] = stack_counts(first, repeats), stack_counts(second, repeats)
    reasons = {name: find_invalid_reason(variant, lexicons) for name, variant in variants.items()}
    return {
        pair: replace(
            difference,
            invalid_reason=reasons[pair.variant]
            or reasons[pair.baseline]
            or difference.invalid_reason,
        )
        for pair, difference in zip(pairs, compare_f1(list(pairs.values())), strict=True)
    }
