// The slow unit, for data that enters or leaves the PEs by another way than their own LRMs.
//
// It works while the mesh is otherwise idle and the scalar pipeline waits. For each register it has
// the PEs hold their words, sends those, and writes what comes back.
module tw_mover
  import tw_pkg::*;
  import tw_core_pkg::*;
#(
    parameter  int Side = 4,
    localparam int Pes = Side * Side,
    localparam int Lanes = lanes_of(Side)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        valid_i,  // until done_o
    input  move_t       move_i,
    input  logic        quiet_i,  // the mesh and the word port are idle
    output logic        done_o,
    output logic        busy_o,   // the word port is the mover's
    output logic [31:0] written_o,

    output uop_t                 uop_o,
    output logic [31:0]          scalar_o,
    input  logic [Pes-1:0][31:0] a_i,
    input  logic [Pes-1:0]       flags_i,
    input  logic [Pes-1:0][31:0] c_i,

    output logic      access_valid_o,
    input  logic      access_ready_i,
    output access_t   access_o,
    /* verilator lint_off UNUSEDSIGNAL */
    input  response_t response_i,  // its faults are the scalar pipeline's
    /* verilator lint_on UNUSEDSIGNAL */

    output logic             vector_valid_o,
    input  logic             vector_ready_i,
    output logic             vector_write_o,
    output logic [Lanes-1:0] vector_active_o,
    output logic [     31:0] vector_address_o[Lanes],
    output logic [     31:0] vector_wdata_o  [Lanes],
    input  logic             vector_done_i
);
  localparam int PlaneBytes = 4 * Pes;
  localparam int IndexWidth = $clog2(Pes);
  localparam int Beats = Pes / Lanes;
  localparam int MaskBits = Pes < 32 ? Pes : 32;  // of a mask, in one PE's word

  typedef enum logic [2:0] {
    Idle,
    Hold,
    Settle,
    Send,
    Collect
  } state_e;

  state_e state_q;
  move_t move_q;
  logic [2:0] register_q;
  logic [10:0] sent_q, returned_q;  // the first PE of the next word, beat or piece of a mask
  logic [12:0] unsent_bytes_q;  // of this register
  logic [31:0] offset_q;

  logic [15:0] bytes_left;
  logic [12:0] byte_limit;
  assign bytes_left = move_q.bytes - 16'(register_q) * 16'(PlaneBytes);
  assign byte_limit = bytes_left < 16'(PlaneBytes) ? bytes_left[12:0] : 13'(PlaneBytes);

  logic sends_words, sends_beats, sent, sent_all, collected;
  logic [10:0] width;
  assign sends_words = state_q == Send && move_q.kind == MoveSerial;
  assign sends_beats = state_q == Send && move_q.kind == MoveWide;
  assign width = move_q.kind == MoveSerial ? 11'd1
      : move_q.kind == MoveWide ? 11'(Lanes) : 11'(MaskBits);

  // Sending

  logic [IndexWidth-1:0] pe;
  logic [31:0] address;
  assign pe = sent_q[IndexWidth-1:0];
  assign address = move_q.base + offset_q;

  assign access_valid_o = sends_words && flags_i[pe];
  assign access_o = '{
          write: move_q.write,
          address: move_q.indexed ? move_q.base + a_i[pe] : address,
          bytes: unsent_bytes_q < 13'd4 ? unsent_bytes_q[2:0] : 3'd4,
          wdata: c_i[pe],
          tag: sent_q
      };

  assign vector_valid_o = sends_beats;
  assign vector_write_o = move_q.write;
  always_comb begin
    vector_active_o = '0;
    for (int lane = 0; lane < Lanes; lane++) begin
      vector_address_o[lane] = '0;
      vector_wdata_o[lane]   = '0;
    end
    for (int beat = 0; beat < Beats; beat++) begin
      if (sends_beats && sent_q == 11'(beat * Lanes)) begin
        for (int lane = 0; lane < Lanes; lane++) begin
          vector_active_o[lane] = flags_i[beat*Lanes+lane] && 13'(4 * lane) < unsent_bytes_q;
          vector_address_o[lane] = (move_q.indexed ? move_q.base : address)
              + (move_q.indexed ? a_i[beat*Lanes+lane] : 32'(4 * lane));
          vector_wdata_o[lane] = c_i[beat*Lanes+lane];
        end
      end
    end
  end

  assign sent = sends_words ? access_ready_i || !access_valid_o
      : sends_beats ? vector_ready_i : state_q == Send;
  assign sent_all = unsent_bytes_q <= {width, 2'b00};
  assign collected = state_q == Collect && quiet_i
      && (move_q.kind != MoveWide || returned_q == sent_q);
  assign done_o = collected && bytes_left <= 16'(PlaneBytes);
  assign busy_o = !(state_q inside {Idle, Hold});
  assign written_o = 32'(collected && move_q.kind inside {MoveWide, MoveSerial} && !move_q.write)
      << (move_q.data + 5'(register_q));

  always_ff @(posedge clk_i) begin
    unique case (state_q)
      Idle: begin
        if (valid_i) begin
          state_q <= Hold;
          move_q  <= move_i;
        end
      end
      Hold: if (quiet_i) state_q <= Settle;
      Settle: begin
        state_q <= Send;
        sent_q <= '0;
        returned_q <= '0;
        unsent_bytes_q <= byte_limit;
      end
      Send: begin
        if (sent) begin
          sent_q <= sent_q + width;
          unsent_bytes_q <= unsent_bytes_q - {width, 2'b00};
          offset_q <= offset_q + (sends_beats ? 32'(4 * Lanes) : move_q.stride);
          if (sent_all) state_q <= Collect;
        end
      end
      default: begin
        if (collected) begin
          state_q <= Hold;
          register_q <= register_q + 3'd1;
        end
      end
    endcase
    if (vector_done_i) returned_q <= returned_q + 11'(Lanes);
    if (done_o || !rst_ni) begin
      state_q <= Idle;
      register_q <= '0;
      offset_q <= '0;
    end
  end

  // Uops

  function automatic logic [12:0] limit_at(logic [10:0] end_pe);
    return {end_pe, 2'b00} < byte_limit ? {end_pe, 2'b00} : byte_limit;
  endfunction

  logic [IndexWidth-1:0] mask_pe;  // whose word holds this piece of a mask
  assign mask_pe = IndexWidth'(sent_q[10:5]);

  always_comb begin
    uop_o = '0;
    scalar_o = '0;
    if (!busy_o) begin
      if (state_q == Hold && quiet_i) begin
        uop_o.valid = 1'b1;
        uop_o.a_source = ARegister;
        uop_o.va = move_q.indexes + 5'(register_q);
        uop_o.holds_predicate = move_q.masked || move_q.kind == MovePack;
        uop_o.vb = move_q.masked ? '0 : move_q.data;
        uop_o.reads_c = 1'b1;
      end
    end else if (move_q.kind == MoveUnpack && state_q == Send) begin
      uop_o.valid = 1'b1;
      uop_o.op = AluUnpack;
      uop_o.b_source = BRow;
      uop_o.writes_predicate = 1'b1;
      uop_o.first_pe = sent_q[9:0];
      uop_o.byte_limit = limit_at(sent_q + width);
      scalar_o = c_i[mask_pe];
    end else if (move_q.kind == MovePack ? state_q == Send
                 : !move_q.write && (vector_done_i || response_i.valid)) begin
      uop_o.valid = 1'b1;
      uop_o.op = AluMove;
      uop_o.b_source = vector_done_i ? BLane : BRow;
      uop_o.reads_c = 1'b1;
      uop_o.writes_word = 1'b1;
      uop_o.masked = move_q.masked;
      if (move_q.kind == MovePack) begin
        uop_o.first_pe   = 10'(mask_pe);
        uop_o.byte_limit = 13'({mask_pe, 2'b00}) + 13'(MaskBits / 8);
        scalar_o = 32'(flags_i[IndexWidth'({mask_pe, 5'd0})+:MaskBits]);
      end else begin
        uop_o.first_pe = vector_done_i ? returned_q[9:0] : response_i.tag[9:0];
        uop_o.byte_limit = limit_at(11'(uop_o.first_pe) + width);
        scalar_o = response_i.rdata;
      end
    end
    if (uop_o.valid) uop_o.vd = move_q.data + 5'(register_q);
  end
endmodule
