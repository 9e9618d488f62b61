#include "shim/heap/measured.h"

#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/heap/sample_interval.h"

#include <string.h>

enum { LEAST_CAPACITY = 4096 };

struct measured *measured_open;

static void limit_interval(void)
{
    uint64_t ceiling = UINT64_MAX;
    for (const struct measured *region = measured_open; region; region = region->next)
        ceiling = region->interval < ceiling ? region->interval : ceiling;
    sample_interval_set_ceiling(ceiling);
}

void measured_begin(struct measured *region)
{
    run.is_searching = true;
    region->generation = run.generation;
    region->total.peak_epoch = 1;
    region->next = measured_open;
    measured_open = region;
    limit_interval();
}

void measured_end(struct measured *region, uint64_t now)
{
    struct measured **link = &measured_open;
    while (*link && *link != region)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = region->next;
    region->end = now > region->start ? now : region->start + 1;
    limit_interval();
}

void measured_release(struct measured *region)
{
    os_unmap(region->sites, region->capacity * sizeof *region->sites);
}

static bool make_room(struct measured *region, uint32_t id)
{
    uint32_t capacity = 2 * id + LEAST_CAPACITY;
    struct measured_tally *larger = os_map(capacity * sizeof *larger), *old = region->sites;
    if (!larger)
        return false;
    /* Most sites have no part in a region, and their pages stay untouched. */
    for (uint32_t i = 0; i < region->capacity; i++)
        if (old[i].peak_epoch)
            larger[i] = old[i];
    uint32_t old_capacity = region->capacity;
    region->sites = larger;
    region->capacity = capacity;
    os_unmap(old, old_capacity * sizeof *old);
    return true;
}

/* As in counters.c, a site saves its share of a peak when it first changes afterwards. */
static struct measured_tally *open_site(struct measured *region, uint32_t id)
{
    struct measured_tally *site = &region->sites[id];
    if (site->peak_epoch != region->total.peak_epoch) {
        site->peak_epoch = region->total.peak_epoch;
        site->peak_bytes = site->counts.live_bytes;
        site->peak_variance = site->live_variance;
    }
    return site;
}

static bool covers(const struct measured *region, uint64_t birth)
{
    return birth >= region->start && region->generation == run.generation;
}

static void add(struct measured_tally *tally, const struct sample_weight *weight)
{
    tally->counts.allocated_objects += weight->objects;
    tally->counts.allocated_bytes += weight->bytes;
    tally->counts.live_objects += weight->objects;
    tally->counts.live_bytes += weight->bytes;
    tally->allocated_variance += (unsigned __int128)weight->bytes * weight->excess;
    tally->live_variance += (unsigned __int128)weight->bytes * weight->excess;
}

void measured_add(const struct sample *sample)
{
    for (struct measured *region = measured_open; region; region = region->next) {
        if (!covers(region, sample->birth))
            continue;
        if (sample->site >= region->capacity && !make_room(region, sample->site)) {
            region->dropped_samples++;
            continue;
        }
        struct measured_tally *total = &region->total;
        add(open_site(region, sample->site), &sample->weight);
        add(total, &sample->weight);
        if (total->counts.live_bytes > total->peak_bytes) {
            total->peak_bytes = total->counts.live_bytes;
            total->peak_variance = total->live_variance;
            total->peak_epoch++;
            region->peak_time = sample->birth;
        }
    }
}

/* A mapping that was split counts as one object here, and as several outside. */
static void take_off(struct measured_tally *tally, uint64_t objects,
                     const struct sample_weight *weight)
{
    tally->counts.live_objects -= objects;
    tally->counts.live_bytes -= weight->bytes;
    tally->live_variance -= (unsigned __int128)weight->bytes * weight->excess;
}

void measured_remove(uint32_t id, const struct sample_weight *weight, uint64_t birth)
{
    for (struct measured *region = measured_open; region; region = region->next) {
        if (!covers(region, birth) || id >= region->capacity ||
            region->sites[id].counts.live_bytes < weight->bytes)
            continue;
        struct measured_tally *site = open_site(region, id);
        uint64_t objects = site->counts.live_objects;
        objects = weight->objects < objects ? weight->objects : objects;
        take_off(site, objects, weight);
        take_off(&region->total, objects, weight);
    }
}

void measured_fill_totals(const struct measured *region, struct record_totals *totals)
{
    uint64_t interval =
        region->total.allocated_variance || totals->max_interval > 1 ? region->interval : 1;
    *totals = (struct record_totals){
        .counts = region->total.counts,
        .peak_bytes = region->total.peak_bytes,
        .peak_time = region->peak_time > region->start ? region->peak_time - region->start : 0,
        .peak_epoch = region->total.peak_epoch,
        .birth_shift = totals->birth_shift,
        .interval = interval,
        /* Another thread may have drawn a longer gap before the region began. */
        .max_interval = interval == 1 && region->total.allocated_variance ? 2 : interval,
        .dropped_samples = totals->dropped_samples + region->dropped_samples,
        .dropped_frees = totals->dropped_frees,
        .dropped_hooks = totals->dropped_hooks,
    };
}

void measured_fill_site(const struct measured *region, uint32_t id, struct record_site *site)
{
    static const struct measured_tally NONE;
    const struct measured_tally *tally = id < region->capacity ? &region->sites[id] : &NONE;
    site->counts = tally->counts;
    site->peak_epoch = tally->peak_epoch;
    site->peak_bytes = tally->peak_bytes;
    site->peak_variance = tally->peak_variance;
    site->live_bytes_variance = tally->live_variance;
    site->allocated_bytes_variance = tally->allocated_variance;
    /* As if the blocks were of one size. */
    uint64_t size = tally->counts.allocated_bytes / (tally->counts.allocated_objects ?: 1) ?: 1;
    site->live_objects_variance = (uint64_t)(tally->live_variance / size / size);
    site->allocated_objects_variance = (uint64_t)(tally->allocated_variance / size / size);
    memset(site->lifetimes, 0, sizeof site->lifetimes);
    memset(site->births, 0, sizeof site->births);
    site->births[0] = tally->counts.live_bytes;
}
