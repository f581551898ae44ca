"""Expansion of a study into the models to train and the pairs to compare."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import permutations
from typing import Any, Literal, NamedTuple

from kgner.errors import KgnerError
from kgner.experiments.ablation import list_ablations
from kgner.experiments.study import Study, Variant
from kgner.model.config import NO_ENCODER, Config, load_config


@dataclass(frozen=True)
class Arm:
    """A configuration that is trained with every seed: a variant or its shuffled control."""

    name: str
    config: Config
    variant: Variant
    # The name that it has in every `across` block.
    series: str
    block: str
    # The values from the study's grid that `config` includes.
    grid_point: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """`name`, followed by the grid point if there is one."""
        return ", ".join([self.name, *(f"{key} = {x}" for key, x in self.grid_point.items())])

    @property
    def share(self) -> float:
        return self.variant.share

    @property
    def inputs(self) -> tuple:
        """The training inputs other than `config`."""
        return self.share, self.variant.vectors, self.variant.lexicon


class Comparison(NamedTuple):
    variant: str
    baseline: str
    kind: Literal["baseline", "control", "noise floor"]


@dataclass(frozen=True)
class Plan:
    arms: list[Arm]
    comparisons: list[Comparison]

    @property
    def controls(self) -> dict[str, str]:
        """The name of each variant's shuffled control."""
        return {pair.variant: pair.baseline for pair in self.comparisons if pair.kind == "control"}


def get_encoder_mode(config: Config) -> str:
    if not config.has_transformer:
        return "none"
    return "fine-tuned" if config.trained_layers else "frozen"


def make_plan(study: Study, fine_tune: bool, only: Sequence[str] = ()) -> Plan:
    """Return the arms and comparisons of `study`, restricted to the `only` patterns.

    If either side of a comparison requires fine-tuning, both sides are fine-tuned.
    """
    arms: list[Arm] = []
    comparisons: list[Comparison] = []
    variants = _add_ablations(study)
    selected = _match_variants(variants, only)
    for block, shared in (study.across or {"": Variant()}).items():
        keys = shared.model_dump(exclude_unset=True)
        merged = {name: variant.with_overrides(**keys) for name, variant in variants.items()}
        part = _plan_block(study, merged, selected, block, fine_tune)
        arms += part.arms
        comparisons += part.comparisons
    for name, count in Counter(arm.name for arm in arms).items():
        if count > 1:
            raise KgnerError(f"{study.name}: kgner adds a variant called {name!r}. Rename yours.")
    return Plan(arms, comparisons)


def filter_shared_settings(
    settings: Mapping[str, Any], variant: Variant, config: Config
) -> dict[str, Any]:
    """Return the study-wide `settings` that apply to `variant`, whose preset is `config`."""
    excluded = set(variant.settings)
    if variant.preset and config.encoder == NO_ENCODER:  # An encoder-free baseline stays so.
        excluded.add("encoder")
    if variant.preset and config.system == "cascade":  # Its epochs are L-BFGS iterations.
        excluded |= {"epochs", "static_vectors"}
    return {key: value for key, value in settings.items() if key not in excluded}


def _plan_block(
    study: Study, variants: dict[str, Variant], selected: list[str], block: str, fine_tune: bool
) -> Plan:
    prefix = f"{block}: " if block else ""

    def needs_tuning(name: str) -> bool:
        config = _build_config(study, name, variants[name])
        is_explicit = "trained_layers" in study.settings | variants[name].settings
        return config.needs_fine_tuning or (
            is_explicit and get_encoder_mode(config) == "fine-tuned"
        )

    def resolve_mode(name: str, other: str) -> tuple[str, bool]:
        """Return `name` and whether it is fine-tuned when compared with `other`."""
        tuned = fine_tune or needs_tuning(name) or needs_tuning(other)
        config = _build_config_for_mode(study, name, variants[name], tuned)
        return name, get_encoder_mode(config) == "fine-tuned"

    baselines = {name: variants[name].baseline or next(iter(variants)) for name in selected}
    pairs = [(resolve_mode(a, b), resolve_mode(b, a)) for a, b in baselines.items() if a != b]
    arm_keys = {arm_key for pair in pairs for arm_key in pair}
    arm_keys |= {
        resolve_mode(name, name) for name in set(selected) - {name for name, _ in arm_keys}
    }

    arms, names, controls = [], {}, []
    for name, tuned in sorted(arm_keys, key=lambda key: (list(variants).index(key[0]), key[1])):
        variant = variants[name]
        config = _build_config_for_mode(study, name, variant, tuned)
        if variant.lexicon and not config.reads_terms:
            raise KgnerError(f'{name!r} reads no terms. For a lexicon, add "terms" to knowledge.')
        is_tuned_copy = tuned and (name, False) in arm_keys
        series = f"{name} (fine-tuned)" if is_tuned_copy else name
        names[name, tuned] = prefix + series
        arms.append(Arm(prefix + series, config, variant, series, block))
        if not is_tuned_copy and _has_control(variant, config):
            series, config = f"{series} (shuffled)", config.replace(shuffle_knowledge=True)
            arms.append(Arm(prefix + series, config, variant, series, block))
            controls.append(Comparison(names[name, tuned], prefix + series, "control"))
    baseline_comparisons = [
        Comparison(names[arm_key], names[other], "baseline") for arm_key, other in pairs
    ]
    return Plan(arms, [*baseline_comparisons, *controls, *find_noise_floors(arms)])


def _add_ablations(study: Study) -> dict[str, Variant]:
    if not study.ablate:
        return study.variants
    name, full_model = next(iter(study.variants.items()))
    parts = list_ablations(_build_config(study, name, full_model))
    ablations = {
        f"without {part}": full_model.with_overrides(control=False, **keys) for part, keys in parts
    }
    return study.variants | ablations


def _match_variants(variants: dict[str, Variant], patterns: Sequence[str]) -> list[str]:
    def is_match(name: str, pattern: str) -> bool:
        return name == pattern or fnmatchcase(name, pattern)

    for pattern in patterns:
        if not any(is_match(name, pattern) for name in variants):
            raise KgnerError(f"No variant matches {pattern!r}. There are: {'; '.join(variants)}.")
    return [name for name in variants if any(is_match(name, p) for p in patterns or ["*"])]


def _build_config(study: Study, name: str, variant: Variant) -> Config:
    """Return the preset overridden by the study's settings, and then by the variant's."""
    try:
        preset = load_config(variant.preset or study.preset)
        shared = filter_shared_settings(study.settings, variant, preset)
        return preset.replace(**shared | variant.settings)
    except KgnerError as error:
        raise KgnerError(f"{study.name}, variant {name!r}: {error}") from None


def _build_config_for_mode(study: Study, name: str, variant: Variant, tuned: bool) -> Config:
    """Return the fine-tuned config if `tuned`, else the frozen one. Explicit keys are kept."""
    config = _build_config(study, name, variant)
    explicit = {key: getattr(config, key) for key in study.settings | variant.settings}
    if not tuned and "trained_layers" not in explicit:
        config = config.freeze_encoder()
    elif tuned and get_encoder_mode(config) == "frozen":
        config = config.replace(trained_layers="all")
    return config.replace(**explicit)


def _has_control(variant: Variant, config: Config) -> bool:
    if config.shuffle_knowledge or not config.knowledge:
        return False
    if variant.control is None:
        return config.needs_control
    return variant.control


def find_noise_floors(arms: Sequence[Arm]) -> Iterator[Comparison]:
    """Yield the pairs that differ only in concatenation order, which are equivalent models."""
    with_knowledge = [
        arm for arm in arms if arm.config.knowledge and not arm.config.shuffle_knowledge
    ]
    for before, after in permutations(with_knowledge, 2):
        swapped = before.config.fusion == "before" and before.config.replace(fusion="after")
        if swapped == after.config and before.inputs == after.inputs:
            yield Comparison(before.name, after.name, "noise floor")
