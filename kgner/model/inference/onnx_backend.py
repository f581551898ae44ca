"""Scoring with ONNX Runtime, which needs no torch."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kgner.errors import KgnerError, import_optional
from kgner.model.config import Config
from kgner.model.inference.backend import InferenceBackend
from kgner.model.inference.preprocessor import Batch

GRAPH_FILE = "network.onnx"


class OnnxBackend(InferenceBackend):
    """Runs each window separately on one thread, so int8 scales are independent of the batch."""

    name = "onnx"
    min_batch_size = 128

    def __init__(self, graph: bytes, config: Config) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read by the uploader on import.
        runtime = import_optional("onnxruntime", "export")
        runtime.disable_telemetry_events()  # Windows ignores the variable.
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It would cache a plan for every length.
        options.log_severity_level = 3
        self._graph, self._config = graph, config
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        # Maps each graph input to its array in a batch. Format 1 calls input_ids "tokens".
        names = [entry.name for entry in self._session.get_inputs()]
        self._inputs = {name: "input_ids" if name == "tokens" else name for name in names}
        self.max_batch_size = 512 if config.has_transformer else 8192
        self.threads = count_usable_cores()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._graph, self._config)

    def __call__(self, batch: Batch) -> NDArray[np.float32]:
        windows = batch.split_windows()
        feeds = ({name: x.arrays[key] for name, key in self._inputs.items()} for x in windows)
        return np.concatenate([self._session.run(None, feed)[0] for feed in feeds])

    def save(self, directory: Path) -> None:
        (directory / GRAPH_FILE).write_bytes(self._graph)

    @classmethod
    def load(cls, directory: Path, config: Config, device: str) -> Self:
        if device.lower() not in ("auto", "cpu"):
            raise KgnerError(
                f"{directory} is exported for CPUs. On {device}, use the original model."
            )
        return cls((directory / GRAPH_FILE).read_bytes(), config)


def count_usable_cores() -> int:
    """Return OMP_NUM_THREADS if it is set, or else the number of cores this process may use."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
