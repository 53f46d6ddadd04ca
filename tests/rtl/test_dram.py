"""With a DRAM, the simulator still counts the RTL's cycles. The model is test_lockstep.py's."""

import numpy as np
import pytest
from conftest import ROOT
from test_engine import run_digits

import tilewright as tw

MEMORIES = [("lpddr4-3200x32", 1.7), ("ddr4-2400x16", 1)]
PATTERNS = [
    ("move", 8192, 8, 8192, 2),
    ("move", 64, 256, 32768, 0),
    ("move", 64, 256, 32768, 1),
    ("move", 4, 2048, 256, 2),
    ("move", 256, 64, 1000, 2),
    ("read_singly", 64, 128, 32768),
    ("load_words", 50, 4),
]


@pytest.mark.parametrize(("memory", "ghz"), MEMORIES)
def test_patterns_of_access(memory, ghz):
    kernel = tw.build_kernel(ROOT / "tests/kernels/dram.c", product="4x4")
    fields = {"ocm_size": 128 << 10, "lrm_size": 1024, "four_bit_mode_en": 1, "warn_races": False}

    def cycles(engine, entry, *arguments):
        config = tw.DeviceConfiguration(4, memory=memory, cycle_time_ns=1 / ghz, **fields)
        config.engine = engine
        device = tw.DeviceManager().get_device(config)
        device.load_kernel(kernel)
        device.run_kernel(entry, [device.allocate([16 << 20], np.int8), *arguments])
        return device.cycles

    for pattern in PATTERNS:
        assert cycles("sim", *pattern) == pytest.approx(cycles("rtl", *pattern), rel=0.03), pattern


@pytest.mark.parametrize(("memory", "ghz"), MEMORIES)
def test_a_network(tmp_path, memory, ghz):
    flags = "--product=4x4", "--ocm-size=128kB", "--lrm-size=1kB", "--check"
    flags += f"--memory={memory}", f"--clock-ghz={ghz}"
    sim, rtl = (run_digits(tmp_path / e, *flags, f"--engine={e}") for e in ("sim", "rtl"))
    assert sim["cycles"]["total"] == pytest.approx(rtl["cycles"]["total"], rel=0.03)
    assert sim["events"]["dram_row"] == pytest.approx(rtl["events"]["dram_row"], abs=1)
