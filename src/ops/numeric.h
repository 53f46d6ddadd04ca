/* What the operators that compute have in common. */
#ifndef TW_OPS_NUMERIC_H
#define TW_OPS_NUMERIC_H

#include "base/hot.h"
#include "graph/broadcast.h"
#include "lower/math.h"
#include "ops/operands.h"

#include <string.h>

/* Unsupported unless every input that is there is float32. */
tw_status tw_require_floats(const tw_node *node, tw_error *err);

/* Gives output 0 the shape that all inputs broadcast to. They share a type from `first_alike` on.
 */
tw_status tw_infer_broadcast(tw_node *node, int first_alike, tw_dtype dtype, tw_error *err);

/* Whether `operand` broadcasts to `shape` and no further. */
bool tw_fits_into(const tw_shape *operand, const tw_shape *shape);

typedef tw_status tw_evaluation(const tw_node *, const void *const *, void *const *, tw_error *);

/* Calls an evaluation that takes input 0 and gives output 0 as floats, whatever their types. */
tw_status tw_eval_through_floats(tw_evaluation *eval, const tw_node *node, const void *const *in,
                                 void *const *out, tw_error *err);

/* c = alpha * a * b + beta * c, row-major, on the calling thread. */
typedef struct tw_matrix {
    const float *data;
    int64_t stride;
    bool is_transposed;
} tw_matrix;

void tw_multiply_matrices(int64_t rows, int64_t columns, int64_t depth, float alpha, tw_matrix a,
                          tw_matrix b, float beta, float *c, int64_t c_stride);

/* expf, to 2 units in the last place, in a form that vectorizes. */
static inline float tw_expf(float x)
{
    float bounded = x < -104 ? -104 : x > 89 ? 89 : x;
    float whole = bounded * 1.44269504f + 0x1.8p23f;
    int32_t bits;
    memcpy(&bits, &whole, sizeof bits);
    whole -= 0x1.8p23f;
    float r = bounded - whole * 0.693359375f + whole * 2.12194440e-4f;
    float series = 1.0f / 720 + r * (1.0f / 5040);
    series =
        1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * series)))));
    /* Two factors, because the power alone may be beyond a float while the result is not. */
    int32_t power = bits - 0x4b400000, half = power >> 1;
    uint32_t exponents[2] = {(uint32_t)(half + 127) << 23, (uint32_t)(power - half + 127) << 23};
    float first, second;
    memcpy(&first, &exponents[0], sizeof first);
    memcpy(&second, &exponents[1], sizeof second);
    return series * first * second;
}

#endif
