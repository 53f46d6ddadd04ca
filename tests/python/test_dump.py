"""`compile --dump` shows what each pass of the compiler left."""

import re
from pathlib import Path

import pytest
from conftest import call
from runs import report_of

import tilewright as tw

DIGITS = Path(__file__).parents[2] / "examples" / "digits" / "digits.onnx"
PASSES = ["legalize", "chain", "fuse", "plan", "select", "place", "tile", "allocate", "schedule"]
PASSES += ["loops", "share", "prefetch", "hoist", "pipeline", "unroll", "emit"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump") / "run"
    call("run", DIGITS, "-o", folder)
    return folder


def dump(model, name, *flags):
    return call("compile", model, "--dump", name, *flags).stdout


def test_dumps_agree_with_the_program(run):
    texts = {name: dump(run / "fixed.onnx", name) for name in PASSES}
    assert texts["emit"] == (run / "program.c").read_text()
    report = report_of(run)
    kernels = re.findall(r"^(k\d+): \S+ for (v\d+), from '(.*)'$", texts["plan"], re.MULTILINE)
    assert {layer for _, _, layer in kernels} == {layer["name"] for layer in report["layers"]}
    for name in "select", "tile", "allocate", "schedule", "loops":
        assert re.findall(r"^k\d+", texts[name], re.MULTILINE) == [k for k, _, _ in kernels]
    stored = re.findall(r"^(v\d+) = .*, stored", texts["fuse"], re.MULTILINE)
    assert {value for _, value, _ in kernels} <= set(stored)
    assert ", fused" in texts["fuse"] and ", fused" not in texts["chain"]
    assert set(re.findall(r" (b\d+)\[", texts["plan"])) == set(re.findall(r"b\d+", texts["place"]))
    in_use = re.findall(r"(\d+) bytes of L2 in use", texts["allocate"])
    assert max(map(int, in_use)) == report["max_l2_bytes"]


def test_the_passes_of_the_kernel_ir(run):
    flags = ["--product=4x4", "--cores=2"]
    names = PASSES[PASSES.index("loops") : -1]
    texts = {name: dump(run / "fixed.onnx", name, *flags) for name in names}
    assert "tw_share_steps" not in texts["loops"] and "tw_share_steps" in texts["share"]
    assert "next_sums" not in texts["hoist"] and "next_sums" in texts["pipeline"]
    assert " < 1; " in texts["pipeline"] and " < 1; " not in texts["unroll"]


def test_a_dump_can_go_with_a_program(run, tmp_path):
    printed = dump(run / "fixed.onnx", "tile", "-o", tmp_path / "net.qo")
    assert (tmp_path / "net.qo").read_bytes() == (run / "program.qo").read_bytes()
    assert printed == tw.Job(run / "fixed.onnx").dump("tile")
    assert printed != dump(run / "fixed.onnx", "tile", "--product", "QC-N")


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("fixed.onnx", ["--dump", "tiles"], "the passes are " + ", ".join(PASSES)),
        ("fixed.onnx", [], "--out FILE is missing"),
        ("fixed.onnx", ["--dump", "tile", "--json"], "--json does not go with --dump"),
        ("fixed.onnx", ["--dump", "tile", "--source", "x.c"], "--out FILE is missing"),
        ("program.qo", ["--dump", "tile"], "compiled already"),
    ],
)
def test_refusals(run, model, flags, message):
    assert message in call("compile", run / model, *flags, status=2).stderr
