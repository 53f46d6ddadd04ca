"""Arrays and data sets, in the forms that users hold them, as the library's samples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import call, decode, ffi, lib
from .errors import InputError

# By input name, in the model's order, or the one array of a model with one input.
Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | ArrayLike
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Port:
    """An input or output. The integer n stands for n / 2**frac_bits, once the job is fixed."""

    name: str
    shape: tuple[int, ...]
    frac_bits: int | None
    is_integer: bool = False

    def cast(self, values: ArrayLike) -> NDArray[Any]:
        """As the package gives such a tensor: int64 or float32, in its shape."""
        return np.resize(
            np.asarray(values, np.int64 if self.is_integer else np.float32), self.shape
        )


def read_ports(job: Any, getter: Any) -> list[Port]:
    ports: list[Port] = []
    is_fixed = lib.tw_job_has(job, lib.TW_STAGE_FIXED) or lib.tw_job_has(job, lib.TW_STAGE_COMPILED)
    while io := getter(job, len(ports)):
        shape = tuple(lib.tw_io_dims(io)[i] for i in range(lib.tw_io_rank(io)))
        frac_bits = lib.tw_io_frac_bits(io) if is_fixed else None
        ports.append(Port(decode(lib.tw_io_name(io)), shape, frac_bits, lib.tw_io_is_integer(io)))
    return ports


def _as_array(value: Any, name: str) -> NDArray[Any]:
    if hasattr(value, "detach"):  # a PyTorch tensor
        value = value.detach().cpu()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"input '{name}' needs an array of numbers, not of {array.dtype}")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def by_name(inputs: Any, ports: Sequence[Port], labelled: bool = False) -> Arrays:
    """An array for each input. A `labelled` item may hold more, as data sets' items do."""
    names = [port.name for port in ports]
    if not isinstance(inputs, Mapping):
        is_list = isinstance(inputs, list | tuple) and len(inputs) and hasattr(inputs[0], "shape")
        values = inputs if is_list or (isinstance(inputs, list | tuple) and names[1:]) else [inputs]
        if len(values) < len(names) or (len(values) > len(names) and not labelled):
            raise InputError(f"got {len(values)} arrays, but the model's inputs are {names}")
        inputs = dict(zip(names, values, strict=False))
    if set(names) - set(inputs) or (set(inputs) - set(names) and not labelled):
        raise InputError(f"got inputs {list(inputs)}, but the model's are {names}")
    return {name: _as_array(inputs[name], name) for name in names}


def fill(sample: Any, arrays: Arrays) -> None:
    for name, array in arrays.items():
        data = ffi.cast("void *", array.ctypes.data)
        call(lib.tw_sample_set, sample, name, array.dtype.name, array.ndim, array.shape, data)


def _unbatch(arrays: Arrays, ports: Sequence[Port]) -> Iterator[Arrays]:
    """A loader's batch gives a sample for each row, unless it is the model's own batch."""
    first, shape = arrays[ports[0].name], ports[0].shape
    rows = len(first) if first.ndim else 0
    is_batch = first.shape != shape and first.shape[1:] in (shape, shape[1:])
    if is_batch and rows and all(array.shape[:1] == (rows,) for array in arrays.values()):
        for row in range(rows):
            yield {name: array[row, ...] for name, array in arrays.items()}
    else:
        yield arrays


def stream(dataset: Any, ports: Sequence[Port]) -> Iterator[Arrays]:
    """The samples of an iterable, or of anything with a length and items."""
    if isinstance(dataset, str | Mapping):
        raise InputError(f"expected an iterable of samples, not a {type(dataset).__name__}")
    if not ports:
        raise InputError("the model has no inputs, so it takes no samples")
    items = dataset if isinstance(dataset, Iterable) else (dataset[i] for i in range(len(dataset)))
    for item in items:
        yield from _unbatch(by_name(item, ports, labelled=True), ports)
