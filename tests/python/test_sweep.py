"""`tilewright sweep`: on local processes, after being killed, and on a Dask cluster on loopback."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from conftest import BUILD, COMMAND, ROOT
from runs import report_of, save_linear

import tilewright as package

GRID = ["--product=QC-N,QC-P", "--macs-per-pe=8,16", "--ext-read-bw=2GBps,128GBps"]


def cycles_by_settings(folder):
    points = json.loads((folder / "sweep.json").read_text())["points"]
    return [(point["settings"], point["cycles"]) for point in points]


def records(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("points/*.json")}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_linear(tmp_path_factory.mktemp("model") / "linear.onnx", (1, 64, 128))


@pytest.fixture(scope="module")
def local(tilewright, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    tilewright("sweep", model, *GRID, "-o", folder)
    return folder


def test_points_are_what_run_reports(tilewright, model, local, tmp_path):
    points = json.loads((local / "sweep.json").read_text())["points"]
    assert len({json.dumps(point["hardware"]) for point in points}) == 8
    flags = [f"--{flag}={value}" for flag, value in points[5]["settings"].items()]
    assert flags == ["--product=QC-P", "--macs-per-pe=8", "--ext-read-bw=128GBps"]
    tilewright("run", model, *flags, "-o", tmp_path)
    for key in ["model", "model_sha256", "calibration", "hardware", "cycles", "layers"]:
        assert points[5][key] == report_of(tmp_path)[key]
    assert points[5]["estimated_mw"] == pytest.approx(report_of(tmp_path)["estimated_mw"])


def test_the_table_and_the_fronts(local):
    points = json.loads((local / "sweep.json").read_text())["points"]
    with open(local / "sweep.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["cycles_total"]) for row in rows] == [p["cycles"]["total"] for p in points]
    for cost in ["macs_per_cycle", "on_chip_bytes", "estimated_mj"]:
        pairs = [(float(row["latency_ms"]), float(row[cost])) for row in rows]
        best = [not any(o != p and o[0] <= p[0] and o[1] <= p[1] for o in pairs) for p in pairs]
        assert [point["pareto"][cost] for point in points] == best
    dots = ElementTree.parse(local / "pareto.svg").iter("{http://www.w3.org/2000/svg}circle")
    assert len(list(dots)) == 3 * len(points)


def test_min_fps_names_the_smallest(model, local):
    def smallest(fps):
        lists = {"product": ["QC-N", "QC-P"], "macs_per_pe": [8, 16]}
        result = package.sweep(model, local, **lists, ext_read_bw="2GBps,128GBps", min_fps=fps)
        return [list(c["settings"].values()) for c in result["smallest"][0]["configurations"]]

    before = records(local)
    points = json.loads((local / "sweep.json").read_text())["points"]
    assert smallest(1) == [["QC-N", "8", "2GBps"]]
    assert smallest(0.999 * points[1]["fps"]) == [["QC-N", "8", "128GBps"]]
    assert smallest(1e12) == []
    assert records(local) == before


def test_impossible_points_and_names_that_stay_text(tilewright, tmp_path):
    names = ['=1+1,"<b>".onnx', "plain.onnx"]
    for name in names:
        save_linear(tmp_path / name)
    flags = ["--ocm-size=1kB, 1MB,1 MiB", "--min-fps=1", "-o", "s"]
    text = tilewright("sweep", *names, *flags, cwd=tmp_path).stdout
    result = json.loads((tmp_path / "s/sweep.json").read_text())
    assert [point["model"] for point in result["points"]] == names
    assert [point["settings"] for point in result["impossible"]] == [{"ocm-size": "1kB"}] * 2
    assert result["impossible"][0]["error"] in text
    assert "Smallest hardware for 1 FPS on every model" in text
    with open(tmp_path / "s/sweep.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["model"] == "'" + names[0]
    assert "--ocm-size" in rows[2]["error"]
    assert names[0] in "".join(ElementTree.parse(tmp_path / "s/pareto.svg").getroot().itertext())


def test_a_killed_sweep_resumes(tilewright, model, local, tmp_path):
    words = ["sweep", model, *GRID, "--threads=1", "-o", tmp_path]
    with subprocess.Popen([COMMAND, *words]) as process:
        wait_until(lambda: len(records(tmp_path)) >= 2)
        process.kill()
    kept = records(tmp_path)
    assert len(kept) < 8
    tilewright(*words)
    assert kept.items() < records(tmp_path).items()
    assert cycles_by_settings(tmp_path) == cycles_by_settings(local)


def test_passing_trouble_is_not_recorded(tilewright, model, tmp_path):
    done = tilewright("sweep", model, *GRID, "-o", tmp_path, env={"PATH": str(tmp_path)}, status=2)
    assert "8 of 8 points are not measured" in done.stderr
    assert records(tmp_path) == {}


def test_a_dask_cluster_that_loses_a_worker(model, local, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    (tmp_path / "cluster").mkdir()
    settings = {"PYTHONPATH": str(ROOT / "python"), "TILEWRIGHT_BUILD": str(BUILD)}
    settings["TMPDIR"] = str(tmp_path / "cluster")

    with ExitStack() as stack:

        def start(*words, **options):
            process = stack.enter_context(subprocess.Popen(list(map(str, words)), **options))
            stack.callback(process.kill)
            return process

        def start_dask(program, *words):
            words += ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
            module = (sys.executable, "-m", f"distributed.cli.dask_{program}")
            return start(*module, *words, cwd=tmp_path / "cluster", env=os.environ | settings)

        start_dask("scheduler", f"--port={port}", f"--scheduler-file={tmp_path / 'ready'}")
        wait_until((tmp_path / "ready").exists)
        # The first worker is alone until it dies, so it surely holds the model and a point.
        doomed = start_dask("worker", address, "--nthreads=1", "--no-nanny")
        # A relative folder means nothing to the workers.
        words = ["sweep", model, *GRID, "--scheduler", address, "-o", "out"]
        sweep = start(COMMAND, *words, cwd=tmp_path)
        wait_until(lambda: records(tmp_path / "out") or sweep.poll() is not None)
        doomed.kill()
        assert len(records(tmp_path / "out")) < 8
        for _ in range(2):
            start_dask("worker", address, "--nthreads=1", "--no-nanny")
        assert sweep.wait(120) == 0
    assert cycles_by_settings(tmp_path / "out") == cycles_by_settings(local)
