"""The CUDA path. `python benchmarks/gpu.py` runs these tests and then the benchmark."""

import pickle

import pytest
import torch

from kgner import KGEnhancedTagger, KgnerError
from kgner.model.network.layout import PackedBatchLayout

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device."),
]


def predict_spans(tagger, documents):
    results = tagger.predict_many(document.text for document in documents)
    return [[entity.span for entity in entities] for entities in results]


@pytest.mark.parametrize(
    ("preset", "capability"),
    [
        *[(preset, None) for preset in ("default", "lite", "kg-bilstm-mha-crf", "dg-span")],
        ("default", (7, 5)),  # A T4: float16 with loss scaling.
        ("rmcckg", (7, 5)),
        ("default", (6, 1)),  # float32
    ],
)
def test_model_trained_on_gpu_predicts_same_spans_on_cpu(
    preset, capability, make_tagger, tiny_corpus, tmp_path, monkeypatch
):
    if capability:
        monkeypatch.setattr("kgner.devices.get_gpu_capability", lambda device: capability)
    tagger = make_tagger(preset, device="cuda").fit(tiny_corpus, tiny_corpus)
    tagger.save(tmp_path)
    assert tagger.evaluate(tiny_corpus).micro.precision == 1
    expected = predict_spans(tagger, tiny_corpus)
    for device in ("cpu", "cuda"):
        assert predict_spans(KGEnhancedTagger.load(tmp_path, device), tiny_corpus) == expected
    assert predict_spans(pickle.loads(pickle.dumps(tagger)), tiny_corpus) == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_attention_and_its_gradient_match_cpu_without_cudnn(dtype):
    lengths, inputs = [5, 2, 130, 9], torch.randn(3, 146, 2, 64)

    def attend(inputs):
        output = PackedBatchLayout(lengths, inputs.device).attend(*inputs.requires_grad_())
        return [x.float().cpu() for x in (output, *torch.autograd.grad(output.sum(), inputs))]

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        actual = attend(inputs.to("cuda", dtype))
    torch.testing.assert_close(actual, attend(inputs), atol=0.06, rtol=0.02)
    names = [event.name for event in profile.events()]
    assert any("attention" in name for name in names)
    assert not any("cudnn" in name for name in names)


def test_large_input_gives_same_spans_as_small_input(tiny_model, tiny_corpus):
    tagger = KGEnhancedTagger.load(tiny_model, "cuda")
    assert predict_spans(tagger, tiny_corpus * 2000) == predict_spans(tagger, tiny_corpus) * 2000


def test_out_of_memory_raises_kgner_error(make_tagger, tiny_corpus):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(KgnerError, match="out of memory"):
            make_tagger("lite", device="cuda").fit(tiny_corpus)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
