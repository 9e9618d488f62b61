/* Takes snapshots of a program and its descendants from outside, on a schedule that stretches with
 * each one's age, and turns the live profile of any that dies into a last snapshot.
 * Times are nanoseconds on the monotonic clock. */
#pragma once

#include "series/process_tree.h"

struct collector;

struct collector *collector_new(const struct collector_plan *plan);

/* Takes over the source of an attached process, whose shim writes no snapshots. Returns its index.
 */
size_t collector_add_attached(struct collector *collector, const struct source *source,
                              const char *prefix);

/* For a process that could not be attached to. */
void collector_add_missing(struct collector *collector, const struct process *process,
                           const char *reason);

void collector_free(struct collector *collector);

/* Does what is due, and returns how long it may be until the next call. */
uint64_t collector_step(struct collector *collector);

/* Adds a snapshot now, if that process is running. */
void collector_take(struct collector *collector, size_t index, struct source_request request);

/* Scans the program for lost blocks, since a signal is about to end it. */
void collector_before_signal(void *collector);

/* For when the program has exited. Returns the pid of the oldest process that is still to be waited
 * for, or 0. That is a fork of the program's in a session of its own, which is how a program makes
 * itself a daemon; or with `takes_any`, any descendant. */
pid_t collector_find_daemon(struct collector *collector, bool takes_any);

/* The program has ended, in the way that `reason` tells. Descendants get a moment to follow. */
void collector_finish(struct collector *collector, const char *reason);

/* NULL after the last. */
const struct collected_run *collector_run(const struct collector *collector, size_t index);

/* The descendants that were seen to run without the profiler. */
const struct missing *collector_missing(const struct collector *collector);

/* Every series that the program and its descendants have left on disk, including those of processes
 * that ended before the collector saw them. */
void collector_list_series(const struct collector *collector, struct collected_series_list *list);
