// The test bench of the whole machine. It drives tw_top's ports, and computes nothing.
#include "model.h"

#include "Vtw_top.h"
#include "Vtw_top___024root.h"
#include "external_memory.h"

#if VM_TRACE_FST
#include <verilated_fst_c.h>
#endif

#include <cmath>
#include <memory>

namespace
{

// Long enough for noise to leave every pipeline that has no reset of its own.
constexpr int reset_cycles = 8;
constexpr int rate_fraction_bits = 16;

tw::ExternalMemory::Settings external_settings(const tw_model_settings &settings)
{
    auto port = [](tw_model_port given) {
        return tw::ExternalMemory::Port{given.rate, static_cast<uint32_t>(given.latency)};
    };
    return {port(settings.ext_read),
            port(settings.ext_write),
            port(settings.fetch),
            static_cast<uint32_t>(settings.beat_bytes),
            settings.stalls,
            settings.stall_seed,
            settings.dram};
}

std::unique_ptr<VerilatedContext> new_context(const tw_model_settings &settings)
{
    auto context = std::make_unique<VerilatedContext>();
    context->threads(1);
    context->fatalOnError(false);
    context->randReset(settings.random_init ? 2 : 0);
    context->randSeed(static_cast<int>(settings.seed % INT32_MAX) + 1); // 0 would mean the time
    context->traceEverOn(settings.waves != nullptr);
    return context;
}

} // namespace

struct tw_model {
    std::unique_ptr<VerilatedContext> context;
    Vtw_top top;
    tw::ExternalMemory external;
    uint32_t line_bytes;
#if VM_TRACE_FST
    VerilatedFstC waves;
#endif

    explicit tw_model(const tw_model_settings &settings)
        : context(new_context(settings)), top(context.get()),
          external(external_settings(settings),
                   [settings](uint32_t address, uint32_t bytes) {
                       return settings.storage(settings.context, address, bytes);
                   }),
          line_bytes(settings.fetch_line_bytes)
    {
        top.l2_read_rate_i = std::lround(std::ldexp(settings.l2_read_rate, rate_fraction_bits));
        top.l2_write_rate_i = std::lround(std::ldexp(settings.l2_write_rate, rate_fraction_bits));
        top.launch_i = top.resume_i = top.host_register_write_i = top.host_access_valid_i = 0;
#if VM_TRACE_FST
        top.trace(&waves, 99);
        waves.open(settings.waves);
#endif
        reset();
    }

    ~tw_model()
    {
        Verilated::threadContextp(context.get());
        top.final();
#if VM_TRACE_FST
        waves.close();
#endif
    }

    void evaluate(bool clock)
    {
        top.clk_i = clock;
        top.eval();
#if VM_TRACE_FST
        waves.dump(context->time());
#endif
        context->timeInc(1);
    }

    // The first half of a cycle, after which the outputs are settled.
    void settle()
    {
        Verilated::threadContextp(context.get());
        external.drive(top);
        top.ext_fetch_ready_i = external.fetch.ready();
        top.ext_fetch_done_i = external.fetch.done();
        if (external.fetch.done())
            std::memcpy(&top.ext_fetch_data_i, external.fetch.data(), line_bytes);
        evaluate(false);
    }

    void rise()
    {
        if (top.rst_ni) {
            external.sample(top);
            if (top.ext_fetch_done_i)
                external.fetch.take();
            if (top.ext_fetch_valid_o && top.ext_fetch_ready_i)
                external.request(external.fetch, top.ext_fetch_address_o, line_bytes);
            external.tick();
        }
        evaluate(true);
    }

    void pulse(CData &wire)
    {
        wire = 1;
        settle();
        rise();
        wire = 0;
    }

    void reset()
    {
        external.clear();
        top.rst_ni = 0;
        for (int i = 0; i < reset_cycles; i++) {
            settle();
            rise();
        }
        top.rst_ni = 1;
    }
};

namespace
{

tw_model *open_model(const tw_model_settings *settings)
{
    try {
        return new tw_model(*settings);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

uint32_t get_register(tw_model *model, int number)
{
    model->top.host_register_i = number;
    model->top.eval();
    return model->top.host_register_rdata_o;
}

void set_register(tw_model *model, int number, uint32_t value)
{
    model->top.host_register_i = number;
    model->top.host_wdata_i = value;
    model->pulse(model->top.host_register_write_i);
}

void access_memory(tw_model *model, uint32_t address, uint8_t *data, size_t size, bool is_write)
{
    Vtw_top &top = model->top;
    auto bytes_at = [size](size_t offset) { return std::min<size_t>(size - offset, 4); };
    top.host_access_write_i = is_write;
    for (size_t sent = 0, done = 0; done < size;) {
        top.host_access_valid_i = sent < size;
        if (sent < size) {
            top.host_access_address_i = address + sent;
            top.host_access_bytes_i = bytes_at(sent);
            if (is_write)
                std::memcpy(&top.host_wdata_i, data + sent, bytes_at(sent));
        }
        model->settle();
        if (top.host_access_valid_i && top.host_access_ready_o)
            sent += bytes_at(sent);
        if (top.host_access_done_o) {
            if (!is_write)
                std::memcpy(data + done, &top.host_access_rdata_o, bytes_at(done));
            done += bytes_at(done);
        }
        model->rise();
    }
    top.host_access_valid_i = 0;
}

void launch(tw_model *model, const tw_model_launch *call)
{
    Vtw_top &top = model->top;
    top.entry_i = call->entry;
    top.code_start_i = call->code_start;
    top.code_end_i = call->code_end;
    top.stack_limit_i = call->stack_limit;
    model->external.bytes_read = model->external.bytes_written = model->external.rows = 0;
    model->pulse(top.launch_i);
}

tw_model_stop why_stopped(const tw_model *model)
{
    const Vtw_top &top = model->top;
    return {static_cast<tw_model_fault>(top.fault_o),
            top.fault_pc_o,
            top.fault_address_o,
            top.service_o,
            {top.service_operands_o[0], top.service_operands_o[1]}};
}

void tick(tw_model *model, tw_model_cycle *cycle)
{
    const Vtw_top &top = model->top;
    model->settle();
    cycle->cause = top.trace_cause_o;
    cycle->cause_pc = top.trace_cause_pc_o;
    cycle->retires = top.trace_retires_o;
    cycle->returning = top.trace_returning_o;
    cycle->pc = top.trace_pc_o;
    for (int i = 0; i < 2; i++) {
        uint64_t write = top.trace_writes_o[i]; // a register_write_t
        cycle->writes[i] = {(write >> 37 & 1) != 0, static_cast<int>(write >> 32 & 31),
                            static_cast<uint32_t>(write)};
    }
    cycle->words = top.trace_words_o;
    cycle->predicates = top.trace_predicates_o;
    model->rise();
    cycle->state =
        model->context->gotError() ? TW_MODEL_BROKEN : static_cast<tw_model_state>(top.state_o);
    cycle->region = top.region_o;
    for (int queue = 0; queue < 4; queue++)
        cycle->unfinished[queue] = top.trace_unfinished_o[queue];
}

void read_counters(const tw_model *model, uint64_t counters[TW_MODEL_COUNTERS])
{
    for (int i = 0; i < TW_MODEL_EXT_READ; i++)
        counters[i] = model->top.counters_o[i];
    counters[TW_MODEL_EXT_READ] = model->external.bytes_read;
    counters[TW_MODEL_EXT_WRITE] = model->external.bytes_written;
    counters[TW_MODEL_DRAM_ROWS] = model->external.rows;
}

const void *peek_words(const tw_model *model, int number)
{
    return &model->top.rootp->tw_top__DOT__u_mesh__DOT__u_pes__DOT__registers_q[number];
}

const void *peek_predicates(const tw_model *model, int number)
{
    return &model->top.rootp->tw_top__DOT__u_mesh__DOT__u_pes__DOT__predicates_q[number];
}

} // namespace

extern "C" __attribute__((visibility("default")))
const tw_model_api tw_model_functions = {open_model,
                                         [](tw_model *model) { delete model; },
                                         [](tw_model *model) { model->reset(); },
                                         get_register,
                                         set_register,
                                         access_memory,
                                         launch,
                                         [](tw_model *model) { model->pulse(model->top.resume_i); },
                                         why_stopped,
                                         tick,
                                         read_counters,
                                         peek_words,
                                         peek_predicates};
