// What a launch has cost so far: its cycles by cause, and the events that take energy.
module tw_counters
  import tw_pkg::*;
  import tw_core_pkg::*;
(
    input logic clk_i,
    input logic launch_i,

    input logic            running_i,
    input cause_e          cause_i,
    input logic            retires_i,
    input logic            misses_i,
    input mesh_events_t    mesh_i,
    input memory_traffic_t traffic_i,

    output logic [47:0] counters_o[Counters]
);
  logic [15:0] steps[Counters];

  always_comb begin
    for (int cause = 0; cause < int'(CountCycles); cause++) steps[cause] = 16'(cause_i == 3'(cause));
    steps[CountCycles] = 16'd1;
    steps[CountInstructions] = 16'(retires_i);
    steps[CountFetchMisses] = 16'(misses_i);
    steps[CountLaneOps] = 16'(mesh_i.lane_ops);
    steps[CountProducts] = mesh_i.products;
    steps[CountHops] = 16'(mesh_i.hops);
    steps[CountLrmRead] = 16'(mesh_i.lrm_read) + 16'(traffic_i.lrm_read);
    steps[CountLrmWrite] = 16'(mesh_i.lrm_write) + 16'(traffic_i.lrm_write);
    steps[CountL2Read] = 16'(traffic_i.l2_read);
    steps[CountL2Write] = 16'(traffic_i.l2_write);
  end

  for (genvar i = 0; i < Counters; i++) begin : gen_counters
    logic [47:0] count_q;
    always_ff @(posedge clk_i) begin
      if (launch_i) count_q <= '0;
      else if (running_i) count_q <= count_q + 48'(steps[i]);
    end
    assign counters_o[i] = count_q;
  end
endmodule
