"""Joins the blocks' netlists, and times them with OpenSTA. Paths may cross any number of blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .design import ToolError, digest, run
from .gates import Net, Netlist
from .liberty import Library

PERIOD_PS = 1000.0  # any will do: a path's delay is this less its slack
SRAM_ACCESS_PS = 220.0  # assumed, from the clock to the data
SRAM_SETUP_PS = 50.0  # likewise

SCRIPT = """read_liberty cells.lib
read_verilog chip.v
link_design chip
create_clock -name clock -period {period} clock
set_input_delay -clock clock 0 [get_ports in*]
set_input_delay -clock clock {access} [get_ports -quiet sram*]
set_output_delay -clock clock 0 [all_outputs]
set_output_delay -clock clock {setup} [get_ports -quiet b*_sram*]
foreach {{block name}} {{{ends}}} {{
    lappend ends($block) [sta::find_pin $name]
}}
foreach block [array names ends] {{
    puts "block $block"
    report_checks -to $ends($block) -digits 3
}}
"""
PATH = re.compile(r"^block (\d+)\nStartpoint: (\S+).*?Endpoint: (\S+).*?(\S+) +slack", re.M | re.S)


@dataclass
class CriticalPath:
    picoseconds: float
    start: str
    end: str

    @property
    def ghz(self) -> float:
        return 1000 / self.picoseconds


class Chip:
    """All blocks as Verilog. What no block drives is an input, and what none reads an output."""

    def __init__(self, netlists: list[Netlist]) -> None:
        self.netlists = netlists
        self.drivers: dict[tuple[str, int], tuple[int, Net]] = {}
        self.sources: list[dict[Net | None, tuple[str, int]]] = []
        self.names: dict[str, str] = {}  # in the RTL, of ports and flip-flops
        self.ends: list[str] = []  # of paths: a block's number and a pin
        self.inputs: dict[tuple[str, int], str] = {}
        for block, netlist in enumerate(netlists):
            for signal, bits in netlist.outputs.items():
                self.drivers |= {
                    (signal, i): (block, n) for i, n in enumerate(bits) if n is not None
                }
            ports = netlist.inputs.items()
            self.sources.append({n: (s, i) for s, bits in ports for i, n in enumerate(bits)})

    def wire(self, block: int, net: Net) -> str:
        if net < 2:
            return f"1'b{net}"
        source = self.sources[block].get(net)
        if source is None:
            return f"n{block}_{net}"
        if source[0].endswith("clk_i"):
            return "clock"
        if source in self.drivers:
            return self.wire(*self.drivers[source])
        kind = "sram" if self.is_sram(source[0]) else "in"
        name = self.inputs.setdefault(source, f"{kind}{len(self.inputs)}")
        self.names[name] = f"{source[0]}[{source[1]}]"
        return name

    def is_sram(self, signal: str) -> bool:
        return (signal.rpartition(".")[0] + ".wmask_i", 0) in self.drivers

    def instances(self, block: int, title: str, library: Library) -> Iterator[str]:
        """A clock gate goes by the name of a flip-flop behind it."""
        gates = [(gate, library.cells[gate.cell]) for gate in self.netlists[block].gates]
        clocked = {gate.pins[cell.clock]: gate.name for gate, cell in gates if cell.clock}
        for index, (gate, cell) in enumerate(gates):
            name = f"b{block}_{index}"
            own = clocked[gate.pins[cell.output]] if cell.gates_clock else gate.name
            self.names[name] = f"{title}:{own.partition('$')[0] or index}"
            wires = {pin: self.wire(block, net) for pin, net in gate.pins.items()}
            if cell.clock:
                wires[cell.clock] = "clock"  # it is ideal, also behind a gate
                self.ends.append(f"{block} {name}/{cell.data}")
            yield f"{gate.cell} {name} ({', '.join(f'.{p}({wire})' for p, wire in wires.items())});"

    def verilog(self, block_names: list[str], library: Library) -> str:
        lines = [
            line for b, name in enumerate(block_names) for line in self.instances(b, name, library)
        ]
        outputs: list[str] = []
        read = {source for sources in self.sources for source in sources.values()}
        for (signal, bit), driver in self.drivers.items():
            if (signal, bit) not in read and (wire := self.wire(*driver)).startswith("n"):
                block = int(wire[1:].partition("_")[0])  # of the last gate
                name = f"b{block}_{'sram' if self.is_sram(signal) else 'out'}{len(outputs)}"
                outputs.append(name)
                self.names[name] = f"{signal}[{bit}]"
                self.ends.append(f"{block} {name}")
                lines.append(f"assign {name} = {wire};")
        inputs = ["clock", *self.inputs.values()]
        ports = [f"input {name};" for name in inputs] + [f"output {name};" for name in outputs]
        return "\n".join(
            [f"module chip({', '.join(inputs + outputs)});", *ports, *lines, "endmodule\n"]
        )


def run_sta(verilog: str, script: str, library: Library, work: Path) -> str:
    """Takes the last run's report if nothing has changed."""
    kept = work / f"{digest(verilog, script, library.timing)}.timing"
    if not kept.exists():
        (work / "chip.v").write_text(verilog)
        (work / "chip.tcl").write_text(script)
        log = run(["sta", "-no_splash", "-exit", "chip.tcl"], work)
        # OpenSTA goes on without what it could not read, and its paths are then too short.
        if complaint := re.search(r"^(Error|Warning: chip\.v).*", log, re.M):
            raise ToolError(f"OpenSTA, in {work}: {complaint.group()}")
        kept.write_text(log)
    return kept.read_text()


def critical_paths(
    netlists: dict[str, Netlist], library: Library, work: Path
) -> dict[str, CriticalPath]:
    """For each block, the longest path that ends in it. paths.txt has their gates."""
    names, chip = list(netlists), Chip(list(netlists.values()))
    verilog = chip.verilog(names, library)
    unit = library.picoseconds
    script = SCRIPT.format(
        ends="\n".join(chip.ends),
        period=PERIOD_PS / unit,
        access=SRAM_ACCESS_PS / unit,
        setup=SRAM_SETUP_PS / unit,
    )
    log = run_sta(verilog, script, library, work)
    log = re.sub(r"\b(b\d+_(out|sram)?|in|sram)\d+", lambda match: chip.names[match.group()], log)
    (work / "paths.txt").write_text(log)
    return {
        names[int(block)]: CriticalPath(PERIOD_PS - float(slack) * unit, start, end)
        for block, start, end, slack in PATH.findall(log)
    }
