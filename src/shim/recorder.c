#include "shim/recorder.h"

#include "shim/allocator_stats.h"
#include "shim/clock.h"
#include "shim/dump.h"
#include "shim/ledger.h"
#include "shim/lock.h"
#include "shim/mirror.h"
#include "shim/pace.h"
#include "shim/run.h"
#include "shim/sites.h"
#include "shim/triggers.h"

/* One visit to the tables. */
struct visit {
    uint64_t now;
    bool was_busy;
};

static struct visit begin_visit(void)
{
    bool was_busy = thread_enter();
    return (struct visit){clock_now(), was_busy};
}

static bool lock_or_drop(const struct visit *visit, enum ledger_drop what)
{
    if (lock_acquire(&lock_tables))
        return true;
    ledger_count_drop(what);
    thread_leave(visit->was_busy);
    return false;
}

/* Releases the lock, and then does whatever has fallen due. */
static void end_visit(const struct visit *visit)
{
    bool may_dump = run.is_active && !visit->was_busy;
    enum record_trigger trigger =
        may_dump ? triggers_check(&ledger_totals.counts) : RECORD_NO_TRIGGER;
    bool wants_figures = may_dump && mirror_is_on && allocator_stats_take_turn(visit->now);
    lock_release(&lock_tables);

    if (trigger)
        dump_snapshot(trigger, NULL);
    if (may_dump && dump_is_unattended() && visit->now >= triggers_next_due())
        dump_due(false);
    if (wants_figures)
        allocator_stats_refresh(false);
    thread_leave(visit->was_busy);
}

static void credit(const struct live_sample *sample, uint64_t now)
{
    ledger_credit(sample, run_elapsed(now));
    if (mirror_is_on)
        mirror_update_site(sample->site, run_elapsed(now));
}

static void charge(const struct live_sample *sample)
{
    ledger_charge(sample);
    if (mirror_is_on)
        mirror_add_sample(sample);
}

static uint32_t find_site(const struct unwind_stack *stack, enum record_kind kind)
{
    static const struct unwind_stack NO_STACK = {NULL, 0, RECORD_CUT_UNWIND};
    return sites_find(stack ? stack : &NO_STACK, kind, thread_name_id(),
                      pace_site_budget(ledger_totals.counts.live_bytes));
}

static void review_pace(uint64_t now)
{
    pace_review(now, ledger_totals.counts.live_bytes, live_bytes_used());
    ledger_set_interval(pace_interval());
}

static void add_sample(struct live_sample *sample, const struct unwind_stack *stack, uint64_t now)
{
    /* An address that comes back was freed behind our back, as by a library bound to libc. */
    const void *block = (const void *)sample->address;
    struct live_sample stale;
    if (live_may_be_sampled(block) && live_take(block, sample->kind, &stale))
        credit(&stale, now);

    sample->birth = run_elapsed(now);
    sample->site = find_site(stack, sample->kind);
    /* Counted before it can be found: a fork in between must not let a free make counts negative.
     */
    if (sample->site && live_reserve()) {
        charge(sample);
        live_put(sample);
    } else {
        ledger_count_drop(LEDGER_DROPPED_SAMPLE);
    }
}

void recorder_add(const void *block, enum record_kind kind, struct live_weight weight,
                  const void *origin)
{
    struct visit visit = begin_visit();
    /* Likely a cache miss, which the walk hides. */
    __builtin_prefetch(live_filter_byte(block), 1);
    const struct unwind_stack *stack = unwind_begin(origin);
    bool is_locked = lock_or_drop(&visit, LEDGER_DROPPED_SAMPLE);
    if (is_locked && run.is_active) {
        struct live_sample sample = {.address = (uintptr_t)block, .weight = weight, .kind = kind};
        add_sample(&sample, stack, visit.now);
        if (pace_is_automatic()) {
            uint64_t done = clock_now();
            if (pace_note_sample(&weight, done > visit.now ? done - visit.now : 0, done))
                review_pace(done);
        }
    }
    if (stack)
        unwind_end(stack);
    if (is_locked)
        end_visit(&visit);
}

void recorder_remove(const void *block, enum record_kind kind)
{
    struct visit visit = begin_visit();
    if (!lock_or_drop(&visit, LEDGER_DROPPED_FREE))
        return;
    struct live_sample sample;
    if (live_take(block, kind, &sample))
        credit(&sample, visit.now);
    if (kind == RECORD_MALLOC && live_may_be_sampled(block) &&
        live_take(block, LIVE_WATCH, &sample)) {
        modules_unloaded(sample.site);
        if (mirror_is_on)
            mirror_update_modules();
    }
    end_visit(&visit);
}

bool recorder_detach(const void *block, struct recorder_detached *out)
{
    struct visit visit = {.was_busy = thread_enter()};
    if (!lock_or_drop(&visit, LEDGER_DROPPED_FREE))
        return false;
    bool found = live_take(block, RECORD_MALLOC, &out->sample);
    out->generation = run.generation;
    lock_release(&lock_tables);
    thread_leave(visit.was_busy);
    return found;
}

void recorder_settle(const struct recorder_detached *detached, bool was_freed)
{
    struct visit visit = begin_visit();
    if (!lock_or_drop(&visit, LEDGER_DROPPED_FREE))
        return;
    if (detached->generation == run.generation) {
        if (!was_freed && live_reserve())
            live_put(&detached->sample);
        else
            credit(&detached->sample, visit.now);
    }
    end_visit(&visit);
}

static void credit_region(const struct region *region, uint64_t bytes, int pieces_left)
{
    uint64_t now = run_elapsed(os_now());
    ledger_credit_region(region, bytes, pieces_left, now);
    if (mirror_is_on)
        mirror_update_site(region->site, now);
}

void recorder_map(uintptr_t start, uintptr_t end, const void *origin)
{
    struct visit visit = begin_visit();
    const struct unwind_stack *stack = unwind_begin(origin);
    bool is_locked = lock_or_drop(&visit, LEDGER_DROPPED_SAMPLE);
    if (is_locked && run.is_active) {
        regions_remove(start, end, UINT64_MAX, credit_region);
        /* The exact clock, because births are compared between threads. */
        struct region region = {start, end, run_elapsed(os_now()), find_site(stack, RECORD_MMAP)};
        struct live_sample sample = {
            .weight = {end - start, 1, 0}, .birth = region.birth, .site = region.site};
        if (region.site && regions_reserve()) {
            charge(&sample);
            regions_add(&region);
        } else {
            ledger_count_drop(LEDGER_DROPPED_SAMPLE);
        }
    }
    if (stack)
        unwind_end(stack);
    if (is_locked)
        end_visit(&visit);
}

void recorder_unmap(uintptr_t start, uintptr_t end, uint64_t began)
{
    struct visit visit = begin_visit();
    if (!lock_or_drop(&visit, LEDGER_DROPPED_FREE))
        return;
    regions_remove(start, end, run_elapsed(began), credit_region);
    end_visit(&visit);
}

void recorder_review_pace(void)
{
    struct visit visit = begin_visit();
    if (!lock_acquire(&lock_tables)) {
        thread_leave(visit.was_busy);
        return;
    }
    if (pace_is_automatic() && pace_is_review_due(visit.now))
        review_pace(visit.now);
    end_visit(&visit);
}

void recorder_reset(void)
{
    run.generation++;
    live_clear();
    regions_clear();
    sites_clear();
    ledger_reset();
}

void recorder_reset_after_fork(void)
{
    unwind_reset_after_fork();
    if (!lock_reset_after_fork(&lock_tables))
        return;
    live_repair();
    regions_repair();
    sites_repair();
    ledger_repair();
}
