/* Any bytes as an ONNX file, taken through each step before quantization. */
#include "graph/eval.h"
#include "onnx/onnx.h"
#include "passes/extract.h"
#include "passes/inspect.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_EVALUATED = 1 << 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(tw_status status, const tw_error *err)
{
    if (status != TW_OK) {
        fprintf(stderr, "%s\n", err->message);
        abort();
    }
}

static void evaluate(const tw_graph *graph)
{
    static const int64_t zeros[MAX_EVALUATED];
    tw_error err;
    if (tw_graph_require_compilable(graph, &err) != TW_OK || tw_graph_macs(graph) > 1 << 24)
        return;
    for (int i = 0; i < graph->tensor_count; i++)
        if (tw_shape_count(&graph->tensors[i]->shape) > MAX_EVALUATED)
            return;
    const void **inputs = calloc(graph->input_count + 1, sizeof *inputs);
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = zeros;
    tw_graph_eval(graph, inputs, NULL, NULL, &err);
    free(inputs);
}

/* Whatever simplifies must also inspect, and be written as a file that can be read again. */
static void use(tw_graph *graph)
{
    tw_error err;
    tw_inspection *inspection;
    char *text, *json;
    require(tw_graph_inspect(graph, graph, "model", &inspection, &err), &err);
    require(tw_inspection_text(inspection, &text, &err), &err);
    require(tw_inspection_json(inspection, &json, &err), &err);
    free(text);
    free(json);
    tw_inspection_free(inspection);
    tw_graph *copy;
    require(tw_graph_copy(graph, &copy, &err), &err);
    tw_graph_free(copy);
    evaluate(graph);
    tw_pieces pieces;
    tw_cut cut = {.patterns = (const char *[]){".*[02468a-m]$"}, .pattern_count = 1};
    if (tw_graph_extract(graph, &cut, &pieces, &err) == TW_OK)
        tw_pieces_free(&pieces);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tw_graph *graph;
    tw_error err;
    if (tw_onnx_parse(data, size, NULL, &graph, &err) != TW_OK)
        return 0;
    if (tw_graph_simplify(graph, NULL, 0, &err) == TW_OK &&
        tw_graph_fit_device(graph, &err) == TW_OK)
        use(graph);
    tw_graph_free(graph);
    return 0;
}
