/*
 * Calls to the functions of custom ops. Operands are copied out as if they were the network's
 * outputs, and results are read as if they were its inputs. The call follows the last of those
 * copies, and takes that kernel's block of L2 as its scratch memory.
 */
#ifndef TW_COMPILE_CUSTOM_H
#define TW_COMPILE_CUSTOM_H

#include "compile/code.h"
#include "compile/compile.h"
#include "compile/storage.h"
#include "fixed/custom.h"
#include "toolchain/toolchain.h"

typedef struct tw_custom_call {
    const tw_fx *value;
    const char *name; /* of the function that makes the call, and takes the scratch memory */
    tw_planned_buffer **operands, *results;
    int64_t scratch_bytes;
} tw_custom_call;

void tw_plan_custom_op(tw_storage *s, const tw_fx *value);

/* Fails when there are custom ops but no files for them, and warns of the reverse. */
tw_status tw_check_kernel_files(const tw_fx_graph *graph, const tw_compile_options *options,
                                tw_error *err);

/* Defines a tw_tensor of that name, and gives the argument that points to it. */
const char *tw_write_tensor(tw_code *code, const char *name, const tw_fx_argument *a,
                            const char *address);

/* Calls the function, in C or C++, with these arguments and its constants. */
void tw_write_users_call(tw_code *code, const tw_call *call, const char *arguments);

/* What program.c must know of the calls. */
void tw_declare_custom_ops(const tw_plan *plan, tw_code *code);

/*
 * The users' files and the calls into them, or no text when there are none. It is compiled apart
 * from the rest, so that their names and macros cannot meet.
 */
tw_code tw_emit_custom_ops(const tw_plan *plan, const tw_compile_options *options);

/* The name to build that text under, which decides its language. */
const char *tw_calls_file(const tw_compile_options *options);

/* As tw_toolchain_build, where `calls`, one of the build's files or NULL, is that text. */
tw_status tw_build_with_calls(const tw_build *build, tw_build_file *calls, tw_bytes *elf,
                              tw_bytes *assembly, tw_error *err);

#endif
