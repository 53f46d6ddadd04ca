"""The job API, called as scripts for Quadric's SDK call it, and against onnxruntime."""

import _thread
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import ROOT
from onnx import helper, numpy_helper
from PIL import Image

import tilewright as tw
import tilewright.graphutils as gutils
from tilewright import (
    ChimeraJob,
    HWConfig,
    InferenceEngine,
    ModelHelper,
    QuantizedONNXModel,
    batch_inference,
    quadric_quantize,
    quantize_onnx_model,
)

pytestmark = pytest.mark.filterwarnings("ignore:calibrated on seeded noise")

WIDTH, HEIGHT = 20, 12
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SMALL = {"product": "QC-N"}
noise = np.random.default_rng(1).random((6, 1, 3, HEIGHT, WIDTH), np.float32)


def make_network():
    """A transform, a backbone with two results, and a head."""
    random = np.random.default_rng(0)
    weights = {
        "half": np.float32(0.5),
        "w1": random.normal(0, 0.2, (8, 3, 3, 3)),
        "w2": random.normal(0, 0.2, (5, 8, 1, 1)),
    }
    steps = [
        ("/transform/Sub", ["input", "half"], "centred", {}),
        ("/backbone/a/Conv", ["centred", "w1"], "sums", {"pads": [1] * 4}),
        ("/backbone/a/Relu", ["sums"], "fine", {}),
        ("/backbone/b/Conv", ["fine", "w2"], "coarse", {"strides": [2, 2]}),
        ("/head/Sigmoid", ["coarse"], "output", {}),
        ("/head/GlobalAveragePool", ["fine"], "means", {}),
    ]
    shapes = {"input": noise.shape[1:], "output": (1, 5, 6, 10), "means": (1, 8, 1, 1)}
    ports = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes.items()]
    graph = helper.make_graph(
        [helper.make_node(n.split("/")[-1], i, [o], n, **more) for n, i, o, more in steps],
        "network",
        ports[:1],
        ports[1:],
        [numpy_helper.from_array(np.float32(w), name) for name, w in weights.items()],
    )
    opset = helper.make_opsetid("", tw.DEFAULT_ONNX_OPSET)
    return helper.make_model(graph, opset_imports=[opset], ir_version=8)


def on_ort(model, tensors):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = ort.InferenceSession(source, providers=["CPUExecutionProvider"])
    results = session.run(None, {port.name: tensors[port.name] for port in session.get_inputs()})
    return dict(zip([port.name for port in session.get_outputs()], results, strict=True))


def snr(expected, actual):
    return 10 * np.log10(np.sum(np.square(expected)) / (np.sum((expected - actual) ** 2) + 1e-30))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    onnx.save(make_network(), "network.onnx")
    Path("photos").mkdir()
    for index, image in enumerate(noise):
        pixels = (255 * image[0].transpose(1, 2, 0)).astype(np.uint8)
        Image.fromarray(pixels).save(f"photos/{index}.png")


@pytest.fixture
def quantized():
    return quantize_onnx_model("network.onnx", noise)


def test_the_fixed_point_page(quantized, capsys):
    quantized.tensor_ranges_path.unlink()
    with pytest.warns(DeprecationWarning, match=r"HWConfig\(macs_per_pe=8\)"):
        job = ChimeraJob(model_p=quantized.qmodel_path, macs_per_pe=8, quiet_iss=False)
    model = job.convert_to_fxpt_onnx(fxpt_model_path="./onnx/fixed.onnx")
    assert model is job.fxpt_model and model == onnx.load("onnx/fixed.onnx")
    inputs = {"input": noise[0]}
    through_job = job.run_onnx_inf_session(inputs, enable_gpnpu_emulation=True)["output"]

    options = ort.SessionOptions()
    options.add_session_config_entry("session.enable_gpnpu", "1")
    session = ort.InferenceSession("onnx/fixed.onnx", options, ["CPUExecutionProvider"])
    integers = session.run(["output"], {"input": np.int32(noise[0] * 2**27)})[0]
    alone = (integers / (1 << job.outputs[0].frac_bits)).astype(np.float32)
    np.testing.assert_array_equal(through_job, alone, strict=True)

    job.analyze_network()
    assert "coarse" in capsys.readouterr().out
    job.compile(quiet=True)
    assert capsys.readouterr().out == ""
    simulated = job.run_inference_harness(inputs=inputs)["output"]
    np.testing.assert_array_equal(simulated, alone, strict=True)
    assert job.report["hardware"]["macs_per_pe"] == 8
    assert snr(on_ort("network.onnx", inputs)["output"], simulated) > 35


def test_the_backbone_page():
    model = onnx.load("network.onnx")
    util = gutils.CustomOpReplacer(model)
    sub_graph, remainder = util.extract_subgraph_by_name_matching(["/backbone/.*"])
    assert model == make_network()
    assert [node.op_type for node in remainder.graph.node] == ["Sigmoid", "GlobalAveragePool"]
    onnx.save(sub_graph, "backbone.onnx")
    result = quadric_quantize("backbone.onnx", 1, None, None, True, asymmetric_activation=True)
    assert result.qmodel_path == str(Path.cwd() / "backbone_opt_asym_int8_q.onnx")
    job = ChimeraJob(
        model_p=result.qmodel_path,
        hw_config=HWConfig(ocm_size="16MB"),
        trange_file=result.tranges_path,
    )
    job.compile(quiet=True)
    assert list(job.run_inference_harness()) == ["fine", "coarse"]
    assert job.report["outputs"][0]["error"]["quantized"]["snr_db"] > 35
    assert f"{job.report['cycles']['total']:,}" in str(job)
    for _ in range(2):
        run_folder = job.plot_run_statistics()
    assert isinstance(run_folder, str) and Image.open(f"{run_folder}/cycles.png").width > 500
    assert json.loads(Path(run_folder, "report.json").read_text())["macs"] == 54_240


def test_the_transformer_page():
    hw_config = HWConfig(
        product="QC-U",
        ocm_size="8MB",
        lrm_size="4kB",
        macs_per_pe=16,
        clock_freq_ghz=1.56,
        ext_rd_bw="64GBps",
        ext_wr_bw="64GBps",
        num_cores=1,
    )
    mh = ModelHelper(size=(WIDTH, HEIGHT), mean=MEAN, std=STD)
    result = quadric_quantize(
        "network.onnx",
        num_images=4,
        mh=mh,
        calibration_folder="photos",
        synthetic_input=False,
        output_folder="onnx",
    )
    assert result.tranges_path == "onnx/network_opt_sym_int8_q.onnx.tranges"
    job = ChimeraJob(
        result.qmodel_path,
        hw_config=hw_config,
        trange_file=result.tranges_path,
        target_lang="ASM",
        validate_iss=True,
    )
    job.compile()
    assert "vsetvli" in (job.folder / "program.s").read_text()
    image = mh.load_image("photos/0.png").astype(np.float32)
    simulated = job.run_inference_harness(inputs={"input": image}, compare_ort=False)
    session = ort.InferenceSession(result.qmodel_path, providers=["CPUExecutionProvider"])
    for ours, theirs in zip(simulated.values(), session.run(None, {"input": image}), strict=True):
        assert snr(theirs, ours) > 35
    report = job.report
    assert report["check"] == "bit-exact" and report["outputs"][0]["error"] == {}
    assert report["hardware"] == hw_config.to_dict() == job.hw_config.to_dict()
    assert report["latency_ms"] == pytest.approx(report["cycles"]["total"] / 1.56e6)


def test_the_segmentation_page():
    backbone, head = tw.CustomOpReplacer("network.onnx").extract_subgraph_by_edges(
        [], ["coarse", "fine"]
    )
    onnx.save(backbone, "backbone.onnx")
    dataset = [(image[0], "label") for image in noise]
    model: QuantizedONNXModel = quantize_onnx_model(
        "backbone.onnx", dataset, asymmetric_activation=True
    )
    assert model.model_path.is_file() and model.tensor_ranges_path.name.endswith(".tranges")
    job = ChimeraJob(model_p=str(model.model_path))
    job.compile(quiet=True)
    head_session = ort.InferenceSession(head.SerializeToString())
    for engine in InferenceEngine.CHIMERA_ORT_INT8, InferenceEngine.CHIMERA_ISS_INT8:
        results = batch_inference(engine, job, list(noise), head_session=head_session, threads=3)
        for image, outputs in zip(noise, results, strict=True):
            expected = on_ort("network.onnx", {"input": image}).values()
            assert all(snr(*pair) > 35 for pair in zip(expected, outputs, strict=True))
    assert "data_ocm" in str(job) and "against INT8" in str(job) and "mse" in str(job)
    after_batch = job.report["outputs"]
    job.run_inference_harness(noise[-1])
    assert after_batch == job.report["outputs"]
    assert Path(job.plot_run_statistics(), "cycles.png").exists()


def test_pieces_compute_the_whole():
    pieces = tw.CustomOpReplacer(make_network()).split_by_name_matching("/backbone/")
    tensors = {"input": noise[0]}
    for piece in pieces:
        tensors |= on_ort(piece, tensors)
    for name, expected in on_ort("network.onnx", tensors).items():
        np.testing.assert_allclose(tensors[name], expected, atol=1e-6)


class Tensor:
    """As much of a PyTorch tensor as the package looks at."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def detach(self):
        return self

    def cpu(self):
        return self.array


class Dataset:
    """As PyTorch's, it has no __iter__, and need not raise IndexError."""

    def __len__(self):
        return len(noise)

    def __getitem__(self, index):
        return Tensor(noise[index % len(noise), 0]), 7


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset,
        lambda: (image for image in noise),
        lambda: [{"input": image, "label": 7} for image in noise],
        lambda: [[Tensor(noise[:4, 0]), [7] * 4], [Tensor(noise[4:, 0]), [7] * 2]],
        lambda: [np.asfortranarray(image.astype(">f8")) for image in noise],
        lambda: [image.tolist() for image in noise],
    ],
)
def test_every_form_of_a_data_set_gives_the_same_model(quantized, dataset):
    other = quantize_onnx_model("network.onnx", dataset(), output_folder="other")
    assert other.model_path.read_bytes() == quantized.model_path.read_bytes()


def test_a_model_with_no_inputs_takes_no_data_set():
    value = numpy_helper.from_array(np.ones(4, "f"))
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [4])
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["y"], value=value)], "g", [], [output]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "empty.onnx")
    with pytest.raises(tw.errors.InputError, match="no inputs"):
        quantize_onnx_model("empty.onnx", [{}])


def test_a_helper_reads_a_folder_as_the_command_does(tilewright):
    Path("photos/notes.txt").write_text("not a photo")
    Path("photos/._0.png").write_text("nor is this")
    helped = tw.quantize("network.onnx", 3, ModelHelper((WIDTH, HEIGHT), MEAN, STD), "photos")
    plain = tw.quantize("network.onnx", 3, None, "photos", output_folder="b", mean=MEAN, std=STD)
    flags = ["--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, STD))]
    flags += ["--samples", 3, "--activations", "symmetric"]
    tilewright("quantize", "network.onnx", "--calibrate", "photos", *flags, "-o", "c.onnx")
    expected = Path("c.onnx").read_bytes()
    assert helped.model_path.read_bytes() == plain.model_path.read_bytes() == expected


def test_a_helper_normalises():
    pixels = np.asarray(Image.open("photos/0.png")) / 255
    image = ModelHelper(size=(WIDTH, HEIGHT), mean=MEAN, std=STD).load_image("photos/0.png")
    np.testing.assert_allclose(image, [((pixels - MEAN) / STD).transpose(2, 0, 1)], atol=1e-5)
    assert ModelHelper(9, channels=1).load_image("photos/0.png").shape == (1, 1, 9, 9)


def test_a_helper_resizes_by_any_factor():
    photo = Image.open("photos/0.png")
    for width in range(2, 2 * WIDTH):
        expected = np.asarray(photo.resize((width, HEIGHT), Image.BILINEAR)).transpose(2, 0, 1)
        image = 255 * ModelHelper((width, HEIGHT)).load_image("photos/0.png")[0]
        np.testing.assert_allclose(image[..., 1:-1], expected[..., 1:-1], atol=1)


def test_each_stage_of_a_float_model():
    job = tw.Job("network.onnx", HWConfig(**SMALL))
    expected = on_ort("network.onnx", {"input": noise[0]})["output"]
    assert job.inputs == [tw.Port("input", noise.shape[1:], None)]
    assert snr(expected, job.run_onnx_inf_session({"input": noise[0]})["output"]) > 100
    with pytest.warns(tw.TilewrightWarning, match="noise"):
        assert 20 < snr(expected, job.run(noise[0], InferenceEngine.QUANTIZED)["output"]) < 100
    fixed = job.run(noise[0], InferenceEngine.FIXED_POINT)["output"]
    np.testing.assert_array_equal(job.run(noise[0])["output"], fixed)


def test_a_compiled_network_is_a_kernel_and_a_model(quantized):
    hardware = HWConfig(**SMALL, ocm_size="1MB", settings={"ext_read_latency": 50})
    job = tw.Job(quantized.model_path, hardware)
    job.compile(quiet=True)
    expected = job.run_inference_harness(noise[0])

    device = tw.DeviceManager().get_device(hardware.to_device_configuration())
    device.load_kernel(tw.get_kernel(job.kernel_path))
    source = device.allocate_and_copy_ndarray(np.int32(noise[0] * 2.0 ** job.inputs[0].frac_bits))
    results = [device.allocate(port.shape, np.dtype(np.int32)) for port in job.outputs]
    device.run_kernel("network", [source, *results])
    for port, result in zip(job.outputs, results, strict=True):
        integers = device.copy_ndarray_from_device(result, port.shape, np.dtype(np.int32))
        np.testing.assert_array_equal(np.float32(integers / 2**port.frac_bits), expected[port.name])

    again = tw.Job(shutil.copy(job.kernel_path, "copy.qo"))
    assert again.hw_config.to_dict() == hardware.to_dict()
    np.testing.assert_array_equal(again.run_inference_harness(noise[0])["means"], expected["means"])
    assert again.report["cycles"] == job.report["cycles"]
    with pytest.raises(tw.InputError, match="past the float stage"):
        again.run(noise[0], InferenceEngine.FLOAT)


def test_integers_stay_integers():
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [2]) for name in "xy"]
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", ports[:1], ports[1:])
    onnx.save(helper.make_model(graph, opset_imports=make_network().opset_import), "negate.onnx")
    x = np.array([2**24 + 1, -3])
    job = tw.Job("negate.onnx")
    for engine in InferenceEngine:
        np.testing.assert_array_equal(job.run(x, engine)["y"], -x, strict=True)


def broken_dataset():
    yield noise[0]
    raise ZeroDivisionError("in the data set")


@pytest.mark.parametrize(
    "mistake, error, cause",
    [
        (lambda: HWConfig(ocm_size="lots"), ValueError, "^ocm_size"),
        (lambda: HWConfig(clock_freq_ghz=-1), ValueError, "^clock_freq_ghz"),
        (lambda: HWConfig(ocm="8MB"), TypeError, "ocm"),
        (lambda: setattr(HWConfig(), "ocm", "8MB"), AttributeError, "ocm"),
        (lambda: tw.Job("missing.onnx"), ValueError, "missing.onnx"),
        (lambda: tw.Job("network.onnx", mac_per_pe=8), ValueError, "mac.per.pe"),
        (lambda: tw.Job("network.onnx", HWConfig(), macs_per_pe=8), ValueError, "hw_config"),
        (lambda: tw.Job("network.onnx", target_lang="CCL"), ValueError, "target_lang"),
        (lambda: tw.Job("network.onnx").plot_run_statistics(), ValueError, "simulated"),
        (lambda: tw.Job("network.onnx").run_onnx_inf_session({"x": 1}), ValueError, "'input'"),
        (lambda: tw.Job("network.onnx").run_onnx_inf_session(noise), ValueError, "1x3x12x20"),
        (lambda: tw.quantize("network.onnx", 1), ValueError, "calibration_folder"),
        (lambda: tw.quantize("network.onnx", 1, ModelHelper(), "."), ValueError, "224x224"),
        (lambda: quantize_onnx_model("network.onnx", []), ValueError, "sample"),
        (lambda: quantize_onnx_model("network.onnx", [noise[0] * np.nan]), ValueError, "NaN"),
        (lambda: quantize_onnx_model("network.onnx", broken_dataset()), ZeroDivisionError, "set"),
        (lambda: ModelHelper(std=0).load_image("photos/0.png"), ValueError, "std"),
    ],
)
def test_a_mistake_names_its_cause_and_writes_nothing(mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake()
    assert sorted(os.listdir()) == ["network.onnx", "photos"]


def test_ctrl_c_stops_the_library():
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        tw.quantize("network.onnx", 10**9, synthetic_input=True)
    assert sorted(os.listdir()) == ["network.onnx", "photos"]


def test_the_example_ends_with_no_difference():
    script = ROOT / "examples/fixed_point/fixed_point.py"
    command = [sys.executable, script, ROOT / "examples/digits/digits.onnx"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    output = subprocess.check_output(command, env=environment, text=True)
    assert "agree: True" in output and output.endswith(": 0.0\n")
