/* Written by `make synth`, for silicon.c alone. Do not edit it. */
/* clang-format off */
static const char process[] = "ASAP7";
static const tw_hardware synthesized = {.mesh_side = 4, .border_width = 2, .macs_per_pe = 16};
static const double synthesized_ghz = 0;
static const double hop_pj = 0.03527;
static const double lrm_reads_per_byte = 0.1428;
static const double lrm_writes_per_byte = 0.2506;
static const double fetches_per_instruction = 0.09911;
static const double dma_queues = 3;
static const double dma_queue_bytes = 8576;

static const logic_figures logic[] = {
    {TW_CHIP_PE, PER_PE, 34490, 0.03474, 1.355,
     {[TW_EVENT_LANE_OP] = 2.163}},
    {TW_CHIP_PE, PER_PRODUCT, 13837, 0.01602, 0.04746,
     {[TW_EVENT_MAC] = 0.1088}},
    {TW_CHIP_CORE, PER_CORE, 8136, 0.007265, 0.8225,
     {[TW_EVENT_INSTRUCTION] = 3.863}},
    {TW_CHIP_CORE, PER_PE, 245, 0.0002495, 0,
     {[TW_EVENT_INSTRUCTION] = 0.03278}},
    {TW_CHIP_CORE, PER_LANE, 2633, 0.002314, 0.008899,
     {[TW_EVENT_INSTRUCTION] = 2.796}},
    {TW_CHIP_LRM, PER_CELL, 4555, 0.004047, 0.05428,
     {[TW_EVENT_LRM_READ_BYTE] = 0.09881, [TW_EVENT_LRM_WRITE_BYTE] = 0.007581}},
    {TW_CHIP_DMA, PER_CORE, 16384, 0.01395, 0.5673,
     {[TW_EVENT_L2_READ_BYTE] = 0.02029, [TW_EVENT_L2_WRITE_BYTE] = 0.03217}},
    {TW_CHIP_DMA, PER_LANE, 11176, 0.01016, 0.1465,
     {[TW_EVENT_L2_READ_BYTE] = 0.08912, [TW_EVENT_L2_WRITE_BYTE] = 0.01156}},
    {TW_CHIP_CROSSBAR, PER_LANE, 8147, 0.007943, 0.3103,
     {[TW_EVENT_L2_READ_BYTE] = 0.1049, [TW_EVENT_L2_WRITE_BYTE] = 0.01607}},
    {TW_CHIP_CROSSBAR, PER_LANE_PAIR, 1747, 0.002419, 0.00445,
     {[TW_EVENT_L2_READ_BYTE] = 0.01474, [TW_EVENT_L2_WRITE_BYTE] = 0.002121}},
    {TW_CHIP_CROSSBAR, PER_LANE_BY_BUS, 5171, 0.004762, 0.02673,
     {[TW_EVENT_L2_READ_BYTE] = 0.03759, [TW_EVENT_L2_WRITE_BYTE] = 0.005072}},
    {TW_CHIP_L2, PER_LANE_BY_BANK, 2883, 0.002552, 0.01632,
     {[TW_EVENT_L2_READ_BYTE] = 0.0535, [TW_EVENT_L2_WRITE_BYTE] = 0.03922}},
    {TW_CHIP_L2, PER_LANE, 1531, 0.001446, 0.1714,
     {[TW_EVENT_L2_READ_BYTE] = 0.0294, [TW_EVENT_L2_WRITE_BYTE] = 0.02964}},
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
