"""A two-layer language model on the RTL."""

import runpy

import numpy as np
import pytest
from conftest import ROOT

import tilewright as tw

models = runpy.run_path(str(ROOT / "tests" / "python" / "language_models.py"))


def test_the_rtl_gives_the_logits_and_the_cycles_of_the_simulator(tmp_path):
    folder = models["write_folder"](tmp_path / "model")
    settings = {"context": 16, "weight_bits": 4, "cache": tmp_path / "cache", "check": True}
    sim, rtl = (
        tw.LanguageModel(folder, tw.HWConfig(product="QC-N"), engine=engine, **settings).generate(
            "Hello", 3
        )
        for engine in ("sim", "rtl")
    )
    assert rtl.report["engine"] == "rtl"
    np.testing.assert_array_equal(sim.logits, rtl.logits)
    for cycles in "prefill_cycles", "cycles_per_token":
        assert sim.report[cycles] == pytest.approx(rtl.report[cycles], rel=0.03)
