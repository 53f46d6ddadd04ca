// The memory system of one core: L2, the LRMs with their ring, and the DMA between them and
// external memory. The core's ports come before every transfer, so a transfer never delays them.
module tw_memory
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Side = 4,
    parameter int Border = 2,
    parameter int LrmBytes = 4096,
    parameter int L2Bytes = 1 << 17,
    parameter int L2ExtraLatency = 0,
    localparam int Pes = Side * Side,
    localparam int HaloSide = Side + 2 * Ring,
    localparam int Lanes = lanes_of(Side),
    localparam int PlaneWidth = $clog2(LrmBytes / 4),
    localparam int RunWidth = $clog2(4 * Lanes) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    // The bytes a cycle that L2 may read and write, with RateFractionBits.
    input logic [31:0] l2_read_rate_i,
    input logic [31:0] l2_write_rate_i,

    // One aligned word a cycle, in any memory but the halo. Every request gets a response, in
    // order, and requests that are under way together are to one memory. L2 is always ready, and
    // responds l2_latency() cycles later. LRM is served in cycles that the PEs leave free.
    input  logic        word_valid_i,
    output logic        word_ready_o,
    input  logic        word_write_i,
    input  logic [31:0] word_address_i,
    input  logic [ 3:0] word_bytes_i,
    input  logic [31:0] word_wdata_i,
    output logic        word_done_o,
    output logic        word_error_o,
    output logic [31:0] word_rdata_o,

    // Vector loads and stores in L2: a beat of elements at any addresses, in the low bytes of
    // their lanes. Each beat is done in order, and a later lane's store wins.
    input  logic             vector_valid_i,
    output logic             vector_ready_o,
    input  logic             vector_write_i,
    input  logic [      1:0] vector_size_i,              // the logarithm of an element's bytes
    input  logic [Lanes-1:0] vector_active_i,
    input  logic [     31:0] vector_address_i[Lanes],
    input  logic [     31:0] vector_wdata_i  [Lanes],
    input  logic [     31:0] vector_pc_i,
    output logic             vector_done_o,
    output logic [     31:0] vector_rdata_o  [Lanes],

    // The weight stream. Requests are read ahead, and come out in order, a step at a time: for
    // each mesh row its group's word for each accumulator, with 4-bit weights in the low half.
    input  logic            weight_request_valid_i,
    output logic            weight_request_ready_o,
    input  weight_request_t weight_request_i,
    output logic            weights_valid_o,
    input  logic            weights_ready_i,
    output logic [31:0]     weights_o[Side][MaxAccumulators],
    output logic            weights_read_o,  // every request so far has read all its bytes

    // The PEs' port to their LRMs, which is claimed a cycle ahead and never refused. A read gives
    // every cell's word in the next cycle only; the ring reads the plane of PE 0. An SRAM word is
    // two planes. After a read of an even plane, lrm_second_i therefore gives the plane after it,
    // once or more and at any time before the next access, without a claim.
    input  logic                  lrm_claim_i,
    input  logic                  lrm_write_i,
    input  logic                  lrm_second_i,
    input  logic [PlaneWidth-1:0] lrm_plane_i[Pes],
    input  logic [           3:0] lrm_bytes_i[Pes],
    input  logic [          31:0] lrm_wdata_i[Pes],
    output logic [          31:0] lrm_rdata_o[HaloSide][HaloSide],

    // tw.dma. Once it is taken, later stores no longer change its description, and it counts as
    // unfinished from the next cycle. It moves no data before its pulse on dma_release_i.
    input  logic        dma_valid_i,
    output logic        dma_ready_o,
    input  logic [31:0] dma_descriptor_i,
    input  logic [31:0] dma_source_i,
    input  logic [31:0] dma_destination_i,
    input  logic [31:0] dma_pc_i,
    output queue_e      dma_queue_o,          // of the transfer that is offered
    input  logic        dma_release_i,        // the oldest that is held, of at most 16
    output logic [ 6:0] dma_unfinished_o[4],

    output memory_fault_t   fault_o,  // the first since reset
    output memory_traffic_t traffic_o,

    // External memory: a channel for words, and one each way for runs of bytes packed from bit 0.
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
  localparam int L2Latency = l2_latency(L2Bytes, L2ExtraLatency);
  // The clients of L2 that plan rounds.
  localparam int Core = 0, Transfers = 1;

  typedef logic [Lanes-1:0] lanes_t;
  typedef logic [Lanes-1:0][31:0] words_t;

  memory_fault_t faults[6];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) fault_o.valid <= 1'b0;
    else if (!fault_o.valid) for (int i = 0; i < 6; i++) if (faults[i].valid) fault_o <= faults[i];
  end

  // L2

  /* verilator lint_off UNUSEDSIGNAL */  // a word never waits, and nothing awaits a piece's write
  logic [3:0] run_valid, run_ready, run_done;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [31:0] run_address[4];
  logic [RunWidth-1:0] run_bytes[4];
  words_t run_wdata, run_rdata;

  logic [1:0] round_valid, round_ready, round_write;
  lanes_t round_lanes[2], round_rlanes;
  l2_place_t [Lanes-1:0] round_place[2];
  logic [Lanes-1:0][3:0] round_bytes[2];
  words_t round_wdata[2], round_rdata;

  tw_l2_arbiter #(
      .Lanes(Lanes),
      .Bytes(L2Bytes),
      .ExtraLatency(L2ExtraLatency)
  ) u_l2 (
      .clk_i,
      .rst_ni,
      .read_rate_i   (l2_read_rate_i),
      .write_rate_i  (l2_write_rate_i),
      .read_bytes_o  (traffic_o.l2_read),
      .write_bytes_o (traffic_o.l2_write),
      .run_valid_i   (run_valid),
      .run_ready_o   (run_ready),
      .run_address_i (run_address),
      .run_bytes_i   (run_bytes),
      .word_write_i,
      .word_bytes_i,
      .word_wdata_i,
      .run_wdata_i   (run_wdata),
      .run_done_o    (run_done),
      .run_rdata_o   (run_rdata),
      .round_valid_i (round_valid),
      .round_ready_o (round_ready),
      .round_write_i (round_write),
      .round_lanes_i (round_lanes),
      .round_place_i (round_place),
      .round_bytes_i (round_bytes),
      .round_wdata_i (round_wdata),
      .round_rlanes_o(round_rlanes),
      .round_rdata_o (round_rdata)
  );

  // The word port

  logic word_in_l2, word_in_lrm, word_is_outside, word_was_outside_q;
  logic lrm_word_ready, lrm_word_done;
  logic [31:0] lrm_word_rdata;

  assign word_in_l2 = word_address_i - L2Base < L2Bytes;
  assign word_in_lrm = word_address_i - LrmBase < LrmBytes * Pes;
  assign word_is_outside = memory_near(word_address_i) != MemExternal && !word_in_l2 && !word_in_lrm;

  assign run_valid[RunWord] = word_valid_i && word_in_l2;
  assign run_address[RunWord] = {word_address_i[31:2], 2'b0};
  assign run_bytes[RunWord] = 4;

  assign ext_word_valid_o = word_valid_i && memory_near(word_address_i) == MemExternal;
  assign ext_word_write_o = word_write_i;
  assign ext_word_address_o = run_address[RunWord];
  assign ext_word_bytes_o = word_bytes_i;
  assign ext_word_wdata_o = word_wdata_i;

  // An address in no memory is answered here, once those before it have been.
  logic [9:0] words_under_way_q;

  always_ff @(posedge clk_i) begin
    word_was_outside_q <= rst_ni && word_valid_i && word_ready_o && word_is_outside;
    if (!rst_ni) words_under_way_q <= '0;
    else
      words_under_way_q <= words_under_way_q + 10'(word_valid_i && word_ready_o) - 10'(word_done_o);
  end

  assign word_ready_o = word_in_l2 ||
      (word_in_lrm ? lrm_word_ready : word_is_outside ? words_under_way_q == '0 : ext_word_ready_i);
  assign word_done_o = run_done[RunWord] || lrm_word_done || ext_word_done_i || word_was_outside_q;
  assign word_error_o = ext_word_done_i && ext_word_error_i || word_was_outside_q;
  assign word_rdata_o = run_done[RunWord] ? run_rdata[0]
                      : lrm_word_done ? lrm_word_rdata : ext_word_rdata_i;

  // Vectors and weights, which share a port

  typedef struct packed {
    logic is_vector;
    logic is_last;
  } core_tag_t;

  logic weight_beat_valid, weight_beat_last, core_ready, core_done;
  logic [1:0] weight_beat_size;
  logic [31:0] weight_beat_pc;
  lanes_t weight_beat_active, core_active;
  words_t weight_beat_address, vector_address, vector_wdata, core_rdata;
  core_tag_t core_tag;
  // A misaligned beat stays at the port for several cycles, and must not be displaced.
  logic takes_vector, weights_are_waiting_q;

  assign takes_vector = vector_valid_i && !weights_are_waiting_q;
  assign vector_ready_o = core_ready && !weights_are_waiting_q;
  assign vector_done_o = core_done && core_tag.is_vector;
  assign core_active = takes_vector ? vector_active_i : weight_beat_active;

  always_ff @(posedge clk_i)
    weights_are_waiting_q <= rst_ni && weight_beat_valid && !takes_vector && !core_ready;

  always_comb begin
    for (int l = 0; l < Lanes; l++) begin
      vector_address[l] = vector_address_i[l];
      vector_wdata[l]   = vector_wdata_i[l];
    end
  end
  always_comb for (int l = 0; l < Lanes; l++) vector_rdata_o[l] = core_rdata[l];

  tw_weights #(
      .Side(Side),
      .L2Latency(L2Latency)
  ) u_weights (
      .clk_i,
      .rst_ni,
      .request_valid_i(weight_request_valid_i),
      .request_ready_o(weight_request_ready_o),
      .request_i      (weight_request_i),
      .valid_o        (weights_valid_o),
      .ready_i        (weights_ready_i),
      .weights_o,
      .all_read_o     (weights_read_o),
      .beat_valid_o   (weight_beat_valid),
      .beat_ready_i   (core_ready && !takes_vector),
      .beat_size_o    (weight_beat_size),
      .beat_active_o  (weight_beat_active),
      .beat_address_o (weight_beat_address),
      .beat_pc_o      (weight_beat_pc),
      .beat_last_o    (weight_beat_last),
      .done_i         (core_done && !core_tag.is_vector),
      .done_last_i    (core_tag.is_last),
      .done_data_i    (core_rdata)
  );

  tw_l2_port #(
      .Lanes(Lanes),
      .Bytes(L2Bytes),
      .ExtraLatency(L2ExtraLatency),
      .TagWidth($bits(core_tag_t))
  ) u_core_port (
      .clk_i,
      .rst_ni,
      .valid_i       (takes_vector || weight_beat_valid),
      .ready_o       (core_ready),
      .write_i       (takes_vector && vector_write_i),
      .size_i        (takes_vector ? vector_size_i : weight_beat_size),
      .active_i      (core_active),
      .enabled_i     (core_active),
      .address_i     (takes_vector ? vector_address : weight_beat_address),
      .wdata_i       (vector_wdata),
      .pc_i          (takes_vector ? vector_pc_i : weight_beat_pc),
      .tag_i         ({takes_vector, weight_beat_last}),
      .done_o        (core_done),
      .tag_o         (core_tag),
      .rdata_o       (core_rdata),
      .fault_o       (faults[0]),
      .round_valid_o (round_valid[Core]),
      .round_ready_i (round_ready[Core]),
      .round_write_o (round_write[Core]),
      .round_lanes_o (round_lanes[Core]),
      .round_place_o (round_place[Core]),
      .round_bytes_o (round_bytes[Core]),
      .round_wdata_o (round_wdata[Core]),
      .round_rlanes_i(round_rlanes),
      .round_rdata_i (round_rdata)
  );

  // The queues, and the transfers with external memory

  logic [2:0] transfer_valid, transfer_ready;
  transfer_t transfer[3];
  logic [3:0] finished;

  tw_dma_front #(
      .Side(Side),
      .L2Bytes(L2Bytes),
      .L2Latency(L2Latency)
  ) u_dma_front (
      .clk_i,
      .rst_ni,
      .valid_i         (dma_valid_i),
      .ready_o         (dma_ready_o),
      .descriptor_i    (dma_descriptor_i),
      .source_i        (dma_source_i),
      .destination_i   (dma_destination_i),
      .pc_i            (dma_pc_i),
      .queue_o         (dma_queue_o),
      .release_i       (dma_release_i),
      .unfinished_o    (dma_unfinished_o),
      .fault_o         (faults[1]),
      .run_valid_o     (run_valid[RunDescriptor]),
      .run_ready_i     (run_ready[RunDescriptor]),
      .run_address_o   (run_address[RunDescriptor]),
      .run_bytes_o     (run_bytes[RunDescriptor]),
      .run_done_i      (run_done[RunDescriptor]),
      .run_rdata_i     (run_rdata),
      .transfer_valid_o(transfer_valid),
      .transfer_ready_i(transfer_ready),
      .transfer_o      (transfer),
      .finished_i      (finished)
  );

  tw_dma_in #(
      .Lanes  (Lanes),
      .L2Bytes(L2Bytes)
  ) u_dma_in (
      .clk_i,
      .rst_ni,
      .valid_i      (transfer_valid[ExtToL2]),
      .ready_o      (transfer_ready[ExtToL2]),
      .transfer_i   (transfer[ExtToL2]),
      .finished_o   (finished[ExtToL2]),
      .fault_o      (faults[2]),
      .ext_valid_o  (ext_read_valid_o),
      .ext_ready_i  (ext_read_ready_i),
      .ext_address_o(ext_read_address_o),
      .ext_bytes_o  (ext_read_bytes_o),
      .ext_done_i   (ext_read_done_i),
      .ext_taken_o  (ext_read_taken_o),
      .ext_error_i  (ext_read_error_i),
      .ext_data_i   (ext_read_data_i),
      .run_valid_o  (run_valid[RunFromExternal]),
      .run_ready_i  (run_ready[RunFromExternal]),
      .run_address_o(run_address[RunFromExternal]),
      .run_bytes_o  (run_bytes[RunFromExternal]),
      .run_wdata_o  (run_wdata)
  );

  tw_dma_out #(
      .Lanes(Lanes),
      .L2Bytes(L2Bytes),
      .L2Latency(L2Latency)
  ) u_dma_out (
      .clk_i,
      .rst_ni,
      .valid_i      (transfer_valid[L2ToExt]),
      .ready_o      (transfer_ready[L2ToExt]),
      .transfer_i   (transfer[L2ToExt]),
      .finished_o   (finished[L2ToExt]),
      .fault_o      (faults[3]),
      .run_valid_o  (run_valid[RunToExternal]),
      .run_ready_i  (run_ready[RunToExternal]),
      .run_address_o(run_address[RunToExternal]),
      .run_bytes_o  (run_bytes[RunToExternal]),
      .run_done_i   (run_done[RunToExternal]),
      .run_rdata_i  (run_rdata),
      .ext_valid_o  (ext_write_valid_o),
      .ext_ready_i  (ext_write_ready_i),
      .ext_address_o(ext_write_address_o),
      .ext_bytes_o  (ext_write_bytes_o),
      .ext_data_o   (ext_write_data_o),
      .ext_done_i   (ext_write_done_i),
      .ext_error_i  (ext_write_error_i)
  );

  // The transfers with the LRM

  localparam int L2End = 0, LrmEnd = 1;

  logic local_finished, to_l2, beat_in_halo;
  logic [1:0] beat_valid, beat_ready, beat_last, beat_done, done_last;
  logic [1:0] beat_size[2];
  lanes_t beat_active[2], beat_enabled[2];
  words_t beat_address[2], beat_wdata, beat_rdata[2];
  logic [31:0] beat_pc[2];
  logic [5:0] beat_period, beat_rows;

  assign finished[L2ToLrm] = local_finished && !to_l2;
  assign finished[LrmToL2] = local_finished && to_l2;

  tw_dma_local #(
      .Side(Side),
      .L2Latency(L2Latency)
  ) u_dma_local (
      .clk_i,
      .rst_ni,
      .valid_i          (transfer_valid[L2ToLrm]),
      .ready_o          (transfer_ready[L2ToLrm]),
      .transfer_i       (transfer[L2ToLrm]),
      .finished_o       (local_finished),
      .to_l2_o          (to_l2),
      .beat_valid_o     (beat_valid),
      .beat_ready_i     (beat_ready),
      .beat_size_o      (beat_size),
      .beat_active_o    (beat_active),
      .beat_enabled_o   (beat_enabled),
      .beat_address_o   (beat_address),
      .beat_pc_o        (beat_pc),
      .beat_last_o      (beat_last),
      .beat_wdata_o     (beat_wdata),
      .beat_in_halo_o   (beat_in_halo),
      .beat_period_o    (beat_period),
      .beat_rows_o      (beat_rows),
      .done_i           (beat_done),
      .done_last_i      (done_last),
      .done_data_i      (beat_rdata),
      .lrm_read_bytes_o (traffic_o.lrm_read),
      .lrm_write_bytes_o(traffic_o.lrm_write)
  );

  tw_l2_port #(
      .Lanes(Lanes),
      .Bytes(L2Bytes),
      .ExtraLatency(L2ExtraLatency)
  ) u_transfer_port (
      .clk_i,
      .rst_ni,
      .valid_i       (beat_valid[L2End]),
      .ready_o       (beat_ready[L2End]),
      .write_i       (to_l2),
      .size_i        (beat_size[L2End]),
      .active_i      (beat_active[L2End]),
      .enabled_i     (beat_enabled[L2End]),
      .address_i     (beat_address[L2End]),
      .wdata_i       (beat_wdata),
      .pc_i          (beat_pc[L2End]),
      .tag_i         (beat_last[L2End]),
      .done_o        (beat_done[L2End]),
      .tag_o         (done_last[L2End]),
      .rdata_o       (beat_rdata[L2End]),
      .fault_o       (faults[4]),
      .round_valid_o (round_valid[Transfers]),
      .round_ready_i (round_ready[Transfers]),
      .round_write_o (round_write[Transfers]),
      .round_lanes_o (round_lanes[Transfers]),
      .round_place_o (round_place[Transfers]),
      .round_bytes_o (round_bytes[Transfers]),
      .round_wdata_o (round_wdata[Transfers]),
      .round_rlanes_i(round_rlanes),
      .round_rdata_i (round_rdata)
  );

  logic bus_valid, bus_ready, bus_write, bus_done;
  lanes_t bus_lanes, bus_rlanes;
  lrm_place_t [Lanes-1:0] bus_place;
  logic [Lanes-1:0][3:0] bus_bytes;
  words_t bus_wdata, bus_rdata;
  logic [5:0] bus_period, bus_rows;
  logic [1:0] bus_note, bus_late_note;

  tw_lrm_port #(
      .Side  (Side),
      .Border(Border),
      .Bytes (LrmBytes)
  ) u_lrm_port (
      .clk_i,
      .rst_ni,
      .valid_i       (beat_valid[LrmEnd]),
      .ready_o       (beat_ready[LrmEnd]),
      .write_i       (!to_l2),
      .size_i        (beat_size[LrmEnd]),
      .in_halo_i     (beat_in_halo),
      .period_i      (beat_period),
      .rows_i        (beat_rows),
      .active_i      (beat_active[LrmEnd]),
      .enabled_i     (beat_enabled[LrmEnd]),
      .address_i     (beat_address[LrmEnd]),
      .wdata_i       (beat_wdata),
      .pc_i          (beat_pc[LrmEnd]),
      .tag_i         (beat_last[LrmEnd]),
      .done_o        (beat_done[LrmEnd]),
      .tag_o         (done_last[LrmEnd]),
      .rdata_o       (beat_rdata[LrmEnd]),
      .fault_o       (faults[5]),
      .round_valid_o (bus_valid),
      .round_ready_i (bus_ready),
      .round_write_o (bus_write),
      .round_lanes_o (bus_lanes),
      .round_place_o (bus_place),
      .round_bytes_o (bus_bytes),
      .round_wdata_o (bus_wdata),
      .round_period_o(bus_period),
      .round_rows_o  (bus_rows),
      .round_note_o  (bus_note),
      .round_done_i  (bus_done),
      .round_note_i  (bus_late_note),
      .round_rlanes_i(bus_rlanes),
      .round_rdata_i (bus_rdata)
  );

  tw_lrm #(
      .Side  (Side),
      .Border(Border),
      .Bytes (LrmBytes)
  ) u_lrm (
      .clk_i,
      .rst_ni,
      .pe_claim_i    (lrm_claim_i),
      .pe_write_i    (lrm_write_i),
      .pe_second_i   (lrm_second_i),
      .pe_plane_i    (lrm_plane_i),
      .pe_bytes_i    (lrm_bytes_i),
      .pe_wdata_i    (lrm_wdata_i),
      .pe_rdata_o    (lrm_rdata_o),
      .word_valid_i  (word_valid_i && word_in_lrm),
      .word_ready_o  (lrm_word_ready),
      .word_write_i,
      .word_address_i,
      .word_bytes_i,
      .word_wdata_i,
      .word_done_o   (lrm_word_done),
      .word_rdata_o  (lrm_word_rdata),
      .round_valid_i (bus_valid),
      .round_ready_o (bus_ready),
      .round_write_i (bus_write),
      .round_lanes_i (bus_lanes),
      .round_place_i (bus_place),
      .round_bytes_i (bus_bytes),
      .round_wdata_i (bus_wdata),
      .round_period_i(bus_period),
      .round_rows_i  (bus_rows),
      .round_note_i  (bus_note),
      .round_done_o  (bus_done),
      .round_note_o  (bus_late_note),
      .round_rlanes_o(bus_rlanes),
      .round_rdata_o (bus_rdata)
  );
endmodule
