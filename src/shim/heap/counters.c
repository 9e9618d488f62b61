#include "shim/heap/counters.h"

#include "shim/base/lock.h"
#include "shim/base/ranges.h"
#include "shim/base/tuning.h"
#include "shim/heap/measured.h"
#include "shim/heap/sites.h"
#include "shim/loader/modules.h"
#include "shim/loader/rebind.h"

#include <string.h>

enum { NARROWEST_BIRTH_SHIFT = 20, SHORTEST_LIFETIME = 10000 };

struct record_totals counters_totals;
static uint64_t drops[3];
static uint32_t opened_site; /* the only one that a fork can leave half changed */

void counters_reset(void)
{
    counters_totals = (struct record_totals){.peak_epoch = 1, .birth_shift = NARROWEST_BIRTH_SHIFT};
    opened_site = 0;
    for (int i = 0; i < 3; i++)
        __atomic_store_n(&drops[i], 0, __ATOMIC_RELAXED);
}

void counters_set_interval(uint64_t interval)
{
    counters_totals.interval = interval;
    if (interval > counters_totals.max_interval)
        counters_totals.max_interval = interval;
}

static bool is_exact(const struct sample_weight *weight)
{
    return weight->objects == 1 && !weight->excess;
}

/* Both are unbiased estimates of what the sample adds to the variance: see
 * docs/internals/sampling.md. */
static unsigned __int128 bytes_variance(const struct sample_weight *weight)
{
    return (unsigned __int128)weight->bytes * weight->excess;
}

static uint64_t objects_variance(const struct sample_weight *weight)
{
    return (uint64_t)weight->objects * (weight->objects - 1);
}

/* A new peak costs nothing: a site saves its share only when it first changes afterwards. */
static INLINED struct record_site *open_site(uint32_t id)
{
    INVARIANT(lock_is_mine(&lock_tables) && id && id <= sites_count());
    opened_site = id;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    struct record_site *site = sites_edit(id);
    if (site->peak_epoch != counters_totals.peak_epoch) {
        site->peak_bytes = site->counts.live_bytes;
        site->peak_variance = site->live_bytes_variance;
        site->peak_epoch = counters_totals.peak_epoch;
    }
    if (site->birth_shift != counters_totals.birth_shift)
        record_fold_births(site, counters_totals.birth_shift);
    return site;
}

static void add(struct record_counts *counts, uint64_t objects, uint64_t bytes)
{
    counts->allocated_objects += objects;
    counts->allocated_bytes += bytes;
    counts->live_objects += objects;
    counts->live_bytes += bytes;
}

INLINED void counters_add(const struct sample *sample)
{
    struct record_totals *totals = &counters_totals;
    const struct sample_weight *weight = &sample->weight;
    while (sample->birth >> totals->birth_shift >= RECORD_BIRTH_BUCKETS)
        totals->birth_shift++;

    struct record_site *site = open_site(sample->site);
    uint64_t size = weight->bytes - weight->excess;
    if (size < site->smallest || !site->counts.allocated_objects)
        site->smallest = size;
    if (size > site->largest)
        site->largest = size;
    add(&site->counts, weight->objects, weight->bytes);
    site->births[sample->birth >> totals->birth_shift] += weight->bytes;
    if (!is_exact(weight)) {
        site->allocated_bytes_variance += bytes_variance(weight);
        site->live_bytes_variance += bytes_variance(weight);
        site->allocated_objects_variance += objects_variance(weight);
        site->live_objects_variance += objects_variance(weight);
    }

    if (site->kind == RECORD_ASIDE)
        return;
    if (measured_open)
        measured_add(sample);
    add(&totals->counts, weight->objects, weight->bytes);
    totals->samples++;
    totals->shortened_samples += site->cut == RECORD_CUT_TABLE;
    if (totals->counts.live_bytes > totals->peak_bytes) {
        totals->peak_bytes = totals->counts.live_bytes;
        totals->peak_time = sample->birth;
        totals->peak_epoch++;
    }
}

static unsigned lifetime_bucket(uint64_t birth, uint64_t now)
{
    uint64_t age = now > birth ? now - birth : 0;
    unsigned bucket = 0;
#pragma GCC unroll 8
    for (uint64_t limit = SHORTEST_LIFETIME; bucket < RECORD_LIFETIME_BUCKETS - 1; limit *= 10) {
        if (age < limit)
            break;
        bucket++;
    }
    return bucket;
}

static INLINED struct record_site *take_off(uint32_t id, uint64_t objects, uint64_t bytes,
                                            uint64_t birth, uint64_t now)
{
    struct record_site *site = open_site(id);
    INVARIANT(site->counts.live_objects >= objects && site->counts.live_bytes >= bytes);
    site->counts.live_objects -= objects;
    site->counts.live_bytes -= bytes;
    site->births[birth >> site->birth_shift] -= bytes;
    site->lifetimes[lifetime_bucket(birth, now)] += objects;
    if (site->kind != RECORD_ASIDE) {
        counters_totals.counts.live_objects -= objects;
        counters_totals.counts.live_bytes -= bytes;
    }
    return site;
}

INLINED void counters_remove(const struct sample *sample, uint64_t now)
{
    const struct sample_weight *weight = &sample->weight;
    struct record_site *site =
        take_off(sample->site, weight->objects, weight->bytes, sample->birth, now);
    if (measured_open)
        measured_remove(sample->site, weight, sample->birth);
    if (is_exact(weight))
        return;
    site->live_bytes_variance -= bytes_variance(weight);
    site->live_objects_variance -= objects_variance(weight);
}

void counters_remove_region(const struct region *region, uint64_t bytes, int pieces_left,
                            uint64_t now)
{
    struct record_site *site = take_off(region->site, pieces_left == 0, bytes, region->birth, now);
    if (measured_open)
        measured_remove(region->site, &(struct sample_weight){bytes, pieces_left == 0, 0},
                        region->birth);
    if (pieces_left == 2) {
        add(&site->counts, 1, 0);
        add(&counters_totals.counts, site->kind != RECORD_ASIDE, 0);
    }
}

void counters_count_drop(enum counters_drop what)
{
    __atomic_fetch_add(&drops[what], 1, __ATOMIC_RELAXED);
}

void counters_copy_totals(struct record_totals *out)
{
    *out = counters_totals;
    out->dropped_samples = __atomic_load_n(&drops[COUNTERS_DROPPED_SAMPLE], __ATOMIC_RELAXED);
    out->dropped_frees = __atomic_load_n(&drops[COUNTERS_DROPPED_FREE], __ATOMIC_RELAXED);
    out->failed_snapshots = __atomic_load_n(&drops[COUNTERS_FAILED_SNAPSHOT], __ATOMIC_RELAXED);
    out->dropped_modules = modules_failures();
    out->dropped_hooks = rebind_failures;
}

static void count_live(struct record_site *site, const struct sample_weight *weight, uint64_t birth)
{
    site->counts.live_objects += weight->objects;
    site->counts.live_bytes += weight->bytes;
    site->live_objects_variance += objects_variance(weight);
    site->live_bytes_variance += bytes_variance(weight);
    site->births[birth >> site->birth_shift] += weight->bytes;
}

/* Later frees are taken off these figures, so they must be those of the tables exactly. */
static void recount_live(uint32_t id)
{
    struct record_site *site = sites_edit(id);
    site->counts.live_objects = site->counts.live_bytes = site->live_objects_variance = 0;
    site->live_bytes_variance = 0;
    site->birth_shift = counters_totals.birth_shift;
    memset(site->births, 0, sizeof site->births);
    for (uint32_t i = 1; i <= blocks_last_id(); i++) {
        const struct sample *sample = blocks_sample_at(i);
        if (sample->address && sample->kind != BLOCKS_WATCH && sample->site == id)
            count_live(site, &sample->weight, sample->birth);
    }
    for (uint32_t i = 1; i <= pool_count(regions_pool()); i++) {
        const struct range *range = pool_at(regions_pool(), i);
        if (range->end && range->tag == id)
            count_live(site, &(struct sample_weight){range->end - range->start, 1, 0},
                       range->value);
    }
}

void counters_repair(void)
{
    if (opened_site)
        recount_live(opened_site);
    struct record_counts sums = {0};
    for (uint32_t id = 1; id <= sites_count(); id++) {
        const struct record_counts *counts = &sites_at(id)->counts;
        if (sites_at(id)->kind == RECORD_ASIDE)
            continue;
        sums.live_objects += counts->live_objects;
        sums.live_bytes += counts->live_bytes;
        sums.allocated_objects += counts->allocated_objects;
        sums.allocated_bytes += counts->allocated_bytes;
    }
    counters_totals.counts = sums;
}
