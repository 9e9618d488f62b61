/* Which source lines the experiments may select. A sample is charged to the innermost such line of
 * its stack, so a line's time includes the libraries that it calls. */
#pragma once

#include "analysis/blame/blame.h"
#include "profile/coz_profile.h"

/* Of the first three fields, the first that is not empty decides. */
struct scope {
    VECTOR(struct coz_line) fixed_lines; /* Each file may lack its first folders. */
    struct origin_rules sources;         /* Only `own` is used. */
    const struct blame_rules *rules;     /* Tell the user's own code. */
    bool skips_wrappers;                 /* Leave out wrappers of the allocator. */
};

/* False if it is clear from the path alone that the module has no such line. `program` is the
 * executable's path, or NULL. */
bool scope_may_hold_module(const struct scope *scope, const char *module, const char *program);

bool scope_holds(const struct scope *scope, const struct frame *frame, const char *program);
