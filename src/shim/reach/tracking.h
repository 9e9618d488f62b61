/* What HEAP_PROFILE_REACH does at every allocation: it records the block, and clears it, since old
 * pointers in the unwritten part of a live block would hide leaks. The calls wrap the real
 * allocator's, so a process without the mode never runs them. */
#pragma once

#include "shim/reach/guide.h"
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

/* tcmalloc answers 0 until its constructor has run. */
static inline size_t tracking_usable_size(struct sizer *sizer, void *block)
{
    size_t (*ask)(void *) = __atomic_load_n(&sizer->ask, __ATOMIC_RELAXED);
    return ask ? ask(block) : tracking_ask_first(sizer, block);
}

/* Clears `size` bytes, but not the first `requested` if the allocator has filled them with one
 * value, as M_PERTURB does. It leaves alone the pages that have never been touched. */
void tracking_clear_slowly(char *start, size_t requested, size_t size);

/* Call it with the result of an allocation of `size` bytes, of which the first `kept` have their
 * contents. `site` is its call site, or 0. Returns the block, which may be NULL. */
static inline void *tracking_add(struct sizer *sizer, void *block, size_t size, size_t kept,
                                 unsigned site)
{
    if (!block)
        return block;
    size_t usable = tracking_usable_size(sizer, block);
    usable = usable > size ? usable : size;
    const size_t slack = ((usable + 7) & -8UL) - size;
    starts_add(
        (uintptr_t)block, usable,
        (struct block_tag){(uint16_t)site, slack < UINT16_MAX ? (uint16_t)slack : UINT16_MAX});
    if (kept >= usable)
        return block;
    char *start = (char *)block + kept;
    if (usable - kept <= TRACKING_SMALL && (size < kept + 2 || !start[0] || start[0] != start[1]))
        memset(start, 0, usable - kept);
    else
        tracking_clear_slowly(start, size > kept ? size - kept : 0, usable - kept);
    return block;
}

/* Call it before the block goes back to the allocator. Returns the id in its tag, or 0. */
static inline unsigned tracking_remove(const void *block)
{
    return starts_remove((uintptr_t)block);
}

/* A block that realloc may be moving. It is out of the table, since another thread may be given its
 * address at any moment, and the guide tells scans of it instead. */
struct resize {
    size_t old_size;     /* 0 if it was not recorded */
    struct span *notice; /* or NULL */
    struct block_tag tag;
};

struct resize tracking_begin_resize(struct sizer *sizer, void *block);

/* Call it once the new block has been added. */
void tracking_end_resize(struct resize resize, void *block, bool was_freed);

/* In a forked child, whose other threads are gone. */
void tracking_reset_after_fork(void);
