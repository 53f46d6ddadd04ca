"""Language models, judged by onnxruntime: on the float file, and on the fixed-point ones."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import DIGITS, call
from language_models import END, WIDTH, fused, gpt2, llama, write_folder

import tilewright as tw

SENTENCE = "Seven geese flew over the harbour at dawn, and none of them came back that year. "
# A token is a byte. This ends in the third chunk, so that two blocks of the cache are read.
LONG_PROMPT = (SENTENCE * 4)[:261]
# In decibels. Seeded weights pass on more noise than trained ones.
LEAST_SNR = 24


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("language") / "llama")


@pytest.fixture(scope="module")
def text(folder):
    (folder.parent / "text.txt").write_text(SENTENCE * 4)
    return folder.parent / "text.txt"


@pytest.fixture(scope="module")
def model(folder):
    return tw.LanguageModel(folder, check=True)


def float_logits(folder, tokens):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    rows = {"input_ids": tokens, "position_ids": range(len(tokens))}
    inputs = {
        port.name: np.array([rows.get(port.name, [1] * len(tokens))], np.int64)
        if len(port.shape) == 2
        else np.zeros((1, port.shape[1], 0, port.shape[3]), "f")
        for port in session.get_inputs()
    }
    return session.run(["logits"], inputs)[0][0]


def snr_against_float(folder, generation):
    real = float_logits(folder, generation.tokens[:-1])[-len(generation.logits) :]
    return 10 * np.log10((real**2).sum() / ((real - generation.logits) ** 2).sum())


def fixed_point_logits(out, tokens, prompt_length):
    """What onnxruntime makes of the saved models. Their caches start as noise."""
    sessions = {
        name: onnxruntime.InferenceSession(out / f"{name}.onnx") for name in ("prompt", "token")
    }
    metadata = json.loads(sessions["token"].get_modelmeta().custom_metadata_map["tilewright.fixed"])
    axes = {port["name"]: port["cache_axis"] for port in metadata["inputs"][2:]}
    random = np.random.default_rng(0)
    caches = {
        port.name: random.integers(-128, 128, port.shape, np.int8)
        for port in sessions["token"].get_inputs()[2:]
    }
    chunk, position, rows = sessions["prompt"].get_inputs()[0].shape[1], 0, []
    while position < len(tokens) - 1:
        count = max(min(chunk, prompt_length - position), 1)
        inputs = {"input_ids": [tokens[position : position + count]], "position": [position]}
        if count > 1:
            inputs["input_ids"] = np.pad(inputs["input_ids"], [(0, 0), (0, chunk - count)])
            inputs["last_row"] = [count - 1]
        inputs = {name: np.array(value, np.int32) for name, value in inputs.items()}
        logits, *fresh = sessions["prompt" if count > 1 else "token"].run(None, inputs | caches)
        for (name, axis), new in zip(axes.items(), fresh, strict=True):
            places = slice(position, position + new.shape[axis])
            caches[name].swapaxes(0, axis)[places] = new.swapaxes(0, axis)
        position += count
        if position >= prompt_length:
            rows.append(logits[0, 0] / 2.0 ** metadata["outputs"][0]["frac_bits"])
    return np.array(rows, np.float32)


def test_logits_are_near_float_and_equal_those_of_the_fixed_point_models(folder, model, tmp_path):
    generation = model.generate(LONG_PROMPT, 6)
    assert generation.logits.shape == (6, END + 1)
    assert list(generation.tokens[261:]) == list(generation.logits.argmax(1))
    assert snr_against_float(folder, generation) > LEAST_SNR
    model.save(tmp_path)
    onnx.checker.check_model(tmp_path / "token.onnx", full_check=True)
    expected = fixed_point_logits(tmp_path, generation.tokens, 261)
    np.testing.assert_array_equal(generation.logits, expected)


@pytest.mark.parametrize("length", [1, 2, 127, 128, 129])
def test_an_earlier_and_longer_prompt_leaves_no_trace(folder, model, length):
    generation = model.generate(LONG_PROMPT[-length:], 3)
    assert snr_against_float(folder, generation) > LEAST_SNR


@pytest.mark.parametrize(
    ("body", "hardware", "settings", "least_snr"),
    [
        (gpt2, {"product": "QC-P", "num_cores": 2}, {"context": 300}, LEAST_SNR),
        (fused, {"product": "QC-N", "ocm_size": "128kB"}, {"context": 270}, LEAST_SNR),
        (llama, {"product": "4x4"}, {"context": 264, "weight_bits": 4}, 10),
    ],
)
def test_other_models_on_other_hardware(tmp_path, body, hardware, settings, least_snr):
    folder = write_folder(tmp_path / "model", body, tied=body is not gpt2)
    model = tw.LanguageModel(folder, tw.HWConfig(**hardware), check=True, **settings)
    generation = model.generate(LONG_PROMPT, 3)
    assert snr_against_float(folder, generation) > least_snr
    model.save(tmp_path)
    expected = fixed_point_logits(tmp_path, generation.tokens, 261)
    np.testing.assert_array_equal(generation.logits, expected)


def test_the_cache_is_read_as_far_as_it_is_filled_and_written_a_row_at_a_time(model):
    short, long = (model.generate(prompt, 2).report for prompt in ("four", LONG_PROMPT[:260]))
    a_token = short["cache_bytes_per_token"]
    assert a_token == 2 * 2 * 2 * 16  # layers, keys and values, heads, and their width
    more = long["token"]["ext_read_bytes"] - short["token"]["ext_read_bytes"]
    assert more == pytest.approx(256 * a_token, rel=0.05)
    assert short["token"]["ext_write_bytes"] == long["token"]["ext_write_bytes"]
    assert short["token"]["ext_write_bytes"] < 4 * (END + 1) + 64 * a_token


def test_a_chunk_skips_the_blocks_that_are_empty(model):
    one, three = (model.generate("a" * 128 * n, 1).report["prefill"] for n in (1, 3))
    assert (one["calls"], three["calls"]) == (1, 3)
    assert three["events"]["mac"] > 3.5 * one["events"]["mac"]


def test_weights_are_stored_once(model, tmp_path):
    model.save(tmp_path)
    program = (tmp_path / "program.qo").read_bytes()
    graph = onnx.load(tmp_path / "token.onnx").graph
    constants = [node.attribute[0].t for node in graph.node if node.op_type == "Constant"]
    matrices = [c for c in constants if c.data_type == onnx.TensorProto.INT8 and WIDTH in c.dims]
    assert len(matrices) == 2 * 7 + 2  # the head, and the table of tokens that is tied to it
    for matrix in map(onnx.numpy_helper.to_array, matrices):
        rows = matrix.reshape(-1, matrix.shape[-1])
        assert program.count(rows[:4, :16].T.tobytes()) == 1


def test_draws_follow_the_seed_and_text_comes_in_pieces(model):
    pieces = []
    first = model.generate("Hi", 12, temperature=2, seed=1, on_text=pieces.append)
    assert "".join(pieces) == first.text
    assert len(pieces) > 1
    assert list(model.generate("Hi", 12, temperature=2, seed=1).tokens) == list(first.tokens)
    assert list(model.generate("Hi", 12, temperature=2, seed=2).tokens) != list(first.tokens)


def test_chat_applies_the_template(model):
    written = model.generate("[user]{{ Hi }}<end>[bot]", 1)
    assert list(model.generate("{{ Hi }}", 1, chat=True).tokens) == list(written.tokens)
    assert END in written.tokens


def test_the_command_compiles_once_and_stops_where_it_must(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    copy = shutil.copytree(folder, tmp_path / "model")
    flags = ("generate", copy, "--context=8", "--product=QC-N", "--max-tokens=9", "--json")
    first = json.loads(call(*flags, "--prompt=Hello", "--out", tmp_path / "out").stdout)
    tokens, logits = (np.load(tmp_path / "out" / name) for name in ("tokens.npy", "logits.npy"))
    assert (first["cached"], first["stopped_by"], len(tokens), len(logits)) == ([], "context", 9, 4)
    assert first == json.loads((tmp_path / "out/report.json").read_text())
    assert first["prefill_cycles"] > first["prefill"]["bound"]["cycles"] > 0
    assert first["cycles_per_token"] > first["bound_per_token"] > 0

    (copy / "generation_config.json").write_text(json.dumps({"eos_token_id": [int(tokens[5])]}))
    second = json.loads(call(*flags, "--prompt=Hello").stdout)
    assert second["cached"] == ["quantize", "compile"]
    assert (second["stopped_by"], second["new_tokens"]) == ("end_token", 1)


def test_eval_scores_every_token_once(folder, text, model):
    flags = ("--text", text, "--context=200", "--product=QC-P", "--json")
    report = json.loads(call("eval", folder, *flags).stdout)
    tokens = model.generate(text.read_text(), 1).tokens[:-1]
    surprises = []
    for window in tokens[:201], tokens[200:]:
        logits = float_logits(folder, window[:-1])
        chosen = logits[np.arange(len(logits)), window[1:]]
        surprises += list(np.log(np.exp(logits).sum(1)) - chosen)
    assert report["tokens"] == len(surprises) == len(tokens) - 1
    assert report["float_perplexity"] == pytest.approx(np.exp(np.mean(surprises)), rel=1e-4)
    assert report["perplexity_ratio"] == pytest.approx(1, abs=0.02)
    assert 0 < report["kl_divergence"] < 0.005
    assert report["top1_agreement"] > 0.9


def test_a_sweep_measures_a_token_at_the_end_of_the_context(folder, model, tmp_path):
    flags = ("--ext-read-bw=1GBps,128GBps", "--out", tmp_path, "--json")
    slow, usual = json.loads(call("sweep", folder, *flags).stdout)["points"]
    last = model.generate("Hi", 1).report["by_context"][-1]
    assert usual["model"] == str(folder)
    assert usual["cycles"]["total"] == pytest.approx(last["cycles"], rel=0.03)
    assert slow["fps"] < usual["fps"] / 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--prompt=123456789", "--context=8"], "the prompt has 9 tokens, and --context is 8"),
        (["--prompt="], "--prompt is empty"),
        (["--context=513"], "more than the model's 512 positions"),
        (["--context=7"], "--context: 7 is not from 8"),
        (["--max-tokens=0"], "--max-tokens"),
        (["--temperature=-1"], "--temperature"),
        (["--weight-bits=3"], "--weight-bits"),
        (["--calibrate=absent.txt"], "absent.txt: No such file"),
        (["--clusters=2", "--context=8"], "one stream of tokens"),
    ],
)
def test_bad_flags_are_named(folder, flags, message):
    done = call("generate", folder, "--prompt=Hi", "--max-tokens=1", *flags, status=2)
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_text_in_another_encoding_is_named(folder, tmp_path, encoding):
    (tmp_path / "text.txt").write_text("déjà vu", encoding=encoding)
    with pytest.raises(tw.InputError, match="text.txt is not UTF-8"):
        tw.score_text(folder, tmp_path / "text.txt")


def test_a_window_is_refused_unless_the_context_fits_it(tmp_path):
    folder = write_folder(tmp_path / "model", window=300)
    with pytest.raises(tw.UnsupportedError, match="--context that fits the window"):
        tw.LanguageModel(folder).generate("Hi", 1)


def test_scores_that_are_capped_are_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    capped = onnx.load(copy / "model.onnx")
    scores = next(n for n in capped.graph.node if n.op_type == "Div" and "MatMul" in n.input[0])
    scores.op_type = "Min"
    onnx.save(capped, copy / "model.onnx")
    with pytest.raises(tw.UnsupportedError, match="more than a scale and a mask"):
        tw.LanguageModel(copy).generate("Hi", 1)


def test_a_folder_that_is_no_language_model_is_named(folder, tmp_path):
    with pytest.raises(tw.InputError, match="not a folder with model.onnx: optimum-cli"):
        tw.LanguageModel(tmp_path)
    copy = shutil.copytree(folder, tmp_path / "model")
    shutil.copy(DIGITS / "digits.onnx", copy / "model.onnx")
    with pytest.raises(tw.UnsupportedError, match="no input 'input_ids'"):
        tw.LanguageModel(copy).generate("Hi", 1)


def test_a_fixed_point_file_whose_caches_do_not_fit_is_refused(model, tmp_path):
    model.save(tmp_path)
    file = onnx.load(tmp_path / "token.onnx")
    entry = next(entry for entry in file.metadata_props if entry.key == "tilewright.fixed")
    ports = json.loads(entry.value)
    ports["inputs"][2]["cache_axis"] = ports["outputs"][1]["cache_axis"] = 1
    entry.value = json.dumps(ports)
    onnx.save(file, tmp_path / "token.onnx")
    with pytest.raises(tw.InputError, match="caches do not fit"):
        tw.Job(tmp_path / "token.onnx")
