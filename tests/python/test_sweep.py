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
from distributed import Client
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
    for cost in ["macs_per_cycle", "on_chip_bytes", "estimated_mj", "estimated_mm2"]:
        pairs = [(float(row["latency_ms"]), float(row[cost])) for row in rows]
        best = [not any(o != p and o[0] <= p[0] and o[1] <= p[1] for o in pairs) for p in pairs]
        assert [point["pareto"][cost] for point in points] == best
    dots = ElementTree.parse(local / "pareto.svg").iter("{http://www.w3.org/2000/svg}circle")
    assert len(list(dots)) == 4 * len(points)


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
    assert "Smallest hardware for 1 FPS on every model, each alone" in text
    with open(tmp_path / "s/sweep.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["model"] == "'" + names[0]
    assert "--ocm-size" in rows[2]["error"]
    assert names[0] in "".join(ElementTree.parse(tmp_path / "s/pareto.svg").getroot().itertext())
    assert "<b>" not in (tmp_path / "s/sweep.html").read_text()


def test_any_setting_varies(tilewright, model, tmp_path):
    result = package.sweep(model, tmp_path, product="4x4", vary={"ext_read_latency": [10, 900]})
    near, far = result["points"]
    assert far["settings"] == {"product": "4x4", "ext-read-latency": "900"}
    assert far["hardware"]["ext_read_latency"] == 900
    assert far["cycles"]["total"] > near["cycles"]["total"] + 890
    assert "--vary ext-read-latency=900" in (tmp_path / "sweep.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary=latency=1,2", "--latency: there is no such hardware setting"),
        ("--vary=ecc", "expected KEY=LIST"),
        ("--vary=ocm_size=1MB --ocm-size=2MB", "given twice"),
        ("--rates=30,15", "2 rates do not suit 1 model"),
        ("--rates=30fps", "expected numbers"),
        ("--rates=30,", "expected numbers"),
        ("--rates=0", "above 0"),
        ("--max-mw=300", "give its --rates"),
        ("--own-cores", "needs --rates"),
    ],
)
def test_a_bad_question_is_refused(tilewright, model, tmp_path, flags, message):
    assert message in tilewright("sweep", model, *flags.split(), "-o", tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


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


class Cluster(ExitStack):
    """A Dask scheduler on loopback, and the processes around it."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        (folder / "cluster").mkdir()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{port}"
        ready = folder / "ready"
        self.scheduler = self.dask("scheduler", f"--port={port}", f"--scheduler-file={ready}")
        wait_until(ready.exists)

    def start(self, *words, **options):
        process = self.enter_context(subprocess.Popen(list(map(str, words)), **options))
        self.callback(process.kill)
        return process

    def dask(self, program, *words, **settings):
        words += ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        module = (sys.executable, "-m", f"distributed.cli.dask_{program}")
        home = self.folder / "cluster"
        environment = os.environ | {"PYTHONPATH": "", "TMPDIR": str(home)} | settings
        return self.start(*module, *words, cwd=home, env=environment)

    def worker(self, **settings):
        usual = {"PYTHONPATH": str(ROOT / "python"), "TILEWRIGHT_BUILD": str(BUILD)}
        return self.dask("worker", self.address, "--nthreads=1", "--no-nanny", **usual | settings)

    def wait_for_workers(self, count):
        with Client(self.address) as client:
            client.wait_for_workers(count, timeout=120)

    def sweep(self, model):
        """A relative folder means nothing to the workers."""
        words = ["sweep", model, *GRID, "--scheduler", self.address, "-o", "out"]
        return self.start(COMMAND, *words, cwd=self.folder, stderr=subprocess.PIPE, text=True)


def test_a_dask_cluster_that_loses_a_worker(model, local, tmp_path):
    with Cluster(tmp_path) as cluster:
        # The first worker is alone until it dies, so it surely holds the model and a point.
        doomed, sweep = cluster.worker(), cluster.sweep(model)
        wait_until(lambda: records(tmp_path / "out") or sweep.poll() is not None)
        doomed.kill()
        assert len(records(tmp_path / "out")) < 8
        cluster.worker()
        assert sweep.wait(120) == 0
    assert cycles_by_settings(tmp_path / "out") == cycles_by_settings(local)


def test_broken_workers_are_named_and_their_points_go_elsewhere(model, local, tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.worker(TILEWRIGHT_CLANG="no-such-clang")
        cluster.worker(PYTHONPATH="")
        cluster.wait_for_workers(2)
        _noise, *complaints, last = cluster.sweep(model).communicate(timeout=120)[1].splitlines()
        assert "8 of 8 points are not measured" in last
        assert len(complaints) == 2
        assert all("worker tcp://127.0.0.1:" in line for line in complaints)
        for cause in "no-such-clang", "lacks the package tilewright":
            assert cause in "".join(complaints)
        cluster.worker()
        cluster.wait_for_workers(3)
        assert cluster.sweep(model).wait(120) == 0
    assert cycles_by_settings(tmp_path / "out") == cycles_by_settings(local)


def test_a_lost_scheduler_gets_one_line(model, tmp_path):
    with Cluster(tmp_path) as cluster:
        sweep = cluster.sweep(model)
        assert any("no workers yet" in line for line in sweep.stderr)
        cluster.scheduler.kill()
        lost, last = sweep.communicate(timeout=120)[1].splitlines()
    assert f"{cluster.address}: the scheduler was lost" in lost
    assert "the same sweep again does only those" in last


@pytest.mark.parametrize("missing", ["distributed", "numpy"])
def test_a_missing_package_gets_one_line(tilewright, model, tmp_path, missing):
    text = f'raise ModuleNotFoundError("No module named {missing}", name="{missing}")'
    (tmp_path / f"{missing}.py").write_text(text)
    words = "sweep", model, "--scheduler=tcp://127.0.0.1:0", "-o", tmp_path / "out"
    done = tilewright(*words, env=os.environ | {"PYTHONPATH": str(tmp_path)}, status=2)
    _noise, first, _unmeasured = done.stderr.splitlines()
    assert missing in first and "pip" in first
