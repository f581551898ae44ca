"""Small fixtures for the encoder, the graph, a corpus and a trained model."""

import os

import numpy as np
import pytest

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document, Entity

# A text, then its mentions with their labels. The first sentences hold nested entities.
SENTENCES = [
    (
        "左肺上叶癌术后复查CT",
        {"左肺上叶癌": "疾病", "左肺上叶": "身体", "左肺": "身体", "CT": "检查"},
    ),
    ("膝关节炎患者行康复训练", {"膝关节炎": "疾病", "膝关节": "身体", "康复训练": "治疗"}),
    ("患者诉胃痛三天，无发热。", {"胃痛": "症状", "发热": "症状"}),
    ("头颅MRI示脑梗死", {"头颅": "身体", "MRI": "检查", "脑梗死": "疾病"}),
    ("否认高血压史，口服阿司匹林。", {"高血压": "疾病", "阿司匹林": "药物"}),
    ("诊断为急性阑尾炎", {"急性阑尾炎": "疾病"}),
    ("髌骨疼痛，予针灸", {"髌骨": "身体", "疼痛": "症状", "针灸": "治疗"}),
    ("今日天气晴", {}),
]
TERMS = {"膝关节": "身体", "胃痛": "症状", "高血压": "疾病", "阿司匹林": "药物", "CT": "检查"}
CHARACTERS = sorted(
    {c for text, _ in SENTENCES for c in text.lower()} | set("身体疾病症状检查治疗药物")
)


def pytest_configure(config):
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tiny models gain nothing from more.


@pytest.fixture(scope="session", autouse=True)
def temporary_cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGNER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def restore_entity_fields():
    """Unregister the entity fields that a test or an example registered."""
    original = set(OPTIONAL_ENTITY_FIELDS)
    yield
    for name in OPTIONAL_ENTITY_FIELDS.keys() - original:
        del OPTIONAL_ENTITY_FIELDS[name]
        delattr(Entity, name)


@pytest.fixture
def float32(monkeypatch):
    """For tests of exact values: no bfloat16, whatever the processor offers."""
    monkeypatch.setattr("kgner.devices._cpu_has_bfloat16", lambda: False)


@pytest.fixture(scope="session")
def tiny_corpus():
    def build_entities(text, mentions):
        spans = [(text.index(m), text.index(m) + len(m), label, m) for m, label in mentions.items()]
        return [Entity(*span) for span in sorted(spans)]

    return [Document(text, build_entities(text, mentions)) for text, mentions in SENTENCES]


def save_random_encoder(directory, kind, **sizes):
    import torch
    from transformers import AutoConfig, AutoModel

    tokens = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##a"]
    tokens += [character for character in CHARACTERS if character != "髌"]
    sizes |= {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = AutoConfig.for_model(kind, vocab_size=len(tokens), num_hidden_layers=2, **sizes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        AutoModel.from_config(config).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    return directory


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return save_random_encoder(tmp_path_factory.mktemp("bert"), "bert")


@pytest.fixture(scope="session")
def tiny_albert(tmp_path_factory):
    return save_random_encoder(tmp_path_factory.mktemp("albert"), "albert", embedding_size=16)


@pytest.fixture(scope="session")
def tiny_vectors(tmp_path_factory):
    """Invented facts and random vectors for the corpus's characters and a few terms."""
    from kgner.knowledge.vectors import GraphVectors

    triples = [(f"term:{term}", "IS_A", f"type:{kind}") for term, kind in TERMS.items()]
    ideographs = [character for character in CHARACTERS if "一" <= character <= "鿿"]
    for number, character in enumerate(ideographs):
        facts = {
            "HAS_RADICAL": f"radical:{'月疒口木'[number % 4]}",
            "HAS_PINYIN": f"pinyin:{['yī', 'èr', 'sān'][number % 3]}",
            "HAS_STRUCTURE": f"structure:{['左右', '上下'][number % 2]}",
            "HAS_STROKES": f"strokes:{number % 7 + 1}",
            "HAS_COMPONENT": f"character:{ideographs[number // 2]}",
        }
        triples += [(f"character:{character}", *fact) for fact in facts.items()]
    labels = sorted({node for head, _, tail in triples for node in (head, tail)})
    vectors = np.random.default_rng(0).normal(size=(len(labels), 8)).astype(np.float32)
    directory = tmp_path_factory.mktemp("vectors")
    GraphVectors(labels, vectors, triples).save(directory)
    return directory


@pytest.fixture(scope="session")
def make_tagger(tiny_encoder, tiny_albert, tiny_vectors):
    """Return a factory of untrained taggers that learn `tiny_corpus` within seconds."""
    from kgner.model.config import load_config
    from kgner.model.tagger import KGEnhancedTagger

    def create_tagger(preset="default", lexicon=(), device="cpu", **overrides):
        config, keys = load_config(preset), {}
        if config.system == "network":
            keys = {"epochs": 60, "learning_rate": 1e-2, "encoder_learning_rate": 3e-3}
            if len(config.context) == 3:  # Stacked recurrent layers need gentler steps.
                keys |= {"epochs": 100, "learning_rate": 4e-3}
        if config.has_transformer:
            keys["encoder"] = str(tiny_albert if "albert" in config.encoder else tiny_encoder)
            if config.trained_layers not in (0, "all"):
                keys["trained_layers"] = 1
        keys |= overrides
        return KGEnhancedTagger(
            preset, vectors=tiny_vectors, lexicon=lexicon, device=device, **keys
        )

    return create_tagger


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, make_tagger, tiny_corpus):
    directory = tmp_path_factory.mktemp("model")
    make_tagger().fit(tiny_corpus).save(directory)
    return directory
