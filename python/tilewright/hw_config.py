"""The processor that a job compiles for and simulates."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._native import StrPath, call, call_for_text, create, lib
from .configuration import DeviceConfiguration, memory_text
from .errors import InputError

# The library's name for each field.
FIELDS = {
    "product": "product",
    "ocm_size": "ocm_size",
    "lrm_size": "lrm_size",
    "macs_per_pe": "macs_per_pe",
    "clock_freq_ghz": "clock_ghz",
    "ext_rd_bw": "ext_read_bw",
    "ext_wr_bw": "ext_write_bw",
    "num_cores": "cores",
    "num_clusters": "clusters",
    "memory": "memory",
}


@dataclass(slots=True)
class HWConfig:
    """Sizes are binary and bandwidths decimal, as text or as bytes and bytes a second.

    `settings` takes the other members of a report's "hardware", as in {"ocm_bw": "400GBps"}.
    `memory` is a DRAM: a name such as "lpddr4-3200x32", a JSON file, or what that would hold.
    """

    product: str = "QC-U"
    ocm_size: str | int = "16MB"
    lrm_size: str | int = "4kB"
    macs_per_pe: int = 16
    clock_freq_ghz: float = 1.7
    ext_rd_bw: str | float = "128GBps"
    ext_wr_bw: str | float = "128GBps"
    num_cores: int = 1
    num_clusters: int = 1
    settings: dict[str, str | float] = field(default_factory=dict)
    memory: StrPath | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self.to_dict()

    @classmethod
    def from_dict(cls, hardware: Mapping[str, Any]) -> "HWConfig":
        """From a report's "hardware", or a part of it."""
        usual = cls().to_dict()
        changed = {key: value for key, value in hardware.items() if value != usual.get(key)}
        named = {name: changed.pop(key) for name, key in FIELDS.items() if key in changed}
        return cls(**named, settings=changed)

    def to_dict(self) -> dict[str, Any]:
        """Every setting, as in a report's "hardware"."""
        return dict(json.loads(call_for_text(lib.tw_hardware_describe, self._handle())))

    def to_device_configuration(self) -> DeviceConfiguration:
        """One such core, for the host API."""
        return DeviceConfiguration.from_hardware(self.to_dict())

    def _handle(self) -> Any:
        hardware = create("tw_hardware", lib.tw_hardware_new)
        named = {name: getattr(self, name) for name in FIELDS}
        named["memory"] = memory_text(self.memory)
        for name, value in [*named.items(), *self.settings.items()]:
            key = FIELDS.get(name, name)
            try:
                call(lib.tw_hardware_configure, hardware, key, str(value))
            except InputError as error:
                flag = "--" + key.replace("_", "-")
                raise InputError(str(error).replace(flag, name, 1)) from None
        return hardware
