"""--memory: a DRAM behind the external ports. tests/rtl/test_dram.py holds it to the RTL."""

import json

import numpy as np
import pytest
from conftest import call
from devices import device_with
from runs import report_of, save_linear

import tilewright as tw

LPDDR4, PEAK = "lpddr4-3200x32", 12.8
READ, WRITE, BOTH = range(3)
ROW, BANKS = 4096, 8


def moved(size, runs, stride, how=READ, ghz=1, cores=1, memory=LPDDR4):
    """The GB/s that were delivered."""
    device = device_with("dram.c", cores, memory=memory, cycle_time_ns=1 / ghz, warn_races=False)
    data = device.allocate([2 * runs * stride], np.int8)
    device.run_kernel("move", [data, size, runs, stride, how])
    return cores * size * runs * (2 if how == BOTH else 1) / device.cycles * ghz


@pytest.mark.parametrize("ghz", [0.1, 0.4, 1.7, 5])
def test_reads_and_writes_share_one_bus_at_any_clock(ghz):
    reads, writes, both = (moved(8192, 128, 8192, how, ghz) for how in (READ, WRITE, BOTH))
    assert 0.8 * PEAK < both < min(reads, writes) <= max(reads, writes) < PEAK
    assert reads == pytest.approx(PEAK * (1 - 280 / 3904), rel=0.04)


def test_cores_share_it_too():
    assert 0.8 * PEAK < moved(8192, 128, 8192, BOTH, cores=4) < PEAK


def test_scattered_reads_wait_for_rows():
    """A burst of 64 bytes each tRRD over all banks, and each tRAS + tRP in one."""
    refreshed = 1 - 280 / 3904
    assert moved(64, 4096, ROW) == pytest.approx(64 / 10 * refreshed, rel=0.02)
    assert moved(64, 1024, BANKS * ROW) == pytest.approx(64 / 60.625 * refreshed, rel=0.02)
    assert moved(4, 4096, ROW) < 0.03 * PEAK


def test_latency_is_in_nanoseconds():
    for ghz in 1, 4:
        device = device_with("dram.c", memory=LPDDR4, cycle_time_ns=1 / ghz)
        device.run_kernel("load_words", [device.allocate([4000], np.int8), 1000, 4])
        assert device.cycles / ghz / 1000 == pytest.approx(85 + 12 / ghz, abs=4)


@pytest.mark.parametrize(
    ("name", "peak"), [("lpddr4-1600x16", 3.2), ("LPDDR5", 25.6), ("ddr4-3200x64", 25.6)]
)
def test_a_name_gives_the_rate(name, peak):
    delivered = moved(8192, 128, 8192, memory=name, ghz=2)
    assert 0.8 * min(peak, 24 * 0.8) < delivered < min(peak, 24 * 0.8)  # the port's default


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_linear(tmp_path_factory.mktemp("model") / "linear.onnx", (1, 64, 128))


def run(model, folder, *flags):
    call("run", model, "--product=4x4", "--no-compare", "-o", folder, *flags)
    return report_of(folder)


def test_a_run_has_its_energy_and_its_report_repeats_it(model, tmp_path):
    report = run(model, tmp_path, f"--memory={LPDDR4}", "--check")
    memory, events = report["hardware"]["memory"], report["events"]
    picojoules = events["ext_read_byte"] * memory["read_byte_pj"]
    picojoules += events["ext_write_byte"] * memory["write_byte_pj"]
    picojoules += events["dram_row"] * memory["row_pj"]
    standby = memory["standby_mw"] * report["latency_ms"] / 1000
    external = report["estimated_mj_by_component"]["external"]
    assert external == pytest.approx(picojoules / 1e9 + standby)
    assert events["dram_row"] >= report["bound"]["external_bytes"] / ROW
    assert report["bound"]["external"] > report["bound"]["external_bytes"] / PEAK * 1.7
    assert report["over_bound"] > 1

    hardware = tw.HWConfig.from_dict(report["hardware"])
    assert hardware.to_dict() == report["hardware"]
    assert json.loads(hardware.to_device_configuration().memory) == memory
    again = run(model, tmp_path / "again", "--hw", tmp_path / "report.json")
    assert again["cycles"] == report["cycles"]
    capped = run(tmp_path / "program.qo", tmp_path / "capped", "--ext-read-bw=1GBps")
    assert capped["cycles"]["total"] > 2 * report["cycles"]["total"]


def test_a_file_and_its_figures_in_a_sweep(model, tmp_path):
    (tmp_path / "mine.json").write_text(f'{{"like": "{LPDDR4}", "name": "mine", "share": "25%"}}')
    memories = [LPDDR4, tmp_path / "mine.json"]
    flags = {"product": "4x4", "memory": memories, "vary": {"memory-controller-ns": [40, 900]}}
    result = tw.sweep(model, tmp_path / "out", rates=[1], **flags)
    usual, late, mine, _ = (point["cycles"]["total"] for point in result["points"])
    assert usual < late and usual < mine
    assert result["points"][2]["hardware"]["memory"]["name"] == "mine"
    asleep = result["together"][0]["estimated_mw_by_component"]["external"]
    assert asleep == pytest.approx(2 * 1.2, rel=0.01)


def test_none_undoes_it_and_given_latencies_stay():
    with_dram = tw.HWConfig(memory=LPDDR4, settings={"fetch_latency": 7}).to_dict()
    assert (with_dram["ext_read_latency"], with_dram["fetch_latency"]) == (0, 7)
    undone = tw.HWConfig(memory=LPDDR4, settings={"memory": "none"})
    assert undone.to_dict() == tw.HWConfig().to_dict()


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        ("ddr3", "not a file, nor lpddr4"),
        ("lpddr4-3200x32b", "not a file, nor lpddr4"),
        ("", "not a file, nor lpddr4"),
        ("lpddr4-9999x32", "533 to 4267"),
        ("lpddr4-3200x24", "16, 32, 64 or 128"),
        ({"banks": 8}, '"megatransfers" is missing'),
        ({"like": "ddr4", "trc_ns": 1}, "no such figure"),
        ({"like": "ddr4", "banks": 65}, "between 1 and 64"),
        ({"like": "ddr4", "trfc_ns": 7800}, "refresh"),
        ({"like": "ddr4", "version": 2}, "newer"),
        ({"like": "ddr4", "name": 50 * "x"}, "1 to 47 bytes"),
    ],
)
def test_a_bad_memory_is_refused(model, tmp_path, memory, message):
    if isinstance(memory, dict):
        (tmp_path / "memory.json").write_text(json.dumps(memory))
        memory = tmp_path / "memory.json"
    assert message in call("run", model, f"--memory={memory}", "-o", tmp_path, status=2).stderr
