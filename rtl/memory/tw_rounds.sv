// Serves a beat of lanes in rounds. In a round each bank serves one word, to all the lanes that
// want it, so a beat takes as many rounds as its busiest bank has different words.
module tw_rounds #(
    parameter int Lanes = 16,
    parameter int BankWidth = 3,
    parameter int WordWidth = 8,
    parameter int OffsetWidth = 2,
    localparam int PlaceWidth = BankWidth + WordWidth + OffsetWidth
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                  valid_i,
    output logic                  ready_o,
    input  logic                  write_i,
    // An active lane keeps its place in the rounds, even if it is not enabled to touch memory.
    input  logic [     Lanes-1:0] active_i,
    input  logic [     Lanes-1:0] enabled_i,
    input  logic [PlaceWidth-1:0] place_i  [Lanes],  // {bank, word, offset}

    output logic             round_valid_o,
    input  logic             round_ready_i,
    output logic [Lanes-1:0] round_lanes_o,
    output logic             round_last_o
);
  typedef logic [Lanes-1:0] lanes_t;

  // For each lane, the earlier lanes with its bank, and those up to itself with its word too.
  lanes_t [Lanes-1:0] same_bank_q, same_word_q;
  lanes_t pending_q, enabled_q, served;

  always_comb begin
    automatic lanes_t leaders = '0;
    served = '0;
    if (round_valid_o) begin
      for (int l = 0; l < Lanes; l++) leaders[l] = (same_bank_q[l] & pending_q) == '0;
      leaders &= pending_q;
      for (int l = 0; l < Lanes; l++) served[l] = (same_word_q[l] & leaders) != '0;
      served &= pending_q;
    end
  end

  assign round_lanes_o = served & enabled_q;
  assign round_last_o = served == pending_q;
  assign ready_o = !round_valid_o || round_ready_i && round_last_o;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) round_valid_o <= 1'b0;
    else if (ready_o) round_valid_o <= valid_i;
  end

  always_ff @(posedge clk_i) begin
    if (ready_o && valid_i) begin
      automatic lanes_t place_bits[PlaceWidth] = '{default: '0};
      automatic lanes_t overwritten = '0;
      for (int l = 0; l < Lanes; l++)
      for (int b = 0; b < PlaceWidth; b++) place_bits[b][l] = place_i[l][b];
      for (int l = 0; l < Lanes; l++) begin
        automatic lanes_t self = lanes_t'(1) << l;
        automatic lanes_t alike = self - 1'b1;
        for (int b = PlaceWidth - 1; b >= 0; b--) begin
          alike &= place_i[l][b] ? place_bits[b] : ~place_bits[b];
          if (b == WordWidth + OffsetWidth) same_bank_q[l] <= alike;
          if (b == OffsetWidth) same_word_q[l] <= alike | self;
        end
        // Of the lanes that write one element, only the last does.
        overwritten |= alike & {Lanes{write_i && enabled_i[l]}};
      end
      pending_q <= active_i;
      enabled_q <= enabled_i & ~overwritten;
    end else if (round_valid_o && round_ready_i) begin
      pending_q <= pending_q & ~served;
    end
  end
endmodule
