"""Operators that work element by element, and so in either layout."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from .graph import Graph, Value
from .reader import Operator
from .tensors import Converter, Tensors

Formula = Callable[..., Value]  # of a graph, an operator and its operands


def _apply(formula: Formula, t: Tensors, op: Operator) -> None:
    planar = t.is_planar(*op.inputs)
    result = formula(t.graph, op, *(t.real(tensor, planar) for tensor in op.inputs))
    fused = _FUSED_OPTIONS.get(op.name)
    activation = op.options(fused).FusedActivationFunction() if fused else 0
    t.define(op.outputs[0], result, planar, activation)


def _same_as(name: str, *constants: float) -> Formula:
    return lambda g, _, *operands: g.node(name, *operands, *constants)


def _add_all(g: Graph, _: Operator, *terms: Value) -> Value:
    return reduce(partial(g.node, "Add"), terms)


def _square(g: Graph, x: Value) -> Value:
    return g.node("Mul", x, x)


def _floor_modulo(g: Graph, op: Operator, x: Value, y: Value) -> Value:
    if x.dtype.kind != "f":
        return g.node("Mod", x, y)
    return g.node("Sub", x, g.node("Mul", _floor_divide(g, op, x, y), y))


def _floor_divide(g: Graph, op: Operator, x: Value, y: Value) -> Value:
    if x.dtype.kind != "f":
        return g.node("Div", g.node("Sub", x, _floor_modulo(g, op, x, y)), y)
    return g.node("Floor", g.node("Div", x, y))


def _gelu(g: Graph, op: Operator, x: Value) -> Value:
    is_approximate = op.options("GeluOptions").Approximate()
    return g.node("Gelu", x, approximate="tanh" if is_approximate else "none")


def _select_rows(t: Tensors, op: Operator) -> None:
    """The first SELECT lines a vector of conditions up with the first axis, and not the last."""
    condition, yes, no = (t.real(tensor) for tensor in op.inputs)
    condition = t.graph.reshape(condition, condition.shape + (1,) * (yes.rank - condition.rank))
    t.define(op.outputs[0], t.graph.node("Where", condition, yes, no))


_FUSED_OPTIONS = {
    "ADD": "AddOptions",
    "DIV": "DivOptions",
    "MUL": "MulOptions",
    "SUB": "SubOptions",
}

_SAME_NAMES = {
    "ABS": "Abs",
    "ADD": "Add",
    "CEIL": "Ceil",
    "COS": "Cos",
    "DIV": "Div",
    "ELU": "Elu",
    "EQUAL": "Equal",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOG": "Log",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MUL": "Mul",
    "NEG": "Neg",
    "POW": "Pow",
    "PRELU": "PRelu",
    "RELU": "Relu",
    "ROUND": "Round",
    "SELECT_V2": "Where",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "SUB": "Sub",
    "TANH": "Tanh",
}

_OF_ONE: dict[str, Callable[[Graph, Operator, Value], Value]] = {
    # Defining the output changes the type or the scale.
    "CAST": lambda g, op, x: x,
    "DEQUANTIZE": lambda g, op, x: x,
    "QUANTIZE": lambda g, op, x: x,
    "GELU": _gelu,
    "LEAKY_RELU": lambda g, op, x: g.node(
        "LeakyRelu", x, alpha=op.options("LeakyReluOptions").Alpha()
    ),
    "RELU6": _same_as("Clip", 0, 6),
    "RELU_0_TO_1": _same_as("Clip", 0, 1),
    "RELU_N1_TO_1": _same_as("Clip", -1, 1),
    "RSQRT": lambda g, op, x: g.node("Reciprocal", g.node("Sqrt", x)),
    "SQUARE": lambda g, op, x: _square(g, x),
    "ZEROS_LIKE": lambda g, op, x: g.node("Expand", np.zeros((), x.dtype), x.shape),
}

_OF_TWO: dict[str, Callable[[Graph, Operator, Value, Value], Value]] = {
    "FLOOR_DIV": _floor_divide,
    "FLOOR_MOD": _floor_modulo,
    "NOT_EQUAL": lambda g, op, x, y: g.node("Not", g.node("Equal", x, y)),
    "SQUARED_DIFFERENCE": lambda g, op, x, y: _square(g, g.node("Sub", x, y)),
}

_FORMULAS: dict[str, Formula] = {
    **{name: _same_as(same) for name, same in _SAME_NAMES.items()},
    **_OF_ONE,
    **_OF_TWO,
    "ADD_N": _add_all,
}

OPERATORS: dict[str, Converter] = {
    name: partial(_apply, formula) for name, formula in _FORMULAS.items()
} | {"SELECT": _select_rows}
