"""Each kind of encoder gives transformers' own hidden states, and survives saving."""

import json
import shutil

import pytest
import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

from kgner import KGEnhancedTagger
from kgner.model.network.encoders import Transformer
from kgner.model.network.layout import PackedBatchLayout
from kgner.text.normalization import to_code_points
from kgner.text.vocabulary import END_MARK, START_MARK

TEXTS = ["膝关节炎患者行康复训练", "胃痛"]
KINDS = {
    "bert": {},
    "ernie": {"use_task_id": True},
    "electra": {"embedding_size": 16},
    "roberta": {},
    "roformer": {"embedding_size": 16},
    "convbert": {"embedding_size": 32},
}


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("kind", KINDS)
def test_truncated_encoder_matches_transformers_and_round_trips(
    kind, tiny_encoder, make_tagger, tiny_corpus, tmp_path
):
    directory, tokenizer = tmp_path / "encoder", BertTokenizer.from_pretrained(tiny_encoder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = AutoConfig.for_model(kind, vocab_size=200, num_hidden_layers=3, **sizes, **KINDS[kind])
    torch.manual_seed(0)
    stock = AutoModel.from_config(config).eval()
    stock.save_pretrained(directory)
    shutil.copy(tiny_encoder / "vocab.txt", directory)
    if kind == "bert":  # The layout of Google's release.
        keys = json.loads((directory / "config.json").read_bytes())
        del keys["model_type"]
        (directory / "bert_config.json").write_text(json.dumps(keys), encoding="utf-8")
        (directory / "config.json").unlink()

    inputs = [tokenizer(text, return_tensors="pt")["input_ids"] for text in TEXTS]
    expected = [stock(x, output_hidden_states=True).hidden_states[2][0] for x in inputs]
    encoder = Transformer.from_pretrained(str(directory), "all", depth=0.67).eval()
    layout = PackedBatchLayout([len(text) + 2 for text in TEXTS])
    ids = encoder.vocabulary.get_ids(
        to_code_points("".join(START_MARK + x + END_MARK for x in TEXTS))
    )
    states = encoder(encoder.forward_frozen_layers(torch.from_numpy(ids), layout), layout)
    assert torch.allclose(states, torch.cat(expected), atol=1e-5)

    for preset in ("default", "quick"):
        tagger = make_tagger(preset, encoder=str(directory), encoder_depth=0.67, epochs=2)
        tagger.fit(tiny_corpus).save(tmp_path / preset)
        predictors = (
            tagger.model.predictor,
            KGEnhancedTagger.load(tmp_path / preset).model.predictor,
        )
        trained, loaded = (x.backend(x.preprocessor.collate_batch(TEXTS)) for x in predictors)
        assert trained == pytest.approx(loaded, abs=1e-5)
