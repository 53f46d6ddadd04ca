// The address map, the memory system's geometry, and the types that cross its ports.
package tw_pkg;
  // Not every module needs every constant.
  /* verilator lint_off UNUSEDPARAM */
  localparam logic [31:0] L2Base = 32'hC000_0000;
  localparam logic [31:0] LrmBase = 32'hE000_0000;
  localparam logic [31:0] HaloBase = 32'hF000_0000;
  localparam int Ring = 2;  // cells on each side of the mesh in a halo plane
  localparam int QueueDepth = 64;
  localparam int MaxAccumulators = 8;
  localparam int L2WordBytes = 16;
  localparam int RateFractionBits = 16;  // of a rate in bytes a cycle
  /* verilator lint_on UNUSEDPARAM */

  typedef enum logic [1:0] {
    MemExternal,
    MemL2,
    MemLrm,
    MemHalo
  } memory_e;

  typedef enum logic [1:0] {
    ExtToL2,
    L2ToExt,
    L2ToLrm,
    LrmToL2
  } queue_e;

  typedef enum logic [2:0] {
    MemFaultRead,        // of `address`, which no memory holds
    MemFaultWrite,       // likewise
    MemFaultDescriptor,  // the description at `address` is not aligned, or not in L2
    MemFaultEnds,        // a transfer has not exactly one end in L2
    MemFaultTransfer,    // a description breaks the rules
    MemFaultReach        // a count times a stride needs more bits than the adders have
  } memory_fault_e;

  typedef struct packed {
    logic valid;
    memory_fault_e kind;
    logic [31:0] address;
    logic [31:0] pc;
  } memory_fault_t;

  // The weights of one tw.mac, or the words of one tw.ldg, which has a single step.
  typedef struct packed {
    logic [31:0] address;
    logic [31:0] group_stride;
    logic [31:0] step_stride;
    logic [20:0] steps;         // words times taps, at least 1
    logic [3:0]  accumulators;  // 1 to 8
    logic        four_bit;
    logic [5:0]  groups;
    logic [5:0]  group_rows;
    logic [31:0] pc;
  } weight_request_t;

  // Bytes that moved in one cycle. L2 counts whole words, and LRM what transfers moved.
  typedef struct packed {
    logic [9:0]  l2_read;
    logic [9:0]  l2_write;
    logic [9:0]  lrm_read;
    logic [14:0] lrm_write;
  } memory_traffic_t;

  // The nearest memory, since a transfer with padding may start outside its own.
  function automatic memory_e memory_near(logic [31:0] address);
    logic [7:0] top = 8'(address >> 24);
    if (top < 8'hB8) return MemExternal;
    if (top < 8'hD8) return MemL2;
    if (top < 8'hEC) return MemLrm;
    if (top < 8'hFC) return MemHalo;
    return MemExternal;
  endfunction

  // The 32-bit lanes between L2 and the mesh: a plane, or 512 bytes if that is less.
  function automatic int lanes_of(int side);
    return side * side < 128 ? side * side : 128;
  endfunction

  // The least prime above the L2 words that the lanes carry, so that a run fits wherever it starts
  // and only a stride that is a multiple of the prime keeps to one bank.
  function automatic int banks_of(int lanes);
    return lanes <= 16 ? 5 : lanes <= 64 ? 17 : 37;
  endfunction

  // Cycles on the wires to and from the SRAMs of L2, which lengthen with the root of its size.
  function automatic int l2_wire_cycles(int bytes);
    int cycles = 0;
    for (int reach = 1 << 20; reach < bytes; reach *= 4) cycles = 2 * cycles + 1;
    return cycles;
  endfunction

  // From the cycle in which L2 takes an access to the one in which its data is at the port.
  function automatic int l2_latency(int bytes, int extra);
    return 4 + l2_wire_cycles(bytes) + extra;
  endfunction
endpackage
