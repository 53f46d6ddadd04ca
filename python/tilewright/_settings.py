"""Keyword arguments as the library's options, which are the command's flags."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._native import OBSERVER, StrPath, call, create, decode, lib

# None leaves the default. A dict has a shape, value or output for each input that it names.
Setting = StrPath | float | Sequence[StrPath | float] | Mapping[str, str | Sequence[int]] | None


@dataclass(frozen=True)
class Option:
    """A further keyword of `Job` and of the quantizing calls. `default` is as it would be typed."""

    help: str
    default: str | None
    repeats: bool


def options() -> dict[str, Option]:
    """The library's table of a job's options, by keyword."""
    table = {}
    for row in itertools.takewhile(bool, map(lib.tw_job_option, itertools.count())):
        default = lib.tw_option_default(row)
        table[decode(lib.tw_option_name(row)).replace("-", "_")] = Option(
            decode(lib.tw_option_help(row)),
            decode(default) if default else None,
            bool(lib.tw_option_repeats(row)),
        )
    return table


_REPEATING = {keyword for keyword, option in options().items() if option.repeats}


def as_typed(keyword: str, value: Any) -> list[str]:
    """The value of the flag, for each time that it would be typed."""
    if value is None:
        return []
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, Mapping):
        return [f"{name}={as_typed(keyword, shape)[0]}" for name, shape in value.items()]
    if not np.iterable(value):
        return [str(value)]
    items = [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in value]
    is_one_shape = bool(items) and all(item.isdigit() for item in items)
    return items if keyword in _REPEATING and not is_one_shape else [",".join(items)]


def new_job(settings: Mapping[str, Setting]) -> Any:
    job = create("tw_job", lib.tw_job_new, OBSERVER)
    for keyword, value in settings.items():
        for text in as_typed(keyword, value):
            call(lib.tw_job_set, job, keyword.replace("_", "-"), text)
    return job


def open_job(model: StrPath, settings: Mapping[str, Setting]) -> Any:
    job = new_job(settings)
    call(lib.tw_job_load, job, model)
    return job
