"""Runs a network on the RTL, and records every block's ports in every cycle."""

from __future__ import annotations

import json
import os
import re
import shutil
from pathlib import Path

from .blocks import BLOCKS, L2_BYTES, LRM, LRM_BYTES, MACS, SIDE
from .design import MACRO, Design, members, run

WINDOW = 64  # cycles between two lines of counts
MOST_CYCLES = 200_000  # of a longer run only the start is recorded

# The RTL's own counters, by the names of their events.
COUNTERS = {
    "cycle": "CountCycles",
    "instruction": "CountInstructions",
    "lane_op": "CountLaneOps",
    "mac": "CountProducts",
    "lrm_read_byte": "CountLrmRead",
    "lrm_write_byte": "CountLrmWrite",
    "l2_read_byte": "CountL2Read",
    "l2_write_byte": "CountL2Write",
}
FETCH = "u_core.u_fetch.u_lines"
ACCESSES = {
    "lrm_reads": f"{LRM}.req_i && !{LRM}.write_i",
    "lrm_writes": f"{LRM}.req_i && {LRM}.write_i",
    "fetch_reads": f"{FETCH}.req_i && !{FETCH}.write_i",
}
COUNTS = [*COUNTERS, *ACCESSES]


def signals_of(design: Design) -> dict[str, int]:
    """The widths of the ports of all blocks, and of all that they instantiate."""
    signals: dict[str, int] = {}
    for block in BLOCKS:
        for path in [block.path, *members(design, block)[1]]:
            ports = design[path].ports("output")
            if design[path].kind != MACRO:
                ports |= design[path].ports("input")
            signals |= {f"{path}.{name}": width for name, width in ports.items() if name != "clk_i"}
    return dict(sorted(signals.items()))


def flattened(design: Design, rtl: Path, signal: str, into: str) -> str:
    """Copies a port into a vector as Yosys lays it out: an array's first element is the highest."""
    path, port = signal.rsplit(".", 1)
    source = next(rtl.rglob(f"{design[path].kind}.sv")).read_text()
    declared = re.search(rf"^ *(?:in|out)put [^/\n]*\b{port}\b(.*?)(?://|$)", source, re.M)
    indexes = "ijk"[: declared[1].count("[") if declared else 0]
    if not indexes:
        return f"{into} = {signal};"
    element = signal + "".join(f"[{index}]" for index in indexes)
    position = "0"
    for dimension, index in enumerate(indexes, 1):
        position = f"({position}) * $size({signal}, {dimension}) + {index}"
    bits = f"$bits({signal}{'[0]' * len(indexes)})"
    share = f"{into}[$bits({into}) - 1 - ({position}) * {bits} -: {bits}]"
    return f"foreach ({signal}[{', '.join(indexes)}]) {share} = {element};"


def recorder(design: Design, rtl: Path, log: Path) -> str:
    """Statements for tw_top, which only watch."""
    signals = signals_of(design)
    counts = [f"counters_o[{counter}]" for counter in COUNTERS.values()] + list(ACCESSES)
    lines = [
        f"int recording, recorded = 0, {', '.join(f'{name} = 0' for name in ACCESSES)};",
        f'initial recording = $fopen({json.dumps(str(log))}, "w");',
        "final $fclose(recording);",
        *(f"logic [{width - 1}:0] now{i}, last{i};" for i, width in enumerate(signals.values())),
        f"always @(posedge clk_i) if (recorded < {MOST_CYCLES}) begin",
    ]
    for i, signal in enumerate(signals):
        lines += [
            "  " + flattened(design, rtl, signal, f"now{i}"),
            f'  if (now{i} != last{i}) $fwrite(recording, "{i} %h\\n", now{i});',
            f"  last{i} = now{i};",
        ]
    lines += [
        f"  if (recorded++ % {WINDOW} == 0)",
        f'    $fwrite(recording, "counts{" %0d" * len(counts)}\\n", {", ".join(counts)});',
        '  $fwrite(recording, "edge\\n");',
        *(f"  if ({access}) {name}++;" for name, access in ACCESSES.items()),
        "end",
    ]
    return "\n".join(lines)


def record(design: Design, rtl: Path, tilewright: Path, network: list[str], work: Path) -> Path:
    """`network` is a model and the flags of `run` that give it its inputs."""
    log, copy = work / "recording", work / "recorded-rtl"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(rtl, copy)
    top = (copy / "tw_top.sv").read_text().rstrip().removesuffix("endmodule")
    (copy / "tw_top.sv").write_text(f"{top}{recorder(design, rtl, log)}\nendmodule\n")
    hardware = {"product": SIDE, "macs_per_pe": MACS, "lrm_size": LRM_BYTES, "ocm_size": L2_BYTES}
    (work / "hardware.json").write_text(json.dumps(hardware))
    flags = ["--engine=rtl", "--check", f"--hw={work / 'hardware.json'}", f"--out={work / 'run'}"]
    environment = os.environ | {"TILEWRIGHT_RTL": str(copy)}
    run([str(tilewright), "run", *network, *flags], Path.cwd(), environment)
    return log
