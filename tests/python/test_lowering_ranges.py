"""Constants, terms and arguments that are far larger than the numbers beside them."""

import numpy as np
import pytest
from lowering import Lowered, Model, decibels, ints, noise

BESIDE_AN_OFFSET = {
    "reciprocal": lambda m, x, c: m.Reciprocal(m.Add(x, c)),
    "root": lambda m, x, c: m.Sqrt(m.Sub(c, x)),
    "square": lambda m, x, c: m.Pow(m.Add(x, c), 2.0),
    "product": lambda m, x, c: m.Mul(m.Add(x, c), m.Sub(x, c)),
    "quotient": lambda m, x, c: m.Div(x, m.Add(x, c)),
    "magnitude": lambda m, x, c: m.Abs(m.Sub(x, c)),
    "leak": lambda m, x, c: m.LeakyRelu(m.Sub(x, c)),
    "norm": lambda m, x, c: m.ReduceL2(m.Add(x, c), ints(1)),
    "logarithm": lambda m, x, c: m.Log(m.Add(m.Relu(x), c)),
    "floor": lambda m, x, c: m.Floor(m.Add(x, c + 0.5)),
}


@pytest.mark.parametrize("build", BESIDE_AN_OFFSET.values(), ids=BESIDE_AN_OFFSET.keys())
@pytest.mark.parametrize(("size", "offset"), [(1e-3, 2.0), (1e-4, 3e4), (0.1, 1e12)])
def test_a_constant_far_larger_than_the_tensor(tmp_path, build, size, offset):
    m = Model()
    y = build(m, m.input(noise(8, 20) * np.float32(size)), offset)
    assert Lowered(tmp_path, m, y).decibels() > 80


CURVES = ["Tanh", "Sigmoid", "Erf", "Gelu", "Softplus", "Elu", "Mish", "HardSwish", "Softsign"]


@pytest.mark.parametrize("op", CURVES)
@pytest.mark.parametrize("size", [1e-3, 3e3, 1e9])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_curve_of_a_sum_of_any_size(tmp_path, op, size, is_shared):
    m = Model()
    a = m.quantized(m.input(noise(9, 30)), 1 / 100, np.uint8(131))
    x = m.Add(m.Mul(a, size), m.Mul(m.input(noise(9, 30, seed=1)), size / 3))
    outputs = [getattr(m, op)(x), *[x] * is_shared]
    assert Lowered(tmp_path, m, *outputs).decibels() > 50


UNUSED_EXTREMES = {
    "elu": lambda m, x: m.Where(m.Less(x, 0.0), m.Mul(m.Sub(m.Exp(x), 1.0), 1.7), x),
    "softplus": lambda m, x: m.Where(m.Greater(x, 3.0), x, m.Add(m.Exp(x), 1.0)),
    "capped": lambda m, x: m.Min(m.Exp(x), m.Abs(x)),
    "clipped": lambda m, x: m.Clip(m.Exp(x), 0.0, 2.0),
    "tanh": lambda m, x: m.Tanh(m.Exp(x)),
}


@pytest.mark.parametrize("build", UNUSED_EXTREMES.values(), ids=UNUSED_EXTREMES.keys())
def test_values_that_no_reader_uses_do_not_set_the_format(tmp_path, build):
    m = Model()
    assert Lowered(tmp_path, m, build(m, m.input(noise(200) * 40))).decibels() > 65


SIZES = np.array([2e5, 30, 0.02], "f")
STANDARDIZERS = {
    "divided": lambda m, x: m.Div(m.Sub(x, SIZES / 3), SIZES),
    "multiplied": lambda m, x: m.Add(m.Mul(x, 1 / SIZES), 0.1),
    "batch_norm": lambda m, x: m.BatchNormalization(x, [1, 1, 1], [0, 0, 0], SIZES / 3, SIZES**2),
    "sliced": lambda m, x: m.Slice(x, ints(2), ints(3), ints(1)),
}


@pytest.mark.parametrize("build", STANDARDIZERS.values(), ids=STANDARDIZERS.keys())
def test_columns_of_very_different_sizes(tmp_path, build):
    m = Model()
    assert Lowered(tmp_path, m, build(m, m.input(noise(50, 3) * SIZES))).decibels(axis=1) > 30


INVERSE_ROOTS = {
    "reciprocal": lambda m, x: m.Reciprocal(m.Sqrt(x)),
    "quotient": lambda m, x: m.Div(2.0, m.Sqrt(x)),
    "power": lambda m, x: m.Pow(x, -0.5),
}


@pytest.mark.parametrize("invert", INVERSE_ROOTS.values(), ids=INVERSE_ROOTS.keys())
def test_a_row_of_zeros_among_rows_that_are_normalized(tmp_path, invert):
    m = Model()
    x = m.input(noise(4, 16) * np.array([[30], [0], [5], [11]], "f"))
    y = m.Mul(x, invert(m, m.Add(m.ReduceSumSquare(x, ints(1)), 1e-16)))
    assert Lowered(tmp_path, m, y).decibels() > 60


def test_the_logarithm_of_a_guard(tmp_path):
    m = Model()
    y = m.Log(m.Add(m.Relu(m.input(noise(100))), 1e-20))
    assert Lowered(tmp_path, m, y).decibels() > 80


DELICATE = {
    "difference": lambda m, large, small: m.Sub(m.Relu(m.Add(large, small)), large),
    "softmax": lambda m, large, small: m.Softmax(m.Add(m.ReduceMax(large, ints(1)), small)),
    "angle": lambda m, large, small: m.Sin(m.Add(large, small)),
}


@pytest.mark.parametrize("build", DELICATE.values(), ids=DELICATE.keys())
def test_a_small_term_survives_a_large_one(tmp_path, build):
    m = Model()
    large = m.DequantizeLinear(m.input(noise(20, 10, low=25, high=250).astype(np.uint8)), 80.3)
    small = m.Mul(m.input(noise(20, 10, seed=1)), 1.3)
    assert Lowered(tmp_path, m, build(m, large, small)).decibels() > 55


def test_a_dequantized_zero_is_zero(tmp_path):
    m = Model()
    x = m.DequantizeLinear(m.input(np.array([0, 201, 255], np.uint8)), 12345.678, np.uint8(201))
    assert Lowered(tmp_path, m, m.Mul(x, 3.0)).actual()[1] == 0


@pytest.mark.parametrize("op", ["Sigmoid", "Softplus"])
def test_a_curve_that_stays_in_its_tail(tmp_path, op):
    m = Model()
    x = noise(100, low=-40, high=-15)
    lowered = Lowered(tmp_path, m, getattr(m, op)(m.input(x)))
    assert decibels(np.exp(x), lowered.actual()) > 80


def test_a_small_layer_that_a_quantized_model_leaves_in_float(tmp_path):
    m = Model()
    x = m.Add(m.quantized(m.input(noise(4, 32)), 0.01, np.int8(0)), m.input(noise(4, 32) + 100))
    weights = noise(32, 8)
    assert Lowered(tmp_path, m, m.MatMul(x, weights - weights.mean(0))).decibels() > 50


def test_a_gate_that_is_shut_leaks_nothing(tmp_path):
    m = Model()
    gate = m.Sigmoid(m.input(np.array([[-50], [50]], "f")))
    assert not Lowered(tmp_path, m, m.Mul(m.input(noise(2, 8) * 1e5), gate)).actual()[0].any()
