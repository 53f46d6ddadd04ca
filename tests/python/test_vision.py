"""Decoding, matching and drawing, against values worked out by hand or by brute force."""

import math

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from PIL import Image

from tilewright import ModelHelper, vision


def detections(boxes, labels=None, scores=None, size=(100, 100), masks=None):
    count = len(boxes)
    return vision.Detections(
        np.array(boxes, float).reshape(-1, 4),
        np.array(np.ones(count) if scores is None else scores),
        np.array(np.zeros(count) if labels is None else labels, np.intp),
        size,
        masks,
    )


def random_boxes(random, count):
    corners = random.integers(0, 20, (count, 2))
    return np.hstack([corners, corners + random.integers(1, 20, (count, 2))])


def test_iou_is_that_of_the_pixels_covered():
    boxes = random_boxes(np.random.default_rng(0), 20)
    covers = np.zeros((20, 40, 40), bool)
    for cover, (left, top, right, bottom) in zip(covers, boxes, strict=True):
        cover[top:bottom, left:right] = True
    expected = [[(a & b).sum() / (a | b).sum() for b in covers[:7]] for a in covers]
    np.testing.assert_allclose(vision.iou(boxes, boxes[:7]), expected)


def test_iou_of_empty_boxes_and_of_no_boxes():
    assert vision.iou([3, 3, 3, 3], [3, 3, 3, 3]) == 0
    assert vision.iou([], [[0, 0, 1, 1]]).shape == (0, 1)
    with pytest.raises(ValueError, match="4 numbers"):
        vision.iou(np.zeros((4, 5)), [])


def test_suppression_keeps_what_onnxruntime_keeps():
    random = np.random.default_rng(1)
    found = detections(random_boxes(random, 200), random.integers(0, 3, 200), random.random(200))
    feed = {
        "boxes": found.boxes[None].astype("f"),
        "scores": np.where(found.labels == np.arange(3)[:, None], found.scores, -1)[None].astype(
            "f"
        ),
        "limit": np.array([200]),
        "overlap": np.float32([0.451]),
        "least": np.float32([0]),
    }
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feed.items()
    ]
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", list(feed), ["kept"])],
        "suppress",
        inputs,
        [helper.make_tensor_value_info("kept", TensorProto.INT64, None)],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0][:, 2]
    kept = vision.non_maximum_suppression(found, 0.451)
    assert 20 < len(kept) < 180
    assert sorted(kept) == sorted(expected)
    assert list(vision.non_maximum_suppression(found, 0.451, limit=5)) == list(kept[:5])


def test_queries_never_take_the_no_object_class():
    logits = np.log([[[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]]]) + 1000
    found = vision.decode_queries(logits, [[[0.5, 0.5, 0.2, 0.4], [0.5, 0.5, 1, 1]]], (200, 100))
    np.testing.assert_allclose(found.boxes, [[80, 30, 120, 70], [0, 0, 200, 100]])
    np.testing.assert_allclose(found.scores, [0.2, 0.6])
    assert list(found.labels) == [1, 0]
    assert list(found.top(1).labels) == list(found.above(0.5).labels) == [0]


def test_anchors_are_filtered_suppressed_and_masked():
    rows = [
        [4, 4, 4, 4, 0.9, 0.1, 0.8, -1],
        [4, 4, 4, 4, 0.9, 0.1, 0.9, 1],
        [1, 1, 2, 2, 0.4, 0.5, 0.1, 1],
    ]
    left_half = [[[1, 1, -1, -1]] * 4]
    found = vision.decode_anchors([rows], (8, 8), [left_half])
    assert found.boxes.tolist() == [[2, 2, 6, 6]]
    assert (found.labels[0], found.scores[0]) == (1, pytest.approx(0.81))
    expected = np.zeros((1, 8, 8), bool)
    expected[0, 2:6, 2:4] = True
    np.testing.assert_array_equal(found.masks, expected)
    assert len(vision.decode_anchors(rows, (8, 8), left_half, min_score=0.99)) == 0


def test_a_batch_is_not_taken_for_one_image():
    with pytest.raises(ValueError, match=r"\(2, 3, 8\)"):
        vision.decode_anchors(np.zeros((2, 3, 8)), (8, 8))


def test_matching_is_one_to_one_by_label_and_across_sizes():
    expected = detections([[0, 0, 10, 10], [0, 0, 10, 8], [50, 50, 60, 60]], [1, 1, 2])
    actual = detections([[0, 0, 20, 9], [100, 50, 120, 60]], [1, 3], size=(200, 100))
    agreement = vision.match(expected, actual)
    assert agreement == vision.Agreement(3, (0.9,))
    assert str(agreement + vision.match(expected, expected)) == "4 of 6 found, mean IoU 0.975"
    assert vision.match(expected, detections([])).share_found == 0
    assert math.isnan(vision.match(detections([]), actual).share_found)


def test_signal_to_noise():
    assert vision.signal_to_noise([10, 0], [10, 1]) == pytest.approx(20)
    assert vision.signal_to_noise([1], [1]) == math.inf
    with pytest.raises(ValueError, match="shapes differ"):
        vision.signal_to_noise([1, 2], [[1], [2]])


def test_an_overlay_is_stretched_to_the_photo_and_leaves_it_alone():
    photo = Image.new("L", (400, 200))
    mask = np.zeros((1, 100, 100), bool)
    mask[0, 50:90, 25:50] = True
    picture = vision.overlay(photo, detections([[25, 50, 75, 90]], masks=mask), ["cat"])
    lit = np.asarray(picture).any(axis=2)
    assert lit[140, [100, 150, 300]].all()
    assert not lit[140, [90, 250, 310]].any()
    assert photo.getbbox() is None
    assert vision.side_by_side({"a": picture, "b": picture}).width == 808


@pytest.mark.parametrize("size", [(200, 50), (60, 150)])
def test_a_letterboxed_object_returns_to_its_place(tmp_path, size):
    box = [10, 20, 40, 45]
    picture = Image.new("L", size)
    picture.paste(255, box)
    picture.save(tmp_path / "a.png")
    reader = ModelHelper((300, 200), fit="letterbox", channels=1)
    mask = reader.load_image(tmp_path / "a.png")[0] > 0.5
    _, rows, columns = mask.nonzero()
    seen = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    found = vision.Detections(seen, np.ones(1), np.zeros(1, int), (300, 200), mask)
    back = found.unletterboxed(size)
    np.testing.assert_allclose(back.boxes, [box], atol=0.6)
    np.testing.assert_allclose(Image.fromarray(back.masks[0]).resize(size).getbbox(), box, atol=1)
