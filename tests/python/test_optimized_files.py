"""The operators that onnxruntime's optimizers fuse, against onnxruntime's own kernels for them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_text import assert_close, inputs_for, model, noise, operators, run, simplify
from runs import assert_bit_exact, decibels, report_of

ROWS = "float[2,5,8] x"
CONSTANTS = {
    "filters": noise(4, 4, 3, 3),
    "b4": noise(4),
    "w": noise(8, 24),
    "b24": noise(24),
    "g": noise(8, seed=1),
    "b": noise(8, seed=2),
    "table": noise(6, 8),
    "places": noise(7, 8),
    "kinds": noise(3, 8),
    "lengths": np.int32([5, 2]),
    "seen": np.int32([[1, 1, 1, 0, 1], [0, 1, 1, 1, 0]]),
    "pairs": np.int32(noise(2, 5, 5) > -0.5),
    "scores": noise(2, 2, 5, 5),
    "ids": np.int32([[0, 5, 2, 2, 1], [3, 4, 0, 0, 0]]),
}
IMAGE, CONV = "float[1,4,5,5] x", "pads=[1,1,1,1], activation"

CASES = [
    (IMAGE, f'FusedConv<{CONV}="Relu">(x, filters, b4, x)'),
    (IMAGE, f'FusedConv<{CONV}="Clip", activation_params=[-0.5, 1.0]>(x, filters)'),
    (IMAGE, f'FusedConv<{CONV}="HardSigmoid", activation_params=[0.3, 0.4]>(x, filters, b4)'),
    (
        "float[8,3] x",
        'FusedGemm<transA=1, activation="LeakyRelu", activation_alpha=0.3>(x, w, b24)',
    ),
    ("float[3,8] x", 'FusedGemm<alpha=0.5, activation="Tanh">(x, w)'),
    (ROWS, "FusedMatMul<alpha=0.25, transB=1>(x, x)"),
    ("float[2,3,4,5] x", "FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, x)"),
    (ROWS, "QuickGelu(x)"),
    (ROWS, "QuickGelu<alpha=1.0>(x)"),
    (ROWS, "Gelu(x)"),
    (ROWS, "BiasGelu(x, b)"),
    (ROWS, "FastGelu(x, b)"),
    (f"{ROWS}, float[2,5,8] z", "SkipLayerNormalization<epsilon=0.1>(x, z, g, b, b)"),
    (f"{ROWS}, float[2,5,8] z", "SkipSimplifiedLayerNormalization<epsilon=0.1>(x, z, g, b)"),
    ("int32[2,5] x", "EmbedLayerNormalization<epsilon=0.1>(ids, x, table, places, kinds, g, b)"),
    (ROWS, "Attention<num_heads=2>(x, w, b24)"),
    (ROWS, "Attention<num_heads=2, unidirectional=1, scale=0.7>(x, w, b24, lengths)"),
    (ROWS, 'Attention<num_heads=2, qkv_hidden_sizes=[6,6,12]>(x, w, b24, seen, "", scores)'),
    (ROWS, "Attention<num_heads=4>(x, w, b24, pairs)"),
    ("float[2,3,8] q, float[2,5,8] x", "MultiHeadAttention<num_heads=2>(q, x, x, b24, seen)"),
]


def microsoft(text, opset=17):
    return model(text, opset, ["com.microsoft"], **CONSTANTS)


def assert_standard_and_equal(source):
    result = simplify(source)
    assert {node.domain for node in result.graph.node} == {""}
    onnx.checker.check_model(result)
    feeds = inputs_for(source)
    assert_close(run(result, feeds), run(source, feeds))
    return result


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(("inputs", "call"), CASES)
def test_fused_operators_become_their_steps(inputs, call, opset):
    outputs = "y, unread" if "Embed" in call else "y"
    source = microsoft(f"({inputs}) => (float y) {{ {outputs} = com.microsoft.{call} }}", opset)
    source.graph.output[0].type.tensor_type.ClearField("shape")
    left = set(operators(assert_standard_and_equal(source)))
    assert not left & {"Erf", "Pow", "ReduceMean"}, "Gelu and the norms are fused again"


def test_further_outputs():
    text = """(int32[2,5] x) => (float[2,5,8] y, int32[2] n, float[2,5,8] first,
                                  float[2,5,8] sum) {
        e, n, first = com.microsoft.EmbedLayerNormalization(x, "", table, places, "", g, b, prefix)
        s, "", "", sum = com.microsoft.SkipLayerNormalization(e, first, g)
        y = SimplifiedLayerNormalization<epsilon=0.01>(s, g) }"""
    source = microsoft(text)
    prefix = np.int32([[1, 1, 1, 1, 0], [1, 0, 0, 0, 0]])
    source.graph.initializer.append(onnx.numpy_helper.from_array(prefix, "prefix"))
    assert_standard_and_equal(source)


def test_a_file_that_onnxruntime_saved_runs_on_the_device(tilewright, tmp_path):
    text = """(float[1,4,8,8] x) => (float[16,24] y) {
        c = Conv<pads=[1,1,1,1]>(x, filters, b4) r = Relu(c) t = Reshape(r, shape)
        s = Sigmoid(t) u = Mul(t, s) h = Gemm(u, wide, b) a = Tanh(h)
        mean = ReduceMean<axes=[-1]>(a) d = Sub(a, mean) p = Pow(d, two)
        v = ReduceMean<axes=[-1]>(p) e = Add(v, tiny) root = Sqrt(e) n = Div(d, root)
        k = Mul(n, g) l = Add(k, b) m = MatMul(l, w) y = Mul(m, two) }"""
    more = {"shape": [16, 16], "wide": noise(16, 8) / 8, "two": 2.0, "tiny": 1e-5}
    source = model(text, 14, **CONSTANTS, **more)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "m.onnx")
    onnxruntime.InferenceSession(source.SerializeToString(), options)
    fused = set(operators(onnx.load(tmp_path / "m.onnx")))
    assert {"FusedConv", "FusedGemm", "FusedMatMul", "QuickGelu", "LayerNormalization"} <= fused

    feeds = inputs_for(source)
    np.save(tmp_path / "x.npy", feeds["x"])
    flags = "--input", tmp_path / "x.npy", "--product=QC-N", "--check", "--out", tmp_path / "run"
    tilewright("run", tmp_path / "m.onnx", *flags)
    assert decibels(run(source, feeds)["y"], np.load(tmp_path / "run/output0.npy")) > 30
    onnx.checker.check_model(tmp_path / "run" / "quantized.onnx", full_check=True)


ANGLES = np.arange(9)[:, None] * 100.0 ** -np.linspace(0, 1, 8)
DECODER = {
    "cos": np.cos(ANGLES).astype("f"),
    "sin": np.sin(ANGLES).astype("f"),
    "places": np.int64([[4, 1, 7]]),
    "last": np.int32([4]),
    "total": np.int32(5),
}
PARTS = "float[1,3,64] q, float[1,3,32] k, float[1,3,32] v"
PAST = "float[1,2,2,16] old_k, float[1,2,2,16] old_v"
GROUPED = "y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2"


@pytest.mark.parametrize(
    ("inputs", "call"),
    [
        (f"{PARTS}, {PAST}", f"{GROUPED}, scale=0.4>(q, k, v, old_k, old_v, last, total)"),
        (
            f"{PARTS}, {PAST}",
            f"{GROUPED}, local_window_size=2>(q, k, v, old_k, old_v, last, total)",
        ),
        (
            f"float[1,3,128] q, {PAST}",
            f"{GROUPED}, do_rotary=1, rotary_interleaved=1>"
            '(q, "", "", old_k, old_v, last, total, cos, sin)',
        ),
        ("float[1,3,64] q", "y = com.microsoft.RotaryEmbedding(q, places, cos, sin)"),
        (
            "float[1,2,3,16] q",
            "y = com.microsoft.RotaryEmbedding<interleaved=1>(q, places, cos, sin)",
        ),
    ],
)
def test_the_operators_of_decoders_become_their_steps(inputs, call):
    source = model(f"({inputs}) => (float y) {{ {call} }}", 17, ["com.microsoft"], **DECODER)
    source.graph.output[0].type.tensor_type.ClearField("shape")
    assert_standard_and_equal(source)


@pytest.mark.parametrize(
    ("bits", "depth", "zeros"), [(4, 256, ""), (4, 96, "zeros"), (4, 80, ""), (8, 64, "zeros")]
)
def test_weights_in_groups_keep_their_scales(tilewright, tmp_path, bits, depth, zeros):
    random, groups, columns = np.random.default_rng(0), -(-depth // 32), 250
    constants = {
        "levels": random.integers(0, 256, (columns, groups, 4 * bits), np.uint8),
        "scales": random.uniform(0.2, 1, (columns, groups)).astype("f"),
        "zeros": random.integers(0, 256, (columns, -(-groups * bits // 8)), np.uint8),
        "bias": noise(columns),
    }
    call = f"MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size=32>"
    call += f'(x, levels, scales, "{zeros}", "", bias)'
    text = f"(float[3,{depth}] x) => (float[3,{columns}] y) {{ y = com.microsoft.{call} }}"
    source = model(text, 17, ["com.microsoft"], **constants)
    onnx.save(source, tmp_path / "m.onnx")
    feeds = inputs_for(source)
    np.save(tmp_path / "x.npy", feeds["x"])
    flags = "--input", tmp_path / "x.npy", "--calibrate", tmp_path / "x.npy", "--product=QC-N"
    tilewright("run", tmp_path / "m.onnx", *flags, "--check", "--out", tmp_path / "run")
    assert decibels(run(source, feeds)["y"], np.load(tmp_path / "run/output0.npy")) > 35
    assert_bit_exact(tmp_path / "run")
    onnx.checker.check_model(tmp_path / "run" / "quantized.onnx", full_check=True)
    if depth == 256:
        stored = sum(layer["weight_bytes"] for layer in report_of(tmp_path / "run")["layers"])
        assert stored < 0.8 * depth * columns
