"""The definition of a study, in TOML or in Python."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.model.config import read_toml

STUDIES = Path(__file__).with_name("studies")
MAX_GRID_POINTS = 1000


class Variant(BaseModel):
    """Config keys that override the study's settings, and the fields declared here."""

    model_config = ConfigDict(extra="allow", frozen=True)

    preset: str | None = None
    # The variant that it is compared with, where that is not the first.
    baseline: str | None = None
    # Whether it also runs with shuffled knowledge. The default is true if it uses the graph.
    control: bool | None = None
    # The fraction of the training records that it is trained on.
    share: float = Field(default=1.0, gt=0, le=1)
    # A directory from `kgner embed` that replaces the study's, and additional term lists.
    vectors: Path | None = None
    lexicon: list[Path] = []

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def with_overrides(self, **keys: Any) -> "Variant":
        return Variant(**self.model_dump(exclude_unset=True) | keys)


class Study(BaseModel):
    """Variants of a preset. docs/experiments.md explains the keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = "study"
    description: str = ""
    preset: str = "quick"
    settings: dict[str, Any] = {}
    variants: dict[str, Variant] = Field(min_length=1)
    across: dict[str, Variant] = {}
    ablate: bool = False
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if "seed" in self.grid:
            raise ValueError("grid cannot select a seed. Use --seeds to repeat the runs")
        if (count := math.prod(map(len, self.grid.values()))) > MAX_GRID_POINTS:
            raise ValueError(f"grid must have at most {MAX_GRID_POINTS:,} points, got {count:,}")
        return self

    @model_validator(mode="after")
    def _check_baselines(self) -> Self:
        for name, variant in (self.variants | self.across).items():
            if variant.baseline is not None and variant.baseline not in self.variants:
                raise ValueError(
                    f"the baseline of {name!r} is {variant.baseline!r}, which is not a variant. "
                    f"Use one of: {'; '.join(self.variants)}"
                )
        return self


def list_studies() -> list[str]:
    return sorted(path.stem for path in STUDIES.glob("*.toml"))


def find_study_file(study: PathLike) -> Path:
    """Return the TOML file of `study`, which is a built-in name or a path."""
    if str(study) in list_studies():
        return STUDIES / f"{study}.toml"
    if not Path(study).is_file():
        raise KgnerError(
            f"{study} is neither a TOML file nor a built-in study ({', '.join(list_studies())})."
        )
    return Path(study)


def load_study(
    study: PathLike,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config_file: PathLike | None = None,
) -> Study:
    """Load `study`, a built-in name or a path, overriding its `preset` and settings.

    The keys of `config_file` override the study's, and the `settings` that are not None override
    both.
    """
    file = find_study_file(study)
    try:
        loaded = Study.model_validate({"name": file.stem} | read_toml(file))
    except ValidationError as error:
        first_error = error.errors()[0]
        key = "".join(f"{part}: " for part in first_error["loc"])
        reason = first_error.get("ctx", {}).get("error") or (
            f"{first_error['msg']}. `kgner experiment features --show` prints an example"
        )
        raise KgnerError(f"{file}: {key}{reason}.") from None
    overrides = read_toml(config_file) if config_file else {}
    overrides |= {key: value for key, value in (settings or {}).items() if value is not None}
    changes = {"preset": preset or loaded.preset, "settings": loaded.settings | overrides}
    return loaded.model_copy(update=changes)
