"""Scores as tables of strings, independent of the output format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kgner.document import Entity
from kgner.scoring.intervals import Difference
from kgner.scoring.mistakes import KINDS
from kgner.scoring.scores import FAMILIARITIES, MAX_RARE_FREQUENCY, Average, Counts, Scores

MAX_TYPE_COLUMNS = 10  # More types continue in another table, so that each fits a page.
FAMILIARITY_NOTE = (
    f"A mention is seen where training labels it more than {MAX_RARE_FREQUENCY} times, "
    "rare where it does so less often, and unseen where it never does."
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    # The indices of the text columns. The other columns are numeric.
    words: tuple[int, ...] = (0,)


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def format_points(difference: float) -> str:
    return f"{100 * difference:+.2f}"


def format_interval(difference: Difference) -> str:
    if difference.low is None or difference.high is None:
        return ""
    return f"{format_points(difference.low)} to {format_points(difference.high)}"


def format_mean_count(count: int, run_count: int) -> str:
    return f"{count / run_count:,.0f}"


def describe_grouping(group_columns: Sequence[str]) -> str:
    return f" (grouped by {', '.join(group_columns)})" if group_columns else ""


def build_score_tables(scores: Scores, examples: int) -> Iterator[Table]:
    """Yield the tables of `scores`, quoting up to `examples` errors of each kind."""
    yield _build_type_table(scores)
    if scores.by_familiarity:
        rows = [
            [name, *format_metrics(c), f"{c.gold:,}"] for name, c in scores.by_familiarity.items()
        ]
        header = ["Mention", "Precision", "Recall", "F1", "Gold"]
        yield Table("By familiarity", header, rows, FAMILIARITY_NOTE)
    rows = [[f"{kind} errors", f"{count:,}"] for kind, count in scores.errors.items()]
    if nested := scores.nested.gold:
        rows.append([f"recall of {nested:,} nested entities", format_percent(scores.nested.recall)])
    if scores.calibration_error is not None:
        rows.append(["calibration error of scores", format_percent(scores.calibration_error)])
    yield Table("Errors", ["Measure", "Value"], rows)
    if examples and scores.mistakes:
        yield build_example_table("Commonest errors", scores, examples)


def build_example_table(title: str, scores: Scores, limit: int) -> Table:
    """Return the `limit` most frequent errors of each kind. The table contains mention text."""
    rows = [
        [
            kind,
            _format_mention(first.gold),
            _format_mention(first.predicted),
            f"{count:,}",
            first.record,
        ]
        for kind in KINDS
        for first, count in scores.find_frequent_errors(kind, limit)
    ]
    header = ["Kind", "Gold", "Predicted", "Times", "First record"]
    return Table(title, header, rows, words=(0, 1, 2, 4))


def build_difference_table(
    title: str, pairs: Iterable[tuple[str, str, Difference]], note: str
) -> Table:
    """Return a row for each (variant, baseline, difference) in `pairs`."""
    rows = [
        [variant, baseline, format_points(d.mean), format_interval(d), d.verdict]
        for variant, baseline, d in pairs
    ]
    header = ["Variant", "Against", "F1 difference", "Interval", "Verdict"]
    return Table(title, header, rows, note, words=(0, 1, 4))


def build_breakdown_tables(
    systems: Mapping[str, Scores], reference: Scores, run_count: int = 1, heading: str = "System"
) -> Iterator[Table]:
    """Yield the F1 of `systems` by type and by familiarity, a row for each.

    The entity counts are those of `reference`, which sums `run_count` runs.
    """

    def format_counts(counts: Iterable[int]) -> list[str]:
        return [format_mean_count(count, run_count) for count in counts]

    def format_f1(counts: Counts | None) -> str:
        return format_percent(counts.f1) if counts and counts.gold else ""

    all_labels = [label for label, counts in reference.by_type.items() if counts.gold]
    for start in range(0, len(all_labels), MAX_TYPE_COLUMNS):
        labels = all_labels[start : start + MAX_TYPE_COLUMNS]
        rows = [["entities in test", *format_counts(reference.by_type[x].gold for x in labels), ""]]
        if frequency := reference.training_frequency:
            counts = format_counts(frequency.get(label, 0) for label in labels)
            rows.insert(0, ["entities in training", *counts, ""])
        for name, scores in systems.items():
            cells = [format_f1(scores.by_type.get(label)) for label in labels]
            rows.append([name, *cells, format_percent(scores.macro.f1)])
        title = "F1 by type, continued" if start else "F1 by type"
        yield Table(title, [heading, *labels, "Macro"], rows, "These figures carry no verdict.")

    if reference.by_familiarity:
        sizes = [*(c.gold for c in reference.by_familiarity.values()), reference.nested.gold]
        rows = [["entities in test", *format_counts(sizes)]]
        for name, scores in systems.items():
            nested = format_percent(scores.nested.recall) if scores.nested.gold else ""
            rows.append([name, *map(format_f1, scores.by_familiarity.values()), nested])
        header = [heading, *(f"{name.capitalize()} F1" for name in FAMILIARITIES), "Nested recall"]
        yield Table("Seen, rare, unseen and nested mentions", header, rows, FAMILIARITY_NOTE)


def _build_type_table(scores: Scores) -> Table:
    training_counts = scores.training_frequency
    rows = [
        [label, *format_metrics(counts), f"{counts.gold:,}", f"{training_counts.get(label, 0):,}"]
        for label, counts in scores.by_type.items()
    ]
    totals = [f"{scores.micro.gold:,}", f"{sum(training_counts.values()):,}"]
    rows += [
        [name, *format_metrics(getattr(scores, name)), *totals]
        for name in ("micro", "macro", "weighted")
    ]
    header = ["Type", "Precision", "Recall", "F1", "Gold", "In training"]
    column_count = len(header) - (not scores.by_familiarity)
    return Table(
        "Strict scores, per cent", header[:column_count], [row[:column_count] for row in rows]
    )


def format_metrics(counts: Counts | Average) -> list[str]:
    return [
        format_percent(counts.precision),
        format_percent(counts.recall),
        format_percent(counts.f1),
    ]


def _format_mention(entity: Entity | None) -> str:
    return f"{entity.text} ({entity.label})" if entity else ""
