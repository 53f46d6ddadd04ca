"""The engine "rtl" as users meet it: `run --engine rtl`, and kernels from Python."""

import json
import os
import runpy
import subprocess
import sys

import numpy as np
import onnx
import pytest
from conftest import BUILD, ROOT

import tilewright as tw

DIGITS = ROOT / "examples" / "digits"
EXAMPLES = ROOT / "examples" / "kernels"
KERNELS = ROOT / "tests" / "kernels"


def run_digits(folder, *flags, status=0, **environment):
    command = [BUILD / "tilewright", "run", DIGITS / "digits.onnx", "--product=QC-N"]
    command += ["--calibrate", DIGITS / "calibration.npy", "--input", DIGITS / "samples/7.png"]
    command += ["--out", folder, *flags]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == status, done.stderr
    return done.stderr if status else json.loads((folder / "report.json").read_text())


def test_a_network_gives_the_same_run_folder(tmp_path):
    runs = {
        "sim": [],
        "rtl": ["--engine", "rtl", "--check"],
        "stalled": ["--engine", "rtl", "--rtl-stalls", "1"],
    }
    sim, rtl, stalled = (run_digits(tmp_path / name, *flags) for name, flags in runs.items())
    assert (sim["engine"], rtl["engine"]) == ("sim", "rtl")
    assert sim["files"] == rtl["files"]
    assert len({(tmp_path / name / "output0.fixed.npy").read_bytes() for name in runs}) == 1
    assert sim["cycles"]["total"] == pytest.approx(rtl["cycles"]["total"], rel=0.01)
    assert sim["unchecked_cycles"] == 0
    assert stalled["cycles"]["total"] > rtl["cycles"]["total"]

    parts = [rtl["cycles_outside_layers"], *(layer["cycles"] for layer in rtl["layers"])]
    assert {cause: sum(part[cause] for part in parts) for cause in rtl["cycles"]} == rtl["cycles"]
    assert sum(rtl["cycles"].values()) == 2 * rtl["cycles"]["total"]
    for event in "instruction", "mac":
        assert rtl["events"][event] == sim["events"][event]


def test_a_state_stays_from_frame_to_frame(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]>
        total (float[5] x, float[5] s) => (float[5] y, float[5] t) { t = Add(s, x) y = Neg(t) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    frames = np.arange(15, dtype="f").reshape(3, 5) - 6
    np.save(tmp_path / "frames.npy", frames)
    command = "compile net.onnx --state=s=t --calibrate=frames.npy --product=QC-N -o net.qo"
    subprocess.run([BUILD / "tilewright", *command.split()], cwd=tmp_path, check=True)
    cycles = {}
    for engine in "sim", "rtl":
        session = tw.Job(tmp_path / "net.qo", engine=engine).session()
        for _ in range(2):
            session.reset()
            sums = [session.step(frame)["y"] for frame in frames]
            np.testing.assert_array_equal(sums, -frames.cumsum(0))
        assert session.report["engine"] == engine
        cycles[engine] = session.report["cycles"]["total"]
    assert cycles["sim"] == pytest.approx(cycles["rtl"], rel=0.02)


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        (["--engine", "vcs"], {}, "choose from sim, rtl"),
        (["--waves", "run.fst"], {}, "waves needs the engine 'rtl'"),
        (["--engine", "rtl", "--cores", "2"], {}, "the RTL cannot have more than one core"),
        (
            ["--engine", "rtl"],
            {"TILEWRIGHT_VERILATOR": "no-such-verilator", "TILEWRIGHT_CACHE": ""},
            "needs the package verilator",
        ),
    ],
)
def test_what_cannot_run_is_named(tmp_path, flags, environment, message):
    assert message in run_digits(tmp_path / "run", *flags, status=2, **environment)


def device_with(path, engine="rtl", **fields):
    """It has the hardware of `--product QC-N`, whose model is built already."""
    config = tw.DeviceConfiguration(engine=engine, four_bit_mode_en=1, **fields)
    device = tw.DeviceManager().get_device(config)
    device.load_kernel(tw.build_kernel(path, product="QC-N"))
    return device


def run_example(name, monkeypatch):
    def load(source, cores=1):
        return device_with(EXAMPLES / source, profile=True, check_races=True)

    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("host.load", load)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize("name", ["conv", "fully_connected", "interrupt", "edge_filter"])
def test_the_example_kernels(name, monkeypatch, capsys):
    run_example(name, monkeypatch)
    assert capsys.readouterr().out.endswith("The result is NumPy's.\n")


def test_a_plain_loop_over_bytes_is_refused_at_its_line(monkeypatch):
    with pytest.raises(tw.DeviceFault, match=r"gemm_kernel.c:\d+: .*the RTL lacks v"):
        run_example("gemm", monkeypatch)


def call(device, entry, array, *arguments):
    buffer = device.allocate_and_copy_ndarray(array)
    device.run_kernel(entry, [buffer, *arguments])
    return device.copy_ndarray_from_device(buffer, array.shape, array.dtype)


def test_the_device_library(capfd):
    device = device_with(KERNELS / "library.c")
    text = np.arange(700, dtype=np.int64).astype(np.int8)
    on_simulator = call(
        device_with(KERNELS / "library.c", "sim"), "shuffle_bytes", text, 3, 10, 301
    )
    np.testing.assert_array_equal(call(device, "shuffle_bytes", text, 3, 10, 301), on_simulator)
    call(device, "print_text", np.frombuffer(b"from the RTL\0", np.uint8))
    assert "from the RTL" in capfd.readouterr().out


FAULTS = {
    "reduce": r"in reduce \(vredsum.vs .*the RTL lacks vredsum.vs",
    "add_bytes": "the RTL lacks v.* on narrow elements",
    "look_next_door": r"vluxei32.v .*outside a PE's own LRM",
    "read_nowhere": "bad address: a read .*at 0x00000040",
    "copy_outside_l2": "exactly one end in L2",
    "jump_away": "a jump to 0x00002000",
    "trap": "the program trapped",
    "spin": "its cycle limit of 5000",
}


def test_faults_are_named_and_leave_the_device_usable():
    device, words = device_with(KERNELS / "rtl_faults.c", cycle_limit=5000), np.zeros(64, np.int32)
    for entry, message in FAULTS.items():
        with pytest.raises(tw.DeviceFault, match=message):
            call(device, entry, words)
        assert call(device, "answer", words)[0] == 42


def test_races_are_found_beside_the_rtl():
    device = device_with(KERNELS / "rtl_faults.c", check_races=True)
    with pytest.raises(tw.DeviceFault, match="DMA race"):
        call(device, "forget_to_wait", np.zeros(64, np.int32))
