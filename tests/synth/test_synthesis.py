"""The RTL has no latches, and the flow's arithmetic is right on a circuit of two cells."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from synth.activity import energy_by_event, replay
from synth.blocks import WIRING, Block
from synth.buffers import add_buffers
from synth.design import elaborate
from synth.gates import Gate, Netlist, map_block, prepare
from synth.liberty import read_library
from synth.recording import COUNTS, WINDOW
from synth.timing import critical_paths

RTL = Path(__file__).resolve().parents[2] / "rtl"


def check(rtl, work, *flags):
    command = [sys.executable, "-m", "synth", "--rtl", rtl, "--work", work, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_no_block_has_a_latch(tmp_path):
    done = check(RTL, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_planted_latch_is_found(tmp_path):
    taps = shutil.copytree(RTL, tmp_path / "rtl") / "mesh" / "tw_taps.sv"
    text, default = taps.read_text(), "    words_o = 0;\n"
    assert text.count(default) == 1
    taps.write_text(text.replace(default, ""))
    done = check(tmp_path / "rtl", tmp_path / "work", "--blocks", "taps")
    assert done.returncode == 1 and "latch" in done.stderr


def scalars(**values):
    return "\n".join(f'{name} (scalar) {{ values ("{value}"); }}' for name, value in values.items())


def timing(related, kind, **values):
    return f'timing () {{ related_pin : "{related}"; {kind};\n{scalars(**values)}\n}}'


def output(function, arc, delay, energy):
    related, kind = arc
    slews = {"rise_transition": 1, "fall_transition": 1}
    return f"""pin (Y) {{ direction : output; function : "{function}";
        {timing(related, kind, cell_rise=delay, cell_fall=delay, **slews)}
        internal_power () {{ related_pin : "{related}";
        {scalars(rise_power=energy, fall_power=energy)} }} }}"""


LIBERTY = f"""library (tiny) {{
time_unit : "1ps"; capacitive_load_unit (1,ff); leakage_power_unit : "1nW"; nom_voltage : 2;
delay_model : table_lookup;
{
    "".join(
        f"{kind}_threshold_pct_{edge} : {percent};"
        for edge in ("rise", "fall")
        for kind, percent in [("input", 50), ("output", 50), ("slew_lower", 10), ("slew_upper", 90)]
    )
}
cell (NOT) {{ area : 1; cell_leakage_power : 3;
  pin (A) {{ direction : input; capacitance : 1; }}
  {output("!A", ("A", "timing_sense : negative_unate"), 100, 5)} }}
cell (BUFFER) {{ area : 2;
  pin (A) {{ direction : input; capacitance : 1; }}
  {output("A", ("A", "timing_sense : positive_unate"), 100, 5)} }}
cell (FLOP) {{ area : 4; ff (IQ, IQN) {{ clocked_on : "C"; next_state : "D"; }}
  pin (C) {{ direction : input; capacitance : 3; clock : true; }}
  pin (D) {{ direction : input; capacitance : 2;
    {timing("C", "timing_type : setup_rising", rise_constraint=20, fall_constraint=20)} }}
  {output("IQ", ("C", "timing_type : rising_edge"), 50, 7)} }}
}}
"""


@pytest.fixture
def library(tmp_path):
    (tmp_path / "tiny.lib").write_text(LIBERTY)
    library = read_library([tmp_path / "tiny.lib"])
    prepare(library, tmp_path)
    return library


def inverting_register(name, source):
    gates = [Gate("", "NOT", {"A": 3, "Y": 4}), Gate("q", "FLOP", {"C": 2, "D": 4, "Y": 5})]
    return Netlist({f"{name}.clk_i": [2], source: [3]}, {f"{name}.q_o": [5]}, gates)


def test_a_path_is_timed_across_blocks(library, tmp_path):
    wire = Netlist({"a.q_o": [2]}, {"b.y_o": [3]}, [Gate("", "BUFFER", {"A": 2, "Y": 3})])
    netlists = {
        "a": inverting_register("a", "a.d_i"),
        "b": wire,
        "c": inverting_register("c", "b.y_o"),
    }
    paths = critical_paths(netlists, library, tmp_path)
    assert paths["a"].picoseconds == pytest.approx(100 + 20)
    assert (paths["c"].start, paths["c"].end) == ("a:q", "c:q")
    assert paths["c"].picoseconds == pytest.approx(50 + 100 + 100 + 20)


def test_a_path_is_timed_from_the_core_to_the_memories(library, tmp_path):
    netlists = {
        "core": inverting_register("a", "a.d_i"),
        "top": map_block(elaborate(RTL, tmp_path), WIRING, tmp_path),
        "memory": inverting_register("c", "u_memory.dma_valid_i"),
    }
    netlists["core"].outputs = {"u_core.dma_valid_o": [5]}
    path = critical_paths(netlists, library, tmp_path)["memory"]
    assert (path.start, path.picoseconds) == ("core:q", pytest.approx(50 + 100 + 20))


def test_a_heavy_net_gets_a_tree_of_buffers(library):
    for cell in library.cells.values():
        cell.ps_per_ff = 3  # so a gate may drive 10 fF, and an added buffer 5
    readers = [Gate("", "NOT", {"A": 3, "Y": 4 + i}) for i in range(100)]
    netlist = Netlist({"d_i": [2]}, {}, [Gate("", "NOT", {"A": 2, "Y": 3}), *readers])
    add_buffers(netlist, library)

    sources = {gate.pins["Y"]: gate.pins["A"] for gate in netlist.gates if gate.cell == "BUFFER"}
    assert len(sources) == 20 + 4
    assert {sources[sources[gate.pins["A"]]] for gate in readers} == {3}
    assert max(Counter(gate.pins["A"] for gate in netlist.gates).values()) == 5


@pytest.mark.parametrize("is_faithful", [True, False])
def test_energy_is_toggles_times_the_library(library, tmp_path, is_faithful):
    """The input changes in every cycle, and each change is one instruction."""
    lines = []
    for cycle in range(1, 4 * WINDOW + 1):
        lines += [f"0 {cycle % 2}", f"1 {(cycle + (not is_faithful)) % 2 if cycle > 1 else 0}"]
        if cycle % WINDOW == 0:
            lines.append("counts" + f" {cycle}" * len(COUNTS))
        lines.append("edge")
    (tmp_path / "recording").write_text("\n".join(lines) + "\n")
    block = Block("a", "core", "a", ("instruction",), "core")
    netlists = {block: inverting_register("a", "a.d_i")}
    activity = replay(netlists, library, ["a.d_i", "a.q_o"], tmp_path / "recording")

    # At 2 V a change costs 2 fJ for each fF on its net, and what its driver takes inside.
    assert activity.idle[block, "core"] == pytest.approx(2 * (2 * 3) / 1000)
    expected = (2 * 1) + (2 * 2 + 5) + 7
    assert energy_by_event((block, "core"), activity) == {
        "instruction": pytest.approx(expected / 1000)
    }
    assert (activity.differences[block, "core"] == 0) == is_faithful
