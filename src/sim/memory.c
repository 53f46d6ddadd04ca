#include "sim/memory.h"

#include "sim/hazards.h"
#include "sim/races.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE_PAGE_BYTES = 2 << 20 };

void *tw_reserve(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void tw_release(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

/* Finds the whole host pages inside a range. Returns their size. */
static size_t whole_pages(uint8_t *memory, size_t size, uint8_t **first)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    *first = memory + (skipped < size ? skipped : size);
    return skipped < size ? (size - skipped) / page * page : 0;
}

void tw_prefer_large_pages(void *memory, size_t size)
{
    uint8_t *first;
    size = whole_pages(memory, size, &first);
    madvise(first, size, MADV_HUGEPAGE);
}

void tw_zero(uint8_t *memory, size_t size)
{
    uint8_t *first;
    size_t inner = whole_pages(memory, size, &first);
    if (madvise(first, inner, MADV_DONTNEED) != 0)
        memset(first, 0, inner);
    memset(memory, 0, first - memory);
    memset(first + inner, 0, memory + size - (first + inner));
}

void tw_fill_noise(tw_sim *sim, void *memory, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t bits = sim->noise += 0x9e3779b97f4a7c15u;
        bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
        bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
        bits ^= bits >> 32;
        memcpy((uint8_t *)memory + at, &bits, size - at < 8 ? size - at : 8);
    }
}

/* The index of the first mapped range that ends after `address`. */
static int range_after(const tw_sim *sim, int64_t address)
{
    int low = 0, high = sim->mapped_count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (sim->mapped[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Replaces the ranges from `first` up to `end` with `count` others. */
static bool splice_ranges(tw_sim *sim, int first, int end, const tw_address_range *ranges,
                          int count)
{
    int growth = count - (end - first);
    if (growth > 0) {
        tw_address_range *grown =
            realloc(sim->mapped, (sim->mapped_count + growth) * sizeof *grown);
        if (!grown)
            return false;
        sim->mapped = grown;
    }
    memmove(sim->mapped + first + count, sim->mapped + end,
            (sim->mapped_count - end) * sizeof *ranges);
    memcpy(sim->mapped + first, ranges, count * sizeof *ranges);
    sim->mapped_count += growth;
    for (int i = 0; i < sim->core_count; i++)
        sim->cores[i].mapped = (tw_address_range){0};
    return true;
}

static tw_address_range granules(uint32_t address, size_t size)
{
    uint32_t start = address & -TW_MAP_GRANULE;
    return (tw_address_range){start, start + tw_run_bytes(address, size, TW_MAP_GRANULE)};
}

tw_status tw_sim_map(tw_sim *sim, uint32_t address, size_t size, tw_error *err)
{
    if (address < TW_EXT_BASE || address > TW_EXT_END || size > TW_EXT_END - address)
        return tw_fail(err, TW_ERROR_INPUT, "%zu bytes at 0x%08x do not fit external memory", size,
                       address);
    if (size == 0)
        return TW_OK;
    tw_address_range wanted = granules(address, size), joined = wanted;
    if (size >= LARGE_PAGE_BYTES)
        tw_prefer_large_pages(sim->external + address, size);
    int first = range_after(sim, wanted.start - 1), end = first;
    uint32_t fresh = wanted.start;
    for (; end < sim->mapped_count && sim->mapped[end].start <= wanted.end; end++) {
        tw_address_range old = sim->mapped[end];
        if (sim->options.random_init && old.start > fresh)
            tw_fill_noise(sim, sim->external + fresh, old.start - fresh);
        fresh = old.end;
        joined.start = old.start < joined.start ? old.start : joined.start;
        joined.end = old.end > joined.end ? old.end : joined.end;
    }
    if (sim->options.random_init && wanted.end > fresh)
        tw_fill_noise(sim, sim->external + fresh, wanted.end - fresh);
    return splice_ranges(sim, first, end, &joined, 1) ? TW_OK : tw_out_of_memory(err);
}

void tw_sim_unmap(tw_sim *sim, uint32_t address, size_t size)
{
    if (size == 0 || address >= TW_EXT_END)
        return;
    tw_address_range gone =
        granules(address, size < TW_EXT_END - address ? size : TW_EXT_END - address);
    int first = range_after(sim, gone.start), end = first, kept_count = 0;
    while (end < sim->mapped_count && sim->mapped[end].start < gone.end)
        end++;
    if (first == end)
        return;
    tw_address_range kept[2];
    if (sim->mapped[first].start < gone.start)
        kept[kept_count++] = (tw_address_range){sim->mapped[first].start, gone.start};
    if (sim->mapped[end - 1].end > gone.end)
        kept[kept_count++] = (tw_address_range){gone.end, sim->mapped[end - 1].end};
    /* Should this fail, the range stays mapped, which only makes a stray access go unnoticed. */
    splice_ranges(sim, first, end, kept, kept_count);
    tw_zero(sim->external + gone.start, gone.end - gone.start);
}

bool tw_memory_holds(tw_core *core, tw_memory memory, int64_t start, int64_t end)
{
    const tw_sim *sim = core->sim;
    if (memory == TW_L2)
        return start >= TW_L2_BASE && end <= TW_L2_BASE + sim->hw.ocm_bytes;
    if (memory == TW_LRM)
        return start >= TW_LRM_BASE && end <= TW_LRM_BASE + (int64_t)sim->planes * sim->plane_bytes;
    if (memory == TW_HALO)
        return start >= TW_HALO_BASE &&
               end <= TW_HALO_BASE + (int64_t)sim->planes * sim->halo_plane_bytes;
    if (start < core->mapped.start || start >= core->mapped.end) {
        int index = range_after(sim, start);
        if (index == sim->mapped_count)
            return false;
        core->mapped = sim->mapped[index];
    }
    return start >= core->mapped.start && end <= core->mapped.end;
}

uint32_t tw_resolve_halo(const tw_sim *sim, uint32_t address)
{
    uint32_t offset = address - TW_HALO_BASE, cell = offset % sim->halo_plane_bytes / 4;
    uint32_t y = cell / sim->halo_side - TW_HALO_RING, x = cell % sim->halo_side - TW_HALO_RING;
    if (y >= sim->side || x >= sim->side)
        return address;
    return TW_LRM_BASE + offset / sim->halo_plane_bytes * sim->plane_bytes +
           4 * (y * sim->side + x) + offset % 4;
}

static tw_word *mirror_of(const tw_core *core, uint32_t plane)
{
    return (tw_word *)(core->halo + (size_t)plane * core->sim->halo_plane_bytes) +
           TW_HALO_RING * (core->sim->halo_side + 1);
}

tw_word *tw_mirror_plane(tw_core *core, uint32_t plane)
{
    const tw_sim *sim = core->sim;
    sim->host->copy_rows(mirror_of(core, plane), 4 * sim->halo_side,
                         tw_lrm_at(core, plane * sim->plane_bytes), 4 * sim->side, 4 * sim->side,
                         sim->side);
    return mirror_of(core, plane);
}

void tw_adopt_mirror(tw_core *core, uint32_t plane)
{
    const tw_sim *sim = core->sim;
    uint32_t offset = plane * sim->plane_bytes;
    sim->host->copy_rows(tw_lrm_at(core, offset), 4 * sim->side, mirror_of(core, plane),
                         4 * sim->halo_side, 4 * sim->side, sim->side);
    tw_forget_tables(core, TW_LRM_BASE + offset, TW_LRM_BASE + offset);
}

noreturn void tw_bad_address(tw_core *core, tw_memory memory, int64_t address, uint64_t bytes,
                             bool is_write)
{
    static const char *const reasons[] = {
        "is not in mapped external memory", "is outside L2", "is outside LRM",
        "is in the halo, where only DMA goes, and only within the border"};
    core->fault_site = (tw_sim_fault){.address = (uint32_t)address, .has_address = true};
    tw_core_fault(core, "bad address: a %s of %" PRIu64 " byte%s at 0x%08x %s",
                  is_write ? "write" : "read", bytes, bytes == 1 ? "" : "s", (uint32_t)address,
                  reasons[memory]);
}

void tw_trace(tw_core *core, uint32_t address, uint32_t bytes, bool is_write, bool is_transfer)
{
    const tw_sim *sim = core->sim;
    tw_sim_access access = {
        core->id,   sim->clock.now + core->lead_cycles, core->pc, address, bytes, is_write,
        is_transfer};
    sim->options.on_access(sim->options.context, &access);
}

void tw_watch(tw_core *core, uint32_t address, uint32_t bytes, bool is_write)
{
    if (core->races)
        tw_races_check_access(core, address, bytes, is_write);
    if (core->fence.is_up && is_write)
        tw_check_fence(core, (tw_address_range){address, address + bytes});
    if (core->sim->options.on_access)
        tw_trace(core, address, bytes, is_write, false);
}

static void copy(tw_core *core, tw_memory memory, uint32_t address, uint8_t *data, size_t size,
                 bool is_write)
{
    uint32_t plane_bytes = core->sim->plane_bytes;
    if (memory == TW_LRM && is_write && size > 0)
        tw_forget_tables(core, address, address + size - 1);
    while (size > 0) {
        size_t piece = memory == TW_LRM ? plane_bytes - (address & (plane_bytes - 1)) : size;
        piece = piece < size ? piece : size;
        uint8_t *host = tw_host_address(core, memory, address);
        uint8_t *to = is_write ? host : data, *from = is_write ? data : host;
        if (piece == 4) /* the usual size, which needs no call */
            memcpy(to, from, 4);
        else
            memcpy(to, from, piece);
        address += piece;
        data += piece;
        size -= piece;
    }
}

tw_memory tw_access(tw_core *core, uint32_t address, void *data, uint32_t bytes, bool is_write)
{
    tw_memory memory = tw_memory_near(address);
    if (memory == TW_HALO || !tw_memory_holds(core, memory, address, (int64_t)address + bytes))
        tw_bad_address(core, memory, address, bytes, is_write);
    if (core->is_watched)
        tw_watch(core, address, bytes, is_write);
    if (memory == TW_LRM)
        core->tally.events[is_write ? TW_EVENT_LRM_WRITE_BYTE : TW_EVENT_LRM_READ_BYTE] += bytes;
    copy(core, memory, address, data, bytes, is_write);
    return memory;
}

tw_status tw_sim_access_as(tw_sim *sim, int core, uint32_t address, void *data, size_t size,
                           bool is_write, tw_error *err)
{
    tw_memory memory = tw_memory_near(address);
    if (size > 0 && (memory == TW_HALO || size > UINT32_MAX ||
                     !tw_memory_holds(&sim->cores[core], memory, address, address + (int64_t)size)))
        return tw_fail(err, TW_ERROR_INPUT, "the %zu bytes at 0x%08x are not all in device memory",
                       size, address);
    copy(&sim->cores[core], memory, address, data, size, is_write);
    return TW_OK;
}

uint8_t *tw_sim_external(tw_sim *sim, uint32_t address, uint32_t bytes)
{
    bool is_mapped = tw_memory_holds(sim->cores, TW_EXTERNAL, address, (int64_t)address + bytes);
    return is_mapped ? sim->external + address : NULL;
}

tw_status tw_sim_write(tw_sim *sim, uint32_t address, const void *data, size_t size, tw_error *err)
{
    return tw_sim_access_as(sim, 0, address, (void *)data, size, true, err);
}

tw_status tw_sim_read(tw_sim *sim, uint32_t address, void *data, size_t size, tw_error *err)
{
    return tw_sim_access_as(sim, 0, address, data, size, false, err);
}
