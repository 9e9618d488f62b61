/* The places that allocate and free blocks while scans are on, each a short stack with a 16-bit id.
 * Unlike the sites of samples they count nothing as blocks come and go: a block's tag has the id,
 * and a scan adds the tags up. */
#pragma once

#include "common/scan/call_sites.h"
#include "shim/base/pool.h"

/* Finds or makes the call site. Returns 0 if there is no room. Needs the table lock. */
unsigned call_sites_find(const struct call_stack *stack, size_t size);

struct tagged_site *call_sites_at(unsigned id);
const struct pool *call_sites_pool(void);

/* The next two are for a forked child, and need the table lock. This one gives its own blocks other
 * ids than those that it has inherited. */
void call_sites_start_anew(void);
void call_sites_repair(void);
