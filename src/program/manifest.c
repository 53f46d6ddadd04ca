/* The entry `network` has a key of its own. Any others are under "entries". */
#include "program/manifest.h"

#include "base/text.h"

#include <string.h>

enum {
    FORMAT_VERSION = 1,
    MOST_BYTES = 256 << 20,
    MOST_PORTS = 1 << 16,
    MOST_LAYERS = (1 << 20) - 1, /* one for each profile region */
    MOST_FRAC_BITS = 1000
};
static const int64_t most_elements = (int64_t)1 << 31;

static const char *const storage_names[] = {
    [TW_STORED_INT32] = "int32", [TW_STORED_INT8] = "int8", [TW_STORED_UINT8] = "uint8"};
static const char steady_state_mode[] = "steady-state", byte_ports_mode[] = "8-bit-io";
static const char state_mode[] = "state";
static const char in_l2[] = "l2", in_external[] = "external";

/* Members that are whole numbers from 0 up, under their own names. A list ends with no key. */
typedef struct count_member {
    const char *key;
    size_t offset;
} count_member;

#define MEMBER(type, name) {#name, offsetof(type, name)}

static const count_member layer_counts[] = {
    MEMBER(tw_layer, l2_bytes),          MEMBER(tw_layer, weight_bytes),
    MEMBER(tw_layer, kept_weight_bytes), MEMBER(tw_layer, input_bytes),
    MEMBER(tw_layer, output_bytes),      MEMBER(tw_layer, ext_input_bytes),
    MEMBER(tw_layer, ext_output_bytes),  {0}};

static const count_member memory_counts[] = {MEMBER(tw_manifest, max_l2_bytes),
                                             MEMBER(tw_manifest, max_lrm_bytes),
                                             MEMBER(tw_manifest, ext_scratch_bytes),
                                             {0}};

const tw_entry *tw_manifest_entry(const tw_manifest *manifest, const char *function)
{
    for (int i = 0; manifest && i < manifest->entry_count; i++)
        if (strcmp(manifest->entries[i].function, function) == 0)
            return &manifest->entries[i];
    return NULL;
}

size_t tw_port_bytes(const tw_entry_port *port)
{
    size_t element = port->stored_as == TW_STORED_INT32 ? sizeof(int32_t) : 1;
    return (size_t)tw_shape_count(&port->shape) * element;
}

/* Writing */

static json_t *with_counts(json_t *object, const count_member *members, const void *owner)
{
    for (const count_member *member = members; member->key; member++) {
        const int64_t *count = (const int64_t *)((const char *)owner + member->offset);
        object = tw_json_merged(object, json_pack("{sI}", member->key, (json_int_t)*count));
    }
    return object;
}

static json_t *shape_to_json(const tw_shape *shape)
{
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        dims = tw_json_appended(dims, json_integer(shape->dims[axis]));
    return dims;
}

json_t *tw_state_to_json(const tw_kept_state *state)
{
    return json_pack("{so so so si si ss}", "input", tw_json_name(state->input), "output",
                     tw_json_name(state->output), "shape", shape_to_json(&state->shape), "bits",
                     state->bits, "frac_bits", state->frac_bits, "memory",
                     state->is_in_l2 ? in_l2 : in_external);
}

static json_t *ports_to_json(const tw_entry_port *ports, int count)
{
    json_t *list = json_array();
    for (const tw_entry_port *port = ports; port < ports + count; port++) {
        json_t *shape = shape_to_json(&port->shape);
        list =
            tw_json_appended(list, json_pack("{ss so ss si sb sf sf}", "name", port->name, "shape",
                                             shape, "stored_as", storage_names[port->stored_as],
                                             "frac_bits", port->frac_bits, "is_integer",
                                             port->is_integer, "min", port->min, "max", port->max));
    }
    return list;
}

json_t *tw_layer_to_json(const tw_layer *layer)
{
    json_t *nodes = json_array();
    for (int i = 0; i < layer->node_count; i++)
        nodes = tw_json_appended(nodes, json_string(layer->nodes[i]));
    json_t *json = json_pack("{ss so sI ss}", "name", layer->name, "nodes", nodes, "macs",
                             (json_int_t)layer->macs, "function", layer->function);
    return with_counts(json, layer_counts, layer);
}

json_t *tw_modes_to_json(const tw_manifest *manifest)
{
    return json_pack("[s* s* s*]", manifest->steady_state ? steady_state_mode : NULL,
                     manifest->byte_ports ? byte_ports_mode : NULL,
                     manifest->state_count ? state_mode : NULL);
}

static json_t *states_to_json(const tw_manifest *manifest)
{
    json_t *states = json_array();
    for (int i = 0; i < manifest->state_count; i++)
        states = tw_json_appended(states, tw_state_to_json(&manifest->states[i]));
    return states;
}

static json_t *network_to_json(const tw_manifest *manifest, const tw_entry *entry)
{
    json_t *layers = json_array();
    for (int i = 0; i < entry->layer_count; i++)
        layers = tw_json_appended(layers, tw_layer_to_json(&entry->layers[i]));
    json_t *inputs = ports_to_json(entry->ports, entry->input_count);
    json_t *outputs =
        ports_to_json(entry->ports + entry->input_count, entry->port_count - entry->input_count);
    json_t *json =
        json_pack("{so so so so sI}", "modes", tw_modes_to_json(manifest), "inputs", inputs,
                  "outputs", outputs, "layers", layers, "macs", (json_int_t)entry->macs);
    if (manifest->state_count)
        json = tw_json_merged(json, json_pack("{so}", "states", states_to_json(manifest)));
    return with_counts(json, memory_counts, manifest);
}

json_t *tw_manifest_to_json(const tw_manifest *manifest)
{
    json_t *json = json_pack("{si ss ss so}", "version", FORMAT_VERSION, "tilewright",
                             manifest->tilewright, "toolchain", manifest->toolchain, "hardware",
                             tw_hardware_to_json(&manifest->hardware));
    if (!manifest->entry_count)
        return json;
    json_t *entries = json_object();
    for (int i = 0; i < manifest->entry_count; i++)
        entries =
            tw_json_merged(entries, json_pack("{so}", manifest->entries[i].function,
                                              network_to_json(manifest, &manifest->entries[i])));
    bool is_network = tw_manifest_entry(manifest, TW_NETWORK_ENTRY);
    return tw_json_merged(json, is_network ? entries : json_pack("{so}", "entries", entries));
}

/* Reading */

static tw_status bad_member(const char *key, tw_error *err)
{
    return tw_fail(err, TW_ERROR_INPUT, "\"%s\" is missing, of the wrong type or out of range",
                   key);
}

static tw_status read_text(tw_arena *arena, const json_t *object, const char *key, const char **out,
                           tw_error *err)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (!text)
        return bad_member(key, err);
    *out = tw_arena_printf(arena, "%s", text);
    return TW_OK;
}

static tw_status read_count(const json_t *object, const char *key, int64_t *out, tw_error *err)
{
    const json_t *count = json_object_get(object, key);
    *out = json_integer_value(count);
    return json_is_integer(count) && *out >= 0 ? TW_OK : bad_member(key, err);
}

static tw_status read_counts(const json_t *object, const count_member *members, void *owner,
                             tw_error *err)
{
    for (const count_member *member = members; member->key; member++)
        TW_TRY(read_count(object, member->key, (int64_t *)((char *)owner + member->offset), err));
    return TW_OK;
}

static tw_status read_list(const json_t *object, const char *key, int most, const json_t **list,
                           int *count, tw_error *err)
{
    *list = json_object_get(object, key);
    if (!json_is_array(*list))
        return bad_member(key, err);
    if (json_array_size(*list) > (size_t)most)
        return tw_fail(err, TW_ERROR_INPUT, "\"%s\" has more than %d items", key, most);
    *count = (int)json_array_size(*list);
    return TW_OK;
}

static tw_status read_shape(const json_t *port, tw_shape *shape, tw_error *err)
{
    const json_t *dims;
    TW_TRY(read_list(port, "shape", TW_MAX_RANK, &dims, &shape->rank, err));
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis] = json_integer_value(json_array_get(dims, axis));
        if (dim < 1 || dim > most_elements / elements)
            return bad_member("shape", err);
        elements *= dim;
    }
    return TW_OK;
}

static tw_status read_port(tw_arena *arena, json_t *json, tw_entry_port *port, tw_error *err)
{
    TW_TRY(read_text(arena, json, "name", &port->name, err));
    TW_TRY(read_shape(json, &port->shape, err));
    const char *storage;
    json_int_t frac_bits;
    int is_integer;
    json_error_t problem;
    if (json_unpack_ex(json, &problem, 0, "{ss sI sb sF sF}", "stored_as", &storage, "frac_bits",
                       &frac_bits, "is_integer", &is_integer, "min", &port->min, "max",
                       &port->max) != 0)
        return tw_fail(err, TW_ERROR_INPUT, "%s", problem.text);
    if (frac_bits < -MOST_FRAC_BITS || frac_bits > MOST_FRAC_BITS)
        return bad_member("frac_bits", err);
    port->frac_bits = (int)frac_bits;
    port->is_integer = is_integer;
    for (size_t i = 0; i < sizeof storage_names / sizeof *storage_names; i++)
        if (strcmp(storage, storage_names[i]) == 0) {
            port->stored_as = (tw_port_storage)i;
            return TW_OK;
        }
    return bad_member("stored_as", err);
}

static tw_status add_ports(tw_arena *arena, const json_t *json, const char *key, tw_entry *entry,
                           tw_error *err)
{
    const json_t *list;
    int count;
    TW_TRY(read_list(json, key, MOST_PORTS, &list, &count, err));
    for (int i = 0; i < count; i++) {
        tw_entry_port *port = TW_PUSH(arena, entry->ports, entry->port_count);
        if (read_port(arena, json_array_get(list, i), port, err) != TW_OK)
            return tw_error_wrap(err, "%s[%d]", key, i);
    }
    return TW_OK;
}

static tw_status read_layer(tw_arena *arena, const json_t *json, tw_layer *layer, tw_error *err)
{
    const json_t *nodes;
    TW_TRY(read_text(arena, json, "name", &layer->name, err));
    TW_TRY(read_text(arena, json, "function", &layer->function, err));
    TW_TRY(read_list(json, "nodes", INT32_MAX, &nodes, &layer->node_count, err));
    layer->nodes = TW_NEW(arena, const char *, layer->node_count);
    for (int i = 0; i < layer->node_count; i++)
        layer->nodes[i] = tw_arena_printf(arena, "%s", tw_json_text(json_array_get(nodes, i)));
    TW_TRY(read_count(json, "macs", &layer->macs, err));
    return read_counts(json, layer_counts, layer, err);
}

static tw_status read_entry(tw_arena *arena, const json_t *json, tw_entry *entry, tw_error *err)
{
    TW_TRY(add_ports(arena, json, "inputs", entry, err));
    entry->input_count = entry->port_count;
    TW_TRY(add_ports(arena, json, "outputs", entry, err));
    const json_t *layers;
    TW_TRY(read_list(json, "layers", MOST_LAYERS, &layers, &entry->layer_count, err));
    entry->layers = TW_NEW(arena, tw_layer, entry->layer_count);
    for (int i = 0; i < entry->layer_count; i++)
        if (read_layer(arena, json_array_get(layers, i), &entry->layers[i], err) != TW_OK)
            return tw_error_wrap(err, "layers[%d]", i);
    return read_count(json, "macs", &entry->macs, err);
}

static tw_status read_state(tw_arena *arena, const json_t *json, tw_kept_state *state,
                            tw_error *err)
{
    TW_TRY(read_text(arena, json, "input", &state->input, err));
    TW_TRY(read_text(arena, json, "output", &state->output, err));
    TW_TRY(read_shape(json, &state->shape, err));
    json_int_t bits = tw_json_integer(json, "bits"), frac_bits = tw_json_integer(json, "frac_bits");
    const char *memory = tw_json_string(json, "memory");
    if (bits != 8 && bits != 16 && bits != 32)
        return bad_member("bits", err);
    if (!json_is_integer(json_object_get(json, "frac_bits")) || frac_bits < -MOST_FRAC_BITS ||
        frac_bits > MOST_FRAC_BITS)
        return bad_member("frac_bits", err);
    state->bits = (int)bits;
    state->frac_bits = (int)frac_bits;
    state->is_in_l2 = strcmp(memory, in_l2) == 0;
    return state->is_in_l2 || strcmp(memory, in_external) == 0 ? TW_OK : bad_member("memory", err);
}

static tw_status read_states(tw_arena *arena, const json_t *json, tw_manifest *manifest,
                             tw_error *err)
{
    const json_t *states;
    TW_TRY(read_list(json, "states", MOST_PORTS, &states, &manifest->state_count, err));
    manifest->states = TW_NEW(arena, tw_kept_state, manifest->state_count);
    for (int i = 0; i < manifest->state_count; i++)
        if (read_state(arena, json_array_get(states, i), &manifest->states[i], err) != TW_OK)
            return tw_error_wrap(err, "states[%d]", i);
    return manifest->state_count ? TW_OK : bad_member("states", err);
}

static tw_status read_network(tw_arena *arena, const char *function, const json_t *json,
                              tw_manifest *manifest, tw_error *err)
{
    const json_t *modes;
    int mode_count;
    TW_TRY(read_list(json, "modes", INT32_MAX, &modes, &mode_count, err));
    for (int i = 0; i < mode_count; i++) {
        const char *mode = tw_json_text(json_array_get(modes, i));
        if (strcmp(mode, steady_state_mode) == 0)
            manifest->steady_state = true;
        else if (strcmp(mode, byte_ports_mode) == 0)
            manifest->byte_ports = true;
        else if (strcmp(mode, state_mode) == 0)
            TW_TRY(read_states(arena, json, manifest, err));
        else
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "there is no mode '%s': a newer tilewright may know it", mode);
    }
    tw_entry *entry = TW_PUSH(arena, manifest->entries, manifest->entry_count);
    entry->function = tw_arena_printf(arena, "%s", function);
    TW_TRY(read_entry(arena, json, entry, err));
    return read_counts(json, memory_counts, manifest, err);
}

static tw_status read_manifest(tw_arena *arena, const json_t *json, tw_manifest *manifest,
                               tw_error *err)
{
    TW_GUARD(arena, err);
    *manifest = (tw_manifest){.hardware = tw_hardware_default()};
    TW_TRY(read_text(arena, json, "tilewright", &manifest->tilewright, err));
    TW_TRY(read_text(arena, json, "toolchain", &manifest->toolchain, err));
    const json_t *hardware = json_object_get(json, "hardware");
    if (tw_hardware_from_json(hardware, &manifest->hardware, err) != TW_OK ||
        tw_hardware_validate(&manifest->hardware, err) != TW_OK)
        return tw_error_wrap(err, "hardware");
    const char *function;
    json_t *entry = json_object_get(json, TW_NETWORK_ENTRY);
    if (entry)
        return read_network(arena, TW_NETWORK_ENTRY, entry, manifest, err);
    json_object_foreach(json_object_get(json, "entries"), function, entry)
        TW_TRY(read_network(arena, function, entry, manifest, err));
    return TW_OK;
}

tw_status tw_manifest_parse(tw_arena *arena, const char *text, size_t size, tw_manifest *out,
                            tw_error *err)
{
    if (size > MOST_BYTES)
        return tw_fail(err, TW_ERROR_INPUT, "the program's metadata is over %dMB",
                       MOST_BYTES >> 20);
    json_t *json;
    tw_status status = TW_OK;
    if (tw_json_parse(text, size, &json, err) != TW_OK || !json_is_object(json))
        status = tw_fail(err, TW_ERROR_INPUT,
                         "the ELF file is truncated or damaged: bad JSON in section %s",
                         TW_MANIFEST_SECTION);
    else if (tw_json_integer(json, "version") != FORMAT_VERSION)
        status = tw_fail(err, TW_ERROR_UNSUPPORTED,
                         "the program is not of format %d: a newer tilewright may read it",
                         FORMAT_VERSION);
    else if (read_manifest(arena, json, out, err) != TW_OK)
        status = tw_error_wrap(err, "the program's metadata");
    json_decref(json);
    return status;
}
