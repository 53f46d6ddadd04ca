// The weight stream of tw.mac and tw.ldg. A request is a box of accumulators by groups by steps,
// which is read ahead in full beats so that it leaves most cycles of L2 to the transfers.
module tw_weights
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Side = 4,
    parameter int L2Latency = 4,
    localparam int Lanes = lanes_of(Side)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic            request_valid_i,
    output logic            request_ready_o,
    input  weight_request_t request_i,
    output logic            valid_o,
    input  logic            ready_i,
    output logic [31:0]     weights_o[Side][MaxAccumulators],
    output logic            all_read_o,

    output logic                   beat_valid_o,
    input  logic                   beat_ready_i,
    output logic [      1:0]       beat_size_o,
    output logic [Lanes-1:0]       beat_active_o,
    output logic [Lanes-1:0][31:0] beat_address_o,
    output logic [     31:0]       beat_pc_o,
    output logic                   beat_last_o,
    input  logic                   done_i,
    input  logic                   done_last_i,
    input  logic [Lanes-1:0][31:0] done_data_i
);
  localparam int Requests = 16;
  localparam int Beats = beats_in_flight(L2Latency);
  localparam int LaneBits = $clog2(Lanes);

  // Walk.

  weight_request_t request;
  logic requests_full, no_request, walker_ready;

  assign request_ready_o = !requests_full;

  tw_fifo #(
      .Width($bits(weight_request_t)),
      .Depth(Requests)
  ) u_requests (
      .clk_i,
      .rst_ni,
      .push_i (request_valid_i && request_ready_o),
      .data_i (request_i),
      .full_o (requests_full),
      .pop_i  (!no_request && walker_ready),
      .head_o (request),
      .empty_o(no_request)
  );

  typedef struct packed {
    logic [31:0] pc;
    logic four_bit;
    logic [5:0] group_rows;
  } tag_t;

  // Groups with no stride between them are one.
  logic is_shared;
  count_t [Dims-1:0] count;
  affine_t affine;
  tag_t request_tag, tag;

  always_comb begin
    is_shared = request.group_stride == '0;
    count = {Dims{count_t'(1)}};
    count[0] = count_t'(request.accumulators);
    count[1] = is_shared ? 1 : count_t'(request.groups);
    count[2] = count_t'(request.steps);
    affine = '0;
    affine.origin = coordinate_t'(request.address);
    affine.step[0] = request.four_bit ? 2 : 4;
    affine.step[1] = request.group_stride;
    affine.step[2] = request.step_stride;
    request_tag = '{request.pc, request.four_bit, is_shared ? 6'(Side) : request.group_rows};
  end

  logic walked, shapes_full;
  coordinate_t [Lanes-1:0] coordinate[1];
  /* verilator lint_off UNUSEDSIGNAL */  // the box has three dimensions
  logic [Dims-1:0][3:0] bits;
  logic [Dims-1:0][9:0] beat_count;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [Dims-1:0] ends;

  tw_walker #(
      .Lanes(Lanes),
      .TagWidth($bits(tag_t))
  ) u_walker (
      .clk_i,
      .rst_ni,
      .valid_i          (!no_request),
      .ready_o          (walker_ready),
      .count_i          (count),
      .affine_i         (affine),
      .tag_i            (request_tag),
      .beat_valid_o     (walked),
      .beat_ready_i     (beat_ready_i && !shapes_full),
      .beat_active_o,
      .beat_coordinate_o(coordinate),
      .beat_tag_o       (tag),
      .beat_bits_o      (bits),
      .beat_count_o     (beat_count),
      .beat_ends_o      (ends)
  );

  assign beat_valid_o = walked && !shapes_full;
  assign beat_size_o = tag.four_bit ? 2'd1 : 2'd2;
  assign beat_pc_o = tag.pc;
  assign beat_last_o = ends == '1;
  always_comb begin
    beat_address_o = '0;
    if (walked) for (int l = 0; l < Lanes; l++) beat_address_o[l] = address_of(coordinate[0][l]);
  end

  typedef logic [$clog2(Requests+Beats):0] requests_t;
  requests_t unread_q;
  assign all_read_o = unread_q == '0;
  always_ff @(posedge clk_i) begin
    if (!rst_ni) unread_q <= '0;
    else
      unread_q <= unread_q + requests_t'(request_valid_i && request_ready_o) -
          requests_t'(done_i && done_last_i);
  end

  // Buffer.

  typedef struct packed {
    logic [1:0] accumulator_bits;
    logic [2:0] step_bit;  // the first of a lane's bits that counts steps
    logic [LaneBits-1:0] last_step;
    logic is_first_half;  // of the groups, when one step needs two beats
    logic [5:0] group_rows;
  } shape_t;

  shape_t new_shape, shape;
  logic [Lanes-1:0][31:0] beat;
  logic no_beat, beat_used, unused_empty, unused_full;

  assign new_shape = '{
          accumulator_bits: 2'(bits[0]),
          step_bit: 3'(bits[0] + bits[1]),
          last_step: LaneBits'(beat_count[2] - 1'b1),
          is_first_half: !ends[1],
          group_rows: tag.group_rows
      };

  tw_fifo #(
      .Width($bits(shape_t)),
      .Depth(Beats)
  ) u_shapes (
      .clk_i,
      .rst_ni,
      .push_i (beat_valid_o && beat_ready_i),
      .data_i (new_shape),
      .full_o (shapes_full),
      .pop_i  (beat_used),
      .head_o (shape),
      .empty_o(unused_empty)
  );

  tw_fifo #(
      .Width(32 * Lanes),
      .Depth(Beats)
  ) u_beats (
      .clk_i,
      .rst_ni,
      .push_i (done_i),
      .data_i (done_data_i),
      .full_o (unused_full),
      .pop_i  (beat_used),
      .head_o (beat),
      .empty_o(no_beat)
  );

  // Route a step to the rows.

  logic [LaneBits-1:0] step_q;
  logic [Lanes-1:0][31:0] first_half_q;
  logic has_first_half_q, routes;
  logic [Side-1:0][MaxAccumulators-1:0][31:0] weights_q;

  assign routes = !no_beat && !shape.is_first_half && (!valid_o || ready_i);
  assign beat_used = !no_beat && shape.is_first_half || routes && step_q == shape.last_step;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      valid_o <= 1'b0;
      step_q <= '0;
      has_first_half_q <= 1'b0;
    end else begin
      valid_o <= routes || valid_o && !ready_i;
      if (routes) step_q <= beat_used ? '0 : step_q + 1'b1;
      if (beat_used) has_first_half_q <= shape.is_first_half;
    end
  end

  always_ff @(posedge clk_i) begin
    if (!no_beat && shape.is_first_half) first_half_q <= beat;
    if (routes) begin
      automatic logic [LaneBits-1:0] first_lane = step_q << shape.step_bit;
      automatic logic [2*Lanes-1:0][31:0] words = '0;
      automatic logic [Side-1:0][MaxAccumulators-1:0][31:0] by_group = '0;
      words = {beat, has_first_half_q ? first_half_q : beat >> {first_lane, 5'd0}};
      for (int g = 0; g < Side; g++)
      for (int a = 0; a < MaxAccumulators; a++)
      unique case (shape.accumulator_bits)
        2'd0: by_group[g][a] = words[g];
        2'd1: by_group[g][a] = words[2*g+a%2];
        2'd2: by_group[g][a] = words[4*g+a%4];
        2'd3: by_group[g][a] = words[8*g+a];
      endcase
      for (int row = 0; row < Side; row++) begin
        automatic logic [$clog2(Side)-1:0] group = '0;
        for (int rows = 1; rows <= row; rows++)
        if (shape.group_rows == 6'(rows)) group = $clog2(Side)'(row / rows);
        weights_q[row] <= by_group[group];
      end
    end
  end

  for (genvar row = 0; row < Side; row++) begin : g_row
    for (genvar a = 0; a < MaxAccumulators; a++) begin : g_accumulator
      assign weights_o[row][a] = weights_q[row][a];
    end
  end
endmodule
