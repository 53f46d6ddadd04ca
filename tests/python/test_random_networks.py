"""Seeded random networks on random hardware, from ONNX to the simulator.

The integers must be onnxruntime's on fixed.onnx, and the real values near onnxruntime's on the
float model. TILEWRIGHT_SEEDS=FIRST:END tries other seeds.
"""

import os

import numpy as np
import onnx
import pytest
from bench.random_graphs.generate import network
from runs import assert_bit_exact, assert_cycles_add_up, decibels, evaluate, report_of

SEEDS = range(*map(int, os.environ.get("TILEWRIGHT_SEEDS", "0:24").split(":")))
FLOOR_DB = 15
HARDWARE = {
    "product": ["QC-N", "QC-P", "QC-U"],
    "ocm-size": ["768kB", "1MB", "16MB"],
    "lrm-size": ["1kB", "2kB", "4kB", "4kB", "16kB"],
    "macs-per-pe": [8, 16, 32],
    "ext-read-bw": ["4GBps", "128GBps"],
    "cores": [1, 1, 1, 2, 4],
    "activations": ["asymmetric", "symmetric"],
}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_network(tilewright, tmp_path, seed):
    graph, model, run = network(seed), tmp_path / "model.onnx", tmp_path / "run"
    onnx.save(graph.model(), model)
    samples = graph.inputs[0].values
    np.save(tmp_path / "samples.npy", samples)
    np.save(tmp_path / "input.npy", samples[0])
    flags = ["--calibrate", tmp_path / "samples.npy", "--input", tmp_path / "input.npy"]
    flags += [f"--{flag}={graph.pick(*values)}" for flag, values in HARDWARE.items()]
    flags += ["--check", "--out", run]
    print("tilewright run", model, *flags)
    tilewright("run", model, *flags)
    assert_bit_exact(run)
    assert_cycles_add_up(report_of(run))
    for k, expected in enumerate(evaluate(model, [samples[0]])):
        assert decibels(expected, np.load(run / f"output{k}.npy")) > FLOOR_DB
