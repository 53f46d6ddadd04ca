#include "compile/rvv.h"

#include "base/names.h"
#include "compile/emit.h"
#include "toolchain/toolchain.h"

#include <inttypes.h>
#include <string.h>

#define LINE(...) tw_code_line(code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(code, __VA_ARGS__)

enum { LEAST_VLEN = 128, MOST_VLEN = 65536, WEIGHTS_A_LINE = 32 };

/* On this mesh, bands that save memory are worth some repeated work, but not much. */
enum { PLANNED_MESH_SIDE = 16 };

tw_status tw_rvv_hardware(const tw_hardware *memories, int least_vlen, tw_hardware *out,
                          tw_error *err)
{
    if (least_vlen < LEAST_VLEN || least_vlen > MOST_VLEN || least_vlen & (least_vlen - 1))
        return tw_fail(err, TW_ERROR_INPUT, "a VLEN is a power of two from %d to %d, and not %d",
                       LEAST_VLEN, MOST_VLEN, least_vlen);
    *out = tw_hardware_default();
    out->ocm_bytes = memories->ocm_bytes;
    out->mesh_side = PLANNED_MESH_SIDE;
    return tw_hardware_validate(out, err);
}

static const char *list_ports(const tw_code *code, const tw_plan *plan)
{
    const tw_fx_graph *graph = plan->graph;
    const char *list = "";
    for (int i = 0; i < graph->input_count + graph->output_count; i++)
        list = tw_code_list(code, list, tw_plan_c_port(plan, i).declaration);
    return list;
}

static void write_header(tw_code *code, const tw_plan *plan, int least_vlen)
{
    const tw_fx_graph *graph = plan->graph;
    LINE("/* A network for RISC-V cores with Zve32x and a VLEN of %d or more, by tilewright %s. */",
         least_vlen, TW_VERSION);
    LINE("#ifndef NETWORK_H\n#define NETWORK_H\n\n#include <stddef.h>\n#include <stdint.h>\n");
    LINE("/* Arrays are row-major, and the integer n stands for n / 2^FRAC_BITS. */");
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        const tw_fx_port *port = tw_plan_c_port(plan, i).port;
        bool is_input = i < graph->input_count;
        const char *macro = TEXT("NETWORK_%s%d", is_input ? "INPUT" : "OUTPUT",
                                 is_input ? i : i - graph->input_count);
        LINE("#define %s_COUNT %" PRId64 " /* '%s': %s */", macro,
             tw_shape_count(&port->value->shape), tw_code_comment(code, port->name),
             tw_shape_format(&port->value->shape).text);
        LINE("#define %s_FRAC_BITS (%d)", macro, port->frac_bits);
    }
    LINE("\n#define NETWORK_WORKSPACE_BYTES %" PRId64 "\n",
         tw_max(plan->scratch_bytes, TW_BUFFER_ALIGNMENT));
    LINE("/* NETWORK_WORKSPACE_BYTES, or 0 if this core's vector registers are too short. */");
    LINE("size_t network_workspace_bytes(void);\n");
    LINE("/*\n * Every pointer must be aligned to 4 bytes, and none may overlap. The workspace may "
         "hold anything\n * beforehand, and is free again afterwards.\n */");
    LINE("void network_run(void *workspace, %s);\n", list_ports(code, plan));
    LINE("#endif");
}

static void write_library(tw_code *code)
{
    for (const tw_build_file *file = tw_device_files; file < tw_device_files + tw_device_file_count;
         file++)
        if (strcmp(file->name, "rvv/lanes.h") == 0)
            tw_code_append(code, file->data, strlen(file->data));
}

static const char *pointer_to(const tw_code *code, const tw_plan *plan,
                              const tw_rvv_operand *operand)
{
    const tw_planned_buffer *buffer = operand->buffer;
    if (buffer->role == TW_BUFFER_INPUT || buffer->role == TW_BUFFER_OUTPUT) {
        int port = buffer->port + (buffer->role == TW_BUFFER_OUTPUT ? plan->graph->input_count : 0);
        return tw_code_add(code, tw_plan_c_port(plan, port).name, NULL, operand->offset);
    }
    int64_t offset = buffer->home + operand->offset * (int64_t)tw_fx_type_size(operand->type);
    return TEXT("%s(%" PRId64 ")", buffer->role == TW_BUFFER_CONSTANT ? "CONSTANT" : "TEMPORARY",
                offset);
}

/* Writes the nest's function unless one of those `written` is the same, and gives a call of it. */
static const char *write_function(tw_code *code, const tw_plan *plan, const tw_rvv_nest *nest,
                                  int least_vlen, tw_names *written)
{
    tw_code loops = {.arena = code->arena};
    tw_write_rvv_loops(nest, least_vlen, &loops);
    char *name = tw_names_find(written, loops.text);
    if (!name) {
        const char *origin = tw_plan_origin_name(plan, nest->origin);
        name = TEXT("k%zu_%s", (size_t)written->count, tw_code_word(code, origin));
        tw_names_put(code->arena, written, loops.text, name);
        const char *head =
            TEXT("\n/* '%s' */\nRVV_KERNEL void %s", tw_code_comment(code, origin), name);
        tw_code_append(code, head, strlen(head));
        tw_code_append(code, loops.text, loops.size);
    }
    const char *arguments = "";
    for (int i = 0; i < nest->operand_count; i++)
        arguments = tw_code_list(code, arguments, pointer_to(code, plan, &nest->operands[i]));
    return TEXT("%s(%s)", name, arguments);
}

static void write_source(tw_code *code, const tw_plan *plan, tw_rvv_nests nests, int least_vlen)
{
    LINE("/* See " TW_RVV_HEADER ". The vector library comes first, and then the network. */");
    LINE("#include \"" TW_RVV_HEADER "\"\n");
    write_library(code);
    LINE("\nextern const char network_weights[];");
    LINE("#define CONSTANT(offset) ((const void *)(network_weights + (offset)))");
    LINE("#define TEMPORARY(offset) ((void *)((char *)workspace + (offset)))");
    tw_names written = {0};
    const char **calls = TW_NEW(code->arena, const char *, nests.count);
    for (int i = 0; i < nests.count; i++)
        calls[i] = write_function(code, plan, &nests.items[i], least_vlen, &written);
    LINE("\nsize_t network_workspace_bytes(void)");
    LINE("{");
    LINE("return 8 * __riscv_vsetvlmax_e8m1() < %d ? 0 : NETWORK_WORKSPACE_BYTES;", least_vlen);
    LINE("}");
    LINE("\nvoid network_run(void *workspace, %s)", list_ports(code, plan));
    LINE("{");
    for (int i = 0; i < nests.count; i++)
        LINE("%s;", calls[i]);
    LINE("}");
}

/* As a string, which compilers read many times faster than a list of numbers. */
static void write_weights(tw_code *code, const uint8_t *bytes, int64_t count)
{
    LINE("/* The weights of " TW_RVV_SOURCE ". */");
    LINE("_Alignas(%d) const char network_weights[%" PRId64 "] = \"\"", TW_BUFFER_ALIGNMENT,
         count + 1);
    for (int64_t first = 0; first < count; first += WEIGHTS_A_LINE) {
        char line[4 * WEIGHTS_A_LINE + 3], *at = line;
        *at++ = '"';
        for (int64_t i = first; i < tw_min(first + WEIGHTS_A_LINE, count); i++) {
            *at++ = '\\';
            for (int shift = 6; shift >= 0; shift -= 3)
                *at++ = (char)('0' + (bytes[i] >> shift & 7));
        }
        *at++ = '"';
        *at++ = '\n';
        tw_code_append(code, line, at - line);
    }
    LINE(";");
}

tw_status tw_emit_rvv(const tw_plan *plan, tw_rvv_nests nests, int least_vlen,
                      const uint8_t *constants, tw_compiled *out, tw_error *err)
{
    tw_code header = {.arena = plan->arena}, source = header, weights = header;
    write_header(&header, plan, least_vlen);
    write_source(&source, plan, nests, least_vlen);
    write_weights(&weights, constants, plan->constant_bytes);
    TW_TRY(tw_code_hand_over(&header, &out->header, err));
    TW_TRY(tw_code_hand_over(&source, &out->source, err));
    return tw_code_hand_over(&weights, &out->weights, err);
}
