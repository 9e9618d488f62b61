/* The functions of include/heapsamp.h that measure a region of code. */
#define HEAPSAMP_BUILDING_LIBRARY
#pragma GCC visibility push(default)
#include "heapsamp.h"
#pragma GCC visibility pop

#include "shim/base/lock.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/heap/counters.h"
#include "shim/heap/measured.h"
#include "shim/heap/sample_interval.h"
#include "shim/hooks/startup.h"
#include "shim/recording/region_file.h"

#include <errno.h>

enum {
    USUAL_INTERVAL = 4096,
    CLOCK_ERROR = 5000, /* more than that of a sample's birth, in nanoseconds */
    DEVIATIONS = 3,
};

struct heapsamp_region {
    struct measured measured;
    uint64_t drops_before;
};

static int fail(int error)
{
    errno = error;
    return -1;
}

/* Runs `work` under the table lock. Returns 0 or an errno value, as does that. */
static int with_tables(int (*work)(struct heapsamp_region *, void *),
                       struct heapsamp_region *region, void *context)
{
    bool was_busy = thread_enter();
    int error = EBUSY;
    if (lock_acquire(&lock_tables)) {
        error = work(region, context);
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
    return error;
}

static uint64_t count_drops(void)
{
    struct record_totals totals;
    counters_copy_totals(&totals);
    return totals.dropped_samples + totals.dropped_frees;
}

static int open_region(struct heapsamp_region *region, void *unused)
{
    (void)unused;
    if (!run.is_active || run.record.unhooked[0])
        return ENOTSUP;
    region->measured.start = run_elapsed(os_now()) + CLOCK_ERROR;
    region->drops_before = count_drops();
    measured_begin(&region->measured);
    return 0;
}

struct heapsamp_region *heapsamp_region_begin(size_t interval)
{
    if (startup_mode() == LIFECYCLE_READY)
        lifecycle_start(NULL);
    struct heapsamp_region *region = os_map(sizeof *region);
    if (!region)
        return fail(ENOMEM), NULL;
    region->measured.interval = interval ?: USUAL_INTERVAL;
    int error = with_tables(open_region, region, NULL);
    if (error) {
        os_unmap(region, sizeof *region);
        return fail(error), NULL;
    }
    /* A sample's birth tells whether it is the region's, so none may fall near the start. */
    while (os_now() && run_elapsed(os_now()) < region->measured.start + CLOCK_ERROR)
        continue;
    sampler_arm(sample_interval_fine(), sample_interval_checkpoint());
    return region;
}

static size_t error_of(unsigned __int128 variance)
{
    uint64_t root = 0;
    for (uint64_t bit = 1UL << 60; bit; bit >>= 1)
        root |= (unsigned __int128)(root | bit) * (root | bit) <= variance ? bit : 0;
    return DEVIATIONS * root;
}

static int read_region(struct heapsamp_region *region, void *usage)
{
    struct measured *measured = &region->measured;
    const struct measured_tally *total = &measured->total;
    *(struct heapsamp_usage *)usage = (struct heapsamp_usage){
        .peak_bytes = total->peak_bytes,
        .peak_error = error_of(total->peak_variance),
        .left_bytes = total->counts.live_bytes,
        .left_error = error_of(total->live_variance),
        .allocated_bytes = total->counts.allocated_bytes,
        .allocated_error = error_of(total->allocated_variance),
    };
    if (!measured->end && (measured->generation != run.generation || !run.is_active ||
                           count_drops() != region->drops_before))
        measured->dropped_samples++;
    return measured->dropped_samples ? ENODATA : 0;
}

int heapsamp_region_usage(struct heapsamp_region *region, struct heapsamp_usage *usage)
{
    int error = region && usage ? with_tables(read_region, region, usage) : EINVAL;
    return error ? fail(error) : 0;
}

static int close_region(struct heapsamp_region *region, void *usage)
{
    int error = read_region(region, usage);
    measured_end(&region->measured, run_elapsed(os_now()));
    return error;
}

int heapsamp_region_end(struct heapsamp_region *region, struct heapsamp_usage *usage)
{
    struct heapsamp_usage unwanted;
    int error = region ? with_tables(close_region, region, usage ?: &unwanted) : EINVAL;
    return error ? fail(error) : 0;
}

int heapsamp_region_save(struct heapsamp_region *region, const char *path)
{
    int error = region && region->measured.end && path ? region_file_write(&region->measured, path)
                                                       : EINVAL;
    return error ? fail(error) : 0;
}

void heapsamp_region_free(struct heapsamp_region *region)
{
    struct heapsamp_usage unwanted;
    /* Without the lock it stays in the list of those that are open. */
    if (!region || with_tables(close_region, region, &unwanted) == EBUSY)
        return;
    measured_release(&region->measured);
    os_unmap(region, sizeof *region);
}
