"""`tilewright run` and the commands for its steps, on the demo's network."""

import hashlib
import itertools
import json
import os
import pty
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from conftest import COMMAND, DIGITS
from onnx import helper
from PIL import Image
from runs import (
    assert_bit_exact,
    assert_cycles_add_up,
    decibels,
    evaluate,
    report_of,
    save_linear,
    save_model,
)
from test_cycles import save_convolutions

MODEL = DIGITS / "digits.onnx"
SEVEN = DIGITS / "samples" / "7.png"
CALIBRATE = ("--calibrate", DIGITS / "calibration.npy")


def pixels(path):
    return np.asarray(Image.open(path), "f").reshape(1, 1, 8, 8) / np.float32(255)


def test_the_demo_is_bit_exact_and_right(digits_run):
    assert_bit_exact(digits_run)
    assert np.load(digits_run / "output0.npy").argmax() == 7
    assert report_of(digits_run)["check"] == "bit-exact"


def test_the_report_lists_the_folder(digits_run):
    assert sorted(report_of(digits_run)["files"]) == sorted(p.name for p in digits_run.iterdir())
    assert {"quantized.onnx", "fixed.onnx", "program.c", "program.qo"} < set(os.listdir(digits_run))


def test_the_bound_counts_an_input_once_however_many_layers_read_it(tilewright, tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "x"], ["y"]),
    ]
    weights = {"w": np.random.default_rng(0).standard_normal((64, 64), dtype="f")}
    model = save_model(tmp_path / "skip.onnx", nodes, {"x": (32, 64)}, ["y"], weights)
    tilewright("run", model, "--activation-bits=16", "--out", tmp_path / "run")
    report = report_of(tmp_path / "run")
    ports = 2 * 32 * 64 * 4
    assert report["bound"]["external_bytes"] == ports + sum(
        layer["weight_bytes"] for layer in report["layers"]
    )


def test_the_figures_of_the_report_agree(digits_run):
    report = report_of(digits_run)
    cycles, hardware = report["cycles"]["total"], report["hardware"]
    assert_cycles_add_up(report)
    assert report["version"] == 1
    assert report["model_sha256"] == hashlib.sha256(MODEL.read_bytes()).hexdigest()
    assert (report["calibration"], report["calibration_samples"]) == ("files", 64)
    assert report["macs"] == sum(layer["macs"] for layer in report["layers"])
    assert report["latency_ms"] == pytest.approx(cycles / 1.7e6)
    assert report["fps"] == pytest.approx(1.7e9 / cycles)
    assert report["mac_utilization"] == pytest.approx(report["macs"] / (64 * 16) / cycles)
    assert 0 < report["max_l2_bytes"] <= hardware["ocm_size"]
    assert 0 < report["max_lrm_bytes"] <= hardware["lrm_size"]
    assert report["bound"]["mac"] == -(-report["macs"] // (64 * 16))
    assert report["over_bound"] == pytest.approx(cycles / report["bound"]["cycles"])
    assert report["bound"]["external_bytes"] <= report["ext_read_bytes"] + report["ext_write_bytes"]
    assert all(layer["cycles"]["total"] >= layer["bound"]["mac"] for layer in report["layers"])


def test_errors_are_those_against_onnxruntime(digits_run):
    output = report_of(digits_run)["outputs"][0]
    actual = np.load(digits_run / "output0.npy")
    fixed = np.load(digits_run / "output0.fixed.npy")
    np.testing.assert_allclose(actual, fixed / 2.0 ** output["frac_bits"], rtol=1e-6)
    (expected,) = evaluate(MODEL, [pixels(SEVEN)])
    assert output["error"]["float"]["snr_db"] == pytest.approx(decibels(expected, actual), abs=0.05)
    assert output["error"]["float"]["mse"] == pytest.approx(((expected - actual) ** 2).mean(), 0.01)
    assert output["error"]["float"]["snr_db"] > 30
    assert [best["index"] for best in output["largest"]] == list(np.argsort(-actual[0])[:5])


@pytest.mark.parametrize("model", ["quantized.onnx", "fixed.onnx", "program.qo"])
def test_a_run_goes_on_from_any_stage(tilewright, digits_run, tmp_path, model):
    done = tilewright(
        "run", digits_run / model, "-i", SEVEN, "--product=QC-N", "-o", tmp_path, "--json"
    )
    assert done.stderr == ""
    assert done.stdout == (tmp_path / "report.json").read_text()
    assert report_of(tmp_path)["cycles"] == report_of(digits_run)["cycles"]
    for name in ["program.qo", "input0.fixed.npy", "output0.fixed.npy"]:
        assert (tmp_path / name).read_bytes() == (digits_run / name).read_bytes()


def test_the_steps_one_by_one_give_the_same_program(tilewright, digits_run, tmp_path):
    tilewright("simplify", MODEL, "-o", "s.onnx", cwd=tmp_path)
    tilewright("quantize", "s.onnx", *CALIBRATE, "--threads=1", "-o", "q.onnx", cwd=tmp_path)
    formats = tilewright("fix", "q.onnx", "-o", "f.onnx", "--formats", cwd=tmp_path).stdout
    tilewright("compile", "f.onnx", "--product=QC-N", "-o", "p.qo", "--source=p.c", cwd=tmp_path)
    assert report_of(digits_run)["outputs"][0]["name"] in formats
    assert (tmp_path / "p.c").read_text() == (digits_run / "program.c").read_text()
    assert (tmp_path / "p.qo").read_bytes() == (digits_run / "program.qo").read_bytes()
    described = json.loads(tilewright("inspect", tmp_path / "p.qo", "--json").stdout)
    assert described["hardware"]["product"] == "QC-N"


def test_extracted_pieces_make_up_the_whole(tilewright, tmp_path):
    nodes = [
        helper.make_node(op, [a], [b], op)
        for op, a, b in [("Abs", *"xa"), ("Sqrt", *"ab"), ("Neg", *"by")]
    ]
    save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2]}, ["y"])
    flags = ["--match=Sqrt", "--before=0.onnx", "--out=1.onnx", "--rest=2.onnx"]
    tilewright("extract", "m.onnx", *flags, cwd=tmp_path)
    values = [np.array([[-4, 9]], "f")]
    for index, expected in enumerate([[4, 9], [2, 3], [-2, -3]]):
        values = evaluate(tmp_path / f"{index}.onnx", values)
        assert values[0].tolist() == [expected]


def test_the_printed_report(tilewright, digits_run, tmp_path):
    text = tilewright("run", digits_run / "program.qo", "-i", SEVEN, cwd=tmp_path).stdout
    report = report_of(tmp_path / "tilewright-runs" / "program")
    assert f"Cycles: {report['cycles']['total']:,}" in text
    assert f"FixedPoint32<{report['outputs'][0]['frac_bits']}>" in text
    assert "Largest of output 0  7 (" in text
    assert all(layer["name"] in text for layer in report["layers"])


def test_a_program_runs_on_other_hardware_that_holds_it(tilewright, digits_run, tmp_path):
    tilewright("run", digits_run / "program.qo", "-i", SEVEN, "--ext-read-bw=1GB/s", "-o", tmp_path)
    report = report_of(tmp_path)
    assert report["hardware"]["product"] == "QC-N"
    assert report["cycles"]["total"] > report_of(digits_run)["cycles"]["total"]
    assert (tmp_path / "output0.npy").read_bytes() == (digits_run / "output0.npy").read_bytes()


def test_hardware_from_a_report_with_a_byte_order_mark(tilewright, digits_run, tmp_path):
    saved = b"\xef\xbb\xbf" + (digits_run / "report.json").read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "hw.json").write_bytes(saved)
    flags = ["--clock-ghz=1", "--hw", tmp_path / "hw.json", "-o", tmp_path / "run"]
    tilewright("run", digits_run / "program.qo", *flags)
    expected = report_of(digits_run)["hardware"] | {"clock_ghz": 1}
    assert report_of(tmp_path / "run")["hardware"] == expected


def test_the_power_table_is_used(tilewright, digits_run, tmp_path):
    events = report_of(digits_run)["events"]
    table = {"version": 1, "picojoules": dict.fromkeys(events, 0) | {"mac": 2}}
    (tmp_path / "power.json").write_text(json.dumps(table))
    flags = ["--power-table", tmp_path / "power.json", "-o", tmp_path]
    tilewright("run", digits_run / "program.qo", *flags)
    assert report_of(tmp_path)["estimated_mj"] == pytest.approx(events["mac"] * 2e-9)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_gives_what_its_samples_give(tilewright, digits_run, tmp_path, threads):
    flags = ["--batch", DIGITS / "samples", "--product=QC-N", f"--threads={threads}", "--check"]
    tilewright("run", digits_run / "fixed.onnx", *flags, "-o", tmp_path)
    stacked = np.load(tmp_path / "output0.batch.fixed.npy")
    assert list(stacked.argmax(-1).ravel()) == list(range(10))
    np.testing.assert_array_equal(stacked[7], np.load(digits_run / "output0.fixed.npy"))
    assert report_of(tmp_path)["samples"][7]["file"] == str(SEVEN)


def test_repeated_inputs_are_a_batch(tilewright, digits_run, tmp_path):
    inputs = [f"--input={DIGITS}/samples/{digit}.png" for digit in (3, 1, 4)]
    assert (
        "Batch of 3" in tilewright("run", digits_run / "program.qo", *inputs, "-o", tmp_path).stdout
    )
    assert list(np.load(tmp_path / "output0.batch.npy").argmax(-1).ravel()) == [3, 1, 4]


def test_inputs_by_name_and_in_any_order(tilewright, tmp_path):
    node = helper.make_node("Sub", ["a", "a=b"], ["y"])
    save_model(tmp_path / "m.onnx", [node], {"a": ["n", "k"], "a=b": [1, 4]}, ["y"])
    np.save(tmp_path / "1.npy", [1.0, 2, 3, 4])
    np.save(tmp_path / "2.npy", [4.0, 3, 2, 1])
    flags = ["-i", "a=b=1.npy", "-i", "a=2.npy", "--input-shape", "a=1x4", "-o", "run"]
    tilewright("run", "m.onnx", *flags, cwd=tmp_path)
    assert report_of(tmp_path / "run")["calibration"] == "inputs"
    np.testing.assert_allclose(np.load(tmp_path / "run/output0.npy"), [[3, 1, -1, -3]], atol=0.05)


def test_inputs_truncate_toward_zero_and_saturate_with_a_warning(tilewright, digits_run, tmp_path):
    step = 2.0 ** -report_of(digits_run)["inputs"][0]["frac_bits"]
    values = np.zeros(64, "f")
    values[:4] = [1.9 * step, -1.9 * step, 1e20, -1e20]
    np.save(tmp_path / "x.npy", values.reshape(1, 8, 8))
    done = tilewright("run", digits_run / "program.qo", "-i", tmp_path / "x.npy", "-o", tmp_path)
    assert "2 of 64 values may saturate" in done.stderr
    assert list(np.load(tmp_path / "input0.fixed.npy").flat[:4]) == [1, -1, 2**31 - 1, -(2**31)]


def test_noise_is_declared(tilewright, tmp_path):
    done = tilewright("run", save_linear(tmp_path / "m.onnx"), "-o", tmp_path / "run")
    assert "accuracy figures mean nothing" in done.stderr
    assert report_of(tmp_path / "run")["calibration"] == "noise"


def test_flags_that_cannot_matter_get_a_warning(tilewright, digits_run, tmp_path):
    flags = ["--activations=symmetric", *CALIBRATE, "-o", tmp_path]
    messages = tilewright("run", digits_run / "program.qo", *flags).stderr
    assert "--activations has no effect" in messages
    assert "calibration has no effect" in messages


def test_max_cycles_is_a_gate(tilewright, digits_run, tmp_path):
    cycles = report_of(digits_run)["cycles"]["total"]
    run = ("run", digits_run / "program.qo", "-i", SEVEN, "-o", tmp_path)
    tilewright(*run, f"--max-cycles={cycles}")
    assert "--max-cycles" in tilewright(*run, f"--max-cycles={cycles - 1}", status=1).stderr
    assert report_of(tmp_path)["cycles"]["total"] == cycles


def wrapped_clang(folder, script):
    """An environment whose device compiler runs a shell script first."""
    clang = shutil.which("clang-19") or shutil.which("clang")
    (folder / "clang").write_text(f'#!/bin/sh\n{script}\nexec {clang} "$@"\n')
    (folder / "clang").chmod(0o755)
    return os.environ | {"TILEWRIGHT_CLANG": str(folder / "clang"), "TERM": "xterm"}


def test_check_finds_a_wrong_program(tilewright, tmp_path):
    change_weights = r"""
    for word; do case $word in */constants.S)
        LC_ALL=C sed -i 'y/0123456789ABCDEFGHIJ/ABCDEFGHIJ0123456789/' "${word%/*}/constants.bin"
    esac; done"""
    environment = wrapped_clang(tmp_path, change_weights)
    flags = ["--check", "--threads=1", "-o", tmp_path / "run"]
    done = tilewright("run", save_linear(tmp_path / "m.onnx"), *flags, env=environment, status=1)
    assert "output 'y' differs from the reference" in done.stderr
    assert report_of(tmp_path / "run")["check"] == "failed"


def test_the_cache_is_by_content(tilewright, tmp_path):
    model = save_linear(tmp_path / "m.onnx")
    np.save(tmp_path / "samples.npy", np.random.default_rng(0).standard_normal((4, 16)))

    def cached(*flags):
        flags = ["--calibrate", tmp_path / "samples.npy", "-o", tmp_path / "run", "--check", *flags]
        tilewright("run", model, *flags, env=os.environ | {"TILEWRIGHT_CACHE": str(tmp_path / "c")})
        return report_of(tmp_path / "run")["cached"]

    assert cached() == []
    assert cached() == ["quantize", "compile"]
    assert cached("--no-cache") == []
    assert cached("--product=QC-P") == ["quantize"]
    assert cached("--activations=symmetric") == []
    for part in (tmp_path / "c").glob("*.1"):
        part.write_bytes(part.read_bytes()[:-1] + b"?")
    assert cached() == []
    np.save(tmp_path / "samples.npy", 3 * np.load(tmp_path / "samples.npy"))
    assert cached() == []

    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w", size_threshold=0)
    assert "quantize" not in cached()
    (-np.fromfile(tmp_path / "w", "f")).tofile(tmp_path / "w")
    assert cached() == []


def test_the_trace_has_every_core_of_every_cluster(tilewright, tmp_path):
    model = save_convolutions(tmp_path / "m.onnx")  # enough work for four cores
    hardware = ["--product=QC-N", "--cores=4", "--clusters=4"]
    tilewright("run", model, *hardware, "--trace", "-o", tmp_path / "run")
    events = json.loads((tmp_path / "run/trace.json").read_text())["traceEvents"]
    assert {event["pid"] for event in events if event["ph"] == "X"} == set(range(1, 17))


def test_the_trace_has_each_layer_and_queue(digits_run):
    report = report_of(digits_run)
    events = json.loads((digits_run / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = {
        name: [e for e in events if e["ph"] == "X" and e["tid"] == tid]
        for tid, name in names.items()
    }
    for layer in report["layers"]:
        slices = [e for e in tracks["layers"] if e["name"] == layer["name"]]
        assert sum(e["args"]["cycles"] for e in slices) == pytest.approx(
            layer["cycles"]["total"], abs=len(slices)
        )
    stalls = sum(e["args"]["cycles"] for e in tracks["stalls"])
    assert 0 < stalls <= report["cycles"]["data_ocm"] + report["cycles"]["data_external"]
    assert len(tracks) == 6
    for slices in tracks.values():
        assert slices[-1]["ts"] + slices[-1]["dur"] <= 1000 * report["latency_ms"] + 1e-6
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(slices))


def test_progress_is_drawn_on_a_terminal_only(tilewright, tmp_path):
    environment = wrapped_clang(tmp_path, "sleep 0.2")  # quick work draws no bar
    words = ["compile", save_linear(tmp_path / "m.onnx"), "-o", tmp_path / "m.qo"]
    assert "\033" not in tilewright(*words, env=environment).stderr
    screen, terminal = pty.openpty()
    subprocess.run([COMMAND, *words], stdout=subprocess.DEVNULL, stderr=terminal, env=environment)
    assert os.read(screen, 1 << 16).endswith(b"\r\033[K")
