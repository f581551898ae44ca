"""Int8 embeddings, and int8 matrix products that give the same answers on every CPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# Without VNNI, a CPU adds pairs of products in 16 bits, and 8-bit weights overflow them silently.
MAX_QUANTIZED_WEIGHT = 64
MIN_MATRIX_SIZE = 16_384  # Smaller ones, such as a head's, are cheap and sensitive to rounding.
RUNTIME_DOMAIN = "com.microsoft"


def quantize_model(model: Any) -> Any:
    """Quantize the large weight matrices of `model` per column, and their inputs per position.

    One scale per window would be dominated by BERT's activation outliers.
    """
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes, scaled = [], set[str]()
    for node in graph.node:
        if node.op_type == "Gather" and (replacement := _quantize_embedding(node, weights)):
            nodes += replacement
            continue
        matrix = _get_weight_matrix(node, weights)
        if matrix is None or matrix.size < MIN_MATRIX_SIZE:
            nodes.append(node)
            continue
        if node.input[0] not in scaled:
            scaled.add(node.input[0])
            nodes += _build_scaling_nodes(node.input[0])
        name = node.input[1]
        if f"{name}.int8" not in weights:  # ALBERT uses each matrix in every layer.
            scales = np.abs(matrix).max(axis=0).clip(min=1e-12) / MAX_QUANTIZED_WEIGHT
            for key, array in (
                ("int8", np.round(matrix / scales).astype(np.int8)),
                ("scales", scales),
            ):
                weights[f"{name}.{key}"] = numpy_helper.from_array(array, f"{name}.{key}")
        nodes += _build_matmul_nodes(node)
    weights["last_axis"] = numpy_helper.from_array(np.array([-1]), "last_axis")
    weights["tiny"] = helper.make_tensor("tiny", TensorProto.FLOAT, [], [1e-12])
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in weights.items() if name in used]
    return helper.make_model(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, kept),
        opset_imports=[*model.opset_import, helper.make_opsetid(RUNTIME_DOMAIN, 1)],
        ir_version=model.ir_version,
    )


def _quantize_embedding(node: Any, weights: dict[str, Any]) -> list[Any]:
    """Return nodes that read the large table of the Gather `node` from int8 rows, or none."""
    (name, indices), [output] = node.input, node.output
    table = numpy_helper.to_array(weights[name]) if name in weights else np.empty(0)
    if table.ndim != 2 or table.size < MIN_MATRIX_SIZE or table.dtype != np.float32:
        return []
    scales = np.abs(table).max(axis=1, keepdims=True).clip(min=1e-12) / np.iinfo(np.int8).max
    for key, array in (("rows", np.round(table / scales).astype(np.int8)), ("row_scales", scales)):
        weights[f"{name}.{key}"] = numpy_helper.from_array(array, f"{name}.{key}")
    return [
        helper.make_node("Gather", [f"{name}.rows", indices], [f"{output}.int8"]),
        helper.make_node("Gather", [f"{name}.row_scales", indices], [f"{output}.scales"]),
        helper.make_node("Cast", [f"{output}.int8"], [f"{output}.float"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [f"{output}.float", f"{output}.scales"], [output]),
    ]


def _get_weight_matrix(node: Any, weights: dict[str, Any]) -> np.ndarray | None:
    """Return the [inputs, outputs] weights if `node` is a linear layer, otherwise None."""
    if node.op_type not in ("MatMul", "Gemm") or node.input[1] not in weights:
        return None
    matrix = numpy_helper.to_array(weights[node.input[1]])
    transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
    return None if matrix.ndim != 2 else matrix.T if transposed else matrix


def _build_scaling_nodes(name: str) -> Iterator[Any]:
    yield helper.make_node("Abs", [name], [f"{name}.abs"])
    yield helper.make_node("ReduceMax", [f"{name}.abs", "last_axis"], [f"{name}.max"])
    yield helper.make_node("Add", [f"{name}.max", "tiny"], [f"{name}.size"])
    yield helper.make_node("Div", [name, f"{name}.size"], [f"{name}.unit"])


def _build_matmul_nodes(node: Any) -> Iterator[Any]:
    (name, weight, *bias), [output] = node.input, node.output
    inputs = [f"{name}.unit", f"{weight}.int8", f"{weight}.scales"]
    yield helper.make_node(
        "DynamicQuantizeMatMul", inputs, [f"{output}.raw"], domain=RUNTIME_DOMAIN
    )
    product = f"{output}.product" if bias else output
    yield helper.make_node("Mul", [f"{output}.raw", f"{name}.size"], [product])
    if bias:
        yield helper.make_node("Add", [product, *bias], [output])
