"""The benchmark's networks and their hardware. As a script, makes the ONNX files that are missing.

Mask R-CNN and DETR get seeded weights, which take the same cycles as trained ones.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

BENCH = Path(__file__).resolve().parent
EXAMPLES = BENCH.parent / "examples" / "networks"


class Pixels(NamedTuple):
    """A network that takes photos wants (pixel - mean) * scale."""

    mean: float
    scale: float
    channels_last: bool = False


class Network(NamedTuple):
    title: str
    hardware: tuple[str, ...] = ()
    pixels: Pixels | None = None


DETR_HARDWARE = "--ocm-size=8MB --clock-ghz=1.56 --ext-read-bw=64GBps --ext-write-bw=64GBps"
NETWORKS = {
    "mask_rcnn_backbone": Network("Mask R-CNN backbone"),
    "detr_r101": Network("DETR-R101", tuple(DETR_HARDWARE.split())),
    "yolov5n_backbone": Network("YOLOv5n-seg backbone"),
    "resnet18": Network("ResNet-18"),
}

# These are published files, which nothing here makes.
SMALLEST = ("--product=QC-N",)
MOBILE_NETWORKS = {
    "mobilenet_v2_qdq": Network("MobileNetV2, QC-N", SMALLEST, Pixels(114, 0.0175)),
    "yolox_nano": Network("YOLOX-Nano, QC-N", SMALLEST, Pixels(0, 1)),
    "selfie_segmentation": Network("Selfie segmenter, QC-N", SMALLEST, Pixels(0, 0.0039, True)),
}


def call(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True)


def make(name: str, path: Path, args: argparse.Namespace) -> None:
    export = (args.export_python, EXAMPLES / "export.py", "--seeded")
    if name == "resnet18":
        exporter = EXAMPLES.with_name("fixed_point") / "timm_export.py"
        call(args.export_python, exporter, "timm/resnet18.a1_in1k", path)
    elif name == "detr_r101":
        call(*export, "detr-resnet-101", path, "--size=384x960")
    elif name == "mask_rcnn_backbone":
        with tempfile.TemporaryDirectory() as work:
            whole = Path(work, "mask_rcnn.onnx")
            call(*export, "mask-rcnn", whole, "--size=800x800")
            call(args.tilewright, "extract", whole, "--match=/backbone/", "--out", path)
    elif args.yolo:
        sys.path[:0] = [str(EXAMPLES), str(BENCH.parent / "python")]
        from yolov5_split import split

        path.write_bytes(split(args.yolo)[0].SerializeToString())
    else:
        print("YOLOv5n-seg needs an export of it: make bench YOLO=FILE", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilewright", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(NETWORKS), default=list(NETWORKS))
    parser.add_argument("--export-python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--yolo", type=Path, help="an ONNX export of YOLOv5n-seg")
    args = parser.parse_args()
    args.models.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        if not (path := args.models / f"{name}.onnx").exists():
            make(name, path, args)


if __name__ == "__main__":
    main()
