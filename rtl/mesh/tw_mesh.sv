// The vector unit: a queue of instructions, the three units that issue to the PEs, and the PEs.
module tw_mesh
  import tw_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int Side = 4,
    parameter int Macs = 16,
    parameter int Planes = 1024,
    localparam int Pes = Side * Side,
    localparam int Lanes = lanes_of(Side),
    localparam int HaloSide = Side + 2 * Ring,
    localparam int PlaneWidth = $clog2(Planes)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic              push_i,
    input  mesh_instruction_t instruction_i,
    output logic              full_o,
    output logic              idle_o,

    input  logic        move_valid_i,
    input  move_t       move_i,
    output logic        move_done_o,
    output logic        moving_o,
    output logic [31:0] first_word_o,  // of MoveToScalar

    output logic      access_valid_o,
    input  logic      access_ready_i,
    input  logic      access_idle_i,
    output access_t   access_o,
    input  response_t response_i,

    output logic        saturated_o,
    output logic        strayed_o,
    output logic [31:0] strayed_pc_o,

    // To tw_memory, which describes these.
    output logic             vector_valid_o,
    input  logic             vector_ready_i,
    output logic             vector_write_o,
    output logic [Lanes-1:0] vector_active_o,
    output logic [     31:0] vector_address_o[Lanes],
    output logic [     31:0] vector_wdata_o  [Lanes],
    input  logic             vector_done_i,
    input  logic [     31:0] vector_rdata_i  [Lanes],

    input  logic        weights_valid_i,
    output logic        weights_ready_o,
    input  logic [31:0] weights_i[Side][MaxAccumulators],

    output logic                  lrm_claim_o,
    output logic                  lrm_write_o,
    output logic                  lrm_second_o,
    output logic [PlaneWidth-1:0] lrm_plane_o[Pes],
    output logic [           3:0] lrm_bytes_o[Pes],
    output logic [          31:0] lrm_wdata_o[Pes],
    input  logic [          31:0] lrm_rdata_i[HaloSide][HaloSide],

    output logic dma_release_o,

    // While the mesh has work, the cycle counts for this cause and instruction.
    output logic         working_o,
    output cause_e       cause_o,
    output logic [31:0]  pc_o,
    output mesh_events_t events_o,
    output logic [31:0]  written_o,
    output logic [31:0]  predicate_written_o
);
  mesh_instruction_t head;
  logic has_head, is_empty, head_done;
  assign has_head = !is_empty;

  tw_fifo #(
      .Width($bits(mesh_instruction_t)),
      .Depth(MeshQueueDepth)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .push_i,
      .data_i (instruction_i),
      .full_o,
      .pop_i  (head_done),
      .head_o (head),
      .empty_o(is_empty)
  );

  uop_t sequenced, moved;
  logic [31:0] sequenced_scalar, moved_scalar;
  logic late_valid;
  logic [4:0] late_register;
  logic mac_start, mac_ready, mac_active, mac_multiplies, mac_idle;
  logic [31:0] mac_registers, mac_pc;
  logic [15:0] mac_first_plane, mac_end_plane;
  cause_e head_cause;

  tw_sequencer #(
      .Side(Side)
  ) u_sequencer (
      .clk_i,
      .rst_ni,
      .valid_i          (has_head),
      .instruction_i    (head),
      .done_o           (head_done),
      .uop_o            (sequenced),
      .scalar_o         (sequenced_scalar),
      .late_valid_i     (late_valid),
      .late_register_i  (late_register),
      .mac_start_o      (mac_start),
      .mac_ready_i      (mac_ready),
      .mac_active_i     (mac_active),
      .mac_registers_i  (mac_registers),
      .mac_first_plane_i(mac_first_plane),
      .mac_end_plane_i  (mac_end_plane),
      .release_o        (dma_release_o),
      .cause_o          (head_cause)
  );

  logic alu_claims, mac_claims, tap_fresh, tap_keeps;
  logic [2:0] tap_row, tap_column;
  logic [14:0] alu_plane, mac_plane;
  mac_control_t mac_control;
  logic [Side-1:0][Macs/4-1:0][31:0] row_weights;
  logic [Pes-1:0][31:0] mac_data;
  logic [31:0] mac_written, alu_written, move_written;
  mesh_events_t mac_events;

  tw_mac_sequencer #(
      .Side(Side),
      .Macs(Macs)
  ) u_mac_sequencer (
      .clk_i,
      .rst_ni,
      .start_i         (mac_start),
      .ready_o         (mac_ready),
      .loads_i         (head.kind == MeshGroups),
      .shape_i         (head.scalar),
      .words_i         (head.length),
      .vd_i            (head.vd),
      .rows_i          (head.rows),
      .signed_weights_i(head.signed_b),
      .pc_i            (head.pc),
      .active_o        (mac_active),
      .multiplies_o    (mac_multiplies),
      .registers_o     (mac_registers),
      .first_plane_o   (mac_first_plane),
      .end_plane_o     (mac_end_plane),
      .pc_o            (mac_pc),
      .idle_o          (mac_idle),
      .weights_valid_i,
      .weights_ready_o,
      .weights_i,
      .lrm_taken_i     (alu_claims),
      .lrm_claim_o     (mac_claims),
      .lrm_second_o,
      .lrm_plane_o     (mac_plane),
      .tap_fresh_o     (tap_fresh),
      .tap_keeps_o     (tap_keeps),
      .tap_row_o       (tap_row),
      .tap_column_o    (tap_column),
      .control_o       (mac_control),
      .row_weights_o   (row_weights),
      .written_o       (mac_written),
      .events_o        (mac_events)
  );

  tw_taps #(
      .Side(Side)
  ) u_taps (
      .clk_i,
      .selects_i(mac_control.captures),
      .fresh_i  (tap_fresh),
      .keeps_i  (tap_keeps),
      .row_i    (tap_row),
      .column_i (tap_column),
      .lrm_rdata_i,
      .words_o  (mac_data)
  );

  logic [Pes-1:0][31:0] held_a, held_c;
  logic [Pes-1:0] held_flags;

  tw_mover #(
      .Side(Side)
  ) u_mover (
      .clk_i,
      .rst_ni,
      .valid_i  (move_valid_i),
      .move_i,
      .quiet_i  (idle_o && access_idle_i),
      .done_o   (move_done_o),
      .busy_o   (moving_o),
      .written_o(move_written),
      .uop_o    (moved),
      .scalar_o (moved_scalar),
      .a_i      (held_a),
      .flags_i  (held_flags),
      .c_i      (held_c),
      .access_valid_o,
      .access_ready_i,
      .access_o,
      .response_i,
      .vector_valid_o,
      .vector_ready_i,
      .vector_write_o,
      .vector_active_o,
      .vector_address_o,
      .vector_wdata_o,
      .vector_done_i
  );

  uop_t uop;
  logic [Side-1:0][31:0] row_words_q;
  logic [Lanes-1:0][31:0] lane_words_q;
  assign uop = sequenced | moved;  // at most one is valid

  always_ff @(posedge clk_i) begin
    if (uop.b_source inside {BRow, BIndex})
      for (int y = 0; y < Side; y++) row_words_q[y] <= has_head ? sequenced_scalar : moved_scalar;
    if (vector_done_i)
      for (int lane = 0; lane < Lanes; lane++) lane_words_q[lane] <= vector_rdata_i[lane];
  end

  read_control_t read_control;
  execute_control_t execute_control;
  write_control_t write_control;
  logic [Pes-1:0] alarms;
  logic alus_idle;

  tw_pe_control u_pe_control (
      .clk_i,
      .rst_ni,
      .uop_i          (uop),
      .late_valid_o   (late_valid),
      .late_register_o(late_register),
      .idle_o         (alus_idle),
      .read_o         (read_control),
      .execute_o      (execute_control),
      .write_o        (write_control),
      .lrm_claim_o    (alu_claims),
      .lrm_plane_o    (alu_plane),
      .alarmed_i      (alarms != '0),
      .saturated_o,
      .strayed_o,
      .strayed_pc_o,
      .written_o      (alu_written),
      .predicate_written_o
  );

  tw_pes #(
      .Side  (Side),
      .Macs  (Macs),
      .Planes(Planes)
  ) u_pes (
      .clk_i,
      .read_i      (read_control),
      .execute_i   (execute_control),
      .write_i     (write_control),
      .mac_i       (mac_control),
      .row_words_i (row_words_q),
      .lane_words_i(lane_words_q),
      .a_o         (held_a),
      .flags_o     (held_flags),
      .c_o         (held_c),
      .mac_data_i  (mac_data),
      .weights_i   (row_weights),
      .plane_i     (PlaneWidth'(uses_lrm(execute_control.op) ? alu_plane : mac_plane)),
      .lrm_plane_o,
      .lrm_bytes_o,
      .lrm_rdata_i,
      .alarms_o    (alarms)
  );

  always_comb for (int pe = 0; pe < Pes; pe++) lrm_wdata_o[pe] = held_c[pe];

  assign lrm_write_o = execute_control.op == AluStore;
  assign idle_o = !has_head && mac_idle && alus_idle;
  assign first_word_o = held_c[0];
  assign lrm_claim_o = alu_claims || mac_claims;
  assign written_o = alu_written | mac_written | move_written;

  assign working_o = has_head || mac_active;
  assign pc_o = mac_active ? mac_pc : head.pc;
  assign cause_o = mac_multiplies ? CauseMac
      : !mac_active ? head_cause : weights_valid_i ? CauseCompute : CauseOcm;

  always_comb begin
    events_o = mac_events;
    if (sequenced.op == AluStore) events_o.lrm_write = sequenced.byte_limit;
    else if (uses_lrm(sequenced.op)) events_o.lrm_read += sequenced.byte_limit;
    else if (sequenced.a_source > ARegister) events_o.hops += 13'(Pes);
    else if (sequenced.traced) events_o.lane_ops += 14'(sequenced.byte_limit[12:2]);
  end
endmodule
