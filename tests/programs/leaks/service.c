/* A service with a 4 MB leak, a 41 MB cache that levels off, 2 GB of churn, a start-up table and a
 * buffer that fills and empties, all through one wrapper. Usage: service SECONDS leak|fixed */
#include "pace.h"

#include <string.h>

enum {
    REQUESTS = 100000,
    SESSION_SIZE = 400, /* every tenth request */
    CACHE_SLOTS = 40000,
    ENTRY_SIZE = 1024,
    TABLE_ROWS = 20000,
    BATCH_LENGTH = 13000,
};

static void *cache[CACHE_SLOTS], *table[TABLE_ROWS], *batch[BATCH_LENGTH];
static bool is_fixed;

static NAMED void *obtain(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return memset(block, 0, 64);
}

static NAMED void load_table(void)
{
    for (int row = 0; row < TABLE_ROWS; row++)
        table[row] = obtain(256);
    keep(table);
}

static NAMED void cache_store(int request)
{
    free(cache[request % CACHE_SLOTS]);
    cache[request % CACHE_SLOTS] = obtain(ENTRY_SIZE);
}

static NAMED void batch_add(int request)
{
    int length = request % BATCH_LENGTH;
    for (int i = 0; !length && i < BATCH_LENGTH; i++)
        free(batch[i]);
    batch[length] = obtain(512);
}

static NAMED void render_reply(int request)
{
    for (int part = 0; part < 5; part++)
        free(keep(obtain(2048 + (request + part) % 4096)));
}

static NAMED void open_session(void)
{
    void *session = keep(obtain(SESSION_SIZE));
    if (is_fixed)
        free(session);
}

static NAMED void handle_request(int request)
{
    cache_store(request);
    batch_add(request);
    render_reply(request);
    if (request % 10 == 0)
        open_session();
    keep(NULL);
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    is_fixed = strcmp(words[2], "fixed") == 0;
    load_table();
    for (int request = 0; request < REQUESTS; request++) {
        if (request % 100 == 0)
            pace_until(atof(words[1]) * request / REQUESTS);
        handle_request(request);
    }
    return 0;
}
