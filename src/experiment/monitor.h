/* Watches a program that runs with the causal library: takes in its samples, follows its progress
 * points, and notices its end. Times are nanoseconds. */
#pragma once

#include "experiment/core_wait.h"
#include "experiment/line_table.h"

struct monitor {
    struct causal_region *region;
    struct line_table table;
    struct core_wait core_wait;
    uint64_t deadline;                        /* On the monotonic clock; 0 for none. */
    bool has_ended;                           /* The program has ended. */
    double in_flight_time[CAUSAL_MAX_POINTS]; /* Operations in flight, integrated over real time. */

    /* Private. */
    int file;
    uint64_t samples_read, last_poll, last_drain;
};

/* Makes the region, and names it in the environment. `symbolizer` then belongs to the monitor. */
struct error *monitor_open(struct monitor *monitor, const struct scope *scope,
                           struct symbolizer *symbolizer);
void monitor_close(struct monitor *monitor);

/* Lets the program run for about this long. Returns false once it has ended, or at the deadline. */
bool monitor_wait(struct monitor *monitor, uint64_t time);

/* Takes in the samples so far. monitor_wait does that from time to time. */
void monitor_drain(struct monitor *monitor);

/* How many of the region's progress points are ready. Those come first. */
size_t monitor_point_count(const struct monitor *monitor);
