// What passes between the scalar pipeline, the sequencer and the PEs. The host's side of
// the states, counters and faults is in sim/model.h.
package tw_core_pkg;
  /* verilator lint_off UNUSEDPARAM */
  localparam logic [31:0] ReturnAddress = 32'h100;  // a jump here ends a launch
  localparam int MeshQueueDepth = 64;
  localparam int HeldTransfers = 16;  // that tw.dma has queued and the mesh has not yet released
  localparam int AccessesUnderWay = 32;
  localparam int DivideSteps = 32;
  localparam int RegionBits = 20;
  localparam int Parameters = 8;
  localparam int Counters = 15;
  localparam int MaxMacLanes = 8;  // a lane adds four products to one accumulator
  /* verilator lint_on UNUSEDPARAM */

  typedef enum logic [1:0] {
    CoreIdle,
    CoreRunning,
    CorePaused,
    CoreFaulted
  } core_state_e;

  typedef enum logic [2:0] {
    CauseCompute,
    CauseMac,
    CauseArray,
    CauseOcm,
    CauseExternal
  } cause_e;

  // The counters after those of the causes.
  typedef enum logic [3:0] {
    CountCycles = 4'd5,
    CountInstructions,
    CountFetchMisses,
    CountLaneOps,
    CountProducts,
    CountHops,
    CountLrmRead,
    CountLrmWrite,
    CountL2Read,
    CountL2Write
  } counter_e;

  typedef enum logic [3:0] {
    FaultNone,
    FaultIllegal,
    FaultLacking,  // a legal instruction, with operands that this hardware does not take
    FaultTrap,
    FaultJump,
    FaultStack,
    FaultRead,
    FaultWrite,
    FaultDescriptor,
    FaultEnds,
    FaultTransfer,
    FaultReach,
    FaultStray     // an indexed load from LRM that leaves its PE
  } fault_e;

  typedef struct packed {
    fault_e kind;
    logic [31:0] pc;
    logic [31:0] address;
  } fault_t;

  // The CSRs that vector and custom instructions depend on.
  typedef struct packed {
    logic        invalid;       // vill
    logic        resumed;       // vstart is not 0
    logic [1:0]  sew;           // the logarithm of an element's bytes
    logic [2:0]  lmul;          // its signed logarithm
    logic [15:0] vl;
    logic [1:0]  rounding;
    logic [31:0] group_rows;
    logic [31:0] groups;
    logic [31:0] weight_step;
    logic [31:0] weight_group_stride;
    logic [31:0] taps;
  } vector_state_t;

  // One to four bytes at any address. The tag comes back with the response.
  typedef struct packed {
    logic        write;
    logic [31:0] address;
    logic [2:0]  bytes;
    logic [31:0] wdata;
    logic [10:0] tag;
  } access_t;

  typedef struct packed {
    logic        valid;
    logic        error;
    logic        write;
    logic [31:0] address;
    logic [31:0] rdata;
    logic [10:0] tag;
  } response_t;

  typedef enum logic [5:0] {
    AluNone,
    AluCopy,  // a
    AluMove,  // b
    AluMerge,
    AluAdd,
    AluSub,
    AluReverseSub,
    AluSaturatingAdd,
    AluSaturatingSub,
    AluMin,
    AluMax,
    AluAnd,
    AluOr,
    AluXor,
    AluShiftLeft,
    AluShiftRight,
    AluRoundRight,
    AluEq,
    AluNe,
    AluLt,
    AluLe,
    AluGt,
    AluUnpack,  // this PE's bit of b, as a predicate
    AluPredicates,
    AluPackBytes,  // a and b saturate into the upper half, and the last result's moves down
    AluTakeByte,   // byte b of a
    AluMaxBytes,
    AluDivideBegin,
    AluDivideStep,
    AluQuotient,
    AluRemainder,
    AluStore,
    // These end in the write stage, a cycle later than the others.
    AluLoad,
    AluLookUp,
    AluTable,  // entry a of the planes up to b further on
    AluMul,
    AluMulHigh,
    AluMulAdd,
    AluMulSub,
    AluMulRound
  } alu_op_e;

  typedef enum logic [2:0] {
    AKept,
    ARegister,
    ANorth,
    ASouth,
    AWest,
    AEast
  } a_source_e;

  typedef enum logic [2:0] {
    BKept,
    BRegister,
    BRow,    // a scalar
    BIndex,  // that plus the PE's number
    BLane    // a word from L2
  } b_source_e;

  // What every PE does to one register. The sequencer or the mover issues one a cycle.
  typedef struct packed {
    logic        valid;
    alu_op_e     op;
    a_source_e   a_source;
    b_source_e   b_source;
    logic        reads_c;           // vd's old word
    logic [4:0]  va;
    logic [4:0]  vb;
    logic [4:0]  vd;
    logic        signed_a;
    logic        signed_b;
    logic        multiplies_c;      // b * c + a, and not a * b + c
    logic [1:0]  rounding;
    logic [3:0]  truth;             // bit 2 * a + b is the result of AluPredicates and AluCopy
    logic        masked;            // by the predicate of v0
    logic        holds_predicate;   // the flag beside a takes vb's predicate, and not 1
    logic        writes_word;
    logic        writes_predicate;
    logic        traced;            // it ends an instruction's write to vd
    logic [9:0]  first_pe;          // those before it keep their words,
    logic [12:0] byte_limit;        // and so do the register's bytes from this one on
    logic [14:0] plane;
    logic [31:0] pc;
  } uop_t;

  typedef enum logic [1:0] {
    FromFile,
    FromExecute,
    FromWrite
  } forward_e;

  // A uop as the three stages of a PE see it.
  typedef struct packed {
    a_source_e  a_source;
    b_source_e  b_source;
    logic       reads_c;
    logic [4:0] va;
    logic [4:0] vb;
    logic [4:0] vc;
    forward_e   forward_a;
    forward_e   forward_b;
    forward_e   forward_c;
    logic       multiplies;
    logic       multiplies_c;
    logic       holds_predicate;
  } read_control_t;

  typedef struct packed {
    alu_op_e     op;
    logic        signed_a;
    logic        signed_b;
    logic        multiplies_c;
    logic        masked;
    logic        writes_predicate;
    logic [1:0]  rounding;
    logic [3:0]  truth;
    logic [4:0]  va;
    logic [4:0]  vb;
    logic [4:0]  vd;
    logic [9:0]  first_pe;
    logic [12:0] byte_limit;
  } execute_control_t;

  typedef struct packed {
    alu_op_e    op;
    logic       writes;
    logic [1:0] rounding;
    logic [4:0] vd;
  } write_control_t;

  // Lane k of the MACs owns the registers whose number is k modulo the lanes.
  typedef struct packed {
    logic                        captures;  // a new word of data
    logic                        multiplies;
    logic                        signed_data;
    logic                        signed_weights;
    logic                        passes;    // the weights, as words, in place of their products
    logic [5:0]                  replaced_rows;  // in which those do not add to the registers
    logic [MaxMacLanes-1:0]      accumulates;
    logic [MaxMacLanes-1:0][3:0] slot;      // which of the lane's registers
  } mac_control_t;

  // Taps are counted from the ring's corner: 2 is a PE's own row or column.
  typedef struct packed {
    logic [14:0] plane;
    logic [2:0]  first_row;
    logic [2:0]  last_row;
    logic [2:0]  first_column;
    logic [2:0]  last_column;
    logic [2:0]  last_accumulator;
    logic        signed_data;
    logic        four_bit;
  } mac_shape_t;

  typedef enum logic [2:0] {
    MeshLanes,
    MeshMac,
    MeshGroups,
    MeshShift,
    MeshPack,
    MeshUnpack,
    MeshRelease  // of a transfer
  } mesh_kind_e;

  // An entry of the queue from the scalar pipeline to the sequencer.
  typedef struct packed {
    mesh_kind_e  kind;
    alu_op_e     op;
    logic        reads_a;
    b_source_e   b_source;
    logic        reads_c;
    logic [4:0]  va;
    logic [4:0]  vb;
    logic [4:0]  vd;
    logic        signed_a;
    logic        signed_b;
    logic        multiplies_c;
    logic [1:0]  rounding;
    logic [3:0]  truth;
    logic        masked;
    logic        writes_word;
    logic        writes_predicate;
    logic [5:0]  rows;    // of the groups
    logic [15:0] length;  // bytes of the register group, or the words of tw.mac
    logic [31:0] scalar;  // or a plane, a mac_shape_t, or a last index above a plane
    logic [31:0] pc;
  } mesh_instruction_t;

  typedef enum logic [2:0] {
    MoveWide,    // a load or store, through the vector port of L2
    MoveSerial,  // likewise, a word at a time to anywhere
    MovePack,    // a register's predicates to its data
    MoveUnpack,  // and back
    MoveToScalar
  } move_kind_e;

  typedef struct packed {
    move_kind_e  kind;
    logic        write;
    logic        indexed;
    logic        masked;
    logic [4:0]  data;
    logic [4:0]  indexes;
    logic [15:0] bytes;
    logic [31:0] base;
    logic [31:0] stride;
  } move_t;

  typedef struct packed {
    logic        valid;
    logic [4:0]  number;
    logic [31:0] value;
  } register_write_t;

  // What the mesh did in one cycle, summed over its PEs.
  typedef struct packed {
    logic [13:0] lane_ops;
    logic [15:0] products;
    logic [12:0] hops;
    logic [12:0] lrm_read;
    logic [12:0] lrm_write;
  } mesh_events_t;

  function automatic cause_e cause_of_memory(tw_pkg::memory_e memory);
    return memory == tw_pkg::MemExternal ? CauseExternal
        : memory == tw_pkg::MemL2 ? CauseOcm : CauseArray;
  endfunction

  function automatic logic is_late(alu_op_e op);
    return op >= AluLoad;
  endfunction

  function automatic logic is_multiply(alu_op_e op);
    return op >= AluMul;
  endfunction

  function automatic logic uses_lrm(alu_op_e op);
    return op inside {AluStore, AluLoad, AluLookUp, AluTable};
  endfunction

  // `count` registers from `first` on, a bit for each.
  function automatic logic [31:0] registers_of(logic [4:0] first, logic [3:0] count);
    return ((32'd1 << count) - 32'd1) << first;
  endfunction
endpackage
