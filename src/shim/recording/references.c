#include "shim/recording/references.h"

#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/cpu/watchpoint.h"
#include "shim/loader/next.h"
#include "shim/reach/call_sites.h"
#include "shim/reach/leads.h"
#include "shim/reach/starts.h"
#include "shim/recording/recorder.h"
#include "shim/stack/unwind.h"

#include <errno.h>

enum {
    MOST_WORDS = 256,    /* of a block, that may be its count */
    LARGEST_COUNT = 999, /* far below the upper half of any pointer */
    MOST_CHANGES = 32,
    MOST_WRITES = 512,
    MOST_FRAMES = 128,
    /* So many watchpoints are free, and then one in each period. Some writes cost as much as one.
     */
    FREE_WATCHES = 4000,
    WATCH_PERIOD = 1000000,
    WRITES_PER_WATCH = 8,
    /* Once a word has behaved like a count, another is tried for one block in so many. */
    DOUBT_ODDS = 8,
};

struct change {
    uint16_t place;  /* of a rise; 0 for a fall, and for the reference that a block begins with */
    uint16_t count;  /* before it */
    uint16_t shared; /* outer frames in common with the change before */
};

static struct watch {
    const void *block; /* NULL if this is free */
    unsigned site, offset;
    unsigned idle; /* allocations since the last write */
    struct watchpoint point;
    uint64_t writes;
    uint32_t count;
    bool has_fallen;
    unsigned change_count;
    unsigned shared; /* outer frames that `stack` has in common with the last of `changes` */
    struct change changes[MOST_CHANGES];
    uint32_t stack[MOST_FRAMES]; /* of the last write, outermost first */
} watches[WATCHPOINT_LIMIT];

static uint32_t is_in_use;
static uint64_t paid_until, draws;
static bool has_warned;

static unsigned random_below(unsigned limit)
{
    return (unsigned)(key_mix(0, ++draws) >> 32) % limit;
}

static unsigned place_of(const struct unwind_stack *stack)
{
    static struct call_stack place;
    place.count = 0;
    for (unsigned i = stack->count; i-- > 0 && place.count < CALL_SITE_FRAMES;) {
        if (stack->frames[i].rule.is_hidden)
            continue;
        /* The trap comes after the write. */
        place.addresses[place.count] = stack->frames[i].pc - (i + 1 == stack->count);
        place.modules[place.count++] = stack->frames[i].rule.module;
    }
    if (!lock_acquire(&lock_tables))
        return 0;
    const unsigned id = call_sites_find(&place, SIZE_MAX);
    lock_release(&lock_tables);
    return id;
}

static void keep_stack(struct watch *watch, const struct unwind_stack *stack)
{
    const unsigned depth = stack->count < MOST_FRAMES ? stack->count : MOST_FRAMES;
    for (unsigned i = 0; i < depth; i++) {
        if (i < watch->shared && watch->stack[i] != (uint32_t)stack->frames[i].pc)
            watch->shared = i;
        watch->stack[i] = (uint32_t)stack->frames[i].pc;
    }
    watch->shared = watch->shared < depth ? watch->shared : depth;
}

/* The latest changes have brought the count back to where it was. They cancel if one call made them
 * all, but not the change before them: otherwise the fall may belong to an earlier rise. */
static void cancel_balanced_call(struct watch *watch)
{
    unsigned first = watch->change_count - 1, within = MOST_FRAMES;
    for (; first && watch->changes[first].count != watch->count; first--)
        within = within < watch->changes[first].shared ? within : watch->changes[first].shared;
    if (first && within > watch->changes[first].shared) {
        watch->change_count = first;
        watch->shared = watch->changes[first].shared;
    }
}

/* Returns whether the word may still be a count. */
static bool add_change(struct watch *watch, uint32_t count, const struct unwind_stack *stack)
{
    const uint32_t before = watch->count;
    if (count == before)
        return watch->change_count <= 1; /* a constructor may write it twice */
    const bool is_first = !watch->change_count, rises = count == before + 1 && before;
    if (count > LARGEST_COUNT || watch->change_count == MOST_CHANGES ||
        !(is_first || rises || count + 1 == before))
        return false;
    const unsigned place = rises ? place_of(stack) : 0;
    keep_stack(watch, stack);
    watch->changes[watch->change_count++] =
        (struct change){(uint16_t)place, (uint16_t)before, (uint16_t)watch->shared};
    watch->shared = MOST_FRAMES;
    watch->count = count;
    if (count < before) {
        watch->has_fallen = true;
        cancel_balanced_call(watch);
    }
    return place || !rises;
}

/* A write that is missed here shows at the next, or in the count that a scan finds. */
static void on_write(const ucontext_t *context, bool was_busy)
{
    if (was_busy || !thread_claim(&is_in_use))
        return;
    for (struct watch *watch = watches; watch < watches + WATCHPOINT_LIMIT; watch++) {
        const uint64_t writes = watchpoint_writes(&watch->point);
        if (writes <= watch->writes)
            continue;
        uint32_t count;
        const struct unwind_stack *stack = unwind_begin_interrupted(context);
        if (!stack || writes != ++watch->writes || writes > MOST_WRITES ||
            !leads_copy(&count, (const char *)watch->block + watch->offset, sizeof count) ||
            !add_change(watch, count, stack))
            watchpoint_clear(&watch->point);
        if (stack)
            unwind_end(stack);
        watch->idle = 0;
        paid_until += WATCH_PERIOD / WRITES_PER_WATCH;
    }
    __atomic_store_n(&is_in_use, false, __ATOMIC_RELEASE);
}

/* A word that has only risen may as well be a length. Returns false if the places do not fit. */
static bool list_rises(const struct watch *watch, uint16_t places[CALL_EVENT_RISES])
{
    for (unsigned i = 0; watch->has_fallen && i < watch->change_count; i++) {
        const uint16_t place = watch->changes[i].place;
        unsigned slot = 0;
        while (place && slot < CALL_EVENT_RISES && places[slot] && places[slot] != place)
            slot++;
        if (slot == CALL_EVENT_RISES)
            return false;
        places[slot] = place ?: places[slot];
    }
    return true;
}

/* From a block that is in use, where a count is not 0. */
static void choose_word(const struct watch *watch)
{
    static uint32_t words[MOST_WORDS];
    size_t count = starts_size((uintptr_t)watch->block) / sizeof *words;
    count = count < MOST_WORDS ? count : MOST_WORDS;
    if (!count || !leads_copy(words, watch->block, count * sizeof *words))
        return;
    for (unsigned i = 0, candidates = 0; i < count; i++)
        if (words[i] && words[i] <= LARGEST_COUNT && !random_below(++candidates))
            call_sites_at(watch->site)->count_word = (uint16_t)(i + 1);
}

static void end(struct watch *watch, bool is_freed)
{
    struct call_event event = {.kind = EVENT_COUNT_RAISED,
                               .site = (uint16_t)watch->site,
                               .place = (uint16_t)watch->site,
                               .owner = (uint16_t)watch->site,
                               .offset = (uint16_t)watch->offset,
                               .count = (uint16_t)watch->count,
                               .weight = 1};
    const bool is_known = watch->point.ring && list_rises(watch, event.rises);
    watchpoint_clear(&watch->point);
    if (is_known && event.rises[0])
        recorder_publish_modules();
    if (is_freed) {
        event.kind = EVENT_RELEASED;
        if (is_known && event.rises[0])
            leads_note(event);
    } else if (leads_is_stamped((uintptr_t)watch->block, watch->site)) {
        if (is_known && watch->count)
            leads_stamp((uintptr_t)watch->block, event);
        if (!is_known || !watch->has_fallen || !random_below(DOUBT_ODDS))
            choose_word(watch);
    }
    __atomic_store_n(&watch->block, NULL, __ATOMIC_RELAXED);
}

static void set_watchpoint(struct watch *watch)
{
    const bool was_busy = thread_enter();
    /* The signal is safe only with a shared glibc. */
    const int error =
        next.libc.dynamic
            ? watchpoint_set(&watch->point, (uintptr_t)watch->block + watch->offset, on_write)
            : ENOTSUP;
    if (error && !has_warned)
        log_warning(
            "references are not watched: cannot set a watchpoint (%s). That takes x86-64, glibc, "
            "kernel.perf_event_paranoid of 2 or less, and no seccomp filter",
            os_error_text(error));
    has_warned |= error != 0;
    thread_leave(was_busy);
}

/* Until one of a call site's blocks has stayed, there is no word to watch. */
static void begin(struct watch *watch, const void *block, size_t size, unsigned site)
{
    const uint64_t now = os_now_coarse(), credit = (uint64_t)FREE_WATCHES * WATCH_PERIOD;
    if (paid_until + credit < now)
        paid_until = now - credit;
    if (paid_until > now)
        return;
    const unsigned word = call_sites_at(site)->count_word;
    *watch = (struct watch){block, site, .offset = (word - 1) * sizeof(uint32_t)};
    leads_stamp((uintptr_t)block, (struct call_event){.kind = EVENT_MARKED});
    if (word && word * sizeof(uint32_t) <= size) {
        paid_until += WATCH_PERIOD;
        set_watchpoint(watch);
    }
}

/* A lost block is never heard of again, but a healthy one may only be waiting. So the watches give
 * up after 2, 16, 128 and 1,024 idle allocations, and a new block gets the most patient free one.
 */
void references_add(const void *block, size_t size)
{
    const unsigned site = leads_site_at((uintptr_t)block);
    if (!site)
        return;
    bool *is_watched = &call_sites_at(site)->is_watched;
    if (size == (size_t)run.options[OPTION_REFERENCES])
        __atomic_store_n(is_watched, true, __ATOMIC_RELAXED);
    if (!__atomic_load_n(is_watched, __ATOMIC_RELAXED) || thread_self.busy ||
        !thread_claim(&is_in_use))
        return;
    struct watch *vacant = NULL;
    for (unsigned i = 0; i < WATCHPOINT_LIMIT; i++) {
        struct watch *watch = &watches[i];
        if (watch->block == block ||
            (watch->block && ++watch->idle > 2U << 3 * i && random_below(2)))
            end(watch, false);
        vacant = watch->block ? vacant : watch;
    }
    if (vacant)
        begin(vacant, block, size, site);
    __atomic_store_n(&is_in_use, false, __ATOMIC_RELEASE);
}

void references_remove(const void *block)
{
    for (struct watch *watch = watches; watch < watches + WATCHPOINT_LIMIT; watch++) {
        if (__atomic_load_n(&watch->block, __ATOMIC_RELAXED) != block || thread_self.busy ||
            !thread_claim(&is_in_use))
            continue;
        if (watch->block == block)
            end(watch, true);
        __atomic_store_n(&is_in_use, false, __ATOMIC_RELEASE);
    }
}
