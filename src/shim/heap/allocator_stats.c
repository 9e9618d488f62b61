#include "shim/heap/allocator_stats.h"

#include "common/proc_text.h"
#include "shim/base/lock.h"
#include "shim/base/raw_thread.h"
#include "shim/base/run.h"
#include "shim/heap/counters.h"
#include "shim/loader/next.h"
#include "shim/stack/stack_view.h"
#include "shim/stack/unwind.h"

#include <errno.h>
#include <malloc.h>

enum {
    STACK_NEEDED = 32 << 10,
    TURN_TIME = 200000000,
    LONGEST_WAIT = 50000000,
    TRIFLING_COST = 300000,
    LARGEST_COST = 40000000,
    TIME_SHARE = 100,
    COST_PER_FREE_CHUNK = 20,
    BYTES_PER_OLDER_CHUNK = 128, /* a free chunk and a used one, in a heap as bad as can be */
};

struct record_allocator allocator_stats;
bool allocator_stats_are_tools;

static bool (*ask)(struct record_allocator *out);
static void *query;
static uint64_t last_cost, next_turn, older_cost;
static bool is_forbidden;

/* One question at a time. It stays open for as long as its thread is running. */
static struct question {
    uint32_t is_being_asked;
    struct raw_thread thread;
    struct record_allocator figures;
    uint64_t cost;
    bool is_known;
} question;

static bool ask_glibc(struct record_allocator *out)
{
    /* struct mallinfo2, which older headers lack. */
    struct figures {
        size_t arena, unused[3], mapped, unused_too[2], in_use, free, top;
    } figures = ((struct figures(*)(void))query)();
    out->allocated = figures.in_use + figures.mapped;
    out->held = figures.arena + figures.mapped;
    return true;
}

static bool ask_jemalloc(struct record_allocator *out)
{
    int (*control)(const char *, void *, size_t *, void *, size_t) = query;
    uint64_t epoch = 1;
    size_t size = sizeof epoch;
    return control("epoch", NULL, NULL, &epoch, size) == 0 &&
           control("stats.allocated", &out->allocated, &size, NULL, 0) == 0 &&
           control("stats.resident", &out->held, &size, NULL, 0) == 0;
}

static bool ask_tcmalloc(struct record_allocator *out)
{
    int (*property)(const char *, size_t *) = query;
    size_t returned = 0;
    bool known = property("generic.current_allocated_bytes", &out->allocated) &&
                 property("generic.heap_size", &out->held) &&
                 property("tcmalloc.pageheap_unmapped_bytes", &returned);
    out->held -= returned;
    return known;
}

/* Of the heap from before an attach, only the size is known. */
static uint64_t guess_older_cost(void)
{
    char statm[96];
    uint64_t rss, anonymous;
    if (os_read_file("/proc/self/statm", statm, sizeof statm) <= 0)
        return LARGEST_COST + 1;
    proc_text_memory(statm, os_page_size(), &rss, &anonymous);
    return anonymous / BYTES_PER_OLDER_CHUNK * COST_PER_FREE_CHUNK;
}

void allocator_stats_note_linked(void)
{
    allocator_stats = (struct record_allocator){0};
    emit_string(allocator_stats.name, sizeof allocator_stats.name, "%s", linked_code_family);
}

void allocator_stats_start(void)
{
    static const struct {
        const char *name, *sign, *query;
        bool (*ask)(struct record_allocator *);
    } KINDS[] = {
        {"jemalloc", "mallctl", "mallctl", ask_jemalloc},
        {"tcmalloc", "tc_malloc", "MallocExtension_GetNumericProperty", ask_tcmalloc},
        {"mimalloc", "mi_malloc", NULL, NULL},
        {"glibc", "gnu_get_libc_version", "mallinfo2", ask_glibc},
        {"musl", "_dl_debug_addr", NULL, NULL},
        {"other", "malloc", NULL, NULL},
    };
    size_t kind = 0;
    while (kind + 1 < sizeof KINDS / sizeof *KINDS &&
           !elf_object_symbol(&next.allocator, KINDS[kind].sign))
        kind++;
    allocator_stats = (struct record_allocator){0};
    emit_string(allocator_stats.name, sizeof allocator_stats.name, "%s", KINDS[kind].name);
    /* When recording starts anew, a thread may still be asking. The allocator has not changed. */
    if (!query && KINDS[kind].query) {
        query = elf_object_function(&next.allocator, KINDS[kind].query);
        if (query)
            ask = KINDS[kind].ask;
    }
    if (linked_code_family)
        allocator_stats_note_linked();
    last_cost = 0;
    older_cost = run.record.is_attached && ask == ask_glibc ? guess_older_cost() : 0;
    next_turn = run.clock_origin + TURN_TIME;
}

void allocator_stats_set_forbidden(bool forbidden)
{
    is_forbidden = forbidden;
}

void allocator_stats_reset_after_fork(void)
{
    question.is_being_asked = question.thread.running = 0;
    is_forbidden = true;
}

bool allocator_stats_take_turn(uint64_t now)
{
    if (now < next_turn)
        return false;
    next_turn = now + TURN_TIME;
    return true;
}

/* This thread may hold the allocator's locks if a signal interrupted it, or if the allocator
 * itself is calling. Only a whole stack can show that neither is so. */
static __attribute__((noinline)) bool is_safe_here(void)
{
    const struct unwind_stack *stack =
        stack_view_has_room(STACK_NEEDED) ? unwind_begin(__builtin_frame_address(0)) : NULL;
    if (!stack)
        return false;
    bool is_safe = stack->cut == RECORD_WHOLE;
    for (unsigned i = 0; i < stack->count && is_safe; i++)
        is_safe = !stack->frames[i].rule.is_signal && !next_is_allocator_code(stack->frames[i].pc);
    unwind_end(stack);
    return is_safe;
}

/* glibc visits every free chunk with the arena locked. Guess their number from how far the heap has
 * fallen since its peak. */
static uint64_t guess_cost(void)
{
    const struct record_counts *counts = &counters_totals.counts;
    uint64_t freed_objects = counts->allocated_objects - counts->live_objects, cost = 0;
    if (ask == ask_glibc && freed_objects) {
        uint64_t chunk = (counts->allocated_bytes - counts->live_bytes) / freed_objects + 1;
        cost = (counters_totals.peak_bytes - counts->live_bytes) / chunk * COST_PER_FREE_CHUNK;
    }
    cost += older_cost;
    return cost > last_cost ? cost : last_cost;
}

static bool is_cheap_now(void)
{
    if (!lock_acquire(&lock_tables))
        return false;
    uint64_t cost = guess_cost(), waited = run_elapsed(os_now()) - allocator_stats.time;
    lock_release(&lock_tables);
    return cost <= TRIFLING_COST || (cost <= LARGEST_COST && cost * TIME_SHARE <= waited);
}

static void answer(void *unused)
{
    (void)unused;
    int saved = errno;
    uint64_t began = os_now();
    question.is_known = ask(&question.figures);
    question.cost = os_now() - began;
    errno = saved;
}

/* The allocator takes every arena's lock, and another thread may have been paused with one. So
 * among several threads, one of ours does the waiting. jemalloc needs its state in that thread's
 * TLS, and there is such state to copy only once the caller has allocated. */
static bool get_answer(bool on_dump_thread)
{
    if (thread_is_programs_only()) {
        if (on_dump_thread || !is_safe_here()) /* glibc then changes its lists without a lock */
            return false;
        answer(NULL);
        return true;
    }
    bool needs_tls = ask == ask_jemalloc;
    if (raw_thread_is_running(&question.thread) || (needs_tls && !thread_self.has_allocated) ||
        (!on_dump_thread && !is_safe_here()))
        return false;
    return raw_thread_start(&question.thread, answer, NULL,
                            needs_tls ? RAW_THREAD_COPIED_TLS : RAW_THREAD_ZEROED_TLS) == 0 &&
           raw_thread_join(&question.thread, LONGEST_WAIT);
}

void allocator_stats_refresh(bool on_dump_thread)
{
    if (!ask || linked_code_count || allocator_stats_are_tools || is_forbidden || !is_cheap_now() ||
        !thread_claim(&question.is_being_asked))
        return;
    if (get_answer(on_dump_thread) && question.is_known && lock_acquire(&lock_tables)) {
        allocator_stats.allocated = question.figures.allocated;
        allocator_stats.held = question.figures.held;
        allocator_stats.time = run_elapsed(os_now());
        /* One slow answer may be a wait for the processor, so it delays the next but ends nothing.
         */
        last_cost = question.cost < LARGEST_COST ? question.cost : LARGEST_COST;
        lock_release(&lock_tables);
    }
    __atomic_store_n(&question.is_being_asked, false, __ATOMIC_RELEASE);
}
