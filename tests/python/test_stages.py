"""Users' C stages around a network, against NumPy and against the head on the host."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from onnx import helper
from PIL import Image
from runs import save_linear, save_model

import tilewright as tw

STAGES = """
#include <tilewright/custom_op.h>

void centre(const uint8_t *bytes, const tw_tensor *x, tw_scratch scratch)
{
    int32_t *staged = scratch.data;
    for (int i = 0; i < x->count; i++)
        staged[i] = bytes[i] - 128;
    for (int i = 0; i < x->count; i++)
        x->data[i] = staged[i] * (1 << (x->frac_bits - 7));
}

void add_to(const tw_tensor *y, int32_t *totals, tw_scratch scratch)
{
    for (int i = 0; i < y->count; i++)
        totals[i] += y->data[i];
}
"""


@pytest.fixture
def build(tmp_path):
    rng = np.random.default_rng(0)
    samples = rng.uniform(-1, 1, (8, 1, 16)).astype("f")
    model = tw.quantize_onnx_model(
        save_linear(tmp_path / "m.onnx"), samples, output_folder=tmp_path
    )
    (tmp_path / "stages.c").write_text(STAGES)

    def build(cores=1, clusters=1, sources=tmp_path / "stages.c", **options):
        hardware = tw.HWConfig(product="QC-N", num_cores=cores, num_clusters=clusters)
        return tw.Pipeline(
            model.model_path, sources, hw_config=hardware, output_folder=tmp_path, **options
        )

    return build


BYTES = np.arange(8, 256, 16, dtype=np.uint8)
REALS = ((BYTES - 128.0) / 128).astype("f")[None]


def fixed_output(job):
    (port,) = job.outputs
    return np.ldexp(job.run(REALS)[port.name][0], port.frac_bits)


@pytest.mark.parametrize("options", [{}, {"cores": 2, "steady_state": True}])
def test_both_stages_run_around_the_network(build, options):
    pipeline = build(before="centre", after="add_to", **options)
    totals = np.full(4, 1000, np.int32)
    pipeline.run(BYTES, totals)
    np.testing.assert_array_equal((totals - 1000).astype("f"), fixed_output(pipeline.job))
    assert list(pipeline.cycles) == ["centre", "add_to", "network"]
    assert min(pipeline.cycles.values()) > 0


def test_stages_in_cpp(build, tmp_path):
    in_cpp = STAGES.replace("= scratch.data", "= static_cast<int32_t *>(scratch.data)")
    (tmp_path / "stages.cpp").write_text(f"#include <cstdint>\n{in_cpp}")
    pipeline = build(sources=tmp_path / "stages.cpp", before="centre", after="add_to")
    totals = np.zeros(4, np.int32)
    pipeline.run(BYTES, totals)
    np.testing.assert_array_equal(totals.astype("f"), fixed_output(pipeline.job))


def test_a_race_in_a_stage_is_a_warning(build, tmp_path):
    racing = STAGES.replace(
        "        totals[i] += y", "        tw_copy(scratch.data, totals, 4), totals[i] += y"
    )
    (tmp_path / "racing.c").write_text(f"#include <tilewright/dma.h>{racing}")
    pipeline = build(2, sources=tmp_path / "racing.c", before="centre", after="add_to")
    with pytest.warns(tw.TilewrightWarning, match="racing.c:16: core 0: DMA race"):
        pipeline.run(BYTES, np.zeros(4, np.int32))


def test_gdb_is_for_the_pipelines_device(build):
    assert build(before="centre", steady_state=True, gdb=0).device.gdb_port > 0


def test_the_host_stands_in_for_a_missing_stage(build):
    first, last = build(before="centre"), build(after="add_to")
    y, totals = np.zeros(4, np.int32), np.zeros(4, np.int32)
    first.run(BYTES, y)
    last.run(np.ldexp(REALS, last.job.inputs[0].frac_bits).astype(np.int32), totals)
    np.testing.assert_array_equal(y.astype("f"), fixed_output(first.job))
    np.testing.assert_array_equal(totals, y)
    with pytest.raises(tw.InputError, match="1 arrays to read and 1 to fill"):
        first.run(BYTES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name a function"),
        ({"before": "centre", "clusters": 2}, "stages run on one cluster"),
        ({"before": "f(); g"}, "not the name of a C or C\\+\\+ function"),
        ({"after": "missing"}, "missing"),
        ({"before": "add_to"}, "incompatible pointer"),
        ({"before": "centre", "sources": []}, "needs its C file"),
        ({"before": "centre", "io_bits": 8}, "32-bit tensors"),
    ],
)
def test_mistakes_are_named(build, options, message):
    with pytest.raises(tw.Error, match=message):
        build(**options)


def save_small_yolo(path, size=64, classes=3, masks=2):
    """YOLOv5-seg's head on one random convolution for each scale."""
    rng = np.random.default_rng(1)
    width = 5 + classes + masks
    nodes, constants = [], {"two": np.float32(2), "cuts": np.array([2, 2, 1 + classes, masks])}

    def add(op, *inputs, count=1, **attributes):
        names = [f"t{len(nodes)}_{k}" for k in range(count)]
        nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names if count > 1 else names[0]

    def constant(value, dtype="f"):
        constants[name := f"c{len(constants)}"] = np.array(value, dtype)
        return name

    def convolve(channels, stride):
        weights = rng.normal(size=(channels, 3, stride, stride)) * 2 / stride
        bias = -weights.sum((1, 2, 3)) / 2 - 0.3
        return add("Conv", "images", constant(weights), constant(bias), strides=[stride] * 2)

    scales = []
    for stride in (8, 16, 32):
        cells = size // stride
        grid = np.stack(np.meshgrid(range(cells), range(cells)), -1) - 0.5
        anchors = rng.integers(stride, 2 * stride, (3, 1, 1, 2))
        shape = constant([1, 3, width, cells, cells], "i8")
        rows = add("Reshape", convolve(3 * width, stride), shape)
        xy, wh, chances, rest = add(
            "Split", add("Transpose", rows, perm=[0, 1, 3, 4, 2]), "cuts", count=4, axis=4
        )
        xy, wh = (add("Mul", add("Sigmoid", part), "two") for part in (xy, wh))
        xy = add("Mul", add("Add", xy, constant(grid)), constant(stride))
        wh = add("Mul", add("Mul", wh, wh), constant(anchors))
        rows = add("Concat", xy, wh, add("Sigmoid", chances), rest, axis=4)
        scales.append(add("Reshape", rows, constant([1, -1, width], "i8")))
    outputs = [add("Concat", *scales, axis=1), add("Relu", convolve(masks, 4))]
    return save_model(path, nodes, {"images": (1, 3, size, size)}, outputs, constants)


def test_yolo_on_the_chip_gives_the_boxes_of_the_host(tmp_path):
    rng = np.random.default_rng(2)
    for index in range(3):
        Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).save(tmp_path / f"{index}.png")
    model = save_small_yolo(tmp_path / "yolo.onnx")
    script = ROOT / "examples" / "networks" / "yolov5_on_chip.py"
    done = subprocess.run(
        [sys.executable, script, "--model", model, "--photos", tmp_path, "--out", tmp_path / "out"],
        env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    counts = re.findall(r"(\d+) boxes; of the host's, (\d+) of (\d+) .* IoU ([\d.]+)", done.stdout)
    assert len(counts) == 3
    for on_chip, found, on_host, iou in counts:
        assert int(on_chip) == int(found) == int(on_host) > 20
        assert float(iou) > 0.99
