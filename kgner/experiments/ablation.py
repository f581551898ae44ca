"""The ablations of a model: the config overrides that remove each component."""

from collections.abc import Iterator
from typing import Any

from kgner.model.config import Config

_SIMPLER_HEADS = {"crf": ("CRF", "softmax"), "span-attention": ("span attention", "span")}
_OPTIONS = {
    "fgm": ("FGM", 0),
    "class_weights": ("class weights", 0),
    "noise_aware": ("noise-aware training", False),
    "smoothing": ("smoothing", 0),
    "averaging": ("averaging", False),
}


def list_ablations(config: Config) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name of each component of `config` and the overrides that remove it."""
    if config.system == "cascade":
        if config.cascade_layers == 2:
            yield "the second layer", {"cascade_layers": 1}
            if config.fusion_features:
                yield "fusion features", {"fusion_features": False}
        return
    for source in config.knowledge:
        yield source, {"knowledge": [other for other in config.knowledge if other != source]}
    if len(config.knowledge) > 1:
        yield "knowledge", {"knowledge": []}
    for layer in dict.fromkeys(config.context):
        remaining = list(config.context)
        remaining.remove(layer)
        yield f"one {layer}" if layer in remaining else layer, {"context": remaining}
    if config.head in _SIMPLER_HEADS:
        component, head = _SIMPLER_HEADS[config.head]
        yield component, {"head": head}
    for key, (component, disabled_value) in _OPTIONS.items():
        if getattr(config, key):
            yield component, {key: disabled_value}
