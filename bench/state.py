"""Two streaming audio models in closed loop on QC-N, against onnxruntime on the float model.

    python bench/state.py DATA [silero|gtcrn]

DATA has speech.wav (16 kHz, 16 bits, mono), models/silero_vad.onnx and models/gtcrn_simple.onnx.
"""

import argparse
import json
import subprocess
import tempfile
import wave
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from tilewright._paths import COMMAND

Floats = NDArray[np.float32]
States = dict[str, tuple[str, tuple[int, ...]]]  # by input: the output, and the shape

SILERO_FLAGS = [
    "--input-value=sr=16000",
    "--input-shape=input=1x576",
    "--input-shape=state=2x1x128",
]
SILERO_STATES: States = {"state": ("stateN", (2, 1, 128))}
GTCRN_STATES: States = {
    "conv_cache": ("conv_cache_out", (2, 1, 16, 16, 33)),
    "tra_cache": ("tra_cache_out", (2, 3, 1, 1, 16)),
    "inter_cache": ("inter_cache_out", (2, 1, 33, 16)),
}


def read_clip(path: Path) -> Floats:
    with wave.open(str(path)) as clip:
        return np.asarray(np.frombuffer(clip.readframes(clip.getnframes()), "<i2") / 32768, "f")


def windows(sound: Floats, size: int, hop: int) -> Floats:
    """Each ends with `hop` new samples. Silence comes before the first."""
    padded = np.pad(sound, (size - hop, 0))
    return np.lib.stride_tricks.sliding_window_view(padded, size)[::hop]


def spectra(sound: Floats) -> Floats:
    """As GTCRN was trained: 512 points under the root of a Hann window, 256 apart."""
    bins = np.fft.rfft(windows(sound, 512, 256) * np.sqrt(np.hanning(513)[:-1]))
    return np.stack([bins.real, bins.imag], -1)[:, None, :, None].astype("f")


def in_float(model: Path, states: States, name: str, frames: Floats, **constants: Any) -> Floats:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    wanted = [session.get_outputs()[0].name, *(output for output, _ in states.values())]
    values = [np.zeros(shape, "f") for _, shape in states.values()]
    results = []
    for frame in frames:
        feeds = {name: frame, **dict(zip(states, values, strict=True)), **constants}
        result, *values = session.run(wanted, feeds)
        results.append(result)
    return np.stack(results)


def compile_model(model: Path, states: States, frames: Floats, flags: list[str], to: Path) -> Path:
    np.save(to / "calibration.npy", frames)
    flags = [*flags, *(f"--state={name}={output}" for name, (output, _) in states.items())]
    flags += ["--product=QC-N", f"--calibrate={to}/calibration.npy", f"--out={to}/program.qo"]
    subprocess.run([COMMAND, "compile", model, *flags], check=True, stdout=subprocess.DEVNULL)
    return to / "program.qo"


def on_device(program: Path, frames: Floats) -> tuple[Floats, int]:
    """The first output of each frame, and the cycles of one."""
    folder = program.parent
    np.save(folder / "frames.npy", frames)
    flags = [f"--batch={folder}/frames.npy", f"--out={folder}/run", "--json"]
    report = json.loads(subprocess.check_output([COMMAND, "run", program, *flags]))
    return np.load(folder / "run/output0.batch.npy"), report["cycles"]["total"]


def decibels(expected: Floats, actual: Floats) -> float:
    return float(20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(expected - actual)))


def measure_silero(data: Path, sound: Floats, folder: Path, flags: list[str]) -> None:
    model = data / "models/silero_vad.onnx"
    frames = windows(sound, 576, 512)[:, None]
    calibration = frames[: len(frames) // 4]
    program = compile_model(model, SILERO_STATES, calibration, SILERO_FLAGS + flags, folder)
    for volume in 1, 0.1:
        heard = frames * np.float32(volume)
        expected = in_float(model, SILERO_STATES, "input", heard, sr=np.array(16000))
        actual, cycles = on_device(program, heard)
        same = np.mean((expected > 0.5) == (actual > 0.5))
        print(
            f"silero_vad at volume {volume}: the same decision on {same:.2%} of {len(frames)} "
            f"frames, {decibels(expected, actual):.1f} dB, {cycles:,} cycles a frame"
        )


def measure_gtcrn(data: Path, sound: Floats, folder: Path, flags: list[str]) -> None:
    model = data / "models/gtcrn_simple.onnx"
    noise = np.random.default_rng(0).standard_normal(len(sound), "f") * sound.std() / 10**0.5
    frames = spectra(sound + noise)
    calibration, unseen = frames[:500], frames[500:750]
    program = compile_model(model, GTCRN_STATES, calibration, flags, folder)
    actual, cycles = on_device(program, unseen)
    snr = decibels(in_float(model, GTCRN_STATES, "mix", unseen), actual)
    print(f"gtcrn_simple: {snr:.1f} dB over {len(unseen)} frames, {cycles:,} cycles a frame")


def main() -> None:
    measures = {"silero": measure_silero, "gtcrn": measure_gtcrn}
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the compiler.")
    parser.add_argument("data", type=Path)
    parser.add_argument("model", nargs="?", choices=measures)
    arguments, flags = parser.parse_known_args()
    sound = read_clip(arguments.data / "speech.wav")
    for name in [arguments.model] if arguments.model else measures:
        with tempfile.TemporaryDirectory() as folder:
            measures[name](arguments.data, sound, Path(folder), flags)


if __name__ == "__main__":
    main()
