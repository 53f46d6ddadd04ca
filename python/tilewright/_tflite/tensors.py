"""The ONNX value of each TFLite tensor.

Operators work on real values. A quantized tensor is dequantized as it is read, and quantized with
its own scale as it is defined. TFLite images have their channels last and ONNX's layers want them
first, which is called planar here. A tensor stays planar until something needs it otherwise.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx
import tflite

from ..errors import InputError, UnsupportedError
from .graph import Graph, Value
from .reader import Operator, Quantization, Subgraph, Tensor

TO_PLANAR, FROM_PLANAR = (0, 3, 1, 2), (0, 2, 3, 1)
IMAGE_RANK = 4

_CLAMPS = {
    tflite.ActivationFunctionType.RELU_N1_TO_1: (-1.0, 1.0),
    tflite.ActivationFunctionType.RELU6: (0.0, 6.0),
}


def axis_in(planar: bool, axis: int, rank: int) -> int:
    """Where an axis of the TFLite tensor is."""
    axis = range(rank)[axis]
    return TO_PLANAR.index(axis) if planar else axis


class Tensors:
    def __init__(self, source: Subgraph) -> None:
        names = [tensor.name for tensor in {*source.inputs, *source.outputs}]
        if "" in names or len(set(names)) < len(names):
            raise UnsupportedError("its inputs and outputs do not each have a name of their own")
        self.graph = Graph(names)
        self._source = source
        self._inputs = [Value(t.name, t.dtype, t.shape) for t in source.inputs]
        # As stored, and whether that is planar.
        self._stored = {t: (v, False) for t, v in zip(source.inputs, self._inputs, strict=True)}
        self._real: dict[tuple[Tensor, bool], Value] = {}

    def _find(self, tensor: Tensor) -> tuple[Value, bool]:
        if tensor not in self._stored:
            if tensor.data is None:
                raise InputError(f"nothing computes the tensor '{tensor.name}'")
            self._stored[tensor] = self.graph.constant(tensor.data), False
        return self._stored[tensor]

    def is_planar(self, *tensors: Tensor) -> bool:
        """Whether to work on them in planar form: one is so already, and none has more axes."""
        found = [self._find(tensor) for tensor in tensors]
        return any(planar for _, planar in found) and all(v.rank <= IMAGE_RANK for v, _ in found)

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        """In TFLite's order. The file's own shapes may be stale, where it computes them."""
        value, planar = self._find(tensor)
        return tuple(value.shape[axis] for axis in FROM_PLANAR) if planar else value.shape

    def integers(self, tensor: Tensor) -> list[int]:
        """The elements of a tensor that sets a shape or an axis."""
        data = self._find(tensor)[0].data
        if data is None:
            raise UnsupportedError(f"'{tensor.name}' is not known until the model runs")
        return [int(element) for element in data.ravel()]

    def stored(self, tensor: Tensor) -> Value:
        value, planar = self._find(tensor)
        return self.graph.transpose(value, FROM_PLANAR) if planar else value

    def dequantize(self, value: Value, grid: Quantization | None) -> Value:
        if grid is None:
            return value
        if (
            value.dtype == np.int64
        ):  # the bias of a 16-bit layer, a type that ONNX cannot dequantize
            return self.graph.node("Mul", self.graph.cast(value, np.float32), grid.scale)
        axis = {"axis": grid.axis} if grid.scale.ndim else {}
        return self.graph.node("DequantizeLinear", value, grid.scale, grid.zero_point, **axis)

    def quantize(self, value: Value, grid: Quantization | None) -> Value:
        if grid is None:
            return value
        return self.graph.node("QuantizeLinear", value, grid.scale, grid.zero_point)

    def rounded(self, value: Value, grid: Quantization | None) -> Value:
        return self.dequantize(self.quantize(value, grid), grid)

    def transposed(self, tensor: Tensor, order: Sequence[int]) -> Value:
        """Real values, with the tensor's axes in that order. It may lack leading ones."""
        value, grid = self.stored(tensor), tensor.quantization
        missing = len(order) - value.rank
        value = self.graph.transpose(self.graph.reshape(value, (1,) * missing + value.shape), order)
        if grid:
            grid = replace(grid, axis=order.index(grid.axis + missing) if grid.scale.ndim else 0)
        return self.dequantize(value, grid)

    def real(self, tensor: Tensor, planar: bool = False) -> Value:
        if (tensor, planar) not in self._real:
            value, is_planar = self._find(tensor)
            if planar and not is_planar and value.rank > 0:
                value = self.transposed(tensor, TO_PLANAR)
            else:
                value = self.dequantize(
                    value if planar else self.stored(tensor), tensor.quantization
                )
            self._real[tensor, planar] = value
        return self._real[tensor, planar]

    def activate(self, value: Value, activation: int) -> Value:
        kinds = tflite.ActivationFunctionType
        if activation == kinds.NONE:
            return value
        if activation in _CLAMPS:
            return self.graph.node("Clip", value, *_CLAMPS[activation])
        if activation not in (kinds.RELU, kinds.TANH):
            raise UnsupportedError(f"its fused activation, number {activation}, is not converted")
        return self.graph.node("Relu" if activation == kinds.RELU else "Tanh", value)

    def define(
        self, tensor: Tensor, real: Value, planar: bool = False, activation: int = 0
    ) -> None:
        value = self.quantize(self.activate(real, activation), tensor.quantization)
        if tensor.dtype.kind != "c":
            value = self.graph.cast(value, tensor.dtype)
        self._stored[tensor] = value, planar

    def keep_unknown(self, op: Operator) -> None:
        inputs = [self.stored(tensor) for tensor in op.optional_inputs.values()]
        outputs = self.graph.unknown(op.name, inputs, op.outputs)
        self._stored |= {t: (v, False) for t, v in zip(op.outputs, outputs, strict=True)}

    def finish(self) -> onnx.ModelProto:
        ports = *self._source.inputs, *self._source.outputs
        if any(tensor.dtype.kind == "c" for tensor in ports):
            raise UnsupportedError("an input or output is complex")
        outputs = {tensor.name: self.stored(tensor) for tensor in self._source.outputs}
        return self.graph.finish(self._inputs, outputs)


Converter = Callable[[Tensors, Operator], None]
