"""Which hardware, and where the time went: `tilewright sweep` and `tilewright report`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from typing import Any

from ._paths import COMMAND, offer_zig
from ._settings import as_typed
from .errors import Error, InputError

StrPath = str | os.PathLike[str]


def _flag(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return [flag] if value else []
    if name == "vary" and isinstance(value, list | tuple):
        return [f"{flag}={text}" for text in value]
    return [f"{flag}={text}" for text in as_typed(name, value)]


def _command(name: str, operands: Iterable[StrPath], **flags: object) -> str:
    """Run the command and give its output. Its messages go to sys.stderr, or into an exception."""
    offer_zig()
    words = [word for key, value in flags.items() for word in _flag(key, value)]
    done = subprocess.run(
        [COMMAND, name, *words, "--", *operands],
        stdout=subprocess.PIPE,
        # The command draws its progress only on a terminal of its own.
        stderr=None if sys.stderr.isatty() else subprocess.PIPE,
        env={"TILEWRIGHT_PYTHON": sys.executable, **os.environ},
        encoding="utf-8",
    )
    if done.returncode:
        message = (done.stderr or f"tilewright {name} failed, as it says above").strip()
        raise (InputError if done.returncode == 2 else Error)(message)
    sys.stderr.write(done.stderr or "")
    return done.stdout


def sweep(models: StrPath | Iterable[StrPath], out: StrPath, **flags: object) -> dict[str, Any]:
    """Compile and simulate models on every combination of some settings, and give sweep.json.

    Keywords are the flags of `tilewright sweep`, and hardware ones take lists:
    `sweep("net.onnx", "study", product=["QC-N", "QC-P"], ocm_size=["2MB", "4MB"], min_fps=30)`.
    `rates` is a list too, and `vary` a dict of lists: `vary={"ecc": [False, True]}`.
    """
    paths = [models] if isinstance(models, str | os.PathLike) else models
    result: dict[str, Any] = json.loads(_command("sweep", paths, out=out, json=True, **flags))
    return result


def write_report(run: StrPath, out: StrPath, other: StrPath | None = None) -> None:
    """Write the HTML page of a run folder or, with `other`, of two and their differences."""
    _command("report", [run] if other is None else [run, other], out=out)
