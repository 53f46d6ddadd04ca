// Reports the first lane of a beat whose address is bad.
module tw_lane_fault
  import tw_pkg::*;
#(
    parameter int Lanes = 16
) (
    input  logic                            clk_i,
    input  logic          [Lanes-1:0]       bad_i,
    input  logic          [Lanes-1:0][31:0] address_i,
    input  logic                            write_i,
    input  logic          [     31:0]       pc_i,
    output memory_fault_t                   fault_o
);
  always_ff @(posedge clk_i) begin
    fault_o.valid <= bad_i != '0;
    if (bad_i != '0) begin
      automatic logic [Lanes-1:0] first = bad_i & -bad_i;
      automatic logic [31:0] address = '0;
      for (int l = 0; l < Lanes; l++) address |= address_i[l] & {32{first[l]}};
      fault_o.kind <= write_i ? MemFaultWrite : MemFaultRead;
      fault_o.address <= address;
      fault_o.pc <= pc_i;
    end
  end
endmodule
