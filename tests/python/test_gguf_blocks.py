"""DequantizePacked folds to the weights that onnx's own evaluator gives."""

import numpy as np
import pytest
from onnx import numpy_helper, save
from onnx.reference import ReferenceEvaluator
from onnx_text import model, simplify

import tilewright as tw

BLOCK_BYTES = dict(q4_0=18, q4_1=20, q5_0=22, q5_1=24, q8_0=34, iq4_nl=18, mxfp4=17)


def adding(name, size):
    text = f"""(float[8,64] x) => (float[8,64] y) {{
        w = DequantizePacked<format="gguf:{name}", shape=[8,64]>(blocks) y = Add(x, w) }}"""
    return model(text, 28, blocks=np.random.default_rng(0).integers(0, 256, size, "B"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", BLOCK_BYTES)
def test_the_weights_are_exact(name):
    source = adding(name, 16 * BLOCK_BYTES[name])
    (expected,) = ReferenceEvaluator(source).run(["w"], {"x": np.zeros((8, 64), "f")})
    (weights,) = simplify(source).graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(weights), expected)


def test_a_short_input_is_named(tmp_path):
    save(adding("q4_0", 287), tmp_path / "short.onnx")
    with pytest.raises(tw.Error, match="not the bytes of that shape"):
        tw.Job(tmp_path / "short.onnx").compile()
