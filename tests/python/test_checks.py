"""The warnings of a poor result, and the verdicts in the report. The C tests plant the faults."""

import re
import shlex
import warnings

import numpy as np
import onnx
import pytest
from conftest import DIGITS
from lowering import Model, noise
from runs import report_of, save_linear

from tilewright import InferenceEngine, Job, errors, quantize_onnx_model

POOR = "signal-to-noise ratio of"


def save(folder, builder, output):
    onnx.save(builder.finish(output), folder / "model.onnx")
    np.savez(folder / "sample.npz", **builder.feeds)
    return folder / "model.onnx", folder / "sample.npz"


def lost_in_32_bits(folder):
    """Its small values are under one step of a format that holds its large one."""
    m, x = Model(), noise(1, 64, low=1e-9, high=2e-9)
    x[0, 0] = 1e4
    return save(folder, m, m.Log(m.input(x)))


def test_report_has_a_verdict_for_each_step(tilewright, digits_run, tmp_path):
    steps = report_of(digits_run)["steps"]
    assert {name: step["verdict"] for name, step in steps.items()} == {
        "float_to_quantized": "close",
        "quantized_to_fixed": "within rounding",
        "fixed_to_program": "bit-exact",
    }
    assert steps["float_to_quantized"]["snr_db"] > 25
    assert steps["quantized_to_fixed"]["layers"] > 10
    assert steps["quantized_to_fixed"]["wraps"] == 0
    tilewright("report", digits_run, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Quantized to fixed</td><td class=text>each layer is within its rounding" in page


def test_steps_that_were_not_judged_say_nothing(tilewright, tmp_path):
    done = tilewright("run", save_linear(tmp_path / "m.onnx"), "-o", tmp_path / "run")
    assert set(report_of(tmp_path / "run")["steps"].values()) == {None}
    assert "Float to quantized" not in done.stdout and POOR not in done.stderr


def test_run_and_quantize_warn_of_what_only_fixed_point_loses(tilewright, tmp_path):
    model, sample = lost_in_32_bits(tmp_path)
    run = ["run", model, "-o", tmp_path / "run"]
    quantize = ["quantize", model, "-o", tmp_path / "q.onnx"]
    for command in [[*run, "-i"], [*run, "--calibrate"], [*quantize, "--calibrate"]]:
        said = tilewright(*command, sample).stderr
        assert said.count(POOR) == 1 and "layer 'Log_t0'" in said
    with pytest.warns(errors.TilewrightWarning, match=POOR):
        quantize_onnx_model(model, [dict(np.load(sample))], output_folder=tmp_path)


def test_the_flag_that_a_warning_names_is_the_cure(tilewright, tmp_path):
    m, x = Model(), noise(4, 32) * np.where(np.arange(4) == 0, 1000, 1).astype("f")[:, None]
    y = m.MatMul(m.Softsign(m.MatMul(m.input(x), noise(32, 32))), noise(32, 8))
    m.nodes[0].name = "it's (the) first.layer"
    model, sample = save(tmp_path, m, y)
    run = ["run", model, "-i", sample, "-o", tmp_path / "run"]
    said = tilewright(*run, "--activation-bits=8").stderr
    assert "layer 'it's (the) first.layer' is most to blame" in said
    assert report_of(tmp_path / "run")["steps"]["float_to_quantized"]["verdict"] == "far"
    flags = shlex.split(re.search(r"Try (.*), or --target-snr", said)[1])
    assert POOR not in tilewright(*run, *flags).stderr
    assert report_of(tmp_path / "run")["outputs"][0]["error"]["float"]["snr_db"] > 25


def test_a_good_result_gets_no_warning(tilewright, tmp_path):
    flags = ["--calibrate", DIGITS / "samples", "-o", tmp_path / "q.onnx"]
    assert tilewright("quantize", DIGITS / "digits.onnx", *flags).stderr == ""


@pytest.mark.parametrize(
    "make, gain, count",
    [
        (lambda m, x: m.MatMul(x, noise(64, 8)), 1.02, 0),
        (lambda m, x: m.MatMul(x, noise(64, 8)), 4, 1),
        (lambda m, x: m.Neg(x), 4, 0),  # 32 bits have room
    ],
)
def test_saturation_is_told_once_and_only_if_it_did_harm(tilewright, tmp_path, make, gain, count):
    m, x = Model(), noise(1, 64)
    model, sample = save(tmp_path, m, m.Add(make(m, m.input(x)), make(m, m.input(x))))
    np.savez(tmp_path / "wide.npz", x0=gain * x, x1=gain * x)
    flags = ["--calibrate", sample, "-i", tmp_path / "wide.npz", "-o", tmp_path / "run"]
    said = tilewright("run", model, *flags).stderr
    assert said.count("warning:") == said.count("may saturate") == count


def test_a_job_tells_of_saturation_once(tmp_path):
    x = noise(1, 16)
    model = quantize_onnx_model(save_linear(tmp_path / "m.onnx"), [x], output_folder=tmp_path)
    job = Job(model.model_path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for gain in (1, 4, 5):
            job.run(gain * x, InferenceEngine.FIXED_POINT)
    assert ["may saturate" in str(warning.message) for warning in caught] == [True]


def test_check_names_a_layer_that_leaves_its_format(tilewright, tmp_path):
    m, x = Model(), noise(1, 64)
    model, sample = save(tmp_path, m, m.Exp(m.input(x)))
    np.save(tmp_path / "wide.npy", 20 * x)
    flags = ["--calibrate", sample, "-i", tmp_path / "wide.npy", "-o", tmp_path / "run"]
    done = tilewright("run", model, *flags, "--check", status=1)
    assert "node 'Exp_t0' (Exp)" in done.stderr and "beyond what calibration saw" in done.stderr
    assert "FAILED: 'Exp_t0'" in done.stdout
    report = report_of(tmp_path / "run")
    assert report["check"] == "bit-exact"
    assert report["steps"]["quantized_to_fixed"]["layer"] == "Exp_t0"

    job = Job(quantize_onnx_model(model, [x], output_folder=tmp_path).model_path)
    assert job.check_layers(x)["verdict"] == "within rounding"
    with pytest.raises(errors.CheckError, match="Exp_t0"):
        job.check_layers(20 * x)
