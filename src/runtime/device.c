/* Making a device, and all that the host does to it between runs. */
#include "runtime/device.h"

#include <stdlib.h>

static tw_status start_machine(tw_device *device, const tw_observer *observer, tw_error *err)
{
    tw_engine_setup setup = {&device->hardware, &device->options, .observer = observer};
    TW_TRY(tw_hardware_validate(&device->hardware, err));
    if (device->options.gdb_port != TW_NO_GDB)
        TW_TRY(tw_gdb_open(device, &device->gdb, err));
    TW_TRY(tw_monitor_open(device, &setup, err));
    device->engine = device->options.engine;
    return device->engine->open(&setup, &device->machine, err);
}

tw_status tw_device_new(const tw_hardware *hw, const tw_device_options *options, tw_device **out,
                        tw_error *err)
{
    return tw_device_open(hw, options, NULL, out, err);
}

tw_status tw_device_open(const tw_hardware *hw, const tw_device_options *options,
                         const tw_observer *observer, tw_device **out, tw_error *err)
{
    tw_device *device = calloc(1, sizeof *device);
    if (!device)
        return tw_out_of_memory(err);
    device->hardware = *hw;
    device->core_count = hw->cores * hw->clusters;
    if (options)
        device->options = *options;
    else
        tw_device_options_init(&device->options);
    tw_status status = start_machine(device, observer, err);
    if (status != TW_OK) {
        tw_device_free(device);
        return status;
    }
    *out = device;
    return TW_OK;
}

static void forget_kernel(tw_device *device)
{
    tw_debug_info_free(device->debug);
    tw_kernel_free(device->kernel);
    for (int core = 0; core < device->core_count; core++) {
        device->cores[core].entry = NULL;
        device->cores[core].is_warm = device->cores[core].is_reset = false;
    }
}

void tw_device_free(tw_device *device)
{
    if (!device)
        return;
    tw_gdb_free(device->gdb);
    if (device->machine)
        device->engine->close(device->machine);
    forget_kernel(device);
    tw_monitor_close(&device->monitor);
    tw_buffers_free(&device->buffers);
    free(device);
}

int tw_device_core_count(const tw_device *device)
{
    return device->core_count;
}

tw_status tw_device_cores(const tw_device *device, int core, tw_core_range *out, tw_error *err)
{
    if (core < TW_EVERY_CORE || core >= device->core_count)
        return tw_fail(err, TW_ERROR_INPUT, "there is no core %d: the device's last is core %d",
                       core, device->core_count - 1);
    *out = core == TW_EVERY_CORE ? (tw_core_range){0, device->core_count}
                                 : (tw_core_range){core, core + 1};
    return TW_OK;
}

void tw_device_on_output(tw_device *device, tw_output_handler handler, void *context)
{
    device->monitor.output = handler;
    device->monitor.output_context = context;
}

tw_status tw_device_allocate(tw_device *device, size_t size, tw_buffer *out, tw_error *err)
{
    tw_block block;
    uint32_t floor = device->program ? device->program->ext_end : TW_EXT_BASE;
    TW_TRY(tw_buffers_add(&device->buffers, size, floor, &block, err));
    tw_buffer buffer = {block.id, 0};
    tw_status status =
        size ? device->engine->map(device->machine, block.address, size, err) : TW_OK;
    if (status == TW_OK)
        *out = buffer;
    else
        tw_buffers_remove(&device->buffers, buffer, &block, err);
    return status;
}

tw_status tw_device_release(tw_device *device, tw_buffer buffer, tw_error *err)
{
    tw_block block;
    TW_TRY(tw_buffers_remove(&device->buffers, buffer, &block, err));
    if (block.size)
        device->engine->unmap(device->machine, block.address, block.size);
    return TW_OK;
}

tw_status tw_device_write(tw_device *device, tw_buffer to, const void *data, size_t size,
                          tw_error *err)
{
    uint32_t address;
    TW_TRY(tw_buffers_locate(&device->buffers, to, size, &address, err));
    return size ? device->engine->write(device->machine, address, data, size, err) : TW_OK;
}

tw_status tw_device_read(tw_device *device, tw_buffer from, void *data, size_t size, tw_error *err)
{
    uint32_t address;
    TW_TRY(tw_buffers_locate(&device->buffers, from, size, &address, err));
    return size ? device->engine->read(device->machine, address, data, size, err) : TW_OK;
}

/* All that could refuse a kernel, so that the last one stays loaded when this one is refused. */
static tw_status check_room(const tw_device *device, const tw_program *program, uint32_t offset,
                            tw_error *err)
{
    TW_TRY(tw_program_fits(program, &device->hardware, err));
    if (offset % 4)
        return tw_fail(err, TW_ERROR_INPUT, "offset %u is not a multiple of 4", offset);
    int64_t code = program->code_end - program->code_start, room = device->hardware.code_bytes;
    if (room && offset + code > room)
        return tw_fail(err, TW_ERROR_INPUT,
                       "%lld bytes of code at offset %u do not fit %lld of instruction memory",
                       (long long)code, offset, (long long)room);
    if (program->ext_end > tw_buffers_bottom(&device->buffers))
        return tw_fail(err, TW_ERROR_MEMORY,
                       "buffers leave no room in external memory for the program's %u bytes",
                       program->ext_end - TW_EXT_BASE);
    return TW_OK;
}

tw_status tw_device_load(tw_device *device, const tw_kernel *kernel, uint32_t offset, tw_error *err)
{
    if (device->in_handler)
        return tw_fail(err, TW_ERROR_INPUT, "an interrupt handler cannot load a kernel");
    const tw_program *program = tw_kernel_program(kernel, device->hardware.mesh_side);
    TW_TRY(check_room(device, program, offset, err));
    tw_debug_info *debug;
    TW_TRY(tw_debug_info_read(program, &debug, err));
    tw_status status = device->engine->load(device->machine, program, offset, err);
    if (status != TW_OK) {
        tw_debug_info_free(debug);
        return status;
    }
    tw_device_stop(device);
    tw_kernel *kept = tw_kernel_keep(kernel);
    forget_kernel(device);
    device->kernel = kept;
    device->program = program;
    device->debug = debug;
    return TW_OK;
}

static tw_status find_parameter(const tw_device *device, int core, int index, tw_core_range *cores,
                                tw_error *err)
{
    if (index < 0 || index >= TW_PARAMETER_COUNT)
        return tw_fail(err, TW_ERROR_INPUT, "there is no parameter register %d: the last is %d",
                       index, TW_PARAMETER_COUNT - 1);
    return tw_device_cores(device, core, cores, err);
}

tw_status tw_device_write_parameter(tw_device *device, int core, int index, uint32_t value,
                                    tw_error *err)
{
    tw_core_range cores;
    TW_TRY(find_parameter(device, core, index, &cores, err));
    for (int i = cores.first; i < cores.end; i++)
        tw_device_view(device, i).parameters[index] = value;
    return TW_OK;
}

tw_status tw_device_read_parameter(tw_device *device, int core, int index, uint32_t *value,
                                   tw_error *err)
{
    tw_core_range cores;
    TW_TRY(find_parameter(device, core, index, &cores, err));
    *value = 0;
    for (int i = cores.first; i < cores.end; i++)
        *value |= tw_device_view(device, i).parameters[index];
    return TW_OK;
}

uint64_t tw_device_cycles(const tw_device *device)
{
    return device->engine->cycles(device->machine);
}
