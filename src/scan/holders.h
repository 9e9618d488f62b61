/* Says what holds a marked block: its root, and the chain of pointers from there. */
#pragma once

#include "scan/ancestry.h"

/* Set the first three members, and zero the rest. */
struct holders {
    const struct scan *scan;
    uint32_t (*site_of)(const void *context, uint32_t id); /* 0 if unknown. May be NULL. */
    const void *context;

    struct ancestry to_root, along_run;
};

/* An index in the scan's `holding_roots`, plus 1; or 0 if the block's root is not known. `*depth`
 * is how many pointers lead from there to the block. */
uint32_t holders_root_of(struct holders *holders, uint32_t id, uint32_t *depth);

/* Each link is a run of like blocks, from the root on. A long chain keeps its first link, its last
 * few, and a Python container. Returns how many there are. */
unsigned holders_chain(struct holders *holders, uint32_t id, struct scan_link links[SCAN_LINKS]);
