#include "onnx/metadata.h"

#include "onnx/messages.h"

const char *tw_graph_metadata(const tw_graph *graph, const char *key)
{
    const Onnx__ModelProto *model = graph->source;
    return tw_proto_entry(model->metadata_props, model->n_metadata_props, key);
}

void tw_graph_set_metadata(tw_graph *graph, const char *key, const char *value)
{
    tw_arena *arena = &graph->arena;
    Onnx__ModelProto *model = graph->source;
    Onnx__StringStringEntryProto **entries = model->metadata_props;
    size_t count = model->n_metadata_props;
    model->metadata_props = NULL;
    model->n_metadata_props = 0;
    for (size_t i = 0; i < count; i++)
        if (!tw_proto_same(entries[i]->key, key))
            TW_APPEND(arena, model, metadata_props) = entries[i];
    Onnx__StringStringEntryProto *entry = TW_MESSAGE(arena, string_string_entry_proto);
    entry->key = tw_arena_printf(arena, "%s", key);
    entry->value = tw_arena_printf(arena, "%s", value);
    TW_APPEND(arena, model, metadata_props) = entry;
}
