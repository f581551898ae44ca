import pytest

from kgner.errors import KgnerError
from kgner.model.config import list_presets, load_config


def test_config_file_overrides_preset_keys(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text("\ufeffknowledge = []\r\nepochs = 2\r\n", encoding="utf-8", newline="")
    assert load_config("default", file, epochs=3) == load_config().replace(knowledge=[], epochs=3)


@pytest.mark.parametrize("preset", list_presets())
def test_preset_round_trips_through_toml(preset, tmp_path):
    file = tmp_path / "config.toml"
    file.write_text(load_config(preset).to_toml(), encoding="utf-8")
    assert load_config("default", file) == load_config(preset)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"preset": "rmckg"}, "Did you mean 'rmcckg'"),
        ({"knowlege": []}, "Did you mean 'knowledge'"),
        ({"knowledge": ["radicals"]}, "Did you mean 'radical'"),
        ({"head": "CRF"}, "Did you mean 'crf'"),
        ({"context": ["lstm"]}, "a kind and a size like 'bilstm:128'"),
        ({"epochs": 0}, "epochs cannot be 0"),
        ({"preset": "rmcckg", "fusion_stage": "encoder"}, "Use fusion = 'gated'"),
        ({"preset": "quick", "fgm": 1}, "do nothing for a frozen one"),
        ({"preset": "lite", "knowledge": ["descriptions"]}, "Name one as encoder"),
    ],
)
def test_invalid_config_error_suggests_closest_choice(keys, message):
    with pytest.raises(KgnerError, match=message):
        load_config(**keys)


def test_invalid_toml_error_names_file(tmp_path):
    (tmp_path / "config.toml").write_text("head: crf", encoding="utf-8")
    with pytest.raises(KgnerError, match=r"config\.toml is not valid TOML"):
        load_config(file=tmp_path / "config.toml")


def test_default_epochs_decrease_with_data_size():
    config = load_config(effort=8)
    assert [config.compute_epoch_count(size) for size in (25_000, 400_000)] == [8, 4]
    assert config.replace(epochs=1).compute_epoch_count(10) == 1
