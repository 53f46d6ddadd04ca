"""
Buffers the nets that are too heavy for their drivers. ABC leaves some: it takes all the flip-flops
on a net for one load, and sizes only the gates that are critical within the block.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count

from .gates import Gate, Net, Netlist
from .liberty import Library

MOST_LOAD_PS = 30.0  # that its load may add to a gate's delay
BUFFER_LOAD_PS = 15.0  # likewise, for the buffers that are added
PORT_LOADS = 4  # a block's input may weigh, and its output must drive, this many buffers

Sink = tuple[float, Callable[[Net], None]]  # its fF, and what moves it to another net


def add_buffers(netlist: Netlist, library: Library) -> None:
    buffer = library.cells[library.least_buffer]
    [(buffer_pin, buffer_load)] = buffer.loads.items()
    port_load = PORT_LOADS * buffer_load
    limits = {n: port_load for bits in netlist.inputs.values() for n in bits if n is not None}
    sinks: dict[Net, list[Sink]] = defaultdict(list)
    for gate in netlist.gates:
        cell = library.cells[gate.cell]
        limits[gate.pins[cell.output]] = MOST_LOAD_PS / cell.ps_per_ff
        for pin, load in cell.loads.items():
            if pin != cell.clock and pin in gate.pins:
                sinks[gate.pins[pin]].append((load, partial(gate.pins.__setitem__, pin)))
    for bits in netlist.outputs.values():
        for index, net in enumerate(bits):
            if net is not None:
                sinks[net].append((port_load, partial(bits.__setitem__, index)))

    unused_nets = count(max(limits, default=1) + 1)

    def behind_buffers(net: Net, heavy: list[Sink]) -> list[Sink]:
        added: list[Gate] = []
        room = 0.0
        for load, move in heavy:
            if load > room:
                pins = {buffer_pin: net, buffer.output: next(unused_nets)}
                added.append(Gate("", library.least_buffer, pins))
                room = BUFFER_LOAD_PS / buffer.ps_per_ff
            move(added[-1].pins[buffer.output])
            room -= load
        netlist.gates += added
        return [(buffer_load, partial(gate.pins.__setitem__, buffer_pin)) for gate in added]

    for net, limit in limits.items():
        level = sinks[net]
        while len(level) > 1 and sum(load for load, _ in level) > limit:
            level = behind_buffers(net, level)
