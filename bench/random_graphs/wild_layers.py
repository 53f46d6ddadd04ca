"""Layers that between them use every operator of the device, with numbers of any size."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from . import network_layers as ordinary
from .graph import SAMPLES, Array, Graph, Tensor, require

MASK_VALUES = (1e4, 1e8, 1e9, float(np.finfo(np.float32).max), np.inf)
COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def real_input(g: Graph, *shape: int) -> Tensor:
    """Its spread is from 1e-4 to 1e5, and it may have an offset, or columns that differ."""
    full = (SAMPLES, *shape)
    values = g.pick(g.noise(*full), g.random.uniform(-1, 1, full), g.random.uniform(0, 1, full))
    spread = g.decades(-4, 5) if g.chance(0.6) else 1
    if g.chance(0.1):
        values = values * 10 ** g.random.uniform(-3, 0, shape[-1])
    offset = g.pick(-1, 1) * min(spread * g.decades(0, 2.5), 1e5) if g.chance(0.25) else 0
    return g.input((values * spread + offset).astype(np.float32))


def integer_input(g: Graph, below: int, *shape: int) -> Tensor:
    return g.input(g.random.integers(0, below, (SAMPLES, *shape), g.pick(np.int64, np.int32)))


def as_real(g: Graph, x: Tensor) -> Tensor:
    return g.Cast(x, to=TensorProto.FLOAT)


def any_axis(g: Graph, x: Tensor) -> int:
    return g.between(1, x.rank - 1)


def constant_like(g: Graph, x: Tensor, size: float) -> Array:
    """One number, one for each column, or one for each channel."""
    shape = g.pick((), (), x.shape[-1:], (x.shape[1], *[1] * (x.rank - 2)))
    return np.asarray(g.pick(-1, 1, 1) * size * g.random.uniform(0.3, 1, shape), np.float32)


def typical(g: Graph, x: Tensor) -> float:
    """A threshold with some of the values on either side."""
    return float(np.quantile(x.values, g.random.uniform(0.2, 0.8))) + (x.high - x.low) / 997


def within(g: Graph, x: Tensor, limit: float) -> Tensor:
    return x if x.peak <= limit else g.Mul(x, limit / x.peak * g.random.uniform(0.1, 1))


def positive(g: Graph, x: Tensor) -> Tensor:
    if x.low > 0:
        return x
    if g.chance(0.4):
        return g.Add(x, x.peak * (1 + g.decades(-1, 3)))
    size = g.pick(g.Abs, g.Relu, lambda t: g.Mul(t, t))(x)
    return g.Add(size, size.peak * g.decades(-3, 1))


def partner(g: Graph, x: Tensor) -> Tensor:
    """Another tensor of its shape: an earlier one, a function of it, or a new input."""
    earlier = [t for t in g.outputs if t.shape == x.shape and t is not x]
    if earlier and g.chance(0.6):
        return g.pick(*earlier)
    return curve(g, x) if g.chance(0.4) else real_input(g, *x.shape)


def affine(g: Graph, x: Tensor) -> Tensor:
    op = g.pick("Add", "Sub", "Mul", "Div")
    size = g.decades(-4, 4) if op in ("Mul", "Div") else x.peak * g.decades(-2, 3)
    operands = [x, constant_like(g, x, size)]
    return g.add(op, operands[::-1] if op != "Div" and g.chance(0.3) else operands, 1)[0]


def curve(g: Graph, x: Tensor) -> Tensor:
    if g.opset == 24 and g.chance(0.5):  # onnxruntime has it at no other
        return g.Swish(x, alpha=g.pick(1.0, 1.702))
    op = g.pick(
        *("Abs", "Celu", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish"),
        *("Neg", "Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "Identity"),
    )
    return g.add(op, [x], 1)[0]


def bounded_curve(g: Graph, x: Tensor) -> Tensor:
    op, limit = g.pick(("Exp", 10), ("Exp", 3), ("Sin", 1000), ("Cos", 30))
    return g.add(op, [within(g, x, limit)], 1)[0]


def positive_curve(g: Graph, x: Tensor) -> Tensor:
    return g.pick(g.Log, g.Sqrt, g.Reciprocal)(positive(g, x))


def power(g: Graph, x: Tensor) -> Tensor:
    return g.one_of(
        lambda: g.Pow(x, g.pick(2.0, 3.0, 4.0)),
        lambda: g.Pow(x, g.random.integers(1, 4, x.shape[-1]).astype(float)),
        lambda: g.Pow(positive(g, x), g.pick(-1.0, -0.5, 0.3, 0.5, 1.5)),
        lambda: g.Pow(g.pick(0.5, 2.0, 10.0), within(g, x, 4)),
        lambda: g.Pow(positive(g, x), within(g, partner(g, x), 2)),
    )


def clamp(g: Graph, x: Tensor) -> Tensor:
    low, high = sorted([typical(g, x), typical(g, x)])
    return g.one_of(
        lambda: g.Clip(x, low, high),
        lambda: g.Clip(x, 0.0, 6.0),
        lambda: g.Max(x, low),
        lambda: g.Min(x, high),
        lambda: g.ThresholdedRelu(x, alpha=low),
        lambda: g.PRelu(x, constant_like(g, x, 0.5)),
    )


def staircase(g: Graph, x: Tensor) -> Tensor:
    x = g.Mul(x, g.decades(0.7, 3) / x.peak)
    return g.pick(
        *(g.Floor, g.Ceil, g.Round, g.Sign),
        lambda t: g.CastLike(g.Cast(t, to=TensorProto.INT32), t),
    )(x)


def rounding(g: Graph, x: Tensor) -> Tensor:
    zero = np.array(*g.pick((0, "int8"), (128, "uint8"), (0, "int16")))
    step = x.peak / (32767 if zero.itemsize == 2 else 127) * g.pick(1, 1, 0.5)
    return g.DequantizeLinear(g.QuantizeLinear(x, step, zero), step, zero)


def pair(g: Graph, x: Tensor) -> Tensor:
    op, y = g.pick("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean"), partner(g, x)
    if op in ("Sum", "Mean"):
        return g.add(op, [x, y, partner(g, x)], 1)[0]
    return g.add(op, [x, positive(g, y) if op == "Div" else y], 1)[0]


def condition(g: Graph, x: Tensor) -> Tensor:
    return g.add(g.pick(*COMPARISONS), [x, typical(g, x)], 1)[0]


def selection(g: Graph, x: Tensor) -> Tensor:
    chosen = condition(g, x)
    if g.chance(0.5):
        other = g.pick(lambda t: condition(g, partner(g, t)), g.IsNaN, g.IsInf)(x)
        chosen = g.pick(g.And, g.Or, g.Xor)(chosen, g.Not(other) if g.chance(0.5) else other)
    if g.chance(0.3):
        return g.Mul(x, as_real(g, chosen))
    return g.Where(chosen, x, partner(g, x) if g.chance(0.6) else constant_like(g, x, x.peak))


def reduce(g: Graph, op: str, x: Tensor, axes: list[int]) -> Tensor:
    if g.opset >= 18 or op == "ReduceSum":
        return g.add(op, [x, axes], 1)[0]
    return g.add(op, [x], 1, axes=axes)[0]


def reduction(g: Graph, x: Tensor) -> Tensor:
    kind = g.pick("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare")
    axes = sorted({any_axis(g, x), any_axis(g, x)})
    y = reduce(g, f"Reduce{kind}", positive(g, x) if kind == "LogSum" else x, axes)
    return y if y.size >= 8 else g.Sub(x, y)


def row_product(g: Graph, x: Tensor) -> Tensor:
    return reduce(g, "ReduceProd", g.Add(within(g, x, 0.5), g.pick(-1.0, 1.0)), [any_axis(g, x)])


def global_pool(g: Graph, x: Tensor) -> Tensor:
    return g.pick(g.Add, g.Mul)(x, g.pick(g.GlobalAveragePool, g.GlobalMaxPool)(x))


def normalization(g: Graph, x: Tensor) -> Tensor:
    def gains(count: int) -> Array:
        return g.random.uniform(0.5, 2, count)

    def by_instance() -> Tensor:
        # One large value has no spread, and what onnxruntime then gives is its own rounding error.
        require(x.size > x.shape[0] * channels)
        return g.InstanceNormalization(x, *by_channel)

    channels, width = x.shape[1], x.shape[-1]
    by_channel = gains(channels), g.noise(channels)
    statistics = g.noise(channels, spread=x.peak), gains(channels) * x.peak**2
    return g.one_of(
        lambda: g.Softmax(x, axis=any_axis(g, x)),
        lambda: g.LogSoftmax(x, axis=any_axis(g, x)),
        lambda: g.LayerNormalization(x, gains(width), g.noise(width)),
        lambda: g.RMSNormalization(x, gains(width)),
        by_instance,
        lambda: g.GroupNormalization(x, *by_channel, num_groups=2 - channels % 2),
        lambda: g.BatchNormalization(x, *by_channel, *statistics),
        lambda: g.LRN(x, size=3),
        lambda: g.Div(x, g.Max(reduce(g, "ReduceL2", x, [-1]), 1e-12)),
    )


def movement(g: Graph, x: Tensor) -> Tensor:
    axis = any_axis(g, x)
    return g.one_of(
        lambda: g.Transpose(x, perm=[0, *(1 + g.random.permutation(x.rank - 1)).tolist()]),
        lambda: g.Reshape(x, [x.shape[0], -1, x.shape[-1]]),
        lambda: g.Squeeze(g.Dropout(g.Unsqueeze(x, [axis])), [axis]),
        lambda: g.Expand(x, [2, *x.shape[1:]]),
        lambda: g.Tile(x, [1 + (k == axis) for k in range(x.rank)]),
        lambda: g.Concat(x, partner(g, x), axis=axis),
        lambda: g.pick(*g.add("Split", [x, [1, x.shape[axis] - 1]], 2, axis=axis)),
        lambda: g.Trilu(x, upper=g.between(0, 1)),
    )


def pixel_shuffle(g: Graph, x: Tensor) -> Tensor:
    require(x.rank == 4)
    if x.shape[1] % 4 == 0:
        return g.DepthToSpace(x, blocksize=2, mode=g.pick("DCR", "CRD"))
    return g.SpaceToDepth(x, blocksize=2)


def padding(g: Graph, x: Tensor) -> Tensor:
    pads = [g.between(0, 2) * (k % x.rank == x.rank - 1) for k in range(2 * x.rank)]
    if g.chance(0.3):
        return g.Pad(x, pads, mode=g.pick("reflect", "edge"))
    return g.Pad(x, pads, g.pick(0.0, -1.0, x.peak * g.decades(-1, 2)))


def resizing(g: Graph, x: Tensor) -> Tensor:
    require(x.rank == 4)
    scales = [1.0, 1.0, *(g.pick(1 / 3, 0.5, 0.7, 1.5, 2.0, 3.0) for _ in range(2))]
    return g.Resize(
        *(x, None, scales),
        mode=g.pick("nearest", "nearest", "linear", "cubic"),
        coordinate_transformation_mode=g.pick("half_pixel", "asymmetric", "align_corners"),
        nearest_mode=g.pick("round_prefer_floor", "floor"),
    )


def indexing(g: Graph, x: Tensor) -> Tensor:
    axis = any_axis(g, x)
    size = x.shape[axis]
    one_along = [1 if k == axis else extent for k, extent in enumerate(x.shape)]
    return g.one_of(
        lambda: g.Gather(x, g.random.integers(-size, size, 5), axis=axis),
        lambda: g.Gather(x, integer_input(g, size, 6), axis=axis),
        lambda: g.GatherElements(x, integer_input(g, size, *x.shape), axis=axis),
        lambda: g.GatherElements(x, g.pick(g.ArgMax, g.ArgMin)(x, axis=axis), axis=axis),
        lambda: g.GatherND(x, g.random.integers(0, x.shape[:1], (2, 1))),
        lambda: g.ScatterElements(
            x, g.random.integers(0, size, one_along), real_input(g, *one_along), axis=axis
        ),
        lambda: g.ScatterND(x, [[0, x.shape[1] - 1]], real_input(g, 1, *x.shape[2:])),
    )


def integers(g: Graph, x: Tensor) -> Tensor:
    """Arithmetic on an integer input, which then meets the reals."""
    n = integer_input(g, g.pick(2, 10, 256, 2048, 30_000), *g.pick(x.shape, x.shape[-1:]))
    number = n.values.dtype.type
    steps: list[Callable[[Tensor], Tensor]] = [
        lambda t: g.pick(g.Add, g.Sub, g.Mul, g.Div)(t, number(g.between(2, 100))),
        lambda t: g.Mod(t, number(g.between(2, 100))),
        lambda t: g.CumSum(t, -1),
        lambda t: g.Mul(t, t) if t.peak < 2**13 else g.Neg(t),
        lambda t: g.Where(g.Equal(t, number(1)), number(7), t),
    ]
    for _ in range(g.between(0, 2)):
        n = g.pick(*steps)(n)
    require(n.peak > 0)
    reals = as_real(g, n)
    return g.pick(g.Add, g.Mul)(x, g.Mul(reals, 1 / n.peak) if g.chance(0.5) else reals)


def embedding(g: Graph, x: Tensor) -> Tensor:
    table = g.noise(g.between(5, 300), x.shape[-1], spread=x.peak * g.decades(-2, 1))
    rows = g.Gather(table, integer_input(g, len(table), *x.shape[:-1]))
    return g.Add(x, g.Mul(rows, g.decades(0, 2)) if g.chance(0.5) else rows)


def masked(g: Graph, x: Tensor, sign: int) -> Tensor:
    """Some of the last axis, but never its first element, becomes huge, in a usual way."""
    value = sign * g.pick(*(v for v in MASK_VALUES if v > 100 * x.peak))
    keep = g.random.random((SAMPLES, *g.pick(x.shape[-1:], x.shape[-2:]))) < 0.7
    keep[..., 0] = True
    additive = np.where(keep, 0, value).astype(np.float32)
    ways = [
        lambda: g.Add(x, additive[0]),
        lambda: g.Add(x, g.input(additive)),
        lambda: g.Where(keep[0], x, value),
        lambda: g.Where(g.input(keep), x, value),
        lambda: g.Add(x, g.Where(g.Equal(g.input(keep.astype(np.int64)), 0), value, 0.0)),
    ]
    if np.isfinite(value):
        ways.append(lambda: g.Add(x, g.Mul(g.Sub(1.0, as_real(g, g.input(keep * 1))), value)))
    return g.one_of(*ways)


def masking(g: Graph, x: Tensor) -> Tensor:
    return g.one_of(
        lambda: g.Softmax(masked(g, x, -1)),
        lambda: g.Softmax(g.Mul(masked(g, x, -1), 0.25)),
        lambda: g.pick(g.Relu, g.Sigmoid, g.Tanh)(masked(g, x, -1)),
        lambda: g.Exp(masked(g, within(g, x, 5), -1)),
        lambda: reduce(g, g.pick("ReduceMax", "ReduceLogSumExp"), masked(g, x, -1), [-1]),
        lambda: reduce(g, "ReduceMin", masked(g, x, 1), [-1]),
    )


def masked_attention(g: Graph, x: Tensor) -> Tensor:
    x = ordinary.tokens(g, x)
    q, k, v = (ordinary.linear(g, x, 8) for _ in range(3))
    if g.opset >= 23 and g.chance(0.5):
        return g.Attention(q, k, v, q_num_heads=2, kv_num_heads=2, is_causal=g.between(0, 1))
    scores = within(g, g.Einsum(q, k, equation="bqd,bkd->bqk"), 20)
    return g.MatMul(g.Softmax(masked(g, scores, -1)), v)


def product(g: Graph, x: Tensor) -> Tensor:
    return g.MatMul(x, ordinary.transposition(g, partner(g, x)))


def long_sum(g: Graph, x: Tensor) -> Tensor:
    """Of up to 70,000 terms with one sign."""
    require(g.chance(0.3))
    row = g.Tile(g.Reshape(g.Abs(x), [1, -1]), [1, -(-g.between(20_000, 70_000) // x.size)])
    if g.chance(0.5):
        return reduce(g, g.pick("ReduceSum", "ReduceMean", "ReduceSumSquare"), row, [1])
    return g.MatMul(row, g.random.uniform(0.9, 1, (row.size, 2)))


LAYERS = [
    *[affine, curve, pair, normalization, movement, ordinary.linear, ordinary.convolution] * 3,
    *[positive_curve, reduction, masking, indexing] * 2,
    *(bounded_curve, power, clamp, staircase, rounding, selection, global_pool, padding, resizing),
    *(integers, embedding, masked_attention, product, long_sum, pixel_shuffle, row_product),
    *(ordinary.dense, ordinary.transposed_convolution, ordinary.residual, ordinary.gate),
    *(ordinary.pool, ordinary.concatenation, ordinary.slicing),
]
