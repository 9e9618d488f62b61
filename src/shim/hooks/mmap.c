/* The C library's mmap, mremap, munmap, sbrk and brk. */
#include "shim/hooks/mappings.h"
#include "shim/hooks/startup.h"

#include <sys/mman.h>
#include <unistd.h>

MMAP_HOOK(HOOK, mmap, next.mmap)
MMAP_HOOK(HOOK, mmap64, next.mmap)
MUNMAP_HOOK(HOOK, munmap, next.munmap)
MREMAP_HOOK(HOOK, mremap, next.mremap)
SBRK_HOOK(HOOK, sbrk, next.sbrk)

HOOK int brk(void *end)
{
    startup_ensure();
    return mappings_set_break(MAPPING_CALL(next_find("brk", NULL)), end);
}
