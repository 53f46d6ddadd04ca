/* What a compiled network includes before the files of its custom ops. */
#ifndef TILEWRIGHT_DEVICE_CUSTOM_CALL_H
#define TILEWRIGHT_DEVICE_CUSTOM_CALL_H

#include <tilewright/core.h>
#include <tilewright/custom_op.h>
#include <tilewright/dma.h>
#include <tilewright/mac.h>
#include <tilewright/sections.h>

/* A tw_custom_op_record. */
#define TW_DESCRIBE_OP(function, scratch_bytes, outputs, output_bytes)                    \
    __asm__(".pushsection " TW_CUSTOM_OP_SECTION ", \"\"\n"                               \
            ".4byte " #function ", " #scratch_bytes ", " #outputs ", " #output_bytes "\n" \
            ".popsection")

#define TW_WITHOUT_PARENTHESES(...) __VA_ARGS__

#ifdef __cplusplus
#define TW_C_LINKAGE extern "C"
#define TW_USING(function) using function

/* The constants are the last arguments if the function takes them so, and else a template's. */
#define TW_CALL(function, arguments, ...)                                   \
    [](auto... tw_arguments) __attribute__((always_inline)) {               \
        if constexpr (requires { function(tw_arguments..., __VA_ARGS__); }) \
            function(tw_arguments..., __VA_ARGS__);                         \
        else                                                                \
            function<__VA_ARGS__>(tw_arguments...);                         \
    } arguments

/* Converts as a pointer to void does in C. */
struct tw_any_pointer {
    const void *address;
    template <class T> operator T *() const
    {
        return (T *)address;
    }
};
#define TW_ANY_POINTER(pointer) (tw_any_pointer{pointer})
#else
#define TW_C_LINKAGE
#define TW_USING(function)
#define TW_CALL(function, arguments, ...) function(TW_WITHOUT_PARENTHESES arguments, __VA_ARGS__)
#define TW_ANY_POINTER(pointer) pointer
#endif

/* Finishes every transfer, and puts the MAC's settings as they are at launch. */
TW_INLINE void tw_between_programs(void)
{
    tw_wait(TW_LRM_TO_L2, 0);
    tw_wait(TW_L2_TO_LRM, 0);
    tw_wait(TW_L2_TO_EXT, 0);
    tw_wait(TW_EXT_TO_L2, 0);
    tw_set_groups(1, TW_MESH_SIDE);
    tw_set_weight_strides(0, 0);
    tw_set_taps(0);
}

#endif
