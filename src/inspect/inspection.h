/* What the heap of a process or a core holds, what holds it, and what is lost. All strings are
 * interned, and all lists are largest first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "profile/profile.h"

struct amount {
    uint64_t blocks, bytes;
};

/* The line that made most of a type's sampled bytes. */
struct inspected_origin {
    const char *function, *file; /* NULL if unknown. */
    uint32_t line;
    uint64_t sampled_bytes;
};

/* What one of the shim's sites has made of one type. */
struct inspected_site {
    const char *type;
    uint32_t id;
    uint64_t bytes;
};

struct inspected_type {
    const char *name;
    struct amount all, guessed, lost;
    bool is_nameless;               /* Its name is only a size. */
    const struct content *contents; /* Of its lost blocks, if it has any. NULL unless asked for. */
    uint64_t sampled_bytes;
    struct inspected_origin origin;
};

/* The blocks of one type at one path. */
struct inspected_part {
    const char *path, *type;
    struct amount amount;
    bool is_guess;
};

enum { INSPECTED_PARTS = 8 };

struct inspected_holder {
    const char *path;
    const char *place; /* As in "a local of main"; or NULL. */
    struct amount amount;
    struct inspected_part parts[INSPECTED_PARTS];
    size_t part_count;
    /* Another root that leads into a structure of this one's, and the blocks of that here. */
    const char *sharer;
    uint64_t shared_blocks;
};

enum memory_term {
    MEMORY_ALLOCATOR,
    MEMORY_MAPPINGS,
    MEMORY_STACKS,
    MEMORY_GLOBALS,
    MEMORY_FILES,
    MEMORY_TERMS
};

struct inspection {
    const char *command, *core_path;
    int pid;
    size_t threads;
    const char *allocator; /* NULL if none was recognised. */
    bool has_debug_info, is_still;
    uint64_t pause; /* How long all threads were stopped, in nanoseconds. */

    struct amount in_use;
    uint64_t free_bytes, returnable_bytes;
    uint64_t resident[MEMORY_TERMS]; /* Of a core: its pages that are not all zeros. */

    const char *why_unjudged; /* Why nothing can be called lost; or NULL. */
    struct amount lost;       /* With the next. */
    struct amount probably_lost;
    struct amount unjudged;   /* No pointer to them was seen, but one could have been missed. */
    const char *unseen_place; /* Where, if not in a register; or NULL. */

    VECTOR(struct inspected_type) types;
    VECTOR(struct inspected_holder) holders;
    VECTOR(struct inspected_site) sampled; /* In no order. */
    VECTOR(const char *) notes;
    struct profile profile; /* Each stack is a type, and then the steps of its path. */
};

struct inspection_options {
    const char *const *binary_folders;
    size_t folder_count;
    bool wants_contents, wants_profile;
    bool stops;      /* the process, for an image of one instant. */
    uintptr_t guide; /* The shim's, if the process is profiled; or 0. */
};
