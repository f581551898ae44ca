"""Migration of model directories from format 1 to format 2, in memory."""

import re
from typing import Any

SETTINGS_FILE = "pipeline.json"

_SETTING_NAMES = {
    "window": "window_size",
    "breaks": "delimiters",
    "span_width": "max_span_length",
    "alphabet": "vocabulary",
    "folding": "normalization",
}
_METADATA_NAMES = {
    "documents": "document_count",
    "characters": "character_count",
    "entities": "entity_counts",
    "unreachable": "unrepresentable_counts",
    "taught": "pseudo_labelled_count",
    "held_back": "calibration_count",
}
_WEIGHT_NAMES = {
    r"^knowledge\.readers\.": "knowledge.embeddings.",
    r"\.padding$": ".padding_mask",
    r"^(fusion|knowledge\.descriptions)\.project\.": r"\1.projection.",
    r"\.project\.": ".qkv_projection.",
    r"\.merge\.": ".output_projection.",
    r"\.resize\.": ".input_projection.",
    r"\.rightward\.": ".forward_lstm.",
    r"\.leftward\.": ".backward_lstm.",
    r"^head\.first\.": "head.start_projection.",
    r"^head\.last\.": "head.end_projection.",
    r"^head\.widths$": "head.length_embeddings",
    r"^head\.(classify|emit)\.": "head.classifier.",
    r"^head\.inside\.": "head.inside_classifier.",
    r"^head\.terms$": "head.term_bias",
}


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    metadata = _rename_keys(manifest["record"], _METADATA_NAMES)
    return manifest | {"training_metadata": metadata, "predictors": ["."]}


def migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return _rename_keys(settings, _SETTING_NAMES) | {"backends": [settings["scorer"]]}


def migrate_weight_name(name: str) -> str:
    for pattern, replacement in _WEIGHT_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _rename_keys(mapping: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in mapping.items()}
