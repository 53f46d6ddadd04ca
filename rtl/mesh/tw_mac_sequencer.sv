// Steps the MACs through one tw.mac after another, beside whatever the ALUs do.
//
// A step is one tap of one word, for as many accumulators as the MACs have lanes. In the cycles
// after it, the LRM is read (1), the tap is selected (2), and the PEs multiply (3) and add (4).
// tw.ldg is one word without data, whose weights pass the multipliers and replace the sums.
module tw_mac_sequencer
  import tw_pkg::*;
  import tw_core_pkg::*;
#(
    parameter  int Side = 4,
    parameter  int Macs = 16,
    localparam int MacLanes = Macs / 4
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        start_i,
    output logic        ready_o,
    input  logic        loads_i,  // it is a tw.ldg
    input  mac_shape_t  shape_i,
    input  logic [15:0] words_i,
    input  logic [ 4:0] vd_i,
    input  logic [ 5:0] rows_i,
    input  logic        signed_weights_i,
    input  logic [31:0] pc_i,

    // For the scoreboard.
    output logic        active_o,       // there are steps to come
    output logic        multiplies_o,   // in this cycle
    output logic [31:0] registers_o,    // that are yet to be written
    output logic [15:0] first_plane_o,  // of the instruction that is active
    output logic [15:0] end_plane_o,
    output logic [31:0] pc_o,
    output logic        idle_o,

    input  logic        weights_valid_i,
    output logic        weights_ready_o,
    input  logic [31:0] weights_i[Side][MaxAccumulators],

    input  logic        lrm_taken_i,  // by a load or store, which goes first
    output logic        lrm_claim_o,
    output logic        lrm_second_o,
    output logic [14:0] lrm_plane_o,

    output logic       tap_fresh_o,
    output logic       tap_keeps_o,
    output logic [2:0] tap_row_o,
    output logic [2:0] tap_column_o,

    output mac_control_t                        control_o,
    output logic [Side-1:0][MacLanes-1:0][31:0] row_weights_o,

    output logic [31:0]  written_o,  // the registers whose last sum is being added
    output mesh_events_t events_o
);
  localparam int LaneWidth = $clog2(MacLanes);

  typedef struct packed {
    logic         ends;
    logic         fresh;
    logic         keeps;
    logic         second;
    logic [14:0]  plane;
    logic [2:0]   row;
    logic [2:0]   column;
    logic [31:0]  registers;
    mac_control_t control;
  } step_t;

  mac_shape_t shape_q;
  logic active_q, loads_q, signed_weights_q;
  logic has_second_q;  // the LRM still holds the plane after the one that was read
  logic [15:0] plane_q, end_plane_q;
  logic [2:0] row_q, column_q, accumulator_q;
  logic [4:0] vd_q;
  logic [5:0] rows_q;
  logic [31:0] registers_q;

  step_t step;
  /* verilator lint_off UNUSEDSIGNAL */
  step_t read_q, tap_q, multiply_q, add_q;  // each uses its own fields
  /* verilator lint_on UNUSEDSIGNAL */

  logic steps, ends_tap, ends_row, ends_word;
  assign steps = active_q && weights_valid_i && !lrm_taken_i;
  assign ends_tap = 4'(accumulator_q) + 4'(MacLanes) > 4'(shape_q.last_accumulator);
  assign ends_row = ends_tap && column_q == shape_q.last_column;
  assign ends_word = ends_row && row_q == shape_q.last_row;

  // The accumulator, counted from vd, that falls to a lane in this step.
  function automatic logic [2:0] accumulator_of(logic [2:0] lane);
    return accumulator_q | ((lane - vd_q[2:0]) & 3'(MacLanes - 1));
  endfunction

  always_comb begin
    step = '0;
    if (steps) begin
      step.ends = ends_word && plane_q + 16'd1 == end_plane_q;
      step.fresh = !loads_q && accumulator_q == '0 && row_q == shape_q.first_row
          && column_q == shape_q.first_column;
      step.keeps = step.fresh && (row_q != shape_q.last_row || column_q != shape_q.last_column);
      step.second = step.fresh && has_second_q;
      step.plane = plane_q[14:0];
      step.row = row_q;
      step.column = column_q;
      step.registers = registers_q;
      step.control.captures = !loads_q && accumulator_q == '0;
      step.control.multiplies = 1'b1;
      step.control.signed_data = shape_q.signed_data;
      step.control.signed_weights = signed_weights_q;
      step.control.passes = loads_q;
      step.control.replaced_rows = loads_q ? rows_q : '0;
      for (int lane = 0; lane < MacLanes; lane++) begin
        step.control.accumulates[lane] = accumulator_of(3'(lane)) <= shape_q.last_accumulator;
        step.control.slot[lane] = 4'((vd_q + 5'(accumulator_of(3'(lane)))) >> LaneWidth);
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (steps) begin
      accumulator_q <= ends_tap ? '0 : accumulator_q + 3'(MacLanes);
      if (ends_tap) column_q <= ends_row ? shape_q.first_column : column_q + 3'd1;
      if (ends_row) row_q <= ends_word ? shape_q.first_row : row_q + 3'd1;
      if (ends_word) plane_q <= plane_q + 16'd1;
      if (step.fresh) has_second_q <= !plane_q[0];
      if (step.ends) active_q <= 1'b0;
    end
    if (lrm_taken_i) has_second_q <= 1'b0;
    if (start_i) begin
      active_q <= 1'b1;
      loads_q <= loads_i;
      shape_q <= shape_i;
      signed_weights_q <= signed_weights_i;
      has_second_q <= 1'b0;
      plane_q <= 16'(shape_i.plane);
      end_plane_q <= 16'(shape_i.plane) + words_i;
      row_q <= shape_i.first_row;
      column_q <= shape_i.first_column;
      accumulator_q <= '0;
      vd_q <= vd_i;
      rows_q <= rows_i;
      registers_q <= registers_of(vd_i, 4'(shape_i.last_accumulator) + 4'd1);
      pc_o <= pc_i;
    end
    read_q <= step;
    tap_q <= read_q;
    multiply_q <= tap_q;
    add_q <= multiply_q;
    if (!rst_ni) begin
      active_q <= 1'b0;
      {read_q, tap_q, multiply_q, add_q} <= '0;
    end
  end

  function automatic logic [31:0] widen_nibbles(logic [15:0] nibbles);
    logic [31:0] widened;
    for (int i = 0; i < 4; i++)
      widened[8*i+:8] = {{4{signed_weights_q && nibbles[4*i+3]}}, nibbles[4*i+:4]};
    return widened;
  endfunction

  // Weights travel along a row while its data is read. A row outside the groups multiplies by 0.
  logic [Side-1:0][MacLanes-1:0][31:0] first_weights_q, second_weights_q;

  always_ff @(posedge clk_i) begin
    if (steps) begin
      for (int y = 0; y < Side; y++) begin
        for (int lane = 0; lane < MacLanes; lane++) begin
          automatic logic [31:0] word = weights_i[y][accumulator_of(3'(lane))];
          if (6'(y) >= rows_q || !step.control.accumulates[lane]) first_weights_q[y][lane] <= '0;
          else first_weights_q[y][lane] <= shape_q.four_bit ? widen_nibbles(word[15:0]) : word;
        end
      end
    end
    if (read_q.control.multiplies) second_weights_q <= first_weights_q;
    if (tap_q.control.multiplies) row_weights_o <= second_weights_q;
  end

  assign ready_o = !active_q || step.ends;
  assign active_o = active_q;
  assign multiplies_o = steps && !loads_q;
  assign registers_o = (active_q ? registers_q : '0) | read_q.registers | tap_q.registers
      | multiply_q.registers;
  assign first_plane_o = 16'(shape_q.plane);
  assign end_plane_o = loads_q ? '0 : end_plane_q;
  assign idle_o = registers_o == '0 && !add_q.control.multiplies;
  assign weights_ready_o = steps && ends_tap;

  assign lrm_claim_o = step.fresh && !step.second;
  assign lrm_second_o = read_q.second;
  assign lrm_plane_o = read_q.plane;
  assign tap_fresh_o = tap_q.fresh;
  assign tap_keeps_o = tap_q.keeps;
  assign tap_row_o = tap_q.row;
  assign tap_column_o = tap_q.column;
  assign control_o = '{
          captures: tap_q.control.captures,
          multiplies: multiply_q.control.multiplies,
          signed_data: multiply_q.control.signed_data,
          signed_weights: multiply_q.control.signed_weights,
          passes: multiply_q.control.passes,
          replaced_rows: add_q.control.replaced_rows,
          accumulates: add_q.control.accumulates,
          slot: add_q.control.slot
      };
  assign written_o = add_q.ends ? add_q.registers : '0;

  function automatic logic [12:0] distance(logic [2:0] tap);
    return tap < 3'(Ring) ? 13'(Ring) - 13'(tap) : 13'(tap) - 13'(Ring);
  endfunction

  logic [12:0] working_pes;
  assign working_pes = 13'(rows_q) * 13'(Side);

  always_comb begin
    events_o = '0;
    if (steps && loads_q) begin
      events_o.lane_ops = 14'(working_pes) * 14'($countones(step.control.accumulates));
    end else if (steps) begin
      events_o.products = 16'(working_pes) * 16'(4 * $countones(step.control.accumulates));
      if (step.control.captures) begin
        events_o.lrm_read = 13'd4 * working_pes;
        events_o.hops = working_pes * (distance(row_q) + distance(column_q));
      end
    end
  end
endmodule
