"""The whole machine against the simulator, on the random programs of lockstep.c."""

import os
import shutil
import subprocess

import pytest
from conftest import BUILD, RTL, VERILATOR

SMALL = ["mesh=4", "ocm-size=128kB", "lrm-size=1kB"]
NOISY = [*SMALL, "macs-per-pe=8", "random-init=true"]
UNUSUAL = [*SMALL, "macs-per-pe=32", "border-width=1", "four-bit-weights=false"]
UNUSUAL += ["ocm-read-latency=3", "fetch-line-size=32", "fetch-cache-size=1kB"]


def lockstep(count, settings, **environment):
    command = [BUILD / "tests" / "lockstep", "1", str(count), *settings]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def cycles(count, settings, **environment):
    """Each program's cycles on the simulator and on the RTL, once they have agreed on all else."""
    done = lockstep(count, settings, **environment)
    assert done.returncode == 0, done.stderr
    rows = [tuple(map(int, line.split()[1:])) for line in done.stdout.splitlines()]
    assert len(rows) == count
    return rows


@pytest.mark.parametrize("side", [4, 32])
def test_lint_is_clean(side):
    command = [VERILATOR, "--lint-only", "-Wall", "-fno-dfg", "--top-module", "tw_top"]
    command += ["--unroll-count", "9", f"-GSide={side}", "-F", "memory.f", "-F", "core.f"]
    done = subprocess.run(command, cwd=RTL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_decoder_is_the_instruction_table():
    written = subprocess.check_output([BUILD / "tests" / "write_isa_package"], text=True)
    assert (RTL / "tw_isa_pkg.sv").read_text() == written, "run make rtl-isa"


def assert_close(rows):
    assert [rtl for _, rtl in rows] == pytest.approx([sim for sim, _ in rows], rel=0.01)


def test_noise_and_stalls_change_cycles_and_no_result():
    quiet = cycles(100, [*NOISY, "seed=1"])
    assert_close(quiet)
    stalled = cycles(100, [*NOISY, "seed=2", "rtl-stalls=5"])
    assert sum(rtl for _, rtl in stalled) > sum(rtl for _, rtl in quiet)


def test_the_default_qc_n():
    assert_close(cycles(10, ["product=QC-N"]))


def test_waves_are_written(tmp_path):
    cycles(1, [*SMALL, f"waves={tmp_path / 'run.fst'}"])
    header = (tmp_path / "run.fst").read_bytes()[:330]
    assert header[0] == 0  # an FST file starts with a header block,
    assert int.from_bytes(header[17:25], "big") > 10_000  # which holds its last time


# What is there, and what a fault makes of it. One model holds them all, and $PLANTED picks one.
FAULTS = {
    "rounding": ("mesh/tw_arithmetic_pkg.sv", "return half;", "return half && !{};"),
    "sums": ("mesh/tw_macs.sv", ": 32'(dot);", ": {} ? 32'(dot[15:0]) : 32'(dot);"),
    "forwarding": ("mesh/tw_pe_control.sv", "return execute_q.", "return !{} && execute_q."),
    "late results": ("mesh/tw_sequencer.sv", "awaits_late = ", "awaits_late = !{} && "),
    "accumulators": ("mesh/tw_sequencer.sv", "awaits_mac = (", "awaits_mac = !{} && ("),
    "unread planes": ("mesh/tw_sequencer.sv", "overtakes_mac = ", "overtakes_mac = !{} && "),
    "unread weights": ("core/tw_weight_guard.sv", "(!weights_read_i", "(!{} && !weights_read_i"),
    "scalar loads": ("core/tw_decode.sv", "awaited = loading_q", "awaited = {} ? '0 : loading_q"),
    "transfers": ("memory/tw_dma_local.sv", ": data[l];", ": data[l] ^ 32'({} && l == 3);"),
}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = shutil.copytree(RTL, tmp_path_factory.mktemp("planted") / "rtl")
    for number, (name, right, wrong) in enumerate(FAULTS.values(), 1):
        text = (folder / name).read_text()
        assert text.count(right) == 1, f"{name} has changed"
        is_chosen = f'$c1("(*getenv(\\"PLANTED\\") == {ord("0") + number})")'
        (folder / name).write_text(text.replace(right, wrong.format(is_chosen)))
    return str(folder)


def test_unusual_hardware_while_no_fault_is_chosen(planted):
    assert_close(cycles(50, UNUSUAL, TILEWRIGHT_RTL=planted, PLANTED="0"))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(planted, fault):
    number = list(FAULTS).index(fault) + 1
    done = lockstep(50, UNUSUAL, TILEWRIGHT_RTL=planted, PLANTED=str(number))
    assert done.returncode == 1
    assert "differs" in done.stderr or "bad address" in done.stderr
