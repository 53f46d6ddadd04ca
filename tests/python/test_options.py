"""No option is ignored: each flag of each command changes something, or else gets a warning.

The flags come from the commands' own help, so a new one fails here until EVIDENCE has a line for
it. All cases share one cache, so an option that a key left out would change nothing, and fail.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import language_models
import numpy as np
import onnx_text
import pytest
import tflite_files
from conftest import COMMAND, call
from onnx import TensorProto, helper, load, save
from PIL import Image
from runs import save_model

import tilewright as tw
from tilewright import cluster

# What each command is given in every case: its operand, and its flags. "@" is the fixtures' folder.
CALIBRATED = "--calibrate=@data"
COMMANDS = {
    "run": ("@net.onnx", f"{CALIBRATED} --product=QC-N --out=out --json"),
    "eval": ("@net.onnx", f"{CALIBRATED} --product=QC-N --data=@data --json"),
    "generate": (
        "@talker",
        "--prompt=Hi --max-tokens=2 --context=32 --product=QC-N --out=out --json",
    ),
    "sweep": ("@net.onnx", f"{CALIBRATED} --product=QC-N --out=out --json"),
    "compile": ("@net.onnx", f"{CALIBRATED} --product=QC-N --out=out"),
    "quantize": ("@net.onnx", f"{CALIBRATED} --out=out"),
    "fix": ("@net.onnx", f"{CALIBRATED} --out=out"),
    "inspect": ("@net.onnx", ""),
    "convert": ("@net.tflite", "--out=out"),
    "simplify": ("@net.onnx", "--out=out"),
    "extract": ("@net.onnx", "--match=relu --out=out"),
    "replace": ("@net.onnx", "--match=relu --function=relu --out=out"),
    "cc": ("@kernel.c", "--product=QC-N --output=out"),
    "objdump": ("@kernel.qo", ""),
    "report": ("@run", "--out=out"),
    "notebook": ("folder", ""),
}


@dataclass(frozen=True)
class Evidence:
    """The command gives another result with `given` than with `instead`."""

    given: str
    instead: str = ""
    beside: str = ""  # flags for both; "-NAME" leaves one of the command's out
    operand: str | None = None
    status: int = 0
    environment: dict = field(default_factory=dict)


CUSTOM = {"operand": "@custom.onnx", "beside": "--kernel=@relu.c"}
TALKER = "-calibrate -data"
DETECTOR = {"operand": "@detector.onnx"}
BOXES = "--stages=float -calibrate -product --data=@scene --boxes=corners --labels=@coco.json"
# OpenMP lists the threads of each team on standard error.
TEAMS = {"OMP_DISPLAY_AFFINITY": "true", "OMP_AFFINITY_FORMAT": "team of %N"}

# By flag, or by "COMMAND FLAG" where a command differs.
EVIDENCE = {
    "help": Evidence("--help"),
    "out": Evidence("--out=other"),
    "json": Evidence("--json", beside="-json"),
    "threads": Evidence("--threads=3", "--threads=1", "--no-cache", environment=TEAMS),
    "no-cache": Evidence("--no-cache", environment={"TILEWRIGHT_CACHE": "cache"}),
    # Model
    "input-shape": Evidence("--input-shape=2x3x8x8", operand="@free.onnx", beside="-calibrate"),
    "eval input-shape": Evidence("--input-shape=2x3x8x8", operand="@free.onnx"),
    "input-value": Evidence("--input-value=gain=-3", "--input-value=gain=2", operand="@pins.onnx"),
    "max-boxes": Evidence("--max-boxes=1", beside="--input-value=gain=2", operand="@pins.onnx"),
    "inspect input-value": Evidence("--input-value=gain=2", operand="@pins.onnx"),
    "extract input-value": Evidence("--input-value=gain=2", "", "--rest=rest", "@pins.onnx"),
    "extract max-boxes": Evidence("--max-boxes=1", "", "--rest=rest", "@pins.onnx"),
    "tranges": Evidence("--tranges=@wide.tranges", operand="@q.onnx", beside="-calibrate"),
    "state": Evidence("--state=s=t", "--state=s=y", operand="@loop.onnx"),
    # Calibration
    "calibrate": Evidence("--calibrate=@data/1"),
    "samples": Evidence("--samples=1"),
    "activations": Evidence("--activations=symmetric", beside="--mean=0.2"),
    "range-method": Evidence("--range-method=min-max", beside="--calibrate=@outlier.npy"),
    "percentile": Evidence("--percentile=80"),
    "weight-bits": Evidence("--weight-bits=4"),
    "activation-bits": Evidence("--activation-bits=16"),
    "activation-bits-match": Evidence(
        "--activation-bits=16 --activation-bits-match=last", "--activation-bits=16"
    ),
    "weight-bits-match": Evidence("--weight-bits=4 --weight-bits-match=last", "--weight-bits=4"),
    "target-snr": Evidence("--target-snr=60"),
    # Images
    "mean": Evidence("--mean=0.5"),
    "std": Evidence("--std=0.3"),
    "pixel-scale": Evidence("--pixel-scale=1/100"),
    "bgr": Evidence("--bgr"),
    "fit": Evidence("--fit=letterbox"),
    # Hardware
    "hw": Evidence("--hw=@slow.json"),
    "product": Evidence("--product=QC-P"),
    "ocm-size": Evidence("--ocm-size=1MB"),
    "lrm-size": Evidence("--lrm-size=2kB"),
    # Only on a model that fills the LRM does it show in the cycles, which are all that eval prints.
    "eval lrm-size": Evidence("--lrm-size=1kB", operand="@deep.onnx"),
    "macs-per-pe": Evidence("--macs-per-pe=8"),
    "clock-ghz": Evidence("--clock-ghz=0.5"),
    "cores": Evidence("--cores=2"),
    "clusters": Evidence("--clusters=2"),
    "ext-read-bw": Evidence("--ext-read-bw=1GBps"),
    "ext-write-bw": Evidence("--ext-write-bw=0.1GBps"),
    "memory": Evidence("--memory=lpddr4-3200x32"),
    "ocm-bw": Evidence("--ocm-bw=1GBps"),
    # Compiling and simulating
    "steady-state": Evidence("--steady-state"),
    "eval steady-state": Evidence("--steady-state", beside="--ext-read-bw=1GBps"),
    "io-bits": Evidence("--io-bits=8"),
    "state-bits": Evidence("--state-bits=8", beside="--state=s=t", operand="@loop.onnx"),
    "kernel": Evidence("--kernel=@half.c", "--kernel=@relu.c", operand="@custom.onnx"),
    "keep-assembly": Evidence("--keep-assembly"),
    "cycle-limit": Evidence("--cycle-limit=10", status=1),
    "sweep cycle-limit": Evidence("--cycle-limit=10"),
    "power-table": Evidence("--power-table=@power.json"),
    "trace": Evidence("--trace"),
    # Each command's own
    "input": Evidence("--input=@data/0/0.png"),
    "batch": Evidence("--batch=@data"),
    "check": Evidence("--check"),
    "min-snr": Evidence("--check --min-snr=3", "--check", "--kernel=@half.c", "@custom.onnx"),
    # test_gdb.py has a real gdb. Here it is enough that the device is asked for one.
    "gdb": Evidence("--gdb=0 --engine=rtl", status=2),
    # These run in tests/rtl/test_engine.py. Here it is enough that they reach the engine.
    "engine": Evidence("--engine=rtl", beside="--cores=2", status=2),
    "waves": Evidence("--waves=run.fst", status=2),
    "rtl-stalls": Evidence("--rtl-stalls=1", status=2),
    "no-compare": Evidence("--no-compare"),
    "max-cycles": Evidence("--max-cycles=10", status=1),
    "data": Evidence("--data=@data/1"),
    "prompt": Evidence("--prompt=Ho"),
    "max-tokens": Evidence("--max-tokens=1"),
    "chat": Evidence("--chat"),
    "temperature": Evidence("--temperature=9"),
    "seed": Evidence("--seed=1", beside="--temperature=9"),
    "context": Evidence("--context=8"),
    "eval context": Evidence(
        "--context=8", "--context=32", f"{TALKER} --text=@text.txt", "@talker"
    ),
    "sweep context": Evidence("--context=8", "--context=32", "-calibrate", "@talker"),
    "text": Evidence("--text=@kernel.c", "--text=@text.txt", f"{TALKER} --context=32", "@talker"),
    "generate clusters": Evidence("--clusters=2", status=2),
    "generate calibrate": Evidence("--calibrate=@text.txt"),
    "generate weight-bits-match": Evidence(
        "--weight-bits=4 --weight-bits-match=MatMul.*[0-4]$", "--weight-bits=4"
    ),
    "limit": Evidence("--limit=1"),
    "stages": Evidence("--stages=fixed,simulated"),
    "head": Evidence("--head=@head.onnx"),
    "classes": Evidence("--classes=@classes.txt"),
    "min-top1": Evidence("--min-top1=100", status=1),
    "boxes": Evidence(
        "--boxes=corners --labels=@coco.json", "", f"{BOXES} -boxes -labels", **DETECTOR
    ),
    "labels": Evidence("--labels=none"),
    "numbering": Evidence("--numbering=ids", beside=BOXES, **DETECTOR),
    "min-map": Evidence("--min-map=100", beside=BOXES, status=1, **DETECTOR),
    "min-fps": Evidence("--min-fps=1"),
    "vary": Evidence("--vary=ecc=true"),
    "rates": Evidence("--rates=30"),
    "own-cores": Evidence("--own-cores", beside="--rates=30"),
    "max-mw": Evidence("--max-mw=1", beside="--rates=30"),
    "max-mm2": Evidence("--max-mm2=1", beside="--rates=30"),
    # test_sweep.py has a real cluster. Here it is enough that the sweep turns to Python for one.
    "scheduler": Evidence("--scheduler=none", status=2, environment={"TILEWRIGHT_PYTHON": "false"}),
    "dump": Evidence("--dump=legalize"),
    "source": Evidence("--source=program.c"),
    "target": Evidence("--target=rvv", beside="-product"),
    "vlen": Evidence("--vlen=512", beside="-product --target=rvv"),
    "formats": Evidence("--formats"),
    "match": Evidence("--match=pool"),
    "from": Evidence("--from=a --to=c", "--from=b --to=c", "-match"),
    "to": Evidence("--from=a --to=c", "--from=a --to=b", "-match"),
    "before": Evidence("--before=before.onnx"),
    "rest": Evidence("--rest=rest.onnx"),
    "replace function": Evidence("--function=other"),
    "scratch": Evidence("--scratch=1kB"),
    "output": Evidence("--output=other"),
    "define": Evidence("-DFACTOR=5"),
    "include": Evidence("-I@include"),
    "optimize": Evidence("-O0"),
    "warn": Evidence("-Werror=missing-prototypes", status=2),
    "clang": Evidence("--clang=-DFACTOR=5"),
    "objdump function": Evidence("--function=clear"),
    "notebook help": Evidence("--help", "--write-only"),
    "write-only": Evidence("--write-only", environment={"TILEWRIGHT_PYTHON": "echo"}),
}

# Released flags that these commands can only warn about: WARNINGS has them.
ALWAYS_WARNED = {"quantize tranges"}

KERNEL = """
#if __has_include("factor.h")
#include "factor.h"
#elif !defined(FACTOR)
#define FACTOR 3
#endif
void scale(int *x) { *x *= FACTOR; }
void clear(int *x) { *x = 0; }
"""

RELU = """#include <tilewright/custom_op.h>
#include "include/../include/%s.h"
void relu(const tw_tensor *x, const tw_tensor *y, tw_scratch l2)
{
    for (int i = 0; i < y->count; i++) {
        int64_t value = x->data[i] > 0 ? x->data[i] / DIVISOR : 0;
        y->data[i] = (int32_t)(value << y->frac_bits >> x->frac_bits);
    }
}
"""


def save_network(path, batch=1, channels=3, hidden=8):
    rng = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], "first"),
        helper.make_node("Relu", ["a"], ["b"], "relu"),
        helper.make_node("Conv", ["b", "w2"], ["c"], "last"),
        helper.make_node("GlobalAveragePool", ["c"], ["y"], "pool"),
    ]
    shapes = {"w1": (hidden, channels, 1, 1), "w2": (2, hidden, 1, 1)}
    weights = {name: rng.standard_normal(shape, dtype="f") for name, shape in shapes.items()}
    save_model(path, nodes, {"x": (batch, channels, 8, 8)}, ["y"], weights)


def save_images(root):
    rng = np.random.default_rng(0)
    for name in ["data/0/0.png", "data/0/1.png", "data/1/2.png", "scene/photo.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        brightest = rng.integers(60, 256, 3)
        Image.fromarray(rng.integers(0, brightest, (8, 12, 3), "B")).save(root / name)
    samples = rng.standard_normal((256, 3, 8, 8), dtype="f")
    samples[0, 0, 0, 0] = 12
    np.save(root / "outlier.npy", samples)
    np.save(root / "x.npy", samples[1:2])


def save_network_to_pin(root):
    """The usual one, times an input, plus the number of boxes that it keeps."""
    text = """(float[1,3,8,8] x, float gain) => (float[1,2,1,1] z) {
        boxes = Reshape(x, four) scores = ReduceMax<axes=[2], keepdims=0>(boxes)
        by_class = Unsqueeze(scores, first) kept = NonMaxSuppression(boxes, by_class, most, overlap)
        size = Size(kept) count = Cast<to=1>(size) scaled = Mul(y, gain) z = Add(scaled, count) }"""
    tail = onnx_text.model(text, four=[1, -1, 4], first=[0], most=[2], overlap=[0.5])
    network = load(root / "net.onnx").graph
    nodes = [*network.node, *tail.graph.node]
    del tail.graph.node[:]
    tail.graph.node.extend(nodes)
    tail.graph.initializer.extend(network.initializer)
    save(tail, root / "pins.onnx")


def save_other_models(root):
    text = """(float[1,3,8,8] x, float[1,3,8,8] s) => (float[1,3,8,8] y, float[1,3,8,8] t) {
        t = Add(x, s) y = Neg(t) }"""
    save(onnx_text.model(text), root / "loop.onnx")
    language_models.write_folder(root / "talker")
    save_network_to_pin(root)
    lite = tflite_files.Model()
    lite.save(root / "net.tflite", lite.op("RELU", lite.input(np.ones(4, "f"))))
    save_network(root / "free.onnx", batch="n")
    save_network(root / "grey.onnx", channels=1)
    save_network(root / "deep.onnx", hidden=2048)
    negate = helper.make_node("Neg", ["y"], ["z"])
    save_model(root / "head.onnx", [negate], {"y": (1, 2, 1, 1)}, ["z"])
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["most"], keepdims=0),
        helper.make_node("Min", ["most", "zero"], ["nothing"]),
        helper.make_node("Add", ["nothing", "box"], ["y"]),
    ]
    constants = {"zero": np.array(0, "f"), "box": np.array([[0, 0, 8, 8, 0.9, 1]], "f")}
    save_model(root / "detector.onnx", nodes, {"x": (1, 3, 8, 8)}, ["y"], constants)
    save_model(
        root / "bytes.onnx", [helper.make_node("Flatten", ["x"], ["y"])], {"x": (1, 3, 8, 8)}, ["y"]
    )
    model = load(root / "bytes.onnx")
    for port in *model.graph.input, *model.graph.output:
        port.type.tensor_type.elem_type = TensorProto.UINT8
    save(model, root / "bytes.onnx")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("options")
    save_network(root / "net.onnx")
    save_images(root)
    save_other_models(root)
    coco = {
        "images": [{"id": 0, "file_name": "photo.png"}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [0, 0, 12, 8]}],
    }
    (root / "include").mkdir()
    for name, text in {
        "kernel.c": KERNEL,
        "relu.c": RELU % "one",
        "half.c": RELU % "two",
        "include/one.h": "#define DIVISOR 1",
        "include/two.h": "#define DIVISOR 2",
        "include/factor.h": "#define FACTOR 7",
        "text.txt": "A few words are enough to score a model on, or to calibrate it.",
        "classes.txt": "1\n0\n",
        "coco.json": json.dumps(coco),
        "slow.json": '{"ext_read_latency": 900}',
        "power.json": '{"picojoules": {"mac": 50}}',
    }.items():
        (root / name).write_text(text)
    for line in [
        "quantize net.onnx --calibrate=data -o q.onnx",
        "replace net.onnx --match=relu --function=relu -o custom.onnx",
        "run net.onnx --product=QC-N -o run",
        "cc kernel.c -o kernel.qo",
        "quantize net.onnx --calibrate=data --pixel-scale=1 -o wide",
    ]:
        call(*line.split(), cwd=root)
    return root


def flags_of(command):
    return re.findall(r"^  (?:-., )?--([\w-]+)", call(command, "--help").stdout, re.MULTILINE)


def words_of(root, command, flags, operand=None):
    """The command's usual words, where a flag that is given again takes the earlier one's place."""
    words = {}
    for word in f"{COMMANDS[command][1]} {flags}".split():
        if re.fullmatch(r"-[a-z][\w-]+", word):
            words.pop(f"-{word}", None)
        else:
            words[word.partition("=")[0]] = word
    words = [command, operand or COMMANDS[command][0], *words.values()]
    return tuple(word.replace("@", f"{root}/") for word in words)


def without_timings(report):
    if isinstance(report, dict):
        volatile = {"seconds", "cached"}
        return {key: without_timings(report[key]) for key in report if key not in volatile}
    return [without_timings(item) for item in report] if isinstance(report, list) else report


def comparable(data):
    try:
        return without_timings(json.loads(data))
    except ValueError:
        return data


@dataclass
class Outcome:
    status: int
    printed: object
    files: dict
    teams: set
    messages: str = field(compare=False)


@cache
def outcome_of(root, words, environment=()):
    environment = {"TILEWRIGHT_CACHE": str(root / "cache"), **dict(environment)}
    with tempfile.TemporaryDirectory(dir=root) as folder:
        done = subprocess.run(
            [COMMAND, *words], cwd=folder, env=os.environ | environment, capture_output=True
        )
        # A sweep names these by a hash of its options, which would be no evidence.
        paths = [p for p in Path(folder).rglob("*") if p.is_file() and p.parent.name != "points"]
        files = {str(p.relative_to(folder)): comparable(p.read_bytes()) for p in paths}
    messages = done.stderr.decode()
    teams = set(re.findall(r"team of \d+", messages))
    return Outcome(done.returncode, comparable(done.stdout), files, teams, messages)


def evidence_for(command, flag):
    evidence = EVIDENCE.get(f"{command} {flag}") or EVIDENCE.get(flag)
    assert evidence, f"add a line to EVIDENCE that shows what --{flag} changes"
    return evidence


def perform(root, command, evidence, flags):
    words = words_of(root, command, f"{evidence.beside} {flags}", evidence.operand)
    return outcome_of(root, words, tuple(evidence.environment.items()))


def test_every_command_is_walked():
    assert set(re.findall(r"^  (\w+)  ", call("--help").stdout, re.MULTILINE)) == set(COMMANDS)


@pytest.mark.parametrize(
    ("command", "flag"),
    [(c, flag) for c in COMMANDS for flag in flags_of(c) if f"{c} {flag}" not in ALWAYS_WARNED],
)
def test_each_flag_changes_something(root, command, flag):
    evidence = evidence_for(command, flag)
    changed = perform(root, command, evidence, evidence.given)
    assert changed.status == evidence.status, changed.messages
    assert "no effect" not in changed.messages
    plain = perform(root, command, evidence, evidence.instead)
    assert plain.status in (0, 1), plain.messages
    assert changed != plain


@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_else_changes(root, command):
    """Or any flag would seem to have an effect. The second time also comes from the cache."""
    for flags in ["", "-json"] if "--json" in COMMANDS[command][1] else [""]:
        words = words_of(root, command, flags)
        environment = (("TILEWRIGHT_PYTHON", "echo"),) if command == "notebook" else ()
        assert outcome_of(root, words, environment) == outcome_of.__wrapped__(
            root, words, environment
        )


def assert_point_equals_run(sweep, run):
    (point,) = sweep.printed["points"]
    report = run.printed | {"outputs": [port | {"error": {}} for port in run.printed["outputs"]]}
    del report["files"]  # of the run folder
    if "repair" in report:  # its price is for one kind of hardware
        report["repair"] = {k: v for k, v in report["repair"].items() if "cycles" not in k}
    assert {key: point.get(key) for key in report} == report


@pytest.mark.parametrize(
    "flag", sorted(set(flags_of("sweep")) & set(flags_of("run")) - {"help", "cycle-limit"})
)
def test_a_point_equals_run(root, flag):
    evidence = evidence_for("sweep", flag)
    assert_point_equals_run(*(perform(root, c, evidence, evidence.given) for c in ["sweep", "run"]))


@pytest.mark.parametrize("seed", range(3))
def test_a_point_equals_run_with_many_options(root, seed):
    usual = [flag for flag in flags_of("sweep") if flag in flags_of("run")]
    plain = [e.given for e in map(EVIDENCE.get, usual) if e == Evidence(e.given)]
    plain = [flags for flags in plain if flags not in ("--help", "--clusters=2")]
    chosen = " ".join(np.random.default_rng(seed).choice(plain, len(plain) // 2, replace=False))
    evidence = Evidence(f"{chosen} --steady-state --io-bits=8", **CUSTOM)
    assert_point_equals_run(*(perform(root, c, evidence, evidence.given) for c in ["sweep", "run"]))


ON_ARRAYS = "--calibrate=@x.npy"
WARNINGS = [
    # The command, its operand, its flags, and those that have no effect.
    ("run", None, f"{ON_ARRAYS} --input=@x.npy --mean=1 --bgr --fit=crop", "mean bgr fit"),
    ("compile", None, "-calibrate --std=2 --pixel-scale=1 --samples=9", "std pixel-scale samples"),
    ("sweep", None, f"{ON_ARRAYS} --mean=1 --kernel=@relu.c", "mean kernel"),
    ("fix", None, "--percentile=99 --range-method=min-max", "percentile"),
    ("quantize", None, "--range-method=min-max --percentile=99", "range-method"),
    ("quantize", None, "--range-method=percentile --percentile=99", ""),
    ("quantize", None, "--tranges=@wide.tranges", "tranges"),
    ("quantize", "@q.onnx", "--tranges=@wide.tranges --weight-bits=4", "tranges weight-bits"),
    ("fix", "@q.onnx", "-calibrate --samples=1", "samples"),
    ("fix", None, "--state-bits=8", "state-bits"),
    ("fix", "@grey.onnx", "--bgr --mean=1", "bgr"),
    ("fix", "@bytes.onnx", "--mean=1 --bgr --io-bits=8", "mean io-bits"),
    ("run", None, "--min-snr=3 --check --kernel=@relu.c", "min-snr kernel"),
    ("run", "@custom.onnx", "--min-snr=3 --kernel=@relu.c", "min-snr"),
    ("run", "@run/fixed.onnx", "-calibrate --no-compare --samples=1", "no-compare samples"),
    (
        "run",
        "@run/program.qo",
        "-calibrate --steady-state --io-bits=8 --kernel=@relu.c --activations=symmetric --fit=crop",
        "steady-state io-bits kernel activations fit",
    ),
    ("inspect", "@run/program.qo", "--input-shape=1x3x8x8", "input-shape"),
    ("eval", None, "--stages=float --weight-bits=4 --mean=1", "calibrate product weight-bits"),
    ("eval", None, "--stages=quantized --io-bits=8 --cycle-limit=9", "product io-bits cycle-limit"),
    ("compile", None, "--out=/dev/null --json", "json"),
]


@pytest.mark.parametrize(("command", "operand", "flags", "idle"), WARNINGS)
def test_a_flag_with_no_effect_gets_one_warning(root, command, operand, flags, idle):
    outcome = outcome_of(root, words_of(root, command, flags, operand))
    assert outcome.status == 0, outcome.messages
    warned = re.findall(r"warning: --([\w-]+) has no effect", outcome.messages)
    assert sorted(warned) == sorted(idle.split())


def test_python_takes_the_same_table(root, tmp_path):
    flags = {flag.replace("-", "_") for flag in flags_of("run")}
    assert set(tw.options()) - flags == {"before", "after", "cache"}
    assert tw.options()["pixel_scale"].default == "1/255"
    settings = {"kernel": [root / "relu.c"], "output_folder": tmp_path, "cache": tmp_path / "cache"}
    for stage in ["before", "after"]:
        with pytest.raises(tw.Error, match="unheard_of"):
            tw.Job(root / "run/fixed.onnx", **settings, **{stage: "unheard_of"}).compile()
    job = tw.Job(root / "run/fixed.onnx", tw.HWConfig("QC-N"), mean=1, cache=tmp_path / "cache")
    with pytest.warns(tw.TilewrightWarning, match="--mean has no effect"):
        job.run()
    assert list((tmp_path / "cache").iterdir())


def test_python_sweeps_take_lists_of_kernels_and_shapes(root, tmp_path):
    flags = {"input_shape": {"x": (1, 3, 8, 8)}, "kernel": [root / "relu.c", root / "kernel.c"]}
    result = tw.sweep(root / "custom.onnx", tmp_path, product=["QC-N"], io_bits=8, **flags)
    assert [point["modes"] for point in result["points"]] == [["8-bit-io"]]
    assert (tmp_path / "sweep.csv").read_text().endswith('"8-bit-io"\n')


def test_a_sweep_sees_a_changed_header_and_its_worker_needs_none(root, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "relu.c").write_text(RELU % "mine")
    words = ["sweep", root / "custom.onnx", "--kernel=relu.c", "--product=QC-N", "--json", "-oout"]
    points = []
    for divisor in [1, 3]:
        (tmp_path / "include/mine.h").write_text(f"#define DIVISOR {divisor}")
        points += json.loads(call(*words, cwd=tmp_path).stdout)["points"]
    assert points[0]["outputs"] != points[1]["outputs"]
    (tmp_path / "relu.c").unlink()
    (tmp_path / "include/mine.h").unlink()
    task = max(tmp_path.glob("out/points/*.onnx"), key=lambda path: path.stat().st_mtime_ns)
    line = cluster.measure("0", task.read_bytes(), json.dumps(points[1]["hardware"]))
    (output,) = json.loads(line.partition(" ")[2])["outputs"]
    assert output["largest"][0] == pytest.approx(points[1]["outputs"][0]["largest"][0])


def test_the_page_names_the_modes(root, tmp_path):
    call(*words_of(root, "run", "--steady-state --io-bits=8"), cwd=tmp_path)
    call("report", root / "run", "out", "-o", "page.html", cwd=tmp_path)
    cells = re.findall("<td class=modes>(.*?)<", (tmp_path / "page.html").read_text())
    assert cells == ["none", "steady-state, 8-bit-io"]


IN_A_LOCALE = """
import locale, sys
import tilewright as tw

root = sys.argv[1]
locale.setlocale(locale.LC_ALL, sys.argv[2])
hardware = tw.HWConfig("QC-N", clock_freq_ghz=1.25, ocm_size="1.5MB")
settings = dict(mean=0.5, std=(0.2, 0.3, 0.4), pixel_scale=0.004, percentile=99.5)
model = tw.quantize(f"{root}/net.onnx", calibration_folder=f"{root}/data", **settings)
job = tw.Job(model.model_path, hardware, trace=True, power_table=f"{root}/power.json")
job.analyze_network()
job.run()
print(job)
job.save_run("run")
tw.write_report("run", "page.html")
print(tw.evaluate(model.model_path, f"{root}/data", stages="quantized", min_top1="0.5%"))
try:
    tw.Job(model.model_path, percentile=100.5)
except tw.InputError as error:
    print(error)
assert locale.localeconv()["decimal_point"] == sys.argv[3]
"""


def test_a_decimal_comma_changes_nothing(root, tmp_path):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    results = []
    for name, mark in [("C", "."), ("de_DE", ",")]:
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        environment = os.environ | {
            "LOCPATH": str(tmp_path),
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        words = [sys.executable, "-c", IN_A_LOCALE, root, name, mark]
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        outputs = {p.name: p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        outputs["printed"] = done.stdout
        results.append({k: comparable(v.replace(bytes(folder), b"")) for k, v in outputs.items()})
    assert b"100.5 is not" in results[1]["printed"] and "trace.json" in results[1]
    assert results[0] == results[1]
