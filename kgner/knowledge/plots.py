"""Plotting the training loss and a two-dimensional map of graph vectors."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from graph_build.triples import get_node_kind, get_node_value
from kgner.files import PathLike, write_file_atomically
from kgner.fonts import use_chinese_font
from kgner.knowledge.neighbourhood import MAX_LABEL_LENGTH, check_plot_path
from kgner.knowledge.vectors import GraphVectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_GROUP_COUNT = 10
MAX_POINTS_PER_GROUP = 120


def plot_embedding(vectors: GraphVectors, path: PathLike) -> None:
    """Save the loss per epoch, and a t-SNE map of sampled nodes, to the image file `path`."""
    check_plot_path(path)
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):
        use_chinese_font()
        figure = Figure(figsize=(14, 7), layout="constrained")
        loss_axes, map_axes = figure.subplots(1, 2, width_ratios=(1, 2))
        _plot_losses(loss_axes, vectors)
        _plot_map(map_axes, vectors)
        with write_file_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=130)


def _plot_losses(axes: "Axes", vectors: GraphVectors) -> None:
    losses = vectors.metrics.get("losses", [])
    axes.plot(range(1, len(losses) + 1), losses, marker="o")
    axes.set(xlabel="Epoch", ylabel="Mean training loss", title=vectors.metrics.get("model", ""))
    axes.locator_params(axis="x", integer=True)


def _plot_map(axes: "Axes", vectors: GraphVectors) -> None:
    """Plot terms by type or, if no term has a type, all nodes by kind."""
    from sklearn.manifold import TSNE

    types = {
        head: get_node_value(tail) for head, relation, tail in vectors.triples if relation == "IS_A"
    }
    groups = np.array([types.get(x, "") if types else get_node_kind(x) for x in vectors.labels])
    names = [name for name, _ in Counter(filter(None, groups)).most_common(MAX_GROUP_COUNT)]
    random = np.random.default_rng(0)
    samples = [
        random.permutation(np.flatnonzero(groups == name))[:MAX_POINTS_PER_GROUP] for name in names
    ]
    table = vectors.vectors[np.concatenate(samples)]
    points = table[:, :2]
    if len(table) > 2:
        points = TSNE(perplexity=min(30, len(table) / 3), random_state=0).fit_transform(table)
    boundaries = np.cumsum([len(rows) for rows in samples])[:-1]
    for name, rows, group_points in zip(names, samples, np.split(points, boundaries), strict=True):
        axes.scatter(group_points[:, 0], group_points[:, 1], s=12, alpha=0.7, label=name)
        example = get_node_value(vectors.labels[rows[0]])[:MAX_LABEL_LENGTH]
        axes.annotate(example, group_points[0], size=9)
    axes.set(title=f"t-SNE of {len(table):,} sampled vectors", xticks=[], yticks=[])
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
