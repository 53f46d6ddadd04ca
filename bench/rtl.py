"""Runs a model on the simulator and on the RTL, and prints a row of the table in docs/rtl.md.

    python bench/rtl.py build/tilewright resnet18.onnx --product QC-N

Flags after the model go to both runs. It fails if their outputs differ by a bit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

LEAST_LAYER_CYCLES = 2000


def run(command: list[str], engine: str, folder: Path) -> Any:
    subprocess.run(
        [*command, "--no-compare", "--engine", engine, "--out", str(folder / engine)],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return json.loads((folder / engine / "report.json").read_text(encoding="utf-8"))


def outputs(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("output*.npy")}


def error(simulated: Any, real: Any) -> float:
    return float(simulated["cycles"]["total"] / real["cycles"]["total"] - 1)


def compare(command: list[str], folder: Path) -> str:
    simulated, real = run(command, "sim", folder), run(command, "rtl", folder)
    if not outputs(folder / "sim") or outputs(folder / "sim") != outputs(folder / "rtl"):
        sys.exit("the outputs differ")
    layers = [
        error(ours, theirs)
        for ours, theirs in zip(simulated["layers"], real["layers"], strict=True)
        if theirs["cycles"]["total"] > LEAST_LAYER_CYCLES
    ]
    worst = f"{max(layers, key=abs):+.1%}" if layers else ""
    return (
        f"{real['cycles']['total']:,} | {simulated['cycles']['total']:,} "
        f"| {error(simulated, real):+.2%} | {worst}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tilewright")
    parser.add_argument("model", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the two runs")
    args, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        command = [args.tilewright, "run", str(args.model), *flags]
        figures = compare(command, args.keep or Path(scratch))
    print(f"| {args.model.stem} | {' '.join(flags) or 'default'} | {figures} |")


if __name__ == "__main__":
    main()
