#include "heaps/native/native.h"

#include "heaps/native/finders.h"
#include "heaps/native/regions.h"
#include "heaps/pymalloc.h"

#include <stdlib.h>

enum { FEW_DOUBTS = 16 };

/* glibc comes last, since it searches for mapped chunks in the memory that no other has. */
static const struct {
    const char *name;
    native_finder *find;
} FINDERS[] = {
    {"jemalloc", finders_jemalloc},
    {"tcmalloc", finders_tcmalloc},
    {"mimalloc", finders_mimalloc},
    {"glibc", finders_glibc},
};

static int compare_addresses(const void *left, const void *right)
{
    const uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static void find_regions(struct native_heap *heap)
{
    heap->regions.count = heap->freed.count = heap->unlisted.count = 0;
    heap->next_freed = heap->next_unlisted = heap->free_bytes = heap->returnable_bytes = 0;
    heap->fault = NULL;
    heap->doubts = 0;
    memset(heap->allocators, 0, sizeof heap->allocators);
    peek_forget(&heap->peek);
    window_forget(&heap->window);
    glibc_threads_find(&heap->window, heap->modules, &heap->threads);
    for (size_t i = 0, found = 0; i < sizeof FINDERS / sizeof *FINDERS; i++) {
        heap->anchor = heap->anchors[i];
        const size_t before = heap->regions.count;
        bool has_blocks = false;
        FINDERS[i].find(heap);
        for (size_t at = before; at < heap->regions.count; at++)
            has_blocks |= heap->regions.items[at].kind == REGION_SLAB ||
                          heap->regions.items[at].kind == REGION_CHUNKS;
        if (has_blocks)
            heap->allocators[found++] = FINDERS[i].name;
    }
    if (!heap->threads.count && *heap->allocators)
        regions_fail(heap, "the threads' caches of free blocks were not found");
    SPANS_SORT(&heap->regions);
    if (heap->freed.count)
        qsort(heap->freed.items, heap->freed.count, sizeof(uintptr_t), compare_addresses);
    if (heap->unlisted.count)
        qsort(heap->unlisted.items, heap->unlisted.count, sizeof(uintptr_t), compare_addresses);
}

static void walk_slab(struct native_heap *heap, const struct region *region)
{
    const size_t size = region->block_size;
    for (struct span rest = region->blocks; span_size(rest) >= size; rest.start += size)
        regions_visit_block(heap, (struct span){rest.start, rest.start + size});
}

static void walk(struct heap *base, const struct heap_visitor *visitor)
{
    struct native_heap *heap = (struct native_heap *)base;
    heap->visitor = visitor;
    find_regions(heap);
    uintptr_t done = 0;
    for (size_t i = 0; i < heap->regions.count && !heap->target->is_gone; i++) {
        const struct region *region = &heap->regions.items[i];
        if (region->span.start < done) {
            if (region->kind == REGION_SLAB || region->kind == REGION_CHUNKS)
                regions_doubt(heap, "two parts of the heap overlap");
            continue;
        }
        if (done < region->span.start)
            pymalloc_walk(&heap->window, heap->python_pool_size,
                          (struct span){done, region->span.start}, visitor);
        done = region->span.end;
        if (region->kind == REGION_CHUNKS)
            done = finders_walk_chunks(heap, region);
        else if (region->kind == REGION_SLAB)
            walk_slab(heap, region);
        else if (region->kind == REGION_FREE)
            regions_count_free(heap, region->span);
    }
    pymalloc_walk(&heap->window, heap->python_pool_size, (struct span){done, UINTPTR_MAX}, visitor);
    if (heap->doubts > FEW_DOUBTS + heap->regions.count / FEW_DOUBTS ||
        (heap->doubts && !heap->target->methods->has_run(heap->target)))
        regions_fail(heap, heap->doubt);
    heap->walks++;
}

void native_start(struct native_heap *heap)
{
    heap->heap.walk = walk;
    heap->window.target = heap->target;
    peek_start(&heap->peek, heap->target);
}
