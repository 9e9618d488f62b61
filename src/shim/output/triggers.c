#include "shim/output/triggers.h"

#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/tuning.h"

/* The totals at which each byte trigger fires. */
static uint64_t allocated_mark, freed_mark, inuse_mark;
static uint64_t high_water;
static uint64_t timer_due = UINT64_MAX, timer_began, timer_gap;
static uint64_t requests; /* a pid in the high half, and its count of requests in the low */

static uint64_t mark_after(uint64_t total, enum option_id interval)
{
    return run.options[interval] ? total + (uint64_t)run.options[interval] : UINT64_MAX;
}

void triggers_reset_marks(const struct record_counts *counts)
{
    if (counts->live_bytes > high_water)
        high_water = counts->live_bytes;
    allocated_mark = mark_after(counts->allocated_bytes, OPTION_ALLOCATION_INTERVAL);
    freed_mark =
        mark_after(counts->allocated_bytes - counts->live_bytes, OPTION_DEALLOCATION_INTERVAL);
    inuse_mark = mark_after(high_water, OPTION_INUSE_INTERVAL);
}

/* A series that gets thinned may as well begin densely. Otherwise a process that lives for less
 * than the interval leaves only what its teardown has spared. */
static void choose_gap(uint64_t now)
{
    enum { PARTS_OF_AGE = 8 };
    const uint64_t interval = (uint64_t)run.options[OPTION_TIME_INTERVAL],
                   part = (now - timer_began) / PARTS_OF_AGE,
                   early = part > NANOSECONDS_PER_SECOND ? part : NANOSECONDS_PER_SECOND;
    timer_gap = run.options[OPTION_KEEP] && early < interval ? early : interval;
}

uint64_t triggers_timer_gap(void)
{
    return timer_gap;
}

void triggers_start(const struct record_counts *counts, uint64_t now)
{
    high_water = 0;
    triggers_reset_marks(counts);
    choose_gap(timer_began = now);
    __atomic_store_n(&timer_due, timer_gap ? now + timer_gap : UINT64_MAX, __ATOMIC_RELAXED);
}

INLINED enum record_trigger triggers_check(const struct record_counts *counts)
{
    enum record_trigger trigger;
    if (counts->allocated_bytes >= allocated_mark)
        trigger = RECORD_BY_ALLOCATION;
    else if (counts->allocated_bytes - counts->live_bytes >= freed_mark)
        trigger = RECORD_BY_DEALLOCATION;
    else if (counts->live_bytes > inuse_mark)
        trigger = RECORD_BY_INUSE;
    else
        return RECORD_NO_TRIGGER;
    triggers_reset_marks(counts);
    return trigger;
}

static uint32_t count_for(uint64_t word, int pid)
{
    return word >> 32 == (uint64_t)pid ? (uint32_t)word : 0;
}

void triggers_request(void)
{
    int pid = os_pid();
    uint64_t seen = __atomic_load_n(&requests, __ATOMIC_SEQ_CST);
    while (count_for(seen, pid) < TRIGGERS_MOST_REQUESTS &&
           !__atomic_compare_exchange_n(&requests, &seen,
                                        (uint64_t)pid << 32 | (count_for(seen, pid) + 1), false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        continue;
}

static bool has_request(void)
{
    return count_for(__atomic_load_n(&requests, __ATOMIC_SEQ_CST), run.record.pid);
}

uint64_t triggers_next_due(void)
{
    return has_request() ? 0 : __atomic_load_n(&timer_due, __ATOMIC_RELAXED);
}

bool triggers_take_request(void)
{
    if (!has_request())
        return false;
    __atomic_fetch_sub(&requests, 1, __ATOMIC_SEQ_CST);
    return true;
}

enum record_trigger triggers_take_due(uint64_t now)
{
    if (triggers_take_request())
        return RECORD_BY_SIGNAL;
    return now >= timer_due ? RECORD_BY_TIMER : RECORD_NO_TRIGGER;
}

void triggers_advance_timer(uint64_t now)
{
    if (now < timer_due)
        return;
    choose_gap(now);
    if (timer_gap)
        __atomic_store_n(&timer_due, now + timer_gap - (now - timer_due) % timer_gap,
                         __ATOMIC_RELAXED);
}
