/* The process's mappings, and which of their pages are in use. */
#pragma once

#include "common/scan_record.h"
#include "shim/reach/range_set.h"

struct mapping {
    uintptr_t start, end;
    bool is_readable, is_writable, is_shared, is_anonymous, is_device;
    bool is_dirty;             /* it has private pages, so it may hold pointers */
    bool is_unforked;          /* a forked copy lacks it, or gets it zeroed */
    char name[SCAN_NAME_SIZE]; /* the last part of it */
};

typedef SCRATCH_ARRAY(struct mapping) mappings;

/* In order of address. The kernel walks every page table for this. */
bool memory_map_read(mappings *out);

/* NULL if nothing is mapped there. */
const struct mapping *memory_map_find(const mappings *map, uintptr_t address);

/* The rest is for the copy. */

/* Returns whether the kernel tells which private pages are in use. If not, all count as such. */
bool memory_map_open_pages(void);

/* Visits the parts of the range that have been touched, and so may hold something. */
void memory_map_for_touched(uintptr_t start, uintptr_t end, bool is_shared,
                            void (*visit)(uintptr_t start, uintptr_t end));

/* It is quick when ranges come in order of address. */
uint64_t memory_map_resident_bytes(uintptr_t start, uintptr_t end);
