/* Checks of the library's arguments. */
#ifndef TILEWRIGHT_DEVICE_EXPECT_H
#define TILEWRIGHT_DEVICE_EXPECT_H

/*
 * Faults with `text`, a literal without quotes, unless the condition holds. It costs a branch, or
 * nothing where the compiler knows the answer. It is off with NDEBUG, and in generated code.
 */
#if defined(TW_HAND_WRITTEN) && !defined(NDEBUG)
#include <tilewright/sections.h>

#define TW_EXPECT(condition, text)                                        \
    do {                                                                  \
        if (!(condition)) {                                               \
            __asm__ volatile("1: unimp\n"                                 \
                             ".pushsection " TW_EXPECT_SECTION ", \"\"\n" \
                             ".4byte 1b\n"                                \
                             ".asciz \"" text "\"\n"                      \
                             ".popsection");                              \
            __builtin_unreachable();                                      \
        }                                                                 \
    } while (0)
#else
#define TW_EXPECT(condition, text) ((void)0)
#endif

#define TW_IS_WITHIN(value, least, most) ((value) >= (least) && (value) <= (most))

#endif
