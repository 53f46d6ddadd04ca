"""Reads Liberty files: the cells to map to, and what each costs when it switches or leaks."""

from __future__ import annotations

import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np

MOST_INPUTS = 6  # ABC maps to no wider gate
UNUSED = re.compile(r"HB\d|CKINV")  # ASAP7's cells for hold times and clock trees
SLEW_PS = 20.0  # at which energies and drives are looked up
LEAST_PS_PER_FF = 1e-3  # for a library whose delays do not depend on the load
UNITS = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
STATEMENT = re.compile(
    r'(\w+)\s*:\s*("[^"]*"|[^;\n]*);?|(\w+)\s*\(((?:"[^"]*"|[^)"])*)\)\s*(\{)?|(\})|/\*.*?\*/', re.S
)
CELL_START = re.compile(r"^(?=[ \t]*cell\s*\()", re.M)


@dataclass
class Group:
    kind: str
    arguments: str
    values: dict[str, str] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # its attributes, as they were written

    @property
    def name(self) -> str:
        return self.arguments.strip('" ')

    def all(self, *kinds: str) -> list[Group]:
        return [group for group in self.groups if group.kind in kinds]

    def without_power(self) -> Iterator[str]:
        if self.kind not in ("internal_power", "leakage_power"):
            yield f"{self.kind} ({self.arguments}) {{"
            yield from self.lines
            for group in self.groups:
                yield from group.without_power()
            yield "}"


@dataclass
class Cell:
    """Capacitances are in fF, energies in fJ a transition, and leakage in watts."""

    area: float
    leakage: float
    loads: dict[str, float]  # of the inputs
    output: str
    energy_by_load: tuple[list[float], list[float]]  # inside the cell, when its output switches
    ps_per_ff: float  # how its delay grows with its load
    truth: int = 0  # bit k is the output when the inputs, lowest first, spell k
    clock: str = ""  # the pins of a flip-flop or a clock gate
    data: str = ""
    gates_clock: bool = False
    clock_energy: float = 0  # inside the cell, when its clock switches


@dataclass
class Library:
    volts: float
    picoseconds: float  # in its unit of time
    cells: dict[str, Cell]
    timing: str  # one Liberty file of those cells, without what only power needs

    @cached_property
    def least_buffer(self) -> str:
        buffers = [n for n, c in self.cells.items() if len(c.loads) == 1 and c.truth == 0b10]
        return min(buffers, key=lambda name: (self.cells[name].area, name))


def parse(text: str) -> Group:
    open_groups = [Group("", "")]
    for match in STATEMENT.finditer(text):
        key, value, kind, arguments, opens, closes = match.groups()
        group = open_groups[-1]
        if opens:
            open_groups.append(Group(kind, arguments))
            group.groups.append(open_groups[-1])
        elif closes and len(open_groups) > 1:
            open_groups.pop()
        elif key or kind:
            group.values[key or kind] = (value if key else arguments).strip('" ')
            group.lines.append(match.group().rstrip("; \n") + ";")
    return open_groups[0].groups[0]


def numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"[-+.\d][-+.\de]*", text)]


def unit(text: str) -> float:
    """Of "1ps", "1nW" or "1,ff"."""
    return numbers(text)[0] * UNITS[text.strip('" ')[-2].lower().strip("0123456789")]


def truth_table(function: str, inputs: list[str]) -> int:
    """A column of the table is one integer, so Python's bit operators fill in every row at once."""
    rows = 1 << len(inputs)
    columns = {
        name: sum(1 << row for row in range(rows) if row >> i & 1) for i, name in enumerate(inputs)
    }
    if not re.fullmatch(r"[\w\s()!*+&|^]+", function) or "__" in function:
        raise ValueError(f"cannot read the function {function!r}")
    expression = re.sub(r"(?<=[\w)])\s+(?=[\w(!])", "&", function)
    expression = re.sub(r"\b1\b", "~0", expression).translate(str.maketrans("!*+", "~&|"))
    return int(eval(expression, {"__builtins__": {}}, columns)) & (1 << rows) - 1


class CellReader:
    def __init__(self, header: Group) -> None:
        self.volts = float(header.values["nom_voltage"])
        self.picoseconds = unit(header.values["time_unit"]) / UNITS["p"]
        self.femtofarads = unit(header.values["capacitive_load_unit"]) / UNITS["f"]
        self.watts = unit(header.values["leakage_power_unit"])

    def by_load(self, table: Group) -> tuple[list[float], list[float]]:
        """A table's loads, and its values for them at the usual slew."""
        slews = numbers(table.values.get("index_1", "0"))
        values = np.reshape(numbers(table.values["values"]), (len(slews), -1))
        nearest = np.abs(np.array(slews) * self.picoseconds - SLEW_PS).argmin()
        loads = [load * self.femtofarads for load in numbers(table.values.get("index_2", "0"))]
        return loads, values[nearest].tolist()

    def drive(self, pin: Group) -> float:
        """Of its slowest arc."""
        slopes = [LEAST_PS_PER_FF]
        for arc in pin.all("timing"):
            for loads, delays in map(self.by_load, arc.all("cell_rise", "cell_fall")):
                if len(loads) > 1:
                    slopes.append(
                        self.picoseconds * (delays[-1] - delays[0]) / (loads[-1] - loads[0])
                    )
        return max(slopes)

    def switching(self, pin: Group, supplies: set[str]) -> tuple[list[float], list[float]]:
        """The mean over a pin's arcs, states and directions of what it draws from the supply."""
        tables = [
            self.by_load(table)
            for power in pin.all("internal_power")
            if power.values.get("related_pg_pin", "") in supplies
            for table in power.all("rise_power", "fall_power")
        ] or [([0.0], [0.0])]
        loads = max((loads for loads, _ in tables), key=len)
        mean = np.mean([np.interp(loads, *table) for table in tables], axis=0)
        return loads, np.maximum(self.femtofarads * mean, 0).tolist()

    def leakage(self, cell: Group, supplies: set[str]) -> float:
        states = [
            float(state.values["value"])
            for state in cell.all("leakage_power")
            if state.values.get("related_pg_pin", "") in supplies
        ]
        return self.watts * fmean(states or [float(cell.values.get("cell_leakage_power", 0))])

    def read(self, group: Group) -> Cell | None:
        """A gate, a plain flip-flop or a clock gate. The design needs no other kind."""
        inputs = {p.name: p for p in group.all("pin") if p.values["direction"] == "input"}
        outputs = [p for p in group.all("pin") if p.values["direction"] == "output"]
        if len(outputs) != 1 or "three_state" in outputs[0].values or group.all("latch"):
            return None
        supplies = {""} | {p.name for p in group.all("pg_pin") if "power" in p.values["pg_type"]}
        cell = Cell(
            float(group.values["area"]),
            self.leakage(group, supplies),
            {n: float(p.values["capacitance"]) * self.femtofarads for n, p in inputs.items()},
            outputs[0].name,
            self.switching(outputs[0], supplies),
            self.drive(outputs[0]),
        )
        function = outputs[0].values.get("function", "")
        if "clock_gating_integrated_cell" in group.values:
            cell.gates_clock = True
            cell.clock = next(n for n, p in inputs.items() if "clock_gate_clock_pin" in p.values)
            cell.data = next(n for n, p in inputs.items() if "clock_gate_enable_pin" in p.values)
        elif group.all("ff"):
            state = group.all("ff")[0]
            cell.clock, cell.data = state.values["clocked_on"], state.values["next_state"]
            inverts = cell.data.startswith("!") != (function != re.split(r"\W", state.name)[0])
            cell.data = cell.data.lstrip("!")
            cell.truth = 0b01 if inverts else 0b10
            if set(inputs) != {cell.clock, cell.data}:
                return None
        elif function:
            cell.truth = truth_table(function, list(inputs))
        else:
            return None
        if cell.clock:
            cell.clock_energy = self.switching(inputs[cell.clock], supplies)[1][0]
        return cell


def read_library(paths: list[Path]) -> Library:
    cells: dict[str, Cell] = {}
    templates: dict[tuple[str, str], Group] = {}
    kept: list[Group] = []
    for path in paths:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        opening, *texts = CELL_START.split(data.decode(errors="replace"))
        if not texts:
            raise ValueError(f"{path} is not a Liberty file with cells")
        header = parse(opening)
        reader = CellReader(header)
        templates |= {(group.kind, group.name): group for group in header.groups}
        for text in texts:
            if len(re.findall(r'direction\s*:\s*"?input', text)) > MOST_INPUTS:
                continue
            group = parse(text)
            if not UNUSED.match(group.name) and (cell := reader.read(group)):
                cells[group.name] = cell
                kept.append(group)
    # Nothing sizes flip-flops, and the mapper would prefer a large one that does not invert.
    flip_flops = [name for name, cell in cells.items() if cell.clock and not cell.gates_clock]
    for name in sorted(flip_flops, key=lambda name: (cells[name].area, name))[1:]:
        del cells[name]
    kept = [group for group in kept if group.name in cells]
    header.groups = [g for g in templates.values() if "waveform" not in g.kind] + kept
    lines = (line for line in header.without_power() if not line.startswith("driver_waveform"))
    return Library(reader.volts, reader.picoseconds, cells, "\n".join(lines) + "\n")
