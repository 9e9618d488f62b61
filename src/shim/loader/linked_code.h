/* Where the code of the hooked allocators lies, in the objects that they are linked into. Readable
 * without a lock. */
#pragma once

#include "common/patch_plan.h"

#include <stddef.h>

enum { LINKED_CODE_OBJECTS = 16 };

/* A plan stays mapped for good once it has been here. Its spans are of hooked allocators only. */
extern const struct plan *linked_code_plans[LINKED_CODE_OBJECTS]
    __attribute__((visibility("hidden")));

/* How many allocators have ever been hooked, and the family of the first. */
extern uint32_t linked_code_count __attribute__((visibility("hidden")));
extern const char *linked_code_family __attribute__((visibility("hidden")));

const struct plan_allocator *linked_code_search(uintptr_t address);

/* The allocator whose code holds `address`, or NULL. */
static inline const struct plan_allocator *linked_code_at(uintptr_t address)
{
    return __atomic_load_n(&linked_code_count, __ATOMIC_RELAXED) ? linked_code_search(address)
                                                                 : NULL;
}
