// The banks of L2 and the crossbars to and from them. It takes a round in every cycle: lanes that
// want at most one word of each bank. Word w lies in bank w % Banks, at row w / Banks.
module tw_l2
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Lanes = 16,
    parameter int Bytes = 1 << 17,
    parameter int ExtraLatency = 0
) (
    input logic clk_i,
    input logic rst_ni,

    input logic                        write_i,
    input logic      [Lanes-1:0]       lanes_i,
    input l2_place_t [Lanes-1:0]       place_i,
    input logic      [Lanes-1:0][ 3:0] bytes_i,
    input logic      [Lanes-1:0][31:0] wdata_i,

    // What the round of the cycle before has touched.
    output logic [9:0] read_bytes_o,
    output logic [9:0] write_bytes_o,

    // A read's lanes, l2_latency() - 2 cycles later, each shifted down to its first byte.
    output logic [Lanes-1:0]       rlanes_o,
    output logic [Lanes-1:0][31:0] rdata_o
);
  localparam int Banks = banks_of(Lanes);
  localparam int BankWidth = $clog2(Banks);
  localparam int Depth = l2_bank_depth(Bytes, Banks);
  localparam int RowWidth = $clog2(Depth);
  localparam int Slots = L2WordBytes / 4;  // the 32-bit parts of a word
  localparam int SourceWidth = BankWidth + L2OffsetWidth;
  localparam int WireCycles = l2_latency(Bytes, ExtraLatency) - 4;
  typedef logic [RowWidth-1:0] row_t;

  // A bank divides exactly, and that is a multiplication by the inverse modulo 2 ** RowWidth.
  function automatic row_t inverse_of_banks();
    row_t inverse = 1;
    for (int i = 0; i < 5; i++) inverse = inverse * (row_t'(2) - row_t'(Banks) * inverse);
    return inverse;
  endfunction
  localparam row_t Inverse = inverse_of_banks();

  logic [BankWidth-1:0] lane_bank[Lanes];
  row_t lane_word[Lanes], bank_word[Banks];
  logic [SourceWidth-3:0] lane_slot[Lanes];
  logic [35:0] lane_data[Lanes], slot_data[Banks*Slots];
  logic [Lanes-1:0][SourceWidth-1:0] sources, late_sources;
  logic [Banks-1:0] bank_hit, bank_hit_q;
  logic write_q;
  logic [5:0] touched_words_q;

  always_comb begin
    for (int l = 0; l < Lanes; l++) begin
      automatic l2_place_t place = place_i[l];
      lane_bank[l] = BankWidth'(place.bank);
      lane_word[l] = row_t'(place.word);
      lane_slot[l] = (SourceWidth - 2)'({place.bank, place.offset} >> 2);
      lane_data[l] = {bytes_i[l], wdata_i[l] & byte_bits(bytes_i[l])};
      sources[l]   = SourceWidth'({place.bank, place.offset});
    end
  end

  tw_scatter #(
      .Lanes  (Lanes),
      .Outputs(Banks),
      .Width  (RowWidth)
  ) u_addresses (
      .lanes_i,
      .target_i(lane_bank),
      .data_i  (lane_word),
      .hit_o   (bank_hit),
      .data_o  (bank_word)
  );

  logic [Banks*Slots-1:0] unused_slot_hit;
  tw_scatter #(
      .Lanes  (Lanes),
      .Outputs(Banks * Slots),
      .Width  (36)
  ) u_write_data (
      .lanes_i (write_i ? lanes_i : '0),
      .target_i(lane_slot),
      .data_i  (lane_data),
      .hit_o   (unused_slot_hit),
      .data_o  (slot_data)
  );

  always_ff @(posedge clk_i) begin
    bank_hit_q <= rst_ni ? bank_hit : '0;
    touched_words_q <= rst_ni ? 6'($countones(bank_hit)) : '0;
    write_q <= write_i;
  end

  logic [9:0] touched_bytes;
  assign touched_bytes = 10'(touched_words_q) * 10'(L2WordBytes);
  assign read_bytes_o  = write_q ? '0 : touched_bytes;
  assign write_bytes_o = write_q ? touched_bytes : '0;

  logic [8*L2WordBytes-1:0] late_words[Banks];

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    row_t word_q;
    logic [L2WordBytes-1:0] wmask_q;
    logic [8*L2WordBytes-1:0] wdata_q, rdata;
    logic has_read_q, unused_valid;

    always_ff @(posedge clk_i) begin
      has_read_q <= bank_hit_q[b] && !write_q;
      if (bank_hit[b]) word_q <= bank_word[b];
      if (bank_hit[b] && write_i)
        for (int s = 0; s < Slots; s++) {wmask_q[4*s+:4], wdata_q[32*s+:32]} <= slot_data[b*Slots+s];
    end

    tw_sram #(
        .Words(Depth),
        .Width(8 * L2WordBytes)
    ) u_sram (
        .clk_i,
        .req_i    (bank_hit_q[b]),
        .write_i  (write_q),
        .address_i((word_q - row_t'(b)) * Inverse),
        .wdata_i  (wdata_q),
        .wmask_i  (wmask_q),
        .rdata_o  (rdata)
    );

    tw_delay #(
        .Width (8 * L2WordBytes),
        .Cycles(WireCycles)
    ) u_wires (
        .clk_i,
        .rst_ni,
        .valid_i(has_read_q),
        .data_i (rdata),
        .valid_o(unused_valid),
        .data_o (late_words[b])
    );
  end

  logic returning;
  logic [Lanes-1:0] late_lanes;
  tw_delay #(
      .Width (Lanes * (SourceWidth + 1)),
      .Cycles(2 + WireCycles)
  ) u_sources (
      .clk_i,
      .rst_ni,
      .valid_i(lanes_i != '0 && !write_i),
      .data_i ({lanes_i, sources}),
      .valid_o(returning),
      .data_o ({late_lanes, late_sources})
  );

  assign rlanes_o = returning ? late_lanes : '0;

  always_comb begin
    automatic logic [SourceWidth-1:0] source = '0;
    rdata_o = '0;
    if (returning)
      for (int l = 0; l < Lanes; l++) begin
        source = late_sources[l];
        rdata_o[l] = late_words[source[L2OffsetWidth+:BankWidth]][32*source[L2OffsetWidth-1:2]+:32]
            >> 8 * source[1:0];
      end
  end
endmodule
