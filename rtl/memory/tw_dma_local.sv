// Runs the transfers between L2 and the LRM, of both queues in the order of their issue.
//
// One walker feeds the port that reads, and another, later, the port that writes. A buffer of beats
// between them lets each end use the cycles that its memory has free. Transfers in one direction
// follow each other without a gap, but one in the other waits until the ports are empty.
module tw_dma_local
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter int Side = 4,
    parameter int L2Latency = 4,
    localparam int Lanes = lanes_of(Side)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic      valid_i,
    output logic      ready_o,
    input  transfer_t transfer_i,
    output logic      finished_o,
    output logic      to_l2_o,     // the direction of the transfers under way

    // Index 0 is the tw_l2_port, and 1 the tw_lrm_port. A beat's tag says that it is the last.
    output logic [      1:0]       beat_valid_o,
    input  logic [      1:0]       beat_ready_i,
    output logic [      1:0]       beat_size_o   [2],
    output logic [Lanes-1:0]       beat_active_o [2],
    output logic [Lanes-1:0]       beat_enabled_o[2],
    output logic [Lanes-1:0][31:0] beat_address_o[2],
    output logic [     31:0]       beat_pc_o     [2],
    output logic [      1:0]       beat_last_o,
    output logic [Lanes-1:0][31:0] beat_wdata_o,
    output logic                   beat_in_halo_o,
    output logic [      5:0]       beat_period_o,
    output logic [      5:0]       beat_rows_o,
    input  logic [      1:0]       done_i,
    input  logic [      1:0]       done_last_i,
    input  logic [Lanes-1:0][31:0] done_data_i   [2],

    output logic [ 9:0] lrm_read_bytes_o,
    output logic [14:0] lrm_write_bytes_o
);
  localparam int Beats = beats_in_flight(L2Latency);
  localparam int Followers = 8;  // transfers that the reading may be ahead of the writing's walker

  typedef struct packed {
    logic [Bounds-1:0][30:0] extent;
    logic [31:0] pc;
    logic [1:0] size;
    logic to_l2;
    logic in_halo;
  } read_tag_t;

  typedef struct packed {
    logic [31:0] fill;
    logic [31:0] pc;
    logic [1:0] size;
    logic skips_padding;
    logic in_halo;
    logic [5:0] period;
    logic [5:0] rows;
  } write_tag_t;

  // Read.

  logic reader_ready, followers_full;
  logic read_walked, read_valid, read_ready, paddings_full;
  logic [Lanes-1:0] read_active, padding;
  coordinate_t [Lanes-1:0] read_coordinate[1+Bounds];
  logic [Lanes-1:0][31:0] read_address;
  read_tag_t new_read_tag, read_tag;
  logic [Dims-1:0] read_ends;
  logic [Dims-1:0][3:0] unused_bits[2];
  logic [Dims-1:0][9:0] unused_count[2];

  assign ready_o = reader_ready && !followers_full;
  assign new_read_tag = '{
          transfer_i.extent,
          transfer_i.pc,
          transfer_i.size,
          transfer_i.to_l2,
          transfer_i.in_halo
      };

  tw_walker #(
      .Lanes(Lanes),
      .Coordinates(1 + Bounds),
      .TagWidth($bits(read_tag_t))
  ) u_reader (
      .clk_i,
      .rst_ni,
      .valid_i          (valid_i && !followers_full),
      .ready_o          (reader_ready),
      .count_i          (transfer_i.count),
      .affine_i         ({transfer_i.bound, transfer_i.source}),
      .tag_i            (new_read_tag),
      .beat_valid_o     (read_walked),
      .beat_ready_i     (read_valid && read_ready),
      .beat_active_o    (read_active),
      .beat_coordinate_o(read_coordinate),
      .beat_tag_o       (read_tag),
      .beat_bits_o      (unused_bits[0]),
      .beat_count_o     (unused_count[0]),
      .beat_ends_o      (read_ends)
  );

  always_comb begin
    padding = '0;
    read_address = '0;
    if (read_walked)
      for (int l = 0; l < Lanes; l++) begin
        read_address[l] = address_of(read_coordinate[0][l]);
        for (int b = 0; b < Bounds; b++)
        padding[l] |= read_coordinate[1+b][l] >= coordinate_t'(read_tag.extent[b]);
      end
  end

  // Those in the buffer, and fewer than as many again in the port that writes.
  typedef logic [$clog2(2*Beats):0] beats_t;
  beats_t beats_under_way_q;
  logic reads, writes, written;

  assign read_valid = read_walked && !paddings_full && read_tag.to_l2 == to_l2_o;
  assign read_ready = beat_ready_i[to_l2_o];
  assign reads = read_valid && read_ready;
  assign written = done_i[!to_l2_o];
  assign finished_o = written && done_last_i[!to_l2_o];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      beats_under_way_q <= '0;
      to_l2_o <= 1'b0;
    end else begin
      beats_under_way_q <= beats_under_way_q + beats_t'(reads) - beats_t'(written);
      if (read_walked && beats_under_way_q == '0) to_l2_o <= read_tag.to_l2;
    end
  end

  // Buffer.

  logic [Lanes-1:0] late_padding;
  logic [Lanes-1:0][31:0] data;
  logic no_data, unused_empty, unused_full;

  tw_fifo #(
      .Width(Lanes),
      .Depth(Beats)
  ) u_paddings (
      .clk_i,
      .rst_ni,
      .push_i (reads),
      .data_i (padding),
      .full_o (paddings_full),
      .pop_i  (writes),
      .head_o (late_padding),
      .empty_o(unused_empty)
  );

  tw_fifo #(
      .Width(32 * Lanes),
      .Depth(Beats)
  ) u_data (
      .clk_i,
      .rst_ni,
      .push_i (done_i[to_l2_o]),
      .data_i (done_data_i[to_l2_o]),
      .full_o (unused_full),
      .pop_i  (writes),
      .head_o (data),
      .empty_o(no_data)
  );

  // Write.

  typedef struct packed {
    count_t [Dims-1:0] count;
    affine_t affine;
    write_tag_t tag;
  } follower_t;

  follower_t new_follower, follower;
  logic no_follower, writer_ready, write_walked, write_valid;
  logic [Lanes-1:0] write_active, write_enabled;
  coordinate_t [Lanes-1:0] write_coordinate[1];
  logic [Lanes-1:0][31:0] write_address;
  write_tag_t write_tag;
  logic [Dims-1:0] write_ends;

  assign new_follower = '{
          count: transfer_i.count,
          affine: transfer_i.destination,
          tag: '{
              transfer_i.fill,
              transfer_i.pc,
              transfer_i.size,
              transfer_i.skips_padding,
              transfer_i.in_halo,
              transfer_i.period,
              transfer_i.rows
          }
      };

  tw_fifo #(
      .Width($bits(follower_t)),
      .Depth(Followers)
  ) u_followers (
      .clk_i,
      .rst_ni,
      .push_i (valid_i && ready_o),
      .data_i (new_follower),
      .full_o (followers_full),
      .pop_i  (!no_follower && writer_ready),
      .head_o (follower),
      .empty_o(no_follower)
  );

  tw_walker #(
      .Lanes(Lanes),
      .TagWidth($bits(write_tag_t))
  ) u_writer (
      .clk_i,
      .rst_ni,
      .valid_i          (!no_follower),
      .ready_o          (writer_ready),
      .count_i          (follower.count),
      .affine_i         (follower.affine),
      .tag_i            (follower.tag),
      .beat_valid_o     (write_walked),
      .beat_ready_i     (writes),
      .beat_active_o    (write_active),
      .beat_coordinate_o(write_coordinate),
      .beat_tag_o       (write_tag),
      .beat_bits_o      (unused_bits[1]),
      .beat_count_o     (unused_count[1]),
      .beat_ends_o      (write_ends)
  );

  assign write_valid = write_walked && !no_data;
  assign writes = write_valid && beat_ready_i[!to_l2_o];
  assign write_enabled = write_tag.skips_padding ? write_active & ~late_padding : write_active;

  always_comb begin
    write_address = '0;
    beat_wdata_o  = '0;
    if (write_valid)
      for (int l = 0; l < Lanes; l++) begin
        write_address[l] = address_of(write_coordinate[0][l]);
        beat_wdata_o[l]  = late_padding[l] ? write_tag.fill : data[l];
      end
  end

  // The direction decides which port does which.

  for (genvar port = 0; port < 2; port++) begin : g_port
    logic is_reader;
    assign is_reader = to_l2_o == 1'(port);
    assign beat_valid_o[port] = is_reader ? read_valid : write_valid;
    assign beat_size_o[port] = is_reader ? read_tag.size : write_tag.size;
    assign beat_active_o[port] = is_reader ? read_active : write_active;
    assign beat_enabled_o[port] = is_reader ? read_active & ~padding : write_enabled;
    assign beat_address_o[port] = is_reader ? read_address : write_address;
    assign beat_pc_o[port] = is_reader ? read_tag.pc : write_tag.pc;
    assign beat_last_o[port] = (is_reader ? read_ends : write_ends) == '1;
  end

  assign beat_in_halo_o = to_l2_o ? read_tag.in_halo : write_tag.in_halo;
  assign beat_period_o = to_l2_o ? '0 : write_tag.period;
  assign beat_rows_o = write_tag.rows;

  // Count the LRM's bytes.

  logic [Lanes-1:0] moved_q;
  logic [1:0] moved_size_q;
  logic [5:0] moved_copies_q;
  logic [9:0] moved_bytes_q;
  logic [5:0] copies_q;

  always_ff @(posedge clk_i) begin
    moved_q <= rst_ni && beat_valid_o[1] && beat_ready_i[1] ? beat_enabled_o[1] : '0;
    moved_size_q <= beat_size_o[1];
    moved_copies_q <= to_l2_o ? '0 : write_tag.period == '0 ? 6'd1 : write_tag.rows / write_tag.period;
    moved_bytes_q <= 10'($countones(moved_q)) << moved_size_q;
    copies_q <= moved_copies_q;
  end

  assign lrm_read_bytes_o  = copies_q == '0 ? moved_bytes_q : '0;
  assign lrm_write_bytes_o = 15'(moved_bytes_q) * 15'(copies_q);
endmodule
