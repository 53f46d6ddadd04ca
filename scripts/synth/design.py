"""Elaborates tw_top with Yosys, and cuts the result into the blocks' own sources."""

from __future__ import annotations

import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .blocks import BLOCKS, PARAMETERS, Block

TOP = "tw_top"
PORT = re.compile(r"^  wire (?:width (\d+) )?.*\b(input|output) \d+ (?:signed )?\\(\S+)$", re.M)
MACRO = "tw_sram"


class ToolError(Exception):
    pass


def run(command: list[str], folder: Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise ToolError(f"{command[0]} failed in {folder}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def digest(*texts: str) -> str:
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:16]


def yosys(script: str, folder: Path, name: str) -> None:
    (folder / f"{name}.ys").write_text(script)
    run(["yosys", "-q", "-t", "-l", f"{name}.log", f"{name}.ys"], folder)


@dataclass
class Instance:
    kind: str  # its module in the RTL
    text: str  # in RTLIL, where each instance has a module of its own

    def ports(self, direction: str) -> dict[str, int]:
        return {n: int(width or 1) for width, d, n in PORT.findall(self.text) if d == direction}

    def as_black_box(self) -> str:
        wires = [match.group() for match in PORT.finditer(self.text)]
        return "\n".join(["attribute \\blackbox 1", self.text.split("\n")[0], *wires, "end\n"])


Design = dict[str, Instance]  # by path below tw_top, which is ""


def elaborate(rtl: Path, folder: Path) -> Design:
    """Reads the files that Verilator reads. Processes stay whole, since that is quick."""
    (folder / "rtl").unlink(missing_ok=True)
    (folder / "rtl").symlink_to(rtl.resolve())
    parameters = " ".join(f"-G {name}={value}" for name, value in PARAMETERS.items())
    yosys(
        f"read_slang -F rtl/memory.f -F rtl/core.f --top {TOP} {parameters} --keep-hierarchy "
        "--ignore-assertions --unroll-limit 1000000 --no-proc\nwrite_rtlil design.il\n",
        folder,
        "design",
    )
    # Without line numbers, an edit to one module leaves the others' text as it was.
    text = re.sub(r"^ *attribute \\src .*\n", "", (folder / "design.il").read_text(), flags=re.M)
    modules = re.finditer(rf"^module \\(\w+)(?:\${TOP}\.(\S+))?\n.*?^end\n", text, re.M | re.S)
    return {module[2] or "": Instance(module[1], module.group()) for module in modules}


def with_latches_inferred(rtl: Path, folder: Path) -> Path:
    """A copy to check. Of a latch in always_comb, Yosys would silently make a loop of gates."""
    copy = folder / "checked-rtl"
    shutil.rmtree(copy, ignore_errors=True)
    for source in shutil.copytree(rtl, copy).rglob("*.sv"):
        source.write_text(source.read_text().replace("always_comb", "always @*"))
    return copy


def members(design: Design, block: Block) -> tuple[list[str], list[str]]:
    """The paths that are flattened into a block, and those of the others that it instantiates."""
    roots = {other.path for other in BLOCKS} | {p for p in design if design[p].kind == MACRO}
    below = [path for path in design if path and path.startswith(block.prefix)]
    others = [path for path in below if path in roots]
    reached = [p for p in below if not any(p.startswith(other + ".") for other in others)]
    return [block.path] + [p for p in reached if p not in roots], [p for p in reached if p in roots]


def source_of(design: Design, block: Block) -> str:
    own, others = members(design, block)
    texts = [design[path].text for path in own] + [design[p].as_black_box() for p in others]
    return "attribute \\top 1\n" + "".join(texts)
