"""Many samples through one job, with the rest of the network on the host."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from numpy.typing import NDArray

from . import _samples
from ._native import progress_bar, watched
from ._run import Run
from .errors import InputError
from .job import InferenceEngine, Job


class Session(Protocol):
    """Such as onnxruntime's InferenceSession."""

    def get_inputs(self) -> Sequence[Any]: ...
    def run(self, output_names: None, input_feed: dict[str, Any], /) -> Sequence[Any]: ...


def batch_inference(
    engine: InferenceEngine,
    job: Job,
    images: Iterable[_samples.Inputs],
    head_session: Session | None = None,
    threads: int = 1,
) -> list[list[NDArray[Any]]]:
    """For each sample, in order, the list of the job's outputs, or else of `head_session`'s.

    The head is fed by name, from the job's outputs and inputs. Samples run on `threads` threads.
    After a simulation, the job's report is the last sample's, with its error.
    """
    if threads < 1:
        raise InputError(f"threads is {threads}, and must be at least 1")
    if job.states:
        raise InputError("the job has state, so its samples are frames: step through job.session()")
    wanted = [port.name for port in head_session.get_inputs()] if head_session else []
    inputs = job.inputs
    known = [port.name for port in job.outputs + inputs]
    if missing := [name for name in wanted if name not in known]:
        raise InputError(f"the head needs {missing}, but the job has only {known}")
    samples = list(_samples.stream(images, inputs))
    job.prepare(engine)
    stop = threading.Event()

    last_runs: list[Run] = []

    def infer(index: int, sample: _samples.Arrays) -> list[NDArray[Any]]:
        with watched(quiet=True, stop=stop):
            run = job._evaluate(sample, engine)
            if engine is InferenceEngine.SIMULATOR and index == len(samples) - 1:
                job._measure_error(run)
                last_runs.append(run)
        outputs = run.outputs(engine.value)
        if head_session is None:
            return list(outputs.values())
        tensors = {port.name: port.cast(sample[port.name]) for port in inputs} | outputs
        return list(head_session.run(None, {name: tensors[name] for name in wanted}))

    results = []
    pool = ThreadPoolExecutor(threads)
    try:
        with progress_bar(engine.name.lower(), len(samples)) as bar:
            for result in pool.map(infer, range(len(samples)), samples):
                results.append(result)
                bar.update()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    if last_runs:
        job._last_run = last_runs[0]
    return results
