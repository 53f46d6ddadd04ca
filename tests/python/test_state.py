"""--state: tensors that stay on the device. onnxruntime judges, with the loop closed by hand."""

import json
import wave

import numpy as np
import onnx
import onnx_text
import onnxruntime
import pytest
from conftest import call
from runs import assert_cycles_add_up, decibels, report_of

import tilewright as tw

ENGINES = tw.InferenceEngine
FRAMES = onnx_text.noise(24, 1, 6)
STATES = {"h": "h_next", "line": "line_next"}
FLAGS = ["--product=QC-N", *(f"--state={name}={output}" for name, output in STATES.items())]

# States come first among the ports, and in two orders. `line` has an odd size, and delays x[0].
RECURRENT = """(float[1,8] h, float[1,6] x, float[1,3] line)
    => (float[1,3] line_next, float[1,8] h_next, float[1,8] y, float[1,1] late) {
    a = MatMul(x, w) b = MatMul(h, u) c = Add(a, b) h_next = Tanh(c) y = Add(h_next, h)
    first = Slice(x, zero, one, one) rest = Slice(line, zero, two, one)
    line_next = Concat<axis=1>(first, rest) late = Slice(line, two, three, one) }"""


def closed_loop(model, states, frames):
    """Each of the other outputs, stacked. The frames are for the input x."""
    kept = {name: np.zeros_like(zeros) for name, zeros in onnx_text.inputs_for(model).items()}
    results = []
    for frame in frames:
        results.append(onnx_text.run(model, kept | {"x": frame}))
        kept = {name: results[-1].pop(output) for name, output in states.items()}
    return [np.stack([result[name] for result in results]) for name in results[0]]


def assert_bit_exact(folder, states, frames):
    words = np.trunc(frames * 2.0 ** report_of(folder)["inputs"][0]["frac_bits"]).astype("i")
    for k, expected in enumerate(closed_loop(onnx.load(folder / "fixed.onnx"), states, words)):
        np.testing.assert_array_equal(np.load(folder / f"output{k}.batch.fixed.npy"), expected)


def run_text(folder, text, states, frames, *flags, **constants):
    """The float model's outputs and the device's, after a check of the program's bits."""
    model = onnx_text.model(text, **constants)
    onnx.save(model, folder / "net.onnx")
    np.save(folder / "frames.npy", frames)
    pairs = [f"--state={name}={output}" for name, output in states.items()]
    command = "run net.onnx --product=QC-N --batch=frames.npy --check --out=run"
    call(*command.split(), *pairs, *flags, cwd=folder)
    expected = closed_loop(model, states, frames)
    return expected, [np.load(folder / f"run/output{k}.batch.npy") for k in range(len(expected))]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("state")
    constants = {"w": onnx_text.noise(6, 8), "u": onnx_text.noise(8, 8) / 2}
    constants |= {"zero": [0], "one": [1], "two": [2], "three": [3]}
    run_text(root, RECURRENT, STATES, FRAMES, "--trace", **constants)
    return root


def test_frames_follow_the_float_model_and_have_the_fixed_one_s_bits(root):
    expected = closed_loop(onnx.load(root / "net.onnx"), STATES, FRAMES)
    for k in 0, 1:
        assert decibels(expected[k], np.load(root / f"run/output{k}.batch.npy")) > 30
    assert_bit_exact(root / "run", STATES, FRAMES)


def test_the_report_names_the_mode_and_the_states(root):
    report = report_of(root / "run")
    assert [port["name"] for port in report["inputs"] + report["outputs"]] == ["x", "y", "late"]
    assert report["modes"] == ["state"]
    assert [(s["input"], s["output"], s["bits"], s["memory"]) for s in report["states"]] == [
        ("h", "h_next", 16, "l2"),
        ("line", "line_next", 16, "l2"),
    ]
    assert sum(layer["ext_output_bytes"] for layer in report["layers"]) == 4 * (8 + 1)
    assert report["outputs"][0]["error"]["float"]["snr_db"] > 30
    assert_cycles_add_up(report)


def test_the_trace_is_of_one_frame(root, tmp_path):
    events = json.loads((root / "run/trace.json").read_text())["traceEvents"]
    call("run", "run/program.qo", "--trace", f"--out={tmp_path}", cwd=root)
    assert len(events) == len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"])


@pytest.mark.parametrize("file", ["quantized.onnx", "fixed.onnx", "program.qo"])
def test_each_file_of_a_run_keeps_its_states(root, file, tmp_path):
    flags = ["--product=QC-N", "--batch=frames.npy", "--check", f"--out={tmp_path}"]
    call("run", f"run/{file}", *flags, cwd=root)
    assert report_of(tmp_path)["states"] == report_of(root / "run")["states"]
    for name in "output0.batch.fixed.npy", "output1.batch.fixed.npy":
        assert (tmp_path / name).read_bytes() == (root / "run" / name).read_bytes()


@pytest.mark.parametrize(
    "flags",
    [
        "--state-bits=8 --io-bits=8",
        "--state-bits=32 --cores=2 --steady-state",
        "--clusters=2 --target-snr=45",
    ],
)
def test_other_settings(root, flags, tmp_path):
    flags = [*FLAGS, *flags.split(), "--batch=frames.npy", "--check", f"--out={tmp_path}"]
    call("run", "net.onnx", *flags, cwd=root)
    expected = closed_loop(onnx.load(root / "net.onnx"), STATES, FRAMES)[0]
    assert decibels(expected, np.load(tmp_path / "output0.batch.npy")) > 25
    assert_bit_exact(tmp_path, STATES, FRAMES)


def test_a_value_that_is_only_kept_never_changes(tmp_path):
    text = """(float[5] x, float[5] s) => (float[5] y, float[5] t) {
        is_new = Greater(x, half) t = Where(is_new, x, s) y = Identity(s) }"""
    frames = onnx_text.noise(40, 5, low=-1, high=0.4)
    frames[0] = onnx_text.noise(5, low=0.6, high=3)
    _, [held] = run_text(tmp_path, text, {"s": "t"}, frames, half=0.5)
    np.testing.assert_allclose(held[1], frames[0], atol=2e-4)
    assert (held[1:] == held[1]).all()


@pytest.mark.parametrize("bits", [16, 32])
def test_no_state_is_overwritten_before_it_is_read(tmp_path, bits):
    text = """(float[7] x, float[7] a, float[7] b, float[7] c)
        => (float[7] a2, float[7] b2, float[7] c2, float[7] y) {
        a2 = Neg(x) b2 = Identity(a) c2 = Identity(b) y = Identity(c) }"""
    states, frames = {"a": "a2", "b": "b2", "c": "c2"}, onnx_text.noise(8, 7)
    _, [y] = run_text(tmp_path, text, states, frames, f"--state-bits={bits}")
    np.testing.assert_allclose(y[3:], -frames[:-3], atol=2e-4)


def test_an_integer_state_counts_exactly(tmp_path):
    text = """(float[1] x, int32[1] n) => (int32[1] m, int32[1] y) {
        m = Add(n, step) y = Add(n, n) }"""
    [expected], [y] = run_text(tmp_path, text, {"n": "m"}, FRAMES[:, 0, :1], step=np.int32([70001]))
    np.testing.assert_array_equal(y, expected)


def test_a_state_that_l2_cannot_hold_lies_in_external_memory(tmp_path):
    text = """(float[1,160] x, float[128,160] s) => (float[1,160] y, float[128,160] t) {
        rest = Slice(s, one, end) t = Concat<axis=0>(rest, x) y = ReduceSum(t, zero) }"""
    frames, constants = onnx_text.noise(4, 1, 160), {"zero": [0], "one": [1], "end": [128]}
    [expected], [y] = run_text(tmp_path, text, {"s": "t"}, frames, "--ocm-size=32kB", **constants)
    assert report_of(tmp_path / "run")["states"][0]["memory"] == "external"
    assert decibels(expected, y) > 35
    assert_bit_exact(tmp_path / "run", {"s": "t"}, frames)
    session = tw.Job(tmp_path / "run/program.qo").session()
    for _ in range(2):
        np.testing.assert_array_equal([session.step(frame)["y"] for frame in frames], y)
        session.reset()


def test_a_state_saturates_beyond_its_format(tmp_path):
    text = "(float[1] x, float[1] s) => (float[1] y, float[1] t) { t = Add(s, x) y = Neg(s) }"
    np.save(tmp_path / "few.npy", np.ones((3, 1), "f"))
    _, [y] = run_text(tmp_path, text, {"s": "t"}, np.ones((20, 1), "f"), "--calibrate=few.npy")
    np.testing.assert_allclose(-y[:, 0], np.minimum(np.arange(20), 8), atol=1e-3)


def test_numbered_files_are_frames_in_the_order_of_their_numbers(root, tmp_path):
    for k, frame in enumerate(FRAMES):
        np.save(tmp_path / f"frame{k}.npy", frame)
    call("run", root / "run/program.qo", "--batch", tmp_path, "--out", tmp_path / "run")
    name = "run/output0.batch.npy"
    assert (tmp_path / name).read_bytes() == (root / name).read_bytes()


def test_eval_closes_the_loop_across_its_waves(root):
    flags = ["--data=frames.npy", "--threads=2", "--json"]
    report = json.loads(call("eval", "net.onnx", *FLAGS, *flags, cwd=root).stdout)
    expected = closed_loop(onnx.load(root / "net.onnx"), STATES, FRAMES)[0]
    snr = decibels(expected, np.load(root / "run/output0.batch.npy"))
    assert report["stages"]["simulated"]["outputs"][0]["snr_db"] == pytest.approx(snr, abs=0.01)


@pytest.mark.parametrize("engine", [ENGINES.QUANTIZED, ENGINES.FIXED_POINT, ENGINES.SIMULATOR])
def test_sessions_step_and_reset_on_their_own(root, engine):
    job = tw.Job(root / "run/quantized.onnx", tw.HWConfig(product="QC-N"))
    expected = np.load(root / "run/output0.batch.npy")
    session, other = job.session(engine), job.session(engine)
    first = np.stack([session.step(frame)["y"] for frame in FRAMES])
    assert decibels(expected, first) > (35 if engine is ENGINES.QUANTIZED else 200)
    session.reset()
    for frame, y in zip(FRAMES[:4], first, strict=False):
        other.step(-frame)
        with pytest.raises(tw.InputError, match="shape"):
            session.step(frame[:, :2])
        np.testing.assert_array_equal(session.step({"x": frame})["y"], y)
    assert ("cycles" in session.report) == (engine is ENGINES.SIMULATOR)


def test_python_names_states_with_a_dict(root):
    job = tw.Job(root / "net.onnx", state=STATES)
    assert [port.name for port in job.inputs + job.states] == ["x", "h", "line"]
    session = job.session(ENGINES.FLOAT)
    expected = closed_loop(onnx.load(root / "net.onnx"), STATES, FRAMES)[0]
    np.testing.assert_allclose([session.step(x)["y"] for x in FRAMES], expected, atol=1e-5)
    with pytest.raises(tw.InputError, match="session"):
        tw.batch_inference(ENGINES.FLOAT, job, FRAMES)


def test_a_failed_step_calls_for_a_reset(root):
    session = tw.Job(root / "run/program.qo", cycle_limit=800).session()
    for _ in range(2):
        with pytest.raises(tw.DeviceFault):
            session.step(FRAMES[0])
        with pytest.raises(tw.InputError, match="reset the session"):
            session.step(FRAMES[0])
        session.reset()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--state=h", "expected INPUT=OUTPUT"),
        ("--state=h_next=h", "inputs ('h', 'x', 'line')"),
        ("--state=h=line_next", "keeps its type and shape"),
        ("--state=h=y --state=h=h_next", "takes 'y' already"),
        ("--state=h=h_next --target=rvv", "cannot keep state"),
    ],
)
def test_refusals(root, flags, message, tmp_path):
    done = call("compile", root / "net.onnx", *flags.split(), "-o", tmp_path / "out", status=2)
    assert message in done.stderr


def test_a_fixed_point_file_whose_states_do_not_pair_up_is_refused(root, tmp_path):
    data = (root / "run/fixed.onnx").read_bytes()
    (tmp_path / "bad.onnx").write_bytes(data.replace(b'"state_bits":16', b'"state_bits":32', 1))
    assert "do not pair up" in call("run", "bad.onnx", status=2, cwd=tmp_path).stderr


def test_a_device_refuses_a_frame_before_the_states_are_zeroed(root):
    device = tw.Device(tw.HWConfig(product="QC-N").to_device_configuration())
    device.load_kernel(tw.get_kernel(root / "run/program.qo"))
    with pytest.raises(tw.InputError, match="run reset_state first"):
        device.run_kernel("network")


def test_silero_hears_quiet_speech_as_the_float_model_does(shared, tmp_path):
    with wave.open(str(shared / "data/speech.wav")) as clip:
        sound = np.frombuffer(clip.readframes(512 * 400 + 64), "<i2").astype("f") / 32768
    frames = np.lib.stride_tricks.sliding_window_view(sound, 576)[::512, None]
    np.save(tmp_path / "loud.npy", frames)
    np.save(tmp_path / "quiet.npy", frames / 10)
    model = shared / "data/models/silero_vad.onnx"
    flags = "--input-value=sr=16000 --input-shape=input=1x576 --input-shape=state=2x1x128"
    flags += " --state=state=stateN --product=QC-N --calibrate=loud.npy --batch=quiet.npy --out=run"
    call("run", model, *flags.split(), "--no-compare", cwd=tmp_path)
    session, state, same = onnxruntime.InferenceSession(model), np.zeros((2, 1, 128), "f"), 0
    for frame, y in zip(frames / 10, np.load(tmp_path / "run/output0.batch.npy"), strict=True):
        expected, state = session.run(None, {"input": frame, "state": state, "sr": np.array(16000)})
        same += (expected.item() > 0.5) == (y.item() > 0.5)
    assert same >= 0.98 * len(frames)
