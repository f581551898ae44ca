"""The network's and the training's settings. A preset is a TOML file of these keys."""

import re
import tomllib
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from kgner import registry
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.registry import suggest_choice

NO_ENCODER = "none"
# Descriptions have no featurizer: the network reads them with its encoder.
DESCRIPTIONS = "descriptions"
# The keys that can change when training continues from a model's weights.
TRAINING_KEYS = (
    *("epochs", "effort", "batch_characters", "learning_rate", "encoder_learning_rate"),
    *("layer_decay", "dropout", "smoothing", "averaging", "fgm", "class_weights"),
    *("noise_aware", "typo_rate", "calibration_share", "seed"),
)

_ALL_KEYS = "`kgner presets default` prints every key; none is under a [heading]."

Fraction = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]


class Config(BaseModel):
    """Every key, with its default. docs/configuration.md explains them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    system: Literal["network", "cascade"] = "network"

    # The network's five slots.
    encoder: str = "google-bert/bert-base-chinese"
    trained_layers: Annotated[int, Field(ge=0)] | Literal["all"] = "all"
    knowledge: list[str] = []
    fusion_stage: Literal["encoder", "output", "context"] = "output"
    fusion: str = "after"
    context: list[str] = []
    head: str = "softmax"

    # Their details.
    encoder_depth: float = Field(default=1.0, gt=0, le=1)
    graph_model: str = "transe"
    static_vectors: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = None
    shuffle_knowledge: bool = False
    descriptions: dict[str, str] = {}
    fusion_norm: bool = False
    window: int = Field(default=254, ge=16, le=4094)
    max_width: int = Field(default=60, ge=1, le=256)
    threshold: float = Field(default=0.5, gt=0, lt=1)

    # Training.
    epochs: int | None = Field(default=None, ge=1)
    effort: Positive = 4
    batch_characters: int = Field(default=512, ge=16)
    learning_rate: Positive = 1e-3
    encoder_learning_rate: Positive = 1e-4
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    dropout: Fraction = 0.1
    smoothing: Fraction = 0
    averaging: bool = False
    fgm: float = Field(default=0, ge=0)
    class_weights: float = Field(default=0, ge=0, le=1)
    noise_aware: bool = False
    typo_rate: Fraction = 0
    calibration_share: float = Field(default=0, ge=0, le=0.25)
    seed: int = Field(default=0, ge=0, lt=2**31)

    # The classical CRFs.
    cascade_layers: Literal[1, 2] = 2
    units: Literal["characters", "words"] = "characters"
    simple_types: list[str] = []
    fusion_features: bool = True

    @property
    def has_transformer(self) -> bool:
        return self.system == "network" and self.encoder != NO_ENCODER

    @property
    def scores_spans(self) -> bool:
        return registry.heads[self.head].scores_spans

    @property
    def featurizer_names(self) -> list[str]:
        return [name for name in self.knowledge if name != DESCRIPTIONS]

    @property
    def reads_vectors(self) -> bool:
        return any(registry.knowledge_sources[x].reads_vectors for x in self.featurizer_names)

    @property
    def reads_terms(self) -> bool:
        return any(registry.knowledge_sources[x].reads_terms for x in self.featurizer_names)

    @property
    def needs_control(self) -> bool:
        """Whether a study compares it with shuffled knowledge by default."""
        return any(registry.knowledge_sources[x].needs_control for x in self.featurizer_names)

    @property
    def plugins(self) -> list[str]:
        """The user's modules that registered its parts."""
        return sorted({parts.get_plugin(name) or "" for _, parts, name in self.list_parts()} - {""})

    @property
    def context_layers(self) -> list[tuple[str, int]]:
        """The kind and size of each context layer."""
        return [(layer.split(":")[0], int(layer.split(":")[1])) for layer in self.context]

    @property
    def needs_fine_tuning(self) -> bool:
        """Whether a frozen encoder would make a part of this model meaningless."""
        fused_inside = self.fusion_stage == "encoder" and bool(self.knowledge)
        return self.has_transformer and (self.fgm > 0 or fused_inside)

    def freeze_encoder(self) -> "Config":
        """Return a copy with a frozen encoder, and hyperparameters that suit it."""
        if not self.has_transformer or self.trained_layers == 0:
            return self
        return self.replace(trained_layers=0, effort=8, learning_rate=3e-3, dropout=0.2)

    def replace(self, **changes: Any) -> "Config":
        """Return a validated copy with `changes` applied."""
        config = parse_config(self.model_dump() | changes, checked_keys=changes)
        adds_file = "static_vectors" in changes and "knowledge" not in changes
        return _add_static_source(config) if adds_file else config

    def list_parts(self) -> list[tuple[str, registry.Registry, str]]:
        """Return the config key, the registry and the name of each registered part."""
        return [
            *(("knowledge", registry.knowledge_sources, name) for name in self.featurizer_names),
            ("fusion", registry.fusions, self.fusion),
            *(("context", registry.context_layers, kind) for kind, _ in self.context_layers),
            ("head", registry.heads, self.head),
        ]

    def replace_training_keys(self, **changes: Any) -> "Config":
        """Return a validated copy with `changes`, which may alter only TRAINING_KEYS."""
        for key, value in changes.items():
            if key in Config.model_fields.keys() - TRAINING_KEYS and value != getattr(self, key):
                raise KgnerError(
                    f"A trained model keeps its `{key}`, which is {getattr(self, key)!r}, got "
                    f"{value!r}. These keys can change: {', '.join(TRAINING_KEYS)}."
                )
        return self.replace(**changes)

    def compute_epoch_count(self, characters: int) -> int:
        """Return `epochs`, or else `effort` scaled by (25,000 / `characters`) ** 0.25."""
        return self.epochs or max(1, round(self.effort * (25_000 / max(characters, 1)) ** 0.25))

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.model_dump(exclude_none=True))

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        for layer in self.context:
            if not re.fullmatch(r"[\w-]+:[1-9]\d{0,3}", layer):
                examples = "'bilstm:128', 'attention:12' or 'conv:128'"
                raise ValueError(f"context has {layer!r}, not a kind and a size like {examples}.")
        if self.static_vectors and self.system == "cascade":
            raise ValueError("the classical CRFs take no static_vectors. Use a neural preset.")
        if len(set(self.knowledge)) < len(self.knowledge):
            raise ValueError("knowledge names a source twice. Name each once.")
        if self.fusion_stage == "encoder" and self.knowledge:
            if self.fusion in ("before", "after"):
                raise ValueError("the encoder's width is fixed inside it. Use fusion = 'gated'.")
            if not self.has_transformer or "descriptions" in self.knowledge:
                raise ValueError(
                    "fusion inside the encoder needs a transformer, and cannot take "
                    "descriptions. Use fusion_stage = 'output'."
                )
        if self.needs_fine_tuning and self.trained_layers == 0:
            raise ValueError(
                "fgm and fusion inside the encoder do nothing for a frozen one. "
                "Use trained_layers = 6, or fgm = 0 and fusion_stage = 'output'."
            )
        if "descriptions" in self.knowledge and not self.has_transformer:
            raise ValueError("descriptions are read by a transformer. Name one as encoder.")
        return self


def list_presets() -> list[str]:
    return sorted(registry.presets)


def get_preset_summary(name: str) -> str:
    """Return the comment on the first line of the preset `name`, or the module that defines it."""
    preset = registry.presets[name]
    text = preset.read_text(encoding="utf-8") if isinstance(preset, Path) else ""
    if text.startswith("#"):
        return text.splitlines()[0].lstrip("# ")
    return f"Registered by {registry.presets.get_plugin(name)}"


def load_config(preset: str = "default", file: PathLike | None = None, **overrides: Any) -> Config:
    """Load `preset`, overridden by the TOML `file` and then by `overrides` that are not None."""
    definition = registry.presets[preset]
    if isinstance(definition, Path):
        definition = tomllib.loads(definition.read_text(encoding="utf-8"))
    keys = dict(definition) | (read_toml(file) if file else {})
    keys |= {key: value for key, value in overrides.items() if value is not None}
    return _add_static_source(parse_config(keys, location=str(file or f"preset {preset}")))


def _add_static_source(config: Config) -> Config:
    if not config.static_vectors or "static_vectors" in config.knowledge:
        return config
    return config.replace(knowledge=[*config.knowledge, "static_vectors"])


def read_toml(file: PathLike) -> dict[str, Any]:
    from kgner.io.textfile import open_text

    with open_text(Path(file)) as stream:
        try:
            return tomllib.loads(stream.read())
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise KgnerError(
                f"{file} is not valid TOML: {error}. Text needs quotes, and so does a name with "
                'Chinese or spaces: "词表" = { head = "crf" }'
            ) from None


def parse_config(
    keys: Mapping[str, Any], location: str = "config", checked_keys: Container[str] | None = None
) -> Config:
    """Validate `keys`. An error suggests the closest valid choice.

    The parts that `checked_keys` name, by default all, must be registered. An exported model needs
    none of its network's parts.
    """
    try:
        config = Config.model_validate(keys)
    except ValidationError as error:
        raise KgnerError(f"{location}: {_format_error(error.errors()[0])}") from None
    for key, parts, name in config.list_parts():
        if name not in parts and (checked_keys is None or key in checked_keys):
            raise KgnerError(f"{location}: {parts.format_unknown_name(name)}")
    return config


def _format_error(error: Mapping[str, Any]) -> str:
    if not error["loc"]:
        return str(error["ctx"]["error"])
    key, value = str(error["loc"][0]), error["input"]
    if error["type"] == "extra_forbidden":
        return f"there is no key {key!r}.{suggest_choice(key, Config.model_fields)} {_ALL_KEYS}"
    if error["type"] == "literal_error":
        choices = get_args(Config.model_fields[key].annotation)
        return _format_invalid_choice(key, value, [str(choice) for choice in choices])
    return f"{key} cannot be {value!r}. {error['msg']}."


def _format_invalid_choice(key: str, value: object, choices: Sequence[str]) -> str:
    return f"{key} takes {', '.join(choices)}, not {value!r}.{suggest_choice(str(value), choices)}"
