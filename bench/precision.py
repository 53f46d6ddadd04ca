"""Measure the quantizer's default choice of bits: what it saves, and what it costs.

`speech` and `sentences` take the networks of bench/zoo_export.py, and compare the simulator with
float onnxruntime, by default and with 8 bits throughout. `cost` takes those of bench/networks.py,
and compares two builds from the float model to the report, on one thread and one photo. Their
cycles may follow different timing, so the newer build compiles and counts both quantized models.
"""

import argparse
import itertools
import json
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from networks import NETWORKS
from numpy.typing import NDArray
from zoo import SCORED, Feed, evaluate

Array = NDArray[Any]
CTC_BLANK, CTC_SPACE = 0, 4  # in wav2vec2's vocabulary
IMAGENET = ["--mean=0.485,0.456,0.406", "--std=0.229,0.224,0.225"]


def run(tilewright: Path, model: Path, folder: Path, *flags: object) -> tuple[Any, float]:
    """The report, and the CPU seconds that it took, the compiler's included."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = [tilewright, "run", model, "--no-cache", "--json", "--out", folder, *flags]
    printed = subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE).stdout
    return json.loads(printed), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def words_of(logits: Array) -> list[tuple[int, ...]]:
    letters = [int(k) for k, _ in itertools.groupby(logits[0].argmax(-1)) if k != CTC_BLANK]
    runs = itertools.groupby(letters, lambda letter: letter == CTC_SPACE)
    return [tuple(word) for is_space, word in runs if not is_space]


def edit_distance(first: list[Any], second: list[Any]) -> int:
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        above, row = row, [i]
        for j, b in enumerate(second):
            row.append(min(above[j + 1] + 1, row[j] + 1, above[j] + (a != b)))
    return row[-1]


def changed_words(_feeds: list[Feed], expected: Array, actual: Array) -> str:
    wanted, got = ([words_of(clip) for clip in logits] for logits in (expected, actual))
    changed, total = sum(map(edit_distance, wanted, got)), sum(map(len, wanted))
    return f"{changed} of {total} words differ ({changed / total:.1%})"


def pooled_cosine(feeds: list[Feed], expected: Array, actual: Array) -> str:
    """Of the mean over each text's tokens, for the texts that calibration did not see."""
    masks = np.stack([feed["attention_mask"] for feed in feeds])[..., None]
    a, b = ((states * masks).sum(2)[-SCORED:, 0] for states in (expected, actual))
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return f"pooled cosine {cosines.mean():.4f}, least {cosines.min():.4f}"


def compare_with_float(
    args: argparse.Namespace, name: str, unseen: int, score: Callable[..., str], work: Path
) -> None:
    model = args.models / f"{name}.onnx"
    folder = model.with_suffix(".samples")
    feeds = [dict(np.load(path)) for path in sorted(folder.iterdir())]
    expected = evaluate(model, feeds)
    common = ["--calibrate", folder, f"--samples={len(feeds) - unseen}", "--batch", folder]
    common.append("--no-compare")
    for flags in [], ["--activation-bits=8"]:
        report, seconds = run(args.tilewright, model, work, *common, *flags)
        print(
            f"{name} {' '.join(flags) or 'by default'}:",
            score(feeds, expected, np.load(work / "output0.batch.npy")),
            f"in {report['cycles']['total']:,} cycles, with {len(report.get('widened', []))}",
            f"repairs, after {seconds:.0f} CPU seconds",
            flush=True,
        )


class Timing(NamedTuple):
    """Of one build on one network. The times are CPU seconds."""

    worst_db: float
    cycles: int
    whole: float
    from_quantized: float
    simulator: float


def time_build(build: Path, model: Path, work: Path, flags: list[object]) -> tuple[Timing, int]:
    """Also gives this build's cycles for the earlier build's quantized model."""
    report, whole = run(build, model, work / "new", *flags)
    if not (work / "old").exists():
        shutil.copytree(work / "new", work / "old")
    again, from_quantized = run(build, work / "old/quantized.onnx", work / "part", *flags)
    _, simulator = run(build, work / "new/program.qo", work / "part", *flags)
    worst = min(output["error"]["float"]["snr_db"] for output in report["outputs"])
    timing = Timing(worst, report["cycles"]["total"], whole, from_quantized, simulator)
    return timing, again["cycles"]["total"]


def compare_builds(args: argparse.Namespace, work: Path) -> None:
    print("| Network | Worst output | Cycles | CPU seconds | Quantizer | Compiler | Simulator |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, network in NETWORKS.items():
        model = args.models / f"{name}.onnx"
        if not model.exists():
            continue
        flags: list[object] = ["--threads=1", "--input", args.photo, *network.hardware]
        flags += [] if name.startswith("yolo") else IMAGENET
        (work / name).mkdir()
        old, _ = time_build(args.before, model, work / name, flags)
        new, old_cycles = time_build(args.tilewright, model, work / name, flags)
        parts = [
            (t.whole, t.whole - t.from_quantized, t.from_quantized - t.simulator, t.simulator)
            for t in (old, new)
        ]
        cells = [
            network.title,
            f"{old.worst_db:.1f} → {new.worst_db:.1f} dB",
            f"{new.cycles / old_cycles:.3f}×",
            *(f"{before:.1f} → {now:.1f}" for before, now in zip(*parts, strict=True)),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speech", "sentences", "cost"])
    parser.add_argument("tilewright", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--before", type=Path, help="for `cost`: the earlier build")
    parser.add_argument("--photo", type=Path, help="for `cost`: it calibrates, and is the input")
    args = parser.parse_args()
    if args.what == "cost" and not (args.before and args.photo):
        parser.error("cost needs --before and --photo")
    with tempfile.TemporaryDirectory() as work:
        if args.what == "speech":
            compare_with_float(args, "wav2vec2", 0, changed_words, Path(work, "run"))
        elif args.what == "sentences":
            compare_with_float(args, "minilm", SCORED, pooled_cosine, Path(work, "run"))
        else:
            compare_builds(args, Path(work))


if __name__ == "__main__":
    main()
