#include "causal/threads.h"

#include "causal/allocations.h"
#include "causal/delays.h"
#include "causal/points.h"
#include "causal/region.h"
#include "causal/segments.h"
#include "shim/base/clock.h"
#include "shim/base/lock.h"
#include "shim/cpu/cpu_timer.h"
#include "shim/stack/unwind.h"

#include <pthread.h>

enum {
    /* A tick that comes this soon after a handler's end fell in that handler. */
    LEAST_GAP = 100000,
    /* Reading the CPU clock is a system call. For this long after one, real time stands in. */
    CPU_READING_LASTS = 30000,
    STACK_DEPTH = 256,
    NAP = 10000000,
    MOST_NAPS = 100,
};

struct thread {
    struct cpu_timer *timer;
    bool is_waiting;
    int64_t served;
    uint64_t cpu_reading, cpu_reading_time;
    uint64_t last_handled; /* On the CPU clock. */
    struct segments segments;
    struct signal_stack signal_stack;
};

static __thread struct {
    struct thread *thread; /* Mapped, since static TLS comes out of the thread's stack. */
    bool has_started;
} self __attribute__((tls_model("initial-exec")));

static pthread_key_t end_key;
static uint64_t tick;
static unsigned samples_running;
static bool has_stopped;

static uint64_t read_cpu_clock(struct thread *thread)
{
    thread->cpu_reading = os_read_clock(CLOCK_THREAD_CPUTIME_ID);
    thread->cpu_reading_time = clock_now();
    return thread->cpu_reading;
}

static uint64_t cpu_time(struct thread *thread, uint64_t now)
{
    uint64_t passed = now - thread->cpu_reading_time;
    return passed < CPU_READING_LASTS ? thread->cpu_reading + passed : read_cpu_clock(thread);
}

static void start_timer(struct thread *thread)
{
    thread->last_handled = read_cpu_clock(thread);
    segments_begin(&thread->segments, 0, thread->last_handled);
    thread->timer = NULL;
    if (!signal_stack_give(&thread->signal_stack) || cpu_timer_start(thread_id(), &thread->timer))
        CAUSAL_ADD(region->failed_timers, 1);
}

void threads_start(int64_t served)
{
    if (self.has_started)
        return;
    self.has_started = true;
    struct thread *thread = os_map(sizeof *thread);
    if (!thread)
        return;
    thread->served = served;
    thread->segments.tick = tick;
    pthread_setspecific(end_key, thread);
    uint64_t signal = 1UL << (CPU_TIMER_CANCEL_SIGNAL - 1);
    OS_CALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &signal, NULL, OS_SIGNAL_SET_SIZE);
    start_timer(thread);
    CAUSAL_STORE(self.thread, thread);
}

int64_t threads_served(void)
{
    return self.thread ? self.thread->served : (int64_t)CAUSAL_LOAD(region->delay);
}

struct signal_stack *threads_signal_stack(void)
{
    return self.thread ? &self.thread->signal_stack : NULL;
}

/* Its end may wake a thread that joins it. */
static void end_thread(void *state)
{
    struct thread *thread = state;
    threads_before(NULL);
    CAUSAL_STORE(self.thread, NULL);
    cpu_timer_stop(&thread->timer);
    signal_stack_take_back(&thread->signal_stack);
    signal_stack_free(&thread->signal_stack);
    os_unmap(thread, sizeof *thread);
}

void threads_restart_after_fork(void)
{
    thread_self.id = 0;
    lock_reset_after_fork(&lock_tables);
    unwind_reset_after_fork();
    cpu_timer_forget();
    samples_running = 0;
    bool was_busy = thread_enter();
    if (self.thread)
        start_timer(self.thread);
    thread_leave(was_busy);
}

static causal_line find_sampled_line(void)
{
    const struct unwind_stack *stack = unwind_begin(__builtin_frame_address(0));
    if (!stack)
        return CAUSAL_NO_LINE;
    struct stack_part part = lines_interrupted(stack);
    causal_line line =
        region->selects_allocations ? allocations_sample(part) : lines_find(part, true);
    unwind_end(stack);
    return line;
}

static void take_sample(struct thread *thread)
{
    uint64_t cpu = read_cpu_clock(thread);
    if (cpu - thread->last_handled < LEAST_GAP)
        return;
    causal_line line = find_sampled_line();
    union causal_experiment experiment = region_experiment();
    int64_t time = segments_sample(&thread->segments, line, experiment.line, cpu);
    delays_credit(&thread->served, time * experiment.percent / 100);
    if (line && line == experiment.line)
        points_note_delay(tick * experiment.percent / 100);
    /* Whether a waiting thread owes anything is known only when its wait ends. */
    if (!thread->is_waiting)
        delays_settle(&thread->served);
    thread->last_handled = read_cpu_clock(thread);
    segments_skip(&thread->segments, thread->last_handled - cpu);
}

static uint64_t on_tick(const ucontext_t *context, bool was_busy)
{
    (void)context;
    if (self.thread && !was_busy) {
        __atomic_fetch_add(&samples_running, 1, __ATOMIC_SEQ_CST);
        take_sample(self.thread);
        __atomic_fetch_sub(&samples_running, 1, __ATOMIC_SEQ_CST);
    }
    return 0;
}

bool threads_prepare(void)
{
    tick = os_tick_length();
    unwind_set_depth(STACK_DEPTH);
    return tick && pthread_key_create(&end_key, end_thread) == 0 &&
           cpu_timer_begin(CPU_TIMER_CANCEL_SIGNAL, 0, on_tick);
}

void threads_stop_sampling(void)
{
    if (!region || __atomic_exchange_n(&has_stopped, true, __ATOMIC_SEQ_CST))
        return;
    CAUSAL_ADD(region->confined_processes, 1);
    cpu_timer_end();
    /* The first nap is for a signal on its way, and the last for a handler's return. */
    for (int naps = 0, quiet = 0; quiet < 2 && naps < MOST_NAPS; naps++) {
        OS_CALL(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP});
        quiet = __atomic_load_n(&samples_running, __ATOMIC_SEQ_CST) ? 0 : quiet + 1;
    }
}

enum boundary { BEFORE_CALL, BEFORE_WAIT, AFTER_WAIT };

/* Ends one segment, settles, and begins the next. Returns the time at which that begins. */
static uint64_t pass_boundary(const void *call, enum boundary boundary, uint64_t woken_since)
{
    if (!region || thread_enter())
        return 0;
    if (!self.has_started)
        threads_start(threads_served());
    struct thread *thread = self.thread;
    uint64_t now = clock_now();
    if (thread) {
        uintptr_t place = (uintptr_t)call + (boundary == AFTER_WAIT);
        uint64_t cpu = cpu_time(thread, now);
        union causal_experiment experiment = region_experiment();
        int64_t time = segments_end(&thread->segments, place, experiment.line, cpu);
        delays_credit(&thread->served, time * experiment.percent / 100);
        if (woken_since && now > woken_since)
            delays_excuse(&thread->served, now - woken_since);
        if (delays_settle(&thread->served))
            cpu = cpu_time(thread, now = clock_now());
        segments_begin(&thread->segments, place, cpu);
        thread->is_waiting = boundary == BEFORE_WAIT;
    }
    thread_leave(false);
    return now;
}

uint64_t threads_before(const void *call)
{
    return pass_boundary(call, BEFORE_CALL, 0);
}

uint64_t threads_before_wait(const void *call)
{
    return pass_boundary(call, BEFORE_WAIT, 0);
}

void threads_after_wait(const void *call, uint64_t began, bool was_woken)
{
    pass_boundary(call, AFTER_WAIT, was_woken ? began : 0);
}
