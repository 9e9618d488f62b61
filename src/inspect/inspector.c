#include "inspect/inspector.h"

#include "heaps/native/native.h"
#include "heaps/native/regions.h"
#include "inspect/core_gaps.h"
#include "inspect/holding.h"
#include "inspect/profiled/sampled.h"
#include "inspect/tally.h"
#include "process/process.h"
#include "scan/losses.h"
#include "scan/mark.h"
#include "scan/profiled/profiled_scan.h"
#include "scan/sweep.h"
#include "util/intern.h"
#include "util/progress.h"
#include "util/readable.h"

/* After this long, a running process's losses are left unconfirmed. */
#define PATIENCE (60000 * MILLISECOND)

enum { MOST_READINGS = 4, MOST_PROBLEMS = 3 };

struct job {
    struct heap listing; /* The native heap, as the scan sees it. */
    struct inspection *inspection;
    struct subject subject;
    struct program program;
    struct native_heap heap;
    struct scan scan;
    struct heap_view view;
    struct walk walk;
    struct guide guide;          /* The shim's, or zeros. */
    uint64_t *is_plainly_marked; /* Before the passes that confirm. */
    uint64_t hurry_at;
    bool has_broken_walk;
    /* Kept from the target until the blocks are listed, which needs the present memory. */
    const void *(*copy_view)(struct target *target, uintptr_t address, size_t size);
};

static void yield(void *context)
{
    struct job *job = context;
    struct scan *scan = &job->scan;
    /* So few could not be called lost, however many passes agreed. */
    scan->must_hurry = process_now() > job->hurry_at ||
                       scan->blocks.count - scan->marked_count <= scan->roots.unseen_registers;
    progress_step(scan->passes, 0);
}

static void note(struct job *job, const char *text)
{
    vector_push(&job->inspection->notes, intern(text));
}

/* A running process is copied just before its blocks are listed. The other way round, a list whose
 * head was newer than the listing would be cut off from its variable. */
static void copy_process(struct job *job)
{
    struct target *target = job->subject.target;
    if (job->subject.core_path || job->subject.running.is_frozen)
        return;
    running_drop_copy(&job->subject.running);
    if (target->methods->refresh(target))
        running_copy(&job->subject.running);
    job->copy_view = target->view;
    target->view = NULL;
}

static void list_blocks(struct heap *listing, const struct heap_visitor *visitor)
{
    struct job *job = (struct job *)listing;
    job->heap.heap.walk(&job->heap.heap, visitor);
    job->has_broken_walk |= job->heap.fault != NULL;
    listing->has_chunk_pointers = job->heap.heap.has_chunk_pointers;
    if (!job->subject.core_path && !job->subject.running.is_frozen && job->heap.walks == 1) {
        job->subject.target->view = job->copy_view;
        peek_forget(&job->heap.peek);
    }
}

static void list_shims_memory(void *context, span_set *memory)
{
    struct job *job = context;
    if (job->guide.run)
        profiled_scan_list_shim(job->subject.target, &job->guide, memory);
}

/* A walk of a running process may fail by chance, so it is tried again. */
static void read_heap(struct job *job)
{
    struct program *program = &job->program;
    for (int reading = 0; reading < MOST_READINGS; reading++) {
        job->heap = (struct native_heap){.target = job->subject.target,
                                         .modules = &program->loaded,
                                         .python_pool_size = program->python.pool_size,
                                         .thread_local_size = program->thread_local_size};
        copy_process(job);
        native_start(&job->heap);
        job->listing.walk = list_blocks;
        job->scan = (struct scan){job->subject.target, &job->listing, program->python,
                                  .roots.modules = program->loaded};
        if (scan_is_sound(&job->scan))
            scan_read(&job->scan,
                      &(struct root_hints){program->threads, .environment = job->guide.environment,
                                           list_shims_memory, job});
        if (!job->heap.fault || !scan_is_sound(&job->scan) || subject_is_still(&job->subject))
            return;
    }
}

static void measure_memory(struct job *job)
{
    uint64_t *resident = job->inspection->resident;
    const struct target *target = job->subject.target;
    span_set stacks = {0};
    for (size_t i = 0; i < job->heap.threads.count; i++)
        span_set_add(target->scratch, &stacks, job->heap.threads.items[i].stack);
    span_set_normalize(&stacks);
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct target_mapping *mapping = &target->mappings.items[i];
        const bool is_module = program_module_at(&job->program, mapping->span.start);
        struct span rest = mapping->span, part;
        if (!mapping->is_readable)
            continue;
        if (is_module || mapping->inode) {
            resident[is_module && mapping->is_writable ? MEMORY_GLOBALS : MEMORY_FILES] +=
                regions_resident_bytes(&job->heap, rest);
            continue;
        }
        while (span_set_next_outside(&job->scan.outside_heap, &rest, &part))
            resident[MEMORY_ALLOCATOR] += regions_resident_bytes(&job->heap, part);
        for (rest = mapping->span; span_set_next_inside(&job->scan.outside_heap, &rest, &part);) {
            struct span piece, other = part;
            while (span_set_next_inside(&stacks, &part, &piece))
                resident[MEMORY_STACKS] += regions_resident_bytes(&job->heap, piece);
            while (span_set_next_outside(&stacks, &other, &piece))
                resident[strcmp(mapping->path, "[stack]") == 0 ? MEMORY_STACKS : MEMORY_MAPPINGS] +=
                    regions_resident_bytes(&job->heap, piece);
        }
    }
}

/* Beside one that has replaced malloc, glibc's may still have a few blocks. */
static bool has_unknown_allocator(const struct job *job)
{
    const struct native_heap *heap = &job->heap;
    return !*heap->allocators || (job->program.own_malloc && job->program.loaded.count > 1 &&
                                  strcmp(*heap->allocators, "glibc") == 0 &&
                                  job->inspection->resident[MEMORY_MAPPINGS] >
                                      job->inspection->resident[MEMORY_ALLOCATOR]);
}

static const char *why_unjudged(const struct job *job)
{
    const struct native_heap *heap = &job->heap;
    if (job->subject.core.cut_bytes)
        return intern_format("the core is cut short, and lacks %s of memory",
                             readable_bytes((double)job->subject.core.cut_bytes).text);
    if (heap->fault)
        return intern(heap->fault);
    if (!has_unknown_allocator(job))
        return NULL;
    return job->program.own_malloc && job->program.loaded.count > 1
               ? intern_format("the allocator in %s is not one that heapsamp knows",
                               job->program.own_malloc)
               : "no allocator that heapsamp knows has been used";
}

static void describe(struct job *job)
{
    struct inspection *inspection = job->inspection;
    const struct native_heap *heap = &job->heap;
    inspection->command = job->subject.command;
    inspection->core_path = job->subject.core_path;
    inspection->pid = job->subject.pid;
    inspection->threads = job->subject.target->threads.count;
    inspection->allocator = intern_optional(*heap->allocators);
    inspection->free_bytes = heap->free_bytes;
    inspection->returnable_bytes = heap->returnable_bytes;
    measure_memory(job);
    inspection->why_unjudged = why_unjudged(job);
    for (size_t i = 0; i < job->program.loaded.count; i++)
        inspection->has_debug_info |=
            job->program.modules[i].has_types && job->program.loaded.items[i].record.is_main;
    for (size_t i = 0; i < job->program.problems.count && i < MOST_PROBLEMS; i++)
        note(job, job->program.problems.items[i]);
    if (job->program.problems.count > MOST_PROBLEMS)
        note(job, intern_format("%zu more libraries are missing or have changed",
                                job->program.problems.count - MOST_PROBLEMS));
}

/* A pass whose walk breaks by chance takes all later blocks for freed, so the passes start over. */
static void confirm_losses(struct job *job)
{
    struct scan *scan = &job->scan;
    const uint32_t marked_count = scan->marked_count;
    const uint64_t last_start = process_now() + PATIENCE / MOST_READINGS;
    for (int reading = 1;; reading++) {
        job->has_broken_walk = false;
        sweep_confirm(scan);
        if (!job->has_broken_walk || !scan_is_sound(scan) || reading == MOST_READINGS ||
            process_now() > last_start)
            return;
        memcpy(scan->is_marked, job->is_plainly_marked,
               (scan->blocks.count / 64 + 1) * sizeof(uint64_t));
        scan->marked_count = marked_count;
        scan->passes = 0;
        scan->must_hurry = false;
    }
}

static void find_losses(struct job *job)
{
    struct scan *scan = &job->scan;
    for (uint32_t id = 1; id <= scan->blocks.count; id++)
        if (job->view.nodes[id] && !scan_is_marked(scan, id))
            mark_hold(scan, id, 0);
    mark_drain(scan, NULL, NULL);
    job->is_plainly_marked =
        memory_copy(scan->is_marked, (scan->blocks.count / 64 + 1) * sizeof(uint64_t));
    if (job->inspection->why_unjudged)
        return;
    job->hurry_at = process_now() + PATIENCE;
    confirm_losses(job);
    if (scan_is_sound(scan) && job->subject.core_path)
        job->inspection->unseen_place = core_gaps_judge(&job->view);
    else if (scan_is_sound(scan))
        losses_judge(scan, NULL);
}

/* What becomes of the blocks that the walk from the roots has not reached. */
enum remainder { HIDDEN, STALE, LOST, UNJUDGED, REMAINDERS };

static enum remainder remainder_of(const struct job *job, uint32_t id)
{
    if (scan_is_marked(&job->scan, id))
        return bits_has(job->is_plainly_marked, id) ? STALE : HIDDEN;
    return job->inspection->why_unjudged || !losses_is_lost(&job->scan, id) ? UNJUDGED : LOST;
}

static uint32_t root_of_remainder(struct job *job, enum remainder remainder)
{
    const struct inspection *inspection = job->inspection;
    const char *name = "(no pointer seen)";
    enum path_fate fate = PATH_UNJUDGED;
    if (remainder == LOST) {
        name = "(lost)";
        fate = PATH_LOST;
    } else if (remainder == STALE && inspection->is_still && !inspection->why_unjudged &&
               !job->scan.roots.unseen_registers) {
        name = "(probably lost)";
        fate = PATH_PROBABLY_LOST;
    } else if (remainder != UNJUDGED) {
        name = !inspection->is_still ? "(not traced while it ran)"
               : remainder == HIDDEN ? "(a disguised pointer, or the kernel)"
                                     : "(words that are out of use)";
        fate = PATH_HELD;
    }
    return path_tree_root(&job->view.paths, intern(name), NULL, fate);
}

/* Blocks with a type go first, since they can name those that they point to. */
static void walk_remainder(struct job *job, enum remainder remainder)
{
    struct walk *walk = &job->walk;
    const struct block_index *blocks = &job->scan.blocks;
    const uint32_t root = root_of_remainder(job, remainder);
    bool is_any = false;
    memset(walk->is_done, 0, (blocks->count / 64 + 1) * sizeof(uint64_t));
    for (uint32_t id = 1; id <= blocks->count; id++) {
        /* What a hidden block points to is held, whatever else was thought of it. */
        const bool is_wanted = !job->view.nodes[id] && remainder_of(job, id) == remainder;
        if (job->view.nodes[id] || (!is_wanted && remainder != HIDDEN))
            bits_add(walk->is_done, id);
        is_any |= is_wanted;
    }
    for (int needs_type = 1; needs_type >= 0 && is_any; needs_type--) {
        for (struct block_cursor cursor = {0}; block_index_next(blocks, &cursor);) {
            if (bits_has(walk->is_done, cursor.id) || remainder_of(job, cursor.id) != remainder)
                continue;
            walk_add_block(walk, &cursor, root, needs_type);
            walk_drain(walk, needs_type ? WALK_TYPED : WALK_LINKED);
        }
        walk_drain(walk, WALK_LINKED);
    }
}

static void find_paths(struct job *job)
{
    heap_view_start(&job->view, &job->program, &job->scan, &job->heap.peek);
    mark_from_roots(&job->scan);
    walk_start(&job->walk, &job->view);
    holding_walk(&job->walk);
    running_drop_copy(&job->subject.running);
    peek_forget(&job->heap.peek);
}

static void name_remainders(struct job *job)
{
    job->scan.window.is_scattered = true;
    job->inspection->is_still = subject_is_still(&job->subject);
    for (enum remainder remainder = 0; remainder < REMAINDERS; remainder++)
        if (job->walk.done_count < job->scan.blocks.count)
            walk_remainder(job, remainder);
    if (has_unknown_allocator(job))
        identify_count_classes(
            &job->walk.identifier,
            path_tree_root(&job->view.paths,
                           intern("(objects of an unknown allocator, freed ones too)"), NULL,
                           PATH_UNJUDGED));
}

static struct error *check(const struct job *job)
{
    if (job->subject.scratch.has_failed)
        return error_new("heapsamp ran out of memory");
    if (job->subject.running.procfs.is_too_sparse)
        return error_new("its pagemap cannot be read, and too much of its memory is untouched");
    return job->subject.target->is_gone ? error_new("it ended while it was being read") : NULL;
}

static struct error *step(struct job *job, const char *label, void (*work)(struct job *))
{
    progress_begin("%s", label);
    work(job);
    progress_end();
    return check(job);
}

static struct error *run(struct job *job, const char *operand,
                         const struct inspection_options *options)
{
    TRY(subject_open(&job->subject, operand));
    struct target *target = job->subject.target;
    target->methods->refresh(target);
    TRY(check(job));
    if (options->guide)
        target_read(target, options->guide, &job->guide, offsetof(struct guide, moves));
    target->yield = yield;
    target->owner = job;
    vector_append(&job->program.search.folders, options->binary_folders, options->folder_count);
    progress_begin("Reading symbols and types");
    program_open(&job->program, &job->subject);
    progress_end();
    if (!job->program.loaded.count)
        return error_new("it shows no 64-bit program%s",
                         job->subject.core_path
                             ? "; it is cut short, or coredump_filter left out the ELF headers"
                             : "");
    if (options->stops && !job->subject.core_path) {
        const char *failure = running_freeze(&job->subject.running);
        if (failure)
            return error_new("it cannot be stopped: %s", failure);
    }
    TRY(step(job, "Reading the heap", read_heap));
    TRY(step(job, "Finding types and holders", find_paths));
    TRY(step(job, "Measuring memory", describe));
    TRY(step(job, "Looking for lost blocks", find_losses));
    TRY(step(job, "Naming lost blocks", name_remainders));
    job->inspection->pause = running_release(&job->subject.running);
    if (options->guide)
        sampled_read(&job->view, options->guide, job->inspection);
    tally_paths(&job->view, options, job->inspection);
    return NULL;
}

struct error *inspector_run(const char *operand, const struct inspection_options *options,
                            struct inspection *inspection)
{
    struct job *job = memory_zeroed(1, sizeof(*job));
    *inspection = (struct inspection){0};
    job->inspection = inspection;
    struct error *error = run(job, operand, options);
    walk_free(&job->walk);
    heap_view_free(&job->view);
    free(job->is_plainly_marked);
    program_close(&job->program);
    subject_close(&job->subject);
    free(job);
    return error_context(error, "cannot inspect %s", operand);
}

void inspector_free(struct inspection *inspection)
{
    vector_free(&inspection->types);
    vector_free(&inspection->holders);
    vector_free(&inspection->sampled);
    vector_free(&inspection->notes);
    profile_free(&inspection->profile);
}
