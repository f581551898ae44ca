"""The markup, grammar and generator of the pretrained model's corpus, and the shipped model."""

import re
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path
from random import Random
from unittest.mock import patch

import pytest

from kgner import KGEnhancedTagger
from kgner.pretrained import resolve_model_path

with patch.object(sys, "path", [str(Path(__file__).parents[1]), *sys.path]):
    corpus = import_module("scripts.clinical_model.corpus")
    markup = import_module("scripts.clinical_model.markup")
    Grammar = import_module("scripts.clinical_model.grammar").Grammar

CHARACTER_COUNT = 150_000


@pytest.fixture(scope="module")
def documents():
    return list(corpus.CorpusGenerator().generate_documents(CHARACTER_COUNT))


def create_grammar(directory, source):
    path = directory / "rules.txt"
    path.write_text(source, encoding="utf-8")
    grammar = Grammar({})
    grammar.read_rules([path])
    return grammar


def test_parse_markup_returns_nested_spans():
    document = markup.parse_markup("无[s[b右膝]痛]，停[m布洛芬]")
    assert document.text == "无右膝痛，停布洛芬"
    assert [entity.span for entity in document.entities] == [
        (1, 4, "症状"),
        (1, 3, "身体"),
        (6, 9, "药物"),
    ]


@pytest.mark.parametrize("source", ["[d肺炎", "肺炎]", "[x肺炎]", "[d]", "肺炎["])
def test_parse_markup_rejects_malformed_input(source):
    with pytest.raises(ValueError, match=re.escape(source)):
        markup.parse_markup(source)


def test_grammar_generates_every_alternative(tmp_path):
    grammar = create_grammar(
        tmp_path, "// Sites\nsite: {side?}<肾|<上|下>肢>\nside: 左\nsite: 胃\n"
    )
    random = Random(0)
    expansions = {grammar.expand_rule("site", random) for _ in range(300)}
    assert expansions == {"肾", "上肢", "下肢", "左肾", "左上肢", "左下肢", "胃"}


def test_grammar_rejects_undefined_rule_and_unmatched_bracket(tmp_path):
    with pytest.raises(ValueError, match="no rule 'side'"):
        create_grammar(tmp_path, "site: {side}肾").expand_rule("site", Random(0))
    with pytest.raises(ValueError, match="Unmatched '<'"):
        create_grammar(tmp_path, "site: <左|右肾")


def test_corpus_has_every_label_and_no_leftover_markup(documents):
    counts = Counter(entity.label for document in documents for entity in document.entities)
    assert set(counts) == set(markup.LABELS.values())
    assert min(counts.values()) > 200
    for document in documents:
        assert not re.search(r"[\[\]{}|]", document.text)
        assert all(e.text == document.text[e.start : e.end] for e in document.entities)


def test_only_sites_nest_and_only_in_symptoms_and_treatments(documents):
    pairs = {
        (outer.label, inner.label)
        for document in documents
        for outer in document.entities
        for inner in document.entities
        if outer is not inner and outer.start <= inner.start and inner.end <= outer.end
    }
    assert pairs == {("症状", "身体"), ("治疗", "身体")}


def test_corpus_is_deterministic(documents):
    assert list(corpus.CorpusGenerator().generate_documents(CHARACTER_COUNT)) == documents


def test_shipped_model_follows_guide_on_unseen_text():
    expected = markup.parse_markup(
        "去年因[d降结肠癌]行[o腹腔镜下左半结肠切除术]，术后[t化疗]。今无[s[b腹]痛]，"
        "口服[m卡培他滨]，复查[e腹部CT]示[b肝左叶]结节，[lCEA] 4.1ng/ml。"
    )
    entities = KGEnhancedTagger.load("clinical").predict(expected.text)
    assert {entity.span for entity in entities} == {entity.span for entity in expected.entities}


def test_shipped_model_is_under_size_limit_and_stores_no_epoch_count():
    assert sum(path.stat().st_size for path in resolve_model_path("clinical").iterdir()) < 20e6
    assert KGEnhancedTagger.load("clinical").config.epochs is None
