/*
 * A kernel: a fused group as a nest of axes, and operands whose coordinates are affine in them.
 * Convolutions, matrix products, pools, reductions and copies all take this one form, so that
 * tiling, banding and code generation are each written once.
 */
#ifndef TW_COMPILE_KERNEL_H
#define TW_COMPILE_KERNEL_H

#include "compile/fusion.h"
#include "compile/view.h"

enum {
    TW_NO_AXIS = 0,   /* has one index, and stands in wherever an axis is not needed */
    TW_BYTE_AXIS = 1, /* the four elements of a packed word, or one index if nothing is packed */
    TW_FIRST_AXIS = 2,
    TW_MAX_AXES = TW_FIRST_AXIS + TW_MAX_RANK + 2
};

enum { TW_FACTORED_WORDS = 8 };

typedef struct tw_axis {
    int64_t extent;
    bool reduced;
} tw_axis;

/* A dimension of an operand, at coordinate offset + sum(step * index). Steps are not negative. */
typedef struct tw_dim {
    int64_t extent, offset, step[TW_MAX_AXES];
    int64_t home_stride; /* bytes, in the operand's buffer */
    int64_t stride;      /* as the kernel sees it, which differs if the operand is staged */
    int span;            /* so many coordinates after that one are read too */
    bool whole;          /* any coordinate may be read */
    bool indirect;       /* the coordinate is looked up in the kernel's indices */
} tw_dim;

typedef enum tw_operand_role {
    TW_OPERAND_SOURCE, /* what is gathered, and multiplied or reduced; a prologue may have several
                        */
    TW_OPERAND_WEIGHTS,
    TW_OPERAND_FACTORS, /* of nibble weights, for each TW_FACTORED_WORDS of their rows */
    TW_OPERAND_INDICES,
    TW_OPERAND_TABLE,
    TW_OPERAND_INPUT, /* of the epilogue */
    TW_OPERAND_OUTPUT
} tw_operand_role;

typedef struct tw_staging_slot {
    int64_t address;
    int free_at; /* the first kernel during which it may be filled */
} tw_staging_slot;

typedef struct tw_operand {
    tw_operand_role role;
    tw_planned_buffer *buffer;
    int64_t offset;
    tw_fx_type packing; /* the type of the bytes in a word, or TW_FX_I32 if it is wide */
    int32_t fill;       /* stands for elements outside the dimensions */
    tw_dim dims[TW_MAX_RANK];
    int dim_count;

    /* An operand in external memory passes through slots of its kernel's block of L2. */
    int64_t slots, slot_bytes, block_offset;
    tw_staging_slot *slot_order; /* in which they are used: those that are free first lead */

    bool sparse; /* a large constant of which a gather picks few rows */
    bool spread; /* a table that every PE has a copy of */
} tw_operand;

/* A value that the epilogue reads. Constants that vary only by channel are rows of the weights. */
typedef struct tw_leaf {
    const tw_fx *value;
    int operand;
    int64_t row;
} tw_leaf;

/*
 * A step works on one tile. Axes x and y lie along the PEs of a group of mesh rows. The serial axis
 * is shared out among the groups, and each PE runs through its group's part a block at a time.
 * It does so `repeats` times, for successive indices of y or, without that, for further runs of x.
 */
typedef struct tw_tiling {
    int x, y, serial;
    int cores; /* that share the steps; the others are idle */
    int groups, rows, block, repeats;
    int64_t pitch;     /* PEs from one run of x to the next */
    int spacing;       /* and from one result in a run to the next */
    bool through_mesh; /* the MACs take a window's columns from neighbours, and not from planes */
    int width;         /* registers that an instruction of the epilogue works through */
    bool overlaps;     /* the MACs work a turn ahead of the ALUs */
    int64_t tile[TW_MAX_AXES]; /* the last tile of an axis moves back, so all are this size */
    int loops[TW_MAX_AXES];    /* the axes of several tiles, outermost first, reduced ones last */
    int loop_count;
    /* A band is `band_tiles` turns of loop `band_loop`, with all the loops inside it. */
    int band_loop;
    int64_t band_tiles;
} tw_tiling;

typedef struct tw_planned_kernel {
    int origin;
    bool is_first;                /* so nothing hides the arrival of its input */
    const tw_fx *root, *source;   /* no source for an element-wise group or a copy */
    tw_values prologue, epilogue; /* element-wise values, operands first */
    tw_leaf *leaves;
    int leaf_count;
    const tw_fx *biased; /* an addition that the sums start from, so that it costs nothing */
    int64_t bias_row;    /* of the weights; 0 if the sums start from no row */
    bool multiplies;     /* the MACs do its sums */
    bool has_factors;    /* then its reduced axes are those runs of rows, and their words */
    bool nibbles;        /* the weights have 4 bits */
    const struct tw_lane_program *selection;

    tw_axis axes[TW_MAX_AXES];
    int axis_count;
    int serial; /* the axis that must be serial, or TW_NO_AXIS to leave the choice to the tiler */
    int window_rows, window_columns; /* the reduced axes of a window, or TW_NO_AXIS */
    tw_operand *operands;
    int operand_count;

    tw_tiling tiling;
    struct tw_walk_cache *walks; /* while tilings are being tried */
    double estimated_cycles;
    int64_t block_bytes, block_address;
    int64_t l2_bytes; /* all that is in use while it runs */
    int layer;
    struct tw_ir_function *function;
    const struct tw_custom_call *call; /* made when this kernel's output is in external memory */
} tw_planned_kernel;

int tw_kernel_add_axis(tw_planned_kernel *kernel, int64_t extent, bool reduced);

/* Joins axes that every operand has contiguous, so that tiles can run across both. */
void tw_kernel_merge_axes(tw_planned_kernel *kernel);

/* Cuts a lone long axis into rows of `lanes`, so that a PE has more than one element a step. */
void tw_kernel_split_long_axis(tw_planned_kernel *kernel, int64_t lanes);

static inline tw_operand *tw_operands_end(const tw_planned_kernel *kernel)
{
    return kernel->operands + kernel->operand_count;
}

/* It is the last operand. */
static inline const tw_operand *tw_kernel_output(const tw_planned_kernel *kernel)
{
    return tw_operands_end(kernel) - 1;
}

const char *tw_operand_role_name(tw_operand_role role);

/* NULL when there is none. */
const tw_operand *tw_kernel_operand(const tw_planned_kernel *kernel, tw_operand_role role);
const tw_leaf *tw_kernel_leaf(const tw_planned_kernel *kernel, const tw_fx *value, bool as_table);

static inline bool tw_is_contraction(const tw_fx *value)
{
    return value->op == TW_FX_CONV || value->op == TW_FX_MATMUL;
}

/* Of the weights for one word of inputs and four outputs. */
static inline int tw_weight_block_bytes(const tw_planned_kernel *kernel)
{
    return kernel->nibbles ? 8 : 16;
}

bool tw_operand_varies(const tw_operand *operand, int axis);

/* Bytes from one index of an axis to the next, leaving out indirect dimensions. */
int64_t tw_operand_stride(const tw_operand *operand, int axis);

static inline bool tw_axis_is_free(const tw_planned_kernel *kernel, int axis)
{
    return axis >= TW_FIRST_AXIS && !kernel->axes[axis].reduced && kernel->axes[axis].extent > 1;
}

/* Such rows are loaded from external memory as they are picked, and never pass through L2. */
static inline bool tw_operand_is_fetched(const tw_operand *operand)
{
    return operand->sparse && !operand->buffer->resident;
}

static inline bool tw_operand_is_staged(const tw_operand *operand)
{
    return !operand->buffer->resident && !operand->sparse;
}

/* Whether the output is written over this input, or over any if the operand is the output. */
static inline bool tw_is_in_place(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    const tw_operand *output = tw_kernel_output(kernel);
    return tw_takes_place(output->buffer) &&
           (operand == output || operand->buffer == output->buffer->predecessor);
}

/* Of what DMA moves at a time: a word, but for an 8-bit port. */
static inline int tw_element_bytes(const tw_operand *operand)
{
    return operand->buffer->in_bytes ? 1 : 4;
}

/* Of the whole operand. */
int64_t tw_operand_bytes(const tw_operand *operand);

/* Whether some index puts the coordinate outside the dimension. */
bool tw_dim_is_clipped(const tw_planned_kernel *kernel, const tw_dim *dim);

#endif
