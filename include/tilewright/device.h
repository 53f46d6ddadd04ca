/*
 * The processor without the graph compiler: devices, their buffers, and kernels written in C.
 *
 *     make a device, load a kernel, allocate and write buffers, run an entry point, read buffers
 *
 * One thread at a time may use a device. Kernels never change, and any threads and devices may
 * share one. docs/runtime.md is the manual.
 */
#ifndef TILEWRIGHT_DEVICE_H
#define TILEWRIGHT_DEVICE_H

#include <tilewright/hardware.h>

#include <stddef.h>

/* A device program: what `tilewright cc` builds, or a compiled network. */
typedef struct tw_kernel tw_kernel;

/* Reads `path`, or `path`.qo where there is no such file. */
TW_API tw_status tw_kernel_read(const char *path, tw_kernel **out, tw_error *err);

/*
 * `arguments` are the paths of C, C++ and .S files, and options for clang such as "-DN=4". With
 * `every_product` the kernel also carries code for the products smaller than `hw`'s.
 */
TW_API tw_status tw_kernel_build(const char *const *arguments, int count, const tw_hardware *hw,
                                 bool every_product, const tw_observer *observer, tw_kernel **out,
                                 tw_error *err);
TW_API tw_status tw_kernel_write(const tw_kernel *kernel, const char *path, tw_error *err);

/* A device that has loaded the kernel keeps it for as long as it needs it. */
TW_API void tw_kernel_free(tw_kernel *kernel);

/* The name of the index-th entry point, or NULL after the last. */
TW_API const char *tw_kernel_entry(const tw_kernel *kernel, int index);

/* The program's metadata as JSON, which lists a network's inputs and outputs. Free with tw_free. */
TW_API tw_status tw_kernel_describe(const tw_kernel *kernel, char **json, tw_error *err);

/* The code for one product, of one function. Either may be NULL. Free `text` with tw_free. */
TW_API tw_status tw_kernel_disassemble(const tw_kernel *kernel, const char *product,
                                       const char *function, char **text, tw_error *err);

/* What a device checks, records and reports. None of it changes a cycle count. */
typedef struct tw_device_options tw_device_options;

TW_API tw_status tw_device_options_new(tw_device_options **out, tw_error *err);
TW_API void tw_device_options_free(tw_device_options *options);

/* `value` is as typed: "profile", "true". docs/runtime.md lists the keys. */
TW_API tw_status tw_device_options_set(tw_device_options *options, const char *key,
                                       const char *value, tw_error *err);

typedef struct tw_device tw_device;

/* Cores are numbered from 0, cluster by cluster. */
enum { TW_EVERY_CORE = -1 };

/* Copies `hw` and `options`, which may be NULL. Host memory is committed only as it is used. */
TW_API tw_status tw_device_new(const tw_hardware *hw, const tw_device_options *options,
                               tw_device **out, tw_error *err);
TW_API void tw_device_free(tw_device *device);

TW_API int tw_device_core_count(const tw_device *device);

/*
 * With the option "gdb", the port of 127.0.0.1 on which each run waits for gdb; otherwise -1.
 * docs/debugging.md is the manual.
 */
TW_API int tw_device_gdb_port(const tw_device *device);

typedef enum tw_stream { TW_STDOUT = 1, TW_STDERR = 2 } tw_stream;
typedef void (*tw_output_handler)(void *context, tw_stream stream, const char *text, size_t size);

/* Takes what kernels print, and logs aimed at STDOUT or STDERR, in place of those streams. */
TW_API void tw_device_on_output(tw_device *device, tw_output_handler handler, void *context);

/* A place in a buffer of external memory. Ids start at 1, and are never used twice. */
typedef struct tw_buffer {
    uint32_t id;
    uint32_t offset; /* in bytes */
} tw_buffer;

TW_API tw_status tw_device_allocate(tw_device *device, size_t size, tw_buffer *out, tw_error *err);
TW_API tw_status tw_device_release(tw_device *device, tw_buffer buffer, tw_error *err);
TW_API tw_status tw_device_write(tw_device *device, tw_buffer to, const void *data, size_t size,
                                 tw_error *err);
TW_API tw_status tw_device_read(tw_device *device, tw_buffer from, void *data, size_t size,
                                tw_error *err);

/*
 * Loads every core with `kernel`, `offset` bytes into instruction memory, in place of the last
 * one. Paused cores are stopped. Buffers stay.
 */
TW_API tw_status tw_device_load(tw_device *device, const tw_kernel *kernel, uint32_t offset,
                                tw_error *err);

/* A buffer arrives as a pointer. */
typedef struct tw_argument {
    bool is_buffer;
    tw_buffer buffer;
    uint32_t number;
} tw_argument;

/*
 * Calls an entry point on one core or TW_EVERY_CORE, and returns when none can go on: each has
 * returned, has raised an interrupt, or waits at a barrier for one that has. The observer can
 * cancel. After that, or a fault, every core is idle and the device can be used again.
 */
TW_API tw_status tw_device_run(tw_device *device, const char *entry, const tw_argument *arguments,
                               int count, int core, const tw_observer *observer, tw_error *err);

/* Lets every paused core go on. From an interrupt handler, it does so once handlers have run. */
TW_API tw_status tw_device_resume(tw_device *device, const tw_observer *observer, tw_error *err);

/* Abandons the work of paused cores. */
TW_API void tw_device_stop(tw_device *device);

TW_API bool tw_device_is_paused(const tw_device *device, int core);

/*
 * The handler is called once for each interrupt, in the order of the cores, before tw_device_run
 * or tw_device_resume returns. It may use the device, but not run or load a kernel.
 */
typedef void (*tw_interrupt_handler)(void *context, int core);
TW_API tw_status tw_device_on_interrupt(tw_device *device, int core, tw_interrupt_handler handler,
                                        void *context, tw_error *err);

/* Each core has eight parameter registers. These two have names; 2 to 7 are free. */
enum { TW_REGISTER_DEPENDENCY_QUEUE = 0, TW_REGISTER_INTERRUPT_STATUS = 1 };

TW_API tw_status tw_device_write_parameter(tw_device *device, int core, int index, uint32_t value,
                                           tw_error *err);

/* With TW_EVERY_CORE, the bitwise OR of all cores' values. */
TW_API tw_status tw_device_read_parameter(tw_device *device, int core, int index, uint32_t *value,
                                          tw_error *err);

/* The cycles of the latest run, which are those of its slowest core. */
TW_API uint64_t tw_device_cycles(const tw_device *device);

/* Of each core's latest run. Free `text` with tw_free. */
TW_API tw_status tw_device_profile(const tw_device *device, int core, tw_format format, char **text,
                                   tw_error *err);

#endif
