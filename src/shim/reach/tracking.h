/* What HEAP_PROFILE_REACH does at every allocation: it records the block, and clears it, since old
 * pointers in the unwritten part of a live block would hide leaks. The calls wrap the real
 * allocator's, so a process without the mode never runs them. */
#pragma once

#include "shim/reach/starts.h"

#include <string.h>

/* Only so small a block is cleared unread: the program is about to write to its page anyway. */
enum { TRACKING_SMALL = 256 };

/* For a block whose contents must all stay. */
#define TRACKING_KEEP_ALL SIZE_MAX

extern bool tracking_is_on __attribute__((visibility("hidden")));

/* Asks one allocator for the size of its blocks. Another allocator's answer would be garbage, and
 * clearing that much would destroy live data, so each entry point has its own. */
struct sizer {
    size_t (*ask)(void *block); /* NULL until `found` has answered once */
    size_t (*found)(void *block);
};

size_t tracking_ask_first(struct sizer *sizer, void *block);

/* For start-up, before any block is allocated. */
void tracking_start(void);

/* Leaves alone the pages that have never been touched. */
void tracking_clear_large(char *start, size_t size);

/* Call it with the result of an allocation of `size` bytes, of which the first `kept` have their
 * contents. Returns the block, which may be NULL. */
static inline void *tracking_add(struct sizer *sizer, void *block, size_t size, size_t kept)
{
    if (!block)
        return block;
    size_t (*ask)(void *) = __atomic_load_n(&sizer->ask, __ATOMIC_RELAXED);
    /* tcmalloc answers 0 until its constructor has run. */
    size_t usable = ask ? ask(block) : tracking_ask_first(sizer, block);
    size = usable > size ? usable : size;
    starts_add((uintptr_t)block, size);
    if (kept < size && size - kept <= TRACKING_SMALL)
        memset((char *)block + kept, 0, size - kept);
    else if (kept < size)
        tracking_clear_large((char *)block + kept, size - kept);
    return block;
}

/* Call it before the block goes back to the allocator. */
static inline void tracking_remove(const void *block)
{
    starts_remove((uintptr_t)block);
}

/* While realloc moves a block, what it points to is in no recorded block, so no scan may begin
 * between these two. The first returns the value to give to the second. */
size_t tracking_begin_resize(void *block);
void tracking_end_resize(struct sizer *sizer, void *block, size_t old_size, bool was_freed,
                         void *result, size_t size);

/* Holds new reallocs back, and returns whether those under way have ended in time. Either way,
 * call tracking_allow_resizes afterwards. */
bool tracking_hold_resizes(void);
void tracking_allow_resizes(void);

/* False if a realloc has given up waiting since. Ask once the other threads have stopped. */
bool tracking_are_resizes_held(void);

/* In a forked child, whose other threads are gone. */
void tracking_reset_after_fork(void);
