"""Files that each release wrote still open, and give the outputs that they gave then."""

import csv
import json
import shutil

import numpy as np
import pytest
from conftest import ROOT
from devices import run
from numpy.lib.stride_tricks import sliding_window_view
from runs import assert_bit_exact, contents, decibels, report_of

import tilewright as tw

RELEASES = sorted(path for path in (ROOT / "tests" / "releases").iterdir() if path.is_dir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    """A copy of a release's files, as the current folder."""
    folder = shutil.copytree(request.param, tmp_path / "release")
    monkeypatch.chdir(folder)
    return folder


def members(value, path=""):
    """The path of every member of some JSON, with each array's items taken as one."""
    if isinstance(value, dict):
        return {path}.union(*(members(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(members(item, f"{path}[]") for item in value))
    return {path}


@pytest.mark.parametrize("file", ["program.qo", "fixed.onnx"])
def test_integer_files_give_the_same_bits(tilewright, release, file):
    tilewright("run", f"run/{file}", "--input=input.npy", "--product=QC-N", "--check", "--out=new")
    for name in "input0.fixed", "output0.fixed", "output1.fixed", "output0", "output1":
        then, now = (np.load(release / folder / f"{name}.npy") for folder in ("run", "new"))
        np.testing.assert_array_equal(now, then, strict=True)


def test_a_quantized_model_is_lowered_with_its_ranges(tilewright, release):
    flags = "--input=input.npy", "--product=QC-N", "--check", "--out=new"
    tilewright("run", "run/quantized.onnx", *flags)
    assert_bit_exact(release / "new")
    then, now = report_of(release / "run"), report_of(release / "new")
    for k, output in enumerate(then["outputs"]):
        assert [now["outputs"][k][end] for end in ("min", "max")] == [output["min"], output["max"]]
        # The lowering may change, within its rounding.
        assert decibels(np.load(f"run/output{k}.npy"), np.load(f"new/output{k}.npy")) > 55


def test_a_run_folder_becomes_a_page(tilewright, release):
    tilewright("report", "run", "-o", "page.html")
    page, report = (release / "page.html").read_text(), report_of(release / "run")
    assert f"{report['cycles']['total']:,}" in page
    assert all(layer["name"] in page for layer in report["layers"])


def test_a_new_run_replaces_the_folder_and_keeps_every_member(tilewright, release):
    then, files = report_of(release / "run"), set(contents(release / "run"))
    (release / "hardware.json").write_text(json.dumps(then["hardware"]))
    flags = "--calibrate=samples.npy", "--input=input.npy", "--hw=hardware.json", "--check"
    tilewright("run", "small.onnx", *flags, "--out=run")
    now = report_of(release / "run")
    assert members(then) <= members(now)
    assert then["hardware"].items() <= now["hardware"].items()
    assert files <= set(contents(release / "run"))


def test_a_power_table_is_used(tilewright, release):
    flags = "run/program.qo", "--input=input.npy", "--product=QC-N"
    tilewright("run", *flags, "--out=default")
    tilewright("run", *flags, "--power-table=power.json", "--out=own")
    default, own = (report_of(release / name)["estimated_mj"] for name in ("default", "own"))
    assert own != default


def test_a_sweep_is_taken_further(tilewright, release):
    def read():
        with open("sweep/sweep.csv", newline="") as table:
            return json.loads((release / "sweep/sweep.json").read_text()), next(csv.reader(table))

    then, columns_then = read()
    flags = "--calibrate=samples.npy", "--product=QC-N", "--ocm-size=256kB,1MB,2MB"
    tilewright("sweep", "small.onnx", *flags, "--out=sweep")
    now, columns_now = read()
    assert members(then) <= members(now)
    assert set(columns_then) <= set(columns_now)
    assert [p["settings"] for p in now["points"][:2]] == [p["settings"] for p in then["points"]]


def test_a_kernel_runs(release):
    device = tw.DeviceManager().get_device(tw.DeviceConfiguration(check_races=True))
    device.load_kernel(tw.get_kernel(release / "edge_filter.qo"))
    image = np.random.default_rng(0).integers(0, 40, (19, 23), np.uint8)
    edges = np.zeros_like(image)
    run(device, "find_edges", image, edges, *image.shape)
    sobel, windows = np.outer([1, 2, 1], [-1, 0, 1]), sliding_window_view(np.pad(image, 1), (3, 3))
    expected = abs(np.tensordot(windows, sobel)) + abs(np.tensordot(windows, sobel.T))
    np.testing.assert_array_equal(edges, expected.clip(0, 255))
