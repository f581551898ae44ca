"""The model directory: everything that tagging needs, and none of the training text."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from kgner.document import Entity
from kgner.errors import KgnerError
from kgner.files import PathLike, read_manifest, write_directory_atomically, write_manifest
from kgner.model import migration
from kgner.model.card import write_card
from kgner.model.config import Config, parse_config
from kgner.model.decoding.decoder import Decoder
from kgner.model.inference.onnx_backend import OnnxBackend
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.inference.preprocessor import Preprocessor
from kgner.model.knowledge.bundle import Knowledge
from kgner.pretrained import resolve_model_path
from kgner.text.normalization import CharacterNormalizer
from kgner.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from kgner.model.inference.torch_backend import TorchBackend

KIND, FORMAT = "model", 2
SETTINGS_FILE, CARD_FILE = "predictor.json", "README.md"


class Predictor(Protocol):
    """A NeuralPredictor, or the cascade of classical CRFs."""

    @property
    def labels(self) -> list[str]: ...

    def tag(self, texts: Sequence[str]) -> list[list[Entity]]: ...


@dataclass(frozen=True)
class Model:
    config: Config
    predictor: Predictor
    # Counts and losses from training, for the model card.
    training_metadata: dict[str, Any]
    # For an exported model that keeps its weights, returns the backend that holds them.
    load_torch_backend: Callable[[], "TorchBackend"] | None = None


def save_model(model: Model, directory: PathLike) -> None:
    with write_directory_atomically(directory, KIND) as temporary_path:
        if isinstance(model.predictor, NeuralPredictor):
            _save_neural_predictor(model, model.predictor, temporary_path)
        else:
            model.predictor.save(temporary_path)  # type: ignore[attr-defined]
        write_card(
            temporary_path / CARD_FILE,
            model.config,
            model.predictor.labels,
            model.training_metadata,
        )
        write_manifest(
            temporary_path,
            KIND,
            FORMAT,
            config=model.config.model_dump(),
            predictors=["."],  # The directory of each predictor.
            training_metadata=model.training_metadata,
        )


def load_model(directory: PathLike, device: str = "auto") -> Model:
    directory = resolve_model_path(directory)
    manifest = read_manifest(directory, KIND, FORMAT, editable=[CARD_FILE])
    try:
        is_format_1 = manifest["format"] == 1
        if is_format_1:
            manifest = migration.migrate_manifest(manifest)
        if manifest["predictors"] != ["."]:
            raise KgnerError(f"{directory} holds several predictors. Install a newer kgner.")
        config = parse_config(manifest["config"], str(directory), checked_keys=())
        metadata = manifest["training_metadata"]
        if config.system == "cascade":
            from kgner.model.cascade import Cascade

            return Model(config, Cascade.load(directory, config), metadata)
        return _load_neural_model(directory, config, metadata, device, is_format_1)
    except (KgnerError, OSError, MemoryError, ImportError):
        raise
    except Exception as error:  # Each library has its own error for bytes that it cannot parse.
        raise KgnerError(f"{directory} is damaged ({error!r:.200}). Copy it again.") from error


def _save_neural_predictor(model: Model, predictor: NeuralPredictor, directory: Path) -> None:
    preprocessor, backends = predictor.preprocessor, [predictor.backend]
    if model.load_torch_backend:
        backends.append(model.load_torch_backend())
    settings = {
        "backends": [backend.name for backend in backends],
        "decoder": asdict(predictor.decoder),
        "window_size": preprocessor.window_size,
        "delimiters": preprocessor.delimiters,
        "max_span_length": preprocessor.max_span_length,
        "vocabulary": preprocessor.vocabulary.characters,
        "normalization": [preprocessor.normalizer.sources, preprocessor.normalizer.targets],
    }
    text = json.dumps(settings, ensure_ascii=False)
    (directory / SETTINGS_FILE).write_text(text, encoding="utf-8")
    preprocessor.knowledge.save(directory)
    for backend in backends:
        backend.save(directory)


def _load_neural_model(
    directory: Path, config: Config, metadata: dict[str, Any], device: str, is_format_1: bool
) -> Model:
    settings_file = migration.SETTINGS_FILE if is_format_1 else SETTINGS_FILE
    settings = json.loads((directory / settings_file).read_bytes())
    if is_format_1:
        settings = migration.migrate_settings(settings)
    decoder = Decoder(**settings["decoder"])
    preprocessor = Preprocessor(
        CharacterNormalizer(*settings["normalization"]),
        Vocabulary(settings["vocabulary"]),
        Knowledge.load(directory),
        settings["window_size"],
        settings["delimiters"],
        settings["max_span_length"],
    )
    arguments = directory.absolute(), config, preprocessor, len(decoder.labels), device
    load_torch = partial(_load_torch_backend, *arguments, is_format_1=is_format_1)
    # If a directory holds both backends, a CPU uses ONNX Runtime.
    has_torch, has_onnx = "torch" in settings["backends"], "onnx" in settings["backends"]
    if has_torch and not (has_onnx and device.lower() in ("auto", "cpu")):
        return Model(config, NeuralPredictor(preprocessor, load_torch(), decoder), metadata)
    predictor = NeuralPredictor(preprocessor, OnnxBackend.load(directory, config, device), decoder)
    return Model(config, predictor, metadata, load_torch if has_torch else None)


def _load_torch_backend(*arguments: Any, is_format_1: bool) -> "TorchBackend":
    from kgner.model.inference.torch_backend import TorchBackend

    rename = migration.migrate_weight_name if is_format_1 else str
    return TorchBackend.load(*arguments, migrate_weight_name=rename)  # type: ignore[misc]
