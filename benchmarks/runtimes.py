"""A network on ONNX Runtime and on OpenVINO. Needs `pip install --no-deps openvino`.

    python benchmarks/runtimes.py TEXTS EXPORTED... [--characters N]

Each runs the same windows on one thread, twice, and the second pass is timed. Export runs one such
thread a core. OpenVINO is tried in float32 and in the precision that it chooses for this CPU.
--no-deps leaves out OpenVINO's telemetry package.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import openvino
from machine import get_cpu_name

from kgner import KGEnhancedTagger, read_corpus
from kgner.model.inference.onnx_backend import GRAPH_FILE
from kgner.model.inference.preprocessor import Batch


def compile_openvino_backends(directory: Path) -> Iterator[tuple[str, Callable]]:
    for hint in ({"INFERENCE_PRECISION_HINT": "f32"}, {}):
        settings = {"INFERENCE_NUM_THREADS": 1, **hint}
        model = openvino.Core().compile_model(directory / GRAPH_FILE, "CPU", settings)
        names = [port.any_name for port in model.inputs]

        def compute_scores(window: Batch, model=model, names=names) -> np.ndarray:
            return model({name: window.arrays[name] for name in names})[0]

        yield (
            f"OpenVINO, {model.get_property('INFERENCE_PRECISION_HINT').to_string()}",
            compute_scores,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("texts", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--characters", type=int, default=6000)
    arguments = parser.parse_args()
    text = "\n".join(document.text for document in read_corpus(arguments.texts))
    text = text[: arguments.characters]

    print(
        f"{get_cpu_name()}\n\n| model | runtime | characters a second | largest change of a score |"
    )
    print("|---|---|---|---|")
    for directory in arguments.models:
        pipeline, expected = KGEnhancedTagger.load(directory).model.predictor, None
        windows = [
            pipeline.preprocessor.collate_batch([piece])
            for _, piece in pipeline.preprocessor.split_text(text)
        ]
        for name, compute_scores in [
            ("ONNX Runtime", pipeline.backend),
            *compile_openvino_backends(directory),
        ]:
            for _ in range(2):
                start = time.perf_counter()
                scores = [compute_scores(window) for window in windows]
                seconds = time.perf_counter() - start
            actual = np.tanh(np.concatenate(scores) / 2) / 2  # The sigmoid, less a half.
            expected = actual if expected is None else expected
            change = np.abs(actual - expected).max()
            print(f"| {directory.name} | {name} | {len(text) / seconds:,.0f} | {change:.2f} |")


if __name__ == "__main__":
    main()
