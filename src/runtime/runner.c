#include "runtime/runner.h"

#include <stdlib.h>

static void keep_output(void *context, tw_stream stream, const char *text, size_t size)
{
    tw_runner *runner = context;
    if (stream == TW_STDERR) { /* where gdb is to connect */
        fwrite(text, 1, size, stderr);
        return;
    }
    size -= size > 0 && text[size - 1] == '\n';
    snprintf(runner->printed, sizeof runner->printed, "%.*s", (int)size, text);
}

static tw_status call(tw_runner *runner, const char *function, int argument_count, tw_error *err)
{
    tw_status status = tw_device_run(runner->device, function, runner->ports, argument_count,
                                     TW_EVERY_CORE, runner->observer, err);
    if (status == TW_ERROR_FAULT && *runner->printed) {
        tw_error fault = *err;
        tw_error_set(err, status, "%s\n  it last printed: %s", fault.message, runner->printed);
    }
    TW_TRY(status);
    if (tw_device_is_paused(runner->device, TW_EVERY_CORE))
        return tw_fail(err, TW_ERROR_FAULT, "the program paused for an interrupt");
    return TW_OK;
}

void tw_runner_choose(tw_runner *runner, int entry)
{
    runner->entry = runner->device->program->manifest->entries;
    for (runner->ports = runner->all_ports; entry > 0; entry--)
        runner->ports += runner->entry++->port_count;
}

static tw_status allocate_ports(tw_runner *runner, tw_error *err)
{
    for (int i = 0; i < runner->entry->port_count; i++) {
        const tw_entry_port *port = &runner->entry->ports[i];
        size_t size = tw_port_bytes(port) * runner->device->hardware.clusters;
        runner->ports[i].is_buffer = true;
        if (tw_device_allocate(runner->device, size, &runner->ports[i].buffer, err) != TW_OK)
            return tw_error_wrap(err, "'%s'", port->name);
    }
    return TW_OK;
}

tw_status tw_runner_open(tw_runner *runner, const tw_kernel *kernel, const tw_hardware *hw,
                         const tw_device_options *options, const tw_observer *observer,
                         tw_error *err)
{
    const tw_program *program = tw_kernel_program(kernel, hw->mesh_side);
    const tw_manifest *manifest = program->manifest;
    size_t port_count = 1;
    for (int i = 0; i < manifest->entry_count; i++)
        port_count += manifest->entries[i].port_count;
    *runner = (tw_runner){.observer = observer};
    if (!(runner->all_ports = calloc(port_count, sizeof *runner->all_ports)))
        return tw_out_of_memory(err);
    TW_TRY(tw_device_open(hw, options, observer, &runner->device, err));
    tw_device_on_output(runner->device, keep_output, runner);
    TW_TRY(tw_device_load(runner->device, kernel, 0, err));
    for (int i = 0; i < manifest->entry_count; i++) {
        tw_runner_choose(runner, i);
        TW_TRY(allocate_ports(runner, err));
    }
    tw_runner_choose(runner, 0);
    if (tw_program_symbol(program, TW_WARM_UP_ENTRY))
        TW_TRY(call(runner, TW_WARM_UP_ENTRY, 0, err));
    return tw_runner_reset(runner, err);
}

tw_status tw_runner_reset(tw_runner *runner, tw_error *err)
{
    bool has_state = runner->device->program->manifest->state_count > 0;
    return has_state ? call(runner, TW_RESET_ENTRY, 0, err) : TW_OK;
}

void tw_runner_close(tw_runner *runner)
{
    tw_device_free(runner->device);
    free(runner->all_ports);
}

static tw_buffer place_of(const tw_runner *runner, int port, int cluster)
{
    tw_buffer place = runner->ports[port].buffer;
    place.offset = (uint32_t)(cluster * tw_port_bytes(&runner->entry->ports[port]));
    return place;
}

tw_status tw_runner_write(tw_runner *runner, int port, int cluster, int32_t *values, tw_error *err)
{
    tw_port_storage storage = runner->entry->ports[port].stored_as;
    size_t size = tw_port_bytes(&runner->entry->ports[port]);
    if (storage != TW_STORED_INT32) {
        /* Words are narrowed where they are, from the first to the last. */
        int least = storage == TW_STORED_INT8 ? INT8_MIN : 0;
        for (size_t i = 0; i < size; i++)
            ((uint8_t *)values)[i] = (uint8_t)tw_min(tw_max(values[i], least), least + UINT8_MAX);
    }
    return tw_device_write(runner->device, place_of(runner, port, cluster), values, size, err);
}

tw_status tw_runner_read(tw_runner *runner, int port, int cluster, int32_t *values, tw_error *err)
{
    tw_port_storage storage = runner->entry->ports[port].stored_as;
    size_t size = tw_port_bytes(&runner->entry->ports[port]);
    TW_TRY(tw_device_read(runner->device, place_of(runner, port, cluster), values, size, err));
    if (storage != TW_STORED_INT32) {
        /* Bytes are widened where they are, from the last to the first. */
        const uint8_t *bytes = (const uint8_t *)values;
        for (size_t i = size; i-- > 0;)
            values[i] = storage == TW_STORED_INT8 ? (int8_t)bytes[i] : bytes[i];
    }
    return TW_OK;
}

tw_status tw_runner_run(tw_runner *runner, tw_error *err)
{
    return call(runner, runner->entry->function, runner->entry->port_count, err);
}

tw_status tw_runner_read_symbol(tw_runner *runner, const char *name, void *data, size_t size,
                                tw_error *err)
{
    tw_device *device = runner->device;
    const tw_symbol *symbol = tw_program_symbol(device->program, name);
    if (!symbol)
        return tw_fail(err, TW_ERROR_INTERNAL, "the program has no symbol %s", name);
    return device->engine->read(device->machine, symbol->address, data, size, err);
}

tw_counters tw_runner_counters(const tw_runner *runner, int region)
{
    tw_counters counters = tw_device_counters(runner->device, TW_ALL_CORES, region);
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        counters.events[event] /= (uint64_t)runner->device->hardware.clusters;
    return counters;
}
