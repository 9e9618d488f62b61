/* The core reader, the allocators' finders and the scan, on any bytes. */
#include <stdlib.h>
#include <sys/mman.h>

#include "heaps/native/native.h"
#include "scan/losses.h"
#include "scan/mark.h"
#include "scan/sweep.h"
#include "target/core/core.h"

/* The sanitizer takes long to hand out a large block. */
enum { LARGEST_CHECKED = 2 << 20, LARGEST_REQUEST = 256 << 20 };

static void *map(size_t size)
{
    if (size <= LARGEST_CHECKED)
        return calloc(1, size);
    void *pages = size <= LARGEST_REQUEST
                      ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : MAP_FAILED;
    return pages == MAP_FAILED ? NULL : pages;
}

static void unmap(void *block, size_t size)
{
    if (size <= LARGEST_CHECKED)
        free(block);
    else
        munmap(block, size);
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
