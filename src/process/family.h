/* Some processes and their descendants, as attach, watch, dump, serve and inspect take them. A
 * member stays one when its parent ends. The tool itself and its children are never members. */
#pragma once

#include "process/process.h"
#include "util/map.h"

/* Zeroed, it is empty. Push the first members, and then update it. */
struct family {
    struct process_list members; /* Parents come before their children. */
    struct map looked_at;        /* Private: the pids that the last update came across. */
};

/* Drops the members that have ended and, if `with_children`, adds the new descendants. */
void family_update(struct family *family, bool with_children);

void family_free(struct family *family);
