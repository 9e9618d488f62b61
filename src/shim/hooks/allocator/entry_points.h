/* Connects the hooks of entry_list.h to the allocators. */
#pragma once

#include "shim/hooks/allocator/entry_list.h"
#include "shim/loader/elf_object.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations */
#define ENTRY_RETURNS_BLOCK(name, arguments, ...) void *(*name)ENTRY_PARAMETERS arguments;
#define ENTRY_RETURNS_ERROR(name, arguments) int(*name) ENTRY_PARAMETERS arguments;
#define ENTRY_RETURNS_NOTHING(name, arguments) void(*name) ENTRY_PARAMETERS arguments;
#define ENTRY_RETURNS_OTHER(name, arguments, type, ...) type(*name) ENTRY_PARAMETERS arguments;
#define ENTRY_POINTERS(LIST)                                                                       \
    LIST(ENTRY_RETURNS_BLOCK, ENTRY_RETURNS_ERROR, ENTRY_RETURNS_BLOCK, ENTRY_RETURNS_NOTHING,     \
         ENTRY_RETURNS_OTHER)
/* NOLINTEND(bugprone-macro-parentheses) */

struct entry_points {
    ENTRY_POINTERS(STANDARD_ENTRIES)
    ENTRY_POINTERS(PRIVATE_ENTRIES)
};

/* What each hook calls, or NULL if no allocator has it. Start-up may put a wrapper in between. */
extern struct entry_points entry_points_real __attribute__((visibility("hidden")));

/* Fills entry_points_real, and leads to the hooks also the calls that name an allocator's own
 * function, or that look for malloc in the allocator itself. For start-up. */
void entry_points_connect(void);

/* Whether the object exports an allocator's functions. */
bool entry_points_is_allocator(const struct elf_object *object);

/* In an attached process, where the function above rebinds nothing: adds the allocators' own names
 * to those of loader/substitute.h, and applies them all. */
void entry_points_substitute(void);
