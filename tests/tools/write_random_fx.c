/*
 * write_random_fx FOLDER FIRST_SEED COUNT STEPS MAX_ELEMENTS
 *
 * For each seed, writes SEED.onnx, and SEED.bin with the int32 elements of its inputs and then of
 * the outputs that the reference evaluation gives.
 */
#include "../c/random_fx.h"
#include "fixed/onnx_io.h"

#include <stdio.h>
#include <stdlib.h>

static bool write_arrays(FILE *file, const tw_fx_port *ports, const int32_t **arrays, int count)
{
    for (int i = 0; i < count; i++)
        if (fwrite(arrays[i], 4 * tw_shape_count(&ports[i].value->shape), 1, file) != 1)
            return false;
    return true;
}

static tw_status write_case(const random_fx *r, const char *folder, long seed, tw_error *err)
{
    tw_fx_graph *graph = r->graph;
    tw_bytes model;
    TW_TRY(tw_fx_onnx_serialize(graph, &model, err));
    tw_status status = tw_write_file(tw_arena_printf(&graph->arena, "%s/%ld.onnx", folder, seed),
                                     model.data, model.size, err);
    free(model.data);
    TW_TRY(status);
    FILE *file = fopen(tw_arena_printf(&graph->arena, "%s/%ld.bin", folder, seed), "wb");
    bool written = file && write_arrays(file, graph->inputs, r->inputs, graph->input_count) &&
                   write_arrays(file, graph->outputs, r->expected, graph->output_count);
    if (!file || fclose(file) != 0 || !written)
        return tw_fail(err, TW_ERROR_IO, "cannot write to %s", folder);
    return TW_OK;
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fputs("usage: write_random_fx FOLDER FIRST_SEED COUNT STEPS MAX_ELEMENTS\n", stderr);
        return 2;
    }
    for (long first = atol(argv[2]), seed = first; seed < first + atol(argv[3]); seed++) {
        random_fx r = random_fx_new(&(random_fx_options){seed, atoi(argv[4]), atol(argv[5]), 0});
        tw_error err;
        tw_status status = write_case(&r, argv[1], seed, &err);
        tw_fx_graph_free(r.graph);
        if (status != TW_OK) {
            fprintf(stderr, "seed %ld: %s\n", seed, err.message);
            return 1;
        }
    }
    return 0;
}
