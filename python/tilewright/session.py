"""A stream of frames through a model with state."""

import json
import threading
from typing import TYPE_CHECKING, Any

from . import _samples
from ._native import call, call_for_text, create, ffi, lib, watched
from ._run import Outputs, new_sample, read_outputs
from .errors import InputError

if TYPE_CHECKING:
    from .job import InferenceEngine, Job


class Session:
    """What `Job.session` gives. Its states start at zero, and no other session shares them."""

    def __init__(self, job: "Job", engine: "InferenceEngine") -> None:
        job.prepare(engine)
        self._job, self._stage = job._job, engine.value
        self._inputs, self._outputs = job.inputs, job.outputs
        self._handle = create(
            "tw_session", lib.tw_session_new, self._job, self._stage, parent=self._job
        )
        self._frame: Any = None
        self._in_use = threading.Lock()

    def step(self, inputs: _samples.Inputs) -> Outputs:
        """The real outputs of the next frame, by name. States are in neither."""
        sample = new_sample(self._job, inputs, self._inputs)
        frame = ffi.new("const tw_run **")
        with self._in_use, watched(quiet=True):
            self._frame = None
            call(lib.tw_session_step, self._handle, sample, frame)
            self._frame = frame[0]
            return read_outputs(self._frame, self._outputs, self._stage)

    def reset(self) -> None:
        """Set every state to zero, for a new stream."""
        with self._in_use, watched(quiet=True):
            self._frame = None
            call(lib.tw_session_reset, self._handle)

    @property
    def report(self) -> dict[str, Any]:
        """report.json of the latest step."""
        with self._in_use:
            if self._frame is None:
                raise InputError("there is no frame to report on: call step first")
            text = call_for_text(lib.tw_run_report, self._frame, lib.TW_FORMAT_JSON)
        return dict(json.loads(text))
