"""The settings of a device. Each field is one key of the C library's hardware or device options."""

import difflib
import enum
import json
import numbers
import os
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from ._native import call, create, lib
from .errors import InputError

T = TypeVar("T")

PRODUCTS = {4: "4x4", 8: "QC-N", 16: "QC-P", 32: "QC-U"}
_BYTES_A_SECOND_IN_MBPS = 125_000


class MacCfg(enum.IntEnum):
    """The 8-bit products that a PE adds in a cycle."""

    M8 = 8
    M16 = 16
    M32 = 32


class WeightModeEnabled(enum.IntEnum):
    """Whether the MAC instruction takes 4-bit weights."""

    Disabled = 0
    Enabled = 1


def _as_type_of(default: Any, value: Any) -> Any:
    if isinstance(default, str):
        if not isinstance(value, str | os.PathLike):
            raise TypeError("expected text or a path")
        return os.fspath(value)
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"expected {type(default).__name__}")
    converted = type(default)(value)
    if converted != value:
        raise ValueError(f"expected {type(default).__name__}")
    return converted


class _Option(Generic[T]):
    """A field that the library checks as it is set."""

    kind, make, configure = "tw_device_options", "tw_device_options_new", "tw_device_options_set"

    def __init__(self, default: T, key: str = "") -> None:
        self.default, self.key = default, key

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name

    def __get__(self, config: Any, _owner: type) -> T:
        value: T = self if config is None else vars(config).get(self.name, self.default)  # type: ignore[assignment]
        return value

    def __set__(self, config: object, value: T | os.PathLike[str]) -> None:
        try:
            converted = _as_type_of(self.default, value)
            self.check(converted)
        except TypeError as error:
            raise TypeError(f"{self.name} = {value!r}: {error}") from None
        except (ValueError, ArithmeticError) as error:
            cause = str(error).removeprefix("--").removeprefix(f"{self.key}: ")
            raise InputError(f"{self.name} = {value!r}: {cause}") from None
        vars(config)[self.name] = converted

    def check(self, value: T) -> None:
        self.apply(create(self.kind, getattr(lib, self.make)), value)

    def apply(self, handle: Any, value: T) -> None:
        if self.key:
            call(getattr(lib, self.configure), handle, self.key, self.to_text(value))

    def to_text(self, value: Any) -> str:
        return str(int(value) if isinstance(value, int) else value)


class _File(_Option[str]):
    """A file to read, which need not exist until the device is made."""

    def check(self, value: str) -> None:
        pass


class _Optional(_Option[int]):
    """A number for which -1 is none."""

    def __set__(self, config: object, value: int | os.PathLike[str]) -> None:
        if isinstance(value, bool):
            raise TypeError(f"{self.name} = {value}: expected a number, or -1 for none")
        super().__set__(config, value)

    def apply(self, handle: Any, value: int) -> None:
        if value != -1:
            super().apply(handle, value)


class _Hardware(_Option[T]):
    """A field of the hardware, with its conversions to and from the library's units."""

    kind, make, configure = "tw_hardware", "tw_hardware_new", "tw_hardware_configure"

    def __init__(
        self,
        default: T,
        key: str,
        to_native: Callable[[Any], Any] = lambda value: value,
        from_native: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        super().__init__(default, key)
        self.to_native, self.from_native = to_native, from_native

    def to_text(self, value: Any) -> str:
        return super().to_text(self.to_native(value))


def memory_text(memory: Any) -> str:
    """A DRAM's name, file or figures, as the library takes them."""
    return json.dumps(dict(memory)) if isinstance(memory, Mapping) else str(memory or "none")


def _product(side: int) -> str:
    if side not in PRODUCTS:
        raise ValueError("the array's side is 4, 8, 16 or 32")
    return PRODUCTS[side]


def _bandwidth(mbps: float) -> str:
    if not mbps > 0:
        raise ValueError("a bandwidth is more than 0")
    return f"{mbps * _BYTES_A_SECOND_IN_MBPS!r}Bps"


def _mbps(default: float, key: str) -> _Hardware[float]:
    return _Hardware(float(default), key, _bandwidth, lambda rate: rate / _BYTES_A_SECOND_IN_MBPS)


def _percent(default: float, key: str) -> _Hardware[float]:
    return _Hardware(float(default), key, "{!r}%".format, lambda share: share * 100)


class DeviceConfiguration:
    """One core's hardware, and what its device records. docs/runtime.md explains each field.

    `num_cores` is the side of the array, `core_dim`. Any field may be given as a keyword.
    """

    core_dim = _Hardware(8, "product", _product, {v: k for k, v in PRODUCTS.items()}.get)
    border_width = _Hardware(2, "border-width")
    mac_cfg = _Hardware(MacCfg.M16, "macs-per-pe")
    four_bit_mode_en = _Hardware(WeightModeEnabled.Disabled, "four-bit-weights")
    ocm_size = _Hardware(16 << 20, "ocm-size")
    lrm_size = _Hardware(4096, "lrm-size")
    inst_mem_depth = _Hardware(65536, "code-size")
    cycle_time_ns = _Hardware(1.0, "clock-ghz", lambda ns: 1 / ns, lambda ghz: 1 / ghz)

    ddr_rd_bw_total = _mbps(192_000, "ext-read-bw")
    ddr_rd_avg_pct = _percent(80, "ext-read-efficiency")
    ddr_rd_max_pct = _percent(100, "ext-read-peak")
    ddr_rd_burst_limit = _Hardware(256, "ext-read-burst")
    ddr_avg_rd_latency = _Hardware(100, "ext-read-latency")
    ddr_wr_bw_total = _mbps(192_000, "ext-write-bw")
    ddr_wr_avg_pct = _percent(80, "ext-write-efficiency")
    ddr_wr_max_pct = _percent(100, "ext-write-peak")
    ddr_wr_burst_limit = _Hardware(256, "ext-write-burst")
    ddr_avg_wr_latency = _Hardware(100, "ext-write-latency")
    ddr_axi_width = _Hardware(512, "ext-bus-bits")

    ocm_rd_bw_total = _mbps(4_096_000, "ocm-read-bw")
    ocm_rd_avg_pct = _percent(90, "ocm-read-efficiency")
    ocm_rd_max_pct = _percent(100, "ocm-read-peak")
    ocm_rd_burst_limit = _Hardware(1024, "ocm-read-burst")
    ocm_avg_rd_latency = _Hardware(0, "ocm-read-latency")
    ocm_wr_bw_total = _mbps(4_096_000, "ocm-write-bw")
    ocm_wr_avg_pct = _percent(90, "ocm-write-efficiency")
    ocm_wr_max_pct = _percent(100, "ocm-write-peak")
    ocm_wr_burst_limit = _Hardware(1024, "ocm-write-burst")
    ocm_avg_wr_latency = _Hardware(0, "ocm-write-latency")

    ifu_rd_bw_total = _mbps(512_000, "fetch-bw")
    ifu_rd_avg_pct = _percent(85, "fetch-efficiency")
    ifu_rd_max_pct = _percent(100, "fetch-peak")
    ifu_rd_burst_limit = _Hardware(512, "fetch-burst")
    ifu_avg_rd_latency = _Hardware(50, "fetch-latency")
    ifu_cache_line_width_bytes = _Hardware(64, "fetch-line-size")
    ifu_cache_total_bytes = _Hardware(32768, "fetch-cache-size")

    inf_bw = _Hardware(False, "infinite-bw")
    enable_ecc_cycle_modeling = _Hardware(False, "ecc")
    # After the latencies, so that it replaces those that are at their default.
    memory = _Hardware("none", "memory", memory_text, memory_text)

    profile = _Option(False, "profile")
    print_profile_cycles = _Option(False, "print-cycles")
    random_init = _Option(False, "random-init")
    seed = _Option(42, "seed")
    mem_trace_enable = _Option(False)
    mem_trace_filename = _Option("trace.txt", "memory-trace")
    inst_exec_counts_filename = _Option("", "instruction-counts")
    event_stream_target = _Option("NONE", "event-stream")
    power_profile_target = _Option("NONE", "power-profile")
    power_profile_map_file = _File("", "power-table")
    power_profile_report_period = _Option(0, "power-period")
    cycle_count_heartbeat_target = _Option("NONE", "heartbeat")
    cycle_count_heartbeat_period = _Option(1000, "heartbeat-period")
    post_kernel_flow_timeout_cycles = _Option(10_000, "drain-timeout")
    check_races = _Option(False, "check-races")
    warn_races = _Option(True, "warn-races")
    cycle_limit = _Option(0, "cycle-limit")
    stack_size = _Option(0, "stack-size")
    gdb = _Optional(-1, "gdb")
    engine = _Option("sim", "engine")
    waves = _File("", "waves")
    rtl_stalls = _Optional(-1, "rtl-stalls")

    def __init__(self, num_cores: int = 8, **fields: Any) -> None:
        for name, value in {"core_dim": num_cores, **fields}.items():
            setattr(self, name, value)

    @classmethod
    def from_hardware(cls, hardware: Mapping[str, Any]) -> "DeviceConfiguration":
        """One core of the processor that a report's "hardware" describes."""
        l2_rate = 512 * hardware["clock_ghz"] * 1e9
        implied = {"ocm_read_bw": l2_rate, "ocm_write_bw": l2_rate}
        implied["fetch_bw"] = hardware["ext_read_bw"]
        hardware = {"memory": None, **hardware}  # which older reports lack
        config = cls()
        for name, field in _FIELDS.items():
            if isinstance(field, _Hardware):
                key = field.key.replace("-", "_")
                setattr(config, name, field.from_native(hardware[key] or implied.get(key, 0)))
        return config

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _FIELDS:
            close = difflib.get_close_matches(name, _FIELDS, 1)
            hint = f": did you mean {close[0]}?" if close else ""
            raise AttributeError(f"DeviceConfiguration has no field {name}{hint}")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceConfiguration) and self._changes() == other._changes()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._changes().items())
        return f"DeviceConfiguration({fields})"

    def _changes(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if v != _FIELDS[name].default}


_FIELDS = {k: v for k, v in vars(DeviceConfiguration).items() if isinstance(v, _Option)}


def merge(configs: list[DeviceConfiguration]) -> DeviceConfiguration:
    """The one configuration of a device whose cores have these."""
    merged = DeviceConfiguration()
    for name, field in _FIELDS.items():
        values = {getattr(config, name) for config in configs}
        if not isinstance(field, _Hardware) and len(values) > 1:
            values.discard(field.default)
        if len(values) > 1:
            raise InputError(f"a device's cores must agree on {name}, and have {sorted(values)}")
        setattr(merged, name, values.pop())
    return merged


def to_native(config: DeviceConfiguration, cores: int, clusters: int) -> tuple[Any, Any]:
    """A tw_hardware and a tw_device_options."""
    hardware = create("tw_hardware", lib.tw_hardware_new)
    options = create("tw_device_options", lib.tw_device_options_new)
    for name, field in _FIELDS.items():
        if name != "mem_trace_filename" or config.mem_trace_enable:
            field.apply(
                hardware if isinstance(field, _Hardware) else options, getattr(config, name)
            )
    call(lib.tw_hardware_configure, hardware, "cores", str(cores))
    call(lib.tw_hardware_configure, hardware, "clusters", str(clusters))
    return hardware, options
