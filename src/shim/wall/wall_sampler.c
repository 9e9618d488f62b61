#include "shim/wall/wall_sampler.h"

#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/private_files.h"
#include "shim/base/raw_thread.h"
#include "shim/time/accounts.h"
#include "shim/time/time_store.h"
#include "shim/wall/blocked_stack.h"

#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    SHORTEST_PERIOD = 1000000,
    /* With many threads, rounds become rarer so that they take at most a tenth of a core. */
    REST_PER_WORK = 9,
    SEARCH_PERIOD = 200000000, /* for threads that no hook saw start */
    WALK_WAIT = 50000,
    MOST_WALK_WAITS = 40000,
};

static struct raw_thread sampler;
static struct wall_sampler_calls calls;
static uint64_t period;
static unsigned depth, pauses;
static bool is_wanted;
static uint32_t must_stop, is_walking, unloads;
static struct wall_sampler_switches switches;

struct wall_sampler_switches wall_sampler_switches(void)
{
    return switches;
}

void wall_sampler_begin_unloading(void)
{
    __atomic_fetch_add(&unloads, 1, __ATOMIC_SEQ_CST);
    for (int i = 0; i < MOST_WALK_WAITS && __atomic_load_n(&is_walking, __ATOMIC_SEQ_CST); i++)
        os_wait(&is_walking, true, WALK_WAIT);
}

void wall_sampler_end_unloading(void)
{
    __atomic_fetch_sub(&unloads, 1, __ATOMIC_SEQ_CST);
}

/* Sets the thread's blocked site, unless it turns out to have run: its clock read `cpu` before. */
static bool read_stack(struct time_table *table, struct timed_thread *thread, uint64_t cpu,
                       uintptr_t sp, uintptr_t pc)
{
    __atomic_store_n(&is_walking, true, __ATOMIC_SEQ_CST);
    bool may_walk = !__atomic_load_n(&unloads, __ATOMIC_SEQ_CST);
    const struct unwind_stack *stack = may_walk ? blocked_stack_walk(sp, pc, depth) : NULL;
    uint32_t site =
        timed_threads_cpu(thread->id) == cpu ? accounts_blocked_site(table, thread, stack) : 0;
    __atomic_store_n(&is_walking, false, __ATOMIC_RELEASE);
    /* An interpreter's frames are read last, so the clock must have stood still for those too. */
    if (timed_threads_cpu(thread->id) != cpu)
        return false;
    thread->account.blocked_site = site;
    thread->account.cpu_when_blocked = stack ? cpu : 0;
    return true;
}

static void look_at(struct time_table *table, struct timed_thread *thread, uint64_t wall)
{
    struct thread_account *account = &thread->account;
    uint64_t cpu = timed_threads_cpu(thread->id);
    if (!cpu && thread->is_adopted)
        calls.remove(thread);
    if (!cpu || __atomic_load_n(&account->is_filtered_out, __ATOMIC_RELAXED))
        return;
    bool is_blocked = cpu == account->cpu_when_blocked;
    if (!is_blocked) {
        struct proc_text_call call;
        enum blocked_state state = blocked_stack_locate(thread->id, &call);
        /* A thread that wakes during the walk was blocked when it began. */
        is_blocked = state == BLOCKED_HERE &&
                     (read_stack(table, thread, cpu, call.sp, call.pc) || account->blocked_site);
        /* Without /proc, only a clock that stands still tells that a thread is blocked. */
        if (state == BLOCKED_HIDDEN && timed_threads_cpu(thread->id) == cpu) {
            account->blocked_site = accounts_blocked_site(table, thread, NULL);
            table->unseen += wall;
            is_blocked = true;
        }
    }
    accounts_thread_entry(table, thread);
    if (is_blocked)
        time_store_charge(table, account->blocked_site, 0, wall);
    else
        __atomic_fetch_add(&account->wall_owed, wall, __ATOMIC_RELAXED);
}

/* The lock is taken anew for each thread, so that starting one waits for no whole round. */
static void make_round(struct time_table *table, uint64_t wall, bool searches)
{
    if (searches && lock_acquire(&lock_timed_threads)) {
        timed_threads_for_unknown(calls.adopt);
        lock_release(&lock_timed_threads);
    }
    for (uint32_t place = 0; lock_acquire(&lock_timed_threads);) {
        struct timed_thread *thread = timed_threads_next(&place);
        thread_self.may_not_wait = true;
        if (thread)
            look_at(table, thread, wall);
        thread_self.may_not_wait = false;
        lock_release(&lock_timed_threads);
        if (!thread)
            break;
    }
    accounts_note_elapsed(table);
}

static void serve(void *table)
{
    OS_CALL(SYS_prctl, PR_SET_NAME, "heapsamp-wall");
    private_files_take();
    uint64_t last = os_now(), searched = last, gap = period, cpu = 0;
    for (;;) {
        /* Random, so that rounds do not fall in step with a loop of the program's. */
        os_wait(&must_stop, false, gap / 2 + key_mix(0, last) % gap);
        if (__atomic_load_n(&must_stop, __ATOMIC_ACQUIRE))
            break;
        uint64_t now = os_now();
        bool searches = now - searched > SEARCH_PERIOD;
        searched = searches ? now : searched;
        make_round(table, now - last, searches);
        thread_self.may_not_wait = true;
        calls.after_round();
        thread_self.may_not_wait = false;
        last = now;
        uint64_t work = timed_threads_cpu(0) - cpu;
        cpu += work;
        gap = work * REST_PER_WORK > period ? work * REST_PER_WORK : period;
    }
    struct rusage usage = {0};
    OS_CALL(SYS_getrusage, RUSAGE_THREAD, &usage);
    switches.waits += (uint64_t)usage.ru_nvcsw;
    switches.preemptions += (uint64_t)usage.ru_nivcsw;
}

static void apply(void)
{
    if (is_wanted && !pauses && !raw_thread_is_running(&sampler)) {
        __atomic_store_n(&must_stop, false, __ATOMIC_RELEASE);
        int error = raw_thread_start(&sampler, serve, accounts_table, RAW_THREAD_ZEROED_TLS);
        if (error)
            log_warning("cannot start a thread: %s; wall-clock time is not recorded",
                        os_error_text(error));
    } else if ((!is_wanted || pauses) && raw_thread_is_running(&sampler)) {
        __atomic_store_n(&must_stop, true, __ATOMIC_RELEASE);
        os_wake(&must_stop);
        raw_thread_join(&sampler, 0);
    }
}

void wall_sampler_start(uint64_t new_period, unsigned new_depth,
                        struct wall_sampler_calls new_calls)
{
    period = new_period > SHORTEST_PERIOD ? new_period : SHORTEST_PERIOD;
    depth = new_depth;
    calls = new_calls;
    __atomic_store_n(&is_wanted, true, __ATOMIC_RELAXED);
    apply();
}

void wall_sampler_stop(void)
{
    __atomic_store_n(&is_wanted, false, __ATOMIC_RELAXED);
    apply();
}

bool wall_sampler_is_wanted(void)
{
    return __atomic_load_n(&is_wanted, __ATOMIC_RELAXED);
}

void wall_sampler_pause(void)
{
    pauses++;
    apply();
}

void wall_sampler_resume(void)
{
    pauses -= pauses > 0;
    apply();
}

void wall_sampler_forget(void)
{
    sampler.running = pauses = is_walking = unloads = 0;
    is_wanted = false;
    switches = (struct wall_sampler_switches){0};
}
