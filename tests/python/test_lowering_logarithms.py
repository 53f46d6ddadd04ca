"""Tensors that span more than 32 bits hold, before a Log or a division."""

import numpy as np
import pytest
from lowering import Lowered, Model, ints, noise
from runs import assert_bit_exact

WRITTEN_OUT = {
    "log softmax": lambda m, x: m.Log(m.Softmax(x)),
    "guarded log softmax": lambda m, x: m.Log(m.Add(m.Softmax(x), 1e-12)),
    "log sigmoid": lambda m, x: m.Log(m.Sigmoid(m.Mul(x, 0.3))),
    "softplus": lambda m, x: m.Log(m.Add(m.Exp(x), 1.0)),
    "sigmoid": lambda m, x: m.Div(1.0, m.Add(m.Exp(m.Neg(x)), 1.0)),
    "reciprocal": lambda m, x: m.Reciprocal(m.Add(m.Exp(x), 1.0)),
    "swish": lambda m, x: m.Div(x, m.Add(m.Exp(m.Neg(x)), 1.0)),
    "tanh": lambda m, x: m.Div(m.Sub(e := m.Exp(x), 1.0), m.Add(e, 1.0)),
    "softmax": lambda m, x: m.Div(e := m.Exp(x), m.ReduceSum(e, ints(0))),
    "log mean exp": lambda m, x: m.Log(m.ReduceMean(m.Exp(x), ints(0))),
    "log of a power": lambda m, x: m.Log(m.Transpose(m.Pow(x, 6.0))),
    "logit": lambda m, x: m.Log(m.Div(p := m.Sigmoid(m.Sub(m.Mul(x, 0.2), 5.0)), m.Sub(1.0, p))),
}


@pytest.mark.parametrize("build", WRITTEN_OUT.values(), ids=WRITTEN_OUT.keys())
def test_functions_that_a_model_writes_out(tmp_path, build):
    m = Model()
    y = build(m, m.input(noise(3, 40) * 30))
    assert Lowered(tmp_path, m, y).decibels() > 50


def log_mel(m, filters_first):
    """Frames from loud to 100 dB fainter and then silent, and one filter that is empty."""
    loudness = np.append(np.logspace(0, -5, 11), 0).astype("f")[:, None]
    parts = [m.input(noise(12, 32, seed=seed) * loudness) for seed in range(2)]
    power = m.Add(m.Mul(parts[0], parts[0]), m.Pow(parts[1], 2.0))
    filters = np.maximum(0, 1 - abs(np.arange(32)[:, None] / 4 - np.arange(10))).astype("f")
    if filters_first:
        return m.Log(m.Add(m.MatMul(filters.T.copy(), m.Transpose(power)), 1e-14))
    return m.Log(m.Clip(m.MatMul(power, filters), 1e-14))


@pytest.mark.parametrize("filters_first", [False, True])
def test_quiet_frames_keep_their_bits(tmp_path, filters_first):
    m = Model()
    lowered = Lowered(tmp_path, m, log_mel(m, filters_first), flags=["--target-snr", 60])
    assert np.abs(lowered.actual() - lowered.expected()).max() < 0.01


def test_the_device_gives_the_same_bits(tilewright, tmp_path):
    m = Model()
    Lowered(tmp_path, m, log_mel(m, False))
    run = tmp_path / "run"
    tilewright("run", tmp_path / "model.onnx", "-i", tmp_path / "sample.npz", "--check", "-o", run)
    assert_bit_exact(run)


def test_zero_over_a_guard_is_zero(tmp_path):
    m, rows = Model(), noise(4, 16) * np.array([[1], [1e-2], [0], [10]], "f")
    x = m.input(rows)
    y = m.Div(x, m.Sqrt(m.Add(m.ReduceSum(m.Mul(x, x), ints(1)), 1e-20)))
    lowered = Lowered(tmp_path, m, y)
    assert lowered.decibels() > 60 and not lowered.actual()[2].any()


def test_scores_of_an_empty_scene_keep_their_size(tmp_path):
    m = Model()
    lowered = Lowered(tmp_path, m, m.Sigmoid(m.input(noise(100, low=-15, high=5))))
    assert lowered.decibels({"x0": noise(100, low=-15, high=-11)}) > 35


def test_an_input_before_a_log_keeps_its_small_values(tmp_path):
    m = Model()
    y = m.Log(m.input(10 ** noise(200, low=-5, high=3)))
    assert Lowered(tmp_path, m, y).decibels() > 40
