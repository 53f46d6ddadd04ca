// Cuts a transfer between L2 and external memory into pieces, one a cycle. A piece is as much of
// the innermost dimension as the lanes hold, if that is contiguous at both ends and no bound steps
// along it; half as much unless it is aligned in L2; and otherwise one element.
module tw_pieces
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Lanes = 16,
    parameter int L2Bytes = 1 << 17,
    parameter bit ToL2 = 1'b1,
    localparam int RunWidth = $clog2(4 * Lanes) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic      valid_i,
    output logic      ready_o,
    /* verilator lint_off UNUSEDSIGNAL */  // some fields concern the LRM
    input  transfer_t transfer_i,
    /* verilator lint_on UNUSEDSIGNAL */

    output logic                piece_valid_o,
    input  logic                piece_ready_i,
    output logic [        31:0] piece_source_o,       // or the fill, as a word, for padding
    output logic [        31:0] piece_destination_o,
    output logic [RunWidth-1:0] piece_bytes_o,
    output logic                piece_reads_o,
    output logic                piece_writes_o,
    output logic                piece_last_o,
    output logic [        31:0] piece_pc_o,

    output memory_fault_t fault_o
);
  logic [Dims-1:0][3:0] shift;

  always_comb begin
    automatic affine_t in_l2 = ToL2 ? transfer_i.destination : transfer_i.source;
    automatic logic [1:0] low_bits = in_l2.origin[1:0];
    automatic logic [31:0] bytes = 1 << transfer_i.size;
    for (int d = 1; d < Dims; d++) low_bits |= in_l2.step[d][1:0];
    shift = '0;
    if (transfer_i.source.step[0] == bytes && transfer_i.destination.step[0] == bytes &&
        transfer_i.bound[0].step[0] == '0 && transfer_i.bound[1].step[0] == '0)
      shift[0] = 4'(RunWidth - 1) - 4'(transfer_i.size) - 4'(low_bits != '0);
  end

  logic turn_valid, turn_ready;
  coordinate_t [1+Bounds:0] first;
  /* verilator lint_off UNUSEDSIGNAL */  // only the innermost count can exceed 1
  logic [Dims-1:0][9:0] count;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [Dims-1:0] ends;

  tw_nest #(
      .Coordinates(2 + Bounds)
  ) u_nest (
      .clk_i,
      .rst_ni,
      .valid_i,
      .ready_o,
      .count_i     (transfer_i.count),
      .shift_i     (shift),
      .affine_i    ({transfer_i.bound, transfer_i.destination, transfer_i.source}),
      .turn_valid_o(turn_valid),
      .turn_ready_i(turn_ready),
      .turn_first_o(first),
      .turn_count_o(count),
      .turn_ends_o (ends)
  );

  logic [Bounds-1:0][30:0] extent_q;
  logic [31:0] fill_q, pc_q;
  logic [1:0] size_q;
  logic skips_padding_q;

  always_ff @(posedge clk_i) begin
    if (valid_i && ready_o) begin
      extent_q <= transfer_i.extent;
      pc_q <= transfer_i.pc;
      size_q <= transfer_i.size;
      skips_padding_q <= transfer_i.skips_padding;
      fill_q <= transfer_i.size == 0 ? {4{transfer_i.fill[7:0]}}
              : transfer_i.size == 1 ? {2{transfer_i.fill[15:0]}} : transfer_i.fill;
    end
  end

  assign turn_ready = !piece_valid_o || piece_ready_i;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) piece_valid_o <= 1'b0;
    else if (turn_ready) piece_valid_o <= turn_valid;
  end

  always_ff @(posedge clk_i) begin
    fault_o.valid <= 1'b0;
    if (turn_valid && turn_ready) begin
      automatic logic [RunWidth-1:0] bytes = RunWidth'(count[0]) << size_q;
      automatic logic [31:0] in_l2 = address_of(first[ToL2]);
      automatic logic is_padding = 1'b0;
      automatic logic is_outside = in_l2 - L2Base > L2Bytes - 32'(bytes);
      automatic logic is_skipped = 1'b0, is_bad = 1'b0;
      for (int b = 0; b < Bounds; b++) is_padding |= first[2+b] >= coordinate_t'(extent_q[b]);
      is_skipped = is_padding && skips_padding_q;
      is_bad = is_outside && (ToL2 ? !is_skipped : !is_padding);
      piece_source_o <= is_padding ? fill_q : address_of(first[0]);
      piece_destination_o <= address_of(first[1]);
      piece_bytes_o <= bytes;
      piece_reads_o <= !is_padding && !is_bad;
      piece_writes_o <= !is_skipped && !is_bad;
      piece_last_o <= ends == '1;
      piece_pc_o <= pc_q;
      fault_o <= '{is_bad, ToL2 ? MemFaultWrite : MemFaultRead, in_l2, pc_q};
    end
  end
endmodule
