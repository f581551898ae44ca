"""BIOES tags that contain a label id: B3, I3, E3, S3 and O."""

from collections.abc import Iterable, Mapping, Sequence

from kgner.model.cascade.units import build_position_tags
from kgner.model.decoding.spans import select_compatible_spans

# An entity as (start unit index, exclusive end unit index, label id).
UnitSpan = tuple[int, int, int]


def encode_tags(unit_spans: Iterable[UnitSpan], length: int) -> list[str]:
    """Return `length` BIOES tags for the non-overlapping `unit_spans`."""
    tags = ["O"] * length
    for first, stop, label in unit_spans:
        tags[first:stop] = [
            f"{position_tag}{label}" for position_tag in build_position_tags(stop - first)
        ]
    return tags


def decode_marginals(marginals: Sequence[Mapping[str, float]]) -> dict[UnitSpan, float]:
    """Return the highest-scoring non-overlapping spans, given each unit's tag `marginals`.

    A span is S, or B, any number of I and E of one label. Its score is the lowest marginal of its
    tags.
    """
    scored_spans = []
    for first, candidates in enumerate(marginals):
        for tag, score in candidates.items():
            position_tag, label = tag[0], tag[1:]
            if position_tag == "S":
                scored_spans.append((first, first + 1, int(label), score))
            elif position_tag == "B":
                for last in range(first + 1, len(marginals)):
                    if ending := marginals[last].get(f"E{label}"):
                        scored_spans.append((first, last + 1, int(label), min(score, ending)))
                    if not (score := min(score, marginals[last].get(f"I{label}", 0))):
                        break
    return {
        unit_span[:3]: unit_span[3]
        for unit_span in select_compatible_spans(
            sorted(scored_spans, key=lambda unit_span: -unit_span[3])
        )
    }
