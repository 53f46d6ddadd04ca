// Runs the transfers from external memory to L2. Requests go on from one transfer to the next,
// without waiting for the answers.
module tw_dma_in
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Lanes = 16,
    parameter int L2Bytes = 1 << 17,
    localparam int RunWidth = $clog2(4 * Lanes) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic          valid_i,
    output logic          ready_o,
    input  transfer_t     transfer_i,
    output logic          finished_o,
    output memory_fault_t fault_o,

    output logic                ext_valid_o,
    input  logic                ext_ready_i,
    output logic [        31:0] ext_address_o,
    output logic [RunWidth-1:0] ext_bytes_o,
    input  logic                ext_done_i,
    output logic                ext_taken_o,
    input  logic                ext_error_i,
    input  logic [32*Lanes-1:0] ext_data_i,

    output logic                run_valid_o,
    input  logic                run_ready_i,
    output logic [        31:0] run_address_o,
    output logic [RunWidth-1:0] run_bytes_o,
    output logic [32*Lanes-1:0] run_wdata_o
);
  typedef struct packed {
    logic [31:0] source;
    logic [31:0] destination;
    logic [RunWidth-1:0] bytes;
    logic reads;
    logic writes;
    logic last;
    logic [31:0] pc;
  } piece_t;

  piece_t asked, oldest;
  logic asked_valid, asked_ready, is_full, is_empty, arrives, retires;
  memory_fault_t l2_fault;

  tw_pieces #(
      .Lanes(Lanes),
      .L2Bytes(L2Bytes),
      .ToL2(1'b1)
  ) u_pieces (
      .clk_i,
      .rst_ni,
      .valid_i,
      .ready_o,
      .transfer_i,
      .piece_valid_o      (asked_valid),
      .piece_ready_i      (asked_ready),
      .piece_source_o     (asked.source),
      .piece_destination_o(asked.destination),
      .piece_bytes_o      (asked.bytes),
      .piece_reads_o      (asked.reads),
      .piece_writes_o     (asked.writes),
      .piece_last_o       (asked.last),
      .piece_pc_o         (asked.pc),
      .fault_o            (l2_fault)
  );

  assign ext_valid_o = asked_valid && asked.reads && !is_full;
  assign ext_address_o = asked.source;
  assign ext_bytes_o = asked.bytes;
  assign asked_ready = !is_full && (ext_ready_i || !asked.reads);

  tw_fifo #(
      .Width($bits(piece_t)),
      .Depth(ExternalInFlight)
  ) u_under_way (
      .clk_i,
      .rst_ni,
      .push_i (asked_valid && asked_ready),
      .data_i (asked),
      .full_o (is_full),
      .pop_i  (arrives),
      .head_o (oldest),
      .empty_o(is_empty)
  );

  // A piece that has arrived waits here for its cycle of L2.
  logic held_q, held_writes_q, held_last_q;

  assign retires = held_q && (run_ready_i || !held_writes_q);
  assign arrives = !is_empty && (ext_done_i || !oldest.reads) && (!held_q || retires);
  assign ext_taken_o = arrives && oldest.reads;
  assign run_valid_o = held_q && held_writes_q;
  assign finished_o = retires && held_last_q;

  always_ff @(posedge clk_i) begin
    held_q <= rst_ni && (arrives || held_q && !retires);
    if (arrives) begin
      held_writes_q <= oldest.writes;
      held_last_q <= oldest.last;
      run_address_o <= oldest.destination;
      run_bytes_o <= oldest.bytes;
      run_wdata_o <= (oldest.reads ? ext_data_i : {Lanes{oldest.source}})
          << 8 * oldest.destination[1:0];
    end
  end

  assign fault_o = ext_taken_o && ext_error_i ? '{1'b1, MemFaultRead, oldest.source, oldest.pc}
                                              : l2_fault;
endmodule
