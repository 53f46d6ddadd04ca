"""What the stages of a job make of one sample."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _samples
from ._native import call, call_for_text, create, ffi, lib

Outputs = dict[str, NDArray[Any]]
Integers = dict[str, NDArray[np.int32]]


def new_sample(job: Any, inputs: _samples.Inputs | None, ports: list[_samples.Port]) -> Any:
    sample = create("tw_sample", lib.tw_sample_new, job, parent=job)
    if inputs is None:
        call(lib.tw_sample_noise, sample)
    else:
        _samples.fill(sample, _samples.by_name(inputs, ports))
    return sample


def _read(
    run: Any, ports: list[_samples.Port], dtype: type, ctype: str, reader: Any, *arguments: int
) -> _samples.Arrays:
    arrays: _samples.Arrays = {port.name: np.empty(port.shape, dtype) for port in ports}
    for index, port in enumerate(ports):
        call(reader, run, *arguments, index, ffi.from_buffer(ctype, arrays[port.name]))
    return arrays


def read_outputs(run: Any, ports: list[_samples.Port], stage: int) -> Outputs:
    wide = _read(run, ports, np.float64, "double[]", lib.tw_run_output, stage)
    return {port.name: port.cast(wide[port.name]) for port in ports}


class Run:
    """Without `inputs`, the sample is seeded noise."""

    def __init__(self, job: Any, inputs: _samples.Inputs | None) -> None:
        self._inputs = _samples.read_ports(job, lib.tw_job_input)
        self._outputs = _samples.read_ports(job, lib.tw_job_output)
        sample = new_sample(job, inputs, self._inputs)
        self.handle = create("tw_run", lib.tw_run_new, job, sample, parent=job)

    def evaluate(self, stage: int) -> None:
        call(lib.tw_run_evaluate, self.handle, stage)

    def outputs(self, stage: int) -> Outputs:
        return read_outputs(self.handle, self._outputs, stage)

    def fixed_outputs(self, stage: int) -> Integers:
        return _read(
            self.handle, self._outputs, np.int32, "int32_t[]", lib.tw_run_fixed_output, stage
        )

    def fixed_inputs(self) -> Integers:
        return _read(self.handle, self._inputs, np.int32, "int32_t[]", lib.tw_run_fixed_input)

    def report(self) -> dict[str, Any]:
        return dict(json.loads(call_for_text(lib.tw_run_report, self.handle, lib.TW_FORMAT_JSON)))
