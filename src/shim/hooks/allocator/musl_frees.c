#include "shim/hooks/allocator/musl_frees.h"

#include "shim/hooks/allocator/entry_points.h"
#include "shim/loader/next.h"
#include "shim/reach/tracking.h"

enum { SMALLEST_UNMAPPED = 128 << 10 };

static size_t (*usable_size)(void *block);

static void clear_and_free(void *block)
{
    const size_t size = block ? usable_size(block) : 0;
    if (size && size < SMALLEST_UNMAPPED)
        tracking_clear_slowly(block, 0, size);
    next.free(block);
}

void musl_frees_connect(void)
{
    usable_size = elf_object_function(&next.musl, "malloc_usable_size");
    if (usable_size && next.allocator.dynamic == next.musl.dynamic)
        entry_points_real.free = clear_and_free;
}
