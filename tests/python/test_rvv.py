"""compile --target rvv: under QEMU, the exported C gives the integers of the fixed-point model."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from bench import rvv
from bench.random_graphs.generate import network
from conftest import BUILD, ROOT
from runs import evaluate
from test_fixed_onnx import write_graphs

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


def test_the_commands_in_the_manual(tmp_path):
    page = (ROOT / "docs" / "rvv.md").read_text().partition("## The files")[0]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]])
    blocks = re.findall(r"(?:^    .*\n)+", page.replace("clang-19", CLANG), re.MULTILINE)
    assert len(blocks) == 3
    for index, commands in enumerate(blocks):
        subprocess.run(
            ["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
        )
        if index > 0:
            actual = np.fromfile(tmp_path / "output.bin", np.int32)
            np.testing.assert_array_equal(
                actual, np.load(tmp_path / "run/output0.fixed.npy").ravel()
            )
            (tmp_path / "output.bin").unlink()


def write_main(folder):
    """The example's main, for any ports, and with a workspace full of rubbish."""
    header = (folder / "network.h").read_text()
    text = (ROOT / "examples" / "rvv" / "main.c").read_text()
    places = []
    for kind in "input", "output":
        size = "0"
        for count in re.findall(f"NETWORK_{kind.upper()}\\d+_COUNT", header):
            places.append(f"{kind} + {size}")
            size += f" + {count}"
        text = text.replace(f"{kind}[NETWORK_{kind.upper()}0_COUNT]", f"{kind}[{size}]")
    if first := re.search(r"const (u?int8_t) \*input0, (u?int8_t) ", header):
        text = text.replace("static int32_t input", f"static {first[1]} input")
        text = text.replace(", output[", f"; static {first[2]} output[")
    rubbish = "for (size_t i = 0; i < sizeof workspace; i++) ((volatile char *)workspace)[i] = i;"
    call = f"{rubbish} network_run(workspace, {', '.join(places)})"
    (folder / "main.c").write_text(text.replace("network_run(workspace, input, output)", call))
    return folder / "main.c"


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
    actual = execute(tmp_path, x, vlen, main=write_main(tmp_path))
    np.testing.assert_array_equal(actual, np.concatenate(outputs))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_primitives(tilewright, tmp_path, seed):
    [model] = write_graphs(tmp_path, seed, 1, 40, 1500)
    tilewright("compile", model, "--target", "rvv", "-o", tmp_path)
    counts = re.findall(r"INPUT\d+_COUNT (\d+)", (tmp_path / "network.h").read_text())
    x, y = np.split(np.fromfile(model.with_suffix(".bin"), np.int32), [sum(map(int, counts))])
    main = write_main(tmp_path)
    for vlen in 128, 256:
        np.testing.assert_array_equal(execute(tmp_path, x, vlen, (32, 64)[seed % 2], main), y)


def test_bytes_at_the_ports_and_bands(tilewright, tmp_path):
    """In bands, the block's wide middle never exists whole."""
    model, fixed, sizes = tmp_path / "model.onnx", tmp_path / "fixed.onnx", []
    rvv.save_model(rvv.Network(4, 96, [rvv.Conv(64), rvv.Conv(64, 3, 64), rvv.Conv(4)]), model)
    tilewright("fix", model, "--io-bits=8", "-o", fixed)
    x = np.random.default_rng(0).integers(-128, 128, (1, 4, 96, 96), np.int32)
    [y] = evaluate(fixed, [x])
    for size in "16MB", "256kB":
        folder = tmp_path / size
        tilewright(
            "compile", fixed, "--target=rvv", "--io-bits=8", "--ocm-size", size, "-o", folder
        )
        actual = execute(folder, x.astype(np.int8), 128, main=write_main(folder))
        np.testing.assert_array_equal(actual.view(np.uint8), y.ravel())
        sizes.append(
            int(re.search(r"WORKSPACE_BYTES (\d+)", (folder / "network.h").read_text())[1])
        )
    assert sizes[1] < 64 * 96 * 96 < sizes[0]


@pytest.mark.parametrize(("layers", "most"), [(rvv.CONVOLUTION, 0.35), (rvv.BLOCK, 0.8)])
def test_instructions_a_mac(tilewright, tmp_path, layers, most):
    assert 1 / 16 < rvv.measure(tilewright, layers, tmp_path, 128) <= most


def test_the_size_of_an_lrm_is_said_to_have_no_effect(tilewright, tmp_path):
    done = tilewright("compile", DIGITS, "--target=rvv", "--lrm-size=8kB", "-o", tmp_path)
    assert "--lrm-size has no effect" in done.stderr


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
