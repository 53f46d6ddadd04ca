// External memory, its controller and its bus, which lie outside the RTL.
//
// A request waits for its latency, and then pays for the bus beats that it touches, at the rate of
// its direction. It takes effect and is answered when it has paid. Each channel answers in order.
// With a DRAM it also pays for its time on one bus, which carries one direction at a time.
#ifndef TW_RTL_EXTERNAL_MEMORY_H
#define TW_RTL_EXTERNAL_MEMORY_H

#include "model.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <random>
#include <utility>

namespace tw
{

class ExternalMemory
{
  public:
    static constexpr uint32_t max_request_bytes = 512;

    struct Port {
        double rate; // bytes a cycle
        uint32_t latency;
    };

    struct Settings {
        Port read, write;
        Port fetch; // its bytes count against `read` too
        uint32_t beat_bytes;
        bool stalls; // at random
        uint64_t stall_seed;
        tw_model_dram dram = {};
    };

    // Where `bytes` from `address` on are on the host, or null unless all are mapped.
    using Storage = std::function<uint8_t *(uint32_t address, uint32_t bytes)>;

    class Channel
    {
      public:
        bool ready() const
        {
            return !refuses_ && requests_.size() < capacity;
        }
        bool done() const
        {
            return paid_ > 0;
        }
        bool error() const
        {
            return done() && requests_.front().failed;
        }
        // Of the oldest request, once it is done.
        const uint8_t *data() const
        {
            return requests_.front().data.data();
        }
        void take()
        {
            requests_.pop_front();
            paid_--;
        }

      private:
        friend class ExternalMemory;
        static constexpr size_t capacity = 256;

        struct Request {
            uint32_t address, bytes;
            uint32_t skipped; // a bit for each of the first bytes that a write leaves alone
            bool is_write, failed;
            uint64_t due;
            double owed, bus_cycles;
            std::array<uint8_t, max_request_bytes> data;
        };

        std::deque<Request> requests_;
        size_t paid_ = 0;
        bool refuses_ = false;
        uint64_t stalled_until_ = 0;
    };

    // In the order in which they are served.
    Channel fetch, word, read, write;
    // Paid so far, in whole beats.
    uint64_t bytes_read = 0, bytes_written = 0;
    uint64_t rows = 0; // that the DRAM has opened

    ExternalMemory(const Settings &settings, Storage storage)
        : settings_(settings), storage_(std::move(storage)), random_(settings.stall_seed)
    {
    }

    // A write if there is `data`. The channel must be ready.
    void request(Channel &channel, uint32_t address, uint32_t bytes, const void *data = nullptr,
                 uint32_t skipped = 0)
    {
        const Port &port = &channel == &fetch ? settings_.fetch
                           : data             ? settings_.write
                                              : settings_.read;
        uint64_t beat = settings_.beat_bytes;
        uint64_t first = address / beat, end = (uint64_t{address} + bytes + beat - 1) / beat;
        // The controller joins a request to an unpaid one that ends where it begins.
        bool is_alone = channel.requests_.size() == channel.paid_;
        if (!is_alone) {
            const Channel::Request &before = channel.requests_.back();
            if (before.address + before.bytes == address && before.is_write == (data != nullptr))
                first = (address + beat - 1) / beat;
        }
        (data ? bytes_written : bytes_read) += (end - first) * beat;
        tw_model_request asked = {number_of(channel), uint32_t(first * beat),
                                  uint32_t((end - first) * beat), data != nullptr, is_alone};
        const tw_model_dram &dram = settings_.dram;
        double bus_cycles = dram.price ? dram.price(dram.context, &asked, &rows) : 0;
        channel.requests_.push_back({address,
                                     bytes,
                                     skipped,
                                     data != nullptr,
                                     false,
                                     now_ + port.latency,
                                     double((end - first) * beat),
                                     bus_cycles,
                                     {}});
        if (data)
            std::memcpy(channel.requests_.back().data.data(), data, bytes);
    }

    // Ends a cycle.
    void tick()
    {
        if (settings_.dram.price)
            steer_bus();
        double budgets[2] = {settings_.read.rate, settings_.write.rate};
        double fetch_budgets[2] = {std::min(settings_.fetch.rate, settings_.read.rate), 0};
        budgets[0] -= fetch_budgets[0];
        serve(fetch, fetch_budgets);
        budgets[0] += fetch_budgets[0];
        for (Channel *channel : {&word, &read, &write})
            serve(*channel, budgets);
        now_++;
    }

    // Forgets what is under way, as after a reset.
    void clear()
    {
        fetch = word = read = write = Channel();
    }

    // Before each rising edge: drive(), then evaluate the model, then sample(), then tick().
    // These two serve the ext_word, ext_read and ext_write ports of tw_memory.
    template <class Model> void drive(Model &model) const
    {
        model.ext_word_ready_i = word.ready();
        model.ext_word_done_i = word.done();
        model.ext_word_error_i = word.error();
        if (word.done())
            std::memcpy(&model.ext_word_rdata_i, word.data(), 4);
        model.ext_read_ready_i = read.ready();
        model.ext_read_done_i = read.done();
        model.ext_read_error_i = read.error();
        if (read.done())
            std::memcpy(model.ext_read_data_i.data(), read.data(), sizeof model.ext_read_data_i);
        model.ext_write_ready_i = write.ready();
        model.ext_write_done_i = write.done();
        model.ext_write_error_i = write.error();
    }

    template <class Model> void sample(Model &model)
    {
        if (model.ext_word_done_i)
            word.take();
        if (model.ext_read_taken_o)
            read.take();
        if (model.ext_write_done_i)
            write.take();
        if (model.ext_word_valid_o && model.ext_word_ready_i)
            request(word, model.ext_word_address_o, 4,
                    model.ext_word_write_o ? &model.ext_word_wdata_o : nullptr,
                    ~model.ext_word_bytes_o & 0xfu);
        if (model.ext_read_valid_o && model.ext_read_ready_i)
            request(read, model.ext_read_address_o, model.ext_read_bytes_o);
        if (model.ext_write_valid_o && model.ext_write_ready_i)
            request(write, model.ext_write_address_o, model.ext_write_bytes_o,
                    model.ext_write_data_o.data());
    }

  private:
    // With stalls, a channel refuses one request in so many, and so rarely rests for so long.
    static constexpr uint32_t refusal_odds = 4, rest_odds = 64, longest_rest = 48;
    static constexpr double rounding = 1e-6;

    int number_of(const Channel &channel) const
    {
        return &channel == &fetch ? 0 : &channel == &word ? 1 : &channel == &read ? 2 : 3;
    }

    const Channel::Request *due_on(const Channel &channel) const
    {
        if (channel.paid_ == channel.requests_.size())
            return nullptr;
        const Channel::Request &next = channel.requests_[channel.paid_];
        return next.due <= now_ ? &next : nullptr;
    }

    // The bus turns for the core at once, and for a transfer when it is free or has had its batch.
    void steer_bus()
    {
        const Channel::Request *urgent = due_on(fetch) ? due_on(fetch) : due_on(word);
        bool this_way = due_on(bus_.writes ? write : read),
             other_way = due_on(bus_.writes ? read : write);
        bool turns = urgent ? urgent->is_write != bus_.writes
                            : other_way && (!this_way || bus_.held >= settings_.dram.batch);
        if (turns) {
            bus_.writes = !bus_.writes;
            bus_.turning = std::max(settings_.dram.turn[bus_.writes] - bus_.rested, 0.0);
            bus_.held = 0;
        }
        double lost = std::min(bus_.turning, 1.0);
        bus_.turning -= lost;
        bus_.left = 1 - lost;
        bus_.held += bus_.left;
        bus_.rested += 1;
    }

    // False while the request needs more of the DRAM's bus.
    bool pay_bus(Channel::Request &request)
    {
        if (request.bus_cycles > rounding && request.is_write == bus_.writes && bus_.left > 0) {
            double payment = std::min(request.bus_cycles, bus_.left);
            request.bus_cycles -= payment;
            bus_.left -= payment;
            bus_.rested = bus_.left;
        }
        return request.bus_cycles <= rounding;
    }

    void serve(Channel &channel, double budgets[2])
    {
        if (settings_.stalls) {
            channel.refuses_ = random_() % refusal_odds == 0;
            if (random_() % rest_odds == 0)
                channel.stalled_until_ = now_ + random_() % longest_rest;
            if (now_ < channel.stalled_until_)
                return;
        }
        for (; channel.paid_ < channel.requests_.size(); channel.paid_++) {
            Channel::Request &next = channel.requests_[channel.paid_];
            if (next.due > now_)
                return;
            double payment = std::min(next.owed, budgets[next.is_write]);
            budgets[next.is_write] -= payment;
            next.owed -= payment;
            if (!pay_bus(next) || next.owed > rounding)
                return;
            perform(next);
        }
    }

    void perform(Channel::Request &request)
    {
        uint8_t *bytes = storage_(request.address, request.bytes);
        request.failed = !bytes;
        if (!bytes)
            return;
        if (!request.is_write)
            std::memcpy(request.data.data(), bytes, request.bytes);
        else if (!request.skipped)
            std::memcpy(bytes, request.data.data(), request.bytes);
        else
            for (uint32_t i = 0; i < request.bytes; i++)
                bytes[i] = request.skipped >> i & 1 ? bytes[i] : request.data[i];
    }

    Settings settings_;
    Storage storage_;
    std::mt19937_64 random_;
    uint64_t now_ = 0;

    // In cycles.
    struct {
        bool writes = false;
        double left = 0;    // of this one
        double turning = 0; // still to wait
        double held = 0;    // since it turned
        double rested = 0;  // since it last carried data
    } bus_;
};

} // namespace tw

#endif
