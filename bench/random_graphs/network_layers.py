"""The layers of ordinary networks. Each takes a real tensor and gives the next."""

from typing import Any

import numpy as np

from .graph import Array, Graph, Tensor, require


def weights(g: Graph, *shape: int, depth: int) -> Array:
    """For sums of `depth` products. Wild ones may have any size, and channels that differ."""
    array = g.noise(*shape, spread=depth**-0.5)
    if g.is_wild and g.chance(0.3):
        array *= g.decades(-3, 3)
    if g.is_wild and g.chance(0.1):
        axis = g.between(0, len(shape) - 1)
        along = [size if k == axis else 1 for k, size in enumerate(shape)]
        array *= 10 ** g.random.uniform(-2, 1, along)
    return np.abs(array) if g.is_wild and g.chance(0.1) else array


def bias(g: Graph, count: int) -> Array:
    return g.noise(count, spread=g.decades(-3, 3) if g.is_wild and g.chance(0.2) else 0.3)


def window(g: Graph, x: Tensor, most_dilation: int) -> dict[str, Any]:
    """The attributes of a window that fits."""
    require(x.rank in (3, 4))
    axes = []
    for size in x.shape[2:]:
        kernel, stride, dilation = (
            g.pick(1, 2, 3, 3, 5),
            g.pick(1, 1, 2),
            g.between(1, most_dilation),
        )
        if (kernel - 1) * dilation >= size:
            kernel = 1
        axes.append((kernel, stride, dilation, *(g.between(0, kernel // 2) for _ in range(2))))
    kernels, strides, dilations, before, after = zip(*axes, strict=True)
    attributes = {"kernel_shape": kernels, "strides": strides, "pads": before + after}
    return attributes | ({"dilations": dilations} if most_dilation > 1 else {})


def activation(g: Graph, x: Tensor) -> Tensor:
    op = g.pick("Relu", "Relu", "LeakyRelu", "HardSwish", "Tanh", "Sigmoid")
    y: Tensor = getattr(g, op)(x)
    return g.Mul(x, y) if op == "Sigmoid" else y


def convolution(g: Graph, x: Tensor) -> Tensor:
    attributes, channels = window(g, x, 2), x.shape[1]
    groups = g.pick(1, 1, 1, channels, 2 - channels % 2)
    maps = groups * g.between(1, max(1, (12 if g.is_wild else 48) // groups))
    taps = (channels // groups, *attributes["kernel_shape"])
    kernel = weights(g, maps, *taps, depth=int(np.prod(taps)))
    y = g.Conv(x, kernel, bias(g, maps), group=groups, **attributes)
    return activation(g, y) if g.chance(0.5) else y


def transposed_convolution(g: Graph, x: Tensor) -> Tensor:
    require(x.rank == 4)
    size, stride, maps = g.between(1, 4), g.between(1, 3), g.between(1, 6)
    kernel = weights(g, x.shape[1], maps, size, size, depth=x.shape[1] * size)
    padding = g.pick("NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER")
    return g.ConvTranspose(x, kernel, bias(g, maps), strides=[stride] * 2, auto_pad=padding)


def pointwise(g: Graph, x: Tensor, maps: int) -> Tensor:
    require(x.rank in (3, 4))
    return g.Conv(x, weights(g, maps, x.shape[1], *[1] * (x.rank - 2), depth=x.shape[1]))


def residual(g: Graph, x: Tensor) -> Tensor:
    inner = activation(g, pointwise(g, x, g.between(4, 24)))
    return g.Add(x, pointwise(g, inner, x.shape[1]))


def gate(g: Graph, x: Tensor) -> Tensor:
    return g.Mul(x, g.Sigmoid(pointwise(g, g.GlobalAveragePool(x), x.shape[1])))


def pool(g: Graph, x: Tensor) -> Tensor:
    attributes = window(g, x, 1) | {"ceil_mode": int(g.chance(0.3))}
    if g.chance(0.5):
        return g.MaxPool(x, **attributes)
    return g.AveragePool(x, count_include_pad=g.between(0, 1), **attributes)


def concatenation(g: Graph, x: Tensor) -> Tensor:
    return g.Concat(x, pointwise(g, x, g.between(1, 12)), axis=1)


def slicing(g: Graph, x: Tensor) -> Tensor:
    axis = g.between(1, x.rank - 1)
    return g.Slice(x, [g.between(0, x.shape[axis] // 2)], [x.shape[axis]], [axis], [g.pick(1, 2)])


def doubling(g: Graph, x: Tensor) -> Tensor:
    require(x.rank == 4 and x.shape[2] * x.shape[3] <= 400)
    return g.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode=g.pick("nearest", "linear"))


def transposition(g: Graph, x: Tensor) -> Tensor:
    return g.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def linear(g: Graph, x: Tensor, width: int = 0) -> Tensor:
    width, depth = width or g.between(2, 24), x.shape[-1]
    return g.Add(g.MatMul(x, weights(g, depth, width, depth=depth)), bias(g, width))


def dense(g: Graph, x: Tensor) -> Tensor:
    rows, width = g.Flatten(x, axis=g.between(1, x.rank - 1)), g.between(2, 24)
    kernel = weights(g, width, rows.shape[1], depth=rows.shape[1])
    return g.Gemm(rows, kernel, bias(g, width), transB=1, alpha=g.pick(1.0, 1.0, 0.5))


def classifier(g: Graph, x: Tensor) -> Tensor:
    return linear(g, g.Flatten(g.GlobalAveragePool(x)), g.between(8, 40))


def tokens(g: Graph, x: Tensor) -> Tensor:
    """As [batch, token, feature]."""
    require(x.rank >= 3)
    if x.rank > 3:
        x = transposition(g, g.Reshape(x, [*x.shape[:2], -1]))
    require(x.shape[1] <= 200)
    return x


def attention(g: Graph, x: Tensor) -> Tensor:
    x, depth = tokens(g, x), g.pick(8, 16, 20)
    q, k, v = (linear(g, x, depth) for _ in range(3))
    scores = g.Mul(g.MatMul(q, transposition(g, k)), 1 / depth)
    y = g.Add(g.MatMul(g.Softmax(scores), v), q)
    return g.LayerNormalization(y, np.ones(depth), bias(g, depth))


BODY = [convolution] * 3 + [residual, gate, pool, concatenation, slicing, doubling, transposition]
HEADS = [convolution, classifier, attention]
