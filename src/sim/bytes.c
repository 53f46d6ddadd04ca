/* The custom instructions that work on the four bytes of a word. */
#include "sim/vector.h"

/* Returns how many packed words there are, once the registers are known to be legal. */
static int require_words(tw_core *core, const tw_decoded *in, int packed, int wide)
{
    int words = (int)tw_bits(in->word, 25, 1) + 1;
    tw_require_registers(core, packed, words);
    tw_require_registers(core, wide, 4 * words);
    tw_require_apart(core, (tw_register_group){.first = packed, .registers = words},
                     (tw_register_group){.first = wide, .registers = 4 * words});
    return words;
}

static tw_word *words_of(const tw_core *core, int number)
{
    return (tw_word *)tw_register(core, number);
}

void tw_execute_pack(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    int words = require_words(core, in, in->rd, in->rs1);
    for (int k = 0; k < words; k++)
        sim->host->pack(words_of(core, in->rd + k), words_of(core, in->rs1 + 4 * k), sim->pes,
                        in->flags & TW_SIGNED_A);
    core->tally.events[TW_EVENT_LANE_OP] += words * sim->pes;
    tw_time_pack(core, in->rd, in->rs1, words);
}

void tw_execute_unpack(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    int words = require_words(core, in, in->rs1, in->rd);
    for (int k = 0; k < words; k++)
        sim->host->unpack(words_of(core, in->rd + 4 * k), words_of(core, in->rs1 + k), sim->pes,
                          in->flags & TW_SIGNED_A);
    core->tally.events[TW_EVENT_LANE_OP] += 4 * words * sim->pes;
    tw_time_unpack(core, in->rd, in->rs1, words);
}

void tw_execute_byte_max(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    sim->host->max_bytes(tw_register(core, in->rd), tw_register(core, in->rs1),
                         tw_register(core, in->rs2), sim->pes, in->flags & TW_SIGNED_A);
    core->tally.events[TW_EVENT_LANE_OP] += sim->pes;
    tw_time_mesh(core, &(tw_mesh_work){.a = in->rs1,
                                       .b = in->rs2,
                                       .d = in->rd,
                                       .bytes = sim->plane_bytes,
                                       .writes_words = true});
}
