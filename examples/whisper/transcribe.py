"""Transcribe a WAV file with Whisper on the simulator, beside the float model."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from whisper_host import RATE, Array, Host, Network, Tensors, read_wav, word_errors, words

import tilewright as tw

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright", "examples")


def exported(seeded: bool) -> Path:
    """The folder of whisper_export.py, which may run in another environment."""
    folder = CACHE / ("whisper-seeded" if seeded else "whisper-tiny")
    if not (folder / "host.json").exists():
        print(f"Exporting {folder}", flush=True)
        python = os.environ.get("TILEWRIGHT_EXPORT_PYTHON", sys.executable)
        command = [python, str(Path(__file__).with_name("whisper_export.py")), str(folder)]
        if subprocess.run(command + ["--seeded"] * seeded).returncode:
            sys.exit("The export failed. It needs torch, transformers and Hugging Face.")
    return folder


class OnHost:
    """An ONNX file on onnxruntime. Each state starts at zero, and is fed back."""

    def __init__(self, path: Path, states: dict[str, str], dtype: type = np.float32) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.states = states
        shapes = {port.name: port.shape for port in self.session.get_inputs()}
        self.kept: Tensors = {name: np.zeros(shapes[name], dtype) for name in states}

    def __call__(self, inputs: Tensors) -> Tensors:
        names = [port.name for port in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, inputs | self.kept), strict=True))
        self.kept = {name: outputs.pop(source) for name, source in self.states.items()}
        return outputs


class OnDevice:
    """A quantized model on the simulator. It keeps the report of each call."""

    def __init__(self, job: tw.Job, states: dict[str, str], check: bool) -> None:
        job.compile()
        self.job, self.session = job, job.session()
        self.reports: list[dict[str, Any]] = []
        self.judge = None
        if check:
            job.convert_to_fxpt_onnx(job.folder / "fixed.onnx")
            self.judge = OnHost(job.folder / "fixed.onnx", states, np.int32)

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = self.session.step(inputs)
        self.reports.append(self.session.report)
        if self.judge:
            expected = self.judge({p.name: to_fixed(inputs[p.name], p) for p in self.job.inputs})
            for port in self.job.outputs:
                real = np.ldexp(expected[port.name], -(port.frac_bits or 0)).astype(np.float32)
                if not np.array_equal(outputs[port.name], real):
                    sys.exit(f"{port.name} differs from onnxruntime's in call {len(self.reports)}")
        return outputs

    def cost(self) -> dict[str, float]:
        cycles = sum(report["cycles"]["total"] for report in self.reports)
        ms = cycles / (1e6 * self.job.hw_config.clock_freq_ghz)
        return {"calls": len(self.reports), "cycles": cycles, "ms": ms}


def to_fixed(values: Array, port: tw.Port) -> Array:
    """As the library hands an input to the device."""
    scaled = np.ldexp(values.astype(np.float64), port.frac_bits or 0)
    return np.clip(scaled, -(2**31), 2**31 - 1).astype(np.int32)


def decoder_inputs(host: Host, folder: Path, mels: list[Array]) -> Iterator[Tensors]:
    """What the float decoder is given at each step, while it transcribes these windows."""
    encoder = OnHost(folder / "encoder.onnx", {})
    decoder = OnHost(folder / "decoder.onnx", host.states)
    steps: list[Tensors] = []

    def record(inputs: Tensors) -> Tensors:
        steps.append(inputs)
        return decoder(inputs)

    for mel in mels:
        host.decode(record, encoder({"mel": mel}))
        yield from steps
        steps.clear()


def transcribe(host: Host, encoder: Network, decoder: Network, mels: list[Array]) -> list[str]:
    """The cache needs no reset between windows, since rows after the position are masked."""
    return [host.text(host.decode(decoder, encoder({"mel": mel}))) for mel in mels]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wav", type=Path, help="English speech, in 16-bit PCM")
    parser.add_argument(
        "--calibrate", type=Path, nargs="+", metavar="WAV", help="default: the same recording"
    )
    parser.add_argument(
        "--encoder-bits", type=int, choices=[8, 16], default=8, help="of its activations"
    )
    parser.add_argument(
        "--check", action="store_true", help="compare every call with onnxruntime on fixed.onnx"
    )
    parser.add_argument("--seeded", action="store_true", help="a toy, and no download")
    parser.add_argument("--out", type=Path, default=Path("tilewright-runs", "whisper"))
    return parser.parse_args()


def main() -> None:
    options = read_options()
    sound = read_wav(options.wav)
    samples = [read_wav(path) for path in options.calibrate or [options.wav]]
    folder = exported(options.seeded)
    host = Host.load(folder / "host.json")
    mels = host.spectrograms(sound)
    calibration = [mel for sample in samples for mel in host.spectrograms(sample)]

    def build(name: str, data: Any, states: dict[str, str], bits: int) -> OnDevice:
        out = options.out / name
        model = tw.quantize_onnx_model(
            folder / f"{name}.onnx",
            data,
            asymmetric_activation=True,
            output_folder=out,
            activation_bits=bits,
            state=states,
        )
        job = tw.Job(model.model_path, tw.HWConfig(), output_folder=out)
        return OnDevice(job, states, options.check)

    encoder = build("encoder", calibration, {}, options.encoder_bits)
    decoder = build("decoder", decoder_inputs(host, folder, calibration), host.states, 16)
    found = transcribe(host, encoder, decoder, mels)
    expected = transcribe(
        host,
        OnHost(folder / "encoder.onnx", {}),
        OnHost(folder / "decoder.onnx", host.states),
        mels,
    )

    reference = words(" ".join(expected))
    errors = word_errors(reference, words(" ".join(found)))
    costs = {"encoder": encoder.cost(), "decoder": decoder.cost()}
    ms = sum(cost["ms"] for cost in costs.values())
    result = {"device": found, "float": expected, "words": len(reference), "word_errors": errors}
    (options.out / "result.json").write_text(json.dumps(result | costs | {"ms": ms}, indent=2))
    for part in encoder, decoder:
        (part.job.folder / "report.json").write_text(json.dumps(part.reports[-1]))

    print("\nFloat", *expected, sep="\n  ")
    print("Device", *found, sep="\n  ")
    print(f"\nWord errors  {errors} in {len(reference)}, against float")
    for name, cost in costs.items():
        each = cost["cycles"] / cost["calls"]
        print(f"{name.title():12} {cost['calls']} calls of {each:,.0f} cycles: {cost['ms']:.1f} ms")
    print(f"Latency      {ms:.1f} ms on the device, for {len(sound) / RATE:.1f} s of sound")
    if options.check:
        print("Checked      every output equals onnxruntime's on the fixed-point models")


if __name__ == "__main__":
    main()
