import itertools
import random

import numpy as np

from kgner import Entity
from kgner.model.decoding.decoder import Decoder
from kgner.model.decoding.spans import (
    decode_spans,
    group_overlapping_spans,
    select_compatible_spans,
    select_outermost_spans,
    strip_entities,
    threshold_scores,
)
from kgner.model.decoding.tags import build_transition_mask, decode_tags, spans_to_tags


def make_random_spans(seed, low=1, high=19):
    rng = random.Random(seed)
    return {(*sorted(rng.sample(range(low, high + 1), 2)), rng.randrange(3)) for _ in range(8)}


def test_spans_exclude_special_tokens_and_window_boundaries():
    candidates = decode_spans(threshold_scores(np.full((7, 4, 1), 3.0), 0), [4, 3])
    assert list(zip(candidates.starts, candidates.ends, strict=True)) == [
        (1, 2),
        (1, 3),
        (2, 3),
        (5, 6),
    ]


def test_tags_decode_to_outermost_spans():
    for seed in range(50):
        spans = make_random_spans(seed)
        emissions = 20 * np.eye(7)[spans_to_tags(np.array(sorted(spans)), 20)]
        candidates = decode_tags(emissions, build_transition_mask(3), [20])
        assert list(zip(*candidates[:3], strict=True)) == select_outermost_spans(spans)


def test_selected_spans_never_cross_and_nest_only_as_allowed():
    for seed in range(100):
        selected = select_compatible_spans(make_random_spans(seed), frozenset({(0, 1), (1, 1)}))
        for pair in itertools.combinations(selected, 2):
            inner, outer = sorted(pair, key=lambda span: (span[1] - span[0], -span[2]))
            if inner[0] < outer[1] and outer[0] < inner[1]:
                assert outer[0] <= inner[0] and inner[1] <= outer[1]
                assert (outer[2], inner[2]) in {(0, 1), (1, 1)}


def test_decoder_keeps_overlapping_spans_only_for_nested_labels():
    candidates = [(0, 5, 0, 0.6), (0, 2, 1, 0.9)]
    flat = Decoder(["疾病", "身体"]).build_entities("左肺上叶癌", candidates)
    nested = Decoder(["疾病", "身体"], nested=[(0, 1)]).build_entities("左肺上叶癌", candidates)
    assert [(entity.text, entity.score) for entity in flat] == [("左肺", 0.9)]
    assert [entity.text for entity in nested] == ["左肺", "左肺上叶癌"]


def test_overlap_groups_are_transitive_and_exclude_adjacent_spans():
    spans = [(9, 10, 0), (6, 9, 0), (1, 2, 0), (0, 5, 0), (4, 6, 1)]
    assert list(group_overlapping_spans(spans)) == [
        [(0, 5, 0), (1, 2, 0), (4, 6, 1)],
        [(6, 9, 0)],
        [(9, 10, 0)],
    ]
    assert list(group_overlapping_spans([])) == []


def test_stripped_entities_have_no_blank_boundary_and_keep_offsets():
    for seed in range(100):
        text = "".join(random.Random(seed).choices("肝癌 \n\u3000\u200b", k=20))
        entities = [
            Entity(a, b, "疾病", text[a:b], 0.5) for a, b, _ in sorted(make_random_spans(seed))
        ]
        stripped = strip_entities(entities)
        assert all(e.text == text[e.start : e.end] for e in stripped)
        assert {e.text for e in stripped} == {e.text.strip(" \n\u3000\u200b") for e in entities} - {
            ""
        }
