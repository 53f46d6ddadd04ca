// Plays a script of write_transfers, from standard input, on tw_memory.
//
//     memory_bench quiet      prints each batch's cycles on the simulator and on the RTL
//     memory_bench SEED       stalls external memory, and keeps the core's ports busy and checked
//
// Registers and SRAMs start with random contents. SIDE, L2_BYTES and LRM_BYTES are the model's.
#include "Vtw_memory.h"
#include "external_memory.h"
#include "memory_script.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include <verilated.h>

namespace
{

constexpr uint32_t l2_base = 0xC0000000, lrm_base = 0xE0000000, descriptor_bytes = 112;
constexpr int pes = SIDE * SIDE, lanes = std::min(pes, 128), planes = LRM_BYTES / 4, ring = 2;
// The spare bytes of L2: a description, then weights, then what words and vectors write.
constexpr uint32_t spare = l2_base + L2_BYTES - SCRIPT_SPARE_L2_BYTES;
constexpr uint32_t weights_at = 256, words_at = 4096, vectors_at = 4352;
constexpr uint64_t patience = 2000000; // cycles
constexpr int most_held = 16;

[[noreturn]] void fail(const std::string &what, uint32_t address = 0)
{
    std::fprintf(stderr, "memory_bench: %s (0x%08x)\n", what.c_str(), address);
    std::exit(1);
}

// The rates and latencies of the default hardware.
tw::ExternalMemory::Settings external_settings(bool stalls, uint64_t seed)
{
    const tw::ExternalMemory::Port port = {128 / 1.7 * 0.8, 100};
    return {port, port, port, 64, stalls, seed};
}

class Bench
{
  public:
    uint64_t now = 0, noise_checks = 0;

    Bench(VerilatedContext *context, bool is_noisy, uint64_t seed)
        : m(context), is_noisy(is_noisy), random(seed),
          external(external_settings(is_noisy, seed),
                   [this](uint32_t address, uint32_t bytes) { return host(address, bytes); })
    {
        m.l2_read_rate_i = m.l2_write_rate_i = uint32_t(512 * 0.9 * 65536);
        if (is_noisy && seed % 2)
            m.l2_read_rate_i = m.l2_write_rate_i = 2 * lanes << 16;
        reset();
    }

    void set(uint32_t address, const std::vector<uint8_t> &bytes)
    {
        std::vector<uint32_t> words(bytes.size() / 4);
        std::memcpy(words.data(), bytes.data(), bytes.size());
        if (address < l2_base) {
            buffer_address = address;
            buffer = bytes;
        } else if (address < lrm_base) {
            write_l2(address, words);
        } else {
            for (size_t at = 0; at < words.size(); at += pes)
                write_plane(((address - lrm_base) / 4 + at) / pes, &words[at]);
            if (words.size() == size_t{planes} * pes)
                has_spare_planes = false;
        }
    }

    void expect(uint32_t address, const std::vector<uint8_t> &bytes)
    {
        if (address < l2_base) {
            if (std::memcmp(host(address, bytes.size()), bytes.data(), bytes.size()) != 0)
                fail("external memory differs", address);
            return;
        }
        for (size_t at = 0; at < bytes.size(); at += 4)
            std::memcpy(&expected[address + at], &bytes[at], 4);
    }

    // Reads back all that expect() has gathered.
    void compare()
    {
        auto word = expected.begin();
        while (word != expected.end() && word->first < lrm_base) {
            Beat beat;
            for (; word != expected.end() && word->first < lrm_base && beat.size() < lanes; ++word)
                beat.push_back({word->first, word->second, 4});
            offer_vector(false, 2, beat);
            until([&] { return !m.vector_valid_i; });
        }
        until([&] { return beats.empty(); });
        for (int plane = -1; word != expected.end(); ++word) {
            int index = int(word->first - lrm_base) / 4;
            if (index / pes != plane)
                read_plane(plane = index / pes);
            if (pe_word(index % pes) != word->second)
                fail("the LRM differs", word->first);
        }
        expected.clear();
    }

    struct Transfer {
        uint32_t source, destination;
        std::vector<uint32_t> description;
    };

    // Returns the cycles from the first release, or 0 after a fault.
    uint64_t run(const std::vector<Transfer> &transfers)
    {
        uint64_t start = 0;
        held = 0;
        makes_noise = is_noisy;
        for (const Transfer &t : transfers) {
            // One place serves all, since a description may change once it is taken.
            for (size_t i = 0; i < t.description.size(); i++) {
                until([&] { return !m.word_valid_i; });
                offer_word(spare + 4 * i, true, t.description[i], 0xf);
            }
            until([&] { return !m.word_valid_i && held < most_held; });
            m.dma_valid_i = 1;
            m.dma_descriptor_i = spare;
            m.dma_source_i = t.source;
            m.dma_destination_i = t.destination;
            until([&] { return !m.dma_valid_i; });
            start = start ? start : now;
        }
        until([&] {
            return !m.dma_unfinished_o[0] && !m.dma_unfinished_o[1] && !m.dma_unfinished_o[2] &&
                   !m.dma_unfinished_o[3];
        });
        uint64_t cycles = now - start;
        makes_noise = false;
        until([&] {
            return beats.empty() && words.empty() && steps.empty() && !m.lrm_claim_i &&
                   lrm_reads.empty() && !accesses_lrm;
        });
        cycle();
        if (!has_faulted())
            return cycles;
        reset();
        return 0;
    }

  private:
    struct Element {
        uint32_t address, value, bytes; // an element of no bytes is not checked
    };
    using Beat = std::vector<Element>;
    using Step = std::vector<std::vector<Element>>; // by row and accumulator

    Vtw_memory m;
    bool is_noisy, makes_noise = false, has_spare_planes = true, accesses_lrm = false;
    std::mt19937_64 random;
    tw::ExternalMemory external;
    uint32_t buffer_address = 0;
    std::vector<uint8_t> buffer;
    std::map<uint32_t, uint32_t> expected;
    int held = 0;
    // What the spare memory holds, and what the core's ports still owe.
    uint8_t spare_l2[SCRIPT_SPARE_L2_BYTES];
    uint32_t spare_lrm[SCRIPT_SPARE_PLANES][pes];
    std::deque<Beat> beats;
    std::deque<Element> words;
    std::deque<Step> steps;
    std::vector<uint32_t> lrm_reads, second_plane;

    int pick(int low, int high)
    {
        return low + int(random() % uint64_t(high - low + 1));
    }

    uint8_t *host(uint32_t address, uint32_t bytes)
    {
        uint64_t offset = address - buffer_address;
        return offset + bytes <= buffer.size() ? &buffer[offset] : nullptr;
    }

    bool has_faulted() const
    {
        return m.fault_o[2] >> 3 & 1;
    }

    uint32_t pe_word(int pe) const
    {
        return m.lrm_rdata_o[pe / SIDE + ring][pe % SIDE + ring];
    }

    static void check(const Element &e, uint32_t value, const char *what)
    {
        if (std::memcmp(&value, &e.value, e.bytes) != 0)
            fail(what, e.address);
    }

    Element spare_element(uint32_t offset, uint32_t bytes) const
    {
        Element e = {spare + offset, 0, bytes};
        std::memcpy(&e.value, &spare_l2[offset], bytes);
        return e;
    }

    void reset()
    {
        m.word_valid_i = m.vector_valid_i = m.weight_request_valid_i = m.weights_ready_i = 0;
        m.lrm_claim_i = m.lrm_second_i = m.dma_valid_i = m.dma_release_i = m.rst_ni = 0;
        external.clear();
        external.drive(m);
        for (int edge = 0; edge < 6; edge++) {
            m.clk_i = edge % 2;
            m.eval();
        }
        m.rst_ni = 1;
        held = 0;
        accesses_lrm = false;
        beats.clear();
        words.clear();
        steps.clear();
        lrm_reads.clear();

        std::vector<uint32_t> noise(SCRIPT_SPARE_L2_BYTES / 4);
        for (uint32_t &word : noise)
            word = uint32_t(random());
        std::memcpy(spare_l2, noise.data(), sizeof spare_l2);
        write_l2(spare, noise);
        for (int plane = 0; plane < SCRIPT_SPARE_PLANES; plane++) {
            for (uint32_t &word : spare_lrm[plane])
                word = uint32_t(random());
            write_plane(planes - SCRIPT_SPARE_PLANES + plane, spare_lrm[plane]);
        }
    }

    template <class Condition> void until(Condition is_met)
    {
        for (uint64_t deadline = now + patience; !is_met() && !has_faulted(); cycle())
            if (now == deadline)
                fail("nothing moves");
    }

    void cycle()
    {
        m.dma_release_i = held > 0 && (!is_noisy || pick(0, 15) == 0);
        m.weights_ready_i = pick(0, 3) != 0;
        if (makes_noise)
            offer_noise();
        external.drive(m);
        m.clk_i = 0;
        m.eval();
        external.sample(m);
        check_answers();
        bool took_word = m.word_ready_o, took_vector = m.vector_ready_o;
        bool took_request = m.weight_request_ready_o, took_dma = m.dma_valid_i && m.dma_ready_o;
        m.clk_i = 1;
        m.eval();
        external.tick();
        now++;
        held += took_dma - m.dma_release_i;
        m.word_valid_i &= !took_word;
        m.vector_valid_i &= !took_vector;
        m.weight_request_valid_i &= !took_request;
        m.dma_valid_i &= !took_dma;
        use_lrm();
    }

    void check_answers()
    {
        if (m.word_done_o) {
            if (words.empty() || m.word_error_o)
                fail("a word has a wrong answer");
            check(words.front(), m.word_rdata_o, "a word differs");
            words.pop_front();
        }
        if (m.vector_done_o) {
            for (size_t l = 0; l < beats.at(0).size(); l++)
                check(beats.front()[l], m.vector_rdata_o[l], "L2 differs");
            beats.pop_front();
        }
        if (m.weights_valid_o && m.weights_ready_i) {
            for (size_t row = 0; row < steps.at(0).size(); row++)
                for (size_t a = 0; a < steps.front()[row].size(); a++)
                    check(steps.front()[row][a], m.weights_o[row][a], "a weight differs");
            steps.pop_front();
            noise_checks++;
        }
    }

    void offer_word(uint32_t address, bool writes, uint32_t value, uint32_t bytes)
    {
        m.word_valid_i = 1;
        m.word_write_i = writes;
        m.word_address_i = address;
        m.word_wdata_i = value;
        m.word_bytes_i = bytes;
        words.push_back({address, value, writes ? 0u : 4u});
    }

    void offer_vector(bool writes, int size, Beat beat)
    {
        m.vector_valid_i = 1;
        m.vector_write_i = writes;
        m.vector_size_i = size;
        uint8_t active[sizeof m.vector_active_i] = {};
        for (size_t l = 0; l < beat.size(); l++) {
            active[l / 8] |= (beat[l].bytes != 0) << l % 8;
            m.vector_address_i[l] = beat[l].address;
            m.vector_wdata_i[l] = beat[l].value;
        }
        std::memcpy(&m.vector_active_i, active, sizeof active);
        beats.push_back(writes ? Beat() : beat);
    }

    void write_l2(uint32_t address, const std::vector<uint32_t> &values)
    {
        for (size_t at = 0; at < values.size();) {
            Beat beat;
            for (; at < values.size() && beat.size() < lanes; at++)
                beat.push_back({uint32_t(address + 4 * at), values[at], 4});
            offer_vector(true, 2, beat);
            until([&] { return !m.vector_valid_i; });
        }
        until([&] { return beats.empty(); });
    }

    void access_plane(int plane, const uint32_t *values)
    {
        m.lrm_claim_i = 1;
        cycle();
        m.lrm_write_i = values != nullptr;
        for (int pe = 0; pe < pes; pe++) {
            m.lrm_plane_i[pe] = plane;
            m.lrm_bytes_i[pe] = 0xf;
            m.lrm_wdata_i[pe] = values ? values[pe] : 0;
        }
        cycle();
    }

    void write_plane(int plane, const uint32_t *values)
    {
        access_plane(plane, values);
    }

    void read_plane(int plane)
    {
        access_plane(plane, nullptr);
    }

    // Noise on the core's ports

    void offer_noise()
    {
        // Calm and stormy spells take turns, so that buffers both fill and drain.
        int odds = now / 256 % 3 ? 16 : 3;
        if (!m.word_valid_i && pick(1, odds) == 1)
            offer_random_word();
        if (!m.vector_valid_i && beats.size() < 3 && pick(1, 16 * odds) == 1)
            offer_random_vector();
        if (!m.weight_request_valid_i && steps.size() < 64 && pick(1, 8 * odds) == 1)
            offer_random_weights();
        m.lrm_claim_i = accesses_lrm = has_spare_planes && pick(0, odds) < 2;
    }

    void offer_random_word()
    {
        uint32_t offset = words_at + 4 * pick(0, 15), bytes = pick(0, 15), value = random();
        if (pick(0, 1)) {
            offer_word(spare + offset, false, spare_element(offset, 4).value, 0xf);
            return;
        }
        for (int b = 0; b < 4; b++)
            if (bytes >> b & 1)
                spare_l2[offset + b] = value >> 8 * b;
        offer_word(spare + offset, true, value, bytes);
    }

    void offer_random_vector()
    {
        int size = pick(0, 2), alignment = pick(0, 2) ? 1 << size : 1;
        int span = pick(0, 1) ? 64 : SCRIPT_SPARE_L2_BYTES - vectors_at - 4;
        bool writes = pick(0, 1);
        Beat beat;
        for (int l = 0; l < lanes; l++) {
            uint32_t offset = vectors_at + (pick(0, span) & -alignment), value = random();
            uint32_t bytes = pick(0, 7) ? 1 << size : 0;
            if (writes)
                std::memcpy(&spare_l2[offset], &value, bytes);
            beat.push_back(writes ? Element{spare + offset, value, bytes}
                                  : spare_element(offset, bytes));
        }
        offer_vector(writes, size, beat);
    }

    void offer_random_weights()
    {
        int rows = pick(0, 1) ? pick(1, 2) : pick(1, SIDE), groups = pick(1, SIDE / rows);
        int accumulators = pick(1, 8), count = pick(1, 20), bytes = pick(0, 3) ? 4 : 2;
        int alignment = pick(0, 3) ? bytes : 1;
        int group_stride = pick(0, 3) ? pick(-32, 32) & -alignment : 0;
        int step = pick(-36, 36) & -alignment;
        int first = (weights_at + words_at) / 2 + (pick(0, 31) & -alignment);
        for (int s = 0; s < count; s++) {
            Step &by_row = steps.emplace_back(rows * groups);
            for (int row = 0; row < rows * groups; row++)
                for (int a = 0; a < accumulators; a++)
                    by_row[row].push_back(spare_element(
                        first + row / rows * group_stride + s * step + a * bytes, bytes));
        }
        // The fields of weight_request_t and their widths, from the last.
        const std::pair<uint32_t, int> fields[] = {
            {0, 32},     {rows, 6},  {groups, 6},        {bytes == 2, 1},    {accumulators, 4},
            {count, 21}, {step, 32}, {group_stride, 32}, {spare + first, 32}};
        int at = 0;
        m.weight_request_i = {};
        for (auto [value, width] : fields)
            for (int bit = 0; bit < width; bit++, at++)
                m.weight_request_i[at / 32] |= (value >> bit & 1) << at % 32;
        m.weight_request_valid_i = 1;
    }

    // Checks the last cycle's read, and makes the access that was claimed in it.
    void use_lrm()
    {
        for (size_t pe = 0; pe < lrm_reads.size(); pe++)
            if (pe_word(pe) != lrm_reads[pe])
                fail("a PE's word differs", pe);
        lrm_reads.clear();
        m.lrm_claim_i = m.lrm_second_i = 0;
        if (!accesses_lrm) {
            if (makes_noise && !second_plane.empty() && pick(0, 1)) {
                m.lrm_second_i = 1;
                lrm_reads = second_plane;
            }
            if (!makes_noise)
                second_plane.clear();
            return;
        }
        accesses_lrm = false;
        second_plane.clear();
        m.lrm_write_i = pick(0, 2) == 0;
        bool is_pair = !m.lrm_write_i && pick(0, 1);
        for (int pe = 0; pe < pes; pe++) {
            int plane = pick(0, SCRIPT_SPARE_PLANES - 1) & ~int{is_pair};
            uint32_t &word = spare_lrm[plane][pe], value = random(), bytes = pick(0, 15);
            m.lrm_plane_i[pe] = planes - SCRIPT_SPARE_PLANES + plane;
            m.lrm_bytes_i[pe] = bytes;
            m.lrm_wdata_i[pe] = value;
            for (int b = 0; m.lrm_write_i && b < 4; b++)
                if (bytes >> b & 1)
                    word ^= (word ^ value) & 0xffu << 8 * b;
            if (!m.lrm_write_i)
                lrm_reads.push_back(word);
            if (is_pair)
                second_plane.push_back(spare_lrm[plane + 1][pe]);
        }
    }
};

template <class Item> std::vector<Item> read_items(size_t bytes)
{
    std::vector<Item> items(bytes / sizeof(Item));
    if (bytes && std::fread(items.data(), bytes, 1, stdin) != 1)
        fail("the script ends early");
    return items;
}

} // namespace

int main(int argc, char **argv)
{
    if (argc != 2)
        fail("give `quiet` or a seed");
    bool is_noisy = std::strcmp(argv[1], "quiet") != 0;
    uint64_t seed = std::strtoull(argv[1], nullptr, 10);
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(int(seed) + 1);
    auto bench = std::make_unique<Bench>(&context, is_noisy, seed);

    std::vector<Bench::Transfer> batch;
    uint64_t transfers = 0, faults = 0;
    for (script_record r = {}; r.kind != SCRIPT_END;) {
        r = read_items<script_record>(sizeof r)[0];
        if (r.kind == SCRIPT_EXPECT) {
            bench->expect(r.address, read_items<uint8_t>(r.value));
            continue;
        }
        bench->compare();
        if (r.kind == SCRIPT_SET)
            bench->set(r.address, read_items<uint8_t>(r.value));
        if (r.kind == SCRIPT_TRANSFER)
            batch.push_back({r.value, r.address, read_items<uint32_t>(descriptor_bytes)});
        if (r.kind != SCRIPT_FINISH && r.kind != SCRIPT_FAULT)
            continue;
        uint64_t cycles = bench->run(batch);
        if ((cycles == 0) != (r.kind == SCRIPT_FAULT))
            fail(cycles ? "a fault is missed" : "a good transfer faults", batch.back().destination);
        if (!is_noisy && cycles)
            std::printf("batch %zu 0x%08x 0x%08x %u %llu\n", batch.size(), batch[0].source,
                        batch[0].destination, r.value, (unsigned long long)cycles);
        transfers += batch.size();
        faults += cycles == 0;
        batch.clear();
    }
    std::printf("transfers %llu faults %llu weight_steps %llu cycles %llu\n",
                (unsigned long long)transfers, (unsigned long long)faults,
                (unsigned long long)bench->noise_checks, (unsigned long long)bench->now);
    return 0;
}
