"""Loading an encoder when the model hub is unreachable."""

import os
import shutil
import socket
import threading

import pytest
from huggingface_hub import ModelCard, constants

import kgner
from kgner.errors import KgnerError
from kgner.model.card import write_card
from kgner.model.network import pretrained
from kgner.pretrained import hub


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    return tmp_path


def test_silent_hub_times_out_with_alternatives(hub_cache, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:  # Accepts and never responds.
        url = f"http://127.0.0.1:{server.getsockname()[1]}/config.json"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *arguments: url)
        monkeypatch.setattr(hub, "HUB_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(KgnerError, match=r"HF_ENDPOINT.*ModelScope.*--preset lite"):
            pretrained.load_checkpoint("example/encoder")


def test_blocked_name_resolution_times_out(monkeypatch):
    finished = threading.Event()
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *a, **k: finished.wait())
    monkeypatch.setattr(hub, "HUB_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(KgnerError, match="TimeoutError"):
        hub.check_hub_access("example/encoder")
    finished.set()


def test_cached_encoder_loads_without_network(hub_cache, tiny_encoder, monkeypatch):
    repository, revision = hub_cache / "models--example--encoder", "0" * 40
    shutil.copytree(tiny_encoder, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision, encoding="ascii")
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address: lookups.append(address) or [])
    assert pretrained.load_checkpoint("example/encoder").config.hidden_size == 32
    assert "膝" in pretrained.load_vocabulary("example/encoder")
    assert not lookups


def test_encoder_uses_neither_hub_kernels_nor_hub_conversion(tiny_encoder, monkeypatch):
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    assert pretrained.load_checkpoint(str(tiny_encoder)).use_kernels is False
    assert os.environ["DISABLE_SAFETENSORS_CONVERSION"] == "1"


def test_model_loads_by_hub_name_from_cache(hub_cache, tiny_model, monkeypatch):
    monkeypatch.setattr(hub, "check_hub_access", lambda *_: pytest.fail("Used the network."))
    repository, revision = hub_cache / "models--example--tagger", "0" * 40
    shutil.copytree(tiny_model, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision, encoding="ascii")
    assert kgner.load("example/tagger")("诊断为急性阑尾炎").entities[0].text == "急性阑尾炎"


@pytest.mark.parametrize(
    "name", ["modle", "models/lit", "modles/lite", "./a/b", "a/b/c", "模型/甲"]
)
def test_mistyped_path_is_not_sent_to_hub(name, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "check_hub_access", lambda *_: pytest.fail("Used the network."))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models" / "lite").mkdir(parents=True)
    (tmp_path / "models" / "lite" / "kgner.json").touch()
    with pytest.raises(KgnerError, match="There is no model directory"):
        kgner.load(name)


def test_card_has_hub_metadata_without_local_base_model(tiny_model, tmp_path):
    data = ModelCard.load(tiny_model / "README.md").data
    assert (data.pipeline_tag, data.language) == ("token-classification", ["zh"])
    assert data.base_model is None
    metadata = kgner.KGEnhancedTagger.load(tiny_model).model.training_metadata
    write_card(tmp_path / "README.md", kgner.Config(), [], metadata)
    assert ModelCard.load(tmp_path / "README.md").data.base_model == kgner.Config().encoder
