/* The snapshots of a run repeat nearly all of their stacks. This remembers the call path that the
 * text of each stack came to, so that it is parsed, named and filtered only once. A zeroed table is
 * empty. It serves one run, and one table of paths. */
#pragma once

#include "profile/profile.h"
#include "util/cursor.h"

struct known_stacks {
    struct keyset texts;
    VECTOR(uint32_t) paths; /* For each text, its path plus 1; 0 while it has none. */
    uint64_t modules;       /* A hash of those that the addresses were in. */
    uint32_t next;          /* Rows mostly come in the same order each time. */
    bool is_off;            /* The run's files list modules after their rows. */
};

/* Call it before a snapshot's first row. Returns whether the table can serve this snapshot, and
 * empties it if an address may now mean other code. */
bool known_stacks_begin(struct known_stacks *known, const struct profile *profile);

/* The number of the text, from 1. */
uint32_t known_stacks_number(struct known_stacks *known, struct cursor text);

/* `path_of_sample` is what paths_add_profile returned. */
void known_stacks_learn(struct known_stacks *known, const struct profile *profile,
                        const uint32_t *path_of_sample);

void known_stacks_free(struct known_stacks *known);
