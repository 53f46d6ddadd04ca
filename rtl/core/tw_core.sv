// The scalar core: an RV32IM pipeline of fetch, look-up, decode, execute and write.
//
// It runs ahead of the mesh. Vector and custom instructions are checked here, and retire when they
// have entered the mesh's queue.
module tw_core
  import tw_pkg::*;
  import tw_isa_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int Side = 4,
    parameter int Border = 2,
    parameter int Planes = 1024,
    parameter int L2Bytes = 1 << 17,
    parameter bit FourBitWeights = 1'b1,
    parameter int FetchCacheBytes = 32768,
    parameter int FetchLineBytes = 64,
    parameter int FetchBurstLines = 8
) (
    input logic clk_i,
    input logic rst_ni,

    // The host's ports and the trace, which tw_top describes.
    input  logic                  launch_i,
    input  logic                  resume_i,
    input  logic [          31:0] entry_i,
    input  logic [          31:0] code_start_i,
    input  logic [          31:0] code_end_i,
    input  logic [          31:0] stack_limit_i,
    output core_state_e           state_o,
    output fault_t                fault_o,
    output logic [           1:0] service_o,
    output logic [          31:0] service_operands_o[2],
    output logic [RegionBits-1:0] region_o,
    output logic [          47:0] counters_o[Counters],

    input  logic        host_register_write_i,
    input  logic [ 5:0] host_register_i,
    input  logic [31:0] host_wdata_i,
    output logic [31:0] host_register_rdata_o,
    input  logic        host_access_valid_i,
    input  logic        host_access_write_i,
    input  logic [31:0] host_access_address_i,
    input  logic [ 2:0] host_access_bytes_i,

    output cause_e          trace_cause_o,
    output logic [31:0]     trace_cause_pc_o,
    output logic            trace_retires_o,
    output logic            trace_returning_o,
    output register_write_t trace_writes_o[2],

    // To tw_mesh.
    output logic              push_o,
    output mesh_instruction_t instruction_o,
    input  logic              mesh_full_i,
    input  logic              mesh_idle_i,
    output logic              move_valid_o,
    output move_t             move_o,
    input  logic              move_done_i,
    input  logic              moving_i,
    input  logic [31:0]       first_word_i,
    input  logic              move_access_valid_i,
    input  access_t           move_access_i,
    output logic              access_ready_o,
    output logic              access_idle_o,
    output response_t         response_o,
    input  logic              saturated_i,
    input  logic              strayed_i,
    input  logic [31:0]       strayed_pc_i,
    input  logic              mesh_working_i,
    input  cause_e            mesh_cause_i,
    input  logic [31:0]       mesh_pc_i,
    input  mesh_events_t      mesh_events_i,

    // To tw_memory, which describes these.
    output logic        word_valid_o,
    input  logic        word_ready_i,
    output logic        word_write_o,
    output logic [31:0] word_address_o,
    output logic [ 3:0] word_bytes_o,
    output logic [31:0] word_wdata_o,
    input  logic        word_done_i,
    input  logic        word_error_i,
    input  logic [31:0] word_rdata_i,

    output logic            weight_request_valid_o,
    input  logic            weight_request_ready_i,
    output weight_request_t weight_request_o,
    input  logic            weights_read_i,

    output logic        dma_valid_o,
    input  logic        dma_ready_i,
    output logic [31:0] dma_descriptor_o,
    output logic [31:0] dma_source_o,
    output logic [31:0] dma_destination_o,
    input  queue_e      dma_queue_i,
    input  logic        dma_release_i,
    input  logic [ 6:0] dma_unfinished_i[4],

    output logic [31:0]     pc_o,
    input  memory_fault_t   memory_fault_i,
    input  memory_traffic_t traffic_i,

    output logic                        ext_fetch_valid_o,
    input  logic                        ext_fetch_ready_i,
    output logic [                31:0] ext_fetch_address_o,
    input  logic                        ext_fetch_done_i,
    input  logic [8*FetchLineBytes-1:0] ext_fetch_data_i
);
  localparam logic [2:0] InterruptStatus = 3'd1;  // of the parameters

  logic running;
  assign running = state_o == CoreRunning;

  logic [31:0] fetched_pc, fetched_word, target;
  logic fetched_hit, advance, redirect, refill, refilled;

  tw_fetch #(
      .CacheBytes(FetchCacheBytes),
      .LineBytes (FetchLineBytes),
      .BurstLines(FetchBurstLines)
  ) u_fetch (
      .clk_i,
      .rst_ni,
      .invalidate_i (launch_i),
      .redirect_i   (redirect || launch_i),
      .target_i     (launch_i ? entry_i : target),
      .advance_i    (advance),
      .pc_o         (fetched_pc),
      .word_o       (fetched_word),
      .hit_o        (fetched_hit),
      .refill_i     (refill),
      .refill_pc_i  (pc_o),
      .refilled_o   (refilled),
      .ext_valid_o  (ext_fetch_valid_o),
      .ext_ready_i  (ext_fetch_ready_i),
      .ext_address_o(ext_fetch_address_o),
      .ext_done_i   (ext_fetch_done_i),
      .ext_data_i   (ext_fetch_data_i)
  );

  logic valid, hit, in_code, retires, returns, pauses, access_valid;
  logic [31:0] word, rs1, rs2, rs3, immediate, relative, result, register_rdata;
  logic [4:0] rd;
  decoded_t decoded;
  register_write_t written, loaded, host_write;
  access_t scalar_access;
  assign host_write = '{
          valid: host_register_write_i && !host_register_i[5],
          number: host_register_i[4:0],
          value: host_wdata_i
      };

  tw_decode u_decode (
      .clk_i,
      .rst_ni,
      .code_start_i,
      .code_end_i,
      .flush_i        (redirect || launch_i),
      .pc_i           (fetched_pc),
      .word_i         (fetched_word),
      .hit_i          (fetched_hit),
      .advance_o      (advance),
      .ready_i        (running && (!valid || retires)),
      .valid_o        (valid),
      .hit_o          (hit),
      .in_code_o      (in_code),
      .pc_o,
      .word_o         (word),
      .decoded_o      (decoded),
      .rd_o           (rd),
      .rs1_o          (rs1),
      .rs2_o          (rs2),
      .rs3_o          (rs3),
      .immediate_o    (immediate),
      .relative_o     (relative),
      .executed_i     (result),
      .load_sent_i    (access_valid && access_ready_o && !scalar_access.write),
      .written_i      (host_write.valid ? host_write : written),
      .loaded_i       (loaded),
      .host_register_i(host_register_i[4:0]),
      .host_rdata_o   (register_rdata)
  );

  logic [31:0] csr_result, parameter_rdata;
  logic csr_illegal, csr_drains, interrupts;
  vector_state_t vector_state;
  assign interrupts = pauses && word[26:25] == SysInterrupt;

  tw_csrs #(
      .Side(Side)
  ) u_csrs (
      .clk_i,
      .launch_i,
      .is_csr_i         (decoded.action == DoCsr),
      .is_vsetvl_i      (decoded.action == DoVsetvl),
      .word_i           (word),
      .rs1_i            (rs1),
      .rs2_i            (rs2),
      .retires_i        (retires),
      .result_o         (csr_result),
      .illegal_o        (csr_illegal),
      .drains_o         (csr_drains),
      .saturated_i,
      .cycles_i         (counters_o[CountCycles]),
      .instructions_i   (counters_o[CountInstructions]),
      .parameter_write_i(interrupts || (host_register_write_i && host_register_i[5])),
      .parameter_i      (running ? InterruptStatus : host_register_i[2:0]),
      .parameter_wdata_i(running ? rs1 : host_wdata_i),
      .parameter_rdata_o(parameter_rdata),
      .state_o          (vector_state),
      .region_o
  );

  logic dispatches, dispatched, store_held;
  fault_e dispatch_fault;
  cause_e dispatch_cause;

  tw_dispatch #(
      .Side(Side),
      .Border(Border),
      .Planes(Planes),
      .FourBitWeights(FourBitWeights)
  ) u_dispatch (
      .clk_i,
      .rst_ni,
      .valid_i         (dispatches),
      .decoded_i       (decoded),
      .word_i          (word),
      .pc_i            (pc_o),
      .rs1_i           (rs1),
      .rs2_i           (rs2),
      .rs3_i           (rs3),
      .state_i         (vector_state),
      .done_o          (dispatched),
      .fault_o         (dispatch_fault),
      .cause_o         (dispatch_cause),
      .push_o,
      .instruction_o,
      .full_i          (mesh_full_i),
      .move_valid_o,
      .move_o,
      .move_done_i,
      .weights_valid_o (weight_request_valid_o),
      .weights_ready_i (weight_request_ready_i),
      .weights_o       (weight_request_o),
      .dma_valid_o,
      .dma_ready_i,
      .dma_queue_i,
      .dma_queue_full_i(dma_unfinished_i[dma_queue_i] == 7'(QueueDepth)),
      .dma_release_i
  );

  tw_weight_guard u_weight_guard (
      .clk_i,
      .rst_ni,
      .request_valid_i(weight_request_valid_o && weight_request_ready_i),
      .request_i      (weight_request_o),
      .weights_read_i,
      .store_address_i(scalar_access.address),
      .holds_o        (store_held)
  );

  logic [31:0] first_element, scalar_pc;
  cause_e scalar_cause;
  fault_t scalar_fault;
  assign first_element = vector_state.sew == 2'd0 ? 32'($signed(first_word_i[7:0]))
      : vector_state.sew == 2'd1 ? 32'($signed(first_word_i[15:0])) : first_word_i;

  tw_execute #(
      .L2Bytes(L2Bytes)
  ) u_execute (
      .clk_i,
      .rst_ni,
      .stack_limit_i,
      .valid_i             (valid && running),
      .hit_i               (hit),
      .in_code_i           (in_code),
      .pc_i                (pc_o),
      .word_i              (word),
      .action_i            (decoded.action),
      .rd_i                (rd),
      .rs1_i               (rs1),
      .rs2_i               (rs2),
      .immediate_i         (immediate),
      .relative_i          (relative),
      .retires_o           (retires),
      .returns_o           (returns),
      .pauses_o            (pauses),
      .pc_o                (scalar_pc),
      .cause_o             (scalar_cause),
      .fault_o             (scalar_fault),
      .redirect_o          (redirect),
      .target_o            (target),
      .refill_o            (refill),
      .refilled_i          (refilled),
      .result_o            (result),
      .written_o           (written),
      .loaded_o            (loaded),
      .csr_result_i        (csr_result),
      .csr_illegal_i       (csr_illegal),
      .csr_drains_i        (csr_drains),
      .dispatches_o        (dispatches),
      .dispatched_i        (dispatched),
      .dispatch_fault_i    (dispatch_fault),
      .dispatch_cause_i    (dispatch_cause),
      .first_element_i     (first_element),
      .mesh_idle_i,
      .unfinished_i        (dma_unfinished_i),
      .access_valid_o      (access_valid),
      .access_ready_i      (access_ready_o),
      .access_o            (scalar_access),
      .access_idle_i       (access_idle_o),
      .store_held_i        (store_held),
      .responds_to_scalar_i(running && !moving_i),
      .response_i          (response_o)
  );

  access_t host_access;
  assign host_access = '{
          write: host_access_write_i,
          address: host_access_address_i,
          bytes: host_access_bytes_i,
          wdata: host_wdata_i,
          tag: '0
      };

  tw_access_unit u_access_unit (
      .clk_i,
      .rst_ni,
      .valid_i (access_valid || move_access_valid_i || host_access_valid_i),
      .ready_o (access_ready_o),
      .access_i(!running ? host_access : moving_i ? move_access_i : scalar_access),
      .response_o,
      .idle_o  (access_idle_o),
      .word_valid_o,
      .word_ready_i,
      .word_write_o,
      .word_address_o,
      .word_bytes_o,
      .word_wdata_o,
      .word_done_i,
      .word_error_i,
      .word_rdata_i
  );

  tw_counters u_counters (
      .clk_i,
      .launch_i,
      .running_i(running && !returns),
      .cause_i  (trace_cause_o),
      .retires_i(retires),
      .misses_i (refilled),
      .mesh_i   (mesh_events_i),
      .traffic_i,
      .counters_o
  );

  fault_t fault;
  always_comb begin
    fault = scalar_fault;
    if (strayed_i) fault = '{kind: FaultStray, pc: strayed_pc_i, address: '0};
    if (memory_fault_i.valid) begin
      fault.pc = memory_fault_i.pc;
      fault.address = memory_fault_i.address;
      unique case (memory_fault_i.kind)
        MemFaultRead: fault.kind = FaultRead;
        MemFaultWrite: fault.kind = FaultWrite;
        MemFaultDescriptor: fault.kind = FaultDescriptor;
        MemFaultEnds: fault.kind = FaultEnds;
        MemFaultReach: fault.kind = FaultReach;
        default: fault.kind = FaultTransfer;
      endcase
    end
  end

  always_ff @(posedge clk_i) begin
    if (launch_i) state_o <= CorePaused;
    if (resume_i) state_o <= CoreRunning;
    if (returns) state_o <= CoreIdle;
    if (pauses) begin
      state_o <= CorePaused;
      service_o <= word[26:25];
      service_operands_o <= '{rs1, rs2};
    end
    if (running && fault.kind != FaultNone) begin
      state_o <= CoreFaulted;
      fault_o <= fault;
    end
    if (!rst_ni) state_o <= CoreIdle;
  end

  assign {dma_descriptor_o, dma_source_o, dma_destination_o} = {rs1, rs2, rs3};
  assign host_register_rdata_o = host_register_i[5] ? parameter_rdata : register_rdata;
  assign trace_cause_o = mesh_working_i ? mesh_cause_i : scalar_cause;
  assign trace_cause_pc_o = mesh_working_i ? mesh_pc_i : scalar_pc;
  assign trace_retires_o = retires;
  assign trace_returning_o = valid && pc_o == ReturnAddress;
  assign trace_writes_o = '{loaded, written};
endmodule
