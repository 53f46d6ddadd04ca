// Reads or writes the LRM with beats of aligned elements. Its stages divide an address into a
// column and a line of the mesh or the halo, divide the line into a row and a plane, and plan the
// rounds on the buses.
module tw_lrm_port
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Side = 4,
    parameter int Border = 2,
    parameter int Bytes = 4096,
    localparam int Lanes = lanes_of(Side)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                   valid_i,
    output logic                   ready_o,
    input  logic                   write_i,
    input  logic [      1:0]       size_i,
    input  logic                   in_halo_i,
    input  logic [      5:0]       period_i,   // see transfer_t
    input  logic [      5:0]       rows_i,
    input  logic [Lanes-1:0]       active_i,
    input  logic [Lanes-1:0]       enabled_i,  // see tw_rounds
    input  logic [Lanes-1:0][31:0] address_i,
    input  logic [Lanes-1:0][31:0] wdata_i,
    input  logic [     31:0]       pc_i,
    input  logic                   tag_i,

    output logic                            done_o,
    output logic                            tag_o,
    output logic          [Lanes-1:0][31:0] rdata_o,
    output memory_fault_t                   fault_o,

    output logic                         round_valid_o,
    input  logic                         round_ready_i,
    output logic                         round_write_o,
    output logic       [Lanes-1:0]       round_lanes_o,
    output lrm_place_t [Lanes-1:0]       round_place_o,
    output logic       [Lanes-1:0][ 3:0] round_bytes_o,
    output logic       [Lanes-1:0][31:0] round_wdata_o,
    output logic       [      5:0]       round_period_o,
    output logic       [      5:0]       round_rows_o,
    output logic       [      1:0]       round_note_o,
    input  logic                         round_done_i,
    input  logic       [      1:0]       round_note_i,
    input  logic       [Lanes-1:0]       round_rlanes_i,
    input  logic       [Lanes-1:0][31:0] round_rdata_i
);
  localparam int HaloSide = Side + 2 * Ring;
  localparam int Planes = Bytes / 4;
  localparam int PlaneWidth = $clog2(Planes);
  localparam int WordWidth = $clog2(Planes * HaloSide * HaloSide);
  localparam int LineWidth = $clog2(Planes * HaloSide);
  localparam int WayWidth = $clog2(Lanes / Side);
  localparam int Missing = Ring - Border;

  typedef struct packed {
    logic write;
    logic [1:0] size;
    logic [5:0] period;
    logic [5:0] rows;
    logic tag;
    logic [Lanes-1:0] active;
    logic [Lanes-1:0] enabled;
  } beat_t;

  logic lined_valid_q, placed_valid_q, placed_ready, plan_ready;
  assign placed_ready = !placed_valid_q || plan_ready;
  assign ready_o = !lined_valid_q || placed_ready;

  always_ff @(posedge clk_i) begin
    if (ready_o) lined_valid_q <= valid_i;
    if (placed_ready) placed_valid_q <= lined_valid_q;
    if (!rst_ni) {lined_valid_q, placed_valid_q} <= '0;
  end

  // Find the line.

  beat_t lined_q;
  logic lined_in_halo_q;
  logic [31:0] lined_pc_q;
  logic [Lanes-1:0][31:0] address_q, lined_wdata_q;
  logic [Lanes-1:0][LineWidth-1:0] line_q;

  always_ff @(posedge clk_i) begin
    if (valid_i && ready_o) begin
      lined_q <= '{write_i, size_i, period_i, rows_i, tag_i, active_i, enabled_i};
      lined_in_halo_q <= in_halo_i;
      lined_pc_q <= pc_i;
      address_q <= address_i;
      if (write_i) lined_wdata_q <= wdata_i;
      if (in_halo_i)
        for (int l = 0; l < Lanes; l++)
        line_q[l] <= LineWidth'(quotient(address_i[l] >> 4, HaloSide / 4, WordWidth - 2));
    end
  end

  // Place.

  lrm_place_t [Lanes-1:0] place, place_q;
  logic [Lanes-1:0] bad;
  beat_t placed_q;
  logic [Lanes-1:0][31:0] placed_wdata_q;

  function automatic logic exists(logic [5:0] row_or_column);
    return Missing == 0 || row_or_column - 6'(Missing) < 6'(HaloSide - 2 * Missing);
  endfunction

  always_comb begin
    automatic logic [31:0] address = '0;
    automatic lrm_place_t at = '0;
    place = '0;
    bad   = '0;
    if (lined_valid_q) begin
      for (int l = 0; l < Lanes; l++) begin
        address   = address_q[l];
        at.offset = address[1:0];
        if (lined_in_halo_q) begin
          at.plane = 18'(quotient(32'(line_q[l]) >> 2, HaloSide / 4, LineWidth - 2));
          at.row = 6'(line_q[l]) - 6'(at.plane) * 6'(HaloSide);
          at.column = 6'(address >> 2) - 6'(line_q[l]) * 6'(HaloSide);
          bad[l] = address - HaloBase >= Bytes * HaloSide * HaloSide || !exists(at.row) ||
              !exists(at.column);
        end else begin
          at.plane = 18'(PlaneWidth'(address / (4 * Side * Side)));
          at.row = 6'(address / (4 * Side) % Side) + 6'(Ring);
          at.column = 6'(address / 4 % Side) + 6'(Ring);
          bad[l] = address - LrmBase >= Bytes * Side * Side;
        end
        place[l] = at;
      end
      bad &= lined_q.enabled;
    end
  end

  tw_lane_fault #(
      .Lanes(Lanes)
  ) u_fault (
      .clk_i,
      .bad_i    (bad),
      .address_i(address_q),
      .write_i  (lined_q.write),
      .pc_i     (lined_pc_q),
      .fault_o
  );

  always_ff @(posedge clk_i) begin
    if (lined_valid_q && placed_ready) begin
      placed_q <= lined_q;
      placed_q.enabled <= lined_q.enabled & ~bad;
      place_q <= place;
      if (lined_q.write) placed_wdata_q <= lined_wdata_q;
    end
  end

  // Plan. A bus is a bank, whose words are its cells' planes.

  logic [6+6+PlaneWidth+2-1:0] short_place[Lanes];
  logic round_last, round_tag_q;

  always_comb
    for (int l = 0; l < Lanes; l++)
      short_place[l] = {
        place_q[l].column,
        place_q[l].row[WayWidth-1:0],
        place_q[l].row[5:WayWidth],
        PlaneWidth'(place_q[l].plane),
        place_q[l].offset
      };

  tw_rounds #(
      .Lanes(Lanes),
      .BankWidth(6 + WayWidth),
      .WordWidth(6 - WayWidth + PlaneWidth),
      .OffsetWidth(2)
  ) u_rounds (
      .clk_i,
      .rst_ni,
      .valid_i     (placed_valid_q),
      .ready_o     (plan_ready),
      .write_i     (placed_q.write),
      .active_i    (placed_q.active),
      .enabled_i   (placed_q.enabled),
      .place_i     (short_place),
      .round_valid_o,
      .round_ready_i,
      .round_lanes_o,
      .round_last_o(round_last)
  );

  assign round_note_o = {round_last, round_tag_q};

  always_ff @(posedge clk_i) begin
    if (placed_valid_q && plan_ready) begin
      round_write_o <= placed_q.write;
      round_period_o <= placed_q.period;
      round_rows_o <= placed_q.rows;
      round_tag_q <= placed_q.tag;
      round_place_o <= place_q;
      if (placed_q.write)
        for (int l = 0; l < Lanes; l++) begin
          round_bytes_o[l] <= element_bytes(placed_q.size, place_q[l].offset);
          round_wdata_o[l] <= placed_wdata_q[l] << 8 * place_q[l].offset;
        end
    end
  end

  // Collect.

  always_ff @(posedge clk_i) begin
    done_o <= rst_ni && round_done_i && round_note_i[1];
    if (round_done_i) begin
      tag_o <= round_note_i[0];
      for (int l = 0; l < Lanes; l++) if (round_rlanes_i[l]) rdata_o[l] <= round_rdata_i[l];
    end
  end
endmodule
