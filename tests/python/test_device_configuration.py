"""Each field of DeviceConfiguration does what it says."""

import copy
import json
import pickle
from collections import Counter

import numpy as np
import pytest
from devices import device_with, run

import tilewright as tw
from tilewright.host_python_bindings import MacCfg, WeightModeEnabled

BYTES = 1 << 16  # what the test kernels move
L2_BASE, LRM_BASE = np.uint32(0xC0000000), np.uint32(0xE0000000)


def after(entry, *arguments, **fields):
    device = device_with(**fields)
    buffers = [device.allocate([BYTES], np.int8)] if "ddr" in entry or entry == "race" else []
    device.run_kernel(entry, [*buffers, *arguments])
    return device


def cycles(entry, *arguments, **fields):
    return after(entry, *arguments, **fields).cycles


def rows(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


def test_defaults():
    config = tw.DeviceConfiguration()
    assert (config.core_dim, config.cycle_time_ns, config.ddr_rd_bw_total) == (8, 1.0, 192000)
    assert config.mac_cfg is MacCfg.M16 and config.four_bit_mode_en is WeightModeEnabled.Disabled
    assert tw.DeviceConfiguration(num_cores=16).core_dim == 16


def test_configurations_are_values():
    config = tw.DeviceConfiguration(profile=True)
    config.cycle_count_heartbeat_period = 2000.0
    twin = copy.copy(config)
    assert twin == config == pickle.loads(pickle.dumps(config))
    twin.seed = 1
    assert config.seed == 42
    assert repr(config) == "DeviceConfiguration(profile=True, cycle_count_heartbeat_period=2000)"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("core_dim", 12),
        ("border_width", 3),
        ("mac_cfg", 12),
        ("four_bit_mode_en", 2),
        ("ocm_size", -1),
        ("ocm_size", 1 << 40),
        ("cycle_time_ns", 0),
        ("cycle_time_ns", float("nan")),
        ("ddr_rd_bw_total", 0),
        ("ocm_rd_bw_total", 0),
        ("ddr_wr_avg_pct", 101),
        ("ddr_axi_width", 100),
        ("ddr_avg_rd_latency", 1.5),
        ("ddr_avg_rd_latency", float("inf")),
        ("profile", 2),
        ("seed", -1),
        ("cycle_count_heartbeat_period", -5),
    ],
)
def test_a_value_out_of_range_raises(field, value):
    config = tw.DeviceConfiguration()
    with pytest.raises(ValueError, match=f"^{field} = "):
        setattr(config, field, value)
    assert config == tw.DeviceConfiguration()


def test_a_misspelt_field_or_a_wrong_type_raises():
    config = tw.DeviceConfiguration()
    with pytest.raises(AttributeError, match="did you mean ocm_size"):
        config.ocm_szie = 1 << 20
    with pytest.raises(TypeError, match="profile"):
        config.profile = "false"
    with pytest.raises(TypeError, match="event_stream_target"):
        config.event_stream_target = 3


def test_cores_must_agree_on_hardware_and_pool_the_rest(capsys):
    manager, Config = tw.DeviceManager(), tw.DeviceConfiguration
    with pytest.raises(ValueError, match="must agree on core_dim"):
        manager.get_multicore_device([Config(8), Config(16)])
    with pytest.raises(ValueError, match="from 1 to 8"):
        manager.get_multicore_device([])
    with pytest.raises(ValueError, match="from 1 to 4"):
        manager.get_multicluster_device(2, 5, Config())
    device = manager.get_multicore_device([Config(), Config(random_init=True)])
    assert device.copy_ndarray_from_device(device.allocate(64, "i4"), 64, "i4").any()


@pytest.mark.parametrize("side", [8, 32])
def test_core_dim(side):
    out = np.zeros(1, np.int32)
    run(device_with(core_dim=side), "count_pes", out)
    assert out == side * side


def test_border_width():
    two_columns_left = 0xFE
    after("multiply", 0, two_columns_left, border_width=2)
    with pytest.raises(tw.DeviceFault, match="border"):
        after("multiply", 0, two_columns_left, border_width=1)


@pytest.mark.parametrize("macs", MacCfg)
def test_mac_cfg(macs):
    [profile] = after("multiply", 0, 0, mac_cfg=macs).get_profile()
    assert profile["cycles"]["mac"] == 512 * 32 // macs


def test_four_bit_mode():
    four_bit = 1 << 22
    [narrow] = after("multiply", four_bit, 0, four_bit_mode_en=True).get_profile()
    [wide] = after("multiply", 0, 0).get_profile()
    assert wide["ports"]["l2_read"]["bytes"] - narrow["ports"]["l2_read"]["bytes"] == 512 * 16
    with pytest.raises(tw.DeviceFault, match="4-bit|four-bit"):
        after("multiply", four_bit, 0)


@pytest.mark.parametrize(
    ("field", "size", "address"),
    [("ocm_size", 1 << 20, L2_BASE + (2 << 20)), ("lrm_size", 2048, LRM_BASE + 2048 * 64)],
)
def test_memory_sizes(field, size, address):
    after("touch", address)
    with pytest.raises(tw.DeviceFault):
        after("touch", address, **{field: size})


def test_variables_and_code_must_fit():
    with pytest.raises(ValueError, match="of L2, stacks included"):
        device_with(cores=8, ocm_size=128 << 10)
    with pytest.raises(ValueError, match="of instruction memory, and the device has 4096"):
        device_with(inst_mem_depth=4096)


def test_cycle_time():
    [fast], [slow] = (after("count_down", 9999, cycle_time_ns=ns).get_profile() for ns in (0.5, 2))
    assert slow["microseconds"] / fast["microseconds"] == pytest.approx(4, rel=0.01)
    saved = cycles("ddr_read") - cycles("ddr_read", cycle_time_ns=2)
    assert saved == pytest.approx(BYTES / 19.2 / 2, rel=0.05)


@pytest.mark.parametrize(
    ("port", "entry", "mbps", "percent"),
    [
        ("ddr_rd", "ddr_read", 96_000, 80),
        ("ddr_wr", "ddr_write", 96_000, 80),
        ("ocm_rd", "ocm_read", 96_000, 90),
        ("ocm_wr", "ocm_write", 96_000, 90),
    ],
)
def test_bandwidths(port, entry, mbps, percent):
    def time(**fields):
        fields = {"bw_total": mbps, **fields}
        return cycles(entry, **{f"{port}_{name}": value for name, value in fields.items()})

    base, ideal = time(), BYTES / (mbps / 8000 * percent / 100)
    assert ideal < base < ideal + 500
    for halved in {"bw_total": mbps / 2}, {"avg_pct": percent / 2}, {"max_pct": percent / 2}:
        assert time(**halved) - base == pytest.approx(ideal, rel=0.02)
    assert time(max_pct=95) == base
    assert time(burst_limit=4) >= BYTES / 4


@pytest.mark.parametrize(
    ("field", "entry"),
    [
        ("ddr_avg_rd_latency", "ddr_read"),
        ("ddr_avg_wr_latency", "ddr_write"),
        ("ocm_avg_rd_latency", "ocm_read"),
        ("ocm_avg_wr_latency", "ocm_store"),
    ],
)
def test_latencies(field, entry):
    assert cycles(entry, **{field: 300}) - cycles(entry, **{field: 100}) >= 199


def test_axi_width():
    def read(bits):
        [profile] = after("ddr_read_words", ddr_axi_width=bits).get_profile()
        return profile["ports"]["ext_read"]["bytes"]

    assert read(1024) - read(128) == 128 * (128 - 16)


def test_instruction_fetch():
    def fetch(**fields):
        [profile] = after("long_code", **{f"ifu_{k}": v for k, v in fields.items()}).get_profile()
        return profile["fetch_misses"], profile["cycles"]["total"]

    misses, base = fetch()
    assert misses == pytest.approx(8192 / 512, abs=1)
    assert fetch(avg_rd_latency=150) == (misses, base + 100 * misses)
    for slower in {"rd_bw_total": 5120}, {"rd_avg_pct": 0.85}, {"rd_max_pct": 0.85}:
        assert fetch(**slower)[1] - base == pytest.approx(misses * 99 * 512 / 54.4, rel=0.03)
    assert fetch(rd_burst_limit=64)[0] == pytest.approx(8192 / 64, abs=2)
    assert fetch(rd_burst_limit=64, cache_line_width_bytes=256)[0] == pytest.approx(32, abs=1)
    assert fetch(cache_total_bytes=2048)[0] == pytest.approx(2 * misses, abs=2)


def test_inf_bw():
    """What remains is the latency of 100, with 64 pieces of 256 bytes under way, and the launch."""
    lead, flow = 4 + 100, BYTES / 256 / 64 * 100
    assert lead + flow < cycles("ddr_read", inf_bw=True) < lead + flow + 200
    assert cycles("ddr_read") > BYTES / 19.2


def test_ecc():
    extra = cycles("ddr_read", enable_ecc_cycle_modeling=True) - cycles("ddr_read")
    assert extra == pytest.approx(BYTES / 19.2 / 8, rel=0.05)


def test_random_init_and_seed():
    def fresh(**fields):
        device, l2 = device_with(**fields), np.zeros(BYTES, np.int8)
        run(device, "ddr_write", l2)
        return l2.tobytes(), device.copy_ndarray_from_device(device.allocate(9, "i4"), 9, "i4").data

    assert fresh() == (bytes(BYTES), np.zeros(9, "i4").data)
    assert fresh(random_init=True) == fresh(random_init=True)
    for one, other in zip(fresh(random_init=True), fresh(random_init=True, seed=7), strict=True):
        assert one != other


def test_post_kernel_timeout():
    assert cycles("ddr_write_and_leave") > BYTES / 19.2
    with pytest.raises(tw.DeviceFault):
        after("ddr_write_and_leave", post_kernel_flow_timeout_cycles=1000)


def test_checks_and_limits():
    after("race", warn_races=False)
    after("use_stack", 40_000, stack_size=65536)
    for message, entry, arguments, fields in [
        ("transfer", "race", [], {"check_races": True}),
        ("5000|5,000", "spin", [], {"cycle_limit": 5000}),
        ("stack", "use_stack", [40_000], {}),
    ]:
        with pytest.raises(tw.DeviceFault, match=message):
            after(entry, *arguments, **fields)


def test_profile_and_its_cycle_line(capsys):
    assert after("nothing").get_profile()[0]["functions"] == []
    assert after("nothing", profile=True).get_profile()[0]["functions"][0]["name"] == "nothing"
    assert capsys.readouterr().out == ""
    total = cycles("count_down", 10, print_profile_cycles=True)
    assert capsys.readouterr().out == f"core 0: count_down took {total} cycles\n"


def test_no_file_is_written_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    after("ddr_read", profile=True, mem_trace_filename="other.txt")
    assert not list(tmp_path.iterdir())


def test_memory_trace(tmp_path):
    after("ddr_read", mem_trace_enable=True, mem_trace_filename=tmp_path / "trace")
    moved = Counter()
    for _cycle, _core, _pc, *kind, _address, size in rows((tmp_path / "trace").read_text()):
        moved[" ".join(kind)] += int(size)
    assert moved["dma read external"] == moved["dma write l2"] == BYTES
    assert moved["core write l2"] > 0


def test_instruction_counts(tmp_path):
    device = after("long_code", cores=2, inst_exec_counts_filename=tmp_path / "counts")
    counts = {(core, name): int(n) for core, name, n in rows((tmp_path / "counts").read_text())}
    assert counts["0", "addi"] == counts["1", "addi"] == pytest.approx(4096, abs=8)
    assert sum(counts.values()) == 2 * sum(device.get_profile(0)[0]["instructions"].values())


@pytest.mark.parametrize("target", ["STDOUT", "stderr", "events.txt"])
def test_event_stream(target, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    after("ddr_read", event_stream_target=target)
    out, err = capsys.readouterr()
    places = {"STDOUT": out, "stderr": err} | {p.name: p.read_text() for p in tmp_path.iterdir()}
    events = {name: int(cycle) for cycle, _core, name, _value in rows(places.pop(target))}
    assert events["launch"] < events["dma_issue"] < events["dma_finish"] <= events["return"]
    assert not any(places.values())


@pytest.mark.parametrize("entry", [["count_down", 1000], ["ddr_read"]])
def test_heartbeat(entry, capsys):
    total = cycles(*entry, cycle_count_heartbeat_target="STDERR", cycle_count_heartbeat_period=700)
    assert total == cycles(*entry)
    assert rows(capsys.readouterr().err) == [["cycle", str(n)] for n in range(700, total + 1, 700)]


def test_power_profile(tmp_path):
    log, table = tmp_path / "power", tmp_path / "table.json"

    def profile(**fields):
        device = after("count_down", 1000, cores=2, power_profile_target=log, **fields)
        return np.loadtxt(log, ndmin=2), device

    [whole], device = profile()
    assert whole[:2].tolist() == [0, device.cycles]
    assert whole[2] == pytest.approx(sum(c["estimated_mw"] for c in device.get_profile()), rel=0.05)
    periods, _ = profile(power_profile_report_period=1000)
    assert periods[:-1, 1] == pytest.approx([1000, 2000, 3000, 4000], abs=4)
    assert periods[:, 3:].sum(0).tolist() == whole[3:].tolist()

    def milliwatts(picojoules):
        table.write_text(json.dumps({"picojoules": {"instruction": picojoules}}))
        return profile(power_profile_map_file=table)[0][0, 2]

    added = milliwatts(105) - milliwatts(5)
    assert added == pytest.approx(100 * whole[3] / device.cycles, abs=0.01)
    table.write_text(json.dumps({"picojoules": {"instuction": 105}}))
    with pytest.raises(ValueError, match='no event "instuction"'):
        profile(power_profile_map_file=table)


def test_logs_may_share_a_file_and_say_when_they_cannot_be_written(tmp_path):
    log = tmp_path / "log"
    after("count_down", 300, event_stream_target=log, cycle_count_heartbeat_target=log)
    assert "launch" in log.read_text() and "\ncycle 1000\n" in log.read_text()
    with pytest.raises(OSError, match="missing/log: No such file"):
        device_with(event_stream_target=tmp_path / "missing" / "log")
    with pytest.raises(OSError, match="/dev/full could not be written"):
        after("nothing", event_stream_target="/dev/full")
