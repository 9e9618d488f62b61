#include "shim/time/accounts.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/python/mixed_stack.h"
#include "shim/python/python.h"
#include "shim/stack/unwind.h"
#include "shim/time/time_store.h"

#include <string.h>
#include <sys/prctl.h>

enum {
    /* Later threads are told apart by name alone, so that a thread for each request costs no
     * memory. */
    MOST_DISTINCT_THREADS = 1024,
    ROUTINES = 256,
    LONGEST_SHORT_LIFE = 20000000, /* two ticks of the slowest kernel */
    MOST_STACKED_SIGNALS = 3,
    HANDLER_WAIT = 100000,
    MOST_HANDLER_WAITS = 10000,
    /* Starting and ending threads, and the shim's own, take some time that no timer sees. */
    UNSAMPLED_SHARE = 4,
    LEAST_UNSAMPLED = 100000000,
};

struct time_table *accounts_table;

static struct time_filter filter;
static uint64_t began_at, process_cpu_at_start;
static uint32_t serials;

/* The kernel looks at timers only on its tick, so most threads that live for a millisecond get no
 * sample. Their time goes where the latest thread with the same start routine had its first. Each
 * word is half a hash of the routine, and a site. */
static uint64_t first_samples[ROUTINES];

static uint64_t *first_sample_of(uintptr_t routine, uint64_t *tag)
{
    uint64_t hash = key_mix(0, routine);
    *tag = hash >> 32 << 32;
    return &first_samples[hash % ROUTINES];
}

uint64_t accounts_process_cpu(void)
{
    return os_read_clock(CLOCK_PROCESS_CPUTIME_ID) - process_cpu_at_start;
}

void accounts_begin(struct time_table *table, struct time_filter new_filter)
{
    filter = new_filter;
    began_at = os_now();
    process_cpu_at_start += accounts_process_cpu();
    serials = 0;
    memset(first_samples, 0, sizeof first_samples);
    __atomic_store_n(&accounts_table, table, __ATOMIC_SEQ_CST);
}

void accounts_open(struct timed_thread *thread)
{
    uint64_t cpu = timed_threads_cpu(thread->id);
    thread->account =
        (struct thread_account){.cpu_at_start = cpu,
                                .cpu_charged = cpu,
                                .serial = serials < MOST_DISTINCT_THREADS ? ++serials : 0,
                                .is_filtered_out = filter.passes};
}

void accounts_note_elapsed(struct time_table *table)
{
    __atomic_store_n(&table->elapsed, os_now() - began_at, __ATOMIC_RELAXED);
}

static __attribute__((noinline)) uint32_t look_up_thread(struct time_table *table,
                                                         const struct timed_thread *thread)
{
    char name[RECORD_THREAD_NAME_SIZE + 1] = "", path[48];
    if (thread->id == thread_id()) {
        OS_CALL(SYS_prctl, PR_GET_NAME, name);
    } else {
        emit_string(path, sizeof path, "/proc/self/task/%d/comm", thread->id);
        long length = os_read_file(path, name, sizeof name);
        name[length > 0 ? length - 1 : 0] = '\0';
    }
    uint32_t known = __atomic_load_n(&thread->account.entry, __ATOMIC_RELAXED);
    return known && !name[0]
               ? known
               : time_store_add_thread(table, thread->account.serial, thread->id, name);
}

uint32_t accounts_thread_entry(struct time_table *table, struct timed_thread *thread)
{
    struct thread_account *account = &thread->account;
    uint32_t generation = __atomic_load_n(&thread_name_generation, __ATOMIC_RELAXED);
    if (__atomic_load_n(&account->name_generation, __ATOMIC_ACQUIRE) != generation) {
        __atomic_store_n(&account->entry, look_up_thread(table, thread), __ATOMIC_RELAXED);
        __atomic_store_n(&account->name_generation, generation, __ATOMIC_RELEASE);
    }
    return __atomic_load_n(&account->entry, __ATOMIC_RELAXED);
}

/* What the shim calls for its own work is the shim's time too, so the stack ends in the shim. */
static struct unwind_stack up_to_shim(struct unwind_stack stack)
{
    unsigned count = stack.count;
    while (count && !stack.frames[count - 1].rule.is_hidden)
        count--;
    stack.count = count ?: stack.count;
    return stack;
}

enum activity { RUNNING, IN_SHIM, BLOCKED };

static uint32_t site_of(struct time_table *table, struct timed_thread *thread,
                        const struct unwind_stack *stack, enum activity activity)
{
    const bool is_blocked = activity == BLOCKED;
    unsigned capacity, count = 0;
    uintptr_t *addresses = stack && python_has_frames() ? unwind_scratch(stack, &capacity) : NULL;
    struct unwind_stack shortened;
    if (stack && activity == IN_SHIM) {
        shortened = up_to_shim(*stack);
        stack = &shortened;
    }
    if (addresses)
        count =
            mixed_stack_addresses(stack, is_blocked ? &thread->sleeper : NULL, addresses, capacity);
    enum record_cut cut = !stack                       ? RECORD_CUT_UNWIND
                          : count && count == capacity ? RECORD_CUT_DEPTH
                                                       : stack->cut;
    uint32_t node = count   ? time_store_add_mixed_stack(table, stack, addresses, count, &cut)
                    : stack ? time_store_add_stack(table, stack, &cut)
                            : 0;
    return time_store_add_site(table, accounts_thread_entry(table, thread), node, cut, is_blocked);
}

uint32_t accounts_blocked_site(struct time_table *table, struct timed_thread *thread,
                               const struct unwind_stack *stack)
{
    if (!thread->sleeper.descriptor)
        thread->sleeper.descriptor = timed_threads_descriptor(thread->id);
    return site_of(table, thread, stack, BLOCKED);
}

/* Returns the CPU time up to `now` that has not been charged. The caller must charge it. */
static uint64_t take_cpu(struct thread_account *account, uint64_t now)
{
    uint64_t charged = __atomic_load_n(&account->cpu_charged, __ATOMIC_RELAXED);
    while (charged < now && !__atomic_compare_exchange_n(&account->cpu_charged, &charged, now, true,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    return charged < now ? now - charged : 0;
}

static void add_sample(struct time_table *table, struct timed_thread *thread,
                       const ucontext_t *context, bool is_in_shim, uint64_t cpu, uint64_t wall)
{
    /* Signals that fall due together, as the program's own timer's do with ours, stack up. The time
     * was spent before either. */
    for (int i = 0; i < MOST_STACKED_SIGNALS; i++)
        context = machine_context_behind(context) ?: context;
    const struct unwind_stack *stack = unwind_begin_interrupted(context);
    uint32_t site = site_of(table, thread, stack, is_in_shim ? IN_SHIM : RUNNING);
    if (stack)
        unwind_end(stack);
    uint32_t before = __atomic_exchange_n(&thread->account.running_site, site, __ATOMIC_ACQ_REL);
    if (!before && thread->routine) {
        uint64_t tag, *first = first_sample_of(thread->routine, &tag);
        __atomic_store_n(first, tag | site, __ATOMIC_RELEASE);
    }
    /* The time between two samples belongs to both. But a sample that is far overdue was held up by
     * one long system call, which is where it strikes. */
    uint64_t shared = before ? (cpu < table->period ? cpu : table->period) / 2 : 0;
    time_store_charge(table, before, shared, 0);
    time_store_charge(table, site, cpu - shared, wall);
    __atomic_fetch_add(&table->samples, 1, __ATOMIC_RELAXED);
    accounts_note_elapsed(table);
}

uint64_t accounts_add_running(struct timed_thread *thread, const ucontext_t *context,
                              bool is_in_shim)
{
    struct thread_account *account = &thread->account;
    __atomic_store_n(&thread->is_sampling, true, __ATOMIC_SEQ_CST);
    struct time_table *table = __atomic_load_n(&accounts_table, __ATOMIC_SEQ_CST);
    uint64_t now = timed_threads_cpu(0), spent = now - account->cpu_at_start;
    if (table) {
        uint64_t cpu = take_cpu(account, now);
        uint64_t wall = __atomic_exchange_n(&account->wall_owed, 0, __ATOMIC_RELAXED);
        bool is_filtered_out = filter.passes && !filter.passes(filter.argument);
        __atomic_store_n(&account->is_filtered_out, is_filtered_out, __ATOMIC_RELAXED);
        if (is_filtered_out)
            __atomic_store_n(&account->running_site, 0, __ATOMIC_RELAXED);
        else
            add_sample(table, thread, context, is_in_shim, cpu, wall);
    }
    __atomic_store_n(&thread->is_sampling, false, __ATOMIC_RELEASE);
    return spent;
}

/* On crowded cores a longer thread can miss every tick too. Another's stack is no guess for that.
 */
static uint32_t site_without_sample(struct time_table *table, struct timed_thread *thread,
                                    uint64_t cpu)
{
    uint64_t tag, first = __atomic_load_n(first_sample_of(thread->routine, &tag), __ATOMIC_ACQUIRE);
    const struct time_site *like = first >> 32 == tag >> 32 && cpu <= LONGEST_SHORT_LIFE
                                       ? TIME_TABLE_AT(site, table, (uint32_t)first)
                                       : NULL;
    uint32_t node = like              ? like->node
                    : thread->routine ? time_store_add_function(table, thread->routine)
                                      : 0;
    return time_store_add_site(table, accounts_thread_entry(table, thread), node,
                               like ? like->cut : RECORD_CUT_UNWIND, false);
}

void accounts_settle(struct time_table *table, struct timed_thread *thread)
{
    struct thread_account *account = &thread->account;
    uint64_t cpu = take_cpu(account, timed_threads_cpu(thread->id));
    uint64_t wall = __atomic_exchange_n(&account->wall_owed, 0, __ATOMIC_RELAXED);
    if (__atomic_load_n(&account->is_filtered_out, __ATOMIC_RELAXED) || !(cpu || wall))
        return;
    accounts_thread_entry(table, thread);
    uint32_t site = __atomic_load_n(&account->running_site, __ATOMIC_ACQUIRE);
    time_store_charge(table, site ?: site_without_sample(table, thread, cpu), cpu, wall);
}

static void add_cpu(const struct time_table *table, struct time_site *site, void *sum)
{
    (void)table;
    *(uint64_t *)sum += __atomic_load_n(&site->cpu, __ATOMIC_RELAXED);
}

bool accounts_end(bool has_wall)
{
    struct time_table *table = __atomic_exchange_n(&accounts_table, NULL, __ATOMIC_SEQ_CST);
    uint64_t total = accounts_process_cpu(), charged = table->dropped;
    int waits = 0;
    struct timed_thread *thread;
    for (uint32_t place = 0; (thread = timed_threads_next(&place));) {
        while (__atomic_load_n(&thread->is_sampling, __ATOMIC_SEQ_CST) &&
               ++waits < MOST_HANDLER_WAITS)
            os_wait(&thread->is_sampling, true, HANDLER_WAIT);
        accounts_settle(table, thread);
    }
    accounts_note_elapsed(table);
    time_table_for_sites(table, add_cpu, &charged);
    uint64_t missing = total > charged && !filter.passes && !has_wall ? total - charged : 0;
    table->unsampled = missing > total / UNSAMPLED_SHARE && missing > LEAST_UNSAMPLED ? missing : 0;
    return waits < MOST_HANDLER_WAITS;
}
