"""What plainer ways of quantizing make of a graph."""

import logging
import signal
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from .graph import SAMPLES, Array, Graph, Step, Tensor

CALIBRATION = range(SAMPLES - 1)
CONTRACTIONS = {"Attention", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
MOST_QUANTIZER_SECONDS = 1


def to_256_levels(tensor: Tensor, array: Array) -> Array:
    """Evenly spaced from the least to the most that calibration saw, with 0 among them."""
    seen = tensor.values[CALIBRATION]
    if array.dtype.kind != "f" or not np.isfinite(seen).all() or not seen.any():
        return array
    low, high = min(float(seen.min()), 0), max(float(seen.max()), 0)
    step = (high - low) / 255
    first = round(low / step)
    return np.asarray(np.clip(np.rint(array / step), first, first + 255) * step, array.dtype)


def replay(g: Graph, sample: int, rounds: Callable[[Step], bool]) -> list[Array]:
    """The outputs, when some nodes' first two operands and their results are rounded."""
    values = g.feeds(sample)
    for step in g.steps:
        arrays = [values.get(tensor.name, tensor.values[sample]) for tensor in step.inputs]
        if rounds(step):
            for k, tensor in enumerate(step.inputs[:2]):
                arrays[k] = to_256_levels(tensor, arrays[k])
        for tensor, array in zip(step.outputs, step.run(arrays), strict=True):
            values[tensor.name] = to_256_levels(tensor, array) if rounds(step) else array
    return [values[tensor.name] for tensor in g.outputs]


def naive_int8(g: Graph, sample: int) -> list[Array]:
    """Contractions take and give 8 bits, with one scale for a tensor. All else stays float."""
    with np.errstate(all="ignore"):
        return replay(g, sample, lambda step: step.node.op_type in CONTRACTIONS)


class Samples:
    def __init__(self, g: Graph) -> None:
        self.feeds = map(g.feeds, CALIBRATION)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def give_up(*_: object) -> None:
    raise TimeoutError


def quantize_with_onnxruntime(g: Graph, source: Path, result: Path) -> None:
    """In its QDQ form, with a seeded choice of its options. On some graphs it would never end."""
    logging.disable(logging.WARNING)
    handler = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_QUANTIZER_SECONDS)
    try:
        with np.errstate(all="ignore"):
            quantization.quantize_static(
                *(source, result, Samples(g)),
                per_channel=g.chance(0.5),
                activation_type=g.pick(quantization.QuantType.QInt8, quantization.QuantType.QUInt8),
            )
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        logging.disable(logging.NOTSET)
