"""What is read must be as ONNX defines it, and so must what is written."""

import attribute_table
import onnx
import pytest
from conftest import ROOT
from onnx_text import assert_close, inputs_for, model, noise, operators, run, simplify

from tilewright import errors, quantize_onnx_model

IMAGE = "(float[1,2,10,5] x) => (float[a,b,c,d] y)"


def test_the_attribute_table_is_that_of_the_onnx_package():
    assert attribute_table.TABLE.read_text() == attribute_table.render()
    newest = f"TW_NEWEST_OPSET = {onnx.defs.onnx_opset_version()} "
    assert newest in (ROOT / "src/passes/rewrite.h").read_text()


@pytest.mark.parametrize(
    "node, opset, message",
    [
        ("Conv<stride=[2,2]>(x,w)", 17, r"no attribute 'stride' \(it has auto_pad, .*strides\)"),
        ("Conv<strides=2>(x,w)", 17, "'strides' is an integer, and must be a list of integers"),
        ("LeakyRelu<alpha:int=1>(x)", 17, "'alpha' is an integer, and must be a float"),
        ("Relu<alpha=0.1>(x)", 17, r"no attribute 'alpha' \(it has none\)"),
        ("ReduceMean<axes=[1]>(x)", 18, "no attribute 'axes' since opset 18"),
        ("Clip<max=6.0>(x)", 13, "no attribute 'max' since opset 11"),
        (
            "If<then_branch=g1()=>(t){t=Elu<alfa=2.0>(x)}, else_branch=g2()=>(e){e=Neg(x)}>(yes)",
            17,
            "no attribute 'alfa'",
        ),
    ],
)
def test_an_attribute_that_nothing_would_read_is_refused(node, opset, message):
    with pytest.raises(errors.InputError, match=message):
        simplify(model(f"{IMAGE} {{ y = {node} }}", opset, w=noise(3, 2, 1, 1), yes=True))


def test_attributes_of_tools_and_of_other_domains_pass():
    text = f"{IMAGE} {{ r = Relu<__note=1>(x) y = mine.Relu<gain=2>(r) }}"
    assert operators(simplify(model(text, domains=["mine"]))) == ["Relu", "Relu"]


@pytest.mark.parametrize("command", ["simplify", "quantize", "fix"])
def test_an_opset_from_the_future_gets_a_warning(tilewright, tmp_path, command):
    newest = onnx.defs.onnx_opset_version()
    for opset in (newest, newest + 1):
        onnx.save(model(f"{IMAGE} {{ y = Relu(x) }}", opset), tmp_path / "m.onnx")
        said = tilewright(command, tmp_path / "m.onnx", "-o", tmp_path / "out.onnx").stderr
        assert said.count(f"has opset {opset}") == (opset > newest)


POOL = "kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1"
WIDE = "strides=[3,2], auto_pad="


@pytest.mark.parametrize(
    "node, opset",
    [
        (f"MaxPool<{POOL}>(c)", 17),
        ("MaxPool<kernel_shape=[1,1], strides=[2,3], ceil_mode=1>(c)", 17),
        (f"AveragePool<{POOL}>(c)", 17),
        (f"AveragePool<{POOL}, count_include_pad=1>(c)", 19),
        ("Resize(c,,both)", 17),
        ('Resize<mode="linear">(c,,one)', 17),
        ('Resize<mode="cubic", axes=[3,2]>(c,,pair)', 19),
        ('Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(c,,both)', 17),
        (f'ConvTranspose<{WIDE}"SAME_UPPER">(c,k)', 17),
        (f'ConvTranspose<{WIDE}"SAME_LOWER">(c,k)', 17),
        (f'ConvTranspose<{WIDE}"SAME_UPPER", output_padding=[1,1]>(c,k)', 17),
        (f'ConvTranspose<{WIDE}"SAME_UPPER">(c,w)', 17),
        (f'ConvTranspose<{WIDE}"SAME_LOWER", output_padding=[1,1]>(c,w)', 17),
        ("Relu(c)", 28),
    ],
)
def test_written_files_pass_the_full_check_and_load(tmp_path, node, opset):
    source = model(
        f"{IMAGE} {{ c = Conv(x,w) y = {node} }}",
        opset,
        w=noise(2, 2, 1, 1),
        k=noise(2, 2, 4, 3),
        both=[1, 1, 0.7, 0.7],
        one=[1, 1, 0.7, 1],
        pair=[1.5, 0.7],
    )
    feeds = inputs_for(source)
    onnx.save(source, tmp_path / "m.onnx")
    path = quantize_onnx_model(tmp_path / "m.onnx", [feeds], output_folder=tmp_path).model_path
    for written, tolerance in [(simplify(source), 1e-5), (onnx.load(path), 0.03)]:
        onnx.checker.check_model(written, full_check=True)
        assert_close(run(written, feeds), run(source, feeds), tolerance)
