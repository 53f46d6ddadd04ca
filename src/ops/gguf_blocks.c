/* DequantizePacked, for constants in the formats of GGUF whose blocks hold 32 weights. */
#include "ops/rewrites.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 32, HALF_BYTES = 2 };

static const float NONLINEAR_LEVELS[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                           1,    13,   25,  38,  53,  69,  89,  113};
static const float FLOAT4_LEVELS[16] = {0, 0.5F,  1,  1.5F,  2,  3,  4,  6,
                                        0, -0.5F, -1, -1.5F, -2, -3, -4, -6};

/* A block is its scale, its minimum if it has one, any fifth bits, and then the codes. */
typedef struct block_format {
    const char *name;
    const float *levels; /* of the codes, where they are not evenly spaced */
    int bits;
    bool has_minimum;
    bool scale_is_exponent; /* of one byte, and not a float16 */
} block_format;

static const block_format FORMATS[] = {
    {"gguf:q4_0", .bits = 4},
    {"gguf:q4_1", .bits = 4, .has_minimum = true},
    {"gguf:q5_0", .bits = 5},
    {"gguf:q5_1", .bits = 5, .has_minimum = true},
    {"gguf:q8_0", .bits = 8},
    {"gguf:iq4_nl", NONLINEAR_LEVELS, .bits = 4},
    {"gguf:mxfp4", FLOAT4_LEVELS, .bits = 4, .scale_is_exponent = true},
    {0},
};

static int header_bytes(const block_format *format)
{
    return format->scale_is_exponent ? 1 : HALF_BYTES * (1 + format->has_minimum);
}

static float half_at(const uint8_t *bytes)
{
    int exponent = bytes[1] >> 2 & 31, fraction = (bytes[1] & 3) << 8 | bytes[0];
    float size = ldexpf((float)(fraction + (exponent ? 1024 : 0)), (exponent ? exponent : 1) - 25);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bytes[1] & 0x80 ? -size : size;
}

/* The low nibbles are the first half of the block. */
static float level_at(const block_format *format, const uint8_t *codes, int index)
{
    if (format->bits == 8)
        return (int8_t)codes[index];
    const uint8_t *nibbles = format->bits == 5 ? codes + BLOCK / 8 : codes;
    int code = nibbles[index % (BLOCK / 2)] >> (index < BLOCK / 2 ? 0 : 4) & 15;
    if (format->levels)
        return format->levels[code];
    if (format->bits == 5)
        code |= (codes[index / 8] >> index % 8 & 1) << 4;
    return (float)(format->has_minimum ? code : code - (1 << (format->bits - 1)));
}

static void decode_block(const block_format *format, const uint8_t *block, float *out)
{
    for (int i = 0; i < BLOCK; i++) {
        float level = level_at(format, block + header_bytes(format), i);
        out[i] = format->scale_is_exponent ? ldexpf(level, block[0] - 127) : level * half_at(block);
        if (format->has_minimum)
            out[i] += half_at(block + HALF_BYTES);
    }
}

static tw_status read_shape(const tw_node *node, tw_shape *shape, tw_error *err)
{
    const tw_attr *dims = tw_attr_find(node, "shape", TW_ATTR_INTS);
    TW_REQUIRE(dims && dims->count > 0, "it needs a shape");
    TW_SUPPORT(dims->count <= TW_MAX_RANK, "its shape has too many axes");
    shape->rank = (int)dims->count;
    for (int axis = 0; axis < shape->rank; axis++) {
        TW_REQUIRE(dims->ints[axis] >= 0, "its shape has a negative dimension");
        shape->dims[axis] = dims->ints[axis];
    }
    TW_REQUIRE(shape->dims[shape->rank - 1] % BLOCK == 0, "its rows are not whole blocks");
    return TW_OK;
}

static tw_status expand_dequantize_packed(tw_steps *s, tw_error *err)
{
    const char *name = tw_attr_string(s->node, "format", "");
    const block_format *format = FORMATS;
    while (format->name && strcmp(format->name, name) != 0)
        format++;
    TW_SUPPORT(format->name, "its format '%s' is none of those with blocks of 32 weights", name);
    const tw_tensor *packed = s->node->in[0];
    TW_SUPPORT(packed->data, "its blocks must be constant");

    tw_shape shape = {0};
    tw_dtype dtype;
    tw_tensor *weights;
    TW_TRY(read_shape(s->node, &shape, err));
    TW_TRY(tw_read_dtype(s->node, "output_dtype", TW_FLOAT, &dtype, err));
    TW_TRY(tw_step_table(s, TW_FLOAT, shape, &weights, err));
    int64_t blocks = tw_shape_count(&shape) / BLOCK;
    int block_bytes = header_bytes(format) + BLOCK * format->bits / 8;
    TW_REQUIRE(packed->dtype == TW_UINT8 && tw_shape_count(&packed->shape) == blocks * block_bytes,
               "its input is not the bytes of that shape");
    for (int64_t i = 0; i < blocks; i++)
        decode_block(format, (const uint8_t *)packed->data + i * block_bytes,
                     (float *)weights->data + i * BLOCK);
    return tw_steps_give(s, 0, tw_step_cast(s, weights, dtype));
}

const tw_op tw_ops_gguf_blocks[] = {
    {"DequantizePacked", TW_REWRITTEN(1, 1, expand_dequantize_packed),
     .traits = TW_OP_GIVES_OTHER_TYPE},
    {0},
};
