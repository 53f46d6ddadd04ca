/* protobuf-c recurses and allocates without limit, so a file's framing is checked first. */
#include "onnx/proto.h"

#include <stdlib.h>
#include <string.h>

typedef struct wire {
    const uint8_t *at, *end;
} wire;

static bool read_varint(wire *w, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && w->at < w->end; shift += 7) {
        uint8_t byte = *w->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Steps over one field. `payload` is empty unless the field has a length. */
static bool read_field(wire *w, unsigned *number, wire *payload)
{
    uint64_t tag, length = 0, ignored;
    if (!read_varint(w, &tag) || tag > UINT32_MAX || tag < 8)
        return false;
    *number = (unsigned)(tag >> 3);
    *payload = (wire){w->at, w->at};
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return read_varint(w, &ignored);
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        length = 8;
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        length = 4;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!read_varint(w, &length) || length > (uint64_t)(w->end - w->at))
            return false;
        *payload = (wire){w->at, w->at + length};
        break;
    default:
        return false;
    }
    if (length > (uint64_t)(w->end - w->at))
        return false;
    w->at += length;
    return true;
}

static tw_status malformed(tw_error *err)
{
    return tw_fail(err, TW_ERROR_INPUT, "not an ONNX model, or truncated or corrupt");
}

static tw_status check_message(wire w, const ProtobufCMessageDescriptor *type, int depth,
                               int *message_count, tw_error *err)
{
    if (depth > TW_ONNX_MAX_NESTING)
        return tw_fail(err, TW_ERROR_INPUT, "messages nest beyond the limit of %d levels",
                       TW_ONNX_MAX_NESTING);
    if (++*message_count > TW_ONNX_MAX_MESSAGES)
        return tw_fail(err, TW_ERROR_INPUT, "the model is beyond the limit of %d messages",
                       TW_ONNX_MAX_MESSAGES);
    uint64_t seen = 0;
    while (w.at < w.end) {
        unsigned number;
        wire payload;
        if (!read_field(&w, &number, &payload))
            return malformed(err);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, number);
        if (field && field->type == PROTOBUF_C_TYPE_STRING &&
            memchr(payload.at, 0, payload.end - payload.at))
            return tw_fail(err, TW_ERROR_INPUT, "corrupt: the %s of a %s has a NUL character in it",
                           field->name, type->short_name);
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        /* No exporter repeats a single message, and merging the copies takes quadratic time. */
        uint64_t bit = (uint64_t)1 << (field - type->fields);
        if (field->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit))
            return malformed(err);
        seen |= bit;
        TW_TRY(check_message(payload, field->descriptor, depth + 1, message_count, err));
    }
    return TW_OK;
}

static void *arena_alloc(void *arena, size_t size)
{
    return tw_arena_alloc(arena, 1, size);
}

static void arena_keep(void *arena, void *pointer)
{
    (void)arena;
    (void)pointer;
}

tw_status tw_onnx_unpack(tw_arena *arena, const void *data, size_t size, Onnx__ModelProto **out,
                         tw_error *err)
{
    if (size == 0)
        return tw_fail(err, TW_ERROR_INPUT, "not an ONNX model: it is empty");
    if (size > TW_ONNX_MAX_BYTES)
        return tw_fail(err, TW_ERROR_INPUT, "the model is beyond the limit of 2 GB");
    int message_count = 0;
    wire whole = {data, (const uint8_t *)data + size};
    if (check_message(whole, &onnx__model_proto__descriptor, 1, &message_count, err) != TW_OK)
        return tw_name_other_format(data, size, err);
    TW_GUARD(arena, err);
    ProtobufCAllocator allocator = {arena_alloc, arena_keep, arena};
    *out = onnx__model_proto__unpack(&allocator, size, data);
    if (!*out)
        return malformed(err);
    if ((*out)->graph)
        return TW_OK;
    tw_error_set(err, TW_ERROR_INPUT, "not an ONNX model, or truncated: it has no graph");
    return tw_name_other_format(data, size, err);
}

tw_status tw_onnx_pack(const Onnx__ModelProto *model, tw_bytes *out, tw_error *err)
{
    size_t size = onnx__model_proto__get_packed_size(model);
    if (size > TW_ONNX_MAX_BYTES)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "the model takes %zu bytes, beyond the 2 GB that an ONNX file can hold",
                       size);
    uint8_t *data = malloc(size + 1);
    if (!data)
        return tw_out_of_memory(err);
    *out = (tw_bytes){data, onnx__model_proto__pack(model, data)};
    return TW_OK;
}

void *tw_proto_copy(tw_arena *arena, const void *message)
{
    const ProtobufCMessage *original = message;
    uint8_t *packed = TW_NEW(arena, uint8_t, protobuf_c_message_get_packed_size(original));
    size_t size = protobuf_c_message_pack(original, packed);
    ProtobufCAllocator allocator = {arena_alloc, arena_keep, arena};
    return protobuf_c_message_unpack(original->descriptor, &allocator, size, packed);
}

tw_status tw_proto_walk(void *message, const ProtobufCMessageDescriptor *type,
                        tw_status (*visit)(void *found, void *context, tw_error *err),
                        void *context, tw_error *err)
{
    const ProtobufCMessageDescriptor *own = ((ProtobufCMessage *)message)->descriptor;
    if (own == type)
        TW_TRY(visit(message, context, err));
    for (unsigned f = 0; f < own->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &own->fields[f];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        void **children = (void **)((char *)message + field->offset);
        size_t count = *children != NULL;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(size_t *)((char *)message + field->quantifier_offset);
            children = *children;
        }
        for (size_t i = 0; children && i < count; i++)
            TW_TRY(tw_proto_walk(children[i], type, visit, context, err));
    }
    return TW_OK;
}

const char *tw_proto_domain(const char *domain)
{
    return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

bool tw_proto_same(const char *a, const char *b)
{
    return strcmp(tw_proto_text(a), tw_proto_text(b)) == 0;
}

const char *tw_proto_entry(Onnx__StringStringEntryProto *const *entries, size_t count,
                           const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (tw_proto_same(entries[i]->key, key))
            return entries[i]->value;
    return NULL;
}
