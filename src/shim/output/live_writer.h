/* The live profile: keeps a copy of the tables where the tool can read it, and where it outlives
 * the process. Needs the table lock, but for live_writer_share_series. */
#pragma once

#include "common/live_layout.h"
#include "shim/heap/blocks.h"

extern bool live_writer_is_on __attribute__((visibility("hidden")));

/* Publishes the tables as they are, or says why it cannot. A forked child may be about to exec, so
 * if it has inherited many sites, they may follow at the first update after a short while. */
void live_writer_start(const char *prefix, bool is_forked);

/* Whether live_file may be touched. If it has been emptied, it is made anew. `now` is run_elapsed.
 */
bool live_writer_is_usable(uint64_t now);

/* Tells later children that this process has gone on to exec. */
void live_writer_note_exec(void);

/* Removes the file. */
void live_writer_stop(void);

/* In a forked child: lets go of the parent's file. */
void live_writer_forget(void);

/* Call these, when live_writer_is_on, after the change. */
void live_writer_add_sample(const struct sample *sample);
void live_writer_update_site(uint32_t id, uint64_t now);
void live_writer_update_modules(void);

/* Publishes what has had to wait, when no sample has come along to do so. */
void live_writer_catch_up(uint64_t now);

/* Tells the tool where the series stands. Returns the highest number that either has used. */
uint64_t live_writer_share_series(const char *prefix, uint64_t last_number);

/* Where the tool asks for scans and learns of them, or NULL. It moves when the file grows. */
struct live_scan *live_writer_scan(uint64_t now);
