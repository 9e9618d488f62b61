/* Files by build ID from debuginfod: its cache, and the servers in DEBUGINFOD_URLS if that is set.
 */
#pragma once

#include <stdbool.h>

enum debuginfod_kind { DEBUGINFOD_DEBUG_FILE, DEBUGINFOD_BINARY };

/* A zeroed one is ready. Its fields are private. */
struct debuginfod {
    void *library;
    struct debuginfod_client *client;
    bool has_failed;
};

/* The interned path of the file, or NULL. `name` is for messages. After one warning that a server
 * is slow or out of reach, only the cache is used. */
const char *debuginfod_fetch(struct debuginfod *state, enum debuginfod_kind kind,
                             const char *build_id, const char *name);

void debuginfod_free(struct debuginfod *state);
