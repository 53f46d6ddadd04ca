"""From a TFLite file to ONNX. docs/tflite.md is the manual.

`reader` opens the file, `graph` builds ONNX nodes, and `tensors` joins the two. `layers`,
`elementwise`, `moves` and `audio` each have a table of functions, one for each operator.
"""

import struct

import onnx

from .._native import StrPath
from ..errors import InputError, UnsupportedError
from . import audio, elementwise, layers, moves
from .reader import Operator, Subgraph, read
from .tensors import Tensors

CONVERTERS = layers.OPERATORS | elementwise.OPERATORS | moves.OPERATORS | audio.OPERATORS
_TAKE_COMPLEX = {"COMPLEX_ABS", "IMAG", "REAL", "EXPAND_DIMS", "RESHAPE", "SHAPE", "SQUEEZE"}

# A flatbuffer is read in place, so damage shows only when a wrong offset or size is used.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    struct.error,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
)


def _convert_operator(tensors: Tensors, op: Operator) -> None:
    tensors.graph.scope = op.label
    try:
        if op.name not in _TAKE_COMPLEX and any(t.dtype.kind == "c" for t in op.inputs):
            raise UnsupportedError("its input is complex")
        CONVERTERS.get(op.name, Tensors.keep_unknown)(tensors, op)
    except UnsupportedError as error:
        raise UnsupportedError(f"{op.name} '{op.label}': {error}") from error
    except (InputError, *_DAMAGE) as error:
        raise InputError(f"{op.name} '{op.label}' is damaged or invalid: {error}") from error


def _convert(source: Subgraph, keep_unknown: bool) -> onnx.ModelProto:
    unknown = sorted({op.name for op in source.operators} - CONVERTERS.keys())
    if unknown and not keep_unknown:
        raise UnsupportedError(
            f"these operators are not converted: {', '.join(unknown)}. `tilewright inspect` on "
            "this file shows where they are, and `tilewright extract` cuts around them"
        )
    tensors = Tensors(source)
    for op in source.operators:
        _convert_operator(tensors, op)
    return tensors.finish()


def to_onnx(path: StrPath, keep_unknown: bool = False) -> onnx.ModelProto:
    """With `keep_unknown`, other operators become nodes of the domain "tflite", to cut around."""
    try:
        return _convert(read(path), keep_unknown)
    except (InputError, UnsupportedError):
        raise
    except _DAMAGE as error:
        raise InputError(f"the TFLite file is damaged or truncated: {error}") from error
