"""Runs the onnx package's node tests, in float and for the device, and writes docs/operators.md.

    PYTHONPATH=python python tests/python/operator_table.py [--simulate]

For the float evaluator a test's inputs become constants, so that simplifying the model evaluates
it. For the device as many stay inputs as can, and the model is calibrated on them.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
import textwrap
import warnings
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
from conftest import BUILD, ROOT
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as node_cases
from onnx_text import simplify

from tilewright import InferenceEngine, Job, errors
from tilewright.quantization import calibrate_on

PAGE = ROOT / "docs" / "operators.md"
TABLE_HEADING = "## Node tests\n"
ONNX_VERSION = ".".join(onnx.__version__.split(".")[:2])
FLOOR_DB = 25
SIMULATED_SHARE = 0.02

# Operators that simplify replaces with others, and which so have no row in the op table.
REWRITTEN = {"QLinearConv", "QLinearMatMul", "Scatter", "Upsample"}
# Rewritten, but only as constants.
TABLES = {"BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix", "OptionalHasElement"}
TABLES |= {"DequantizePacked"}
# The one whose result can have no fixed shape, and is not padded to one.
UNSHAPED = {"Unique"}
INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (4, 8, 16, 32, 64)]
NAMES = ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL", *INTEGERS]
TYPES = {getattr(TensorProto, name) for name in NAMES}

NOT_FINITE = "An input holds NaN or infinity"
# Tests that the device does not pass, by the reason that the page gives.
REASONS = {
    NOT_FINITE: r"cast(like)?_B?(FLOAT|DOUBLE)\d*_to_B?(FLOAT|DOUBLE)"
    r"|isinf|isnan|special_values|mod_float_edge",
    "The result is random": r"bernoulli|training_dropout(_default)?(_mask)?$",
    "It takes the bits of a float, or a uint32 beyond 2³¹": r"bitcast_.*(float|uint32)|pack_uint32",
    "`Scan` at opset 8": r"scan_sum",
    "The result is lost in rounding: a loss of 10⁻⁸, a tie, a float64 next to −1": r"sce_small_loss"
    r"|dynamicquantizelinear$|log1p_near_negative_one_float64",
    "We differ on purpose, as said above": r"cast(like)?_FLOAT(16)?_to_INT4"
    r"|averagepool_3d_.*_pad_is_1_ceil_mode_is_True",
}


def reason_for(name):
    return next((reason for reason, names in REASONS.items() if re.search(names, name)), None)


def op_table():
    """Where each operator that we claim can run."""
    lines = subprocess.check_output([BUILD / "tests" / "list_operators"], text=True).splitlines()
    table = dict.fromkeys(REWRITTEN, "rewritten") | dict(line.split() for line in lines)
    return {op: "constants" if op in TABLES else table[op] for op in table if onnx.defs.has(op)}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def with_constant_inputs(case, kept=()):
    """But for the inputs that are named in `kept`."""
    source = onnx.ModelProto()
    source.CopyFrom(case.model)
    for port, value in zip(source.graph.input, case.data_sets[0][0], strict=True):
        if port.name not in kept:
            source.graph.initializer.append(numpy_helper.from_array(as_array(value), port.name))
    for imported in source.opset_import:
        imported.version = max(imported.version, 7)  # an operator unchanged since opset 1
    return source


def judge(case):
    """One of "pass", "refused", "type" and "empty", or else what went wrong."""
    ports = [*case.model.graph.input, *case.model.graph.output]
    if any(port.type.tensor_type.elem_type not in TYPES for port in ports):
        return "type"
    if not any(as_array(value).size for value in case.data_sets[0][1]):
        return "empty"
    try:
        result = simplify(with_constant_inputs(case))
    except errors.UnsupportedError:
        return "refused"
    except errors.Error as error:
        return str(error)
    if result.graph.node:
        return "refused"
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in result.graph.initializer}
    for port, value in zip(result.graph.output, case.data_sets[0][1], strict=True):
        want, got = as_array(value), values[port.name]
        # All reals are computed as float32, so 16-bit results differ by their own rounding.
        slack = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 0, "float64": 0}.get(want.dtype.name)
        if got.shape != want.shape or got.dtype != (want.dtype if slack is None else np.float32):
            return f"{got.dtype} {got.shape}, not {want.dtype} {want.shape}"
        if slack is None:
            agrees = np.array_equal(got, want)
        else:
            got, want = got.astype(want.dtype).astype("d"), want.astype("d")
            agrees = np.allclose(got, want, case.rtol + slack, 1e-6 + slack, equal_nan=True)
        if not agrees:
            return "wrong values"
    return "pass"


def fixed_job(case, path):
    """A job in fixed point and its feeds, with the fewest of the last inputs made constants."""
    names = [port.name for port in case.model.graph.input]
    arrays = dict(zip(names, map(as_array, case.data_sets[0][0]), strict=True))
    # A Loop's count and condition come before its data.
    order = names[::-1] if case.model.graph.node[0].op_type == "Loop" else names
    for kept in (order[:count] for count in range(len(order), 0, -1)):
        onnx.save(with_constant_inputs(case, kept), path)
        feeds = {
            name: array.astype("f" if array.dtype.kind == "V" else array.dtype)
            for name, array in arrays.items()
            if name in kept and array.size
        }
        with contextlib.suppress(errors.InputError, errors.UnsupportedError):
            job = Job(path)
            if feeds:
                calibrate_on(job._job, [feeds], 1)
            job.prepare(InferenceEngine.FIXED_POINT)
            return job, feeds
    return None, None


def is_near(want, got):
    """Integers are equal, and reals are as near as 8 bits allow wherever they are finite."""
    if want.shape != got.shape:
        return False
    if got.dtype.kind == "i":
        return np.array_equal(want.astype(np.int64), got)
    want = want.astype("d")
    finite = np.isfinite(want)
    signal = (want[finite] ** 2).sum() or 1  # for a result that should be all 0
    return ((want - got)[finite] ** 2).sum() <= signal / 10 ** (FLOOR_DB / 10)


def real_rows(case, padded, count):
    """Of a selection."""
    node = case.model.graph.node[0]
    axis = next((a.i for a in node.attribute if a.name == "axis"), int(node.op_type == "NonZero"))
    return padded.take(range(count.item()), axis)


def judge_on_device(case, path, simulates):
    """Either "pass" or "refused", or else what went wrong."""
    job, feeds = fixed_job(case, path)
    if not job:
        return "refused"
    try:
        job.check_layers(feeds)
        outputs = job.run(feeds, InferenceEngine.FIXED_POINT)
        if simulates and any(
            not np.array_equal(got, outputs[name]) for name, got in job.run(feeds).items()
        ):
            return "the simulator has other bits"
    except errors.Error as error:
        return str(error)
    expected = [array for array in map(as_array, case.data_sets[0][1]) if array.size]
    actual = list(outputs.values())
    if len(actual) > len(expected):
        actual = [real_rows(case, *actual)]
    if all(is_near(want, got) for want, got in zip(expected, actual, strict=True)):
        return "pass"
    return "wrong values"


def run_cases(table, simulated_share=SIMULATED_SHARE):
    """For each operator, the verdict on each test of it alone: in float, and on the device.

    The device's bits are those of the fixed-point model, so only a share of its tests is also
    compiled and simulated.
    """
    in_float, on_device = defaultdict(dict), defaultdict(dict)
    with warnings.catch_warnings(), np.errstate(all="ignore"), tempfile.TemporaryDirectory() as tmp:
        warnings.simplefilter("ignore")
        for case in node_cases.collect_testcases():
            node, *others = case.model.graph.node
            op = node.op_type
            if others or node.domain or op in UNSHAPED or "_expanded" in case.name:
                continue
            is_decoder = op == "ImageDecoder"  # its result's shape is in its input's bytes
            in_float[op][case.name] = verdict = "type" if is_decoder else judge(case)
            if verdict not in ("type", "empty") and table.get(op) != "constants":
                simulates = zlib.crc32(case.name.encode()) < simulated_share * 2**32
                on_device[op][case.name] = judge_on_device(case, Path(tmp, "m.onnx"), simulates)
    return in_float, on_device


def flattened(verdicts):
    return {name: verdict for by_case in verdicts.values() for name, verdict in by_case.items()}


def render(table, in_float, on_device):
    floats, device = Counter(flattened(in_float).values()), flattened(on_device)
    missed = Counter(reason_for(name) for name, verdict in device.items() if verdict != "pass")
    passed = len(device) - missed.total()
    folded = floats.total() - floats["type"] - floats["empty"] - len(device)
    summary = (
        f"The device passes **{passed:,} of {len(device):,}** ({passed / len(device):.1%}) of the "
        f"node tests of onnx {ONNX_VERSION}. That leaves out {floats['type']} with a type that "
        f"tilewright lacks or a result of no fixed shape, {floats['empty']} whose results have no "
        f"elements, {folded} of operators that are only folded, and those of `Unique`. Of the "
        "tests whose inputs are finite, as fixed point needs them to be, it passes "
        f"{passed / (len(device) - missed[NOT_FINITE]):.1%}."
    )
    method = (
        "Each test is calibrated on its own inputs, quantized and lowered, with as few of those "
        "made constants as will do. It passes if its integers are equal, its finite reals reach "
        f"{FLOOR_DB} dB, and its layers pass [their check](checks.md#layers). `PYTHONPATH=python "
        "python tests/python/operator_table.py` runs them and writes this section. It also "
        f"compiles and simulates {SIMULATED_SHARE:.0%} of them, which must give the same bits, and "
        "all with `--simulate`."
    )
    lines = [TABLE_HEADING, textwrap.fill(summary, 100), "", textwrap.fill(method, 106), ""]
    lines += ["| Why the others do not pass | Tests |", "|---|--:|"]
    lines += [f"| {reason} | {missed[reason]} |" for reason in REASONS if missed[reason]]
    lines += ["", "| Operator | Runs on | Tests | Passed in float | On the device |"]
    lines += ["|---|---|--:|--:|--:|"]
    for op in sorted(table):
        own = [verdict for verdict in in_float[op].values() if verdict not in ("type", "empty")]
        counts = len(own), own.count("pass"), list(on_device[op].values()).count("pass")
        lines.append(f"| {op} | {table[op]} | " + " | ".join(str(n or "") for n in counts) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    claimed = op_table()
    results = run_cases(claimed, 1 if "--simulate" in sys.argv else SIMULATED_SHARE)
    for path, verdicts in zip(("float", "device"), results, strict=True):
        for case_name, outcome in flattened(verdicts).items():
            if outcome not in ("pass", "type", "empty"):
                print(f"{path}: {case_name}: {outcome}")
    PAGE.write_text(PAGE.read_text().partition(TABLE_HEADING)[0] + render(claimed, *results))
