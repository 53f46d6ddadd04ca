"""compile --target rvv: under QEMU, the exported C gives the integers of the fixed-point model."""

import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from bench.random_graphs.generate import network
from conftest import ROOT
from runs import evaluate

import tilewright as tw

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
SEEDS = range(*map(int, os.environ.get("TILEWRIGHT_SEEDS", "0:3").split(":")))
CLANG = shutil.which("clang-19") or "clang"


def execute(folder, data, vlen, xlen=32, main=ROOT / "examples" / "rvv" / "main.c", status=0):
    program = folder / f"network{xlen}"
    if not program.exists():
        target = f"--target=riscv{xlen}", f"-march=rv{xlen}im_zve32x_zvl128b"
        flags = "-O1", "-Wall", "-Werror", "-ffreestanding", "-nostdlib", "-fuse-ld=lld"
        sources = main, folder / "network.c", folder / "weights.c"
        subprocess.run([CLANG, *target, *flags, "-I", folder, *sources, "-o", program], check=True)
    cpu = f"rv{xlen},v=true,vext_spec=v1.0,vlen={vlen}"
    done = subprocess.run(
        [f"qemu-riscv{xlen}", "-cpu", cpu, program], input=data.tobytes(), capture_output=True
    )
    assert done.returncode == status, done.stderr
    return np.frombuffer(done.stdout, np.int32)


def test_one_build_gives_the_simulators_integers_at_any_vlen(tilewright, tmp_path):
    run, folder = tmp_path / "run", tmp_path / "new" / "rvv"
    tilewright("run", DIGITS, "--input", DIGITS.with_name("samples") / "7.png", "--out", run)
    tilewright("compile", run / "fixed.onnx", "--target", "rvv", "-o", folder)
    x, y = (np.load(run / f"{name}0.fixed.npy") for name in ("input", "output"))
    for vlen, xlen in (128, 32), (256, 32), (1024, 32), (128, 64):
        np.testing.assert_array_equal(execute(folder, x, vlen, xlen), y.ravel())

    tw.Job(run / "fixed.onnx").export_rvv(tmp_path / "wide", vlen=512)
    np.testing.assert_array_equal(execute(tmp_path / "wide", x, 512), y.ravel())
    execute(tmp_path / "wide", x, 256, status=2)


def main_for(output_count):
    """The example's main, for more outputs, and with a workspace full of rubbish."""
    text = (ROOT / "examples" / "rvv" / "main.c").read_text()
    places, size = [], "0"
    for k in range(output_count):
        places.append(f"output + {size}")
        size += f" + NETWORK_OUTPUT{k}_COUNT"
    rubbish = "for (size_t i = 0; i < sizeof workspace; i++) ((volatile char *)workspace)[i] = i;"
    return text.replace("output[NETWORK_OUTPUT0_COUNT]", f"output[{size}]").replace(
        "network_run(workspace, input, output)",
        f"{rubbish} network_run(workspace, input, {', '.join(places)})",
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_network(tilewright, tmp_path, seed):
    graph, model, fixed = network(seed), tmp_path / "model.onnx", tmp_path / "fixed.onnx"
    onnx.save(graph.model(), model)
    tilewright("fix", model, "-o", fixed)
    vlen = graph.pick(128, 512)
    flags = "--vlen", vlen, "--ocm-size", graph.pick("128kB", "1MB")
    tilewright("compile", fixed, "--target", "rvv", *flags, "-o", tmp_path)
    x = np.random.default_rng(seed).integers(
        -(2**29), 2**29, graph.inputs[0].values[0].shape, np.int32
    )
    outputs = [y.ravel() for y in evaluate(fixed, [x])]
    (tmp_path / "main.c").write_text(main_for(len(outputs)))
    actual = execute(tmp_path, x, vlen, main=tmp_path / "main.c")
    np.testing.assert_array_equal(actual, np.concatenate(outputs))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "arm"], "neither mesh nor rvv"),
        (["--vlen", "128"], "needs --target rvv"),
        (["--target", "rvv", "--vlen", "64"], "a power of two from 128"),
        (["--target", "rvv", "--vlen", "wide"], "not a number of bits"),
        (["--target", "rvv", "--cores", "2"], "--cores does not go with --target rvv"),
        (["--target", "rvv", "--steady-state"], "steady-state does not go with"),
        (["--target", "rvv", "-o", DIGITS], "a folder is wanted"),
    ],
)
def test_bad_usage_writes_nothing(tilewright, tmp_path, flags, message):
    assert message in tilewright("compile", DIGITS, "-o", tmp_path / "x", *flags, status=2).stderr
    assert not list(tmp_path.iterdir())
