"""Contractions with operands of more than 8 bits, against onnxruntime."""

import numpy as np
import onnx
import pytest
from conftest import call
from lowering import Lowered, Model, noise
from runs import assert_bit_exact, report_of

PRODUCTS = {
    "Conv": ((1, 6, 7, 7), (5, 6, 3, 3), 0, {"pads": [1] * 4}),
    "ConvTranspose": ((1, 4, 5, 5), (4, 3, 3, 3), 1, {"strides": [2, 2]}),
    "Conv 1-D": ((2, 6, 19), (5, 6, 3), 0, {"pads": [1, 2]}),
    "Gemm flipped": ((20, 3), (20, 7), 1, {"transA": 1}),
    "MatMul vector": ((20,), (20, 7), 1, {}),
    "Gemm": ((3, 20), (7, 20), 0, {"transB": 1}),
    "MatMul": ((2, 3, 20), (20, 7), 1, {}),
}


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize(
    ("levels", "weight_type"),
    [(np.uint16(30001), np.int8), (np.uint8(120), np.int16), (np.int16(-77), np.int16)],
)
def test_16_bit_operands_keep_their_bits(tmp_path, product, levels, weight_type):
    shape, weight_shape, axis, attributes = PRODUCTS[product]
    op_type = product.split()[0]
    m = Model()
    step = 2.2 / 256**levels.itemsize
    x = m.quantized(m.input(np.round(noise(*shape) / step) * step), step, levels)
    most, channels = np.iinfo(weight_type).max, weight_shape[axis]
    codes = (noise(*weight_shape) * most).astype(weight_type)
    weights = m.DequantizeLinear(codes, noise(channels, low=0.5) / most, axis=axis)
    bias = [] if op_type == "MatMul" else [noise(channels)]
    lowered = Lowered(tmp_path, m, getattr(m, op_type)(x, weights, *bias, **attributes))
    assert lowered.decibels() > 80


def test_16_bit_product_of_activations(tmp_path):
    m = Model()
    a = m.quantized(m.input(noise(2, 5, 24)), 4e-5, np.uint16(32000))
    b = m.quantized(m.input(noise(2, 24, 6)), 4e-5, np.int16(0))
    assert Lowered(tmp_path, m, m.MatMul(a, b)).decibels() > 80


@pytest.mark.parametrize(
    ("left", "right"),
    [((5, 24), (24, 6)), ((5, 24), (2, 24, 6)), ((2, 5, 24), (2, 24, 6)), ((24,), (24, 6))],
)
@pytest.mark.parametrize("constant", [0, 1])
def test_16_bit_constants_of_any_rank_on_either_side(tmp_path, left, right, constant):
    m = Model()
    operands = [
        m.DequantizeLinear((noise(*shape) * 32000).astype(np.int16), 4e-5)
        if side == constant
        else m.quantized(m.input(noise(*shape)), 4e-5, np.uint16(257 * 120))
        for side, shape in enumerate([left, right])
    ]
    assert Lowered(tmp_path, m, m.MatMul(*operands)).decibels() > 80


def test_an_unrounded_operand_of_16_bit_weights_keeps_faint_rows(tmp_path):
    m = Model()
    m.quantized(m.input(noise(1)), 0.1, np.uint8(0))  # so that the model counts as quantized
    x = m.input(noise(4, 20) * np.array([[1], [0.1], [0.01], [0.001]], "f"))
    weights = m.DequantizeLinear((noise(20, 7) * 32000).astype(np.int16), 4e-5)
    outputs = m.MatMul(x, weights), "t1"
    assert Lowered(tmp_path, m, *outputs).decibels(axis=0) > 50


def test_passes_that_cancel_keep_a_small_result(tmp_path):
    m, sizes = Model(), np.array([1, 1e-2, 1e-3, 1e-3], "f")
    x = m.quantized(m.input(noise(40, 4) * sizes), 4e-5, np.uint16(257 * 127))
    codes = noise(4, 5) * np.array([30, 3000, 30000, 30000])[:, None]
    weights = m.DequantizeLinear(codes.astype(np.int16), 1e-4)
    assert Lowered(tmp_path, m, m.MatMul(x, weights)).decibels() > 50


def test_a_long_16_bit_sum_does_not_wrap(tmp_path):
    m = Model()
    x = m.quantized(m.input(np.ones((2, 4096), "f")), 1 / 65535, np.uint16(0))
    weights = m.DequantizeLinear(np.full((4096, 4), 127, np.int8), 0.01)
    assert Lowered(tmp_path, m, m.MatMul(x, weights)).decibels() > 80


@pytest.mark.parametrize(
    ("op_type", "shape", "weight_shape"),
    [("MatMul", (1, 4, 512), (512, 512)), ("Conv", (1, 128, 6, 6), (256, 128, 3, 3))],
)
def test_weights_are_fetched_and_counted_once(tmp_path, op_type, shape, weight_shape):
    reports = []
    for zero in np.uint8(128), np.uint16(257 * 128):
        m, folder = Model(), tmp_path / str(zero.dtype)
        x = m.quantized(m.input(noise(*shape)), 2.2 / 256**zero.itemsize, zero)
        weights = m.DequantizeLinear((noise(*weight_shape) * 127).astype(np.int8), 0.01)
        onnx.save(m.finish(getattr(m, op_type)(x, weights)), tmp_path / "m.onnx")
        np.savez(tmp_path / "x.npz", **m.feeds)
        call("run", tmp_path / "m.onnx", "--input", tmp_path / "x.npz", "--check", "-o", folder)
        assert_bit_exact(folder)
        reports.append(report_of(folder))
    narrow, wide = reports
    assert wide["bound"]["mac"] == narrow["bound"]["mac"]
    assert wide["bound"]["external"] == pytest.approx(narrow["bound"]["external"], rel=0.02)
    assert wide["ext_read_bytes"] < 1.05 * narrow["ext_read_bytes"]


def test_attention_in_bands_keeps_its_stack_off_the_buffers(tmp_path):
    """Its kernels take so many constant arguments that clang spills them as a vector."""
    m = Model()
    q, k, v = (m.input(noise(4, *shape)) for shape in [(256, 64), (64, 256), (256, 64)])
    onnx.save(m.finish(m.MatMul(m.Softmax(m.MatMul(q, k)), v)), tmp_path / "m.onnx")
    flags = ["--activation-bits=16", "--ocm-size=1MB", "--check"]
    call("run", tmp_path / "m.onnx", *flags, "-o", tmp_path / "run")
    assert_bit_exact(tmp_path / "run")
