// Holds a port of L2 to its stated bytes a cycle. The port goes into debt, and then waits.
module tw_rate_limit
  import tw_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic [31:0] rate_i,
    input  logic [ 9:0] bytes_i,
    output logic        open_o
);
  // Bytes are counted two cycles after they are granted. Saving less than this would lose some rate.
  localparam int SavedCycles = 3;
  localparam int Width = 40;

  logic signed [Width-1:0] credit_q, credit_d, limit_q;

  assign credit_d = credit_q + Width'(rate_i) - (Width'(bytes_i) << RateFractionBits);
  assign open_o   = !credit_q[Width-1];

  always_ff @(posedge clk_i) begin
    limit_q <= Width'(rate_i) * Width'(SavedCycles);
    if (!rst_ni) credit_q <= '0;
    else credit_q <= credit_d > limit_q ? limit_q : credit_d;
  end
endmodule
