#include "shim/output/scan_budget.h"

#include "common/proc_text.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/seccomp.h"
#include "shim/base/thread.h"
#include "shim/heap/counters.h"
#include "shim/reach/headroom.h"
#include "shim/reach/starts.h"

#define MILLISECOND 1000000UL
#define SHORTEST_GAP (250 * MILLISECOND)
#define MINUTE (60000 * MILLISECOND)
#define BRIEF_SCAN (100 * MILLISECOND)

enum {
    TIME_SHARE = 50,      /* scans take one part in this many of a processor */
    AGE_SHARE = 4,        /* and come more seldom as the process ages, up to a minute apart */
    BYTES_PER_BLOCK = 40, /* of the copy's tables */
    COST_PER_BLOCK = 100, /* nanoseconds */
};

static bool is_child;
static uint64_t born_at, inherited_bytes;

void scan_budget_reset(bool is_forked, uint64_t forked_at)
{
    is_child = is_forked;
    born_at = forked_at;
    inherited_bytes = counters_totals.counts.live_bytes;
}

static uint64_t longer(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

uint64_t scan_budget_next_due(uint64_t cost, bool has_restarted_timeout)
{
    int64_t setting = run.options[OPTION_SCAN_INTERVAL];
    uint64_t age = run_elapsed(os_now()) - born_at,
             gap = age / AGE_SHARE < MINUTE ? age / AGE_SHARE : MINUTE;
    gap = setting > 0 ? (uint64_t)setting : longer(longer(gap, SHORTEST_GAP), cost * TIME_SHARE);
    /* A wait that every scan began anew would never end. */
    if (has_restarted_timeout)
        gap = longer(gap, longer(MINUTE, age));
#ifndef __x86_64__
    /* A stop can make a call fail there, so threads are stopped only on request. */
    if (!thread_is_programs_only())
        return UINT64_MAX;
#endif
    return setting ? run_elapsed(os_now()) + gap : UINT64_MAX;
}

/* A server may fork a child for each request. One that holds no more than it inherited has most
 * likely lost nothing of its own. */
static bool is_worth_scanning(uint64_t cost)
{
    uint64_t age = run_elapsed(os_now()) - born_at;
    bool has_grown = counters_totals.counts.live_bytes > inherited_bytes;
    return has_grown ? cost <= longer(BRIEF_SCAN, age) : age > longer(BRIEF_SCAN, cost);
}

/* While the program runs on, every page that it writes is copied. */
enum scan_obstacle scan_budget_check(enum scan_cause cause)
{
    if (seccomp_has_own_filter())
        return SCAN_SECCOMP;
    if (!starts_is_complete())
        return SCAN_UNKNOWN_BLOCKS;
    char statm[96];
    uint64_t rss, anonymous, blocks = counters_totals.counts.live_objects;
    os_read_file("/proc/thread-self/statm", statm, sizeof statm);
    proc_text_memory(statm, os_page_size(), &rss, &anonymous);
    if (cause == SCAN_AT_EXIT && is_child &&
        !is_worth_scanning(blocks * COST_PER_BLOCK + anonymous))
        return SCAN_BRIEF_CHILD;
    uint64_t needed =
        blocks * BYTES_PER_BLOCK + (cause == SCAN_AT_EXIT ? anonymous / 32 : anonymous);
    return needed > headroom_bytes() ? SCAN_SHORT_OF_MEMORY : SCAN_NO_OBSTACLE;
}
