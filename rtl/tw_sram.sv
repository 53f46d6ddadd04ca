// The one single-port SRAM of which every memory is made. Synthesis leaves it as a macro.
//
// A read gives its word in the next cycle, and rdata_o holds it until the next read.
module tw_sram #(
    parameter int Words = 64,
    parameter int Width = 32,
    parameter int MaskWidth = 8,  // bits that one bit of wmask_i covers
    localparam int AddressWidth = Words > 1 ? $clog2(Words) : 1
) (
    input  logic                       clk_i,
    input  logic                       req_i,
    input  logic                       write_i,
    input  logic [   AddressWidth-1:0] address_i,
    input  logic [          Width-1:0] wdata_i,
    input  logic [Width/MaskWidth-1:0] wmask_i,
    output logic [          Width-1:0] rdata_o
);
  logic [Width-1:0] words_q[Words];

  always_ff @(posedge clk_i) begin
    if (req_i && write_i) begin
      automatic logic [Width-1:0] bits = '0;
      for (int i = 0; i < Width / MaskWidth; i++)
        bits[i*MaskWidth+:MaskWidth] = {MaskWidth{wmask_i[i]}};
      words_q[address_i] <= wdata_i & bits | words_q[address_i] & ~bits;
    end else if (req_i) begin
      rdata_o <= words_q[address_i];
    end
  end
endmodule
