"""Eight bits only where they will do: by default, by hand, and as `eval` tells it."""

import json

import numpy as np
import onnx
import pytest
from conftest import call
from lowering import Lowered, Model, decibels, evaluate, ints, noise
from runs import assert_bit_exact, report_of

import tilewright as tw

EIGHT = ["--activation-bits", 8]


def bits_read(path):
    """The bits of each contraction's first operand, by the node's name. 32 if it is not rounded."""
    graph = onnx.load(path).graph
    sizes = {c.name: 8 * onnx.numpy_helper.to_array(c).itemsize for c in graph.initializer}
    bits = {n.output[0]: sizes[n.input[2]] for n in graph.node if n.op_type == "DequantizeLinear"}
    return {n.name: bits.get(n.input[0], 32) for n in graph.node if n.op_type in ("Conv", "MatMul")}


def fading_sound(length, seed=0):
    """A few tones, whose loudness falls by 40 dB."""
    time = np.arange(length)
    tones = sum(np.sin(time * pitch) for pitch in noise(5, low=0.05, high=1.5, seed=seed))
    sound = (tones + noise(length, seed=seed)) * 100 ** (-time / length)
    return sound.astype("f").reshape(1, 1, length)


def log_spectrum(m):
    x = m.input(fading_sound(4096))
    angles = np.outer(np.arange(33), np.arange(64)) * 2 * np.pi / 64
    parts = [
        m.Conv(x, (wave(angles) * np.hanning(64))[:, None].astype("f"), strides=[32])
        for wave in (np.cos, np.sin)
    ]
    power = m.Transpose(m.Add(*(m.Mul(part, part) for part in parts)), perm=[0, 2, 1])
    bands = np.maximum(0, 1 - abs(np.arange(33)[:, None] / 4 - np.arange(8))).astype("f")
    return m.Log(m.Max(m.MatMul(power, bands), 1e-10))


def raw_sound(m):
    x = m.Conv(m.input(fading_sound(4096)), noise(16, 1, 10), strides=[5])
    return m.LayerNormalization(m.Transpose(x, perm=[0, 2, 1]), np.ones(16, "f"))


def rotary_angles(m):
    positions = m.Cast(m.input(np.arange(0, 2048, 31).reshape(1, 1, -1)), to=1)
    return m.Cos(m.MatMul(10000 ** -np.linspace(0, 1, 16, dtype="f").reshape(1, 16, 1), positions))


def coordinates(m):
    places = np.round(noise(50, 2, low=0, high=1500))
    return m.Sin(m.MatMul(m.input(places), noise(2, 12) / 9))


def depth_beside_colour(m):
    x = m.input(noise(1, 24, 24, 4, low=0) * np.array([1, 1, 1, 5000], "f"))
    x = m.Transpose(x, perm=[0, 3, 1, 2])
    colour, depth = m.Slice(x, ints(0), ints(3), ints(1)), m.Slice(x, ints(3), ints(4), ints(1))
    return m.Add(m.Conv(colour, noise(4, 3, 3, 3)), m.Conv(depth, noise(4, 1, 3, 3) / 5000))


def depth_joined_to_colour(m):
    parts = m.input(noise(1, 3, 32, 32, low=0)), m.input(noise(1, 1, 32, 32, low=0) * 9000)
    sizes = np.array([1, 1, 1, 9000], "f").reshape(4, 1, 1)
    return m.Conv(m.Concat(*parts, axis=1), noise(4, 4, 3, 3) / sizes)


def depth_among_channels_last(m):
    sizes = np.array([1, 1, 1, 9000], "f")
    x = m.Transpose(m.input(noise(1, 32, 32, 4, low=0) * sizes), perm=[0, 3, 1, 2])
    return m.Conv(x, noise(4, 4, 3, 3) / sizes.reshape(4, 1, 1))


def columns_joined_from_inputs(m):
    sizes = np.array([0.01] * 5 + [5e4], "f")
    parts = m.input(noise(40, 5) * sizes[:5]), m.input(noise(40, 1) * sizes[5:])
    return m.MatMul(m.Concat(*parts, axis=1), noise(6, 5) / sizes[:, None])


def hidden_beside_cell_state(m):
    state = m.input(noise(2, 8, 256) * np.array([1, 60], "f").reshape(2, 1, 1))
    hidden, cell = m.Gather(state, np.int64(0)), m.Gather(state, np.int64(1))
    return m.Mul(m.MatMul(hidden, noise(256, 256)), m.Tanh(m.Mul(cell, 0.02)))


def columns_of_a_table(m):
    sizes = np.array([1e4, 300, 1, 1, 0.5, 0.02], "f")
    return m.MatMul(m.input(noise(40, 6) * sizes), noise(6, 5) / sizes[:, None])


def index_in_a_column(m):
    rows = noise(6, 9)
    rows[:, 0] = [777, 3, 512, 513, 0, 999]
    x = m.input(rows)
    embedded = m.Gather(noise(1000, 4), m.Cast(m.Gather(x, np.int64(0), axis=1), to=7))
    return m.Add(embedded, m.MatMul(m.Slice(x, ints(1), ints(9), ints(1)), noise(8, 4)))


@pytest.mark.parametrize(
    "kind",
    [
        log_spectrum,
        raw_sound,
        rotary_angles,
        coordinates,
        depth_beside_colour,
        hidden_beside_cell_state,
        columns_of_a_table,
        columns_joined_from_inputs,
        index_in_a_column,
    ],
)
def test_what_8_bits_would_ruin_is_kept(tmp_path, kind):
    m = Model(17)
    assert Lowered(tmp_path, m, kind(m)).decibels() > 26


@pytest.mark.parametrize(
    "kind",
    [
        depth_beside_colour,
        depth_joined_to_colour,
        depth_among_channels_last,
        hidden_beside_cell_state,
        columns_of_a_table,
    ],
)
def test_slices_and_columns_are_scaled_apart_in_8_bits(tmp_path, kind):
    m = Model(17)
    assert Lowered(tmp_path, m, kind(m), flags=EIGHT).decibels() > 35


def test_16_bits_keep_a_shallow_negative_side(tmp_path):
    m, x = Model(17), noise(64, 8, low=-0.2, high=0)
    x[0, 0] = 500
    lowered = Lowered(
        tmp_path, m, m.MatMul(m.input(x), noise(8, 4)), flags=["--activation-bits", 16]
    )
    assert decibels(lowered.expected()[1:], lowered.actual()[1:]) > 20


def test_whole_numbers_are_levels(tmp_path):
    m = Model(17)
    x = m.input(np.round(noise(30, 4, low=-70, high=101)))
    lowered = Lowered(tmp_path, m, m.MatMul(x, np.eye(4, dtype="f")), flags=EIGHT)
    assert lowered.decibels() > 90


def save(folder, m, output):
    model = m.finish(output)
    for node in model.graph.node:
        node.name = f"/{node.op_type}.{node.output[0]}"
    onnx.save(model, folder / "m.onnx")
    np.savez(folder / "x.npz", **m.feeds)
    return [folder / "m.onnx", "--calibrate", folder / "x.npz"]


@pytest.mark.parametrize("kind", [log_spectrum, raw_sound])
def test_a_widened_model_is_reported_and_runs_from_its_file(tmp_path, kind):
    m = Model(17)
    flags = [*save(tmp_path, m, kind(m)), "--input", tmp_path / "x.npz", "--check"]
    assert "Where 8 bits would not do" in call("run", *flags, "-o", tmp_path / "run").stdout
    assert "16-bit result" in {step["action"] for step in report_of(tmp_path / "run")["widened"]}
    assert_bit_exact(tmp_path / "run")
    saved = tmp_path / "run" / "quantized.onnx"
    onnx.checker.check_model(saved, full_check=True)
    call("run", saved, "--input", tmp_path / "x.npz", "-o", tmp_path / "again")
    outputs = [np.load(tmp_path / name / "output0.npy") for name in ("run", "again")]
    assert decibels(*outputs) > 60


def offset_input(m, offset, side, channels, seed=0):
    """An offset that the next layer removes takes most of the input's levels."""
    weights = np.sign(noise(channels, 16, 1, 1, seed=seed))
    x = m.input(noise(1, 16, side, side, seed=seed) + offset)
    return m.Conv(x, weights, -offset * weights.sum((1, 2, 3)))


def passable(m, side, channels, depth):
    """It has 19 dB, and no one tensor is to blame for that."""
    x = m.Add(*(offset_input(m, 52, side, channels, seed) for seed in (0, 1)))
    for seed in range(depth):
        x = m.Conv(x, noise(channels, channels, 3, 3, seed=seed) / 16, pads=[1] * 4)
    return x


def cycles_and_warnings(folder, flags):
    said = call("run", *flags, "--input", folder / "x.npz", "-o", folder / "run").stderr
    return report_of(folder / "run")["cycles"]["total"], said


def test_a_usable_model_is_not_widened_beyond_l2_unasked(tmp_path):
    m = Model(17)
    flags = [*save(tmp_path, m, passable(m, 256, 64, 6)), "--no-compare"]
    cycles, said = cycles_and_warnings(tmp_path, flags)
    assert cycles < 1.5 * cycles_and_warnings(tmp_path, flags + EIGHT)[0]
    assert "Ask for it with --target-snr" in said


def test_a_usable_model_gets_cheap_repairs(tmp_path):
    m = Model(17)
    flags = save(tmp_path, m, passable(m, 64, 64, 9))
    cycles, said = cycles_and_warnings(tmp_path, flags)
    assert report_of(tmp_path / "run")["outputs"][0]["error"]["float"]["snr_db"] > 25
    assert cycles < 1.5 * cycles_and_warnings(tmp_path, flags + EIGHT)[0]
    assert "warning" not in said


def test_a_usable_model_that_is_slow_to_evaluate_is_not_searched(tmp_path):
    m = Model(17)
    flags = save(tmp_path, m, passable(m, 112, 256, 6))
    said = call("quantize", *flags, "-o", tmp_path / "q.onnx").stderr
    assert set(bits_read(tmp_path / "q.onnx").values()) == {8}
    assert "Ask for it with --target-snr" in said


@pytest.mark.parametrize(("offset", "is_told"), [(40, True), (200, False)])
def test_dear_repairs_come_with_a_warning_unless_8_bits_ruin(tmp_path, offset, is_told):
    m = Model(17)
    flags = save(tmp_path, m, offset_input(m, offset, 32, 16))
    _, said = cycles_and_warnings(tmp_path, flags)
    assert "16-bit result" in {step["action"] for step in report_of(tmp_path / "run")["widened"]}
    assert ("Compare with --activation-bits 8" in said) == is_told


def three_layers(m):
    x = m.Relu(m.Conv(m.input(noise(1, 8, 12, 12)), noise(8, 8, 3, 3)))
    x = m.Conv(m.MaxPool(x, kernel_shape=[2, 2]), noise(8, 8, 1, 1))
    return m.Conv(m.Relu(x), noise(4, 8, 1, 1))


@pytest.mark.parametrize(
    ("flags", "bits"),
    [
        ([], [8, 8, 8]),
        (["--activation-bits", 16], [16, 16, 16]),
        (["--activation-bits", 16, "--activation-bits-match", r"/Conv\.t3"], [8, 16, 8]),
        (["--activation-bits", 16, "--activation-bits-match", r"/Relu\.t4"], [8, 8, 16]),
        (["--activation-bits", 16, "--activations", "symmetric"], [16, 16, 16]),
    ],
)
def test_bits_are_chosen_by_hand(tmp_path, flags, bits):
    m = Model(17)
    common = [*save(tmp_path, m, three_layers(m)), "--input", tmp_path / "x.npz", "--check"]
    call("run", *common, *flags, "-o", tmp_path / "run")
    assert list(bits_read(tmp_path / "run" / "quantized.onnx").values()) == bits
    assert "widened" not in report_of(tmp_path / "run")
    assert_bit_exact(tmp_path / "run")
    quantized = evaluate(onnx.load(tmp_path / "run" / "quantized.onnx"), m.feeds)[0]
    fixed = np.load(tmp_path / "run" / "output0.npy")
    assert decibels(quantized, fixed) > (70 if 8 not in bits else 40)


def test_8_bits_by_hand_stay(tmp_path):
    m = Model(17)
    model, _, samples = save(tmp_path, m, log_spectrum(m))
    choices = {"calibration_folder": samples, "output_folder": tmp_path, "activation_bits": 8}
    with pytest.warns(tw.TilewrightWarning, match="--activation-bits"):
        assert set(bits_read(tw.quantize(model, **choices).model_path).values()) == {8}
    bits = bits_read(tw.quantize(model, **choices, activation_bits_match="/Conv").model_path)
    assert [count > 8 for count in bits.values()] == [False, False, True]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--activation-bits", 12], "activation-bits"),
        (["--activation-bits-match", "/Conv"], "needs --activation-bits"),
        (["--activation-bits", 16, "--activation-bits-match", "Conv"], "matches no node"),
    ],
)
def test_bad_choices_are_refused(tmp_path, flags, message):
    m = Model(17)
    words = ["quantize", *save(tmp_path, m, three_layers(m)), "-o", tmp_path / "q.onnx"]
    assert message in call(*words, *flags, status=2).stderr


def test_eval_blames_by_the_harm_at_the_outputs(tmp_path):
    # The first branch is rounded far worse, but hardly reaches the output.
    m, x = Model(17), noise(64, 16)
    x[0, 0] = 8
    spiky = m.Exp(m.Mul(m.input(noise(64, 16, seed=1)), 9.0))
    plain = m.Neg(m.input(x))
    y = m.Add(m.MatMul(spiky, noise(16, 4) / 1e6), m.MatMul(plain, noise(16, 4)))
    words = ["eval", *save(tmp_path, m, y), "--data", tmp_path / "x.npz", *EIGHT]
    report = json.loads(call(*words, "--stages", "float,quantized", "--json").stdout)
    (blamed,) = report["blamed"]
    assert blamed["name"] == f"/Neg.{plain}"
    (output,) = report["stages"]["quantized"]["outputs"]
    assert 0 < blamed["harm_db"] - output["snr_db"] < 2  # the rest is the weights' part
    assert blamed["name"] in call(*words).stdout.split("most harm")[1]


def test_a_target_is_measured_in_fixed_point_on_samples_from_the_whole_set(tmp_path):
    # The first hundred samples are whole numbers, which 8 bits hold exactly.
    samples = np.concatenate([np.round(noise(100, 8, 4) * 100), noise(100, 8, 4) * 100])
    samples[0, 0, :2] = -128, 127
    m = Model(17)
    model, _, _ = save(tmp_path, m, m.MatMul(m.input(samples[0]), np.eye(4, dtype="f")))
    np.save(tmp_path / "all.npy", samples)
    words = ["quantize", model, "--calibrate", tmp_path / "all.npy", "-o", tmp_path / "q.onnx"]
    assert "16-bit result" in call(*words, "--target-snr", 60).stdout
    # Ports of 8 bits are the device's alone: the quantized model knows nothing of them.
    words = ["run", model, "--batch", tmp_path / "all.npy", "-o", tmp_path / "run", "--io-bits", 8]
    done = call(*words, "--target-snr", 60)
    assert "reaches only" in done.stderr and report_of(tmp_path / "run")["repair"]["after_db"] < 50
