// Gives each PE's MACs the LRM word of the cell under a tap: first along the columns, then along
// the rows. Every cell keeps its word for the taps that follow.
module tw_taps
  import tw_pkg::*;
#(
    parameter  int Side = 4,
    localparam int HaloSide = Side + 2 * Ring
) (
    input  logic        clk_i,
    input  logic        selects_i,
    input  logic        fresh_i,   // the words are on lrm_rdata_i
    input  logic        keeps_i,   // and more taps follow
    input  logic [ 2:0] row_i,
    input  logic [ 2:0] column_i,
    input  logic [31:0] lrm_rdata_i[HaloSide][HaloSide],
    output logic [31:0] words_o[Side*Side]
);
  logic [31:0] kept_q[HaloSide][HaloSide];
  logic [31:0] band[Side][HaloSide];

  always_ff @(posedge clk_i) if (keeps_i) kept_q <= lrm_rdata_i;

  always_comb begin
    for (int y = 0; y < Side; y++) for (int x = 0; x < HaloSide; x++) band[y][x] = '0;
    for (int pe = 0; pe < Side * Side; pe++) words_o[pe] = '0;
    for (int row = 0; row <= 2 * Ring; row++)
      if (selects_i && row_i == 3'(row))
        for (int y = 0; y < Side; y++)
          for (int x = 0; x < HaloSide; x++)
            band[y][x] = fresh_i ? lrm_rdata_i[y+row][x] : kept_q[y+row][x];
    for (int column = 0; column <= 2 * Ring; column++)
      if (selects_i && column_i == 3'(column))
        for (int y = 0; y < Side; y++)
          for (int x = 0; x < Side; x++) words_o[y*Side+x] = band[y][x+column];
  end
endmodule
