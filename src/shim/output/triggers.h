/* When a snapshot is due. The byte triggers follow gperftools. */
#pragma once

#include "common/record.h"

/* Further requests share a snapshot with these, so that a storm of signals cannot delay exit. */
enum { TRIGGERS_MOST_REQUESTS = 64 };

/* These four need the table lock. */

/* Counts every trigger from now, by run.options. */
void triggers_start(const struct record_counts *counts, uint64_t now);

/* Counts the byte triggers from here, as each automatic snapshot does. */
void triggers_reset_marks(const struct record_counts *counts);

/* The byte trigger that `counts` sets off, if any. The marks are then reset. */
enum record_trigger triggers_check(const struct record_counts *counts);

/* Asks for a snapshot. Safe in a signal handler, also in a child that has yet to learn of its fork.
 */
void triggers_request(void);

/* When the timer or a request is next due, on the monotonic clock: 0 is now, UINT64_MAX never. */
uint64_t triggers_next_due(void);

/* Takes a request, or else the timer if it is due. These two need the dump lock. */
enum record_trigger triggers_take_due(uint64_t now);
bool triggers_take_request(void);

/* The time that the timer was last set to. */
uint64_t triggers_timer_gap(void);

/* After a timer's snapshot: ticks that went by in the meantime are skipped. */
void triggers_advance_timer(uint64_t now);
