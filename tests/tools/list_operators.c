/* Prints the standard operators of the op table, a line each: the name, and where it can run. */
#include "graph/op.h"

#include <stdio.h>

static const char *place_of(const tw_op *op)
{
    if (op->lower)
        return "device";
    return op->expand ? "rewritten" : "constants";
}

int main(void)
{
    const tw_op *op;
    for (int i = 0; (op = tw_op_at(i)); i++)
        if (!op->domain)
            printf("%s %s\n", op->name, place_of(op));
    return 0;
}
