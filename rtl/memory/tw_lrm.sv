// The LRMs of the mesh and its ring, and the buses by which transfers reach them.
//
// Each column has Lanes / Side buses, and halo row r lies on bus r % that. A round sends a word on
// each bus, in a cycle that the PEs have not claimed.
module tw_lrm
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Side = 4,
    parameter int Border = 2,
    parameter int Bytes = 4096,
    localparam int Pes = Side * Side,
    localparam int HaloSide = Side + 2 * Ring,
    localparam int Lanes = lanes_of(Side),
    localparam int PlaneWidth = $clog2(Bytes / 4),
    localparam int NoteWidth = 2
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                  pe_claim_i,
    input  logic                  pe_write_i,
    input  logic                  pe_second_i,
    input  logic [PlaneWidth-1:0] pe_plane_i [Pes],
    input  logic [           3:0] pe_bytes_i [Pes],
    input  logic [          31:0] pe_wdata_i [Pes],
    output logic [          31:0] pe_rdata_o [HaloSide][HaloSide],

    // A single word goes before a round.
    input  logic        word_valid_i,
    output logic        word_ready_o,
    input  logic        word_write_i,
    input  logic [31:0] word_address_i,
    input  logic [ 3:0] word_bytes_i,
    input  logic [31:0] word_wdata_i,
    output logic        word_done_o,
    output logic [31:0] word_rdata_o,

    input  logic                             round_valid_i,
    output logic                             round_ready_o,
    input  logic                             round_write_i,
    input  logic       [    Lanes-1:0]       round_lanes_i,
    input  lrm_place_t [    Lanes-1:0]       round_place_i,
    input  logic       [    Lanes-1:0][ 3:0] round_bytes_i,
    input  logic       [    Lanes-1:0][31:0] round_wdata_i,
    input  logic       [          5:0]       round_period_i,  // see transfer_t
    input  logic       [          5:0]       round_rows_i,
    input  logic       [NoteWidth-1:0]       round_note_i,

    // Four free cycles after the round, for its port to register.
    output logic                       round_done_o,
    output logic [NoteWidth-1:0]       round_note_o,
    output logic [    Lanes-1:0]       round_rlanes_o,
    output logic [    Lanes-1:0][31:0] round_rdata_o
);
  localparam int Ways = Lanes / Side;  // buses in a column
  localparam int WayWidth = $clog2(Ways);
  localparam int Buses = HaloSide * Ways;
  localparam int BusWidth = $clog2(Buses);

  typedef struct packed {
    logic is_word;
    logic [NoteWidth-1:0] note;
    logic [Lanes-1:0] lanes;
    logic [Lanes-1:0][BusWidth+1:0] source;  // {bus, offset}
  } return_t;

  logic claimed_q;
  logic taken_valid_q, taken_ready, sent_valid_q, sent_ready;

  assign sent_ready = !sent_valid_q || !claimed_q;
  assign taken_ready = !taken_valid_q || sent_ready;
  assign word_ready_o = taken_ready;
  assign round_ready_o = taken_ready && !word_valid_i;

  always_ff @(posedge clk_i) begin
    claimed_q <= pe_claim_i;
    if (taken_ready) taken_valid_q <= word_valid_i || round_valid_i;
    if (sent_ready) sent_valid_q <= taken_valid_q;
    if (!rst_ni) {claimed_q, taken_valid_q, sent_valid_q} <= '0;
  end

  // Take a round.

  logic taken_write_q, taken_is_word_q;
  logic [NoteWidth-1:0] taken_note_q;
  logic [Lanes-1:0] taken_lanes_q;
  lrm_place_t [Lanes-1:0] taken_place_q;
  logic [Lanes-1:0][3:0] taken_bytes_q;
  logic [Lanes-1:0][31:0] taken_wdata_q;
  logic [5:0] taken_period_q, taken_rows_q;

  always_ff @(posedge clk_i) begin
    if (taken_ready && word_valid_i) begin
      automatic logic [29:0] word = 30'((word_address_i - LrmBase) >> 2);
      taken_is_word_q <= 1'b1;
      taken_write_q <= word_write_i;
      taken_lanes_q <= 1;
      taken_place_q[0] <= '{
          plane: 18'(word / 30'(Pes)),
          row: 6'(word / 30'(Side) % 30'(Side)) + 6'(Ring),
          column: 6'(word % 30'(Side)) + 6'(Ring),
          offset: '0
      };
      taken_bytes_q[0] <= word_bytes_i;
      taken_wdata_q[0] <= word_wdata_i;
      taken_period_q <= '0;
    end else if (taken_ready && round_valid_i) begin
      taken_is_word_q <= 1'b0;
      taken_write_q <= round_write_i;
      taken_note_q <= round_note_i;
      taken_lanes_q <= round_lanes_i;
      taken_place_q <= round_place_i;
      taken_period_q <= round_period_i;
      taken_rows_q <= round_rows_i;
      if (round_write_i) begin
        taken_bytes_q <= round_bytes_i;
        taken_wdata_q <= round_wdata_i;
      end
    end
  end

  // Put it on the buses.

  logic [BusWidth-1:0] lane_bus[Lanes];
  logic [$bits(lrm_message_t)-1:0] lane_message[Lanes], bus_message[Buses];
  logic [Buses-1:0] bus_hit, bus_hit_q;
  lrm_message_t [Buses-1:0] bus_q;

  always_comb begin
    for (int l = 0; l < Lanes; l++) begin
      lane_bus[l] = BusWidth'({taken_place_q[l].column, WayWidth'(taken_place_q[l].row)});
      lane_message[l] = {
        taken_place_q[l].row,
        22'(PlaneWidth'(taken_place_q[l].plane)),
        taken_bytes_q[l],
        taken_wdata_q[l] & byte_bits(taken_bytes_q[l])
      };
    end
  end

  tw_scatter #(
      .Lanes  (Lanes),
      .Outputs(Buses),
      .Width  ($bits(lrm_message_t))
  ) u_scatter (
      .lanes_i (taken_valid_q ? taken_lanes_q : '0),
      .target_i(lane_bus),
      .data_i  (lane_message),
      .hit_o   (bus_hit),
      .data_o  (bus_message)
  );

  logic sent_write_q;
  return_t sent_q;
  logic [HaloSide-1:0] listens_q;
  logic [HaloSide-1:0][5:0] heard_row_q;

  always_ff @(posedge clk_i) begin
    if (taken_valid_q && sent_ready) begin
      bus_hit_q <= bus_hit;
      for (int bus = 0; bus < Buses; bus++) bus_q[bus] <= bus_message[bus];
      sent_write_q <= taken_write_q;
      sent_q.is_word <= taken_is_word_q;
      sent_q.note <= taken_note_q;
      sent_q.lanes <= taken_lanes_q;
      if (!taken_write_q)
        for (int l = 0; l < Lanes; l++) sent_q.source[l] <= {lane_bus[l], taken_place_q[l].offset};
      for (int row = 0; row < HaloSide; row++) begin
        listens_q[row] <= taken_period_q == '0 || row >= Ring && 6'(row - Ring) < taken_rows_q;
        heard_row_q[row] <= 6'(row);
        for (int period = 1; period <= row - Ring && row < Side + Ring; period++)
        if (taken_period_q == 6'(period)) heard_row_q[row] <= 6'((row - Ring) % period + Ring);
      end
    end
  end

  // Let the cells serve it, and bring what they read back to the lanes.

  logic fires, returns;
  logic [Buses-1:0][31:0] bus_rdata;
  return_t late;

  assign fires = sent_valid_q && !claimed_q;

  tw_lrm_cells #(
      .Side  (Side),
      .Border(Border),
      .Planes(Bytes / 4)
  ) u_cells (
      .clk_i,
      .pe_i         (claimed_q),
      .pe_write_i,
      .pe_second_i,
      .pe_plane_i,
      .pe_bytes_i,
      .pe_wdata_i,
      .pe_rdata_o,
      .bus_i        (fires),
      .bus_write_i  (sent_write_q),
      .bus_hit_i    (bus_hit_q),
      .bus_message_i(bus_q),
      .listens_i    (listens_q),
      .heard_row_i  (heard_row_q),
      .bus_rdata_o  (bus_rdata)
  );

  tw_delay #(
      .Width ($bits(return_t)),
      .Cycles(2)
  ) u_return (
      .clk_i,
      .rst_ni,
      .valid_i(fires),
      .data_i (sent_q),
      .valid_o(returns),
      .data_o (late)
  );

  assign round_done_o   = returns && !late.is_word;
  assign round_note_o   = late.note;
  assign round_rlanes_o = late.lanes;

  always_comb begin
    round_rdata_o = '0;
    if (returns)
      for (int l = 0; l < Lanes; l++)
      round_rdata_o[l] = bus_rdata[late.source[l][2+:BusWidth]] >> 8 * late.source[l][1:0];
  end

  always_ff @(posedge clk_i) begin
    word_done_o  <= rst_ni && returns && late.is_word;
    word_rdata_o <= round_rdata_o[0];
  end
endmodule
