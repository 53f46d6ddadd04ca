#include "compile/rvv.h"

#include "toolchain/toolchain.h"

#include <inttypes.h>
#include <string.h>

#define LINE(...) tw_code_line(code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(code, __VA_ARGS__)

enum { LEAST_VLEN = 128, MOST_VLEN = 65536, WEIGHTS_A_LINE = 32 };

tw_status tw_rvv_hardware(const tw_hardware *memories, int least_vlen, tw_hardware *out,
                          tw_error *err)
{
    if (least_vlen < LEAST_VLEN || least_vlen > MOST_VLEN || least_vlen & (least_vlen - 1))
        return tw_fail(err, TW_ERROR_INPUT, "a VLEN is a power of two from %d to %d, and not %d",
                       LEAST_VLEN, MOST_VLEN, least_vlen);
    *out = tw_hardware_default();
    out->ocm_bytes = memories->ocm_bytes;
    out->lrm_bytes = memories->lrm_bytes;
    out->four_bit_weights = false;
    while (32 * tw_hardware_pes(out) > least_vlen)
        out->mesh_side /= 2;
    return tw_hardware_validate(out, err);
}

typedef struct workspace {
    int64_t scratch_start, bytes; /* LRM comes first, then L2, then the scratch memory */
} workspace;

static workspace lay_out(const tw_plan *plan)
{
    int64_t used = plan->hw->lrm_bytes * tw_hardware_pes(plan->hw) + plan->hw->ocm_bytes;
    int64_t start = tw_round_up(used, TW_BUFFER_ALIGNMENT);
    return (workspace){start, start + plan->scratch_bytes};
}

static const char *list_ports(const tw_code *code, const tw_plan *plan, bool with_types)
{
    const tw_fx_graph *graph = plan->graph;
    const char *list = "";
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        tw_c_port c = tw_plan_c_port(plan, i);
        list = tw_code_list(code, list, with_types ? c.declaration : c.name);
    }
    return list;
}

static void write_header(tw_code *code, const tw_plan *plan, workspace room)
{
    const tw_fx_graph *graph = plan->graph;
    LINE("/* A network for RISC-V cores with Zve32x and a VLEN of %d or more, by tilewright %s. */",
         32 * tw_hardware_pes(plan->hw), TW_VERSION);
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
    LINE("\n#define NETWORK_WORKSPACE_BYTES %" PRId64 "\n", room.bytes);
    LINE("/* NETWORK_WORKSPACE_BYTES, or 0 if this core's vector registers are too short. */");
    LINE("size_t network_workspace_bytes(void);\n");
    LINE("/*\n * One call at a time. Every pointer must be aligned to 4 bytes. The workspace may "
         "hold anything\n * beforehand, and is free again afterwards.\n */");
    LINE("void network_run(void *workspace, %s);\n", list_ports(code, plan, true));
    LINE("#endif");
}

/* The device file that an #include line names, or NULL. */
static const tw_build_file *included_file(const char *line)
{
    static const char directive[] = "#include <";
    if (strncmp(line, directive, strlen(directive)) != 0)
        return NULL;
    const char *name = line + strlen(directive);
    for (const tw_build_file *file = tw_device_files; file < tw_device_files + tw_device_file_count;
         file++)
        if (strncmp(name, file->name, strlen(file->name)) == 0 && name[strlen(file->name)] == '>')
            return file;
    return NULL;
}

/* Copies text with each device header in place of its first #include, so that it stands alone. */
static void write_whole(tw_code *code, const char *text, bool *is_written)
{
    for (const char *end; *text; text = end) {
        end = strchrnul(text, '\n');
        end += *end != 0;
        const tw_build_file *file = included_file(text);
        if (!file) {
            tw_code_append(code, text, end - text);
        } else if (!is_written[file - tw_device_files]) {
            is_written[file - tw_device_files] = true;
            write_whole(code, file->data, is_written);
        }
    }
}

static void write_source(tw_code *code, const tw_plan *plan, const char *program, workspace room)
{
    const char *parameters = list_ports(code, plan, true);
    LINE("/* See " TW_RVV_HEADER ". The device library comes first, and then the network. */");
    LINE("#include \"" TW_RVV_HEADER "\"\n");
    LINE("#define TW_STANDARD_RVV");
    LINE("#define TW_MESH_SIDE %d", plan->hw->mesh_side);
    LINE("#define TW_LRM_PLANES %" PRId64 "\n", plan->hw->lrm_bytes / 4);
    bool *is_written = TW_NEW(code->arena, bool, tw_device_file_count);
    write_whole(code, "#include <tilewright/tiles.h>\n", is_written);
    LINE("\n#undef TW_KERNEL\n#define TW_KERNEL static TW_NOINLINE");
    LINE("#define " TW_CONSTANTS_SYMBOL " network_weights");
    LINE("#define scratch ((char *)tw_workspace + %" PRId64 ")", room.scratch_start);
    LINE("#pragma clang diagnostic ignored \"-Wunused-variable\"");
    LINE("static void " TW_NETWORK_ENTRY "(%s);\n", parameters);
    write_whole(code, program, is_written);
    LINE("\nsize_t network_workspace_bytes(void)");
    LINE("{");
    LINE("return __riscv_vsetvlmax_e32m1() < TW_PES ? 0 : NETWORK_WORKSPACE_BYTES;");
    LINE("}");
    LINE("\nvoid network_run(void *workspace, %s)", parameters);
    LINE("{");
    LINE("tw_workspace = (uintptr_t)workspace;");
    LINE("tw_set_groups(1, TW_MESH_SIDE);");
    LINE(TW_NETWORK_ENTRY "(%s);", list_ports(code, plan, false));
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

tw_status tw_emit_rvv(const tw_plan *plan, tw_layers *layers, const uint8_t *constants,
                      tw_compiled *out, tw_error *err)
{
    workspace room = lay_out(plan);
    tw_plan without_scratch = *plan; /* which would be declared as an array */
    without_scratch.scratch_bytes = 0;
    tw_source program = tw_emit_program(&without_scratch, layers);

    tw_code header = {.arena = plan->arena}, source = header, weights = header;
    write_header(&header, plan, room);
    write_source(&source, plan, program.whole.text, room);
    write_weights(&weights, constants, plan->constant_bytes);
    TW_TRY(tw_code_hand_over(&header, &out->header, err));
    TW_TRY(tw_code_hand_over(&source, &out->source, err));
    return tw_code_hand_over(&weights, &out->weights, err);
}
