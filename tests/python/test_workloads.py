"""`sweep --rates`: several models on one chip, within limits."""

import json
import re
from xml.etree import ElementTree

import pytest
from conftest import call
from runs import save_linear

GRID = "--product=4x4,QC-N", "--ocm-size=32kB,1MB"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workload")
    save_linear(folder / "small.onnx")
    save_linear(folder / "large.onnx", (1, 64, 128))
    return folder


def ask(folder, *flags, grid=GRID):
    done = call("sweep", "small.onnx", "large.onnx", *grid, *flags, "-o", "out", cwd=folder)
    return json.loads((folder / "out/sweep.json").read_text()), done.stdout


def points_on(result, chip):
    return [point for point in result["points"] if point["settings"] == chip["settings"]]


def test_load_waits_and_power_follow_from_the_points(folder):
    result, _ = ask(folder, "--rates=3000,500")
    assert len(result["together"]) == 4
    for chip in result["together"]:
        small, large = points_on(result, chip)
        assert chip["load"] == pytest.approx(3 * small["latency_ms"] + large["latency_ms"] / 2)
        waits = [model["worst_wait_ms"] for model in chip["models"]]
        assert waits == pytest.approx([large["latency_ms"], small["latency_ms"]])
        idle_mw = small["estimated_mj_by_component"]["idle"] * small["fps"]
        frames_mw = 3000 * small["estimated_mj"] + 500 * large["estimated_mj"]
        assert chip["estimated_mw"] == pytest.approx(frames_mw + (1 - chip["load"]) * idle_mw)
        assert idle_mw > small["estimated_leakage_mw"]
        assert chip["estimated_mm2"] == small["estimated_mm2"]


def test_models_that_each_reach_a_rate_may_not_together(folder):
    result, _ = ask(folder, "--rates=1")
    smallest = min(result["together"], key=lambda chip: chip["estimated_mm2"])
    rate = 0.999 * min(point["fps"] for point in points_on(result, smallest))
    result, text = ask(folder, f"--rates={rate}", f"--min-fps={rate}")
    assert result["smallest"][-1]["configurations"][0]["settings"] == smallest["settings"]
    cheapest, cheaper = result["answer"]["cheapest"], result["answer"]["next_cheaper"]
    areas = [chip["estimated_mm2"] for chip in result["together"] if chip["load"] <= 1]
    assert cheapest["estimated_mm2"] == min(areas) > smallest["estimated_mm2"]
    assert cheaper["exceeds"] == ["load"]
    assert [model["worst_wait_ms"] for model in cheaper["models"]] == [None, None]
    assert "Its load stops it" in text


@pytest.mark.parametrize("flag", ["--max-mw", "--max-mm2"])
def test_lifting_a_limit_as_told_is_just_enough(folder, flag):
    result, text = ask(folder, "--rates=30", f"{flag}=0.001")
    assert result["answer"]["cheapest"] is None
    limit = float(re.search(rf"Lift {flag} by .*, to ([\d.]+):", text)[1])
    assert ask(folder, "--rates=30", f"{flag}={limit}")[0]["answer"]["cheapest"]
    assert not ask(folder, "--rates=30", f"{flag}={0.98 * limit}")[0]["answer"]["cheapest"]


def test_rates_that_are_too_high_and_two_limits_at_once(folder):
    _, text = ask(folder, "--rates=1e6")
    share = float(re.search(r"Lower the rates to ([\d.]+)%", text)[1]) / 100
    assert ask(folder, f"--rates={share * 1e6}")[0]["answer"]["cheapest"]
    result, text = ask(folder, "--rates=30", "--max-mw=0.001", "--max-mm2=0.001")
    assert result["answer"]["nearest"]["exceeds"] == ["estimated_mw", "estimated_mm2"]
    assert "Its power stops it" in text and "Its area stops it" in text


def test_cores_of_their_own(folder):
    grid = "--product=QC-N", "--cores=2,3", "--ocm-size=2MB"
    result, _ = ask(folder, "--rates=3000,500", "--own-cores", grid=grid)
    (chip,) = result["together"]
    small, large = points_on(result, chip)
    part = small["hardware"]
    assert (part["cores"], part["ocm_size"], part["ext_read_efficiency"]) == (1, 1 << 20, 0.4)
    assert chip["load"] == pytest.approx(max(3 * small["latency_ms"], large["latency_ms"] / 2))
    assert [model["worst_wait_ms"] for model in chip["models"]] == [0, 0]
    assert chip["estimated_mm2"] > 1.8 * small["estimated_mm2"]
    assert "cannot share out --cores 3" in result["impossible"][0]["error"]


def test_the_plot_and_the_page(folder):
    result, text = ask(folder, "--rates=30")
    dots = ElementTree.parse(folder / "out/together.svg").iter("{http://www.w3.org/2000/svg}circle")
    assert len(list(dots)) == 2 * len(result["together"])
    page = (folder / "out/sweep.html").read_text()
    assert text[text.index("Cheapest chip") :] in page
    assert page.count("Energy by layer on --product 4x4 --ocm-size 32kB") == 2
    result, _ = ask(folder)
    assert "together" not in result and not (folder / "out/together.svg").exists()
