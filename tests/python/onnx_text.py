"""Small models written in ONNX's text syntax, and ways to compare them on onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tilewright import _native
from tilewright._native import ffi, lib

onnxruntime.set_default_logger_severity(3)


def noise(*shape, low=-1.0, high=1.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


def model(text, opset=17, domains=(), **constants):
    """`text` is a graph after its name. Python integers become int64, and floats float32."""
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    parsed = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> graph {text}")
    for name, value in constants.items():
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        parsed.graph.initializer.append(numpy_helper.from_array(array, name))
    for node in parsed.graph.node:
        node.name = node.name or node.output[0]
    return parsed


def simplify(source, *shapes):
    data = source.SerializeToString()
    handle = _native.create("tw_model", lib.tw_model_parse, data, len(data))
    for shape in shapes:
        _native.call(lib.tw_model_pin_shape, handle, shape)
    _native.call(lib.tw_model_simplify, handle)
    out, size = ffi.new("void **"), ffi.new("size_t *")
    _native.call(lib.tw_model_serialize, handle, out, size)
    result = onnx.load_from_string(ffi.buffer(out[0], size[0])[:])
    lib.tw_free(out[0])
    return result


def operators(graph_model):
    return [node.op_type for node in graph_model.graph.node]


def inputs_for(source):
    """Reals from -1 to 1, and integers from 0 to 2. A free dimension is 1."""
    constants = {tensor.name for tensor in source.graph.initializer}
    feeds = {}
    for seed, port in enumerate(p for p in source.graph.input if p.name not in constants):
        dtype = helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        values = noise(*(d.dim_value or 1 for d in port.type.tensor_type.shape.dim), seed=seed)
        feeds[port.name] = np.asarray(values if dtype.kind == "f" else (values + 1) * 1.5, dtype)
    return feeds


def run(source, feeds):
    """The outputs, by name, of the model as it is written. It takes what it needs of `feeds`."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source.SerializeToString(), options)
    values = session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})
    return dict(zip((port.name for port in session.get_outputs()), values, strict=True))


def assert_close(actual, expected, tolerance=1e-5):
    """Each of `expected`, within a share of its largest magnitude."""
    for name, want in expected.items():
        assert actual[name].shape == want.shape, name
        want = want.astype(np.float64)
        margin = tolerance * np.abs(want).max(initial=0)
        np.testing.assert_allclose(actual[name], want, rtol=0, atol=margin, err_msg=name)


def simplified(source, *shapes, feeds=None, tolerance=1e-5):
    """Simplify, and require a valid model that computes the same, and that is then settled."""
    result = simplify(source, *shapes)
    onnx.checker.check_model(result)
    feeds = feeds or inputs_for(source)
    assert_close(run(result, feeds), run(source, feeds), tolerance)
    assert operators(simplify(result)) == operators(result)
    return result
