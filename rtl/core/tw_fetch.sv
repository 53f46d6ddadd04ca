// The first two stages of the scalar pipeline, and the direct-mapped fetch cache.
//
// A miss goes down the pipeline like an instruction, and asks for the refill only when it executes.
// Nothing is therefore fetched from external memory for a path that is not taken.
module tw_fetch #(
    parameter int CacheBytes = 32768,
    parameter int LineBytes  = 64,
    parameter int BurstLines = 8
) (
    input logic clk_i,
    input logic rst_ni,

    input logic        invalidate_i,
    input logic        redirect_i,
    input logic [31:0] target_i,
    input logic        advance_i,

    output logic [31:0] pc_o,
    output logic [31:0] word_o,
    output logic        hit_o,

    input  logic        refill_i,  // until refilled_o, which a redirect must follow
    input  logic [31:0] refill_pc_i,
    output logic        refilled_o,

    output logic                   ext_valid_o,
    input  logic                   ext_ready_i,
    output logic [           31:0] ext_address_o,
    input  logic                   ext_done_i,
    input  logic [8*LineBytes-1:0] ext_data_i
);
  localparam int Lines = CacheBytes / LineBytes;
  localparam int OffsetWidth = $clog2(LineBytes);
  localparam int IndexWidth = $clog2(Lines);
  localparam int TagWidth = 32 - OffsetWidth - IndexWidth;
  localparam int CountWidth = $clog2(BurstLines + 1);

  typedef struct packed {
    logic [TagWidth-1:0]   tag;
    logic [IndexWidth-1:0] index;
  } line_t;

  typedef struct packed {
    logic [TagWidth-1:0]          tag;
    logic [LineBytes/4-1:0][31:0] words;
  } entry_t;

  logic [31:0] pc_q, pc_d;
  logic [Lines-1:0] present_q;
  logic [CountWidth-1:0] asked_q, filled_q;
  line_t line, next_line, asked_line, filled_line;
  entry_t entry;

  assign pc_d = redirect_i ? target_i : advance_i ? pc_q + 32'd4 : pc_q;
  assign line = pc_q[31:OffsetWidth];
  assign next_line = pc_d[31:OffsetWidth];
  assign asked_line = refill_pc_i[31:OffsetWidth] + $bits(line_t)'(asked_q);
  assign filled_line = refill_pc_i[31:OffsetWidth] + $bits(line_t)'(filled_q);

  // The SRAM holds its output, so it is read only on the way into a line.
  tw_sram #(
      .Words(Lines),
      .Width($bits(entry_t)),
      .MaskWidth($bits(entry_t))
  ) u_lines (
      .clk_i,
      .req_i    (ext_done_i || redirect_i || (advance_i && &pc_q[OffsetWidth-1:2])),
      .write_i  (ext_done_i),
      .address_i(ext_done_i ? filled_line.index : next_line.index),
      .wdata_i  ({filled_line.tag, ext_data_i}),
      .wmask_i  (1'b1),
      .rdata_o  (entry)
  );

  always_ff @(posedge clk_i) begin
    pc_q <= pc_d;
    if (ext_valid_o && ext_ready_i) asked_q <= asked_q + 1'b1;
    if (ext_done_i) begin
      filled_q <= filled_q + 1'b1;
      present_q[filled_line.index] <= 1'b1;
    end
    if (refilled_o || !rst_ni) {asked_q, filled_q} <= '0;
    if (invalidate_i) present_q <= '0;
  end

  assign pc_o = pc_q;
  assign word_o = entry.words[pc_q[OffsetWidth-1:2]];
  assign hit_o = present_q[line.index] && entry.tag == line.tag;
  assign refilled_o = filled_q == CountWidth'(BurstLines);
  assign ext_valid_o = refill_i && asked_q != CountWidth'(BurstLines);
  assign ext_address_o = {asked_line, OffsetWidth'(0)};

  logic unused;
  assign unused = ^{next_line.tag, refill_pc_i[OffsetWidth-1:0]};
endmodule
