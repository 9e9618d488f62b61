/* x86-64 code that leads a function to a hook. A jump replaces its first instructions, and those
 * move to a stub, which in the common case does the hook's test itself:
 *
 *     stub:      test whether the hook has work to do; if so, go to `slow`
 *     original:  the moved instructions
 *                jump back into the function
 *     slow:      jump to the hook, which calls `original`
 */
#pragma once

#include "planner/entries.h"

/* Whether a branch to `target` would land inside the jump that replaces the function's start. */
bool detour_splits(const struct object *object, const struct function *function, uint64_t target);

/* Adds a patch and its stub to the reply. Returns false if the function's first instructions cannot
 * be moved safely, or if there is no room. */
bool detour_add(const struct object *object, const struct entry *entry,
                const struct plan_request *request, struct plan_reply *reply);
