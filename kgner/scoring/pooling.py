"""Aggregation of the scores of several runs or folds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from kgner.scoring.scores import Counts, Recall, Scores


def pool_scores(parts: Sequence[Scores]) -> Scores:
    """Sum the counts of `parts` and average their calibration errors."""
    calibrations = [p.calibration_error for p in parts if p.calibration_error is not None]
    return Scores(
        micro=sum((part.micro for part in parts), Counts()),
        by_type=_sum_by_name(part.by_type for part in parts),
        nested=Recall(sum(p.nested.correct for p in parts), sum(p.nested.gold for p in parts)),
        by_familiarity=_sum_by_name(part.by_familiarity for part in parts),
        training_frequency=dict(sum((Counter(p.training_frequency) for p in parts), Counter())),
        calibration_error=fmean(calibrations) if calibrations else None,
        mistakes=[mistake for part in parts for mistake in part.mistakes],
        by_document=[counts for part in parts for counts in part.by_document],
    )


def _sum_by_name(tables: Iterable[Mapping[str, Counts]]) -> dict[str, Counts]:
    totals: dict[str, Counts] = defaultdict(Counts)
    for table in tables:
        for name, counts in table.items():
            totals[name] += counts
    return dict(totals)
