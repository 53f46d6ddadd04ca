"""Kernels in C++."""

import numpy as np
import pytest
from conftest import ROOT
from devices import run

import tilewright as tw

SOURCE = """#include <cassert>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tilewright/vector.h>

extern "C" int from_c(void);

template <int Factor> struct Scale {
    __attribute__((noinline)) static void apply(std::int32_t *x)
    {
        tw_store(x, tw_mul(tw_load(x), Factor));
    }
};

template <class T> __attribute__((noinline)) T twice(T x) { return x + x; }

struct Step {
    virtual int next(int) const = 0;
};
struct Add : Step {
    int next(int x) const override { return x + from_c(); }
};

void triple(std::int32_t *x) { Scale<3>::apply(x); }

namespace image {
void count(std::int32_t &n, std::int8_t by)
{
    const Add add;
    const Step *volatile step = &add;
    auto sum = [&](int x) { return step->next(twice(x)) + by; };
    std::int32_t result = sum(n);
    std::memcpy(&n, &result, sizeof result);
    std::printf("%d\\n", std::abs(n));
}
}

extern "C" void plain() {}
void either(int) {}
void either(int *) {}
"""


def device_of(*sources, **options):
    kernel = tw.build_kernel(*sources, product="QC-N", **options)
    device = tw.DeviceManager().get_device(tw.DeviceConfiguration())
    device.load_kernel(kernel)
    return device, kernel


def test_templates_namespaces_and_c_beside_them(tmp_path, capsys):
    (tmp_path / "k.cpp").write_text(SOURCE)
    (tmp_path / "k.c").write_text("int from_c(void) { int class = 100; return class; }")
    device, kernel = device_of(tmp_path / "k.cpp", tmp_path / "k.c", flags=["-std=c11"])
    assert set(kernel.entry_points) == {"triple", "image::count", "plain", "either", "from_c"}
    x = np.arange(64, dtype=np.int32)
    run(device, "triple", x)
    np.testing.assert_array_equal(x, 3 * np.arange(64))
    run(device, "image::count", x[1:2], -1)
    assert x[1] == 105 and capsys.readouterr().out == "105\n"
    with pytest.raises(ValueError, match="image::count takes 2 arguments"):
        device.run_kernel("image::count", [0])
    with pytest.raises(ValueError, match="2 overloads of 'either'"):
        device.run_kernel("either", [0])
    with pytest.raises(tw.DeviceFault, match=r"k.cpp:15: (.*\n)*  called from triple at .*:28"):
        device.run_kernel("triple", [0])


def test_every_header_is_cpp_too(tmp_path):
    headers = sorted((ROOT / "device" / "tilewright").glob("*.h"))
    lines = [f"#include <tilewright/{header.name}>\n" for header in headers]
    body = """void f(int32_t *x) {
        TW_REGION("all");
        tw_set_parameter(2, tw_parameter(3) + tw_core());
        *x = tw_exp(*x, 16, 16) + TW_FIXED(0.5, 16);
    }"""
    (tmp_path / "all.hpp").write_text("".join(["#pragma once\n", *lines, body]))
    device, _ = device_of(tmp_path / "all.hpp", flags=["-Wall", "-Wextra", "-Werror"])
    x = np.zeros(1, np.int32)
    run(device, "f", x)
    assert x[0] == 3 << 15


@pytest.mark.parametrize(
    "source, cause",
    [
        ("int g(); int n = g(); int f() { return n; }", "k.cpp:1:.*global constructor"),
        (
            "volatile int v; template <int> int n = v; int f() { return n<1>; }",
            "global (variable needs a )?constructor",
        ),
        ("void f() { throw 1; }", "exceptions disabled"),
        ("int *f() { return new int; }", "operator new"),
        ("#include <cmath>", "no floating point"),
    ],
)
def test_what_needs_a_runtime_is_refused(tmp_path, source, cause):
    (tmp_path / "k.cpp").write_text(source)
    with pytest.raises(tw.ToolchainError, match=cause):
        device_of(tmp_path / "k.cpp")
