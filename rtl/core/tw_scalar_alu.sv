// RV32IM's arithmetic. A product comes a cycle late, and a quotient when `divided_o` says.
module tw_scalar_alu
  import tw_isa_pkg::*;
  import tw_core_pkg::*;
(
    input logic clk_i,

    input logic        valid_i,
    input action_e     action_i,
    input logic [ 2:0] funct3_i,
    input logic [31:0] a_i,
    input logic [31:0] b_i,

    output logic [31:0] result_o,
    output logic        taken_o,
    output logic        divided_o,
    output logic        has_product_o,
    output logic [31:0] product_o
);
  logic less_signed, less_unsigned;
  assign less_signed = $signed(a_i) < $signed(b_i);
  assign less_unsigned = a_i < b_i;
  assign taken_o = funct3_i[0]
      != (!funct3_i[2] ? a_i == b_i : funct3_i[1] ? less_unsigned : less_signed);

  logic divides;
  logic [5:0] turn_q;
  logic [31:0] quotient;
  assign divides   = valid_i && action_i == DoDivide;
  assign divided_o = turn_q == 6'(DivideSteps + 1);

  always_ff @(posedge clk_i) turn_q <= divides && !divided_o ? turn_q + 6'd1 : '0;

  tw_divider u_divider (
      .clk_i,
      .begin_i    (divides && turn_q == '0),
      .step_i     (divides && !divided_o),
      .end_i      (divided_o),
      .signed_i   (!funct3_i[0]),
      .remainder_i(funct3_i[1]),
      .dividends_i(a_i),
      .divisors_i (b_i),
      .results_o  (quotient)
  );

  always_comb begin
    unique case (action_i)
      DoSub: result_o = a_i - b_i;
      DoSll: result_o = a_i << b_i[4:0];
      DoSrl: result_o = a_i >> b_i[4:0];
      DoSra: result_o = $signed(a_i) >>> b_i[4:0];
      DoSlt: result_o = 32'(less_signed);
      DoSltu: result_o = 32'(less_unsigned);
      DoXor: result_o = a_i ^ b_i;
      DoOr: result_o = a_i | b_i;
      DoAnd: result_o = a_i & b_i;
      DoDivide: result_o = quotient;
      default: result_o = a_i + b_i;
    endcase
  end

  logic multiplies, high_q;
  logic [63:0] product_q;
  assign multiplies = valid_i && action_i inside {DoMul, DoMulh, DoMulhsu, DoMulhu};

  always_ff @(posedge clk_i) begin
    has_product_o <= multiplies;
    if (multiplies) begin
      high_q <= action_i != DoMul;
      product_q <= 64'($signed({action_i != DoMulhu && a_i[31], a_i}))
          * 64'($signed({action_i == DoMulh && b_i[31], b_i}));
    end
  end

  assign product_o = high_q ? product_q[63:32] : product_q[31:0];
endmodule
