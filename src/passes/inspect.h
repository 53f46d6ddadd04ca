/* What a simplified graph holds, and what in it will not compile. */
#ifndef TW_PASSES_INSPECT_H
#define TW_PASSES_INSPECT_H

#include "graph/graph.h"

/* Something that keeps the model from compiling. */
typedef struct tw_obstacle {
    const tw_node *node; /* NULL when it is an input or output of the model */
    const char *reason;
    int cut; /* in tw_inspection.commands: the piece before the node, else after it; or -1 */
} tw_obstacle;

/* The nodes of one operator. */
typedef struct tw_op_tally {
    const char *op_type;
    int count;
    int64_t macs;
} tw_op_tally;

/* Points into the graph, which must outlive it. */
typedef struct tw_inspection {
    tw_arena arena;
    const tw_graph *graph;
    int node_count;
    int64_t macs, parameters; /* parameters are the elements of all constants */
    tw_op_tally *ops;         /* in order of first use */
    int op_count;
    tw_obstacle *obstacles;
    int obstacle_count;
    int waiting_count; /* of nodes whose shapes an obstacle hides, and which are none themselves */
    const char **commands; /* for a shell: each extracts a piece that will compile */
    int command_count;
} tw_inspection;

/*
 * `graph` is `model` as tw_graph_fit_device leaves it. Commands cut only at tensors that both have,
 * and name the model by `model_words`: its path and any flags, already quoted for a shell.
 */
tw_status tw_graph_inspect(const tw_graph *graph, const tw_graph *model, const char *model_words,
                           tw_inspection **out, tw_error *err);
void tw_inspection_free(tw_inspection *inspection);

/* Both list every node with its output shapes and MACs. The caller frees `*out`. */
tw_status tw_inspection_text(const tw_inspection *inspection, char **out, tw_error *err);
tw_status tw_inspection_json(const tw_inspection *inspection, char **out, tw_error *err);

/* `text` as one word for a POSIX shell. Only under TW_GUARD. */
const char *tw_shell_word(tw_arena *arena, const char *text);

/* 0 for a node whose shapes are not known. */
int64_t tw_node_macs(const tw_node *node);

#endif
