"""Layers of the operators that few networks have, most of which are rewritten as others."""

import numpy as np

from . import network_layers as ordinary
from .graph import SAMPLES, Graph, Tensor, require
from .wild_layers import any_axis, as_real, integer_input, partner, positive, real_input, within


def inverse_curve(g: Graph, x: Tensor) -> Tensor:
    op, limit = g.pick(
        *(("Asin", 0.9), ("Acos", 0.9), ("Atanh", 0.9), ("Atan", 100), ("Asinh", 100)),
    )
    return g.add(op, [within(g, x, limit)], 1)[0]


def steep_curve(g: Graph, x: Tensor) -> Tensor:
    return g.one_of(
        lambda: g.pick(g.Sinh, g.Cosh)(within(g, x, 5)),
        lambda: g.Tan(within(g, x, 1.2)),
        lambda: g.Acosh(g.Add(positive(g, x), 1.1)),
    )


def bits(g: Graph, x: Tensor) -> Tensor:
    def operand(below: int) -> Tensor:
        return g.input(g.random.integers(0, below, (SAMPLES, *x.shape), np.uint8))

    n = g.one_of(
        lambda: g.pick(g.BitwiseAnd, g.BitwiseOr, g.BitwiseXor)(operand(256), operand(256)),
        lambda: g.BitShift(g.BitwiseNot(operand(256)), operand(8), direction="RIGHT"),
        lambda: g.BitShift(operand(256), operand(8), direction="LEFT"),
    )
    return g.Mul(x, as_real(g, n))


def top(g: Graph, x: Tensor) -> Tensor:
    axis = any_axis(g, x)
    k = [g.between(1, x.shape[axis])]
    return g.add("TopK", [x, k], 2, axis=axis, largest=g.between(0, 1))[0]


def recurrence(g: Graph, x: Tensor) -> Tensor:
    x = g.Transpose(ordinary.tokens(g, x), perm=[1, 0, 2])
    require(x.shape[0] <= 12)
    op, gates = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction, count = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    width = g.between(2, 8)
    weights = g.noise(count, gates * width, x.shape[2], spread=1 / x.peak / x.shape[2] ** 0.5)
    own = g.noise(count, gates * width, width, spread=0.3)
    biases = g.noise(count, 2 * gates * width, spread=0.3)
    return g.add(op, [x, weights, own, biases], 1, hidden_size=width, direction=direction)[0]


def sampling(g: Graph, x: Tensor) -> Tensor:
    require(x.rank == 4)
    grid = g.input(g.random.uniform(-1.2, 1.2, (SAMPLES, x.shape[0], 4, 5, 2)).astype(np.float32))
    corners = g.random.uniform(0, 0.5, (SAMPLES, 3, 4)) + np.array([0, 0, 0.5, 0.5])
    if g.chance(0.5):
        return g.GridSample(x, grid, padding_mode=g.pick("zeros", "border", "reflection"))
    regions = g.input((corners * min(x.shape[2:])).astype(np.float32))
    sizes = {"output_height": 2, "output_width": 3, "sampling_ratio": g.pick(0, 2)}
    return g.RoiAlign(x, regions, [0, 0, 0], **sizes)


def volume(g: Graph, x: Tensor) -> Tensor:
    require(x.rank == 4)
    x = g.Unsqueeze(x, [1])
    window = {"strides": [g.between(1, 2) for _ in range(3)], "pads": [1, 0, 1, 1, 1, 0]}
    return g.Squeeze(
        g.one_of(
            lambda: g.pick(g.Conv, g.ConvTranspose)(x, g.noise(1, 1, 3, 2, 2), **window),
            lambda: g.pick(g.MaxPool, g.AveragePool)(x, kernel_shape=[3, 2, 2], **window),
        ),
        [1],
    )


def norm(g: Graph, x: Tensor) -> Tensor:
    return g.one_of(
        lambda: g.LpNormalization(x, axis=any_axis(g, x), p=g.between(1, 2)),
        lambda: g.LpPool(x, kernel_shape=[2] * (x.rank - 2) or [2]),
        lambda: g.InstanceNormalization(x, *(real_input(g, x.shape[1]) for _ in range(2))),
    )


def scatter(g: Graph, x: Tensor) -> Tensor:
    axis = any_axis(g, x)
    indices = integer_input(g, x.shape[axis], *x.shape)
    reduction = g.pick("add", "max", "min")
    return g.ScatterElements(x, indices, partner(g, x), axis=axis, reduction=reduction)


def spectrum(g: Graph, x: Tensor) -> Tensor:
    signal = g.Reshape(x, [1, -1, 1])
    return g.one_of(
        lambda: g.STFT(signal, 3, np.hanning(8), 8),
        lambda: g.DFT(signal, g.between(4, 40), onesided=g.between(0, 1)),
    )


LAYERS = [inverse_curve, steep_curve, bits, top, recurrence, sampling, volume, norm, scatter]
LAYERS += [inverse_curve, bits, spectrum]
