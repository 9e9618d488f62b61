#include "scan/roots.h"

#include "common/emit.h"

/* A running thread may have a block in any register. A blocked one keeps only a few across its
 * calls, each for a variable of its own, so no two are likely to hold blocks of one site. */
enum { RUNNING_THREADS_REGISTERS = 16, BLOCKED_THREADS_REGISTERS = 1 };

#ifdef __x86_64__
enum { RED_ZONE = 128 };
#else
enum { RED_ZONE = 0 };
#endif

static struct scratch *scratch_of(const struct roots *roots)
{
    return roots->window->target->scratch;
}

static void claim(struct roots *roots, struct root_area area, const char *name)
{
    emit_string(area.name, sizeof area.name, "%s", name);
    if (!span_is_empty(area.span))
        SCRATCH_PUSH(scratch_of(roots), &roots->claims, area);
}

/* A coroutine or a signal handler may use a local array as its stack. The frames below the stack
 * pointer are then only suspended. A context's return address shows that, as does the description
 * of the signal stack in a signal's frame. */
static bool runs_on_local_array(struct roots *roots, struct span stack, uintptr_t sp)
{
    const uintptr_t context_return = roots->hints.threads.context_return;
    uintptr_t before[2] = {0, 0};
    struct span rest = {sp, stack.end};
    for (struct window_piece piece; window_next(roots->window, &rest, &piece);) {
        for (size_t i = 0; i < piece.count; i++) {
            const uintptr_t word = piece.words[i], start = before[0];
            const uintptr_t place = piece.address + 8 * i;
            bool is_signal_stack = start > stack.start && start <= sp &&
                                   (uint32_t)before[1] << 1 <= 2 && word <= stack.end - start &&
                                   start + word > place;
            if (is_signal_stack || (word && word == context_return))
                return true;
            before[0] = before[1];
            before[1] = word;
        }
    }
    return false;
}

static void add_stack(struct roots *roots, struct span stack, const struct target_thread *thread)
{
    const uintptr_t sp = thread ? thread->captured.sp : 0;
    if (span_holds(stack, sp) && !runs_on_local_array(roots, stack, sp))
        span_set_add(
            scratch_of(roots), &roots->dead,
            (struct span){stack.start, sp - (thread->state == TARGET_CAPTURED ? 0 : RED_ZONE)});
    claim(roots, (struct root_area){stack, .kind = SCAN_STACK}, thread ? thread->name : "");
}

static uint32_t program_of(const struct roots *roots)
{
    for (uint32_t i = 0; i < roots->modules.count; i++)
        if (roots->modules.items[i].record.is_main)
            return i + 1;
    return 0;
}

static void add_variables(struct roots *roots, const struct glibc_thread *thread, const char *name)
{
    const struct thread_layout *layout = &roots->hints.threads;
    const struct span all = span_shifted(layout->variables, thread->descriptor.start);
    const struct span own = span_shifted(layout->programs, thread->descriptor.start);
    const struct root_area parts[] = {
        {{all.start, own.start}, .kind = SCAN_THREAD_LOCAL},
        {own, SCAN_THREAD_LOCAL, program_of(roots), .origin = own.start},
        {{own.end, all.end}, .kind = SCAN_THREAD_LOCAL},
    };
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        claim(roots, parts[i], name);
    for (size_t i = 0; i < sizeof layout->no_roots / sizeof *layout->no_roots; i++)
        span_set_add(scratch_of(roots), &roots->dead,
                     span_shifted(layout->no_roots[i], thread->descriptor.start));
}

static struct span first_stack(const struct roots *roots)
{
    const struct target *target = roots->window->target;
    const struct target_mapping *mapping =
        target_mapping_at(target, roots->hints.threads.first_stack);
    for (size_t i = 0; !mapping && i < target->mappings.count; i++)
        if (strcmp(target->mappings.items[i].path, "[stack]") == 0)
            mapping = &target->mappings.items[i];
    return mapping ? mapping->span : (struct span){0, 0};
}

/* glibc keeps the stack of a thread that has ended. Until the join, its descriptor has the result.
 * After that, only its table of dynamic variables is still in use. */
static void add_ended_thread(struct roots *roots, const struct glibc_thread *thread)
{
    const uintptr_t vector = thread->descriptor.start + roots->hints.threads.vector;
    if (span_is_empty(thread->stack))
        return;
    struct span kept = {vector, vector + 8};
    if (thread->state == GLIBC_THREAD_UNJOINED)
        kept = (struct span){thread->descriptor.start, thread->stack.end};
    span_set_add(scratch_of(roots), &roots->dead, (struct span){thread->stack.start, kept.start});
    span_set_add(scratch_of(roots), &roots->dead, (struct span){kept.end, thread->stack.end});
}

static const struct target_thread *thread_with_id(const struct target *target, int id,
                                                  size_t *cursor)
{
    /* Both lists are mostly in order of creation, or its reverse. */
    for (size_t step = 0; step < target->threads.count; step++) {
        size_t index = (*cursor + target->threads.count - step) % target->threads.count;
        if (target->threads.items[index].captured.id == id) {
            *cursor = index;
            return &target->threads.items[index];
        }
    }
    return NULL;
}

static void add_threads(struct roots *roots)
{
    const struct target *target = roots->window->target;
    glibc_threads_find(roots->window, &roots->modules, &roots->threads);
    size_t cursor = 0;
    for (size_t i = 0; i < roots->threads.count; i++) {
        const struct glibc_thread *known = &roots->threads.items[i];
        bool is_left_by_fork = known->state == GLIBC_THREAD_UNJOINED && roots->hints.is_forked;
        if (known->state != GLIBC_THREAD_LIVING && !is_left_by_fork) {
            add_ended_thread(roots, known);
            continue;
        }
        const struct target_thread *thread = thread_with_id(target, known->id, &cursor);
        struct span stack = {known->stack.start,
                             known->descriptor.start + roots->hints.threads.variables.start};
        add_stack(roots, span_is_empty(known->stack) ? first_stack(roots) : stack, thread);
        add_variables(roots, known, thread ? thread->name : "");
    }
    /* Without glibc's list, as on musl, only the first stack's bounds are sure. */
    for (size_t i = 0; !roots->threads.count && i < target->threads.count; i++)
        if (span_holds(first_stack(roots), target->threads.items[i].captured.sp))
            add_stack(roots, first_stack(roots), &target->threads.items[i]);
    roots->unseen_registers = 0;
    for (size_t i = 0; i < target->threads.count; i++)
        roots->unseen_registers +=
            target->threads.items[i].state == TARGET_RUNNING   ? RUNNING_THREADS_REGISTERS
            : target->threads.items[i].state == TARGET_BLOCKED ? BLOCKED_THREADS_REGISTERS
                                                               : 0;
}

static void add_area(struct roots *roots, struct root_area area)
{
    struct span rest = area.span;
    while (span_set_next_outside(&roots->dead, &rest, &area.span))
        SCRATCH_PUSH(scratch_of(roots), &roots->areas, area);
}

/* What no claim covers is a plain mapping. Where claims overlap, the lower one has it. */
static void add_mapping(struct roots *roots, const struct target_mapping *mapping,
                        size_t *next_claim)
{
    struct root_area plain = {mapping->span, .kind = SCAN_MAPPING};
    const char *slash = strrchr(mapping->path, '/');
    emit_string(plain.name, sizeof plain.name, "%s", slash ? slash + 1 : mapping->path);
    for (; *next_claim < roots->claims.count; ++*next_claim) {
        struct root_area claimed = roots->claims.items[*next_claim], before = plain;
        const uintptr_t end = claimed.span.end;
        if (claimed.span.start >= mapping->span.end)
            break;
        claimed.span = span_overlap(claimed.span, plain.span);
        if (span_is_empty(claimed.span))
            continue;
        before.span.end = claimed.span.start;
        add_area(roots, before);
        add_area(roots, claimed);
        plain.span.start = claimed.span.end;
        if (end > mapping->span.end)
            break;
    }
    add_area(roots, plain);
}

/* The set gains a span, which lands in order again. */
static void spare(struct roots *roots, struct span kept)
{
    struct span *dead = SPANS_FIND(&roots->dead, kept.start);
    if (span_is_empty(kept) || !dead)
        return;
    const struct span above = {kept.end, dead->end};
    dead->end = kept.start;
    span_set_add(scratch_of(roots), &roots->dead, above);
    span_set_normalize(&roots->dead);
}

void roots_find(struct roots *roots)
{
    struct target *target = roots->window->target;
    roots->areas.count = roots->claims.count = roots->dead.count = 0;
    window_forget(roots->window);
    if (!roots->modules.count)
        target_modules_find(target, &roots->modules);
    for (uint32_t i = 0; i < roots->modules.count; i++)
        claim(roots, (struct root_area){roots->modules.items[i].span, SCAN_GLOBAL, .module = i + 1},
              "");
    claim(roots, (struct root_area){roots->hints.environment, .kind = SCAN_GLOBAL}, "environ");
    add_threads(roots);
    if (roots->hints.list_profilers)
        roots->hints.list_profilers(roots->hints.context, &roots->dead);
    span_set_normalize(&roots->dead);
    spare(roots, roots->hints.environment);
    SPANS_SORT(&roots->claims);
    size_t next_claim = 0;
    for (size_t i = 0; i < target->mappings.count; i++)
        if (target->mappings.items[i].may_hold_pointers)
            add_mapping(roots, &target->mappings.items[i], &next_claim);
}
