// Checks a vector or mesh instruction, and says what the mesh is to do for it.
module tw_vector_decoder
  import tw_pkg::*;
  import tw_isa_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int Side = 4,
    parameter int Border = 2,
    parameter int Planes = 1024,
    parameter bit FourBitWeights = 1'b1
) (
    input decoded_t      decoded_i,
    input logic [31:0]   word_i,
    input logic [31:0]   pc_i,
    input logic [31:0]   rs1_i,
    input logic [31:0]   rs2_i,
    input logic [31:0]   rs3_i,
    input vector_state_t state_i,

    output fault_e            fault_o,
    output logic              queues_o,  // instruction_o; with neither, it has nothing to do
    output logic              moves_o,   // move_o
    output logic              streams_o,
    output mesh_instruction_t instruction_o,
    output move_t             move_o,
    output weight_request_t   weights_o,

    // A bit for each register.
    output logic [31:0] reads_words_o,
    output logic [31:0] reads_predicates_o,
    output logic [31:0] writes_words_o,
    output logic [31:0] writes_predicates_o
);
  localparam int Pes = Side * Side;
  localparam int PlaneShift = $clog2(4 * Pes);

  logic [4:0] vd, vs1, vs2;
  logic uses_v0;
  assign {vs2, vs1} = word_i[24:15];
  assign vd = word_i[11:7];
  assign uses_v0 = !word_i[25];

  function automatic alu_op_e op_of(logic [5:0] lane_op);
    unique case (lane_op)
      LaneAdd: return AluAdd;
      LaneSub: return AluSub;
      LaneRsub: return AluReverseSub;
      LaneAnd: return AluAnd;
      LaneOr: return AluOr;
      LaneXor: return AluXor;
      LaneMin: return AluMin;
      LaneMax: return AluMax;
      LaneSll: return AluShiftLeft;
      LaneShr: return AluShiftRight;
      LaneSshr: return AluRoundRight;
      LaneMul: return AluMul;
      LaneMulh: return AluMulHigh;
      LaneSmul: return AluMulRound;
      LaneMacc, LaneMadd: return AluMulAdd;
      LaneNmsac, LaneNmsub: return AluMulSub;
      LaneDiv: return AluQuotient;
      LaneRem: return AluRemainder;
      LaneEq: return AluEq;
      LaneNe: return AluNe;
      LaneLt: return AluLt;
      LaneLe: return AluLe;
      LaneGt: return AluGt;
      LaneSadd: return AluSaturatingAdd;
      LaneSsub: return AluSaturatingSub;
      LaneMerge: return AluMerge;
      default: return AluMove;
    endcase
  endfunction

  // Whether a group of 2 ** `size` registers may start at `number`.
  function automatic logic aligned(logic [4:0] number, logic signed [3:0] size);
    return size <= 4'sd0 || (size <= 4'sd3 && (number & ~(5'h1f << size[1:0])) == '0);
  endfunction

  // Whether `number` is in such a group at `first`, but not its first register.
  function automatic logic within_group(logic [4:0] number, logic [4:0] first, logic [2:0] lmul);
    return !lmul[2] && number != first && number >> lmul[1:0] == first >> lmul[1:0];
  endfunction

  function automatic logic [31:0] repeated(logic [31:0] value, logic [1:0] sew);
    return sew == 2'd0 ? {4{value[7:0]}} : sew == 2'd1 ? {2{value[15:0]}} : value;
  endfunction

  // The first and last of a line of taps, counted from the ring's edge. False if they overreach.
  function automatic logic [6:0] taps_of(logic signed [7:0] first, logic [3:0] more);
    logic signed [8:0] last = 9'(first) + 9'(more);
    return {first >= -8'(Border) && last <= 9'(Border), 3'(first) + 3'(Ring), 3'(last) + 3'(Ring)};
  endfunction

  logic no_type, groups_fit, starts_plane;
  logic signed [3:0] lmul;
  logic [11:0] rows;
  logic [31:0] first_plane;
  assign no_type = state_i.invalid || state_i.resumed;
  assign lmul = 4'($signed(state_i.lmul));
  assign rows = 12'(state_i.groups[5:0]) * 12'(state_i.group_rows[5:0]);
  assign groups_fit = (state_i.groups | state_i.group_rows) >> 6 == '0 && rows != '0
      && rows <= 12'(Side);
  assign first_plane = (rs1_i - LrmBase) >> PlaneShift;
  assign starts_plane = rs1_i[PlaneShift-1:0] == '0 && first_plane < 32'(Planes);

  // Whether that many planes from rs1 on are in the LRM.
  function automatic logic holds_planes(logic [15:0] planes);
    return starts_plane && 17'(first_plane[14:0]) + 17'(planes) <= 17'(Planes);
  endfunction

  function automatic logic [3:0] registers_in(logic [15:0] bytes);
    return 4'(bytes >> PlaneShift) + 4'(bytes[PlaneShift-1:0] != '0);
  endfunction

  mesh_instruction_t mesh;
  logic illegal, lacking, misses_lrm;

  always_comb begin
    logic [1:0] width;
    logic signed [3:0] emul;
    logic [3:0] count, words;
    logic [4:0] packed_first, wide_first;
    logic [6:0] tap_rows, tap_columns;
    logic whole, unit, partial, packs;

    {width, emul, count, tap_rows, tap_columns, whole, unit, partial} = '0;
    {words, packed_first, wide_first, packs} = '0;
    {illegal, lacking, misses_lrm, queues_o, moves_o, streams_o} = '0;
    {reads_words_o, reads_predicates_o, writes_words_o, writes_predicates_o} = '0;
    move_o = '0;
    weights_o = '0;
    mesh = '0;
    mesh.vd = vd;
    mesh.va = vs2;
    mesh.vb = vs1;
    mesh.signed_a = decoded_i.signed_a;
    mesh.signed_b = decoded_i.signed_b;
    mesh.rounding = state_i.rounding;
    mesh.writes_word = 1'b1;
    mesh.length = state_i.vl << state_i.sew;
    mesh.rows = rows[5:0];
    mesh.pc = pc_i;

    unique case (decoded_i.action)
      DoLanes: begin
        mesh.op = op_of(decoded_i.variant);
        mesh.reads_a = mesh.op != AluMove;
        mesh.b_source = decoded_i.variant == LaneIndex ? BIndex
            : decoded_i.vector_b ? BRegister : BRow;
        mesh.reads_c = mesh.op inside {AluMulAdd, AluMulSub};
        mesh.multiplies_c = decoded_i.variant inside {LaneMadd, LaneNmsub};
        mesh.masked = uses_v0 && mesh.op != AluMerge;
        mesh.writes_word = !decoded_i.to_mask;
        mesh.writes_predicate = decoded_i.to_mask;
        mesh.scalar = repeated(decoded_i.immediate_b ? 32'($signed(vs1)) : rs1_i, state_i.sew);
        reads_predicates_o[0] = uses_v0;
        queues_o = state_i.vl != '0;
        illegal = no_type || !aligned(vs2, lmul) || (decoded_i.vector_b && !aligned(vs1, lmul))
            || (decoded_i.to_mask ? within_group(vd, vs2, state_i.lmul)
                                    || (decoded_i.vector_b && within_group(vd, vs1, state_i.lmul))
                                  : !aligned(vd, lmul) || (uses_v0 && vd == '0));
        lacking = ((uses_v0 || decoded_i.to_mask) && state_i.vl > 16'(Pes))
            || (state_i.sew != 2'd2
                && (uses_v0 || !(decoded_i.variant inside {LaneMove, LaneAnd, LaneOr, LaneXor})));
      end

      DoMaskLogic: begin
        mesh.op = AluPredicates;
        mesh.truth = decoded_i.variant[3:0];
        mesh.writes_word = 1'b0;
        mesh.writes_predicate = 1'b1;
        mesh.length = state_i.vl << 2;
        reads_predicates_o = 32'd1 << vs1 | 32'd1 << vs2;
        queues_o = state_i.vl != '0;
        illegal = no_type;
        lacking = state_i.vl > 16'(Pes);
      end

      DoMoveRegisters: begin
        mesh.op = AluCopy;
        mesh.reads_a = 1'b1;
        mesh.truth = 4'b1100;
        mesh.length = (16'(vs1[2:0]) + 16'd1) << PlaneShift;
        queues_o = 1'b1;
        illegal = state_i.resumed || ((vd[2:0] | vs2[2:0]) & vs1[2:0]) != '0;
      end

      DoPermute: begin
        mesh.op = AluMove;
        mesh.b_source = BRow;
        mesh.length = 16'd1 << state_i.sew;
        mesh.scalar = rs1_i;
        move_o.kind = MoveToScalar;
        move_o.data = vs2;
        move_o.bytes = 16'd4;
        moves_o = decoded_i.variant == PermuteToScalar;
        queues_o = !moves_o && state_i.vl != '0;
        reads_words_o[vs2] = moves_o;
        illegal = no_type;
      end

      DoVectorAccess: begin
        whole = decoded_i.variant == AddressRegisters;
        unit = whole || decoded_i.variant == AddressUnit;
        move_o.indexed = decoded_i.variant == AddressIndexed;
        width = word_i[14] ? word_i[13:12] : 2'd0;
        emul = lmul + 4'(width) - 4'(state_i.sew);
        mesh.length = whole ? (16'(word_i[31:29]) + 16'd1) << PlaneShift : state_i.vl << width;
        mesh.op = move_o.indexed ? AluLookUp : decoded_i.stores ? AluStore : AluLoad;
        mesh.reads_a = move_o.indexed;
        mesh.b_source = move_o.indexed ? BRow : BKept;
        mesh.reads_c = decoded_i.stores;
        mesh.masked = uses_v0;
        mesh.writes_word = !decoded_i.stores;
        mesh.scalar = move_o.indexed ? rs1_i - LrmBase : first_plane;
        reads_predicates_o[0] = uses_v0;

        move_o.kind = memory_near(rs1_i) == MemL2 && (unit || move_o.indexed)
            && mesh.length[1:0] == '0 ? MoveWide : MoveSerial;
        move_o.write = decoded_i.stores;
        move_o.masked = uses_v0;
        move_o.data = vd;
        move_o.indexes = vs2;
        move_o.bytes = mesh.length;
        move_o.base = rs1_i;
        move_o.stride = unit ? 32'd4 : rs2_i;
        if (mesh.length != '0) begin
          queues_o = move_o.indexed ? !decoded_i.stores && memory_near(rs1_i) == MemLrm
              : unit && holds_planes(16'(registers_in(mesh.length)));
          moves_o = !queues_o;
        end
        if (whole) illegal = state_i.resumed || (vd[2:0] & word_i[31:29]) != '0;
        else
          illegal = no_type || !aligned(vd, move_o.indexed ? lmul : emul)
              || (move_o.indexed && !aligned(vs2, emul))
              || (uses_v0 && !decoded_i.stores && vd == '0);
        lacking = (move_o.indexed && state_i.sew != 2'd2)
            || (uses_v0 && (width != 2'd2 || state_i.vl > 16'(Pes)));
      end

      DoShift: begin
        mesh.kind = MeshShift;
        mesh.op = AluCopy;
        mesh.reads_a = 1'b1;
        mesh.reads_c = 1'b1;
        mesh.va = vs1;
        mesh.length = 16'd1 << PlaneShift;
        mesh.scalar = rs2_i;
        queues_o = 1'b1;
      end

      DoPack, DoUnpack: begin
        words = 4'(word_i[25]) + 4'd1;
        packs = decoded_i.action == DoPack;
        {packed_first, wide_first} = packs ? {vd, vs1} : {vs1, vd};
        mesh.kind = packs ? MeshPack : MeshUnpack;
        mesh.op = packs ? AluPackBytes : AluTakeByte;
        mesh.reads_a = 1'b1;
        mesh.b_source = packs ? BRegister : BRow;
        mesh.va = vs1;
        mesh.length = 16'(words) << (packs ? PlaneShift : PlaneShift + 2);
        queues_o = 1'b1;
        illegal = 6'(packed_first) + 6'(words) > 6'd32 || 6'(wide_first) + (6'(words) << 2) > 6'd32
            || (registers_of(packed_first, words) & registers_of(wide_first, words << 2)) != '0;
      end

      DoByteMax: begin
        mesh.op = AluMaxBytes;
        mesh.reads_a = 1'b1;
        mesh.b_source = BRegister;
        mesh.length = 16'd1 << PlaneShift;
        queues_o = 1'b1;
      end

      DoLookUp: begin
        mesh.op = AluTable;
        mesh.reads_a = 1'b1;
        mesh.b_source = BRow;
        mesh.length = 16'd1 << PlaneShift << word_i[26:25];
        mesh.scalar = {rs3_i[15:0], first_plane[15:0]};
        queues_o = 1'b1;
        illegal = !aligned(vd | vs2, 4'(word_i[26:25]));
        misses_lrm = rs3_i[31:15] != '0 || !holds_planes(rs3_i[15:0] + 16'd1);
      end

      DoLoadGroups: begin
        count = 4'(word_i[27:25]) + 4'd1;
        mesh.kind = MeshGroups;
        mesh.length = 16'd1;
        mesh.scalar = mac_shape_t'{last_accumulator: word_i[27:25], default: '0};
        partial = rows != 12'(Side);
        weights_o.address = rs1_i;
        weights_o.group_stride = rs2_i;
        weights_o.steps = 21'd1;
        {queues_o, streams_o} = '1;
        illegal = !groups_fit || 6'(vd) + 6'(count) > 6'd32;
      end

      DoMac: begin
        count = 4'(rs3_i[18:16]) + 4'd1;
        tap_rows = taps_of(state_i.taps[15:8], state_i.taps[23:20]);
        tap_columns = taps_of(state_i.taps[7:0], state_i.taps[19:16]);
        mesh.kind = MeshMac;
        mesh.reads_c = 1'b1;
        mesh.signed_b = rs3_i[21];
        mesh.length = rs3_i[15:0];
        mesh.scalar = mac_shape_t'{
            plane: first_plane[14:0],
            first_row: tap_rows[5:3],
            last_row: tap_rows[2:0],
            first_column: tap_columns[5:3],
            last_column: tap_columns[2:0],
            last_accumulator: rs3_i[18:16],
            signed_data: rs3_i[20],
            four_bit: rs3_i[22]
        };
        weights_o.address = rs2_i;
        weights_o.group_stride = state_i.weight_group_stride;
        weights_o.step_stride = state_i.weight_step;
        weights_o.steps = 21'(rs3_i[15:0]) * 21'(5'(5'(state_i.taps[22:20]) + 5'd1)
                                                 * 5'(5'(state_i.taps[18:16]) + 5'd1));
        weights_o.four_bit = rs3_i[22];
        queues_o = mesh.length != '0;
        streams_o = queues_o;
        illegal = rs3_i[31:23] != '0 || rs3_i[19] || (rs3_i[22] && !FourBitWeights) || !groups_fit
            || 6'(vd) + 6'(count) > 6'd32 || state_i.taps[31:24] != '0 || !tap_rows[6]
            || !tap_columns[6];
        misses_lrm = queues_o && !holds_planes(mesh.length);
      end

      DoDma: begin
        mesh.kind = MeshRelease;
        mesh.writes_word = 1'b0;
        queues_o = 1'b1;
      end

      default: ;
    endcase

    if (streams_o) begin
      weights_o.accumulators = count;
      weights_o.groups = state_i.groups[5:0];
      weights_o.group_rows = state_i.group_rows[5:0];
      weights_o.pc = pc_i;
    end

    // What is only partly written is read too.
    if (queues_o || (moves_o && decoded_i.action == DoVectorAccess)) begin
      if (!streams_o) count = registers_in(mesh.length);
      partial |= mesh.masked || (!streams_o && mesh.length[PlaneShift-1:0] != '0);
      if (words != '0) reads_words_o |= registers_of(vs1, packs ? words << 2 : words);
      else if (mesh.reads_a) reads_words_o |= registers_of(mesh.va, count);
      if (mesh.b_source == BRegister) reads_words_o |= registers_of(vs1, count);
      if (mesh.writes_word) writes_words_o = registers_of(vd, count);
      if (mesh.reads_c || (mesh.writes_word && partial)) reads_words_o |= registers_of(vd, count);
      writes_predicates_o[vd] = mesh.writes_predicate;
      if (partial) reads_predicates_o |= writes_predicates_o;
    end else begin
      reads_predicates_o = '0;
    end
  end

  assign instruction_o = mesh;
  assign fault_o = illegal ? FaultIllegal : lacking ? FaultLacking
      : misses_lrm ? FaultRead : FaultNone;

  logic unused;
  assign unused = ^word_i;
endmodule
