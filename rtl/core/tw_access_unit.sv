// Loads and stores at any alignment, as one or two requests on the word port. Responses are in order.
module tw_access_unit
  import tw_pkg::*;
  import tw_core_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input  logic      valid_i,
    output logic      ready_o,
    input  access_t   access_i,
    output response_t response_o,
    output logic      idle_o,

    output logic        word_valid_o,
    input  logic        word_ready_i,
    output logic        word_write_o,
    output logic [31:0] word_address_o,
    output logic [ 3:0] word_bytes_o,
    output logic [31:0] word_wdata_o,
    input  logic        word_done_i,
    input  logic        word_error_i,
    input  logic [31:0] word_rdata_i
);
  typedef struct packed {
    logic        first_of_two;
    logic        second_of_two;
    logic        write;
    logic [31:0] address;
    logic [10:0] tag;
  } under_way_t;

  access_t access_q;
  logic valid_q, second_q;
  logic [31:2] word_q;
  memory_e memory_q;  // of the requests that are under way

  logic [7:0] bytes;
  logic [63:0] wdata;
  logic first_of_two, is_full, is_empty, sent;
  under_way_t oldest;

  assign bytes = ~(8'hff << access_q.bytes) << access_q.address[1:0];
  assign wdata = 64'(access_q.wdata) << {access_q.address[1:0], 3'd0};
  assign first_of_two = bytes[7:4] != '0 && !second_q;

  assign word_valid_o = valid_q && !is_full
      && (is_empty || memory_near(word_address_o) == memory_q);
  assign word_write_o = access_q.write;
  assign word_address_o = {word_q, 2'd0};
  assign word_bytes_o = second_q ? bytes[7:4] : bytes[3:0];
  assign word_wdata_o = second_q ? wdata[63:32] : wdata[31:0];
  assign sent = word_valid_o && word_ready_i;
  assign ready_o = !valid_q || (sent && !first_of_two);
  assign idle_o = !valid_q && is_empty;

  tw_fifo #(
      .Width($bits(under_way_t)),
      .Depth(AccessesUnderWay)
  ) u_under_way (
      .clk_i,
      .rst_ni,
      .push_i (sent),
      .data_i ({first_of_two, second_q, access_q.write, access_q.address, access_q.tag}),
      .full_o (is_full),
      .pop_i  (word_done_i),
      .head_o (oldest),
      .empty_o(is_empty)
  );

  logic [31:0] first_word_q;
  logic first_error_q;

  always_ff @(posedge clk_i) begin
    if (sent) begin
      second_q <= first_of_two;
      memory_q <= memory_near(word_address_o);
    end
    if (ready_o) valid_q <= valid_i;
    if (ready_o && valid_i) access_q <= access_i;
    if (!valid_q || sent) word_q <= valid_q && first_of_two ? word_q + 30'd1 : access_i.address[31:2];
    if (word_done_i) {first_error_q, first_word_q} <= {word_error_i, word_rdata_i};
    if (!rst_ni) {valid_q, second_q} <= '0;
  end

  assign response_o = '{
          valid: word_done_i && !oldest.first_of_two,
          error: word_error_i || (oldest.second_of_two && first_error_q),
          write: oldest.write,
          address: oldest.address,
          rdata: 32'({word_rdata_i, oldest.second_of_two ? first_word_q : word_rdata_i}
                     >> {oldest.address[1:0], 3'd0}),
          tag: oldest.tag
      };
endmodule
