/* The planner: reads a request on its standard input, and writes the reply to its standard output
 * (common/patch_plan.h). The shim starts it, so that reading symbols and decoding instructions
 * happen outside the user's process. */
#include "planner/call_graph.h"
#include "planner/detour.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_SECONDS = 30 };

static struct plan_request request;
static struct plan_reply reply;

/* All of an allocator's entry points, or none: one free that went unseen would look like a leak. */
static enum plan_verdict add_patches(const struct object *object, const struct allocator *allocator,
                                     uint8_t index)
{
    struct plan *plan = &reply.plan;
    const uint32_t patch_count = plan->patch_count, code_size = plan->code_size;
    for (size_t i = 0; i < allocator->entries.count; i++) {
        const struct entry *entry = &allocator->entries.items[i];
        if (!request.hooks[entry->shape.kind])
            continue;
        if (!detour_add(object, entry, &request, &reply)) {
            plan->patch_count = patch_count;
            plan->code_size = code_size;
            return PLAN_UNMOVABLE;
        }
        plan->patches[plan->patch_count - 1].allocator = index;
        if (entry->shape.kind >= PATCH_MMAP)
            request.hooks[entry->shape.kind] = 0;
    }
    return PLAN_PATCHED;
}

static void add_allocator(const struct object *object, const struct allocator *allocator)
{
    const uint8_t index = (uint8_t)reply.plan.allocator_count++;
    struct plan_allocator *out = &reply.plan.allocators[index];
    *out = allocator->plan;
    uintptr_t *const functions[] = {&out->usable_size, &out->mallctl, &out->mallctlnametomib,
                                    &out->heap_visit_blocks};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        *functions[i] += *functions[i] ? request.bias : 0;
    if (out->verdict != PLAN_PATCHED)
        return;
    /* ClickHouse refuses to start if its code in memory does not have this checksum. */
    out->verdict = elf_file_section(&object->file, ".clickhouse.hash")
                       ? PLAN_CHECKED
                       : add_patches(object, allocator, index);
}

static bool add_spans(const struct object *object)
{
    struct plan *plan = &reply.plan;
    for (size_t i = 0; i < object->functions.count; i++) {
        const struct function *function = &object->functions.items[i];
        const struct span span = {request.bias + function->start, request.bias + function->end};
        struct plan_span *last = plan->span_count ? &plan->spans[plan->span_count - 1] : NULL;
        if (!function->allocator)
            continue;
        if (last && last->span.end == span.start && last->allocator == function->allocator - 1)
            last->span.end = span.end;
        else if (plan->span_count < PLAN_MOST_SPANS)
            plan->spans[plan->span_count++] = (struct plan_span){span, function->allocator - 1};
        else
            return false;
    }
    return true;
}

int main(void)
{
    /* The program waits meanwhile, and has left all signals blocked. */
    sigset_t none;
    sigemptyset(&none);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(MOST_SECONDS);

    if (isatty(STDIN_FILENO) || fread(&request, sizeof request, 1, stdin) != 1 ||
        request.version != PLAN_VERSION) {
        fputs(PLAN_PROGRAM ": only libheapsamp.so of the same release can use this program\n",
              stderr);
        return EXIT_FAILURE;
    }
    request.path[sizeof request.path - 1] = '\0';
    static struct object object;
    static allocator_list allocators;
    if (!object_open(&object, request.path))
        return EXIT_FAILURE;
    allocators = entries_find(&object, request.families);
    call_graph_study(&object, &allocators);
    for (size_t i = 0; i < allocators.count; i++)
        add_allocator(&object, &allocators.items[i]);
    return add_spans(&object) && fwrite(&reply, sizeof reply, 1, stdout) == 1 && !fflush(stdout)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
