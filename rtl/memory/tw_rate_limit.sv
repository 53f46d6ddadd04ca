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

  logic signed [Width-1:0] credit_q, spent, limit_q, nearly_full_q;

  assign spent  = Width'(bytes_i) << RateFractionBits;
  assign open_o = !credit_q[Width-1];

  // The comparison runs beside the sum, and not after it.
  always_ff @(posedge clk_i) begin
    limit_q <= Width'(rate_i) * Width'(SavedCycles);
    nearly_full_q <= Width'(rate_i) * (Width'(SavedCycles) - 1);
    if (!rst_ni) credit_q <= '0;
    else if (nearly_full_q + spent - credit_q < 0) credit_q <= limit_q;
    else credit_q <= credit_q + Width'(rate_i) - spent;
  end
endmodule
