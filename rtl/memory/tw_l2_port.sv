// Reads or writes L2 with beats of elements at any addresses. Its stages cut a beat that has a
// misaligned element into four of bytes, find each lane's bank, and plan the rounds.
module tw_l2_port
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Lanes = 16,
    parameter int Bytes = 1 << 17,
    parameter int ExtraLatency = 0,
    parameter int TagWidth = 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                      valid_i,
    output logic                      ready_o,
    input  logic                      write_i,
    input  logic [         1:0]       size_i,
    input  logic [   Lanes-1:0]       active_i,
    input  logic [   Lanes-1:0]       enabled_i,  // see tw_rounds
    input  logic [   Lanes-1:0][31:0] address_i,
    input  logic [   Lanes-1:0][31:0] wdata_i,
    input  logic [        31:0]       pc_i,
    input  logic [TagWidth-1:0]       tag_i,

    output logic                               done_o,
    output logic          [TagWidth-1:0]       tag_o,
    output logic          [   Lanes-1:0][31:0] rdata_o,
    output memory_fault_t                      fault_o,

    output logic                        round_valid_o,
    input  logic                        round_ready_i,
    output logic                        round_write_o,
    output logic      [Lanes-1:0]       round_lanes_o,
    output l2_place_t [Lanes-1:0]       round_place_o,
    output logic      [Lanes-1:0][ 3:0] round_bytes_o,
    output logic      [Lanes-1:0][31:0] round_wdata_o,
    input  logic      [Lanes-1:0]       round_rlanes_i,
    input  logic      [Lanes-1:0][31:0] round_rdata_i
);
  localparam int Banks = banks_of(Lanes);
  localparam int BankWidth = $clog2(Banks);
  localparam int RowWidth = $clog2(l2_bank_depth(Bytes, Banks));
  localparam int Quarter = Lanes / 4;

  typedef struct packed {
    logic [TagWidth-1:0] tag;
    logic is_cut;
    logic [1:0] quarter;
  } note_t;

  typedef struct packed {
    logic write;
    logic [1:0] size;
    logic [Lanes-1:0] active;
    logic [Lanes-1:0] enabled;
    note_t note;
  } beat_t;

  logic cut_valid_q, cut_ready, placed_valid_q, placed_ready, plan_ready;
  assign placed_ready = !placed_valid_q || plan_ready;
  assign cut_ready = !cut_valid_q || placed_ready;

  // Cut.

  logic is_misaligned;
  logic [1:0] quarter_q;
  beat_t cut_q;
  logic [Lanes-1:0][31:0] cut_address_q, cut_wdata_q;
  logic [31:0] cut_pc_q;

  always_comb begin
    automatic logic [1:0] low_bits = '0;
    if (valid_i) for (int l = 0; l < Lanes; l++) low_bits |= address_i[l][1:0] & {2{active_i[l]}};
    is_misaligned = (low_bits & ~(2'b11 << size_i)) != '0;
  end

  assign ready_o = cut_ready && (!is_misaligned || quarter_q == 3);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      cut_valid_q <= 1'b0;
      placed_valid_q <= 1'b0;
      quarter_q <= '0;
    end else begin
      if (cut_ready) cut_valid_q <= valid_i;
      if (placed_ready) placed_valid_q <= cut_valid_q;
      if (cut_ready && is_misaligned) quarter_q <= quarter_q + 1'b1;
    end
  end

  always_ff @(posedge clk_i) begin
    if (valid_i && cut_ready) begin
      cut_q.write <= write_i;
      cut_q.note <= '{tag: tag_i, is_cut: is_misaligned, quarter: quarter_q};
      cut_pc_q <= pc_i;
      if (!is_misaligned) begin
        cut_q.size <= size_i;
        cut_q.active <= active_i;
        cut_q.enabled <= enabled_i;
        cut_address_q <= address_i;
        if (write_i) cut_wdata_q <= wdata_i;
      end else begin
        cut_q.size <= '0;
        for (int l = 0; l < Lanes; l++) begin
          automatic logic [$clog2(Lanes)-1:0] whole = {quarter_q, $clog2(Quarter)'(l / 4)};
          automatic logic exists = l % 4 >> size_i == 0;
          cut_q.active[l] <= active_i[whole] && exists;
          cut_q.enabled[l] <= enabled_i[whole] && exists;
          cut_address_q[l] <= address_i[whole] + 32'(l % 4);
          cut_wdata_q[l] <= 32'(wdata_i[whole][8*(l%4)+:8]);
        end
      end
    end
  end

  // Place.

  logic [Lanes-1:0] bad;
  beat_t placed_q;
  l2_place_t [Lanes-1:0] place_q;
  logic [Lanes-1:0][31:0] placed_wdata_q;

  always_comb begin
    bad = '0;
    if (cut_valid_q) begin
      for (int l = 0; l < Lanes; l++) bad[l] = cut_address_q[l] - L2Base >= Bytes;
      bad &= cut_q.enabled;
    end
  end

  tw_lane_fault #(
      .Lanes(Lanes)
  ) u_fault (
      .clk_i,
      .bad_i    (bad),
      .address_i(cut_address_q),
      .write_i  (cut_q.write),
      .pc_i     (cut_pc_q),
      .fault_o
  );

  always_ff @(posedge clk_i) begin
    if (cut_valid_q && placed_ready) begin
      placed_q <= cut_q;
      placed_q.enabled <= cut_q.enabled & ~bad;
      for (int l = 0; l < Lanes; l++) place_q[l] <= l2_place(cut_address_q[l], Bytes, Banks);
      if (cut_q.write) placed_wdata_q <= cut_wdata_q;
    end
  end

  // Plan.

  logic [BankWidth+RowWidth+L2OffsetWidth-1:0] short_place[Lanes];
  logic round_last;
  note_t round_note_q;

  always_comb
    for (int l = 0; l < Lanes; l++)
      short_place[l] = {BankWidth'(place_q[l].bank), RowWidth'(place_q[l].word), place_q[l].offset};

  tw_rounds #(
      .Lanes(Lanes),
      .BankWidth(BankWidth),
      .WordWidth(RowWidth),
      .OffsetWidth(L2OffsetWidth)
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

  always_ff @(posedge clk_i) begin
    if (placed_valid_q && plan_ready) begin
      round_write_o <= placed_q.write;
      round_note_q  <= placed_q.note;
      round_place_o <= place_q;
      if (placed_q.write)
        for (int l = 0; l < Lanes; l++) begin
          round_bytes_o[l] <= element_bytes(placed_q.size, place_q[l].offset[1:0]);
          round_wdata_o[l] <= placed_wdata_q[l] << 8 * place_q[l].offset[1:0];
        end
    end
  end

  // Collect.

  logic returns, late_last;
  note_t late_note;

  tw_delay #(
      .Width ($bits(note_t) + 1),
      .Cycles(l2_latency(Bytes, ExtraLatency) - 1)
  ) u_notes (
      .clk_i,
      .rst_ni,
      .valid_i(round_valid_o && round_ready_i),
      .data_i ({round_last, round_note_q}),
      .valid_o(returns),
      .data_o ({late_last, late_note})
  );

  always_ff @(posedge clk_i) begin
    done_o <= rst_ni && returns && late_last && (!late_note.is_cut || late_note.quarter == 3);
    if (returns) begin
      tag_o <= late_note.tag;
      for (int l = 0; l < Lanes; l++) begin
        if (!late_note.is_cut) begin
          if (round_rlanes_i[l]) rdata_o[l] <= round_rdata_i[l];
        end else if (late_note.quarter == 2'(l / Quarter)) begin
          for (int b = 0; b < 4; b++)
          if (round_rlanes_i[4*(l%Quarter)+b])
            rdata_o[l][8*b+:8] <= round_rdata_i[4*(l%Quarter)+b][7:0];
        end
      end
    end
  end
endmodule
