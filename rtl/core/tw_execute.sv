// The execute and write stages of the scalar pipeline. An instruction stays here until it retires:
// at once for most, and otherwise when the unit that it waits for lets it.
module tw_execute
  import tw_pkg::*;
  import tw_isa_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int L2Bytes = 1 << 17
) (
    input logic clk_i,
    input logic rst_ni,

    input logic [31:0] stack_limit_i,

    input  logic        valid_i,
    input  logic        hit_i,
    input  logic        in_code_i,
    input  logic [31:0] pc_i,
    input  logic [31:0] word_i,
    input  action_e     action_i,
    input  logic [ 4:0] rd_i,
    input  logic [31:0] rs1_i,
    input  logic [31:0] rs2_i,
    input  logic [31:0] immediate_i,
    input  logic [31:0] relative_i,
    output logic        retires_o,
    output logic        returns_o,  // the launch is over
    output logic        pauses_o,
    output logic [31:0] pc_o,       // of the instruction that is here, or else of the last
    output cause_e      cause_o,
    output fault_t      fault_o,

    output logic        redirect_o,
    output logic [31:0] target_o,
    output logic        refill_o,
    input  logic        refilled_i,

    output logic [31:0]     result_o,
    output register_write_t written_o,
    output register_write_t loaded_o,

    input logic [31:0] csr_result_i,
    input logic        csr_illegal_i,
    input logic        csr_drains_i,

    output logic        dispatches_o,
    input  logic        dispatched_i,
    input  fault_e      dispatch_fault_i,
    input  cause_e      dispatch_cause_i,
    input  logic [31:0] first_element_i,
    input  logic        mesh_idle_i,
    input  logic [ 6:0] unfinished_i[4],

    output logic      access_valid_o,
    input  logic      access_ready_i,
    output access_t   access_o,
    input  logic      access_idle_i,
    input  logic      store_held_i,
    input  logic      responds_to_scalar_i,
    input  response_t response_i
);
  localparam logic [4:0] StackPointer = 5'd2;

  logic at_return, runs;
  logic [2:0] funct3;
  logic [31:0] last_pc_q;
  assign at_return = valid_i && pc_i == ReturnAddress;
  assign runs = valid_i && in_code_i && hit_i;
  assign refill_o = valid_i && in_code_i && !hit_i;
  assign funct3 = word_i[14:12];
  assign pc_o = valid_i && in_code_i ? pc_i : last_pc_q;

  logic [31:0] computed, product;
  logic taken, divided, has_product;

  tw_scalar_alu u_alu (
      .clk_i,
      .valid_i      (runs),
      .action_i,
      .funct3_i     (funct3),
      .a_i          (rs1_i),
      .b_i          (action_i == DoBranch ? rs2_i : rs2_i | immediate_i),
      .result_o     (computed),
      .taken_o      (taken),
      .divided_o    (divided),
      .has_product_o(has_product),
      .product_o    (product)
  );

  // An aligned access to L2 cannot fail, so the pipeline goes on without its response.
  logic [31:0] address;
  logic accesses, is_posted, sent_q;
  assign address = rs1_i + immediate_i;
  assign accesses = runs && action_i inside {DoLoad, DoStore};
  assign is_posted = address - L2Base < 32'(L2Bytes)
      && (address[1:0] & ~(2'b11 << funct3[1:0])) == '0;
  assign access_valid_o = accesses && !sent_q
      && (is_posted ? action_i == DoLoad || !store_held_i : mesh_idle_i);
  assign access_o = '{
          write: action_i == DoStore,
          address: address,
          bytes: 3'd1 << funct3[1:0],
          wdata: rs2_i,
          tag: {3'd0, funct3, rd_i}
      };

  logic [1:0] queue;
  logic drained, lrm_queues_empty, is_done;
  assign queue = word_i[26:25];
  assign drained = mesh_idle_i && access_idle_i;
  assign lrm_queues_empty = unfinished_i[L2ToLrm] == '0 && unfinished_i[LrmToL2] == '0;
  assign dispatches_o = runs && action_i inside {DoLanes, DoMaskLogic, DoPermute,
      DoMoveRegisters, DoVectorAccess, DoMac, DoLoadGroups, DoShift, DoPack, DoUnpack, DoLookUp,
      DoByteMax, DoDma};

  always_comb begin
    is_done  = 1'b1;
    result_o = computed;
    cause_o  = CauseCompute;
    unique case (action_i)
      DoUnknown, DoTrap: is_done = 1'b0;
      DoAuipc: result_o = relative_i;
      DoJal, DoJalr: result_o = pc_i + 32'd4;
      DoDivide: is_done = divided;
      DoLoad, DoStore: begin
        is_done = is_posted ? access_valid_o && access_ready_i : sent_q && access_idle_i;
        if (!is_posted) cause_o = cause_of_memory(memory_near(address));
      end
      DoCsr, DoVsetvl: begin
        is_done  = !csr_illegal_i && (!csr_drains_i || mesh_idle_i);
        result_o = csr_result_i;
      end
      DoWait: begin
        is_done = 32'(unfinished_i[queue]) <= rs1_i;
        cause_o = queue inside {L2ToLrm, LrmToL2} ? CauseOcm : CauseExternal;
      end
      DoService: begin
        is_done  = drained;
        result_o = '0;
      end
      default: ;
    endcase
    if (dispatches_o) {is_done, result_o, cause_o} = {dispatched_i, first_element_i, dispatch_cause_i};
    if (!runs || is_done) cause_o = CauseCompute;
    if (refill_o) cause_o = CauseExternal;
    if (at_return && drained) cause_o = lrm_queues_empty ? CauseExternal : CauseOcm;
  end

  assign retires_o = runs && is_done;
  assign pauses_o = retires_o && action_i == DoService && word_i[26:25] != SysBarrier;
  assign returns_o = at_return && drained && lrm_queues_empty && unfinished_i[ExtToL2] == '0
      && unfinished_i[L2ToExt] == '0;
  assign redirect_o = refilled_i
      || (runs && (action_i inside {DoJal, DoJalr} || (action_i == DoBranch && taken)));
  assign target_o = !hit_i ? pc_i : action_i == DoJalr ? address & ~32'd1 : relative_i;

  register_write_t written_q;

  always_ff @(posedge clk_i) begin
    if (retires_o) last_pc_q <= pc_i;
    sent_q <= !retires_o && (sent_q || (access_valid_o && access_ready_i));
    written_q <= '{valid: retires_o && rd_i != '0 && action_i != DoLoad, number: rd_i, value: result_o};
    if (!rst_ni) {sent_q, written_q.valid} <= '0;
  end

  always_comb begin
    written_o = written_q;
    if (has_product) written_o.value = product;

    loaded_o.number = response_i.tag[4:0];
    loaded_o.valid = responds_to_scalar_i && response_i.valid && loaded_o.number != '0;
    unique case (response_i.tag[7:5])
      3'd0: loaded_o.value = 32'($signed(response_i.rdata[7:0]));
      3'd1: loaded_o.value = 32'($signed(response_i.rdata[15:0]));
      3'd4: loaded_o.value = 32'(response_i.rdata[7:0]);
      3'd5: loaded_o.value = 32'(response_i.rdata[15:0]);
      default: loaded_o.value = response_i.rdata;
    endcase
  end

  function automatic logic overflows_stack(register_write_t write);
    return write.valid && write.number == StackPointer && write.value < stack_limit_i;
  endfunction

  always_comb begin
    fault_o = '{kind: FaultNone, pc: pc_o, address: rs1_i};
    if (overflows_stack(written_o) || overflows_stack(loaded_o)) begin
      fault_o.kind = FaultStack;
      fault_o.pc   = last_pc_q;
    end else if (response_i.valid && response_i.error) begin
      fault_o.kind = response_i.write ? FaultWrite : FaultRead;
      fault_o.address = response_i.address;
    end else if (valid_i && !in_code_i && !at_return) begin
      fault_o.kind = FaultJump;
      fault_o.address = pc_i;
    end else if (dispatches_o) begin
      fault_o.kind = dispatch_fault_i;
    end else if (runs) begin
      if (action_i == DoTrap) fault_o.kind = FaultTrap;
      else if (action_i == DoUnknown || csr_illegal_i) fault_o.kind = FaultIllegal;
    end
  end

  logic unused;
  assign unused = ^{word_i, response_i.tag[10:8]};
endmodule
