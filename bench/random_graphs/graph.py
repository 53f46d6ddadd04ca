"""A graph that onnxruntime evaluates as it grows, so that each layer can be fitted to its input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

SAMPLES = 5  # the last is kept out of calibration
Array = NDArray[Any]
Choice = TypeVar("Choice")
ONNXRUNTIME_ERRORS = (
    onnxruntime_errors.Fail,
    onnxruntime_errors.InvalidArgument,
    onnxruntime_errors.InvalidGraph,
    onnxruntime_errors.NotImplemented,
    onnxruntime_errors.RuntimeException,
)

onnxruntime.set_default_logger_severity(4)


class Unfit(Exception):
    """A layer does not suit its input or the opset, and another is to be drawn."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


def open_session(model: bytes) -> Any:
    """For the model as it is written, on one thread."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def as_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    imports = [helper.make_opsetid("", opset)]
    version = helper.find_min_ir_version_for(imports)
    return helper.make_model(graph, opset_imports=imports, ir_version=version)


def declare(name: str, dtype: "np.dtype[Any]", shape: Sequence[int] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


@lru_cache(maxsize=2000)
def node_session(node: bytes, dtypes: tuple["np.dtype[Any]", ...], opset: int) -> Any:
    parsed = onnx.NodeProto.FromString(node)
    names = filter(None, parsed.input)
    inputs = [declare(name, dtype, None) for name, dtype in zip(names, dtypes, strict=True)]
    outputs = [onnx.ValueInfoProto(name=name) for name in parsed.output]
    graph = helper.make_graph([parsed], "node", inputs, outputs)
    return open_session(as_model(graph, opset).SerializeToString())


@dataclass(eq=False)
class Tensor:
    name: str
    values: Array  # for each sample
    is_constant: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def low(self) -> float:
        return float(self.values.min())

    @property
    def high(self) -> float:
        return float(self.values.max())

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


@dataclass
class Step:
    """A node, and the session that evaluates it alone."""

    node: onnx.NodeProto
    inputs: list[Tensor]
    outputs: list[Tensor]
    session: Any

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        feeds = {f"in{k}": np.asarray(array, order="C") for k, array in enumerate(arrays)}
        return list(self.session.run(None, feeds))


class Graph:
    """g.Conv(x, weights, pads=[1] * 4) adds a node, and gives its result."""

    def __init__(self, random: np.random.Generator, opset: int, is_wild: bool) -> None:
        self.random, self.opset = random, opset
        self.is_wild = is_wild  # whether constants range far and wide
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.steps: list[Step] = []
        self.name_count = 0

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.random.integers(len(choices))]

    def one_of(self, *makers: Callable[[], Tensor]) -> Tensor:
        return self.pick(*makers)()

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def decades(self, low: float, high: float) -> float:
        """A number from 10**low to 10**high, with each decade as likely as another."""
        return float(10 ** self.random.uniform(low, high))

    def noise(self, *shape: int, spread: float = 1) -> Array:
        return np.asarray(spread * self.random.standard_normal(shape), np.float32)

    def name(self, stem: str) -> str:
        self.name_count += 1
        return f"{stem}{self.name_count}"

    def input(self, values: Array) -> Tensor:
        self.inputs.append(Tensor(self.name("x"), values))
        return self.inputs[-1]

    def operand(self, value: Any) -> Tensor:
        """Anything but a tensor is a constant. Reals become float32."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        return Tensor(self.name("c"), np.broadcast_to(array, (SAMPLES, *array.shape)), True)

    def add(self, op: str, operands: Sequence[Any], count: int, **attributes: Any) -> list[Tensor]:
        """A node with `count` results. An operand of None is left out."""
        require(
            onnx.defs.has(op, self.opset) and not onnx.defs.get_schema(op, self.opset).deprecated
        )
        inputs = [self.operand(operand) for operand in operands if operand is not None]

        def named(reads: Sequence[str], writes: Sequence[str]) -> onnx.NodeProto:
            rest = iter(reads)
            names = ["" if operand is None else next(rest) for operand in operands]
            return helper.make_node(op, names, writes, writes[0], **attributes)

        alone = named([f"in{k}" for k in range(len(inputs))], [f"out{k}" for k in range(count)])
        node = named([tensor.name for tensor in inputs], [self.name(op) for _ in range(count)])
        dtypes = tuple(tensor.values.dtype for tensor in inputs)
        try:
            session = node_session(alone.SerializeToString(), dtypes, self.opset)
            step = Step(node, inputs, [], session)
            runs = [step.run([tensor.values[k] for tensor in inputs]) for k in range(SAMPLES)]
        except ONNXRUNTIME_ERRORS as error:
            raise Unfit from error
        for name, values in zip(node.output, zip(*runs, strict=True), strict=True):
            require(values[0].size)
            step.outputs.append(Tensor(name, np.stack(values)))
        self.steps.append(step)
        return step.outputs

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        return lambda *operands, **attributes: self.add(op, operands, 1, **attributes)[0]

    def feeds(self, sample: int) -> dict[str, Array]:
        return {tensor.name: tensor.values[sample, ...] for tensor in self.inputs}

    def model(self) -> onnx.ModelProto:
        def ports(tensors: list[Tensor]) -> list[onnx.ValueInfoProto]:
            return [declare(t.name, t.values.dtype, t.shape) for t in tensors]

        constants = {t.name: t for step in self.steps for t in step.inputs if t.is_constant}
        graph = helper.make_graph(
            [step.node for step in self.steps],
            "random",
            ports(self.inputs),
            ports(self.outputs),
            [numpy_helper.from_array(t.values[0, ...], name) for name, t in constants.items()],
        )
        return as_model(graph, self.opset)

    def __str__(self) -> str:
        def show(tensor: Tensor) -> str:
            if tensor.is_constant and tensor.size <= 4:
                return np.array2string(tensor.values[0, ...], precision=4).replace("\n", "")
            return f"{tensor.name}{list(tensor.shape)} in {tensor.low:.4g}..{tensor.high:.4g}"

        lines = [f"opset {self.opset}", *(f"input {show(tensor)}" for tensor in self.inputs)]
        for step in self.steps:
            reads = [show(t) if t.is_constant else t.name for t in step.inputs]
            reads += [f"{a.name}={helper.get_attribute_value(a)}" for a in step.node.attribute]
            results = ", ".join(map(show, step.outputs))
            lines.append(f"{results} = {step.node.op_type}({', '.join(reads)})")
        return "\n".join([*lines, f"outputs {[tensor.name for tensor in self.outputs]}"])
