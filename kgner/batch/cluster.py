"""Tagging on a Ray cluster. The driver still reads, writes and resumes; workers run `pipe`."""

import logging
import os
import pickle
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from kgner.document import Document
from kgner.errors import KgnerError, import_optional
from kgner.pipeline import Pipeline, batch_documents

BLOCK_CHARACTERS = 50_000
# The number of blocks submitted for each CPU at a time, which bounds the driver's memory.
BLOCKS_PER_CPU = 16
CONNECTION_TIMEOUT_SECONDS = 10

PipeFunction = Callable[[Iterable[Document]], Iterator[Document]]


@contextmanager
def connect_to_ray(pipeline: Pipeline, address: str) -> Iterator[PipeFunction]:
    """Yield a `pipeline.pipe` that runs on the cluster at `address`: HOST:PORT or "auto"."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray = import_optional("ray", "ray")
    data = import_optional("ray.data", "ray")
    try:
        if address != "auto":
            _check_connection(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except OSError as error:
        raise KgnerError(
            f"No Ray cluster responds at {address}. `ray start --head` starts one."
        ) from error
    try:
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        yield partial(_pipe_on_cluster, _configure_for_workers(pipeline))
    finally:
        ray.shutdown()


def _check_connection(address: str) -> None:
    """Fail fast on a wrong `address`, which Ray would retry for minutes."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65_535 or "://" in host:
        raise KgnerError(
            f"{address} is not HOST:PORT or auto. Run kgner on a machine of the cluster, with the "
            "address that `ray start --head` printed. Ray Data does not work through ray://."
        )
    socket.create_connection((host.strip("[]"), int(port)), CONNECTION_TIMEOUT_SECONDS).close()


def _configure_for_workers(pipeline: Pipeline) -> Pipeline:
    """Return a copy of `pipeline` with absolute paths and the device that a task sees."""

    def make_absolute(paths: Iterable[Any]) -> list[Path]:
        return [Path(path).absolute() for path in paths]

    return replace(
        pipeline,
        model=pipeline.model_directory.absolute() if pipeline.model_directory else pipeline.model,
        dictionaries=make_absolute(pipeline.dictionaries),
        blocklists=make_absolute(pipeline.blocklists),
        rules=make_absolute(pipeline.rules),
        linker=Path(pipeline.linker).absolute() if pipeline.linker else None,
        # A task sees only the GPU that it is assigned, but all GPUs if it is assigned none.
        device="cuda" if pipeline.device.startswith("cuda") else "cpu",
    )


def _pipe_on_cluster(pipeline: Pipeline, documents: Iterable[Document]) -> Iterator[Document]:
    import pyarrow

    ray = import_optional("ray", "ray")
    gpu_count = int(pipeline.device == "cuda")
    if gpu_count and not ray.cluster_resources().get("GPU"):
        raise KgnerError("The Ray cluster has no GPU. Omit --device.")
    blocks = (
        pyarrow.table({"documents": [pickle.dumps(batch)]})
        for batch in batch_documents(documents, BLOCK_CHARACTERS)
    )
    while submitted := list(islice(blocks, BLOCKS_PER_CPU * _count_cpus(ray))):
        # Tasks, not an actor pool: their processes, and so the loaded model, outlive a dataset.
        dataset = ray.data.from_arrow(submitted).map_batches(
            _tag_block,
            fn_args=[pipeline],
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=1,
            num_gpus=gpu_count,
            max_calls=0,
        )
        for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
            if "error" in block.column_names:
                raise KgnerError(f"On a Ray worker: {block['error'][0]}")
            yield from _read_block(block)


def _tag_block(block: Any, pipeline: Pipeline) -> Any:
    import pyarrow

    try:
        pipeline.load()
    except (KgnerError, OSError) as error:
        advice = "Every machine needs the model, dictionaries and rules at the driver's paths."
        return pyarrow.table({"error": [f"{error} {advice}"]})
    return pyarrow.table({"documents": [pickle.dumps(list(pipeline.pipe(_read_block(block))))]})


def _read_block(block: Any) -> Iterator[Document]:
    for payload in block["documents"].to_pylist():
        yield from pickle.loads(payload)


def _count_cpus(ray: Any) -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 0)))
