#include "shim/output/scan.h"

#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/cpu/cpu_timer.h"
#include "shim/heap/sites.h"
#include "shim/loader/next.h"
#include "shim/output/live_writer.h"
#include "shim/output/scan_budget.h"
#include "shim/python/python.h"
#include "shim/reach/copy.h"
#include "shim/reach/interrupted_call.h"
#include "shim/reach/summary.h"
#include "shim/reach/tracking.h"
#include "shim/reach/unforked.h"
#include "shim/stack/callers.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#define MILLISECOND 1000000UL
#define POLL_TIME (20 * MILLISECOND)

enum {
    /* After a fork, the first write to each page faults. That costs a few times the pause. */
    PAUSE_FACTOR = 5,
    MOST_IDLE_POLLS = 1500,
    MOST_DEFERRALS = 50,
    REMOTE_STACK_SIZE = 48 << 10,
};

/* One scan, in memory that the process shares with its copy. */
struct attempt {
    uint32_t is_finished;
    volatile uint32_t progress;
    enum scan_obstacle obstacle;
    uint64_t size, next_due;
    struct scan_result result;
};

static struct attempt *running, *latest;
static struct scan_skip skipped;
static uint64_t attempts, due, next_turn = UINT64_MAX; /* times since the run began */
static uint64_t judged_from;
static bool is_forked, had_threads, follows_signal, has_ended;
static uint32_t execs; /* under way */

/* A thread's state, as the scan is to see it. */
struct caller {
    uintptr_t sp;
    const uintptr_t *words;
    size_t word_count;
    bool is_woken; /* by the tool, which then holds no other thread */
};

/* What the copy needs to know. */
struct job {
    struct paused_process process;
    uint64_t number, began;
};

static uint64_t now(void)
{
    return run_elapsed(os_now());
}

static void discard(struct attempt **attempt)
{
    struct attempt *gone = *attempt;
    *attempt = NULL;
    if (gone)
        os_unmap(gone, gone->size);
}

/* Needs the table lock. */
static void publish_skip(void)
{
    struct live_scan *live = live_writer_scan(now());
    if (live)
        live_scan_finish(live, attempts, skipped, due);
}

static void scan_in_copy(void *context)
{
    const struct job *job = context;
    struct scan_result *result = &running->result;
    result->pause = now() - job->began;
    lock_release(&lock_tables);
    const struct summary_plan plan = {&job->process, latest ? &latest->result : NULL, is_forked,
                                      judged_from, &running->progress};
    running->obstacle = summary_scan(&plan, result);
    result->duration = now() - job->began;
    result->number = job->number;

    uint64_t cost = os_read_clock(CLOCK_PROCESS_CPUTIME_ID);
    running->next_due = running->obstacle == SCAN_MISSED_UNFORKED
                            ? 0
                            : scan_budget_next_due(cost + PAUSE_FACTOR * result->pause,
                                                   job->process.has_restarted_timeout);
    __atomic_store_n(&running->is_finished, true, __ATOMIC_RELEASE);
    OS_CALL(SYS_futex, &running->is_finished, FUTEX_WAKE, 1);
    struct scan_skip skip = {result->time, result->cause, running->obstacle};
    if (result->cause != SCAN_AT_EXIT)
        live_writer_publish_scan(result, skip, running->next_due);
}

/* Takes over the result of a copy that has ended. */
static void collect(void)
{
    if (!running || copy_is_running())
        return;
    enum scan_obstacle obstacle = running->is_finished ? running->obstacle : SCAN_DIED;
    skipped = (struct scan_skip){running->result.time, running->result.cause, obstacle};
    due = running->is_finished ? running->next_due
                               : scan_budget_next_due(now() - skipped.time, false);
    if (obstacle == SCAN_MISSED_UNFORKED)
        unforked_expect_memory();
    if (obstacle == SCAN_DIED && lock_acquire(&lock_tables)) {
        publish_skip();
        lock_release(&lock_tables);
    }
    discard(obstacle ? &running : &latest);
    /* Never in both places, or a child that is forked just then would unmap it twice. */
    latest = __atomic_exchange_n(&running, NULL, __ATOMIC_SEQ_CST) ?: latest;
}

static void cancel(void)
{
    collect();
    copy_kill();
    discard(&running);
}

/* Needs the table lock. */
static enum scan_obstacle launch(struct job *job, enum scan_cause cause,
                                 const struct caller *caller)
{
    size_t size = sizeof *running + scan_record_size(sites_count(), SCAN_MOST_MODULES);
    if (!(running = os_map_shared(size)))
        return SCAN_SHORT_OF_MEMORY;
    running->size = size;
    running->result = (struct scan_result){
        .time = now(), .cause = (uint8_t)cause, .follows_signal = follows_signal};
    pause_add_self(&job->process, caller->sp, caller->words, caller->word_count);
    return copy_start(&job->process, cause == SCAN_AT_EXIT, scan_in_copy, job);
}

/* Needs the table lock. */
static bool is_tool_waking(void)
{
    const struct live_scan *live = live_writer_scan(now());
    return live && __atomic_load_n(&live->is_waking, __ATOMIC_RELAXED);
}

/* Returns false if the attempt is put off because the tool is tracing a thread. That thread is
 * about to ask for the scan itself, and waits for the dump lock, which the caller holds. */
static bool start(enum scan_cause cause, const struct caller *caller)
{
    static unsigned deferrals; /* in a row; the tool may have died */
    cancel();
    follows_signal |= cause == SCAN_BEFORE_SIGNAL;
    struct job job = {{.pid = run.record.pid}, ++attempts, now()};
    enum scan_obstacle obstacle = scan_budget_check(cause);
    if (!obstacle && !tracking_hold_resizes())
        obstacle = SCAN_BUSY;
    bool is_locked = lock_acquire(&lock_tables);
    bool was_waking = is_locked && is_tool_waking();
    obstacle = obstacle ?: is_locked ? launch(&job, cause, caller) : SCAN_BUSY;
    tracking_allow_resizes();
    bool is_deferred = obstacle == SCAN_PTRACE_REFUSED && !caller->is_woken &&
                       (was_waking || is_tool_waking()) && deferrals < MOST_DEFERRALS;
    deferrals = is_deferred ? deferrals + 1 : 0;
    if (obstacle) {
        copy_kill();
        discard(&running);
    }
    if (is_deferred) {
        attempts--;
    } else if (obstacle) {
        skipped = (struct scan_skip){job.began, cause, obstacle};
        due = scan_budget_next_due(now() - job.began, job.process.has_restarted_timeout);
        if (is_locked)
            publish_skip();
    }
    struct live_scan *live = is_locked ? live_writer_scan(now()) : NULL;
    if (live)
        __atomic_store_n(&live->started, attempts, __ATOMIC_RELEASE);
    if (is_locked)
        lock_release(&lock_tables);
    scratch_release();
    return !is_deferred;
}

/* False in a vfork child, too. */
static bool is_scanned_process(void)
{
    return tracking_is_on && !has_ended && run.is_active && os_pid() == run.record.pid;
}

static bool may_scan(void)
{
    return is_scanned_process() && !__atomic_load_n(&execs, __ATOMIC_RELAXED);
}

/* SCAN_PERIODIC if the tool wants none. Needs the table lock. */
static enum scan_cause find_request(uint64_t time)
{
    const struct live_scan *live = live_writer_scan(time);
    if (live && !live->is_on)
        scan_announce(); /* the file has been made anew */
    if (!live || __atomic_load_n(&live->wanted, __ATOMIC_ACQUIRE) <= live->started)
        return SCAN_PERIODIC;
    return live->is_before_signal ? SCAN_BEFORE_SIGNAL : SCAN_BY_REQUEST;
}

static void serve(const struct caller *caller)
{
    uint64_t mask = os_block_signals(OS_DEFERRABLE_SIGNALS);
    bool is_locked = !lock_is_mine(&lock_tables) && lock_acquire(&lock_dump);
    if (is_locked && may_scan() && lock_acquire(&lock_tables)) {
        enum scan_cause cause = find_request(now());
        lock_release(&lock_tables);
        collect();
        bool may_displace = cause == SCAN_BEFORE_SIGNAL ||
                            (cause && running && running->result.cause == SCAN_PERIODIC);
        bool is_deferred =
            (may_displace || (!running && (cause || now() >= due))) && !start(cause, caller);
        uint64_t turn = running || is_deferred ? now() + POLL_TIME : due;
        __atomic_store_n(&next_turn, turn, __ATOMIC_RELAXED);
    }
    if (is_locked)
        lock_release(&lock_dump);
    os_restore_signals(mask);
}

bool scan_take_turn(uint64_t time)
{
    static uint64_t last_turn;
    time = run_elapsed(time);
    if (time < __atomic_load_n(&next_turn, __ATOMIC_RELAXED) &&
        (!find_request(time) || time - last_turn < MILLISECOND))
        return false;
    last_turn = time;
    __atomic_store_n(&next_turn, time + POLL_TIME, __ATOMIC_RELAXED);
    return true;
}

static struct caller caller_of(const struct machine_state *state)
{
    return (struct caller){state->value[MACHINE_SP], state->value, MACHINE_REGISTERS, false};
}

__attribute__((noinline)) void scan_serve(void)
{
    struct machine_state state = {0};
    machine_capture(&state);
    struct caller caller = caller_of(&state);
    serve(&caller);
}

#ifdef __x86_64__
static uintptr_t remote_stack[REMOTE_STACK_SIZE / sizeof(uintptr_t)] __attribute__((aligned(64)));

/* The tool has a thread call this when the program does not allocate. See struct live_scan. */
static void serve_remotely(struct user_regs_struct *registers)
{
    const uintptr_t *frame = __builtin_frame_address(0);
    const uintptr_t *top = remote_stack + sizeof remote_stack / sizeof *remote_stack;
    bool was_busy = thread_enter();
    serve(&(struct caller){registers->rsp - MACHINE_RED_ZONE, frame, (size_t)(top - frame), true});
    interrupted_call_repair(registers, (uintptr_t)os_thread_pointer());
    cpu_timer_skip_sample();
    thread_leave(was_busy);
}
#endif

void scan_announce(void)
{
    struct live_scan *live = tracking_is_on ? live_writer_scan(now()) : NULL;
    if (!live || live->is_on)
        return;
    live->started = live->finished = attempts;
    live->due = due;
#ifdef __x86_64__
    live->function = (uintptr_t)serve_remotely;
    live->stack_start = (uintptr_t)remote_stack;
    live->stack_end = (uintptr_t)remote_stack + sizeof remote_stack;
    live->signal_return = (uintptr_t)os_return_from_signal;
#endif
    __atomic_store_n(&live->is_on, true, __ATOMIC_RELEASE);
}

void scan_reset(bool forked)
{
    if (!tracking_is_on)
        return;
    if (forked) {
        execs = 0;
        copy_forget();
        scratch_release();
        tracking_reset_after_fork();
    }
    copy_kill();
    discard(&running);
    discard(&latest);
    skipped = (struct scan_skip){0};
    attempts = 0;
    is_forked |= forked;
    follows_signal = has_ended = false;
    uint64_t forked_at = forked ? now() : 0;
    scan_budget_reset(is_forked, forked_at);
    judged_from = !forked ? 0 : had_threads ? forked_at : judged_from;
    next_turn = due = scan_budget_next_due(0, false);
}

static void wait_for_copy(void)
{
    const struct timespec step = {0, POLL_TIME};
    uint32_t seen = 0;
    for (int polls = 0; running && polls < MOST_IDLE_POLLS; polls++) {
        OS_CALL(SYS_futex, &running->is_finished, FUTEX_WAIT, false, &step);
        if (__atomic_load_n(&running->is_finished, __ATOMIC_ACQUIRE) || !copy_is_running())
            break;
        polls = running->progress == seen ? polls : 0;
        seen = running->progress;
        lock_show_progress(&lock_dump);
    }
    copy_kill();
    collect();
}

/* Returns false if it has to be tried again. */
static bool try_last_scan(const struct caller *caller)
{
    if (!lock_acquire(&lock_dump))
        return true;
    bool counts = true;
    for (int i = 0;
         counts && may_scan() && (i == 0 || (i == 1 && skipped.obstacle == SCAN_MISSED_UNFORKED));
         i++) {
        counts = start(SCAN_AT_EXIT, caller);
        wait_for_copy();
    }
    /* Threads that are still running must not start another. */
    has_ended |= counts;
    lock_release(&lock_dump);
    return counts;
}

static __attribute__((noinline)) void scan_last(bool is_in_exit)
{
    if (!may_scan())
        return;
    /* SIGCHLD stays blocked, in case the copy has to be an ordinary child. */
    uint64_t mask = os_block_signals(OS_DEFERRABLE_SIGNALS) | os_signal_bit(SIGCHLD);
    bool was_busy = thread_enter();
    /* The frames of exit lie where the program's were, and their gaps hold its old pointers. */
    struct machine_state state = {0};
    machine_capture(&state);
    if (is_in_exit)
        callers_leave(&state, (uintptr_t)elf_object_function(&next.libc, "exit"));
    struct caller caller = caller_of(&state);
    while (!try_last_scan(&caller))
        os_wait(&(uint32_t){0}, 0, POLL_TIME);
    thread_leave(was_busy);
    os_restore_signals(mask);
}

void scan_at_exit(void)
{
    scan_last(true);
}

void scan_if_python_ends(void)
{
    if (tracking_is_on && python_is_ending() && !lock_is_mine(&lock_tables)) {
        int saved = errno;
        scan_last(false);
        errno = saved;
    }
}

void scan_before_fork(void)
{
    had_threads = !thread_is_programs_only();
}

void scan_cancel(void)
{
    bool was_busy = thread_enter();
    if (is_scanned_process() && lock_acquire(&lock_dump)) {
        cancel();
        due = scan_budget_next_due(0, false);
        lock_release(&lock_dump);
    }
    thread_leave(was_busy);
}

void scan_before_exec(void)
{
    if (!tracking_is_on || os_pid() != run.record.pid)
        return;
    __atomic_fetch_add(&execs, 1, __ATOMIC_SEQ_CST);
    scan_cancel();
}

void scan_exec_failed(void)
{
    if (__atomic_load_n(&execs, __ATOMIC_RELAXED) && os_pid() == run.record.pid)
        __atomic_fetch_sub(&execs, 1, __ATOMIC_RELAXED);
}

const struct scan_result *scan_latest(struct scan_skip *skip)
{
    collect();
    *skip = skipped;
    return latest ? &latest->result : NULL;
}
