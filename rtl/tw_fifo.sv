// A queue in a register file. What is pushed is at the head from the next cycle.
module tw_fifo #(
    parameter int Width = 1,
    parameter int Depth = 2
) (
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic             push_i,
    input  logic [Width-1:0] data_i,
    output logic             full_o,
    input  logic             pop_i,
    output logic [Width-1:0] head_o,
    output logic             empty_o
);
  localparam int IndexWidth = $clog2(Depth);
  typedef logic [IndexWidth-1:0] index_t;

  logic [Width-1:0] entries_q[Depth];
  index_t head_q, tail_q;

  function automatic index_t after(index_t index);
    return index == index_t'(Depth - 1) ? '0 : index + 1'b1;
  endfunction

  assign head_o = entries_q[head_q];

  always_ff @(posedge clk_i) if (push_i) entries_q[tail_q] <= data_i;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      head_q  <= '0;
      tail_q  <= '0;
      empty_o <= 1'b1;
      full_o  <= 1'b0;
    end else begin
      assert (!(push_i && full_o) && !(pop_i && empty_o));
      if (push_i) tail_q <= after(tail_q);
      if (pop_i) head_q <= after(head_q);
      if (push_i != pop_i) begin
        empty_o <= pop_i && after(head_q) == tail_q;
        full_o  <= push_i && after(tail_q) == head_q;
      end
    end
  end
endmodule
