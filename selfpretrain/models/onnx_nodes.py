"""Write an ONNX graph one operator at a time, with matrix products in fp32 or in int8."""

import copy
import functools
import importlib.util
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np

FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
OPSETS, IR_VERSION = {"": 21, FUSED: 1}, 10
TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int64": 7}  # ONNX's numbers for them
LARGEST_INT8 = 127
LARGEST_WEIGHT = 63  # seven bits. With eight, a CPU without VNNI overflows, and so would give other answers.


@functools.cache
def onnx_messages() -> Any:
    """Return the module of ONNX's file format by itself, as importing all of `onnx` takes half a second."""
    package: Any = importlib.util.find_spec("onnx")
    spec: Any = PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def rounded(rows: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix as whole numbers up to `largest`, and the scale of each row."""
    scales = np.abs(rows).max(1).clip(1e-12) / largest
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


class Nodes:
    """A graph that is being written. Its values go by their names."""

    def __init__(self) -> None:
        opsets = [{"domain": domain, "version": version} for domain, version in OPSETS.items()]
        self.model = onnx_messages().ModelProto(ir_version=IR_VERSION, opset_import=opsets)
        self.graph = self.model.graph
        self.graph.name = "network"
        self.matrices: dict[str, np.ndarray] = {}  # kept beside the graph, which is slow to copy them in and out of
        self.rounded_states: dict[str, tuple[str, str]] = {}

    def constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self.graph.initializer)}"
        tensor = self.graph.initializer.add(name=name, dims=values.shape, data_type=TYPES[values.dtype.name])
        if values.ndim > 1:
            self.matrices[name], tensor.data_location = np.ascontiguousarray(values), "EXTERNAL"
            tensor.external_data.add(key="location", value=name)
        else:
            tensor.raw_data = values.tobytes()
        return name

    def add(self, operator: str, *operands: str | np.ndarray, domain: str = "", **attributes: float) -> str:
        """Add an operator, and return the name of its result. An operand is a name, or else a constant."""
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        result = f"{operator}_{len(self.graph.node)}"
        node = self.graph.node.add(op_type=operator, domain=domain, input=names, output=[result])
        for name, value in attributes.items():
            typed = {"type": "INT", "i": value} if isinstance(value, int) else {"type": "FLOAT", "f": value}
            node.attribute.add(name=name, **typed)
        return result

    def look_up(self, ids: str, table: np.ndarray) -> str:
        return self.add("Gather", table, ids)

    def int8_look_up(self, ids: str, table: np.ndarray) -> str:
        """Look up rows of a table that is stored in int8."""
        numbers, scales = rounded(table, LARGEST_INT8)
        rows = self.add("Cast", self.look_up(ids, numbers), to=TYPES["float32"])
        return self.add("Mul", rows, self.look_up(ids, scales[:, None]))

    def product(self, states: str, weight: np.ndarray) -> str:
        """Multiply by a linear layer's weights, which are [outputs, inputs]."""
        return self.add("FusedMatMul", states, weight, transB=1, domain=FUSED)

    def in_int8(self, states: str) -> tuple[str, str]:
        """Return the states as bytes, and the scale of each token, [rows, length, 1].

        One scale for all tokens would be set by a few large ones, and would make a row's answer depend on its batch.
        """
        if states not in self.rounded_states:
            largest = self.add("ReduceMax", self.add("Abs", states), np.array([-1]))
            scales = self.add("Div", self.add("Max", largest, np.array(1e-12, "f")), np.array(LARGEST_INT8, "f"))
            numbers = self.add("QuantizeLinear", self.add("Div", states, scales), np.array(1, "f"), np.array(128, "B"))
            self.rounded_states[states] = numbers, scales
        return self.rounded_states[states]

    def int8_product(self, states: str, weight: np.ndarray) -> str:
        """Compute `product` with the states and the weights rounded to int8."""
        (numbers, scales), (weights, weight_scales) = self.in_int8(states), rounded(weight, LARGEST_WEIGHT)
        operands = (numbers, weights.T, np.array(1, "f"), weight_scales, np.array(128, "B"))
        return self.add("Mul", self.add("MatMulIntegerToFloat", *operands, domain=FUSED), scales)

    def finish(self, inputs: list[str], output: str) -> None:
        """Declare the graph's inputs, which are ids of the shape [rows, length], and its output."""
        shape = {"dim": [{"dim_param": "rows"}, {"dim_param": "length"}]}
        for name in inputs:
            self.graph.input.add(name=name, type={"tensor_type": {"elem_type": TYPES["int64"], "shape": shape}})
        self.graph.output.add(name=output, type={"tensor_type": {"elem_type": TYPES["float32"]}})

    def save(self, file: Path) -> None:
        """Write the graph and its matrices as one ONNX file."""
        whole = copy.deepcopy(self.model)
        for tensor in whole.graph.initializer:
            if tensor.name in self.matrices:
                tensor.raw_data, tensor.data_location = self.matrices[tensor.name].tobytes(), "DEFAULT"
                tensor.ClearField("external_data")
        file.write_bytes(whole.SerializeToString())
