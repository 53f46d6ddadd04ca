"""The first subgraph of a TFLite file, as plain objects."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from .._native import StrPath
from ..errors import InputError, UnsupportedError

MOST_BYTES = 2**31 - 1
MOST_OPERATORS = 100_000
MOST_OPERANDS = 10_000
MOST_RANK = 8
MOST_ELEMENTS = 2**31 - 1

# An empty flatbuffer table at offset 4, in which every field has its default.
_EMPTY_TABLE = b"\4\0\4\0\4\0\0\0", 4


def _names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


_OPERATOR_NAMES = _names(tflite.BuiltinOperator)
_TYPE_NAMES = _names(tflite.TensorType)
_OTHER_TYPES = {"STRING", "RESOURCE", "VARIANT", "BFLOAT16", "COMPLEX128"}


@dataclass(frozen=True, eq=False)
class Quantization:
    """A real value is (stored - zero_point) * scale. Arrays run along `axis`."""

    scale: NDArray[np.float32]
    zero_point: NDArray[Any]
    axis: int = 0


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: NDArray[Any] | None
    quantization: Quantization | None


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: list[Tensor]
    optional_inputs: dict[int, Tensor]  # by position; `inputs` ends at the first that is absent
    outputs: list[Tensor]
    source: Any

    @property
    def label(self) -> str:
        """A converter joins the names of all the layers that it fused."""
        return self.outputs[0].name.partition(";")[0] if self.outputs else self.name

    def options(self, kind: str) -> Any:
        """The schema's table of that name, such as "Conv2DOptions"."""
        options, table = getattr(tflite, kind)(), self.source.BuiltinOptions()
        has_own = table and self.source.BuiltinOptionsType() == getattr(tflite.BuiltinOptions, kind)
        options.Init(*((table.Bytes, table.Pos) if has_own else _EMPTY_TABLE))
        return options


@dataclass(frozen=True)
class Subgraph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


def vector(table: Any, field: str, most: int = MOST_OPERANDS) -> list[Any]:
    length = getattr(table, f"{field}Length")()
    if length > most:
        raise InputError(
            f"the file is damaged, or over a limit: {length} {field}, of {most} at most"
        )
    return list(getattr(table, f"{field}AsNumpy")().tolist()) if length else []


def _quantization(tensor: Any, dtype: np.dtype[Any], rank: int) -> Quantization | None:
    found = tensor.Quantization()
    if dtype.kind not in "iu" or not found or not found.ScaleLength():
        return None
    scale = found.ScaleAsNumpy()
    zero_point = found.ZeroPointAsNumpy() if found.ZeroPointLength() else np.zeros(1, np.int64)
    if not scale.any():  # how early converters marked a plain integer
        return None
    if not (np.isfinite(scale) & (scale >= 0)).all():
        raise InputError(f"tensor {tensor.Name()!r} has a scale that is negative or not finite")
    zero_point = np.broadcast_to(zero_point, scale.shape).astype(dtype)
    if len(scale) == 1:
        return Quantization(scale.reshape(()), zero_point.reshape(()))
    # Early converters gave a bias the axis of its weights.
    return Quantization(scale, zero_point, found.QuantizedDimension() if rank > 1 else 0)


def _unpack_nibbles(packed: NDArray[np.int8], count: int) -> NDArray[np.int8]:
    return np.stack([packed << 4 >> 4, packed >> 4], axis=1).ravel()[:count]


def _read_tensor(file: bytes, model: Any, tensor: Any) -> Tensor:
    name = (tensor.Name() or b"").decode(errors="replace")
    kind = _TYPE_NAMES.get(tensor.Type(), "an unknown type")
    if kind in _OTHER_TYPES or tensor.Type() not in _TYPE_NAMES or tensor.Sparsity():
        what = "is sparse" if tensor.Sparsity() else f"has elements of {kind}"
        raise UnsupportedError(f"tensor '{name}' {what}, which is not converted")
    dtype = np.dtype("int8" if kind == "INT4" else kind.lower())
    shape = tuple(vector(tensor, "Shape", MOST_RANK))
    if min(shape, default=0) < 0 or math.prod(shape) > MOST_ELEMENTS:
        raise InputError(f"tensor '{name}' has the shape {shape}: the limit is 2^31 elements")
    if tensor.Buffer() >= model.BuffersLength():
        raise InputError(f"the file is damaged: tensor '{name}' names no buffer")

    buffer, data = model.Buffers(tensor.Buffer()), None
    if buffer.Offset() > 1:  # large models keep their weights after the flatbuffer
        data = np.frombuffer(file, np.uint8, buffer.Size(), buffer.Offset()).view(dtype)
    elif buffer.DataLength():
        data = buffer.DataAsNumpy().view(dtype)
    elif not math.prod(shape):
        data = np.zeros(0, dtype)
    if data is not None:
        data = (_unpack_nibbles(data, math.prod(shape)) if kind == "INT4" else data).reshape(shape)
    return Tensor(name, dtype, shape, data, _quantization(tensor, dtype, len(shape)))


def _operator_name(model: Any, op: Any) -> str:
    if op.OpcodeIndex() >= model.OperatorCodesLength():
        raise InputError("the file is damaged: an operator has no kind")
    code = model.OperatorCodes(op.OpcodeIndex())
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return str((code.CustomCode() or b"CUSTOM").decode(errors="replace"))
    return _OPERATOR_NAMES.get(number, f"BUILTIN_{number}")


def read(path: StrPath) -> Subgraph:
    if Path(path).stat().st_size > MOST_BYTES:
        raise UnsupportedError("the file is over the limit of 2 GB")
    file = Path(path).read_bytes()
    if file[4:8] != b"TFL3":
        raise InputError("it is not a TFLite file")
    model = tflite.Model.GetRootAs(file, 0)
    graph = model.Subgraphs(0)
    if graph.OperatorsLength() > MOST_OPERATORS:
        raise InputError(f"the file is damaged, or over the limit of {MOST_OPERATORS} operators")

    @cache
    def tensor(index: int) -> Tensor:
        if not 0 <= index < graph.TensorsLength():
            raise InputError(f"the file is damaged: it has no tensor {index}")
        return _read_tensor(file, model, graph.Tensors(index))

    def operator(op: Any) -> Operator:
        indices = [*vector(op, "Inputs"), -1]
        present = {k: tensor(index) for k, index in enumerate(indices) if index != -1}
        leading = [present[k] for k in range(indices.index(-1))]
        outputs = list(map(tensor, vector(op, "Outputs")))
        return Operator(_operator_name(model, op), leading, present, outputs, op)

    return Subgraph(
        list(map(tensor, vector(graph, "Inputs"))),
        list(map(tensor, vector(graph, "Outputs"))),
        [operator(graph.Operators(k)) for k in range(graph.OperatorsLength())],
    )
