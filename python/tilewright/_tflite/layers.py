"""Operators that combine many elements: convolutions, products, pools, norms and reductions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tflite

from ..errors import UnsupportedError
from .graph import Value
from .reader import Operator, Quantization, Tensor
from .tensors import TO_PLANAR, Converter, Tensors, axis_in

CHANNELS_TO_FRONT = (3, 0, 1, 2)
L2_NORMALIZATION_FLOOR = 1e-6  # LiteRT's


def scaled_bias(t: Tensors, bias: Tensor | None, data: Tensor, weights: Tensor) -> Value | None:
    """An integer bias is added to the integer sums, whatever scale the file gives it."""
    if bias is None or bias.dtype.kind == "f":
        return t.real(bias) if bias else None
    if not data.quantization or not weights.quantization:
        raise UnsupportedError("it has an integer bias, but no scales")
    scale = np.asarray(data.quantization.scale * weights.quantization.scale)
    return t.dequantize(t.stored(bias), Quantization(scale, np.zeros(scale.shape, bias.dtype)))


def _pads(options: Any, sizes: Sequence[int], spans: Sequence[int]) -> list[int]:
    """ONNX's pads for windows of those spans. SAME puts an odd one at the end."""
    if options.Padding() == tflite.Padding.VALID:
        return [0, 0, 0, 0]
    totals = [
        max((math.ceil(size / stride) - 1) * stride + span - size, 0)
        for size, span, stride in zip(sizes, spans, _strides(options), strict=True)
    ]
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _strides(options: Any) -> list[int]:
    return [options.StrideH(), options.StrideW()]


def _convolution(kind: str, order: Sequence[int], t: Tensors, op: Operator) -> None:
    options = op.options(kind)
    image, weights = t.real(op.inputs[0], planar=True), t.transposed(op.inputs[1], order)
    dilations = [options.DilationHFactor(), options.DilationWFactor()]
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(weights.shape[2:], dilations, strict=True)]
    result = t.graph.node(
        "Conv",
        image,
        weights,
        scaled_bias(t, op.optional_inputs.get(2), *op.inputs[:2]),
        strides=_strides(options),
        dilations=dilations,
        pads=_pads(options, image.shape[2:], spans),
        group=image.shape[1] // weights.shape[1],
    )
    t.define(op.outputs[0], result, True, options.FusedActivationFunction())


def _transposed_convolution(t: Tensors, op: Operator) -> None:
    options = op.options("TransposeConvOptions")
    shape, filters, data = op.inputs[:3]
    image, weights = t.real(data, planar=True), t.transposed(filters, CHANNELS_TO_FRONT)
    sizes, taps, strides = t.integers(shape)[1:3], weights.shape[2:], _strides(options)
    starts = _pads(options, sizes, taps)[:2]
    # How far the whole result runs past the size that is asked for. It may fall short.
    excess = [
        (image.shape[2 + k] - 1) * strides[k] + taps[k] - starts[k] - sizes[k] for k in (0, 1)
    ]
    result = t.graph.node(
        "ConvTranspose",
        image,
        weights,
        scaled_bias(t, op.optional_inputs.get(3), data, filters),
        strides=strides,
        pads=starts + [max(amount, 0) for amount in excess],
        output_padding=[max(-amount, 0) for amount in excess],
    )
    t.define(op.outputs[0], result, True, options.FusedActivationFunction())


def _fully_connected(t: Tensors, op: Operator) -> None:
    options = op.options("FullyConnectedOptions")
    if options.WeightsFormat() != tflite.FullyConnectedOptionsWeightsFormat.DEFAULT:
        raise UnsupportedError("its weights are shuffled")
    data, weights = t.real(op.inputs[0]), t.real(op.inputs[1])
    width, depth = weights.shape
    rows = t.graph.reshape(data, [math.prod(data.shape) // depth, depth])
    if rows is not data:
        rows = t.rounded(rows, op.inputs[0].quantization)
    bias = scaled_bias(t, op.optional_inputs.get(2), *op.inputs[:2])
    result = t.graph.node("Gemm", rows, weights, bias, transB=1)
    result = t.activate(result, options.FusedActivationFunction())
    if options.KeepNumDims():
        result = t.graph.reshape(result, [*data.shape[:-1], width])
    t.define(op.outputs[0], result)


def _batch_matmul(t: Tensors, op: Operator) -> None:
    def operand(tensor: Tensor, is_transposed: bool) -> Value:
        *batch, rows, columns = range(len(t.shape(tensor)))
        return t.transposed(tensor, [*batch, columns, rows]) if is_transposed else t.real(tensor)

    options = op.options("BatchMatMulOptions")
    left, right = operand(op.inputs[0], options.AdjX()), operand(op.inputs[1], options.AdjY())
    t.define(op.outputs[0], t.graph.node("MatMul", left, right))


def _pool(kind: str, t: Tensors, op: Operator, of_squares: bool = False) -> None:
    options, image = op.options("Pool2DOptions"), t.real(op.inputs[0], planar=True)
    window = [options.FilterHeight(), options.FilterWidth()]
    pads = _pads(options, image.shape[2:], window)
    if of_squares:
        image = t.graph.node("Mul", image, image)
    result = t.graph.node(kind, image, kernel_shape=window, strides=_strides(options), pads=pads)
    if of_squares:
        result = t.graph.node("Sqrt", result)
    t.define(op.outputs[0], result, True, options.FusedActivationFunction())


def _resize(mode: str, kind: str, t: Tensors, op: Operator) -> None:
    options, image = op.options(kind), t.real(op.inputs[0], planar=True)
    if options.AlignCorners() and options.HalfPixelCenters():
        raise UnsupportedError("it has both aligned corners and half-pixel centres")
    coordinates, rounding = "asymmetric", "floor"
    if options.AlignCorners() or options.HalfPixelCenters():
        coordinates = "align_corners" if options.AlignCorners() else "half_pixel"
        rounding = "round_prefer_ceil"
    sizes = [*image.shape[:2], *t.integers(op.inputs[1])]
    rules = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    t.define(op.outputs[0], t.graph.node("Resize", image, None, None, sizes, **rules), planar=True)


def _softmax(t: Tensors, op: Operator) -> None:
    scores, beta = t.real(op.inputs[0]), op.options("SoftmaxOptions").Beta()
    if beta != 1:
        scores = t.graph.node("Mul", scores, beta)
    t.define(op.outputs[0], t.graph.node("Softmax", scores))


def _log_softmax(t: Tensors, op: Operator) -> None:
    t.define(op.outputs[0], t.graph.node("LogSoftmax", t.real(op.inputs[0])))


def _l2_normalization(t: Tensors, op: Operator) -> None:
    data = t.real(op.inputs[0])
    length = t.graph.node("Max", t.graph.node("ReduceL2", data, [-1]), L2_NORMALIZATION_FLOOR)
    t.define(op.outputs[0], t.graph.node("Div", data, length))


def _local_response_normalization(t: Tensors, op: Operator) -> None:
    options = op.options("LocalResponseNormalizationOptions")
    size = 2 * options.Radius() + 1
    terms = {"alpha": options.Alpha() * size, "beta": options.Beta(), "bias": options.Bias()}
    result = t.graph.node("LRN", t.real(op.inputs[0], planar=True), size=size, **terms)
    t.define(op.outputs[0], result, planar=True)


def _reduce(kind: str, t: Tensors, op: Operator) -> None:
    shape, keeps_axes = t.shape(op.inputs[0]), op.options("ReducerOptions").KeepDims()
    axes = {axis_in(False, axis, len(shape)) for axis in t.integers(op.inputs[1])}
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    planar = t.is_planar(op.inputs[0])
    planar = planar and (keeps_axes or kept == [axis for axis in TO_PLANAR if axis in kept])
    data = t.real(op.inputs[0], planar)
    if data.dtype == bool:
        data = t.graph.cast(data, np.int32)
    if axes:
        places = sorted(axis_in(planar, axis, len(shape)) for axis in axes)
        data = t.graph.node(kind, data, places, keepdims=int(keeps_axes))
    t.define(op.outputs[0], data, planar and keeps_axes)


def _arg_extreme(kind: str, t: Tensors, op: Operator) -> None:
    (axis,), data = t.integers(op.inputs[1]), t.real(op.inputs[0])
    t.define(op.outputs[0], t.graph.node(kind, data, axis=axis, keepdims=0))


def _top_k(t: Tensors, op: Operator) -> None:
    results = t.graph.nodes("TopK", 2, t.real(op.inputs[0]), t.integers(op.inputs[1]))
    for tensor, result in zip(op.outputs, results, strict=True):
        t.define(tensor, result)


def _cumulative_sum(t: Tensors, op: Operator) -> None:
    options, (axis,) = op.options("CumsumOptions"), t.integers(op.inputs[1])
    order = {"exclusive": int(options.Exclusive()), "reverse": int(options.Reverse())}
    t.define(op.outputs[0], t.graph.node("CumSum", t.real(op.inputs[0]), np.array(axis), **order))


OPERATORS: dict[str, Converter] = {
    "ARG_MAX": partial(_arg_extreme, "ArgMax"),
    "ARG_MIN": partial(_arg_extreme, "ArgMin"),
    "AVERAGE_POOL_2D": partial(_pool, "AveragePool"),
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": partial(_convolution, "Conv2DOptions", TO_PLANAR),
    "CUMSUM": _cumulative_sum,
    "DEPTHWISE_CONV_2D": partial(_convolution, "DepthwiseConv2DOptions", CHANNELS_TO_FRONT),
    "FULLY_CONNECTED": _fully_connected,
    "L2_NORMALIZATION": _l2_normalization,
    "L2_POOL_2D": partial(_pool, "AveragePool", of_squares=True),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_normalization,
    "LOG_SOFTMAX": _log_softmax,
    "MAX_POOL_2D": partial(_pool, "MaxPool"),
    "MEAN": partial(_reduce, "ReduceMean"),
    "REDUCE_ALL": partial(_reduce, "ReduceMin"),
    "REDUCE_ANY": partial(_reduce, "ReduceMax"),
    "REDUCE_MAX": partial(_reduce, "ReduceMax"),
    "REDUCE_MIN": partial(_reduce, "ReduceMin"),
    "REDUCE_PROD": partial(_reduce, "ReduceProd"),
    "RESIZE_BILINEAR": partial(_resize, "linear", "ResizeBilinearOptions"),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, "nearest", "ResizeNearestNeighborOptions"),
    "SOFTMAX": _softmax,
    "SUM": partial(_reduce, "ReduceSum"),
    "TOPK_V2": _top_k,
    "TRANSPOSE_CONV": _transposed_convolution,
}
