#include "shim/output/scan.h"

#include "common/units.h"
#include "shim/base/critical.h"
#include "shim/base/run.h"
#include "shim/heap/allocator_stats.h"
#include "shim/heap/counters.h"
#include "shim/loader/next.h"
#include "shim/output/exit_wait.h"
#include "shim/output/live_file.h"
#include "shim/output/live_writer.h"
#include "shim/output/scan_tool.h"
#include "shim/output/self_scan.h"
#include "shim/python/python.h"
#include "shim/reach/describe.h"
#include "shim/reach/tracking.h"
#include "shim/stack/callers.h"

#define SHORTEST_SLICE (2 * MILLISECOND)
#define LONGEST_SLICE (10 * MILLISECOND)
#define LAST_SLICE (100 * MILLISECOND)
#define BRIEF_SCAN (100 * MILLISECOND)

enum {
    SLICE_SHARE = 4,      /* the program gets this many times as long between two slices */
    COST_PER_BLOCK = 100, /* nanoseconds; a byte costs about one */
};

static struct scan_result *latest;
static struct scan_skip skipped;
/* Times are since the run began. */
static uint64_t born_at, due = UINT64_MAX, last_slice, spent;
static uint64_t inherited_bytes, answering;
static bool had_threads, has_ended;

static uint64_t now(void)
{
    return run_elapsed(os_now());
}

/* Keeps a copy, unless the original changes meanwhile. */
static void keep(const struct scan_result *result, size_t size)
{
    struct scan_result *copy = result ? os_map(size) : NULL, *gone = copy;
    if (!result || (copy && scan_record_is_sound(memcpy(copy, result, size), size))) {
        gone = __atomic_exchange_n(&latest, copy, __ATOMIC_SEQ_CST);
        size = gone ? scan_record_size(gone) : 0;
    }
    os_unmap(gone, size);
}

/* Takes over what a tool has published. Returns whether a signal had been passed on. */
static bool catch_up(void)
{
    if (!tracking_is_on || !lock_acquire(&lock_tables))
        return false;
    const struct live_scan *live = live_writer_scan(now());
    if (live && live->skip.time > skipped.time && live->skip.cause < SCAN_CAUSES &&
        live->skip.failure < SCAN_FAILURES)
        skipped = live->skip;
    if (live)
        live_take_newer_figures(&allocator_stats, live);
    /* The process's own scan is using the latest result. */
    if (live && live->number > (latest ? latest->number : 0) && self_scan_cause() == SCAN_CAUSES) {
        const struct scan_result *result = live_file_scan_result(sizeof *result, false);
        size_t size = result ? scan_record_size(result) : 0;
        if (size && (result = live_file_scan_result(size, false)))
            keep(result, size);
    }
    bool follows_signal = live && live->follows_signal;
    lock_release(&lock_tables);
    return follows_signal;
}

static void publish(struct self_scan_outcome outcome)
{
    const size_t size = outcome.result ? scan_record_size(outcome.result) : 0;
    if (outcome.result)
        keep(outcome.result, size);
    self_scan_end();
    skipped = outcome.skip;
    if (!lock_acquire(&lock_tables))
        return;
    struct live_scan *live = live_writer_scan(now());
    struct scan_result *place =
        live && size && latest ? live_file_scan_result(scan_record_size(latest), true) : NULL;
    if (place) {
        memcpy(place, latest, scan_record_size(latest));
        live->number = latest->number;
    }
    if (live) {
        live->skip = skipped;
        live->skip.failure = size && !place ? SCAN_NO_ROOM : skipped.failure;
        __atomic_store_n(&live->answered, answering, __ATOMIC_RELEASE);
    }
    lock_release(&lock_tables);
}

static void schedule(void)
{
    uint64_t gap = scan_record_next_gap(run.options[OPTION_SCAN_INTERVAL], now() - born_at, spent);
    due = gap == UINT64_MAX ? gap : now() + gap;
}

/* False in a vfork child, too. */
static bool may_scan(void)
{
    return guide.block_table && !has_ended && run.is_active && os_pid() == run.record.pid;
}

static void note_waiter(const struct machine_state *state)
{
    guide.waiter = (struct captured_thread){thread_id(), state->value[MACHINE_SP], {0}};
    memcpy(guide.waiter.registers, state->value, sizeof state->value);
    describe_python();
}

/* Among several threads, asking the allocator would take a thread of ours. Needs the table lock. */
static void leave_figures_to_tool(struct live_scan *live, bool is_in_charge)
{
    allocator_stats_are_tools = is_in_charge && !guide.lacks_blocks && !thread_is_programs_only();
    if (live)
        live->wants_figures = allocator_stats_are_tools;
}

bool scan_take_turn(uint64_t time)
{
    time = run_elapsed(time);
    if (guide.python.minor || python_has_frames())
        describe_python();
    struct live_scan *live = live_writer_is_on ? &live_file->scan : NULL;
    const bool is_tools = scan_tool_is_in_charge(live, time - born_at);
    leave_figures_to_tool(live, is_tools);
    if (live && !live->guide)
        scan_announce(); /* the file has been made anew */
    bool is_wanted = live && live->wanted > answering;
    if ((time < due && !is_wanted) || time < last_slice + SLICE_SHARE * SHORTEST_SLICE ||
        is_tools || !lock_seems_free(&lock_dump))
        return false;
    if (is_wanted && self_scan_cause() != SCAN_BY_REQUEST)
        due = 0;
    return true;
}

static uint64_t read_request(void)
{
    uint64_t wanted = 0;
    if (lock_acquire(&lock_tables)) {
        const struct live_scan *live = live_writer_scan(now());
        wanted = live ? live->wanted : 0;
        lock_release(&lock_tables);
    }
    return wanted;
}

static void run_slice(void)
{
    const uint64_t wanted = read_request(), began = now();
    bool is_asked = wanted > answering && self_scan_cause() != SCAN_BY_REQUEST;
    if (is_asked || (self_scan_cause() == SCAN_CAUSES && began >= due)) {
        self_scan_end();
        answering = is_asked ? wanted : answering;
        bool follows_signal = catch_up();
        self_scan_begin(is_asked ? SCAN_BY_REQUEST : SCAN_PERIODIC, follows_signal, latest);
    }
    const uint64_t earned = (began - last_slice) / SLICE_SHARE;
    struct self_scan_outcome outcome;
    if (self_scan_cause() == SCAN_CAUSES || earned < SHORTEST_SLICE / 2)
        return;
    bool is_over = self_scan_advance(earned < LONGEST_SLICE ? earned : LONGEST_SLICE, &outcome);
    last_slice = now();
    spent += last_slice - began;
    if (is_over) {
        publish(outcome);
        schedule();
    }
}

__attribute__((noinline)) void scan_serve(void)
{
    struct machine_state state = {0};
    machine_capture(&state);
    struct critical_section section = critical_begin(&lock_dump);
    if (section.lock && may_scan() && !lock_is_mine(&lock_tables)) {
        note_waiter(&state);
        run_slice();
    }
    critical_end(&section);
}

/* A server may fork a child for each request. One that holds no more than it inherited has most
 * likely lost nothing of its own. */
static bool is_brief_child(void)
{
    const struct record_counts *counts = &counters_totals.counts;
    const uint64_t age = now() - born_at,
                   cost = counts->live_objects * COST_PER_BLOCK + counts->live_bytes;
    if (!guide.is_forked)
        return false;
    return counts->live_bytes > inherited_bytes ? cost > BRIEF_SCAN && cost > age
                                                : age <= BRIEF_SCAN || age <= cost;
}

static void make_last(void)
{
    struct self_scan_outcome outcome = {.skip = {now(), SCAN_AT_EXIT, SCAN_NO_FAILURE}};
    self_scan_end();
    if (is_brief_child()) {
        outcome.skip.failure = SCAN_BRIEF_CHILD;
    } else if (!scan_tool_wait_for_last(&outcome.skip.failure)) {
        bool follows_signal = catch_up();
        self_scan_begin(SCAN_AT_EXIT, follows_signal, latest);
        while (!self_scan_advance(LAST_SLICE, &outcome) && !outcome.skip.failure)
            outcome.skip.failure = exit_wait_must_end() ? SCAN_TOO_SLOW : SCAN_NO_FAILURE;
    }
    if (outcome.result || outcome.skip.failure)
        publish(outcome);
    /* Threads that are still running must not start another, and nor must a tool. */
    has_ended = true;
    if (lock_acquire(&lock_tables)) {
        scan_announce();
        lock_release(&lock_tables);
    }
}

static __attribute__((noinline)) void scan_last(bool is_in_exit)
{
    if (!may_scan())
        return;
    struct machine_state state = {0};
    machine_capture(&state);
    struct critical_section section = critical_begin(&lock_dump);
    if (section.lock && may_scan()) {
        /* The frames of exit lie where the program's were, and their gaps hold its old pointers. */
        if (is_in_exit)
            callers_leave(&state, (uintptr_t)elf_object_function(&next.libc, "exit"));
        note_waiter(&state);
        exit_wait_begin();
        make_last();
        exit_wait_end(is_in_exit);
    }
    critical_end(&section);
}

void scan_at_exit(void)
{
    /* A vfork child shares our memory, but its end is not ours. */
    if (guide.block_table && os_pid() == run.record.pid && exit_wait_claim_exit())
        scan_last(true);
}

void scan_before_teardown(void)
{
    scan_last(false);
}

void scan_if_python_ends(void)
{
    if (tracking_is_on && python_is_ending() && !lock_is_mine(&lock_tables))
        scan_last(false);
}

void scan_announce(void)
{
    struct live_scan *live = guide.block_table ? live_writer_scan(now()) : NULL;
    if (!live)
        return;
    live->interval = run.options[OPTION_SCAN_INTERVAL];
    __atomic_store_n(&live->guide, has_ended ? 0 : (uintptr_t)&guide, __ATOMIC_RELEASE);
}

void scan_announce_attached(void)
{
    describe_samples();
    guide.run = run.record.id;
    if (!lock_acquire(&lock_tables))
        return;
    struct live_scan *live = live_writer_scan(now());
    if (live)
        __atomic_store_n(&live->guide, (uintptr_t)&guide, __ATOMIC_RELEASE);
    lock_release(&lock_tables);
}

void scan_construct(void)
{
    if (!tracking_is_on)
        return;
    bool was_busy = thread_enter();
    scan_tool_connect();
    describe_process();
    if (lock_acquire(&lock_tables)) {
        scan_announce();
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
}

void scan_reset(bool is_forked)
{
    if (!tracking_is_on)
        return;
    if (is_forked) {
        tracking_reset_after_fork();
        exit_wait_forget();
    }
    self_scan_end();
    keep(NULL, 0);
    skipped = (struct scan_skip){0};
    born_at = is_forked ? now() : 0;
    spent = answering = last_slice = 0;
    has_ended = false;
    inherited_bytes = counters_totals.counts.live_bytes;
    guide.run = run.record.id;
    guide.shows_contents = run.options[OPTION_CONTENTS] != 0;
    guide.is_forked |= is_forked;
    guide.judged_from = !is_forked ? 0 : had_threads ? born_at : guide.judged_from;
    schedule();
}

void scan_before_fork(void)
{
    had_threads = !thread_is_programs_only();
}

void scan_cancel(void)
{
    if (!tracking_is_on)
        return;
    struct critical_section section = critical_begin(&lock_dump);
    if (section.lock)
        self_scan_end();
    guide.run = 0;
    critical_end(&section);
}

void scan_before_hiding(void)
{
    bool was_busy = thread_enter();
    if (may_scan())
        scan_tool_introduce();
    thread_leave(was_busy);
}

const struct scan_result *scan_latest(struct scan_skip *skip)
{
    catch_up();
    *skip = skipped;
    return latest;
}
