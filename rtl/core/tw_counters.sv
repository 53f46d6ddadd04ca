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
  // Events are known late in their cycle, so they are added in the next, on the way out.
  logic running_q, retires_q, misses_q;
  cause_e cause_q;
  mesh_events_t mesh_q;
  memory_traffic_t traffic_q;

  always_ff @(posedge clk_i) begin
    running_q <= running_i && !launch_i;
    cause_q <= cause_i;
    {retires_q, misses_q, mesh_q, traffic_q} <= {retires_i, misses_i, mesh_i, traffic_i};
  end

  logic [15:0] steps[Counters];

  always_comb begin
    for (int cause = 0; cause < int'(CountCycles); cause++) steps[cause] = 16'(cause_q == 3'(cause));
    steps[CountCycles] = 16'd1;
    steps[CountInstructions] = 16'(retires_q);
    steps[CountFetchMisses] = 16'(misses_q);
    steps[CountLaneOps] = 16'(mesh_q.lane_ops);
    steps[CountProducts] = mesh_q.products;
    steps[CountHops] = 16'(mesh_q.hops);
    steps[CountLrmRead] = 16'(mesh_q.lrm_read) + 16'(traffic_q.lrm_read);
    steps[CountLrmWrite] = 16'(mesh_q.lrm_write) + 16'(traffic_q.lrm_write);
    steps[CountL2Read] = 16'(traffic_q.l2_read);
    steps[CountL2Write] = 16'(traffic_q.l2_write);
  end

  for (genvar i = 0; i < Counters; i++) begin : gen_counters
    logic [47:0] count_q;
    always_ff @(posedge clk_i) count_q <= launch_i ? '0 : counters_o[i];
    assign counters_o[i] = count_q + (running_q ? 48'(steps[i]) : '0);
  end
endmodule
