/* Allocations that the hooks cannot see. */
#pragma once

#include "shim/loader/elf_object.h"

/* A bit for each plan_family that seems to be linked into the object, with or without symbols. */
unsigned coverage_find_signs(struct elf_object *object);

/* Notes an allocator that is linked in and not hooked. `why` is a clause. */
void coverage_note_unhooked(const struct elf_object *object, unsigned family, const char *why);

/* Notes that the calls of a malloc ahead of the shim do reach the hooks. */
void coverage_note_preemptor_seen(void);

/* The name of an allocator that is not hooked, or "". */
const char *coverage_unhooked(void);

/* For a process whose stderr may be read as output. */
void coverage_keep_quiet(void);

/* Says on stderr what is not seen, unless that has been said, and returns coverage_unhooked().
 * Someone who `records_mappings` gets no warning of an allocator, and someone who records
 * `only_mappings` has asked for none. */
const char *coverage_check(bool records_mappings, bool only_mappings);
