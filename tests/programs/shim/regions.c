/* Measures two nested regions, and prints each one's peak, left and allocated bytes. */
#include "scenario.h"

#include <errno.h>
#include <heapsamp.h>

static void report(struct heapsamp_region *region)
{
    struct heapsamp_usage usage;
    CHECK(heapsamp_region_end(region, &usage) == 0);
    CHECK(usage.peak_error + usage.left_error + usage.allocated_error == 0);
    dprintf(1, "%zu %zu %zu\n", usage.peak_bytes, usage.left_bytes, usage.allocated_bytes);
}

SITE(spike)
{
    free(keep(malloc(50000)));
}

SITE(drip)
{
    leak(3, 100);
}

static void nested(void)
{
    void *older = keep(malloc(1 << 20));
    struct heapsamp_region *outer = heapsamp_region_begin(1);
    CHECK(outer && heapsamp_region_save(outer, "open.heap") == -1 && errno == EINVAL);
    free(older);
    void *early = keep(malloc(1000));
    spike();
    struct heapsamp_region *inner = heapsamp_region_begin(1);
    free(early);
    drip();
    CHECK(heapsamp_region_end(outer, NULL) == 0);
    drip();
    report(inner);
    report(outer);
    CHECK(heapsamp_region_save(outer, "outer.heap") == 0);
    CHECK(heapsamp_region_save(outer, "missing/outer.heap") == -1 && errno == ENOENT);
    heapsamp_region_free(inner);
    heapsamp_region_free(outer);
}

static void stopped(void)
{
    struct heapsamp_region *region = heapsamp_region_begin(0);
    HeapProfilerStop();
    CHECK(heapsamp_region_end(region, NULL) == -1 && errno == ENODATA);
    heapsamp_region_free(region);
}

SCENARIOS(SCENARIO(nested), SCENARIO(stopped))
