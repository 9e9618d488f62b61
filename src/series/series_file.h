/* The numbered files of a process's series, which the shim and the tool both add to. */
#pragma once

#include "common/retention.h"
#include "common/series_store.h"
#include "process/source.h"

/* The caller frees it. */
char *series_file_name(const char *prefix, uint64_t number);

/* False if the file is missing, or is not a heapsamp snapshot. */
bool series_file_peek(const char *path, struct series_head *head);

/* The tool's part in one run's series. Set the first three fields and zero the rest. */
struct series_file_writer {
    uint64_t run;
    size_t most_kept; /* Of the snapshots that the tool adds. */
    bool thins_all;   /* The shim's snapshots count against `most_kept` too. */

    const char *prefix; /* Interned. */
    uint64_t last_number;
    VECTOR(struct retention_entry) kept;
};

/* Adds a snapshot of the source, and thins the series. `*number` is 0 if none was due after all,
 * because the shim is writing one or has written its last. Errors name the file. */
struct error *series_file_add(struct series_file_writer *writer, const struct source *source,
                              struct source_request request, uint64_t *number);

/* Takes note of what the shim has written, and thins the series. */
struct error *series_file_catch_up(struct series_file_writer *writer, const struct source *source);

/* Whether a process other than `except` is still adding to the series. */
bool series_file_is_in_use(const char *prefix, const char *live_folder, pid_t except);

/* Moves an earlier series aside, or deletes it, as a shim that writes its own files does. */
void series_file_clear(const char *prefix, bool deletes);

/* For a run that an exec has ended. Clears the way for the next, by deleting the snapshots that
 * the tool added or, if they are `worth_keeping`, by moving them aside as the shim would. */
void series_file_retire(struct series_file_writer *writer, bool worth_keeping);
