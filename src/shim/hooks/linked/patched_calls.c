#include "shim/hooks/linked/patched_calls.h"

#include "shim/hooks/allocator/bulk_frees.h"
#include "shim/hooks/mappings.h"
#include "shim/recording/allocation.h"
#include "shim/recording/tracked_block.h"

/* clang-format off */
#define PARAMETERS (void *first, size_t second, size_t third, size_t fourth, size_t fifth,          \
                    const struct patch *patch)
#define ARGUMENTS (first, second, third, fourth, fifth, patch)
#define ORIGINAL(type) ((type (*)(void *, size_t, size_t, size_t, size_t))patch->original)(         \
                        first, second, third, fourth, fifth)
#define ARGUMENT(place) ((place) == 0 ? (size_t)first : (place) == 1 ? second                      \
                         : (place) == 2 ? third : (place) == 3 ? fourth : 1)
#define SIZE (ARGUMENT(patch->shape.size) * ARGUMENT(patch->shape.count))
/* clang-format on */

/* What the hooks call in place of the allocator. With scans, they keep the record of blocks. */

static void *allocate PARAMETERS
{
    if (!tracking_is_on)
        return ORIGINAL(void *);
    return tracked_block_add(patch->owner, ORIGINAL(void *), SIZE, 0);
}

static int store(void **out, size_t alignment, size_t size, const struct patch *patch)
{
    const int error = ((int (*)(void **, size_t, size_t))patch->original)(out, alignment, size);
    if (tracking_is_on && !error)
        tracked_block_add(patch->owner, *out, size, 0);
    return error;
}

static void release PARAMETERS
{
    if (tracking_is_on)
        tracked_block_free(patch->owner, first);
    ORIGINAL(void);
}

/* A call whose block may be any of its arguments. */
struct resizing {
    size_t words[PATCH_ARGUMENTS], size;
    const struct patch *patch;
};

static bool was_freed(const struct resizing *call, const void *result)
{
    const uint8_t failure = call->patch->shape.failure;
    return result || failure == PATCH_FREES_ALWAYS ||
           (failure == PATCH_FREES_IF_EMPTY && !call->size);
}

static void *call_with(const struct resizing *call)
{
    const size_t *words = call->words;
    return ((void *(*)(size_t, size_t, size_t, size_t, size_t))call->patch->original)(
        words[0], words[1], words[2], words[3], words[4]);
}

static void *resize(void *block, const struct resizing *call)
{
    if (!tracking_is_on)
        return call_with(call);
    struct sizer *sizer = call->patch->owner;
    const struct resize old = tracking_begin_resize(sizer, block);
    void *result = call_with(call);
    /* Without a size function, the old block may have been in use beyond its recorded size. */
    const size_t kept = old.old_size && sizer->found ? old.old_size : TRACKING_KEEP_ALL;
    tracked_block_add(sizer, result, call->size, block ? kept : 0);
    tracking_end_resize(old, block, was_freed(call, result));
    return result;
}

static char *copy_text PARAMETERS
{
    char *text = ORIGINAL(char *);
    if (tracking_is_on && text)
        tracked_block_add(patch->owner, text, strlen(text) + 1, TRACKING_KEEP_ALL);
    return text;
}

/* xallocx(block, size, extra, flags) returns the size that the block then has. */
static size_t resize_in_place PARAMETERS
{
    const size_t size = ORIGINAL(size_t);
    if (tracking_is_on) {
        tracking_remove(first);
        tracked_block_add(patch->owner, first, size, TRACKING_KEEP_ALL);
    }
    return size;
}

/* clang-format off */
ALLOCATING_HOOK(static, on_allocate, allocate, PARAMETERS, ARGUMENTS, SIZE)
STORING_HOOK(static, count_store, store,
             (void **out, size_t alignment, size_t size, const struct patch *patch),
             (out, alignment, size, patch))
FREEING_HOOK(static, on_free, release,
             (void *block, size_t second, size_t third, size_t fourth, size_t fifth,
              const struct patch *patch), (block, second, third, fourth, fifth, patch))
RESIZING_HOOK(static, count_resize, resize, (void *block, const struct resizing *call),
              (block, call), call->size, was_freed(call, result))
REPORTING_HOOK(static, on_copy_text, copy_text, PARAMETERS, ARGUMENTS, char *, NULL, result,
               strlen(result) + 1)
REPORTING_HOOK(static, on_resize_in_place, resize_in_place, PARAMETERS, ARGUMENTS, size_t, first,
               result < second ? NULL : first, result - second < third ? result : second + third)
/* clang-format on */

static int on_store PARAMETERS
{
    (void)fourth, (void)fifth;
    return count_store(first, second, third, patch);
}

static void *on_resize PARAMETERS
{
    const struct resizing call = {{(size_t)first, second, third, fourth, fifth}, SIZE, patch};
    return count_resize((void *)call.words[patch->shape.block], &call);
}

static struct {
    void *mmap, *mmap64, *munmap, *mremap, *sbrk;
} real;

MMAP_HOOK(static, on_mmap, real.mmap)
MMAP_HOOK(static, on_mmap64, real.mmap64)
MUNMAP_HOOK(static, on_munmap, real.munmap)
MREMAP_HOOK(static, on_mremap, real.mremap)
SBRK_HOOK(static, on_sbrk, real.sbrk)

static const struct {
    void *hook;
    void *real; /* the address of the pointer that it calls, if it serves only one function */
} KINDS[PATCH_KINDS] = {
    [PATCH_ALLOCATES] = {on_allocate, NULL},
    [PATCH_STORES] = {on_store, NULL},
    [PATCH_RESIZES] = {on_resize, NULL},
    [PATCH_FREES] = {on_free, NULL},
    [PATCH_COPIES_TEXT] = {on_copy_text, NULL},
    [PATCH_RESIZES_IN_PLACE] = {on_resize_in_place, NULL},
    [PATCH_MMAP] = {on_mmap, &real.mmap},
    [PATCH_MMAP64] = {on_mmap64, &real.mmap64},
    [PATCH_MUNMAP] = {on_munmap, &real.munmap},
    [PATCH_MREMAP] = {on_mremap, &real.mremap},
    [PATCH_SBRK] = {on_sbrk, &real.sbrk},
    [PATCH_HEAP_DESTROY] = {bulk_frees_mi_heap_destroy, &bulk_frees_real.mi_heap_destroy},
    [PATCH_MALLCTL] = {bulk_frees_mallctl, &bulk_frees_real.mallctl},
    [PATCH_MALLCTLBYMIB] = {bulk_frees_mallctlbymib, &bulk_frees_real.mallctlbymib},
};

void patched_calls_offer(uintptr_t hooks[PATCH_KINDS])
{
    for (size_t kind = 0; kind < PATCH_KINDS; kind++) {
        uintptr_t served = 0;
        if (KINDS[kind].real)
            memcpy(&served, KINDS[kind].real, sizeof served);
        hooks[kind] = served ? 0 : (uintptr_t)KINDS[kind].hook;
    }
    /* The two share their helpers, which must be of one allocator. */
    if (!hooks[PATCH_MALLCTL] || !tracking_is_on)
        hooks[PATCH_MALLCTL] = hooks[PATCH_MALLCTLBYMIB] = 0;
}

void patched_calls_connect(struct patch *patch, const struct plan_allocator *allocator,
                           struct sizer *sizer)
{
    const uint8_t kind = patch->shape.kind;
    patch->owner = sizer;
    if (kind == PATCH_HEAP_DESTROY)
        bulk_frees_real.mi_heap_visit_blocks = (void *)allocator->heap_visit_blocks;
    if (kind == PATCH_MALLCTL)
        bulk_frees_real.mallctlnametomib = (void *)allocator->mallctlnametomib;
    if (KINDS[kind].real)
        memcpy(KINDS[kind].real, &patch->original, sizeof patch->original);
}

void patched_calls_disconnect(const struct patch *patch)
{
    if (KINDS[patch->shape.kind].real)
        memset(KINDS[patch->shape.kind].real, 0, sizeof patch->original);
}
