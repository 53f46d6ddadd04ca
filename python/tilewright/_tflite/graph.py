"""Builds an ONNX graph, knowing every shape as it goes and folding arithmetic on shapes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ..errors import InputError, UnsupportedError
from .reader import MOST_BYTES, MOST_ELEMENTS

OPSET = 21  # the first with 16-bit QuantizeLinear
UNKNOWN_DOMAIN = "tflite"
MOST_NODES = 500_000
MOST_FOLDED_ELEMENTS = 2**16


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: NDArray[Any] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    def info(self) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, self.shape)


# A list is int64, as shapes and axes are. A number has the type of the node's first input.
Operand = Value | NDArray[Any] | Sequence[int] | float | None


class Graph:
    def __init__(self, port_names: Iterable[str]) -> None:
        self.scope = ""  # what new nodes are named after
        self._uses_of_name = dict.fromkeys(port_names, 1)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._unknown: list[Value] = []

    def _new_name(self, role: str) -> str:
        name = stem = f"{self.scope}/{role}"
        while name in self._uses_of_name:
            self._uses_of_name[stem] += 1
            name = f"{stem}_{self._uses_of_name[stem]}"
        self._uses_of_name[name] = 1
        return name

    def constant(self, data: NDArray[Any]) -> Value:
        value = Value(self._new_name("constant"), data.dtype, data.shape, data)
        self._constants[value.name] = data
        return value

    def _as_values(self, operands: Sequence[Operand]) -> list[Value | None]:
        first = next((o for o in operands if isinstance(o, Value)), None)
        values: list[Value | None] = []
        for operand in operands:
            if isinstance(operand, Sequence):
                operand = np.array(operand, np.int64)
            elif isinstance(operand, int | float):
                operand = np.array(operand, first.dtype if first else np.float32)
            values.append(self.constant(operand) if isinstance(operand, np.ndarray) else operand)
        return values

    def _infer(self, node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
        small = {
            value.name: numpy_helper.from_array(value.data)
            for value in inputs
            if value.data is not None and value.data.size <= MOST_FOLDED_ELEMENTS
        }
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, OPSET),
            node,
            {value.name: value.info().type for value in inputs},
            small,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        outputs = []
        for name in node.output:
            kind = types[name].tensor_type
            if not kind.HasField("shape") or not all(
                d.HasField("dim_value") for d in kind.shape.dim
            ):
                raise UnsupportedError("its shape is not known until the model runs")
            shape = tuple(d.dim_value for d in kind.shape.dim)
            if min(shape, default=0) < 0 or math.prod(shape) > MOST_ELEMENTS:
                raise InputError(f"it makes a tensor of shape {shape}")
            outputs.append(Value(name, helper.tensor_dtype_to_np_dtype(kind.elem_type), shape))
        return outputs

    def nodes(self, op: str, count: int, *operands: Operand, **attributes: Any) -> list[Value]:
        """Adds a node of `count` outputs."""
        if len(self._nodes) >= MOST_NODES:
            raise UnsupportedError(f"the model is over the limit of {MOST_NODES} ONNX nodes")
        values = self._as_values(operands)
        names = [self._new_name(op) for _ in range(count)]
        wires = [value.name if value else "" for value in values]
        node = helper.make_node(op, wires, names, names[0], **attributes)
        inputs = [value for value in values if value]
        outputs = self._infer(node, inputs)
        is_constant = all(value.data is not None for value in inputs)
        is_small = all(math.prod(v.shape) <= MOST_FOLDED_ELEMENTS for v in inputs + outputs)
        # Quantized weights must keep their integers and scales.
        if not (is_constant and is_small) or op == "DequantizeLinear":
            self._nodes.append(node)
            return outputs
        evaluator = ReferenceEvaluator(node, opsets={"": OPSET})
        results = evaluator.run(None, {value.name: value.data for value in inputs})
        return [
            self.constant(np.asarray(r, o.dtype)) for r, o in zip(results, outputs, strict=True)
        ]

    def node(self, op: str, *operands: Operand, **attributes: Any) -> Value:
        return self.nodes(op, 1, *operands, **attributes)[0]

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return value if value.shape == tuple(shape) else self.node("Reshape", value, list(shape))

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        if value.data is not None:
            return self.constant(value.data.transpose(order))
        return self.node("Transpose", value, perm=order)

    def cast(self, value: Value, dtype: Any) -> Value:
        if value.dtype == dtype:
            return value
        if value.data is not None:
            return self.constant(value.data.astype(dtype))
        return self.node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def unknown(self, op: str, inputs: list[Value], like: Sequence[Any]) -> list[Value]:
        """A node that ONNX lacks, whose outputs have the dtypes and shapes of `like`."""
        outputs = [Value(self._new_name(op), t.dtype, t.shape) for t in like]
        wires, names = [v.name for v in inputs], [v.name for v in outputs]
        self._nodes.append(helper.make_node(op, wires, names, names[0], domain=UNKNOWN_DOMAIN))
        self._unknown += outputs
        return outputs

    def finish(self, inputs: list[Value], outputs: dict[str, Value]) -> onnx.ModelProto:
        """The model, without what its outputs do not need."""
        for name, value in outputs.items():
            if value.name != name:
                self._nodes.append(helper.make_node("Identity", [value.name], [name], name))
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = {name: data for name, data in self._constants.items() if name in needed}
        if sum(data.nbytes for data in constants.values()) > MOST_BYTES:
            raise UnsupportedError("the weights are over the limit of 2 GB")
        graph = helper.make_graph(
            nodes[::-1],
            "tflite",
            [value.info() for value in inputs],
            [Value(name, value.dtype, value.shape).info() for name, value in outputs.items()],
            [numpy_helper.from_array(data, name) for name, data in constants.items()],
            value_info=[value.info() for value in self._unknown if value.name in needed],
        )
        domains = sorted({"", *(node.domain for node in nodes)})
        opsets = [helper.make_opsetid(domain, 1 if domain else OPSET) for domain in domains]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=10, producer_name="tilewright"
        )
