"""Count the instructions that `compile --target rvv` takes for a MAC, under QEMU.

Each network's integers are also compared with onnxruntime's on its fixed-point model.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MAIN = Path(__file__).resolve().parent.parent / "examples" / "rvv" / "main.c"
CLANG = shutil.which("clang-19") or "clang"
EXECUTED_BLOCK = re.compile(r"Trace .*\[\w+/(\w+)/")


class Conv(NamedTuple):
    outputs: int
    size: int = 1
    groups: int = 1
    has_relu: bool = True


class Network(NamedTuple):
    channels: int
    side: int
    layers: list[Conv]
    is_residual: bool = False


CONVOLUTION = Network(64, 14, [Conv(64, 3)])
BLOCK = Network(24, 28, [Conv(144), Conv(144, 3, 144), Conv(24, has_relu=False)], is_residual=True)
NETWORKS = {
    "3×3 convolution, 64 to 64 channels, 14×14": CONVOLUTION,
    "3×3 convolution, 16 to 16 channels, 32×32": Network(16, 32, [Conv(16, 3)]),
    "MobileNet block, 24 to 144 to 24 channels, 28×28": BLOCK,
    "depthwise 3×3 alone, 96 channels, 28×28": Network(96, 28, [Conv(96, 3, 96)]),
}


def save_model(network: Network, path: Path) -> int:
    """With seeded weights. Gives its MACs."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []
    random, macs = np.random.default_rng(0), 0
    last, channels = "x", network.channels

    def add(op: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{op}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, None, None, None, **attributes))
        return name

    def constant(deviation: float, *shape: int) -> str:
        array = random.normal(0, deviation, shape).astype(np.float32)
        constants.append(numpy_helper.from_array(array, f"c{len(constants)}"))
        return str(constants[-1].name)

    for conv in network.layers:
        inputs = channels // conv.groups
        terms = inputs * conv.size**2
        weights = constant(terms**-0.5, conv.outputs, inputs, conv.size, conv.size)
        bias, pads = constant(0.1, conv.outputs), [conv.size // 2] * 4
        last = add("Conv", last, weights, bias, group=conv.groups, pads=pads)
        last = add("Relu", last) if conv.has_relu else last
        channels = conv.outputs
        macs += terms * channels * network.side**2
    last = add("Add", last, "x") if network.is_residual else last
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, n, *[network.side] * 2])
        for name, n in [("x", network.channels), (last, channels)]
    )
    graph = helper.make_graph(nodes, "network", [x], [y], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return macs


def count_instructions(log: Iterable[str]) -> int:
    """QEMU lists each block's instructions as it translates them, and names it whenever it runs."""
    lengths: dict[int, int] = {}
    start, total = None, 0
    for line in log:
        if executed := EXECUTED_BLOCK.match(line):
            total += lengths[int(executed[1], 16)]
        elif line.startswith("IN:"):
            start = None
        elif line.startswith("0x"):
            if start is None:
                start = int(line.partition(":")[0], 16)
                lengths[start] = 0
            lengths[start] += 1
    return total


def measure(tilewright: Callable[..., object], network: Network, work: Path, vlen: int) -> float:
    """Instructions a MAC for the whole program, with the conversions of its input and output."""
    model, fixed, program = work / "model.onnx", work / "fixed.onnx", work / "network"
    macs = save_model(network, model)
    tilewright("fix", model, "-o", fixed)
    tilewright("compile", fixed, "--target", "rvv", "-o", work)
    flags = "--target=riscv32 -march=rv32im_zve32x_zvl128b -O2 -ffreestanding -nostdlib"
    sources = MAIN, work / "network.c", work / "weights.c"
    subprocess.run(
        [CLANG, *flags.split(), "-fuse-ld=lld", "-I", work, *sources, "-o", program], check=True
    )

    session = onnxruntime.InferenceSession(fixed)
    [port] = session.get_inputs()
    x = np.random.default_rng(0).integers(-(2**30), 2**30, port.shape, np.int32)
    qemu = f"qemu-riscv32 -cpu rv32,v=true,vext_spec=v1.0,vlen={vlen} -d in_asm,exec,nochain"
    command = [*qemu.split(), "-D", str(work / "log"), str(program)]
    done = subprocess.run(command, input=x.tobytes(), stdout=subprocess.PIPE, check=True)
    [expected] = session.run(None, {port.name: x})
    np.testing.assert_array_equal(np.frombuffer(done.stdout, np.int32), expected.ravel())
    with (work / "log").open() as log:
        return count_instructions(log) / macs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilewright", type=Path)
    parser.add_argument("--vlen", type=int, nargs="+", default=[128, 256])
    args = parser.parse_args()

    def tilewright(*words: object) -> None:
        command = [args.tilewright.resolve(), *map(str, words)]
        subprocess.run(command, check=True, capture_output=True)

    print("| Network |", *(f"VLEN {vlen} |" for vlen in args.vlen))
    print("|---|" + "--:|" * len(args.vlen))
    for title, network in NETWORKS.items():
        with tempfile.TemporaryDirectory() as work:
            counts = [measure(tilewright, network, Path(work), vlen) for vlen in args.vlen]
        print(f"| {title} |", *(f"{count:.2f} |" for count in counts), flush=True)


if __name__ == "__main__":
    main()
