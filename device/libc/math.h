#error the processor has no floating point: use integers or <tilewright/fixed.h>
