/* From the host's arguments to the words that an entry point is called with. */
#include "runtime/device.h"

static tw_status encode(const tw_device *device, tw_argument argument, size_t least_size,
                        uint32_t *word, tw_error *err)
{
    *word = argument.number;
    return argument.is_buffer
               ? tw_buffers_locate(&device->buffers, argument.buffer, least_size, word, err)
               : TW_OK;
}

static tw_status check_count(const tw_symbol *entry, int wanted, int given, tw_error *err)
{
    if (wanted == given)
        return TW_OK;
    return tw_fail(err, TW_ERROR_INPUT, "%s takes %d argument%s, and was given %d", entry->name,
                   wanted, wanted == 1 ? "" : "s", given);
}

/* The caller converts a narrow integer, as in C. */
static tw_status convert(const tw_parameter *parameter, tw_argument argument, uint32_t *word,
                         tw_error *err)
{
    if (parameter->is_pointer) {
        if (!argument.is_buffer && *word != 0)
            return tw_fail(err, TW_ERROR_INPUT, "a pointer takes a buffer, or 0 for NULL");
        return TW_OK;
    }
    if (!parameter->is_integer || parameter->bytes > 4)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "the host can pass only pointers and integers of up to 32 bits");
    if (parameter->is_bool)
        *word = *word != 0;
    else if (parameter->bytes == 1)
        *word = parameter->is_signed ? (uint32_t)(int8_t)*word : (uint8_t)*word;
    else if (parameter->bytes == 2)
        *word = parameter->is_signed ? (uint32_t)(int16_t)*word : (uint16_t)*word;
    return TW_OK;
}

static tw_status encode_for_function(const tw_device *device, const tw_symbol *entry,
                                     const tw_argument *arguments, int count, uint32_t *words,
                                     tw_error *err)
{
    int wanted;
    const tw_parameter *parameters = tw_debug_parameters(device->debug, entry->address, &wanted);
    if (parameters)
        TW_TRY(check_count(entry, wanted, count, err));
    for (int i = 0; i < count; i++) {
        if (encode(device, arguments[i], 0, &words[i], err) != TW_OK)
            return tw_error_wrap(err, "%s: argument %d", entry->name, i + 1);
        if (parameters && convert(&parameters[i], arguments[i], &words[i], err) != TW_OK)
            return tw_error_wrap(err, "%s: argument %d (%s)", entry->name, i + 1,
                                 parameters[i].name);
    }
    return TW_OK;
}

static tw_status encode_for_network(const tw_device *device, const tw_entry *network,
                                    const tw_argument *arguments, uint32_t *words, tw_error *err)
{
    for (int i = 0; i < network->port_count; i++) {
        const tw_entry_port *port = &network->ports[i];
        tw_status status = arguments[i].is_buffer
                               ? encode(device, arguments[i], tw_port_bytes(port), &words[i], err)
                               : tw_fail(err, TW_ERROR_INPUT, "it takes a buffer");
        if (status != TW_OK)
            return tw_error_wrap(err, "%s '%s'", i < network->input_count ? "input" : "output",
                                 port->name);
    }
    return TW_OK;
}

tw_status tw_arguments_encode(const tw_device *device, const tw_symbol *entry,
                              const tw_argument *arguments, int count, uint32_t *words,
                              tw_error *err)
{
    const tw_entry *network = tw_manifest_entry(device->program->manifest, entry->name);
    if (!network)
        return encode_for_function(device, entry, arguments, count, words, err);
    TW_TRY(check_count(entry, network->port_count, count, err));
    return encode_for_network(device, network, arguments, words, err);
}
