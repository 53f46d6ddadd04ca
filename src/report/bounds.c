/*
 * Only traffic that no schedule can avoid is counted: weights and the model's inputs come from
 * external memory once, and its outputs go there once. A layer reads its operands from L2 once and
 * writes its result there once. Reading and writing overlap, except on the one bus of a DRAM.
 */
#include "report/bounds.h"

#include "machine/cost.h"

#include <math.h>

typedef struct work {
    double macs, l2_read, l2_write, ext_read, ext_write;
} work;

double tw_peak_macs_per_cycle(const tw_hardware *hw)
{
    return (double)tw_hardware_pes(hw) * hw->macs_per_pe * hw->cores;
}

static void add_layer(work *sum, const tw_layer *layer)
{
    double weights = (double)layer->weight_bytes;
    sum->macs += (double)layer->macs;
    sum->l2_read += weights + (double)layer->input_bytes;
    sum->l2_write += (double)layer->output_bytes;
    sum->ext_read += weights - (double)layer->kept_weight_bytes + (double)layer->ext_input_bytes;
    sum->ext_write += (double)layer->ext_output_bytes;
}

static tw_bound bound_of(const work *w, const tw_hardware *hw)
{
    tw_bound bound = {
        .mac = w->macs / tw_peak_macs_per_cycle(hw),
        .l2 = fmax(w->l2_read / tw_port_rate(hw, &hw->ocm_read),
                   w->l2_write / tw_port_rate(hw, &hw->ocm_write)),
        .external = hw->clusters * fmax(w->ext_read / tw_port_rate(hw, &hw->ext_read),
                                        w->ext_write / tw_port_rate(hw, &hw->ext_write)),
        .l2_bytes = w->l2_read + w->l2_write,
        .external_bytes = w->ext_read + w->ext_write,
    };
    if (tw_has_dram(&hw->dram))
        bound.external =
            fmax(bound.external, hw->clusters * bound.external_bytes / tw_dram_rate(hw));
    bound.cycles = fmax(bound.mac, fmax(bound.l2, bound.external));
    bound.resource = bound.cycles == bound.mac  ? "mac"
                     : bound.cycles == bound.l2 ? "l2"
                                                : "external";
    return bound;
}

tw_bound tw_layer_bound(const tw_layer *layer, const tw_hardware *hw)
{
    work w = {0};
    add_layer(&w, layer);
    return bound_of(&w, hw);
}

tw_bound tw_network_bound(const tw_entry *network, const tw_hardware *hw)
{
    work w = {0};
    for (int i = 0; i < network->layer_count; i++)
        add_layer(&w, &network->layers[i]);
    /* Fusing layers could keep any activation out of L2, so that traffic binds no whole network. */
    w.l2_read = w.ext_read;
    w.l2_write = w.ext_write;
    return bound_of(&w, hw);
}
