"""The operators that move data, on the device against onnxruntime."""

import re

import numpy as np
import onnx
import pytest
from onnx_text import assert_close, inputs_for, model, noise, run

# Each reads x [2,4,6,6], and perhaps the integer inputs i [3] and at [2,4,6,2].
STEPS = {
    "reshape": "Reshape(x, {0,-1,3})",
    "flatten": "Flatten<axis=3>(x)",
    "unsqueeze": "Unsqueeze(x, {-1,1})",
    "transpose": "Transpose<perm=[2,0,3,1]>(x)",
    "dcr": "DepthToSpace<blocksize=2>(x)",
    "crd": 'DepthToSpace<blocksize=2, mode="CRD">(x)',
    "depth": "SpaceToDepth<blocksize=3>(x)",
    "slice": "Slice(x, {1,-2}, {99,0}, {1,3}, {2,-2})",
    "concat": "Concat<axis=-2>(x, nothing, table, x)",
    "constant_pad": "Pad(x, {0,1,-1,2,0,0,3,-2}, fill)",
    "reflect": 'Pad<mode="reflect">(x, {0,0,2,1,0,0,1,4})',
    "edge": 'Pad<mode="edge">(x, {1,0,0,3,0,2,0,1})',
    "wrap": 'Pad<mode="wrap">(x, {2,3}, , {3})',
    "expand": "Expand(x, {3,1,1,1,1})",
    "tile": "Tile(x, {2,1,1,3})",
    "one": "Gather<axis=2>(x, last)",
    "scattered": "Gather<axis=3>(x, {0,5,1,1,4,2,2,0,3,5,0,4})",
    "chosen": "Gather<axis=1>(x, signed)",
    "rows": "Gather<axis=1>(table, i)",
    "elements": "GatherElements<axis=-1>(x, at)",
    "tuples": "GatherND<batch_dims=2>(x, at)",
    "known_tuples": "GatherND(x, pairs)",
    "assigned": "ScatterND(x, pairs, known_tuples)",
    "placed": "ScatterElements<axis=2>(x, spots, marks)",
    "upper": "Trilu(x, last)",
    "lower": "Trilu<upper=0>(x)",
    "positions": "CumSum(at, two)",
    "remaining": "CumSum<reverse=1, exclusive=1>(at, two)",
    "below": "Less(i, two)",
    "real": "Cast<to=1>(below)",
}


def every_step(prelude):
    constants = {"fill": 0.5, "last": -1, "two": 2, "pairs": [[1, 3], [1, -4]]}
    constants |= {"table": noise(2, 4, 1, 6), "nothing": noise(2, 4, 0, 6)}
    constants |= {"spots": [[[[5, 0]]]], "marks": [[[[0.25, -0.75]]]]}
    constants |= {"step": 1 / 128, "zero": np.uint8(128)}

    def as_constant(match):
        constants[name := f"list{len(constants)}"] = [int(n) for n in match[1].split(",")]
        return name

    steps = "\n".join(f"{name} = {step}" for name, step in STEPS.items())
    source = model(
        "(float[2,4,6,6] image, int64[3] i, int64[2,4,6,2] at) => (float left, float right) {"
        f"{prelude}\n signed = Sub(i, two)\n left, right = Split<axis=2, num_outputs=2>(x)\n"
        + re.sub(r"\{(.*?)\}", as_constant, steps)
        + "}",
        19,
        **constants,
    )
    del source.graph.output[:]
    source.graph.output.extend(onnx.ValueInfoProto(name=n) for n in ["left", "right", *STEPS])
    return source


@pytest.mark.parametrize(
    ("prelude", "tolerance"),
    [
        ("x = Identity(image)", 1e-5),
        ("q = QuantizeLinear(image, step, zero)\n x = DequantizeLinear(q, step, zero)", 1e-2),
    ],
    ids=["32 bits", "8 bits"],
)
def test_moves_on_the_device(tilewright, tmp_path, prelude, tolerance):
    source = every_step(prelude)
    feeds = inputs_for(source)
    onnx.save(source, tmp_path / "model.onnx")
    np.savez(tmp_path / "input.npz", **feeds)
    flags = [
        "--input",
        tmp_path / "input.npz",
        "--product",
        "QC-N",
        "--check",
        "--out",
        tmp_path / "run",
    ]
    tilewright("run", tmp_path / "model.onnx", *flags)
    expected = run(source, feeds)
    actual = {name: np.load(tmp_path / "run" / f"output{k}.npy") for k, name in enumerate(expected)}
    assert_close(actual, expected, tolerance)


def assignment(places):
    """`x[places] = u` as exporters write it, with a tuple of indices for each element."""
    shape = (3, 4, 9, 10)
    tuples = np.moveaxis(np.indices(shape), 0, -1)[places]
    signature = f"(float{list(shape)} x, float{list(tuples.shape[:-1])} u) => (float y)"
    return model(signature + "{ y = ScatterND(x, tuples, u) }", tuples=tuples)


@pytest.mark.parametrize(
    ("places", "is_box"),
    [
        (np.s_[1, :, 2:7], True),
        (np.s_[1:, 1:3, :5, 3:9], True),
        (np.s_[:, :, :, 9], True),
        (np.s_[:], True),
        (np.s_[:, :, ::2, 1:4], False),
        (np.s_[:, :, :, [0, 2, 1, 3]], False),
        (np.s_[:, ::-1, :, 2:5], False),
    ],
)
def test_an_assignment_to_a_box_gathers_nothing(tilewright, tmp_path, places, is_box):
    source = assignment(places)
    feeds = inputs_for(source)
    onnx.save(source, tmp_path / "model.onnx")
    np.savez(tmp_path / "input.npz", **feeds)
    flags = ["--input", tmp_path / "input.npz", "--product=QC-N", "--check"]
    tilewright("run", tmp_path / "model.onnx", *flags, "--out", tmp_path / "run")
    assert_close({"y": np.load(tmp_path / "run" / "output0.npy")}, run(source, feeds), 1e-5)
    operators = {node.op_type for node in onnx.load(tmp_path / "run" / "fixed.onnx").graph.node}
    assert ("Gather" not in operators) == is_box
