// The PEs, the links between them, and the pipeline that carries uops to them.
module tw_pe_array
  import tw_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int Side = 4,
    parameter int Macs = 16,
    parameter int Planes = 1024,
    localparam int Pes = Side * Side,
    localparam int Lanes = lanes_of(Side),
    localparam int HaloSide = Side + 2 * Ring,
    localparam int PlaneWidth = $clog2(Planes)
) (
    input logic clk_i,
    input logic rst_ni,

    // The words are operands of the uop of the cycle before.
    input  uop_t        uop_i,
    input  logic [31:0] row_words_i [ Side],
    input  logic [31:0] lane_words_i[Lanes],
    output logic        late_valid_o,
    output logic [ 4:0] late_register_o,
    output logic        idle_o,

    // The operands that the PEs hold, two cycles after a uop. A flag is above each a.
    output logic [32:0] a_o[Pes],
    output logic [31:0] c_o[Pes],

    input mac_control_t            mac_i,
    input logic [31:0]             mac_data_i [Pes],
    input logic [Macs/4-1:0][31:0] weights_i  [Side],
    input logic [PlaneWidth-1:0]   mac_plane_i,

    output logic                  lrm_claim_o,
    output logic                  lrm_write_o,
    output logic [PlaneWidth-1:0] lrm_plane_o[Pes],
    output logic [           3:0] lrm_bytes_o[Pes],
    input  logic [          31:0] lrm_rdata_i[HaloSide][HaloSide],

    output logic        saturated_o,
    output logic        strayed_o,
    output logic [31:0] strayed_pc_o,

    // What the write stage ends, for the trace.
    output logic [31:0] written_o,
    output logic [31:0] predicate_written_o
);
  /* verilator lint_off UNUSEDSIGNAL */
  uop_t read_q, execute_q, write_q, alarm_q;  // each uses its own fields
  /* verilator lint_on UNUSEDSIGNAL */
  read_control_t read_control_q;
  execute_control_t execute_control;
  write_control_t write_control;

  function automatic forward_e forward_of(logic [4:0] number);
    if (read_q.writes_word && read_q.vd == number) return FromExecute;
    return execute_q.writes_word && execute_q.vd == number ? FromWrite : FromFile;
  endfunction

  always_ff @(posedge clk_i) begin
    read_control_q <= '{
        a_source: uop_i.a_source,
        b_source: uop_i.b_source,
        reads_c: uop_i.reads_c,
        va: uop_i.va,
        vb: uop_i.vb,
        vc: uop_i.vd,
        forward_a: forward_of(uop_i.va),
        forward_b: forward_of(uop_i.vb),
        forward_c: forward_of(uop_i.vd),
        multiplies: is_multiply(uop_i.op),
        multiplies_c: uop_i.multiplies_c,
        signed_a: uop_i.signed_a,
        signed_b: uop_i.signed_b,
        holds_predicate: uop_i.holds_predicate
    };
    read_q <= uop_i;
    execute_q <= read_q;
    write_q <= execute_q;
    alarm_q <= write_q;
    if (!rst_ni) {read_q, execute_q, write_q, alarm_q} <= '0;
  end

  assign execute_control = '{
          op: execute_q.op,
          is_signed: execute_q.signed_a,
          multiplies_c: execute_q.multiplies_c,
          masked: execute_q.masked,
          writes_predicate: execute_q.writes_predicate,
          rounding: execute_q.rounding,
          truth: execute_q.truth,
          va: execute_q.va,
          vb: execute_q.vb,
          vd: execute_q.vd,
          first_pe: execute_q.first_pe,
          byte_limit: execute_q.byte_limit
      };
  assign write_control = '{
          op: write_q.op,
          writes: write_q.writes_word,
          rounding: write_q.rounding,
          vd: write_q.vd
      };

  logic [PlaneWidth-1:0] plane;
  logic alarms[Pes];
  assign plane = uses_lrm(execute_q.op) ? execute_q.plane[PlaneWidth-1:0] : mac_plane_i;

  for (genvar pe = 0; pe < Pes; pe++) begin : gen_pes
    localparam int Y = pe / Side;
    localparam int X = pe % Side;

    tw_pe #(
        .Side  (Side),
        .Macs  (Macs),
        .Planes(Planes)
    ) u_pe (
        .clk_i,
        .index_i    ($clog2(Pes)'(pe)),
        .read_i     (read_control_q),
        .execute_i  (execute_control),
        .write_i    (write_control),
        .mac_i,
        .row_word_i (row_words_i[Y]),
        .lane_word_i(lane_words_i[pe%Lanes]),
        .north_i    (Y > 0 ? a_o[(pe+Pes-Side)%Pes] : '0),
        .south_i    (Y < Side - 1 ? a_o[(pe+Side)%Pes] : '0),
        .west_i     (X > 0 ? a_o[(pe+Pes-1)%Pes] : '0),
        .east_i     (X < Side - 1 ? a_o[(pe+1)%Pes] : '0),
        .a_o        (a_o[pe]),
        .c_o        (c_o[pe]),
        .mac_data_i (mac_data_i[pe]),
        .weights_i  (weights_i[Y]),
        .plane_i    (plane),
        .lrm_plane_o(lrm_plane_o[pe]),
        .lrm_bytes_o(lrm_bytes_o[pe]),
        .lrm_rdata_i(lrm_rdata_i[Y+Ring][X+Ring]),
        .alarm_o    (alarms[pe])
    );
  end

  logic alarmed;
  always_comb begin
    alarmed = 1'b0;
    if (alarm_q.op inside {AluSaturatingAdd, AluSaturatingSub, AluMulRound, AluLookUp})
      for (int pe = 0; pe < Pes; pe++) alarmed |= alarms[pe];
  end

  assign saturated_o = alarmed && alarm_q.op != AluLookUp;
  assign strayed_o = alarmed && alarm_q.op == AluLookUp;
  assign strayed_pc_o = alarm_q.pc;
  assign late_valid_o = is_late(read_q.op);
  assign late_register_o = read_q.vd;
  assign idle_o = !(read_q.valid || execute_q.valid || write_q.valid || alarm_q.valid);
  assign lrm_claim_o = uses_lrm(read_q.op);
  assign lrm_write_o = execute_q.op == AluStore;
  assign written_o = 32'(write_q.traced && write_q.writes_word) << write_q.vd;
  assign predicate_written_o = 32'(write_q.traced && write_q.writes_predicate) << write_q.vd;
endmodule
