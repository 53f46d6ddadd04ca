"""A network with the user's own C stages around it, as one program on one device."""

from collections.abc import Sequence
from typing import Any

import numpy.typing as npt

from ._native import StrPath
from .configuration import DeviceConfiguration
from .device import DeviceManager
from .errors import InputError
from .hw_config import HWConfig
from .job import Job
from .kernel import get_kernel


class Pipeline:
    """`before` and `after` name C functions in `sources`. Further keywords are those of `Job`."""

    def __init__(
        self,
        model: StrPath,
        sources: StrPath | Sequence[StrPath],
        before: str | None = None,
        after: str | None = None,
        hw_config: HWConfig | None = None,
        **settings: Any,
    ) -> None:
        if before is None and after is None:
            raise InputError("name a function to run before the network, or after it, or both")
        gdb_port = settings.pop("gdb", None)
        self.job = Job(
            model, hw_config, attn_stub_src_path=sources, before=before, after=after, **settings
        )
        self.job.compile(quiet=True)
        self._stages = [name for name in (before, after) if name]
        self._given = 1 if before else len(self.job.inputs)
        self._taken = 1 if after else len(self.job.outputs)

        kernel = get_kernel(self.job.kernel_path)
        hardware = kernel.metadata["hardware"]
        config = DeviceConfiguration.from_hardware(hardware)
        if gdb_port is not None:
            config.gdb = gdb_port
        self.device = DeviceManager().get_multicore_device([config] * hardware["cores"])
        self.device.load_kernel(kernel)
        if "warm_up" in kernel.entry_points:
            self.device.run_kernel("warm_up")

    def run(self, *arrays: npt.NDArray[Any]) -> None:
        """Copy the arrays to the device, run, and copy those that hold results back into place.

        They are the first stage's source, or else the network's fixed-point inputs; and then the
        last stage's results, or else the network's fixed-point outputs.
        """
        if len(arrays) != self._given + self._taken:
            raise InputError(
                f"the pipeline takes {self._given} arrays to read and {self._taken} to fill, "
                f"not {len(arrays)} in all"
            )
        buffers = []
        try:
            for array in arrays:
                buffers.append(self.device.allocate_and_copy_ndarray(array))
            self.device.run_kernel("pipeline", buffers)
            for array, buffer in list(zip(arrays, buffers, strict=True))[self._given :]:
                array[...] = self.device.copy_ndarray_from_device(buffer, array.shape, array.dtype)
        finally:
            for buffer in buffers:
                self.device.free(buffer)

    @property
    def cycles(self) -> dict[str, int]:
        """Of the last run: each stage's under its function's name, and the rest as "network"."""
        regions = self.device.get_profile(0)[0]["regions"]
        totals = {region["name"]: region["cycles"]["total"] for region in regions}
        stages = {name: totals.get(name, 0) for name in self._stages}
        return {**stages, "network": self.device.cycles - sum(stages.values())}
