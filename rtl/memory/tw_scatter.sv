// A crossbar from lanes to outputs. An output is the OR of the lanes that are sent to it.
module tw_scatter #(
    parameter int Lanes = 16,
    parameter int Outputs = 16,
    parameter int Width = 32,
    localparam int TargetWidth = $clog2(Outputs)
) (
    input  logic [      Lanes-1:0] lanes_i,
    input  logic [TargetWidth-1:0] target_i[  Lanes],
    input  logic [      Width-1:0] data_i  [  Lanes],
    output logic [    Outputs-1:0] hit_o,
    output logic [      Width-1:0] data_o  [Outputs]
);
  // The OR has two levels, and a cluster that sends nothing is left out.
  localparam int Cluster = 8;

  always_comb begin
    automatic logic [Lanes-1:0] target_bits[TargetWidth] = '{default: '0};
    automatic logic [Lanes-1:0] senders = '0;
    hit_o = '0;
    for (int o = 0; o < Outputs; o++) data_o[o] = '0;
    if (lanes_i != '0) begin
      for (int l = 0; l < Lanes; l++)
      for (int b = 0; b < TargetWidth; b++) target_bits[b][l] = target_i[l][b];
      for (int o = 0; o < Outputs; o++) begin
        senders = lanes_i;
        for (int b = 0; b < TargetWidth; b++) senders &= o[b] ? target_bits[b] : ~target_bits[b];
        hit_o[o] = senders != '0;
        for (int first = 0; first < Lanes; first += Cluster)
        if (senders[first+:Cluster] != '0)
          for (int l = 0; l < Cluster; l++)
          data_o[o] |= data_i[first+l] & {Width{senders[first+l]}};
      end
    end
  end
endmodule
