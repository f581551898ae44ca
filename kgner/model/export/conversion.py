"""Converting a network to an ONNX graph that scores one window of any length."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from kgner.model.inference.preprocessor import Batch
from kgner.model.network.layout import SingleWindowLayout
from kgner.model.network.network import Network

OPSET = 20


class _SingleWindowModule(nn.Module):
    def __init__(self, network: Network, input_names: list[str]) -> None:
        super().__init__()
        self.network, self._input_names = network, input_names

    def forward(self, *inputs: Tensor) -> Tensor:
        arrays = dict(zip(self._input_names, inputs, strict=True))
        return self.network(arrays, SingleWindowLayout(arrays["input_ids"]))


def convert_to_onnx(network: Network, example: Batch) -> Any:
    """Return `network` as an ONNX ModelProto whose inputs are named like `example.arrays`."""
    input_names = list(example.arrays)
    with _silence_exporter(), torch.no_grad():
        program = torch.onnx.export(
            _SingleWindowModule(copy.deepcopy(network).cpu().float(), input_names).eval(),
            tuple(torch.from_numpy(example.arrays[name]) for name in input_names),
            input_names=input_names,
            output_names=["scores"],
            dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in input_names),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Its stack traces contain local paths.
    return program.model_proto


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Suppress the exporter's warnings. `export_model` verifies the graph's predictions."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
