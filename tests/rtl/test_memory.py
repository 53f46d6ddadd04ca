"""The RTL's memory system against the simulator, with memory_bench.cpp and write_transfers.c."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("TILEWRIGHT_BUILD", "build")).resolve()
VERILATOR = os.environ.get("TILEWRIGHT_VERILATOR", "verilator")
MOBILENET = ROOT.parent / "shared/data/models/mobilenet_v2_qdq.onnx"


class Geometry(NamedTuple):
    side: int
    border: int
    l2_bytes: int
    lrm_bytes: int
    l2_extra_latency: int


# Sizes that are no power of two, the narrow ring, and too few lanes for a description.
ODD = Geometry(4, 1, 131088, 1040, 2)
QC_N = Geometry(8, 2, 1 << 20, 4096, 0)


def build_bench(geometry, folder, rtl=ROOT / "rtl"):
    side, border, l2_bytes, lrm_bytes, latency = geometry
    defines = f"-DSIDE={side} -DL2_BYTES={l2_bytes} -DLRM_BYTES={lrm_bytes}"
    flags = (
        "--cc --exe --top-module tw_memory -Wall --assert --x-initial unique --x-assign unique "
        "-fno-dfg --unroll-count 5 --expand-limit 4 --output-split-cfuncs 500 -o bench "
        f"-GSide={side} -GBorder={border} -GL2Bytes={l2_bytes} -GLrmBytes={lrm_bytes} "
        f"-GL2ExtraLatency={latency}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    sources = ["-F", rtl / "memory.f", ROOT / "tests/rtl/memory_bench.cpp"]
    compiler = ["-CFLAGS", f"-std=c++17 {defines} -I{ROOT / 'rtl/sim'}"]
    subprocess.run([VERILATOR, *flags.split(), *sources, *compiler, "--Mdir", folder], check=True)
    tools = ["CXX=c++", "LINK=c++", "AR=ar", "OPT_FAST=-O1", f"-j{os.cpu_count()}"]
    subprocess.run(["make", "-s", "-C", folder, "-f", "Vtw_memory.mk", *tools], check=True)
    return folder / "bench"


@pytest.fixture(scope="module")
def benches():
    built = {}

    def bench_for(geometry):
        if geometry not in built:
            built[geometry] = build_bench(geometry, BUILD / f"memory-bench-{geometry.side}")
        return built[geometry]

    return bench_for


def write_script(*arguments):
    command = [BUILD / "tests/write_transfers", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def play(bench, script, mode):
    return subprocess.run([bench, str(mode)], input=script, capture_output=True, check=False)


def totals(played):
    assert played.returncode == 0, played.stderr
    words = played.stdout.decode().splitlines()[-1].split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def compile_network(folder, model, *flags):
    program = folder / "network.qo"
    hardware = ["--product", "QC-N", "--ocm-size", "1MB"]
    subprocess.run(
        [BUILD / "tilewright", "compile", model, *flags, *hardware, "-o", program], check=True
    )
    return program


@pytest.mark.parametrize("geometry", [ODD, QC_N])
@pytest.mark.parametrize("seed", [1, 2])
def test_random_transfers_under_stalls_and_other_traffic(benches, geometry, seed):
    counts = totals(play(benches(geometry), write_script("random", *geometry, seed, 100), seed))
    assert counts["transfers"] > 200
    assert counts["faults"] > 3
    assert counts["weight_steps"] > 1000


def test_stalls_change_cycles_and_not_results(benches):
    script = write_script("random", *ODD, 3, 30)
    cycles = {totals(play(benches(ODD), script, mode))["cycles"] for mode in ("quiet", 4, 6)}
    assert len(cycles) == 3


def test_transfers_of_the_digits(benches, tmp_path):
    digits = ROOT / "examples/digits"
    program = compile_network(
        tmp_path, digits / "digits.onnx", "--calibrate", digits / "calibration.npy"
    )
    assert totals(play(benches(QC_N), write_script("network", program, 1000), 2))["transfers"] > 10


@pytest.mark.skipif(not MOBILENET.exists(), reason="../shared is not there")
def test_transfers_of_mobilenet(benches, tmp_path):
    program = compile_network(tmp_path, MOBILENET)
    assert totals(play(benches(QC_N), write_script("network", program, 3), 2))["transfers"] > 200


def test_a_planted_fault_is_found(tmp_path):
    rtl = shutil.copytree(ROOT / "rtl", tmp_path / "rtl")
    source = rtl / "memory/tw_dma_local.sv"
    sound = "read_coordinate[1+b][l] >= coordinate_t"
    assert sound in source.read_text()
    source.write_text(source.read_text().replace(sound, sound.replace(">=", ">")))
    bench = build_bench(ODD, tmp_path / "bench", rtl)
    played = play(bench, write_script("random", *ODD, 1, 100), "quiet")
    assert played.returncode == 1
    assert b"differs" in played.stderr
