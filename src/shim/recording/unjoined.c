#include "shim/recording/unjoined.h"

#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/base/seccomp.h"
#include "shim/heap/counters.h"
#include "shim/heap/sample_interval.h"
#include "shim/heap/sites.h"
#include "shim/output/live_writer.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    GRACE = 100 * 1000 * 1000, /* nanoseconds */
    MOST_WAITING = 256,
    KEPT_BELOW = 16384, /* As a thread ends, glibc gives back the stack further down than this. */
    DESCRIPTOR_SIZE = 2048,
    MOST_PAGES = 256,
    /* Mappings have a table of their own, so among the blocks their kind can stand for a stack. */
    BLOCKS_STACK = RECORD_MMAP,
};

struct ended {
    pthread_t thread;
    uintptr_t low, high;
    uint64_t time;
    uint32_t site;
};

/* Oldest first. */
static struct {
    struct ended threads[MOST_WAITING];
    uint32_t count;
    uint64_t run;
} waiting;

static bool begin(bool *was_busy)
{
    *was_busy = thread_enter();
    if (!lock_acquire(&lock_tables)) {
        thread_leave(*was_busy);
        return false;
    }
    /* A forked child reuses the stacks of its parent's threads. */
    if (waiting.run != run.record.id)
        waiting.count = 0;
    waiting.run = run.record.id;
    return true;
}

static void end(bool was_busy)
{
    lock_release(&lock_tables);
    thread_leave(was_busy);
}

uint64_t unjoined_find_creator(const void *origin)
{
    bool was_busy = thread_enter();
    const struct unwind_stack *stack = unwind_begin(origin);
    uint64_t site = 0, generation = 0;
    if (stack && lock_acquire(&lock_tables)) {
        if (run.is_active)
            site = sites_find(stack, RECORD_THREAD, thread_name_id(),
                              sample_interval_site_budget(counters_totals.counts.live_bytes));
        generation = run.generation;
        lock_release(&lock_tables);
    }
    if (stack)
        unwind_end(stack);
    thread_leave(was_busy);
    return site ? generation << 32 | site : 0;
}

struct page_count {
    uintptr_t first_page;
    size_t count, resident;
};

/* Slower than mincore, which systemd's usual filter answers by killing the process. */
static void count_in_page_map(void *context)
{
    enum { BATCH = 32, PRESENT_BIT = 63 };
    struct page_count *pages = context;
    uint64_t entries[BATCH];
    int file = os_open("/proc/thread-self/pagemap", O_RDONLY, 0);
    if (file < 0)
        return;
    if (OS_CALL(SYS_lseek, file, pages->first_page * sizeof *entries, SEEK_SET) >= 0)
        for (size_t done = 0;
             done < pages->count && os_read(file, entries, sizeof entries) == sizeof entries;
             done += BATCH)
            for (size_t i = 0; i < BATCH && done + i < pages->count; i++)
                pages->resident += entries[i] >> PRESENT_BIT;
    os_close(file);
}

static uint64_t resident_bytes(const struct ended *ended)
{
    unsigned char states[MOST_PAGES];
    size_t page = os_page_size(), resident = 0;
    uintptr_t low = ended->low & ~(page - 1);
    size_t count = (ended->high - low + page - 1) / page;
    count = count < MOST_PAGES ? count : MOST_PAGES;
    if (seccomp_has_inherited_filter()) {
        struct page_count pages = {low / page, count, 0};
        os_with_files(count_in_page_map, &pages);
        return pages.resident * page;
    }
    if (OS_CALL(SYS_mincore, low, count * page, states) != 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        resident += states[i] & 1;
    return resident * page;
}

static void discharge(pthread_t thread)
{
    struct sample sample;
    if (!blocks_may_be_sampled((void *)thread) ||
        !blocks_take((void *)thread, BLOCKS_STACK, &sample))
        return;
    uint64_t now = run_elapsed(os_now());
    counters_remove(&sample, now);
    if (live_writer_is_on)
        live_writer_update_site(sample.site, now);
}

static void charge(const struct ended *ended)
{
    struct sample sample = {.address = ended->thread,
                            .weight = {resident_bytes(ended), 1, 0},
                            .birth = run_elapsed(os_now()),
                            .site = ended->site,
                            .kind = BLOCKS_STACK};
    discharge(ended->thread);
    if (!run.is_active || !sample.weight.bytes || !blocks_reserve(sample.address))
        return;
    counters_add(&sample);
    if (live_writer_is_on)
        live_writer_add_sample(&sample);
    blocks_put(&sample);
}

static void forget(uint32_t index)
{
    waiting.count--;
    for (uint32_t i = index; i < waiting.count; i++)
        waiting.threads[i] = waiting.threads[i + 1];
}

static void charge_older_than(uint64_t time)
{
    while (waiting.count && (waiting.count == MOST_WAITING || waiting.threads->time < time)) {
        charge(waiting.threads);
        forget(0);
    }
}

/* libc has no way to ask that does not allocate. Every thread's state lies equally far from its
 * descriptor. */
void unjoined_note_detach(pthread_t thread)
{
    struct thread_state *state =
        (struct thread_state *)(thread + ((uintptr_t)&thread_self - pthread_self()));
    __atomic_store_n(&state->is_detached, true, __ATOMIC_SEQ_CST);
}

void unjoined_add(uint64_t creator)
{
    bool was_busy;
    if (!begin(&was_busy))
        return;
    /* Asked under the lock, so that a detach either shows here or finds the entry. */
    const bool is_detached = __atomic_exchange_n(&thread_self.is_detached, false, __ATOMIC_SEQ_CST);
    if (run.is_active && creator >> 32 == run.generation && !is_detached) {
        uint64_t now = os_now();
        uintptr_t top = pthread_self() > (uintptr_t)&thread_self ? pthread_self() + DESCRIPTOR_SIZE
                                                                 : (uintptr_t)(&thread_self + 1);
        uintptr_t here = (uintptr_t)__builtin_frame_address(0);
        charge_older_than(now - GRACE);
        waiting.threads[waiting.count++] =
            (struct ended){pthread_self(), here - KEPT_BELOW, top, now, (uint32_t)creator};
    }
    end(was_busy);
}

void unjoined_remove(pthread_t thread)
{
    bool was_busy;
    if (!begin(&was_busy))
        return;
    uint32_t index = 0;
    while (index < waiting.count && waiting.threads[index].thread != thread)
        index++;
    if (index < waiting.count)
        forget(index);
    else
        discharge(thread);
    end(was_busy);
}

void unjoined_flush(void)
{
    bool was_busy;
    if (!__atomic_load_n(&waiting.count, __ATOMIC_RELAXED) || !begin(&was_busy))
        return;
    charge_older_than(UINT64_MAX);
    end(was_busy);
}
