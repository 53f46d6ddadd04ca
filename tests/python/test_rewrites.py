"""Operators that become other operators' steps, in the forms that onnx's node tests leave out."""

import json

import numpy as np
import onnx
import pytest
from onnx_text import assert_close, inputs_for, model, noise, operators, run, simplify
from runs import decibels

from tilewright import InferenceEngine, Job
from tilewright._native import call, lib
from tilewright.quantization import calibrate_on

CONSTANTS = {
    "w4": noise(2, 16, 3),
    "r4": noise(2, 16, 4),
    "b4": noise(2, 32),
    "w3": noise(2, 12, 3),
    "r3": noise(2, 12, 4),
    "b3": noise(2, 24),
    "w1": noise(1, 4, 3),
    "r1": noise(1, 4, 4),
    "peep": noise(2, 12),
    "lengths": np.int32([5, 2]),
    "cube": noise(4, 2, 3, 2, 3),
    "b": noise(4),
    "filters": noise(4, 4, 3, 3),
    "regions": np.float32([[1, 2, 9, 7], [0, 0, 11, 9], [3.3, 4.1, 4, 4.6], [-3, -2, 5, 8]]),
    "images": [0, 1, 1, 0],
    "window": noise(12, low=0),
    "three": 3,
    "five": 5,
    "twelve": 12,
    "zero": 0,
    "k": [7],
    "sides": [2, 4, 40, 38],
    "half": 0.5,
    "big": 30.0,
    "yes": True,
}
SEQUENCE, BOTH = "float[5,2,3] x", 'direction="bidirectional", hidden_size=4'
VOLUME, IMAGE = "float[2,4,5,6,7] x", "float[2,4,10,12] x"
STEP = "step (int64 i, bool go, float[3,4] s) => (bool on, float[3,4] t"

CASES = {
    "LSTM": (SEQUENCE, f'y, h, c = LSTM<{BOTH}>(x, w4, r4, b4, lengths, "", "", peep)'),
    "LSTM, coupled": (SEQUENCE, f"y = LSTM<{BOTH}, input_forget=1, clip=0.8>(x, w4, r4)"),
    "LSTM from a state": (
        f"{SEQUENCE}, float[2,2,4] h0, float[2,2,4] c0",
        f'y, h, c = LSTM<{BOTH}>(x, w4, r4, b4, "", h0, c0)',
    ),
    "GRU": (SEQUENCE, f"y, h = GRU<{BOTH}>(x, w3, r3, b3, lengths)"),
    "GRU, as PyTorch's": (SEQUENCE, f'"", y = GRU<{BOTH}, linear_before_reset=1>(x, w3, r3, b3)'),
    "RNN": (
        SEQUENCE,
        'y = RNN<direction="reverse", hidden_size=4, activations=["LeakyRelu"],'
        "activation_alpha=[0.3]>(x, w1, r1)",
    ),
    "Conv in 3-D": (
        VOLUME,
        "y = Conv<group=2, strides=[2,1,2], pads=[1,0,1,2,1,0], dilations=[2,1,1]>(x, cube, b)",
    ),
    "ConvTranspose in 3-D": (
        VOLUME,
        "y = ConvTranspose<group=2, strides=[2,2,1], pads=[1,0,1,0,1,0], output_padding=[1,1,0]>"
        "(x, cube, b)",
    ),
    "pools in 3-D": (
        VOLUME,
        "y = MaxPool<kernel_shape=[2,3,2], strides=[2,2,2], ceil_mode=1>(x)"
        'h = AveragePool<kernel_shape=[3,2,2], auto_pad="SAME_UPPER", strides=[2,1,2]>(x)',
    ),
    "computed weights": (
        f"{IMAGE}, float[4,2,3,2] w, float[4] v",
        "y = Conv<group=2, pads=[1,0,0,1], strides=[1,2]>(x, w, v)"
        "h = ConvTranspose<group=2, strides=[2,1]>(x, w) c = Conv(x, filters, v)",
    ),
    "unpooling": (
        "float[2,4,40,38] x",
        "p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)"
        "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i, sides)",
    ),
    "computed norms": (
        f"{IMAGE}, float[4] g",
        "y = InstanceNormalization(x, g, g) v = Exp(g) h = BatchNormalization(x, g, b, g, v)",
    ),
    "adaptive RoiAlign": (
        IMAGE,
        "y = RoiAlign<output_height=3, output_width=2>(x, regions, images)",
    ),
    "computed regions": (
        f"{IMAGE}, float[4,4] moves",
        "r = Add(regions, moves) y = RoiAlign<output_height=2, output_width=2, sampling_ratio=2,"
        'spatial_scale=0.5, coordinate_transformation_mode="output_half_pixel">(x, r, images)',
    ),
    "GridSample": (
        f"{IMAGE}, float[2,5,6,2] at",
        "far = Mul(at, big) y = GridSample(x, at)"
        'h = GridSample<padding_mode="reflection", align_corners=1>(x, far)',
    ),
    "STFT": ("float[2,40,1] x", "y = STFT(x, five, window, twelve)"),
    "DFT": ("float[2,9,3,2] x", "y = DFT<inverse=1>(x, twelve) h = DFT<axis=2>(x)"),
    "TopK of long rows": ("float[3,700,2] x", "y, h = TopK<axis=1, largest=0>(x, k)"),
    "TopK with ties": ("int64[1,3000] x", "y, h = TopK(x, k)"),
    "scatters": (
        "float[3,5] x, int64[2,4] at, float[2,4] u, int64[2,1] row, float[2,5] v",
        'y = ScatterElements<reduction="add">(x, at, u) h = ScatterND<reduction="max">(x, row, v)',
    ),
    "integers": ("int32[2,3,4] x, int32[4,5] w", "y = MatMul(x, w) h = Pow(x, x)"),
    "If": (
        "float[3,4] x",
        """m = ReduceMean<keepdims=0>(x) on = Less(m, half)
        y = If(on) <then_branch = a () => (float[3,4] p) { p = Tanh(x) },
                    else_branch = b () => (float[3,4] q) { q = Neg(x) }>""",
    ),
    "Loop": (
        "float[3,4] x",
        f"""y, h = Loop(three, yes, x) <body = {STEP}, float[4] row) {{
            on = Identity(go) u = Tanh(s) t = Add(u, x) row = Gather(t, i) }}>""",
    ),
    "Loop that stops early": (
        "float[3,4] x",
        f"""y = Loop(twelve, yes, x) <body = {STEP}) {{
            t = Add(s, s) m = ReduceMax<keepdims=0>(t) on = Less(m, big) }}>""",
    ),
    "Scan": (
        "float[3] x, float[3,6] z",
        """y, h = Scan(x, z) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[1], scan_output_directions=[1],
            body = step (float[3] s, float[3] e) => (float[3] t, float[3] o) {
                t = Add(s, e) o = Tanh(t) }>""",
    ),
    "wide operands": (
        "float[200] x",
        "z = Mul(x, big) y = Atan(z) h = Asinh(z) u = Mul(z, z) v = Cosh(x) w = Add(u, v)"
        "c = Acosh(w)",
    ),
    "operands near 0": (
        "float[200] x",
        "u = Div(x, big) z = Div(u, big) y = Sinh(z) h = Asin(z) c = Atanh(z)",
    ),
}
SIMULATED = {"LSTM", "ConvTranspose in 3-D", "computed regions", "TopK of long rows", "scatters"}


def case_model(name):
    inputs, body = CASES[name]
    assigned = {word.strip() for left in body.split(" = ")[:-1] for word in last_names(left)}
    outputs = ", ".join(f"float {port}" for port in "yhc" if port in assigned)
    source = model(f"({inputs}) => ({outputs}) {{ {body} }}", 18, **CONSTANTS)
    for port in source.graph.output:
        port.ClearField("type")
    return source


def last_names(text):
    """Those that an assignment which follows `text` gives."""
    return text.replace(")", "\n").replace(">", "\n").splitlines()[-1].split(",")


@pytest.mark.parametrize("name", CASES)
def test_the_device_agrees_with_onnxruntime(name, tmp_path):
    source = case_model(name)
    feeds = inputs_for(source)
    expected = run(source, feeds)
    assert_close(run(simplify(source), feeds), expected, 1e-4)

    onnx.save(source, tmp_path / "m.onnx")
    job = Job(tmp_path / "m.onnx")
    calibrate_on(job._job, [feeds], 1)
    job.check_layers(feeds)
    actual = job.run(feeds, InferenceEngine.FIXED_POINT)
    for port, want in expected.items():
        if want.dtype.kind == "i":
            np.testing.assert_array_equal(actual[port], want)
        else:
            assert decibels(want, actual[port]) > 30, port
    call(lib.tw_job_save, job._job, lib.TW_ARTIFACT_QUANTIZED, tmp_path / "q.onnx")
    onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
    assert_close(run(onnx.load(tmp_path / "q.onnx"), feeds), actual, 0.03)
    if name in SIMULATED:
        assert_close(job.run(feeds), actual, 0)


def test_a_recurrence_has_one_product_with_its_input():
    assert operators(simplify(case_model("RNN"))).count("MatMul") == 1 + 4


def obstacles(tilewright, path, source, *flags):
    """What inspect says, which run must say too."""
    onnx.save(source, path)
    found = json.loads(tilewright("inspect", path, "--json", *flags).stdout)["obstacles"]
    if found:
        assert found[0]["reason"] in tilewright("run", path, *flags, status=2).stderr
    return [obstacle["reason"] for obstacle in found]


def test_a_sequence_beyond_the_limit_is_refused(tilewright, tmp_path):
    text = "(float[1025,1,3] x) => (float[1025,1,1,4] y) { y = RNN<hidden_size=4>(x, w1, r1) }"
    (reason,) = obstacles(tilewright, tmp_path / "m.onnx", model(text, **CONSTANTS))
    assert "limit of 1024 rounds" in reason


@pytest.mark.parametrize(
    ("call", "bad"), [("MatMul(x, w)", np.nan), ("BatchNormalization(x, b, b, b, w)", -1)]
)
def test_inspect_sees_constants_that_cannot_run(tilewright, tmp_path, call, bad):
    text = f"(float[2,4] x) => (float[?,?] y) {{ y = {call} }}"
    source = model(text, b=noise(4), w=np.float32([1, 2, bad, 3]))
    assert len(obstacles(tilewright, tmp_path / "m.onnx", source)) == 1


BY_RATE = """(float[1,8] x, int64 rate, bool[2] flags) => (float[1,?] y, float[2] z) {
    fast = Equal(rate, usual)
    z = Cast<to=1>(flags)
    y = If(fast) <then_branch = a () => (float[1,8] p) { p = Relu(x) },
                  else_branch = b () => (float[1,16] q) { q = Concat<axis=1>(x, x) }> }"""


def test_an_input_that_decides_a_shape_is_named_and_can_be_given(tilewright, tmp_path):
    source, path = model(BY_RATE, usual=16000), tmp_path / "m.onnx"
    (reason,) = obstacles(tilewright, path, source)
    assert reason == "its result may be 1x8 or 1x16; give --input-value rate=VALUE"
    for rate, width in ("16000", 8), (" 8e3 ", 16):
        flags = f"--input-value=rate={rate}", "--input-value=flags=[True, 0]"
        assert not obstacles(tilewright, path, source, *flags)
        tilewright("simplify", path, *flags, "-o", tmp_path / "s.onnx")
        result = run(onnx.load(tmp_path / "s.onnx"), {"x": noise(1, 8)})
        assert (result["y"].shape, list(result["z"])) == ((1, width), [1, 0])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("rate", "expected NAME=16000"),
        ("rate=fast", "expected NAME=16000"),
        ("rate=16,000", "it has 1 elements, and 2 values are given"),
        ("rate=0.5", "it is int64, which cannot hold 0.5"),
        ("flags=2", "it is bool, which cannot hold 2"),
        ("sr=1", "no input 'sr' to give a value; it has 'x', 'rate', 'flags'"),
    ],
)
def test_a_bad_input_value_is_refused(tilewright, tmp_path, given, message):
    onnx.save(model(BY_RATE, usual=16000), tmp_path / "m.onnx")
    for command in "inspect", "run":
        done = tilewright(command, tmp_path / "m.onnx", "--input-value", given, status=2)
        assert message in done.stderr


def test_random_numbers_become_inputs(tmp_path):
    text = """(float[2,3] x) => (float[2,3] y, float[4] u, float[2,3] coin, int32[2,5] drawn) {
        n = RandomNormalLike<mean=1.0, scale=2.0>(x) y = Add(x, n)
        u = RandomUniform<shape=[4], low=-1.0, high=3.0>()
        coin = Bernoulli(x) drawn = Multinomial<sample_size=5>(x) }"""
    source = model(text)
    assert len(simplify(source).graph.input) == 1, "only the device's model changes"
    onnx.save(source, tmp_path / "m.onnx")
    shapes = {"x": (2, 3), "n_noise": (2, 3), "u_noise": (4,), "coin_noise": (2, 3)}
    shapes["drawn_noise"] = (2, 5)
    feeds = {name: noise(*shapes[name], low=0, seed=k) for k, name in enumerate(shapes)}
    job = Job(tmp_path / "m.onnx")
    calibrate_on(job._job, [feeds], 1)
    x, normal, uniform, coin, draws = feeds.values()
    shares = np.cumsum(np.exp(x) / np.exp(x).sum(1, keepdims=True), 1)
    expected = {
        "y": x + 1 + 2 * normal,
        "u": 4 * uniform - 1,
        "coin": coin < x,
        "drawn": np.array([np.searchsorted(*pair) for pair in zip(shares, draws, strict=True)]),
    }
    assert_close(job.run(feeds, InferenceEngine.FIXED_POINT), expected, 1e-4)


def test_an_empty_past_needs_no_port(tilewright, tmp_path):
    text = "(float[1,N,4] past, float[1,2,4] x) => (float[1,?,4] y) { y = Concat<axis=1>(past, x) }"
    onnx.save(model(text), tmp_path / "m.onnx")
    done = tilewright("inspect", tmp_path / "m.onnx", "--input-shape=past=1x0x4", "--json")
    report = json.loads(done.stdout)
    assert report["compiles"]
    assert [port["name"] for port in report["inputs"]] == ["x"]
