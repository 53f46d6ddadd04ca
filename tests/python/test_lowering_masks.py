"""Masks of any value, made in any way, before each kind of reader."""

import numpy as np
import pytest
from lowering import Lowered, Model, decibels, ints, noise
from onnx import TensorProto

LARGEST = float(np.finfo("f").max)
VALUES = [1e4, 1e8, 1e9, LARGEST, np.inf]
SHAPE = (48, 64)
HIDDEN = np.arange(64) % 5 == 2


def filled(m, x, value, hidden):
    return m.Where(m.input(hidden), value, x)


def chosen(m, x, value, hidden):
    return m.Add(x, m.Where(m.input(hidden), value, 0.0))


def scaled(m, x, value, hidden):
    keep = m.Cast(m.input((~hidden).astype(np.int64)), to=TensorProto.FLOAT)
    return m.Add(x, m.Mul(m.Sub(1.0, keep), float(np.clip(value, -LARGEST, LARGEST))))


def constant(m, x, value, hidden):
    return m.Add(x, np.where(hidden, value, 0).astype("f"))


def given(m, x, value, hidden):
    return m.Add(m.input(np.where(hidden, value, 0).astype("f")), x)


def padded(m, x, value, hidden):
    return m.Pad(x, ints(0, 2, 0, 1), value)


MAKERS = [filled, chosen, scaled, constant, given, padded]
READERS = {
    "softmax": (-1, lambda m, x: m.Softmax(m.Div(x, 4.0))),
    "relu": (-1, lambda m, x: m.Relu(x)),
    "gelu": (-1, lambda m, x: m.Gelu(m.Clip(x, -1e30))),
    "exp": (-1, lambda m, x: m.Exp(x)),
    "tanh": (1, lambda m, x: m.Tanh(x)),
    "largest": (-1, lambda m, x: m.MatMul(m.Transpose(m.ReduceMax(x, ints(1))), noise(48, 8))),
    "least": (1, lambda m, x: m.ReduceMin(x, ints(1))),
    "pool": (-1, lambda m, x: m.MaxPool(m.Unsqueeze(x, ints(0)), kernel_shape=[3])),
    "log_sum_exp": (-1, lambda m, x: m.ReduceLogSumExp(x, ints(1))),
    "index": (-1, lambda m, x: m.ArgMax(x, axis=1)),
    "subtracted": (1, lambda m, x: m.Softmax(m.Neg(x))),
    "compared": (-1, lambda m, x: m.Cast(m.Greater(x, 0.3), to=TensorProto.FLOAT)),
}
# Every reader meets every maker and every value, but not every pair of them.
CASES = [
    pytest.param(reader, maker, VALUES[(i + k) % 5], id=f"{name}-{maker.__name__}")
    for i, (name, reader) in enumerate(READERS.items())
    for k, maker in enumerate(MAKERS)
]


@pytest.mark.parametrize(("reader", "maker", "value"), CASES)
def test_a_mask_leaves_the_other_elements_their_precision(tmp_path, reader, maker, value):
    m = Model()
    sign, read = reader
    y = read(m, maker(m, m.input(noise(*SHAPE, low=-3, high=3)), sign * value, HIDDEN))
    assert Lowered(tmp_path, m, y).decibels() > 35


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("maker", [filled, chosen, scaled, given])
@pytest.mark.parametrize("size", [0.01, 20])
def test_a_mask_that_calibration_never_met(tmp_path, maker, value, size):
    models = [Model(), Model()]
    for m, hidden in zip(models, [HIDDEN, HIDDEN & False], strict=True):
        y = m.Softmax(maker(m, m.input(noise(*SHAPE) * np.float32(size)), -value, hidden))
    assert Lowered(tmp_path, m, y).decibels(models[0].feeds) > 70


@pytest.mark.parametrize("maker", [filled, chosen, scaled, constant, given])
@pytest.mark.parametrize("weighs_values", [False, True])
def test_a_row_under_a_finite_mask_is_uniform(tmp_path, maker, weighs_values):
    m = Model()
    hidden = HIDDEN | (np.arange(48) == 3)[:, None]
    y = m.Softmax(maker(m, m.input(noise(*SHAPE, low=-4, high=4)), -1e9, hidden))
    y = m.MatMul(y, m.input(noise(64, 8))) if weighs_values else y
    assert Lowered(tmp_path, m, y).decibels(axis=0) > 22


@pytest.mark.parametrize("maker", [filled, chosen, constant, given])
@pytest.mark.parametrize("value", [-np.inf, -LARGEST])
def test_a_row_under_an_infinite_mask_is_nan(tmp_path, maker, value):
    m = Model()
    hidden = HIDDEN | (np.arange(48) == 3)[:, None]
    weights = m.Softmax(maker(m, m.input(noise(*SHAPE)), value, hidden))
    y = m.Where(m.IsNaN(weights), 0.0, weights)
    assert Lowered(tmp_path, m, y).decibels() > 70


TESTS_OF_NUMBERS = {
    "infinite": lambda m, x: m.IsInf(chosen(m, x, -np.inf, HIDDEN)),
    "finite": lambda m, x: m.IsInf(filled(m, x, -LARGEST, HIDDEN)),
    "other_sign": lambda m, x: m.IsInf(given(m, x, np.inf, HIDDEN), detect_positive=0),
    "equal": lambda m, x: m.Equal(given(m, x, -np.inf, HIDDEN), -np.inf),
    "above": lambda m, x: m.Greater(filled(m, x, -LARGEST, HIDDEN), -LARGEST),
    "root": lambda m, x: m.IsNaN(m.Mul(m.Sqrt(x), 2.0)),
    "quotient": lambda m, x: m.IsNaN(m.Div(m.Relu(x), m.Relu(m.Add(x, 0.5)))),
    "sentinel": lambda m, x: m.Equal(x, m.feeds[x].flat[np.abs(m.feeds[x]).argmin()]),
}


@pytest.mark.parametrize("build", TESTS_OF_NUMBERS.values(), ids=TESTS_OF_NUMBERS.keys())
def test_tests_of_special_numbers(tmp_path, build):
    m = Model()
    lowered = Lowered(tmp_path, m, build(m, m.input(noise(*SHAPE))))
    np.testing.assert_array_equal(lowered.actual(), lowered.expected())


def test_a_mask_made_by_a_logarithm(tmp_path):
    m = Model()
    mask = m.Log(m.Cast(m.input(~HIDDEN), to=TensorProto.FLOAT))
    assert Lowered(tmp_path, m, m.Softmax(m.Add(m.input(noise(*SHAPE)), mask))).decibels() > 70


def test_a_mask_that_a_product_removes(tmp_path):
    m = Model()
    y = m.Mul(filled(m, m.input(noise(*SHAPE)), -1e9, HIDDEN), m.input((~HIDDEN).astype("f")))
    assert Lowered(tmp_path, m, y).decibels() > 70


def test_masked_logits_as_an_output_keep_their_precision(tmp_path):
    m = Model()
    lowered = Lowered(tmp_path, m, filled(m, m.input(noise(*SHAPE)), -1e9, HIDDEN))
    assert decibels(lowered.expected()[:, ~HIDDEN], lowered.actual()[:, ~HIDDEN]) > 80
    assert lowered.actual()[:, HIDDEN].max() < -1e4


NO_MASKS = {
    "square": lambda m, x: m.Neg(m.Mul(x, x)),
    "distances": lambda m, x: m.Softmax(m.Neg(m.Mul(x, x))),
    "summed": lambda m, x: m.ReduceSum(filled(m, x, -1e9, HIDDEN), ints(1)),
    "least": lambda m, x: m.ReduceMin(m.Mul(x, 1e6), ints(1)),
}


@pytest.mark.parametrize("build", NO_MASKS.values(), ids=NO_MASKS.keys())
def test_a_large_number_that_is_no_mask_keeps_its_value(tmp_path, build):
    m = Model()
    x = np.random.default_rng(0).permuted(np.tile(np.linspace(1e3, 1e5, 64), (48, 1)), axis=1)
    assert Lowered(tmp_path, m, build(m, m.input((x * -1).astype("f")))).decibels() > 35


@pytest.mark.parametrize("reader", ["ArgMin", "Softmax"])
def test_an_input_of_every_size_holds_no_mask(tmp_path, reader):
    m = Model()
    distances = noise(5000, 4, low=0, high=1e6)
    distances[0, 0] = 0.01
    x = m.input(distances)
    y = m.ArgMin(x, axis=1) if reader == "ArgMin" else m.Softmax(m.Neg(x))
    assert Lowered(tmp_path, m, y).decibels() > 40


@pytest.mark.parametrize("value", VALUES)
def test_logits_that_come_masked(tmp_path, value):
    m = Model()
    logits = np.where(HIDDEN, -value, noise(*SHAPE, low=-90, high=-80)).astype("f")
    assert Lowered(tmp_path, m, m.Softmax(m.input(logits))).decibels() > 55


@pytest.mark.parametrize("value", VALUES)
def test_a_mask_in_a_bias(tmp_path, value):
    m = Model()
    logits = m.Gemm(m.input(noise(48, 8)), noise(8, 64), noise(64))
    assert Lowered(tmp_path, m, m.Softmax(constant(m, logits, -value, HIDDEN))).decibels() > 35


@pytest.mark.parametrize("maker", [chosen, given])
def test_an_infinite_mask_outweighs_any_number(tmp_path, maker):
    m = Model()
    y = m.Sigmoid(maker(m, m.input(noise(*SHAPE, low=1e6, high=1e7)), -np.inf, HIDDEN))
    assert Lowered(tmp_path, m, y).decibels() > 60


def test_a_constant_mask_beside_scores_that_were_always_zero(tmp_path):
    m = Model(23)
    q, k = (m.input(np.zeros((1, 1, 5, 1), "f")) for _ in range(2))
    y = m.Attention(q, k, m.input(noise(1, 1, 5, 1)), is_causal=1)
    assert Lowered(tmp_path, m, y).decibels() > 30
