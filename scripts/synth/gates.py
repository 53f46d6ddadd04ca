"""Maps one block to a library's cells."""

from __future__ import annotations

import json
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .blocks import CRITICAL, PES, Block, Shared
from .design import Design, digest, source_of, yosys
from .liberty import Library

LINK = ".link"  # ends the name of an input that stands for the other PEs' shares of an output
LEAST_GATED = 8  # flip-flops that share an enable, to be worth a clock gate

# Yosys 0.69's arith_tree is left out: the MACs' signed sums come out wrong with it.
# Other blocks and the SRAMs become ports. Memories that are left are register files.
TO_WORDS = """read_rtlil source.il
proc_clean
proc_prune
proc_mux
proc_dlatch
proc_dff
proc_memwr
proc_clean
flatten -noscopeinfo
expose -evert t:tw_*
opt_expr
opt_merge -share_all
opt_clean
select -assert-none t:$*latch* t:$sr
"""
REGISTER_FILES = "memory_share -nosat -nowiden\nmemory_collect\n"
# Once products are narrower than their sum, Yosys gives each a carry chain of its own.
MERGE_SUMS = "opt -fast -nosdff\nalumacc\n"
TO_GATES = """opt -fast -nosdff
memory_map
opt -nosdff
wreduce
peepopt
opt -fast -full -nosdff
alumacc
opt_clean
techmap -map +/techmap.v -map +/choices/sklansky.v
opt_expr -mux_bool -undriven -noclkinv
opt_merge
opt_dff -nosdff -simple-dffe
opt_clean
rename -wire t:$_*DFF*
clockgate -liberty ../cells.lib -min_net_size {least_gated}
dfflibmap -liberty ../cells.lib
abc -liberty ../cells.lib -constr ../abc.constraints -script abc.script
setundef -zero -undriven
opt_clean -purge
write_json gates.json
"""
ABC = "strash\n&get -n\n&st\n{effort}\n&put\nbuffer -p -N 10\ntopo\nupsize\nstime -p\n"
# Trying several structures takes most of ABC's time, so blocks with slack are only balanced.
THOROUGH, QUICK = "&dch\n&nf", "&b\n&nf -C 8"

Net = int  # 0 and 1 are the constants


@dataclass
class Gate:
    name: str
    cell: str
    pins: dict[str, Net]


@dataclass
class Netlist:
    """Ports go by the path of their signal in tw_top. A bit that the block leaves out is None."""

    inputs: dict[str, list[Net | None]]
    outputs: dict[str, list[Net | None]]
    gates: list[Gate]


def prepare(library: Library, folder: Path) -> None:
    """A block's inputs are driven, and its outputs loaded, as by a few of the least buffers."""
    least = library.least_buffer
    load = 2 * sum(library.cells[least].loads.values())
    (folder / "cells.lib").write_text(library.timing)
    (folder / "abc.constraints").write_text(f"set_driving_cell {least}\nset_load {load}\n")


def read_module(path: Path) -> dict[str, Any]:
    modules: list[dict[str, Any]] = list(json.loads(path.read_text())["modules"].values())
    return next(module for module in modules if "top" in module["attributes"])


def narrow_register_file(cell: dict[str, Any]) -> None:
    """Its words hold a share for every PE."""
    parameters, connections = cell["parameters"], cell["connections"]
    width = int(parameters["WIDTH"], 2)
    share = Shared(width // PES)
    parameters["WIDTH"] = f"{share.bits:032b}"
    for name in ("INIT", "RD_INIT_VALUE", "RD_ARST_VALUE", "RD_SRST_VALUE"):
        parameters[name] = "x" * (len(parameters[name]) // PES)
    for name in ("RD_DATA", "WR_DATA", "WR_EN"):
        connections[name] = [net for i, net in enumerate(connections[name]) if share.is_own(i)]


def keep_one_pe(module: dict[str, Any], block: Block) -> None:
    """Cuts the other PEs off from the outputs and the links, so that Yosys sweeps them away."""
    foreign = set()
    for name, shared in block.shared.items():
        bits = module["ports"][name]["bits"]
        if shared.is_link:
            others = [net for i, net in enumerate(bits) if not shared.is_own(i)]
            module["ports"][name + LINK] = {"direction": "input", "bits": others}
            foreign |= set(others)
        module["ports"][name]["bits"] = [net for i, net in enumerate(bits) if shared.is_own(i)]
        del module["netnames"][name]
    unused = 1 << 30
    for cell in module["cells"].values():
        if cell["type"] == "$mem_v2":
            narrow_register_file(cell)
        elif "Q" in cell["connections"]:
            cell["connections"]["Q"] = [
                n + unused * (n in foreign) for n in cell["connections"]["Q"]
            ]


def netlist_of(module: dict[str, Any], block: Block, design: Design) -> Netlist:
    def nets(bits: list[int | str]) -> list[Net]:
        return [bit if isinstance(bit, int) else int(bit == "1") for bit in bits]

    netlist = Netlist({}, {}, [])
    for port_name, port in module["ports"].items():
        name, is_input = port_name.removesuffix(LINK), port["direction"] == "input"
        bits: list[Net | None] = list(nets(port["bits"]))
        if shared := block.shared.get(name):
            width, kept = design[block.path].ports("output")[name], iter(bits)
            bits = [next(kept) if shared.is_own(i) != is_input else None for i in range(width)]
        (netlist.inputs if is_input else netlist.outputs)[block.prefix + name] = bits
    for name, cell in module["cells"].items():
        pins = {pin: nets(bits)[0] for pin, bits in cell["connections"].items() if bits}
        netlist.gates.append(Gate("" if name.startswith("$") else name, cell["type"], pins))
    return netlist


def repetitions(netlist: Netlist, block: Block, library: Library) -> list[str]:
    """What each gate is repeated for. One that leads to several parts counts for the first."""
    cells = [library.cells[gate.cell] for gate in netlist.gates]
    drivers = {gate.pins[cells[i].output]: i for i, gate in enumerate(netlist.gates)}
    flip_flops = {i for i, cell in enumerate(cells) if cell.clock and not cell.gates_clock}
    pers = [""] * len(cells)
    for pattern, per in block.parts.items():
        todo = [i for i in flip_flops if re.search(pattern, netlist.gates[i].name)]
        for signal, bits in netlist.outputs.items():
            if re.search(pattern, signal.removeprefix(block.path)):
                todo += {drivers[net] for net in bits if net in drivers} - flip_flops
        while todo:
            index = todo.pop()
            if not pers[index]:
                pers[index] = per
                nets = netlist.gates[index].pins.values()
                todo += {drivers[net] for net in nets if net in drivers} - flip_flops
    return [per or block.per for per in pers]


def check_block(design: Design, block: Block, work: Path) -> None:
    """Fails on a latch, and on what Yosys cannot make logic of."""
    folder = work / block.name
    folder.mkdir(exist_ok=True)
    (folder / "source.il").write_text(source_of(design, block))
    yosys(TO_WORDS, folder, "check")


def map_block(design: Design, block: Block, work: Path) -> Netlist:
    """Takes the last run's netlist if the block, the scripts and the library are the same."""
    folder = work / block.name
    folder.mkdir(exist_ok=True)
    source = source_of(design, block)
    to_gates = TO_GATES.format(least_gated=LEAST_GATED)
    if block.sums_products:
        to_gates = MERGE_SUMS + to_gates
    abc = ABC.format(effort=THOROUGH if block.name in CRITICAL else QUICK)
    recipe = source + TO_WORDS + REGISTER_FILES + to_gates + abc + repr(block.shared)
    kept = folder / f"{digest(recipe, (work / 'cells.lib').read_text())}.netlist"
    if not kept.exists():
        (folder / "source.il").write_text(source)
        (folder / "abc.script").write_text(abc)
        opening = TO_WORDS + REGISTER_FILES
        if block.shared:
            yosys(opening + "write_json words.json\n", folder, "words")
            module = read_module(folder / "words.json")
            keep_one_pe(module, block)
            (folder / "words.json").write_text(json.dumps({"modules": {block.name: module}}))
            opening = "read_json words.json\nopt_clean\nsplitcells\nopt_clean\n"
        yosys(opening + to_gates, folder, "gates")
        netlist = netlist_of(read_module(folder / "gates.json"), block, design)
        (folder / "gates.json").unlink()
        kept.write_bytes(pickle.dumps(netlist))
    result: Netlist = pickle.loads(kept.read_bytes())
    return result
