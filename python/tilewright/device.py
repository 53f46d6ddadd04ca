"""Devices: the host's side of the processor. docs/runtime.md is the manual."""

import codecs
import enum
import json
import math
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from ._native import OBSERVER, call, call_for_text, callback, create, ffi, lib
from .buffers import (
    WORD_LIMIT,
    Argument,
    Buffer,
    DeviceBufferOffsetRef,
    DeviceBufferRef,
    KernelArgument,
    integer,
)
from .configuration import PRODUCTS, DeviceConfiguration, merge, to_native
from .errors import InputError
from .kernel import Kernel

ALL_CORES = 0xFFFFFFFF


class ReservedKernelParams(enum.IntEnum):
    """The parameter registers that have names. Registers 2 to 7 go by their numbers."""

    ElsDependencyQueue = 0
    KernelInterruptStatus = 1


def _core(core_id: int) -> int:
    if core_id == ALL_CORES:
        return int(lib.TW_EVERY_CORE)
    return integer("core_id", core_id, high=(1 << 31) - 1)


def _register(parameter: int) -> int:
    return integer("a parameter register", parameter, high=7)


def _stored(dtype: npt.DTypeLike) -> np.dtype[Any]:
    """The type as the device holds it."""
    given = np.dtype(dtype)
    if given.kind not in "biuf":
        raise TypeError(f"device memory holds numbers, not {given}")
    return given.newbyteorder("<")


def _dims(shape: Iterable[int] | int) -> list[int]:
    sizes = shape if isinstance(shape, Iterable) else [shape]
    return [integer("a dimension", size) for size in sizes]


def _make_printer() -> Any:
    """Writes to whatever sys.stdout and sys.stderr then are, as in a notebook."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(_context: Any, stream: int, text: Any, size: int) -> None:
        target = sys.stdout if stream == lib.TW_STDOUT else sys.stderr
        print(decoder.decode(ffi.unpack(text, size)), end="", file=target, flush=True)

    return callback("tw_output_handler", write)


class Device:
    """A simulated processor, from a `DeviceManager`. Threads that share one take turns."""

    def __init__(self, config: DeviceConfiguration, cores: int = 1, clusters: int = 1) -> None:
        if not isinstance(config, DeviceConfiguration):
            raise TypeError(f"expected a DeviceConfiguration, not {type(config).__name__}")
        self._handle = create("tw_device", lib.tw_device_new, *to_native(config, cores, clusters))
        self._description = f"Simulator: {PRODUCTS[config.core_dim]}, {cores} core"
        self._description += "s" * (cores > 1) + f" x {clusters} clusters" * (clusters > 1)
        self._lock = threading.RLock()
        self._identity = object()
        self._handlers: dict[int, Callable[[int], object] | None] = {}
        self._printer = _make_printer()
        lib.tw_device_on_output(self._handle, self._printer, ffi.NULL)

        handlers = self._handlers

        def on_interrupt(_context: Any, core: int) -> None:
            if handler := handlers.get(core):
                handler(core)

        self._on_interrupt = callback("tw_interrupt_handler", on_interrupt)
        self._call(lib.tw_device_on_interrupt, lib.TW_EVERY_CORE, self._on_interrupt, ffi.NULL)

    def _call(self, function: Callable[..., int], *arguments: Any) -> None:
        with self._lock:
            call(function, self._handle, *arguments)

    def _place(self, buffer: Buffer) -> tuple[int, int]:
        if not isinstance(buffer, Buffer):
            raise TypeError(f"expected a device buffer, not {type(buffer).__name__}")
        if buffer._owner not in (None, self._identity):
            raise InputError(f"buffer {buffer.buffer_id} belongs to another device")
        offset = buffer.offset if isinstance(buffer, DeviceBufferOffsetRef) else 0
        return integer("buffer_id", buffer.buffer_id), integer("an offset", offset)

    def get_device_type_string(self) -> str:
        return self._description

    def __repr__(self) -> str:
        return f"<{self._description}>"

    @property
    def core_count(self) -> int:
        return int(lib.tw_device_core_count(self._handle))

    @property
    def gdb_port(self) -> int | None:
        """Where each run waits for gdb, on 127.0.0.1, if the configuration has `gdb`."""
        port = int(lib.tw_device_gdb_port(self._handle))
        return port if port >= 0 else None

    def allocate(self, shape: Iterable[int] | int, dtype: npt.DTypeLike) -> DeviceBufferRef:
        """A buffer of zeros, or of noise with `random_init`."""
        size = math.prod(_dims(shape)) * _stored(dtype).itemsize
        buffer = ffi.new("tw_buffer *")
        self._call(lib.tw_device_allocate, min(size, sys.maxsize), buffer)
        return DeviceBufferRef(buffer.id, self._identity)

    def allocate_and_copy_ndarray(self, array: npt.NDArray[Any]) -> DeviceBufferRef:
        array = np.asarray(array)
        buffer = self.allocate(array.shape, array.dtype)
        self.copy_ndarray_to_device(array, buffer)
        return buffer

    def free(self, buffer: Buffer) -> None:
        self._call(lib.tw_device_release, self._place(buffer))

    def copy_ndarray_to_device(self, array: npt.NDArray[Any], buffer: Buffer) -> None:
        """Copy the elements in row-major order, whatever the array's own layout."""
        data = np.ascontiguousarray(array, _stored(np.asarray(array).dtype))
        self._call(lib.tw_device_write, self._place(buffer), ffi.from_buffer(data), data.nbytes)

    def copy_ndarray_from_device(
        self, buffer: Buffer, shape: Iterable[int] | int, dtype: npt.DTypeLike
    ) -> npt.NDArray[Any]:
        place, data = self._place(buffer), np.empty(_dims(shape), _stored(dtype))
        self._call(lib.tw_device_read, place, ffi.from_buffer(data), data.nbytes)
        return data.astype(dtype, copy=False)

    def load_kernel(self, kernel: Kernel, offset: int = 0) -> None:
        """Load every core, `offset` bytes into instruction memory, in place of the last kernel."""
        if not isinstance(kernel, Kernel):
            raise TypeError(f"expected a Kernel from get_kernel, not {type(kernel).__name__}")
        self._call(lib.tw_device_load, kernel._handle, integer("offset", offset))

    def run_kernel(
        self, entrypoint: str, arguments: Iterable[Argument] | int = (), core_id: int = ALL_CORES
    ) -> None:
        """Call a function on all cores, or on one, until each has returned or is paused.

        A kernel without arguments may take the core second: `run_kernel("name", 1)`.
        """
        if isinstance(arguments, SupportsIndex) and not isinstance(arguments, Iterable):
            if core_id != ALL_CORES:
                raise TypeError("a kernel's arguments come as a list")
            core_id = int(arguments)
            arguments = ()
        if not isinstance(arguments, Iterable):
            raise TypeError("a kernel's arguments come as a list")
        words = [
            {"number": value % WORD_LIMIT}
            if isinstance(value := KernelArgument(argument).value, int)
            else {"is_buffer": True, "buffer": self._place(value)}
            for argument in arguments
        ]
        array = ffi.new("tw_argument[]", words)
        self._call(lib.tw_device_run, entrypoint, array, len(words), _core(core_id), OBSERVER)

    def resume_kernel(self) -> None:
        """Let paused cores go on. In an interrupt handler, they do so after it has returned."""
        self._call(lib.tw_device_resume, OBSERVER)

    def stop_kernel(self) -> None:
        """Abandon the work of paused cores."""
        with self._lock:
            lib.tw_device_stop(self._handle)

    def is_paused(self, core_id: int = ALL_CORES) -> bool:
        """Whether that core, or any, waits for `resume_kernel`."""
        with self._lock:
            return bool(lib.tw_device_is_paused(self._handle, _core(core_id)))

    def set_interrupt_handler(
        self, handler: Callable[[int], object] | None, core_id: int = ALL_CORES
    ) -> None:
        """Have `handler` called with the core's id at each interrupt. None removes it."""
        if handler is not None and not callable(handler):
            raise TypeError(f"the handler must be callable, not {type(handler).__name__}")
        if core_id == ALL_CORES:
            self._handlers.update(dict.fromkeys(range(self.core_count), handler))
        else:
            self._handlers[integer("core_id", core_id, high=self.core_count - 1)] = handler

    def write_kernel_parameter_register(
        self, parameter: ReservedKernelParams | int, value: int, core_id: int = ALL_CORES
    ) -> None:
        word = integer("a register's value", value, low=-(1 << 31)) % WORD_LIMIT
        self._call(lib.tw_device_write_parameter, _core(core_id), _register(parameter), word)

    def read_kernel_parameter_register(
        self, parameter: ReservedKernelParams | int, core_id: int = ALL_CORES
    ) -> int:
        """One core's value, or the bitwise OR of every core's."""
        word = ffi.new("uint32_t *")
        self._call(lib.tw_device_read_parameter, _core(core_id), _register(parameter), word)
        return int(word[0])

    @property
    def cycles(self) -> int:
        """Of the latest run: those of its slowest core."""
        with self._lock:
            return int(lib.tw_device_cycles(self._handle))

    def _profile(self, core_id: int, form: int) -> str:
        with self._lock:
            return call_for_text(lib.tw_device_profile, self._handle, _core(core_id), form)

    def print_profile(self, core_id: int = ALL_CORES) -> None:
        """Print where the cycles of each core's latest run went."""
        print(self._profile(core_id, lib.TW_FORMAT_TEXT), end="")

    def get_profile(self, core_id: int = ALL_CORES) -> list[dict[str, Any]]:
        """The same as data, with no row left out: a dict for each core that has run."""
        return list(json.loads(self._profile(core_id, lib.TW_FORMAT_JSON))["cores"])


class DeviceManager:
    """Makes devices. A device lasts for as long as something refers to it."""

    def get_device(self, config: DeviceConfiguration) -> Device:
        return Device(config)

    def get_multicore_device(self, configs: Sequence[DeviceConfiguration]) -> Device:
        """One cluster, with a core for each configuration. They must agree on the hardware."""
        configs = list(configs)
        cores = integer("the number of configurations", len(configs), 1, 8)
        return Device(merge(configs), cores)

    def get_multicluster_device(
        self, cluster_size: int, num_clusters: int, config: DeviceConfiguration
    ) -> Device:
        """Each cluster has an L2 of its own. All share external memory and its bandwidth."""
        cores = integer("cluster_size", cluster_size, 1, 8)
        return Device(config, cores, integer("num_clusters", num_clusters, 1, 4))
