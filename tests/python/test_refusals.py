"""Bad input gets exit status 2 and a message that names the cause, and changes no file."""

import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import COMMAND, DIGITS
from onnx import helper
from runs import contents, report_of, save_linear, save_model


@pytest.fixture(scope="module")
def work(tmp_path_factory, digits_run):
    folder = tmp_path_factory.mktemp("refusals")
    shutil.copy(DIGITS / "digits.onnx", folder / "m.onnx")
    shutil.copytree(digits_run, folder / "old")
    for name in ["m.onnx", "old/fixed.onnx", "old/program.qo"]:
        whole = (folder / name).read_bytes()
        (folder / f"half-{os.path.basename(name)}").write_bytes(whole[: len(whole) // 2])
    (folder / "empty.onnx").touch()
    (folder / "text.png").write_text("no picture")
    (folder / "broken.json").write_text('{"product": "QC-N",\n}')
    (folder / "typo.json").write_text('{"ocm_sise": "2MB"}')
    (folder / "mine").mkdir()
    (folder / "mine" / "program.c").write_text("int main;")
    np.save(folder / "wide.npy", np.zeros((1, 1, 8, 9), "f"))
    np.save(folder / "nan.npy", np.full((1, 1, 8, 8), np.nan, "f"))
    det = helper.make_node("Det", ["x"], ["y"], "determinant")
    save_model(folder / "det.onnx", [det], {"x": [1, 7, 7]}, ["y"])
    save_linear(folder / "free.onnx", (1, "tokens", 16))
    return folder


REFUSALS = {
    "run": "MODEL is missing",
    "run m.onnx --chek": "--chek",
    "run m.onnx --prod QC-N": "did you mean --product",
    "run missing.onnx": "missing.onnx: No such file",
    "run mine": "mine: not a regular file",
    "run empty.onnx": "empty.onnx",
    "run half-m.onnx": "half-m.onnx",
    "run half-fixed.onnx": "half-fixed.onnx",
    "run half-program.qo": "half-program.qo",
    "inspect half-m.onnx": "half-m.onnx",
    "run det.onnx": "determinant",
    "run free.onnx": "--input-shape",
    "run free.onnx --input-shape x=1x0x16": "holds no numbers",
    "run free.onnx --input-shape x=1x-2x16": "--input-shape",
    "run free.onnx --input-shape z=1x2x16": "'z'",
    "run m.onnx -i wide.npy": "wide.npy",
    "run m.onnx -i nan.npy": "nan.npy",
    "run m.onnx -i text.png": "text.png",
    "run m.onnx -i imgae=nan.npy": "no input 'imgae'",
    "run m.onnx -i nan.npy --batch mine": "not both",
    "run m.onnx --calibrate mine": "mine",
    "run m.onnx --calibrate nan.npy": "nan.npy",
    "run m.onnx --mean 1,2": "--mean",
    "run m.onnx --mean 0,485,0,456,0,406": "--mean",
    "run m.onnx --std 0": "--std",
    "run m.onnx --activations both": "asymmetric, symmetric",
    "run m.onnx --threads 0": "--threads",
    "run m.onnx --max-cycles many": "--max-cycles",
    "run m.onnx --product QC-X": "--product",
    "run m.onnx --ocm-size 1kB": "--ocm-size",
    "run m.onnx --macs-per-pe 7": "--macs-per-pe",
    "run m.onnx --hw broken.json": "broken.json: line 2",
    "run m.onnx --hw typo.json": "ocm_sise",
    "run m.onnx --power-table broken.json": "broken.json",
    "run old/quantized.onnx --tranges broken.json": "broken.json",
    "run old/program.qo --product QC-U": "old/program.qo",
    "run old/program.qo --ocm-size 2MB": "bytes of L2",
    "run m.onnx -o mine": "mine/program.c is not from an earlier run",
    "run m.onnx -o m.onnx": "m.onnx: Not a directory",
    "run old/fixed.onnx -o old": "would replace",
    "simplify m.onnx -o ./m.onnx": "would be overwritten",
    "quantize m.onnx": "--out FILE is missing",
    "quantize m.onnx -o nowhere/q.onnx": "nowhere/q.onnx",
    "quantize old/fixed.onnx -o q.onnx": "quantized already",
    "fix old/program.qo -o f.onnx": "no fixed-point form",
    "compile det.onnx -o p.qo": "determinant",
    "compile m.onnx -o mine": "is a folder",
    "extract m.onnx -o part.onnx": "--match",
    "extract m.onnx --match nothing -o part.onnx": "nothing",
    "extract m.onnx --match ( -o part.onnx": "(",
    "extract m.onnx --match .* -o a.onnx --rest a.onnx": "the same file",
    "report mine -o r.html": "mine is not a run folder",
    "report old -o old/report.json": "would be overwritten",
    "sweep m.onnx -o s --ocm-size 2MB,,4MB": "--ocm-size",
    "sweep m.onnx -o s --ocm-size 1kB,2kB": "--ocm-size",
    "sweep m.onnx -o s --cores 1 --cores 2": "twice",
    "sweep det.onnx -o s": "determinant",
}


@pytest.mark.parametrize("command", REFUSALS)
def test_refusal(tilewright, work, command):
    before = contents(work)
    done = tilewright(*command.split(), cwd=work, status=2)
    assert REFUSALS[command] in done.stderr.partition("tilewright: error: ")[2]
    assert done.stdout == ""
    assert contents(work) == before


def test_a_missing_compiler_is_named(tilewright, work):
    done = tilewright("run", "old/fixed.onnx", cwd=work, env={"PATH": str(work)}, status=2)
    assert "install clang" in done.stderr


def test_a_fault_is_status_1_and_writes_nothing(tilewright, work):
    before = contents(work)
    done = tilewright("run", "old/program.qo", "--cycle-limit=100", cwd=work, status=1)
    assert "limit" in done.stderr
    assert contents(work) == before


def small_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))


@pytest.mark.parametrize(
    "command",
    [
        "run old/program.qo -o new/run",
        "run copy.qo -o old",
        "quantize m.onnx -o old/quantized.onnx",
    ],
)
def test_a_full_disk_leaves_what_was_there(tilewright, work, command):
    shutil.copy(work / "old/program.qo", work / "copy.qo")
    before = contents(work)
    done = tilewright(*command.split(), cwd=work, preexec_fn=small_disk, status=2)
    assert f"error: {command.split()[-1]}" in done.stderr
    assert contents(work) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_what_was_there(work, tmp_path, number):
    """The signal comes while a compiler that never ends is running."""
    (tmp_path / "clang").write_text(f"#!/bin/sh\ntouch {tmp_path}/started\nexec sleep 60\n")
    (tmp_path / "clang").chmod(0o755)
    (tmp_path / "tmp").mkdir()
    settings = {"TILEWRIGHT_CLANG": str(tmp_path / "clang"), "TMPDIR": str(tmp_path / "tmp")}
    before = contents(work)
    with subprocess.Popen(
        [COMMAND, "run", "m.onnx", "-o", "old"],
        cwd=work,
        env=os.environ | settings,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait(30) == -number
    assert contents(work) == before
    assert contents(tmp_path / "tmp") == {}


def test_a_new_run_replaces_only_the_old_run(tilewright, digits_run, tmp_path):
    shutil.copytree(digits_run, tmp_path / "run")
    (tmp_path / "run" / "notes.txt").write_text("mine")
    tilewright("run", digits_run / "program.qo", "-o", tmp_path / "run")
    files = report_of(tmp_path / "run")["files"]
    assert "fixed.onnx" not in files
    assert sorted(os.listdir(tmp_path / "run")) == sorted([*files, "notes.txt"])
