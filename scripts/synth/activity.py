"""Energy from toggles: replays a recording on the gates, and shares the result among events."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .blocks import Block
from .design import run
from .gates import Net, Netlist, repetitions
from .liberty import Library
from .recording import COUNTS, WINDOW

Floats = NDArray[np.float64]


def counted(items: list[str]) -> str:
    return " ".join([str(len(items)), *items])


Part = tuple[Block, str]  # the cells of a block that are repeated for one thing


class Circuit:
    """What replay.cpp reads. Energies are in fJ."""

    def __init__(self, library: Library, signals: list[str]) -> None:
        self.library = library
        self.parts: list[Part] = []
        self.idle: dict[int, float] = defaultdict(float)  # of a part, when only the clock changes
        self.nets = ["0 0", "0 0"]
        self.gates: list[str] = []
        self.domains: list[str] = []
        self.drives: dict[str, list[str]] = {signal: [] for signal in signals}
        self.checks: dict[str, list[str]] = {signal: [] for signal in signals}

    def add_nets(self, netlist: Netlist, parts: list[int]) -> dict[Net, int]:
        """A change takes half of CV² for the pins on the net, and some more inside its driver."""
        loads = {net: 0.0 for bits in netlist.inputs.values() for net in bits if net is not None}
        drivers, owners = {}, {}
        for gate, part in zip(netlist.gates, parts, strict=True):
            cell = self.library.cells[gate.cell]
            drivers[gate.pins[cell.output]], owners[gate.pins[cell.output]] = cell, part
            for pin, net in gate.pins.items():
                loads[net] = loads.get(net, 0) + cell.loads.get(pin, 0)
                owners.setdefault(net, part)
        numbers = {0: 0, 1: 1}
        for net in sorted(loads.keys() - numbers.keys()):
            energy = loads[net] * self.library.volts**2 / 2
            if net in drivers:
                energy += float(np.interp(loads[net], *drivers[net].energy_by_load))
            numbers[net] = len(self.nets)
            self.nets.append(f"{owners.get(net, parts[0])} {energy:.4g}")
        return numbers

    def add_logic(self, netlist: Netlist, numbers: dict[Net, int]) -> None:
        inputs, truths = {}, {}
        for gate in netlist.gates:
            cell = self.library.cells[gate.cell]
            if not cell.clock:
                output = numbers[gate.pins[cell.output]]
                inputs[output] = [numbers[gate.pins[pin]] for pin in cell.loads]
                truths[output] = cell.truth
        for net in TopologicalSorter(inputs).static_order():
            if net in inputs:
                self.gates.append(f"{net} {truths[net]} {counted([str(n) for n in inputs[net]])}")

    def add_clocks(self, netlist: Netlist, parts: list[int], numbers: dict[Net, int]) -> None:
        cells = [(gate.pins, self.library.cells[gate.cell]) for gate in netlist.gates]
        enables = {pins[c.output]: numbers[pins[c.data]] for pins, c in cells if c.gates_clock}
        pulses: dict[tuple[int, int], float] = defaultdict(float)  # by part and enable
        flip_flops = defaultdict(list)
        for (pins, cell), part in zip(cells, parts, strict=True):
            if not cell.clock:
                continue
            pulse = cell.loads[cell.clock] * self.library.volts**2 + 2 * cell.clock_energy
            domain = part, enables.get(pins[cell.clock], 1)
            pulses[domain] += pulse
            if pins[cell.clock] not in enables:
                self.idle[part] += pulse
            if not cell.gates_clock:
                output, data = numbers[pins[cell.output]], numbers[pins[cell.data]]
                flip_flops[domain].append(f"{output} {data} {cell.truth & 1}")
        for (part, enable), pulse in pulses.items():
            self.domains.append(f"{part} {enable} {pulse} {counted(flip_flops[part, enable])}")

    def add(self, block: Block, netlist: Netlist) -> None:
        pers = repetitions(netlist, block, self.library)
        indexes = {per: len(self.parts) + i for i, per in enumerate(sorted(set(pers)))}
        self.parts += [(block, per) for per in indexes]
        parts = [indexes[per] for per in pers]
        numbers = self.add_nets(netlist, parts)
        self.add_logic(netlist, numbers)
        self.add_clocks(netlist, parts, numbers)
        for ports, wires in (netlist.inputs, self.drives), (netlist.outputs, self.checks):
            for signal in ports.keys() & wires.keys():
                bits = enumerate(ports[signal])
                wires[signal] += [f"{i} {numbers[n]}" for i, n in bits if n is not None and n > 1]

    def text(self) -> str:
        signals = [f"{counted(self.drives[s])} {counted(self.checks[s])}" for s in self.drives]
        lists = (self.nets, self.gates, self.domains, signals)
        return "\n".join([str(len(self.parts)), *(counted(items) for items in lists)]) + "\n"


@dataclass
class Activity:
    """A row for each window of cycles in which the core ran throughout. Energies are in pJ."""

    counts: dict[str, Floats]
    switching: dict[Part, Floats]  # of one copy, beyond its idle energy
    idle: dict[Part, float]  # in a cycle
    differences: dict[Part, int]  # how often an output of the gates was not the RTL's


def replay(
    netlists: dict[Block, Netlist], library: Library, signals: list[str], recording: Path
) -> Activity:
    work, circuit = recording.parent, Circuit(library, signals)
    for block, netlist in netlists.items():
        circuit.add(block, netlist)
    (work / "circuit").write_text(circuit.text())
    run(["c++", "-O2", "-o", "replay", str(Path(__file__).with_name("replay.cpp"))], work)
    totals = np.loadtxt(run(["./replay", "circuit", recording.name], work).splitlines(), ndmin=2)
    windows = np.diff(totals, axis=0)
    columns = windows[windows[:, COUNTS.index("cycle")] == WINDOW].T
    parts = circuit.parts
    idle = {part: circuit.idle[i] / 1000 for i, part in enumerate(parts)}
    energies = zip(parts, columns[len(COUNTS) :] / 1000, strict=False)
    return Activity(
        dict(zip(COUNTS, columns, strict=False)),
        {part: energy - WINDOW * idle[part] for part, energy in energies},
        idle,
        dict(zip(parts, map(int, totals[-1, -len(parts) :]), strict=True)),
    )


def energy_by_event(part: Part, activity: Activity) -> dict[str, float]:
    """
    The pJ that all copies of a part take for each of its block's events. Least squares over the
    windows tell two events apart, and the result is scaled to add up to what was counted.
    """
    block = part[0]
    counts = np.array([activity.counts[event] for event in block.events]).T
    energies = block.copies * activity.switching[part]
    shares = np.maximum(np.linalg.lstsq(counts, energies, rcond=None)[0], 0)
    if shares.any():
        shares *= max(energies.sum(), 0) / (counts @ shares).sum()
    return dict(zip(block.events, shares.tolist(), strict=True))
