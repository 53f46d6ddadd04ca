"""Print tables of simulated cycles, and of host time beside onnxruntime's.

Both run on one thread, in turns, and each time is the best of its repeats. Inputs are seeded noise,
but for the mobile networks. Their cycles depend on what the quantizer finds in its samples, so they
are calibrated on photos. They have no row of host times.
"""

import argparse
import csv
import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from networks import MOBILE_NETWORKS, NETWORKS, Network, Pixels
from numpy.typing import NDArray
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from PIL import Image

Feed = dict[str, NDArray[np.float32]]
Row = dict[str, str]
CALIBRATION_SECONDS = 10  # of onnxruntime's time, which sets how many samples are timed
PILOT_SAMPLES = 8  # the quantizer evaluates these twice
CALIBRATION_PHOTOS = 16
NO_TRIALS = "--activation-bits=8"  # their time is not that of calibration
INPUT_PHOTO = 1  # the segmenter finds someone in it; an empty mask gets a warning of low accuracy
VELA_MODEL = "tflite/tf2_mobilenet_v2_1.0_224_ptq.tflite"
VELA_MACHINE = "--accelerator-config=ethos-u85-1024 --config=Arm/vela.ini"
VELA_SYSTEM = "--system-config=Ethos_U85_SYS_DRAM_Mid"
VELA_MEMORY_MODES = "Dedicated_Sram_384KB", "Sram_Only"


class OneSample:
    """Calibration data in the form that onnxruntime's quantizer reads."""

    def __init__(self, feed: Feed) -> None:
        self.feeds = iter([feed])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def open_session(model: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def quantized_session(model: Path, feed: Feed, work: Path) -> Any:
    """onnxruntime on its own quantization of the model, in the form that it runs fastest."""
    logging.disable(logging.WARNING)
    quantize_static(
        model,
        work / "onnxruntime.onnx",
        OneSample(feed),
        quant_format=QuantFormat.QDQ,
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
    return open_session(work / "onnxruntime.onnx")


def time_session(session: Any, feed: Feed) -> float:
    """The best of at least two runs, in about half a second."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.5:
        started = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - started)
    return min(times)


def read_photo(path: Path, shape: list[int], pixels: Pixels) -> NDArray[np.float32]:
    height, width = shape[1:3] if pixels.channels_last else shape[2:]
    image = np.asarray(Image.open(path).convert("RGB").resize((width, height)), np.float32)[None]
    image = (image - np.float32(pixels.mean)) * np.float32(pixels.scale)
    return np.ascontiguousarray(image if pixels.channels_last else image.transpose(0, 3, 1, 2))


class Bench:
    """One network, and the folder in which it is measured."""

    def __init__(
        self, command: Path, model: Path, network: Network, work: Path, photos: list[Path]
    ) -> None:
        self.command, self.model, self.network, self.work = command, model, network, work
        session = open_session(model)
        ports = {
            i.name: [n if isinstance(n, int) else 1 for n in i.shape] for i in session.get_inputs()
        }
        random = np.random.default_rng(0)
        self.feed = {name: random.standard_normal(s, dtype=np.float32) for name, s in ports.items()}
        flags = []
        if network.pixels:
            (work / "photos").mkdir()
            flags = [f"--calibrate={work / 'photos'}"]
            [(name, shape)] = ports.items()
            feeds = [{name: read_photo(photo, shape, network.pixels)} for photo in photos]
            for index, feed in enumerate(feeds):
                np.savez(work / "photos" / f"{index:02}.npz", allow_pickle=False, **feed)
            self.feed = feeds[INPUT_PHOTO]
        self.float_seconds = time_session(session, self.feed)
        np.savez(work / "input.npz", allow_pickle=False, **self.feed)
        self.report, self.peak_bytes = self.run(model, *flags, folder="first")

    def run(self, model: Path, *flags: str, folder: str = "run", simd: str = "") -> tuple[Any, int]:
        """The report of `tilewright run`, and the most memory that the process held."""
        words = [self.command, "run", model, "--threads=1", "--no-cache", *self.network.hardware]
        words += ["--input", self.work / "input.npz", "--out", self.work / folder, "--json", *flags]
        environment = {**os.environ, "TILEWRIGHT_SIMD": simd} if simd else None
        peak = 0
        with subprocess.Popen(
            list(map(str, words)), stdout=subprocess.DEVNULL, env=environment
        ) as p:
            # The system's own figure for a child starts from the size of its parent.
            while p.poll() is None:
                with suppress(OSError):
                    status = Path(f"/proc/{p.pid}/status").read_text()
                    peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
                time.sleep(0.02)
        if p.returncode:
            sys.exit(f"tilewright run {model} failed")
        return json.loads((self.work / folder / "report.json").read_text()), 1024 * peak

    def cycles_with(self, *flags: str) -> int:
        return int(self.run(self.work / "first" / "fixed.onnx", *flags)[0]["cycles"]["total"])

    def cycle_row(self) -> Row:
        report = self.report
        cycles, bound = report["cycles"]["total"], report["bound"]
        return {
            "Network": self.network.title,
            "Cycles": f"{cycles:,}",
            "Bound": f"{bound['cycles']:,.0f} ({bound['resource']})",
            "Over bound": f"{report['over_bound']:.2f}",
            "MAC use": f"{report['mac_utilization']:.0%}",
            "External bytes": f"{report['ext_read_bytes'] + report['ext_write_bytes']:,}",
            "--ocm-bw 256GBps": f"{self.cycles_with('--ocm-bw=256GBps'):,}",
            "--cores 2": f"{self.cycles_with('--cores=2'):,}",
        }

    def calibration_seconds(self) -> float:
        """What it costs to evaluate and measure a sample, without what is done only once."""
        most = min(max(round(CALIBRATION_SECONDS / self.float_seconds), PILOT_SAMPLES), 200)
        folder = self.work / "samples"
        folder.mkdir()
        for index in range(most):
            (folder / f"{index}.npz").hardlink_to(self.work / "input.npz")
        words = [self.command, "quantize", self.model, "--threads=1", "--no-cache", NO_TRIALS]
        words += ["--calibrate", folder, "--out", self.work / "quantized.onnx"]
        times = []
        for count in (1, most):
            started = time.perf_counter()
            command = [*map(str, words), f"--samples={count}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - started)
        return (times[1] - times[0]) / (most + PILOT_SAMPLES - 2)

    def host_row(self, repeats: int) -> Row:
        session = quantized_session(self.model, self.feed, self.work)
        best = self.report["simd"]
        times: dict[str, list[float]] = {best: []} | ({"avx2": []} if "avx512" in best else {})
        native = []
        for _ in range(repeats):
            native.append(time_session(session, self.feed))
            for simd, seconds in times.items():
                report, _ = self.run(self.work / "first" / "program.qo", simd=simd)
                seconds.append(report["seconds"]["simulate"])
        row = {"Network": self.network.title, "onnxruntime INT8": f"{1000 * min(native):.1f} ms"}
        for simd, seconds in times.items():
            ratio = min(seconds) / min(native)
            row[f"Simulate, {simd}"] = f"{1000 * min(seconds):.0f} ms ({ratio:.1f}x)"
        sample = self.calibration_seconds()
        real = open_session(self.model)
        self.float_seconds = min(time_session(real, self.feed) for _ in range(repeats))
        return row | {
            "onnxruntime float": f"{1000 * self.float_seconds:.0f} ms",
            "Calibrate a sample": f"{1000 * sample:.0f} ms ({sample / self.float_seconds:.1f}x)",
            "Compile": f"{self.report['seconds']['compile']:.1f} s",
            "Peak memory": f"{self.peak_bytes / 1e9:.2f} GB",
        }


def vela_row(vela: Path, model: Path, memory_mode: str) -> Row:
    with tempfile.TemporaryDirectory() as work:
        flags = [*VELA_MACHINE.split(), VELA_SYSTEM, f"--memory-mode={memory_mode}"]
        subprocess.run(
            [vela, model, *flags, "--output-dir", work], check=True, stdout=subprocess.DEVNULL
        )
        [summary] = csv.DictReader(next(Path(work).glob("*summary*.csv")).read_text().splitlines())
    return {
        "Memory mode": memory_mode,
        "Compute cycles": f"{float(summary['cycles_npu']):,.0f}",
        "With waits for memory": f"{float(summary['cycles_total']):,.0f}",
    }


def print_vela(vela: Path, model: Path) -> None:
    version = subprocess.check_output([vela, "--version"], text=True).strip()
    print_table(
        f"MobileNetV2 on another machine: Arm's own estimate, by Vela {version}, for an Ethos-U85 "
        f"with QC-N's 1,024 MACs and {model.name}",
        [vela_row(vela, model, mode) for mode in VELA_MEMORY_MODES],
    )


def print_table(title: str, rows: list[Row]) -> None:
    """In Markdown, for docs/performance.md."""
    widths = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0]}
    print(f"\n{title}\n")
    for row in ({key: key for key in widths}, {key: "-" * n for key, n in widths.items()}, *rows):
        print("| " + " | ".join(row[key].ljust(width) for key, width in widths.items()) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilewright", type=Path)
    parser.add_argument("models", type=Path, help="the folder that networks.py has filled")
    networks = NETWORKS | MOBILE_NETWORKS
    parser.add_argument("--only", nargs="+", choices=list(networks), default=list(networks))
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("../shared/data"),
        help="has the mobile networks in models/, photos in coco/images/, and tflite/ for Vela",
    )
    parser.add_argument("--vela", type=Path, help="the command of ethos-u-vela")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cycles-only", action="store_true", help="skip the table of host times")
    args = parser.parse_args()

    cycles, host = [], []
    photos = sorted(args.data.glob("coco/images/*"))[:CALIBRATION_PHOTOS]
    for name in args.only:
        is_mobile = name in MOBILE_NETWORKS
        model = (args.data / "models" if is_mobile else args.models) / f"{name}.onnx"
        print(f"{model}{'' if model.exists() else ' is missing: left out'}", file=sys.stderr)
        if not model.exists():
            continue
        if is_mobile and len(photos) < CALIBRATION_PHOTOS:
            sys.exit(f"{args.data / 'coco/images'} has too few photos to calibrate {name} on")
        with tempfile.TemporaryDirectory() as work:
            bench = Bench(args.tilewright.resolve(), model, networks[name], Path(work), photos)
            cycles.append(bench.cycle_row())
            if not args.cycles_only and not is_mobile:
                host.append(bench.host_row(args.repeats))
    if not cycles:
        sys.exit("there is nothing to measure")
    print_table(f"Simulated cycles, with {bench.report['toolchain']}", cycles)
    if args.vela and "mobilenet_v2_qdq" in args.only:
        print_vela(args.vela, args.data / VELA_MODEL)
    if host:
        print_table(f"Host time on one thread, with onnxruntime {onnxruntime.__version__}", host)


if __name__ == "__main__":
    main()
