// Types and arithmetic that only the memory system uses.
package tw_memory_pkg;
  import tw_pkg::*;

  // The four dimensions of a description, and then the copies of a broadcast.
  localparam int Dims = 5;
  localparam int CountWidth = 29;
  localparam int Bounds = 2;
  // No dimension may reach over ReachWidth bits, so that no sum of them wraps.
  localparam int ReachWidth = 32;
  localparam int CoordinateWidth = ReachWidth + 4;
  // Requests that one of the external queues may have under way.
  localparam int ExternalInFlight = 64;

  typedef logic [CountWidth-1:0] count_t;
  typedef logic [CoordinateWidth-1:0] coordinate_t;

  // An address or a bound, as a function of an element's indexes.
  typedef struct packed {
    coordinate_t origin;
    logic [Dims-1:0][31:0] step;
  } affine_t;

  // A description after its checks. Unused dimensions have count 1, and unused bounds pass.
  typedef struct packed {
    count_t [Dims-1:0] count;
    affine_t source;
    affine_t destination;
    affine_t [Bounds-1:0] bound;
    logic [Bounds-1:0][30:0] extent;
    logic [31:0] fill;
    logic [31:0] pc;
    logic [1:0] size;  // the logarithm of an element's bytes
    logic skips_padding;
    logic to_l2;
    logic in_halo;
    // Mesh row r below `rows` takes what is sent to row r % `period`, unless `period` is 0.
    logic [5:0] period;
    logic [5:0] rows;
  } transfer_t;

  localparam int L2OffsetWidth = $clog2(L2WordBytes);

  // Where a byte lies in L2. Of its word's number, only the bits that tell a bank's words apart.
  typedef struct packed {
    logic [5:0] bank;
    logic [25-L2OffsetWidth:0] word;
    logic [L2OffsetWidth-1:0] offset;
  } l2_place_t;

  // Where a byte lies in the LRM, with the row and column of a halo plane.
  typedef struct packed {
    logic [17:0] plane;
    logic [5:0]  row;
    logic [5:0]  column;
    logic [1:0]  offset;
  } lrm_place_t;

  // What a bus of a column carries to the cell in `row`.
  typedef struct packed {
    logic [5:0]  row;
    logic [21:0] plane;
    logic [3:0]  bytes;
    logic [31:0] wdata;
  } lrm_message_t;

  // Those that read and write runs of L2, in the order of their priority.
  typedef enum logic [1:0] {
    RunWord,
    RunDescriptor,
    RunFromExternal,
    RunToExternal
  } run_client_e;

  // value / divisor, for a constant divisor and a value of `width` bits, as a multiplication.
  function automatic logic [31:0] quotient(logic [31:0] value, int divisor, int width);
    int shift = width + $clog2(divisor);
    logic [63:0] reciprocal = ((64'd1 << shift) + 64'(divisor) - 1) / 64'(divisor);
    return 32'((64'(value) & (64'd1 << width) - 1) * reciprocal >> shift);
  endfunction

  function automatic int l2_bank_depth(int bytes, int banks);
    return (bytes / L2WordBytes + banks - 1) / banks;
  endfunction

  function automatic l2_place_t l2_place(logic [31:0] address, int bytes, int banks);
    logic [31:0] word = address >> L2OffsetWidth;
    int width = $clog2(bytes) - L2OffsetWidth;
    l2_place_t place = '0;
    word &= (1 << width) - 1;
    place.bank = 6'(word - quotient(word, banks, width) * banks);
    place.word = $bits(place.word)'(word & (1 << $clog2(l2_bank_depth(bytes, banks))) - 1);
    place.offset = address[L2OffsetWidth-1:0];
    return place;
  endfunction

  // The address that a coordinate is, or else one that no memory holds.
  function automatic logic [31:0] address_of(coordinate_t coordinate);
    return coordinate[CoordinateWidth-1:32] == '0 ? coordinate[31:0] : '0;
  endfunction

  // The bytes of a word that an aligned element covers.
  function automatic logic [3:0] element_bytes(logic [1:0] size, logic [1:0] offset);
    return (size == 0 ? 4'b0001 : size == 1 ? 4'b0011 : 4'b1111) << offset;
  endfunction

  function automatic logic [31:0] byte_bits(logic [3:0] bytes);
    return {{8{bytes[3]}}, {8{bytes[2]}}, {8{bytes[1]}}, {8{bytes[0]}}};
  endfunction

  // The bits that `value` needs.
  function automatic logic [5:0] bit_length(logic [31:0] value);
    logic [5:0] length = '0;
    for (int i = 0; i < 32; i++) if (value[i]) length = 6'(i + 1);
    return length;
  endfunction

  // Beats that a reader of L2 must have room for, to go on at one a cycle.
  function automatic int beats_in_flight(int latency);
    return latency + 6;
  endfunction
endpackage
