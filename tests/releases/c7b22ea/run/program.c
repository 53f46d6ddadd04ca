/* A network for QC-N, compiled by tilewright 0.1.0. */
#include <tilewright/tiles.h>

TW_INLINE tw_vec k0_image_quantized_QuantizeLinear_element(tw_vec in0)
{
    tw_vec v0 = tw_sadd(in0, 26766144);
    tw_vec v1 = tw_smul(v0, 10751);
    return tw_min(tw_max(v1, 0), 255);
}

/* Element-wise: 8 by 1 PEs in each of 8 groups, 4 deep. */
TW_KERNEL void k0_image_quantized_QuantizeLinear(const char *input0, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(8, 1);
    tw_transfer input0_tile;
    tw_transfer_format(&input0_tile, 4, 2, 1, 0);
    tw_transfer_dim(&input0_tile, 0, 64, 4, 4);
    tw_transfer_dim(&input0_tile, 1, 4, 256, 256);
    tw_transfer_bound(&input0_tile, 0, 3, 0, 1, 0, 0);
    tw_transfer_fill(&input0_tile, 0);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 64, 4, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_transfer_origin(&input0_tile, 0, 0);
            tw_dma(&input0_tile, tw_plane(0), input0);
        }
        if (next == first) {
            continue;
        }
        int32_t *input0_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(4);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec out0 = k0_image_quantized_QuantizeLinear_element(tw_load(input0_planes + i * 4 * 64));
            tw_vec out1 = k0_image_quantized_QuantizeLinear_element(tw_load(input0_planes + (i * 4 + 1) * 64));
            tw_vec out2 = k0_image_quantized_QuantizeLinear_element(tw_load(input0_planes + (i * 4 + 2) * 64));
            tw_vec out3 = k0_image_quantized_QuantizeLinear_element(tw_load(input0_planes + (i * 4 + 3) * 64));
            tw_store(output_planes + i * 64, tw_pack_u8(out0, out1, out2, out3));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(4));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k1_Conv_c_element(tw_vec sum, tw_vec in1)
{
    tw_vec v0 = tw_mul(sum, 256);
    tw_vec v1 = tw_smul(v0, in1);
    return tw_max(v1, 0);
}

/* Conv: 8 by 8 PEs in each of 1 groups, 8 deep, over 9 planes. */
TW_KERNEL void k1_Conv_c(const char *source, const char *weights, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(1, 8);
    tw_set_weight_strides(32, 32);
    tw_transfer source_tile;
    tw_transfer_format(&source_tile, 4, 4, 2, 0);
    tw_transfer_dim(&source_tile, 0, 8, 4, 4);
    tw_transfer_dim(&source_tile, 1, 8, 32, 32);
    tw_transfer_dim(&source_tile, 2, 3, 32, 768);
    tw_transfer_dim(&source_tile, 3, 3, 4, 256);
    tw_transfer_bound(&source_tile, 0, 8, 0, 1, 1, 0);
    tw_transfer_bound(&source_tile, 1, 8, 1, 0, 0, 1);
    tw_transfer_fill(&source_tile, 0x86868686);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 512, 4, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_transfer_origin(&source_tile, 0, -1);
            tw_transfer_origin(&source_tile, 1, -1);
            tw_dma(&source_tile, tw_plane(0), source - 36);
        }
        if (next == first) {
            continue;
        }
        int32_t *source_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(9);
        int skipped = 0, summed = 9 - skipped;
        source_planes += skipped * TW_PES;
        const char *columns = weights;
        const char *rows = columns + skipped * 32;
#pragma nounroll
        for (int i = 0; i < 2; i += 2) {
            tw_vec8 sums = tw_load_groups8(columns + 288 + i * 16, 32);
            sums = tw_mac8(sums, source_planes, rows + i * 16, summed, TW_MAC_SIGNED_WEIGHTS);
            tw_vec8 in1 = tw_load_groups8(columns + 320 + i * 16, 32);
            tw_store(output_planes + i * 4 * 64, k1_Conv_c_element(TW_PART(sums, 0), TW_PART(in1, 0)));
            tw_store(output_planes + (i * 4 + 1) * 64, k1_Conv_c_element(TW_PART(sums, 1), TW_PART(in1, 1)));
            tw_store(output_planes + (i * 4 + 2) * 64, k1_Conv_c_element(TW_PART(sums, 2), TW_PART(in1, 2)));
            tw_store(output_planes + (i * 4 + 3) * 64, k1_Conv_c_element(TW_PART(sums, 3), TW_PART(in1, 3)));
            tw_store(output_planes + (i * 4 + 4) * 64, k1_Conv_c_element(TW_PART(sums, 4), TW_PART(in1, 4)));
            tw_store(output_planes + (i * 4 + 5) * 64, k1_Conv_c_element(TW_PART(sums, 5), TW_PART(in1, 5)));
            tw_store(output_planes + (i * 4 + 6) * 64, k1_Conv_c_element(TW_PART(sums, 6), TW_PART(in1, 6)));
            tw_store(output_planes + (i * 4 + 7) * 64, k1_Conv_c_element(TW_PART(sums, 7), TW_PART(in1, 7)));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(9));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k2_MaxPool_p_element(tw_vec sum, const void *in0, const void *in1)
{
    tw_vec v0 = tw_add(sum, 14984934);
    tw_vec v1 = tw_smul(v0, 1202167397);
    tw_vec v2 = tw_min(v1, 16777215);
    tw_vec v3 = tw_sra(v2, 17);
    tw_vec v4 = tw_lookup(in0, tw_max(v3, 0));
    tw_vec v5 = tw_smul(v2, v4);
    tw_vec v6 = tw_lookup(in1, tw_max(v3, 0));
    tw_vec v7 = tw_add(v5, v6);
    tw_vec v8 = tw_min(v7, 16777215);
    tw_vec v9 = tw_sll(v8, 7);
    return tw_smul(v9, sum);
}

/* WindowMax: 4 by 4 PEs in each of 4 groups, 1 deep, over 4 planes. */
TW_KERNEL void k2_MaxPool_p(const char *source, const char *table0, const char *table1, char *output)
{
    const unsigned first = 0, last = 2;
    tw_set_groups(4, 2);
    tw_transfer source_tile;
    tw_transfer_format(&source_tile, 4, 4, 0, 0);
    tw_transfer_dim(&source_tile, 0, 2, 4, 256);
    tw_transfer_dim(&source_tile, 1, 4, 8, 4);
    tw_transfer_dim(&source_tile, 2, 2, 32, 512);
    tw_transfer_dim(&source_tile, 3, 16, 64, 16);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 64, 4, 4);
    int next_z = 0;
#pragma nounroll
    for (unsigned next = first; next <= last; next++) {
        int z = next_z;
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            next_z = tw_tile_start(next, 4, 8);
            tw_dma(&source_tile, tw_plane(next % 2 * 4), source + next_z * 256);
        }
        if (next == first) {
            continue;
        }
        unsigned step = next - 1;
        int32_t *source_planes = tw_plane(step % 2 * 4);
        int32_t *output_planes = tw_plane(8 + step % 2);
        int skipped = 0, summed = 4 - skipped;
        source_planes += skipped * TW_PES;
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec total0 = tw_splat(INT32_MIN);
#pragma unroll 1
            for (int k = 0; k < summed; k++) {
                tw_vec word = tw_load(source_planes + i * 4 * 64 + k * 64);
                total0 = tw_max(total0, word);
            }
            tw_store(output_planes + i * 64, k2_MaxPool_p_element(total0, table0, table1));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output + z * 64, tw_plane(8 + step % 2));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k3_Mul_features_element(tw_vec in0)
{
    tw_vec v0 = tw_mul(in0, 32);
    return tw_smul(v0, 1371116356);
}

/* Element-wise: 16 by 1 PEs in each of 4 groups, 2 deep. */
TW_KERNEL void k3_Mul_features(const char *input0, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(4, 2);
    tw_transfer input0_tile;
    tw_transfer_format(&input0_tile, 4, 3, 0, 0);
    tw_transfer_dim(&input0_tile, 0, 16, 4, 4);
    tw_transfer_dim(&input0_tile, 1, 2, 64, 256);
    tw_transfer_dim(&input0_tile, 2, 4, 128, 64);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 3, 0, 0);
    tw_transfer_dim(&output_tile, 0, 16, 4, 4);
    tw_transfer_dim(&output_tile, 1, 2, 256, 64);
    tw_transfer_dim(&output_tile, 2, 4, 64, 128);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_dma(&input0_tile, tw_plane(0), input0);
        }
        if (next == first) {
            continue;
        }
        int32_t *input0_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(2);
#pragma nounroll
        for (int i = 0; i < 2; i += 1) {
            tw_vec in0_0 = tw_load(input0_planes + i * 64);
            tw_store(output_planes + i * 64, k3_Mul_features_element(in0_0));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(2));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k4_Mul_features_element(tw_vec in0)
{
    tw_vec v0 = tw_smul(in0, 523834);
    return tw_min(tw_max(v0, 0), 255);
}

/* Element-wise: 4 by 1 PEs in each of 8 groups, 4 deep. */
TW_KERNEL void k4_Mul_features(const char *input0, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(8, 1);
    tw_transfer input0_tile;
    tw_transfer_format(&input0_tile, 4, 3, 0, 0);
    tw_transfer_dim(&input0_tile, 0, 4, 4, 256);
    tw_transfer_dim(&input0_tile, 1, 4, 16, 4);
    tw_transfer_dim(&input0_tile, 2, 8, 64, 32);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 2, 0, 0);
    tw_transfer_dim(&output_tile, 0, 4, 4, 4);
    tw_transfer_dim(&output_tile, 1, 8, 32, 16);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_dma(&input0_tile, tw_plane(0), input0);
        }
        if (next == first) {
            continue;
        }
        int32_t *input0_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(4);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec out0 = k4_Mul_features_element(tw_load(input0_planes + i * 4 * 64));
            tw_vec out1 = k4_Mul_features_element(tw_load(input0_planes + (i * 4 + 1) * 64));
            tw_vec out2 = k4_Mul_features_element(tw_load(input0_planes + (i * 4 + 2) * 64));
            tw_vec out3 = k4_Mul_features_element(tw_load(input0_planes + (i * 4 + 3) * 64));
            tw_store(output_planes + i * 64, tw_pack_u8(out0, out1, out2, out3));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(4));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

/* Element-wise: 4 by 1 PEs in each of 8 groups, 4 deep. */
TW_KERNEL void k5_Flatten_f(const char *input0, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(8, 1);
    tw_transfer input0_tile;
    tw_transfer_format(&input0_tile, 4, 2, 0, 0);
    tw_transfer_dim(&input0_tile, 0, 4, 4, 4);
    tw_transfer_dim(&input0_tile, 1, 8, 16, 32);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 2, 0, 0);
    tw_transfer_dim(&output_tile, 0, 4, 4, 4);
    tw_transfer_dim(&output_tile, 1, 8, 32, 16);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_dma(&input0_tile, tw_plane(0), input0);
        }
        if (next == first) {
            continue;
        }
        int32_t *input0_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(1);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_store(output_planes + i * 64, tw_load(input0_planes + i * 64));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(1));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k6_MatMul_g_element(tw_vec sum, tw_vec in0)
{
    tw_vec v0 = tw_mul(sum, 1024);
    return tw_smul(v0, in0);
}

/* MatMul: 1 by 1 PEs in each of 1 groups, 4 deep, over 32 planes. */
TW_KERNEL void k6_MatMul_g(const char *source, const char *weights, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(1, 8);
    tw_set_weight_strides(16, 16);
    tw_transfer source_tile;
    tw_transfer_format(&source_tile, 4, 1, 0, 0);
    tw_transfer_dim(&source_tile, 0, 32, 4, 256);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 4, 256, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_dma(&source_tile, tw_plane(0), source);
        }
        if (next == first) {
            continue;
        }
        int32_t *source_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(32);
        int skipped = 0, summed = 32 - skipped;
        source_planes += skipped * TW_PES;
        const char *columns = weights;
        const char *rows = columns + skipped * 16;
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec4 sums = tw_splat4(0);
            sums = tw_mac4(sums, source_planes, rows + i * 16, summed, TW_MAC_SIGNED_WEIGHTS);
            tw_vec4 in0_0 = tw_load_groups4(columns + 512 + i * 16, 16);
            tw_store(output_planes + i * 4 * 64, k6_MatMul_g_element(TW_PART(sums, 0), TW_PART(in0_0, 0)));
            tw_store(output_planes + (i * 4 + 1) * 64, k6_MatMul_g_element(TW_PART(sums, 1), TW_PART(in0_0, 1)));
            tw_store(output_planes + (i * 4 + 2) * 64, k6_MatMul_g_element(TW_PART(sums, 2), TW_PART(in0_0, 2)));
            tw_store(output_planes + (i * 4 + 3) * 64, k6_MatMul_g_element(TW_PART(sums, 3), TW_PART(in0_0, 3)));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(32));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

/* ReduceMax: 1 by 1 PEs in each of 1 groups, 1 deep, over 4 planes. */
TW_KERNEL void k7_Softmax_scores(const char *source, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(1, 8);
    tw_transfer source_tile;
    tw_transfer_format(&source_tile, 4, 1, 0, 0);
    tw_transfer_dim(&source_tile, 0, 4, 4, 256);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 1, 4, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_dma(&source_tile, tw_plane(0), source);
        }
        if (next == first) {
            continue;
        }
        int32_t *source_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(4);
        int skipped = 0, summed = 4 - skipped;
        source_planes += skipped * TW_PES;
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec total0 = tw_splat(INT32_MIN);
#pragma unroll 1
            for (int k = 0; k < summed; k++) {
                tw_vec word = tw_load(source_planes + k * 64);
                total0 = tw_max(total0, word);
            }
            tw_store(output_planes, total0);
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(4));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k8_Softmax_scores_element(tw_vec in0, tw_vec in1)
{
    tw_vec v0 = tw_sub(in0, in1);
    tw_vec v1 = tw_smul(v0, 178860438);
    tw_vec v2 = tw_min(v1, 32505856);
    tw_vec v3 = tw_sll(v2, 12);
    tw_vec v4 = tw_smul(v3, 324350);
    tw_vec v5 = tw_add(v4, -3752860);
    tw_vec v6 = tw_smul(v3, v5);
    tw_vec v7 = tw_add(v6, 32242251);
    tw_vec v8 = tw_smul(v3, v7);
    tw_vec v9 = tw_add(v8, -186058264);
    tw_vec v10 = tw_smul(v3, v9);
    tw_vec v11 = tw_add(v10, 536870912);
    tw_vec v12 = tw_ssra(v2, 20);
    return tw_ssra(v11, v12);
}

/* Element-wise: 1 by 1 PEs in each of 4 groups, 1 deep. */
TW_KERNEL void k8_Softmax_scores(const char *input0, const char *input1, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(4, 2);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 4, 64, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
        }
        if (next == first) {
            continue;
        }
        int32_t *output_planes = tw_plane(0);
        tw_vec in0 = tw_load_groups(input0, 0);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec in1_0 = tw_load_groups(input1 + i * 4, 4);
            tw_store(output_planes + i * 64, k8_Softmax_scores_element(in0, in1_0));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(0));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k9_Softmax_scores_element(tw_vec in0)
{
    return tw_sra(in0, 1);
}

/* Element-wise: 1 by 1 PEs in each of 4 groups, 1 deep. */
TW_KERNEL void k9_Softmax_scores(const char *input0, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(4, 2);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 4, 64, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
        }
        if (next == first) {
            continue;
        }
        int32_t *output_planes = tw_plane(0);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec in0_0 = tw_load_groups(input0 + i * 4, 4);
            tw_store(output_planes + i * 64, k9_Softmax_scores_element(in0_0));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(0));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

/* ReduceSum: 1 by 1 PEs in each of 1 groups, 1 deep, over 4 planes. */
TW_KERNEL void k10_Softmax_scores(const char *source, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(1, 8);
    tw_transfer source_tile;
    tw_transfer_format(&source_tile, 4, 1, 0, 0);
    tw_transfer_dim(&source_tile, 0, 4, 4, 256);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 1, 4, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_dma(&source_tile, tw_plane(0), source);
        }
        if (next == first) {
            continue;
        }
        int32_t *source_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(4);
        int skipped = 0, summed = 4 - skipped;
        source_planes += skipped * TW_PES;
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec total0 = tw_splat(0);
#pragma unroll 1
            for (int k = 0; k < summed; k++) {
                tw_vec word = tw_load(source_planes + k * 64);
                total0 = tw_add(total0, word);
            }
            tw_store(output_planes, total0);
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(4));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k11_Softmax_scores_element(tw_vec in0)
{
    return tw_and(in0, 1);
}

/* Element-wise: 1 by 1 PEs in each of 4 groups, 1 deep. */
TW_KERNEL void k11_Softmax_scores(const char *input0, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(4, 2);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 4, 64, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
        }
        if (next == first) {
            continue;
        }
        int32_t *output_planes = tw_plane(0);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec in0_0 = tw_load_groups(input0 + i * 4, 4);
            tw_store(output_planes + i * 64, k11_Softmax_scores_element(in0_0));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(0));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k12_Softmax_scores_element(tw_vec sum, tw_vec in0)
{
    tw_vec v0 = tw_ssra(sum, 1);
    tw_vec v1 = tw_add(in0, v0);
    tw_vec v2 = tw_max(v1, 134217728);
    tw_vec v3 = tw_less(v2, 536870912);
    tw_vec v4 = tw_mul(v3, 2);
    tw_vec v5 = tw_sll(v2, v4);
    tw_vec v6 = tw_less(v5, 1073741824);
    tw_vec v7 = tw_sll(v5, v6);
    tw_vec v8 = tw_sub(v7, 1610612736);
    tw_vec v9 = tw_sll(v8, 2);
    tw_vec v10 = tw_smul(v9, -6440);
    tw_vec v11 = tw_add(v10, 23020);
    tw_vec v12 = tw_smul(v9, v11);
    tw_vec v13 = tw_add(v12, -74236);
    tw_vec v14 = tw_smul(v9, v13);
    tw_vec v15 = tw_add(v14, 297218);
    tw_vec v16 = tw_smul(v9, v15);
    tw_vec v17 = tw_add(v16, -1344749);
    tw_vec v18 = tw_smul(v9, v17);
    tw_vec v19 = tw_add(v18, 8068338);
    tw_vec v20 = tw_smul(v9, v19);
    tw_vec v21 = tw_add(v20, 9814042);
    tw_vec v22 = tw_add(v4, v6);
    tw_vec v23 = tw_add_product(v21, v22, -16777216);
    tw_vec v24 = tw_add(v23, 33554432);
    tw_vec v25 = tw_smul(v24, 134217728);
    tw_vec v26 = tw_sll(v25, 12);
    tw_vec v27 = tw_smul(v26, 324350);
    tw_vec v28 = tw_add(v27, -3752860);
    tw_vec v29 = tw_smul(v26, v28);
    tw_vec v30 = tw_add(v29, 32242251);
    tw_vec v31 = tw_smul(v26, v30);
    tw_vec v32 = tw_add(v31, -186058264);
    tw_vec v33 = tw_smul(v26, v32);
    tw_vec v34 = tw_add(v33, 536870912);
    tw_vec v35 = tw_ssra(v25, 20);
    return tw_ssra(v34, v35);
}

/* ReduceSum: 1 by 1 PEs in each of 1 groups, 1 deep, over 4 planes. */
TW_KERNEL void k12_Softmax_scores(const char *source, const char *input0, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(1, 8);
    tw_transfer source_tile;
    tw_transfer_format(&source_tile, 4, 1, 0, 0);
    tw_transfer_dim(&source_tile, 0, 4, 4, 256);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 1, 4, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
            tw_dma(&source_tile, tw_plane(0), source);
        }
        if (next == first) {
            continue;
        }
        int32_t *source_planes = tw_plane(0);
        int32_t *output_planes = tw_plane(4);
        int skipped = 0, summed = 4 - skipped;
        source_planes += skipped * TW_PES;
        tw_vec in0 = tw_load_groups(input0, 0);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec total0 = tw_splat(0);
#pragma unroll 1
            for (int k = 0; k < summed; k++) {
                tw_vec word = tw_load(source_planes + k * 64);
                total0 = tw_add(total0, word);
            }
            tw_store(output_planes, k12_Softmax_scores_element(total0, in0));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(4));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

TW_INLINE tw_vec k13_Softmax_scores_element(tw_vec in0, tw_vec in1)
{
    tw_vec v0 = tw_smul(in0, in1);
    return tw_smul(v0, 536870912);
}

/* Element-wise: 1 by 1 PEs in each of 4 groups, 1 deep. */
TW_KERNEL void k13_Softmax_scores(const char *input0, const char *input1, char *output)
{
    const unsigned first = 0, last = 1;
    tw_set_groups(4, 2);
    tw_transfer output_tile;
    tw_transfer_format(&output_tile, 4, 1, 0, 0);
    tw_transfer_dim(&output_tile, 0, 4, 64, 4);
    for (unsigned next = first; next <= last; next++) {
        tw_wait(TW_L2_TO_LRM, 0);
        if (next < last) {
        }
        if (next == first) {
            continue;
        }
        int32_t *output_planes = tw_plane(0);
        tw_vec in1 = tw_load_groups(input1, 0);
#pragma nounroll
        for (int i = 0; i < 1; i += 1) {
            tw_vec in0_0 = tw_load_groups(input0 + i * 4, 4);
            tw_store(output_planes + i * 64, k13_Softmax_scores_element(in0_0, in1));
        }
        tw_wait(TW_LRM_TO_L2, 0);
        tw_dma(&output_tile, output, tw_plane(0));
    }
    tw_wait(TW_LRM_TO_L2, 0);
}

extern const char constants[1984];

static TW_NOINLINE void schedule0(char *const *ports)
{

    TW_WRITE_CSR(TW_CSR_REGION, 1); /* image_quantized/QuantizeLinear */
    tw_copy(tw_l2(16760832), ports[0], 768);
    tw_copy(tw_l2(16756736), constants, 352);
    tw_copy(tw_l2(16752640), constants + 384, 512);
    tw_copy(tw_l2(16753216), constants + 896, 512);
    tw_copy(tw_l2(16744448), constants + 1408, 528);
    tw_wait(TW_EXT_TO_L2, 4);
    k0_image_quantized_QuantizeLinear(tw_l2(16760832), tw_l2(2112));

    TW_WRITE_CSR(TW_CSR_REGION, 2); /* Conv_c */
    tw_wait(TW_EXT_TO_L2, 3);
    k1_Conv_c(tw_l2(2112), tw_l2(16756736), tw_l2(0));

    TW_WRITE_CSR(TW_CSR_REGION, 3); /* MaxPool_p */
    tw_wait(TW_EXT_TO_L2, 1);
    k2_MaxPool_p(tw_l2(0), tw_l2(16752640), tw_l2(16753216), tw_l2(2112));

    TW_WRITE_CSR(TW_CSR_REGION, 4); /* Mul_features */
    k3_Mul_features(tw_l2(2112), tw_l2(16748544));
    tw_copy(ports[2], tw_l2(16748544), 512);
    k4_Mul_features(tw_l2(2112), tw_l2(0));

    TW_WRITE_CSR(TW_CSR_REGION, 5); /* Flatten_f */
    k5_Flatten_f(tw_l2(0), tw_l2(192));

    TW_WRITE_CSR(TW_CSR_REGION, 6); /* MatMul_g */
    tw_wait(TW_EXT_TO_L2, 0);
    k6_MatMul_g(tw_l2(192), tw_l2(16744448), tw_l2(0));

    TW_WRITE_CSR(TW_CSR_REGION, 7); /* Softmax_scores */
    k7_Softmax_scores(tw_l2(0), tw_l2(128));
    k8_Softmax_scores(tw_l2(128), tw_l2(0), tw_l2(64));
    k9_Softmax_scores(tw_l2(64), tw_l2(0));
    k10_Softmax_scores(tw_l2(0), tw_l2(128));
    k11_Softmax_scores(tw_l2(64), tw_l2(0));
    k12_Softmax_scores(tw_l2(0), tw_l2(128), tw_l2(192));
    k13_Softmax_scores(tw_l2(64), tw_l2(192), tw_l2(16740352));
    tw_copy(ports[1], tw_l2(16740352), 16);
    tw_wait(TW_L2_TO_EXT, 0);
}

/*
 * input0 is 'image': 1x3x8x8, with 23 fraction bits.
 * output0 is 'scores': 1x4, with 25 fraction bits.
 * output1 is 'features': 1x8x4x4, with 22 fraction bits.
 */
void network(const int32_t *input0, int32_t *output0, int32_t *output1)
{
    char *const ports[] = {(char *)input0, (char *)output0, (char *)output1};
    TW_WRITE_CSR(TW_CSR_REGION, 1);
    schedule0(ports);
}
