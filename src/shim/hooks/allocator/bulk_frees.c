#include "shim/hooks/allocator/bulk_frees.h"

#include "shim/reach/allocator_memory.h"
#include "shim/reach/tracking.h"
#include "shim/recording/allocation.h"

/* Of jemalloc's names such as arena.3.reset, as numbers. */
enum { ARENA_PATH_DEPTH = 3, ARENA_NUMBER = 1 };

struct bulk_frees bulk_frees_real;

void bulk_frees_find_helpers(const struct elf_object *allocator)
{
    struct bulk_frees *real = &bulk_frees_real;
    if (!real->mi_heap_visit_blocks)
        real->mi_heap_visit_blocks = elf_object_function(allocator, "mi_heap_visit_blocks");
    if (!real->mallctlnametomib)
        real->mallctlnametomib = elf_object_function(allocator, "mallctlnametomib");
}

static void release(const void *block)
{
    allocation_release(block, RECORD_MALLOC);
    tracking_remove(block);
}

/* An aligned block begins somewhere inside the one that mimalloc reports. */
static bool release_within(const void *heap, const void *area, void *block, size_t size,
                           void *context)
{
    (void)heap, (void)area, (void)context;
    for (size_t offset = 0; block && offset < size; offset += sizeof(void *))
        release((char *)block + offset);
    return true;
}

void bulk_frees_mi_heap_destroy(void *heap)
{
    if (heap && bulk_frees_real.mi_heap_visit_blocks)
        bulk_frees_real.mi_heap_visit_blocks(heap, true, release_within, NULL);
    bulk_frees_real.mi_heap_destroy(heap);
}

/* jemalloc cannot list an arena's blocks. But each of its mappings belongs to one arena, so it is
 * enough to ask about one block of each. */
static void release_arena(size_t arena)
{
    for (struct span mapping = {0, 0}; (mapping = allocator_memory_above(mapping.end)).end;) {
        uintptr_t block = starts_next(mapping.start, mapping.end);
        unsigned owner;
        size_t size = sizeof owner;
        if (!block ||
            bulk_frees_real.mallctl("arenas.lookup", &owner, &size, &block, sizeof block) ||
            owner != arena)
            continue;
        for (; block; block = starts_next(block + size, mapping.end)) {
            size = starts_size(block) ?: sizeof block;
            release((const void *)block);
        }
    }
}

static bool is_arena_path(const size_t *path, const char *name)
{
    size_t known[ARENA_PATH_DEPTH], depth = ARENA_PATH_DEPTH;
    return bulk_frees_real.mallctlnametomib(name, known, &depth) == 0 && path[0] == known[0] &&
           path[2] == known[2];
}

static void before_control(const size_t *path, size_t depth)
{
    if (depth == ARENA_PATH_DEPTH &&
        (is_arena_path(path, "arena.0.reset") || is_arena_path(path, "arena.0.destroy")))
        release_arena(path[ARENA_NUMBER]);
}

static bool may_release(void)
{
    return tracking_is_on && bulk_frees_real.mallctl && bulk_frees_real.mallctlnametomib;
}

int bulk_frees_mallctl(const char *name, void *old, size_t *old_size, void *value, size_t size)
{
    size_t path[ARENA_PATH_DEPTH], depth = ARENA_PATH_DEPTH;
    if (may_release() && !old && !value && strncmp(name, "arena.", 6) == 0 &&
        bulk_frees_real.mallctlnametomib(name, path, &depth) == 0)
        before_control(path, depth);
    return bulk_frees_real.mallctl(name, old, old_size, value, size);
}

int bulk_frees_mallctlbymib(const size_t *path, size_t depth, void *old, size_t *old_size,
                            void *value, size_t size)
{
    if (may_release() && !old && !value)
        before_control(path, depth);
    return bulk_frees_real.mallctlbymib(path, depth, old, old_size, value, size);
}
