// A processing element: one word and one predicate of each vector register, an ALU and the MACs.
//
// The ALU's pipeline is read, execute, write. A result is forwarded from either of the last two.
// The MACs add straight into the register file, through a port of their own to each lane's share
// of it, so they never wait for the ALU. The sequencer keeps the two off the same register.
module tw_pe
  import tw_core_pkg::*;
#(
    parameter int Side = 32,
    parameter int Macs = 16,
    parameter int Planes = 1024,
    localparam int MacLanes = Macs / 4,
    localparam int IndexWidth = $clog2(Side * Side),
    localparam int PlaneWidth = $clog2(Planes)
) (
    input logic                  clk_i,
    input logic [IndexWidth-1:0] index_i,

    input read_control_t    read_i,
    input execute_control_t execute_i,
    input write_control_t   write_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input mac_control_t     mac_i,  // has room for the most lanes
    /* verilator lint_on UNUSEDSIGNAL */

    // Operands. Above each word of a is a flag, which is 0 if the word came from off the mesh.
    input  logic [31:0] row_word_i,
    input  logic [31:0] lane_word_i,
    input  logic [32:0] north_i,
    input  logic [32:0] south_i,
    input  logic [32:0] west_i,
    input  logic [32:0] east_i,
    output logic [32:0] a_o,
    output logic [31:0] c_o,

    input logic [        31:0]       mac_data_i,
    input logic [MacLanes-1:0][31:0] weights_i,

    // The LRM is addressed in the execute stage, and answers in the write stage.
    input  logic [PlaneWidth-1:0] plane_i,
    output logic [PlaneWidth-1:0] lrm_plane_o,
    output logic [           3:0] lrm_bytes_o,
    input  logic [          31:0] lrm_rdata_i,

    output logic alarm_o  // after the write stage: it saturated, or a look-up left this PE
);
  logic [31:0] registers_q[32];
  logic [31:0] predicates_q;

  logic [31:0] a_q, b_q, c_q;
  logic        flag_q;
  // The multiplier has operands of its own, so that it is still during other operations.
  logic signed [32:0] multiplicand_q, multiplier_q;

  logic [31:0] early, early_q, result;
  logic [63:0] product_q;
  logic [3:0] bytes, bytes_q;
  logic early_alarm, early_alarm_q;

  // Read

  function automatic logic [31:0] operand(logic [4:0] number, forward_e from);
    return from == FromExecute ? early : from == FromWrite ? result : registers_q[number];
  endfunction

  always_ff @(posedge clk_i) begin
    if (read_i.a_source != AKept || read_i.b_source != BKept || read_i.reads_c) begin
      automatic logic [31:0] a = operand(read_i.va, read_i.forward_a);
      automatic logic [31:0] c = operand(read_i.vc, read_i.forward_c);
      automatic logic [31:0] factor = read_i.multiplies_c ? c : a;
      automatic logic [31:0] b;
      unique case (read_i.b_source)
        BRegister: b = operand(read_i.vb, read_i.forward_b);
        BIndex: b = row_word_i | 32'(index_i);
        BLane: b = lane_word_i;
        default: b = row_word_i;
      endcase

      if (read_i.multiplies) begin
        multiplicand_q <= {read_i.signed_a && factor[31], factor};
        multiplier_q   <= {read_i.signed_b && b[31], b};
      end else if (read_i.b_source != BKept) begin
        b_q <= b;
      end
      if (read_i.reads_c) c_q <= c;
      unique case (read_i.a_source)
        ARegister: begin
          if (!read_i.multiplies || read_i.multiplies_c) a_q <= a;
          flag_q <= !read_i.holds_predicate || predicates_q[read_i.vb];
        end
        ANorth:  {flag_q, a_q} <= north_i;
        ASouth:  {flag_q, a_q} <= south_i;
        AWest:   {flag_q, a_q} <= west_i;
        AEast:   {flag_q, a_q} <= east_i;
        default: ;
      endcase
    end
  end

  assign a_o = {flag_q, a_q};
  assign c_o = c_q;

  // Execute

  logic [31:0] alu_result, divided;
  logic condition;

  tw_pe_alu u_alu (
      .op_i       (execute_i.op),
      .signed_i   (execute_i.is_signed),
      .rounding_i (execute_i.rounding),
      .a_i        (a_q),
      .b_i        (b_q),
      .mask_i     (predicates_q[0]),
      .result_o   (alu_result),
      .condition_o(condition)
  );

  tw_divider u_divider (
      .clk_i,
      .begin_i    (execute_i.op == AluDivideBegin),
      .step_i     (execute_i.op == AluDivideStep),
      .end_i      (execute_i.op inside {AluQuotient, AluRemainder}),
      .signed_i   (execute_i.is_signed),
      .remainder_i(execute_i.op == AluRemainder),
      .dividend_i (a_q),
      .divisor_i  (b_q),
      .result_o   (divided)
  );

  always_comb begin
    logic [31:0] offset, fresh;

    offset = '0;
    fresh = '0;
    bytes = '0;
    early = c_q;
    early_alarm = 1'b0;
    lrm_plane_o = plane_i;
    if (execute_i.op != AluNone) begin
      if (11'(index_i) < execute_i.byte_limit[12:2]) bytes = 4'hf;
      else if (11'(index_i) == execute_i.byte_limit[12:2])
        bytes = ~(4'hf << execute_i.byte_limit[1:0]);
      if (10'(index_i) < execute_i.first_pe || (execute_i.masked && !predicates_q[0])
          || (execute_i.op == AluCopy && !flag_q))
        bytes = '0;

      // A late operation passes on what its product is added to.
      if (is_late(execute_i.op)) fresh = execute_i.multiplies_c ? a_q : c_q;
      else fresh = alu_result | divided;
      early = merge_bytes(bytes, fresh, c_q);

      if (execute_i.op == AluLookUp) begin
        offset = a_q + b_q;
        lrm_plane_o = offset[IndexWidth+2+:PlaneWidth];
        early_alarm = offset[IndexWidth+1:0] != {index_i, 2'b00}
            || offset >> (IndexWidth + 2) >= 32'(Planes);
      end else begin
        early_alarm = condition;
      end
    end
  end

  assign lrm_bytes_o = bytes;

  always_ff @(posedge clk_i) begin
    if (execute_i.op != AluNone) begin
      early_q <= early;
      bytes_q <= bytes;
      early_alarm_q <= early_alarm;
      if (is_multiply(execute_i.op)) product_q <= 64'(multiplicand_q) * 64'(multiplier_q);
      if (execute_i.writes_predicate && bytes[0]) begin
        unique case (execute_i.op)
          AluUnpack: predicates_q[execute_i.vd] <= b_q[5'(index_i)];
          AluPredicates, AluCopy:
          predicates_q[execute_i.vd] <=
              execute_i.truth[{predicates_q[execute_i.va], predicates_q[execute_i.vb]}];
          default: predicates_q[execute_i.vd] <= condition;
        endcase
      end
    end
  end

  // Write

  // Only the least number squared is too large for AluMulRound.
  function automatic logic overflows(logic [1:0] top_of_product);
    return top_of_product == 2'b01;
  endfunction

  always_comb begin
    logic [31:0] late;

    late   = '0;
    result = early_q;
    if (is_late(write_i.op)) begin
      unique case (write_i.op)
        AluMul: late = product_q[31:0];
        AluMulHigh: late = product_q[63:32];
        AluMulAdd, AluMulSub:
        late = early_q + (product_q[31:0] ^ {32{write_i.op == AluMulSub}})
            + 32'(write_i.op == AluMulSub);
        AluMulRound:
        late = overflows(product_q[63:62]) ? 32'h7fff_ffff : product_q[62:31] + 32'(rounds_up(
            write_i.rounding, product_q[31], product_q[30], product_q[29:0] != '0));
        default: late = lrm_rdata_i;
      endcase
      result = merge_bytes(bytes_q, late, early_q);
    end
  end

  logic [MacLanes-1:0][31:0] dots;

  tw_pe_mac #(
      .Lanes(MacLanes)
  ) u_mac (
      .clk_i,
      .captures_i      (mac_i.captures),
      .data_i          (mac_data_i),
      .multiplies_i    (mac_i.multiplies),
      .signed_data_i   (mac_i.signed_data),
      .signed_weights_i(mac_i.signed_weights),
      .weights_i,
      .dots_o          (dots)
  );

  always_ff @(posedge clk_i) begin
    if (write_i.writes) begin
      registers_q[write_i.vd] <= result;
      alarm_o <= bytes_q[0]
          && (write_i.op == AluMulRound ? overflows(product_q[63:62]) : early_alarm_q);
    end
    for (int lane = 0; lane < MacLanes; lane++) begin
      if (mac_i.accumulates[lane]) begin
        automatic logic [4:0] number = 5'({mac_i.slot[lane], $clog2(MacLanes)'(lane)});
        registers_q[number] <= registers_q[number] + dots[lane];
      end
    end
  end
endmodule
