// Dividers that take a bit a step. The operands stay as they are until the results are taken.
module tw_divider #(
    parameter int Count = 1
) (
    input  logic                   clk_i,
    input  logic                   begin_i,
    input  logic                   step_i,       // DivideSteps times
    input  logic                   end_i,        // the results are 0 otherwise
    input  logic                   signed_i,
    input  logic                   remainder_i,
    input  logic [Count-1:0][31:0] dividends_i,
    input  logic [Count-1:0][31:0] divisors_i,
    output logic [Count-1:0][31:0] results_o
);
  // The dividend's bits leave a quotient at the top as its own enter.
  logic [Count-1:0][31:0] remainders_q, quotients_q;

  always_ff @(posedge clk_i) begin
    if (begin_i || step_i) begin
      for (int i = 0; i < Count; i++) begin
        automatic logic        adds = signed_i && divisors_i[i][31];
        automatic logic [32:0] rest = {remainders_q[i], quotients_q[i][31]};
        automatic logic [32:0] less = rest + {1'b1, divisors_i[i] ^ {32{!adds}}} + 33'(!adds);
        if (begin_i) begin
          remainders_q[i] <= '0;
          quotients_q[i]  <= signed_i && dividends_i[i][31] ? -dividends_i[i] : dividends_i[i];
        end else begin
          remainders_q[i] <= less[32] ? rest[31:0] : less[31:0];
          quotients_q[i]  <= {quotients_q[i][30:0], !less[32]};
        end
      end
    end
  end

  function automatic logic is_negative(logic [31:0] dividend, logic [31:0] divisor);
    return signed_i && (remainder_i ? dividend >= 32'h8000_0000
                                    : dividend[31] != divisor[31] && divisor != '0);
  endfunction

  always_comb begin
    results_o = 0;
    if (end_i) begin
      for (int i = 0; i < Count; i++) begin
        results_o[i] = remainder_i ? remainders_q[i] : quotients_q[i];
        if (is_negative(dividends_i[i], divisors_i[i])) results_o[i] = -results_o[i];
      end
    end
  end
endmodule
