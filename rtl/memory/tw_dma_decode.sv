// Checks the 112 bytes of a description, and makes a transfer_t of them in two cycles.
module tw_dma_decode
  import tw_pkg::*;
  import tw_memory_pkg::*;
#(
    parameter  int Side  = 4,
    localparam int Words = 28
) (
    input logic clk_i,
    input logic rst_ni,

    input logic                     valid_i,
    /* verilator lint_off UNUSEDSIGNAL */  // the top bits of some fields
    input logic   [Words-1:0][31:0] words_i,
    /* verilator lint_on UNUSEDSIGNAL */
    input logic   [     31:0]       source_i,
    input logic   [     31:0]       destination_i,
    input logic   [     31:0]       pc_i,
    input queue_e                   queue_i,

    output logic          valid_o,
    output queue_e        queue_o,
    output transfer_t     transfer_o,
    output memory_fault_t fault_o
);
  localparam int Copies = Dims - 1;
  localparam int PlaneBits = $clog2(4 * Side * Side);
  // Word offsets in a description.
  localparam int DimAt = 1, DimWords = 3, BoundAt = 13, BoundWords = 6, FillAt = 25, CopiesAt = 26;
  localparam int MaxCount = 1 << 28;

  typedef struct packed {
    logic [19:0] reserved;
    logic broadcasts;
    logic skips_padding;
    logic [1:0] bounds;
    logic [3:0] dims;
    logic [3:0] element_bytes;
  } format_t;

  // Padding may start below address 0.
  function automatic coordinate_t origin_of(logic [31:0] address);
    return memory_near(address) == MemExternal && address > HaloBase
        ? coordinate_t'(signed'(address)) : coordinate_t'(address);
  endfunction

  // Gather the fields that the format uses.

  logic read_q, is_wrong_q, is_empty_q, is_huge_q;
  queue_e queue_q;
  transfer_t fields_q;

  always_ff @(posedge clk_i) begin
    read_q <= rst_ni && valid_i;
    if (valid_i) begin
      automatic format_t format = words_i[0];
      automatic logic [31:0] copies = words_i[CopiesAt], copy_rows = words_i[CopiesAt+1];
      automatic transfer_t t = '0;
      automatic logic is_empty = 1'b0, is_huge = 1'b0;
      automatic logic is_wrong = format.reserved != '0 || !(format.element_bytes inside {1, 2, 4}) ||
          !(format.dims inside {[1 : 4]}) || format.bounds > 2'(Bounds);
      t.size = format.element_bytes[2:1];
      t.skips_padding = format.skips_padding;
      t.to_l2 = queue_i inside {ExtToL2, LrmToL2};
      t.in_halo = memory_near(t.to_l2 ? source_i : destination_i) == MemHalo;
      t.fill = words_i[FillAt];
      t.pc = pc_i;
      t.source.origin = origin_of(source_i);
      t.destination.origin = origin_of(destination_i);
      t.count = {Dims{count_t'(1)}};
      for (int b = 0; b < Bounds; b++) begin
        automatic logic [31:0] extent = words_i[BoundAt+BoundWords*b+1];
        t.extent[b] = 1;
        if (2'(b) < format.bounds) begin
          t.bound[b].origin = coordinate_t'(signed'(words_i[BoundAt+BoundWords*b]));
          t.extent[b] = extent[31] ? '0 : extent[30:0];
        end
      end
      for (int d = 0; d < Copies; d++) begin
        automatic logic [31:0] count = words_i[DimAt+DimWords*d];
        if (4'(d) < format.dims) begin
          is_wrong |= count[31];
          is_huge |= count > MaxCount;
          is_empty |= count == '0;
          if (count > 1) begin
            t.count[d] = count_t'(count);
            t.source.step[d] = words_i[DimAt+DimWords*d+1];
            t.destination.step[d] = words_i[DimAt+DimWords*d+2];
            for (int b = 0; b < Bounds; b++)
            if (2'(b) < format.bounds) t.bound[b].step[d] = words_i[BoundAt+BoundWords*b+2+d];
          end
        end
      end
      if (format.broadcasts) begin
        is_wrong |= queue_i != L2ToLrm || signed'(copies) < 1 || signed'(copy_rows) < 1;
        if (copies != 1) begin
          is_wrong |= copies > Side || copy_rows >= Side;
          t.count[Copies] = count_t'(copies[5:0]);
          t.period = copy_rows[5:0];
          t.destination.step[Copies] = 32'(t.period) * 4 * (t.in_halo ? Side + 2 * Ring : Side);
        end
      end
      fields_q <= t;
      queue_q <= queue_i;
      is_wrong_q <= is_wrong;
      is_empty_q <= is_empty;
      is_huge_q <= is_huge;
    end
  end

  // Check them, and measure how far the first copy of a broadcast reaches within a plane.

  logic checked_q, is_too_far_q, is_bad_q, leaves_plane_q;
  transfer_t checked_fields_q;
  logic [Copies-1:0][2*PlaneBits-1:0] reach_q;
  logic [11:0] rows_q;

  function automatic logic is_too_far(count_t count, logic [31:0] step);
    return 7'(bit_length(32'(count) - 1)) + 7'(bit_length(step[31] ? ~step : step)) > 7'(ReachWidth);
  endfunction

  always_ff @(posedge clk_i) begin
    checked_q <= rst_ni && read_q;
    if (read_q) begin
      automatic affine_t in_lrm = fields_q.to_l2 ? fields_q.source : fields_q.destination;
      automatic logic [1:0] low_bits = in_lrm.origin[1:0];
      automatic logic [11:0] rows = 12'(fields_q.count[Copies][5:0]) * 12'(fields_q.period);
      automatic logic too_far = 1'b0, leaves_plane = 1'b0;
      for (int d = 0; d < Copies; d++) begin
        automatic count_t last = fields_q.count[d] - 1'b1;
        automatic logic [PlaneBits-1:0] step = PlaneBits'(in_lrm.step[d]);
        low_bits |= step[1:0];
        reach_q[d] <= (2 * PlaneBits)'(PlaneBits'(last)) * (2 * PlaneBits)'(step);
        leaves_plane |= step != '0 && last >> PlaneBits != '0;
        too_far |= is_too_far(fields_q.count[d], fields_q.source.step[d]);
        too_far |= is_too_far(fields_q.count[d], fields_q.destination.step[d]);
        for (int b = 0; b < Bounds; b++)
        too_far |= is_too_far(fields_q.count[d], fields_q.bound[b].step[d]);
      end
      is_bad_q <= is_wrong_q || is_huge_q && !is_empty_q ||
          rows - 12'(fields_q.period) >= 12'(Side) ||
          queue_q inside {L2ToLrm, LrmToL2} && (low_bits & ~(2'b11 << fields_q.size)) != '0;
      is_too_far_q <= too_far && !is_empty_q;
      leaves_plane_q <= leaves_plane;
      rows_q <= rows;
      queue_o <= queue_q;
      checked_fields_q <= fields_q;
      // An empty transfer becomes one element of padding that is skipped.
      if (is_empty_q) begin
        checked_fields_q.count <= {Dims{count_t'(1)}};
        checked_fields_q.extent <= '0;
        checked_fields_q.skips_padding <= 1'b1;
      end
    end
  end

  // Copies that keep to their own rows are all written at once. Others take their turns.
  always_comb begin
    automatic logic [2*PlaneBits+2:0] reach = '0;
    reach[PlaneBits-1:0] = checked_fields_q.destination.origin[PlaneBits-1:0];
    for (int d = 0; d < Copies; d++) reach += $bits(reach)'(reach_q[d]);
    transfer_o = checked_fields_q;
    transfer_o.rows = rows_q[5:0];
    if (!checked_fields_q.in_halo && !leaves_plane_q && rows_q <= 12'(Side) &&
        reach < $bits(reach)'(checked_fields_q.period) * 4 * $bits(reach)'(Side))
      transfer_o.count[Copies] = 1;
    else transfer_o.period = '0;
  end

  assign fault_o = '{
          valid: checked_q && (is_bad_q || is_too_far_q),
          kind: is_bad_q ? MemFaultTransfer : MemFaultReach,
          address: '0,
          pc: checked_fields_q.pc
      };
  assign valid_o = checked_q && !fault_o.valid;
endmodule
