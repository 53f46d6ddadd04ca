// A PE's operations of one cycle.
module tw_pe_alu
  import tw_core_pkg::*;
(
    input  alu_op_e     op_i,
    input  logic        signed_i,
    input  logic [ 1:0] rounding_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    input  logic        mask_i,
    output logic [31:0] result_o,
    output logic        condition_o  // a comparison holds, or a sum has saturated
);
  always_comb begin
    logic        subtracts, less;
    logic [32:0] sum;
    logic [32:0] shifted;  // with the first bit that is lost

    result_o = '0;
    condition_o = 1'b0;
    subtracts = 1'b0;
    less = 1'b0;
    sum = '0;
    shifted = '0;
    unique case (op_i)
      AluCopy: result_o = a_i;
      AluMove: result_o = b_i;
      AluMerge: result_o = mask_i ? b_i : a_i;
      AluAnd: result_o = a_i & b_i;
      AluOr: result_o = a_i | b_i;
      AluXor: result_o = a_i ^ b_i;
      AluShiftLeft: result_o = a_i << b_i[4:0];
      AluReverseSub: result_o = b_i - a_i;
      AluAdd, AluSub, AluSaturatingAdd, AluSaturatingSub: begin
        subtracts = op_i inside {AluSub, AluSaturatingSub};
        sum = {signed_i && a_i[31], a_i} + ({signed_i && b_i[31], b_i} ^ {33{subtracts}})
            + 33'(subtracts);
        condition_o = op_i inside {AluSaturatingAdd, AluSaturatingSub}
            && sum[32] != (signed_i && sum[31]);
        if (!condition_o) result_o = sum[31:0];
        else if (signed_i) result_o = {sum[32], {31{!sum[32]}}};
        else result_o = {32{!subtracts}};
      end
      AluMin, AluMax, AluLt, AluLe, AluGt: begin
        less = {a_i[31] ^ signed_i, a_i[30:0]} < {b_i[31] ^ signed_i, b_i[30:0]};
        result_o = less == (op_i == AluMin) ? a_i : b_i;
        condition_o = op_i == AluLt ? less : (less || a_i == b_i) == (op_i == AluLe);
      end
      AluEq, AluNe: condition_o = (a_i == b_i) == (op_i == AluEq);
      AluShiftRight, AluRoundRight: begin
        shifted = 33'($signed({signed_i && a_i[31], a_i, 1'b0}) >>> b_i[4:0]);
        result_o = shifted[32:1] + 32'(op_i == AluRoundRight && rounds_up(
            rounding_i, shifted[1], shifted[0], (a_i & (~(32'hffff_ffff << b_i[4:0]) >> 1)) != '0));
      end
      default: ;
    endcase
  end
endmodule
