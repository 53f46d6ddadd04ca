// Holds back a scalar store that could overwrite weights which an earlier instruction has yet to
// read. It keeps the highest address of those, so that stores to the stack pass.
module tw_weight_guard
  import tw_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input logic            request_valid_i,
    input weight_request_t request_i,
    input logic            weights_read_i,

    input  logic [31:0] store_address_i,
    output logic        holds_o
);
  // Offsets in L2. A stream that would overflow one faults anyway.
  typedef logic [28:0] offset_t;

  function automatic offset_t if_positive(logic [31:0] stride);
    return stride[31:29] == '0 ? stride[28:0] : '0;
  endfunction

  logic sized_q, multiplied_q;
  logic [20:0] last_step_q;
  logic [ 5:0] last_group_q;
  offset_t first_end_q, step_q, stride_q, along_q, across_q, end_q;

  always_ff @(posedge clk_i) begin
    sized_q <= request_valid_i;
    if (request_valid_i) begin
      first_end_q <= request_i.address[28:0] + offset_t'(4 * MaxAccumulators);
      last_step_q <= request_i.steps - 21'd1;
      last_group_q <= request_i.groups - 6'd1;
      step_q <= if_positive(request_i.step_stride);
      stride_q <= if_positive(request_i.group_stride);
    end
    multiplied_q <= sized_q;
    if (sized_q) begin
      along_q  <= offset_t'(last_step_q) * step_q;
      across_q <= first_end_q + offset_t'(last_group_q) * stride_q;
    end
    if (multiplied_q) begin
      if (along_q + across_q > end_q) end_q <= along_q + across_q;
    end else if (weights_read_i) begin
      end_q <= '0;
    end
    if (!rst_ni) {sized_q, multiplied_q, end_q} <= '0;
  end

  assign holds_o = sized_q || multiplied_q || (!weights_read_i && store_address_i[28:0] < end_q);

  logic unused;
  assign unused = ^{request_i, store_address_i[31:29]};
endmodule
