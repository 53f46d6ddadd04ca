"""Operators that only move elements, or compute shapes."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import tflite

from ..errors import UnsupportedError
from .reader import Operator, Tensor, vector
from .tensors import TO_PLANAR, Converter, Tensors, axis_in

# Further back than any index. An end of -1 would mean the last element.
BEFORE_THE_START = -(2**62)


def _shape_of(t: Tensors, tensor: Tensor) -> list[int]:
    """A complex tensor is held as its real and imaginary parts, along one more axis."""
    return list(t.shape(tensor)[: -1 if tensor.dtype.kind == "c" else None])


def _define_reshaped(t: Tensors, op: Operator, shape: Sequence[int]) -> None:
    parts = [2] if op.inputs[0].dtype.kind == "c" else []
    t.define(op.outputs[0], t.graph.reshape(t.real(op.inputs[0]), [*shape, *parts]))


def _reshape(t: Tensors, op: Operator) -> None:
    if len(op.inputs) > 1 and len(t.shape(op.inputs[1])) == 1:
        _define_reshaped(t, op, t.integers(op.inputs[1]))
    else:
        _define_reshaped(t, op, vector(op.options("ReshapeOptions"), "NewShape"))


def _squeeze(t: Tensors, op: Operator) -> None:
    shape = _shape_of(t, op.inputs[0])
    listed = [axis % len(shape) for axis in vector(op.options("SqueezeOptions"), "SqueezeDims")]
    dropped = listed or [axis for axis, size in enumerate(shape) if size == 1]
    _define_reshaped(t, op, [size for axis, size in enumerate(shape) if axis not in dropped])


def _expand_dims(t: Tensors, op: Operator) -> None:
    shape, (axis,) = _shape_of(t, op.inputs[0]), t.integers(op.inputs[1])
    shape.insert(axis % (len(shape) + 1), 1)
    _define_reshaped(t, op, shape)


def _transpose(t: Tensors, op: Operator) -> None:
    order = t.integers(op.inputs[1])
    t.define(op.outputs[0], t.transposed(op.inputs[0], [axis % len(order) for axis in order]))


def _concatenate(t: Tensors, op: Operator) -> None:
    options, planar = op.options("ConcatenationOptions"), t.is_planar(*op.inputs)
    parts = [t.real(tensor, planar) for tensor in op.inputs]
    result = t.graph.node("Concat", *parts, axis=axis_in(planar, options.Axis(), parts[0].rank))
    t.define(op.outputs[0], result, planar, options.FusedActivationFunction())


def _pack(t: Tensors, op: Operator) -> None:
    axis = op.options("PackOptions").Axis()
    parts = [t.graph.node("Unsqueeze", t.real(tensor), [axis]) for tensor in op.inputs]
    t.define(op.outputs[0], t.graph.node("Concat", *parts, axis=axis))


def _unpack(t: Tensors, op: Operator) -> None:
    axis, whole = op.options("UnpackOptions").Axis(), t.real(op.inputs[0])
    for index, tensor in enumerate(op.outputs):
        t.define(tensor, t.graph.node("Gather", whole, np.array(index), axis=axis))


def _define_parts(t: Tensors, op: Operator, whole: Tensor, axis: int, sizes: list[int]) -> None:
    planar = t.is_planar(whole)
    data = t.real(whole, planar)
    parts = t.graph.nodes("Split", len(sizes), data, sizes, axis=axis_in(planar, axis, data.rank))
    for tensor, part in zip(op.outputs, parts, strict=True):
        t.define(tensor, part, planar)


def _split(t: Tensors, op: Operator) -> None:
    (axis,), whole, count = t.integers(op.inputs[0]), op.inputs[1], len(op.outputs)
    _define_parts(t, op, whole, axis, [t.shape(whole)[axis] // count] * count)


def _split_by_sizes(t: Tensors, op: Operator) -> None:
    whole, sizes, (axis,) = op.inputs[0], t.integers(op.inputs[1]), t.integers(op.inputs[2])
    rest = t.shape(whole)[axis] - sum(size for size in sizes if size >= 0)
    _define_parts(t, op, whole, axis, [rest if size < 0 else size for size in sizes])


def _define_sliced(t: Tensors, op: Operator, ranges: list[range], shape: list[int]) -> None:
    """`ranges` has one for each axis of the input."""
    planar = t.is_planar(op.inputs[0]) and shape == list(map(len, ranges))
    axes = [axis_in(planar, axis, len(ranges)) for axis in range(len(ranges))]
    starts, steps = [r.start for r in ranges], [r.step for r in ranges]
    ends = [r.stop if r.stop >= 0 else BEFORE_THE_START for r in ranges]
    result = t.graph.node("Slice", t.real(op.inputs[0], planar), starts, ends, axes, steps)
    t.define(op.outputs[0], result if planar else t.graph.reshape(result, shape), planar)


def _slice(t: Tensors, op: Operator) -> None:
    limits = zip(
        t.integers(op.inputs[1]), t.integers(op.inputs[2]), t.shape(op.inputs[0]), strict=True
    )
    ranges = [range(start, whole if size < 0 else start + size) for start, size, whole in limits]
    _define_sliced(t, op, ranges, list(map(len, ranges)))


def _strided_slice(t: Tensors, op: Operator) -> None:
    options, sizes = op.options("StridedSliceOptions"), t.shape(op.inputs[0])
    items = list(zip(*(t.integers(tensor) for tensor in op.inputs[1:4]), strict=True))
    ranges: list[range] = []
    shape: list[int] = []

    def take_whole(count: int) -> None:
        for size in sizes[len(ranges) : len(ranges) + count]:
            ranges.append(range(size))
            shape.append(size)

    for k, (start, end, step) in enumerate(items):
        if options.EllipsisMask() >> k & 1:
            later = sum(not options.NewAxisMask() >> j & 1 for j in range(k + 1, len(items)))
            take_whole(len(sizes) - len(ranges) - later)
        elif options.NewAxisMask() >> k & 1:
            shape.append(1)
        elif options.ShrinkAxisMask() >> k & 1:
            index = 0 if options.BeginMask() >> k & 1 else range(sizes[len(ranges)])[start]
            ranges.append(range(index, index + 1))
        else:
            first = None if options.BeginMask() >> k & 1 else start
            last = None if options.EndMask() >> k & 1 else end + start * options.Offset()
            ranges.append(range(sizes[len(ranges)])[first:last:step])
            shape.append(len(ranges[-1]))
    take_whole(len(sizes))
    _define_sliced(t, op, ranges, shape)


def _reverse(t: Tensors, op: Operator) -> None:
    shape = list(t.shape(op.inputs[0]))
    ranges = [range(size) for size in shape]
    for axis in t.integers(op.inputs[1]):
        ranges[axis] = ranges[axis][::-1]
    _define_sliced(t, op, ranges, shape)


def _pad(t: Tensors, op: Operator, mode: str = "constant") -> None:
    planar, pads = t.is_planar(op.inputs[0]), t.integers(op.inputs[1])
    data = t.real(op.inputs[0], planar)
    axes = TO_PLANAR if planar else range(data.rank)
    pads = [pads[2 * axis + end] for end in (0, 1) for axis in axes]
    fill = t.graph.reshape(t.real(op.inputs[2]), []) if len(op.inputs) > 2 else None
    t.define(op.outputs[0], t.graph.node("Pad", data, pads, fill, mode=mode), planar)


def _mirror_pad(t: Tensors, op: Operator) -> None:
    if op.options("MirrorPadOptions").Mode() == tflite.MirrorPadMode.REFLECT:
        _pad(t, op, "reflect")
        return
    # ONNX has no mirror that repeats the edge.
    data, pads = t.real(op.inputs[0]), t.integers(op.inputs[1])
    for axis, size in enumerate(data.shape):
        widths = pads[2 * axis], pads[2 * axis + 1]
        if max(widths) > size:
            raise ValueError("it pads by more than the size")
        if any(widths):
            data = t.graph.node(
                "Gather", data, np.pad(np.arange(size), widths, "symmetric"), axis=axis
            )
    t.define(op.outputs[0], data)


def _gather(t: Tensors, op: Operator) -> None:
    options, (data, indices) = op.options("GatherOptions"), map(t.real, op.inputs)
    axis, batch = options.Axis() % data.rank, options.BatchDims() % max(indices.rank, 1)
    if math.prod(data.shape[:batch]) != 1:
        raise UnsupportedError("it gathers differently for each member of a batch")
    indices = t.graph.reshape(indices, indices.shape[batch:])
    t.define(op.outputs[0], t.graph.node("Gather", data, indices, axis=axis))


def _gather_nd(t: Tensors, op: Operator) -> None:
    data, indices = map(t.real, op.inputs)
    t.define(op.outputs[0], t.graph.node("GatherND", data, t.graph.cast(indices, np.int64)))


def _embedding(t: Tensors, op: Operator) -> None:
    indices, table = map(t.real, op.inputs)
    t.define(op.outputs[0], t.graph.node("Gather", table, indices))


def _repeat(kind: str, t: Tensors, op: Operator) -> None:
    t.define(op.outputs[0], t.graph.node(kind, t.real(op.inputs[0]), t.integers(op.inputs[1])))


def _fill(t: Tensors, op: Operator) -> None:
    t.define(op.outputs[0], t.graph.node("Expand", t.real(op.inputs[1]), t.integers(op.inputs[0])))


def _blocks(kind: str, t: Tensors, op: Operator) -> None:
    size, image = op.options(f"{kind}Options").BlockSize(), t.real(op.inputs[0], planar=True)
    t.define(op.outputs[0], t.graph.node(kind, image, blocksize=size), planar=True)


def _edges(t: Tensors, tensor: Tensor, sign: int) -> list[int]:
    """ONNX's pads, from pairs for the axes between the batch and the channels."""
    pairs = [sign * amount for amount in t.integers(tensor)]
    return [0, *pairs[::2], 0, 0, *pairs[1::2], 0]


def _space_to_batch(t: Tensors, op: Operator) -> None:
    data = t.graph.node("Pad", t.real(op.inputs[0]), _edges(t, op.inputs[2], 1))
    (batch, *sizes, channels), block = data.shape, t.integers(op.inputs[1])
    counts = [size // side for size, side in zip(sizes, block, strict=True)]
    split = [length for pair in zip(counts, block, strict=True) for length in pair]
    data = t.graph.reshape(data, [batch, *split, channels])
    last = data.rank - 1
    data = t.graph.transpose(data, [*range(2, last, 2), 0, *range(1, last, 2), last])
    t.define(op.outputs[0], t.graph.reshape(data, [-1, *counts, channels]))


def _batch_to_space(t: Tensors, op: Operator) -> None:
    data, block = t.real(op.inputs[0]), t.integers(op.inputs[1])
    (_, *counts, channels), axes = data.shape, len(block)
    data = t.graph.reshape(data, [*block, -1, *counts, channels])
    joined = [axis for k in range(axes) for axis in (axes + 1 + k, k)]
    data = t.graph.transpose(data, [axes, *joined, data.rank - 1])
    sizes = [count * side for count, side in zip(counts, block, strict=True)]
    data = t.graph.reshape(data, [-1, *sizes, channels])
    t.define(op.outputs[0], t.graph.node("Pad", data, _edges(t, op.inputs[2], -1)))


def _shape(t: Tensors, op: Operator) -> None:
    t.define(op.outputs[0], t.graph.constant(np.array(_shape_of(t, op.inputs[0]), np.int64)))


def _range(t: Tensors, op: Operator) -> None:
    t.define(op.outputs[0], t.graph.node("Range", *map(t.real, op.inputs)))


OPERATORS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": partial(_repeat, "Expand"),
    "CONCATENATION": _concatenate,
    "DEPTH_TO_SPACE": partial(_blocks, "DepthToSpace"),
    "EMBEDDING_LOOKUP": _embedding,
    "EXPAND_DIMS": _expand_dims,
    "FILL": _fill,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": _range,
    "RESHAPE": _reshape,
    "REVERSE_V2": _reverse,
    "SHAPE": _shape,
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": partial(_blocks, "SpaceToDepth"),
    "SPLIT": _split,
    "SPLIT_V": _split_by_sizes,
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "TILE": partial(_repeat, "Tile"),
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
}
