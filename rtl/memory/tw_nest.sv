// A nest of loops over a box, with dimension 0 innermost. Each turn covers 2 ** shift indexes of
// each dimension, or what is left of it, and gives the coordinates of the first element in them.
module tw_nest
  import tw_memory_pkg::*;
#(
    parameter int Coordinates = 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                           valid_i,
    output logic                           ready_o,
    input  count_t  [       Dims-1:0]      count_i,
    input  logic    [       Dims-1:0][3:0] shift_i,
    input  affine_t [Coordinates-1:0]      affine_i,

    output logic                               turn_valid_o,
    input  logic                               turn_ready_i,
    output coordinate_t [Coordinates-1:0]      turn_first_o,
    output logic        [       Dims-1:0][9:0] turn_count_o,
    output logic        [       Dims-1:0]      turn_ends_o    // the last of each loop
);
  typedef coordinate_t [Coordinates-1:0] point_t;

  // Turns that follow the first of a loop, and the present one.
  count_t [Dims-1:0] turns_q, left_q;
  logic [Dims-1:0] is_single_q;
  logic [Dims-1:0][9:0] full_count_q, last_count_q;
  // Where the present turn of each loop began, and how far the next one is.
  point_t [Dims-1:0] start_q, stride_q;

  // turn_ready_i comes late, so it says only when the registers change, and not to what.
  logic moves, is_over;
  assign moves = !turn_valid_o || turn_ready_i;
  assign is_over = !turn_valid_o || turn_ends_o == '1;
  assign ready_o = moves && is_over;
  assign turn_first_o = start_q[0];
  always_comb
    for (int d = 0; d < Dims; d++)
      turn_count_o[d] = turn_ends_o[d] ? last_count_q[d] : full_count_q[d];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) turn_valid_o <= 1'b0;
    else if (ready_o) turn_valid_o <= valid_i;
  end

  always_ff @(posedge clk_i) begin
    if (moves && (valid_i || !is_over)) begin
      if (is_over) begin
        for (int d = 0; d < Dims; d++) begin
          automatic count_t last = count_i[d] - 1'b1;
          automatic count_t turns = last >> shift_i[d];
          turns_q[d] <= turns;
          left_q[d] <= turns;
          is_single_q[d] <= turns == '0;
          turn_ends_o[d] <= turns == '0;
          full_count_q[d] <= 10'd1 << shift_i[d];
          last_count_q[d] <= (10'(last) & ~(10'h3ff << shift_i[d])) + 1'b1;
          for (int c = 0; c < Coordinates; c++) begin
            start_q[d][c]  <= affine_i[c].origin;
            stride_q[d][c] <= coordinate_t'(signed'(affine_i[c].step[d])) << shift_i[d];
          end
        end
      end else begin
        // The innermost loop that has not ended goes on, and those within it begin again.
        automatic logic [Dims-1:0] goes_on = ~turn_ends_o & turn_ends_o + 1'b1;
        automatic logic [Dims-1:0] begins = goes_on - 1'b1;
        automatic point_t start = '0, stride = '0;
        for (int d = 0; d < Dims; d++) begin
          start |= goes_on[d] ? start_q[d] : '0;
          stride |= goes_on[d] ? stride_q[d] : '0;
        end
        for (int c = 0; c < Coordinates; c++) start[c] += stride[c];
        for (int d = 0; d < Dims; d++) begin
          if (goes_on[d] || begins[d]) start_q[d] <= start;
          if (goes_on[d]) begin
            left_q[d] <= left_q[d] - 1'b1;
            turn_ends_o[d] <= left_q[d] == 1;
          end else if (begins[d]) begin
            left_q[d] <= turns_q[d];
            turn_ends_o[d] <= is_single_q[d];
          end
        end
      end
    end
  end
endmodule
