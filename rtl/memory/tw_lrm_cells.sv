// The LRM of every PE and ring cell: an SRAM whose words each hold two planes. A cell serves its PE
// in a cycle that is claimed, and otherwise a message on a bus of its column.
module tw_lrm_cells
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Side = 4,
    parameter int Border = 2,
    parameter int Planes = 1024,
    localparam int Pes = Side * Side,
    localparam int HaloSide = Side + 2 * Ring,
    localparam int Ways = lanes_of(Side) / Side,
    localparam int Buses = HaloSide * Ways,
    localparam int PlaneWidth = $clog2(Planes)
) (
    input logic clk_i,

    input  logic                  pe_i,
    input  logic                  pe_write_i,
    input  logic                  pe_second_i,
    input  logic [PlaneWidth-1:0] pe_plane_i [Pes],
    input  logic [           3:0] pe_bytes_i [Pes],
    input  logic [          31:0] pe_wdata_i [Pes],
    output logic [          31:0] pe_rdata_o [HaloSide][HaloSide],

    input  logic                              bus_i,
    input  logic                              bus_write_i,
    input  logic         [   Buses-1:0]       bus_hit_i,
    input  lrm_message_t [   Buses-1:0]       bus_message_i,
    // Whether each halo row listens, and to which row's messages.
    input  logic         [HaloSide-1:0]       listens_i,
    input  logic         [HaloSide-1:0][ 5:0] heard_row_i,
    output logic         [   Buses-1:0][31:0] bus_rdata_o     // two cycles later
);
  localparam int WayWidth = $clog2(Ways);
  localparam int Missing = Ring - Border;
  localparam int Width = Side + 2 * Border;
  localparam int Cells = Width * Width;

  logic writes;
  logic requests[Cells];
  logic [PlaneWidth-1:0] planes[Cells];
  logic [7:0] masks[Cells];
  logic [31:0] wdata[Cells];
  logic [1:0][31:0] pairs[Cells];

  function automatic logic is_in_mesh(int row_or_column);
    return row_or_column >= Border && row_or_column < Border + Side;
  endfunction

  assign writes = pe_i ? pe_write_i : bus_write_i;

  function automatic logic [7:0] mask_of(logic is_odd, logic [3:0] bytes);
    return is_odd ? {bytes, 4'b0} : {4'b0, bytes};
  endfunction

  always_comb begin
    automatic logic [$clog2(Cells)-1:0] c = '0;
    automatic logic [$clog2(Buses)-1:0] bus = '0;
    automatic logic [WayWidth-1:0] way = '0;
    for (int i = 0; i < Cells; i++) begin
      requests[i] = pe_i && !pe_write_i;
      planes[i] = pe_plane_i[0];
      masks[i] = '0;
      wdata[i] = '0;
    end
    if (pe_i)
      for (int pe = 0; pe < Pes; pe++) begin
        c = $bits(c)'((pe / Side + Border) * Width + pe % Side + Border);
        requests[c] = 1'b1;
        planes[c] = pe_plane_i[pe];
        masks[c] = mask_of(pe_plane_i[pe][0], pe_bytes_i[pe]);
        wdata[c] = pe_wdata_i[pe];
      end
    else if (bus_i)
      for (int y = 0; y < Width; y++)
      for (int x = 0; x < Width; x++) begin
        // No broadcast reaches the ring, which therefore has no choice of bus.
        way = WayWidth'(is_in_mesh(y) && is_in_mesh(x) ? heard_row_i[y+Missing] : 6'(y + Missing));
        c = $bits(c)'(y * Width + x);
        bus = {$clog2(HaloSide)'(x + Missing), way};
        requests[c] = listens_i[y+Missing] && bus_hit_i[bus] &&
            bus_message_i[bus].row == heard_row_i[y+Missing];
        planes[c] = PlaneWidth'(bus_message_i[bus].plane);
        masks[c] = mask_of(bus_message_i[bus].plane[0], bus_message_i[bus].bytes);
        wdata[c] = bus_message_i[bus].wdata;
      end
  end

  // Two loops, because Verilator 5.006 limits the turns of each.
  for (genvar y = 0; y < Width; y++) begin : g_row
    for (genvar x = 0; x < Width; x++) begin : g_cell
      localparam int Cell = y * Width + x;
      tw_sram #(
          .Words(Planes / 2),
          .Width(64)
      ) u_sram (
          .clk_i,
          .req_i    (requests[Cell]),
          .write_i  (writes),
          .address_i(planes[Cell][PlaneWidth-1:1]),
          .wdata_i  ({2{wdata[Cell]}}),
          .wmask_i  (masks[Cell]),
          .rdata_o  (pairs[Cell])
      );
    end
  end

  logic pe_has_read_q, bus_has_read_q, gives_second_q;
  logic [Cells-1:0] is_odd_q, was_asked_q;
  logic [Cells-1:0][31:0] second_q;

  always_ff @(posedge clk_i) begin
    pe_has_read_q  <= pe_i && !writes;
    bus_has_read_q <= bus_i && !writes;
    gives_second_q <= pe_second_i;
    if ((pe_i || bus_i) && !writes)
      for (int c = 0; c < Cells; c++) begin
        is_odd_q[c] <= planes[c][0];
        was_asked_q[c] <= requests[c];
      end
    if (pe_has_read_q) for (int c = 0; c < Cells; c++) second_q[c] <= pairs[c][1];
    if (bus_has_read_q)
      for (int y = 0; y < Width; y++)
      for (int x = 0; x < Width; x++)
      if (was_asked_q[y*Width+x])
        bus_rdata_o[(x+Missing)*Ways+(y+Missing)%Ways] <= pairs[y*Width+x][is_odd_q[y*Width+x]];
  end

  always_comb begin
    if (Missing > 0)
      for (int y = 0; y < HaloSide; y++) for (int x = 0; x < HaloSide; x++) pe_rdata_o[y][x] = '0;
    for (int y = 0; y < Width; y++)
    for (int x = 0; x < Width; x++)
    pe_rdata_o[y+Missing][x+Missing] =
        gives_second_q ? second_q[y*Width+x] : pairs[y*Width+x][is_odd_q[y*Width+x]];
  end
endmodule
