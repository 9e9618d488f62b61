/* Programs test whether mallocx exists to learn whether they run on jemalloc. So these hooks are
 * not exported; where the real function exists, its callers are rebound to them. */
#include "shim/hooks/extensions.h"

#include "shim/base/environment.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"
#include "shim/recording/allocation.h"

#include <string.h>

static struct {
    void *(*mallocx)(size_t, int);
    void *(*rallocx)(void *, size_t, int);
    size_t (*xallocx)(void *, size_t, size_t, int);
    void (*dallocx)(void *, int);
    void (*sdallocx)(void *, size_t, int);
    void (*free_sized)(void *, size_t);
    void (*free_aligned_sized)(void *, size_t, size_t);
} real;

/* clang-format off */
ALLOCATING_HOOK(static, on_mallocx, real.mallocx, (size_t size, int flags), (size, flags), size)
RESIZING_HOOK(static, on_rallocx, real.rallocx, (void *block, size_t size, int flags),
              (block, size, flags), result != NULL)
FREEING_HOOK(static, on_dallocx, real.dallocx, (void *block, int flags), (block, flags))
FREEING_HOOK(static, on_sdallocx, real.sdallocx, (void *block, size_t size, int flags),
             (block, size, flags))
FREEING_HOOK(static, on_free_sized, real.free_sized, (void *block, size_t size), (block, size))
FREEING_HOOK(static, on_free_aligned_sized, real.free_aligned_sized,
             (void *block, size_t alignment, size_t size), (block, alignment, size))
/* clang-format on */

/* It resizes in place, so the block stays ours and can be dealt with afterwards. */
static size_t on_xallocx(void *block, size_t size, size_t extra, int flags)
{
    size_t usable = real.xallocx(block, size, extra, flags);
    if (usable < size)
        return usable;
    size_t granted = usable - size < extra ? usable : size + extra;
    allocation_release(block, RECORD_MALLOC);
    if (!sampler_skip(granted)) {
        struct allocation allocation = allocation_begin(granted);
        allocation_end(&allocation, block, RECORD_MALLOC, __builtin_frame_address(0));
    }
    return usable;
}

static void connect_allocator(void)
{
    struct elf_object *allocator = &next.allocator;
#define FIND(name) ((real.name = elf_object_function(allocator, #name)) ? on_##name : NULL)
    /* mimalloc's string functions do not go through malloc. libc's do. */
#define LIBC(name) (next.allocator_end ? elf_object_function(&next.libc, #name) : NULL)
    struct rebinding table[] = {
        {"mallocx", FIND(mallocx)},
        {"rallocx", FIND(rallocx)},
        {"xallocx", FIND(xallocx)},
        {"dallocx", FIND(dallocx)},
        {"sdallocx", FIND(sdallocx)},
        {"free_sized", FIND(free_sized)},
        {"free_aligned_sized", FIND(free_aligned_sized)},
        {"strdup", LIBC(strdup)},
        {"strndup", LIBC(strndup)},
        {"realpath", LIBC(realpath)},
    };
    rebind_definitions(allocator, table, sizeof table / sizeof *table);
}

static const char *getenv_without_prefix(const char *name)
{
    return strcmp(name, "HEAPPROFILE") == 0 ? NULL : environment_get(name);
}

static void ignore_dump(const char *reason)
{
    (void)reason;
}

/* On seeing HEAPPROFILE, tcmalloc's profiler would delete the series and start its own. */
static void quiet_other_profiler(void)
{
    static const struct rebinding TABLE[] = {{"getenv", getenv_without_prefix},
                                             {"HeapProfilerDump", ignore_dump}};
    struct elf_object profiler;
    if (next_find("HeapProfilerStart", &profiler))
        rebind_imports(&profiler, TABLE, sizeof TABLE / sizeof *TABLE);
}

void extensions_connect(void)
{
    connect_allocator();
    quiet_other_profiler();
}
