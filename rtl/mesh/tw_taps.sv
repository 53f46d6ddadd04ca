// Gives each PE's MACs the LRM word of the cell under a tap: first along the columns, then along
// the rows. Every cell keeps its word for the taps that follow.
module tw_taps
  import tw_pkg::*;
#(
    parameter  int Side = 4,
    localparam int HaloSide = Side + 2 * Ring
) (
    input  logic                       clk_i,
    input  logic                       selects_i,
    input  logic                       fresh_i,   // the words are on lrm_rdata_i
    input  logic                       keeps_i,   // and more taps follow
    input  logic [          2:0]       row_i,
    input  logic [          2:0]       column_i,
    input  logic [         31:0]       lrm_rdata_i[HaloSide][HaloSide],
    output logic [Side*Side-1:0][31:0] words_o
);
  logic [HaloSide-1:0][HaloSide-1:0][31:0] kept_q;

  always_ff @(posedge clk_i)
    if (keeps_i)
      for (int y = 0; y < HaloSide; y++)
        for (int x = 0; x < HaloSide; x++) kept_q[y][x] <= lrm_rdata_i[y][x];

  always_comb begin
    logic [HaloSide-1:0][31:0] band;

    band = '0;
    words_o = 0;
    if (selects_i) begin
      for (int y = 0; y < Side; y++) begin
        band = '0;
        for (int row = 0; row <= 2 * Ring; row++)
          if (row_i == 3'(row))
            for (int x = 0; x < HaloSide; x++)
              band[x] = fresh_i ? lrm_rdata_i[y+row][x] : kept_q[y+row][x];
        for (int column = 0; column <= 2 * Ring; column++)
          if (column_i == 3'(column))
            for (int x = 0; x < Side; x++) words_o[y*Side+x] = band[x+column];
      end
    end
  end
endmodule
