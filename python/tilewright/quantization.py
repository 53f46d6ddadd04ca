"""A float ONNX model to an INT8 one, with the ranges of its tensors in a file beside it."""

import json
from collections.abc import Iterable, Sized
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from . import _samples
from ._native import StrPath, call, call_for_text, callback, lib
from ._settings import Setting, open_job
from .errors import InputError
from .model_helper import ModelHelper

_IMAGE_SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tga"}


class Dataset(Protocol):
    """Such as a map-style PyTorch data set."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True)
class QuantizedONNXModel:
    """The two files that quantization writes, as paths and as text."""

    model_path: Path
    tensor_ranges_path: Path
    # What `target_snr` did, and its cost in cycles.
    repair: dict[str, Any] | None = field(default=None, compare=False)

    @property
    def qmodel_path(self) -> str:
        return str(self.model_path)

    @property
    def tranges_path(self) -> str:
        return str(self.tensor_ranges_path)


def quantize(
    model_path: StrPath,
    num_images: int | None = None,
    mh: ModelHelper | None = None,
    calibration_folder: StrPath | None = None,
    synthetic_input: bool = False,
    *,
    asymmetric_activation: bool = False,
    output_folder: StrPath | None = None,
    **settings: Setting,
) -> QuantizedONNXModel:
    """Calibrate on the first `num_images` files of a folder, or on that many samples of noise.

    With `mh`, its `load_image` reads the folder's images. Without, the folder is read as by the
    command, with .npy and .npz files too. `settings` are flags of the command.
    """
    if num_images is not None and num_images < 1:
        raise InputError(f"num_images is {num_images}, and must be at least 1")
    if not synthetic_input and calibration_folder is None:
        raise InputError("give a calibration_folder, or synthetic_input=True")
    job = _open(model_path, asymmetric_activation, {"samples": num_images, **settings})
    if synthetic_input or calibration_folder is None:
        call(lib.tw_job_calibrate_noise, job, num_images or 1)
    elif mh is None:
        call(lib.tw_job_calibrate_folder, job, calibration_folder)
    else:
        images = _list_images(Path(calibration_folder), num_images)
        calibrate_on(job, (mh.load_image(str(path)) for path in images), len(images))
    return _save(job, model_path, asymmetric_activation, output_folder)


def quantize_onnx_model(
    model_path: StrPath,
    calibration_dataset: Iterable[Any] | Dataset,
    asymmetric_activation: bool = False,
    *,
    output_folder: StrPath | None = None,
    **settings: Setting,
) -> QuantizedONNXModel:
    """Calibrate on arrays or tensors, which are read once and one at a time.

    An item is one input, a tuple that starts with the inputs, or a dict by input name.
    """
    job = _open(model_path, asymmetric_activation, settings)
    count = len(calibration_dataset) if isinstance(calibration_dataset, Sized) else 0
    calibrate_on(job, calibration_dataset, count)
    return _save(job, model_path, asymmetric_activation, output_folder)


def _open(model_path: StrPath, asymmetric: bool, settings: dict[str, Setting]) -> Any:
    if "activations" in settings:
        raise InputError("use asymmetric_activation in place of activations")
    activations = "asymmetric" if asymmetric else "symmetric"
    return open_job(model_path, {"activations": activations, **settings})


def _list_images(folder: Path, limit: int | None) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    images = (
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if chosen := list(islice(images, limit)):
        return chosen
    raise InputError(f"{folder}: there are no images in it")


def calibrate_on(job: Any, dataset: Iterable[Any] | Dataset, count: int) -> None:
    samples = _samples.stream(dataset, _samples.read_ports(job, lib.tw_job_input))

    def next_sample(_context: Any, sample: Any, ended: Any, error: Any) -> Any:
        error.status, error.message = lib.TW_ERROR_CANCELLED, b"\0"  # in case this raises
        arrays = next(samples, None)
        ended[0] = arrays is None
        _samples.fill(sample, arrays or {})
        return lib.TW_OK

    source = callback("tw_sample_source", next_sample, lib.TW_ERROR_CANCELLED)
    call(lib.tw_job_calibrate_stream, job, source, job, count)


def _save(
    job: Any, model_path: StrPath, asymmetric: bool, output_folder: StrPath | None
) -> QuantizedONNXModel:
    folder = Path.cwd() if output_folder is None else Path(output_folder)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{Path(model_path).stem}_opt_{'asym' if asymmetric else 'sym'}_int8_q.onnx"
    call(lib.tw_job_warn_unused, job)
    call(lib.tw_job_save, job, lib.TW_ARTIFACT_QUANTIZED, path)
    call(lib.tw_job_check_accuracy, job)
    report = json.loads(call_for_text(lib.tw_job_report, job, lib.TW_FORMAT_JSON))
    return QuantizedONNXModel(path, path.with_name(f"{path.name}.tranges"), report.get("repair"))
