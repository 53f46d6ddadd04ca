/* What clang's C++ refers to unasked: here, from the table of a class with pure virtuals. */
__attribute__((weak)) void __cxa_pure_virtual(void)
{
    __builtin_trap();
}
