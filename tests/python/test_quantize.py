"""The quantizer's models as onnxruntime runs them, against the float ones and NumPy."""

import json
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

IMAGE = (1, 8, 16, 16)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("f")


def noise(shape=IMAGE, count=8):
    return normal(count, *shape, seed=1)


def build(body, shape=IMAGE, outputs="y", **constants):
    """A model of input `x`, from nodes in ONNX's text syntax."""
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> '
        f"test (float{list(shape)} x) => ({outputs}) {{ {body} }}"
    )
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def evaluate(model, samples):
    """The first output for each sample, with every node run as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.array([session.run(None, {"x": sample})[0] for sample in samples], "d")


@dataclass
class Quantized:
    original: onnx.ModelProto
    model: onnx.ModelProto
    ranges: dict
    samples: np.ndarray
    messages: str

    def nodes(self, op_type):
        return [node for node in self.model.graph.node if node.op_type == op_type]

    def constants_behind(self, tensor):
        """The integers (None for an activation), scale and zero point that it is made from."""
        (node,) = [node for node in self.nodes("DequantizeLinear") if node.output[0] == tensor]
        values = {c.name: numpy_helper.to_array(c) for c in self.model.graph.initializer}
        return [values.get(name) for name in node.input]

    def input_grid(self):
        """The real values at the ends of the first convolution's input bytes."""
        _, scale, zero = self.constants_behind(self.nodes("Conv")[0].input[0])
        limits = np.iinfo(zero.dtype)
        return (limits.min - int(zero)) * scale, (limits.max - int(zero)) * scale

    def decibels(self, samples=None, by_channel=False):
        samples = self.samples if samples is None else samples
        want, got = evaluate(self.original, samples), evaluate(self.model, samples)
        over = tuple(axis for axis in range(want.ndim) if not (by_channel and axis == 2))
        return np.min(10 * np.log10((want**2).sum(over) / (((want - got) ** 2).sum(over) + 1e-60)))


@pytest.fixture
def quantize(tilewright, tmp_path):
    def run(model, *flags, samples=None, status=0):
        shape = [d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim]
        samples = noise(shape) if samples is None else np.asarray(samples, "f")
        source, folder, out = tmp_path / "float.onnx", tmp_path / "samples", tmp_path / "q.onnx"
        onnx.save(model, source)
        folder.mkdir(exist_ok=True)
        for index, sample in enumerate(samples):
            np.save(folder / f"{index:02}.npy", sample)
        done = tilewright(
            "quantize", source, "--calibrate", folder, "-o", out, *flags, status=status
        )
        if status:
            assert not out.exists()
            return done.stderr
        onnx.checker.check_model(out, full_check=True)
        ranges = json.loads((tmp_path / "q.onnx.tranges").read_text())["ranges"]
        return Quantized(model, onnx.load(out), ranges, samples, done.stderr)

    return run


def one_convolution(**constants):
    return build("y = Conv(x, w, b)", **{"w": normal(6, 8, 3, 3), "b": normal(6), **constants})


def residual_block():
    return build(
        """a = Conv<pads=[1,1,1,1]>(x, w1, b)  r = Relu(a)
           c = Conv<pads=[1,1,1,1]>(r, w2)  s = Add(c, x)  t = Relu(s)
           p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(t)  f = Flatten(p)
           y = Gemm<transB=1>(f, w3)""",
        w1=normal(16, 8, 3, 3) / 8,
        b=normal(16),
        w2=normal(8, 16, 3, 3) / 12,
        w3=normal(10, 512),
    )


def test_weights_are_int8_with_a_scale_for_each_channel(quantize):
    weights = normal(6, 8, 3, 3) * np.logspace(-3, 2, 6, dtype="f")[:, None, None, None]
    result = quantize(one_convolution(w=weights, b=np.zeros(6, "f")))
    (conv,) = result.nodes("Conv")
    levels, scales, zeros = result.constants_behind(conv.input[1])
    assert levels.dtype == np.int8
    assert not zeros.any()
    np.testing.assert_allclose(scales, abs(weights).max((1, 2, 3)) / 127, rtol=1e-6)
    errors = levels - weights / scales[:, None, None, None]
    assert abs(errors).max() < 1
    assert abs(errors.sum((2, 3))).max() < 0.501
    bias, bias_scales, _ = result.constants_behind(conv.input[2])
    assert bias.dtype == np.int32
    np.testing.assert_allclose(bias_scales, scales * result.constants_behind(conv.input[0])[1])
    assert result.decibels(by_channel=True) > 36


@pytest.mark.parametrize(("kind", "signed"), [("asymmetric", np.uint8), ("symmetric", np.int8)])
def test_activations_take_the_kind_asked_for(quantize, kind, signed):
    result = quantize(residual_block(), "--activations", kind)
    layers = result.nodes("Conv") + result.nodes("Gemm")
    zeros = [result.constants_behind(node.input[0])[2] for node in layers]
    assert [zero.dtype for zero in zeros] == [signed, np.uint8, np.uint8]
    assert any(zeros) == (kind == "asymmetric")
    assert result.decibels(normal(4, *IMAGE, seed=2)) > 30


def test_the_ranges_file_has_the_extremes_of_the_float_model(quantize):
    result = quantize(residual_block())
    for name, values in {
        "x": result.samples,
        "y": evaluate(result.original, result.samples),
    }.items():
        np.testing.assert_allclose(result.ranges[name], [values.min(), values.max()], rtol=1e-4)


def test_the_result_does_not_depend_on_threads(quantize):
    one, three = (
        quantize(residual_block(), "--threads", n, samples=noise(count=13)) for n in (1, 3)
    )
    assert (one.model, one.ranges) == (three.model, three.ranges)


def weight_spans(result):
    layers = result.nodes("Conv") + result.nodes("Gemm")
    return [np.ptp(result.constants_behind(node.input[1])[0].astype(int)) for node in layers]


def test_four_bit_weights_beat_plain_rounding(quantize):
    weights = np.random.default_rng(0).laplace(size=(32, 512)).astype("f")
    result = quantize(build("y = Gemm<transB=1>(x, w)", (16, 512), w=weights), "--weight-bits", 4)
    assert weight_spans(result) == [15]
    steps = abs(weights).max(1, keepdims=True) / 7
    plain = ((np.rint(weights / steps) * steps - weights) ** 2).sum()
    assert result.decibels() > 10 * np.log10((weights**2).sum() / plain) + 1


def test_four_bit_weights_for_chosen_nodes(quantize):
    model = residual_block()
    for index, node in enumerate(model.graph.node):
        node.name = f"/layer{index}/{node.op_type}"
    result = quantize(model, "--weight-bits", 4, "--weight-bits-match", r"/layer2|/layer\d/Gemm")
    assert [span <= 15 for span in weight_spans(result)] == [False, True, True]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--weight-bits", 5], "'5' is not one of 8, 4"),
        (["--weight-bits-match", ".*"], "needs --weight-bits 4"),
        (["--weight-bits", 4, "--weight-bits-match", "nothing"], "matches no node"),
        (["--weight-bits", 4, "--weight-bits-match", "[a"], "pattern '[a'"),
    ],
)
def test_weight_bits_that_cannot_apply_are_refused(quantize, flags, cause):
    assert cause in quantize(one_convolution(), *flags, status=2)


def heavy_tailed():
    return np.random.default_rng(0).laplace(size=(16, 1, 1, 128, 128)).astype("f")


def copy_of_one_channel():
    return build("y = Conv(x, w)", (1, 1, 128, 128), w=np.ones((1, 1, 1, 1), "f"))


def test_min_max_covers_every_value(quantize):
    samples = heavy_tailed()
    result = quantize(copy_of_one_channel(), "--range-method", "min-max", samples=samples)
    step = np.ptp(samples) / 255
    np.testing.assert_allclose(result.input_grid(), [samples.min(), samples.max()], atol=step / 2)


def test_a_percentile_is_that_of_numpy(quantize):
    flags = ["--range-method", "percentile", "--percentile", 99.9, "--activation-bits", 8]
    result = quantize(copy_of_one_channel(), *flags, samples=heavy_tailed())
    expected = np.percentile(result.samples, [0.1, 99.9])
    np.testing.assert_allclose(result.input_grid(), expected, rtol=0.04)


def test_least_error_is_as_good_as_a_search_over_all_ranges(quantize):
    samples = heavy_tailed()
    steps = np.linspace(0.5, 1, 26) * abs(samples).max() / 127
    errors = [((np.clip(np.rint(samples / s), -128, 127) * s - samples) ** 2).sum() for s in steps]
    assert min(errors) < 0.9 * errors[-1]
    result = quantize(copy_of_one_channel(), "--activations", "symmetric", samples=samples)
    assert result.decibels() > 10 * np.log10((samples**2).sum() / min(errors)) - 0.15


@pytest.mark.parametrize("size", [1e-6, 1e-12, 1e-30, 0])
def test_a_bias_that_would_overflow_int32(quantize, size):
    model = one_convolution(w=normal(6, 8, 3, 3) * np.float32(size), b=normal(6) * 1000)
    assert quantize(model).decibels(by_channel=True) > 80


@pytest.mark.parametrize("size", [1e-8, 1e8])
def test_inputs_far_from_unit_size(quantize, size):
    model = one_convolution(b=normal(6) * np.float32(size))
    assert quantize(model, samples=noise() * size).decibels() > 36


def test_weights_and_biases_shared_by_inputs_of_different_ranges(quantize):
    model = build(
        """a = Conv(x, w, b)  small = Mul(x, k)  c = Conv(small, w, b)
           y = Concat<axis=1>(a, c)""",
        w=normal(6, 8, 3, 3),
        b=normal(6) / 100,
        k=np.float32(1e-3),
    )
    result = quantize(model)
    assert result.decibels(by_channel=True) > 35
    assert len({node.input[1] for node in result.nodes("Conv")}) == 1


def test_weights_shared_along_different_axes(quantize):
    weights = normal(24, 24) * np.logspace(-1, 0, 24, dtype="f")
    model = build("a = Gemm(x, w)  y = Gemm<transB=1>(a, w)", (16, 24), w=weights)
    assert quantize(model).decibels() > 34


def test_a_tensor_that_is_always_zero(quantize):
    model = build(
        "a = Conv(x, w1, low)  dead = Relu(a)  y = Conv(dead, w2, b)",
        w1=normal(8, 8, 1, 1),
        low=np.full(8, -1000, "f"),
        w2=normal(6, 8, 1, 1),
        b=normal(6),
    )
    assert quantize(model).decibels() > 60


@pytest.mark.parametrize("value", [0, 3, -3])
def test_constant_samples(quantize, value):
    assert quantize(one_convolution(), samples=np.full((2, *IMAGE), value)).decibels() > 60


def test_a_channel_of_zero_weights(quantize):
    weights = normal(6, 8, 3, 3)
    weights[2] = 0
    assert quantize(one_convolution(w=weights)).decibels(by_channel=True) > 35


@pytest.mark.parametrize(
    "reader",
    ["y = Identity(j)", "y = MaxPool<kernel_shape=[2,2]>(j)", "y = Conv(j, undo)"],
    ids=["output", "pool", "convolution"],
)
def test_a_concat_of_very_different_ranges(quantize, reader):
    undo = normal(8, 16, 1, 1) * np.repeat(np.float32([1 / 500, 1]), 8)[:, None, None]
    model = build(
        f"a = Conv(x, wide)  b = Conv(x, narrow)  j = Concat<axis=1>(a, b)  {reader}",
        wide=normal(8, 8, 1, 1) * 500,
        narrow=normal(8, 8, 1, 1, seed=1),
        undo=undo,
    )
    assert quantize(model).decibels(by_channel=True) > 28


def test_an_add_of_very_different_ranges_keeps_the_small_part(quantize):
    model = build(
        "a = Conv(x, w)  s = Add(a, large)  y = Sub(s, most)",
        w=normal(8, 8, 1, 1),
        large=normal(*IMAGE) * 1000,
        most=normal(*IMAGE) * 1000 - 1,
    )
    assert quantize(model).decibels() > 35


def test_channels_of_very_different_ranges_are_equalized(quantize):
    sizes = np.logspace(0, 3, 8, dtype="f")
    model = build(
        "a = Conv(x, w1)  r = Relu(a)  y = Conv<group=8>(r, w2)",
        w1=normal(8, 8, 1, 1) * sizes[:, None, None, None],
        w2=normal(8, 1, 3, 3) / sizes[:, None, None, None],
    )
    result = quantize(model)
    assert result.decibels(by_channel=True) > 25
    assert not result.nodes("Mul")


def test_narrow_channels_survive_an_activation_function(quantize):
    sizes = np.float32([200, 1, 1, 1, 1, 1, 1, 1])[:, None, None, None]
    model = build(
        "a = Conv(x, w1)  s = Sigmoid(a)  m = Mul(a, s)  y = Conv<group=8>(m, w2)",
        w1=normal(8, 8, 1, 1) * sizes / 2,
        w2=normal(8, 1, 3, 3) / sizes,
    )
    assert quantize(model).decibels(by_channel=True) > 25


def test_rounded_weights_leave_no_offset_at_the_mean_input(quantize):
    samples = np.random.default_rng(0).uniform(0, 1, (8, *IMAGE))
    result = quantize(one_convolution(), samples=samples)
    error = evaluate(result.model, result.samples) - evaluate(result.original, result.samples)
    assert abs(error.mean((0, 1, 3, 4))).max() < error.std() / 10


def test_softmax_and_outputs_are_not_rounded_to_8_bits(quantize):
    model = build(
        """q = MatMul(x, w)  k = Transpose<perm=[0,2,1]>(x)  logits = MatMul(q, k)
           p = Softmax(logits)  y = MatMul(p, x)""",
        (1, 64, 32),
        w=normal(32, 32) / 32,
    )
    result = quantize(model)
    rounded = {node.input[0] for node in result.nodes("QuantizeLinear")}
    assert "p_weights" in rounded
    assert not rounded & {"logits", "y"}
    assert result.decibels() > 27


def test_a_function_gets_its_levels_where_it_is_not_flat(quantize):
    model = build(
        "a = Conv(x, w1, b)  s = Sigmoid(a)  m = Mul(a, s)  y = Conv(m, w2)",
        w1=normal(8, 8, 1, 1) / 2,
        b=np.float32([-300, 0, 0, 0, 0, 0, 0, 0]),
        w2=normal(6, 8, 1, 1),
    )
    assert quantize(model).decibels() > 30


@pytest.mark.parametrize(
    ("node", "shape", "weights", "bias"),
    [
        ("Conv<group=2, dilations=[2,1]>(x, w, b)", IMAGE, (6, 4, 3, 3), (6,)),
        ("Conv(x, w, b)", (2, 8, 40), (6, 8, 5), (6,)),
        ("ConvTranspose<strides=[2,2], group=2>(x, w, b)", IMAGE, (8, 3, 3, 3), (6,)),
        ("Gemm<alpha=0.5, beta=3.0>(x, w, b)", (3, 37), (37, 10), (1, 10)),
        ("Gemm<transA=1, transB=1>(x, w, b)", (37, 3), (10, 37), (3, 1)),
        ("Gemm(x, w, b)", (3, 37), (37, 10), ()),
        ("MatMul(x, w)", (2, 5, 37), (2, 37, 10), ()),
        ("MatMul(w, x)", (37, 5), (10, 37), ()),
        ("MatMul(x, w)", (5, 37), (37,), ()),
    ],
)
@pytest.mark.parametrize("spread", [0, 2], ids=["even", "uneven"])
def test_every_form_of_contraction(quantize, node, shape, weights, bias, spread):
    axis = 1 if "Conv" in node else len(shape) - 1
    sizes = np.logspace(-spread, 0, shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
    model = build(f"y = {node}", shape, w=normal(*weights), b=normal(*bias))
    assert quantize(model, samples=noise(shape) * sizes).decibels() > 32


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_a_sample_that_is_not_finite_is_named(quantize, value, word):
    samples = noise()
    samples[5].flat[77] = value
    message = quantize(one_convolution(), samples=samples, status=2)
    assert f"05.npy: element 77 for input 'x' is {word}" in message


def test_weights_that_are_not_finite_are_named(quantize):
    weights = normal(6, 8, 3, 3)
    weights.flat[3] = np.nan
    assert "'w' holds NaN" in quantize(one_convolution(w=weights), status=2)


def test_nan_inside_the_model_gives_a_warning_and_finite_ranges(quantize):
    result = quantize(build("root = Sqrt(x)  y = Conv(root, w)", w=normal(6, 8, 1, 1)))
    assert "NaN in tensor 'root'" in result.messages
    assert result.decibels(abs(result.samples) / 2) > 30


def test_a_channel_that_first_fires_late_is_not_magnified(quantize):
    # Most channels are silent in the first eight samples, which equalization is planned on.
    sizes = np.array([8, 1, 1] + [1] * 5, "f").reshape(8, 1, 1)
    samples = abs(noise(count=12)) * sizes
    samples[:8, :, 3:] *= -1
    model = build(
        "a = Conv(x, same)  r = Relu(a)  y = Conv(r, w)",
        same=np.eye(8, dtype="f").reshape(8, 8, 1, 1),
        w=normal(6, 8, 1, 1) / sizes,
    )
    assert quantize(model, samples=samples).decibels(samples[:8]) > 30


@pytest.mark.parametrize(
    ("node", "shape", "weight_shape", "axis"),
    [
        ("Conv", (1, 160, 12, 12), (20, 160, 1, 1), 1),
        ("Conv", (1, 32, 12, 12), (40, 32, 3, 3), 1),
        ("MatMul", (2, 50, 160), (160, 300), 2),
    ],
)
def test_channels_that_move_together_share_their_rounding(
    quantize, node, shape, weight_shape, axis
):
    def mixed(count):
        causes = normal(count, *shape[:axis], *shape[axis + 1 :], 6)
        return np.moveaxis(causes @ normal(6, shape[axis]), -1, axis + 1)

    weights = normal(*weight_shape)
    model = build(f"y = {node}(x, w)", shape, w=weights)
    result = quantize(model, "--weight-bits", 4, samples=mixed(8))
    # Sixteen levels, each rounded alone, give at most 20 dB on normal weights.
    assert result.decibels(mixed(3)) > 25
