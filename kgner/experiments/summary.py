"""The sentences that open a study's reports: the recommendation, warnings and method."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kgner.experiments.plan import get_encoder_mode
from kgner.experiments.results import MIN_LEARNT_F1, Results, VariantResult, find_invalid_reason
from kgner.scoring import count_shared_texts
from kgner.scoring.intervals import CONFIDENCE
from kgner.scoring.tables import describe_grouping, format_interval, format_percent, format_points

_ENCODER_NOTES = {
    "frozen": "The encoder was frozen, and its states were computed once for all runs. The "
    "papers fine-tune it, as --fine-tune does; a verdict need not carry over.",
    "fine-tuned": "The encoder was fine-tuned in every run.",
    "mixed": "Some variants ran on a frozen encoder and others fine-tuned it, as the Encoder "
    "column shows. A variant that needs fine-tuning is compared with a fine-tuned baseline.",
}


def build_recommendations(results: Results) -> list[str]:
    """Return a sentence for each `across` block that says which variant to use, and why."""
    blocks = defaultdict(list)
    for variant in results.variants.values():
        if not variant.arm.config.shuffle_knowledge:
            blocks[variant.arm.block].append(variant)
    return [_recommend_variant(results, variants) for variants in blocks.values()]


def build_notes(results: Results) -> Iterator[str]:
    """Yield the warnings, then a description of the data and the method."""
    yield from _build_warnings(results)
    metadata = results.metadata
    seeds, folds, data = (metadata[key] for key in ("seeds", "folds", "data"))
    train, test = data["train"]["records"], data["test"]["records"]
    repeats = f"{seeds} seed{'s' * (seeds > 1)}"
    if results.candidates:
        yield (
            f"Selected among {len(results.candidates):,} candidates on {data['dev']['records']:,} "
            "dev records. Only the variants under Scores tagged the test records."
        )
    if folds > 1:
        pooled = " (the training and test files together)" if test else ""
        yield f"{folds}-fold cross-validation of {train + test:,} records{pooled}, with {repeats}."
    else:
        entities = data["test"]["entities"]
        yield f"Tested on {test:,} records that hold {entities:,} entities, with {repeats}."
    if seeds * folds == 1:
        yield "One run cannot tell a gain from noise. Use more seeds, or folds."
    elif count := len(results.comparisons):
        yield (
            "Intervals are paired, cover both training runs and test records"
            f"{describe_grouping(metadata['group_columns'])}, and hold together with "
            f"{CONFIDENCE:.0%} confidence over {count} comparison{'s' * (count > 1)}. "
            "No detectable difference means that any true one probably lies within the interval."
        )
    if modes := {get_encoder_mode(v.arm.config) for v in results.variants.values()} - {"none"}:
        yield _ENCODER_NOTES[modes.pop() if len(modes) == 1 else "mixed"]
    if vectors := metadata["vectors"]:
        yield f"The graph was that of the directory {vectors}, unless a variant names its own."
    if terms := metadata["lexicon_terms"]:
        yield f"A lexicon of {terms:,} terms was added to the graph's."


def _recommend_variant(results: Results, variants: Sequence[VariantResult]) -> str:
    def describe_variant(variant: VariantResult) -> str:
        return f'"{variant.arm.label}" (F1 {format_percent(variant.mean())})'

    reasons = [find_invalid_reason(variant, results.lexicons) for variant in variants]
    valid = [variant for variant, reason in zip(variants, reasons, strict=True) if not reason]
    if not valid:
        block = f' for "{variants[0].arm.block}"' if variants[0].arm.block else ""
        return f"No variant can be recommended{block}: {', '.join(sorted(set(map(str, reasons))))}."
    first, best = valid[0], max(valid, key=VariantResult.mean)
    differences = {
        pair.variant: (pair.baseline, difference)
        for pair, difference in results.comparisons.items()
        if pair.kind == "baseline" and difference.low is not None and not difference.invalid_reason
    }
    compared = [variant for variant in valid if variant.arm.name in differences]
    winners = [v for v in compared if differences[v.arm.name][1].verdict == "better"]
    winner = max(winners, key=VariantResult.mean, default=None)
    if winner and winner.mean() >= first.mean():
        baseline, difference = differences[winner.arm.name]
        return (
            f'Use {describe_variant(winner)}: it is better than "{baseline}", by '
            f"{format_points(difference.mean)} points ({format_interval(difference)})."
        )
    if len(valid) == 1:
        reason = "no other variant has a valid score" if variants[1:] else "no other was tested"
        if results.candidates and not variants[1:]:
            reason = "it was best on the dev records"
        return f"Use {describe_variant(first)}: {reason}."
    if not compared:
        return f"{describe_variant(best)} scored highest, but no interval supports choosing it."
    sentence = f"Use {describe_variant(first)}: no variant is shown to be better."
    if best is not first:
        sentence += f" {describe_variant(best)} scored higher, which may be noise."
    return sentence


def _build_warnings(results: Results) -> Iterator[str]:
    for lexicon in results.lexicons:
        if evidence := lexicon.leak_evidence:
            yield (
                f"Suspected test leakage in {lexicon.name}: {evidence}. A lexicon made from the "
                "test entities gives a gain that new text will not show, so the variants that "
                "read it have no verdict. Use terms collected without the test records."
            )
    train, test = next(iter(results.variants.values())).runs[0].run.split
    if shared_count := count_shared_texts(test, train):
        yield f"{shared_count:,} test records are also training records, which inflates scores."
    if shared_count := results.metadata["dev_test_overlap"]:
        yield f"{shared_count:,} test records are also dev records, which inflates scores."
    names_by_warning = defaultdict(list)
    for name, variant in results.variants.items():
        if count := variant.degenerate_run_count:
            yield (
                f"{name} failed to learn in {count} of {len(variant.runs)} runs (F1 under "
                f"{100 * MIN_LEARNT_F1:.0f}). Try more --epochs or training records."
            )
        for warning in variant.runs[0].outcome["warnings"]:
            names_by_warning[warning].append(name)
    for warning, names in names_by_warning.items():
        subject = f"{names[0]} and {len(names) - 1} more" if names[1:] else names[0]
        yield f"{'Every variant' if len(names) == len(results.variants) else subject}: {warning}"
