// Gives all of L2 to one client in each cycle, and hands back what it has read.
//
// A run is the bytes from an address on, in the lanes from 0 on, and never has a conflict. Other
// rounds come from a tw_l2_port: the core's is port 0, and that of the LRM's transfers port 1.
module tw_l2_arbiter
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Lanes = 16,
    parameter int Bytes = 1 << 17,
    parameter int ExtraLatency = 0,
    localparam int RunWidth = $clog2(4 * Lanes) + 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [31:0] read_rate_i,
    input  logic [31:0] write_rate_i,
    output logic [ 9:0] read_bytes_o,
    output logic [ 9:0] write_bytes_o,

    // By run_client_e. Lane 0 is the aligned word of the address, in both directions.
    input  logic [         3:0]       run_valid_i,
    output logic [         3:0]       run_ready_o,
    input  logic [        31:0]       run_address_i[4],
    input  logic [RunWidth-1:0]       run_bytes_i  [4],
    input  logic                      word_write_i,
    input  logic [         3:0]       word_bytes_i,
    input  logic [        31:0]       word_wdata_i,
    input  logic [   Lanes-1:0][31:0] run_wdata_i,       // RunFromExternal's
    output logic [         3:0]       run_done_o,
    output logic [   Lanes-1:0][31:0] run_rdata_o,

    input  logic      [      1:0]       round_valid_i,
    output logic      [      1:0]       round_ready_o,
    input  logic      [      1:0]       round_write_i,
    input  logic      [Lanes-1:0]       round_lanes_i[2],
    input  l2_place_t [Lanes-1:0]       round_place_i[2],
    input  logic      [Lanes-1:0][ 3:0] round_bytes_i[2],
    input  logic      [Lanes-1:0][31:0] round_wdata_i[2],
    // l2_latency() - 1 cycles after a round, for its port to register.
    output logic      [Lanes-1:0]       round_rlanes_o,
    output logic      [Lanes-1:0][31:0] round_rdata_o
);
  localparam int Banks = banks_of(Lanes);
  localparam int RowWidth = $clog2(l2_bank_depth(Bytes, Banks));

  logic may_read, may_write;

  tw_rate_limit u_read_limit (
      .clk_i,
      .rst_ni,
      .rate_i (read_rate_i),
      .bytes_i(read_bytes_o),
      .open_o (may_read)
  );

  tw_rate_limit u_write_limit (
      .clk_i,
      .rst_ni,
      .rate_i (write_rate_i),
      .bytes_i(write_bytes_o),
      .open_o (may_write)
  );

  // From the highest priority. Words and descriptions count against the rates, but never wait.
  logic [5:0] asks, grants;
  always_comb begin
    asks[0] = run_valid_i[RunWord];
    asks[1] = run_valid_i[RunDescriptor];
    asks[2] = round_valid_i[0] && (round_write_i[0] ? may_write : may_read);
    asks[3] = run_valid_i[RunFromExternal] && may_write;
    asks[4] = run_valid_i[RunToExternal] && may_read;
    asks[5] = round_valid_i[1] && (round_write_i[1] ? may_write : may_read);
  end
  always_comb for (int i = 0; i < 6; i++) grants[i] = asks[i] && 6'(asks << 6 - i) == '0;
  assign run_ready_o = {grants[4:3], grants[1:0]};
  assign round_ready_o = {grants[5], grants[2]};

  run_client_e client;
  assign client = asks[0] ? RunWord
                : asks[1] ? RunDescriptor : asks[3] ? RunFromExternal : RunToExternal;

  // Finding a bank is too slow to wait for the choice of client.
  l2_place_t run_places[4];
  always_comb for (int i = 0; i < 4; i++) run_places[i] = l2_place(run_address_i[i], Bytes, Banks);

  logic write_q;
  logic [Lanes-1:0] lanes_q;
  l2_place_t [Lanes-1:0] place_q;
  logic [Lanes-1:0][3:0] bytes_q;
  logic [Lanes-1:0][31:0] wdata_q;

  always_ff @(posedge clk_i) begin
    if (!rst_ni || asks == '0) begin
      lanes_q <= '0;
    end else if (round_ready_o != '0) begin
      automatic logic port = round_ready_o[1];
      write_q <= round_write_i[port];
      lanes_q <= round_lanes_i[port];
      place_q <= round_place_i[port];
      if (round_write_i[port]) begin
        bytes_q <= round_bytes_i[port];
        wdata_q <= round_wdata_i[port];
      end
    end else begin
      automatic l2_place_t first = run_places[client];
      automatic logic [RunWidth-1:0] run_end = run_bytes_i[client] + RunWidth'(first.offset[1:0]);
      automatic logic [Lanes-1:0][3:0] bytes = ~({4 * Lanes{1'b1}} << run_end);
      bytes[0] &= 4'hf << first.offset[1:0];
      for (int l = 0; l < Lanes; l++) begin
        automatic logic [11:0] offset = 12'(first.offset) + 12'(4 * l) & ~12'd3;
        automatic logic [6:0] words = 7'(offset >> L2OffsetWidth);
        automatic logic [6:0] bank = 7'(first.bank) + words;
        automatic l2_place_t place = '0;
        place.bank = 6'(bank < 7'(Banks) ? bank : bank - 7'(Banks));
        place.word = $bits(place.word)'(RowWidth'(32'(first.word) + 32'(words)));
        place.offset = L2OffsetWidth'(offset);
        place_q[l] <= place;
        lanes_q[l] <= bytes[l] != '0;
      end
      write_q <= client == RunWord ? word_write_i : client == RunFromExternal;
      bytes_q <= bytes;
      if (client == RunFromExternal) wdata_q <= run_wdata_i;
      if (client == RunWord) begin
        bytes_q[0] <= word_bytes_i;
        wdata_q[0] <= word_wdata_i;
      end
    end
  end

  tw_l2 #(
      .Lanes(Lanes),
      .Bytes(Bytes),
      .ExtraLatency(ExtraLatency)
  ) u_l2 (
      .clk_i,
      .rst_ni,
      .write_i (write_q),
      .lanes_i (lanes_q),
      .place_i (place_q),
      .bytes_i (bytes_q),
      .wdata_i (wdata_q),
      .read_bytes_o,
      .write_bytes_o,
      .rlanes_o(round_rlanes_o),
      .rdata_o (round_rdata_o)
  );

  logic run_returns;
  logic [3:0] returning_client;
  tw_delay #(
      .Width (4),
      .Cycles(l2_latency(Bytes, ExtraLatency) - 1)
  ) u_runs (
      .clk_i,
      .rst_ni,
      .valid_i(run_ready_o != '0),
      .data_i (run_ready_o),
      .valid_o(run_returns),
      .data_o (returning_client)
  );

  always_ff @(posedge clk_i) begin
    run_done_o <= rst_ni && run_returns ? returning_client : '0;
    if (run_returns) run_rdata_o <= round_rdata_o;
  end
endmodule
