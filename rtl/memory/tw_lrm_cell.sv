// The LRM of one PE or ring cell: an SRAM whose words each hold two planes.
module tw_lrm_cell #(
    parameter int Planes = 1024,
    localparam int PlaneWidth = $clog2(Planes)
) (
    input logic clk_i,

    input logic                  pe_i,        // the PEs have this cycle
    input logic                  pe_write_i,
    input logic [PlaneWidth-1:0] pe_plane_i,
    input logic [           3:0] pe_bytes_i,
    input logic [          31:0] pe_wdata_i,
    input logic                  pe_read_q_i,  // they read in the cycle before
    input logic                  second_q_i,   // or asked for the plane after that read's

    input logic                  bus_i,
    input logic                  bus_write_i,
    input logic [PlaneWidth-1:0] bus_plane_i,
    input logic [           3:0] bus_bytes_i,
    input logic [          31:0] bus_wdata_i,

    output logic [31:0] pe_rdata_o,
    output logic [31:0] bus_rdata_o
);
  logic [PlaneWidth-1:0] plane;
  logic [3:0] bytes;
  logic [1:0][31:0] pair;
  logic [31:0] second_q;
  logic is_odd_q;

  assign plane = pe_i ? pe_plane_i : bus_plane_i;
  assign bytes = pe_i ? pe_bytes_i : bus_bytes_i;

  tw_sram #(
      .Words(Planes / 2),
      .Width(64)
  ) u_sram (
      .clk_i,
      .req_i    (pe_i || bus_i),
      .write_i  (pe_i ? pe_write_i : bus_write_i),
      .address_i(plane[PlaneWidth-1:1]),
      .wdata_i  ({2{pe_i ? pe_wdata_i : bus_wdata_i}}),
      .wmask_i  (plane[0] ? {bytes, 4'b0} : {4'b0, bytes}),
      .rdata_o  (pair)
  );

  always_ff @(posedge clk_i) begin
    is_odd_q <= plane[0];
    if (pe_read_q_i) second_q <= pair[1];
  end

  assign bus_rdata_o = pair[is_odd_q];
  assign pe_rdata_o  = second_q_i ? second_q : bus_rdata_o;
endmodule
