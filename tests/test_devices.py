"""GPU behaviour that can be checked with a simulated device."""

import pytest
import torch

from kgner import KGEnhancedTagger, KgnerError, devices
from kgner.model.network.network import Network


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_80", "sm_90"])


def make_raiser(error):
    def raise_error(*arguments, **options):
        raise error

    return raise_error


def test_unsupported_gpu_is_named_and_auto_uses_cpu(one_gpu, tiny_model, monkeypatch, caplog):
    error = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    monkeypatch.setattr(torch, "ones", make_raiser(error))
    with pytest.raises(KgnerError, match=r"cannot run on this GPU.*no kernel image.*sm_80, sm_90"):
        KGEnhancedTagger.load(tiny_model, "cuda")
    assert devices.select_device("auto").type == "cpu"
    assert "Running on the CPU" in caplog.text


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"),
    ],
)
def test_out_of_memory_raises_kgner_error(error, make_tagger, tiny_model, tiny_corpus, monkeypatch):
    tagger = KGEnhancedTagger.load(tiny_model)
    monkeypatch.setattr(Network, "forward", make_raiser(error))
    with pytest.raises(KgnerError, match=r"out of memory\. Stop other programs"):
        tagger.predict("胃痛")
    with pytest.raises(KgnerError, match=r"out of memory\. Lower batch_characters"):
        make_tagger().fit(tiny_corpus)


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [((6, 1), torch.float32), ((7, 5), torch.float16), ((8, 0), torch.bfloat16)],
)
def test_compute_dtype_follows_gpu_capability(capability, dtype, monkeypatch):
    monkeypatch.setattr(devices, "get_gpu_capability", lambda device: capability)
    assert devices.get_compute_dtype(torch.device("cuda")) == dtype


def test_float16_training_scales_loss_and_converges(make_tagger, tiny_corpus, monkeypatch):
    for module in ("training.trainer", "training.objective", "inference.torch_backend"):
        monkeypatch.setattr(f"kgner.model.{module}.get_compute_dtype", lambda _: torch.float16)
    scales, scale_loss = set(), torch.amp.GradScaler.scale
    monkeypatch.setattr(
        torch.amp.GradScaler,
        "scale",
        lambda scaler, loss: scales.add(scaler.get_scale()) or scale_loss(scaler, loss),
    )
    assert make_tagger().fit(tiny_corpus).evaluate(tiny_corpus).micro.f1 == 1
    assert min(scales) > 1
