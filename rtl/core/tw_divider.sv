// Division, a bit a step. The operands stay as they are from begin_i until the result is taken.
module tw_divider (
    input  logic        clk_i,
    input  logic        begin_i,
    input  logic        step_i,       // DivideSteps times
    input  logic        end_i,        // result_o is 0 otherwise
    input  logic        signed_i,
    input  logic        remainder_i,
    input  logic [31:0] dividend_i,
    input  logic [31:0] divisor_i,
    output logic [31:0] result_o
);
  // The dividend's bits leave quotient_q at the top as the quotient's enter.
  logic [31:0] remainder_q, quotient_q;

  always_ff @(posedge clk_i) begin
    if (begin_i) begin
      remainder_q <= '0;
      quotient_q  <= signed_i && dividend_i[31] ? -dividend_i : dividend_i;
    end else if (step_i) begin
      automatic logic        adds = signed_i && divisor_i[31];
      automatic logic [32:0] rest = {remainder_q, quotient_q[31]};
      automatic logic [32:0] less = rest + {1'b1, adds ? divisor_i : ~divisor_i} + 33'(!adds);
      remainder_q <= less[32] ? rest[31:0] : less[31:0];
      quotient_q  <= {quotient_q[30:0], !less[32]};
    end
  end

  always_comb begin
    result_o = '0;
    if (end_i) begin
      result_o = remainder_i ? remainder_q : quotient_q;
      if (signed_i && (remainder_i ? dividend_i[31]
                                   : dividend_i[31] != divisor_i[31] && divisor_i != '0))
        result_o = -result_o;
    end
  end
endmodule
