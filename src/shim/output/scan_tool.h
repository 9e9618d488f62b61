/* The shim's side of `heapsamp run`'s scans, which the tool makes from outside. Call these without
 * the table lock. */
#pragma once

#include "common/live_layout.h"

/* For start-up. */
void scan_tool_connect(void);

/* Whether the tool scans this process, or is expected to. `age` is the run's in this process. */
bool scan_tool_is_in_charge(const struct live_scan *live, uint64_t age);

/* Waits for a moment, until the tool has had a look at this process. */
void scan_tool_introduce(void);

/* Tells the tool of a program that `pid` runs, or is about to. It is safe in a child of vfork. */
void scan_tool_announce_exec(int pid, const char *program, char *const words[],
                             char *const variables[]);

/* Has the tool make the last scan, and waits for it. Returns false if the tool will not; otherwise
 * `*failure` is set if it could not. */
bool scan_tool_wait_for_last(enum scan_failure *failure);
