/* Gathers what can lead from a leak to its missing free. An examined free notes where the block was
 * freed, and stamps every block that it still pointed to. Each call site has all its frees examined
 * until they come faster than about a thousand a second, and from then on a share of them. */
#pragma once

#include "common/scan/call_sites.h"
#include "shim/base/pool.h"
#include "shim/base/thread.h"

enum { LEADS_PHASES = 256 };

/* By tag: in how many of the phases a free is passed over. */
extern uint8_t leads_skipped[CALL_TAG_LIMIT] __attribute__((visibility("hidden")));

static inline bool leads_examines(unsigned tag)
{
    return thread_self.free_phase >> 24 >= __atomic_load_n(&leads_skipped[tag], __ATOMIC_RELAXED);
}

/* Call it at each free. The phase steps by the golden ratio, with which no cycle keeps time. */
static inline bool leads_is_due(unsigned tag)
{
    thread_self.free_phase += 0x9e3779b9;
    return leads_examines(tag);
}

/* The call site of a block with this tag. */
unsigned leads_site_of(unsigned tag);

/* The call site of the block that starts at `address`, which may be any word; or 0. */
unsigned leads_site_at(uintptr_t address);

/* The same, or else that of the last small block there, since tags stay behind. */
unsigned leads_latest_site_at(uintptr_t address);

/* Whether the block at `address` is of that call site, and has a stamp. */
bool leads_is_stamped(uintptr_t address, unsigned site);

/* Reads up to a page of a block that may have been freed meanwhile. */
bool leads_copy(void *to, const void *from, size_t size);

/* Call it when a block is freed or resized. Returns its call site. */
unsigned leads_outlive(unsigned tag);

/* Call it before the block, of `size` bytes, goes back to the allocator. `place` is the free's call
 * site. */
void leads_examine(const void *block, size_t size, unsigned site, unsigned place);

/* Stamps the block at `address`, if there is one. The event's site is filled in here. */
void leads_stamp(uintptr_t address, struct call_event event);

/* Counts an event that stamps no block. */
void leads_note(struct call_event event);

const struct pool *leads_stamps(void);
const struct pool *leads_frees(void);

/* Rebuilds the indexes, after a fork interrupted a change. */
void leads_repair(void);
