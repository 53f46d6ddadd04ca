"""Runs TFLite files on the simulator and on LiteRT's reference kernels, and prints a table.

usage: tflite_models.py COMMAND PHOTOS MODEL.tflite... [--count N]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from PIL import Image, ImageOps

# Two classes nearly tie if their probabilities are this close, or their logits are. Such a gap
# closes if each logit moves by one of its levels.
NEAR_TIE, NEAR_TIE_LEVELS = 0.05, 2
NOISE_DEVIATION = 20  # in levels of the input


def make_inputs(port: dict[str, Any], photos: Path, count: int) -> NDArray[Any]:
    """Photos where the model takes an image, and seeded noise around zero where it does not."""
    shape, dtype = list(port["shape"][1:]), np.dtype(port["dtype"])
    is_grey = len(shape) == 2 and shape[0] == shape[1]
    if not is_grey and shape[-1] != 3:
        zero_point = port["quantization"][1]
        noise = np.random.default_rng(0).normal(zero_point, NOISE_DEVIATION, (count, *shape))
        return np.clip(noise.round(), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    paths = sorted(photos.glob("*.jpg"))
    images = (Image.open(path) for path in paths[:: len(paths) // count][:count])
    size, mode = (shape[1], shape[0]), "L" if is_grey else "RGB"
    pixels = np.array([ImageOps.fit(image.convert(mode), size) for image in images], np.int32)
    return (pixels - (128 if dtype == np.int8 else 0)).astype(dtype)


def run_litert(interpreter: Any, inputs: NDArray[Any]) -> NDArray[np.float64]:
    outputs = []
    for sample in inputs:
        interpreter.reset_all_variables()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample[None])
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return np.array(outputs, np.float64).reshape(len(inputs), -1)


def open_litert(model: Path, kernels: Any) -> Any:
    interpreter = Interpreter(str(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def logit_step(interpreter: Any) -> float:
    """The scale of what a last Softmax reads; 0 without one, or in a float model."""
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    ops = [op for op in interpreter._get_ops_details() if op["op_name"] == "SOFTMAX"]
    return float(tensors[ops[-1]["inputs"][0]]["quantization"][0]) if ops else 0.0


def agreement(expected: NDArray[np.float64], actual: NDArray[np.float64], step: float) -> list[str]:
    """How often `actual` has the reference's best class; and that or one that nearly ties."""
    best, chosen = expected.max(axis=1), expected[np.arange(len(expected)), actual.argmax(axis=1)]
    # Probabilities are rounded too, so half a level is left for that.
    least = np.minimum(best - NEAR_TIE, best * np.exp(-(NEAR_TIE_LEVELS + 0.5) * step))
    return [f"{np.mean(chosen >= limit):.1%}" for limit in (best, least)]


def measure(command: str, model: Path, photos: Path, count: int) -> list[str]:
    interpreter = open_litert(model, OpResolverType.BUILTIN_REF)
    inputs = make_inputs(interpreter.get_input_details()[0], photos, count)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/inputs.npy", inputs)
        flags = ["--product=QC-N", "--no-compare", "--json", f"--batch={folder}/inputs.npy"]
        words = [command, "run", str(model), *flags, f"--out={folder}/run"]
        report = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
        stored = np.load(f"{folder}/run/output0.batch.npy").reshape(count, -1)
    scale, zero_point = interpreter.get_output_details()[0]["quantization"]
    actual = (stored - zero_point) * (scale or 1)
    expected = (run_litert(interpreter, inputs) - zero_point) * (scale or 1)

    decibels = 10 * np.log10((expected**2).sum() / ((expected - actual) ** 2).sum())
    by_default = run_litert(open_litert(model, OpResolverType.AUTO), inputs)
    is_classifier = expected.min() >= 0 and expected.max() <= 1
    step = logit_step(interpreter)
    shares = [*agreement(expected, actual, step), agreement(expected, by_default, step)[0]]
    return [
        f"`{model.stem}`",
        *(shares if is_classifier else ["", "", ""]),
        f"{decibels:.1f} dB",
        f"{report['cycles']['total']:,}",
        f"{1000 * report['estimated_mj']:.3g}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command")
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    print("| Model | Same class | Near ties aside | LiteRT's default | Output | Cycles | µJ |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for model in args.models:
        print(
            "|", " | ".join(measure(args.command, model, args.photos, args.count)), "|", flush=True
        )


if __name__ == "__main__":
    main()
