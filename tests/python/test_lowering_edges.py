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
