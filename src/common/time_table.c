#include "common/time_table.h"

#include "common/emit.h"
#include "common/units.h"

enum {
    /* On busy cores, even a thread that does nothing may wait long for one before it blocks. */
    LEAST_IDLE_PERCENT = 90,
    MOST_BUSY_PERCENT = 1,
    /* A thread that serves one request may do little but wait, and that wait is the point. */
    LEAST_LIFE_PERCENT = 50,
    /* Up to this many idle threads at one stack each count in full: too few to hide the rest. */
    LARGEST_UNSHARED = 8,
};

void time_table_for_sites(const struct time_table *table,
                          void (*visit)(const struct time_table *, struct time_site *, void *),
                          void *context)
{
    uint32_t offset = __atomic_load_n(&table->last_site, __ATOMIC_ACQUIRE);
    struct time_site *site;
    for (uint64_t left = table->size / sizeof *site;
         left && (site = TIME_TABLE_AT(site, table, offset)); left--) {
        offset = site->earlier;
        visit(table, site, context);
    }
}

enum pass { CLEAR, ADD_TIME, COUNT_IDLE, PASSES };

static void tally(const struct time_table *table, struct time_site *site, void *context)
{
    struct time_thread *thread = TIME_TABLE_AT(thread, table, site->thread);
    struct time_node *node = TIME_TABLE_AT(node, table, site->node);
    enum pass pass = *(enum pass *)context;
    if (thread && pass != COUNT_IDLE) {
        thread->cpu = pass == CLEAR ? 0 : thread->cpu + site->cpu;
        thread->wall = pass == CLEAR ? 0 : thread->wall + site->wall;
    }
    if (node && pass != ADD_TIME)
        node->idle_threads =
            pass == CLEAR ? 0 : node->idle_threads + time_table_is_idle(table, site);
}

void time_table_find_idle(const struct time_table *table)
{
    for (enum pass pass = CLEAR; pass < PASSES; pass++)
        time_table_for_sites(table, tally, &pass);
}

bool time_table_is_idle(const struct time_table *table, const struct time_site *site)
{
    const struct time_thread *thread = TIME_TABLE_AT(thread, table, site->thread);
    return site->is_blocked && site->wall && thread &&
           site->wall >= thread->wall / 100 * LEAST_IDLE_PERCENT &&
           thread->wall >= table->elapsed / 100 * LEAST_LIFE_PERCENT &&
           thread->cpu <= thread->wall / 100 * MOST_BUSY_PERCENT;
}

uint64_t time_table_shared_wall(const struct time_table *table, const struct time_site *site)
{
    const struct time_node *node = TIME_TABLE_AT(node, table, site->node);
    bool is_shared =
        node && node->idle_threads > LARGEST_UNSHARED && time_table_is_idle(table, site);
    return is_shared ? site->wall / node->idle_threads : site->wall;
}

void time_table_explain_gaps(const struct time_table *table, void (*warn)(const char *sentence))
{
    const struct {
        uint64_t time;
        const char *what;
    } gaps[] = {
        {table->dropped, "CPU time are missing from the profile: its table was full"},
        {table->unsampled, "CPU time are missing from the profile: they were spent on threads that "
                           "pthread_create did not start, or that could get no timer"},
        {table->unseen, "waiting have no stack: /proc hides it from a process that is not "
                        "dumpable, as after a change of user"},
    };
    for (size_t i = 0; i < sizeof gaps / sizeof *gaps; i++) {
        char sentence[192];
        emit_string(sentence, sizeof sentence, "%lu ms of %s", gaps[i].time / MILLISECOND,
                    gaps[i].what);
        if (gaps[i].time >= MILLISECOND)
            warn(sentence);
    }
}
