#include "experiment/monitor.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process/child.h"
#include "process/process.h"
#include "util/intern.h"

enum {
    DRAIN_INTERVAL = 20000000,
    /* The mean. Polls come at random, or they could keep step with the program. */
    LATENCY_POLL_INTERVAL = 1000000,
};

struct error *monitor_open(struct monitor *monitor, const struct scope *scope,
                           struct symbolizer *symbolizer)
{
    *monitor = (struct monitor){.table = {.scope = scope, .symbolizer = symbolizer},
                                .file = memfd_create("heapsamp-causal", MFD_CLOEXEC)};
    size_t size = sizeof(*monitor->region);
    void *region = monitor->file < 0 || ftruncate(monitor->file, (off_t)size) != 0
                       ? MAP_FAILED
                       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, monitor->file, 0);
    if (region == MAP_FAILED)
        return error_new("cannot make memory to share with the program: %s", strerror(errno));
    monitor->region = monitor->table.region = region;
    monitor->region->magic = CAUSAL_MAGIC;
    /* This way the program inherits no descriptor, and no file is left behind. */
    setenv(CAUSAL_REGION_VARIABLE, intern_format("/proc/%d/fd/%d", getpid(), monitor->file), true);
    return NULL;
}

void monitor_close(struct monitor *monitor)
{
    if (monitor->region)
        munmap(monitor->region, sizeof(*monitor->region));
    if (monitor->file >= 0)
        close(monitor->file);
    symbolizer_free(monitor->table.symbolizer);
    line_table_free(&monitor->table);
    core_wait_free(&monitor->core_wait);
}

size_t monitor_point_count(const struct monitor *monitor)
{
    size_t count = 0;
    while (count < CAUSAL_MAX_POINTS &&
           CAUSAL_LOAD(monitor->region->points[count].state) == CAUSAL_READY)
        count++;
    return count;
}

/* False if it is still being written, or has been written over. */
static bool copy_sample(const struct causal_region *region, uint64_t place,
                        struct causal_sample *copy)
{
    const struct causal_sample *sample = &region->samples[place % CAUSAL_RING_SIZE];
    if (CAUSAL_LOAD(sample->sequence) != place + 1)
        return false;
    *copy = *sample;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return CAUSAL_LOAD(sample->sequence) == place + 1;
}

void monitor_drain(struct monitor *monitor)
{
    uint64_t end = CAUSAL_LOAD(monitor->region->sample_count);
    if (end - monitor->samples_read > CAUSAL_RING_SIZE)
        monitor->samples_read = end - CAUSAL_RING_SIZE;
    struct map threads = {0};
    for (; monitor->samples_read != end; monitor->samples_read++) {
        struct causal_sample sample;
        if (!copy_sample(monitor->region, monitor->samples_read, &sample))
            continue;
        if (!(*map_at(&threads, (uint32_t)sample.thread))++)
            core_wait_read(&monitor->core_wait, sample.thread);
        causal_line line = line_table_charge(&monitor->table, &sample);
        if (line && sample.counts)
            monitor->table.lines.items[line - 1].count++;
    }
    map_free(&threads);
    monitor->last_drain = process_now();
}

static void poll_latency(struct monitor *monitor, uint64_t now)
{
    for (size_t i = 0, count = monitor_point_count(monitor); i < count; i++)
        monitor->in_flight_time[i] += (double)causal_in_flight(&monitor->region->points[i]) *
                                      (double)(now - (monitor->last_poll ?: now));
    monitor->last_poll = now;
}

bool monitor_wait(struct monitor *monitor, uint64_t time)
{
    for (uint64_t now = process_now(), end = now + time; now < end && !monitor->has_ended;) {
        if (monitor->deadline && now >= monitor->deadline)
            return false;
        /* Before the sleep, so that the caller looks at the counters straight after it. */
        if (now - monitor->last_drain >= DRAIN_INTERVAL)
            monitor_drain(monitor);
        uint64_t step = CAUSAL_LOAD(monitor->region->latency_points)
                            ? (uint64_t)(2 * drand48() * LATENCY_POLL_INTERVAL)
                            : DRAIN_INTERVAL;
        monitor->has_ended = child_wait(step < end - now ? step : end - now, NULL);
        poll_latency(monitor, now = process_now());
    }
    return !monitor->has_ended;
}
