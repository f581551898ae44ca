"""Each part of the network is connected, and reads nothing outside its own window."""

import shutil

import pytest
import torch
from transformers import AutoModel, BertTokenizer

from kgner.errors import KgnerError
from kgner.model.network.dropout import Dropout
from kgner.model.network.encoders import Transformer
from kgner.model.network.layout import PackedBatchLayout
from kgner.registry import knowledge_sources
from kgner.text.normalization import to_code_points
from kgner.text.vocabulary import END_MARK, START_MARK

pytestmark = pytest.mark.usefixtures("float32")

TEXTS = [
    "膝关节炎患者行康复训练",
    "胃痛",
    "否认高血压史",
    "高血痛膝关胃高血炎",
]  # The last has typos.


def compute_scores(tagger, texts=TEXTS, zeroed_input=None):
    predictor = tagger.model.predictor
    batch = predictor.preprocessor.collate_batch(texts)
    if zeroed_input:
        batch.arrays[zeroed_input][:] = 0
    return torch.from_numpy(predictor.backend(batch))


@pytest.mark.parametrize("source", [x for x in knowledge_sources if x != "static_vectors"])
def test_each_knowledge_source_affects_scores(source, make_tagger, tiny_corpus):
    tagger = make_tagger("bert-softmax", knowledge=[source], epochs=1).fit(tiny_corpus)
    assert (compute_scores(tagger) - compute_scores(tagger, zeroed_input=source)).abs().max() > 1e-3


def test_term_matches_affect_span_scores(make_tagger, tiny_corpus):
    tagger = make_tagger("quick", epochs=3).fit(tiny_corpus)
    assert (
        compute_scores(tagger) - compute_scores(tagger, zeroed_input="term_spans")
    ).abs().max() > 1e-3


def test_label_description_affects_scores(make_tagger, tiny_corpus):
    plain, described = (
        make_tagger("albert-mha", descriptions=descriptions, epochs=1).fit(tiny_corpus)
        for descriptions in ({}, {"疾病": "高血压阑尾炎"})
    )
    assert (compute_scores(plain) - compute_scores(described)).abs().max() > 1e-3
    with pytest.raises(KgnerError, match="descriptions has '病'"):
        make_tagger("albert-mha", descriptions={"病": "疾病"}).fit(tiny_corpus)


@pytest.mark.parametrize(
    ("stage", "fusion", "expected_changes"),
    [
        ("encoder", "gated", [True, True]),
        *[("output", fusion, [False, True]) for fusion in ("before", "after", "gated")],
        *[("context", fusion, [False, False]) for fusion in ("before", "after", "gated")],
    ],
)
def test_knowledge_is_fused_at_configured_stage(
    stage, fusion, expected_changes, make_tagger, tiny_corpus
):
    tagger = make_tagger("rmcckg", fusion_stage=stage, fusion=fusion, epochs=2).fit(tiny_corpus)
    network, inputs_seen = tagger.model.predictor.backend.network, []
    for part in (network.encoder, network.context[0], network.head):
        part.register_forward_hook(lambda part, inputs, output: inputs_seen.append(inputs[0]))
    compute_scores(tagger), compute_scores(tagger, zeroed_input="graph")
    changed = [(a != b).any(dim=0) for a, b in zip(inputs_seen[:3], inputs_seen[3:], strict=True)]
    assert [bool(columns.any()) for columns in changed] == [*expected_changes, True]
    if fusion != "gated":
        columns = changed[1 if stage == "output" else 2]
        assert (columns[0], columns[-1]) == (fusion == "before", fusion == "after")


@pytest.mark.parametrize("encoder", ["none", None])
def test_window_scores_are_batch_independent(encoder, make_tagger, tiny_corpus):
    keys = {"encoder": encoder} if encoder else {}
    context = ["conv:16", "bilstm:8", "attention:12", "conv:16"]
    tagger = make_tagger("rmcckg", context=context, epochs=2, **keys).fit(tiny_corpus)
    alone = torch.cat([compute_scores(tagger, [text]) for text in TEXTS])
    assert torch.allclose(compute_scores(tagger), alone, atol=1e-4)


@pytest.mark.parametrize("kind", ["tiny_encoder", "tiny_albert"])
def test_packed_hidden_states_match_transformers(kind, request):
    directory = str(request.getfixturevalue(kind))
    encoder, stock = (
        Transformer.from_pretrained(directory, 1).eval(),
        AutoModel.from_pretrained(directory),
    )
    tokenizer = BertTokenizer.from_pretrained(directory)
    expected = [stock(**tokenizer(text, return_tensors="pt"))[0][0] for text in TEXTS]

    layout = PackedBatchLayout([len(text) + 2 for text in TEXTS])
    tokens = encoder.vocabulary.get_ids(
        to_code_points("".join(START_MARK + t + END_MARK for t in TEXTS))
    )
    states = encoder(encoder.forward_frozen_layers(torch.from_numpy(tokens), layout), layout)
    assert torch.allclose(states, torch.cat(expected), atol=1e-5)


def test_padded_attention_matches_per_window_attention():
    layout, (query, key, value) = PackedBatchLayout([5, 2, 9]), torch.randn(3, 16, 2, 4)
    expected = layout.attend(query, key, value)
    assert torch.allclose(layout.attend_padded(query, key, value), expected, atol=1e-5)


def test_dropout_zeroes_expected_fraction_and_preserves_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(300, 301))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


def test_missing_encoder_error_suggests_lite(tmp_path):
    with pytest.raises(KgnerError, match="--preset lite"):
        Transformer.from_pretrained(str(tmp_path), "all")


def test_truncated_encoder_weights_raise_error(tiny_encoder, tmp_path):
    directory = shutil.copytree(tiny_encoder, tmp_path / "bert")
    (directory / "model.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(KgnerError, match="damaged"):
        Transformer.from_pretrained(str(directory), "all")


def test_depth_truncates_encoder_layers(tiny_encoder):
    assert (
        len(Transformer.from_pretrained(str(tiny_encoder), 1, depth=0.5).model.encoder.layer) == 1
    )
