/* A small file beside a tree's snapshots, in which its processes add up what they write and what
 * they delete. It spares each of them a count of the whole folder. A tree with few files and
 * nothing deleted has none. docs/internals/snapshot-format.md has its form. One call at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct ledger {
    uint64_t used;    /* by the tree's snapshots, at most */
    uint64_t written; /* since the ledger was made */
    uint64_t limit;
    struct ledger_thinned {
        uint64_t snapshots, bytes, processes; /* `processes` have no snapshot left */
    } thinned;
};

/* The ledger in the folder of the file or prefix `beside`. `buffer` holds PATH_MAX. */
bool ledger_name(char *buffer, const char *beside, uint64_t tree);

bool ledger_read(const char *path, struct ledger *ledger);

/* Makes it, unless it is there. Until it is told otherwise, it takes the limit to be used up. */
void ledger_create(const char *path, uint64_t limit);

/* Has `change` edit it, under a lock, and gives the result. False if there is none to edit. */
typedef void ledger_change(struct ledger *ledger, const void *context);
bool ledger_update(const char *path, ledger_change *change, const void *context,
                   struct ledger *result);
