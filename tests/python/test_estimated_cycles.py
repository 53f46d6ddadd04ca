"""The compiler's cost model against the simulator, and what clang makes of its register budget."""

import re

import pytest
from runs import report_of
from test_cycles import save_convolutions


@pytest.mark.parametrize("product", ["QC-N", "QC-P", "QC-U"])
def test_estimates_follow_the_simulator(tilewright, tmp_path, product):
    run = tmp_path / "run"
    model = save_convolutions(tmp_path / "model.onnx")
    tilewright("run", model, "--product", product, "--no-compare", "--out", run)
    dump = tilewright("compile", run / "fixed.onnx", "--product", product, "--dump=tile").stdout
    estimates = {}
    for name, cycles in re.findall(r"from '(.*?)'\n.*?estimated cycles (\d+)", dump, re.DOTALL):
        estimates[name] = estimates.get(name, 0) + int(cycles)
    # The model leaves out external memory, which the first layer and the last wait for.
    for layer in report_of(run)["layers"][1:-1]:
        on_chip = layer["cycles"]["total"] - layer["cycles"]["data_external"]
        assert estimates[layer["name"]] == pytest.approx(on_chip, rel=0.2), layer["name"]

    listing = tilewright("objdump", run / "program.qo").stdout
    assert "tw.pack" in listing
    assert not re.search(r"vmv[48]r|csrr\w* \w+, vlenb", listing), "registers are copied or spilled"
