// What one PE computes.
package tw_arithmetic_pkg;
  import tw_core_pkg::*;

  localparam int DotWidth = 19;  // of four products of bytes, with its sign

  typedef struct packed {
    logic        condition;  // a comparison holds, or the value has saturated
    logic [31:0] value;
  } outcome_t;

  // Whether vxrm adds 1 to a number whose lowest bit is `odd`. `half` is the first bit that was
  // shifted out, and `sticky` says that a later one was set.
  function automatic logic rounds_up(logic [1:0] rounding, logic odd, logic half, logic sticky);
    unique case (rounding)
      2'd0: return half;
      2'd1: return half && (sticky || odd);
      2'd2: return 1'b0;
      2'd3: return !odd && (half || sticky);
    endcase
  endfunction

  function automatic outcome_t add(logic [31:0] a, logic [31:0] b, logic subtracts, logic is_signed,
                                   logic saturates);
    logic [32:0] sum = {is_signed && a[31], a} + ({is_signed && b[31], b} ^ {33{subtracts}})
        + 33'(subtracts);
    if (!saturates || sum[32] == (is_signed && sum[31])) return {1'b0, sum[31:0]};
    return is_signed ? {1'b1, sum[32], {31{!sum[32]}}} : {1'b1, {32{!subtracts}}};
  endfunction

  function automatic outcome_t compare(alu_op_e op, logic [31:0] a, logic [31:0] b,
                                       logic is_signed);
    logic less = {a[31] ^ is_signed, a[30:0]} < {b[31] ^ is_signed, b[30:0]};
    return {op == AluLt ? less : (less || a == b) == (op == AluLe), less == (op == AluMin) ? a : b};
  endfunction

  function automatic logic [31:0] shift_right(logic [31:0] a, logic [4:0] bits, logic is_signed,
                                              logic rounds, logic [1:0] rounding);
    logic [32:0] shifted = 33'($signed({is_signed && a[31], a, 1'b0}) >>> bits);
    logic sticky = (a & (~(32'hffff_ffff << bits) >> 1)) != '0;
    return shifted[32:1] + 32'(rounds && rounds_up(rounding, shifted[1], shifted[0], sticky));
  endfunction

  function automatic logic signed [31:0] widen(logic [7:0] value, logic is_signed);
    return {{24{is_signed && value[7]}}, value};
  endfunction

  function automatic logic [7:0] saturate_to_byte(logic [31:0] value, logic is_signed);
    if (value == widen(value[7:0], is_signed)) return value[7:0];
    return {value[31] == is_signed, {7{!value[31]}}};
  endfunction

  function automatic logic [7:0] larger_byte(logic [7:0] a, logic [7:0] b, logic is_signed);
    return {a[7] ^ is_signed, a[6:0]} < {b[7] ^ is_signed, b[6:0]} ? b : a;
  endfunction

  // The operations that take one cycle. Any other gives 0. `half` is the last result's upper one.
  function automatic outcome_t compute(alu_op_e op, logic [31:0] a, logic [31:0] b,
                                       logic [15:0] half, logic mask, logic is_signed,
                                       logic [1:0] rounding);
    unique case (op)
      AluPackBytes:
      return {1'b0, saturate_to_byte(b, is_signed), saturate_to_byte(a, is_signed), half};
      AluTakeByte: return {1'b0, widen(a[8*b[1:0]+:8], is_signed)};
      AluMaxBytes:
      return {
        1'b0,
        larger_byte(a[31:24], b[31:24], is_signed),
        larger_byte(a[23:16], b[23:16], is_signed),
        larger_byte(a[15:8], b[15:8], is_signed),
        larger_byte(a[7:0], b[7:0], is_signed)
      };
      AluMin, AluMax, AluLt, AluLe, AluGt: return compare(op, a, b, is_signed);
      AluAdd, AluSub, AluSaturatingAdd, AluSaturatingSub:
      return add(a, b, op inside {AluSub, AluSaturatingSub}, is_signed,
                 op inside {AluSaturatingAdd, AluSaturatingSub});
      AluShiftRight, AluRoundRight:
      return {1'b0, shift_right(a, b[4:0], is_signed, op == AluRoundRight, rounding)};
      AluShiftLeft: return {1'b0, a << b[4:0]};
      AluCopy: return {1'b0, a};
      AluMove: return {1'b0, b};
      AluMerge: return {1'b0, mask ? b : a};
      AluAnd: return {1'b0, a & b};
      AluOr: return {1'b0, a | b};
      AluXor: return {1'b0, a ^ b};
      AluReverseSub: return {1'b0, b - a};
      AluEq, AluNe: return {(a == b) == (op == AluEq), 32'd0};
      default: return '0;
    endcase
  endfunction

  // The second cycle of a multiplication. Only the least number squared saturates.
  function automatic outcome_t finish_product(alu_op_e op, logic [63:0] product,
                                              logic [31:0] addend, logic [1:0] rounding);
    unique case (op)
      AluMulHigh: return {1'b0, product[63:32]};
      AluMulAdd, AluMulSub: return add(addend, product[31:0], op == AluMulSub, 1'b0, 1'b0);
      AluMulRound: begin
        if (product[63:62] == 2'b01) return {1'b1, 32'h7fff_ffff};
        return {1'b0, product[62:31]
            + 32'(rounds_up(rounding, product[31], product[30], product[29:0] != '0))};
      end
      default: return {1'b0, product[31:0]};
    endcase
  endfunction

  function automatic logic [31:0] merge_bytes(logic [3:0] bytes, logic [31:0] fresh,
                                              logic [31:0] old);
    if (bytes == 4'hf) return fresh;
    return {
      old[31:24],
      bytes[2] ? fresh[23:16] : old[23:16],
      bytes[1] ? fresh[15:8] : old[15:8],
      bytes[0] ? fresh[7:0] : old[7:0]
    };
  endfunction
endpackage
