"""A study's results as tables, shared by the terminal and every report format."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from kgner.experiments.directory import PRIVATE
from kgner.experiments.plan import Plan, get_encoder_mode
from kgner.experiments.results import Results, VariantResult
from kgner.scoring import KINDS
from kgner.scoring.tables import (
    Table,
    build_breakdown_tables,
    build_difference_table,
    build_example_table,
    format_mean_count,
    format_percent,
)

EXAMPLES_PER_KIND = 10
COMPARISONS = {
    "baseline": ("Against the baseline", ""),
    "control": (
        "Against shuffled knowledge",
        "A control has the same knowledge, shuffled among its characters or terms. A gain over "
        "the control comes from what the knowledge says of each. Shuffled terms still match where "
        "they did, so what their boundaries give shows only against the baseline.",
    ),
    "noise floor": (
        "The noise floor",
        "Concatenating before or after only permutes columns, so each pair here is one model. "
        "The gap between them is noise, and a gain of that size means nothing.",
    ),
}


def build_plan_table(plan: Plan) -> Table:
    baselines = defaultdict(list)
    for pair in plan.comparisons:
        baselines[pair.variant].append(pair.baseline)
    rows = [[a.name, get_encoder_mode(a.config), "; ".join(baselines[a.name])] for a in plan.arms]
    return Table("Plan", ["Variant", "Encoder", "Compared with"], rows, words=(0, 1, 2))


def build_main_tables(results: Results) -> Iterator[Table]:
    """Yield the scores, the comparisons of each kind, the dev scores and the lexicon coverage."""
    yield _build_score_table(results)
    for kind, (title, note) in COMPARISONS.items():
        if pairs := [(*p[:2], d) for p, d in results.comparisons.items() if p.kind == kind]:
            yield build_difference_table(title, pairs, note)
    if results.candidates:
        tested = {variant.arm.label for variant in results.variants.values()}
        rows = [
            [arm.label, format_percent(dev_f1), "yes" if arm.label in tested else ""]
            for arm, dev_f1 in results.candidates
        ]
        note = "Mean F1 over seeds. The highest is biased upwards, so report the test score."
        yield Table("Selection on dev", ["Candidate", "Dev F1", "Tested"], rows, note, words=(0, 2))
    if results.lexicons:
        yield _build_lexicon_table(results)


def build_failure_tables(results: Results) -> Iterator[Table]:
    seeds = defaultdict(list)
    for failure in results.failures:
        seeds[failure["variant"], failure["reason"]].append(str(failure["seed"]))
    if rows := [[name, ", ".join(failed), reason] for (name, reason), failed in seeds.items()]:
        note = (
            "Comparisons use the seeds that both sides finished. The same command tries these "
            f"again. Details are in {PRIVATE}/failures.log."
        )
        yield Table("Failed runs", ["Variant", "Seeds", "Reason"], rows, note, words=(0, 1, 2))


def build_detail_tables(results: Results) -> Iterator[Table]:
    """Yield each variant's F1 by type and by training frequency, pooled over its runs."""
    largest = max(results.variants.values(), key=lambda v: (v.record_count, len(v.runs)))
    scores = {name: variant.scores for name, variant in results.variants.items()}
    return build_breakdown_tables(scores, largest.scores, len(largest.runs), "Variant")


def build_error_table(results: Results) -> Table:
    rows = [
        [
            name,
            *(format_mean_count(n, len(variant.runs)) for n in variant.scores.errors.values()),
            "" if (error := variant.scores.calibration_error) is None else format_percent(error),
            f"{fmean(result.outcome['seconds'] for result in variant.runs):,.0f}",
        ]
        for name, variant in results.variants.items()
    ]
    header = ["Variant", *map(str.capitalize, KINDS), "Calibration error", "Seconds"]
    note = f"Examples quote the text, so they are kept apart, in {PRIVATE}/examples.md."
    return Table("Errors and time, the mean over runs", header, rows, note)


def build_example_tables(results: Results) -> Iterator[Table]:
    for name, variant in results.variants.items():
        yield build_example_table(name, variant.scores, EXAMPLES_PER_KIND)


def _build_score_table(results: Results) -> Table:
    rows = [
        [
            name,
            get_encoder_mode(variant.arm.config),
            f"{variant.parameter_count:,}" if variant.parameter_count else "",
            f"{variant.record_count:,}",
            str(len(variant.runs)),
            *(_format_metric(variant, metric) for metric in ("precision", "recall", "f1")),
        ]
        for name, variant in results.variants.items()
    ]
    header = ["Variant", "Encoder", "Parameters", "Records", "Runs", "Precision", "Recall", "F1"]
    note = "Strict micro scores in per cent: the mean and standard deviation over runs."
    return Table("Scores", header, rows, note, words=(0, 1))


def _build_lexicon_table(results: Results) -> Table:
    rows = [
        [
            lexicon.name,
            f"{lexicon.term_count:,}",
            *(
                format_percent(part.fraction) if part.total else ""
                for part in (lexicon.train, lexicon.test, lexicon.train_only, lexicon.test_only)
            ),
            "suspected" if lexicon.leak_evidence else "",
        ]
        for lexicon in results.lexicons
    ]
    header = ["Lexicon", "Terms", "Train", "Test", "Train only", "Test only", "Leakage"]
    note = (
        "The per cent of distinct mentions that are terms. A lexicon made without the test "
        "records covers about as many test-only as train-only mentions, or fewer."
    )
    return Table("Lexicon coverage", header, rows, note, words=(0, 6))


def _format_metric(variant: VariantResult, metric: str) -> str:
    mean, deviation = format_percent(variant.mean(metric)), variant.spread(metric)
    return mean if deviation is None else f"{mean} ± {format_percent(deviation)}"
