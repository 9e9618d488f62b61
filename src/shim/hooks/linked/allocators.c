#include "shim/hooks/linked/allocators.h"

#include "common/proc_text.h"
#include "shim/base/environment.h"
#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/heap/allocator_stats.h"
#include "shim/hooks/allocator/entry_points.h"
#include "shim/hooks/linked/jemalloc_hooks.h"
#include "shim/hooks/linked/patching.h"
#include "shim/loader/coverage.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"
#include "shim/output/live_file.h"
#include "shim/output/live_writer.h"
#include "shim/reach/tracking.h"
#include "shim/recording/lifecycle.h"

#include <errno.h>

static struct hooked_object {
    const struct link_map *link; /* NULL if the place is free */
    uintptr_t bias;
    struct patching patching;
    struct sizer sizers[PLAN_MOST_ALLOCATORS];
    bool awaits_own_hooks;
} objects[LINKED_CODE_OBJECTS];

static const struct link_map *last_at_start; /* NULL while nothing is to be hooked */

static const char *const REFUSALS[] = {
    [PLAN_INLINED] = "the compiler has inlined it",
    [PLAN_UNMOVABLE] = "its code cannot be patched safely",
    [PLAN_CHECKED] = "it checks that its code is unchanged",
};

/* jemalloc's own hooks slow every call down, which only a run with scans has accepted already. */
static bool may_use_own_hooks(const struct plan_allocator *allocator)
{
    return allocator->verdict != PLAN_PATCHED && tracking_is_on && allocator->mallctl &&
           allocator->usable_size;
}

static bool is_hooked(const struct plan_allocator *allocator)
{
    return allocator->verdict == PLAN_PATCHED || may_use_own_hooks(allocator);
}

/* The memory of an allocator whose blocks are unknown must stay among the roots. */
static void publish_code(struct hooked_object *hooked)
{
    struct plan *plan = hooked->patching.plan;
    uint32_t count = 0;
    for (uint32_t i = 0; i < plan->span_count; i++)
        if (is_hooked(&plan->allocators[plan->spans[i].allocator]))
            plan->spans[count++] = plan->spans[i];
    plan->span_count = count;
    __atomic_store_n(&linked_code_plans[hooked - objects], plan, __ATOMIC_RELEASE);
}

/* Returns the families that have been found. */
static unsigned note_allocators(struct hooked_object *hooked, const struct elf_object *object)
{
    const struct plan *plan = hooked->patching.plan;
    unsigned found = 0;
    for (uint32_t i = 0; i < plan->allocator_count; i++) {
        const struct plan_allocator *allocator = &plan->allocators[i];
        found |= 1U << allocator->family;
        if (!is_hooked(allocator)) {
            coverage_note_unhooked(object, allocator->family, REFUSALS[allocator->verdict]);
            continue;
        }
        hooked->awaits_own_hooks |= may_use_own_hooks(allocator);
        linked_code_family = linked_code_family ?: plan_family_name(allocator->family);
        __atomic_store_n(&linked_code_count, linked_code_count + 1, __ATOMIC_RELEASE);
        if (object->dynamic == next.preemptor.dynamic)
            coverage_note_preemptor_seen();
    }
    publish_code(hooked);
    return found;
}

static struct hooked_object *find_free_place(void)
{
    for (struct hooked_object *hooked = objects; hooked < objects + LINKED_CODE_OBJECTS; hooked++)
        if (!hooked->link)
            return hooked;
    return NULL;
}

static unsigned find_families(struct elf_object *object)
{
    unsigned families = coverage_find_signs(object);
    /* CPython's copy serves only its own objects, which have their hooks. */
    if (families && elf_object_symbol(object, MODULES_PYTHON_SYMBOL))
        families &= ~(1U << PLAN_MIMALLOC);
    return families;
}

static void examine(struct elf_object *object, bool may_be_running)
{
    unsigned families = find_families(object);
    if (!families)
        return;
    struct hooked_object *hooked = find_free_place();
    const char *failure = !environment_is_set(OPTION_PATCH) ? "HEAP_PROFILE_PATCH is off"
                          : !hooked                         ? "too many libraries have one"
                          : may_be_running
                              ? "other threads may be running it"
                              : patching_apply(&hooked->patching, object, families, hooked->sizers);
    if (!failure) {
        hooked->link = object->link;
        hooked->bias = object->bias;
        families &= ~note_allocators(hooked, object);
        failure = "has no symbols for it, and no debug file";
    }
    /* A library may never use its copy. If it does, the account of memory shows that. */
    if (families && (!*object->name || object->dynamic == next.preemptor.dynamic))
        coverage_note_unhooked(object, (unsigned)__builtin_ctz(families), failure);
}

/* For a change after recording has begun. */
static void publish_coverage(void)
{
    const bool was_busy = thread_enter();
    if (lifecycle_mode() & LIFECYCLE_MALLOC && lock_acquire(&lock_tables)) {
        emit_string(run.record.unhooked, sizeof run.record.unhooked, "%s",
                    coverage_check(run.options[OPTION_MMAP], false));
        if (linked_code_count)
            allocator_stats_note_linked();
        if (live_writer_is_on && live_writer_is_usable(run_elapsed(os_now())))
            memcpy(live_file->run.unhooked, run.record.unhooked, sizeof run.record.unhooked);
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
}

static void *(*malloc_behind)(size_t size), *(*libc_malloc_behind)(size_t size);

/* Only a malloc that comes ahead of ours has a reason to look for the next. */
static void note_passed_on(void)
{
    static bool has_noticed;
    if (!has_noticed && !__atomic_exchange_n(&has_noticed, true, __ATOMIC_RELAXED)) {
        coverage_note_preemptor_seen();
        publish_coverage();
    }
}

static void *malloc_passed_on(size_t size)
{
    note_passed_on();
    return malloc_behind(size);
}

static void *libc_malloc_passed_on(size_t size)
{
    note_passed_on();
    return libc_malloc_behind(size);
}

/* Only a function in the program's .preinit_array can have started one this early. */
static bool has_other_threads(void)
{
    char stat[512];
    if (thread_is_programs_only())
        return false;
    os_read_file("/proc/self/stat", stat, sizeof stat);
    return proc_text_stat_number(stat, PROC_STAT_THREADS) != 1;
}

/* Without the variable, a program that links the shim may still call HeapProfilerStart. */
static bool is_wanted(void)
{
    struct elf_object program;
    elf_object_open_link(&program, elf_object_list());
    const char *prefix = environment_get(options_table[OPTION_PREFIX].variable);
    return ((prefix && *prefix) || elf_object_needs(&program, "libheapsamp")) &&
           !environment_is_set(OPTION_ONLY_MMAP) &&
           !elf_object_symbol(&next.preemptor, "HeapProfilerStart");
}

void allocators_connect(void)
{
    if (!elf_object_list() || !is_wanted())
        return;
    const bool may_be_running = has_other_threads();
    for (struct elf_object object = {0}; elf_object_next(&object);) {
        /* The names that an allocator library exports have been rebound, or need only another
         * order. */
        if (!*object.name || !entry_points_is_allocator(&object))
            examine(&object, may_be_running);
        last_at_start = object.link;
    }
    if (strcmp(coverage_unhooked(), "malloc") == 0) {
        malloc_behind = entry_points_real.malloc;
        entry_points_real.malloc = malloc_passed_on;
        libc_malloc_behind = entry_points_real.__libc_malloc;
        entry_points_real.__libc_malloc = libc_malloc_passed_on;
    }
}

/* An object's start-up code lies below its dynamic section. */
static bool holds(const struct link_map *link, uintptr_t address)
{
    return address >= link->l_addr && address < (uintptr_t)link->l_ld;
}

/* The object that holds `address`, if dlopen has loaded it. This thread has the loader's lock then.
 */
static const struct link_map *find_newcomer(uintptr_t address)
{
    const struct link_map *link = elf_object_list();
    for (; link != last_at_start->l_next; link = link->l_next)
        if (holds(link, address))
            return NULL;
    while (link && !holds(link, address))
        link = link->l_next;
    return link;
}

/* Returns false if the newcomer is none, but has run its start-up code a second time. */
static bool forget_unloaded(const struct link_map *newcomer)
{
    for (struct hooked_object *hooked = objects; hooked < objects + LINKED_CODE_OBJECTS; hooked++) {
        const struct link_map *link = hooked->link ? elf_object_list() : NULL;
        while (link && (link != hooked->link || link->l_addr != hooked->bias))
            link = link->l_next;
        if (!hooked->link || (link && link != newcomer))
            continue;
        if (link && patching_is_in_place(&hooked->patching))
            return false;
        __atomic_store_n(&linked_code_plans[hooked - objects], NULL, __ATOMIC_RELEASE);
        patching_forget(&hooked->patching);
        hooked->link = NULL;
    }
    return true;
}

/* Start-up may have come from inside the allocator, which must not be entered again from there. */
static bool install_own_hooks(struct hooked_object *hooked)
{
    const struct plan *plan = hooked->patching.plan;
    bool has_failed = false;
    for (uint32_t i = 0; i < plan->allocator_count; i++) {
        const struct plan_allocator *allocator = &plan->allocators[i];
        if (!may_use_own_hooks(allocator) || jemalloc_hooks_install(allocator, &hooked->sizers[i]))
            continue;
        struct elf_object object;
        elf_object_open_link(&object, hooked->link);
        coverage_note_unhooked(&object, allocator->family, REFUSALS[allocator->verdict]);
        hooked->patching.plan->allocators[i].mallctl = 0;
        publish_code(hooked);
        has_failed = true;
    }
    return has_failed;
}

void allocators_before_constructors(uintptr_t address)
{
    if (!last_at_start)
        return;
    const int saved = errno;
    const uint32_t count = linked_code_count;
    const char *unhooked = coverage_unhooked();
    const struct link_map *newcomer = find_newcomer(address);
    if (newcomer) {
        struct elf_object object;
        const bool was_busy = thread_enter();
        elf_object_open_link(&object, newcomer);
        if (forget_unloaded(newcomer))
            examine(&object, false);
        thread_leave(was_busy);
    }
    bool has_news = linked_code_count != count || coverage_unhooked() != unhooked;
    for (struct hooked_object *hooked = objects; hooked < objects + LINKED_CODE_OBJECTS; hooked++)
        if (hooked->link && __atomic_exchange_n(&hooked->awaits_own_hooks, false, __ATOMIC_RELAXED))
            has_news |= install_own_hooks(hooked);
    if (has_news)
        publish_coverage();
    errno = saved;
}
