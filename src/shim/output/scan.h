/* When a scan for lost blocks runs, who makes it, and where its result goes. Under `heapsamp run`
 * the tool makes it; otherwise the process does. Every later snapshot carries the latest result.
 * All of this does nothing without HEAP_PROFILE_REACH. */
#pragma once

#include "common/scan_record.h"

/* For the shim's constructor. */
void scan_construct(void);

/* For a new run. `is_forked` if it goes on from its parent's. Needs the table lock. */
void scan_reset(bool is_forked);
void scan_before_fork(void);

/* Tells the tool, in a new live profile, that it can scan. Needs the table lock. */
void scan_announce(void);

/* Whether the caller is to call scan_serve, once it has released the table lock. */
bool scan_take_turn(uint64_t now);

/* Works on the process's own scan for a moment, if one is due or a tool has asked for one. */
void scan_serve(void);

/* These make the last scan, or wait for it. */
void scan_at_exit(void);
void scan_before_teardown(void);

/* The same if Python is the program and has begun to finalize. Call it at any chance, without the
 * table lock. */
void scan_if_python_ends(void);

/* Abandons a scan that is under way. */
void scan_cancel(void);

/* Before a change of user, or the like, after which the tool could not open the process's memory.
 */
void scan_before_hiding(void);

/* The latest result, or NULL, and the latest attempt if that failed. Needs the dump lock. */
const struct scan_result *scan_latest(struct scan_skip *skip);

/* Lets a tool find the samples of an attached shim, which never scans by itself. */
void scan_announce_attached(void);
