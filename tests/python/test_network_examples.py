"""The large examples, run as their users run them, at a reduced size and with no download."""

import functools
import http.server
import importlib.util
import json
import os
import subprocess
import sys
import threading
import wave
import zipfile

import numpy as np
import onnx
import pytest
from conftest import ROOT
from onnx import numpy_helper, parser
from PIL import Image

EXAMPLES = ROOT / "examples" / "networks"
WHISPER = ROOT / "examples" / "whisper"

needs_torch = pytest.mark.skipif(
    "TILEWRIGHT_EXPORT_PYTHON" not in os.environ and not importlib.util.find_spec("torch"),
    reason="needs PyTorch: make test-examples",
)


@pytest.fixture
def example(tmp_path):
    def run(name, *flags, folder=EXAMPLES):
        environment = {
            **os.environ,
            "PYTHONPATH": str(ROOT / "python"),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "MPLBACKEND": "agg",
        }
        command = [sys.executable, folder / f"{name}.py", "--out", tmp_path, *map(str, flags)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for index in range(3):
        corners = np.random.default_rng(index).integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(corners).resize((120, 90)).save(folder / f"{index}.jpg")
    return folder


def report_in(folder):
    return json.loads((folder / "run" / "report.json").read_text())


@needs_torch
def test_mask_rcnn(example, tmp_path):
    example("mask_rcnn", "--size", 64, "--seeded")
    report = report_in(tmp_path)
    shapes = sorted(port["shape"] for port in report["outputs"])
    assert shapes == [[1, 256, n, n] for n in (1, 2, 4, 8, 16)]
    assert report["macs"] == 88_381_440_000 * 64**2 // 800**2
    assert (tmp_path / "run" / "cycles.png").exists()


@needs_torch
def test_detr(example, photos, tmp_path):
    flags = ["--depth", 50, "--height", 64, "--width", 96, "--seeded", "--photos", photos]
    assert "no detections to show" in example("detr", *flags)
    assert not (tmp_path / "detections.png").exists()
    assert report_in(tmp_path / "native")["hardware"]["clock_ghz"] == 1.56
    cores = report_in(tmp_path / "custom")["custom_ops"]
    assert len(cores) == 11
    assert all(core["is_exact"] or core["snr_db"] > 25 for core in cores)


# Greedy decoding by transformers' own front end and model, with no cache.
WHISPER_JUDGE = """
import json, sys, numpy, torch, transformers
from whisper_export import seeded

whisper, rules = seeded()
front_end = transformers.WhisperFeatureExtractor(chunk_length=1)
sound, end, texts = numpy.load(sys.argv[1]) / 2**15, len(rules["pieces"]), []
for start in range(0, len(sound), 16000):
    mel = front_end(sound[start : start + 16000], sampling_rate=16000, return_tensors="pt")
    tokens = list(rules["prompt"])
    while len(tokens) <= 12 and tokens[-1] != end:
        logits = whisper(mel.input_features, decoder_input_ids=torch.tensor([tokens])).logits
        tokens.append(int(logits[0, -1, : end + (len(tokens) > 1)].argmax()))
    texts.append(" ".join(str(token) for token in tokens if token < end))
print(json.dumps(texts))
"""


def save_wav(path, samples, rate=16000, dtype="<i2"):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples[0].size, np.dtype(dtype).itemsize, rate, 0, "NONE", ""))
        file.writeframes(samples.astype(dtype).tobytes())
    return path


def warble(seed):
    """Two and a half seconds of a tone that wanders, in noise."""
    random = np.random.default_rng(seed)
    phase = np.repeat(random.uniform(0.05, 1.5, 25), 1600).cumsum()
    return (8000 * np.sin(phase) + random.normal(0, 200, phase.size)).round()


@needs_torch
def test_whisper(example, tmp_path):
    clip, other = (save_wav(tmp_path / f"{seed}.wav", warble(seed)) for seed in (0, 1))
    flags = [clip, "--calibrate", other, "--seeded", "--check"]
    assert "equals onnxruntime's" in example("transcribe", *flags, folder=WHISPER)
    result = json.loads((tmp_path / "result.json").read_text())

    np.save(tmp_path / "sound.npy", warble(0))
    python = os.environ.get("TILEWRIGHT_EXPORT_PYTHON", sys.executable)
    judged = subprocess.check_output(
        [python, "-c", WHISPER_JUDGE, tmp_path / "sound.npy"], cwd=WHISPER
    )
    assert result["float"] == json.loads(judged)
    assert len(set(result["float"])) == result["encoder"]["calls"] == 3
    # Random weights make near ties, and one other token changes the rest of its window.
    assert sum(a == b for a, b in zip(result["device"], result["float"], strict=True)) >= 2
    cycles = result["encoder"]["cycles"] + result["decoder"]["cycles"]
    assert result["ms"] == pytest.approx(cycles / 1.7e6)
    assert len(json.loads((tmp_path / "decoder" / "report.json").read_text())["states"]) == 4


@pytest.fixture
def host(monkeypatch):
    monkeypatch.syspath_prepend(WHISPER)
    return importlib.import_module("whisper_host")


def test_sound_is_mixed_and_resampled(host, tmp_path):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    stereo = np.outer(tone(44100), [2**14, 0])
    sound = host.read_wav(save_wav(tmp_path / "a.wav", stereo, 44100))
    np.testing.assert_allclose(sound, tone(16000) / 4, atol=1e-4)


def test_unusable_sound_is_refused(host, tmp_path):
    path = save_wav(tmp_path / "a.wav", np.zeros(100), dtype="u1")
    with pytest.raises(SystemExit, match="have 8 bits"):
        host.read_wav(path)
    header = save_wav(path, np.zeros(100)).read_bytes()[:44]
    for data, message in (header, "no sound"), (b"", "ends early"), (b"x" * 50, "RIFF"):
        path.write_bytes(data)
        with pytest.raises(SystemExit, match=message):
            host.read_wav(path)


def test_word_errors(host):
    expected = host.words("The cat, it's said, sat down.")
    assert host.word_errors(expected, host.words("the cat it's said sat down")) == 0
    assert host.word_errors(expected, host.words("Cat its said sat right down")) == 3
    assert host.word_errors(expected, []) == host.word_errors([], expected) == 6


def test_decoding_follows_the_prompt_and_its_rules(host):
    rules = host.Host(100, [], 8, {}, ["20", "61", "62"], [4, 5], never=[2], never_first=[3])
    steps = []

    def decoder(inputs):
        steps.append((inputs["position"].item(), inputs["token"].item()))
        return {"logits": np.array([[0.0, 1, 9, 2, 9, 9]])}

    assert rules.text(rules.decode(decoder, {})) == "a"
    assert steps == [(0, 4), (1, 5), (2, 1)]


def small_segmenter():
    """YOLOv5-seg's form with one scale of 4x4 anchors, of which all hold a person."""
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        segmenter (float[1,3,64,64] images) => (float[1,16,89] output0, float[1,4,16,16] output1) {
            a = Conv<strides=[4,4]>(images, w1)  s = Sigmoid(a)  features = Mul(a, s)
            p = Conv(features, w2, ones)  t = Sigmoid(p)  output1 = Mul(p, t)
            d = Conv<strides=[4,4]>(features, w3, person)
            flat = Reshape(d, shape)  rows = Transpose<perm=[0,2,1]>(flat)
            chances = Sigmoid(rows)  output0 = Add(chances, anchors)
        }""")
    random = np.random.default_rng(0)
    anchors = np.zeros((16, 89))
    anchors[:, :4] = [(8 + 16 * (i % 4), 8 + 16 * (i // 4), 12, 12) for i in range(16)]
    constants = {
        "w1": random.normal(size=(8, 3, 4, 4)) / 8,
        "w2": random.normal(size=(4, 8, 1, 1)) / 8,
        "w3": random.normal(size=(89, 8, 4, 4)) / 32,
        "ones": np.ones(4),
        "person": np.array([0, 0, 0, 0, 4, 4] + [-4] * 83),
        "anchors": anchors,
    }
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(value.astype("f"), name))
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, 89, 16]), "shape"))
    return model


def test_yolov5_seg(example, photos, tmp_path):
    onnx.save(small_segmenter(), tmp_path / "model.onnx")
    printed = example("yolov5_seg", "--model", tmp_path / "model.onnx", "--photos", photos)
    assert printed.count("16 of 16 found") == 3
    assert [port["name"] for port in report_in(tmp_path)["outputs"]] == ["p", "d"]
    with Image.open(tmp_path / "detections_2.png") as picture:
        assert picture.width > 2 * 120


def test_photos_are_downloaded_once(photos, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    common = importlib.import_module("common")
    monkeypatch.setattr(common, "CACHE", tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("set/labels/0.txt", "")
        for photo in photos.iterdir():
            archive.write(photo, f"set/images/{photo.name}")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(SystemExit, match="(?s)404.*--photos"):
            common.coco_photos(f"{address}/missing.zip")
        folder = common.coco_photos(f"{address}/set.zip")
        (tmp_path / "set.zip").unlink()
        assert common.coco_photos(f"{address}/set.zip") == folder
        server.shutdown()
    assert [photo.name for photo in common.list_photos(folder)] == ["0.jpg", "1.jpg", "2.jpg"]
