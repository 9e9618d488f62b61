/* Call sites: one for each stack, thread name and kind. Everything here needs the table lock. */
#pragma once

#include "shim/stack/unwind.h"

/* Finds or makes the site. As sites and stacks near `budget` bytes, new stacks are shortened more
 * and more, which shows as RECORD_CUT_TABLE. Returns 0 if there is no memory at all. */
uint32_t sites_find(const struct unwind_stack *stack, enum record_kind kind, uint16_t thread,
                    uint64_t budget);

/* A cache of sites under keys of the caller's, for stacks that are costly to put together.
 * sites_recall returns 0 for a key that it does not know. */
uint32_t sites_recall(uint64_t key);
void sites_remember(uint64_t key, uint32_t id);

/* Whether frames that tell little should be left out, to keep room for new stacks. */
bool sites_are_crowded(uint64_t budget);

uint32_t sites_count(void);
const struct record_site *sites_at(uint32_t id);

/* The site, for the caller to change. */
struct record_site *sites_edit(uint32_t id);

/* Zeroes every site's numbers. */
void sites_clear(void);

/* A snapshot shows one moment, yet must not hold the lock while it is written. So between freeze
 * and thaw, a site is copied before its first change, and sites_read_frozen, which is called with
 * rising ids, gives the copies. */
void sites_freeze(void);
void sites_read_frozen(uint32_t first, uint32_t count, struct record_site *out);
/* Without the lock the copies stay mapped, since its stopped holder may be writing one. */
void sites_thaw(bool has_lock);

/* Brings sites into the cache, so that the lock is held for less. It needs no lock itself. */
void sites_prefetch(uint32_t first, uint32_t count);

/* Rebuilds the indexes, after a fork interrupted a change. */
void sites_repair(void);

/* Forgets the sites and their stacks, and gives the memory back. Needs the dump lock too. */
void sites_release(void);
