"""Gathers what was measured into tables for people, and into src/machine/silicon_figures.h."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import astuple, dataclass, field

from .activity import Activity, energy_by_event
from .blocks import MACS, SIDE, Block
from .design import MACRO, Design
from .gates import Netlist, repetitions
from .liberty import Library
from .sram import Macro
from .timing import CriticalPath

UNIT_TITLES = {
    "pe": "a PE",
    "core": "scalar core and sequencer",
    "dma": "DMA and weight stream",
    "crossbar": "crossbars",
    "l2": "L2 logic",
    "lrm": "LRM logic",
}
WORD_BITS = 32


@dataclass
class Logic:
    um2: float = 0
    leakage_mw: float = 0
    idle_pj: float = 0
    picojoules: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def area_of(netlist: Netlist, library: Library) -> float:
    return sum(library.cells[gate.cell].area for gate in netlist.gates)


def block_table(
    netlists: dict[Block, Netlist], paths: dict[str, CriticalPath], library: Library
) -> str:
    lines = ["| Unit | Block | Cells | µm² | GHz | Its longest path |", "|---|---|--:|--:|--:|---|"]
    for unit, title in UNIT_TITLES.items():
        blocks = {block: netlist for block, netlist in netlists.items() if block.unit == unit}
        rows = [
            (block.name, len(netlist.gates), area_of(netlist, library), paths[block.name])
            for block, netlist in blocks.items()
        ]
        if rows:
            cells, area = sum(row[1] for row in rows), sum(row[2] for row in rows)
            ghz = min(row[3].ghz for row in rows)
            lines.append(f"| {title} | | {cells:,} | {area:,.0f} | {ghz:.2f} | |")
        for name, cells, area, path in rows:
            ends = f"`{path.start}` to `{path.end}`"
            lines.append(f"| | {name} | {cells:,} | {area:,.0f} | {path.ghz:.2f} | {ends} |")
    return "\n".join(lines)


def activity_table(activity: Activity) -> str:
    cycles = activity.counts["cycle"].sum()
    lines = [
        f"Over {cycles:,.0f} cycles, for all copies of each block:\n",
        "| Block | Repeated for each | Idle pJ a cycle | pJ an event | Outputs unlike the RTL's |",
        "|---|---|--:|---|--:|",
    ]
    for part, idle in activity.idle.items():
        block, per = part
        energies = ", ".join(f"{n} {pj:.3g}" for n, pj in energy_by_event(part, activity).items())
        unlike = activity.differences[part]
        lines.append(
            f"| {block.name} | {per} | {idle * block.copies:.3g} | {energies} | {unlike} |"
        )
    return "\n".join(lines)


def gather_logic(
    netlists: dict[Block, Netlist], library: Library, activity: Activity
) -> dict[tuple[str, str], Logic]:
    rows: dict[tuple[str, str], Logic] = defaultdict(Logic)
    for block, netlist in netlists.items():
        for gate, per in zip(netlist.gates, repetitions(netlist, block, library), strict=True):
            rows[block.unit, per].um2 += block.copies * library.cells[gate.cell].area
            rows[block.unit, per].leakage_mw += (
                block.copies * library.cells[gate.cell].leakage * 1e3
            )
    for (block, per), idle in activity.idle.items():
        rows[block.unit, per].idle_pj += block.copies * idle
        for event, picojoules in energy_by_event((block, per), activity).items():
            # Each lane of the MACs has an adder of its own in the ALU's register file.
            rows[block.unit, "product" if event == "mac" else per].picojoules[event] += picojoules
    return rows


def hop_picojoules(library: Library) -> float:
    """A word of flip-flops is clocked, and half of them change."""
    cell = next(cell for cell in library.cells.values() if cell.clock and not cell.gates_clock)
    pulse = cell.loads[cell.clock] * library.volts**2 + 2 * cell.clock_energy
    change = cell.loads[cell.data] * library.volts**2 / 2 + cell.energy_by_load[1][0]
    return WORD_BITS * (pulse + change / 2) / 1000


def dma_queues(design: Design) -> tuple[int, int]:
    """How many there are, and the bytes of each."""
    queues = [sram.text for path, sram in design.items() if sram.kind == MACRO and "_dma_" in path]
    width, words = map(int, re.findall(r"memory width (\d+) size (\d+)", queues[0])[0])
    return len(queues), width * words // 8


def header(
    process: str,
    ghz: float,
    design: Design,
    netlists: dict[Block, Netlist],
    library: Library,
    activity: Activity,
    macros: dict[str, list[Macro]],
) -> str:
    totals = {name: counts.sum() for name, counts in activity.counts.items()}
    queues, queue_bytes = dma_queues(design)
    constants = {
        "synthesized_ghz": round(ghz, 2),
        "hop_pj": hop_picojoules(library),
        "lrm_reads_per_byte": SIDE**2 * totals["lrm_reads"] / totals["lrm_read_byte"],
        "lrm_writes_per_byte": SIDE**2 * totals["lrm_writes"] / totals["lrm_write_byte"],
        "fetches_per_instruction": totals["fetch_reads"] / totals["instruction"],
        "dma_queues": queues,
        "dma_queue_bytes": queue_bytes,
    }
    lines = [
        "/* Written by `make synth`, for silicon.c alone. Do not edit it. */",
        "/* clang-format off */",
        f'static const char process[] = "{process}";',
        f"static const tw_hardware synthesized = {{.mesh_side = {SIDE}, .border_width = 2, "
        f".macs_per_pe = {MACS}}};",
        *(f"static const double {name} = {value:.4g};" for name, value in constants.items()),
        "",
        "static const logic_figures logic[] = {",
    ]
    for (unit, per), row in gather_logic(netlists, library, activity).items():
        events = [f"[TW_EVENT_{name.upper()}] = {pj:.4g}" for name, pj in row.picojoules.items()]
        lines += [
            f"    {{TW_CHIP_{unit.upper()}, PER_{per.upper()}, {row.um2:.0f}, "
            f"{row.leakage_mw:.4g}, {row.idle_pj:.4g},",
            f"     {{{', '.join(events) or 0}}}}},",
        ]
    lines.append("};")
    for name, sizes in macros.items():
        lines += ["", f"static const sram_figures {name}_sram = {{{len(sizes)}, {{"]
        for size, *figures in map(astuple, sizes):
            lines.append(f"    {{{size}, {', '.join(f'{figure:.4g}' for figure in figures)}}},")
        lines.append("}};")
    return "\n".join([*lines, "/* clang-format on */\n"])
