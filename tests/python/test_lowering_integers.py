"""Integers near and beyond 32 bits: a model's own, and the sums of long contractions."""

import numpy as np
import pytest
from conftest import call
from lowering import Lowered, Model, ints, noise
from onnx import TensorProto, save

LARGEST = 2**31 - 1


def assert_exact(lowered, feeds=None):
    np.testing.assert_array_equal(lowered.actual(feeds), lowered.expected(feeds))


@pytest.mark.parametrize("constant", [None, "left", "right"])
@pytest.mark.parametrize("low", [-1.0, 0.9])
def test_a_product_too_deep_for_32_bits(tmp_path, constant, low):
    m = Model()
    left, right = noise(2, 90_001, low=low), noise(90_001, 3, low=0.9)
    y = m.MatMul(
        left if constant == "left" else m.input(left),
        right if constant == "right" else m.input(right),
    )
    assert Lowered(tmp_path, m, y).decibels() > 30


@pytest.mark.parametrize(("channels", "taps", "groups"), [(8000, 9, 1), (2, 70_000, 2)])
def test_a_convolution_too_deep_for_32_bits(tmp_path, channels, taps, groups):
    m = Model()
    x = m.input(noise(1, channels, taps + 1, low=0.95))
    y = m.Conv(x, noise(2, channels // groups, taps, low=0.95), group=groups)
    assert Lowered(tmp_path, m, y).decibels() > 45


def test_int64_products_are_exact_or_saturate(tmp_path):
    edges = [0, 1, -1, 3, 32767, -32768, 46340, 46341, -46341, 65536, 2**30, LARGEST, -LARGEST]
    a, b = (grid.ravel() for grid in np.meshgrid(ints(*edges), ints(*edges)))
    m = Model()
    lowered = Lowered(tmp_path, m, m.Mul(m.input(a % 7), m.input(b % 7)))
    actual = lowered.actual({"x0": a, "x1": b})
    np.testing.assert_allclose(actual, np.clip(a * b, -LARGEST, LARGEST), rtol=0, atol=1)
    fits = np.abs(a * b) <= LARGEST
    np.testing.assert_array_equal(actual[fits], (a * b)[fits])


def test_int64_sums_are_exact_or_saturate(tmp_path):
    m = Model()
    lowered = Lowered(tmp_path, m, m.ReduceSum(m.input(np.ones((3, 4), np.int64)), ints(1)))
    rows = np.array([[LARGEST, -LARGEST, 2**30 + 1, 2], [2**30] * 4, [-(2**30)] * 4])
    actual = lowered.actual({"x0": rows}).ravel()
    assert actual[0] == 2**30 + 3
    np.testing.assert_allclose(actual[1:], [LARGEST, -LARGEST], rtol=1e-8)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul"])
def test_int32_wraps_as_the_model_does(tmp_path, op):
    m = Model()
    x = m.input(np.array([LARGEST, -LARGEST, 2**30, 5], np.int32))
    assert_exact(Lowered(tmp_path, m, getattr(m, op)(x, np.int32(2**30 + 3))))


@pytest.mark.parametrize("divisor", [7, 1009, 65537, 10**9 + 7])
def test_a_hash_of_more_than_32_bits(tmp_path, divisor):
    m = Model()
    x = m.input(ints(0, 1, -5, 99_991, 2_000_000, -LARGEST // 4))
    mixed = m.Sub(m.Add(m.Mul(x, ints(2654435761)), ints(2**40 + 1)), m.Mul(x, x))
    assert_exact(Lowered(tmp_path, m, m.Mod(mixed, ints(divisor))))


def test_a_long_product_may_become_a_real_number(tmp_path):
    m = Model()
    seconds = m.Mul(m.input(ints(3, 70_000, -250_000)), ints(86_400))
    assert Lowered(tmp_path, m, m.Cast(seconds, to=TensorProto.FLOAT)).decibels() > 120


@pytest.mark.parametrize("reader", [lambda m, x: x, lambda m, x: m.Div(x, ints(1000))])
def test_other_readers_of_a_long_product_are_refused(tmp_path, reader):
    m = Model()
    y = reader(m, m.Mul(m.input(ints(3, 70_000)), ints(86_400)))
    model, sample = tmp_path / "model.onnx", tmp_path / "sample.npz"
    save(m.finish(y), model)
    np.savez(sample, **m.feeds)
    done = call("fix", model, "--calibrate", sample, "-o", tmp_path / "fixed.onnx", status=2)
    assert "'t0' reaches 6.048e+09, and the device's integers have 32 bits" in done.stderr


@pytest.mark.parametrize(("op", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_divisors_of_either_sign(tmp_path, op, attributes):
    a, b = np.meshgrid(ints(-LARGEST, -7, -6, 0, 6, 7, LARGEST), ints(-100, -3, -1, 1, 3, 2**30))
    m = Model()
    assert_exact(Lowered(tmp_path, m, getattr(m, op)(m.input(a), m.input(b), **attributes)))


INTEGER_OPS = {
    "power": lambda m, x: m.Pow(x, ints(5)),
    "mean": lambda m, x: m.ReduceMean(x),
    "l1": lambda m, x: m.ReduceL1(x),
    "squares": lambda m, x: m.ReduceSumSquare(x),
}


@pytest.mark.parametrize("build", INTEGER_OPS.values(), ids=INTEGER_OPS.keys())
def test_other_integer_arithmetic(tmp_path, build):
    m = Model()
    assert_exact(Lowered(tmp_path, m, build(m, m.input(ints(-40, -3, 0, 2, 11)))))
