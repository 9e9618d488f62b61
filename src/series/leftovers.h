/* The snapshots of a prefix that are not in files of their own: those in its spool, and the live
 * profile of a process that was killed or has written none yet. */
#pragma once

#include "util/map.h"
#include "util/vector.h"

struct leftover {
    const char *name; /* Says where it is. Interned. */
    const char *file; /* What it would be called in its series. Interned. */
    char *text;       /* The caller's. */
    size_t size;
};

NAMED_VECTOR(leftovers, struct leftover);

void leftovers_find_spooled(const char *prefix, struct leftovers *leftovers);

/* What the prefix's snapshots say. Both maps have the value 1 for each key. */
struct leftovers_known {
    struct map runs, trees;
};

/* If the program has been started anew since, a killed process is of another run, and only gets a
 * warning that says how to read it. */
void leftovers_find_live(const char *prefix, const struct leftovers_known *known,
                         struct leftovers *leftovers);

/* Makes files of what is in the spool. With `is_unused`, it then removes the spool. */
void leftovers_unpack_spool(const char *prefix, bool is_unused);
