"""A study's figures, as SVG and PDF with embedded glyphs, so viewers need no Chinese font."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from kgner.experiments.results import Results, VariantResult, find_invalid_reason
from kgner.fonts import use_chinese_font

MAX_PLOTTED_TYPES = 25
VERDICT_COLOURS = {"better": "#1a7f37", "worse": "#c62828"}
GREY = "#57606a"
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "svg.fonttype": "path",
    "pdf.fonttype": 42,  # Many publishers refuse the default, Type 3.
    "svg.hashsalt": "kgner",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class RenderedFigure(NamedTuple):
    title: str
    caption: str
    svg: bytes
    pdf: bytes


def draw_figures(results: Results) -> list[RenderedFigure]:
    with matplotlib.rc_context(STYLE):
        names = [(name, *variant.scores.by_type) for name, variant in results.variants.items()]
        if not all(word.isascii() for words in names for word in words):
            use_chinese_font()
            # matplotlib would embed an OpenType font as TrueType, which is not a valid PDF.
            matplotlib.rcParams["pdf.fonttype"] = 3
        return [
            RenderedFigure(title, caption, _render_figure(axes, "svg"), _render_figure(axes, "pdf"))
            for title, caption, axes in _plot_figures(results)
        ]


def _plot_figures(results: Results) -> Iterator[tuple[str, str, Axes]]:
    variants = list(results.variants.values())
    if results.comparisons:
        caption = "An interval that crosses zero is no detectable difference."
        yield "Differences in F1", caption, _plot_intervals(results)
    if len({variant.arm.share for variant in variants}) > 1:
        yield (
            "Learning curves",
            "Mean F1 and its standard deviation.",
            _plot_learning_curves(variants),
        )
    repeated_over = "folds and seeds" if results.metadata["folds"] > 1 else "seeds"
    yield f"F1 over {repeated_over}", "Each dot is one run.", _plot_boxes(variants)
    if trained := [variant for variant in variants if variant.runs[0].outcome["loss"]]:
        caption = "The mean over runs. Losses of different heads cannot be compared."
        yield "Training loss", caption, _plot_losses(trained)
    valid = [variant for variant in variants if not find_invalid_reason(variant, results.lexicons)]
    best = max(valid, key=VariantResult.mean, default=variants[0])
    caption = (
        "Mean counts over runs. Cells between two types count predictions with the right offsets; "
        f"the colour is the fraction of the row. At most {MAX_PLOTTED_TYPES} types are drawn."
    )
    for variant in [variants[0]] if best is variants[0] else [variants[0], best]:
        yield f"Confusion matrix: {variant.arm.name}", caption, _plot_confusion(variant)


def _plot_intervals(results: Results) -> Axes:
    axes = _create_row_axes(
        [f"{pair.variant}  vs  {pair.baseline}" for pair in results.comparisons]
    )
    for row, difference in enumerate(results.comparisons.values()):
        colour = VERDICT_COLOURS.get(difference.verdict, GREY)
        axes.plot(100 * difference.mean, row, "o", color=colour)
        if difference.low is not None and difference.high is not None:
            axes.hlines(row, 100 * difference.low, 100 * difference.high, color=colour, linewidth=2)
    kinds = [pair.kind for pair in results.comparisons]
    axes.axvline(0, color="black", linewidth=0.8)
    for row, kind in enumerate(kinds):
        if kind != "baseline":
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f4f6", zorder=0, linewidth=0)
    axes.set_xlabel("Points of F1 (controls and the noise floor are shaded)")
    return axes


def _plot_boxes(variants: list[VariantResult]) -> Axes:
    axes = _create_row_axes([variant.arm.name for variant in variants])
    values = [100 * np.array(variant.get_values()) for variant in variants]
    axes.boxplot(
        values,
        positions=range(len(values)),
        orientation="horizontal",
        widths=0.6,
        showfliers=False,
        manage_ticks=False,
    )
    for row, scores in enumerate(values):
        axes.plot(scores, [row] * len(scores), ".", color=GREY)
    axes.set_xlabel("F1, per cent")
    return axes


def _plot_learning_curves(variants: list[VariantResult]) -> Axes:
    series = defaultdict(list)
    for variant in sorted(variants, key=lambda variant: variant.record_count):
        series[variant.arm.series].append(variant)
    axes = _create_axes(6, 4)
    curves = [
        axes.errorbar(
            [variant.record_count for variant in points],
            [100 * variant.mean() for variant in points],
            [100 * (variant.spread() or 0) for variant in points],
            marker="o",
            capsize=3,
        )
        for points in series.values()
    ]
    axes.set(xlabel="Training records", ylabel="F1, per cent")
    axes.legend(curves, list(series), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return axes


def _plot_losses(variants: list[VariantResult]) -> Axes:
    axes, lines = _create_axes(6, 4), list[Line2D]()
    colour = -1
    for variant in variants:
        is_control = variant.arm.config.shuffle_knowledge
        colour += not is_control  # A control follows its variant, and takes its colour.
        curves = [result.outcome["loss"] for result in variant.runs]
        loss = [np.mean(epoch) for epoch in zip(*curves, strict=False)]
        style = "--" if is_control else "-"
        marker = ".x+"[colour // 10 % 3]
        lines += axes.plot(
            range(1, len(loss) + 1), loss, style, marker=marker, color=f"C{colour % 10}"
        )
    axes.set(xlabel="Epoch", ylabel="Loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    names = [variant.arm.name for variant in variants]
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return axes


def compute_confusion_matrix(variant: VariantResult) -> tuple[list[str], np.ndarray]:
    """Return the labels and the matrix of mean counts per run.

    Rows are the gold types, then spurious. Columns are the predicted types, then wrong boundary
    and missed.
    """
    scores = variant.scores
    index = {label: position for position, label in enumerate(scores.by_type)}
    matrix = np.zeros((len(index) + 1, len(index) + 2))
    for label, position in index.items():
        matrix[position, position] = scores.by_type[label].correct
    for (kind, gold, predicted), count in scores.confusion.items():
        column = -2 if kind == "boundary" else -1 if predicted is None else index[predicted]
        matrix[-1 if gold is None else index[gold], column] += count
    return list(index), matrix / len(variant.runs)


def _plot_confusion(variant: VariantResult) -> Axes:
    labels, matrix = compute_confusion_matrix(variant)
    fractions = matrix / matrix.sum(1, keepdims=True).clip(min=1e-9)
    labels = labels[:MAX_PLOTTED_TYPES]
    drawn = np.ix_([*range(len(labels)), -1], [*range(len(labels)), -2, -1])
    matrix, fractions = matrix[drawn], fractions[drawn]
    axes = _create_axes(0.55 * matrix.shape[1], 0.45 * matrix.shape[0])
    axes.pcolormesh(fractions, cmap="Blues", norm=PowerNorm(0.6, 0, 1))
    axes.invert_yaxis()
    for (row, column), count in np.ndenumerate(matrix):
        if count:
            text = f"{count:.0f}" if count >= 1 else "<1"
            colour = "white" if fractions[row, column] > 0.45 else "black"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    columns, rows = [*labels, "wrong boundary", "missed"], [*labels, "spurious"]
    axes.set_xticks(
        np.arange(len(columns)) + 0.5, columns, rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.set(xlabel="Predicted", ylabel="Gold")
    return axes


def _create_row_axes(names: list[str]) -> Axes:
    axes = _create_axes(5, 0.3 * len(names) + 0.2)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", color="#e5e7eb")
    axes.set_axisbelow(True)
    return axes


def _create_axes(width: float, height: float) -> Axes:
    """Return axes of `width` by `height` inches. Labels extend the saved figure."""
    return Figure(figsize=(width, height)).add_axes((0, 0, 1, 1))


def _render_figure(axes: Axes, format: str) -> bytes:
    stream, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    undated = {"Date" if format == "svg" else "CreationDate": None}
    figure.savefig(stream, format=format, bbox_inches="tight", metadata=undated)
    return stream.getvalue()
