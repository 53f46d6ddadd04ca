"""Operators at the edges of their definitions: signs, ties and rounded coordinates."""

import numpy as np
import pytest
from lowering import Lowered, Model, ints, noise

BASES = np.array([[-2.5], [-1], [-0.3], [0], [0.4], [3]], "f")
EXPONENTS = np.array([0, 1, 2, 3, 4, 5], "f")


@pytest.mark.parametrize("constant", [None, "base", "exponent"])
def test_whole_powers_of_negative_bases(tmp_path, constant):
    m = Model()
    y = m.Pow(
        BASES if constant == "base" else m.input(BASES),
        EXPONENTS if constant == "exponent" else m.input(EXPONENTS),
    )
    assert Lowered(tmp_path, m, y).decibels(axis=1) > 80


def test_small_powers_of_zero(tmp_path):
    m = Model()
    assert Lowered(tmp_path, m, m.Pow(m.input(np.abs(BASES)), [0.05, 0.5])).decibels() > 80


REAL_OPS = {
    "product": lambda m, x: m.ReduceProd(m.Clip(x, -5.0, 0.0), ints(1)),
    "signed_product": lambda m, x: m.ReduceProd(x, ints(1)),
    "running_sum": lambda m, x: m.CumSum(x, np.int64(1), reverse=1),
    "remainder": lambda m, x: m.Mod(m.Mul(x, 30.0), 0.7, fmod=1),
    "padded_by_its_largest": lambda m, x: m.Pad(x, ints(1, -1, 0, 2), m.ReduceMax(x, keepdims=0)),
    "padded_by_bytes": lambda m, x: m.Pad(
        x, ints(1, 0, 0, 2), m.DequantizeLinear(np.int8(5), 0.5, np.int8(1))
    ),
}


@pytest.mark.parametrize("build", REAL_OPS.values(), ids=REAL_OPS.keys())
def test_rarer_forms(tmp_path, build):
    m = Model()
    assert Lowered(tmp_path, m, build(m, m.input(noise(40, 3) * 2))).decibels() > 70


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "align_corners"])
def test_nearest_at_scales_that_floats_do_not_hold(tmp_path, rounding, coordinates):
    m = Model()
    x = m.input(noise(1, 1, 60, 21))
    modes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    resized = [m.Resize(x, "", [1, 1, a, b], **modes) for a, b in [(1 / 3, 2 / 3), (0.1, 7 / 3)]]
    resized += [m.Resize(x, "", "", ints(1, 1, *size), **modes) for size in [(14, 9), (78, 33)]]
    y = m.Concat(*(m.Reshape(part, ints(-1)) for part in resized), axis=0)
    assert Lowered(tmp_path, m, y).decibels() > 100


@pytest.mark.parametrize("scales", [(0.6, 1.5), (2.5, 0.3), (0.7, 0.4), (1.5, 3)])
@pytest.mark.parametrize("computed", [False, True])
def test_nearest_in_opset_10_rounds_each_axis_its_own_way(tmp_path, scales, computed):
    m = Model(10)
    factors = m.Concat([1, 1], list(scales), axis=0) if computed else [1, 1, *scales]
    assert Lowered(tmp_path, m, m.Resize(m.input(noise(1, 2, 10, 10)), factors)).decibels() > 100


CODES = np.arange(-128, 128).astype(np.int8)
TIED = {
    "input": lambda m: (m.input(np.arange(-80, 80, dtype="f") / 8), 0.25),
    "by_ten": lambda m: (m.input(np.arange(-200, 200, dtype="f") * 5), 10.0),
    "sum": lambda m: (
        m.Add(*(m.DequantizeLinear(m.input(c), s) for c, s in [(CODES, 0.5), (CODES[::-1], 0.25)])),
        1.0,
    ),
    "product": lambda m: (
        m.MatMul(
            m.DequantizeLinear(m.input(CODES.reshape(64, 4)), 0.125),
            m.DequantizeLinear(np.array([[1, 3], [-2, 0], [0, 1], [2, -3]], np.int8), 0.5),
        ),
        0.25,
    ),
}


@pytest.mark.parametrize("build", TIED.values(), ids=TIED.keys())
@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(101), np.int16(-7)])
def test_quantizing_rounds_ties_to_even(tmp_path, build, zero):
    m = Model()
    lowered = Lowered(tmp_path, m, m.QuantizeLinear(*build(m), zero))
    np.testing.assert_array_equal(lowered.actual(), lowered.expected())


def test_ties_with_a_scale_for_each_column(tmp_path):
    m = Model()
    x = m.input(np.arange(-60, 60, dtype="f").reshape(-1, 3) / 4)
    y = m.QuantizeLinear(x, [0.5, 2, 1], np.array([3, 0, -1], np.int8))
    lowered = Lowered(tmp_path, m, y)
    np.testing.assert_array_equal(lowered.actual(), lowered.expected())


@pytest.mark.parametrize("op", ["Floor", "Ceil", "Round", "Cast"])
@pytest.mark.parametrize("divisor", [3.0, 6.0, 8.0, 1000.0])
def test_whole_quotients_stay_whole(tmp_path, op, divisor):
    m = Model()
    quotient = m.Div(m.Cast(m.input(np.arange(-3000, 3000)), to=1), divisor)
    lowered = Lowered(tmp_path, m, getattr(m, op)(quotient, **({"to": 7} if op == "Cast" else {})))
    np.testing.assert_array_equal(lowered.actual(), lowered.expected())
