"""`tilewright eval` and tilewright.evaluate, against onnxruntime, NumPy and pycocotools."""

import functools
import json

import numpy as np
import onnx
import onnx_text
import pytest
from conftest import call
from lowering import Model, decibels, evaluate, ints, noise
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tilewright as tw
from tilewright import vision

CLASSES, SIDE = 8, 32


def score(*args, **options):
    return json.loads(call("eval", *args, "--json", **options).stdout)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A model, its samples in class folders, and the rank of each sample's label in its scores."""
    root = tmp_path_factory.mktemp("classifier")
    m = Model()
    hidden = m.Relu(m.MatMul(m.input(noise(1, 12)), noise(12, 16)))
    model = m.finish(m.MatMul(hidden, noise(16, CLASSES)))
    onnx.save(model, root / "model.onnx")
    samples, ranks = [], []
    for i in range(40):
        x = noise(1, 12, seed=i)
        ranks.append([0, 0, 0, 3, 6][i % 5])
        label = int(np.argsort(-evaluate(model, {"x0": x})[0][0])[ranks[-1]])
        (root / "data" / str(label)).mkdir(parents=True, exist_ok=True)
        np.save(root / "data" / str(label) / f"{i}.npy", x)
        samples.append((x, label))
    return root / "model.onnx", root / "data", samples


def test_classes_side_by_side(classifier, tmp_path):
    model, data, samples = classifier
    call("quantize", model, "--calibrate", data, "-o", tmp_path / "q.onnx")
    report = score(model, "--data", data, "--calibrate", data)
    assert list(report["stages"]) == ["float", "quantized", "simulated"]
    assert (report["samples"], report["labels"]) == (40, "classes")
    assert (report["stages"]["float"]["top1"], report["stages"]["float"]["top5"]) == (60, 80)
    real, rounded = (
        np.concatenate([evaluate(onnx.load(path), {"x0": x})[0] for x, _ in samples])
        for path in (model, tmp_path / "q.onnx")
    )
    quantized = report["stages"]["quantized"]
    assert quantized["top1"] == 100 * sum(rounded.argmax(1) == [y for _, y in samples]) / 40
    assert quantized["outputs"][0]["snr_db"] == pytest.approx(decibels(real, rounded), abs=0.1)
    simulated = report["stages"]["simulated"]["outputs"][0]["snr_db"]
    assert simulated == pytest.approx(decibels(real, rounded), abs=1)


def test_gate(classifier):
    model, data, _ = classifier
    flags = [model, "--data", data, "--stages", "float", "--min-top1"]
    call("eval", *flags, "60%")
    failed = call("eval", *flags, "60.5", status=1)
    assert "60.00%" in failed.stderr and "Top-1" in failed.stdout
    assert "ambiguous" in call("eval", *flags, "0.6", status=2).stderr
    assert "subfolder" in call("eval", *flags, "50", "--labels", "none", status=2).stderr


def test_named_classes(classifier, tmp_path):
    model, data, _ = classifier
    (tmp_path / "data").mkdir()
    for folder in sorted(data.iterdir())[1:]:
        (tmp_path / "data" / f"kind {9 - int(folder.name)}").symlink_to(folder)
    flags = [model, "--data", tmp_path / "data", "--stages", "float"]
    assert "--classes" in call("eval", *flags, status=2).stderr
    names = "\ufeff" + "".join(f"Kind {9 - i}, a thing \r\n" for i in range(CLASSES)) + "\r\n"
    (tmp_path / "names.txt").write_bytes(names.encode())
    by_name = score(*flags, "--classes", tmp_path / "names.txt")
    for link in (tmp_path / "data").iterdir():
        link.rename(link.with_name(link.resolve().name))
    assert by_name["stages"] == score(*flags)["stages"]


def test_head_runs_after_every_stage(classifier, tmp_path):
    model, data, _ = classifier
    m = Model()
    onnx.save(m.finish(m.Neg(m.input(noise(1, CLASSES)))), tmp_path / "head.onnx")
    report = score(
        model, "--data", data, "--head", tmp_path / "head.onnx", "--stages", "float,fixed"
    )
    assert report["calibrated_on_data"]
    assert [(s["top1"], s["top5"]) for s in report["stages"].values()][0] == (0, 40)
    assert report["stages"]["fixed"]["top1"] == 0


def test_python_metrics_and_batches(classifier):
    model, data, samples = classifier
    batches = [
        (np.stack([x for x, _ in part]), np.array([y for _, y in part]))
        for part in (samples[:25], samples[25:])
    ]

    def is_right(outputs, example):
        return next(iter(outputs.values())).argmax() == example.target

    metrics = {"right": is_right, "count": (is_right, len)}
    for source in (iter(batches), data):
        result = tw.evaluate(
            model, source, calibrate=samples, metrics=metrics, stages=["float", "quantized"]
        )
        assert result["float"]["top1"] == 60
        for stage in result.report["stages"].values():
            assert stage["metrics"] == {"right": stage["top1"] / 100, "count": 40}
    with pytest.raises(tw.CheckError):
        tw.evaluate(model, samples, stages="float", min_top1=61)
    with pytest.raises(ZeroDivisionError):
        tw.evaluate(model, data, stages="float", metrics={"bad": lambda *_: 1 / 0})
    with pytest.raises(tw.InputError, match="calibrated"):
        tw.evaluate(model, samples)


def test_layers_name_the_one_that_saturates(tmp_path):
    m = Model()
    x = m.input(noise(1, 32))
    first = m.Relu(m.MatMul(x, np.eye(32, dtype="f")))
    onnx.save(m.finish(m.MatMul(first, noise(32, 4))), tmp_path / "m.onnx")
    # Calibration sees positive values of only a quarter of their later size.
    np.save(tmp_path / "narrow.npy", np.linspace(-1, 0.25, 32 * 8, dtype="f").reshape(32, 8).T)
    data = noise(8, 32)
    np.save(tmp_path / "wide.npy", data)
    flags = ["--calibrate", tmp_path / "narrow.npy", "--range-method", "min-max"]
    layers = score(
        tmp_path / "m.onnx", "--data", tmp_path / "wide.npy", *flags, "--stages", "quantized"
    )["layers"]
    ratios = [layer["snr_db"] for layer in layers]
    assert ratios == sorted(ratios)
    (entry,) = (layer for layer in layers if layer["tensor"] == x)
    assert entry["saturated"] == pytest.approx(100 * np.mean(data > 0.25), abs=1)
    assert entry["snr_db"] == pytest.approx(decibels(data, np.minimum(data, 0.25)), abs=0.1)


def test_padding_is_left_out_of_errors_and_cosines(tmp_path):
    text = "(float[1,6,8] x, int64[1,6] attention_mask) => (float[1,6,4] y, float[1,6] kept)"
    text += "{ y = MatMul(x, w) kept = Cast<to=1>(attention_mask) }"
    onnx.save(onnx_text.model(text, w=noise(8, 4)), tmp_path / "m.onnx")
    samples = [
        {"x": noise(1, 6, 8, seed=k), "attention_mask": (np.arange(6)[None] <= k).astype(np.int64)}
        for k in range(4)
    ]
    seen = []
    metrics = {"y": lambda outputs, _: seen.append(outputs["y"]) or 0}
    flags = {"calibrate": samples, "stages": "float,simulated", "metrics": metrics}
    result = tw.evaluate(tmp_path / "m.onnx", samples, **flags)
    real, device = ([y[0, : k + 1].ravel() for k, y in enumerate(seen[s::2])] for s in range(2))
    cosines = [
        a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(real, device, strict=True)
    ]
    error = result["simulated"]["outputs"][0]
    assert error["snr_db"] == pytest.approx(decibels(np.hstack(real), np.hstack(device)), abs=0.01)
    assert error["cosine"] == pytest.approx(np.mean(cosines), abs=1e-6)
    assert result.report["attention_mask"] == "attention_mask"
    assert f"{result.report['cycles']:,} cycles" in str(result)


# A detector whose rows are its picture's pixels: centre, size, objectness and three classes.
ROWS = SIDE * SIDE * 3 // 8
CATEGORIES = [2, 5, 9]


def save_detector(path, layout):
    m = Model()
    rows = m.Reshape(m.input(noise(1, SIDE, SIDE, 3)), ints(1, ROWS, 8))
    rows = m.Mul(rows, [float(SIDE)] * 4 + [1.0] * 4)
    if layout == "columns":
        boxes, objects, classes = (m.Gather(rows, ints(*i), axis=2) for i in PARTS)
        rows = m.Transpose(m.Concat(boxes, m.Mul(objects, classes), axis=2), perm=[0, 2, 1])
    onnx.save(m.finish(rows), path)
    return path


PARTS = [range(4), [4], range(5, 8)]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Pictures that encode near misses of their own true boxes, with labels in both formats."""
    root = tmp_path_factory.mktemp("scenes")
    (root / "images").mkdir()
    (root / "labels").mkdir()
    rng = np.random.default_rng(1)
    coco = {"images": [], "annotations": [], "categories": [{"id": i} for i in CATEGORIES[::-1]]}
    for image in range(12):
        rows, lines = np.zeros((ROWS, 8)), []
        coco["images"].append(
            {"id": image, "file_name": f"{image:02}.png", "width": SIDE, "height": SIDE}
        )
        for k in range(image % 6):
            box, label = rng.uniform([0.3, 0.3, 0.1, 0.1], [0.7, 0.7, 0.6, 0.6]), rng.integers(3)
            lines.append(" ".join(map(str, [label, *box])))
            corner = [*(box[:2] - box[2:] / 2) * SIDE, *box[2:] * SIDE]
            coco["annotations"].append(
                {"id": len(coco["annotations"]) + 1, "image_id": image, "bbox": corner}
                | {"category_id": CATEGORIES[label], "iscrowd": 0, "area": 1}
            )
            for row in rows[4 * k : 4 * k + 4]:
                row[:] = [*(box + rng.normal(0, 0.025, 4)), *rng.uniform(0.1, 1, 4)]
                row[5 + label] += 0.3
        pixels = np.clip(rows, 0, 1).reshape(SIDE, SIDE, 3) * 255
        Image.fromarray(pixels.round().astype(np.uint8)).save(root / "images" / f"{image:02}.png")
        (root / "labels" / f"{image:02}.txt").write_text("\n".join(lines))
    return root, coco


def judged_by_pycocotools(coco, detections):
    """`detections` has a list for each image."""
    truth = COCO()
    truth.dataset = json.loads(json.dumps(coco | {"info": {}}))
    truth.createIndex()
    judged = COCOeval(truth, truth.loadRes(sum(detections, [])), "bbox")
    judged.evaluate()
    judged.accumulate()
    judged.summarize()
    return list(100 * judged.stats[:2])


def pycocotools_scores(model, images, coco):
    def detect(outputs, example):
        size = (SIDE, SIDE)
        found = vision.decode_anchors(*outputs.values(), size, min_score=0.001, max_iou=0.65)
        return [
            {"image_id": example.index, "category_id": CATEGORIES[label], "score": chance}
            | {"bbox": [*box[:2], *(box[2:] - box[:2])]}
            for box, chance, label in zip(
                found.boxes.clip(0, SIDE), found.scores, found.labels, strict=True
            )
        ]

    judge = functools.partial(judged_by_pycocotools, coco)
    result = tw.evaluate(model, images, stages="float", metrics={"coco": (detect, judge)})
    return result["float"]["metrics"]["coco"]


def detection_scores(model, data, *flags):
    stage = score(model, "--data", data, "--stages", "float", *flags)["stages"]["float"]
    return [stage["map"], stage["map50"]]


def test_map_is_that_of_pycocotools(scenes, tmp_path):
    root, coco = scenes
    model = save_detector(tmp_path / "m.onnx", "anchors")
    expected = pytest.approx(pycocotools_scores(model, root / "images", coco), abs=1e-6)
    assert 10 < expected.expected[0] < expected.expected[1] < 95
    assert detection_scores(model, root, "--boxes", "anchors") == expected
    columns = save_detector(tmp_path / "c.onnx", "columns")
    flags = ["--boxes", "columns", "--labels", root / "labels"]
    assert detection_scores(columns, root / "images", *flags) == expected

    crowded = [a | {"iscrowd": int(a["id"] % 4 == 0)} for a in coco["annotations"]]
    coco = coco | {"annotations": crowded}
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    flags = ["--boxes", "anchors", "--labels", tmp_path / "coco.json"]
    with_crowds = detection_scores(model, root, *flags)
    assert with_crowds != expected
    assert with_crowds == pytest.approx(pycocotools_scores(model, root / "images", coco), abs=1e-6)
    call("eval", model, "--data", root, "--stages", "float", *flags, "--min-map", 99, status=1)


def save_constant_detector(path, *outputs):
    m = Model()
    nothing = m.Mul(m.ReduceMax(m.input(noise(1, 3, SIDE, SIDE)), keepdims=0), 0.0)
    onnx.save(m.finish(*(m.Add(nothing, np.array(rows, "f")) for rows in outputs)), path)
    return path


def save_coco(folder, categories, boxes):
    """One photo. `categories` maps ids to names, and a box is its category and its corners."""
    Image.new("RGB", (SIDE, SIDE)).save(folder / "photo.png")
    annotations = [
        {"id": k + 1, "image_id": 0, "category_id": category, "iscrowd": 0, "area": 1}
        | {"bbox": [left, top, right - left, bottom - top]}
        for k, (category, left, top, right, bottom) in enumerate(boxes)
    ]
    coco = {"images": [{"id": 0, "file_name": "photo.png"}], "annotations": annotations}
    coco["categories"] = [{"id": number, "name": name} for number, name in categories.items()]
    (folder / "coco.json").write_text(json.dumps(coco))
    return coco


def test_a_hundred_boxes_of_each_class_count(tmp_path):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, SIDE - 4, (390, 2)).astype("f")
    corners = np.hstack([corners, corners + 4]).tolist()
    chances, labels = rng.uniform(0.1, 1, 390).astype("f").tolist(), [0, 1, 2] * 130
    truths = [(label, *box) for label, box in zip(labels, corners, strict=True)][:200]
    coco = save_coco(tmp_path, dict(enumerate("abc")), truths)
    found = [
        {"image_id": 0, "category_id": label, "score": chance, "bbox": [*box[:2], 4, 4]}
        for box, chance, label in zip(corners, chances, labels, strict=True)
    ]
    model = save_constant_detector(tmp_path / "m.onnx", np.column_stack([corners, chances, labels]))
    scores = detection_scores(
        model, tmp_path, "--boxes=corners", "--labels", tmp_path / "coco.json"
    )
    assert scores == pytest.approx(judged_by_pycocotools(coco, [found]), abs=0.01)


def one_box(layout, label, classes):
    """The outputs of a detector that finds one box, from (8, 12) to (24, 20)."""
    if layout == "corners":
        return [[[8, 12, 24, 20, 0.9, label]]]
    return [[np.eye(classes + 1)[label] * 9], [[0.5, 0.5, 0.5, 0.25]]]


PETS = {17: "cat", 18: "dog"}


@pytest.mark.parametrize(
    ("layout", "classes", "label", "categories", "flag", "numbering", "assumed"),
    [
        ("queries", 80, 0, {1: "person"}, None, "coco", False),
        ("queries", 80, 16, PETS, None, "coco", False),
        ("queries", 2, 1, PETS, None, "order", False),
        ("queries", 91, 18, PETS, None, "ids", True),
        ("queries", 91, 18, PETS, "--numbering=ids", "ids", False),
        ("queries", 3, 0, PETS, "--classes=names.txt", "names", False),
        ("corners", None, 1, PETS, None, "order", True),
        ("corners", None, 18, PETS, "--numbering=ids", "ids", False),
        ("corners", None, 16, PETS, "--numbering=coco", "coco", False),
        ("corners", None, 0, PETS, "--classes=names.txt", "names", False),
    ],
)
def test_categories_find_their_classes(
    tmp_path, layout, classes, label, categories, flag, numbering, assumed
):
    save_coco(tmp_path, categories, [(max(categories), 8, 12, 24, 20)])
    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbfDog\r\nN/A\r\ncat \r\n\r\n")
    model = save_constant_detector(tmp_path / "m.onnx", *one_box(layout, label, classes))
    flags = ["--data=.", "--labels=coco.json", "--stages=float", "--boxes", layout]
    done = call("eval", model, *flags, *filter(None, [flag]), "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (report["stages"]["float"]["map"], report["numbering"]) == (100, numbering)
    assert ("assumed" in done.stderr) == assumed


@pytest.mark.parametrize(
    ("layout", "flag", "message"),
    [
        ("corners", "--limit=1", "gives class 2, and coco.json has only 2 categories"),
        ("queries", "--limit=1", "category 17 is class 17, and the model has 3 classes"),
        ("queries", "--classes=names.txt", "category 18: names.txt: no line names 'dog'"),
    ],
)
def test_categories_that_fit_no_class(tmp_path, layout, flag, message):
    save_coco(tmp_path, PETS, [(18, 8, 12, 24, 20)])
    (tmp_path / "names.txt").write_text("cat\ncow\nhen")
    model = save_constant_detector(tmp_path / "m.onnx", *one_box(layout, 2, 3))
    flags = ["--data=.", "--labels=coco.json", "--stages=float", "--boxes", layout, flag]
    assert message in call("eval", model, *flags, cwd=tmp_path, status=2).stderr


def cells():
    rows = np.zeros((1, 16 + 4 + 1, 7))
    rows[0, 16 + 3] = [0, 0, 0, np.log(0.5), 1, 0, 1]
    return rows


# Each finds class 1 from (8, 12) to (24, 20) of the input.
@pytest.mark.parametrize(
    ("layout", "outputs", "fit", "label"),
    [
        ("corners", [[[8, 12, 24, 20, 0.9, 1]]], "stretch", "1 .5 .5 .5 .25"),
        ("corners", [[[8, 12, 24, 20, 0.9, 1]]], "crop:64", "1 .5 .5 .125 .125"),
        ("grid", [cells()], "letterbox", "1 .5 .5 .5 .5"),
        ("queries", [[[0.5, 0.5, 0.5, 0.25]], [[0, 3, 1]]], "crop", "1 .5 .5 .25 .25"),
        ("grid", [cells()], "letterbox", "\ufeff\r\n1.0\t.25 .25 .75 .25 .75 .75 \r\n\r\n"),
    ],
)
def test_boxes_return_to_the_photo(tmp_path, layout, outputs, fit, label):
    model = save_constant_detector(tmp_path / "m.onnx", *outputs)
    Image.new("RGB", (128, 64)).save(tmp_path / "photo.jpg")
    (tmp_path / "photo.txt").write_bytes(label.encode())
    assert detection_scores(model, tmp_path, "--boxes", layout, "--fit", fit) == [100, 100]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (b"1 .5 .5 .5", "line 1: 4 numbers"),
        (b"\n1 64 32 10 10", "line 2: 64 is not a fraction"),
        (b"1 0,5 0,5 0,5 0,5", "'0,5' is not a number"),
        (b"2 .5 .5 .5 .5", "class 2 is not one of the model's"),
        ("1 .5 .5 .5 .5".encode("utf-16"), "UTF-16"),
        (b"", "no labelled box"),
    ],
)
def test_bad_labels_name_their_cause(tmp_path, label, message):
    model = save_constant_detector(tmp_path / "m.onnx", cells())
    Image.new("RGB", (128, 64)).save(tmp_path / "photo.png")
    (tmp_path / "photo.txt").write_bytes(label)
    flags = ["--data", tmp_path, "--boxes", "grid", "--stages", "float"]
    assert message in call("eval", model, *flags, status=2).stderr
