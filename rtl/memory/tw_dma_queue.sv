// Transfers that wait for an engine, in an SRAM. Each leaves only after a pulse on release_i.
module tw_dma_queue
  import tw_memory_pkg::*;
#(
    parameter int Depth = 64
) (
    input logic clk_i,
    input logic rst_ni,

    input logic      push_i,
    input transfer_t transfer_i,
    input logic      release_i,

    output logic      valid_o,
    input  logic      ready_i,
    output transfer_t transfer_o
);
  // One more bit than an address, to tell full from empty.
  logic [$clog2(Depth):0] pushed_q, released_q, read_q;
  logic reads;

  assign reads = !push_i && read_q != pushed_q && read_q != released_q && (!valid_o || ready_i);

  tw_sram #(
      .Words(Depth),
      .Width($bits(transfer_t)),
      .MaskWidth($bits(transfer_t))
  ) u_sram (
      .clk_i,
      .req_i    (push_i || reads),
      .write_i  (push_i),
      .address_i($clog2(Depth)'(push_i ? pushed_q : read_q)),
      .wdata_i  (transfer_i),
      .wmask_i  (1'b1),
      .rdata_o  (transfer_o)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {pushed_q, released_q, read_q, valid_o} <= '0;
    end else begin
      if (push_i) pushed_q <= pushed_q + 1'b1;
      if (release_i) released_q <= released_q + 1'b1;
      if (reads) read_q <= read_q + 1'b1;
      valid_o <= reads || valid_o && !ready_i;
    end
  end
endmodule
