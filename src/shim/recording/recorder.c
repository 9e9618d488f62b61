#include "shim/recording/recorder.h"

#include "shim/base/clock.h"
#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/base/tuning.h"
#include "shim/heap/allocator_stats.h"
#include "shim/heap/counters.h"
#include "shim/heap/measured.h"
#include "shim/heap/sample_interval.h"
#include "shim/heap/sites.h"
#include "shim/heap/working_share.h"
#include "shim/loader/next.h"
#include "shim/output/dump.h"
#include "shim/output/live_writer.h"
#include "shim/output/scan.h"
#include "shim/output/triggers.h"
#include "shim/python/mixed_stack.h"
#include "shim/python/python.h"
#include "shim/reach/allocator_memory.h"
#include "shim/reach/call_sites.h"
#include "shim/reach/leads.h"
#include "shim/reach/tracking.h"
#include "shim/stack/generated_code.h"
#include "shim/stack/stacks.h"

/* One change of the tables, during which the thread is busy. */
struct update {
    uint64_t now;
    bool was_busy;
};

static INLINED struct update begin_update(void)
{
    bool was_busy = thread_enter();
    return (struct update){clock_now(), was_busy};
}

static INLINED bool lock_or_drop(const struct update *update, enum counters_drop what)
{
    if (lock_acquire(&lock_tables))
        return true;
    counters_count_drop(what);
    thread_leave(update->was_busy);
    return false;
}

static inline bool has_readers(void)
{
    return live_writer_is_on || run.options[OPTION_TIME_INTERVAL] || run.options[OPTION_SIGNAL];
}

static __attribute__((noinline)) void unlock_and_do_what_is_due(enum record_trigger trigger,
                                                                uint64_t now)
{
    bool wants_figures = has_readers() && allocator_stats_take_turn(now);
    bool wants_scan = tracking_is_on && scan_take_turn(now);
    lock_release(&lock_tables);

    if (trigger)
        dump_snapshot(trigger, NULL);
    if (dump_is_unattended() && now >= triggers_next_due())
        dump_due(false);
    if (tracking_is_on)
        scan_if_python_ends();
    if (wants_scan)
        scan_serve();
    if (wants_figures)
        allocator_stats_refresh(false);
}

/* Releases the lock. */
static INLINED void end_update(const struct update *update)
{
    bool may_dump = run.is_active && !update->was_busy;
    enum record_trigger trigger =
        may_dump ? triggers_check(&counters_totals.counts) : RECORD_NO_TRIGGER;
    if (may_dump && (trigger || tracking_is_on || has_readers()))
        unlock_and_do_what_is_due(trigger, update->now);
    else
        lock_release(&lock_tables);
    thread_leave(update->was_busy);
}

static void count_free(const struct sample *sample, uint64_t now)
{
    counters_remove(sample, run_elapsed(now));
    if (live_writer_is_on)
        live_writer_update_site(sample->site, run_elapsed(now));
}

static INLINED void count_allocation(const struct sample *sample)
{
    counters_add(sample);
    if (live_writer_is_on)
        live_writer_add_sample(sample);
}

static INLINED const struct unwind_stack *walk(const void *origin)
{
    const struct unwind_stack *stack = unwind_begin(origin);
    if (stack && __atomic_load_n(&modules_have_python, __ATOMIC_RELAXED))
        python_notice(stack);
    return stack;
}

static __attribute__((noinline)) uint32_t find_python_site(const struct unwind_stack *native,
                                                           enum record_kind kind, uint16_t thread,
                                                           uint64_t budget)
{
    /* A region samples so finely that the interpreter's own frames would soon crowd the table. */
    const bool is_crowded = measured_open || sites_are_crowded(budget);
    const uint64_t key = key_mix(mixed_stack_key(native, run.record.depth),
                                 (uint64_t)thread << 16 | (uint64_t)kind << 8 | is_crowded);
    uint32_t id = sites_recall(key);
    if (!id) {
        id = sites_find(mixed_stack_of(native, run.record.depth, is_crowded), kind, thread, budget);
        sites_remember(key, id);
    }
    return id;
}

static INLINED uint32_t find_site(const struct unwind_stack *stack, enum record_kind kind)
{
    static const struct unwind_stack NO_STACK = {NULL, 0, RECORD_CUT_UNWIND};
    const uint64_t budget = sample_interval_site_budget(counters_totals.counts.live_bytes);
    const uint16_t thread = thread_name_id();
    sample_interval.has_python = python_has_frames();
    return stack && sample_interval.has_python
               ? find_python_site(stack, kind, thread, budget)
               : sites_find(stack ?: &NO_STACK, kind, thread, budget);
}

static RARE void review_interval(uint64_t now)
{
    sample_interval_review(now, working_share(now), counters_totals.counts.live_bytes,
                           blocks_bytes_used());
    counters_set_interval(sample_interval_current());
}

static RARE void forget_watch(const void *block)
{
    struct sample watch;
    if (blocks_may_be_sampled(block) && blocks_take(block, BLOCKS_WATCH, &watch) && watch.site) {
        modules_unloaded(watch.site);
        if (live_writer_is_on)
            live_writer_update_modules();
    }
}

/* tcmalloc's constructor keeps two blocks in its own memory, which is no root. */
static bool is_allocators_own(const struct unwind_stack *stack)
{
    if (!stack || !stack->count || !next_is_allocator_code(stack->frames[stack->count - 1].pc))
        return false;
    uint32_t outermost = stack->frames[0].rule.module;
    return outermost && modules_at(outermost)->is_loader;
}

/* An address that comes back was freed behind our back, as by a library bound to libc. */
static RARE void remove_stale_sample(const struct sample *sample, uint64_t now)
{
    struct sample stale;
    if (blocks_take((const void *)sample->address, sample->kind, &stale))
        count_free(&stale, now);
}

static void add_sample(struct sample *sample, const struct unwind_stack *stack, uint64_t now)
{
    if (blocks_may_be_sampled((const void *)sample->address))
        remove_stale_sample(sample, now);
    sample->birth = run_elapsed(now);
    sample->site = find_site(stack, sample->kind);
    /* Counted before it can be found: a fork in between must not let a free make counts negative.
     */
    if (sample->site && blocks_reserve(sample->address)) {
        count_allocation(sample);
        blocks_put(sample);
    } else {
        counters_count_drop(COUNTERS_DROPPED_SAMPLE);
    }
}

void recorder_add(const void *block, enum record_kind kind, struct sample_weight weight,
                  const void *origin)
{
    struct update update = begin_update();
    /* Likely a cache miss, which the walk hides. */
    __builtin_prefetch(blocks_filter_byte(block), 1);
    const struct unwind_stack *stack = walk(origin);
    struct sample sample = {(uintptr_t)block, weight, .kind = kind};
    bool is_locked = lock_or_drop(&update, COUNTERS_DROPPED_SAMPLE);
    if (is_locked && run.is_active) {
        const uint32_t known_frames = stacks_node_count();
        add_sample(&sample, stack, update.now);
        if (tracking_is_on && is_allocators_own(stack))
            recorder_watch_module(block, 0);
        if (sample_interval_is_automatic()) {
            uint64_t done = clock_now();
            if (sample_interval_note_sample(&weight, stacks_node_count() - known_frames,
                                            done > update.now ? done - update.now : 0, done))
                review_interval(done);
        }
    }
    if (stack)
        unwind_end(stack);
    if (is_locked)
        end_update(&update);
}

void recorder_remove(const void *block, enum record_kind kind)
{
    struct update update = begin_update();
    if (!lock_or_drop(&update, COUNTERS_DROPPED_FREE))
        return;
    struct sample sample;
    if (blocks_take(block, kind, &sample))
        count_free(&sample, update.now);
    if (kind == RECORD_MALLOC && blocks_may_be_sampled(block))
        forget_watch(block);
    end_update(&update);
}

bool recorder_detach(const void *block, struct detached_sample *out)
{
    struct update update = {.was_busy = thread_enter()};
    if (!lock_or_drop(&update, COUNTERS_DROPPED_FREE))
        return false;
    bool found = blocks_take(block, RECORD_MALLOC, &out->sample);
    out->generation = run.generation;
    lock_release(&lock_tables);
    thread_leave(update.was_busy);
    return found;
}

void recorder_settle(const struct detached_sample *detached, bool was_freed)
{
    struct update update = begin_update();
    if (!lock_or_drop(&update, COUNTERS_DROPPED_FREE))
        return;
    if (detached->generation == run.generation) {
        if (!was_freed && blocks_reserve(detached->sample.address))
            blocks_put(&detached->sample);
        else
            count_free(&detached->sample, update.now);
    }
    end_update(&update);
}

static void remove_region(const struct region *region, uint64_t bytes, int pieces_left)
{
    uint64_t now = run_elapsed(os_now());
    counters_remove_region(region, bytes, pieces_left, now);
    if (live_writer_is_on)
        live_writer_update_site(region->site, now);
}

void recorder_map(uintptr_t start, uintptr_t end, const void *origin)
{
    struct update update = begin_update();
    const struct unwind_stack *stack = walk(origin);
    bool is_locked = lock_or_drop(&update, COUNTERS_DROPPED_SAMPLE);
    if (is_locked && run.is_active) {
        regions_remove(start, end, UINT64_MAX, remove_region);
        /* The exact clock, because births are compared between threads. */
        struct region region = {
            start, end, run_elapsed(os_now()),
            find_site(stack, run.record.records_aside ? RECORD_ASIDE : RECORD_MMAP)};
        struct sample sample = {
            .weight = {end - start, 1, 0}, .birth = region.birth, .site = region.site};
        if (region.site && regions_reserve()) {
            counters_add(&sample);
            if (live_writer_is_on && run.record.records_aside)
                live_writer_update_site(sample.site, sample.birth);
            else if (live_writer_is_on)
                live_writer_add_sample(&sample);
            regions_add(&region);
        } else {
            counters_count_drop(COUNTERS_DROPPED_SAMPLE);
        }
    }
    if (stack)
        unwind_end(stack);
    if (is_locked)
        end_update(&update);
}

bool recorder_unmap(uintptr_t start, uintptr_t end, uint64_t began)
{
    struct update update = begin_update();
    if (!lock_or_drop(&update, COUNTERS_DROPPED_FREE))
        return false;
    bool was_recorded = regions_remove(start, end, run_elapsed(began), remove_region);
    end_update(&update);
    return was_recorded;
}

void recorder_review_interval(void)
{
    struct update update = begin_update();
    if (!lock_acquire(&lock_tables)) {
        thread_leave(update.was_busy);
        return;
    }
    if (sample_interval_is_automatic() && sample_interval_is_review_due(update.now))
        review_interval(update.now);
    live_writer_catch_up(run_elapsed(update.now));
    end_update(&update);
}

void recorder_publish_modules(void)
{
    const struct update update = begin_update();
    if (lock_acquire(&lock_tables)) {
        live_writer_catch_up(run_elapsed(update.now));
        lock_release(&lock_tables);
    }
    thread_leave(update.was_busy);
}

uint64_t recorder_live_bytes(void)
{
    struct update update = {.was_busy = thread_enter()};
    bool is_locked = lock_acquire(&lock_tables);
    uint64_t bytes = counters_totals.counts.live_bytes;
    if (is_locked)
        lock_release(&lock_tables);
    thread_leave(update.was_busy);
    return bytes;
}

void recorder_reset(void)
{
    run.generation++;
    blocks_clear();
    regions_clear();
    sites_clear();
    counters_reset();
}

static void repair_tables(void)
{
    blocks_repair();
    regions_repair();
    allocator_memory_forget();
    generated_code_repair();
    sites_repair();
    counters_repair();
    call_sites_repair();
    leads_repair();
}

void recorder_reset_after_fork(void)
{
    unwind_reset_after_fork();
    python_reset_after_fork();
    if (lock_reset_after_fork(&lock_tables))
        repair_tables();
}

bool recorder_watch_module(const void *block, uint32_t id)
{
    if (!blocks_reserve((uintptr_t)block))
        return false;
    forget_watch(block);
    blocks_put(&(struct sample){.address = (uintptr_t)block, .site = id, .kind = BLOCKS_WATCH});
    return true;
}

void recorder_ignore(const void *block)
{
    bool was_busy = thread_enter();
    if (lock_acquire(&lock_tables)) {
        recorder_watch_module(block, 0);
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
}
