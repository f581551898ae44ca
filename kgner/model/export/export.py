"""Exporting a model to ONNX, and verifying its predictions against the original's."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from kgner.errors import KgnerError, import_optional
from kgner.model.inference.onnx_backend import OnnxBackend
from kgner.model.inference.predictor import NeuralPredictor
from kgner.model.inference.torch_backend import TorchBackend
from kgner.model.serialization import Model
from kgner.model.tagger import KGEnhancedTagger
from kgner.progress import ProgressCallback, ignore_progress
from kgner.sample import sample_corpus

# Quantization flips spans near the threshold. Lower agreement indicates a faulty conversion.
MIN_AGREEMENT = 0.93
MIN_ENTITY_COUNT = 10
MAX_CHECKED_CHARACTERS = 20_000
EXAMPLE_TEXT = "膝关节疼痛" * 4  # Longer than any convolution's dilation.


@dataclass(frozen=True)
class ExportResult:
    tagger: KGEnhancedTagger
    agreement: float  # the F1 of the copy's entities against the original's
    entities: int  # the original's entity count
    speedup: float


def export_model(
    tagger: KGEnhancedTagger,
    texts: Sequence[str] = (),
    *,
    int8: bool = True,
    keep_weights: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> ExportResult:
    """Convert `tagger` for ONNX Runtime, and verify it on `texts` or the bundled sample.

    With `keep_weights`, the result also holds the weights in float16, so training can continue.
    """
    import_optional("onnxscript", "export")
    from kgner.model.export.conversion import convert_to_onnx
    from kgner.model.export.quantization import quantize_model

    original = tagger.model.predictor
    if not isinstance(original, NeuralPredictor) or not isinstance(original.backend, TorchBackend):
        raise KgnerError("This model already tags without torch, so there is nothing to export.")
    original = replace(original, backend=replace(original.backend, cache=None))
    assert isinstance(original.backend, TorchBackend)
    progress("Exporting", 0, 3)
    graph = convert_to_onnx(
        original.backend.network, original.preprocessor.collate_batch([EXAMPLE_TEXT])
    )
    graph = quantize_model(graph) if int8 else graph
    converted = replace(original, backend=OnnxBackend(graph.SerializeToString(), tagger.config))

    texts = _truncate_texts(texts) if texts else _load_sample_texts()
    progress("Exporting", 1, 3)
    expected, seconds = _predict_and_time(original, texts)
    progress("Exporting", 2, 3)
    actual, seconds_after = _predict_and_time(converted, texts)
    progress("Exporting", 3, 3)
    if len(expected) < MIN_ENTITY_COUNT:
        raise KgnerError(
            f"The model finds {len(expected)} entities in the texts that the copy is checked on, "
            "which is too few to verify it. Give some of your own with --check FILE."
        )
    agreement = 2 * len(expected & actual) / (len(expected) + len(actual))
    if agreement < MIN_AGREEMENT:
        advice = "Export it with --no-int8." if int8 else "Keep using the original."
        raise KgnerError(
            f"The copy agrees with the original on only {agreement:.1%} of {len(expected):,} "
            f"entities, so it was not written. {advice}"
        )
    metadata = tagger.model.training_metadata | {"export": {"int8": int8, "agreement": agreement}}
    load_weights = partial(_copy_in_float16, original.backend) if keep_weights else None
    exported = KGEnhancedTagger.from_model(Model(tagger.config, converted, metadata, load_weights))
    return ExportResult(exported, agreement, len(expected), seconds / seconds_after)


def _copy_in_float16(backend: TorchBackend) -> TorchBackend:
    return replace(backend, network=copy.deepcopy(backend.network).half())


def _load_sample_texts() -> list[str]:
    """Return texts of one and three characters, sentences, and a text of several windows."""
    train, test = ([document.text for document in part] for part in sample_corpus())
    return ["肝", "膝关节", *train, "".join(test)]


def _truncate_texts(texts: Sequence[str]) -> list[str]:
    before = accumulate(map(len, texts), initial=0)
    limits = (max(0, MAX_CHECKED_CHARACTERS - used) for used in before)
    return [text[:limit] for text, limit in zip(texts, limits, strict=False) if limit]


def _predict_and_time(pipeline: NeuralPredictor, texts: Sequence[str]) -> tuple[set[tuple], float]:
    start_time = time.perf_counter()
    tagged = pipeline.tag(texts)
    seconds = time.perf_counter() - start_time
    return {
        (index, entity.span) for index, actual in enumerate(tagged) for entity in actual
    }, seconds
