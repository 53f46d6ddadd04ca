"""Custom ops, from the ONNX file to the simulator."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

import tilewright as tw

random = np.random.default_rng(0)
WEIGHTS = {name: np.float32(random.normal(0, 0.3, (16, 16))) for name in ("w1", "w2", "w3")}
SAMPLES = np.float32(random.normal(size=(8, 1, 24, 16)))
SMALL = ["--product", "QC-N", "--no-cache"]

KERNEL = r"""
#include <tilewright/custom_op.h>

/* Names and macros that the generated program has too. */
#define first 0
static int scratch, schedule0;

static int32_t convert(int64_t value, int from_bits, const tw_tensor *to)
{
    int shift = from_bits - to->frac_bits;
    return (int32_t)(shift > 0 ? value >> shift : value * (1 << -shift));
}

/* max(x, 0) * percent / 100, by way of all the scratch memory. */
void relu(const tw_tensor *x, const tw_tensor *y, tw_scratch l2, int percent)
{
    volatile int32_t *words = l2.data;
    for (int i = first; i < l2.bytes / 4; i++)
        words[i] = i < x->count && x->data[i] > 0 ? x->data[i] / 100 * percent : 0;
    for (int i = 0; i < y->count; i++)
        y->data[i] = convert(words[i], x->frac_bits, y) + scratch + schedule0;
}

void product(const tw_tensor *x, const tw_tensor *w, const tw_tensor *y, tw_scratch l2)
{
    int depth = w->dims[0], width = w->dims[1];
    for (int i = 0; i < y->count; i++) {
        int64_t sum = 0;
        for (int k = 0; k < depth; k++)
            sum += (int64_t)x->data[i / width * depth + k] * w->data[k * width + i % width];
        y->data[i] = convert(sum, x->frac_bits + w->frac_bits, y);
    }
}

void both(const tw_tensor *a, const tw_tensor *b, const tw_tensor *difference,
          const tw_tensor *sum, tw_scratch l2)
{
    for (int i = 0; i < sum->count; i++) {
        difference->data[i] = convert(a->data[i], a->frac_bits, difference) -
                              convert(b->data[i], b->frac_bits, difference);
        sum->data[i] = convert(a->data[i], a->frac_bits, sum) +
                       convert(b->data[i], b->frac_bits, sum);
    }
}

/* Faults unless the input is on its 256 levels. */
void on_levels(const tw_tensor *x, const tw_tensor *w, const tw_tensor *y, tw_scratch l2)
{
    int32_t step = (x->max - x->min) / 255;
    for (int i = 0; i < x->count; i++)
        if ((x->data[i] - x->min + step / 16) % step > step / 8)
            __builtin_trap();
    product(x, w, y, l2);
}
"""

RELU_PRODUCT = """
void relu_product(const tw_tensor *x, const tw_tensor *w, const tw_tensor *y, tw_scratch l2)
{
    tw_tensor active = *x;
    active.data = l2.data;
    for (int i = 0; i < x->count; i++)
        active.data[i] = x->data[i] > 0 ? x->data[i] : 0;
    product(&active, w, y, l2);
}
"""


def info(name):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, SAMPLES.shape[1:])


def node(name, inputs, output):
    return helper.make_node(name.split("/")[-1], inputs, [output], name)


def make_model(middle, imports=()):
    nodes = [
        node("/a/MatMul", ["x", "w1"], "a"),
        *middle,
        node("/c/Add", ["b", "a"], "sum"),
        node("/c/Sub", ["b", "a"], "difference"),
        node("/d/MatMul", ["sum", "w3"], "y"),
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in WEIGHTS.items()]
    graph = helper.make_graph(nodes, "g", [info("x")], [info("y"), info("difference")], weights)
    opsets = [helper.make_opsetid(*pair) for pair in [("", 17), *imports]]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


RELU, PRODUCT = node("/act/Relu", ["a"], "active"), node("/b/MatMul", ["active", "w2"], "b")


def on_ort(path, x):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options).run(None, {"x": x})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, tilewright):
    monkeypatch.chdir(tmp_path)
    onnx.save(make_model([RELU, PRODUCT]), "float.onnx")
    np.save("samples.npy", SAMPLES)
    np.save("x.npy", SAMPLES[0])
    Path("my ops.c").write_text("\ufeff" + KERNEL, encoding="utf-8", newline="\r\n")
    tilewright(
        "quantize", "float.onnx", "--calibrate", "samples.npy", "-o", "int8.onnx", "--no-cache"
    )


@pytest.fixture
def check(tilewright):
    def run(model, *flags, status=0):
        common = ["--kernel", "my ops.c", "--input", "x.npy", "--check", "--json", "--out", "run"]
        done = tilewright("run", model, *common, *SMALL, *flags, status=status)
        return json.loads(done.stdout), done.stderr

    return run


def assert_near_float():
    for index, expected in enumerate(on_ort("float.onnx", SAMPLES[0])):
        error = np.load(f"run/output{index}.npy") - expected
        assert np.sum(error**2) < 1e-3 * np.sum(expected**2)


@pytest.mark.parametrize("source", ["float.onnx", "int8.onnx"])
def test_a_replaced_model_is_the_same_model_elsewhere(tilewright, check, source):
    done = tilewright("replace", source, "--match", "/b/", "--function", "product", "-o", "c.onnx")
    assert "*input1, // 16x16" in done.stdout and "input2" not in done.stdout
    onnx.checker.check_model("c.onnx", full_check=True)
    model = onnx.load("c.onnx")
    assert [n.op_type for n in model.graph.node].count("MatMul") == 2 and len(model.functions) == 1
    np.testing.assert_array_equal(on_ort("c.onnx", SAMPLES[0]), on_ort(source, SAMPLES[0]))

    report, _ = check("c.onnx", *["--calibrate", "samples.npy"] * (source == "float.onnx"))
    assert_near_float()
    assert report["check"] == "bit-exact around custom ops"
    assert report["custom_ops"][0]["snr_db"] > 35
    layer = max(report["layers"], key=lambda layer: layer["cycles"]["total"])
    assert layer["name"] == "/b/product" and layer["macs"] == 24 * 16 * 16
    assert f"void {layer['function']}(void *tw_memory)" in Path("run/program.c").read_text()
    assert report["macs"] == 3 * layer["macs"]


def test_fixed_onnx_computes_the_subgraph_and_compiles_again(tilewright, check):
    tilewright("replace", "int8.onnx", "--match", "/b/", "--function", "on_levels", "-o", "c.onnx")
    first, _ = check("c.onnx")
    Path("run").rename("first")
    onnx.checker.check_model("first/fixed.onnx", full_check=True)
    job = tw.Job("first/fixed.onnx")
    reference = job.run(SAMPLES[0], tw.InferenceEngine.FIXED_POINT)
    emulated = job.run_onnx_inf_session(SAMPLES[0], enable_gpnpu_emulation=True)
    native = tw.Job("int8.onnx").run(SAMPLES[0], tw.InferenceEngine.FIXED_POINT)
    for name in reference:
        np.testing.assert_array_equal(emulated[name], reference[name])
        np.testing.assert_allclose(native[name], reference[name], atol=0.05)
    assert check("first/fixed.onnx")[0]["cycles"] == first["cycles"]
    tilewright("run", "first/program.qo", "--input", "x.npy", "--out", "alone")
    np.testing.assert_array_equal(np.load("alone/output0.npy"), np.load("first/output0.npy"))


def test_a_function_may_be_more_precise_than_its_subgraph(tilewright, check):
    model = onnx.load("int8.onnx")
    (scale,) = [tensor for tensor in model.graph.initializer if tensor.name == "active_scale"]
    scale.CopyFrom(numpy_helper.from_array(64 * numpy_helper.to_array(scale), scale.name))
    onnx.save(model, "int8.onnx")
    Path("my ops.c").write_text(KERNEL + RELU_PRODUCT)
    flags = ["--match", "/act/", "--match", "/b/", "--function", "relu_product"]
    tilewright("replace", "int8.onnx", *flags, "-o", "c.onnx")
    assert check("c.onnx")[0]["custom_ops"][0]["snr_db"] > 60
    Path("run/fixed.onnx").rename("fixed.onnx")
    assert check("fixed.onnx", status=1)[0]["custom_ops"][0]["snr_db"] < 20


def test_the_check_fails_under_the_limit(tilewright, check):
    flags = ["--match", "/act/", "--function", "relu<90>", "--scratch", "2kB"]
    tilewright("replace", "int8.onnx", *flags, "-o", "c.onnx")
    report, message = check("c.onnx", status=1)
    assert report["check"] == "failed" and "'/act/relu'" in message and "20.0 dB" in message
    assert check("c.onnx", "--min-snr", "19dB")[0]["custom_ops"][0]["snr_db"] == pytest.approx(
        20, 0.01
    )


@pytest.mark.parametrize(
    "hardware", [{"ocm_size": "128kB"}, {"num_cores": 3}, {"product": "QC-P", "lrm_size": "1kB"}]
)
def test_several_ops_with_several_results(hardware):
    util = tw.CustomOpReplacer(onnx.load("int8.onnx"))
    util.replace_subgraph_by_name_matching(["/act/"], "relu", constants=[100], scratch=40_000)
    util.replace_subgraph_by_name_matching("/b/MatMul", "product")
    model = util.replace_subgraph_by_edges(["b", "a"], ["difference", "sum"], "both")
    assert len(util.declarations) == len(model.functions) == 3
    onnx.save(model, "c.onnx")
    job = tw.ChimeraJob(
        "c.onnx",
        hw_config=tw.HWConfig(**{"product": "QC-N", **hardware}),
        trange_file="int8.onnx.tranges",
        attn_stub_src_path=str(Path("my ops.c").resolve()),
        validate_iss=True,
    )
    job.run_inference_harness({"x": SAMPLES[0]})
    job.save_run("run")
    assert_near_float()
    assert [op["function"] for op in job.report["custom_ops"]] == ["relu", "product", "both"]


STRAY = r"""#include <assert.h>
#include <tilewright/dma.h>

static __attribute__((noinline)) void poke(volatile int32_t *word)
{
    *word = *word;
}

void stray(const tw_tensor *x, const tw_tensor *y, tw_scratch l2, int how)
{
    char *end = (char *)l2.data + l2.bytes;
    relu(x, y, l2, 100);
    if (how == 0) poke((int32_t *)end - 1);
    if (how == 1) poke((int32_t *)(end + 16384));
    if (how == 2) tw_copy(end - 4, x->data, 5);
    if (how == 3) poke((int32_t *)l2.data - 1);
    if (how == 4) poke(y->data + y->count);
    if (how == 5) poke(x->data);
    if (how == 6) poke(0);
    if (how == 7) assert(x->count == 1);
    if (how == 8) poke(&scratch);
    if (how == 9) tw_copy(l2.data, x->data, 64), poke(l2.data);
}
"""


def replace_relu(tilewright, function):
    flags = ["--match", "/act/", "--function", function, "--scratch", "2kB"]
    return tilewright("replace", "int8.onnx", *flags, "-o", "c.onnx").stdout


@pytest.mark.parametrize(
    "how, cause",
    [
        (1, "ends 16388 bytes past the 2048"),
        (2, "ends 1 byte past the 2048"),
        (3, "starts 4 bytes before the 2048"),
        (4, "outside its outputs"),
        (5, "Inputs are read-only"),
        (6, "bad address"),
        (7, "assertion failed: x->count == 1"),
    ],
)
def test_a_fault_in_an_op_names_its_line(tilewright, how, cause):
    Path("stray.c").write_text(STRAY)
    replace_relu(tilewright, f"stray<{how}>")
    command = ["run", "c.onnx", "--kernel", "my ops.c", "--kernel", "stray.c", *SMALL]
    message = tilewright(*command, "--check", status=1).stderr
    assert cause in message and f"stray at {Path.cwd()}/stray.c:{13 + how}\n" in message
    assert "called from network" in message


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("how, cause", [(3, "a custom op writes outside"), (9, "DMA race")])
def test_without_the_check_a_hazard_is_a_warning(tilewright, how, cause, cores):
    Path("stray.c").write_text(STRAY)
    replace_relu(tilewright, f"stray<{how}>")
    hardware = tw.HWConfig(product="QC-N", num_cores=cores)
    job = tw.Job("c.onnx", hardware, attn_stub_src_path=["my ops.c", "stray.c"], threads=cores)
    with pytest.warns(tw.TilewrightWarning, match=f"stray.c:6: (core 0: )?{cause}"):
        job.run(SAMPLES[0])
    config = hardware.to_device_configuration()
    config.warn_races = False
    device = tw.DeviceManager().get_multicore_device([config] * cores)
    job.compile(quiet=True)
    device.load_kernel(tw.get_kernel(job.kernel_path))
    job.save_run("run")
    ports = [np.load("run/input0.fixed.npy"), *[np.zeros(SAMPLES[0].shape, np.int32)] * 2]
    device.run_kernel("network", [device.allocate_and_copy_ndarray(port) for port in ports])
    assert device.cycles == job.report["cycles"]["total"]


@pytest.mark.parametrize("how", [0, 8])
def test_an_op_may_write_all_of_its_scratch_and_its_variables(tilewright, check, how):
    Path("stray.c").write_text(STRAY)
    replace_relu(tilewright, f"stray<{how}>")
    assert "custom op" not in check("c.onnx", "--kernel", "stray.c")[1]


TEMPLATES = """#pragma once
#include <cstdint>
#include <tilewright/custom_op.h>

namespace nn {
template <int Percent, bool Faults>
void relu(const tw_tensor *x, const tw_tensor *y, tw_scratch)
{
    if (Faults)
        __builtin_trap();
    for (int i = 0; i < y->count; i++) {
        std::int64_t value = x->data[i] > 0 ? x->data[i] / 100 * Percent : 0;
        y->data[i] = value << y->frac_bits >> x->frac_bits;
    }
}

void plain(const tw_tensor *x, const tw_tensor *y, tw_scratch l2, int percent)
{
    if (percent == 100)
        relu<100, false>(x, y, l2);
}
}
"""


@pytest.mark.parametrize(
    "function, source",
    [("nn::relu<100, false>", TEMPLATES), ("nn::plain<100>", TEMPLATES), ("nn::relu<100>", KERNEL)],
    ids=["template", "arguments", "C under that name"],
)
def test_ops_in_a_cpp_header(tilewright, function, source):
    Path("ops.hpp").write_text(source)
    assert replace_relu(tilewright, function).startswith("template <int constant0 /* 100 */")
    hardware = tw.HWConfig(product="QC-N")
    job = tw.Job("c.onnx", hardware, attn_stub_src_path="ops.hpp", validate_iss=True)
    job.run_inference_harness({"x": SAMPLES[0]})
    job.save_run("run")
    assert_near_float()
    assert job.report["custom_ops"][0]["function"] in ("relu", "plain")


def test_a_template_faults_at_its_line_from_fixed_onnx_too(tilewright):
    Path("ops.hpp").write_text(TEMPLATES)
    replace_relu(tilewright, "nn::relu<100, true>")
    tilewright("fix", "c.onnx", "-o", "fixed.onnx")
    message = tilewright("run", "fixed.onnx", "--kernel", "ops.hpp", *SMALL, status=1).stderr
    assert f"in relu<100, true> at {Path.cwd()}/ops.hpp:10\n" in message


@pytest.mark.parametrize("formal", ["active", "renamed"])
def test_quadric_custom_ops_are_read(check, formal):
    weights = [numpy_helper.from_array(WEIGHTS["w2"], "w2")]
    inner = node("/b/MatMul", [formal, "w2"], "b")
    bodies = [
        helper.make_graph([RELU], "one", [info("a")], [info("active")]),
        helper.make_graph([inner], "two", [info(formal)], [info("b")], weights),
    ]
    calls = [
        helper.make_node(
            "QuadricCustomOp", ins, [out], domain="com.quadric", ccl_func_name=name, sub_graph=body
        )
        for ins, out, name, body in [
            (["a"], "active", "nn::relu< 100 >", bodies[0]),
            (["active", "w2"], "b", "product", bodies[1]),
        ]
    ]
    onnx.save(make_model(calls, [("com.quadric", 1)]), "c.onnx")
    report, _ = check("c.onnx", "--calibrate", "samples.npy")
    assert [op["function"] for op in report["custom_ops"]] == ["relu", "product"]
    assert_near_float()
    assert len(on_ort("run/quantized.onnx", SAMPLES[0])) == 2


@pytest.mark.parametrize(
    "command, cause",
    [
        (["replace", "int8.onnx", "--match", "/b/", "--function", "f();g"], "not the name of a C"),
        (["replace", "int8.onnx", "--match", "/b/", "--function", "f<1.5>"], "whole numbers"),
        (["replace", "int8.onnx", "--match", "/b/", "--function", "f<3000000000>"], "32 bits"),
        (["replace", "int8.onnx", "--match", "/z/", "--function", "f"], "no node's name"),
        (["replace", "c.onnx", "--match", "/b/MatMul", "--function", "f"], "custom op already"),
        (["extract", "c.onnx", "--match", "/b/relu$"], "divides"),
        (["compile", "c.onnx"], "calls the C function relu: give its file with --kernel"),
        (["compile", "c.onnx", "--kernel", "none.c"], "none.c: No such file"),
        (["compile", "c.onnx", "--kernel", "my ops.c"], "relu"),
        (["compile", "c.onnx", "--kernel", "my ops.c", "--ocm-size", "1MB"], "scratch memory"),
    ],
)
def test_a_mistake_names_its_cause(tilewright, command, cause):
    flags = ["--match", "/b/", "--function", "relu<1>", "--scratch", "2MB"]
    tilewright("replace", "int8.onnx", *flags, "-o", "c.onnx")
    assert cause in tilewright(*command, "-o", "out", status=2).stderr
    assert not Path("out").exists()
