"""Image files as a model's input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ._native import StrPath, call, ffi, lib
from .errors import InputError


@dataclass(slots=True)
class ModelHelper:
    """Resizes to `size`, which is (width, height), and gives (pixel / 255 - mean) / std.

    The image is RGB, or grey with `channels=1`. `fit` is "stretch", "crop", "letterbox" or, as
    in torchvision, "crop:256". The command reads images in the same way.
    """

    size: tuple[int, int] | int = (224, 224)
    mean: Sequence[float] | float = 0.0
    std: Sequence[float] | float = 1.0
    fit: str = "stretch"
    channels: int = 3

    def load_image(self, path: StrPath) -> NDArray[np.float32]:
        """An array of shape (1, channels, height, width)."""
        width, height = (self.size, self.size) if isinstance(self.size, int) else self.size
        image = np.empty((1, self.channels, height, width), np.float32)
        mean, std = self._by_channel("mean"), self._by_channel("std")
        planes = ffi.from_buffer("float[]", image)
        call(lib.tw_image_load, path, self.channels, height, width, mean, std, self.fit, planes)
        return image

    def _by_channel(self, name: str) -> list[float]:
        values = np.ravel(getattr(self, name))
        if len(values) not in (1, self.channels):
            raise InputError(f"{name} has {len(values)} values for {self.channels} channels")
        return [float(value) for value in np.resize(values, self.channels)]
