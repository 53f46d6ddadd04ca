"""--target-snr, against onnxruntime."""

import json

import numpy as np
import onnx
from conftest import call
from lowering import Model, decibels, evaluate, noise
from runs import assert_bit_exact, report_of

import tilewright as tw


def save_lopsided(folder):
    """One channel behind a SiLU is 4 times the others, and the last layer undoes that."""
    m, sizes = Model(17), np.array([4] + [1] * 7, "f").reshape(8, 1, 1, 1)
    x = m.Conv(m.input(noise(1, 4, 20, 20)), noise(8, 4, 1, 1) * sizes)
    x = m.Conv(m.Mul(x, m.Sigmoid(x)), noise(8, 1, 3, 3), group=8, pads=[1] * 4)
    x = m.Conv(m.Relu(x), noise(6, 8, 1, 1) / sizes.reshape(1, 8, 1, 1))
    onnx.save(m.finish(x), folder / "m.onnx")
    np.save(folder / "calibration.npy", noise(8, 4, 20, 20))
    return [folder / "m.onnx", "--calibrate", folder / "calibration.npy"]


def unseen_decibels(folder, quantized):
    feeds = {"x0": noise(1, 4, 20, 20, seed=5)}
    return decibels(*(evaluate(onnx.load(p), feeds)[0] for p in (folder / "m.onnx", quantized)))


def test_run_reaches_the_target_and_prices_it(tmp_path):
    flags = save_lopsided(tmp_path)
    np.save(tmp_path / "x.npy", noise(1, 4, 20, 20, seed=5))
    flags += ["--input", tmp_path / "x.npy", "--check"]
    call("run", *flags, "-o", tmp_path / "plain")
    printed = call("run", *flags, "-o", tmp_path / "repaired", "--target-snr", "50dB").stdout
    plain, repaired = report_of(tmp_path / "plain"), report_of(tmp_path / "repaired")
    assert "repair" not in plain and plain["outputs"][0]["error"]["float"]["snr_db"] < 35
    assert repaired["outputs"][0]["error"]["float"]["snr_db"] > 50
    assert repaired["repair"]["cycles_before"] == plain["cycles"]["total"]
    assert repaired["repair"]["cycles_after"] == repaired["cycles"]["total"]
    assert "16-bit weights" in printed and "without repairs" in printed
    assert_bit_exact(tmp_path / "repaired")
    onnx.checker.check_model(tmp_path / "repaired" / "quantized.onnx", full_check=True)
    assert unseen_decibels(tmp_path, tmp_path / "repaired" / "quantized.onnx") > 50


def test_a_modest_target_takes_no_second_pass(tmp_path):
    model, _, samples = save_lopsided(tmp_path)
    made = tw.quantize(model, calibration_folder=samples, output_folder=tmp_path, target_snr=33)
    assert {step["action"] for step in made.repair["steps"]} == {
        "32-bit result",
        "equalised channels",
    }
    assert unseen_decibels(tmp_path, made.model_path) > 33


def test_a_target_that_is_met_changes_nothing(tmp_path):
    m = Model(17)
    onnx.save(m.finish(m.MatMul(m.input(noise(4, 16)), noise(16, 8))), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", noise(4, 16))
    flags = ["quantize", tmp_path / "m.onnx", "--calibrate", tmp_path / "x.npy"]
    call(*flags, "-o", tmp_path / "plain.onnx")
    assert "no repair" in call(*flags, "-o", tmp_path / "same.onnx", "--target-snr", 20).stdout
    assert (tmp_path / "plain.onnx").read_bytes() == (tmp_path / "same.onnx").read_bytes()
    call(*flags, "-o", tmp_path / "q.onnx", "--target-snr", "-3", status=2)


def test_bias_correction_removes_a_steady_error(tmp_path):
    # All rows but one lie just under half a step, and so round down alike.
    x = (0.45 + noise(8, 1, 4096, 16) / 50) / 255
    x[:, :, 0] = 1
    m = Model(17)
    product = m.MatMul(m.input(x[0]), noise(16, 4, low=0))
    onnx.save(m.finish(m.Add(product, noise(4) / 999)), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    flags = ["--batch", tmp_path / "x.npy", "--range-method", "min-max", "--activation-bits", 8]
    done = call(
        "run", tmp_path / "m.onnx", *flags, "--json", "-o", tmp_path / "run", "--target-snr", 30
    )
    report = json.loads(done.stdout)
    assert report["repair"]["corrected_biases"] and not report["repair"]["steps"]
    assert report["repair"]["before_db"] < 22
    assert report["outputs"][0]["error"]["float"]["snr_db"] > 30


def test_a_target_out_of_reach_is_a_warning(tmp_path):
    # The output is the small difference of two large products.
    m, weights = Model(17), noise(16, 8)
    x = m.input(noise(4, 16))
    difference = m.Sub(m.MatMul(x, weights), m.MatMul(x, weights + noise(16, 8, seed=1) / 1000))
    onnx.save(m.finish(difference), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", noise(4, 16))
    flags = ["--calibrate", tmp_path / "x.npy", "-o", tmp_path / "q.onnx", "--target-snr", 80]
    assert "reaches only" in call("quantize", tmp_path / "m.onnx", *flags).stderr
