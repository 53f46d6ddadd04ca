"""Judges tilewright on seeded random graphs. docs/accuracy.md has the method.

PYTHONPATH=python python -m bench.random_graphs 0:5000
PYTHONPATH=python python -m bench.random_graphs 1234 --keep FOLDER
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from .baselines import CALIBRATION
from .generate import wild_graph
from .judge import FLOOR_DB, MARGIN_DB, judge, probe_of

MOST_BAD_SHARE = 0.002
KINDS = {
    "low": f"under {FLOOR_DB} dB",
    "bad": f"under {FLOOR_DB} dB, and {MARGIN_DB} dB worse than naive INT8",
    "silent": "bad, with no warning",
    "warned": "with a warning",
    "off": "with a layer that fails --check",
    "alarm": f"of those, with outputs that reach {FLOOR_DB} dB",
    "refused": "refused",
    "fault": "with an invalid file, other bits, an internal error, or another verdict from inspect",
}


def seed_range(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def keep(seed: int, folder: Path) -> None:
    """Prints one graph, and leaves all that the command needs to run it."""
    (folder / "calibration").mkdir(parents=True, exist_ok=True)
    g, verdict = wild_graph(seed), judge(seed, folder)
    paths = {folder / "calibration" / f"{sample}.npz": sample for sample in CALIBRATION}
    for path, sample in (paths | {folder / "input.npz": probe_of(seed)}).items():
        np.savez(path, allow_pickle=False, **g.feeds(sample))
    model = folder / ("qdq.onnx" if verdict.is_prequantized else "model.onnx")
    print(g, verdict, sep="\n")
    print(f"tilewright run {model} --calibrate {folder}/calibration --input {folder}/input.npz")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", type=seed_range, nargs="+", help="a seed, or FIRST:END")
    parser.add_argument("--keep", type=Path, help="print each graph, and save it in FOLDER/SEED")
    parser.add_argument(
        "--show", nargs="+", choices=KINDS, default=["bad", "off", "refused", "fault"]
    )
    arguments = parser.parse_args()
    seeds = [seed for some in arguments.seeds for seed in some]
    if arguments.keep:
        for seed in seeds:
            keep(seed, arguments.keep / str(seed))
        return 0
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            verdict = judge(seed, Path(folder))
            counts.update(verdict.kinds, prequantized=verdict.is_prequantized)
            if set(verdict.kinds) & set(arguments.show):
                print(verdict, flush=True)
    print(f"{len(seeds):6} graphs, in {time.process_time():.0f} s of CPU time")
    print(f"{counts['prequantized']:6} of them quantized by onnxruntime")
    for kind, meaning in KINDS.items():
        print(f"{counts[kind]:6} {meaning}")
    return counts["bad"] > MOST_BAD_SHARE * len(seeds) or counts["silent"] + counts["fault"] > 0


if __name__ == "__main__":
    sys.exit(main())
