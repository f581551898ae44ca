import random

from kgner.document import Document, Entity
from kgner.model.cascade.bioes import decode_marginals, encode_tags
from kgner.model.cascade.features import (
    extract_first_layer_features,
    extract_fusion_features,
    extract_last_layer_features,
)
from kgner.model.cascade.nesting import assign_spans_to_layers, choose_simple_types
from kgner.model.cascade.units import split_units
from kgner.model.decoding.spans import find_nested_label_pairs, select_outermost_spans


def build_document(text, *spans):
    return Document(text, [Entity(*span) for span in spans])


def test_tags_round_trip():
    generator = random.Random(0)
    for _ in range(200):
        starts = generator.sample(range(20), 6)
        unit_spans = select_outermost_spans(
            (s, s + generator.randint(1, 4), generator.randrange(12)) for s in starts
        )
        assert (
            list(decode_marginals([{tag: 1} for tag in encode_tags(unit_spans, 24)])) == unit_spans
        )


def test_invalid_tag_sequences_give_no_spans():
    tags = ["I0", "E0", "B0", "E1", "B1", "S2", "B0", "O", "E0", "B0", "I0"]
    assert decode_marginals([{tag: 0.9} for tag in tags]) == {(5, 6, 2): 0.9}


def test_span_with_highest_minimum_marginal_is_selected():
    marginals = [{"B0": 0.9}, {"E0": 0.3, "I0": 0.6}, {"E0": 0.5, "S1": 0.4}, {"O": 0.8, "S1": 0.2}]
    assert decode_marginals(marginals) == {(0, 3, 0): 0.5, (3, 4, 1): 0.2}


def test_units_have_words_and_parts_of_speech():
    words = split_units("治疗 ct 12", "words")
    assert [(unit.start, unit.text, unit.part_of_speech) for unit in words[::2]] == [
        (0, "治疗", "v"),
        (3, "ct", "eng"),
        (6, "12", "m"),
    ]
    assert split_units("治疗", "characters") == [
        (0, "治", "治疗", "B", "v"),
        (1, "疗", "治疗", "E", "v"),
    ]


def test_window_sizes_are_three_and_seven():
    def collect_center_features(features):
        columns = features(split_units("a b c d e f g h i", "words")[::2])
        return {column[4] for column in columns} & set("abcdefghi")

    assert collect_center_features(extract_first_layer_features) == set("def")
    assert collect_center_features(lambda u: extract_last_layer_features(u, [], True)) == set(
        "bcdefgh"
    )


def test_fusion_feature_combines_entity_and_next_part_of_speech():
    def get_first_unit_features(text, simple):
        return [
            column[0] for column in extract_fusion_features(split_units(text, "characters"), simple)
        ]

    knee = get_first_unit_features("膝关节治疗", [(0, 3, 7)])
    assert "B<7> v" in knee
    assert knee == get_first_unit_features("腰椎进行", [(0, 2, 7)])
    assert knee != get_first_unit_features("膝关节治疗", [])


def test_simple_types_are_chosen_by_nesting():
    documents = [build_document("左肺上叶癌", (0, 5, "疾病"), (0, 4, "身体"), (0, 2, "身体"))]
    assert sorted(find_nested_label_pairs(documents)) == [
        ("疾病", "身体"),
        ("疾病", "身体"),
        ("身体", "身体"),
    ]
    assert choose_simple_types(documents) == ["身体"]


def test_flat_corpus_falls_back_to_substrings_then_length():
    documents = [build_document("膝关节炎", (0, 4, "疾病")), build_document("痛", (0, 1, "症状"))]
    assert choose_simple_types([*documents, build_document("膝关节", (0, 3, "身体"))]) == ["身体"]
    assert choose_simple_types(documents) == ["症状"]


def test_outer_span_of_a_simple_type_goes_to_the_second_layer():
    unit_spans = [(0, 2, 0), (0, 4, 0), (5, 7, 0), (5, 9, 1), (10, 12, 1)]
    assert assign_spans_to_layers(unit_spans, {0}) == (
        [(0, 2, 0), (5, 7, 0)],
        [(0, 4, 0), (5, 9, 1), (10, 12, 1)],
    )
