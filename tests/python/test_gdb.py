"""The server for gdb, against the real gdb-multiarch and against a client that breaks the rules."""

import os
import random
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import COMMAND, DIGITS, ROOT
from devices import KERNELS, line_of, run
from runs import report_of

import tilewright as tw
from tilewright._native import watched

PATIENCE = 120  # seconds


@cache
def debugged(product):
    return tw.build_kernel(KERNELS / "debugged.c", product=product, flags=["-O0"])


def device_for(cores=1, clusters=1, **fields):
    config = tw.DeviceConfiguration(**fields)
    device = tw.DeviceManager().get_multicluster_device(cores, clusters, config)
    device.load_kernel(debugged({8: "QC-N", 32: "QC-U"}[config.core_dim]))
    return device


def at(remark):
    return Path(line_of(f"/* {remark} */", "debugged.c")).name


def gdb(port, *commands):
    """What a terminal would show after connecting, with each command behind its prompt."""
    setup = ["set width 0", f"target remote 127.0.0.1:{port}", "set trace-commands on"]
    words = [word for command in [*setup, *commands] for word in ("-ex", command)]
    done = subprocess.run(
        ["gdb-multiarch", "-nx", "-batch", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=ROOT,
        timeout=PATIENCE,
    )
    shown = re.sub(r"^\+", "(gdb) ", done.stdout, flags=re.MULTILINE)
    assert "(gdb) " in shown and "internal-error" not in shown, shown
    return shown[shown.index("(gdb) ") :]


def values(shown):
    return re.findall(r"^\$\d+ = (.*)", shown, re.MULTILINE)


@contextmanager
def running(work, *arguments):
    """Does the work in a thread. Should the test fail, its waits for gdb are cancelled."""
    stop = threading.Event()

    def watched_work():
        with watched(stop=stop):
            return work(*arguments)

    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(watched_work)
        finally:
            stop.set()


def debug(device, call, *commands):
    with running(run, device, *call) as future:
        shown = gdb(device.gdb_port, *commands)
        future.result(PATIENCE)
    return shown


@contextmanager
def waiting(*command):
    """Starts a process, and gives it with the port that it announces."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, env=environment, **pipes) as process:
        try:
            line = next(line for line in process.stderr if "waiting for gdb" in line)
            yield process, re.search(r"127\.0\.0\.1:(\d+)", line)[1]
        finally:
            process.kill()


def test_the_tutorials_transcript():
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    transcript = "".join(re.findall(r"```\n(\(gdb\) .*?)```", tutorial, re.DOTALL))
    commands = re.findall(r"^\(gdb\) (.*)", transcript, re.MULTILINE)
    with waiting(sys.executable, "examples/kernels/brighten.py", 0) as (process, port):
        shown = gdb(port, *commands)
        verdict = process.communicate(timeout=PATIENCE)[0]

    def comparable(text):
        """The addresses of code depend on the compiler."""
        return re.sub(r"0x(000)?1[0-9a-f]{4}\b", "CODE", text).split()

    assert comparable(shown) == comparable(transcript)
    assert verdict.startswith("pixel [10][5] is 0, not 255\n")


def test_the_tutorials_bug_and_its_fix(tmp_path):
    def verdict():
        environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
        script = [sys.executable, tmp_path / "brighten.py"]
        return subprocess.check_output(script, env=environment, text=True)

    for name in "brighten.py", "brighten.c":
        (tmp_path / name).write_text((ROOT / "examples" / "kernels" / name).read_text())
    assert verdict() == "pixel [10][5] is 0, not 255\n255 of 256 pixels are right.\n"
    source = tmp_path / "brighten.c"
    source.write_text(source.read_text().replace("pixel), 256)", "pixel), 255)"))
    assert verdict() == "256 of 256 pixels are right.\n"


@pytest.mark.parametrize("cores, clusters", [(1, 1), (3, 1), (2, 2)])
def test_every_core_stops_each_time_and_no_cycle_changes(cores, clusters):
    count, rounds = cores * clusters, 3
    plain, device = device_for(cores, clusters), device_for(cores, clusters, gdb=0)
    expected, out = np.zeros(4, np.int32), np.zeros(4, np.int32)
    run(plain, "add_terms", expected, rounds)
    shown = debug(
        device,
        ["add_terms", out, rounds],
        "info threads",
        f'dprintf {at("the term")},"term %d %d %d\\n", $_thread, core, round',
        f'dprintf {at("the barrier")},"barrier\\n"',
        "awatch shared[0]",
        "ignore 3 100",
        "continue",
        "info watchpoints",
    )
    assert len(re.findall(r"Thread \d \(core \d, running\)", shown)) == count
    assert sorted(re.findall(r"^term .*", shown, re.MULTILINE)) == [
        f"term {core + 1} {core} {round}" for core in range(count) for round in range(rounds)
    ]
    assert shown.count("\nbarrier") == count * rounds
    assert f"already hit {2 * clusters} times" in shown and "exited normally" in shown
    np.testing.assert_array_equal(out, expected)
    assert device.get_profile() == plain.get_profile()


def test_stepping_one_core_among_others():
    plain, device = device_for(2), device_for(2, gdb=0)
    out = np.zeros(2, np.int32)
    run(plain, "add_terms", out, 2)
    shown = debug(
        device,
        ["add_terms", out, 2],
        *(f"tbreak {at('the barrier')} thread 2", "continue", "next", "step", "backtrace"),
        *("next", "print value", "finish", "print $mhartid", "print *(int *)0xe0000204"),
        *("monitor plane 2", "monitor core 0 plane 2 u8 0", "monitor cycles"),
        *("thread 1", "print *(int *)0xe0000204", "continue"),
    )
    assert values(shown) == ["100", "1", "1001", "1"] and "Value returned is $2 = 100" in shown
    assert re.search(rf"#0 +term \(core=1, round=0\).*\n#1 .* add_terms .*{at('the sum')}", shown)
    assert " 7 | 1056 1057 " in shown and " 7 | 56 57 " in shown
    rows = re.findall(r"^ +[01]((?: +[\d,]+){6})$", shown, re.MULTILINE)
    assert len(rows) == 2
    for row in rows:
        total, *causes = (int(cell.replace(",", "")) for cell in row.split())
        assert 0 < total == sum(causes) < plain.cycles
    assert device.cycles == plain.cycles


def test_the_largest_vector_registers_and_writes():
    out = np.zeros(1, np.int32)
    shown = debug(
        device_for(core_dim=32, gdb=0),
        ["add_terms", out, 1],
        *(f"break {at('the result')}", "continue", "print $v8.i32[1023]", "print $vlenb"),
        *("set $v9.i32[1000] = -5", "maintenance flush register-cache", "print $v9.i8[4000]"),
        *("monitor vector 9", "set var shared[0] = 77", "set $pc = 0", "set *(int *)$pc = 0"),
        *("print term(1, 2)", "monitor plane 1024", "continue"),
    )
    assert values(shown) == ["1023", "4096", "-5"] and re.search(r"\n31 \|( +\d+){8} +-5 ", shown)
    assert "Could not write register" in shown and "Cannot access memory" in shown
    assert "The planes are 0 to 1023." in shown and out[0] == 77


@pytest.mark.filterwarnings("ignore:.*DMA race")
def test_a_fault_stops_in_gdb_and_then_reaches_the_host():
    device = device_for(gdb=0)
    with running(run, device, "overrun", np.zeros(16, np.int32), 16) as future:
        shown = gdb(device.gdb_port, "continue", "print index", "monitor dma", "continue")
        with pytest.raises(tw.DeviceFault, match="past the end of buffer"):
            future.result(PATIENCE)
    assert re.search(r"at 16\nwarning: .*DMA race.*\ndevice fault: .*past the end", shown)
    assert re.search(rf"received signal SIGSEGV.*\n.* overrun .*{at('the overrun')}", shown)
    assert values(shown) == ["16"] and re.search(r"TW_EXT_TO_L2 .* 64 .*debugged.c:29", shown)
    assert "terminated with signal SIGSEGV" in shown


def test_each_run_waits_until_gdb_detaches():
    device, out = device_for(gdb=0), np.zeros(1, np.int32)
    device.set_interrupt_handler(lambda _core: device.resume_kernel())
    with pytest.raises(tw.Error, match="gdb killed the run"):
        debug(device, ["pause_once", out], "kill")
    shown = debug(device, ["pause_once", out], f"break {at('after the pause')}", "continue", "quit")
    assert "Breakpoint 1, pause_once" in shown and out[0] == 7
    run(device, "add_terms", out, 3)
    assert out[0] == 3


def test_ctrl_c_on_the_host_ends_the_wait():
    device = device_for(gdb=0)
    with running(run, device, "spin", np.zeros(1, np.int32)) as future:
        pass
    assert isinstance(future.exception(), tw.errors.Cancelled)


OPS = """#include <tilewright/custom_op.h>
#pragma clang optimize off
namespace nn {
template <int Floor> void relu(const tw_tensor *x, const tw_tensor *y, tw_scratch)
{
    for (int i = 0; i < x->count; i++)
        y->data[i] = x->data[i] > Floor ? x->data[i] : Floor;
}
}
"""


def test_the_command_stops_in_a_network_and_its_custom_op(tilewright, tmp_path):
    model, ops = tmp_path / "custom.onnx", tmp_path / "ops.hpp"
    ops.write_text(OPS)
    graph = onnx.load(DIGITS / "digits.onnx").graph
    relu = next(node for node in graph.node if node.op_type == "Relu")
    part = ["--from", relu.input[0], "--to", relu.output[0]]
    tilewright("replace", DIGITS / "digits.onnx", *part, "--function=nn::relu<0>", "-o", model)
    command = ["run", model, "--kernel", ops, "--product=QC-N", "--cores=2", "--steady-state"]
    tilewright(*command, "--out", tmp_path / "plain")
    with waiting(COMMAND, *command, "--out", tmp_path / "run", "--gdb", 0) as (process, port):
        commands = ["info symbol $pc", "break ops.hpp:7 if i == 5", "continue", "print i", "bt"]
        shown = gdb(port, *commands, "continue")
        process.communicate(timeout=PATIENCE)
    assert process.returncode == 0 and "network in section .text" in shown
    assert values(shown) == ["5"] and re.search(r"#0 +nn::relu<0> (.*\n)+#\d .* network", shown)
    assert report_of(tmp_path / "run")["cycles"] == report_of(tmp_path / "plain")["cycles"]


def test_refusals(tilewright, tmp_path):
    with pytest.raises(tw.UnsupportedError, match="gdb needs the engine 'sim'"):
        device_for(gdb=0, engine="rtl")
    taken = device_for(gdb=0)
    with pytest.raises(tw.FileError, match=f"127.0.0.1:{taken.gdb_port}: Address already in use"):
        device_for(gdb=taken.gdb_port)
    with pytest.raises(TypeError):
        tw.DeviceConfiguration(gdb=True)
    for port in "65536", "0.0.0.0:1234", "":
        done = tilewright("run", DIGITS / "digits.onnx", f"--gdb={port}", status=2, cwd=tmp_path)
        assert "is not a port" in done.stderr
    assert device_for().gdb_port is None


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(b"$%s#%02x" % (data, sum(data) % 256))

    def receive(self):
        packet = b""
        while packet[-3:-2] != b"#":
            byte = self.input.read(1)
            assert byte, "the server hung up"
            packet += byte
        data = packet[packet.index(b"$") + 1 : -3]
        assert int(packet[-2:], 16) == sum(data) % 256
        return data

    def ask(self, data):
        """The reply, after any output for the console."""
        self.send(data)
        while re.fullmatch(rb"O([0-9a-f]{2})+", reply := self.receive()):
            pass
        return reply

    def close(self):
        self.input.close()
        self.socket.close()


def test_ctrl_c_in_gdb_stops_a_loop():
    device = device_for(gdb=0)
    with running(run, device, "spin", np.zeros(1, np.int32)) as future:
        client = Client(device.gdb_port)
        flag = int.from_bytes(bytes.fromhex(client.ask(b"pa").decode()), "little")
        client.send(b"c")
        client.socket.sendall(b"\x03")
        assert client.receive() == b"T02thread:1;"
        assert client.ask(b"M%x,1:01" % flag) == b"OK" and client.ask(b"c") == b"W00"
        client.close()
        future.result(PATIENCE)


def test_it_listens_on_loopback_and_serves_no_file_of_the_host():
    device = device_for(gdb=0)
    listeners = re.findall(
        rf"(\w+):{device.gdb_port:04X} \w+:0000 0A", Path("/proc/net/tcp").read_text()
    )
    assert listeners == ["0100007F"]
    with running(run, device, "add_terms", np.zeros(1, np.int32), 1):
        client = Client(device.gdb_port)
        for name, flags in (__file__, 0), ("/program.qo", 1), ("/program.qo/../x", 0):
            assert (
                client.ask(b"vFile:open:%s,%x,0" % (name.encode().hex().encode(), flags))
                == b"F-1,2"
            )
        client.close()


HEADS = b"""m M p P G g Z z Z0, Z2, H Hg T ? qC qRcmd, qThreadExtraInfo, vCont; vCont;c: c s C X
    qXfer:features:read:target.xml: qXfer:exec-file:read:: vFile:pread: vFile:pread:1, vFile:open:
    qSupported: """.split()
PARTS = (
    b"0 1 4 -1 21 ffffffff fffffffe 100000000 c0000000 e0000000 f0000000 , , : ; = zz %n %s".split()
)
WORDS = b"plane vector core dma cycles u8 hex 0 3 4 -1 99999999999999999999 %s \xff".split()


def test_malformed_packets_harm_nothing():
    rng = random.Random(0)
    plain, device = device_for(2), device_for(2, gdb=0)
    expected, out = np.zeros(2, np.int32), np.zeros(2, np.int32)
    run(plain, "add_terms", expected, 3)
    with running(run, device, "add_terms", out, 3) as future:
        client = Client(device.gdb_port)
        registers = client.ask(b"g")
        for _ in range(3000):
            head = rng.choice(HEADS)
            packet = head + b"".join(rng.choices(PARTS, k=rng.randrange(7)))
            if head == b"qRcmd,":
                packet = head + b" ".join(rng.choices(WORDS, k=rng.randrange(10))).hex().encode()
            if head[:1] in b"MPGcsC" or head.startswith(b"vCont"):
                # Whole, these would rightly change the run.
                assert client.ask(packet + b"!") == b"E01", packet
            else:
                client.ask(packet)
        for broken in b"$g#00", b"$g#zz", b"$" + b"m" * 100_000 + b"#a0":
            client.socket.sendall(broken)
            assert client.input.read(1) == b"-"
        client.socket.sendall(rng.randbytes(20_000).translate(None, b"#-") + b"$unfinished")
        assert client.ask(b"Hg1") == b"OK" and client.ask(b"g") == registers
        client.socket.sendall(b"$m0,")
        client.close()
        assert "exited normally" in gdb(device.gdb_port, "continue")
        future.result(PATIENCE)
    np.testing.assert_array_equal(out, expected)
    assert device.cycles == plain.cycles
