"""A kernel's mistakes are reported, and at the user's own line."""

import re
import warnings

import numpy as np
import pytest
from devices import device_with, line_of, run

import tilewright as tw

random = np.random.default_rng(0)


def at(remark):
    return line_of(f"/* {remark} */", "mistakes.c")


def fault_of(entry, *arguments, **fields):
    with pytest.raises(tw.DeviceFault) as fault:
        run(device_with("mistakes.c", **fields), entry, *arguments)
    return str(fault.value).splitlines()


@pytest.fixture(scope="module")
def device():
    return device_with("mistakes.c", check_races=True)


def test_the_chain_has_inlined_tail_and_plain_calls():
    first, *chain = fault_of("nested", np.zeros(16, np.int32), 15)
    assert first.startswith(f"device fault: {at('the store')}: ")
    assert chain == [
        f"  in store at {at('the store')}",
        f"  called from store_twice at {at('the inlined call')}",
        f"  called from pass_on at {at('the tail call')}",
        f"  called from nested at {at('the plain call')}",
    ]


def test_a_recursion_is_summed_up():
    lines = fault_of("descend", np.zeros(16, np.int32), 100_000)
    assert "stack overflow" in lines[0]
    assert lines[-2:] == [
        f"  called from descend at {at('the recursion')} (16 times)",
        "  and further calls",
    ]
    # The calls that have returned are gone from it.
    assert fault_of("descend", np.zeros(16, np.int32), 18)[-1].endswith("(2 times)")


def test_a_fault_in_the_library_is_the_callers():
    lines = fault_of("copy_nowhere")
    assert lines[0].startswith(f"device fault: {at('the copy from nowhere')}: ")
    assert "dma.h" not in "".join(lines)


def test_a_race_names_both_lines():
    first = fault_of("copy_twice", np.zeros(512, np.uint8), 1, check_races=True)[0]
    assert first.startswith(f"device fault: {at('the second copy')}: ")
    assert "DMA race" in first and first.endswith(f"from {at('the first copy')}")


def test_a_race_is_a_warning_once_for_each_pair_of_lines():
    data = np.zeros(512, np.uint8)
    watched, unwatched = device_with("mistakes.c"), device_with("mistakes.c", warn_races=False)
    for _ in range(2):
        with pytest.warns(tw.TilewrightWarning, match="DMA race") as caught:
            run(watched, "copy_twice", data, 100)
        lines = [str(warning.message).split(": DMA race")[0] for warning in caught]
        assert lines == [at("the second copy"), at("the first copy")]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run(unwatched, "copy_twice", data, 100)
        assert watched.cycles == unwatched.cycles
        run(watched, "copy_rows", data, data.copy(), 256, 1)


@pytest.mark.parametrize("size, rows", [(76_799, 1), (1, 1), (6, 5), (8, 3), (0, 1)])
def test_a_copy_moves_every_byte_and_no_more(device, size, rows):
    data = random.integers(1, 256, (rows, size), np.uint8)
    out = np.zeros((rows, size + 1), np.uint8)
    run(device, "copy_rows", np.append(data, np.uint8(9)), out, size, rows)
    np.testing.assert_array_equal(out, np.pad(data, [(0, 0), (0, 1)]))


def test_an_odd_size_goes_through_lrm(device):
    data, out = random.integers(1, 256, 1024, np.uint8), np.zeros(1024, np.uint8)
    run(device, "copy_by_lrm", data, out, 1021)
    np.testing.assert_array_equal(out, np.pad(data[:1021], (0, 3)))


@pytest.mark.parametrize("element_bytes", [1, 2, 4])
def test_a_tile_has_every_channel(device, element_bytes):
    for channels in range(1, 10):
        data = random.integers(1, 256, element_bytes * channels * 64, np.uint8)
        out = np.zeros_like(data)
        run(device, "copy_tile", data, out, element_bytes, channels)
        np.testing.assert_array_equal(out, data)


def test_fixed_constants_saturate(device):
    out = np.zeros(3, np.int32)
    run(device, "constants", out)
    assert list(out) == [2**31 - 1, -(2**31), -3]


@pytest.mark.parametrize(
    "which, name, right, wrong",
    [
        (0, "an element", 4, 20),
        (1, "tw_transfer_dim", 3, 4),
        (2, "tw_load_tile", 2, 3),
        (3, "tw_neighbour", 127, 256),
        (4, "tw_unpack_u8", 3, 4),
        (5, "tw_exp", 31, 32),
        (6, "tw_mac", 1, 65537),
        (7, "tw_heads_interleaved", 4, 5),
    ],
)
def test_the_library_refuses_what_it_would_get_wrong(device, which, name, right, wrong):
    run(device, "misuse", which, right)
    [message] = fault_of("misuse", which, wrong)
    assert re.match(f"device fault: {re.escape(at(name))}: .*{name}.* must ", message)


@pytest.mark.parametrize("name", ["my gain.c", "gain.cpp"])
@pytest.mark.parametrize("work", ["*x * 0.7f", "*x / 3.0", "(float)*x < *(float *)x"])
def test_floating_point_gets_a_sentence_and_its_line(tmp_path, name, work):
    source = tmp_path / name
    source.write_text(f"void g(void);\nvoid f(int *x)\n{{\n    x[1]++;\n    *x = {work};\n}}\n")
    with pytest.raises(tw.ToolchainError) as error:
        tw.build_kernel(source, product="QC-N")
    assert re.fullmatch(f"{re.escape(str(source))}:5: .*no floating point.*", str(error.value))
