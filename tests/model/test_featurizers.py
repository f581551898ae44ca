"""The feature values that each featurizer computes for a text."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from kgner.document import Term
from kgner.knowledge.vectors import GraphVectors
from kgner.model.knowledge.bundle import TERM_SPANS, Knowledge
from kgner.model.knowledge.featurizer import MAX_TYPE_COLUMNS, FeaturizerResources
from kgner.model.knowledge.lexicon import BEGIN, END, MIDDLE, ROLE_COUNT, SINGLE
from kgner.registry import knowledge_sources
from kgner.text.normalization import get_default_normalizer

SOURCES = [name for name in knowledge_sources if name != "static_vectors"]

TRIPLES = [
    ("character:肝", "HAS_RADICAL", "radical:月"),
    ("character:膝", "HAS_RADICAL", "radical:月"),
    ("character:痛", "HAS_RADICAL", "radical:疒"),
    ("character:肝", "HAS_COMPONENT", "character:干"),
    ("term:膝关节", "IS_A", "type:身体"),
    ("term:肝", "IS_A", "type:身体"),
    ("term:关节", "IS_A", "type:身体"),
    ("term:胃痛", "IS_A", "type:症状"),
]
VECTORS = {
    "character:肝": [1, 0],
    "character:膝": [0, 1],
    "term:膝关节": [3, 1],
    "term:关节": [-2, 5],
    "term:胃痛": [1, -1],
}


def build_knowledge(names, vectors=VECTORS, triples=TRIPLES, **options):
    graph = GraphVectors(list(vectors), np.array(list(vectors.values()), np.float32), triples)
    resources = FeaturizerResources(
        lambda: triples, lambda: graph, get_default_normalizer(), **options
    )
    return Knowledge.build(names, resources)


def test_character_vector_is_stable_when_the_graph_grows():
    before = build_knowledge(["graph"]).compute_features("肝膝𠀀")["graph"]
    grown = [("character:一", "HAS_RADICAL", "radical:一"), *TRIPLES]
    after = build_knowledge(
        ["graph"], {"character:一": [0.5, 0.5]} | VECTORS, grown
    ).compute_features("肝膝𠀀")["graph"]
    assert np.sign(before).tolist() == np.sign(after).tolist() == [[1, -1], [-1, 1], [0, 0]]


def test_characters_with_one_radical_have_one_id():
    liver, knee, pain, unknown = build_knowledge(["radical"]).compute_features("肝膝痛a")[
        "radical"
    ][:, 0]
    assert liver == knee and len({knee, pain, unknown}) == 3 and unknown == 0


def test_component_sequence_starts_with_the_radical():
    liver, knee = build_knowledge(["components"]).compute_features("肝膝")["components"]
    assert liver[0] == knee[0] and liver[1] > 0 and knee[1] == 0


def test_term_features_encode_roles_types_and_spans():
    features = build_knowledge(["terms"]).compute_features("肝和膝关节胃痛", max_span_length=3)
    indicators = features["terms"].reshape(7, ROLE_COUNT, -1)
    symptom, body = (np.argwhere(indicators[:, :, column]).tolist() for column in (0, 1))
    assert body == [[0, SINGLE], [2, BEGIN], [3, BEGIN], [3, MIDDLE], [4, END]]
    assert symptom == [[5, BEGIN], [6, END]]
    kinds = {tuple(at): features[TERM_SPANS][tuple(at)] for at in np.argwhere(features[TERM_SPANS])}
    assert kinds == {(0, 0): 4, (2, 2): 4, (3, 1): 3, (5, 1): 2}


def test_lexicon_adds_normalized_terms_with_optional_types():
    knowledge = build_knowledge(
        ["terms"], lexicon=[Term("ＭＲＩ", "检查"), Term("髖骨"), Term(" ")]
    )
    assert knowledge.compute_features("mri髋骨无")["terms"].any(axis=1).tolist() == [True] * 5 + [
        False
    ]


def test_type_columns_are_capped():
    knowledge = build_knowledge(["terms"], lexicon=[Term(f"词{n}", f"类{n}") for n in range(500)])
    assert knowledge.featurizers["terms"].tables["types"].shape == (504, MAX_TYPE_COLUMNS)
    assert "身体" in knowledge.term_type_names
    assert knowledge.term_type_names[-1] == "<other>"
    assert knowledge.featurizers["terms"].tables["types"][:, -1].sum() == 502 - (
        MAX_TYPE_COLUMNS - 1
    )


def test_affix_features_generalize_to_unlisted_terms():
    fractions = (
        build_knowledge(["affixes"]).compute_features("无踝关节无")["affixes"].reshape(5, -1, 2)
    )
    assert fractions[3, 1].tolist() == pytest.approx([0, 0.5], abs=0.01)  # Two terms end in 关节.
    assert not fractions[[0, 1, 4]].any()


def test_softlexicon_weights_terms_by_idf():
    knowledge = build_knowledge(["softlexicon"], texts=["关节"] * 9)
    vectors = dict(
        zip(knowledge.terms, knowledge.featurizers["softlexicon"].tables["vectors"], strict=True)
    )
    rare, common = 1 + np.log(10), 1
    expected = (rare * vectors["膝关节"] + common * vectors["关节"]) / (rare + common)
    sets = knowledge.compute_features("膝关节")["softlexicon"].reshape(3, ROLE_COUNT, -1)
    assert sets[2, END] == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("name", SOURCES)
def test_shuffled_control_permutes_the_rows(name, tiny_vectors, tiny_corpus):
    graph = GraphVectors.load(tiny_vectors)
    text = get_default_normalizer()("".join(document.text for document in tiny_corpus))
    text += "".join(f"高血{character}" for character in text)  # Typos of 高血压.
    real, control = (
        Knowledge.build(
            [name],
            FeaturizerResources(
                lambda: graph.triples, lambda: graph, get_default_normalizer(), shuffle_seed=seed
            ),
        )
        for seed in (None, 1)
    )
    assert not np.array_equal(
        real.compute_features(text)[name], control.compute_features(text)[name]
    )
    for key, table in real.featurizers[name].tables.items():
        other = control.featurizers[name].tables[key]
        assert table.shape == other.shape
        assert name == "affixes" or sorted(table.tolist()) == sorted(other.tolist())


@pytest.mark.parametrize("name", SOURCES)
def test_empty_graph_gives_zero_features(name):
    knowledge = build_knowledge([name], triples=[("pinyin:gé", "SOUNDS_LIKE", "pinyin:gē")])
    assert not knowledge.compute_features("肝痛")[name].any()


def test_softlexicon_looks_up_vectors_by_normalized_term():
    triples = [*TRIPLES, ("term:CT", "IS_A", "type:检查")]
    knowledge = build_knowledge(["softlexicon"], VECTORS | {"term:CT": [9, 9]}, triples)
    assert (
        knowledge.compute_features("ct")["softlexicon"].reshape(2, ROLE_COUNT, -1)[0, BEGIN] > 0
    ).all()


def test_type_columns_do_not_depend_on_type_frequency():
    original = build_knowledge(["terms"])
    extended = build_knowledge(["terms"], lexicon=[Term(f"痛{n}", "症状") for n in range(9)])
    assert original.term_type_names == extended.term_type_names == ["症状", "身体"]
    assert np.array_equal(
        original.compute_features("肝胃痛")["terms"], extended.compute_features("肝胃痛")["terms"]
    )


def test_preferred_names_list_only_spellings_that_normalization_changes():
    added = [(f"term:{term}", "IS_A", "type:检查") for term in ("ＣＴ", "CT", "關節", "B超")]
    knowledge = build_knowledge(["terms"], triples=[*TRIPLES, *added], lexicon=[Term("MRI")])
    assert knowledge.preferred_names == {"b超": "B超", "ct": "CT"}


def test_vectors_fingerprint_identifies_the_vectors():
    fingerprint = build_knowledge(["graph"]).vectors_fingerprint
    assert fingerprint == build_knowledge(["softlexicon"]).vectors_fingerprint
    other = build_knowledge(["graph"], VECTORS | {"character:肝": [2, 0]})
    assert other.vectors_fingerprint not in (fingerprint, None)
    assert build_knowledge(["terms"]).vectors_fingerprint is None


def test_save_and_load_preserve_metadata(tmp_path):
    knowledge = build_knowledge(
        ["graph", "terms"], triples=[*TRIPLES, ("term:CT", "IS_A", "type:检查")]
    )
    knowledge.save(tmp_path)
    loaded = Knowledge.load(tmp_path)
    assert loaded.term_type_names == ["检查", "症状", "身体"]
    assert loaded.preferred_names == {"ct": "CT"}
    assert loaded.vectors_fingerprint == knowledge.vectors_fingerprint


def test_format_1_keys_are_migrated(tmp_path):
    knowledge = build_knowledge(["terms", "affixes"])
    knowledge.save(tmp_path)
    metadata = {"sources": ["terms", "affixes"], "characters": "", "terms": knowledge.terms}
    (tmp_path / "knowledge.json").write_text(json.dumps(metadata), encoding="utf-8")
    tables = load_file(tmp_path / "knowledge.safetensors")
    renamed = {key.replace("fractions", "shares"): table.copy() for key, table in tables.items()}
    save_file(renamed, tmp_path / "knowledge.safetensors")
    loaded = Knowledge.load(tmp_path)
    assert (loaded.term_type_names, loaded.vectors_fingerprint) == ([], None)
    np.testing.assert_equal(
        loaded.compute_features("踝关节痛", 3), knowledge.compute_features("踝关节痛", 3)
    )


def test_typo_source_matches_term_across_homophone_only():
    readings = {"阿": "ā", "司": "sī", "斯": "sī", "匹": "pǐ", "林": "lín", "肝": "gān"}
    triples = [(f"character:{x}", "HAS_PINYIN", f"pinyin:{y}") for x, y in readings.items()]
    triples.append(("term:阿司匹林", "IS_A", "type:药物"))
    knowledge = build_knowledge(["terms", "typos"], VECTORS, triples)
    exact, mistyped, other = (
        knowledge.compute_features(text, 4) for text in ("阿司匹林", "阿斯匹林", "阿肝匹林")
    )
    assert exact["terms"].any() and (mistyped["terms"] == exact["terms"]).all()
    assert mistyped["term_spans"][0, 3] == exact["term_spans"][0, 3] > 0
    assert mistyped["typos"][:, -1].tolist() == [0, 1, 0, 0]
    assert not (exact["typos"].any() or other["typos"].any() or other["terms"].any())
