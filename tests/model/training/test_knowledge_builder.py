import numpy as np

from kgner import Term
from kgner.model.config import load_config
from kgner.model.training.knowledge_builder import build_knowledge
from kgner.progress import ignore_progress


def test_only_default_graph_knowledge_is_cached(tmp_path, monkeypatch):
    calls, triples = [], [("term:胃痛", "IS_A", "type:症状"), ("term:肝", "IS_A", "type:身体")]
    monkeypatch.setenv("KGNER_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "kgner.model.training.knowledge_builder.default_triples", lambda: calls.append(1) or triples
    )

    def build(lexicon=(), **overrides):
        config = load_config("lite", knowledge=["terms", "affixes"], **overrides)
        return build_knowledge(config, None, lexicon, [], ignore_progress)

    built, cached = build(), build(seed=1)
    assert len(calls) == 1
    np.testing.assert_equal(
        cached.compute_features("胃痛肝", 3), built.compute_features("胃痛肝", 3)
    )
    assert "肩周炎" in build([Term("肩周炎")]).terms
    assert len(list(tmp_path.glob("knowledge-*"))) == 1

    next(tmp_path.glob("*/knowledge.json")).write_bytes(b"{}")
    assert build().terms == built.terms
    build(shuffle_knowledge=True)
    assert len(calls) == 4
