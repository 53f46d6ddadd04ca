"""Devices, buffers, launches, interrupts and profiles, through the Python host API."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from devices import device_with, kernel, line_of, run

import tilewright as tw

Params = tw.ReservedKernelParams
INT32 = np.dtype(np.int32)


@pytest.fixture
def device():
    return device_with()


def words(device, buffer, count):
    return device.copy_ndarray_from_device(buffer, [count], INT32).tolist()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", ">i2", "?"])
def test_arrays_of_any_type_and_layout_come_back(device, dtype):
    whole = np.random.default_rng(0).integers(0, 100, (3, 8, 10)).astype(dtype)
    for array in whole, whole[:, ::2, ::-1], whole.T, whole[:0], whole[0, 0, 0, ...]:
        source = device.allocate_and_copy_ndarray(array)
        target = device.allocate(list(array.shape), np.dtype(dtype))
        device.run_kernel("copy", [source, target, array.nbytes])
        result = device.copy_ndarray_from_device(target, array.shape, np.dtype(dtype))
        np.testing.assert_array_equal(result, array, strict=True)


def test_the_device_sees_little_endian_words(device):
    buffer = device.allocate_and_copy_ndarray(np.array([1, 258], ">i4"))
    assert words(device, buffer, 2) == [1, 258]


def test_offsets_count_bytes(device):
    assert (tw.DeviceBufferRef().buffer_id, tw.DeviceBufferRef()[512].offset) == (0, 512)
    buffer = device.allocate([1, 512], INT32)
    place = tw.DeviceBufferOffsetRef()
    place.buffer_id = buffer.buffer_id
    place.offset = 1024
    assert place == buffer[1000][24]
    device.copy_ndarray_to_device(np.array([5, 6], np.int32), place)
    device.run_kernel("copy", [buffer[1028], buffer[4], 4])
    assert words(device, buffer, 3) == [0, 6, 0]
    assert words(device, buffer[1020], 3) == [0, 5, 6]


def test_scalars_arrive_with_their_types(device):
    out, seven = np.zeros(9, np.int32), np.array([7], np.int32)
    scalars = np.int8(-10), np.uint8(255), np.int16(-1000), np.uint16(65000), -42
    run(device, "echo", out, *scalars, np.uint32(4200000000), True, seven, tw.KernelArgument(-3))
    assert out.tolist() == [-10, 255, -1000, 65000, -42, 4200000000 - 2**32, 1, 7, -3]
    run(device, "echo", out, 255, -1, 65535, -1, 0, 0, 256, 0, 129)
    assert out.tolist() == [-1, 255, -1, 65535, 0, 0, 1, -1, -127]


def test_misuse_of_buffers_is_named(device):
    buffer, freed = device.allocate([4], INT32), device.allocate([4], INT32)
    device.free(freed)
    five = np.zeros(5, np.int32)
    for message, misuse in [
        ("double free", lambda: device.free(freed)),
        ("use after free", lambda: device.copy_ndarray_to_device(five[:1], freed)),
        ("use after free", lambda: words(device, freed[4], 1)),
        ("argument 1: use after free", lambda: device.run_kernel("count_calls", [freed])),
        ("20 bytes at offset 0 go past", lambda: device.copy_ndarray_to_device(five, buffer)),
        ("past the end of buffer 1, which has 16", lambda: words(device, buffer[4], 4)),
        ("offset 17 is past the end", lambda: device.run_kernel("count_calls", [buffer[17]])),
        ("never allocated", lambda: device.run_kernel("count_calls", [tw.DeviceBufferRef()])),
        ("freed whole", lambda: device.free(buffer[4])),
        ("another device", lambda: device_with().free(buffer)),
        ("an offset must be from 0", lambda: buffer[-1]),
        ("a dimension must be from 0", lambda: device.allocate([2, -1], INT32)),
    ]:
        with pytest.raises(tw.InputError, match=message):
            misuse()
    with pytest.raises(MemoryError, match="no room"):
        device.allocate([1 << 30, 1 << 30, 1 << 30], INT32)
    with pytest.raises(TypeError, match="holds numbers"):
        device.allocate_and_copy_ndarray(np.array(["text"]))
    assert words(device, buffer, 4) == [0] * 4


def test_bad_launches_are_named(device):
    buffer = device.allocate([4], INT32)
    for error, message, arguments in [
        (ValueError, "unknown entry point 'nope'; the kernel has nothing, copy", ["nope"]),
        (ValueError, "unknown entry point 'tw_copy_words'", ["tw_copy_words"]),
        (ValueError, "unknown entry point 'printf'", ["printf"]),
        (ValueError, "poke takes 2 arguments, and was given 1", ["poke", [buffer]]),
        (ValueError, r"argument 1 \(words\): a pointer takes a buffer", ["poke", [3, buffer]]),
        (ValueError, "no core 1", ["nothing", 1]),
        (ValueError, "int32 argument must be", ["count_down", [1 << 31]]),
        (tw.UnsupportedError, "up to 32 bits", ["wide", [1]]),
        (TypeError, "fixed point", ["count_down", [1.0]]),
        (TypeError, "allocate_and_copy_ndarray", ["count_calls", [np.zeros(1)]]),
        (TypeError, "as a list", ["count_calls", buffer]),
    ]:
        with pytest.raises(error, match=message):
            device.run_kernel(*arguments)
    with pytest.raises(tw.InputError, match="no kernel is loaded"):
        tw.DeviceManager().get_device(tw.DeviceConfiguration()).run_kernel("nothing")


def test_a_fault_names_its_line_and_buffer_and_spoils_nothing(device, capsys):
    buffer = device.allocate([16], INT32)
    for index, miss in (16, "past the end of buffer 1"), (-2, "8 bytes before the start"):
        with pytest.raises(tw.DeviceFault, match=miss) as fault:
            device.run_kernel("poke", [buffer, index])
        assert line_of("the faulting line") in str(fault.value)
    with pytest.raises(tw.DeviceFault):
        device.run_kernel("poke", [0, 0])
    with pytest.raises(tw.DeviceFault):
        device.run_kernel("insist", [8])
    assert "assertion failed: value == 7" in capsys.readouterr().out
    device.run_kernel("poke", [buffer, 15])
    assert words(device, buffer[56], 2) == [0, 1]


def test_a_paused_kernel_faults_on_a_buffer_freed_meanwhile(device):
    buffer = device.allocate([1], INT32)
    device.run_kernel("pause_often", [buffer, 1])
    device.free(buffer)
    device.allocate([1], INT32)
    with pytest.raises(tw.DeviceFault, match="use after free: buffer 1"):
        device.resume_kernel()


@pytest.mark.parametrize("heartbeat", ["NONE", os.devnull])
def test_ctrl_c_stops_a_runaway_kernel(heartbeat):
    """The timer's thread can only send the signal because the run has released the GIL."""
    device = device_with(cycle_count_heartbeat_target=heartbeat, cycle_count_heartbeat_period=50)
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        device.run_kernel("spin")
    out = np.zeros(1, np.int32)
    run(device, "count_calls", out)
    assert out == 1


def test_variables_last_until_the_next_load_and_buffers_beyond(device):
    buffer = device.allocate([1], INT32)
    for expected in 1, 2:
        device.run_kernel("count_calls", [buffer])
        assert words(device, buffer, 1) == [expected]
    device.load_kernel(kernel("host.c"), offset=1024)
    assert words(device, buffer, 1) == [2]
    device.run_kernel("count_calls", [buffer])
    assert words(device, buffer, 1) == [1]


def test_a_refused_kernel_leaves_the_last_one_loaded(device):
    with pytest.raises(tw.InputError, match="at offset 65000 do not fit 65536"):
        device.load_kernel(kernel("host.c"), 65000)
    with pytest.raises(tw.InputError, match="multiple of 4"):
        device.load_kernel(kernel("host.c"), 2)
    with pytest.raises(tw.InputError, match="built for QC-U .* the device is QC-N"):
        device.load_kernel(kernel("host.c", "QC-U"))
    device.run_kernel("nothing")


def test_get_kernel_takes_the_path_as_given_and_else_with_qo(tmp_path, device):
    for name in "one.qo", "two.bin":
        kernel("host.c").save(tmp_path / name)
    (tmp_path / "one").mkdir()
    for name in "one", "one.qo", "two.bin":
        device.load_kernel(tw.get_kernel(str(tmp_path / name)))
        gc.collect()
        device.run_kernel("nothing")
    with pytest.raises(OSError, match="two or .*two.qo"):
        tw.get_kernel(tmp_path / "two")
    with pytest.raises(ValueError, match="not an ELF file"):
        tw.get_kernel(__file__)


@pytest.mark.parametrize(("cores", "clusters"), [(1, 1), (3, 1), (1, 2), (8, 4)])
def test_a_cluster_shares_its_l2_and_its_barrier(cores, clusters):
    device = device_with(cores=cores, clusters=clusters)
    out = np.zeros((clusters, cores, 5), np.int32)
    run(device, "identify", out)
    for cluster, core in np.ndindex(clusters, cores):
        neighbour = cluster * cores + (core + 1) % cores
        assert out[cluster, core].tolist() == [core, cores, cluster, clusters, neighbour]


def test_a_kernel_on_one_core_has_the_launch_to_itself():
    device = device_with(cores=2, clusters=2)
    out = np.zeros((4, 5), np.int32)
    run(device, "identify", out, core=3)
    assert out.tolist() == [[0] * 5] * 3 + [[0, 1, 0, 1, 3]]
    device.run_kernel("nothing", 1)
    device.run_kernel("nothing", core_id=2)
    entries = {core["core"]: core["entry"] for core in device.get_profile()}
    assert entries == {1: "nothing", 2: "nothing", 3: "identify"}
    assert device.get_device_type_string() == "Simulator: QC-N, 2 cores x 2 clusters"


def cycles_of(entry, **shape):
    device = device_with(core_dim=32, **shape)
    device.run_kernel(entry, [device.allocate([1 << 14], INT32)] if "ddr" in entry else [])
    return device.cycles


def test_cores_share_bandwidth_and_clusters_only_the_external():
    slow = {"ocm_rd_bw_total": 100_000}
    alone = cycles_of("ocm_read", **slow)
    assert cycles_of("ocm_read", cores=4, **slow) / alone == pytest.approx(4, rel=0.1)
    assert cycles_of("ocm_read", clusters=4, **slow) / alone == pytest.approx(1, rel=0.1)
    assert cycles_of("ddr_read", clusters=4) / cycles_of("ddr_read") == pytest.approx(4, rel=0.1)


@pytest.mark.filterwarnings("ignore:.*DMA race")  # the cores all copy to one place
def test_cycles_do_not_depend_on_the_hosts_threads():
    kernel("host.c", "QC-U")
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: cycles_of("ddr_read", cores=4), range(8)))) == 1


def test_threads_may_share_a_device(device):
    buffer = device.allocate([1], INT32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: device.run_kernel("count_calls", [buffer]), range(200)))
    assert words(device, buffer, 1) == [200]


def test_memory_is_committed_only_as_it_is_used():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    kernel("host.c", "QC-U")
    before = resident()
    device = device_with(cores=8, clusters=4, core_dim=32, ocm_size=256 << 20)
    device.run_kernel("identify", [device.allocate([2 << 30], np.int8)])
    assert resident() - before < 64 << 20


def test_an_interrupt_pauses_until_the_host_resumes(device):
    buffer, seen = device.allocate([1], INT32), []
    device.set_interrupt_handler(lambda core: seen.append((core, words(device, buffer, 1))))
    device.run_kernel("pause_often", [buffer, 2])
    assert device.is_paused() and seen == [(0, [1])]
    assert device.read_kernel_parameter_register(Params.KernelInterruptStatus) == 1
    with pytest.raises(tw.InputError, match="core 0 is paused in pause_often"):
        device.run_kernel("nothing")
    device.resume_kernel()
    device.resume_kernel()
    assert not device.is_paused() and seen == [(0, [1]), (0, [2])]
    assert words(device, buffer, 1) == [-1]
    with pytest.raises(tw.InputError, match="no core is paused"):
        device.resume_kernel()


def test_handlers_go_by_core_and_may_resume():
    device, seen = device_with(cores=3), []
    buffer = device.allocate([3], INT32)
    device.set_interrupt_handler(seen.append, core_id=0xFFFFFFFF)
    device.set_interrupt_handler(lambda _: device.resume_kernel(), core_id=1)
    device.run_kernel("pause_often", [buffer, 1500])
    assert seen == [0, 2] * 1500 and words(device, buffer, 3) == [-1] * 3
    assert device.read_kernel_parameter_register(Params.KernelInterruptStatus) == 0b111
    assert device.read_kernel_parameter_register(Params.KernelInterruptStatus, 2) == 0b100


def test_other_cores_run_or_wait_while_one_is_paused():
    device, seen = device_with(cores=2), []
    buffer = device.allocate([2], INT32)
    device.set_interrupt_handler(seen.append)
    device.run_kernel("pause_one", [buffer])
    assert words(device, buffer, 2) == [0, 0]
    device.resume_kernel()
    assert words(device, buffer, 2) == [1, 1]
    device.run_kernel("pause_often", [buffer, 1], 1)
    device.run_kernel("count_calls", [buffer], 0)
    assert seen == [1, 1] and device.is_paused(1) and not device.is_paused(0)
    device.stop_kernel()
    device.run_kernel("nothing")


def test_a_handlers_exception_comes_out_with_the_core_still_paused(device):
    device.set_interrupt_handler(lambda _: device.run_kernel("nothing"))
    with pytest.raises(tw.InputError, match="an interrupt handler cannot run a kernel"):
        device.run_kernel("pause_often", [device.allocate([1], INT32), 1])
    device.resume_kernel()


def test_parameter_registers_go_both_ways():
    device = device_with(cores=2)
    device.write_kernel_parameter_register(Params.ElsDependencyQueue, value=21, core_id=1)
    device.run_kernel("double_parameter")
    assert [device.read_kernel_parameter_register(2, core) for core in (0, 1)] == [0, 42]
    with pytest.raises(tw.InputError, match="no core 2"):
        device.write_kernel_parameter_register(Params.ElsDependencyQueue, 0, 2)


def test_the_profile_gives_cycles_by_region_function_and_line(capsys):
    device = device_with(profile=True)
    device.print_profile()
    assert "no kernel has run" in capsys.readouterr().out
    device.run_kernel("profiled", [device.allocate([1024], INT32)])
    [profile] = device.get_profile()
    tables = {
        kind: {row["name"]: row["cycles"] for row in profile[kind]}
        for kind in ("regions", "functions", "lines")
    }
    for rows in tables.values():
        assert sum(cycles["total"] for cycles in rows.values()) == device.cycles
    assert tables["regions"]["inner"]["compute"] == pytest.approx(6000 * 4, rel=0.01)
    assert tables["functions"]["inner"]["compute"] == pytest.approx(6000 * 4, rel=0.01)
    assert tables["regions"]["outer"]["data_external"] >= 4096 / 19.2
    assert tables["lines"][line_of("the waiting line")]["data_external"] >= 4096 / 19.2
    assert profile["ports"]["ext_read"]["bytes"] >= 4096
    assert profile["instructions"]["tw.dma"] == 1

    device.print_profile(core_id=0)
    text = capsys.readouterr().out
    for part in f"{device.cycles:,} cycles", "bandwidth", "cache", "instruction", "host.c:":
        assert part in text
