/* The core reader, the allocators' finders and the scan, on any bytes. */
#include <stdlib.h>

#include "heaps/native/native.h"
#include "scan/losses.h"
#include "scan/mark.h"
#include "scan/sweep.h"
#include "target/core/core.h"

enum { LARGEST_REQUEST = 256 << 20 };

static void *map(size_t size)
{
    return size <= LARGEST_REQUEST ? calloc(1, size) : NULL;
}

static void unmap(void *block, size_t size)
{
    (void)size;
    free(block);
}

static void scan_core(struct target *target)
{
    target_modules modules = {0};
    target_modules_find(target, &modules);
    struct native_heap heap = {.target = target,
                               .modules = &modules,
                               .python_pool_size = 16 << 10,
                               .thread_local_size = 2048};
    native_start(&heap);
    struct scan scan = {target, &heap.heap, .roots.modules = modules};
    if (scan_is_sound(&scan))
        scan_read(&scan, NULL);
    if (!scan_is_sound(&scan))
        return;
    mark_from_roots(&scan);
    sweep_confirm(&scan);
    if (scan_is_sound(&scan))
        losses_judge(&scan, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct scratch scratch = {map, unmap, .chunks = NULL};
    struct core core;
    if (!core_open(&core, &scratch, bytes, size))
        scan_core(&core.target);
    scratch_release(&scratch);
    return 0;
}
