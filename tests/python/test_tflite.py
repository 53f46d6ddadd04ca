"""TFLite files, against LiteRT's reference kernels."""

import itertools
import json
import os

import numpy as np
import onnx
import pytest
from onnx_text import noise, run
from runs import decibels, report_of
from tflite_files import LiteRT, Model

import tilewright as tw
from tilewright._tflite import CONVERTERS, to_onnx

SAME, VALID = 0, 1
RELU, RELU6, TANH = 1, 3, 4
IMAGE = 1, 7, 6, 4
CASES = {}


def options(kind, **fields):
    return {"options": (f"{kind}Options", fields)}


def window(stride=1, **fields):
    return {"strideH": stride, "strideW": stride, **fields}


def case(name, *inputs, shape=IMAGE, positive=False, **keywords):
    """One operator. `...` stands for a tensor of that shape which the model computes."""

    def build(m, source):
        operands = [source(shape, positive) if i is ... else i for i in inputs]
        return m.op(name.split()[0], *operands, **keywords)

    assert name not in CASES
    CASES[name] = build


def chain(build):
    CASES[build.__name__] = build


for name in [
    "ABS",
    "CEIL",
    "COS",
    "ELU",
    "EXP",
    "FLOOR",
    "HARD_SWISH",
    "LOGISTIC",
    "LOG_SOFTMAX",
    "NEG",
    "RELU",
    "RELU6",
]:
    case(name, ...)
for name in ["RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "SIGN", "SIN", "SQUARE", "TANH", "ZEROS_LIKE"]:
    case(name, ...)
for name in "LOG", "RSQRT", "SQRT":
    case(name, ..., positive=True)
for name in "ADD", "SUB", "MUL", "DIV":
    case(name, ..., ..., **options(name.title(), fusedActivationFunction=RELU6))
    case(f"{name} by channel", noise(4), ..., **options(name.title()))
for name in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "PRELU"]:
    case(name, ..., noise(1, 6, 4))
for name in ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]:
    case(name, ..., noise(7, 1, 1), dtype=bool)
case("POW", ..., noise(4), positive=True)
case("ADD_N", ..., ..., ...)
case("CAST", ..., dtype=np.int32)
case("LEAKY_RELU", ..., **options("LeakyRelu", alpha=0.3))
case("GELU", ..., **options("Gelu"))
case("GELU tanh", ..., **options("Gelu", approximate=True))
case("SELECT", np.array([True, False]), ..., ..., shape=(2, 3, 2))
case("SELECT_V2", noise(4) > 0, ..., ...)

for padding, stride in itertools.product([SAME, VALID], [1, 2, 3]):
    tag, fields = f"{padding} {stride}", window(stride, padding=padding)
    case(f"CONV_2D {tag}", ..., noise(5, 3, 2, 4), noise(5), **options("Conv2D", **fields))
    spread = options("DepthwiseConv2D", depthMultiplier=2, dilationHFactor=2, **fields)
    case(f"DEPTHWISE_CONV_2D {tag}", ..., noise(1, 3, 3, 8), noise(8), **spread)
    for name in "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D":
        case(f"{name} {tag}", ..., **options("Pool2D", filterHeight=3, filterWidth=2, **fields))
    size = [7 * stride, 6 * stride] if padding == SAME else [6 * stride + 3, 6 * stride + 1]
    operands = [1, *size, 5], noise(5, 3, 2, 4), ..., noise(5)
    case(f"TRANSPOSE_CONV {tag}", *operands, **options("TransposeConv", **fields))
case("CONV_2D in groups", ..., noise(6, 1, 1, 2), noise(6), **options("Conv2D", **window()))
case("FULLY_CONNECTED", ..., noise(3, 24), None, **options("FullyConnected"))
kept = options("FullyConnected", keepNumDims=True, fusedActivationFunction=RELU)
case("FULLY_CONNECTED kept", ..., noise(3, 4), noise(3), **kept)
case("BATCH_MATMUL", ..., noise(5, 6), **options("BatchMatMul", adjX=True, adjY=True))
for rule, size in itertools.product(["", "alignCorners", "halfPixelCenters"], [[14, 12], [4, 9]]):
    fields = {rule: True} if rule else {}
    case(f"RESIZE_BILINEAR {rule} {size}", ..., size, **options("ResizeBilinear", **fields))
    nearest = options("ResizeNearestNeighbor", **fields)
    case(f"RESIZE_NEAREST_NEIGHBOR {rule} {size}", ..., size, **nearest)
case("SOFTMAX", ..., **options("Softmax", beta=0.5))
case("L2_NORMALIZATION", ..., **options("L2Norm"))
response = options("LocalResponseNormalization", radius=1, bias=2, alpha=0.3, beta=0.7)
case("LOCAL_RESPONSE_NORMALIZATION", ..., **response)
for name in "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD":
    for axes, keep in ([1, 2], False), ([-1], False), ([1], False), ([2, 3], True):
        case(f"{name} {axes}", ..., axes, **options("Reducer", keepDims=keep))
case("ARG_MAX", ..., 3, dtype=np.int32, **options("ArgMax", outputType=2))
case("ARG_MIN", ..., 1, dtype=np.int64, **options("ArgMin", outputType=4))
case("CUMSUM", ..., 2, **options("Cumsum", exclusive=True, reverse=True))

PADS = [[0, 0], [1, 2], [3, 0], [0, 1]]
case("PAD", ..., PADS)
case("PADV2", ..., PADS, np.array([0.5], "f"))
case("MIRROR_PAD reflect", ..., PADS, **options("MirrorPad", mode=0))
case("MIRROR_PAD symmetric", ..., PADS, **options("MirrorPad", mode=1))
case("RESHAPE", ..., [6, -1])
case("RESHAPE by option", ..., **options("Reshape", newShape=[4, 42]))
case("SQUEEZE", ..., **options("Squeeze"))
case("EXPAND_DIMS", ..., -1)
case("TRANSPOSE", ..., [2, 0, 3, 1])
case("CONCATENATION", ..., noise(1, 7, 6, 2), ..., **options("Concatenation", axis=-1))
case("PACK", ..., ..., **options("Pack", valuesCount=2, axis=2))
case("SLICE", ..., [0, 1, 2, 1], [1, -1, 3, 2])
case("REVERSE_V2", ..., [2])
case("TILE", ..., [2, 1, 3, 1])
case("BROADCAST_TO", ..., [2, 3, 7, 6, 4])
case("GATHER", ..., [[2, 0], [1, 1]], **options("Gather", axis=3))
case("GATHER_ND", ..., [[0, 2], [0, 5]])
case("EMBEDDING_LOOKUP", [2, 0], ..., shape=(3, 5))
case("DEPTH_TO_SPACE", ..., shape=(1, 3, 2, 8), **options("DepthToSpace", blockSize=2))
case("SPACE_TO_DEPTH", ..., shape=(1, 4, 6, 3), **options("SpaceToDepth", blockSize=2))
case("SPACE_TO_BATCH_ND", ..., [2, 3], [[1, 0], [2, 1]])
case("BATCH_TO_SPACE_ND", ..., [2, 3], [[1, 0], [2, 1]], shape=(12, 2, 3, 2))
for tag, limits, masks in [
    ("steps", ([0, 1, 0, 0], [1, 0, 0, 4], [1, 2, 2, 1]), {"endMask": 6}),
    ("backwards", ([0, -2], [1, 0], [1, -2]), {"endMask": 2}),
    ("shrunk", ([0, -1, 1], [1, 0, 4], [1, 1, 1]), {"shrinkAxisMask": 3}),
    ("ellipsis", ([0, 0, 1], [0, 0, 3], [1, 1, 1]), {"ellipsisMask": 1, "newAxisMask": 2}),
]:
    case(f"STRIDED_SLICE {tag}", ..., *limits, **options("StridedSlice", **masks))


def results(m, count, dtype="f"):
    return [m.tensor(dtype) for _ in range(count)]


@chain
def splits(m, source):
    x = source(IMAGE)
    return [
        *m.op("SPLIT", 3, x, outputs=results(m, 2), **options("Split", numSplits=2)),
        *m.op("SPLIT_V", x, [2, -1], 1, outputs=results(m, 2), **options("SplitV", numSplits=2)),
        *m.op("UNPACK", x, outputs=results(m, 4), **options("Unpack", num=4, axis=3)),
        *m.op("TOPK_V2", x, 2, outputs=[m.tensor("f"), m.tensor(np.int32)]),
    ]


@chain
def logic(m, source):
    a, b = (m.op("LESS", source(IMAGE), source(IMAGE), dtype=bool) for _ in range(2))
    either = m.op("LOGICAL_OR", a, m.op("LOGICAL_NOT", b, dtype=bool), dtype=bool)
    return [
        m.op("REDUCE_ALL", either, [3], dtype=bool, **options("Reducer")),
        m.op(
            "REDUCE_ANY",
            m.op("LOGICAL_AND", a, b, dtype=bool),
            [1],
            dtype=bool,
            **options("Reducer"),
        ),
    ]


@chain
def computed_shapes(m, source):
    """How Keras writes UpSampling2D."""
    x, whole = source(IMAGE), {"dtype": np.int32}
    shape = m.op("SHAPE", x, **whole, **options("Shape", outType=2))
    size = m.op("STRIDED_SLICE", shape, [1], [3], [1], **whole, **options("StridedSlice"))
    doubled = m.op("MUL", size, [2, 2], **whole, **options("Mul"))
    larger = m.op("RESIZE_BILINEAR", x, doubled, **options("ResizeBilinear"))
    ramp = m.op("CAST", m.op("RANGE", 0, 8, 2, **whole))
    filled = m.op("FILL", [12, 1], np.array(3, "f"))
    return m.op("ADD_N", larger, larger), m.op("MUL", ramp, filled, **options("Mul"))


@chain
def spectrum(m, source):
    waves = m.op("RFFT2D", source((3, 1, 25)), [1, 32], dtype=np.complex64)
    waves = m.op("RESHAPE", waves, [3, 17], dtype=np.complex64)
    return [m.op(name, waves) for name in ("COMPLEX_ABS", "REAL", "IMAG")]


@chain
def half_precision_weights(m, source):
    weights = m.op("DEQUANTIZE", noise(5, 1, 1, 4).astype(np.float16))
    return m.op("CONV_2D", source(IMAGE), weights, noise(5), **options("Conv2D", **window()))


@chain
def lstm(m, source):
    weights = [noise(5, depth, seed=gate) for depth in (4, 5) for gate in range(4)]
    biases = [noise(5, seed=gate) for gate in range(4)]
    states = [m.tensor("f", (2, 5), isVariable=True) for _ in range(2)]
    operands = source((2, 6, 4)), *weights, *[None] * 3, *biases, None, None, *states
    fields = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=0.8)
    return m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, **fields)


def save_case(name, path, after_a_layer):
    """Layers leave a tensor with its channels first, which takes other ways through operators."""
    m = Model()

    def source(shape, positive=False):
        values = 3 * noise(*shape, seed=100 + len(m.feeds))
        x = m.input(abs(values) + 0.1 if positive else values)
        if after_a_layer and len(shape) == 4:
            x = m.op("MAX_POOL_2D", x, **options("Pool2D", **window(filterHeight=1, filterWidth=1)))
        return x

    outputs = CASES[name](m, source)
    m.save(path, *(outputs if isinstance(outputs, list | tuple) else [outputs]))
    return m


def converted(path):
    model = to_onnx(path)
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.parametrize("name", CASES)
def test_operators(tmp_path, name):
    for after_a_layer in False, True:
        m = save_case(name, tmp_path / "m.tflite", after_a_layer)
        # This one reference kernel drops the last channel of its window, unlike the one that ships.
        reference = name != "LOCAL_RESPONSE_NORMALIZATION"
        expected = LiteRT(tmp_path / "m.tflite", reference)(m.feeds)
        actual = run(converted(tmp_path / "m.tflite"), m.feeds)
        assert list(actual) == list(expected)
        for port, values in expected.items():
            np.testing.assert_allclose(actual[port], values, rtol=1e-4, atol=1e-4, strict=True)


def save_quantized(path, dtype):
    """Real pixels in and integers out. Only uint8 has one scale for all of a layer's weights."""
    m, rng, limits = Model(), np.random.default_rng(0), np.iinfo(dtype)
    unit = 255 / (limits.max - limits.min)
    zero = {"uint8": 120, "int8": -8, "int16": 0}[limits.dtype.name]

    def like(scale):
        return {"dtype": dtype, "grid": (scale * unit, zero)}

    def weights(shape, axis, input_scale):
        scale = 0.002 if dtype == np.uint8 else rng.uniform(0.001, 0.003, shape[axis])
        codes, grid = rng.integers(-127, 128, shape, np.int8), (scale, 0, axis)
        if dtype == np.uint8:
            codes, grid = codes.view(np.uint8) ^ 128, (scale, 128)
        bias = (rng.uniform(-900, 900, shape[axis]) / unit).astype("i8" if unit < 1 else "i4")
        return m.constant(codes, grid), m.constant(bias, (scale * input_scale * unit, 0, 0))

    x = m.op("QUANTIZE", m.input(noise(1, 8, 8, 3)), **like(0.009))
    fields = options("Conv2D", **window(2), fusedActivationFunction=RELU6)
    x = m.op("CONV_2D", x, *weights((8, 3, 3, 3), 0, 0.009), **fields, **like(0.015))
    fields = options("DepthwiseConv2D", **window(), depthMultiplier=1)
    y = m.op("DEPTHWISE_CONV_2D", x, *weights((1, 3, 3, 8), 3, 0.015), **fields, **like(0.007))
    x = m.op("ADD", x, y, **options("Add"), **like(0.017))
    x = m.op("PAD", x, [[0, 0], [0, 1], [1, 0], [0, 0]], **like(0.017))
    layer = weights((10, 200), 0, 0.017)
    x = m.op("FULLY_CONNECTED", x, *layer, **options("FullyConnected"), **like(0.03))
    m.save(path, x)
    return m


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_a_quantized_file_keeps_its_scales_on_the_device(tilewright, tmp_path, dtype):
    path = tmp_path / "m.tflite"
    m = save_quantized(path, dtype)
    ((name, expected),) = LiteRT(path)(m.feeds).items()
    np.savez(tmp_path / "in.npz", **m.feeds)
    flags = "--input", tmp_path / "in.npz", "--product=QC-N", "--check", "--out", tmp_path / "run"
    tilewright("run", path, *flags)
    report = report_of(tmp_path / "run")
    assert (report["model"], report["model_stage"]) == (str(path), "quantized")
    assert [report["outputs"][0]["name"], report["inputs"][0]["shape"]] == [name, [1, 8, 8, 3]]
    np.testing.assert_allclose(np.load(tmp_path / "run/output0.npy"), expected, atol=2)

    tilewright("convert", path, "-o", tmp_path / "m.onnx")
    (actual,) = run(onnx.load(tmp_path / "m.onnx"), m.feeds).values()
    np.testing.assert_allclose(actual, expected, atol=2, strict=True)


def test_every_operator_is_tested_and_listed(tmp_path):
    tested = {"QUANTIZE"}
    for name in CASES:
        m = save_case(name, tmp_path / "m.tflite", False)
        tested |= {code.customCode for code in m.file.operatorCodes}
    assert tested == set(CONVERTERS)
    page = (tw._paths.EXAMPLES.parent / "docs" / "tflite.md").read_text()
    assert [name for name in CONVERTERS if f"`{name}`" not in page] == []


def test_python_takes_the_file(tmp_path):
    m = save_case("CONV_2D 0 2", tmp_path / "m.tflite", False)
    (expected,) = LiteRT(tmp_path / "m.tflite")(m.feeds).values()
    quantized = tw.quantize_onnx_model(tmp_path / "m.tflite", [m.feeds], output_folder=tmp_path)
    (actual,) = tw.Job(quantized.model_path).run(m.feeds, tw.InferenceEngine.QUANTIZED).values()
    assert decibels(expected, actual) > 35
    tw.convert(tmp_path / "m.tflite", tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == to_onnx(tmp_path / "m.tflite")


def test_another_operator_is_named_and_can_be_cut_off(tilewright, tmp_path):
    m = Model()
    x = m.op("RELU", m.input(noise(1, 8)))
    outputs = m.op("TFLite_Detection_PostProcess", x, outputs=[m.tensor("f", (1, 4))])
    path = m.save(tmp_path / "m.tflite", *outputs)
    refusal = tilewright("convert", path, "-o", tmp_path / "m.onnx", status=2).stderr
    assert "not converted: TFLite_Detection_PostProcess" in refusal
    assert not (tmp_path / "m.onnx").exists()
    assert "TFLite_Detection_PostProcess" in tilewright("run", path, status=2).stderr
    tilewright("extract", path, "--to", "t1:0/Relu", "-o", tmp_path / "part.onnx")
    assert json.loads(tilewright("inspect", tmp_path / "part.onnx", "--json").stdout)


def test_damage_is_refused_or_harmless(tmp_path):
    path, rng = tmp_path / "m.tflite", np.random.default_rng(0)
    save_quantized(path, np.int8)
    whole, refused = np.fromfile(path, np.uint8), 0
    for trial in range(300):
        damaged = whole[: rng.integers(len(whole))] if trial % 4 == 0 else whole.copy()
        if trial % 4:
            damaged[rng.integers(len(whole), size=4)] = rng.choice([0, 1, 127, 128, 255], 4)
        path.write_bytes(damaged.tobytes())
        try:
            to_onnx(path)
        except (tw.InputError, tw.UnsupportedError):
            refused += 1
    assert refused > 100


def test_refusals_take_one_line(tilewright, tmp_path):
    def refusal(path, **options):
        (line,) = tilewright("inspect", path, status=2, **options).stderr.splitlines()
        return line

    m = Model()
    huge = m.op("TILE", m.input(noise(1, 8)), [2**20, 2**20])
    path = m.save(tmp_path / "m.tflite", huge)
    assert "TILE 't2:0'" in refusal(path)
    assert "needs the Python package" in refusal(
        path, env=os.environ | {"TILEWRIGHT_PYTHON": "/no"}
    )
    path.write_bytes(path.read_bytes()[:100])
    assert "damaged or truncated" in refusal(path)
    os.truncate(path, 2**31)
    assert "limit" in refusal(path)


def test_published_files(tilewright, shared, tmp_path):
    for path in sorted((shared / "data" / "tflite").glob("*.tflite")):
        reference = LiteRT(path)
        ((name, shape, dtype),) = [(p["name"], p["shape"], p["dtype"]) for p in reference.inputs]
        feeds = {name: np.random.default_rng(0).integers(0, 120, shape).astype(dtype)}
        np.savez(tmp_path / "in.npz", **feeds)
        flags = "--input", tmp_path / "in.npz", "--check", "--out", tmp_path / "run"
        tilewright("run", path, "--product=QC-N", *flags)
        (expected,), actual = reference(feeds).values(), np.load(tmp_path / "run/output0.npy")
        assert actual.shape == expected.shape
        assert expected.flat[actual.argmax()] == expected.max(), path.name
