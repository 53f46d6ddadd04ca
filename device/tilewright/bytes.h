/* Between words and the bytes that fill them, and tables that every PE keeps in its LRM. */
#ifndef TILEWRIGHT_DEVICE_BYTES_H
#define TILEWRIGHT_DEVICE_BYTES_H

#include <tilewright/register_groups.h>

#define TW_DEFINE_CONVERSION(name, To, From, funct3, funct7)        \
    TW_OVERLOAD To name(From from)                                  \
    {                                                               \
        To to;                                                      \
        __asm__(".insn r %2, " #funct3 ", %3, %0, %1, x0"           \
                : "=&vr"(to)                                        \
                : "vr"(from), "i"(TW_OPCODE_CUSTOM1), "i"(funct7)); \
        return to;                                                  \
    }

/*
 * tw_narrow_u8 and tw_narrow_i8 saturate each four registers into the bytes of one, the first into
 * the lowest. tw_widen_u8 and tw_widen_i8 do the reverse. tw_max_u8 and tw_max_i8 compare each of
 * the four bytes apart.
 */
#define TW_DEFINE_BYTES(type, is_signed)                                         \
    TW_DEFINE_CONVERSION(tw_narrow_##type, tw_vec, tw_vec4, 4, is_signed)        \
    TW_DEFINE_CONVERSION(tw_narrow_##type, tw_vec2, tw_vec8, 4, (is_signed) | 1) \
    TW_DEFINE_CONVERSION(tw_widen_##type, tw_vec4, tw_vec, 5, is_signed)         \
    TW_DEFINE_CONVERSION(tw_widen_##type, tw_vec8, tw_vec2, 5, (is_signed) | 1)  \
    TW_OVERLOAD tw_vec tw_narrow_##type(tw_vec a, tw_vec b, tw_vec c, tw_vec d)  \
    {                                                                            \
        return tw_narrow_##type(tw_join(tw_join(a, b), tw_join(c, d)));          \
    }                                                                            \
    TW_INLINE tw_vec tw_max_##type(tw_vec a, tw_vec b)                           \
    {                                                                            \
        tw_vec larger;                                                           \
        __asm__(".insn r %3, 6, %4, %0, %1, %2"                                  \
                : "=vr"(larger)                                                  \
                : "vr"(a), "vr"(b), "i"(TW_OPCODE_CUSTOM1), "i"(is_signed));     \
        return larger;                                                           \
    }

TW_DEFINE_BYTES(u8, 0)
TW_DEFINE_BYTES(i8, TW_BYTES_SIGNED)

/* Entry `index` of a table of `entries` planes from `plane` on, or else its nearest entry. */
#define TW_DEFINE_TABLE(Vector, funct2)                                                      \
    TW_OVERLOAD Vector tw_table(const int32_t *plane, Vector index, int entries)             \
    {                                                                                        \
        Vector entry;                                                                        \
        __asm__ volatile(".insn r4 %4, 2, " #funct2 ", %0, %1, %2, %3"                       \
                         : "=vr"(entry)                                                      \
                         : "r"(plane), "vr"(index), "r"(entries - 1), "i"(TW_OPCODE_CUSTOM0) \
                         : "memory");                                                        \
        return entry;                                                                        \
    }

TW_DEFINE_TABLE(tw_vec, 0)
TW_DEFINE_TABLE(tw_vec4, 2)
TW_DEFINE_TABLE(tw_vec8, 3)

#endif
