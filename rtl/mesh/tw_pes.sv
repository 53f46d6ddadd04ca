// The processing elements. Each has one word and one predicate of every vector register, an ALU, a
// divider and the MACs.
//
// The ALU's pipeline is read, execute, write, and a result is forwarded from either of the last
// two. The MACs add straight into the register file, each lane through a port of its own to its
// share of the registers, so they never wait for the ALU.
//
// A PE is one turn of the loops here, and not an instance, because Verilator would compile every
// instance apart. Turns share nothing but control, and the links that tw.shift uses.
module tw_pes
  import tw_pkg::*;
  import tw_core_pkg::*;
  import tw_arithmetic_pkg::*;
#(
    parameter int Side = 4,
    parameter int Macs = 16,
    parameter int Planes = 1024,
    localparam int Pes = Side * Side,
    localparam int Lanes = lanes_of(Side),
    localparam int HaloSide = Side + 2 * Ring,
    localparam int MacLanes = Macs / 4,
    localparam int PlaneWidth = $clog2(Planes)
) (
    input logic clk_i,

    input read_control_t    read_i,
    input execute_control_t execute_i,
    input write_control_t   write_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input mac_control_t     mac_i,  // has room for the most lanes
    /* verilator lint_on UNUSEDSIGNAL */

    // Operands. The flag beside a is 0 if its word came from off the mesh.
    input  logic [ Side-1:0][31:0] row_words_i,
    input  logic [Lanes-1:0][31:0] lane_words_i,
    output logic [  Pes-1:0][31:0] a_o,
    output logic [  Pes-1:0]       flags_o,
    output logic [  Pes-1:0][31:0] c_o,

    input logic [ Pes-1:0][31:0]               mac_data_i,
    input logic [Side-1:0][MacLanes-1:0][31:0] weights_i,

    // The LRM is addressed in the execute stage, and answers in the write stage.
    input  logic [PlaneWidth-1:0] plane_i,
    output logic [PlaneWidth-1:0] lrm_plane_o[Pes],
    output logic [           3:0] lrm_bytes_o[Pes],
    input  logic [          31:0] lrm_rdata_i[HaloSide][HaloSide],

    output logic [Pes-1:0] alarms_o  // after the write stage: it saturated, or a look-up left it
);
  localparam int PlaneShift = $clog2(4 * Pes);

  typedef logic [Pes-1:0][31:0] plane_t;

  plane_t registers_q[32];
  logic [Pes-1:0] predicates_q[32];

  plane_t a_q, b_q, c_q;
  logic [Pes-1:0] flags_q;
  // The multiplier has operands of its own, so that it is still during other operations.
  plane_t multiplicands_q, multipliers_q;

  plane_t early, early_q, results;
  logic [Pes-1:0][63:0] products_q;
  logic [Pes-1:0][3:0] bytes, bytes_q;
  logic [Pes-1:0] conditions, conditions_q, alarms;

  // Read

  function automatic logic [31:0] operand(logic [$clog2(Pes)-1:0] pe, logic [4:0] number,
                                          forward_e from);
    return from == FromExecute ? early[pe] : from == FromWrite ? results[pe]
        : registers_q[number][pe];
  endfunction

  localparam logic [Pes-1:0] FirstColumn = {Side{{Side - 1{1'b0}}, 1'b1}};
  localparam logic [Pes-1:0] LastColumn = FirstColumn << (Side - 1);

  // A word that crosses an edge loses its flag, so what it holds does not matter.
  plane_t hopped;

  always_comb begin
    unique case (read_i.a_source)
      ANorth:  hopped = a_q << 32 * Side;
      ASouth:  hopped = a_q >> 32 * Side;
      AWest:   hopped = a_q << 32;
      AEast:   hopped = a_q >> 32;
      default: hopped = a_q;
    endcase
  end

  always_ff @(posedge clk_i) begin
    unique case (read_i.a_source)
      ARegister: flags_q <= read_i.holds_predicate ? predicates_q[read_i.vb] : '1;
      ANorth: flags_q <= flags_q << Side;
      ASouth: flags_q <= flags_q >> Side;
      AWest: flags_q <= flags_q << 1 & ~FirstColumn;
      AEast: flags_q <= flags_q >> 1 & ~LastColumn;
      default: ;
    endcase
  end

  always_ff @(posedge clk_i) begin
    if (read_i.a_source != AKept || read_i.b_source != BKept || read_i.reads_c) begin
      for (int pe = 0; pe < Pes; pe++) begin
        automatic logic [31:0] a = operand($clog2(Pes)'(pe), read_i.va, read_i.forward_a);
        automatic logic [31:0] c = operand($clog2(Pes)'(pe), read_i.vc, read_i.forward_c);
        automatic logic [31:0] b = row_words_i[pe/Side];
        if (read_i.b_source == BRegister) b = operand($clog2(Pes)'(pe), read_i.vb, read_i.forward_b);
        else if (read_i.b_source == BIndex) b |= 32'(pe);
        else if (read_i.b_source == BLane) b = lane_words_i[pe%Lanes];

        if (read_i.multiplies) begin
          multiplicands_q[pe] <= read_i.multiplies_c ? c : a;
          multipliers_q[pe]   <= b;
        end else if (read_i.b_source != BKept) begin
          b_q[pe] <= b;
        end
        if (read_i.reads_c) c_q[pe] <= c;
        if (read_i.a_source == ARegister) begin
          if (!read_i.multiplies || read_i.multiplies_c) a_q[pe] <= a;
        end else if (read_i.a_source != AKept) begin
          a_q[pe] <= hopped[pe];
        end
      end
    end
  end

  assign a_o = a_q;
  assign flags_o = flags_q;
  assign c_o = c_q;

  // Execute

  plane_t divided;

  tw_divider #(
      .Count(Pes)
  ) u_dividers (
      .clk_i,
      .begin_i    (execute_i.op == AluDivideBegin),
      .step_i     (execute_i.op == AluDivideStep),
      .end_i      (execute_i.op inside {AluQuotient, AluRemainder}),
      .signed_i   (execute_i.signed_a),
      .remainder_i(execute_i.op == AluRemainder),
      .dividends_i(a_q),
      .divisors_i (b_q),
      .results_o  (divided)
  );

  logic [Pes-1:0] mask, enabled;
  assign mask = predicates_q[0];
  assign enabled = (execute_i.masked ? mask : '1) & (execute_i.op == AluCopy ? flags_q : '1)
      & {Pes{1'b1}} << execute_i.first_pe;

  always_comb begin
    outcome_t outcome;
    logic [3:0] active;

    {outcome, active} = '0;
    early = c_q;
    bytes = '0;
    conditions = '0;
    if (execute_i.op != AluNone) begin
      for (int pe = 0; pe < Pes; pe++) begin
        if (!enabled[pe] || 11'(pe) > execute_i.byte_limit[12:2]) active = '0;
        else if (11'(pe) < execute_i.byte_limit[12:2]) active = 4'hf;
        else active = ~(4'hf << execute_i.byte_limit[1:0]);

        // A late operation passes on what its product is added to.
        if (is_late(execute_i.op)) outcome = {1'b0, execute_i.multiplies_c ? a_q[pe] : c_q[pe]};
        else
          outcome = compute(execute_i.op, a_q[pe], b_q[pe], early_q[pe][31:16], mask[pe],
                            execute_i.signed_a, execute_i.rounding) | 33'(divided[pe]);
        early[pe] = merge_bytes(active, outcome.value, c_q[pe]);
        bytes[pe] = active;
        if (outcome.condition && active[0]) conditions[pe] = 1'b1;
      end
    end
  end

  logic [Pes-1:0] strays;

  always_comb begin
    logic [31:0] offset;

    offset = '0;
    strays = '0;
    for (int pe = 0; pe < Pes; pe++) lrm_plane_o[pe] = plane_i;
    for (int pe = 0; pe < Pes; pe++) lrm_bytes_o[pe] = bytes[pe];
    if (execute_i.op == AluLookUp) begin
      for (int pe = 0; pe < Pes; pe++) begin
        offset = a_q[pe] + b_q[pe];
        lrm_plane_o[pe] = offset[PlaneShift+:PlaneWidth];
        strays[pe] = bytes[pe][0] && (offset[PlaneShift-1:0] != PlaneShift'(4 * pe)
                                      || offset >> PlaneShift >= 32'(Planes));
      end
    end else if (execute_i.op == AluTable) begin
      for (int pe = 0; pe < Pes; pe++) begin
        if (!a_q[pe][31])
          lrm_plane_o[pe] += a_q[pe][30:0] > 31'(b_q[pe][PlaneWidth-1:0])
              ? b_q[pe][PlaneWidth-1:0] : a_q[pe][PlaneWidth-1:0];
      end
    end
  end

  function automatic logic signed [63:0] factor(logic [31:0] word, logic is_signed);
    return {{32{is_signed && word[31]}}, word};
  endfunction

  always_ff @(posedge clk_i) begin
    if (execute_i.op != AluNone) begin
      early_q <= early;
      bytes_q <= bytes;
      conditions_q <= conditions | strays;
    end
    if (is_multiply(execute_i.op))
      for (int pe = 0; pe < Pes; pe++)
        products_q[pe] <= factor(multiplicands_q[pe], execute_i.signed_a)
            * factor(multipliers_q[pe], execute_i.signed_b);
    if (execute_i.writes_predicate) begin
      automatic logic [Pes-1:0] predicates = predicates_q[execute_i.vd];
      for (int pe = 0; pe < Pes; pe++) begin
        if (bytes[pe][0]) begin
          unique case (execute_i.op)
            AluUnpack: predicates[pe] = b_q[pe][pe%32];
            AluPredicates, AluCopy:
            predicates[pe] = execute_i.truth[{
              predicates_q[execute_i.va][pe], predicates_q[execute_i.vb][pe]
            }];
            default: predicates[pe] = conditions[pe];
          endcase
        end
      end
      predicates_q[execute_i.vd] <= predicates;
    end
  end

  // Write

  always_comb begin
    outcome_t outcome;

    outcome = '0;
    results = early_q;
    alarms  = conditions_q;
    if (is_late(write_i.op)) begin
      for (int pe = 0; pe < Pes; pe++) begin
        if (is_multiply(write_i.op))
          outcome = finish_product(write_i.op, products_q[pe], early_q[pe], write_i.rounding);
        else outcome = {1'b0, lrm_rdata_i[pe/Side+Ring][pe%Side+Ring]};
        results[pe] = merge_bytes(bytes_q[pe], outcome.value, early_q[pe]);
        if (outcome.condition && bytes_q[pe][0]) alarms[pe] = 1'b1;
      end
    end
  end

  logic [MacLanes-1:0][Pes-1:0][31:0] dots;

  tw_macs #(
      .Side (Side),
      .Lanes(MacLanes)
  ) u_macs (
      .clk_i,
      .captures_i      (mac_i.captures),
      .data_i          (mac_data_i),
      .multiplies_i    (mac_i.multiplies),
      .passes_i        (mac_i.passes),
      .signed_data_i   (mac_i.signed_data),
      .signed_weights_i(mac_i.signed_weights),
      .weights_i,
      .dots_o          (dots)
  );

  always_ff @(posedge clk_i) begin
    if (write_i.writes) begin
      registers_q[write_i.vd] <= results;
      alarms_o <= alarms;
    end
    for (int lane = 0; lane < MacLanes; lane++) begin
      if (mac_i.accumulates[lane]) begin
        automatic logic [4:0] number = 5'({mac_i.slot[lane], $clog2(MacLanes)'(lane)});
        automatic plane_t sums;
        for (int pe = 0; pe < Pes; pe++)
          sums[pe] = (6'(pe / Side) < mac_i.replaced_rows ? '0 : registers_q[number][pe])
              + dots[lane][pe];
        registers_q[number] <= sums;
      end
    end
  end
endmodule
