"""Takes one graph through tilewright, in this process, and says how that went."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from tilewright import InferenceEngine, Job, errors
from tilewright._native import call, create, ffi, lib
from tilewright._run import Run
from tilewright.quantization import calibrate_on

from .baselines import CALIBRATION, naive_int8, quantize_with_onnxruntime
from .generate import wild_graph
from .graph import ONNXRUNTIME_ERRORS, SAMPLES, Array, Graph, open_session

FLOOR_DB, MARGIN_DB = 15, 8
# One seed in so many.
QUANTIZED_BY_ONNXRUNTIME, ON_AN_UNSEEN_SAMPLE, SIMULATED = 10, 7, 101
INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, *ONNXRUNTIME_ERRORS)
ABOUT_CYCLES = "may double the cycles"  # a warning that tells nobody of a bad result


@dataclass
class Verdict:
    seed: int
    operators: list[str]
    is_prequantized: bool = False
    # Of the worst output, against onnxruntime on the float model.
    naive_db: float = np.nan
    quantized_db: float = np.nan
    fixed_db: float = np.nan
    warnings: list[str] = field(default_factory=list)
    refusal: str = ""
    layer_off: str = ""  # what `--check` says of the lowering
    # What must never happen: an invalid file, other bits on the device, an internal error, or an
    # `inspect` that disagrees with `run`.
    fault: str = ""

    @property
    def is_low(self) -> bool:
        return self.fixed_db < FLOOR_DB

    @property
    def is_bad(self) -> bool:
        return self.is_low and self.fixed_db < self.naive_db - MARGIN_DB

    @property
    def kinds(self) -> list[str]:
        found = {
            "low": self.is_low,
            "bad": self.is_bad,
            "silent": self.is_bad and all(ABOUT_CYCLES in text for text in self.warnings),
            "warned": self.warnings,
            "off": self.layer_off,
            "alarm": self.layer_off and not self.is_low,
            "refused": self.refusal,
            "fault": self.fault,
        }
        return [kind for kind, holds in found.items() if holds]

    def __str__(self) -> str:
        source = "onnxruntime's QDQ" if self.is_prequantized else "naive"
        figures = (
            f"{source} {self.naive_db:.0f} dB, quantized {self.quantized_db:.0f}, "
            f"fixed {self.fixed_db:.0f}"
        )
        head = f"{self.seed} [{' '.join(self.kinds)}] {figures}: {' '.join(self.operators)}"
        return "\n    ".join(
            filter(None, [head, self.refusal, self.layer_off, self.fault, *self.warnings])
        )


def decibels(expected: Sequence[Array], actual: Sequence[Array]) -> float:
    """The signal-to-noise ratio of the worst output."""
    ratios = []
    for want, got in zip(expected, actual, strict=True):
        want = want.astype(np.float64)
        noise = (
            np.nan_to_num(((want - got) ** 2).sum(), nan=np.inf)
            if want.shape == got.shape
            else np.inf
        )
        with np.errstate(divide="ignore"):
            ratios.append(10 * np.log10((want**2).sum() / noise))
    return float(min(ratios))


def file_fault(path: Path) -> str:
    try:
        onnx.checker.check_model(path, full_check=True)
        open_session(path.read_bytes())
    except INVALID as error:
        return f"{path.name}: {error}"
    return ""


def prequantize(g: Graph, sample: int, folder: Path) -> list[Array] | None:
    """Writes qdq.onnx and gives its outputs, unless onnxruntime cannot quantize the graph."""
    with suppress(ValueError, AssertionError, RuntimeError, TimeoutError, *INVALID):
        quantize_with_onnxruntime(g, folder / "model.onnx", folder / "qdq.onnx")
        model = onnx.load(folder / "qdq.onnx")
        # An infinite mask gets an infinite scale from it, and the model then means nothing.
        scales = [tensor for tensor in model.graph.initializer if tensor.name.endswith("_scale")]
        if all(np.isfinite(onnx.numpy_helper.to_array(scale)).all() for scale in scales):
            return list(open_session(model.SerializeToString()).run(None, g.feeds(sample)))
    return None


def run_stages(g: Graph, sample: int, folder: Path, verdict: Verdict) -> None:
    """As `tilewright run` does, but for the simulation: the fixed-point stage has the same bits."""
    job = Job(folder / ("qdq.onnx" if verdict.is_prequantized else "model.onnx"))
    calibrate_on(job._job, map(g.feeds, CALIBRATION), len(CALIBRATION))
    job.prepare(InferenceEngine.FIXED_POINT)
    run = Run(job._job, g.feeds(sample))
    for stage in (lib.TW_STAGE_FLOAT, lib.TW_STAGE_QUANTIZED, lib.TW_STAGE_FIXED):
        if lib.tw_job_has(job._job, stage):
            run.evaluate(stage)
    expected = [tensor.values[sample] for tensor in g.outputs]
    verdict.quantized_db = decibels(expected, list(run.outputs(lib.TW_STAGE_QUANTIZED).values()))
    verdict.fixed_db = decibels(expected, list(run.outputs(lib.TW_STAGE_FIXED).values()))
    try:
        job.check_layers(g.feeds(sample))
    except errors.CheckError as error:
        verdict.layer_off = str(error)
    if not verdict.is_prequantized:
        call(lib.tw_job_save, job._job, lib.TW_ARTIFACT_QUANTIZED, folder / "quantized.onnx")
        verdict.fault = file_fault(folder / "quantized.onnx")
    if verdict.seed % SIMULATED == 0:
        job.run_inference_harness(g.feeds(sample), compare_ort=True)
        call(lib.tw_job_save, job._job, lib.TW_ARTIFACT_FIXED, folder / "fixed.onnx")
        verdict.fault = verdict.fault or file_fault(folder / "fixed.onnx")


def inspection_passes(path: Path) -> bool:
    model, report = create("tw_model", lib.tw_model_read, path), ffi.new("char **")
    try:
        call(lib.tw_model_inspect, model, lib.TW_FORMAT_JSON, report)
    except errors.Error:
        return False
    compiles = bool(json.loads(ffi.string(report[0]))["compiles"])
    lib.tw_free(report[0])
    return compiles


def probe_of(seed: int) -> int:
    """The sample that a graph is judged on."""
    return SAMPLES - 1 if seed % ON_AN_UNSEEN_SAMPLE == 0 else 0


def judge(seed: int, folder: Path) -> Verdict:
    """Leaves the graph's files in `folder`."""
    g, sample = wild_graph(seed), probe_of(seed)
    onnx.save(g.model(), folder / "model.onnx")
    verdict = Verdict(seed, [step.node.op_type for step in g.steps])
    theirs = prequantize(g, sample, folder) if seed % QUANTIZED_BY_ONNXRUNTIME == 0 else None
    verdict.is_prequantized = theirs is not None
    expected = [tensor.values[sample] for tensor in g.outputs]
    verdict.naive_db = decibels(expected, theirs or naive_int8(g, sample))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", errors.TilewrightWarning)
        try:
            run_stages(g, sample, folder, verdict)
        except (errors.UnsupportedError, errors.InputError) as error:
            verdict.refusal = str(error)
        except errors.Error as error:
            verdict.fault = str(error)
    path = folder / ("qdq.onnx" if verdict.is_prequantized else "model.onnx")
    if inspection_passes(path) == bool(verdict.refusal):
        verdict.fault = verdict.fault or "inspect and run disagree"
    verdict.warnings = [str(w.message) for w in caught if w.category is errors.TilewrightWarning]
    return verdict
