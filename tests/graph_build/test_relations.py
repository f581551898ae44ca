"""Invariants of the shipped relations between medical terms."""

from collections import defaultdict

import networkx
import pytest

from graph_build import load_shipped_terms
from graph_build.relations import (
    HAS_SITE,
    HAS_SYMPTOM,
    KIND_OF,
    RELATIONS_DIRECTORY,
    SYNONYM_OF,
    TREATED_WITH,
    load_relation_term_types,
    load_relations,
    read_typed_relations,
)

TRIPLES = load_relations()
TERMS = {term for head, _, tail in TRIPLES for term in (head, tail)}


def select_pairs(relation):
    return [(head, tail) for head, name, tail in TRIPLES if name == relation]


def find_conflicts(pairs):
    """Return the keys in `pairs` that have several values, with those values."""
    values_by_key = defaultdict(set)
    for key, value in pairs:
        values_by_key[key].add(value)
    return {key: values for key, values in values_by_key.items() if len(values) > 1}


def test_every_file_declares_model_labels():
    paths = list(RELATIONS_DIRECTORY.iterdir())
    assert paths
    for path in paths:
        assert path.read_text(encoding="utf-8").startswith("# Model-labelled"), path.name


def test_relation_names_are_known():
    expected = {SYNONYM_OF, KIND_OF, HAS_SITE, HAS_SYMPTOM, TREATED_WITH}
    assert {relation for _, relation, _ in TRIPLES} == expected


def test_synonym_has_one_preferred_name_ignoring_case():
    assert find_conflicts((head.casefold(), tail) for head, tail in select_pairs(SYNONYM_OF)) == {}


def test_synonym_occurs_only_as_head_of_synonym_relation():
    synonyms = {head.casefold() for head, _ in select_pairs(SYNONYM_OF)}
    preferred_names = {tail for _, _, tail in TRIPLES}
    preferred_names |= {head for head, relation, _ in TRIPLES if relation != SYNONYM_OF}
    assert {name for name in preferred_names if name.casefold() in synonyms} == set()


@pytest.mark.parametrize("abbreviation", ["CHD", "MS", "AS", "PD", "CA", "MG", "PCT", "SBP"])
def test_ambiguous_abbreviation_is_absent(abbreviation):
    assert abbreviation not in {term.upper() for term in TERMS}


def test_broader_terms_have_no_cycle():
    assert list(networkx.simple_cycles(networkx.DiGraph(select_pairs(KIND_OF)))) == []


def test_every_term_has_one_shipped_type():
    term_types = load_relation_term_types()
    assert set(term_types) == TERMS
    assert set(term_types.values()) <= {term_type for _, term_type in load_shipped_terms()}
    rows = list(read_typed_relations())
    head_types = [(row.head, row.head_type) for row in rows]
    tail_types = [(row.tail, row.tail_type) for row in rows]
    assert find_conflicts(head_types + tail_types) == {}


def test_terms_contain_no_whitespace():
    assert [term for term in TERMS if term.split() != [term]] == []


@pytest.mark.parametrize(
    "triple",
    [
        ("COPD", SYNONYM_OF, "慢性阻塞性肺疾病"),
        ("T2DM", SYNONYM_OF, "2型糖尿病"),
        ("阿托伐他汀", KIND_OF, "他汀类"),
        ("冠状动脉粥样硬化性心脏病", HAS_SITE, "冠状动脉"),
        ("肺炎", HAS_SYMPTOM, "咳嗽"),
        ("2型糖尿病", TREATED_WITH, "二甲双胍"),
    ],
)
def test_triple_has_expected_direction(triple):
    assert triple in TRIPLES


@pytest.mark.parametrize(
    ("term", "broader_term", "expected"),
    [
        ("T2DM", "糖尿病", True),
        ("立普妥", "调脂药", True),
        ("腔梗", "脑卒中", True),
        ("肺腺癌", "恶性肿瘤", True),
        ("妊娠期糖尿病", "糖尿病", False),
        ("门静脉高压", "高血压", False),
        ("TIA", "脑卒中", False),
        ("肝转移癌", "肝癌", False),
        ("子宫肌瘤", "恶性肿瘤", False),
    ],
)
def test_transitive_membership(term, broader_term, expected):
    graph = networkx.DiGraph(select_pairs(SYNONYM_OF) + select_pairs(KIND_OF))
    assert networkx.has_path(graph, term, broader_term) == expected


def test_negated_or_pseudo_term_is_not_kind_of_its_base_term():
    graph = networkx.DiGraph(select_pairs(SYNONYM_OF) + select_pairs(KIND_OF))
    violations = [
        term
        for term in graph
        for prefix in ("非", "假性")
        if term.startswith(prefix)
        and term.removeprefix(prefix) in networkx.descendants(graph, term)
    ]
    assert violations == []
