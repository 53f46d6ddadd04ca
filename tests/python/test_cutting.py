"""extract and inspect: the pieces together compute what the whole did."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx_text import assert_close, inputs_for, model, noise, operators, run

DETECTOR = """(float[1,3,8,8] image, int64 count) => (float[?,4,2,2] crops, float[1,4,8,8] sum,
                                                       int64[?,3] kept, float[1,3,8,8] scaled) {
    ["/prepare"] scaled = Mul(image, two)
    ["/backbone/conv"] c = Conv<pads=[1,1,1,1]>(scaled, w)
    ["/backbone/norm"] n = BatchNormalization(c, g, g, g, g)
    ["/unnamed"] r = Relu(n)
    ["/backbone/layer.12/conv"] features = Conv(r, mix)
    flat = Reshape(features, box_shape)
    boxes = Abs(flat)
    scores = ReduceMax<axes=[2], keepdims=0>(boxes)
    by_class = Unsqueeze(scores, first)
    kept = NonMaxSuppression(boxes, by_class, most, overlap)
    which = Gather<axis=1>(kept, last)
    batch = Gather<axis=1>(kept, zero)
    listed = Squeeze(boxes, first)
    rois = Gather(listed, which)
    crops = RoiAlign<output_height=2, output_width=2>(features, rois, batch)
    sum = Loop(count, , features) <body = step (int64 i, bool go, float[1,4,8,8] s)
                                            => (bool on, float[1,4,8,8] t) {
        on = Identity(go)
        part = Mul(r, two)
        t = Add(s, part) }> }"""


def detector():
    weights = {"w": noise(4, 3, 3, 3), "g": noise(4, low=0.5), "mix": noise(4, 4, 1, 1), "two": 2.0}
    lists = {"box_shape": [1, -1, 4], "first": [0], "most": [5], "overlap": [0.3]}
    return model(DETECTOR, 13, last=2, zero=0, **weights, **lists)


def names(ports):
    return [port.name for port in ports]


@pytest.fixture
def cut(tilewright, tmp_path):
    """Cut a model, require that the pieces give its outputs, and give back those that exist."""

    def cut_and_compare(source, *flags):
        onnx.save(source, tmp_path / "whole.onnx")
        paths = {piece: tmp_path / f"{piece}.onnx" for piece in ("before", "out", "rest")}
        outputs = [word for piece, path in paths.items() for word in (f"--{piece}", path)]
        tilewright("extract", tmp_path / "whole.onnx", *flags, *outputs)
        pieces = {piece: onnx.load(path) for piece, path in paths.items() if path.exists()}
        values = inputs_for(source) | {"count": np.array(3)}
        expected = run(source, values)
        for piece in pieces.values():
            onnx.checker.check_model(piece)
            values |= run(piece, values)
        assert_close(values, expected)
        return pieces

    return cut_and_compare


@pytest.fixture
def inspect(tilewright, tmp_path):
    def inspect_model(source, *flags):
        onnx.save(source, tmp_path / "it's.onnx")
        return tilewright("inspect", tmp_path / "it's.onnx", *flags).stdout

    return inspect_model


def test_a_pattern_takes_what_lies_between_its_nodes(cut):
    pieces = cut(detector(), "--match", "/backbone/.*")
    assert operators(pieces["before"]) == ["Mul"]
    assert operators(pieces["out"]) == ["Conv", "Relu", "Conv"]
    assert names(pieces["out"].graph.output) == ["r", "features"]
    assert {"NonMaxSuppression", "RoiAlign", "Loop"} <= set(operators(pieces["rest"]))


@pytest.mark.parametrize("pattern", [r"/backbone/(?:layer|block)\.\d+/", r"/[\da-z]+/[^/\.]+\.1"])
def test_patterns_may_be_pythons(cut, pattern):
    assert names(cut(detector(), "--match", pattern)["out"].graph.input) == ["r"]


def test_a_boundary_survives_folding_and_keeps_its_order(cut):
    pieces = cut(detector(), "--to", "c", "--to", "scaled")
    assert names(pieces["out"].graph.output) == ["c", "scaled"]
    assert operators(pieces["rest"])[0] == "BatchNormalization"
    assert "before" not in pieces


def test_a_part_with_no_end_gives_what_depends_on_its_start(cut):
    pieces = cut(detector(), "--from", "features", "--from", "r")
    assert names(pieces["out"].graph.input) == ["features", "r", "count"]
    assert names(pieces["out"].graph.output) == ["crops", "sum", "kept"]


def test_quantized_weights_go_to_each_piece_that_reads_them(cut):
    text = """(float[2,4] x) => (float[2,4] y) {
        w = DequantizeLinear(codes, scale)
        a = MatMul(x, w)
        y = MatMul(a, w) }"""
    pieces = cut(
        model(text, codes=np.arange(16, dtype=np.int8).reshape(4, 4), scale=0.5), "--to", "a"
    )
    assert operators(pieces["out"]) == operators(pieces["rest"]) == ["DequantizeLinear", "MatMul"]


def test_an_unknown_domain_passes_through_untouched(tilewright, tmp_path):
    text = """(float[4] x) => (float[4] y) {
        r = Relu(x)
        y = vendor.Secret<words=["a", "b"], level=3>(r, hello) }"""
    source = model(text, domains=["vendor"], hello=np.array(["hello"], object))
    onnx.save(source, tmp_path / "whole.onnx")
    flags = ["--to", "r", "-o", tmp_path / "part.onnx", "--rest", tmp_path / "rest.onnx"]
    tilewright("extract", tmp_path / "whole.onnx", *flags)
    rest = onnx.load(tmp_path / "rest.onnx")
    assert list(rest.graph.node) == [source.graph.node[1]]
    assert rest.graph.initializer == source.graph.initializer


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--match", "backbone"], "no node's name starts with a match of 'backbone'"),
        (["--match", "(open"], "pattern '(open'"),
        (["--to", "nowhere"], "no tensor 'nowhere'"),
        (["--to", "/unnamed"], "is a node, not a tensor; its output is 'r'"),
        (["--to", "image"], "cannot end at 'image'"),
        (["--from", "boxes", "--to", "crops"], "both reads from it and feeds it"),
    ],
)
def test_a_bad_cut_is_refused(tilewright, tmp_path, flags, message):
    onnx.save(detector(), tmp_path / "whole.onnx")
    done = tilewright(
        "extract", tmp_path / "whole.onnx", *flags, "-o", tmp_path / "p.onnx", status=2
    )
    assert message in done.stderr
    assert not (tmp_path / "p.onnx").exists()


def test_inspect_counts_and_lists_every_obstacle(inspect):
    report = json.loads(inspect(detector(), "--json"))
    assert report["macs"] == 8 * 8 * 4 * (3 * 3 * 3 + 4)
    reasons = {obstacle["node"]: obstacle["reason"] for obstacle in report["obstacles"]}
    assert list(reasons) == ["sum"]
    assert reasons["sum"].endswith("give --input-value count=VALUE")
    assert json.loads(inspect(detector(), "--json", "--input-value=count=3"))["compiles"]


def test_the_commands_that_inspect_gives_cut_parts_that_compile(tilewright, inspect, tmp_path):
    text = """(float[N,8] x) => (float[N,8] y) {
        "a $(b)'c" = Relu(x)
        h = my.Odd("a $(b)'c")
        y = Add(h, x) }"""
    source = model(text, domains=["my"])
    source.graph.value_info.append(onnx.helper.make_tensor_value_info("h", 1, ["N", 8]))
    lines = inspect(source, "--input-shape", "x=3x8").splitlines()
    commands = [shlex.split(line) for line in lines if line.startswith("  tilewright extract")]
    assert len(commands) == 2
    for command, op_type in zip(commands, ("Relu", "Add"), strict=True):
        tilewright(*command[1:], cwd=tmp_path)
        part = json.loads(tilewright("inspect", tmp_path / command[-1], "--json").stdout)
        assert part["compiles"]
        assert [(n["op"], n["outputs"][0]["shape"]) for n in part["nodes"]] == [(op_type, [3, 8])]


def test_inspect_names_free_dimensions_and_keeps_names_off_the_terminal(inspect):
    source = model("(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Relu(x) }")
    source.graph.node[0].name = "red\x1b[31m\nline"
    report = inspect(source)
    assert "input 'x' has free dimensions (1x3x?x?); pin them with --input-shape" in report
    assert "red?[31m?line" in inspect(source, "--input-shape=1x3x2x2")


def test_a_detector_from_another_exporter_splits_at_its_heads(cut, shared):
    ends = [f"/backbone/heads.{k}/Conv_output_0" for k in range(3)]
    source = onnx.load(shared / "data" / "yolov5n-seg.onnx")
    pieces = cut(source, *(word for end in ends for word in ("--to", end)))
    assert names(pieces["out"].graph.output)[:3] == ends


def test_inspect_gives_root_causes_and_the_part_after_them(tilewright, inspect, tmp_path):
    steps = " ".join(f"t{k + 1} = Tanh(t{k})" for k in range(50))
    text = f"""(float[1,8] x) => (float[?,?] t50) {{
        r = Relu(x) a = my.Odd(r) t0 = my.Odd(a) {steps} }}"""
    source = model(text, domains=["my"])
    report = json.loads(inspect(source, "--json"))
    assert ([o["node"] for o in report["obstacles"]], report["waiting"]) == (["a", "t0"], 50)
    lines = inspect(source).splitlines()
    assert len(lines) < 30
    assert "  node 'a' (Odd) and 1 more: operator my.Odd is not supported" in lines
    tilewright(*shlex.split(report["cuts"][-1])[1:], cwd=tmp_path)
    after = tilewright("inspect", tmp_path / "part2.onnx", "--input-shape=1x8").stdout
    assert "Every node will compile" in after

    free = model(f"(float[1,N] t0) => (float[?,?] t50) {{ {steps} }}")
    report = json.loads(inspect(free, "--json"))
    assert (len(report["obstacles"]), report["waiting"], report["cuts"]) == (1, 50, [])
