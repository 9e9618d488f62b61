#include "experiment/core_wait.h"

#include "process/process.h"
#include "util/cursor.h"

/* A reading can fall only if another thread has been given the id. */
static uint64_t advance(struct map *readings, pid_t thread, uint64_t reading)
{
    uint64_t *latest = map_at(readings, thread);
    uint64_t growth = reading >= *latest ? reading - *latest : reading;
    *latest = reading;
    return growth;
}

void core_wait_read(struct core_wait *wait, pid_t thread)
{
    char *text = process_file(thread, "schedstat", NULL);
    struct cursor rest = cursor_of(text ?: "");
    uint64_t running, waiting;
    if (cursor_unsigned(&rest, &running) && cursor_take_byte(&rest, ' ') &&
        cursor_unsigned(&rest, &waiting)) {
        wait->total.running += advance(&wait->running, thread, running);
        wait->total.waiting += advance(&wait->waiting, thread, waiting);
    }
    free(text);
}

double core_wait_share(const struct core_wait *wait, struct core_times earlier)
{
    double running = (double)(wait->total.running - earlier.running);
    double waiting = (double)(wait->total.waiting - earlier.waiting);
    return running > 0 ? waiting / (running + waiting) : -1;
}

void core_wait_free(struct core_wait *wait)
{
    map_free(&wait->running);
    map_free(&wait->waiting);
}
