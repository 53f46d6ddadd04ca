// Address generation: walks over a box in beats, with an element in each lane.
//
// The bits of a lane's number are dealt to the dimensions from the innermost on, as many to each as
// its count needs. A box of 7 by 7 by 9 on 128 lanes gets 3, 3 and 1, and takes 5 beats. A lane's
// offset is then a sum of shifted strides, so there is no division and no carry between lanes.
// Boxes follow each other without a gap. The first beat comes four cycles after the box is taken.
module tw_walker
  import tw_memory_pkg::*;
#(
    parameter int Lanes = 16,
    parameter int Coordinates = 1,
    parameter int TagWidth = 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                      valid_i,
    output logic                      ready_o,
    input  count_t  [       Dims-1:0] count_i,
    input  affine_t [Coordinates-1:0] affine_i,
    input  logic    [   TagWidth-1:0] tag_i,

    output logic                            beat_valid_o,
    input  logic                            beat_ready_i,
    output logic        [   Lanes-1:0]      beat_active_o,
    output coordinate_t [   Lanes-1:0]      beat_coordinate_o[Coordinates],
    output logic        [TagWidth-1:0]      beat_tag_o,
    // For each dimension: its bits of a lane's number, its indexes in this beat, and whether they
    // are its last.
    output logic        [    Dims-1:0][3:0] beat_bits_o,
    output logic        [    Dims-1:0][9:0] beat_count_o,
    output logic        [    Dims-1:0]      beat_ends_o
);
  localparam int LaneBits = $clog2(Lanes);
  // A lane's coordinate is that of its cluster plus its offset within the cluster.
  localparam int LowBits = 3;
  localparam int ClusterLanes = 1 << LowBits;
  localparam int Clusters = Lanes / ClusterLanes;
  typedef coordinate_t [Coordinates-1:0] point_t;
  typedef logic [Dims-1:0][3:0] bits_t;

  logic dealt_valid_q, dealt_ready, nest_ready, turn_valid, spread_valid_q, spread_ready, lanes_ready;
  assign lanes_ready = !beat_valid_o || beat_ready_i;
  assign spread_ready = !spread_valid_q || lanes_ready;
  assign dealt_ready = !dealt_valid_q || nest_ready;
  assign ready_o = dealt_ready;

  always_ff @(posedge clk_i) begin
    if (dealt_ready) dealt_valid_q <= valid_i;
    if (spread_ready) spread_valid_q <= turn_valid;
    if (lanes_ready) beat_valid_o <= spread_valid_q;
    if (!rst_ni) {dealt_valid_q, spread_valid_q, beat_valid_o} <= '0;
  end

  // Deal the bits.

  count_t [Dims-1:0] dealt_count_q;
  affine_t [Coordinates-1:0] dealt_affine_q;
  bits_t dealt_bits_q, dealt_first_q;
  logic [TagWidth-1:0] dealt_tag_q;

  always_ff @(posedge clk_i) begin
    if (valid_i && dealt_ready) begin
      automatic logic [5:0] asked = '0;
      automatic logic [3:0] first = '0, next = '0;
      for (int d = 0; d < Dims; d++) begin
        automatic logic [3:0] needed = '0;
        for (int b = 0; b < LaneBits; b++) if (count_i[d] > 1 << b) needed = 4'(b + 1);
        asked += 6'(needed);
        next = asked < 6'(LaneBits) ? 4'(asked) : 4'(LaneBits);
        dealt_first_q[d] <= first;
        dealt_bits_q[d]  <= next - first;
        first = next;
      end
      dealt_count_q <= count_i;
      dealt_affine_q <= affine_i;
      dealt_tag_q <= tag_i;
    end
  end

  // Loop, and hold what each bit of a lane's number adds.

  point_t turn_first;
  logic [Dims-1:0][9:0] turn_count;
  logic [Dims-1:0] turn_ends;
  point_t [LaneBits-1:0] bit_step_q;
  bits_t turn_bits_q, turn_first_bit_q;
  logic [TagWidth-1:0] turn_tag_q;

  tw_nest #(
      .Coordinates(Coordinates)
  ) u_nest (
      .clk_i,
      .rst_ni,
      .valid_i     (dealt_valid_q),
      .ready_o     (nest_ready),
      .count_i     (dealt_count_q),
      .shift_i     (dealt_bits_q),
      .affine_i    (dealt_affine_q),
      .turn_valid_o(turn_valid),
      .turn_ready_i(spread_ready),
      .turn_first_o(turn_first),
      .turn_count_o(turn_count),
      .turn_ends_o (turn_ends)
  );

  always_ff @(posedge clk_i) begin
    if (dealt_valid_q && nest_ready) begin
      for (int b = 0; b < LaneBits; b++) begin
        automatic logic [2:0] owner = '0;
        for (int d = 1; d < Dims; d++) if (dealt_first_q[d] <= 4'(b)) owner = 3'(d);
        for (int c = 0; c < Coordinates; c++)
        bit_step_q[b][c] <= coordinate_t'(signed'(dealt_affine_q[c].step[owner]))
            << 3'(4'(b) - dealt_first_q[owner]);
      end
      turn_bits_q <= dealt_bits_q;
      turn_first_bit_q <= dealt_first_q;
      turn_tag_q <= dealt_tag_q;
    end
  end

  // Spread over the clusters.

  coordinate_t [Coordinates-1:0][Clusters-1:0] cluster_q;
  coordinate_t [Coordinates-1:0][ClusterLanes-1:0] offset_q;
  // A lane is active if its bits under each mask are at most the limit.
  logic [Dims-1:0][LaneBits-1:0] mask_q, limit_q;
  bits_t spread_bits_q;
  logic [Dims-1:0][9:0] spread_count_q;
  logic [Dims-1:0] spread_ends_q;
  logic [TagWidth-1:0] spread_tag_q;

  always_ff @(posedge clk_i) begin
    if (turn_valid && spread_ready) begin
      for (int c = 0; c < Coordinates; c++) begin
        for (int i = 0; i < Clusters; i++) begin
          automatic coordinate_t sum = turn_first[c];
          for (int b = LowBits; b < LaneBits; b++) if (i[b-LowBits]) sum += bit_step_q[b][c];
          cluster_q[c][i] <= sum;
        end
        for (int i = 0; i < ClusterLanes; i++) begin
          automatic coordinate_t sum = '0;
          for (int b = 0; b < LowBits; b++) if (i[b]) sum += bit_step_q[b][c];
          offset_q[c][i] <= sum;
        end
      end
      for (int d = 0; d < Dims; d++) begin
        // The last dimension also answers for the bits that none needs.
        automatic logic [LaneBits-1:0] mask = d == Dims - 1 ? '1 : ~({LaneBits{1'b1}} << turn_bits_q[d]);
        mask_q[d]  <= mask << turn_first_bit_q[d];
        limit_q[d] <= LaneBits'(turn_count[d] - 1'b1) << turn_first_bit_q[d];
      end
      spread_bits_q  <= turn_bits_q;
      spread_count_q <= turn_count;
      spread_ends_q  <= turn_ends;
      spread_tag_q   <= turn_tag_q;
    end
  end

  // And over the lanes.

  for (genvar c = 0; c < Coordinates; c++) begin : g_coordinate
    coordinate_t [Lanes-1:0] lanes_q;
    always_ff @(posedge clk_i)
      if (spread_valid_q && lanes_ready)
        for (int l = 0; l < Lanes; l++)
          lanes_q[l] <= cluster_q[c][l/ClusterLanes] + offset_q[c][l%ClusterLanes];
    assign beat_coordinate_o[c] = lanes_q;
  end

  always_ff @(posedge clk_i) begin
    if (spread_valid_q && lanes_ready) begin
      for (int l = 0; l < Lanes; l++) begin
        automatic logic is_active = 1'b1;
        for (int d = 0; d < Dims; d++) is_active &= (LaneBits'(l) & mask_q[d]) <= limit_q[d];
        beat_active_o[l] <= is_active;
      end
      beat_bits_o  <= spread_bits_q;
      beat_count_o <= spread_count_q;
      beat_ends_o  <= spread_ends_q;
      beat_tag_o   <= spread_tag_q;
    end
  end
endmodule
