"""Measures how the time and memory of reading, simplifying and cutting grow with a graph.

usage: graph_scaling.py TILEWRIGHT        needs GNU time
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

SIZES = (5_000, 20_000, 80_000)
SHAPE = [1, 8, 4, 4]
Block = Callable[[str, str], Iterator[NodeProto]]


def layers(x: str, y: str) -> Iterator[NodeProto]:
    """A residual block on shared weights, with a norm to fold and Transposes to cancel."""
    yield helper.make_node("Conv", [x, "w"], [y + "c"])
    yield helper.make_node("BatchNormalization", [y + "c", "g", "g", "g", "g"], [y + "n"])
    yield helper.make_node("Transpose", [y + "n"], [y + "t"], perm=[0, 2, 3, 1])
    yield helper.make_node("Relu", [y + "t"], [y + "r"])
    yield helper.make_node("Transpose", [y + "r"], [y + "b"], perm=[0, 3, 1, 2])
    yield helper.make_node("Shape", [x], [y + "s"])
    yield helper.make_node("Reshape", [y + "b", y + "s"], [y + "a"])
    yield helper.make_node("Add", [y + "a", x], [y])


def obstacles(x: str, y: str) -> Iterator[NodeProto]:
    """Every other node will not compile, and the others all read the model's input."""
    yield helper.make_node("Mul", [x, "t0"], [y + "m"])
    yield helper.make_node("Unique", [y + "m"], [y])


def write_model(block: Block, size: int, path: Path) -> str:
    """Gives the name of a tensor in the middle."""
    count = size // len(list(block("x", "y")))
    nodes = [node for k in range(count) for node in block(f"t{k}", f"t{k + 1}")]
    ports = [helper.make_tensor_value_info(f"t{k}", 1, SHAPE) for k in range(count + 1)]
    shapes = {"w": (8, 8, 1, 1), "g": (8,)}
    weights = [numpy_helper.from_array(np.full(s, 0.1, "f"), name) for name, s in shapes.items()]
    graph = helper.make_graph(nodes, "g", ports[:1], ports[-1:], weights, value_info=ports[1:-1])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return f"t{count // 2}"


def measure(*command: str | Path) -> str:
    """CPU time and peak memory. A child of this process would count this one's memory too."""
    timed = ["time", "--format", "%U %S %M", *command]
    done = subprocess.run(timed, check=True, capture_output=True, text=True)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return f"{user + system:.2f} s, {kilobytes / 1024:.0f} MB"


def main() -> None:
    tilewright = sys.argv[1]
    print("| Graph | Nodes | `inspect` | `extract` |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        whole, part, rest = (Path(folder, f"{name}.onnx") for name in ("whole", "part", "rest"))
        for block in (layers, obstacles):
            for size in SIZES:
                flags = "--to", write_model(block, size, whole), "-o", part, "--rest", rest
                inspect = measure(tilewright, "inspect", whole)
                extract = measure(tilewright, "extract", whole, *flags)
                print(f"| {block.__name__} | {size:,} | {inspect} | {extract} |")


if __name__ == "__main__":
    main()
