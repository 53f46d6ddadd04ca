"""What audio models add: Fourier transforms, and the LSTM."""

from functools import partial

import numpy as np

from ..errors import UnsupportedError
from .graph import Value
from .layers import scaled_bias
from .reader import Operator
from .tensors import Converter, Tensors

LONGEST_TRANSFORM = 4096

# An LSTM's inputs. Each of the first three has four gates: input, forget, cell and output.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES, HIDDEN_STATE, CELL_STATE = 1, 5, 12, 18, 19
GATES = 4
PLAIN_LSTM_INPUTS = {*range(9), *range(BIASES, BIASES + GATES), HIDDEN_STATE, CELL_STATE}


def _real_fourier_transform(t: Tensors, op: Operator) -> None:
    """A matrix product, which gives each frequency's real and imaginary parts along a last axis."""
    data, (height, length) = t.real(op.inputs[0]), t.integers(op.inputs[1])
    if height != 1 or data.shape[-2] != 1 or max(length, data.shape[-1]) > LONGEST_TRANSFORM:
        raise UnsupportedError(f"only single rows of up to {LONGEST_TRANSFORM} are converted")
    times, frequencies = np.arange(data.shape[-1])[:, None], np.arange(length // 2 + 1)
    waves = np.exp(-2j * np.pi * times * frequencies / length) * (times < length)
    spectrum = t.graph.node("MatMul", data, waves.astype(np.complex64).view(np.float32))
    t.define(op.outputs[0], t.graph.reshape(spectrum, [*data.shape[:-1], len(frequencies), 2]))


def _magnitude(t: Tensors, op: Operator) -> None:
    t.define(op.outputs[0], t.graph.node("ReduceL2", t.real(op.inputs[0]), [-1], keepdims=0))


def _part(index: int, t: Tensors, op: Operator) -> None:
    t.define(op.outputs[0], t.graph.node("Gather", t.real(op.inputs[0]), np.array(index), axis=-1))


def _lstm(t: Tensors, op: Operator) -> None:
    """Step by step, so that the states keep their scales. Every run starts from states of zero."""
    g, options, inputs = (
        t.graph,
        op.options("UnidirectionalSequenceLSTMOptions"),
        op.optional_inputs,
    )
    if inputs.keys() != PLAIN_LSTM_INPUTS:
        raise UnsupportedError("it has peepholes, a projection, layer norms or coupled gates")
    data_grid, cell_grid = inputs[0].quantization, inputs[CELL_STATE].quantization
    hidden_grid, activation = op.outputs[0].quantization, options.FusedActivationFunction()
    time_axis = 0 if options.TimeMajor() else 1
    sequence = t.real(inputs[0])
    hidden: Value | None = None
    cell: Value | None = None

    def gate(index: int, data: Value) -> Value:
        weights = inputs[INPUT_WEIGHTS + index]
        bias = scaled_bias(t, inputs[BIASES + index], inputs[0], weights)
        total = g.node("Gemm", data, t.real(weights), bias, transB=1)
        if hidden is None:
            return total
        recurrent = g.node("Gemm", hidden, t.real(inputs[RECURRENT_WEIGHTS + index]), transB=1)
        return g.node("Add", total, recurrent)

    steps = []
    for step in range(sequence.shape[time_axis]):
        data = t.rounded(g.node("Gather", sequence, np.array(step), axis=time_axis), data_grid)
        entering, forgetting, candidate, leaving = (gate(index, data) for index in range(GATES))
        update = g.node("Mul", g.node("Sigmoid", entering), t.activate(candidate, activation))
        if cell is not None:
            update = g.node("Add", update, g.node("Mul", g.node("Sigmoid", forgetting), cell))
        if options.CellClip() > 0:
            update = g.node("Clip", update, -options.CellClip(), options.CellClip())
        cell = t.rounded(update, cell_grid)
        output = g.node("Mul", g.node("Sigmoid", leaving), t.activate(cell, activation))
        hidden = t.rounded(output, hidden_grid)
        steps.append(g.node("Unsqueeze", hidden, [time_axis]))
    t.define(op.outputs[0], g.node("Concat", *steps, axis=time_axis))


OPERATORS: dict[str, Converter] = {
    "COMPLEX_ABS": _magnitude,
    "IMAG": partial(_part, 1),
    "REAL": partial(_part, 0),
    "RFFT2D": _real_fourier_transform,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
