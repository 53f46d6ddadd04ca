/* The op table that graph/op.h declares: the rows of every family. */
#include "graph/op.h"

#include <string.h>

#define TW_FAMILY(name) extern const tw_op tw_ops_##name[];
#include "ops/families.def"
#undef TW_FAMILY

static const tw_op *const families[] = {
#define TW_FAMILY(name) tw_ops_##name,
#include "ops/families.def"
#undef TW_FAMILY
    NULL};

const tw_op *tw_op_find(const char *domain, const char *name)
{
    for (const tw_op *const *family = families; *family; family++)
        for (const tw_op *op = *family; op->name; op++)
            if (strcmp(op->name, name) == 0 &&
                strcmp(op->domain ? op->domain : "", domain ? domain : "") == 0)
                return op;
    return NULL;
}

const tw_op *tw_op_at(int index)
{
    for (const tw_op *const *family = families; *family; family++)
        for (const tw_op *op = *family; op->name; op++)
            if (index-- == 0)
                return op;
    return NULL;
}
