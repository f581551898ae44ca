"""The hyperparameters of graph embedding."""

from dataclasses import dataclass, field
from typing import Any

from kgner.errors import KgnerError

_MINIMUMS = {"dimensions": 2, "epochs": 1, "seed": 0, "batch_size": 2, "negatives": 1}


@dataclass(frozen=True)
class Hyperparameters:
    """`model` and `loss` are PyKEEN class names, and the two mappings are their arguments."""

    model: str = "transe"
    dimensions: int = 64
    epochs: int = 8
    seed: int = 0
    learning_rate: float = 0.03
    batch_size: int = 8192
    negatives: int = 6
    loss: str = "crossentropy"
    model_kwargs: dict[str, Any] = field(default_factory=dict)
    loss_kwargs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, minimum in _MINIMUMS.items():
            if (value := getattr(self, name)) < minimum:
                raise KgnerError(f"`{name}` must be at least {minimum}, got {value}.")
        if not self.learning_rate > 0:
            raise KgnerError(f"`learning_rate` must be positive, got {self.learning_rate}.")
