"""Results whose length depends on the data: the real rows are onnxruntime's, and come first."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx_text import assert_close, model, noise, operators, run, simplify

from tilewright import InferenceEngine, Job
from tilewright._native import call, lib
from tilewright.quantization import calibrate_on

CONSTANTS = {
    "zero": 0,
    "one": 1,
    "two": 2,
    "first": [0],
    "second": [1],
    "three": [3],
    "flat": [-1],
    "wide": [-1, 4],
    "most": [6],
    "overlap": [0.3],
    "least": [0.5],
    "bar": 0.5,
    "high": 0.8,
    "whole": [0, 1],
}
ABOVE = """a = Greater(x, bar) n = NonZero(a) at = Squeeze(n, first)
           picked = Gather(x, at) rows = Gather(table, at)"""

CASES = {
    "rows": "y = Tanh(rows)",
    "flattened": "t = Transpose(rows) u = Transpose(t) y = Reshape(u, flat)",
    "selected again": "b = Greater(picked, high) y = Compress<axis=0>(rows, b)",
    "joined": "b = Less(x, bar) rest = Compress(x, b) y = Concat<axis=0>(picked, x, rest)",
    "first few": "y = Slice(rows, first, three)",
    "best few": "size = Shape(picked) k = Min(size, three) m = Neg(picked) y, i = TopK(m, k)",
    "better half": "size = Shape(picked) k = Div(size, two) y, i = TopK(picked, k)",
    "sum": "y = ReduceSum(rows, first)",
    "count": "y = Size(rows)",
    "ones": "size = Shape(rows) y = ConstantOfShape<value=float[1] {1}>(size)",
    "positions": "size = Shape(rows) end = Gather(size, zero) y = Range(zero, end, one)",
    "scattered": """size = Shape(rows) column = Unsqueeze(at, second) all = Expand(column, size)
                    t = Neg(rows) y = ScatterElements(table, all, t)""",
    "added": 'y = ScatterElements<reduction="add">(x, at, picked)',
}
# These have no value when nothing is selected.
OF_SOME = {
    "last": "y = Gather(rows, flat)",
    "mean": "y = ReduceMean<axes=[0]>(rows)",
    "least": "y = ReduceMin<axes=[0]>(picked)",
}


def selecting(body):
    text = f"(float[11] x, float[11,4] table) => (float y) {{ {ABOVE} {body} }}"
    source = model(text, **CONSTANTS)
    source.graph.output[0].ClearField("type")
    return source


def calibrated(source, samples, folder):
    onnx.save(source, folder / "m.onnx")
    job = Job(folder / "m.onnx")
    calibrate_on(job._job, samples, len(samples))
    job.prepare(InferenceEngine.FIXED_POINT)
    call(lib.tw_job_save, job._job, lib.TW_ARTIFACT_QUANTIZED, folder / "q.onnx")
    onnx.checker.check_model(folder / "q.onnx", full_check=True)
    return job


def real_rows(outputs, name):
    """Also requires that the others are blank."""
    if f"{name}_count" not in outputs:
        return outputs[name]
    real, spare = np.split(outputs[name], outputs[f"{name}_count"].astype(int))
    assert (spare == (-1 if spare.dtype.kind == "i" else 0)).all()
    return real


@pytest.mark.parametrize("name", CASES | OF_SOME)
def test_only_real_rows_count(name, tmp_path):
    source = selecting((CASES | OF_SOME)[name])
    ranges = [(0, 1), (0.6, 1), (0, 0.6), *([(0, 0.4)] if name in CASES else [])]
    samples = [
        {"x": noise(11, low=low, high=high, seed=2), "table": noise(11, 4)} for low, high in ranges
    ]
    job = calibrated(source, samples, tmp_path)
    for feeds in samples:
        job.check_layers(feeds)
        actual = real_rows(job.run(feeds, InferenceEngine.FIXED_POINT), "y")
        assert_close({"y": actual}, run(source, feeds), 0.002)


@pytest.mark.parametrize("body", ["y = Softmax(picked)", "y = Slice(rows, second, three)"])
def test_a_node_that_would_mix_in_the_padding_is_refused(tilewright, tmp_path, body):
    onnx.save(selecting(body), tmp_path / "m.onnx")
    report = json.loads(tilewright("inspect", tmp_path / "m.onnx", "--json").stdout)
    (obstacle,) = report["obstacles"]
    assert (obstacle["node"], "only pad it" in obstacle["reason"]) == ("y", True)
    tilewright(*shlex.split(report["cuts"][0])[1:], cwd=tmp_path)
    assert "Every node will compile" in tilewright("inspect", tmp_path / "part1.onnx").stdout
    assert obstacle["reason"] in tilewright("run", tmp_path / "m.onnx", status=2).stderr


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_nonzero_of_a_large_tensor(share, tmp_path):
    source = model("(bool[3,41,20] x) => (int64[3,?] y) { y = NonZero(x) }")
    feeds = {"x": noise(3, 41, 20, low=0) < share}
    actual = calibrated(source, [feeds], tmp_path).run(feeds, InferenceEngine.FIXED_POINT)
    np.testing.assert_array_equal(actual["y"][:, : actual["y_count"][0]], np.nonzero(feeds["x"]))


def scene(seed, images, classes, count):
    """Boxes of all sizes, in a few crowds."""
    rng = np.random.default_rng(seed)
    sides = np.exp(rng.uniform(0, 5, (4, 2)))[rng.integers(0, 4, (images, count))]
    corners = 3 * sides + sides * rng.uniform(0, 0.8, sides.shape)
    boxes = np.concatenate([corners, corners + sides * rng.uniform(0.5, 1.5, sides.shape)], 2)
    scores = rng.uniform(0, 1, (images, classes, count)) * rng.uniform(0.4, 1, (classes, 1))
    return {"boxes": boxes.astype("f"), "scores": scores.astype("f")}


def suppressing(images, classes, count, **changes):
    text = f"""(float[{images},{count},4] boxes, float[{images},{classes},{count}] scores)
        => (int64[?,3] y) {{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }}"""
    return model(text, **CONSTANTS | changes)


@pytest.mark.parametrize("overlap", [0.0, 0.05, 0.5])
@pytest.mark.parametrize("sizes", [(1, 1, 300), (2, 3, 40)])
def test_suppression_keeps_the_boxes_that_onnxruntime_does(sizes, overlap, tmp_path):
    source = suppressing(*sizes, overlap=[overlap], most=[12])
    samples = [scene(seed, *sizes) for seed in range(8)]
    job = calibrated(source, samples[:4], tmp_path)
    for feeds in samples:
        actual = job.run(feeds, InferenceEngine.FIXED_POINT)
        np.testing.assert_array_equal(real_rows(actual, "y"), run(source, feeds)["y"])
        assert_close(run(onnx.load(tmp_path / "q.onnx"), feeds), actual, 0)
    job.check_layers(feeds)


def test_a_detector_runs_whole_and_from_its_quantized_file(tilewright, tmp_path):
    text = """(float[1,40,4] boxes, float[1,1,40] scores) => (float[?,4] y) {
        all = Squeeze(boxes, first) s = Reshape(scores, flat) likely = Greater(s, bar)
        b = Compress<axis=0>(all, likely) p = Compress(s, likely)
        b3 = Unsqueeze(b, first) p3 = Unsqueeze(p, whole)
        kept = NonMaxSuppression(b3, p3, most, overlap)
        which = Gather<axis=1>(kept, two) y = Gather(b, which) }"""
    source, feeds = model(text, **CONSTANTS | {"most": [2**63 - 1]}), scene(1, 1, 1, 40)
    feeds["scores"] /= feeds["scores"].max()
    assert "NonMaxSuppression" in operators(simplify(source)), "only the device's model is padded"
    onnx.save(source, tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", **feeds)
    flags = "--input", tmp_path / "x.npz", "--product=QC-N", "--check", "--out"
    tilewright("run", tmp_path / "m.onnx", "--max-boxes=3", *flags, tmp_path / "a")
    tilewright("run", tmp_path / "a/quantized.onnx", *flags, tmp_path / "b")
    for folder in "ab":
        assert np.load(tmp_path / folder / "output1.npy") == 3
        actual = np.load(tmp_path / folder / "output0.npy")
        assert_close({"y": actual}, {"y": run(source, feeds)["y"][:3]})


def test_too_many_boxes_name_the_flag(tilewright, tmp_path):
    onnx.save(suppressing(1, 1, 2000, most=[2**63 - 1]), tmp_path / "m.onnx")
    assert "give --max-boxes" in tilewright("inspect", tmp_path / "m.onnx").stdout
    assert "Every node" in tilewright("inspect", tmp_path / "m.onnx", "--max-boxes=9").stdout
