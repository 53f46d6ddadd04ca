// The processor: one scalar core, its mesh and its memories. docs/rtl.md has the block diagram.
module tw_top
  import tw_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int Side = 4,
    parameter int Macs = 16,
    parameter int Border = 2,
    parameter int LrmBytes = 4096,
    parameter int L2Bytes = 1 << 17,
    parameter int L2ExtraLatency = 0,
    parameter int FourBitWeights = 1,
    parameter int FetchCacheBytes = 32768,
    parameter int FetchLineBytes = 64,
    parameter int FetchBurstLines = 8,
    localparam int Lanes = lanes_of(Side),
    localparam int RunWidth = $clog2(4 * Lanes) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    // The bytes a cycle that L2 may read and write, with RateFractionBits.
    input logic [31:0] l2_read_rate_i,
    input logic [31:0] l2_write_rate_i,

    // A launch leaves the core paused at entry_i. The three limits must hold until it is idle again.
    input  logic        launch_i,
    input  logic [31:0] entry_i,
    input  logic [31:0] code_start_i,
    input  logic [31:0] code_end_i,
    input  logic [31:0] stack_limit_i,
    output core_state_e state_o,
    output fault_e      fault_o,  // with CoreFaulted, which only a reset ends
    output logic [31:0] fault_pc_o,
    output logic [31:0] fault_address_o,

    // At any later pause: the tw.sys that the host is to serve before it resumes the core.
    output logic [ 1:0] service_o,
    output logic [31:0] service_operands_o[2],
    input  logic        resume_i,

    // While the core is not running, the host may use x0 to x31, the parameters as 32 to 39, and
    // one to four bytes of L2 or LRM a cycle. Accesses are done in order.
    input  logic [ 5:0] host_register_i,
    input  logic        host_register_write_i,
    output logic [31:0] host_register_rdata_o,
    input  logic [31:0] host_wdata_i,
    input  logic        host_access_valid_i,
    output logic        host_access_ready_o,
    input  logic        host_access_write_i,
    input  logic [31:0] host_access_address_i,
    input  logic [ 2:0] host_access_bytes_i,
    output logic        host_access_done_o,
    output logic [31:0] host_access_rdata_o,

    output logic [RegionBits-1:0] region_o,
    output logic [          47:0] counters_o[Counters],

    // What happens in this cycle, for profiles and tests.
    output cause_e          trace_cause_o,
    output logic [31:0]     trace_cause_pc_o,
    output logic            trace_retires_o,
    output logic            trace_returning_o,   // only the queues keep the launch from ending
    output logic [31:0]     trace_pc_o,
    output register_write_t trace_writes_o[2],
    output logic [31:0]     trace_words_o,       // a bit for each vector register that is written
    output logic [31:0]     trace_predicates_o,  // likewise; this was written a cycle before
    output logic [ 6:0]     trace_unfinished_o[4],

    // External memory: a channel for instructions, and the three that tw_memory describes.
    output logic                        ext_fetch_valid_o,
    input  logic                        ext_fetch_ready_i,
    output logic [                31:0] ext_fetch_address_o,
    input  logic                        ext_fetch_done_i,
    input  logic [8*FetchLineBytes-1:0] ext_fetch_data_i,

    output logic        ext_word_valid_o,
    input  logic        ext_word_ready_i,
    output logic        ext_word_write_o,
    output logic [31:0] ext_word_address_o,
    output logic [ 3:0] ext_word_bytes_o,
    output logic [31:0] ext_word_wdata_o,
    input  logic        ext_word_done_i,
    input  logic        ext_word_error_i,
    input  logic [31:0] ext_word_rdata_i,

    output logic                ext_read_valid_o,
    input  logic                ext_read_ready_i,
    output logic [        31:0] ext_read_address_o,
    output logic [RunWidth-1:0] ext_read_bytes_o,
    input  logic                ext_read_done_i,
    output logic                ext_read_taken_o,
    input  logic                ext_read_error_i,
    input  logic [32*Lanes-1:0] ext_read_data_i,

    output logic                ext_write_valid_o,
    input  logic                ext_write_ready_i,
    output logic [        31:0] ext_write_address_o,
    output logic [RunWidth-1:0] ext_write_bytes_o,
    output logic [32*Lanes-1:0] ext_write_data_o,
    input  logic                ext_write_done_i,
    input  logic                ext_write_error_i
);
  localparam int Pes = Side * Side;
  localparam int Planes = LrmBytes / 4;
  localparam int HaloSide = Side + 2 * Ring;

  // Between the core and the mesh.
  logic push, mesh_full, mesh_idle, move_valid, move_done, moving;
  logic move_access_valid, access_ready, access_idle, saturated, strayed, mesh_working;
  logic [31:0] first_word, strayed_pc, mesh_pc;
  mesh_instruction_t instruction;
  move_t move;
  access_t move_access;
  response_t response;
  cause_e mesh_cause;
  mesh_events_t mesh_events;

  // Between the core and the memories.
  logic word_valid, word_ready, word_write, word_done, word_error;
  logic [31:0] word_address, word_wdata, word_rdata;
  logic [3:0] word_bytes;
  logic weight_request_valid, weight_request_ready, weights_read;
  weight_request_t weight_request;
  logic dma_valid, dma_ready, dma_release;
  logic [31:0] dma_descriptor, dma_source, dma_destination, pc;
  logic [6:0] dma_unfinished[4];
  queue_e dma_queue;
  memory_fault_t memory_fault;
  memory_traffic_t traffic;

  // Between the mesh and the memories.
  logic vector_valid, vector_ready, vector_write, vector_done;
  logic [Lanes-1:0] vector_active;
  logic [31:0] vector_address[Lanes], vector_wdata[Lanes], vector_rdata[Lanes];
  logic weights_valid, weights_ready;
  logic [31:0] weights[Side][MaxAccumulators];
  logic lrm_claim, lrm_write, lrm_second;
  logic [$clog2(Planes)-1:0] lrm_plane[Pes];
  logic [3:0] lrm_bytes[Pes];
  logic [31:0] lrm_wdata[Pes], lrm_rdata[HaloSide][HaloSide];

  fault_t fault;

  tw_core #(
      .Side(Side),
      .Border(Border),
      .Planes(Planes),
      .L2Bytes(L2Bytes),
      .FourBitWeights(FourBitWeights != 0),
      .FetchCacheBytes(FetchCacheBytes),
      .FetchLineBytes(FetchLineBytes),
      .FetchBurstLines(FetchBurstLines)
  ) u_core (
      .fault_o               (fault),
      .push_o                (push),
      .instruction_o         (instruction),
      .mesh_full_i           (mesh_full),
      .mesh_idle_i           (mesh_idle),
      .move_valid_o          (move_valid),
      .move_o                (move),
      .move_done_i           (move_done),
      .moving_i              (moving),
      .first_word_i          (first_word),
      .move_access_valid_i   (move_access_valid),
      .move_access_i         (move_access),
      .access_ready_o        (access_ready),
      .access_idle_o         (access_idle),
      .response_o            (response),
      .saturated_i           (saturated),
      .strayed_i             (strayed),
      .strayed_pc_i          (strayed_pc),
      .mesh_working_i        (mesh_working),
      .mesh_cause_i          (mesh_cause),
      .mesh_pc_i             (mesh_pc),
      .mesh_events_i         (mesh_events),
      .word_valid_o          (word_valid),
      .word_ready_i          (word_ready),
      .word_write_o          (word_write),
      .word_address_o        (word_address),
      .word_bytes_o          (word_bytes),
      .word_wdata_o          (word_wdata),
      .word_done_i           (word_done),
      .word_error_i          (word_error),
      .word_rdata_i          (word_rdata),
      .weight_request_valid_o(weight_request_valid),
      .weight_request_ready_i(weight_request_ready),
      .weight_request_o      (weight_request),
      .weights_read_i        (weights_read),
      .dma_valid_o           (dma_valid),
      .dma_ready_i           (dma_ready),
      .dma_descriptor_o      (dma_descriptor),
      .dma_source_o          (dma_source),
      .dma_destination_o     (dma_destination),
      .dma_queue_i           (dma_queue),
      .dma_release_i         (dma_release),
      .dma_unfinished_i      (dma_unfinished),
      .pc_o                  (pc),
      .memory_fault_i        (memory_fault),
      .traffic_i             (traffic),
      .*
  );

  tw_mesh #(
      .Side  (Side),
      .Macs  (Macs),
      .Planes(Planes)
  ) u_mesh (
      .clk_i,
      .rst_ni,
      .push_i             (push),
      .instruction_i      (instruction),
      .full_o             (mesh_full),
      .idle_o             (mesh_idle),
      .move_valid_i       (move_valid),
      .move_i             (move),
      .move_done_o        (move_done),
      .moving_o           (moving),
      .first_word_o       (first_word),
      .access_valid_o     (move_access_valid),
      .access_ready_i     (access_ready),
      .access_idle_i      (access_idle),
      .access_o           (move_access),
      .response_i         (response),
      .saturated_o        (saturated),
      .strayed_o          (strayed),
      .strayed_pc_o       (strayed_pc),
      .vector_valid_o     (vector_valid),
      .vector_ready_i     (vector_ready),
      .vector_write_o     (vector_write),
      .vector_active_o    (vector_active),
      .vector_address_o   (vector_address),
      .vector_wdata_o     (vector_wdata),
      .vector_done_i      (vector_done),
      .vector_rdata_i     (vector_rdata),
      .weights_valid_i    (weights_valid),
      .weights_ready_o    (weights_ready),
      .weights_i          (weights),
      .lrm_claim_o        (lrm_claim),
      .lrm_write_o        (lrm_write),
      .lrm_second_o       (lrm_second),
      .lrm_plane_o        (lrm_plane),
      .lrm_bytes_o        (lrm_bytes),
      .lrm_wdata_o        (lrm_wdata),
      .lrm_rdata_i        (lrm_rdata),
      .dma_release_o      (dma_release),
      .working_o          (mesh_working),
      .cause_o            (mesh_cause),
      .pc_o               (mesh_pc),
      .events_o           (mesh_events),
      .written_o          (trace_words_o),
      .predicate_written_o(trace_predicates_o)
  );

  tw_memory #(
      .Side(Side),
      .Border(Border),
      .LrmBytes(LrmBytes),
      .L2Bytes(L2Bytes),
      .L2ExtraLatency(L2ExtraLatency)
  ) u_memory (
      .word_valid_i          (word_valid),
      .word_ready_o          (word_ready),
      .word_write_i          (word_write),
      .word_address_i        (word_address),
      .word_bytes_i          (word_bytes),
      .word_wdata_i          (word_wdata),
      .word_done_o           (word_done),
      .word_error_o          (word_error),
      .word_rdata_o          (word_rdata),
      .vector_valid_i        (vector_valid),
      .vector_ready_o        (vector_ready),
      .vector_write_i        (vector_write),
      .vector_size_i         (2'd2),
      .vector_active_i       (vector_active),
      .vector_address_i      (vector_address),
      .vector_wdata_i        (vector_wdata),
      .vector_pc_i           (pc),
      .vector_done_o         (vector_done),
      .vector_rdata_o        (vector_rdata),
      .weight_request_valid_i(weight_request_valid),
      .weight_request_ready_o(weight_request_ready),
      .weight_request_i      (weight_request),
      .weights_valid_o       (weights_valid),
      .weights_ready_i       (weights_ready),
      .weights_o             (weights),
      .weights_read_o        (weights_read),
      .lrm_claim_i           (lrm_claim),
      .lrm_write_i           (lrm_write),
      .lrm_second_i          (lrm_second),
      .lrm_plane_i           (lrm_plane),
      .lrm_bytes_i           (lrm_bytes),
      .lrm_wdata_i           (lrm_wdata),
      .lrm_rdata_o           (lrm_rdata),
      .dma_valid_i           (dma_valid),
      .dma_ready_o           (dma_ready),
      .dma_descriptor_i      (dma_descriptor),
      .dma_source_i          (dma_source),
      .dma_destination_i     (dma_destination),
      .dma_pc_i              (pc),
      .dma_queue_o           (dma_queue),
      .dma_release_i         (dma_release),
      .dma_unfinished_o      (dma_unfinished),
      .fault_o               (memory_fault),
      .traffic_o             (traffic),
      .*
  );

  assign fault_o = fault.kind;
  assign fault_pc_o = fault.pc;
  assign fault_address_o = fault.address;
  assign host_access_ready_o = access_ready;
  assign host_access_done_o = response.valid;
  assign host_access_rdata_o = response.rdata;
  assign trace_pc_o = pc;
  assign trace_unfinished_o = dma_unfinished;
endmodule
