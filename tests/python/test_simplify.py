"""Each pass of simplify, checked against onnxruntime on the model as it was."""

import numpy as np
import onnx
import pytest
from onnx_text import assert_close, inputs_for, model, noise, operators, run, simplified, simplify

from tilewright.errors import InputError, UnsupportedError

IMAGE = "(float[1,4,6,6] x) => (float[?,?,?,?] y)"
ROWS = "(float[2,5,8] x) => (float[?,?,?] y)"


def shape_of(port):
    return [d.dim_value or d.dim_param for d in port.type.tensor_type.shape.dim]


def test_shape_arithmetic_folds_once_the_batch_is_one():
    text = """(float[N,4,6,6] x) => (float[N,?] y) {
        s = Shape(x)
        n = Gather(s, zero)
        u = Unsqueeze(n, axes)
        target = Concat<axis=0>(u, rest)
        y = Reshape(x, target) }"""
    result = simplified(model(text, zero=0, axes=[0], rest=[-1]))
    assert operators(result) == ["Reshape"]
    assert shape_of(result.graph.output[0]) == [1, 144]


def test_a_pinned_dimension_carries_to_inputs_that_share_its_name():
    source = model("(float[B,T] a, float[B,T] b) => (float[B,T] y) { y = Add(a, b) }")
    assert shape_of(simplify(source, "a=3x7").graph.input[1]) == [3, 7]


@pytest.mark.parametrize("name", ["?", "None", "unk"])
def test_a_placeholder_name_does_not_make_dimensions_equal(name):
    source = model("(float[A,3,B,C] x) => (float[?,?,?,?] y) { y = Relu(x) }")
    for axis in (0, 2, 3):
        source.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    assert shape_of(simplify(source).graph.input[0]) == [1, 3, name, name]


@pytest.mark.parametrize(
    ("shape", "message"),
    [("x=1x4", "only free dimensions"), ("x=1x3x1", "only free"), ("z=1x3", "no input 'z'.*'x'")],
)
def test_a_shape_that_does_not_fit_is_refused(shape, message):
    with pytest.raises(InputError, match=message):
        simplify(model("(float[N,3] x) => (float[N,3] y) { y = Relu(x) }"), shape)


def test_an_invalid_node_is_named():
    with pytest.raises(InputError, match=r"node 'y' \(Reshape\): cannot reshape 2x5x8 to 7x3"):
        simplify(model(ROWS + "{ y = Reshape(x, s) }", s=[7, 3]))


NORM = {
    "g": noise(4, seed=1),
    "b": noise(4, seed=2),
    "m": noise(4, seed=3),
    "v": noise(4, low=0.1),
}


@pytest.mark.parametrize(
    ("layer", "weights"),
    [
        ("Conv<group=2>(x, w)", (4, 2, 3, 3)),
        ("Conv(x, w, m)", (4, 4, 1, 1)),
        ("ConvTranspose<group=2, strides=[2,2]>(x, w, m)", (4, 2, 2, 2)),
    ],
)
def test_batch_norm_folds_into_a_convolution(layer, weights):
    text = IMAGE + f"{{ c = {layer}\n y = BatchNormalization<epsilon=0.01>(c, g, b, m, v) }}"
    assert len(simplified(model(text, w=noise(*weights), **NORM)).graph.node) == 1


@pytest.mark.parametrize(("transposed", "weights"), [(0, (5, 4)), (1, (4, 5))])
def test_batch_norm_folds_into_a_gemm(transposed, weights):
    text = f"""(float[3,5] x) => (float[3,4] y) {{
        c = Gemm<transB={transposed}, alpha=0.5, beta=2.0>(x, w, row)
        y = BatchNormalization(c, g, b, m, v) }}"""
    source = model(text, w=noise(*weights), row=noise(1, 4), **NORM)
    assert operators(simplified(source)) == ["Gemm"]


def test_frozen_norms_fold_without_changing_shared_weights():
    text = """{ c = Conv(x, w)
        d = Mul(g, c)
        e = Sub(b, d)
        f = Div(e, two)
        other = Conv(x, w)
        y = Add(f, other) }"""
    constants = {"w": noise(4, 4, 3, 3), "g": noise(1, 4, 1, 1), "b": noise(4, 1, 1), "two": 2.0}
    assert operators(simplified(model(IMAGE + text, **constants))) == ["Conv", "Conv", "Add"]


@pytest.mark.parametrize(
    "step", ["y = Mul(c, row)", "y = Div(g, c)", "d = Mul(c, g) y = Add(c, d)"]
)
def test_what_is_not_one_channel_map_stays(step):
    constants = {"w": noise(4, 4, 3, 3), "g": noise(4, 1, 1), "row": noise(4)}
    source = model(IMAGE + f"{{ c = Conv(x, w) {step} }}", **constants)
    assert operators(simplified(source)) == operators(source)


@pytest.mark.parametrize(("value", "left"), [(0.0, ["Conv"]), (1.0, ["Pad", "Conv"])])
def test_a_convolution_takes_over_padding_with_zeros(value, left):
    text = IMAGE + "{ p = Pad(x, pads, value) y = Conv<pads=[1,0,0,0]>(p, w) }"
    source = model(text, pads=[0, 0, 0, 1, 0, 0, 2, 1], value=value, w=noise(2, 4, 3, 3))
    assert operators(simplified(source)) == left


def test_idle_nodes_go_and_the_output_keeps_its_name():
    text = """{ r = Relu(x)
        a = Add(r, mask)
        c = Cast<to=1>(a)
        d, unused = Dropout(c)
        w = Where(all, d, mask)
        again = Relu(x)
        m = Mul(w, again)
        y = Identity(m) }"""
    source = model(ROWS + text, mask=np.zeros((1, 5, 8), "f"), all=np.ones(8, bool))
    assert operators(simplified(source)) == ["Relu", "Mul"]


@pytest.mark.parametrize(
    "step", ["Slice(x, last, far, last, last)", "Pad(x, shift)", "Sub(zero, x)", "Add(x, wide)"]
)
def test_nodes_that_only_look_idle_stay(step):
    constants = {"last": [-1], "far": [-99], "shift": [0, 1, 0, 0, -1, 0], "zero": 0.0}
    text = f"(float[1,5,8] x) => (float[?,?,?] y) {{ t = {step} y = Relu(t) }}"
    source = model(text, wide=np.zeros((3, 1, 1), "f"), **constants)
    assert len(simplified(source).graph.node) == 2


def test_outputs_may_be_inputs_constants_or_each_other():
    text = """(float[2] x) => (float[2] a, float[2] b, float[2] c, int64[1] d) {
        a = Identity(x)
        b = Relu(x)
        c = Identity(b)
        d = Shape(x) }"""
    assert operators(simplified(model(text))) == ["Identity", "Relu", "Identity"]


@pytest.mark.parametrize(
    ("opset", "step"),
    [
        (7, 'Upsample<scales=[1.0,1.0,2.0,3.0], mode="nearest">(x)'),
        (9, 'Upsample<mode="linear">(x, up)'),
        (10, "Resize(x, up)"),
        (10, "Resize(x, down)"),
        (10, 'Resize<mode="linear">(x, down)'),
        (9, "Slice<starts=[1,-4], ends=[3,99], axes=[1,3]>(x)"),
        (7, "Clip<min=-0.5>(x)"),
        (10, "Clip<max=0.25>(x)"),
        (7, "Pad<pads=[0,0,1,2,0,1,0,0], value=3.0>(x)"),
        (10, 'Pad<pads=[0,0,1,2,0,0,2,0], mode="reflect">(x)'),
        (11, "ReduceSum<axes=[2]>(x)"),
        (7, "Softmax(x)"),
        (11, "LogSoftmax<axis=2>(x)"),
        (12, "Softmax<axis=3>(x)"),
        (9, "Scatter<axis=1>(x, index, update)"),
        (7, "BatchNormalization<spatial=1>(x, g, b, m, v)"),
    ],
)
def test_old_operators_keep_their_meaning(opset, step):
    constants = {"up": [1.0, 1.0, 1.5, 2.0], "down": [1.0, 1.0, 0.7, 0.5], "update": [[[[9.0]]]]}
    source = model(IMAGE + f"{{ y = {step} }}", opset, index=[[[[2]]]], **constants, **NORM)
    result = simplified(source)
    assert result.opset_import[0].version == 13
    assert len(result.graph.node) == 1 or "Softmax" in step and "axis=3" not in step
    assert all(shape_of(result.graph.output[0]))


def test_subgraphs_are_raised_with_their_graph():
    text = """(float[1,4] x, bool flag) => (float[?] y) {
        r = Relu(x)
        y = If(flag) <
            then_branch = first () => (float[?] a) { a = Squeeze<axes=[0]>(r) },
            else_branch = second () => (float[?] b) {
                k, i = TopK<k=4>(r)
                b = ReduceSum<axes=[0], keepdims=0>(k) }> }"""
    for flag in (False, True):
        feeds = {"x": noise(1, 4), "flag": np.array(flag)}
        assert operators(simplified(model(text, 9), feeds=feeds)) == ["Relu", "If"]


def test_opset_6_is_refused_with_a_way_out():
    with pytest.raises(UnsupportedError, match="opset 6 is too old.*version_converter"):
        simplify(model(ROWS + "{ y = Relu(x) }", 6))


@pytest.mark.parametrize(("size", "left"), [(1, ["ReduceSum"]), (3, ["Relu"])])
def test_an_if_on_a_shape_becomes_its_branch(size, left):
    text = f"""(float[{size},4] x) => (float[?,?] y) {{
        s = Shape<end=1>(x)
        flag = Equal(s, one)
        y = If(flag) <
            then_branch = first () => (float[?] a) {{
                axes = Constant<value_ints=[0]>()
                a = ReduceSum<keepdims=0>(x, axes) }},
            else_branch = second () => (float[?,?] a) {{ a = Relu(x) }}> }}"""
    source = model(text, one=[1])
    source.graph.output[0].type.tensor_type.ClearField("shape")
    assert operators(simplified(source)) == left


def test_float16_becomes_float32():
    text = """(float16[2,5,8] x) => (float16[2,5,3] y) {
        half = Constant<value=float16 {14336}>()
        wide = Cast<to=1>(x)
        r = Relu(wide)
        narrow = Cast<to=10>(r)
        m = MatMul(narrow, w)
        y = Mul(m, half) }"""
    source = model(text, w=noise(8, 3).astype(np.float16))
    result, feeds = simplify(source), inputs_for(source)
    assert operators(result) == ["Relu", "MatMul", "Mul"]
    assert_close(run(result, {"x": feeds["x"].astype("f")}), run(source, feeds), 2e-3)


FUNCTIONS = """
    <domain: "own", opset_import: ["": 17, "own": 1]>
    Twice <slope> (a) => (c) { b = own.Leak<slope: float = @slope>(a)  c = own.Leak(b) }
    <domain: "own", opset_import: ["": 17]>
    Leak <slope: float = 0.5> (a, top) => (c) {
        b = LeakyRelu<alpha: float = @slope>(a)
        c = Clip(b, , top) }"""


def test_local_functions_are_inlined_with_their_attributes():
    text = ROWS + "{ b = own.Twice<slope=0.1>(x) y = own.Leak<slope=3.0>(b, top) }" + FUNCTIONS
    source = model(text, domains=["own"], top=0.5)
    result, x = simplify(source), noise(2, 5, 8)
    assert operators(result) == ["LeakyRelu", "Clip"] * 3
    assert not result.functions
    assert_close(run(result, {"x": x}), {"y": np.where(x < 0, x * 0.15, np.minimum(x, 0.5))})


def test_a_function_that_calls_itself_is_refused():
    text = """{ y = own.Again(x) }
        <domain: "own", opset_import: ["own": 1]> Again (a) => (b) { b = own.Again(a) }"""
    with pytest.raises(InputError, match="beyond the limit of 32 levels"):
        simplify(model(ROWS + text, domains=["own"]))


NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "six": 6.0, "zero": 0.0, "eps": 1e-3}
NUMBERS |= {"root2": 2**0.5, "k": 0.7978845608, "c": 0.044715, "sixth": 1 / 6, "less": -0.5}


@pytest.mark.parametrize(
    ("steps", "fused"),
    [
        ("a=Div(t,root2) b=Erf(a) d=Add(b,one) e=Mul(t,d) y=Mul(e,half)", "Gelu"),
        ("a=Div(t,root2) b=Erf(a) d=Add(one,b) e=Mul(half,t) y=Mul(e,d)", "Gelu"),
        (
            "p=Pow(t,three) q=Mul(p,c) r=Add(t,q) s=Mul(r,k) u=Tanh(s) v=Add(u,one) "
            "w=Mul(v,half) y=Mul(t,w)",
            "Gelu",
        ),
        ("a=Add(t,three) b=Clip(a,zero,six) d=Mul(t,b) y=Div(d,six)", "HardSwish"),
        ("a=HardSigmoid<alpha=0.16666667>(t) y=Mul(a,t)", "HardSwish"),
        ("a=HardSigmoid(t) y=Mul(a,t)", None),
        ("a=Add(t,three) b=Relu(a) d=Mul(t,b) y=Mul(d,sixth)", None),
        ("a=Div(t,two) b=Erf(a) d=Add(b,one) e=Mul(t,d) y=Mul(e,half)", None),
    ],
)
def test_activations_fuse_only_when_they_are_the_same_function(steps, fused):
    source = model(ROWS + f"{{ t = Mul(x, six) {steps} }}", 13, **NUMBERS)
    assert operators(simplified(source)) == (["Mul", fused] if fused else operators(source))


CENTRE = "m=ReduceMean<axes=[AXES]>(x) d=Sub(x,m) "
SPREAD = "s=Pow(d,two) v=ReduceMean<axes=[AXES]>(s) e=Add(v,eps) "


@pytest.mark.parametrize(
    ("axes", "steps", "left"),
    [
        ("-1", CENTRE + SPREAD + "r=Sqrt(e) n=Div(d,r) h=Mul(n,g) y=Add(h,b)", "Layer"),
        ("1,2", CENTRE + SPREAD + "r=Pow(e,less) y=Mul(r,d)", "Layer"),
        ("1", CENTRE + SPREAD + "r=Sqrt(e) y=Div(d,r)", "Transpose Layer Transpose"),
        (
            "2",
            CENTRE + SPREAD + "r=Sqrt(e) i=Reciprocal(r) f=Mul(i,g) p=Mul(x,f) q=Mul(m,f) "
            "o=Sub(b,q) y=Add(p,o)",
            "Layer",
        ),
        ("2", "d=Relu(x) " + SPREAD + "r=Sqrt(e) i=Div(one,r) n=Mul(d,i) y=Mul(g,n)", "Relu RMS"),
    ],
)
def test_norms_fuse(axes, steps, left):
    text = ROWS + "{" + steps.replace("AXES", axes) + "}"
    result = simplified(model(text, 11, g=noise(8), b=noise(8, seed=1), **NUMBERS))
    assert " ".join(operators(result)).replace("Normalization", "") == left


def test_a_norm_with_two_kinds_of_axes_stays():
    steps = CENTRE.replace("AXES", "1") + SPREAD.replace("AXES", "2") + "r=Sqrt(e) y=Div(d,r)"
    result = simplified(model(ROWS + "{" + steps + "}", 13, **NUMBERS))
    assert "LayerNormalization" not in operators(result)


@pytest.mark.parametrize("opset", [13, 18])
def test_transposes_around_channels_last_nodes_cancel(opset):
    mean = "ReduceMean<axes=[1,2]>(r)" if opset < 18 else "ReduceMean(r, plane)"
    text = f"""{{ c = Conv(x, w)
        t = Transpose<perm=[0,2,3,1]>(c)
        a = Add(t, bias)
        r = Relu(a)
        m = {mean}
        gated = Mul(r, m)
        both = Concat<axis=-1>(gated, t)
        p = Pad(both, pads, fill)
        s = Slice(p, starts, ends)
        left, right = Split<axis=3>(s, sizes)
        soft = Softmax(left)
        sum = Add(soft, right)
        back = Transpose<perm=[0,3,1,2]>(sum)
        y = Conv(back, w) }}"""
    constants = {"pads": [0, 1, 0, 0, 0, 0, 2, 0], "starts": [0, 1, 2], "ends": [1, 7, 9]}
    constants |= {"w": noise(4, 4, 1, 1), "bias": noise(4), "plane": [1, 2], "sizes": [4, 4]}
    assert "Transpose" not in operators(
        simplified(model(IMAGE + text, opset, fill=1.0, **constants))
    )


def test_a_transpose_that_nothing_undoes_stays_where_it_is():
    source = model(ROWS + "{ t = Transpose<perm=[0,2,1]>(x) r = Relu(t) y = Softmax(r) }")
    assert operators(simplified(source)) == operators(source)


@pytest.mark.parametrize(
    "equation",
    [
        "bij,bkj->bik",
        "bij, bkj -> kbi",
        "...ij,...kj->...ik",
        "bij,bkj",
        "aij,bkj->ib",
        "bij,bkj->",
    ],
)
def test_einsum_becomes_a_matrix_product(equation):
    text = f"""(float[2,3,4] a, float[2,5,4] b) => (float y) {{
        y = Einsum<equation="{equation}">(a, b) }}"""
    source = model(text)
    source.graph.output[0].type.tensor_type.ClearField("shape")
    left = operators(simplified(source))
    assert "Einsum" not in left
    assert left.count("MatMul") == 1


def test_initializers_listed_as_inputs_are_constants():
    text = "(float[2,8] x, float[8,3] w) => (float[2,3] y) { y = MatMul(x, w) }"
    result = simplified(model(text, w=noise(8, 3)))
    assert [port.name for port in result.graph.input] == ["x"]


def test_a_constant_beyond_the_limit_is_left_uncomputed():
    text = "(float[1] x) => (float[?] y) { big = ConstantOfShape(size) y = Add(x, big) }"
    assert operators(simplify(model(text, size=[2**30]))) == ["ConstantOfShape", "Add"]


def test_other_peoples_models_compute_the_same(shared):
    pinned = {"ppocr_v2_cls": ["1x3x48x192"], "silero_vad": ["input=1x576", "state=2x1x128"]}
    for path in sorted((shared / "data" / "models").glob("*.onnx")):
        source = onnx.load(path)
        result = simplify(source, *pinned.get(path.stem, []))
        feeds = inputs_for(result)
        if "sr" in feeds:
            feeds["sr"] = np.array(16000)
        is_half = "fp16" in path.name
        narrow = {k: v.astype(np.float16) if is_half else v for k, v in feeds.items()}
        assert_close(run(result, feeds), run(source, narrow), 2e-2 if is_half else 1e-3)


def test_a_concat_reads_the_longest_that_it_starts_with():
    text = """(float[1,2,2] a, float[1,2,2] b, float[1,2,2] c)
        => (float[?,?,?] four, float[?,?,?] three, float[?,?,?] two, float[?,?,?] across) {
        four = Concat<axis=1>(a, b, c, a)
        two = Concat<axis=1>(a, b)
        three = Concat<axis=1>(a, b, c)
        across = Concat<axis=2>(a, b, c) }"""
    parts = {node.output[0]: " ".join(node.input) for node in simplified(model(text)).graph.node}
    assert parts == {"two": "a b", "three": "two c", "four": "three a", "across": "a b c"}
