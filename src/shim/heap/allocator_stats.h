/* The allocator's own figures, which explain the part of RSS that is not the program's blocks. */
#pragma once

#include "common/record.h"

/* The latest, under the table lock. */
extern struct record_allocator allocator_stats __attribute__((visibility("hidden")));

/* While it is set, the allocator is not asked, since `heapsamp run` works its figures out. */
extern bool allocator_stats_are_tools __attribute__((visibility("hidden")));

/* Finds out which allocator it is, and forgets its figures. Needs the table lock. */
void allocator_stats_start(void);

/* With an allocator that is linked in, malloc's figures are of a part of the heap, so there are
 * none from then on. Needs the table lock. */
void allocator_stats_note_linked(void);

/* Asks the allocator, if that is safe where the thread is and will not take long. It never waits
 * long for an answer. Call it with the thread busy and without the table lock. */
void allocator_stats_refresh(bool on_dump_thread);

/* For the live profile and the dump thread: true a few times a second. Needs the table lock. */
bool allocator_stats_take_turn(uint64_t now);

/* After a fork that ran no handlers, the allocator's locks may be held for good. */
void allocator_stats_set_forbidden(bool forbidden);

/* In a forked child. Asking is then forbidden. */
void allocator_stats_reset_after_fork(void);
