"""The Dask client of `tilewright sweep --scheduler`, and what its workers run.

Standard input has three NUL-terminated fields a point: its number, its model's path and its
hardware. Each finished point becomes a line of standard output.
"""

import asyncio
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CONNECT_SECONDS = 10
POLL_SECONDS = 1


def measure(point: str, model: bytes, hardware: str) -> str:
    """Run one point on a worker, which shares no files with the client."""
    from ._paths import COMMAND, offer_zig

    offer_zig()
    with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
        path = Path(folder) / "fixed.onnx"
        path.write_bytes(model)
        words = [COMMAND, "measure", "--point", point, "--hardware", hardware, path]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        message = done.stderr.strip().removeprefix("tilewright: error: ")
        raise RuntimeError(message or f"exit status {done.returncode}")
    return done.stdout


def attempt(point: str, model: bytes, hardware: str) -> tuple[str, str, str]:
    """The worker's address, and the point's line or else what went wrong there.

    As a part of __main__ this travels whole, so it also runs where the package is missing.
    """
    from distributed import get_worker

    address = get_worker().address
    try:
        from tilewright import cluster

        return address, cluster.measure(point, model, hardware), ""
    except ModuleNotFoundError as problem:
        return address, "", f"its Python lacks the package {problem.name}"
    except Exception as problem:
        return address, "", " ".join(str(problem).split()) or repr(problem)


def complain(kind: str, message: str) -> None:
    print(f"tilewright: {kind}: {message}", file=sys.stderr)


@dataclass
class Task:
    point: str
    path: str
    hardware: str
    failed_on: set[str] = field(default_factory=set)
    offered_to: set[str] = field(default_factory=set)  # empty for any worker


class Dispatcher:
    """Keeps each point with the cluster until it is measured, or has failed on every worker."""

    def __init__(self, client: Any, tasks: list[Task]) -> None:
        self.client = client
        self.suspects: set[str] = set()
        # Scattered data dies with its worker. A task's result can be made again by the scheduler.
        paths = {task.path for task in tasks}
        self.models = {path: client.submit(bytes, Path(path).read_bytes()) for path in paths}
        self.running: dict[Any, Task] = {}
        for task in tasks:
            self.submit(task)

    def submit(self, task: Task) -> None:
        arguments = task.point, self.models[task.path], task.hardware
        workers = sorted(task.offered_to) or None
        self.running[self.client.submit(attempt, *arguments, workers=workers, pure=False)] = task

    def retry(self, task: Task, workers: set[str]) -> None:
        untried = workers - task.failed_on
        task.offered_to = untried - self.suspects or untried
        if task.offered_to:
            self.submit(task)

    def workers(self) -> set[str]:
        try:
            return set(self.client.nthreads())
        except Exception:  # Dask has many for a client that is closing or reconnecting
            raise ConnectionError("the scheduler was lost") from None

    def collect(self, future: Any) -> None:
        task = self.running.pop(future)
        if future.cancelled():
            raise ConnectionError("the scheduler was lost, or dropped the points")
        try:
            worker, line, problem = future.result()
        except Exception as trouble:
            self.workers()
            complain("warning", f"point {task.point} failed: {' '.join(str(trouble).split())}")
            return
        print(line, end="", flush=True)
        if problem:
            if worker not in self.suspects:
                complain("warning", f"worker {worker} failed (any other will retry): {problem}")
            self.suspects.add(worker)
            task.failed_on.add(worker)
            self.retry(task, self.workers())

    def run(self) -> None:
        from distributed import wait

        while self.running:
            with suppress(asyncio.TimeoutError, CancelledError):
                wait(list(self.running), POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in self.running if future.done()]:
                self.collect(future)
            workers = self.workers() if self.running else set()
            for future, task in list(self.running.items()):
                if task.offered_to and not task.offered_to & workers:
                    del self.running[future]
                    self.retry(task, workers)


def serve(address: str, tasks: list[Task]) -> None:
    from distributed import Client

    # Dask would log each failure again, with its traceback.
    logging.disable()
    warnings.filterwarnings("ignore", "Sending large graph")
    client = Client(address, timeout=CONNECT_SECONDS)
    try:
        if not client.nthreads():
            complain("warning", f"{address} has no workers yet: waiting for one")
        Dispatcher(client, tasks).run()
    finally:
        with suppress(Exception):
            client.close(timeout=POLL_SECONDS)


def main() -> int:
    fields = os.fsdecode(sys.stdin.buffer.read()).split("\0")[:-1]
    tasks = [Task(fields[i], fields[i + 1], fields[i + 2]) for i in range(0, len(fields), 3)]
    try:
        serve(sys.argv[1], tasks)
    except ImportError as problem:
        complain("error", f"--scheduler needs Dask: pip install 'tilewright[dask]' ({problem})")
    except (BrokenPipeError, KeyboardInterrupt):
        pass  # the sweep has ended, and says why
    except Exception as problem:
        complain("error", f"--scheduler {sys.argv[1]}: {' '.join(str(problem).split())}")
    else:
        return 0
    return 2


if __name__ == "__main__":
    sys.exit(main())
