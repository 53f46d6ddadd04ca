"""Area and energy: they add up, follow the hardware's size, and are labelled."""

import csv
import json

import pytest
from conftest import DIGITS, call

NETWORK = DIGITS / "digits.onnx", "--calibrate", DIGITS / "calibration.npy"
SMALL = "--product=QC-N", "--ocm-size=1MB"


def estimate(*flags):
    return json.loads(call("run", *NETWORK, *SMALL, *flags, "--no-compare", "--json").stdout)


@pytest.fixture(scope="module")
def small():
    return estimate()


def test_energy_adds_up_by_event_component_and_layer(small):
    def millijoules(events):
        return sum(count * small["picojoules"][event] for event, count in events.items()) / 1e9

    layers = small["layers"]
    for owner in small, *layers:
        assert owner["estimated_mj"] == pytest.approx(millijoules(owner["events"]))
        assert owner["estimated_mj"] == pytest.approx(
            sum(owner["estimated_mj_by_component"].values())
        )
    outside = {
        e: n - sum(layer["events"][e] for layer in layers) for e, n in small["events"].items()
    }
    assert min(outside.values()) >= 0 and outside["mac"] == 0
    assert outside["pe_cycle"] == 64 * small["cycles_outside_layers"]["total"]
    assert small["estimated_mw"] == pytest.approx(small["estimated_mj"] * small["fps"])
    assert small["estimated_mm2"] == pytest.approx(
        sum(small["estimated_mm2_by_component"].values())
    )


@pytest.mark.parametrize(
    ("flag", "larger", "dearer"),
    [
        ("--ocm-size=16MB", {"l2"}, {"l2_read_byte", "l2_write_byte", "pe_cycle"}),
        ("--lrm-size=16kB", {"lrm"}, {"lrm_read_byte", "lrm_write_byte", "pe_cycle"}),
        ("--macs-per-pe=32", {"pes"}, {"pe_cycle"}),
        ("--clock-ghz=0.5", set(), {"pe_cycle"}),  # a longer cycle leaks more
    ],
)
def test_a_setting_moves_only_what_it_should(small, flag, larger, dearer):
    report = estimate(flag)
    for key, grown in ("estimated_mm2_by_component", larger), ("picojoules", dearer):
        for name, before in small[key].items():
            if name in grown:
                assert report[key][name] > before, name
            else:
                assert report[key][name] == pytest.approx(before), name


@pytest.mark.parametrize(
    ("flag", "pes"), [("--product=QC-P", 4), ("--cores=2", 2), ("--clusters=2", 2)]
)
def test_area_follows_the_number_of_pes(small, flag, pes):
    before, after = (r["estimated_mm2_by_component"] for r in (small, estimate(flag)))
    assert after["pes"] == pytest.approx(pes * before["pes"])
    # Cores share an L2, and clusters do not.
    assert (after["l2"] == pytest.approx(2 * before["l2"])) == (flag == "--clusters=2")


def test_leakage_is_all_that_a_slower_clock_adds_to_a_cycle(small):
    slow = estimate("--clock-ghz=0.5")
    added = 64 * (slow["picojoules"]["pe_cycle"] - small["picojoules"]["pe_cycle"])
    assert added == pytest.approx(small["estimated_leakage_mw"] * (1 / 0.5 - 1 / 1.7))


def test_a_table_replaces_only_its_own_events(small, tmp_path):
    (tmp_path / "table.json").write_text('{"version": 1, "picojoules": {"mac": 3}}')
    report = estimate("--power-table", tmp_path / "table.json")
    assert report["picojoules"] == small["picojoules"] | {"mac": 3}
    assert (small["picojoules_given"], report["picojoules_given"]) == ([], ["mac"])


def test_the_text_says_what_is_assumed_and_estimated(small):
    text = call("run", *NETWORK, *SMALL).stdout
    assert small["synthesized_ghz"] > 0
    assert f"1.7 GHz, assumed; the RTL synthesizes to {small['synthesized_ghz']:g} GHz" in text
    assert f"{small['estimated_mm2']:.3g} mm² on ASAP7" in text
    assert f"{small['estimated_mj']:.3g} mJ: cores" in text


def test_compiling_alone_gives_the_area(small, tmp_path):
    done = call("compile", *NETWORK, *SMALL, "--json", "-o", tmp_path / "digits.qo")
    assert json.loads(done.stdout)["estimated_mm2"] == small["estimated_mm2"]


def test_a_sweep_has_the_estimates_of_a_run(small, tmp_path):
    call("sweep", *NETWORK, "--product=QC-N", "--ocm-size=1MB,2MB", "--out", tmp_path)
    first, second = json.loads((tmp_path / "sweep.json").read_text())["points"]
    assert first["estimated_mm2"] == small["estimated_mm2"] < second["estimated_mm2"]
    assert first["estimated_mj_by_component"] == pytest.approx(small["estimated_mj_by_component"])
    with open(tmp_path / "sweep.csv", newline="") as table:
        areas = [float(row["estimated_mm2"]) for row in csv.DictReader(table)]
    assert areas == pytest.approx([first["estimated_mm2"], second["estimated_mm2"]], rel=1e-4)
