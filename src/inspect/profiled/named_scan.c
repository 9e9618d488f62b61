#include "inspect/profiled/named_scan.h"

#include "heaps/native/native.h"
#include "inspect/profiled/site_names.h"
#include "inspect/program.h"
#include "process/outside_scan.h"

/* A walk of a running process may fail by chance. */
enum { MOST_READINGS = 3 };

struct attached_heap {
    struct heap listing;
    struct native_heap native;
    struct program program;
    uint64_t until;
    const char *fault; /* Of the first walk, which gives the scan its blocks. */
};

static void list_blocks(struct heap *listing, const struct heap_visitor *visitor)
{
    struct attached_heap *heap = (struct attached_heap *)listing;
    struct native_heap *native = &heap->native;
    native->heap.walk(&native->heap, visitor);
    listing->has_chunk_pointers = native->heap.has_chunk_pointers;
    if (native->walks == 1)
        heap->fault = *native->allocators ? native->fault : "its allocator is not known";
    native->target->is_gone |= heap->fault != NULL;
}

static struct heap *open_heap(void *context, struct profiled_scan *job)
{
    struct attached_heap *heap = context;
    struct program *program = &heap->program;
    struct target *target = &job->procfs.target;
    target->methods->refresh(target);
    program->search.is_offline = program->skips_types = true;
    program_open(program, &(struct subject){target, .pid = job->files->pid});
    heap->native = (struct native_heap){.target = target,
                                        .modules = &program->loaded,
                                        .python_pool_size = program->python.pool_size,
                                        .thread_local_size = program->thread_local_size};
    native_start(&heap->native);
    heap->listing.walk = list_blocks;
    job->scan.roots.modules = program->loaded;
    job->samples.born_until = heap->until;
    job->guide.threads = program->threads;
    job->guide.python = program->python;
    return &heap->listing;
}

/* The profile is of what came since the attach, so older losses are no part of its totals. */
static void count_only_samples(struct scan_result *result)
{
    result->lost_bytes = result->sampled_lost_bytes;
    result->lost_blocks = result->probably_blocks = result->probably_bytes = 0;
    for (uint32_t i = 0; i < result->site_count; i++) {
        result->lost_blocks += result->sites[i].lost_objects;
        result->probably_blocks += result->sites[i].probably_objects;
        result->probably_bytes += result->sites[i].probably_bytes;
    }
}

static void name_sites(void *context, struct profiled_scan *job)
{
    const struct attached_heap *heap = context;
    if (!job->guide.block_table) {
        count_only_samples(job->result);
        job->guide.is_glibc = heap->listing.has_chunk_pointers;
    }
    site_names_find(job, true, UINT64_MAX);
}

struct error *named_scan_now(const struct source *source, bool shows_contents, uint64_t until)
{
    for (int reading = 1;; reading++) {
        struct attached_heap heap = {.until = until};
        struct error *error = outside_scan_now(
            source, (struct outside_namer){name_sites, &heap, open_heap}, shows_contents);
        program_close(&heap.program);
        if (!heap.fault)
            return error;
        error_free(error);
        if (reading == MOST_READINGS)
            return error_new("%s", heap.fault);
    }
}
