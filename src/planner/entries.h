/* Finds the allocators in an object by their symbols, and the entry points of each. */
#pragma once

#include "common/patch_plan.h"
#include "planner/object.h"

struct entry {
    struct function *function;
    struct patch_shape shape;
    bool is_entered_midway; /* by a branch into the bytes that a patch would replace */
};

struct allocator {
    struct plan_allocator plan; /* with the file's addresses */
    const char *prefix;
    VECTOR(struct entry) entries; /* one for each address */
};

typedef VECTOR(struct allocator) allocator_list;

/* `families` has a bit for each that is to be looked for. */
allocator_list entries_find(const struct object *object, unsigned families);
