import pytest

from kgner.errors import KgnerError
from kgner.experiments import Study, list_studies, load_study
from kgner.experiments.plan import get_encoder_mode, make_plan


def get_modes(plan):
    return {arm.name: get_encoder_mode(arm.config) for arm in plan.arms}


@pytest.mark.parametrize("fine_tune", [False, True])
@pytest.mark.parametrize("name", list_studies())
def test_built_in_studies_never_compare_frozen_with_fine_tuned(name, fine_tune):
    plan = make_plan(load_study(name), fine_tune)
    mode = get_modes(plan)
    assert len(plan.comparisons) >= 4
    for variant, baseline, _ in plan.comparisons:
        assert {mode[variant], mode[baseline]} != {"frozen", "fine-tuned"}
    if fine_tune:
        assert "frozen" not in mode.values()
    elif name != "systems":
        assert set(mode.values()) == {"frozen"}


def test_fusion_stage_has_a_control_for_each_graph_variant_and_two_noise_floors():
    plan = make_plan(load_study("fusion-stage"), fine_tune=False)
    configs = {arm.name: arm.config for arm in plan.arms}
    controls = [pair for pair in plan.comparisons if pair.kind == "control"]
    assert (len(configs), len(controls)) == (11, 5)
    for variant, control, _ in controls:
        assert configs[control] == configs[variant].replace(shuffle_knowledge=True)
    assert [pair[:2] for pair in plan.comparisons if pair.kind == "noise floor"] == [
        ("output, before", "output, after"),
        ("context, before", "context, after"),
    ]


def test_variants_are_compared_within_their_block():
    plan = make_plan(load_study("features"), fine_tune=False, only=["radical"])
    assert [pair[:2] for pair in plan.comparisons] == [
        ("softmax: radical", "softmax: no knowledge"),
        ("BiLSTM-CRF: radical", "BiLSTM-CRF: no knowledge"),
    ]
    assert [arm.config.head for arm in plan.arms] == ["softmax", "softmax", "crf", "crf"]


def test_fine_tuned_variant_has_fine_tuned_baseline():
    variants = {"plain": {}, "crf": {"head": "crf"}, "fgm": {"fgm": 1.0}}
    plan = make_plan(Study(preset="bert-softmax", variants=variants), fine_tune=False)
    assert get_modes(plan) == {
        "plain": "frozen",
        "plain (fine-tuned)": "fine-tuned",
        "crf": "frozen",
        "fgm": "fine-tuned",
    }
    assert [pair[:2] for pair in plan.comparisons] == [
        ("crf", "plain"),
        ("fgm", "plain (fine-tuned)"),
    ]


@pytest.mark.parametrize("settings, mode", [({}, "fine-tuned"), ({"fgm": 0}, "frozen")])
def test_each_ablation_changes_one_key(settings, mode):
    plan = make_plan(load_study("ablation", "dg-span", settings), fine_tune=False)
    full_model, *others = (arm.config.model_dump() for arm in plan.arms)
    changed = [[key for key in full_model if full_model[key] != other[key]] for other in others]
    expected = ["shuffle_knowledge", "knowledge", "context", "head", "fgm"]
    expected += ["class_weights", "noise_aware"]
    assert changed == [[key] for key in expected if key not in settings]
    assert set(get_modes(plan).values()) == {mode}


def test_explicit_keys_override_freezing_and_encoder_free_presets_are_kept():
    study = load_study("systems", settings={"encoder": "mine", "learning_rate": 0.5})
    configs = {arm.name: arm.config for arm in make_plan(study, fine_tune=False).arms}
    assert (configs["albert-mha"].encoder, configs["albert-mha"].learning_rate) == ("mine", 0.5)
    assert configs["bilstm-crf"].encoder == "none"


def test_shared_epochs_do_not_apply_to_classical_crfs():
    plan = make_plan(load_study("systems", settings={"epochs": 3}), fine_tune=False)
    assert {arm.config.system for arm in plan.arms if arm.config.epochs is None} == {"cascade"}
    assert {arm.config.system for arm in plan.arms if arm.config.epochs == 3} == {"network"}


@pytest.mark.parametrize(
    "text, message",
    [
        ("preset = 'lite'", "variants: Field required"),
        ("seeds = 3\n[variants]\na = {}", "seeds: Extra inputs"),
        ("[variants]\na = { baseline = 'b' }", "'b', which is not a variant"),
        ("[variants]\na = { knowlege = [] }", "variant 'a'.*Did you mean 'knowledge'"),
        ("[variants]\na = { share = 2 }", "variants: a: share"),
        ("[variants]\na = {}\n'a (shuffled)' = {}", "Rename yours"),
        ("[variants]\na = {}\n[grid]\nepochs = []", "grid: epochs"),
        ("[variants]\na = {}\n[grid]\nseed = [1, 2]", "cannot select a seed"),
        (f"[variants]\na = {{}}\n[grid]\nepochs = {[*range(1001)]}", "at most 1,000 points"),
        ("[variants", "not valid TOML"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_study_raises_error_before_training(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    with pytest.raises(KgnerError, match=message):
        make_plan(load_study(tmp_path / "mine.toml"), fine_tune=False)


def test_unknown_name_error_lists_choices():
    with pytest.raises(KgnerError, match="fusion-stage"):
        load_study("fusion")
    with pytest.raises(KgnerError, match="output, gated"):
        make_plan(load_study("fusion-stage"), fine_tune=False, only=["gated"])
