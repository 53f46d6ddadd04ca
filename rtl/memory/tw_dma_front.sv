// Takes tw.dma: reads the description from L2, queues the transfer, and counts the unfinished ones.
module tw_dma_front
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Side = 4,
    parameter int L2Bytes = 1 << 17,
    parameter int L2Latency = 4,
    localparam int Lanes = lanes_of(Side),
    localparam int RunWidth = $clog2(4 * Lanes) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic          valid_i,
    output logic          ready_o,
    input  logic [31:0]   descriptor_i,
    input  logic [31:0]   source_i,
    input  logic [31:0]   destination_i,
    input  logic [31:0]   pc_i,
    output queue_e        queue_o,
    input  logic          release_i,
    output logic [ 6:0]   unfinished_o[4],
    output memory_fault_t fault_o,

    output logic                      run_valid_o,
    input  logic                      run_ready_i,
    output logic [        31:0]       run_address_o,
    output logic [RunWidth-1:0]       run_bytes_o,
    input  logic                      run_done_i,
    /* verilator lint_off UNUSEDSIGNAL */  // a description is shorter than a run can be
    input  logic [   Lanes-1:0][31:0] run_rdata_i,
    /* verilator lint_on UNUSEDSIGNAL */

    // To the engines of ExtToL2, of L2ToExt, and of both the other queues.
    output logic      [2:0] transfer_valid_o,
    input  logic      [2:0] transfer_ready_i,
    output transfer_t       transfer_o      [3],
    input  logic      [3:0] finished_i
);
  localparam int Words = 28;
  localparam bit TakesTwoRuns = Lanes < Words;
  localparam int MaxHeld = 16;

  function automatic logic [1:0] engine_of(queue_e queue);
    return queue == LrmToL2 ? L2ToLrm : queue;
  endfunction

  // Issue.

  memory_e from, to;
  logic has_bad_ends, has_bad_descriptor, is_second_run_q, is_taken;

  assign from = memory_near(source_i);
  assign to = memory_near(destination_i);
  assign queue_o = from == MemExternal ? ExtToL2
                 : to == MemExternal ? L2ToExt : from == MemL2 ? L2ToLrm : LrmToL2;
  assign has_bad_ends = (from == MemL2) == (to == MemL2);
  assign has_bad_descriptor = descriptor_i[1:0] != '0 || descriptor_i - L2Base > L2Bytes - 4 * Words;

  assign run_valid_o = valid_i && unfinished_o[queue_o] != 7'(QueueDepth);
  assign run_address_o = descriptor_i + (is_second_run_q ? 4 * Lanes : 0);
  assign run_bytes_o = RunWidth'(!TakesTwoRuns ? 4 * Words
                                 : is_second_run_q ? 4 * (Words - Lanes) : 4 * Lanes);
  assign ready_o = run_ready_i && is_second_run_q == TakesTwoRuns;
  assign is_taken = valid_i && ready_o;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) is_second_run_q <= 1'b0;
    else if (run_ready_i) is_second_run_q <= !ready_o;
  end

  for (genvar q = 0; q < 4; q++) begin : g_count
    always_ff @(posedge clk_i) begin
      if (!rst_ni) unfinished_o[q] <= '0;
      else unfinished_o[q] <= unfinished_o[q] + 7'(is_taken && queue_o == q) - 7'(finished_i[q]);
    end
  end

  // Decode.

  logic has_arrived;
  logic [31:0] late_source, late_destination, late_pc;
  logic [1:0] late_queue;
  logic [Words-1:0][31:0] words;

  tw_delay #(
      .Width (98),
      .Cycles(L2Latency)
  ) u_operands (
      .clk_i,
      .rst_ni,
      .valid_i(is_taken && !has_bad_ends && !has_bad_descriptor),
      .data_i ({source_i, destination_i, pc_i, queue_o}),
      .valid_o(has_arrived),
      .data_o ({late_source, late_destination, late_pc, late_queue})
  );

  if (TakesTwoRuns) begin : g_two_runs
    logic [Lanes-1:0][31:0] first_run_q;
    always_ff @(posedge clk_i) if (run_done_i) first_run_q <= run_rdata_i;
    assign words = {run_rdata_i[Words-Lanes-1:0], first_run_q};
  end else begin : g_one_run
    assign words = run_rdata_i[Words-1:0];
  end

  logic decoded_valid;
  queue_e decoded_queue;
  transfer_t decoded;
  memory_fault_t decode_fault, issue_fault_q;

  tw_dma_decode #(
      .Side(Side)
  ) u_decode (
      .clk_i,
      .rst_ni,
      .valid_i      (has_arrived && run_done_i),
      .words_i      (words),
      .source_i     (late_source),
      .destination_i(late_destination),
      .pc_i         (late_pc),
      .queue_i      (queue_e'(late_queue)),
      .valid_o      (decoded_valid),
      .queue_o      (decoded_queue),
      .transfer_o   (decoded),
      .fault_o      (decode_fault)
  );

  always_ff @(posedge clk_i)
    issue_fault_q <= '{
        valid: is_taken && (has_bad_ends || has_bad_descriptor),
        kind: has_bad_descriptor ? MemFaultDescriptor : MemFaultEnds,
        address: has_bad_descriptor ? descriptor_i : source_i,
        pc: pc_i
    };

  assign fault_o = decode_fault.valid ? decode_fault : issue_fault_q;

  // Queue.

  logic [1:0] held_engine;
  logic unused_full, unused_empty;

  tw_fifo #(
      .Width(2),
      .Depth(MaxHeld + 1)
  ) u_held (
      .clk_i,
      .rst_ni,
      .push_i (is_taken),
      .data_i (engine_of(queue_o)),
      .full_o (unused_full),
      .pop_i  (release_i),
      .head_o (held_engine),
      .empty_o(unused_empty)
  );

  for (genvar e = 0; e < 3; e++) begin : g_queue
    tw_dma_queue #(
        .Depth(e == 2 ? 2 * QueueDepth : QueueDepth)
    ) u_queue (
        .clk_i,
        .rst_ni,
        .push_i    (decoded_valid && engine_of(decoded_queue) == e),
        .transfer_i(decoded),
        .release_i (release_i && held_engine == e),
        .valid_o   (transfer_valid_o[e]),
        .ready_i   (transfer_ready_i[e]),
        .transfer_o(transfer_o[e])
    );
  end
endmodule
