// A PE's 8-bit multipliers: each lane takes the dot product of the data word with its weights.
module tw_pe_mac #(
    parameter int Lanes = 4
) (
    input  logic                   clk_i,
    input  logic                   captures_i,
    input  logic [     31:0]       data_i,
    input  logic                   multiplies_i,  // a cycle or more after the capture
    input  logic                   signed_data_i,
    input  logic                   signed_weights_i,
    input  logic [Lanes-1:0][31:0] weights_i,
    output logic [Lanes-1:0][31:0] dots_o         // a cycle later
);
  localparam int DotWidth = 19;

  logic [31:0] data_q;

  function automatic logic signed [DotWidth-1:0] product(logic [7:0] data, logic [7:0] weight);
    logic signed [8:0] wide_data = {signed_data_i && data[7], data};
    logic signed [8:0] wide_weight = {signed_weights_i && weight[7], weight};
    return DotWidth'(wide_data) * DotWidth'(wide_weight);
  endfunction

  always_ff @(posedge clk_i) begin
    if (multiplies_i) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        automatic logic [31:0] weights = weights_i[lane];
        automatic logic signed [DotWidth-1:0] dot =
            product(data_q[7:0], weights[7:0]) + product(data_q[15:8], weights[15:8])
            + product(data_q[23:16], weights[23:16]) + product(data_q[31:24], weights[31:24]);
        dots_o[lane] <= 32'(dot);
      end
    end
    if (captures_i) data_q <= data_i;
  end
endmodule
