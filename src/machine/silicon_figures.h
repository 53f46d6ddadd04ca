/* Written by `make synth`, for silicon.c alone. Do not edit it. */
/* clang-format off */
static const char process[] = "ASAP7";
static const tw_hardware synthesized = {.mesh_side = 4, .border_width = 2, .macs_per_pe = 16};
static const double synthesized_ghz = 0.79;
static const double hop_pj = 0.03527;
static const double lrm_reads_per_byte = 0.1378;
static const double lrm_writes_per_byte = 0.2506;
static const double fetches_per_instruction = 0.1165;
static const double dma_queues = 3;
static const double dma_queue_bytes = 8576;

static const logic_figures logic[] = {
    {TW_CHIP_PE, PER_PE, 35293, 0.03542, 1.355,
     {[TW_EVENT_LANE_OP] = 2.218}},
    {TW_CHIP_PE, PER_PRODUCT, 15419, 0.01821, 0.04746,
     {[TW_EVENT_MAC] = 0.09229}},
    {TW_CHIP_CORE, PER_CORE, 8575, 0.008001, 1.512,
     {[TW_EVENT_INSTRUCTION] = 2.734}},
    {TW_CHIP_CORE, PER_LANE, 2430, 0.002145, 0.008899,
     {[TW_EVENT_INSTRUCTION] = 2.967}},
    {TW_CHIP_CORE, PER_PE, 272, 0.0003054, 0,
     {[TW_EVENT_INSTRUCTION] = 0.02506}},
    {TW_CHIP_LRM, PER_CELL, 4771, 0.004377, 0.05428,
     {[TW_EVENT_LRM_READ_BYTE] = 0.05268, [TW_EVENT_LRM_WRITE_BYTE] = 0.0109}},
    {TW_CHIP_DMA, PER_CORE, 16595, 0.0144, 0.5748,
     {[TW_EVENT_L2_READ_BYTE] = 0.02207, [TW_EVENT_L2_WRITE_BYTE] = 0.03509}},
    {TW_CHIP_DMA, PER_LANE, 11328, 0.01034, 0.1465,
     {[TW_EVENT_L2_READ_BYTE] = 0.1283, [TW_EVENT_L2_WRITE_BYTE] = 0.01159}},
    {TW_CHIP_CROSSBAR, PER_LANE, 8619, 0.00852, 0.3103,
     {[TW_EVENT_L2_READ_BYTE] = 0.1019, [TW_EVENT_L2_WRITE_BYTE] = 0.015}},
    {TW_CHIP_CROSSBAR, PER_LANE_PAIR, 1814, 0.002592, 0.00445,
     {[TW_EVENT_L2_READ_BYTE] = 0.01475, [TW_EVENT_L2_WRITE_BYTE] = 0.001952}},
    {TW_CHIP_CROSSBAR, PER_LANE_BY_BUS, 5236, 0.004883, 0.02673,
     {[TW_EVENT_L2_READ_BYTE] = 0.01755, [TW_EVENT_L2_WRITE_BYTE] = 0.004505}},
    {TW_CHIP_L2, PER_LANE_BY_BANK, 2683, 0.002596, 0.01632,
     {[TW_EVENT_L2_READ_BYTE] = 0.04344, [TW_EVENT_L2_WRITE_BYTE] = 0.04007}},
    {TW_CHIP_L2, PER_LANE, 1772, 0.00191, 0.2227,
     {[TW_EVENT_L2_READ_BYTE] = 0.03047, [TW_EVENT_L2_WRITE_BYTE] = 0.03183}},
};

static const sram_figures lrm_sram = {5, {
    {1024, 353.9, 0.187, 0.3859, 0.000345},
    {4096, 1292, 0.3661, 1.191, 0.001028},
    {16384, 5960, 0.7794, 1.604, 0.004112},
    {65536, 2.09e+04, 1.91, 3.151, 0.01902},
    {262144, 9.104e+04, 4.534, 5.774, 0.07608},
}};

static const sram_figures l2_sram = {7, {
    {65536, 3.468e+04, 5.076, 5.474, 0.03804},
    {262144, 9.798e+04, 7.809, 9.459, 0.1052},
    {1048576, 3.342e+05, 15.48, 17.96, 0.3344},
    {4194304, 1.2e+06, 33.2, 34.84, 1.106},
    {16777216, 5.203e+06, 67.94, 69.58, 4.23},
    {67108864, 1.955e+07, 139.4, 130.1, 13.88},
    {268435456, 7.674e+07, 270.7, 265.6, 58.09},
}};

static const sram_figures fetch_sram = {4, {
    {8192, 4850, 3.768, 5.359, 0.002231},
    {32768, 1.138e+04, 5.043, 11.64, 0.008064},
    {131072, 3.745e+04, 10.13, 36.77, 0.03152},
    {524288, 1.411e+05, 39.38, 45.94, 0.1053},
}};
/* clang-format on */
