// Hands a vector, mesh or DMA instruction to the units that execute it.
//
// A PE keeps its bit of a mask as a predicate, although the mask's bits belong to the words of the
// first PEs. This unit knows which of the two is current for each register, and has the mover
// convert one before an instruction reads the other.
module tw_dispatch
  import tw_pkg::*;
  import tw_isa_pkg::*;
  import tw_core_pkg::*;
#(
    parameter int Side = 4,
    parameter int Border = 2,
    parameter int Planes = 1024,
    parameter bit FourBitWeights = 1'b1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic          valid_i,
    input  decoded_t      decoded_i,
    input  logic [31:0]   word_i,
    input  logic [31:0]   pc_i,
    input  logic [31:0]   rs1_i,
    input  logic [31:0]   rs2_i,
    input  logic [31:0]   rs3_i,
    input  vector_state_t state_i,
    output logic          done_o,
    output fault_e        fault_o,
    output cause_e        cause_o,  // of a cycle in which it is not done

    output logic              push_o,
    output mesh_instruction_t instruction_o,
    input  logic              full_i,

    output logic  move_valid_o,
    output move_t move_o,
    input  logic  move_done_i,

    output logic            weights_valid_o,
    input  logic            weights_ready_i,
    output weight_request_t weights_o,

    output logic   dma_valid_o,
    input  logic   dma_ready_i,
    input  queue_e dma_queue_i,
    input  logic   dma_queue_full_i,
    input  logic   dma_release_i
);
  mesh_instruction_t instruction;
  move_t move;
  logic queues, moves, streams;
  logic [31:0] reads_words, reads_predicates, writes_words, writes_predicates;

  tw_vector_decoder #(
      .Side(Side),
      .Border(Border),
      .Planes(Planes),
      .FourBitWeights(FourBitWeights)
  ) u_decoder (
      .decoded_i,
      .word_i,
      .pc_i,
      .rs1_i,
      .rs2_i,
      .rs3_i,
      .state_i,
      .fault_o,
      .queues_o           (queues),
      .moves_o            (moves),
      .streams_o          (streams),
      .instruction_o      (instruction),
      .move_o             (move),
      .weights_o,
      .reads_words_o      (reads_words),
      .reads_predicates_o (reads_predicates),
      .writes_words_o     (writes_words),
      .writes_predicates_o(writes_predicates)
  );

  logic [31:0] stale_words_q, current_predicates_q, to_pack, to_unpack;
  logic [$clog2(HeldTransfers):0] held_q;
  logic [4:0] converted_q;
  logic copies_mask, converts, goes, is_dma;

  // vmv1r.v, with which clang brings a mask to v0, copies the predicate along with the word.
  assign copies_mask = decoded_i.action == DoMoveRegisters && word_i[19:15] == '0
      && stale_words_q[instruction.va];
  assign to_pack = copies_mask ? '0 : reads_words & stale_words_q;
  assign to_unpack = reads_predicates & ~current_predicates_q;
  assign converts = (to_pack | to_unpack) != '0;

  always_comb begin
    move_o = move;
    if (converts) begin
      move_o = '0;
      move_o.kind = to_pack != '0 ? MovePack : MoveUnpack;
      move_o.bytes = 16'(4 * Side * Side);
      for (int number = 0; number < 32; number++)
        if (to_pack != '0 ? to_pack[number] : to_unpack[number]) move_o.data = 5'(number);
    end
    instruction_o = instruction;
    instruction_o.writes_predicate |= copies_mask;
  end

  assign is_dma = decoded_i.action == DoDma;
  assign goes = valid_i && fault_o == FaultNone;
  assign move_valid_o = goes && (converts || moves);
  // Only the DMA finds fault with a tw.dma, so L2's arbiter need not wait for the decoder.
  assign dma_valid_o = valid_i && is_dma && !full_i && held_q != $bits(held_q)'(HeldTransfers);
  assign weights_valid_o = goes && streams && !converts && !full_i;
  assign push_o = is_dma ? dma_valid_o && dma_ready_i
      : streams ? weights_valid_o && weights_ready_i : goes && queues && !converts && !full_i;
  assign done_o = queues ? push_o : goes && (!moves || (move_done_i && !converts));

  always_ff @(posedge clk_i) begin
    converted_q <= move_o.data;  // it holds for the several cycles of a move
    if (move_done_i && converts) begin
      stale_words_q[converted_q] <= 1'b0;
      current_predicates_q[converted_q] <= 1'b1;
    end else if (done_o) begin
      automatic logic [31:0] masks = copies_mask ? writes_words : writes_predicates;
      stale_words_q <= stale_words_q & ~writes_words | masks;
      current_predicates_q <= current_predicates_q & ~writes_words | masks;
    end
    held_q <= held_q + $bits(held_q)'(push_o && is_dma) - $bits(held_q)'(dma_release_i);
    if (!rst_ni) {stale_words_q, current_predicates_q, held_q} <= '0;
  end

  always_comb begin
    if (is_dma && dma_queue_full_i)
      cause_o = dma_queue_i inside {L2ToLrm, LrmToL2} ? CauseOcm : CauseExternal;
    else if (!converts && !moves) cause_o = CauseCompute;
    else if (converts || move.kind == MoveToScalar) cause_o = CauseArray;
    else cause_o = cause_of_memory(memory_near(rs1_i));
  end
endmodule
