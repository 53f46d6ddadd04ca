"""Reading ONNX files: external data, damage and limits."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_text import assert_close, inputs_for, model, noise, operators, run, simplified, simplify

from tilewright.errors import Error

LAYER = "(float[2,8] x) => (float[2,3] y) { y = MatMul(x, w) }"


@pytest.fixture
def external(tmp_path):
    """The path of a model whose weights are in weights/w.bin beside it."""
    path = tmp_path / "folder" / "model.onnx"
    (path.parent / "weights").mkdir(parents=True)
    options = {"save_as_external_data": True, "location": "weights/w.bin", "size_threshold": 0}
    onnx.save(model(LAYER, w=noise(8, 3)), path, **options)
    return path


def set_entry(path, key, value):
    source = onnx.load(path, load_external_data=False)
    next(e for e in source.graph.initializer[0].external_data if e.key == key).value = value
    path.write_bytes(source.SerializeToString())


def test_external_data_is_read_from_beside_the_model(tilewright, external, tmp_path):
    tilewright("simplify", external, "-o", tmp_path / "out.onnx", cwd=tmp_path)
    source = model(LAYER, w=noise(8, 3))
    feeds = inputs_for(source)
    assert_close(run(onnx.load(tmp_path / "out.onnx"), feeds), run(source, feeds))


def test_links_of_the_hugging_face_cache_are_followed(tilewright, external, tmp_path):
    blobs = tmp_path / "blobs"
    blobs.mkdir()
    weights = external.parent / "weights" / "w.bin"
    external.rename(blobs / "1a")
    weights.rename(blobs / "2b")
    external.symlink_to("../blobs/1a")
    weights.symlink_to("../../blobs/2b")
    tilewright("run", external, "--product=QC-N", "--out", tmp_path / "run")

    (blobs / "2b").rename(tmp_path / "outside.bin")
    (blobs / "2b").symlink_to("../outside.bin")
    assert "outside the model's folder" in tilewright("inspect", external, status=2).stderr
    set_entry(external, "location", "../blobs/1a")
    assert "outside the model's folder" in tilewright("inspect", external, status=2).stderr


@pytest.mark.parametrize("location", ["../outside.bin", "ABSOLUTE", "link.bin", "../folder2/w.bin"])
def test_external_data_outside_the_folder_is_refused(tilewright, external, tmp_path, location):
    (tmp_path / "folder2").mkdir()
    for name in ("outside.bin", "folder2/w.bin"):
        (tmp_path / name).write_bytes(bytes(96))
    (external.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    set_entry(external, "location", location.replace("ABSOLUTE", str(tmp_path / "outside.bin")))
    assert "outside the model's folder" in tilewright("inspect", external, status=2).stderr


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "gone.bin", "'gone.bin': No such file"),
        ("location", "weights", "not a regular file"),
        ("offset", "4", "truncated"),
        ("length", "-1", "not a number"),
        ("length", "92", "expected 96 bytes, found 92"),
    ],
)
def test_damaged_external_data_is_named(tilewright, external, key, value, message):
    set_entry(external, key, value)
    assert message in tilewright("inspect", external, status=2).stderr


def test_every_truncation_is_refused():
    class Truncated:
        def __init__(self, data):
            self.SerializeToString = lambda: data

    data = model(LAYER, w=noise(8, 3)).SerializeToString()
    for size in range(len(data)):
        with pytest.raises(Error, match="truncated|empty"):
            simplify(Truncated(data[:size]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (float[2] y) { y = Add(x, z) }", "'z' is used but never defined"),
        ("(float[2] x) => (float[2] y) { y = Relu(x) y = Abs(x) }", "'y' is defined twice"),
        ("(float[2] x) => (float[2] y) { a = Add(x, y) y = Relu(a) }", "cycle"),
        ("(float[1,1,1,1,1,1,1,1,1] x) => (float y) { y = Relu(x) }", "rank 9 is beyond"),
        ("(float[65536,65536] x) => (float y) { y = Relu(x) }", "limit of 2147483648 elements"),
    ],
)
def test_invalid_graphs_are_refused(text, message):
    with pytest.raises(Error, match=message):
        simplify(model(text))


def test_deep_nesting_is_refused():
    body = "{ y = Identity(x) }"
    for _ in range(24):
        body = f"{{ y = If(x) <then_branch = g () => (bool y) {body}> }}"
    with pytest.raises(Error, match="limit of 64 levels"):
        simplify(model("(bool x) => (bool y) " + body))


def test_nodes_may_come_in_any_order():
    source = model("(float[2] x) => (float[2] y) { y = Abs(a) a = Relu(x) }")
    assert operators(simplify(source)) == ["Relu", "Abs"]


def test_sparse_and_typed_initializers():
    source = model("(float[2,3] x) => (float[2,3] y) { a = Add(x, sparse) y = Mul(a, typed) }")
    source.graph.initializer.append(helper.make_tensor("typed", 1, [3], [1.5, -2, 3]))
    values = helper.make_tensor("sparse", 1, [2], [5, 7])
    indices = onnx.numpy_helper.from_array(np.array([1, 5]), "indices")
    source.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    simplified(source)


def zipped(member):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr(member, "contents")
    return archive.getvalue()


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (zipped("net/data.pkl"), "a PyTorch file"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "a PyTorch file"),
        (zipped("metadata.json"), "a Keras file"),
        (zipped("model.onnx"), "a zip archive"),
        (gzip.compress(b"model", mtime=0), "a gzip archive"),
        (b"GGUF\3\0\0\0" + bytes(16), "a GGUF file"),
        ((16).to_bytes(8, "little") + b'{"w":{"shape":[]}}', "safetensors weights"),
        (b"<!DOCTYPE html><html></html>", "a web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named(tilewright, tmp_path, data, named):
    (tmp_path / "model").write_bytes(data)
    for command in "inspect", "run":
        assert f"but {named}" in tilewright(command, tmp_path / "model", status=2).stderr
