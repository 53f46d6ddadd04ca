"""Writes small TFLite files, and runs them on LiteRT's reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


@dataclass
class Tensor:
    index: int


class Model:
    """m.op("ADD", x, array, options=("AddOptions", {...})) gives the result's tensor."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.file = schema.ModelT(version=3, subgraphs=[self.graph], operatorCodes=[])
        self.file.buffers = [schema.BufferT()]
        self.feeds = {}

    def tensor(self, dtype, shape=(), data=None, grid=None, **fields):
        """`grid` is a scale and a zero point, and then an axis if the scale is an array."""
        index = len(self.graph.tensors)
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = schema.TensorT(shape=list(shape), type=kind, name=f"t{index}:0", **fields)
        if data is not None:
            tensor.buffer = len(self.file.buffers)
            self.file.buffers.append(schema.BufferT(data=np.frombuffer(data.tobytes(), np.uint8)))
        if grid:
            scale = np.atleast_1d(grid[0]).astype("f")
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale,
                zeroPoint=np.full(len(scale), grid[1]),
                quantizedDimension=grid[2] if len(grid) > 2 else 0,
            )
        self.graph.tensors.append(tensor)
        return Tensor(index)

    def constant(self, data, grid=None):
        data = np.asarray(data, None if isinstance(data, np.ndarray) else np.int32)
        return self.tensor(data.dtype, data.shape, data, grid)

    def input(self, data, grid=None):
        tensor = self.tensor(data.dtype, data.shape, grid=grid)
        self.graph.inputs.append(tensor.index)
        self.feeds[f"t{tensor.index}:0"] = data
        return tensor

    def op(self, name, *inputs, options=None, dtype="f", grid=None, outputs=None):
        """Results have no shapes in the file: LiteRT and the converter each work them out."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = schema.OperatorCodeT(min(number, 127), customCode=name, builtinCode=number)
        code.version = 2 if name == "BROADCAST_TO" else 1
        op = schema.OperatorT(opcodeIndex=len(self.file.operatorCodes))
        self.file.operatorCodes.append(code)
        wired = [i if i is None or isinstance(i, Tensor) else self.constant(i) for i in inputs]
        op.inputs = [tensor.index if tensor else -1 for tensor in wired]
        results = outputs or [self.tensor(dtype, grid=grid)]
        op.outputs = [tensor.index for tensor in results]
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, options[0])
            op.builtinOptions = getattr(schema, options[0] + "T")(**options[1])
        self.graph.operators.append(op)
        return results if outputs else results[0]

    def save(self, path, *outputs):
        self.graph.outputs = [tensor.index for tensor in outputs]
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


class LiteRT:
    def __init__(self, path, reference=True):
        kernels = OpResolverType.BUILTIN_REF if reference else OpResolverType.BUILTIN
        self.interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
        self.interpreter.allocate_tensors()
        self.inputs = self.interpreter.get_input_details()

    def __call__(self, feeds):
        """The outputs by name, from states of zero."""
        self.interpreter.reset_all_variables()
        for port in self.inputs:
            self.interpreter.set_tensor(port["index"], feeds[port["name"]])
        self.interpreter.invoke()
        ports = self.interpreter.get_output_details()
        return {port["name"]: self.interpreter.get_tensor(port["index"]) for port in ports}
