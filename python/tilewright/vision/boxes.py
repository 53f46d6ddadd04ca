"""Boxes, as rows of left, top, right and bottom."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Reals = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects in one image. Boxes are in pixels of an image of `size`, as (width, height)."""

    boxes: Reals
    scores: Reals
    labels: NDArray[np.intp]
    size: tuple[int, int]
    masks: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, rows: NDArray[Any]) -> Detections:
        """The detections at those indices, or where a boolean array is true."""
        masks = None if self.masks is None else self.masks[rows]
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows], self.size, masks)

    def above(self, score: float) -> Detections:
        return self.select(self.scores > score)

    def top(self, count: int) -> Detections:
        """The highest scores, best first."""
        return self.select(np.argsort(-self.scores, kind="stable")[:count])

    def unletterboxed(self, photo_size: tuple[int, int]) -> Detections:
        """The same objects in a photo of that size, which was fitted to `size` by letterboxing."""
        canvas, photo = np.array(self.size), np.array(photo_size)
        shown = np.maximum(np.floor(photo * min(canvas / photo) + 0.5), 1).astype(int)
        left, top = (canvas - shown) // 2
        boxes = (self.boxes - (left, top, left, top)) * np.tile(photo / shown, 2)
        masks = self.masks
        if masks is not None:
            masks = masks[:, top : top + shown[1], left : left + shown[0]]
        return Detections(boxes, self.scores, self.labels, photo_size, masks)


def as_boxes(boxes: ArrayLike) -> Reals:
    array = np.asarray(boxes, np.float64)
    if array.size and array.shape[-1] != 4:
        raise ValueError(f"boxes have 4 numbers each, but their shape is {array.shape}")
    return array.reshape(-1, 4)


def corners_from_centres(boxes: ArrayLike) -> Reals:
    """Convert rows of centre x, centre y, width and height."""
    centres, sizes = np.hsplit(as_boxes(boxes), 2)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _area(low: Reals, high: Reals) -> Reals:
    area: Reals = np.maximum(high - low, 0).prod(axis=-1)
    return area


def iou(first: ArrayLike, second: ArrayLike) -> Reals:
    """Intersection over union, with a row for each of `first` and a column for each of `second`."""
    a, b = as_boxes(first)[:, None], as_boxes(second)[None]
    shared = _area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return shared / np.where(union > 0, union, 1)


def non_maximum_suppression(
    detections: Detections, max_iou: float = 0.45, limit: int = 300
) -> NDArray[np.intp]:
    """Indices, best first, of detections that overlap no better one of the same label."""
    waiting = np.argsort(-detections.scores, kind="stable")
    kept: list[int] = []
    while len(waiting) and len(kept) < limit:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        overlaps = iou(detections.boxes[best], detections.boxes[waiting])[0] > max_iou
        waiting = waiting[~(overlaps & (detections.labels[waiting] == detections.labels[best]))]
    return np.array(kept, np.intp)
