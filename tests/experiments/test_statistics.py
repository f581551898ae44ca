from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from kgner.scoring.intervals import Difference, compare_f1

BASE_F1, DIFFICULTY_RANGE, MAX_ENTITIES = 0.6, 0.15, 7
SEED_SD, PREFERENCE_SD = 0.01, 0.05


def simulate_pairs(
    rng, gains, seeds=3, folds=1, documents=60, seed_sd=SEED_SD, preference_sd=PREFERENCE_SD
):
    """Return (variant, baseline) counts. An entity is correct with probability 0.6 plus the gain.

    There are three random effects: document, variant by document (`preference_sd`), and run
    (`seed_sd`). Every error is a wrong span, so the expected F1 is that probability.
    """
    gold = rng.integers(1, MAX_ENTITIES + 1, (folds, 1, documents))
    base = BASE_F1 + rng.uniform(-DIFFICULTY_RANGE, DIFFICULTY_RANGE, gold.shape)
    variants = []
    for gain, sd in zip(gains, np.broadcast_to(seed_sd, len(gains)), strict=True):
        run_effect = rng.normal(0, sd, (folds, seeds, 1))
        probability = base + gain + run_effect + rng.normal(0, preference_sd, gold.shape)
        correct = rng.binomial(gold, probability.clip(0, 1))
        variants.append(list(np.stack(np.broadcast_arrays(correct, gold, gold), -1)))
    return [(variant, variants[0]) for variant in variants[1:]]


def compute_theoretical_power(gains, documents, seeds=3, folds=1):
    """Return the probability of a verdict on `gains[1]` under normal theory.

    The variance components follow from the parameters of `simulate_pairs`. The mean difference is
    normal and independent of the variance estimates, so given the margin of docs/experiments.md,
    power is Phi((|gain| - margin) / standard error). That is averaged over the estimates' Wishart
    distribution.
    """
    sizes, f1 = np.arange(1, MAX_ENTITIES + 1), BASE_F1 + np.array(gains)
    entity_count, run_count = documents * sizes.mean(), seeds * folds
    binomial = (f1 * (1 - f1) - DIFFICULTY_RANGE**2 / 3 - PREFERENCE_SD**2) / entity_count
    preference = PREFERENCE_SD**2 * np.mean(sizes**2) / sizes.mean() / entity_count
    if seeds == 1:  # Each run has documents of its own, so their effect is in the run variance.
        interaction, group_variance, dof = binomial + preference, 0, folds - 1
    else:
        interaction, group_variance, dof = binomial, 2 * preference / folds, folds * (seeds - 1)
    run_variance, interaction = (SEED_SD**2 + interaction) / run_count, interaction / run_count

    contrasts = np.random.default_rng(0).normal(0, run_variance**0.5, (50_000, dof, len(gains)))
    estimates = np.square(contrasts[..., 1:] - contrasts[..., :1]).mean(1)
    estimates = np.maximum(estimates, interaction[1:] + interaction[0])
    own, others = estimates[:, :1], -np.sort(-estimates[:, 1:])
    k = np.arange(1, len(gains))
    pooled = np.maximum(np.c_[own, others].cumsum(1) / k, own)
    squared_margin = np.minimum(
        stats.t.isf(0.025 / k, dof) ** 2 * own,
        stats.t.isf(0.025 / k, dof * np.minimum(k, 1 + k / 2)) ** 2 * pooled,
    ).max(1)
    margin = np.sqrt(squared_margin + stats.norm.isf(0.025 / k[-1]) ** 2 * group_variance)
    standard_error = np.sqrt(run_variance[:2].sum() + group_variance)
    return stats.norm.cdf((abs(gains[1]) - margin) / standard_error).mean()


@pytest.mark.parametrize(
    "variant_count, design",
    [
        (2, {}),
        (7, {}),
        (7, {"seeds": 2}),
        (7, {"seeds": 5, "seed_sd": 0.08}),
        (7, {"seed_sd": 0.08}),
        (2, {"seed_sd": 0.08}),
        (4, {"seed_sd": [0.005, 0.005, 0.005, 0.1]}),
        (7, {"seed_sd": [0] + [0.15] * 6}),
        (7, {"seeds": 2, "seed_sd": 0.15, "preference_sd": 0.3}),
        (4, {"seeds": 10, "preference_sd": 0.2}),
        (4, {"seeds": 1, "folds": 5, "seed_sd": 0.05}),
        (4, {"seeds": 2, "folds": 3, "seed_sd": 0.05}),
    ],
)
def test_family_wise_error_rate_is_at_most_6_percent(variant_count, design):
    rng = np.random.default_rng(0)
    studies = [compare_f1(simulate_pairs(rng, [0] * variant_count, **design)) for _ in range(600)]
    claims = [any(d.verdict != "no detectable difference" for d in study) for study in studies]
    assert np.mean(claims) <= 0.06


@pytest.mark.parametrize(
    "design", [{"documents": 800}, {"seeds": 1, "folds": 10, "documents": 300}]
)
@pytest.mark.parametrize("gain, verdict", [(0.07, "better"), (-0.07, "worse")])
def test_power_matches_theory(design, gain, verdict):
    """The threshold is the 0.1% binomial quantile of detections at the theoretical power."""
    rng, gains, trial_count = np.random.default_rng(0), [0, gain, -gain, 0, 0], 300
    differences = [compare_f1(simulate_pairs(rng, gains, **design))[0] for _ in range(trial_count)]
    power = compute_theoretical_power(gains, **design)
    assert sum(d.verdict == verdict for d in differences) >= stats.binom.ppf(
        0.001, trial_count, power
    )
    assert np.mean([d.low < gain < d.high for d in differences]) >= 0.95


@pytest.mark.parametrize("seed", range(10))
def test_removing_comparisons_never_widens_an_interval(seed):
    rng = np.random.default_rng(seed)
    seed_sd = rng.choice([0, 0.01, 0.03, 0.15], 6)
    pairs = simulate_pairs(rng, rng.uniform(-0.2, 0.2, 6), seed_sd=seed_sd, documents=200)
    pairs[-1] = tuple([side[0][:2]] for side in pairs[-1])  # One comparison lost a seed.
    intervals = {
        subset: dict(zip(subset, compare_f1([pairs[i] for i in subset]), strict=True))
        for size in range(1, 6)
        for subset in combinations(range(5), size)
    }
    for smaller, larger in combinations(intervals, 2):
        for index in smaller if set(smaller) < set(larger) else ():
            assert intervals[smaller][index].low >= intervals[larger][index].low - 1e-12


def test_interval_without_seed_variance_equals_paired_t_interval():
    first, second = np.random.default_rng(0).integers(0, 6, (2, 40))
    pair = [[np.tile(np.c_[c, [5] * 40, [5] * 40], (2, 1, 1))] for c in (first, second)]
    [actual] = compare_f1([tuple(pair)])
    expected = stats.ttest_rel(first / 5, second / 5).confidence_interval()
    assert (actual.low, actual.high) == pytest.approx(tuple(expected))


def test_equal_variants_do_not_differ_and_single_run_or_group_has_no_verdict():
    counts = np.array([[[1, 2, 2], [0, 0, 0], [2, 2, 2]]] * 2)
    assert compare_f1([([counts], [counts])]) == [Difference(0, 0, 0)]
    [single_run] = compare_f1([([counts[:1]], [counts[:1] * [0, 1, 1]])])
    assert (single_run.mean, single_run.verdict) == (0.75, "no verdict from one run")
    [single_group] = compare_f1([([counts[:, :1]], [counts[:, :1] * [0, 1, 1]])])
    assert single_group.verdict == "no verdict: the test records form one group"
