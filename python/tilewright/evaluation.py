"""Where accuracy went: a model's stages side by side on a data set, as `tilewright eval` does."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from . import _samples
from ._native import StrPath, call, call_for_text, callback, create, decode, ffi, lib
from ._run import Outputs
from ._settings import Setting, open_job
from .errors import InputError
from .hw_config import HWConfig
from .quantization import Dataset, calibrate_on

Data = StrPath | Iterable[Any] | Dataset


@dataclass(frozen=True)
class Example:
    """The sample that a metric is scoring. `target` is its class, or what followed its inputs."""

    index: int
    path: Path | None
    target: Any


Measure = Callable[[Outputs, Example], Any]
# Alone, its results are averaged. In a pair, the second function gets the list of them.
Metric = Measure | tuple[Measure, Callable[[list[Any]], Any]]


@dataclass(frozen=True)
class Evaluation:
    """`report` is what `tilewright eval --json` prints, with each stage's own "metrics" added."""

    report: dict[str, Any]
    text: str

    def __getitem__(self, stage: str) -> dict[str, Any]:
        return dict(self.report["stages"][stage])

    def __str__(self) -> str:
        return self.text


def evaluate(
    model: StrPath,
    data: Data,
    *,
    calibrate: Data | None = None,
    metrics: Mapping[str, Metric] | None = None,
    stages: Sequence[str] | str | None = None,
    limit: int | None = None,
    head: StrPath | None = None,
    classes: StrPath | None = None,
    numbering: str | None = None,
    boxes: str | None = None,
    labels: StrPath | None = None,
    min_top1: float | str | None = None,
    min_map: float | str | None = None,
    hw_config: HWConfig | None = None,
    **settings: Setting,
) -> Evaluation:
    """Score a model on a folder, or on items such as `(image, label)`, which are read once.

    Other keywords are the command's flags. A score under `min_top1` or `min_map` raises CheckError.
    """
    job = open_job(model, settings)
    if hw_config is not None:
        call(lib.tw_job_set_hardware, job, hw_config._handle())
    handle = create("tw_eval", lib.tw_eval_new, job, parent=job)
    flags = {
        "stages": stages if stages is None or isinstance(stages, str) else ",".join(stages),
        "limit": limit,
        "head": head,
        "classes": classes,
        "numbering": numbering,
        "boxes": boxes,
        "labels": labels,
        "min-top1": min_top1,
        "min-map": min_map,
    }
    for key, value in flags.items():
        if value is not None:
            text = value if isinstance(value, os.PathLike) else str(value)
            call(lib.tw_eval_set, handle, key, text)
    if isinstance(calibrate, str | os.PathLike):
        call(lib.tw_job_calibrate_folder, job, calibrate)
    elif calibrate is not None:
        calibrate_on(job, calibrate, len(calibrate) if isinstance(calibrate, Sized) else 0)

    scorer = _Scorer(job, handle, metrics or {})
    scorer.score(data)
    call(lib.tw_job_warn_unused, job)
    report = json.loads(call_for_text(lib.tw_eval_report, handle, lib.TW_FORMAT_JSON))
    lines = [call_for_text(lib.tw_eval_report, handle, lib.TW_FORMAT_TEXT).rstrip("\n")]
    call(lib.tw_eval_check, handle)
    for name in metrics or {}:
        values = {stage: scorer.total(name, stage) for stage in report["stages"]}
        for stage, total in values.items():
            report["stages"][stage].setdefault("metrics", {})[name] = total
        lines.append(f"{name}: " + ", ".join(f"{stage} {v}" for stage, v in values.items()))
    return Evaluation(report, "\n".join(lines))


def _labelled(data: Any, ports: Sequence[_samples.Port]) -> Iterator[tuple[_samples.Arrays, Any]]:
    """Each sample with its target. A loader's batch has a target for each row."""
    if isinstance(data, Mapping):
        raise InputError("expected a folder or an iterable of samples, not a dict")
    for item in data if isinstance(data, Iterable) else (data[i] for i in range(len(data))):
        target = None
        if isinstance(item, Mapping):
            target = item.get("label")
        elif isinstance(item, list | tuple) and len(item) > len(ports):
            target = item[len(ports)]
        rows = list(_samples.stream([item], ports))
        if len(rows) == 1 or target is None:
            yield from ((row, target) for row in rows)
        elif np.ndim(target) and len(target) == len(rows):
            yield from zip(rows, target, strict=True)
        else:
            raise InputError(f"a batch of {len(rows)} samples needs as many targets")


def _as_class(target: Any) -> int:
    """One whole number, in whatever it is wrapped; else -1."""
    if not isinstance(target, int) and not hasattr(target, "shape"):
        return -1
    array = np.asarray(target)
    return int(array.item()) if array.size == 1 and array.dtype.kind in "biu" else -1


class _Scorer:
    """Feeds the library its samples, and the metrics each stage's outputs."""

    def __init__(self, job: Any, handle: Any, metrics: Mapping[str, Metric]) -> None:
        self._handle = handle
        self._inputs = _samples.read_ports(job, lib.tw_job_input)
        self._outputs = _samples.read_ports(job, lambda _, k: lib.tw_eval_output(handle, k))
        self._metrics = {n: m if isinstance(m, tuple) else (m, fmean) for n, m in metrics.items()}
        self._results: dict[tuple[str, str], list[Any]] = {}
        self._targets: list[Any] = []

    def score(self, data: Data) -> None:
        watcher = callback("tw_eval_watcher", self._see, lib.TW_ERROR_CANCELLED)
        lib.tw_eval_watch(self._handle, watcher if self._metrics else ffi.NULL, ffi.NULL)
        if isinstance(data, str | os.PathLike):
            call(lib.tw_eval_folder, self._handle, data)
            return
        self._samples = _labelled(data, self._inputs)
        source = callback("tw_eval_source", self._next, lib.TW_ERROR_CANCELLED)
        count = len(data) if isinstance(data, Sized) else 0
        call(lib.tw_eval_stream, self._handle, source, ffi.NULL, count)

    def total(self, name: str, stage: str) -> Any:
        return self._metrics[name][1](self._results[name, stage])

    def _next(self, _context: Any, sample: Any, label: Any, ended: Any, error: Any) -> Any:
        error.status, error.message = lib.TW_ERROR_CANCELLED, b"\0"  # in case this raises
        arrays, target = next(self._samples, ({}, None))
        ended[0], label[0] = not arrays, _as_class(target)
        _samples.fill(sample, arrays)
        self._targets.append(target if self._metrics else None)
        return lib.TW_OK

    def _see(
        self, _context: Any, index: int, path: Any, label: int, stage: Any, values: Any, error: Any
    ) -> Any:
        error.status, error.message = lib.TW_ERROR_CANCELLED, b"\0"
        target = self._targets[index] if self._targets else label if label >= 0 else None
        example = Example(index, Path(decode(path)) if path else None, target)
        for name, (measure, _) in self._metrics.items():
            outputs = {
                port.name: np.frombuffer(ffi.buffer(values[k], 8 * int(np.prod(port.shape))))
                .reshape(port.shape)
                .astype(np.float32)
                for k, port in enumerate(self._outputs)
            }
            self._results.setdefault((name, decode(stage)), []).append(measure(outputs, example))
        return lib.TW_OK
