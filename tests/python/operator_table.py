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
import warnings
import zlib
from collections import defaultdict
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
REWRITTEN = {
    "Attention",
    "RotaryEmbedding",
    "Einsum",
    "QLinearConv",
    "QLinearMatMul",
    "Scatter",
    "Upsample",
}
INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (4, 8, 16, 32, 64)]
NAMES = ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL", *INTEGERS]
TYPES = {getattr(TensorProto, name) for name in NAMES}

# Tests whose values we do not give. The page says why.
DISPUTED = re.compile(
    r"cast(like)?_FLOAT(16)?_to_INT4|averagepool_3d_.*_pad_is_1_ceil_mode_is_True"
)


def op_table():
    """Where each operator that we claim can run."""
    lines = subprocess.check_output([BUILD / "tests" / "list_operators"], text=True).splitlines()
    return dict.fromkeys(REWRITTEN, "rewritten") | dict(line.split() for line in lines)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def with_constant_inputs(case, first=0):
    source = onnx.ModelProto()
    source.CopyFrom(case.model)
    for port, value in list(zip(source.graph.input, case.data_sets[0][0], strict=True))[first:]:
        source.graph.initializer.append(numpy_helper.from_array(as_array(value), port.name))
    for imported in source.opset_import:
        imported.version = max(imported.version, 7)  # an operator unchanged since opset 1
    return source


def judge(case):
    """One of "pass", "refused", "differs" and "type", or else what went wrong."""
    ports = [*case.model.graph.input, *case.model.graph.output]
    if any(port.type.tensor_type.elem_type not in TYPES for port in ports):
        return "type"
    try:
        result = simplify(with_constant_inputs(case))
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
            return "differs" if DISPUTED.search(case.name) else "wrong values"
    return "pass"


def fixed_job(case, path):
    """A job in fixed point and its feeds, with the fewest of the last inputs made constants."""
    arrays = [as_array(value) for value in case.data_sets[0][0]]
    for count in range(len(arrays), 0, -1):
        onnx.save(with_constant_inputs(case, count), path)
        feeds = {
            port.name: array.astype("f" if array.dtype.kind == "V" else array.dtype)
            for port, array in zip(case.model.graph.input, arrays[:count], strict=False)
        }
        with contextlib.suppress(errors.InputError, errors.UnsupportedError):
            job = Job(path)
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
    expected = map(as_array, case.data_sets[0][1])
    if all(is_near(want, got) for want, got in zip(expected, outputs.values(), strict=True)):
        return "pass"
    return "wrong values"


def run_cases(table, simulated_share=SIMULATED_SHARE):
    """For each operator, the verdict on each test of it alone: in float, and on the device.

    The device gets the tests that pass in float. Its bits are those of the fixed-point model, so
    only a share of them is also compiled and simulated.
    """
    in_float, on_device = defaultdict(dict), defaultdict(dict)
    with warnings.catch_warnings(), np.errstate(all="ignore"), tempfile.TemporaryDirectory() as tmp:
        warnings.simplefilter("ignore")
        for case in node_cases.collect_testcases():
            op, *others = (node.op_type for node in case.model.graph.node)
            if others or op not in table or "_expanded" in case.name:
                continue
            in_float[op][case.name] = judge(case)
            if in_float[op][case.name] == "pass" and table[op] != "constants":
                simulates = zlib.crc32(case.name.encode()) < simulated_share * 2**32
                on_device[op][case.name] = judge_on_device(case, Path(tmp, "m.onnx"), simulates)
    return in_float, on_device


def render(table, in_float, on_device):
    def counts(names):
        found = [
            [verdict for name in names for verdict in verdicts[name].values()]
            for verdicts in (in_float, on_device)
        ]
        kinds = ("pass", "refused", "differs")
        return [*map(found[0].count, (*kinds, "type")), *map(found[1].count, kinds[:2])]

    passed, refused, differing, types, *device = counts(table)
    lines = [
        TABLE_HEADING,
        f"Of the tests that onnx {ONNX_VERSION} has for these {len(table)} operators, the",
        f"float evaluator passes {passed}, refuses {refused} under the conditions above, and",
        f"differs on {differing}. Another {types} need an element type that tilewright lacks.",
        "",
        "Each that passes, unless its operator is only folded, is then calibrated on its own",
        "inputs, quantized and lowered, with as few of those made constants as will do. It passes",
        f"if its integers are equal, its finite reals reach {FLOOR_DB} dB, and its layers pass",
        f"[their check](checks.md#layers). The device passes {device[0]} and refuses {device[1]}.",
        "",
        "`PYTHONPATH=python python tests/python/operator_table.py` runs them and writes this",
        f"section from the op table. It also compiles and simulates {SIMULATED_SHARE:.0%} of them,",
        "which must give the same bits, and all with `--simulate`.",
        "",
        "| Operator | Runs on | Float: passed | refused | differs | other types "
        "| Device: passed | refused |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name in sorted(table):
        cells = [name, table[name], *(count or "" for count in counts([name]))]
        lines.append("| " + " | ".join(map(str, cells)) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    claimed = op_table()
    results = run_cases(claimed, 1 if "--simulate" in sys.argv else SIMULATED_SHARE)
    for path, verdicts in zip(("float", "device"), results, strict=True):
        for by_case in verdicts.values():
            for case_name, outcome in by_case.items():
                if outcome not in ("pass", "type"):
                    print(f"{path}: {case_name}: {outcome}")
    PAGE.write_text(PAGE.read_text().partition(TABLE_HEADING)[0] + render(claimed, *results))
