"""tilewright cc and tilewright objdump."""

import importlib.util
import os
import re
import sys

import numpy as np
import pytest
from devices import KERNELS, run

import tilewright as tw

SCALE = """#include <stdint.h>
void scale(int32_t *x, int n)
{
    for (int i = 0; i < n; i++)
        x[i] = FACTOR * x[i] + TW_MESH_SIDE;
}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scale.c").write_text(SCALE)
    return tmp_path


def check_scale(path, side):
    device = tw.DeviceManager().get_device(tw.DeviceConfiguration(side))
    device.load_kernel(tw.get_kernel(path))
    x = np.arange(5000, dtype=np.int32)
    run(device, "scale", x, x.size)
    np.testing.assert_array_equal(x, 3 * np.arange(5000) + side)


def test_one_file_serves_every_product(tilewright, folder):
    assert tilewright("cc", "scale.c", "-DFACTOR=3", "-o", "scale.qo").stderr == ""
    for side in 8, 16, 32:
        check_scale("scale", side)
    listing = tilewright("objdump", "scale.qo", "--product", "qc-p").stdout
    assert "for QC-P; the file also serves QC-U and QC-N" in listing
    assert "<scale>:" in listing and "; scale.c:5\n" in listing


def test_a_product_that_does_not_compile_is_left_out(tilewright, folder):
    (folder / "big.c").write_text('_Static_assert(TW_MESH_SIDE > 8, "small");\n' + SCALE)
    assert "not run on QC-N" in tilewright("cc", "big.c", "-DFACTOR=3", "-o", "big.qo").stderr
    check_scale("big", 16)
    with pytest.raises(ValueError, match="built for QC-U"):
        check_scale("big", 8)


def test_several_sources_with_awkward_names_and_bytes(tilewright, folder):
    (folder / "my headers").mkdir()
    (folder / "my headers" / "f.h").write_text("int factor(void);\n#define FACTOR factor()\n")
    source = '\ufeff#include "f.h"\n' + SCALE
    (folder / "-é $(x).c").write_bytes(source.replace("\n", "\r\n").encode())
    (folder / "factor.S").write_text(".globl factor\nfactor: li a0, 3\nret\n")
    flags = "--product", "QC-N", "-I", "my headers", "-O0", "-Wall", "--clang=-std=c11"
    tilewright("cc", *flags, "-o", "k.qo", "--", "-é $(x).c", "factor.S")
    check_scale("k", 8)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("void f(void) { oops }", r"bad.c:1:16: error"),
        ("void f(float *x) { *x *= 3; }", "no floating point"),
        ("void g(void); void f(void) { g(); }", "undefined symbol: g"),
        ("static void f(void) {}", "no code"),
        ("#include <tilewright/core.h>\nTW_L2 int x = 1;", "non-zero"),
        ("#include <tilewright/core.h>\nTW_L2 char x[1 << 24]; void f(void) {}", "bytes of L2"),
    ],
)
def test_a_failed_build_says_why_and_keeps_the_old_file(tilewright, folder, source, message):
    (folder / "bad.c").write_text(source)
    (folder / "bad.qo").write_text("old")
    done = tilewright("cc", "bad.c", "--product", "QC-N", "-o", "bad.qo", status=2)
    assert re.search(message, done.stderr) and (folder / "bad.qo").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cc", "scale.c"], "--output FILE is missing"),
        (["cc", "none.c", "-o", "k.qo"], "none.c: No such file"),
        (["cc", "scale.rs", "-o", "k.qo"], "must end in .c, .cpp, .hpp or .S"),
        (["cc", "scale.c", "-o", "./scale.c"], "would replace the source"),
        (["cc", "scale.c", "-o", "k.qo", "-D", ""], "--define: '' is no NAME"),
        (["objdump", "scale.c"], "not an ELF file"),
    ],
)
def test_bad_usage(tilewright, folder, arguments, message):
    assert message in tilewright(*arguments, status=2).stderr


def test_objdump_names_custom_instructions_and_agrees_on_the_rest(tilewright, folder):
    tilewright("cc", KERNELS / "host.c", "--product", "QC-N", "-o", "host.qo")
    listing = tilewright("objdump", "host.qo").stdout
    assert {"tw.mac", "tw.dma", "tw.wait", "vle32.v"} <= set(listing.split())
    assert ".word" not in listing
    one = tilewright("objdump", "host", "--function", "nothing").stdout
    assert re.findall(r"^ +\w+:  (\w{8})  (\S+)", one, re.MULTILINE) == [("00008067", "jalr")]
    assert "no function 'x'" in tilewright("objdump", "host", "--function", "x", status=2).stderr
    assert "no code for QC-U" in tilewright("objdump", "host", "--product", "QC-U", status=2).stderr


def test_builds_are_reproducible(tilewright, folder):
    for name in "a.qo", "b.qo":
        tilewright("cc", "scale.c", "-DFACTOR=3", "--product", "QC-N", "-o", name)
    assert (folder / "a.qo").read_bytes() == (folder / "b.qo").read_bytes()


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="ziglang is not installed")
def test_the_wheels_compiler_builds_the_library(tilewright, folder):
    environment = os.environ | {"TILEWRIGHT_CLANG": f"{sys.executable} -m ziglang"}
    sources = "scale.c", *(KERNELS / name for name in ("host.c", "library.c", "attention.c"))
    flags = "-DFACTOR=3", "--product", "QC-N", "-o", "zig.qo"
    assert tilewright("cc", *sources, *flags, env=environment).stderr == ""
    check_scale("zig", 8)
