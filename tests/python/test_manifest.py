"""A program's metadata is checked as it is read, by jobs and by the host API alike."""

import json
from pathlib import Path

import pytest
from conftest import call

import tilewright as tw

DIGITS = Path(__file__).parents[2] / "examples" / "digits" / "digits.onnx"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("manifest") / "digits.qo"
    call("compile", DIGITS, "-o", path, "--steady-state", "--io-bits", "8")
    return path


def stored_metadata(elf):
    start = elf.index(b'{"version":1,"tilewright"')
    return start, *json.JSONDecoder().raw_decode(elf[start:].decode("latin-1"))


def with_member(program, path, value):
    """A copy in which one member has another value, or none."""
    elf = program.read_bytes()
    start, metadata, size = stored_metadata(elf)
    metadata["network"]["layers"][-1]["name"] = ""  # makes room for a longer value
    owner = metadata
    for key in path[:-1]:
        owner = owner[key]
    if value is None:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    text = json.dumps(metadata, separators=(",", ":")).encode().ljust(size)
    assert len(text) == size
    changed = program.with_name("changed.qo")
    changed.write_bytes(elf[:start] + text + elf[start + size :])
    return changed


def test_what_is_read_is_what_was_written(program):
    metadata = tw.get_kernel(program).metadata
    stored = stored_metadata(program.read_bytes())[1]
    for port in stored["network"]["inputs"] + stored["network"]["outputs"]:
        port.update(min=pytest.approx(port["min"]), max=pytest.approx(port["max"]))
    assert metadata == stored
    assert metadata["network"]["modes"] == ["steady-state", "8-bit-io"]


def test_an_unknown_member_is_passed_over(program):
    call("run", with_member(program, ["network", "note"], 1), "--json")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 2, "a newer tilewright may read it"),
        (["hardware", "cores"], 99, 'hardware: "cores"'),
        (["network", "modes"], ["warp"], "there is no mode 'warp'"),
        (["network", "inputs"], None, '"inputs" is missing'),
        (["network", "inputs", 0, "shape"], [1, 0], 'inputs[0]: "shape"'),
        (["network", "inputs", 0, "shape"], [65536, 65536], 'inputs[0]: "shape"'),
        (["network", "inputs", 0, "shape"], [1] * 9, '"shape" has more than 8 items'),
        (["network", "outputs", 0, "stored_as"], "int7", 'outputs[0]: "stored_as"'),
        (["network", "outputs", 0, "frac_bits"], 2**32, 'outputs[0]: "frac_bits"'),
        (["network", "outputs", 0, "min"], None, "outputs[0]"),
        (["network", "layers", 1, "macs"], -1, 'layers[1]: "macs"'),
        (["network", "max_lrm_bytes"], "4", '"max_lrm_bytes"'),
    ],
)
def test_a_wrong_member_is_named(program, path, value, message):
    changed = with_member(program, path, value)
    assert message in call("run", changed, status=2).stderr
    with pytest.raises(tw.Error) as refusal:
        tw.get_kernel(changed)
    assert message in str(refusal.value)
