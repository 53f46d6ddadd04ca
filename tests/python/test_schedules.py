"""What the compiler's schedules and modes save, in bytes and cycles, at no cost in bits."""

import re

import numpy as np
import pytest
from onnx import helper
from runs import assert_bit_exact, decibels, evaluate, report_of, save_model
from test_cycles import save_convolutions

node = helper.make_node
KB = 1024


def weights(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype="f") / np.float32(8)


@pytest.fixture
def run(tilewright, tmp_path):
    def run(model, *flags):
        folder = tmp_path / "run"
        tilewright("run", model, "--product=QC-N", "--check", "--out", folder, *flags)
        assert_bit_exact(folder)
        return {**report_of(folder), "y": np.load(folder / "output0.npy")}

    return run


@pytest.fixture
def wide_layer(tmp_path):
    nodes = [node("MatMul", ["x", "w"], ["y"])]
    return save_model(tmp_path / "m.onnx", nodes, {"x": (3, 510)}, ["y"], {"w": weights(510, 509)})


def test_steady_state_reads_only_the_weights_that_do_not_fit(run, tmp_path):
    nodes = [node("MatMul", ["x", "a"], ["t"]), node("MatMul", ["t", "b"], ["y"])]
    constants = {"a": weights(256, 512), "b": weights(512, 256)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 256)}, ["y"], constants)
    cold, warm = run(model), run(model, "--steady-state")
    partly = run(model, "--steady-state", "--ocm-size=256kB")
    assert (cold["modes"], warm["modes"]) == ([], ["steady-state"])
    assert [r["ext_read_bytes"] // (128 * KB) for r in (cold, partly, warm)] == [2, 1, 0]
    np.testing.assert_array_equal(cold["y"], warm["y"])


@pytest.mark.parametrize("last", ["Relu", "Neg"])
def test_8_bit_ports_move_a_quarter_of_the_bytes(run, tmp_path, last):
    nodes = [node("Conv", ["x", "w"], ["t"]), node(last, ["t"], ["y"])]
    constants = {"w": weights(6, 3, 1, 1)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 3, 99, 101)}, ["y"], constants)
    words, narrow = run(model), run(model, "--io-bits=8")
    assert narrow["modes"] == ["8-bit-io"]
    assert narrow["ext_write_bytes"] < 0.3 * words["ext_write_bytes"]
    assert narrow["ext_read_bytes"] < 0.35 * words["ext_read_bytes"]
    assert decibels(words["y"], narrow["y"]) > 20


@pytest.mark.parametrize("shape", [(1, 19, 201, 31), (1, 2, 3, 20_001), (1, 6, 20_001)])
def test_8_bit_ports_may_be_cut_into_bands(run, tmp_path, shape):
    nodes = [node("GlobalMaxPool", ["x"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": shape}, ["y"], {})
    assert run(model, "--io-bits=8", "--ocm-size=256kB")["ext_read_bytes"] < 3 * np.prod(shape)


def test_8_bit_ports_cannot_be_added_to_a_fixed_point_model(tilewright, wide_layer, tmp_path):
    tilewright("fix", wide_layer, "-o", tmp_path / "fixed.onnx")
    done = tilewright(
        "compile", tmp_path / "fixed.onnx", "--io-bits=8", "-o", tmp_path / "m.qo", status=2
    )
    assert "made without --io-bits 8" in done.stderr


def test_4_bit_weights_halve_the_bytes(run, wide_layer):
    bytes_, nibbles = run(wide_layer), run(wide_layer, "--weight-bits=4")
    assert nibbles["ext_read_bytes"] < 0.56 * bytes_["ext_read_bytes"]
    assert nibbles["cycles"]["total"] < bytes_["cycles"]["total"]


def test_scores_larger_than_l2_never_leave_it(run, tmp_path):
    nodes = [
        node("MatMul", ["q", "k"], ["scores"]),
        node("Softmax", ["scores"], ["p"]),
        node("MatMul", ["p", "v"], ["y"]),
    ]
    shapes = {"q": (2, 300, 8), "k": (2, 8, 300), "v": (2, 300, 8)}
    model = save_model(tmp_path / "m.onnx", nodes, shapes, ["y"])
    report = run(model, "--ocm-size=256kB", "--ext-read-bw=8GBps", "--ext-write-bw=8GBps")
    assert report["ext_write_bytes"] < 2 * 300 * 300 / 2
    assert report["max_l2_bytes"] <= 256 * KB


def test_a_dense_block_writes_each_result_once(tilewright, tmp_path):
    layers, nodes, constants = 10, [], {}
    for i in range(layers):
        nodes += [
            node("Concat", [f"r{k}" for k in range(i + 1)], [f"all{i}"], axis=1),
            node("Add", [f"all{i}", f"b{i}"], [f"shifted{i}"]),
            node("Relu", [f"shifted{i}"], [f"active{i}"]),
            node("Conv", [f"active{i}", f"w{i}"], [f"r{i + 1}"]),
        ]
        constants[f"b{i}"] = weights(8 * (i + 1), 1, 1)
        constants[f"w{i}"] = weights(8, 8 * (i + 1), 1, 1)
    model = save_model(
        tmp_path / "m.onnx", nodes, {"r0": (1, 8, 16, 16)}, [f"r{layers}"], constants
    )
    kernels = re.findall(
        r"^k\d+:", tilewright("compile", model, "--dump=plan").stdout, re.MULTILINE
    )
    assert 2 * layers <= len(kernels) < 4 * layers


def test_a_residual_sum_takes_the_place_of_its_input(run, tmp_path):
    nodes = [
        node("Conv", ["x", "a"], ["wide"]),
        node("Conv", ["wide", "b"], ["narrow"]),
        node("Conv", ["narrow", "a"], ["branch"]),
        node("Add", ["wide", "branch"], ["sum"]),
        node("Conv", ["sum", "b"], ["y"]),
    ]
    constants = {"a": weights(64, 4, 1, 1), "b": weights(4, 64, 1, 1)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 4, 47, 53)}, ["y"], constants)
    assert run(model, "--ocm-size=256kB")["ext_scratch_bytes"] == 0


def test_an_embedding_reads_only_its_rows(tilewright, tmp_path):
    model = save_model(
        tmp_path / "m.onnx",
        [node("Cast", ["x"], ["ids"], to=7), node("Gather", ["table", "ids"], ["y"])],
        {"x": (1, 5)},
        ["y"],
        {"table": weights(4000, 100)},
    )
    np.save(tmp_path / "ids.npy", np.array([[0, 3999, 17, 17, 2048]], "f"))
    tilewright("run", model, "--input", tmp_path / "ids.npy", "--check", "--out", tmp_path / "run")
    assert_bit_exact(tmp_path / "run")
    assert report_of(tmp_path / "run")["ext_read_bytes"] < 32 * KB


def noisy_run(run, tmp_path, model, shape, *flags):
    """The run's report, and its signal-to-noise ratio against onnxruntime on the float model."""
    x = np.random.default_rng(1).standard_normal(shape, dtype="f") + np.float32(0.5)
    np.save(tmp_path / "x.npy", x)
    report = run(model, "--calibrate", tmp_path / "x.npy", "--input", tmp_path / "x.npy", *flags)
    return report, decibels(evaluate(model, [x])[0], report["y"])


@pytest.mark.parametrize("product", ["QC-N", "QC-U"])
@pytest.mark.parametrize("length", [300, 4999, 8193])
def test_a_norm_reads_its_rows_without_storing_what_it_sums(run, tmp_path, product, length):
    nodes = [node("InstanceNormalization", ["x", "scale", "bias"], ["y"])]
    constants = {"scale": weights(6) + np.float32(1), "bias": weights(6)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 6, length)}, ["y"], constants)
    _, snr = noisy_run(run, tmp_path, model, (1, 6, length), "--product", product)
    assert snr > 60
    program = (tmp_path / "run" / "program.c").read_text()
    assert program.count(f"/* int32 1x6x{length} from") == 1


def test_the_macs_sum_both_operands_of_a_product_for_its_zero_points(run, tilewright, tmp_path):
    nodes = [node("MatMul", ["x", name], [name.upper()]) for name in "qk"]
    nodes += [node("Transpose", ["K"], ["T"], perm=[0, 2, 1]), node("MatMul", ["Q", "T"], ["y"])]
    constants = {"q": weights(24, 16), "k": weights(16, 24).T}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (2, 37, 24)}, ["y"], constants)
    run(model)
    kinds = re.findall(r"^k\d+: (\w+)", tilewright("compile", model, "--dump=plan").stdout, re.M)
    assert kinds.count("MatMul") == 5
    assert not {"ReduceSum", "Copy"} & set(kinds)


def test_few_short_rows_are_cut_to_fill_the_mesh(run, tmp_path):
    def cycles(length):
        nodes = [node("LayerNormalization", ["x", "g"], ["y"])]
        constants = {"g": np.ones(length, "f")}
        model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 8, length)}, ["y"], constants)
        return run(model)["cycles"]["total"]

    assert cycles(192) < cycles(256)


def test_a_group_norm_larger_than_l2_runs_group_by_group(run, tmp_path):
    nodes = [
        node("Conv", ["x", "w"], ["a"], pads=[1] * 4),
        node("Reshape", ["a", "groups"], ["b"]),
        node("InstanceNormalization", ["b", "one", "zero"], ["c"]),
        node("Reshape", ["c", "shape"], ["d"]),
        node("Mul", ["d", "scale"], ["e"]),
        node("Relu", ["e"], ["f"]),
        node("Conv", ["f", "v"], ["y"]),
    ]
    constants = {"w": weights(32, 3, 3, 3), "v": weights(1, 32, 1, 1), "scale": weights(32, 1, 1)}
    constants |= {"groups": np.array([1, 8, -1]), "shape": np.array([1, 32, 72, 80])}
    constants |= {"one": np.ones(8, "f"), "zero": np.zeros(8, "f")}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 3, 72, 80)}, ["y"], constants)
    memories = ["--ocm-size=768kB", "--ext-read-bw=2GBps"]
    report, snr = noisy_run(run, tmp_path, model, (1, 3, 72, 80), *memories)
    assert snr > 25
    assert report["ext_write_bytes"] < 2 * report["y"].nbytes


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [3, 5])
def test_depthwise_windows_are_read_through_the_mesh(run, tmp_path, size, stride):
    window = {"pads": [size // 2] * 4, "strides": [stride] * 2}
    nodes = [node("Conv", ["x", "w"], ["y"], group=30, **window)]
    constants = {"w": weights(30, 1, size, size)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 30, 55, 53)}, ["y"], constants)
    _, snr = noisy_run(run, tmp_path, model, (1, 30, 55, 53), "--product=QC-U")
    assert snr > 30
    assert f"TW_TAPS(1, {size}," in (tmp_path / "run" / "program.c").read_text()


def test_the_largest_class_is_found_without_its_softmax(run, tmp_path):
    nodes = [
        node("Resize", ["x", "", "scales"], ["a"], mode="linear"),
        node("Softmax", ["a"], ["b"], "softmax", axis=1),
        node("ArgMax", ["b"], ["c"], axis=-3),
        node("Cast", ["c"], ["y"], to=1),
    ]
    constants = {"scales": np.array([1, 1, 8, 6], "f")}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 7, 9, 11)}, ["y"], constants)
    report, snr = noisy_run(run, tmp_path, model, (1, 7, 9, 11))
    assert snr > 30
    assert not any("softmax" in layer["nodes"] for layer in report["layers"])


def test_more_cores_are_not_slower(run, tmp_path):
    """They would be if each took a whole stack of a small L2, or a share of every small layer."""
    model = save_convolutions(tmp_path / "m.onnx")
    hardware = ["--product=QC-U", "--ocm-size=512kB", "--ext-read-bw=16GBps"]
    one, six = (run(model, *hardware, f"--cores={n}")["cycles"]["total"] for n in (1, 6))
    assert six < 1.03 * one


def test_cores_stay_idle_where_their_code_would_hold_up_the_weights(run, tmp_path):
    widths = range(64, 192, 8)
    nodes = [node("Conv", [f"x{n}", f"w{n}"], [f"x{n + 8}"]) for n in widths]
    nodes.append(node("GlobalAveragePool", ["x192"], ["y"]))
    constants = {f"w{n}": weights(n + 8, n, 1, 1) for n in widths}
    model = save_model(tmp_path / "m.onnx", nodes, {"x64": (1, 64, 12, 12)}, ["y"], constants)

    def cycles(bandwidth):
        flag = f"--ext-read-bw={bandwidth}GBps"
        return [run(model, flag, f"--cores={n}")["cycles"]["total"] for n in (1, 4)]

    one, four = cycles(4)
    assert four < 1.03 * one
    one, four = cycles(128)
    assert four < 0.6 * one


def test_an_8_bit_output_stays_so_when_it_is_made_in_bands(run, tmp_path):
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "v"], ["y"]),
    ]
    constants = {"w": weights(64, 3, 1, 1), "v": weights(4, 64, 1, 1)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (1, 3, 96, 96)}, ["y"], constants)
    report = run(model, "--io-bits=8", "--ocm-size=256kB", "--ext-read-bw=8GBps")
    assert report["ext_write_bytes"] < 1.5 * report["y"].size
