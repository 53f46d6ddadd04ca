// A pipeline without stalls. Its data registers are clocked only behind a valid item.
module tw_delay #(
    parameter int Width  = 1,
    parameter int Cycles = 1
) (
    /* verilator lint_off UNUSEDSIGNAL */  // with no cycles it is a wire
    input  logic             clk_i,
    input  logic             rst_ni,
    /* verilator lint_on UNUSEDSIGNAL */
    input  logic             valid_i,
    input  logic [Width-1:0] data_i,
    output logic             valid_o,
    output logic [Width-1:0] data_o
);
  if (Cycles == 0) begin : g_wire
    assign valid_o = valid_i;
    assign data_o  = data_i;
  end else begin : g_stages
    for (genvar s = 0; s < Cycles; s++) begin : g_stage
      logic valid_q;
      logic [Width-1:0] data_q;
      if (s == 0) begin : g_first
        always_ff @(posedge clk_i) begin
          valid_q <= rst_ni && valid_i;
          if (valid_i) data_q <= data_i;
        end
      end else begin : g_later
        always_ff @(posedge clk_i) begin
          valid_q <= rst_ni && g_stage[s-1].valid_q;
          if (g_stage[s-1].valid_q) data_q <= g_stage[s-1].data_q;
        end
      end
    end
    assign valid_o = g_stage[Cycles-1].valid_q;
    assign data_o  = g_stage[Cycles-1].data_q;
  end
endmodule
