/* What the shim keeps for each thread. It lies in static TLS, so reaching it never allocates and a
 * finished thread leaves nothing to clean up. All zero is a new thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct thread_state {
    /* The gap to the next sample is bytes_until_slow_path + bytes_in_reserve. */
    uint64_t bytes_until_slow_path, bytes_in_reserve;
    uint64_t interval; /* that drew the gap, or 0 if none is drawn */
    uint64_t random;
    /* Of the latest allocation that took the slow path. Hashed, or a scan would follow it. */
    uintptr_t last_block;
    /* While operator new asks malloc for more than the program did. */
    size_t padded_size, requested_size;

    uintptr_t stack_low, stack_high; /* the part of its own stack known to be readable */
    uintptr_t stack_floor;           /* an address below its own stack, or 0 */

    uint64_t clock_time, clock_ticks; /* the last real reading of the clock */

    uint32_t free_phase;       /* picks the frees that reach/leads.h examines */
    int32_t blocks_until_look; /* see reach/overwrites.h */
    uint8_t detours;           /* look-ups in reach/call_tree.c that no favourite answered */

    uint64_t bus_error_check_time; /* when live_guard.c last set handles_bus_error */
    bool handles_bus_error;

    uint64_t filters_spared; /* a bit for each seccomp filter that does not bind this thread */
    bool knows_filters;

    uint32_t ignores_blocks; /* calls of __lsan_disable that are in force */

    int32_t id, descriptor_id;
    uint32_t name_generation;
    uint16_t name, workspace;
    bool has_allocated, is_becoming_daemon;
    bool is_detached; /* set by whichever thread calls pthread_detach */
    /* Inside the shim: allocations are ours or a signal handler's, and are not recorded. */
    volatile bool busy;
    /* Taking a time sample or serving an attach: a lock that is not free at once is given up. */
    volatile bool may_not_wait;
    bool holds_load_lock; /* see loader/load_lock.h */
    volatile uint8_t locks_held;
};

extern __thread struct thread_state thread_self __attribute__((tls_model("initial-exec")));

/* Marks the thread busy, and returns the value to give to thread_leave. */
static inline bool thread_enter(void)
{
    bool was_busy = thread_self.busy;
    thread_self.busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return was_busy;
}

static inline void thread_leave(bool was_busy)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread_self.busy = was_busy;
}

/* glibc 2.32 and later. Its own malloc relies on it as we do. */
extern char __libc_single_threaded __attribute__((weak, visibility("default")));

/* Whether a thread that libc does not count has ever been started. */
extern bool thread_has_raw_sibling __attribute__((visibility("hidden")));

static inline bool thread_is_programs_only(void)
{
    return &__libc_single_threaded && __libc_single_threaded;
}

/* Sets a flag that was 0, or returns false. A process with one thread is spared the locked
 * instruction; a signal handler that comes in between must leave the flag as it found it. */
static inline bool thread_claim(uint32_t *flag)
{
    if (!thread_is_programs_only() || __atomic_load_n(&thread_has_raw_sibling, __ATOMIC_RELAXED))
        return !__atomic_exchange_n(flag, 1, __ATOMIC_ACQUIRE);
    bool was_clear = !__atomic_load_n(flag, __ATOMIC_RELAXED);
    __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return was_clear;
}

/* The kernel's id of this thread. */
int thread_id(void);

/* For an attached shim. Its state lies in glibc's descriptor of the thread, which is not cleared
 * when a new thread takes it over. The id at this offset from the thread pointer tells. */
extern uint32_t thread_id_offset __attribute__((visibility("hidden")));
bool thread_is_new(void);

extern uint32_t thread_name_generation __attribute__((visibility("hidden")));
void thread_look_up_name(void);

/* The id of this thread's name, or 0. Needs the table lock, as do the next two. */
static inline uint16_t thread_name_id(void)
{
    if (thread_self.name_generation != __atomic_load_n(&thread_name_generation, __ATOMIC_RELAXED) ||
        (thread_id_offset && thread_is_new()))
        thread_look_up_name();
    return thread_self.name;
}

uint32_t thread_name_count(void);
const char *thread_name(uint32_t id);

/* Call after any thread may have been renamed. */
void thread_names_changed(void);
