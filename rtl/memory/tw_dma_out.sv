// Runs the transfers from L2 to external memory. One has finished when its last write is answered.
module tw_dma_out
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Lanes = 16,
    parameter int L2Bytes = 1 << 17,
    parameter int L2Latency = 4,
    localparam int RunWidth = $clog2(4 * Lanes) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic          valid_i,
    output logic          ready_o,
    input  transfer_t     transfer_i,
    output logic          finished_o,
    output memory_fault_t fault_o,

    output logic                run_valid_o,
    input  logic                run_ready_i,
    output logic [        31:0] run_address_o,
    output logic [RunWidth-1:0] run_bytes_o,
    input  logic                run_done_i,
    input  logic [32*Lanes-1:0] run_rdata_i,

    output logic                ext_valid_o,
    input  logic                ext_ready_i,
    output logic [        31:0] ext_address_o,
    output logic [RunWidth-1:0] ext_bytes_o,
    output logic [32*Lanes-1:0] ext_data_o,
    input  logic                ext_done_i,
    input  logic                ext_error_i
);
  localparam int Buffered = L2Latency + 2;

  typedef struct packed {
    logic [31:0] destination;
    logic writes;
    logic last;
    logic [31:0] pc;
  } write_t;

  typedef struct packed {
    logic [31:0] source;
    logic [RunWidth-1:0] bytes;
    logic reads;
    write_t write;
  } piece_t;

  // Read L2.

  piece_t asked, next;
  logic asked_valid, asked_ready, pieces_full, no_piece, no_data, sends, unused_full;
  logic [32*Lanes-1:0] data;
  memory_fault_t l2_fault;

  tw_pieces #(
      .Lanes(Lanes),
      .L2Bytes(L2Bytes),
      .ToL2(1'b0)
  ) u_pieces (
      .clk_i,
      .rst_ni,
      .valid_i,
      .ready_o,
      .transfer_i,
      .piece_valid_o      (asked_valid),
      .piece_ready_i      (asked_ready),
      .piece_source_o     (asked.source),
      .piece_destination_o(asked.write.destination),
      .piece_bytes_o      (asked.bytes),
      .piece_reads_o      (asked.reads),
      .piece_writes_o     (asked.write.writes),
      .piece_last_o       (asked.write.last),
      .piece_pc_o         (asked.write.pc),
      .fault_o            (l2_fault)
  );

  assign run_valid_o = asked_valid && asked.reads && !pieces_full;
  assign run_address_o = asked.source;
  assign run_bytes_o = asked.bytes;
  assign asked_ready = !pieces_full && (run_ready_i || !asked.reads);

  tw_fifo #(
      .Width($bits(piece_t)),
      .Depth(Buffered)
  ) u_read (
      .clk_i,
      .rst_ni,
      .push_i (asked_valid && asked_ready),
      .data_i (asked),
      .full_o (pieces_full),
      .pop_i  (sends),
      .head_o (next),
      .empty_o(no_piece)
  );

  tw_fifo #(
      .Width(32 * Lanes),
      .Depth(Buffered)
  ) u_data (
      .clk_i,
      .rst_ni,
      .push_i (run_done_i),
      .data_i (run_rdata_i),
      .full_o (unused_full),
      .pop_i  (sends && next.reads),
      .head_o (data),
      .empty_o(no_data)
  );

  // Write external memory.

  write_t oldest;
  logic may_send, writes_full, no_write, retires;

  assign may_send = !no_piece && !(next.reads && no_data) && !writes_full;
  assign sends = may_send && (ext_ready_i || !next.write.writes);
  assign ext_valid_o = may_send && next.write.writes;
  assign ext_address_o = next.write.destination;
  assign ext_bytes_o = next.bytes;
  assign ext_data_o = next.reads ? data >> 8 * next.source[1:0] : {Lanes{next.source}};

  tw_fifo #(
      .Width($bits(write_t)),
      .Depth(ExternalInFlight)
  ) u_under_way (
      .clk_i,
      .rst_ni,
      .push_i (sends),
      .data_i (next.write),
      .full_o (writes_full),
      .pop_i  (retires),
      .head_o (oldest),
      .empty_o(no_write)
  );

  // Answers cannot wait, but skipped padding may stand before their pieces.
  logic no_answer, is_error, unused_answers_full;

  tw_fifo #(
      .Width(1),
      .Depth(ExternalInFlight)
  ) u_answers (
      .clk_i,
      .rst_ni,
      .push_i (ext_done_i),
      .data_i (ext_error_i),
      .full_o (unused_answers_full),
      .pop_i  (retires && oldest.writes),
      .head_o (is_error),
      .empty_o(no_answer)
  );

  assign retires = !no_write && !(oldest.writes && no_answer);
  assign finished_o = retires && oldest.last;
  assign fault_o = retires && oldest.writes && is_error
      ? '{1'b1, MemFaultWrite, oldest.destination, oldest.pc} : l2_fault;
endmodule
