/* Gets a plan for one object and carries it out. No other thread may be running that object. */
#pragma once

#include "common/patch_plan.h"
#include "shim/loader/elf_object.h"
#include "shim/reach/tracking.h"

/* All zero at first. The plan's memory is kept for the next object. */
struct patching {
    struct plan *plan;
    uint8_t *code;
};

/* Returns NULL, or a clause that says why nothing has been changed. `sizers` has a place for each
 * allocator, and must stay. */
const char *patching_apply(struct patching *patching, struct elf_object *object, unsigned families,
                           struct sizer *sizers);

/* False once the object has been unloaded, even if another has taken its place. */
bool patching_is_in_place(const struct patching *patching);

/* Once the object has been unloaded. */
void patching_forget(struct patching *patching);
