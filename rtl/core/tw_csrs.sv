// The control and status registers, with the instructions that set them: csrr* and vsetvl*.
module tw_csrs
  import tw_isa_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int Side = 4
) (
    input logic clk_i,
    input logic launch_i,

    input  logic        is_csr_i,
    input  logic        is_vsetvl_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input  logic [31:0] word_i,  // its opcode is already decoded
    /* verilator lint_on UNUSEDSIGNAL */
    input  logic [31:0] rs1_i,
    input  logic [31:0] rs2_i,
    input  logic        retires_i,
    output logic [31:0] result_o,
    output logic        illegal_o,
    output logic        drains_o,  // it waits until the mesh is idle

    input logic        saturated_i,
    input logic [47:0] cycles_i,
    input logic [47:0] instructions_i,

    // For the host, and for the status of an interrupt.
    input  logic                          parameter_write_i,
    input  logic [$clog2(Parameters)-1:0] parameter_i,
    input  logic [                  31:0] parameter_wdata_i,
    output logic [                  31:0] parameter_rdata_o,

    output vector_state_t         state_o,
    output logic [RegionBits-1:0] region_o
);
  localparam int PlaneBytes = 4 * Side * Side;

  vector_state_t state_q;
  logic [$clog2(8*PlaneBytes)-1:0] vstart_q;
  logic [1:0] policies_q;  // vma and vta, which change nothing
  logic vxsat_q;
  logic [31:0] parameters_q[Parameters];

  logic [11:0] number;
  logic [4:0] source;
  logic [31:0] operand, old, written;
  logic exists, writes, is_parameter;
  assign number = word_i[31:20];
  assign source = word_i[19:15];
  assign operand = word_i[14] ? 32'(source) : rs1_i;
  assign writes = !word_i[13] || source != '0;
  assign written = !word_i[13] ? operand : word_i[12] ? old & ~operand : old | operand;
  assign is_parameter = number[11:3] == CsrParameter[11:3];

  always_comb begin
    exists = 1'b1;
    old = '0;
    unique case (number)
      CsrVstart: old = 32'(vstart_q);
      CsrVxsat: old = 32'(vxsat_q);
      CsrVxrm: old = 32'(state_q.rounding);
      CsrVcsr: old = 32'({state_q.rounding, vxsat_q});
      CsrVl: old = 32'(state_q.vl);
      CsrVtype:
      old = state_q.invalid ? 32'h8000_0000 : 32'({policies_q, 1'b0, state_q.sew, state_q.lmul});
      CsrVlenb: old = 32'(PlaneBytes);
      CsrCycle: old = cycles_i[31:0];
      CsrCycleh: old = 32'(cycles_i[47:32]);
      CsrInstret: old = instructions_i[31:0];
      CsrInstreth: old = 32'(instructions_i[47:32]);
      CsrMhartid: old = '0;
      CsrCores, CsrClusters, CsrLaunched: old = 32'd1;
      CsrGroupRows: old = state_q.group_rows;
      CsrGroups: old = state_q.groups;
      CsrWeightStep: old = state_q.weight_step;
      CsrWeightGroupStride: old = state_q.weight_group_stride;
      CsrTaps: old = state_q.taps;
      CsrRegion: old = 32'(region_o);
      default: begin
        exists = is_parameter;
        old = parameters_q[number[2:0]];
      end
    endcase
  end

  assign illegal_o = is_csr_i && (!exists || (writes && number[11:10] == 2'b11)
      || (writes && number == CsrRegion && written[31:RegionBits] != '0));
  assign drains_o = is_csr_i && number inside {CsrVxsat, CsrVcsr, CsrRegion, CsrCycle, CsrCycleh};

  logic [31:0] vtype, length;
  logic [15:0] vlmax, vl;
  logic signed [3:0] scale;  // the logarithm of LMUL over an element's bytes
  logic vtype_fits;
  always_comb begin
    if (!word_i[31]) vtype = 32'(word_i[30:20]);
    else vtype = word_i[30] ? 32'(word_i[29:20]) : rs2_i;
    if (word_i[31:30] == 2'b11) length = 32'(source);
    else if (source != '0) length = rs1_i;
    else length = word_i[11:7] != '0 ? '1 : 32'(state_q.vl);
    scale = 4'($signed(vtype[2:0])) - 4'(vtype[4:3]);
    vtype_fits = vtype[31:8] == '0 && vtype[5:3] <= 3'd2 && scale >= -4'sd2;
    vlmax = 16'(PlaneBytes / 4) << 3'(scale + 4'sd2);
    vl = !vtype_fits ? '0 : length < 32'(vlmax) ? length[15:0] : vlmax;
  end

  assign result_o = is_vsetvl_i ? 32'(vl) : old;

  always_ff @(posedge clk_i) begin
    if (saturated_i) vxsat_q <= 1'b1;
    if (retires_i && is_vsetvl_i) begin
      state_q.invalid <= !vtype_fits;
      state_q.vl <= vl;
      {policies_q, state_q.sew, state_q.lmul} <= {vtype[7:6], vtype[4:0]};
      vstart_q <= '0;
    end
    if (retires_i && is_csr_i && writes) begin
      unique case (number)
        CsrVstart: vstart_q <= written[$bits(vstart_q)-1:0];
        CsrVxsat: vxsat_q <= written[0];
        CsrVxrm: state_q.rounding <= written[1:0];
        CsrVcsr: {state_q.rounding, vxsat_q} <= written[2:0];
        CsrGroupRows: state_q.group_rows <= written;
        CsrGroups: state_q.groups <= written;
        CsrWeightStep: state_q.weight_step <= written;
        CsrWeightGroupStride: state_q.weight_group_stride <= written;
        CsrTaps: state_q.taps <= written;
        CsrRegion: region_o <= written[RegionBits-1:0];
        default: parameters_q[number[2:0]] <= written;
      endcase
    end else if (parameter_write_i) begin
      parameters_q[parameter_i] <= parameter_wdata_i;
    end
    if (launch_i) begin
      state_q <= '{invalid: 1'b1, group_rows: 32'(Side), groups: 32'd1, default: '0};
      {vstart_q, vxsat_q, region_o} <= '0;
    end
  end

  always_comb begin
    state_o = state_q;
    state_o.resumed = vstart_q != '0;
  end

  assign parameter_rdata_o = parameters_q[parameter_i];
endmodule
