"""Runs detectors whole on the simulator, suppression included, and compares with onnxruntime.

usage: detectors.py PHOTOS [--yolo yolov5n-seg.onnx] [--mask-rcnn MODEL.onnx] [--count N]

`examples/networks/export.py mask-rcnn-whole` writes the second model.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray

from tilewright import InferenceEngine, Job, ModelHelper, vision
from tilewright.quantization import calibrate_on

Arrays = dict[str, NDArray[Any]]
CALIBRATION_PHOTOS = 16
MOST_BOXES = 100
# A box moves aside by its class, so that one suppression keeps the classes apart.
SUPPRESSION = """<ir_version: 8, opset_import: ["": {opset}]>
tail (float[1,?,?] {rows}) => (float[?,4] boxes, float[?] scores, int64[?] labels)
<int64[4] parts = {{4, 1, 80, 32}}, int64[2] halves = {{2, 2}}, int64[1] most = {{{most}}},
 float[1] overlap = {{0.45}}, float[1] least = {{0.25}}, float apart = {{1024}},
 int64 last = {{2}}, int64[3] one_class = {{1, 1, -1}}, int64[1] flat = {{-1}},
 float half = {{0.5}}, int64[2] by_box = {{-1, 4}}> {{
    placed, present, chances, unused = Split<axis=2>({rows}, parts)
    centres, sides = Split<axis=2>(placed, halves)
    reach = Mul(sides, half) low = Sub(centres, reach) high = Add(centres, reach)
    corners = Concat<axis=2>(low, high)
    kinds = ArgMax<axis=2>(chances) best = ReduceMax<axes=[2]>(chances) rated = Mul(best, present)
    number = Cast<to=1>(kinds) aside = Mul(number, apart) moved = Add(corners, aside)
    listed = Reshape(rated, one_class)
    kept = NonMaxSuppression(moved, listed, most, overlap, least)
    which = Gather<axis=1>(kept, last)
    all_boxes = Reshape(corners, by_box) boxes = Gather(all_boxes, which)
    all_scores = Reshape(rated, flat) scores = Gather(all_scores, which)
    all_labels = Reshape(kinds, flat) labels = Gather(all_labels, which) }}"""


def with_suppression(path: Path) -> onnx.ModelProto:
    """YOLOv5n-seg, with boxes, scores and labels for its outputs."""
    model = onnx.load(path)
    rows, opset = model.graph.output[0].name, model.opset_import[0].version
    tail = onnx.parser.parse_model(SUPPRESSION.format(rows=rows, opset=opset, most=MOST_BOXES))
    model.graph.node.extend(tail.graph.node)
    model.graph.initializer.extend(tail.graph.initializer)
    del model.graph.output[:]
    model.graph.output.extend(tail.graph.output)
    return model


def detections(outputs: Arrays) -> vision.Detections:
    count = int(outputs["boxes_count"][0]) if "boxes_count" in outputs else None
    boxes, scores, labels = (outputs[name][:count] for name in ("boxes", "scores", "labels"))
    return vision.Detections(boxes, scores, labels, size=(1, 1))  # all have the model's own size


def measure(path: Path, photos: list[Path], count: int, **settings: Any) -> None:
    session = onnxruntime.InferenceSession(path)
    port, names = session.get_inputs()[0], [output.name for output in session.get_outputs()]
    reader = ModelHelper((port.shape[3], port.shape[2]))
    job = Job(path, **settings)
    calibrate_on(job._job, map(reader.load_image, photos[:CALIBRATION_PHOTOS]), CALIBRATION_PHOTOS)
    agreements: dict[str, list[vision.Agreement]] = {"float": [], "device": []}
    for photo in photos[-count:]:
        feeds = {port.name: reader.load_image(photo)}
        expected = dict(zip(names, session.run(None, feeds), strict=True))
        results = {"float": job.run(feeds, InferenceEngine.FLOAT), "device": job.run(feeds)}
        for stage, outputs in results.items():
            agreements[stage].append(vision.match(detections(expected), detections(outputs)))
            if "masks" in expected and len(expected["masks"]):
                first = vision.signal_to_noise(expected["masks"][0], outputs["masks"][0])
                print(f"{photo.name}, {stage}: the best box's mask has {first:.1f} dB")
    for stage, found in agreements.items():
        print(f"{path.name}, {stage}: {sum(found[1:], found[0])}")
    job.run_inference_harness(feeds, compare_ort=True)
    print(*(line for line in str(job).splitlines() if line.startswith("Cycles")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--yolo", type=Path)
    parser.add_argument("--mask-rcnn", type=Path)
    parser.add_argument("--count", type=int, default=8, help="of the last photos, to compare on")
    args = parser.parse_args()
    photos = sorted(args.photos.glob("*.jpg"))
    with tempfile.TemporaryDirectory() as folder:
        if args.yolo:
            onnx.save(with_suppression(args.yolo), Path(folder, "yolo.onnx"))
            measure(Path(folder, "yolo.onnx"), photos, args.count, output_folder=folder)
        if args.mask_rcnn:
            measure(args.mask_rcnn, photos, args.count, output_folder=folder, max_boxes=16)


if __name__ == "__main__":
    main()
