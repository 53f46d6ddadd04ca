// The PEs' 8-bit multipliers. Each lane of a PE takes the dot product of the four bytes of its data
// word with four weights of its row.
module tw_macs
  import tw_arithmetic_pkg::*;
#(
    parameter  int Side  = 4,
    parameter  int Lanes = 4,
    localparam int Pes   = Side * Side
) (
    input logic clk_i,

    input logic                 captures_i,
    input logic [Pes-1:0][31:0] data_i,

    // A cycle or more after the capture. The dot products follow a cycle later.
    input  logic                             multiplies_i,
    input  logic                             passes_i,  // the weights as one word instead
    input  logic                             signed_data_i,
    input  logic                             signed_weights_i,
    input  logic [ Side-1:0][Lanes-1:0][31:0] weights_i,
    output logic [Lanes-1:0][  Pes-1:0][31:0] dots_o
);
  logic [Pes-1:0][31:0] data_q;

  always_ff @(posedge clk_i) if (captures_i) data_q <= data_i;

  always_ff @(posedge clk_i) begin
    if (multiplies_i) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        for (int y = 0; y < Side; y++) begin
          automatic logic signed [31:0] w0 = widen(weights_i[y][lane][7:0], signed_weights_i);
          automatic logic signed [31:0] w1 = widen(weights_i[y][lane][15:8], signed_weights_i);
          automatic logic signed [31:0] w2 = widen(weights_i[y][lane][23:16], signed_weights_i);
          automatic logic signed [31:0] w3 = widen(weights_i[y][lane][31:24], signed_weights_i);
          for (int x = 0; x < Side; x++) begin
            automatic logic [31:0] data = data_q[y*Side+x];
            automatic logic signed [DotWidth-1:0] dot = DotWidth'(
                widen(data[7:0], signed_data_i) * w0 + widen(data[15:8], signed_data_i) * w1
                + widen(data[23:16], signed_data_i) * w2 + widen(data[31:24], signed_data_i) * w3);
            dots_o[lane][y*Side+x] <= passes_i ? weights_i[y][lane] : 32'(dot);
          end
        end
      end
    end
  end
endmodule
