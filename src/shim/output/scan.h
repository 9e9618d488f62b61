/* When a scan for lost blocks runs, and where its result goes. A scan runs in a copy of the process
 * while the program goes on, and every later snapshot carries the latest result. All of this does
 * nothing without HEAP_PROFILE_REACH. */
#pragma once

#include "common/scan_record.h"

/* For a new run. `is_forked` if it goes on from its parent's. Needs the table lock. */
void scan_reset(bool is_forked);
void scan_before_fork(void);

/* Tells the tool, in a new live profile, that it can ask for scans. Needs the table lock. */
void scan_announce(void);

/* Whether the caller is to call scan_serve, once it has released the table lock. */
bool scan_take_turn(uint64_t now);

/* Starts a scan if one is due, or if the tool has asked for one. The thread must be busy. */
void scan_serve(void);

/* Scans, and waits for the result. */
void scan_at_exit(void);

/* Python's finalization frees most objects and abandons the rest, so where the interpreter is the
 * program, the last scan is made as that begins. Call it at any chance, without the table lock. */
void scan_if_python_ends(void);

/* Ends a scan that is under way. */
void scan_cancel(void);

/* No scan runs between these. The new program would inherit its copy as a child, and the kernel can
 * deadlock if threads are being stopped while one of them execs. */
void scan_before_exec(void);
void scan_exec_failed(void);

/* The latest result, or NULL, and the latest attempt if that failed. Needs the dump lock. */
const struct scan_result *scan_latest(struct scan_skip *skip);
