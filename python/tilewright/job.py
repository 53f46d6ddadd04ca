"""A model's way to the processor, and runs of it at each stage."""

import hashlib
import json
import tempfile
import threading
import warnings
from collections.abc import Sequence
from enum import Enum
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _samples
from ._native import StrPath, call, call_for_text, create, encode, lib, watched
from ._plots import plot_cycles
from ._run import Integers, Outputs, Run
from ._samples import Inputs, Port
from ._settings import Setting, open_job
from .errors import CheckError, InputError
from .hw_config import FIELDS, HWConfig
from .session import Session


class InferenceEngine(Enum):
    """The stage of a job that computes the outputs."""

    FLOAT = lib.TW_STAGE_FLOAT
    QUANTIZED = lib.TW_STAGE_QUANTIZED
    FIXED_POINT = lib.TW_STAGE_FIXED
    SIMULATOR = lib.TW_STAGE_COMPILED

    ONNXRUNTIME_FP32 = FLOAT
    CHIMERA_ORT_INT8 = QUANTIZED
    CHIMERA_ISS_INT8 = SIMULATOR


_STEPS = {
    InferenceEngine.QUANTIZED: lib.tw_job_quantize,
    InferenceEngine.FIXED_POINT: lib.tw_job_fix,
    InferenceEngine.SIMULATOR: lib.tw_job_compile,
}


class Job:
    """A float, quantized, fixed-point or compiled model. Each call does the steps that remain.

    `attn_stub_src_path` is the source file, or files, of the custom ops. `validate_iss` makes
    each simulation a `--check`. `settings` are flags of `tilewright run`, as in `threads=2`.
    """

    def __init__(
        self,
        model_p: StrPath,
        hw_config: HWConfig | None = None,
        trange_file: StrPath | None = None,
        *,
        attn_stub_src_path: StrPath | Sequence[StrPath] | None = None,
        target_lang: Literal["C", "ASM"] = "C",
        validate_iss: bool = False,
        quiet_iss: bool = False,
        output_folder: StrPath | None = None,
        **settings: Setting,
    ) -> None:
        if target_lang not in ("C", "ASM"):
            raise InputError(f"target_lang is {target_lang!r}, and must be 'C' or 'ASM'")
        hw_config = _take_hardware(hw_config, settings)
        self.model_path = Path(model_p)
        self.validate_iss = validate_iss
        self.quiet_iss = quiet_iss
        self._keeps_assembly = target_lang == "ASM"
        self._job = open_job(
            model_p,
            {
                "tranges": trange_file,
                "kernel": attn_stub_src_path,
                "keep_assembly": self._keeps_assembly,
                **settings,
            },
        )
        if hw_config is not None:
            call(lib.tw_job_set_hardware, self._job, hw_config._handle())
        self._was_compiled = self._has(InferenceEngine.SIMULATOR)
        self.folder = Path(output_folder or self._default_folder()).absolute()
        self._preparing = threading.Lock()
        self._last_run: Run | None = None
        self._session: Any = None
        self.fxpt_model: Any = None

    @property
    def hw_config(self) -> HWConfig:
        hardware = create("tw_hardware", lib.tw_hardware_new)
        lib.tw_job_get_hardware(self._job, hardware)
        return HWConfig.from_dict(json.loads(call_for_text(lib.tw_hardware_describe, hardware)))

    @property
    def inputs(self) -> list[Port]:
        return _samples.read_ports(self._job, lib.tw_job_input)

    @property
    def outputs(self) -> list[Port]:
        return _samples.read_ports(self._job, lib.tw_job_output)

    @property
    def states(self) -> list[Port]:
        """The inputs that the keyword `state` names, which `inputs` leaves out."""
        return _samples.read_ports(self._job, lib.tw_job_state)

    @property
    def kernel_path(self) -> Path:
        """Where `compile` leaves the program, for `get_kernel`. Its entry point is "network"."""
        return self.folder / "program.qo"

    @property
    def report(self) -> dict[str, Any]:
        """report.json of the last simulation, or what is known without one."""
        return dict(json.loads(self._describe(lib.TW_FORMAT_JSON)))

    def __str__(self) -> str:
        return self._describe(lib.TW_FORMAT_TEXT).rstrip("\n")

    def __repr__(self) -> str:
        return f"Job({str(self.model_path)!r})"

    def prepare(self, engine: InferenceEngine) -> None:
        """Do the steps that `engine` needs. Calibration is on noise, with a warning."""
        with self._preparing:
            if not self._has(engine) and engine in _STEPS:
                call(_STEPS[engine], self._job)
        if not self._has(engine):
            stage = engine.name.lower().replace("_", "-")
            raise InputError(f"{self.model_path} is past the {stage} stage")

    def analyze_network(self) -> None:
        """Print the job's inputs, outputs and MACs, and each tensor's range and number format."""
        call(lib.tw_job_fix, self._job)
        print(call_for_text(lib.tw_job_report, self._job, lib.TW_FORMAT_TEXT))
        if self._has(InferenceEngine.QUANTIZED):
            print(call_for_text(lib.tw_job_number_formats, self._job, lib.TW_FORMAT_TEXT))

    def convert_to_fxpt_onnx(self, fxpt_model_path: StrPath | None = None) -> Any:
        """Write the fixed-point model, and return it as a ModelProto. Needs the onnx package."""
        import onnx

        self.prepare(InferenceEngine.FIXED_POINT)
        path = Path(fxpt_model_path or self.folder / "fixed.onnx")
        self._save(lib.TW_ARTIFACT_FIXED, path)
        self.fxpt_model = onnx.load_model_from_string(path.read_bytes())
        return self.fxpt_model

    def export_rvv(self, folder: StrPath, vlen: int = 128) -> None:
        """Write the network as C for standard RISC-V vector cores of that VLEN or more."""
        self.prepare(InferenceEngine.FIXED_POINT)
        call(lib.tw_job_export_rvv, self._job, folder, vlen)

    def dump(self, after_pass: str) -> str:
        """The compiler's intermediate form after one of its passes, as text for people."""
        self.prepare(InferenceEngine.FIXED_POINT)
        return call_for_text(lib.tw_job_dump, self._job, after_pass)

    def compile(self, quiet: bool = False) -> None:
        """Write program.qo, program.c and, for target_lang="ASM", program.s into `folder`."""
        with watched(quiet):
            self.prepare(InferenceEngine.SIMULATOR)
        self._save(lib.TW_ARTIFACT_PROGRAM, self.kernel_path)
        if not self._was_compiled:
            self._save(lib.TW_ARTIFACT_SOURCE, self.folder / "program.c")
        if self._keeps_assembly:
            self._save(lib.TW_ARTIFACT_ASSEMBLY, self.folder / "program.s")
        else:
            (self.folder / "program.s").unlink(missing_ok=True)
        if not quiet:
            print(f"Compiled {self.model_path} to {self.kernel_path}")

    def run(
        self, inputs: Inputs | None = None, engine: InferenceEngine = InferenceEngine.SIMULATOR
    ) -> Outputs:
        """The real outputs of one stage, by name. Several threads may call this at once."""
        return self._evaluate(inputs, engine).outputs(engine.value)

    def session(self, engine: InferenceEngine = InferenceEngine.SIMULATOR) -> Session:
        """A stream whose frames pass their states on. `run` starts from zero each time."""
        return Session(self, engine)

    def run_inference_harness(
        self, inputs: Inputs | None = None, compare_ort: bool = True
    ) -> Outputs:
        """Simulate, on seeded noise if there are no `inputs`.

        `compare_ort` adds the error against the float and INT8 models to the report, and raises
        CheckError unless onnxruntime gives the simulator's integers on the fixed-point model.
        """
        run = self._evaluate(inputs, InferenceEngine.SIMULATOR)
        if compare_ort:
            with watched(self.quiet_iss):
                self._compare(run)
        return run.outputs(lib.TW_STAGE_COMPILED)

    def check_layers(self, inputs: Inputs | None = None) -> dict[str, Any]:
        """Compare each fixed-point layer with its meaning, and give the report's verdict on that.

        Raises CheckError, naming the first layer that is off by more than its rounding.
        """
        self.prepare(InferenceEngine.FIXED_POINT)
        run = Run(self._job, inputs)
        call(lib.tw_run_check_layers, run.handle)
        return dict(run.report()["steps"]["quantized_to_fixed"])

    def run_onnx_inf_session(self, inputs: Inputs, enable_gpnpu_emulation: bool = False) -> Outputs:
        """Run the model on the host: as it was loaded, or in the device's own fixed point."""
        if not enable_gpnpu_emulation:
            return self.run(inputs, next(filter(self._has, InferenceEngine)))
        self.prepare(InferenceEngine.FIXED_POINT)
        integers = self._run_fixed_model(Run(self._job, inputs))
        return {
            port.name: port.cast(integers[port.name] / 2.0 ** (port.frac_bits or 0))
            for port in self.outputs
        }

    def save_run(self, folder: StrPath | None = None) -> Path:
        """Write the last simulation's run folder, as `tilewright run --out` does."""
        if self._last_run is None:
            raise InputError("nothing has been simulated yet: call run_inference_harness first")
        path = Path(folder or self.folder / "run")
        path.parent.mkdir(parents=True, exist_ok=True)
        call(lib.tw_run_save, self._last_run.handle, path)
        return path

    def plot_run_statistics(self, show: bool = True) -> str:
        """Plot the last simulation's cycles into cycles.png in its run folder, and return that."""
        folder = self.save_run()
        plot_cycles(self.report, self.model_path.stem, folder / "cycles.png", show)
        return str(folder)

    def _has(self, engine: InferenceEngine) -> bool:
        return bool(lib.tw_job_has(self._job, engine.value))

    def _default_folder(self) -> Path:
        """The same job finds the same folder again, and other hardware gets another."""
        hardware = self.hw_config
        identity = encode(self.model_path.resolve()) + json.dumps(hardware.to_dict()).encode()
        digest = hashlib.sha256(identity).hexdigest()[:8]
        return Path("tilewright-runs", f"{self.model_path.stem}_{hardware.product}_{digest}")

    def _describe(self, form: int) -> str:
        if self._last_run is None:
            return call_for_text(lib.tw_job_report, self._job, form)
        return call_for_text(lib.tw_run_report, self._last_run.handle, form)

    def _save(self, artifact: int, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        call(lib.tw_job_save, self._job, artifact, path)

    def _evaluate(self, inputs: Inputs | None, engine: InferenceEngine) -> Run:
        self.prepare(engine)
        run = Run(self._job, inputs)
        if engine is not InferenceEngine.SIMULATOR:
            run.evaluate(engine.value)
            return run
        call(lib.tw_job_warn_unused, self._job)
        try:
            with watched(self.quiet_iss):
                if self.validate_iss:
                    call(lib.tw_run_check, run.handle)
                else:
                    run.evaluate(engine.value)
        except CheckError:
            self._last_run = run
            raise
        self._last_run = run
        return run

    def _run_fixed_model(self, run: Run) -> Integers:
        """On onnxruntime, which is an extra. The reference evaluation has the same bits."""
        if not find_spec("onnxruntime"):
            run.evaluate(lib.TW_STAGE_FIXED)
            return run.fixed_outputs(lib.TW_STAGE_FIXED)
        import onnxruntime

        if self._session is None:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "fixed.onnx")
                self._save(lib.TW_ARTIFACT_FIXED, path)
                providers = ["CPUExecutionProvider"]
                self._session = onnxruntime.InferenceSession(path, providers=providers)
        names = [port.name for port in self.outputs]
        zeros = {port.name: np.zeros(port.shape, np.int32) for port in self.states}
        return dict(zip(names, self._session.run(names, run.fixed_inputs() | zeros), strict=True))

    def _measure_error(self, run: Run) -> None:
        """Gives a simulation's report its error against the float and INT8 models."""
        for engine in filter(self._has, (InferenceEngine.FLOAT, InferenceEngine.QUANTIZED)):
            run.evaluate(engine.value)

    def _compare(self, run: Run) -> None:
        self._measure_error(run)
        # fixed.onnx holds the subgraphs that custom ops replaced, whose bits may differ.
        if not self._has(InferenceEngine.FIXED_POINT) or run.report().get("custom_ops"):
            return
        simulated = run.fixed_outputs(lib.TW_STAGE_COMPILED)
        for name, expected in self._run_fixed_model(run).items():
            if wrong := np.count_nonzero(expected != simulated[name]):
                raise CheckError(
                    f"output '{name}': {wrong} of {expected.size} elements differ between the "
                    "simulator and the fixed-point model"
                )


def _take_hardware(hw_config: HWConfig | None, settings: dict[str, Any]) -> HWConfig | None:
    """Removes the deprecated hardware keywords from `settings`."""
    fields = {name: settings.pop(name) for name in FIELDS if name in settings}
    if not fields:
        return hw_config
    if hw_config is not None:
        raise InputError(f"give {', '.join(fields)} inside hw_config, not beside it")
    arguments = ", ".join(f"{name}={value!r}" for name, value in fields.items())
    message = f"hardware keywords are deprecated: use hw_config=HWConfig({arguments})"
    warnings.warn(message, DeprecationWarning, stacklevel=3)
    return HWConfig(**fields)
