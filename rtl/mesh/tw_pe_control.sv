// Carries each uop down the stages of the PEs, and decides what they forward.
module tw_pe_control
  import tw_core_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input  uop_t       uop_i,
    output logic       late_valid_o,
    output logic [4:0] late_register_o,
    output logic       idle_o,

    output read_control_t    read_o,
    output execute_control_t execute_o,
    output write_control_t   write_o,

    output logic        lrm_claim_o,
    output logic [14:0] lrm_plane_o,  // in the cycle after the claim

    input  logic        alarmed_i,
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

  function automatic forward_e forward_of(logic [4:0] number);
    if (read_q.writes_word && read_q.vd == number) return FromExecute;
    return execute_q.writes_word && execute_q.vd == number ? FromWrite : FromFile;
  endfunction

  always_ff @(posedge clk_i) begin
    read_o <= '{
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
        holds_predicate: uop_i.holds_predicate
    };
    read_q <= uop_i;
    execute_q <= read_q;
    write_q <= execute_q;
    alarm_q <= write_q;
    if (!rst_ni) {read_q, execute_q, write_q, alarm_q} <= '0;
  end

  assign execute_o = '{
          op: execute_q.op,
          signed_a: execute_q.signed_a,
          signed_b: execute_q.signed_b,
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
  assign write_o = '{
          op: write_q.op,
          writes: write_q.writes_word,
          rounding: write_q.rounding,
          vd: write_q.vd
      };

  assign saturated_o = alarmed_i
      && alarm_q.op inside {AluSaturatingAdd, AluSaturatingSub, AluMulRound};
  assign strayed_o = alarmed_i && alarm_q.op == AluLookUp;
  assign strayed_pc_o = alarm_q.pc;
  assign late_valid_o = is_late(read_q.op);
  assign late_register_o = read_q.vd;
  assign idle_o = !(read_q.valid || execute_q.valid || write_q.valid || alarm_q.valid);
  assign lrm_claim_o = uses_lrm(read_q.op);
  assign lrm_plane_o = execute_q.plane;
  assign written_o = 32'(write_q.traced && write_q.writes_word) << write_q.vd;
  assign predicate_written_o = 32'(write_q.traced && write_q.writes_predicate) << write_q.vd;
endmodule
