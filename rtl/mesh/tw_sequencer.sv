// Turns the instruction at the head of the mesh queue into uops, one a cycle and in order.
//
// It is also the scoreboard. A uop waits for a register that the MACs have yet to write, and for a
// cycle after a late operation whose result it reads. Everything else is forwarded.
module tw_sequencer
  import tw_core_pkg::*;
#(
    parameter int Side = 4
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic              valid_i,
    input  mesh_instruction_t instruction_i,
    output logic              done_o,

    output uop_t        uop_o,
    output logic [31:0] scalar_o,
    input  logic        late_valid_i,  // the last uop's result is not yet there
    input  logic [ 4:0] late_register_i,

    output logic        mac_start_o,
    input  logic        mac_ready_i,
    input  logic        mac_active_i,
    input  logic [31:0] mac_registers_i,
    input  logic [15:0] mac_first_plane_i,
    input  logic [15:0] mac_end_plane_i,

    output logic   release_o,
    output cause_e cause_o
);
  localparam int PlaneBytes = 4 * Side * Side;

  mesh_instruction_t head;
  logic [2:0] register_q;  // of the group
  logic [8:0] turn_q;      // of a division, a shift or a pack
  assign head = instruction_i;

  logic [15:0] bytes_left;
  assign bytes_left = head.length - 16'(register_q) * 16'(PlaneBytes);

  logic divides;
  logic [7:0] dx, dy;
  logic [8:0] vertical_hops, hops, last_turn;
  assign divides = head.op inside {AluQuotient, AluRemainder};
  assign {dy, dx} = head.scalar[15:0];
  assign vertical_hops = {1'b0, dy[7] ? -dy : dy};
  assign hops = vertical_hops + {1'b0, dx[7] ? -dx : dx};
  assign last_turn = head.kind == MeshShift ? hops : divides ? 9'(DivideSteps + 1)
      : 9'(head.kind == MeshPack);

  uop_t uop;
  always_comb begin
    uop = '0;
    uop.valid = 1'b1;
    uop.op = head.op;
    uop.a_source = head.reads_a ? ARegister : AKept;
    uop.b_source = head.b_source;
    uop.va = head.va + 5'(register_q);
    uop.vb = head.vb + 5'(register_q);
    uop.vd = head.vd + 5'(register_q);
    uop.signed_a = head.signed_a;
    uop.signed_b = head.signed_b;
    uop.multiplies_c = head.multiplies_c;
    uop.rounding = head.rounding;
    uop.truth = head.truth;
    uop.masked = head.masked;
    uop.writes_word = head.writes_word;
    uop.writes_predicate = head.writes_predicate;
    uop.plane = head.scalar[14:0] + (head.op == AluTable ? '0 : 15'(register_q));
    uop.pc = head.pc;
    uop.byte_limit = bytes_left < 16'(PlaneBytes) ? bytes_left[12:0] : 13'(PlaneBytes);
    uop.reads_c = head.reads_c
        || (head.writes_word && (head.masked || uop.byte_limit != 13'(PlaneBytes)));

    if (head.kind == MeshPack) begin
      uop.va = head.va + 5'({register_q[0], turn_q[0], 1'b0});
      uop.vb = head.va + 5'({register_q[0], turn_q[0], 1'b1});
    end else if (head.kind == MeshUnpack) begin
      uop.va = head.va + 5'(register_q[2]);
    end else if (turn_q != '0) begin
      uop.b_source = BKept;
      if (divides) uop.a_source = AKept;
      else if (turn_q <= vertical_hops) uop.a_source = dy[7] ? ANorth : ASouth;
      else uop.a_source = dx[7] ? AWest : AEast;
    end
    if (turn_q != last_turn) begin
      if (divides) uop.op = turn_q == '0 ? AluDivideBegin : AluDivideStep;
      if (head.kind == MeshShift) uop.op = AluNone;
      uop.writes_word = 1'b0;
    end
    uop.traced = uop.writes_word || uop.writes_predicate;
  end

  logic reads_a, reads_b, awaits_late, awaits_mac, overtakes_mac, can_issue, issues;
  assign reads_a = uop.a_source == ARegister;
  assign reads_b = uop.b_source == BRegister;
  assign awaits_late = late_valid_i && ((reads_a && uop.va == late_register_i)
      || (reads_b && uop.vb == late_register_i) || (uop.reads_c && uop.vd == late_register_i));
  assign awaits_mac = (reads_a && mac_registers_i[uop.va]) || (reads_b && mac_registers_i[uop.vb])
      || mac_registers_i[uop.vd];
  assign overtakes_mac = head.op == AluStore && mac_active_i
      && 16'(uop.plane) >= mac_first_plane_i && 16'(uop.plane) < mac_end_plane_i;

  always_comb begin
    unique case (head.kind)
      MeshMac, MeshGroups: can_issue = mac_ready_i;
      MeshRelease: can_issue = !mac_active_i;
      default: can_issue = !awaits_late && !awaits_mac && !overtakes_mac;
    endcase
  end

  logic has_uops;
  assign has_uops = !(head.kind inside {MeshMac, MeshGroups, MeshRelease});
  assign issues = valid_i && can_issue;
  assign done_o = issues && (!has_uops || (turn_q == last_turn && bytes_left <= 16'(PlaneBytes)));

  always_ff @(posedge clk_i) begin
    if (issues) begin
      turn_q <= turn_q == last_turn ? '0 : turn_q + 9'd1;
      if (turn_q == last_turn) register_q <= register_q + 3'd1;
    end
    if (done_o || !rst_ni) begin
      turn_q <= '0;
      register_q <= '0;
    end
    release_o <= rst_ni && issues && head.kind == MeshRelease;
  end

  assign uop_o = issues && has_uops ? uop : '0;
  assign scalar_o = head.b_source == BIndex ? 32'(register_q) * 32'(Side * Side)
      : head.kind == MeshUnpack ? 32'(register_q)
      : head.op == AluTable ? 32'(head.scalar[31:16]) : head.scalar;
  assign mac_start_o = issues && head.kind inside {MeshMac, MeshGroups};
  assign cause_o = turn_q != '0 && head.kind == MeshShift ? CauseArray : CauseCompute;

  logic unused;
  assign unused = ^head.rows;
endmodule
