"""The blocks that are synthesized one at a time, and how each grows with the hardware."""

from __future__ import annotations

from dataclasses import dataclass, field

# The mesh is the smallest that the RTL builds. Memories are of a product's size, as addresses are.
SIDE, MACS, LRM_BYTES, L2_BYTES = 4, 16, 4096, 1 << 20
PARAMETERS = {"Side": SIDE, "Macs": MACS, "LrmBytes": LRM_BYTES, "L2Bytes": L2_BYTES}
PES = SIDE * SIDE
PE = SIDE + 1  # the one that is mapped: it has four neighbours
LRM = "u_memory.u_lrm.u_cells.g_row[3].g_cell[3].u_sram"  # that PE's, among the ring's


@dataclass(frozen=True)
class Shared:
    """An output that holds a share for every PE."""

    bits: int  # of one share; PE 0 has the lowest
    is_unpacked: bool = False  # then it has the highest
    is_link: bool = False  # a PE reads its neighbours' shares

    def is_own(self, bit: int) -> bool:
        return bit // self.bits % PES == (PES - 1 - PE if self.is_unpacked else PE)


@dataclass(frozen=True, eq=False)
class Block:
    """
    `per` says what its cells are repeated for, among the counts that src/machine/silicon.c knows.
    `parts` gives another count to the flip-flops and outputs whose names match a pattern, and to
    the gates that lead to them.
    """

    name: str
    unit: str  # what it is reported under
    path: str  # of its instance in tw_top. It has all below that is no other block's.
    events: tuple[str, ...]  # that share its switching energy
    per: str
    parts: dict[str, str] = field(default_factory=dict)
    shared: dict[str, Shared] = field(default_factory=dict)  # if any, only one PE is mapped
    sums_products: bool = False

    @property
    def prefix(self) -> str:
        return f"{self.path}." if self.path else ""

    @property
    def copies(self) -> int:
        return PES if self.shared else 1


PE_OUTPUTS = {
    "a_o": Shared(32, is_link=True),
    "flags_o": Shared(1, is_link=True),
    "c_o": Shared(32),
    "alarms_o": Shared(1),
    "lrm_plane_o": Shared((LRM_BYTES // 4 - 1).bit_length(), is_unpacked=True),
    "lrm_bytes_o": Shared(4, is_unpacked=True),
}
MOVER = {"vector_wdata_o|access_o": "pe", "vector_address_o|lane_words_q|row_w|weights_q": "lane"}
LOOPS = {"u_nest|dealt_|turn_|bit_step_q|spread_|offset_q|u_requests|u_followers": "core"}
ROUNDS = {"same_bank_q|same_word_q": "lane_pair"}
BANKS = {r"g_bank.*w(data|ord)_q|rdata_o": "lane_by_bank"}
BUSES = {"bus_q|bus_hit_q|rdata_o": "lane_by_bus"}

ISSUED = ("instruction",)
MOVED = ("l2_read_byte", "l2_write_byte")
IN_LRM = ("lrm_read_byte", "lrm_write_byte")

BLOCKS = [
    Block("alu", "pe", "u_mesh.u_pes", ("lane_op", "mac"), "pe", shared=PE_OUTPUTS),
    Block(
        "macs",
        "pe",
        "u_mesh.u_pes.u_macs",
        ("mac",),
        "product",
        shared={"dots_o": Shared(32)},
        sums_products=True,
    ),
    Block("scalar", "core", "u_core", ISSUED, "core"),
    Block("sequencer", "core", "u_mesh", ISSUED, "core", MOVER),
    Block("taps", "lrm", "u_mesh.u_taps", IN_LRM[:1], "cell"),
    Block("lrm_cells", "lrm", "u_memory.u_lrm.u_cells", IN_LRM, "cell"),
    Block("dma_front", "dma", "u_memory.u_dma_front", MOVED, "core"),
    Block("dma_in", "dma", "u_memory.u_dma_in", MOVED, "core"),
    Block("dma_out", "dma", "u_memory.u_dma_out", MOVED, "core", {"u_data|data_o": "lane"}),
    Block("dma_local", "dma", "u_memory.u_dma_local", MOVED, "lane", LOOPS),
    Block("weights", "dma", "u_memory.u_weights", MOVED[:1], "lane", LOOPS),
    Block("core_port", "crossbar", "u_memory.u_core_port", MOVED, "lane", ROUNDS),
    Block("transfer_port", "crossbar", "u_memory.u_transfer_port", MOVED, "lane", ROUNDS),
    Block("lrm_port", "crossbar", "u_memory.u_lrm_port", MOVED, "lane", ROUNDS),
    Block("lrm_buses", "crossbar", "u_memory.u_lrm", MOVED, "lane", BUSES),
    Block("l2_banks", "l2", "u_memory.u_l2", MOVED, "lane", BANKS),
    Block("l2_clients", "l2", "u_memory", MOVED, "lane"),
]
WIRING = Block("top", "", "", (), "")  # tw_top itself has no gates
CRITICAL = {
    "dma_front",
    "l2_clients",
    "alu",
    "macs",
    "scalar",
    "l2_banks",
}  # near the clock's limit
