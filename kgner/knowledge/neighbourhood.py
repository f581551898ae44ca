"""Listing and plotting the neighbours of a character or term."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from graph_build import Triple, to_networkx
from graph_build.triples import get_node_kind, get_node_value
from kgner.errors import KgnerError
from kgner.files import PathLike, write_file_atomically
from kgner.fonts import use_chinese_font

NEAR = "NEAR"
MAX_LABEL_LENGTH = 16
PLOT_FORMATS = (".png", ".svg", ".pdf")
_COLOURS = {
    "character": "#ffe3a3",
    "term": "#bfe3c6",
    "type": "#f6c1c1",
    "radical": "#bcd9f5",
    "pinyin": "#dfcdf2",
}


def find_terms_containing(node: str, triples: Sequence[Triple]) -> list[str]:
    """Return the terms that contain the character `node`, shortest first."""
    terms = {head for head, relation, tail in triples if tail == node and relation == "CONTAINS"}
    return sorted(terms - {f"term:{get_node_value(node)}"}, key=lambda term: (len(term), term))


def rank_by_shared_triples(
    node: str, triples: Sequence[Triple], count: int
) -> list[tuple[str, float]]:
    """Return the `count` nodes with the highest weighted fraction of the triples of `node`.

    A (relation, tail) pair has the weight frequency ** -0.5. Ties are broken by the number of terms
    that contain the node.
    """
    facts = {(relation, tail) for head, relation, tail in triples if head == node}
    heads_by_fact = defaultdict(list)
    for head, relation, tail in triples:
        if (relation, tail) in facts:
            heads_by_fact[relation, tail].append(head)
    weights = {fact: len(heads) ** -0.5 for fact, heads in heads_by_fact.items()}
    total = sum(weights.values())
    similarities: defaultdict[str, float] = defaultdict(float)
    for fact, heads in heads_by_fact.items():
        for head in heads:
            similarities[head] += weights[fact] / total
    similarities.pop(node, None)
    uses = Counter(tail for _, relation, tail in triples if relation == "CONTAINS")
    ranked = sorted(
        similarities, key=lambda other: (-similarities[other], -uses[other], len(other), other)
    )
    return [(other, similarities[other]) for other in ranked[:count]]


def check_plot_path(path: PathLike) -> None:
    """Raise KgnerError unless the suffix of `path` is a supported image format."""
    if Path(path).suffix.lower() not in PLOT_FORMATS:
        raise KgnerError(f"Cannot draw {path}. End its name with {', '.join(PLOT_FORMATS)}.")


def plot_neighbourhood(node: str, triples: Sequence[Triple], path: PathLike) -> None:
    """Plot `node` at the center of a circular layout of `triples`, and save it to `path`."""
    check_plot_path(path)
    import matplotlib
    import networkx
    from matplotlib.figure import Figure

    graph = to_networkx(triples)
    graph.add_node(node)
    ring = [other for other in graph if other != node]
    positions = {**networkx.circular_layout(ring), node: (0.0, 0.0)}
    side = max(8, 0.42 * len(ring))
    # A term may hold dollar signs, which are not mathematics.
    with matplotlib.rc_context({"text.parse_math": False}):
        use_chinese_font()
        figure = Figure(figsize=(side, side), layout="constrained")
        axes = figure.add_subplot(xlim=(-1.25, 1.25), ylim=(-1.15, 1.15), aspect="equal")
        axes.set_axis_off()
        for other in ring:
            relations = [*graph[node].get(other, ()), *graph[other].get(node, ())]
            x, y = positions[other]
            axes.plot([0, x], [0, y], ":" if relations == [NEAR] else "-", color="#999999")
            axes.text(
                0.55 * x, 0.55 * y, "\n".join(relations), size=8, color="#444444",
                rotation=(math.degrees(math.atan2(y, x)) + 90) % 180 - 90, rotation_mode="anchor",
                ha="center", va="center", bbox={"color": "white", "pad": 1},
            )  # fmt: skip
        for other, (x, y) in positions.items():
            colour = _COLOURS.get(get_node_kind(other), "#e4e4e4")
            axes.text(
                x, y, get_node_value(other)[:MAX_LABEL_LENGTH], size=26 if other == node else 15,
                ha="center", va="center",
                bbox={"boxstyle": "round", "facecolor": colour, "edgecolor": "#777777"},
            )  # fmt: skip
        with write_file_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=130)
