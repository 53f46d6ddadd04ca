// The decode stage: the scalar registers, their scoreboard, and the operands of the next stage.
module tw_decode
  import tw_isa_pkg::*;
  import tw_core_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input logic [31:0] code_start_i,
    input logic [31:0] code_end_i,

    input  logic        flush_i,
    input  logic [31:0] pc_i,
    input  logic [31:0] word_i,
    input  logic        hit_i,
    output logic        advance_o,

    // To the execute stage, from registers.
    input  logic        ready_i,
    output logic        valid_o,
    output logic        hit_o,
    output logic        in_code_o,
    output logic [31:0] pc_o,
    output logic [31:0] word_o,
    output decoded_t    decoded_o,
    output logic [ 4:0] rd_o,  // 0 if it has none
    output logic [31:0] rs1_o,
    output logic [31:0] rs2_o,
    output logic [31:0] rs3_o,
    output logic [31:0] immediate_o,
    output logic [31:0] relative_o,  // the PC plus the immediate

    input logic [31:0]     executed_i,  // the result there, unless it is a product or a load
    input logic            load_sent_i,
    input register_write_t written_i,
    input register_write_t loaded_i,

    input  logic [ 4:0] host_register_i,
    output logic [31:0] host_rdata_o
);
  localparam logic [6:0] OpLoad = 7'h03, OpVectorLoad = 7'h07, OpImmediate = 7'h13;
  localparam logic [6:0] OpAuipc = 7'h17, OpStore = 7'h23, OpVectorStore = 7'h27;
  localparam logic [6:0] OpRegister = 7'h33, OpLui = 7'h37, OpVector = 7'h57, OpBranch = 7'h63;
  localparam logic [6:0] OpJalr = 7'h67, OpJal = 7'h6f, OpSystem = 7'h73;

  logic valid_q, hit_q;
  logic [31:0] pc_q, word_q;
  logic [31:0] registers_q[32];
  logic [31:0] loading_q;  // a bit for each register

  // The opcode alone says which fields are registers, so the scoreboard need not wait for decode().
  logic has_rd, has_rs1, has_rs2, has_rs3;
  logic [2:0] funct3;
  logic [31:0] immediate;
  assign funct3 = word_q[14:12];

  always_comb begin
    {has_rd, has_rs1, has_rs2, has_rs3} = '0;
    immediate = '0;
    unique case (word_q[6:0])
      OpRegister: {has_rd, has_rs1, has_rs2} = '1;
      OpImmediate, OpLoad, OpJalr: begin
        {has_rd, has_rs1} = '1;
        immediate = 32'($signed(word_q[31:20]));
      end
      OpLui, OpAuipc: begin
        has_rd = 1'b1;
        immediate = {word_q[31:12], 12'd0};
      end
      OpStore: begin
        {has_rs1, has_rs2} = '1;
        immediate = 32'($signed({word_q[31:25], word_q[11:7]}));
      end
      OpBranch: begin
        {has_rs1, has_rs2} = '1;
        immediate = 32'($signed({word_q[31], word_q[7], word_q[30:25], word_q[11:8], 1'b0}));
      end
      OpJal: begin
        has_rd = 1'b1;
        immediate = 32'($signed({word_q[31], word_q[19:12], word_q[20], word_q[30:21], 1'b0}));
      end
      OpSystem: {has_rd, has_rs1} = {1'b1, !funct3[2]};
      OpVectorLoad, OpVectorStore: {has_rs1, has_rs2} = {1'b1, word_q[27:26] == 2'd2};
      OpVector: begin
        has_rd  = funct3 == 3'd7 || (funct3 == 3'd2 && word_q[31:26] == 6'h10);
        has_rs1 = funct3[2] && !(funct3 == 3'd7 && word_q[31:30] == 2'b11);
        has_rs2 = funct3 == 3'd7 && word_q[31:30] == 2'b10;
      end
      OpcodeCustom0: {has_rs1, has_rs2, has_rs3} = {1'b1, funct3 != 3'd2, 1'b1};
      OpcodeCustom1:
      {has_rd, has_rs1, has_rs2} = {funct3 == 3'd3, !funct3[2] && funct3 != 3'd2, !funct3[2]};
      default: ;
    endcase
  end

  logic [4:0] rd, rs1, rs2, rs3;
  assign rd  = has_rd && hit_q ? word_q[11:7] : '0;
  assign rs1 = has_rs1 && hit_q ? word_q[19:15] : '0;
  assign rs2 = has_rs2 && hit_q ? word_q[24:20] : '0;
  assign rs3 = has_rs3 && hit_q ? word_q[31:27] : '0;

  logic [31:0] awaited;
  logic stalls;
  always_comb begin
    awaited = loading_q;
    if (loaded_i.valid) awaited[loaded_i.number] = 1'b0;
    if (valid_o && decoded_o.action inside {DoLoad, DoMul, DoMulh, DoMulhsu, DoMulhu})
      awaited[rd_o] = 1'b1;
    awaited[0] = 1'b0;
  end
  assign stalls = awaited[rd] || awaited[rs1] || awaited[rs2] || awaited[rs3];
  assign advance_o = !valid_q || (ready_i && !stalls);

  function automatic logic [31:0] value_of(logic [4:0] number);
    if (number == '0) return '0;
    if (valid_o && rd_o == number) return executed_i;
    if (written_i.valid && written_i.number == number) return written_i.value;
    return loaded_i.valid && loaded_i.number == number ? loaded_i.value : registers_q[number];
  endfunction

  always_ff @(posedge clk_i) begin
    if (advance_o) {valid_q, hit_q, pc_q, word_q} <= {1'b1, hit_i, pc_i, word_i};
    if (ready_i) valid_o <= valid_q && !stalls;
    if (ready_i && valid_q && !stalls) begin
      {hit_o, pc_o, word_o, rd_o} <= {hit_q, pc_q, word_q, rd};
      in_code_o <= pc_q >= code_start_i && pc_q < code_end_i && !pc_q[1];
      decoded_o <= hit_q ? decode(word_q) : '0;
      rs1_o <= value_of(rs1);
      rs2_o <= value_of(rs2);
      rs3_o <= value_of(rs3);
      immediate_o <= immediate;
      relative_o <= pc_q + immediate;
    end
    if (flush_i) {valid_q, valid_o} <= '0;

    if (loaded_i.valid) begin
      registers_q[loaded_i.number] <= loaded_i.value;
      loading_q[loaded_i.number]   <= 1'b0;
    end
    if (written_i.valid) registers_q[written_i.number] <= written_i.value;
    if (load_sent_i) loading_q[rd_o] <= 1'b1;
    if (!rst_ni) {valid_q, valid_o, loading_q} <= '0;
  end

  assign host_rdata_o = registers_q[host_register_i];
endmodule
